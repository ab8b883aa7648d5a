"""Open and purge each agent's store, at DATA/homes/<agent id>/learning/.

With a remote, runs work from a worker's clone beside it. Their proposals and held notes then reach
the remote, and so every node.
"""

import hmac
import json
import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import pygit2
import sqlalchemy as sa

from hardwon.api import Store
from hardwon.errors import Invalid, StoreError
from hardwon.files import locked, refuse_links
from hardwon.purge.apply import Purged
from hardwon.purge.plan import PurgePlan
from hardwon.server.agent_records import Agents
from hardwon.server.database import Database, agents, inputs, kept, runs, timeline
from hardwon.server.known_secrets import Secrets
from hardwon.server.problems import NoStore, Problem
from hardwon.server.run_records import headline
from hardwon.server.settings import Settings
from hardwon.store.authors import mark_served
from hardwon.store.erasure.cleanup import clean_folder
from hardwon.store.erasure.terms import Eraser
from hardwon.store.follow import refresh

# People can push to the remote directly, which no counter shows, so fetch this often anyway.
_FRESH_SECONDS = 10


class AgentStores:
    """The stores of the server's agents, on this node."""

    def __init__(
        self, settings: Settings, database: Database, agents: Agents, secrets: Secrets
    ) -> None:
        if settings.remote and "{agent}" not in settings.remote:
            raise Invalid("Each agent has a repository of its own, so put {agent} in --remote.")
        self._settings = settings
        self._database = database
        self._agents = agents
        self._secrets = secrets
        self._root = settings.data / "homes"
        self._opened = lru_cache(maxsize=64)(self._open)
        self._synced: dict[str, tuple[int, float]] = {}
        self._syncing: dict[str, threading.Lock] = {}

    def reading(self, agent_id: str, *, create: bool = False) -> Store:
        """Return the agent's store, in step with the other nodes, or raise `NoStore` if it has
        none.
        """
        changes = self._agents.row(agent_id).store_changes
        if not (create or changes or os.path.lexists(self._root / agent_id / "learning")):
            raise NoStore("This agent has no notes yet. Its first learning run makes its store.")
        return self._current(agent_id, changes)

    @contextmanager
    def changing(self, agent_id: str, *, create: bool = False) -> Iterator[Store]:
        """Yield the store for a change, which every node sees once the block ends."""
        store = self.reading(agent_id, create=create)
        try:
            yield store
            if self._settings.remote:
                store.sync()  # Raises if the push fails, so the change is not reported as done.
        finally:
            self.changed(agent_id)

    def changed(self, agent_id: str) -> None:
        """Tell the other nodes that the agent's store has changed."""
        if self._settings.remote:
            this = agents.update().where(agents.c.id == agent_id)
            self._database.write(this.values(store_changes=agents.c.store_changes + 1))

    def catch_up(self, agent_id: str) -> None:
        """Update this node's clones from the remote, if it has any."""
        if (self._root / agent_id).exists():
            self.full(agent_id).sync()
            refresh(self.for_runs(agent_id).repo)

    def full(self, agent_id: str) -> Store:
        """Return the store that curation writes to, creating it if needed."""
        return self._store(agent_id, "learning")

    def for_runs(self, agent_id: str) -> Store:
        """Return the store that runs use: with a remote, the worker's clone."""
        store = self.full(agent_id)
        return self._store(agent_id, "worker") if self._settings.remote else store

    def _current(self, agent_id: str, changes: int) -> Store:
        store = self.full(agent_id)
        if self._settings.remote:
            with self._syncing.setdefault(agent_id, threading.Lock()):
                seen, at = self._synced.get(agent_id, (-1, 0))
                if seen < changes or time.monotonic() - at > _FRESH_SECONDS:
                    store.sync()
                    self._synced[agent_id] = changes, time.monotonic()
        return store

    def _store(self, agent_id: str, name: str) -> Store:
        home = self._root / agent_id
        try:
            refuse_links(home, f"{name}/.git")
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            git = home / name / ".git"
            if not (git / "hardwon").is_dir():
                self._open(agent_id, name, None)
            # Someone may have put another repository there since it was opened.
            config = os.lstat(git / "config")
            return self._opened(agent_id, name, (config.st_ino, config.st_ctime_ns))
        except (OSError, pygit2.GitError) as error:
            raise StoreError(f"The store in {home} cannot be opened: {error}.") from error

    def _open(self, agent_id: str, name: str, _identity: object) -> Store:
        path, remote = self._root / agent_id / name, self._remote(agent_id)
        # A second thread must not open a store that is half created.
        with locked(path.parent / ".lock"):
            if remote and name == "worker":
                store = Store.worker(remote, path, secrets=self._secrets)
            else:
                if remote and os.path.isabs(remote):
                    _make_bare(Path(remote))
                store = Store.init(path, remote=remote, proposals=remote, secrets=self._secrets)
            mark_served(store.repo)
            store.context.heeds_off = False  # An agent's own setting says whether it learns.
            return store

    def _remote(self, agent_id: str) -> str | None:
        return self._settings.remote and self._settings.remote.replace("{agent}", agent_id)


def _make_bare(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.parent / ".hardwon.lock"):
        if not path.exists():
            pygit2.init_repository(path, bare=True, initial_head="main")


_RUNS_AT_ONCE = 20


class Preview(NamedTuple):
    plan: PurgePlan
    runs: int
    """How many runs have the text in their input, timeline or result."""
    confirmation: str


class Purger:
    """Purges text from a store, and from all that the database keeps of the agent's runs."""

    def __init__(
        self, settings: Settings, database: Database, stores: AgentStores, token: str
    ) -> None:
        self._settings = settings
        self._database = database
        self._stores = stores
        self._token = token
        self._applied: dict[str, int] = {}

    def preview(self, agent_id: str, note: str | None, value: str | None) -> Preview:
        plan, eraser, ids = self._plan(agent_id, note, value)
        touched = {run for run, _ in self._erasures(eraser, ids)}
        return Preview(plan, len(touched), self._confirmation(agent_id, note, value, plan))

    def purge(
        self, agent_id: str, note: str | None, value: str | None, confirmation: str
    ) -> Purged:
        plan, eraser, ids = self._plan(agent_id, note, value)
        if confirmation != self._confirmation(agent_id, note, value, plan):
            raise Problem(
                412, "That does not match the preview, or the notes have changed. Preview it again."
            )
        # The database first: once the store is purged, a note's name no longer leads to its text.
        for run_id, erasure in self._erasures(eraser, ids):
            with self._database.transaction() as db:
                db.execute(erasure)
                _retitle(db, run_id)
        self._database.drop_old_pages()
        purged = self._stores.full(agent_id).purge(plan)
        if self._settings.remote:
            counts = {"purges": agents.c.purges + 1, "store_changes": agents.c.store_changes + 1}
            self._database.write(agents.update().where(agents.c.id == agent_id).values(counts))
            self._stores.catch_up(agent_id)
        if self._database.shared:
            purged.next_steps.append("Postgres keeps old rows until VACUUM FULL, and in its WAL.")
        return purged

    def apply_remote_purges(self) -> None:
        """Apply the purges of other nodes to this node's clones and run folders."""
        purged = sa.select(agents.c.id, agents.c.purges).where(agents.c.purges > 0)
        for agent_id, count in self._database.rows(purged):
            if self._applied.get(agent_id) != count:
                self._stores.catch_up(agent_id)
                self._applied[agent_id] = count

    def _plan(
        self, agent_id: str, note: str | None, value: str | None
    ) -> tuple[PurgePlan, Eraser, list[str]]:
        store = self._stores.reading(agent_id, create=True)
        ids = [
            id for (id,) in self._database.rows(sa.select(runs.c.id).filter_by(agent_id=agent_id))
        ]
        folders = [self._settings.run_folder(id) / part for id in ids for part in ("", "work")]
        plan = store.plan_purge(note, value=value, folders=folders)
        return plan, plan.target.survey(store.repo).eraser, ids

    def _confirmation(self, *asked: Any) -> str:
        """Sign a plan. The signature holds on any node, while the same notes would be removed."""
        *target, plan = asked
        signed = json.dumps([target, plan.removed, plan.workflows]).encode()
        return hmac.new(self._token.encode(), signed, "sha256").hexdigest()[:32]

    def _erasures(self, eraser: Eraser, ids: list[str]) -> Iterator[tuple[str, sa.Executable]]:
        for start in range(0, len(ids), _RUNS_AT_ONCE):
            for owner, name, erase in _text_columns(eraser):
                table, keys = owner.table, list(owner.table.primary_key)
                query = sa.select(table.c[name], *keys)
                for old, *key in self._database.rows(
                    query.where(owner.in_(ids[start : start + _RUNS_AT_ONCE]))
                ):
                    if old is not None and (new := erase(old)) != old:
                        this = (column == part for column, part in zip(keys, key, strict=True))
                        yield key[0], table.update().where(*this).values({name: new})


def _retitle(db: sa.Connection, run_id: str) -> None:
    """Rebuild a run's title, which may hold a cut-off part of the text that no search finds."""
    first = db.execute(sa.select(timeline.c.row).filter_by(run_id=run_id, seq=1)).scalar_one()
    db.execute(runs.update().filter_by(id=run_id).values(title=headline(first["text"])))


def _text_columns(eraser: Eraser) -> list[tuple[sa.Column[str], str, Callable[[Any], Any]]]:
    """List the columns that hold text: the table's run id, the name, and how to erase it."""

    def only(*names: str) -> Callable[[Any], Any]:
        return lambda old: {k: eraser.value(v) if k in names else v for k, v in old.items()}

    return [
        (runs.c.id, "result", only("output", "final_answer")),
        (runs.c.id, "error", only("message")),
        (runs.c.id, "learning", only("detail")),
        (inputs.c.run_id, "input", eraser.value),
        (timeline.c.run_id, "row", only("text")),
        (kept.c.run_id, "value", lambda old: [old[0], _kept(eraser, *old)]),
    ]


def _kept(eraser: Eraser, name: str, value: Any) -> Any:
    if not isinstance(value, str):
        return eraser.value(value)
    # The copy of a pin or a journal.
    with tempfile.TemporaryDirectory(prefix="hardwon-") as folder:
        Path(folder, name).write_text(value)
        clean_folder(eraser, Path(folder))
        return Path(folder, name).read_text()
