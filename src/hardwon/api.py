"""`Store` and `Run`, which programs, the CLI, hooks and the server all call.

The methods that only read are in `reader`. Each method here hands its work to one function.
Types are named as `hardwon.X`, which loads them only for whoever reads the type hints.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import hardwon
from hardwon.errors import HardwonError, Missing, Unreachable, warn
from hardwon.files import StrPath
from hardwon.guard.guard import SecretSource
from hardwon.lazy import LazyModule
from hardwon.notes.layout import check_run_id
from hardwon.notes.triggers import Texts, make_triggers
from hardwon.reader import Reader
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
from hardwon.store.config import read_allowed
from hardwon.store.repository import Repository, resilient

# Most hooks and quick commands need none of these, so each loads on first use.
if TYPE_CHECKING:
    from hardwon.curation import (
        cached_judge,
        capacity,
        common_lessons,
        curate,
        judging,
        manual,
        moves,
        publish,
        reflect,
        request_check,
        requests,
        revert,
        review,
        shared_stores,
        trials,
        undo,
    )
    from hardwon.curation.draft import Draft
    from hardwon.curation.tidy import apply as tidy_apply
    from hardwon.curation.tidy import ask as tidy_ask
    from hardwon.curation.tidy import plan as tidy_plan
    from hardwon.exchange import conversion, exports, project_files
    from hardwon.guard import display
    from hardwon.judges import resolve
    from hardwon.purge import apply, plan
    from hardwon.reflection import ledger, tally
    from hardwon.runs import start
    from hardwon.store import create, stale_marks, stops
    from hardwon.store import requests as request_state
else:
    cached_judge = LazyModule("hardwon.curation.cached_judge")
    capacity = LazyModule("hardwon.curation.capacity")
    common_lessons = LazyModule("hardwon.curation.common_lessons")
    moves = LazyModule("hardwon.curation.moves")
    shared_stores = LazyModule("hardwon.curation.shared_stores")
    curate = LazyModule("hardwon.curation.curate")
    judging = LazyModule("hardwon.curation.judging")
    manual = LazyModule("hardwon.curation.manual")
    stale_marks = LazyModule("hardwon.store.stale_marks")
    tally = LazyModule("hardwon.reflection.tally")
    stops = LazyModule("hardwon.store.stops")
    request_check = LazyModule("hardwon.curation.request_check")
    requests = LazyModule("hardwon.curation.requests")
    request_state = LazyModule("hardwon.store.requests")
    publish = LazyModule("hardwon.curation.publish")
    reflect = LazyModule("hardwon.curation.reflect")
    revert = LazyModule("hardwon.curation.revert")
    review = LazyModule("hardwon.curation.review")
    trials = LazyModule("hardwon.curation.trials")
    tidy_apply = LazyModule("hardwon.curation.tidy.apply")
    tidy_ask = LazyModule("hardwon.curation.tidy.ask")
    tidy_plan = LazyModule("hardwon.curation.tidy.plan")
    undo = LazyModule("hardwon.curation.undo")
    exports = LazyModule("hardwon.exchange.exports")
    project_files = LazyModule("hardwon.exchange.project_files")
    conversion = LazyModule("hardwon.exchange.conversion")
    display = LazyModule("hardwon.guard.display")
    resolve = LazyModule("hardwon.judges.resolve")
    apply = LazyModule("hardwon.purge.apply")
    plan = LazyModule("hardwon.purge.plan")
    ledger = LazyModule("hardwon.reflection.ledger")
    start = LazyModule("hardwon.runs.start")
    create = LazyModule("hardwon.store.create")

__all__ = ["Run", "Store"]

_Result = TypeVar("_Result")


class Store(Reader):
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
        self, *, wait: bool = True, seconds: float | None = None
    ) -> dict[str, HardwonError]:
        """Fetch the shared stores, finish moves, and return by name why any is out of step.

        Runs have this done in the background, as does `wait=False`. Each remote gets `seconds`.
        """
        stores = {name: each.context for name, each in self._further_layers(None).items()}
        if not wait:
            clones, context = [each.repo.root for each in stores.values()], self.context
            refreshing.keep_fresh(self.path, clones, context.pointing_project, context.environ, 0)
            return {}
        faults = shared_stores.refresh(stores, seconds)
        moves.settle_moves(self._sides())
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

    # A person's changes

    @resilient
    def add(
        self,
        text: str,
        *,
        kind: str = "lesson",
        slug: str | None = None,
        name: str | None = None,
        description: str | None = None,
        type: str | None = None,
        paths: Texts = (),
        commands: Texts = (),
        errors: Texts = (),
        stop: bool = False,
    ) -> hardwon.Note:
        """Add a person's note. The guard checks it, and the judge does not.

        `paths` (globs), `commands` and `errors` (literal text) say when it applies. With `stop`,
        the first of those commands in a conversation is turned back.
        """
        triggers = make_triggers(paths, commands, errors)

        def build(draft: Draft) -> hardwon.Note:
            note = manual.add_note(draft, text, kind, slug, name, description, type, triggers)
            return manual.set_mark(draft, note, "stop", True) if stop else note

        return self._change_note(build, confirming=stop)

    @resilient
    def edit(
        self,
        name: str,
        text: str | None = None,
        *,
        source: str | None = None,
        expect: str | None = None,
        paths: Texts | None = None,
        commands: Texts | None = None,
        errors: Texts | None = None,
    ) -> hardwon.Note:
        """Change a note's text or, with `source`, its whole file.

        Each of `paths`, `commands` and `errors` that is given replaces that list.
        A description, name or index line that the change outdates is updated. `expect` is the
        file, or for a new text the old one, as the editor saw it: if that has changed since,
        `Blocked` is raised.
        """
        lists = {"paths": paths, "commands": commands, "errors": errors}
        return self._change_note(lambda d: manual.edit_note(d, name, text, source, expect, lists))

    @resilient
    def pin(self, name: str, on: bool = True) -> hardwon.Note:
        """Keep a note in every section or, with `on=False`, no longer."""
        return self._change(lambda d: manual.set_mark(d, d.view.require(name), "pinned", on))

    @resilient
    def stop(self, name: str, on: bool = True, *, seen: hardwon.Note | None = None) -> hardwon.Note:
        """Have a note turn back its commands once in a conversation or, with `on=False`, no longer.

        If it came from a remote as a `stop`, this confirms it on this machine, as it reads now.
        `seen` is the note as the person read it: if it has changed since, `Blocked` is raised.
        """

        def build(draft: Draft) -> hardwon.Note:
            return manual.set_mark(draft, manual.as_seen(draft, name, seen), "stop", on)

        return self._change_note(build, confirming=on)

    @resilient
    def retire(self, name: str, reason: str = "", *, expect: str | None = None) -> hardwon.Note:
        """Take a note out of use. Its file stays, so that it cannot come back in other words.

        `expect` is as for `edit`.
        """
        return self._change(lambda draft: manual.retire_note(draft, name, reason, expect))

    @resilient
    def restore(self, name: str) -> hardwon.Note:
        """Make a retired, superseded or archived note active again, or accept a rejected one.

        A note that had taken its place becomes superseded in turn.
        """
        return self._change(lambda draft: review.restore(draft, name))

    @resilient
    def allow(self, value: str, reason: str = "") -> hardwon.Allowed:
        """Declare harmless one value that the guard refuses, for all who share the store."""
        return self._change(lambda draft: manual.allow_value(draft, value, reason))

    @resilient
    def disallow(self, name: str) -> hardwon.Allowed:
        """Take back `allow`, by the entry's id or by the value."""
        return self._change(lambda draft: manual.disallow_value(draft, name))

    @resilient
    def allowed(self) -> list[hardwon.Allowed]:
        """Return the declarations that `allow` made, oldest first."""
        return read_allowed(self.repo.objects, self.repo.head())

    # Review

    @resilient
    def accept(
        self,
        name: str,
        *,
        text: str | None = None,
        replace: bool = False,
        expect: Mapping[str, str] | None = None,
        force: bool = False,
    ) -> hardwon.Note:
        """Put a held or rejected note on `main`, reworded if `text` is given.

        With `replace`, the notes that it clashes with become superseded. `Blocked` is raised if it
        would replace an edit, or stand against a note, that came after it was held. To go ahead,
        pass in `expect` the texts that the person has now seen, by note id, or pass `force`.
        """
        return self._change(
            lambda d: review.accept_entry(
                d, name, text, review.Clashes(d, expect, force), replace=replace
            )
        )

    @resilient
    def accept_all(
        self, names: Sequence[str], *, replace: bool = False, force: bool = False
    ) -> hardwon.Accepted:
        """Accept notes in one commit. Any that `accept` would refuse stay held, in `left`."""
        return self._change(
            lambda d: review.accept_entries(
                d, _listed(names), review.Clashes(d, None, force), replace=replace
            )
        )

    @resilient
    def reject(self, *names: str) -> list[hardwon.Held]:
        """Reject held notes. Later candidates are compared with them."""
        return self._change(lambda draft: review.reject_entries(draft, names))

    def recording(self) -> AbstractContextManager[list[str]]:
        """Collect, in a `with` block, the id of each change that `revert` can take back."""
        return revert.recording()

    @resilient
    def revert(self, change: str) -> None:
        """Take back a decision or an edit. `Blocked` is raised if its notes have changed since."""
        self._change(lambda draft: revert.revert(draft, change))

    @resilient
    def keep(self, name: str, *, project: StrPath | None = None) -> hardwon.Note:
        """Say that a note which is listed as stale is fine, so that it leaves that list."""
        return self.keep_all([name], project=project)[0]

    @resilient
    def keep_all(
        self, names: Sequence[str], *, project: StrPath | None = None
    ) -> list[hardwon.Note]:
        """Do `keep` for several notes, in one commit."""
        kept = self._change(lambda draft: review.keep(draft, _listed(names), project))
        stale_marks.drop_marks(self.repo.private, [note.id for note in kept])
        return kept

    @resilient
    def rejudge(
        self,
        judge: str | hardwon.JudgeFunction | hardwon.Judge | None,
        names: Sequence[str] | None = None,
        *,
        rules: str = "",
        thresholds: Mapping[str, Any] | None = None,
    ) -> hardwon.Report:
        """Have a judge look at held notes, by default all of them. The options are `curate`'s."""
        options = judging.CurateOptions(rules, thresholds)
        with self._publishing(judge) as publisher:
            return curate.rejudge(publisher, _listed(names or ()), options)

    # Tidying

    @resilient
    def tidy(self, project: StrPath | None = None) -> list[hardwon.Suggestion]:
        """Suggest merges, fixes and removals. Nothing changes, and no model is called.

        Files that notes name are looked for in `project`. What `compare` has found is included.
        """
        return tidy_plan.suggest(self.context, project)

    @resilient
    def plan_comparison(self, limit: int = 300) -> hardwon.Comparison:
        """Return the likeliest pairs of notes that no judge has compared. Nothing is sent."""
        self.prepare_search()
        return tidy_ask.plan_comparison(self.context, limit)

    @resilient
    def compare(
        self, plan: hardwon.Comparison, judge: str | hardwon.JudgeFunction | hardwon.Judge
    ) -> None:
        """Ask a judge about those pairs, for `tidy`. A general model also drafts merged texts."""
        if found := resolve.resolve_judge(judge):
            tidy_ask.compare(self.context, plan, found)

    @resilient
    def apply_tidy(
        self,
        accept: Collection[str] = (),
        *,
        dismiss: Collection[str] = (),
        project: StrPath | None = None,
    ) -> hardwon.Tidied:
        """Accept or dismiss suggestions by id, in one commit. Outdated ones stay, in `left`."""
        return self._change(lambda d: tidy_apply.apply_suggestions(d, accept, dismiss, project))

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

    # Workflows

    @resilient
    def workflows(self) -> list[hardwon.Standing]:
        """Return each saved workflow's standing, receipts and live revision."""
        return trials.standings(self.repo.view())

    @resilient
    def workflow_revision(self, name: str, sha256: str) -> hardwon.Workflow | None:
        """Return any revision of a workflow, or None if the store does not have it."""
        return trials.revision_of(self.repo.view(), name, sha256)

    @resilient
    def demote(self, name: str) -> hardwon.Item:
        """Demote a workflow's live revision, and restore the last proven one if there is one."""
        return self._change(lambda draft: trials.demote_workflow(draft, name))

    @resilient
    def restore_workflow(self, name: str) -> hardwon.Item:
        """Put a workflow's most recently demoted revision back on trial."""
        return self._change(lambda draft: trials.restore_workflow(draft, name))

    # Purging

    @resilient
    def plan_purge(
        self, note: str | None = None, *, value: str | None = None, folders: Iterable[StrPath] = ()
    ) -> hardwon.PurgePlan:
        """Preview the removal of a note, or of a value wherever it occurs. Nothing changes.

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

    # Import, export and the remote

    @resilient
    def import_folder(
        self,
        folder: StrPath,
        format: str | None = None,
        *,
        split: str | None = None,
        all_projects: bool = False,
        dry_run: bool = False,
    ) -> hardwon.ImportPlan:
        """Bring in another tool's memory or rules, or a Markdown file of lessons, in one commit.

        `split` parts such a file by `heading` or `bullet`. `all_projects` also takes Codex's
        memories of other projects. `dry_run` returns the plan and commits nothing.
        """
        options = conversion.ImportOptions(format, split, all_projects)

        def build(draft: Draft) -> hardwon.ImportPlan:
            return conversion.import_path(draft, Path(folder), options)

        if not dry_run:
            return self._change(build)
        with self._publishing() as publisher:
            return build(publisher.draft())

    @resilient
    def export(
        self, folder: StrPath, format: str = "claude", *, overwrite: bool = False
    ) -> hardwon.Export:
        """Write the notes to a folder, as Claude Code or pi-agent-learn keeps them."""
        return exports.export_folder(
            self.repo, self.context.guard(), Path(folder), format, overwrite=overwrite
        )

    @resilient
    def preview(self) -> hardwon.Preview:
        """Return what `sync` would push, according to the last fetch."""
        return publish.preview_sync(self.repo, self.context.guard())

    @resilient
    def sync(self, judge: str | hardwon.JudgeFunction | hardwon.Judge | None = None) -> str:
        """Merge with the remote and push. Return the commit that `main` is then at.

        It is the consent that a first push needs, as does one that carries notes about a person.
        """
        with self._publishing(judge) as publisher:
            return publish.sync(publisher)

    @resilient
    def requests(self) -> list[hardwon.OpenRequest]:
        """List this clone's changes that wait for a merge into a protected `main`."""
        return request_state.open_requests(self.repo)

    @resilient
    def describe_request(self, branch: str) -> tuple[str, str]:
        """Return the title and the description of one of `requests`."""
        return requests.description_of(self._publisher(), branch)

    @resilient
    def require_requests(self) -> None:
        """Have every clone send its changes as requests, even one that may push to `main`."""
        self._change(requests.require_requests)

    @resilient
    def check_request(
        self, commit: str, judge: str | hardwon.JudgeFunction | hardwon.Judge | None = None
    ) -> hardwon.RequestCheck:
        """Guard a request's commit, and find its clashes with `main`."""
        return request_check.check_request(self._publisher(judge).draft(), commit)

    @resilient
    def comment_on_request(self, number: int, check: hardwon.RequestCheck) -> None:
        """Post the result of `check_request`, with `gh` or `glab`."""
        requests.comment(self._publisher(), number, check.markdown())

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

    def _publisher(
        self,
        judge: str | hardwon.JudgeFunction | hardwon.Judge | None = None,
        secrets: SecretSource = (),
        retries: int = 5,
    ) -> publish.Publisher:
        cached = cached_judge.CachedJudge(resolve.resolve_judge(judge), self.repo.cache)
        return publish.Publisher(self.context, self.context.guard(secrets), cached, retries)

    @contextmanager
    def _publishing(
        self,
        judge: str | hardwon.JudgeFunction | hardwon.Judge | None = None,
        secrets: SecretSource = (),
        retries: int = 5,
    ) -> Iterator[publish.Publisher]:
        publisher = self._publisher(judge, secrets, retries)
        with capacity.watching_limit(self.repo):
            yield publisher

    def _change_note(
        self, build: Callable[[Draft], hardwon.Note], *, confirming: bool = False
    ) -> hardwon.Note:
        """Commit a person's change to one note, and keep their consent to its `stop` in step."""

        def both(draft: Draft) -> tuple[hardwon.Note, stops.Consent | None]:
            note = build(draft)
            return note, manual.consent_after(draft, note, confirming=confirming)

        note, consent = self._change(both)
        stops.record_consent(self.repo.private, note, consent)
        return note

    def _change(self, build: Callable[[Draft], _Result]) -> _Result:
        """Commit the change that `build` makes to a draft of `main`, and report its warnings."""
        with self._publishing() as publisher, display.naming_the_way_out():
            result, draft = publisher.publish(lambda draft: (build(draft), draft))
        revert.record(draft, publisher.sha)
        for notice in draft.notices:
            warn(publisher.guard.scrub(notice))
        publish.finish_sharing(publisher)
        self.repo.tidy()
        if publisher.unpushed:
            warn(f"The change is kept here, and is not on the remote yet. {publisher.unpushed}")
        return result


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


def _listed(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _absolute(path: StrPath) -> Path:
    # Not resolved: a link at the store's own place must be seen, to be refused.
    return Path(os.path.abspath(os.path.expanduser(path)))


def _is_made(root: Path) -> bool:
    return any((root / ".git" / name).exists() for name in ("refs/heads/main", "packed-refs"))
