"""`Store` and `Run`, which programs, the CLI, hooks and the server all call.

Here are the methods for runs, and those that span several stores. The ones that only read are in
`reader`, and the ones that change one store in `editor`. Each hands its work to one function.
Types are named as `hardwon.X`, which loads them only for whoever reads the type hints.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hardwon
from hardwon.editor import Editor
from hardwon.errors import HardwonError, Missing, Unreachable, warn
from hardwon.files import StrPath
from hardwon.guard.guard import SecretSource
from hardwon.lazy import LazyModule
from hardwon.notes.layout import check_run_id
from hardwon.runs.context import Context
from hardwon.runs.layers import (
    Role,
    by_relevance,
    further_layers,
    going_on_without,
    role_named,
    role_of,
)
from hardwon.runs.run import Run
from hardwon.store import across, locate, refreshing, shared
from hardwon.store.repository import Repository, resilient

# Most hooks and quick commands need none of these, so each loads on first use.
if TYPE_CHECKING:
    from hardwon.curation import (
        common_lessons,
        curate,
        judging,
        moves,
        overrides,
        reflect,
        revert,
        shared_stores,
        undo,
    )
    from hardwon.exchange import project_files
    from hardwon.purge import apply, plan
    from hardwon.reflection import ledger, tally
    from hardwon.runs import start
    from hardwon.store import create
else:
    common_lessons = LazyModule("hardwon.curation.common_lessons")
    moves = LazyModule("hardwon.curation.moves")
    overrides = LazyModule("hardwon.curation.overrides")
    shared_stores = LazyModule("hardwon.curation.shared_stores")
    curate = LazyModule("hardwon.curation.curate")
    judging = LazyModule("hardwon.curation.judging")
    tally = LazyModule("hardwon.reflection.tally")
    reflect = LazyModule("hardwon.curation.reflect")
    revert = LazyModule("hardwon.curation.revert")
    undo = LazyModule("hardwon.curation.undo")
    project_files = LazyModule("hardwon.exchange.project_files")
    apply = LazyModule("hardwon.purge.apply")
    plan = LazyModule("hardwon.purge.plan")
    ledger = LazyModule("hardwon.reflection.ledger")
    start = LazyModule("hardwon.runs.start")
    create = LazyModule("hardwon.store.create")

__all__ = ["Run", "Store"]


class Store(Editor):
    """A git repository of notes. Threads may share a `Store`, and processes may share its folder.

    `secrets` are values to keep out of every write and prompt, beside the environment's own
    credentials and those in the env files of the current folder's project.
    With `semantic=False`, search uses keywords only and loads no model.
    """

    _role: Role | None = None

    def __repr__(self) -> str:
        return f"<Store {self.path}>"

    @classmethod
    def init(
        cls,
        path: StrPath,
        *,
        remote: StrPath | None = None,
        proposals: StrPath | None = None,
        secrets: SecretSource = (),
        semantic: bool = True,
    ) -> Store:
        """Make a store, from its remote's `main` if it has one, or open the one that is there."""
        repo = create.create_store(_absolute(path), remote, proposals)
        store = cls(repo, secrets=secrets, semantic=semantic)
        if remote and not store.preview().needs_consent:
            with suppress(Unreachable):
                store.sync()  # Workers need a main to start from.
        return store

    @classmethod
    def open(cls, path: StrPath, *, secrets: SecretSource = (), semantic: bool = True) -> Store:
        """Open the store at `path`, or raise `Missing`."""
        return cls(Repository(_absolute(path)), secrets=secrets, semantic=semantic)

    @classmethod
    def worker(
        cls,
        remote: StrPath,
        path: StrPath | None = None,
        *,
        proposals: StrPath | None = None,
        secrets: SecretSource = (),
        semantic: bool = True,
    ) -> Store:
        """Open a shallow clone for a disposable machine. It pushes proposals and never curates."""
        root = _absolute(path) if path else locate.worker_store(os.fspath(remote))
        repo = create.create_worker(root, remote, proposals)
        return cls(repo, secrets=secrets, semantic=semantic)

    @classmethod
    def locate(
        cls,
        path: StrPath | None = None,
        *,
        cwd: StrPath | None = None,
        create: bool = False,
        secrets: SecretSource = (),
        semantic: bool = True,
    ) -> Store:
        """Open the store that the CLI would use: `path`, else `HARDWON_STORE`, else the project's.

        With `HARDWON_REMOTE` set, it is a worker.
        """
        if remote := os.environ.get("HARDWON_REMOTE"):
            path = path or os.environ.get("HARDWON_STORE")
            proposals = os.environ.get("HARDWON_PROPOSALS")
            return cls.worker(
                remote, path, proposals=proposals, secrets=secrets, semantic=semantic
            ).working_in(cwd)
        root = _absolute(path) if path else locate.default_store(Path(cwd) if cwd else None)
        if _is_made(root) or not create:
            return cls.open(root, secrets=secrets, semantic=semantic).working_in(cwd)
        if not path:
            _warn_of_other_notes(cwd)
        return cls.init(root, secrets=secrets, semantic=semantic).working_in(cwd)

    @classmethod
    def personal(cls, *, secrets: SecretSource = (), semantic: bool = True) -> Store:
        """Open or make the user's private store, which keeps notes about them across projects."""
        if _is_made(root := locate.personal_store()):
            return cls.open(root, secrets=secrets, semantic=semantic)
        return cls(create.create_store(root, kind="personal"), secrets=secrets, semantic=semantic)

    def personal_if_made(self) -> Store | None:
        """Return the personal store, if there is one and it is not this one."""
        if self.role.private or not _is_made(root := locate.personal_store()):
            return None
        return self._open_beside(root, "personal")

    def layers(self, personal: Store | bool | None = True) -> list[Store]:
        """Return the stores that a run of this store reads and learns into, this one first.

        `personal` is as for `start_run`. By default it is the user's own, if that has been made.
        """
        if isinstance(personal, bool):
            personal = self.personal_if_made() if personal else None
        return [self, *self._further_layers(personal).values()]

    def working_in(self, cwd: StrPath | None, environ: Mapping[str, str] | None = None) -> Store:
        """Take secrets from this project and environment, not the process's. Return the store."""
        self.context.in_project = True
        if cwd:
            self.context.project = os.path.abspath(cwd)
        if environ is not None:
            self.context.environ = environ
        return self

    @property
    def role(self) -> Role:
        """Whether this is a project's store, a personal or a shared one, and what follows."""
        return self._role or role_of(self.repo)

    @property
    def path(self) -> Path:
        return self.repo.root

    @property
    def is_worker(self) -> bool:
        return self.repo.is_worker

    @resilient
    def config(self) -> hardwon.Config:
        """Return the settings that are committed on `main`."""
        return self.repo.view().config

    # Runs

    @resilient
    def start_run(
        self,
        id: str,
        *,
        task: str | None = None,
        into: StrPath | None = None,
        rules: str | None = None,
        secrets: SecretSource = (),
        case_values: Iterable[str] = (),
        ref: str | None = None,
        budget: int | None = None,
        untrusted: bool = True,
        tools: bool = True,
        input: Any = None,
        personal: Store | None = None,
        folder: StrPath | None = None,
        fetch: bool = True,
        project: StrPath | None = None,
        at_least: int = 0,
        moved: Collection[str] = (),
    ) -> Run:
        """Pin a run to `main`, or to `ref`. The same id again resumes the same pin and journal.

        The `task` guides the choice of notes, and its identifiers become case values. `into` is
        the working directory, which gets `.learning/`. The judge checks new notes against `rules`.
        `tools=False` is for an agent with no `learn` tool. `input` picks the workflows to try.
        `personal` is the store of the person whom the run works for. The run's state goes in
        `folder`, by default inside the store. `fetch=False` never waits for the remote.
        The env files of `project` hold secrets. By default that is `into`, or the current folder.
        The section matches a memory of `at_least` characters that it stands in for, unless the
        store's budget was lowered. `budget` is then only an upper limit, in characters.
        `moved` has the marks of the notes that the agent loads as rules: the section omits those.
        While memory is switched off for the project, the run is empty and keeps nothing.
        """
        options = start.StartOptions(
            task=(task or "").encode(errors="replace").decode(),
            into=Path(into) if into is not None else None,
            rules=rules or "",
            secrets=secrets,
            case_values=case_values,
            ref=ref,
            budget=budget,
            untrusted=untrusted,
            tools=tools,
            input=input,
            layers={name: each.context for name, each in self._further_layers(personal).items()},
            folder=folder,
            fetch=fetch,
            project=project,
            at_least=at_least,
            moved=moved,
        )
        return start.start_run(self.context, id, options)

    @resilient
    def resume_run(
        self,
        id: str,
        *,
        secrets: SecretSource = (),
        case_values: Iterable[str] = (),
        folder: StrPath | None = None,
    ) -> Run:
        """Return a run that was started before, here or in another process."""
        return start.resume_run(self.context, id, secrets, case_values, folder)

    @resilient
    def curate(
        self,
        /,
        judge: str | hardwon.JudgeFunction | hardwon.Judge | None = None,
        *,
        runs: Collection[str] | None = None,
        rules: str = "",
        secrets: SecretSource = (),
        thresholds: Mapping[str, Any] | None = None,
        retries: int = 5,
        allow_code: bool = False,
        admit_workflow: hardwon.AdmitWorkflow | bool | None = True,
        settle_uses: hardwon.SettleUses | bool | None = True,
        tenure: bool = True,
        in_flight: Sequence[tuple[float, str]] = (),
    ) -> hardwon.Report:
        """Judge each proposed run, or only `runs`, and commit what is kept to `main`.

        A run whose judge fails stays in the report's `pending`, and the others go on. For
        workflows: `allow_code` admits executable ones without a person; `admit_workflow` and
        `settle_uses` replace those steps, or with None hold what they would decide; `tenure=False`
        lets a new revision replace a trial at once; `in_flight` has the (start time, commit) of
        runs that were started elsewhere and have not been proposed.
        """
        options = judging.CurateOptions(
            rules, thresholds, allow_code, admit_workflow, settle_uses, tenure, in_flight
        )
        only = [runs] if isinstance(runs, str) else runs
        with self._publishing(judge, secrets, retries) as publisher:
            return curate.curate(publisher, options, only)

    @resilient
    def outcome(self, run: str, outcome: str) -> None:
        """Record, or correct, how a run ended: success, failure, cancelled or abandoned."""
        if self.context.is_off() and not start.is_known(self.context, run):
            return warn("hardwon is off and has no record of this run, so none of its outcome.")
        hurting = self._change(lambda draft: undo.report_outcome(draft, check_run_id(run), outcome))
        for note in hurting:
            warn(f"Runs do measurably worse with {note.slug}. It waits in 'hardwon review'.")

    @resilient
    def undo(self, run: str, *, spread: bool = False) -> hardwon.Undone:
        """Retire what a run taught, and restore what that replaced.

        With `spread`, the notes of runs that were given its notes go to review.
        """
        self._catch_up_shared()
        return moves.undo_everywhere(self._sides(), check_run_id(run), spread=spread)

    @resilient
    def revert_all(self, changes: Sequence[str]) -> None:
        """Do `revert` for one change in each of several stores, as `undo` makes, or for none."""
        owners = {}
        for change in changes:
            sha = revert.commit_of(change)
            found = (each for each in self.layers() if each.repo.view().ledger.has_commit(sha))
            owners[change] = next(found, self)
        for change, store in owners.items() if len(owners) > 1 else ():
            store._change(partial(revert.check, change=change))
        for change, store in owners.items():
            store.revert(change)

    # Shared stores

    @resilient
    def add_shared(self, name: str, url: StrPath, *, pointer: bool = False) -> hardwon.SharedStore:
        """Have this store's runs read the store at `url` too. The call is the person's consent.

        With `pointer`, the project's pointer file names it, for colleagues to confirm.
        """
        return shared_stores.add(self.context, name, os.fspath(url), listed=pointer)

    @resilient
    def remove_shared(self, name: str) -> hardwon.SharedStore:
        """Stop reading a shared store, and take it out of the project's pointer file."""
        return shared_stores.remove(self.context, name)

    @resilient
    def shared_stores(self) -> list[hardwon.SharedStore]:
        """Return the shared stores. One that this person has yet to confirm has no `path`."""
        return shared.every(self.repo.private, self.context.pointing_project, self.context.environ)

    def unconfirmed_shared(self) -> dict[str, str]:
        """Return, by name, the URLs that the project's pointer names and that no run reads yet."""
        return {each.name: each.url for each in self.shared_stores() if not each.is_cloned}

    @resilient
    def join_shared(self) -> list[hardwon.SharedStore]:
        """Confirm all of `unconfirmed_shared`. Call it only once the person has seen the URLs."""
        return shared_stores.join(self.context)

    @resilient
    def refresh_shared(
        self, *, wait: bool = True, seconds: float | None = None, ask_host: bool = False
    ) -> dict[str, HardwonError]:
        """Fetch the shared stores, finish moves, and return by name why any is out of step.

        Runs have this done in the background, as does `wait=False`. Each remote gets `seconds`.
        With `ask_host`, `gh` or `glab` is asked whether open requests have been closed.
        """
        stores = {name: each.context for name, each in self._further_layers(None).items()}
        if not wait:
            clones, context = [each.repo.root for each in stores.values()], self.context
            refreshing.keep_fresh(self.path, clones, context.pointing_project, context.environ, 0)
            return {}
        faults = shared_stores.refresh(stores, seconds, ask_host=ask_host)
        moves.settle_moves(self._sides())
        overrides.record_clashes(self.repo, [each.repo for each in stores.values()])
        return faults

    def layer(self, name: str) -> Store:
        """Return one of `layers` by its name: `project`, `personal` or a shared store's."""
        if found := [each for each in self.layers() if each.role.name == name.lower()]:
            return found[0]
        raise Missing("No store that runs read has that name. 'hardwon stores list' has the names.")

    @resilient
    def holder(self, name: str) -> tuple[Store, str]:
        """Return the layer that has a note, and the note's name there. `STORE/NOTE` names both.

        The project's own note comes before any other of that name, unless it has moved.
        """
        layers = self.layers()
        at, name = moves.find_holder([each._side() for each in layers], name)
        return layers[at], name

    @resilient
    def overridden(self, note: hardwon.Note) -> bool:
        """Return whether runs get one of this store's notes in place of a shared store's note."""
        return across.overrides(self.repo.view(), note)

    @resilient
    def search_all(self, text: str, limit: int = 10) -> list[tuple[Store, hardwon.Note]]:
        """Do as `search` in this store and the shared ones. Each note comes with its store."""
        own = self.repo.view()
        found = (
            [
                (score, (each, note))
                for score, note in each._scored(text, limit, own if at else None)
            ]
            for at, each in enumerate(self.layers(None))
        )
        return list(islice(by_relevance(found), limit))

    @resilient
    def move(self, name: str, to: str) -> hardwon.Moved:
        """Move a note to `project`, `personal` or a shared store, through that store's remote."""
        self._catch_up_shared()
        (source, name), is_personal = self.holder(name), to.lower() == "personal"
        source.note(name)
        target = (
            self._open_beside(Store.personal().path, "personal") if is_personal else self.layer(to)
        )
        return moves.move(source._side(), name, target._side())

    @resilient
    def move_to_files(
        self, name: str, to: str, project: StrPath = ".", *, file: str | None = None
    ) -> hardwon.Placed:
        """Write a note into a project's `rules`, in `file` if given, or as a `skill`, uncommitted.

        It stays in the store, and leaves the section of each agent that loads that file.
        """
        store, name = self.holder(name)
        note = store.repo.view().require(name)
        return project_files.place_note(store.context, note, to, project, file)

    @resilient
    def common_lessons(self, newest: int = 200) -> list[hardwon.Common]:
        """Return those of the `newest` lessons that this person's other projects learned too."""
        layers = [(each.role, each.context) for each in self.layers()[1:]]
        return common_lessons.common_lessons(self.context, layers, newest)

    # Past conversations

    @resilient
    def mistakes(
        self, paths: Iterable[StrPath] = (), *, personal: Store | bool | None = True
    ) -> hardwon.MistakeReport:
        """Report repeated mistakes, each with its note and its count before and after that.

        With no `paths`, the project's transcripts are read, and the counts are kept on this
        machine for `evidence`, `stats` and `stale`. `personal` is as for `layers`.
        """
        own = next((each for each in self.layers(personal)[1:] if each.role.private), None)
        layers = {f"{name}/": each.context for name, each in self._further_layers(own).items()}
        return tally.tally_mistakes({"": self.context, **layers}, paths)

    @resilient
    def plan_reflection(
        self,
        paths: Iterable[StrPath] = (),
        *,
        origins: Mapping[str, str] | None = None,
        only: Callable[[hardwon.Source], bool] | None = None,
        since: Mapping[str, float] | None = None,
    ) -> hardwon.ReflectionPlan:
        """Return what `reflect` would send, and in how many calls. Nothing is sent or saved.

        `origins` names, by a conversation's id, the endpoint and account that it used. No batch
        mixes two. `only` chooses the sources to plan for, and the others wait. `since` gives, by
        id, the time before which a conversation is not read.
        """
        return reflect.plan_reflection(self.context, paths, origins, only, since)

    @resilient
    def reflect(
        self,
        paths: Iterable[StrPath] | hardwon.ReflectionPlan = (),
        *,
        judge: str | hardwon.JudgeFunction | hardwon.Judge | None = None,
        writer: object = None,
        anywhere: bool = False,
        max_calls: int | None = None,
        personal: Store | bool | None = True,
    ) -> hardwon.Reflection:
        """Learn from files or folders of transcripts, by default the project's, or follow a plan.

        The `writer` is named as a judge is, or is a function from episodes to notes. By default it
        is the judge's model. With no judge, notes are held. A conversation is sent only to its own
        provider, unless `anywhere`. If a model fails or `max_calls` is reached, the result says so,
        and the next pass goes on from there. `personal` is as for `layers`, and is made if needed.
        """

        def layers(make: bool) -> list[Context]:
            if make and personal is True:
                Store.personal()
            return [each.context for each in self.layers(personal)]

        return reflect.reflect(layers, paths, judge, writer, anywhere=anywhere, max_calls=max_calls)

    @resilient
    def drawn_from(self, id: str) -> hardwon.Cited | None:
        """Return the episodes behind a held note, if `reflect` wrote it on this machine."""
        return ledger.cited_note(self.repo, id, self.context.guard())

    # Purging

    @resilient
    def plan_purge(
        self, note: str | None = None, *, value: str | None = None, folders: Iterable[StrPath] = ()
    ) -> hardwon.PurgePlan:
        """Preview the removal of a note, or of a value wherever it occurs. Nothing is erased.

        `folders` are run folders and working directories that the host keeps outside the store.
        """
        home, note = self.holder(note) if note else (self, note)
        roles = {each.path: each.role for each in self.layers()}
        return plan.plan_purge(home._publisher(), note, value, [*map(Path, folders)], roles)

    @resilient
    def purge(self, plan: hardwon.PurgePlan) -> hardwon.Purged:
        """Rewrite all history without what the plan names. It cannot be undone."""
        home = next((each for each in self.layers() if each.path == plan.target.root), self)
        return apply.purge(home._publisher(), plan)

    def _further_layers(self, personal: Store | None) -> dict[str, Store]:
        """Open the layers after this one, by name. One that cannot be opened is left out."""
        stores = {}
        for name, root in further_layers(self.context, personal.path if personal else None).items():
            with going_on_without(name):
                is_given = personal and root == personal.path
                stores[name] = personal if personal and is_given else self._open_beside(root, name)
        return stores

    def _open_beside(self, root: Path, name: str) -> Store:
        """Open another store with this one's settings."""
        context = self.context.beside(root)
        store = Store(context.repo)
        store.context, store._role = context, role_named(name)
        return store

    def _sides(self) -> list[moves.Side]:
        return [each._side() for each in self.layers()]

    def _side(self) -> moves.Side:
        return moves.Side(self.role, self.context, self._change)

    def _catch_up_shared(self) -> None:
        """Before a change that spans stores, fetch what colleagues have put in the shared ones."""
        for name, error in self.refresh_shared(seconds=10).items():
            warn(f"The {name} store is not in step with its remote. {error}")


def _warn_of_other_notes(cwd: StrPath | None) -> None:
    """Before a project gets a new store, warn of existing notes that it will not have."""
    if locate.pointer_path(Path(cwd) if cwd else None).is_file():
        warn("This project shares its notes with a team. Run 'hardwon init' to join.")
    if os.environ.get("HARDWON_STORE"):
        return
    if above := next(locate.stores_above(Path(cwd or "."), locate.data_folder()), None):
        warn(
            f"This folder gets a store of its own, without the notes of {above[0]}. "
            f"To use those, set HARDWON_STORE to {above[1]}."
        )


def _absolute(path: StrPath) -> Path:
    # Not resolved: a link at the store's own place must be seen, to be refused.
    return Path(os.path.abspath(os.path.expanduser(path)))


def _is_made(root: Path) -> bool:
    return any((root / ".git" / name).exists() for name in ("refs/heads/main", "packed-refs"))
