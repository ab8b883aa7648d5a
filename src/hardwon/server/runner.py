"""Take one run from the queue, and do its job in steps that survive a crash."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from hardwon.api import Store
from hardwon.errors import HarnessError
from hardwon.harnesses.base import Harness, Request
from hardwon.harnesses.profile import OWN_PREFIX
from hardwon.harnesses.registry import get_profile
from hardwon.harnesses.stream import ToolResult, Usage
from hardwon.host import job as steps
from hardwon.host.agent_turn import Turn
from hardwon.host.job import Fault, Job, JobEvent
from hardwon.host.json_values import as_text
from hardwon.host.lifecycle import Lifecycle
from hardwon.host.mcp_server import ToolHost
from hardwon.judges.questions import Judge
from hardwon.notes.layout import JOURNAL, PIN, SHARED_PINS
from hardwon.server import curator
from hardwon.server.agent_records import Agents
from hardwon.server.agent_stores import AgentStores
from hardwon.server.attempts import CANCELLED_ENDING, Attempt, Attempts, Ending, TakenOver, failed
from hardwon.server.bodies import Definition
from hardwon.server.run_records import entry, entry_for
from hardwon.server.sandbox import Sandbox, clear_sandbox, run_environment
from hardwon.server.settings import Settings
from hardwon.server.telemetry import log, span
from hardwon.store.follow import refresh
from hardwon.workflows import nodes
from hardwon.workflows.adapters import HarnessModel
from hardwon.workflows.document import load_workflow, unmet_needs
from hardwon.workflows.interpreter import run_workflow
from hardwon.workflows.ports import Limits, Ports, WorkflowFailed

# A run that brings its node down is not tried for ever.
MAX_ATTEMPTS = 10
OVER_BUDGET = failed("cost_exceeded", "The run reached its max_cost_usd, and was stopped.")
INTERRUPTED = failed(
    "interrupted",
    "The server stopped in the middle of the run. Part of the work may be done, so it was not "
    "started again. Read the timeline, and start a new run if one is needed.",
)


class Runner:
    """Does the jobs of the run queue."""

    def __init__(
        self,
        settings: Settings,
        agents: Agents,
        homes: AgentStores,
        attempts: Attempts,
        harnesses: Callable[[str], Harness],
        judge: Judge | None,
    ) -> None:
        self._settings = settings
        self._agents = agents
        self._homes = homes
        self._attempts = attempts
        self._harnesses = harnesses
        self.host: ToolHost | None = None
        self.sandbox = Sandbox(settings)
        self._flows = WorkflowRunner(settings, harnesses, judge)

    def obstacles(self, definition: Definition) -> list[str]:
        """List the reasons why a definition cannot run on this server."""
        try:
            if definition.workflow is not None:
                return self._flows.obstacles(definition, self._environment(definition))
            self._harnesses(definition.harness).check(os.environ)
        except HarnessError as error:
            return [str(error)]
        return []

    def run(self, agent_id: str, run_id: str) -> None:
        """Claim a run, do it and record how it ended."""
        with self._attempts.claim(run_id) as attempt, suppress(TakenOver):
            if attempt is None:
                return
            with span("run", attempt.trace, run_id=run_id, agent_id=agent_id) as traced:
                if (ending := self._execute(attempt)) is None:
                    attempt.requeue()
                    return
                attempt.finish(ending)
                code = ending.error and ending.error["code"]
                traced.set_attribute("hardwon.status", ending.status)
                log("run ended", run_id=run_id, agent_id=agent_id, status=ending.status, code=code)

    def _execute(self, attempt: Attempt) -> Ending | None:
        """Do the run and return how it ended, or None if another node is to continue it."""
        row, folder = attempt.row, self._settings.run_folder(attempt.id)
        attempt.secrets.work = folder / "work"
        if row.begun or row.attempt > MAX_ATTEMPTS:
            clear_sandbox(folder)
            saved = attempt.kept("ending").get("")
            return (
                Ending(*saved)
                if saved
                else CANCELLED_ENDING
                if row.cancel_requested
                else INTERRUPTED
            )
        if row.cancel_requested:
            return CANCELLED_ENDING
        if self._attempts.queues.closing:
            return None
        definition = self._agents.definition(row.agent_id, row.revision)
        try:
            (folder / "work").mkdir(parents=True, exist_ok=True)
            if definition.workflow is not None:
                return self._flows.run(attempt, definition, self._environment(definition), folder)
            return self._do_job(attempt, definition, folder)
        except TakenOver:
            raise
        except HarnessError as error:
            return failed("harness_failed", str(error))
        except Exception:
            log("run failed", error=True, run_id=attempt.id)
            return failed("internal", "The server failed. Its log has the cause, by the run's id.")

    def _do_job(self, attempt: Attempt, definition: Definition, folder: Path) -> Ending | None:
        job, journal = self._make_job(attempt, definition, folder), DatabaseJournal(attempt)
        half_served = attempt.row.attempt > 1 and bool(journal.load())
        lifecycle = Lifecycle()
        if definition.learning and self._settings.learning:
            lifecycle = self._seed(attempt, job, folder, resume=half_served)
        serving = steps.serve(job, lifecycle, journal)
        if serving.served is None and half_served:
            return INTERRUPTED
        if serving.served and serving.turn:
            if attempt.interrupted and serving.served.status == "cancelled":
                return None
            self._propose(attempt, job, lifecycle, serving.turn)
            if serving.served.status == "cancelled":
                return CANCELLED_ENDING
            return completed(serving.served.output, served_by=serving.served.name)
        if serving.served:
            request = replace(job.request, timeout=attempt.seconds_left)
            job = replace(job, request=request, handover=serving.handover)
        return self._run_agent(attempt, job, lifecycle, folder)

    def _run_agent(self, attempt: Attempt, job: Job, lifecycle: Lifecycle, folder: Path) -> Ending:
        if (left := attempt.dollars_left()) is not None and left <= 0:
            return OVER_BUDGET
        with ExitStack() as stack:
            capped = replace(job.request, max_cost_usd=left)
            confined = self.sandbox.around(job.harness.name, capped, folder)
            job = replace(job, request=stack.enter_context(confined))
            with steps.tools_for(job, lifecycle, self.host) as tools:
                if tools:
                    stack.enter_context(self._attempts.secrets.including(tools.token))
                attempt.begin()
                with span("agent", harness=job.harness.name):
                    turn = steps.run_agent(job, lifecycle, tools)
                if tools and turn.errors and not capped.is_over_budget(turn.usage):
                    # The work is done, and stays done if the server dies in the extra turn.
                    attempt.keep("ending", "", self._ending_of(attempt, capped, turn))
                    turn = steps.reflect(job, lifecycle, tools, turn, None)
            ending = self._ending_of(attempt, capped, turn)
            if lifecycle.run:
                self._propose(attempt, job, lifecycle, turn)
        return ending

    def _make_job(self, attempt: Attempt, definition: Definition, folder: Path) -> Job:
        def emit(event: JobEvent) -> None:
            # Saved before its row, so that a note which the timeline shows is never lost.
            if isinstance(event, ToolResult) and event.name.startswith(OWN_PREFIX):
                self._mirror(attempt, folder, JOURNAL)
            if isinstance(event, Fault) and event.step == "seed":
                attempt.learning = curator.drop_seed(folder, event.message)
            if isinstance(event, ToolResult):
                attempt.secrets.add_result(event.text)
            if row := entry_for(event):
                attempt.say(row)

        env = self._environment(definition)
        request = Request(
            attempt.input["content"],
            folder / "work",
            definition.instructions or "",
            model=model_name(definition),
            env=env,
            timeout=attempt.row.seconds,
            cancel=attempt.stop,
            own_memory=False,  # The harness's own memory would be shared by all agents.
        )
        return Job(
            attempt.id,
            self._harnesses(definition.harness),
            request,
            rules=request.instructions,
            folder=folder,
            emit=emit,
            input=attempt.input.get("data"),
            ports=self._flows.ports(definition, env, folder, attempt),
        )

    def _seed(self, attempt: Attempt, job: Job, folder: Path, *, resume: bool) -> Lifecycle:
        def open_store() -> Store:
            store = self._homes.for_runs(attempt.row.agent_id)
            if resume:  # at the same commit, and so with the same workflow
                curator.restore(self._attempts.database, attempt.id, folder)
                refresh(store.repo)
            return store

        with span("seed"):
            lifecycle = steps.seed(job, open_store)
        if lifecycle.run:
            attempt.learning = curator.seeded(lifecycle.run.sha)
            self._mirror(attempt, folder, SHARED_PINS)
            self._mirror(attempt, folder, PIN)
        return lifecycle

    def _propose(self, attempt: Attempt, job: Job, lifecycle: Lifecycle, turn: Turn) -> None:
        """Propose the run. If that fails, the curation job tries again."""
        outcome = steps.outcome_of(job, turn, None)
        if attempt.interrupted and outcome == "cancelled":
            outcome = "abandoned"
        with span("propose"):
            proposal = lifecycle.propose(outcome, turn.untrusted)
        if proposal and attempt.learning:
            attempt.learning = curator.proposed(attempt.learning, proposal)
            for name, why in proposal.withheld:
                attempt.say(entry("notice", f"The workflow {name} was withheld. {why}"))
            for refusal in proposal.dropped:
                attempt.say(entry("notice", refusal.message))

    def _ending_of(self, attempt: Attempt, request: Request, turn: Turn) -> Ending:
        end = turn.end
        if end.status == "completed":
            ending = Ending("completed", {"output": end.answer, "final_answer": end.answer})
        elif request.is_over_budget(turn.usage):
            ending = OVER_BUDGET
        elif end.status == "cancelled":
            ending = INTERRUPTED if attempt.interrupted else CANCELLED_ENDING
        else:
            code = "timed_out" if end.status == "timed_out" else "harness_failed"
            ending = failed(code, end.error or "The harness failed.")
        # Masked now, while the run's own token is still known.
        return attempt.masked(ending._replace(cost=turn.usage))

    def _mirror(self, attempt: Attempt, folder: Path, name: str) -> None:
        if self._attempts.database.shared:
            curator.mirror(attempt, folder, name)

    def _environment(self, definition: Definition) -> dict[str, str]:
        harness = self._harnesses(definition.harness).name
        return run_environment(harness, definition.id, self._settings.pass_env, os.environ)


Env = Mapping[str, str]
_NO_SHELL = (
    "It has a shell call, which would run outside the sandbox. "
    "Use a tool in its place, or start the server with --sandbox off."
)


def model_name(definition: Definition) -> str | None:
    """Return the agent's model, without its provider if the harness serves only that one."""
    provider = get_profile(definition.harness).provider
    if definition.model is None or not provider:
        return definition.model
    return definition.model.removeprefix(f"{provider}/")


class DatabaseJournal:
    """A workflow journal that is stored with the run's attempt."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    def load(self) -> dict[str, Any]:
        return self._attempt.kept("step")

    def put(self, key: str, entry: dict[str, Any]) -> None:
        self._attempt.keep("step", key, entry)


class _Metered:
    """Wraps a harness to count what its answers cost, and to stop at the run's spending cap."""

    def __init__(self, harness: Harness, attempt: Attempt) -> None:
        self._harness = harness
        self._attempt = attempt

    def __getattr__(self, name: str) -> Any:
        return getattr(self._harness, name)

    def ask(self, *arguments: Any, **options: Any) -> tuple[dict[str, Any], Usage]:
        if (left := self._attempt.dollars_left()) is not None and left <= 0:
            # The cap is the caller's choice, so it must not count against a saved workflow.
            raise WorkflowFailed("cost_exceeded", "The run reached its max_cost_usd.", outage=True)
        answer, usage = self._harness.ask(*arguments, **options)
        self._attempt.spend(usage)
        return answer, usage


class WorkflowRunner:
    """Runs workflow definitions, and builds the ports for an agent's saved workflows."""

    def __init__(
        self, settings: Settings, harnesses: Callable[[str], Harness], judge: Judge | None
    ) -> None:
        self._settings = settings
        self._harnesses = harnesses
        self._judge = judge
        self._has_shell = settings.sandbox == "off"

    def ports(
        self, definition: Definition, env: Env, folder: Path, attempt: Attempt | None = None
    ) -> Ports:
        harness = self._harnesses(definition.harness)
        if attempt:
            harness = cast(Harness, _Metered(harness, attempt))
        return Ports(
            model=HarnessModel(harness, model_name(definition), env=env),
            judge=self._judge,
            judges=self._settings.judges,
            tools=self._settings.tools,
            sop=definition.instructions or "",
            allow_code=self._settings.allow_code,
            # With no folder to run in, the shell call of a saved workflow cannot start either.
            workspace=folder / ("work" if self._has_shell else "no-shell"),
        )

    def obstacles(self, definition: Definition, env: Env) -> list[str]:
        """Return the reasons why a workflow definition cannot run here, if any."""
        workflow = load_workflow(definition.workflow or {})
        every = [node for _, node in workflow.nodes]
        if any(map(nodes.needs_model, every)):
            self._harnesses(definition.harness).check(env)
        needs = unmet_needs(workflow, self.ports(definition, env, self._settings.data))
        if not needs and not self._has_shell and any(n.get("via") == "shell" for n in every):
            return [_NO_SHELL]
        return needs

    def run(
        self, attempt: Attempt, definition: Definition, env: Env, folder: Path
    ) -> Ending | None:
        """Run a workflow definition. Return None if a shutdown interrupted it."""
        try:
            outcome = run_workflow(
                load_workflow(definition.workflow or {}),
                attempt.input,
                self.ports(definition, env, folder, attempt),
                journal=DatabaseJournal(attempt),
                limits=Limits(seconds=attempt.row.seconds),
                cancel=attempt.stop,
            )
        except WorkflowFailed as error:
            if error.code == "cancelled":
                return None if attempt.interrupted else CANCELLED_ENDING
            if attempt.is_late:
                return failed("timed_out", f"It was stopped after {attempt.row.seconds:g} s.")
            return failed(error.code, str(error))
        if outcome.escalation:
            return failed("escalated", outcome.escalation.summary)
        return completed(outcome.output)


def completed(output: Any, **more: str) -> Ending:
    return Ending("completed", {"output": output, "final_answer": as_text(output), **more})
