"""Learning for a Python agent that uses no framework. A fault in it never reaches the agent."""

import asyncio
import inspect
import json
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, Self

from hardwon.api import Run, Store
from hardwon.curation.report import Report
from hardwon.errors import warn
from hardwon.files import StrPath
from hardwon.host.agent_tools import Reply, Tool, agent_tools
from hardwon.host.lifecycle import Lifecycle, describe_error
from hardwon.host.off import unless_off
from hardwon.runs.folder import new_run_id
from hardwon.runs.propose import Proposal
from hardwon.store.off_switch import has_been_off

# What a warning says of a step that failed, if not the step's name.
_ACTIONS = {
    "trust": "record what was read",
    "serve": "record the agent's own work",
    "remind": "look for notes that apply",
    "off": "tell whether memory is switched off",
    "rules": "keep the rules",
}


class Session:
    """One run, as a `with` or an `async with` block: seeded on entry, proposed and curated on exit.

    `store` is a Store, a folder (made if it is missing) or None for the project's own. `start`
    takes the arguments of `Store.start_run`. If seeding fails, or memory is switched off, there
    is no section and no tool.
    """

    def __init__(
        self,
        store: Store | StrPath | None = None,
        task: str | None = None,
        *,
        id: str | None = None,
        judge: Any = None,
        curate: bool = True,
        **start: Any,
    ) -> None:
        # Seeding catches every error, so a misspelled argument has to fail here.
        inspect.signature(Store.start_run).bind(None, id, task=task, **start)
        self.id = id or new_run_id("python")
        self.run: Run | None = None
        self.outcome: str | None = None
        """Set it to success or failure once the answer has been checked."""
        self.proposal: Proposal | None = None
        self.report: Report | None = None
        self._store = store
        # It is pinned as untrusted whatever it claims: a run that dies cannot say what it read.
        self._untrusted = start.get("untrusted", True)
        self._start: dict[str, Any] = start | {"task": task, "untrusted": True}
        self._started = time.time()
        self._judge = judge
        self._curate = curate
        self._tools: dict[str, Tool] = {}
        self._lifecycle = Lifecycle(_warn_of_fault)

    @property
    def section(self) -> str:
        """The text to add to the system prompt."""
        return self.run.section if self.run else ""

    def tools(self, style: Literal["anthropic", "openai", "openai-chat"]) -> list[dict[str, Any]]:
        """Declare the tools for Anthropic Messages, OpenAI Responses or Chat Completions."""
        return [_declare(tool, style) for tool in self._tools.values()]

    def handles(self, name: str) -> bool:
        """Return whether `call` answers the tool of this name."""
        return name in self._tools

    def call(self, name: str, arguments: Mapping[str, Any] | str) -> Reply:
        """Answer a call to one of the tools. `arguments` may still be the model's JSON text."""
        if name not in self._tools:
            return Reply("There is no such tool.", is_error=True)
        try:
            given = json.loads(arguments) if isinstance(arguments, str) else arguments
        except (ValueError, RecursionError):
            return Reply("The arguments are not JSON.", is_error=True)
        # No call id: some providers number calls anew each turn, and a replay has the same content.
        return self._tools[name].handler(given, None)

    def saw(self, text: str) -> None:
        """Record what one of your own tools brought in from outside."""
        self._lifecycle.record_untrusted(text)

    def add_secrets_from(self, text: str) -> None:
        """Keep out of notes the credentials that a trusted tool returned. `saw` does so too."""
        self._lifecycle.record_trusted(text)
        if text:
            self._lifecycle.record_own_work()

    def remind(
        self,
        command: str | None = None,
        paths: StrPath | Iterable[StrPath] = (),
        error: str | None = None,
    ) -> str:
        """Return the notes that apply to a call of one of your own tools, to add to its result.

        Mostly that is "". The arguments are those of `Run.remind`.
        """
        if self.run and not self._was_off():
            with self._lifecycle.step("remind"):
                return self.run.remind(command, paths, error)
        return ""

    def stop_reason(self, command: str) -> str:
        """Return a text to answer with in place of running a command, or "" to run it."""
        if self.run and not self._was_off():
            with self._lifecycle.step("remind"):
                return self.run.stop_reason(command)
        return ""

    def add_rules(self, rules: str) -> None:
        """Give the judge rules that were not known at the start."""
        if self.run:
            with self._lifecycle.step("rules"):
                self.run.add_rules(rules)

    async def acall(self, name: str, arguments: Mapping[str, Any] | str) -> Reply:
        return await asyncio.to_thread(self.call, name, arguments)

    async def asaw(self, text: str) -> None:
        await asyncio.to_thread(self.saw, text)

    def begin(self) -> Self:
        """Start the run, as entering the block does."""
        self._started = time.time()
        if self._was_off():  # No store is made or fetched.
            return self
        self.run = self._lifecycle.begin(self._open_store, self.id, **self._start)
        if self.run:
            with self._lifecycle.step("seed"):
                tools = unless_off(agent_tools(self.run), self._was_off)
                self._tools = {tool.name: tool for tool in tools}
        return self

    def end(self, error: BaseException | None = None) -> None:
        """Propose and curate the run, as leaving the block does.

        `error` is what ended the run, if anything. A cancelled run does not wait for a judge.
        """
        if self._was_off():
            self._lifecycle.discard()
            self.proposal, self.report = Proposal("empty"), Report()
            return
        if self.run is None:
            return
        cancelled = error is not None and not isinstance(error, Exception)
        outcome = "cancelled" if cancelled else "failure" if error else None
        self.proposal = self._lifecycle.propose(self.outcome or outcome, self._untrusted)
        if self.proposal:
            for refusal in self.proposal.refusals:
                warn(f"Run {self.id} was not proposed. {refusal.message}")
            for name, why in self.proposal.withheld:
                warn(f"The workflow {name} was not kept. {why}")
        if self._curate and not cancelled and not self._open_store().is_worker:
            self.report = self._lifecycle.curate(self._curate_store)[0]

    def _was_off(self) -> bool:
        """Return whether memory has been switched off at any time since the run began."""
        with self._lifecycle.step("off"):
            own = self._store.context.project if isinstance(self._store, Store) else ""
            project = self._start.get("project") or self._start.get("into") or own
            return has_been_off(Path(project).absolute(), self._started)
        return True

    def _open_store(self) -> Store:
        if not isinstance(self._store, Store):
            self._store = Store.locate(self._store, create=True)
        return self._store

    def _curate_store(self, store: Store) -> Report:
        # With no judge, another run is better left pending than sent to a person.
        own = [self.id] if self._judge is None and store is self._store else None
        report = store.curate(self._judge, runs=own, secrets=self._start.get("secrets", ()))
        for pending in report.pending:
            warn(f"Run {pending.run} is still pending. {pending.message}")
        if report.unpushed:
            warn(f"What was learned is not on the remote yet. {report.unpushed.message}")
        return report

    def __enter__(self) -> Self:
        return self.begin()

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        self.end(error)

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.begin)

    async def __aexit__(
        self, _: object, error: BaseException | None, __: TracebackType | None
    ) -> None:
        await asyncio.to_thread(self.end, error)


def _declare(tool: Tool, style: str) -> dict[str, Any]:
    named = {"name": tool.name, "description": tool.description}
    if style == "anthropic":
        return named | {"input_schema": tool.schema}
    # Strict mode would demand every argument of every call.
    function = named | {"parameters": tool.schema, "strict": False}
    return {"type": "function"} | (function if style == "openai" else {"function": function})


def _warn_of_fault(step: str, error: Exception) -> None:
    action = _ACTIONS.get(step, step)
    warn(f"Could not {action}; the run goes on without that. {describe_error(error)}")
