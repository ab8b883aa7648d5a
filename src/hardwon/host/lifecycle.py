"""The lifecycle of a run: begin it, record what happens in its turn, and finish it.

Every host goes through `Lifecycle`: `hardwon run`, Python agents, hooks, the MCP server and the
agent server. They differ in where their events come from, and in whom they tell of a fault.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hardwon
from hardwon.api import Run, Store
from hardwon.errors import HardwonError, TooLarge, warn

if TYPE_CHECKING:
    from hardwon.runs.rule_files import Agent

# Takes the name of the step that failed, and its error.
FaultHandler = Callable[[str, Exception], object]
_SHARED_SECONDS = 3


def reraise(step: str, error: Exception) -> None:
    """The fault handler of a host that catches errors itself."""
    raise error


class Lifecycle:
    """One run from its seed to its curation. No fault in learning reaches the agent.

    A step that fails calls `on_fault`. If `begin` fails there is no run, and later steps do
    nothing. To continue a run that began elsewhere, pass it with its stores, the project's first.
    """

    def __init__(
        self, on_fault: FaultHandler = reraise, run: Run | None = None, stores: Sequence[Store] = ()
    ) -> None:
        self.run = run
        self.stores = stores
        self._on_fault = on_fault
        self._read_untrusted = False

    def step(self, name: str) -> AbstractContextManager[None]:
        """Report an error in the block as a fault of this step, and go on after the block."""
        return contained(name, self._on_fault)

    # Begin

    def begin(
        self, open_store: Callable[[], Store], id: str, *, for_person: bool = False, **start: Any
    ) -> Run | None:
        """Open the store and start the run. `start` has the arguments of `Store.start_run`.

        A run `for_person` also gets this user's personal store, unless it is a worker's.
        """
        with self.step("seed"):
            store = open_store()
            if for_person and not store.is_worker:
                with self.step("personal"):
                    start["personal"] = Store.personal()
            self.run = store.start_run(id, **start)
            self.stores = store.layers(start.get("personal"))
        return self.run

    # Turn

    def record_untrusted(self, text: str, *, own_tool: bool = True) -> None:
        """Record text that came from outside this machine. See `Run.saw`."""
        self._read_untrusted = True  # This holds even if the text cannot be stored.
        if self.run:
            with self.step("trust"):
                self.run.saw(text, own_tool=own_tool)

    def record_trusted(self, text: str) -> None:
        """Keep out of notes the credentials in a prompt or in a local tool's result."""
        if self.run:
            with self.step("trust"):
                self.run.add_secrets_from(text)

    def record_own_work(self) -> None:
        """Record that the agent may have done part of the job, so no workflow did all of it."""
        if self.run:
            with self.step("serve"):
                self.run.mark_no_proof()

    def add_rule_files(
        self,
        agent: "Agent",
        folders: Iterable[Path] = (),
        given: Collection[str] = (),
        arguments: Sequence[str] = (),
    ) -> list[str] | None:
        """Give the judge the rules that a harness loads. See `give_rules`.

        Return the files that were not yet `given`, or None if the run could not take them.
        """
        from hardwon.runs.rules import give_rules  # It loads subprocess, which slows a hook.

        def too_long(message: str) -> None:
            self._on_fault("rules", TooLarge(message))

        with self.step("rules"):
            if self.run and not self.run.closed:
                return give_rules(
                    self.run, agent, folders, given=given, arguments=arguments, tell=too_long
                )
        return None

    def next_turn(self, id: str) -> "Lifecycle":
        """Continue under a new run id, on the same commit. Return the turn that is to finish."""
        assert self.run, "Only a run that has begun has a next turn."
        ended = Lifecycle(self._on_fault, self.run, self.stores)
        ended._read_untrusted = self._read_untrusted
        self.run = self.run.follow_on(id)
        return ended

    # Finish

    def propose(
        self, outcome: str | None = None, untrusted: bool | None = None
    ) -> "hardwon.Proposal | None":
        """End the run, and put what it noted on its branch. Return None if that failed."""
        if self.run:
            with self.step("propose"):
                return self.run.propose(outcome, untrusted=self._read_untrusted or untrusted)
        return None

    def discard(self) -> None:
        """End the run and keep nothing of it. Later steps do nothing."""
        run, self.run, self.stores = self.run, None, ()
        if run:
            with self.step("propose"):
                run.discard()

    def curate(
        self, curate_store: "Callable[[Store], hardwon.Report | None]"
    ) -> "list[hardwon.Report | None]":
        """Curate each of the run's stores, and return a report or None for each.

        The host chooses the judge and the runs, in `curate_store`. A worker never curates.
        """
        reports: list[hardwon.Report | None] = [None] * len(self.stores)
        for index, store in enumerate(self.stores):
            with self.step("curate"):
                if not self.stores[0].is_worker and not (store.role.shared and _can_wait(store)):
                    reports[index] = curate_store(store)
        return reports


def _can_wait(store: Store) -> bool:
    """Return whether a shared store has nothing to curate, or a remote that would hold us up."""
    if not store.pending():
        return True
    try:
        if remote := store.repo.remote:
            remote.fetch_main(_SHARED_SECONDS)
    except HardwonError as error:
        warn(f"What this run noted for the {store.role.name} store waits for later. {error}")
        return True
    return False


@contextmanager
def contained(step: str, on_fault: FaultHandler) -> Iterator[None]:
    """Pass an error in the block to `on_fault`, and go on after the block."""
    try:
        yield
    except Exception as error:
        on_fault(step, error)


def describe_error(error: Exception) -> str:
    """Return an error's message, with its type unless it is one of hardwon's own."""
    return str(error) if isinstance(error, HardwonError) else f"{type(error).__name__}: {error}"
