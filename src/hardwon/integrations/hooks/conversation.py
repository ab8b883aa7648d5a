"""Keep a conversation's chain of runs from one hook to the next.

Hooks begin runs and record their turns. Background work, which they start here, finishes them.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from hardwon.api import Run, Store
from hardwon.errors import HardwonError, Missing, warn
from hardwon.harnesses.registry import get_profile, profiles
from hardwon.host.lifecycle import Lifecycle
from hardwon.integrations.consent import consent_in
from hardwon.integrations.hook_state import (
    FACTS_VARIABLE,
    Conversation,
    HookRequest,
    Json,
    Slot,
    hook_command,
)
from hardwon.notes.layout import PIN
from hardwon.platform.detached import reap, spawn
from hardwon.runs import quotes
from hardwon.runs.folder import new_run_id
from hardwon.runs.moved import loaded_marks

_LOADS_RULES = ("startup", "resume", "clear")


class OpenConversation:
    """A conversation with its stores and its open run. Use one while holding the slot's lock.

    The background work itself passes `starts_work=False`.
    """

    def __init__(
        self, request: HookRequest, slot: Slot, state: Conversation, *, starts_work: bool = True
    ) -> None:
        self.request = request
        self.state = state
        self._slot = slot
        self._starts_work = starts_work

    @cached_property
    def store(self) -> Store:
        return open_store(self.request, Path(self.state.store))

    @cached_property
    def lifecycle(self) -> Lifecycle:
        """The open run's lifecycle. A conversation that was idle for a day has lost its run."""
        with suppress(Missing):
            if self.state.run and not (run := self._resume()).closed:
                return Lifecycle(self._on_fault, run)
        return Lifecycle(self._on_fault)

    def _resume(self) -> Run:
        """Return the open run. A listener keeps the last one, and so its other stores open."""
        if (listener := self.request.listener) is None:
            return self.store.resume_run(self.state.run)
        key, store = (self.state.store, self.state.run), self.store
        run: Run | None
        run, version = listener.runs.get(key, (None, 0))
        if run is None or version != _version_of(run):
            run = store.resume_run(self.state.run)
            listener.runs.clear()
            listener.runs[key] = run, _version_of(run)
        return run

    @property
    def run(self) -> Run | None:
        """The open run, in the worktree that the event's agent is in."""
        run = self.lifecycle.run
        return run and run.working_in(self.request.agent_folder())

    @cached_property
    def facts(self) -> Json:
        """What the background work must know of the conversation, which may be over by then."""
        from hardwon.integrations.hooks.handover import describe_conversation  # Few hooks need it.

        request, state = self.request, self.state
        slot = Slot.of(request.data, request.harness, request.event["session_id"])
        return describe_conversation(slot, Path(state.cwd), state.owner, request.event, request.env)

    def save(self) -> None:
        self._slot.write(self.state)

    def begin(self, room: int, task: str = "", *, continued: bool = False) -> Run:
        """Start a run from `main` as it is now, whose section fits `room`. `add_rules` must follow.

        The agent of a `continued` conversation still has its earlier reminders.
        """
        store, harness = self.store, self._slot.harness
        at_least = get_profile(harness).memory_characters
        self._close(None)
        # First, so that a cache too cold for this hook's time limit is warm for the next hook.
        self._start_work(at_start=True)
        # Always untrusted: hooks are not told of pasted text, nor of tools that a provider runs.
        run = self.lifecycle.begin(
            lambda: store,
            new_run_id(harness),
            task=task,
            budget=room if at_least else min(store.config().budget, room),
            at_least=at_least,
            personal=open_personal(self.request),
            fetch=False,
            project=self.state.cwd,
            moved=self._moved_notes(),
        )
        assert run, "A fault in seeding is raised."
        if task:  # Later prompts, and tools that no hook hears of, may do more than a workflow.
            self.lifecycle.record_own_work()
        run.follow_main()
        if continued:
            run.add_delivered(self.state.delivered)
        if self.state.case_marks:
            run.add_case_marks(self.state.case_marks)
        self.state = self.state._replace(run=run.id, rule_files=None)
        self.save()
        return run

    def _moved_notes(self) -> set[str]:
        """Return the marks of the notes that the harness has just loaded as rules or skills."""
        request, state, profile = self.request, self.state, get_profile(self._slot.harness)
        if request.event.get("source") not in _LOADS_RULES:
            return set()  # It may have read the files before a note was moved there.

        def arguments() -> list[str] | None:
            from hardwon.integrations.hooks.handover import command_line  # Few starts need it.

            return command_line(profile, state.owner, request.event)

        with self.lifecycle.step("rules"):
            return loaded_marks(profile, Path(state.cwd), request.env, arguments)
        return set()

    def add_rules(self, folders: Sequence[Path] = ()) -> None:
        """Give the judge the agent's rules. Guarding them takes too long for `begin`.

        `folders` are sub-folders with rules of their own, which the agent has just come to.
        """
        state = self.state
        if state.rule_files is not None and not folders:
            return
        from hardwon.runs.rule_files import Agent  # No reply waits for this.

        below = list(dict.fromkeys([*state.folders, *map(str, folders)]))
        agent = Agent(Path(state.cwd), self._slot.harness, self.request.env)
        # Each file once, or the judge would get every draft of one that is edited all day.
        given = state.rule_files or ()
        if (new := self.lifecycle.add_rule_files(agent, map(Path, below), given)) is not None:
            self.state = state._replace(folders=below, rule_files=[*given, *new])
            self.save()

    def next_turn(self, outcome: str | None = None) -> None:
        """If the run noted something, queue it to be proposed, and start one with fresh caps."""
        if (ended := self.run) and (ended.candidates or quotes.has_requests(ended.folder)):
            self.lifecycle.next_turn(id := new_run_id(self._slot.harness))
            quotes.move_exchange(ended.folder, ended.folder.with_name(id))
            finished = [*self.state.finished, (ended.id, outcome)]
            self.state = self.state._replace(run=id, finished=finished)
            self.save()
            self._start_work()
        elif self.request.event.get("hook_event_name") == "Stop" and self._has_work():
            self._start_work()

    def end(self, outcome: str | None = None) -> None:
        """Close the open run, and have every finished run proposed."""
        self._close(outcome)
        if self._has_work():
            self._start_work()

    def _has_work(self) -> bool:
        """Return whether there is a run to propose, or the person has agreed to reflection."""
        request, cwd = self.request, Path(self.state.cwd)
        consent = consent_in(request.data, request.harness, cwd, request.env)
        return bool(self.state.finished or consent.agreed)

    def _close(self, outcome: str | None) -> None:
        """Queue the open run to be proposed, or discard it if it has nothing to propose."""
        state, run = self.state, self.run
        # Work on a workflow can span turns, so that alone does not end one, but it is proposed.
        noted = bool(run and (run.candidates or run.has_saved_workflows))
        if run:
            noted = noted or quotes.has_requests(run.folder)
            quotes.drop_exchange(run.folder)
            finished = [*state.finished, (run.id, outcome)] if noted else state.finished
            state = state._replace(finished=finished, case_marks=run.guard().case_marks())
            state = state._replace(delivered=run.delivered)
        if state.run:
            self.state, self.lifecycle = state._replace(run=""), Lifecycle(self._on_fault)
            self.save()
        if run and not noted:
            run.discard()

    def _on_fault(self, step: str, error: Exception) -> None:
        if step == "seed":
            raise error  # The hook's reply tells the person. No reply waits for the other steps.
        self.request.record_fault(error)

    def _start_work(self, *, at_start: bool = False) -> None:
        request = self.request
        # Without the conversation's variables, a judge could go elsewhere. The next Stop has them.
        is_blind = request.listener and get_profile(request.harness).hides_variables
        if is_blind or not self._starts_work:
            return
        command = [*hook_command(request.data, request.harness, "work"), self.state.store]
        if at_start:
            command.append(str(self._slot.path))
        # These tie a process to a conversation, which the judge is no part of.
        tied = tuple(name for profile in profiles() for name in profile.conversation_variables)
        env = {name: value for name, value in request.env.items() if not name.startswith(tied)}
        child = spawn(command, env | {FACTS_VARIABLE: json.dumps(self.facts)})
        if request.listener:
            reap(child)


def _version_of(run: Run) -> int:
    """Return a number that changes when a run's pin is written again, as a purge does."""
    try:
        return (run.folder / PIN).stat().st_mtime_ns
    except FileNotFoundError:
        return -1


def open_store(request: HookRequest, path: Path, *, semantic: bool = False) -> Store:
    """Open or make a store. It is never a worker, whose first fetch a hook would wait for."""
    try:
        return _open(request, path, semantic)
    except Missing:
        return _for_hooks(Store.init(path, semantic=semantic), request)


def _open(request: HookRequest, path: Path, semantic: bool) -> Store:
    """Open a store. A listener keeps it open, and can afford to search it by meaning."""
    kept: dict[Path, Store] = request.listener.stores if request.listener else {}
    if (store := kept.pop(path, None)) is None or not store.repo.private.is_dir():
        store = Store.open(path, semantic=semantic or request.listener is not None)
    store.repo.head()
    kept[path] = _for_hooks(store, request)
    return store


def _for_hooks(store: Store, request: HookRequest) -> Store:
    store.context.heeds_off = False  # Each hook has asked already, of its own data folder.
    return store.working_in(request.cwd, request.env)


def open_personal(request: HookRequest) -> Store | None:
    """Open the person's store, or warn and return None."""
    try:
        return _open(request, request.data / "personal", False)
    except HardwonError as error:
        warn(f"Going on without your personal notes. {error}")
        return None
