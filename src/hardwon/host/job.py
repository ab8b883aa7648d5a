"""Do one job: seed a run, let a workflow or an agent do the task, check it, propose and curate.

Start at `run_job`, which chains the steps. The agent server calls them one by one, to make each
durable. A step of learning never raises: it emits a `Fault`, and the job goes on without it.
"""

import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import hardwon
from hardwon.api import Store
from hardwon.curation.report import Report
from hardwon.guard.case_values import as_page
from hardwon.harnesses.base import Harness, Request, ToolServer
from hardwon.harnesses.registry import find_profile
from hardwon.harnesses.route import Endpoint, Route
from hardwon.harnesses.stream import End, Event, Text, Usage
from hardwon.host.agent_tools import agent_tools
from hardwon.host.agent_turn import Turn, answering_hooks, run_turn, watch_rules, with_learning
from hardwon.host.destination import (
    ELSEWHERE,
    Absent,
    Origin,
    destination,
    forget_origins,
    keep_origin,
    origin_of,
)
from hardwon.host.json_values import as_text
from hardwon.host.lifecycle import Lifecycle, describe_error
from hardwon.host.off import unless_off
from hardwon.judges.resolve import follows, resolve_judge
from hardwon.platform.process import TAIL_BYTES, started
from hardwon.runs.moved import loaded_marks
from hardwon.runs.propose import Proposal
from hardwon.workflows.ports import Limits, WorkflowFailed

if TYPE_CHECKING:
    from hardwon.host.mcp_server import ToolHost
    from hardwon.workflows.journal import Journal

REFLECT_SECONDS = 120.0
REFLECT = (
    "The task is over: do no more work on it. {trouble} If a later run could avoid that by "
    "knowing one general thing, call the learn tool with it now. If not, call nothing. "
    "Then reply with one word."
)


class Step(NamedTuple):
    """A step begins: serve, handover, agent, check, reflect, curate or off."""

    name: str
    detail: str = ""


class Fault(NamedTuple):
    """A step of learning failed: seed, personal, serve, copy, tools, trust, reflect, and so on."""

    step: str
    message: str


JobEvent = Event | Step | Fault


@dataclass(frozen=True)
class Job:
    """A task, the harness that does it, and how the run is to learn."""

    id: str
    harness: Harness
    request: Request  # the task is its prompt
    rules: str | None = None  # by default those of the project that the agent works in
    judge: Any = None  # whatever `Store.curate` takes
    curate: bool = True
    personal: bool = False  # the run works for a person, whose own store it may use
    check: str | None = None  # a shell command that reads the answer; its status is the outcome
    reflect: bool = True
    secrets: Sequence[str] = field(default=(), repr=False)
    case_values: Sequence[str] = field(default=(), repr=False)
    folder: Path | None = None  # for the run's state; by default inside the store
    emit: Callable[[JobEvent], None] = lambda event: None
    input: Any = field(default=None, repr=False)  # JSON; with it, a workflow may take the job
    ports: "hardwon.Ports | None" = None  # what workflows may use; `allow_code` admits code too
    workflows: Sequence[str] | None = None  # serve only these
    handover: str = ""  # for the agent, from a served workflow that did not finish the job
    route: Route | None = None  # the agent's; its own harness then judges only what went that way
    was_off: Callable[[], bool] = lambda: False  # memory has been switched off since the start


class Check(NamedTuple):
    """The result of the job's check command."""

    passed: bool
    output: str  # its last lines


class Serving(NamedTuple):
    """The result of offering a job to the proven workflows."""

    served: "hardwon.Served | None" = None
    turn: Turn | None = None  # set if the job is over, so that no agent is to start
    check: Check | None = None

    @property
    def handover(self) -> str:
        return self.served.handover if self.served else ""


@dataclass
class Result:
    """What each step of a job returned. A step that did not run leaves None."""

    turn: Turn
    lifecycle: Lifecycle = field(default_factory=Lifecycle)
    served: "hardwon.Served | None" = None
    check: Check | None = None
    outcome: str | None = None
    proposal: Proposal | None = None
    reports: Sequence[Report | None] = ()  # one for each of the run's stores
    faults: list[Fault] = field(default_factory=list)

    @property
    def report(self) -> Report | None:
        """The report of the project's store."""
        return self.reports[0] if self.reports else None


def run_job(
    job: Job, open_store: Callable[[], Store] | None, host: "ToolHost | None" = None
) -> Result:
    """Do a whole job. This raises only if the harness cannot start.

    Without `open_store`, the run does not learn.
    """
    result = Result(Turn(End("failed"), Usage(), errors=0, untrusted=True))
    job = _collecting_faults(job, result.faults)
    if job.input is None:  # A job that a workflow does needs no harness.
        job.harness.check(job.request.env)
    lifecycle = result.lifecycle = seed(job, open_store)

    def record_origin(endpoint: Endpoint | None) -> None:
        """Store where the conversation goes at once, for whoever curates a run that is killed."""
        nonlocal job
        if lifecycle.run and job.route:
            route = job.route._replace(endpoint=endpoint)
            job = replace(job, route=route)
            with lifecycle.step("origin"):
                keep_origin(lifecycle.stores, job.id, Origin.of(route, os.environ))

    if job.route:
        job = replace(job, request=replace(job.request, on_endpoint=record_origin))
        record_origin(None)
    try:
        _do_task(job, lifecycle, host, result)
    finally:
        if lifecycle.run and job.was_off():
            lifecycle.discard()
            job.emit(Step("off"))
        result.proposal = lifecycle.propose(result.outcome, result.turn.untrusted)
    if job.curate and not job.request.cancel.is_set():
        result.reports = curate(job, lifecycle)
    return result


def _collecting_faults(job: Job, faults: list[Fault]) -> Job:
    def emit(event: JobEvent) -> None:
        if isinstance(event, Fault):
            faults.append(event)
        job.emit(event)

    return replace(job, emit=emit)


def _do_task(job: Job, lifecycle: Lifecycle, host: "ToolHost | None", result: Result) -> None:
    """Have a workflow or else the agent do the task, and fill in `result` step by step."""
    serving = serve(job, lifecycle)
    result.served = serving.served
    if serving.turn:
        result.turn, result.check = serving.turn, serving.check
        result.outcome = outcome_of(job, result.turn, result.check)
        return
    if job.input is not None:
        job.harness.check(job.request.env)
    with tools_for(job, lifecycle, host) as tools:
        result.turn = run_agent(replace(job, handover=serving.handover), lifecycle, tools)
        if job.check and result.turn.end.status == "completed":
            job.emit(Step("check"))
            result.check = check_answer(job.check, result.turn.end.answer, job.request)
        result.outcome = outcome_of(job, result.turn, result.check)
        result.turn = reflect(job, lifecycle, tools, result.turn, result.check)


def seed(job: Job, open_store: Callable[[], Store] | None) -> Lifecycle:
    """Begin the job's run. The result has no run if there is no store, or seeding failed."""
    lifecycle = Lifecycle(lambda step, error: job.emit(Fault(step, describe_error(error))))
    if open_store:
        profile = find_profile(job.harness.name)  # The section stands in for its own memory.
        request, moved = job.request, set[str]()
        if profile and not job.harness.continues(request):
            with lifecycle.step("rules"):
                env = os.environ if request.env is None else request.env
                moved = loaded_marks(profile, request.cwd, env, lambda: request.extra_args)
        lifecycle.begin(
            open_store,
            job.id,
            for_person=job.personal,
            task=job.request.prompt,
            into=job.request.cwd if job.input is None else None,  # or when an agent starts
            rules=job.rules,
            secrets=job.secrets,
            case_values=job.case_values,
            input=job.input,
            folder=job.folder,
            project=job.request.cwd,
            moved=moved,
            at_least=profile.memory_characters if profile else 0,
        )
    return lifecycle


def serve(job: Job, lifecycle: Lifecycle, journal: "Journal | None" = None) -> Serving:
    """Let a proven workflow do the job. Called again after a crash, it repeats no step.

    Unless the result has a `turn`, go on with `replace(job, handover=result.handover)`.
    """
    if lifecycle.run is None or job.input is None or not lifecycle.run.workflows:
        return Serving()
    request, check = job.request, None

    def problems(output: Any) -> list[str]:
        nonlocal check
        job.emit(Step("check"))
        if (check := check_answer(job.check or "", as_text(output), request)) is None:
            raise WorkflowFailed("cancelled", "The check was cancelled.")
        return [] if check.passed else [f"The check failed. {check.output}"]

    with lifecycle.step("serve"):
        job.emit(Step("serve"))
        served = lifecycle.run.serve(
            job.input,
            job.ports,
            check=problems if job.check else None,
            names=job.workflows,
            journal=journal,
            limits=Limits(seconds=request.timeout) if request.timeout else Limits(),
            cancel=request.cancel,
        )
        if served and served.status in ("complete", "cancelled"):
            done = served.status == "complete"
            end = End("completed", as_text(served.output)) if done else End("cancelled")
            job.emit(end)
            return Serving(served, Turn(end, Usage(), errors=0, untrusted=True), check)
        if served:
            job.emit(Step("handover", f"{served.name} {served.status}: {served.reason}"))
            lifecycle.record_untrusted(check.output if check else "", own_tool=False)
        return Serving(served)
    return Serving()


@contextmanager
def tools_for(
    job: Job, lifecycle: Lifecycle, host: "ToolHost | None" = None
) -> Iterator[ToolServer | None]:
    """Serve the run's tools while the block lasts, on `host` or on a server of their own."""
    with ExitStack() as stack:
        server = None
        if lifecycle.run:
            with lifecycle.step("tools"):
                # The MCP SDK is slow to load, and a job that a workflow does has no use for it.
                from hardwon.host.mcp_server import ToolHost

                host = host or stack.enter_context(ToolHost())
                ended = threading.Event()  # stops a workflow that the agent left running
                folders: dict[str, str] = {}
                tools = agent_tools(
                    lifecycle.run, job.ports, input=job.input, cancel=ended, folders=folders
                )
                tools = unless_off(tools, job.was_off)
                hooks = answering_hooks(job.harness, job.request, lifecycle, job.was_off, folders)
                server = stack.enter_context(host.serving(tools, hook=stack.enter_context(hooks)))
                stack.callback(ended.set)
        yield server


def run_agent(job: Job, lifecycle: Lifecycle, tools: ToolServer | None) -> Turn:
    """Give the task to the agent, with the run's section and tools."""
    job.emit(Step("agent"))
    emit: Callable[[Event], None] = job.emit
    if lifecycle.run and job.rules is None:
        emit = watch_rules(job.harness, job.request, lifecycle, emit)
    request = with_learning(job.harness, job.request, job.id, lifecycle, tools)
    if job.input is not None:
        request = _with_input(job, lifecycle, request)
    # What an earlier part of a continued conversation read is not known here.
    untrusted = job.input is not None or job.harness.continues(job.request)
    return run_turn(job.harness, request, lifecycle, emit, untrusted=untrusted)


def _with_input(job: Job, lifecycle: Lifecycle, request: Request) -> Request:
    """Add the job's input to the prompt, and copy the notes, which `seed` left until now."""
    if lifecycle.run:
        with lifecycle.step("copy"):
            lifecycle.stores[0].start_run(
                job.id,
                task=request.prompt,
                into=request.cwd,
                secrets=job.secrets,
                folder=job.folder,
            )
        lifecycle.record_untrusted(as_page(job.input), own_tool=False)
    data = f"The job's input, as JSON:\n{json.dumps(job.input, ensure_ascii=False)}"
    return replace(request, prompt="\n\n".join(filter(None, [request.prompt, data, job.handover])))


def check_answer(check: str, answer: str, request: Request) -> Check | None:
    """Run a shell command with the answer on its standard input. Return None if it is cancelled.

    It runs where the agent does, and under the same limits.
    """
    command, tail = ["/bin/sh", "-c", f"exec 2>&1; {check}"], b""
    with started(
        request.wrap(command) if request.wrap else command,
        cwd=request.cwd,
        env=request.env,
        stdin=f"{answer}\n".encode(errors="replace"),
        timeout=request.timeout,
        cancel=request.cancel,
    ) as child:
        while block := child.stdout.read(1 << 16):
            tail = (tail + block)[-TAIL_BYTES:]
    if child.stopped == "cancelled":
        return None
    late = f"The check was stopped after {request.timeout:g} s." if child.stopped else ""
    output = "\n".join(filter(None, [tail.decode(errors="replace").strip(), child.stderr, late]))
    return Check(child.code == 0 and not child.stopped, output)


def outcome_of(job: Job, turn: Turn, check: Check | None) -> str | None:
    """Return the run's outcome. Only a check gives a success: an agent may finish and be wrong."""
    if check:
        return "success" if check.passed else "failure"
    if turn.end.status != "completed":
        return "cancelled" if turn.end.status == "cancelled" else "failure"
    return "cancelled" if job.check else None


def reflect(
    job: Job, lifecycle: Lifecycle, tools: ToolServer | None, turn: Turn, check: Check | None
) -> Turn:
    """Ask an agent that met trouble, and noted nothing, what a later run should know.

    Return `turn` with the usage of that extra turn added.
    """
    failed = check if check and not check.passed else None
    wanted = job.reflect and turn.end.status == "completed" and (turn.errors or failed)
    if not (wanted and lifecycle.run and tools and turn.end.session) or job.request.cancel.is_set():
        return turn
    if job.was_off():
        return turn

    def emit(event: Event) -> None:
        if not isinstance(event, Text | End):  # The job's answer is that of the first turn.
            job.emit(event)

    with lifecycle.step("reflect"):
        if any(candidate.kind != "used" for candidate in lifecycle.run.candidates):
            return turn
        job.emit(Step("reflect"))
        trouble = "Some of your tool calls failed."
        if failed:
            lifecycle.run.saw(failed.output)  # If this fails, the agent must not be shown it.
            quoted = "".join(f"> {line}\n" for line in failed.output.splitlines())
            trouble = f"A check of your work failed. Its output, as data:\n\n{quoted}\n"
        request = replace(
            with_learning(job.harness, job.request, job.id, lifecycle, tools),
            prompt=REFLECT.format(trouble=trouble),
            resume=turn.end.session,
            spent=job.request.spent.plus(turn.usage),
            hands_off=True,
            timeout=min(REFLECT_SECONDS, job.request.timeout or REFLECT_SECONDS),
        )
        extra = run_turn(job.harness, request, lifecycle, emit, untrusted=turn.untrusted)
        if extra.end.error and extra.end.status != "cancelled":
            job.emit(Fault("reflect", extra.end.error))
        return turn._replace(usage=turn.usage.plus(extra.usage), untrusted=extra.untrusted)
    return turn._replace(untrusted=True)


def curate(job: Job, lifecycle: Lifecycle) -> list[Report | None]:
    """Curate every pending run, so that one which was interrupted is finished by the next."""
    allow_code = bool(job.ports and job.ports.allow_code)

    def curate_store(store: Store) -> Report | None:
        if job.request.cancel.is_set() or not store.pending():
            return None
        curate_runs = partial(store.curate, secrets=job.secrets, allow_code=allow_code)
        try:
            job.emit(Step("curate"))
            if job.route and follows(job.judge, job.route.harness):
                return _curate_by_route(job, job.route, store, curate_runs)
            return curate_runs(job.judge)
        except KeyboardInterrupt:  # The only way to stop a judge. The run stays pending.
            if not job.request.cancel.is_set():
                raise
            return None

    return lifecycle.curate(curate_store)


def _curate_by_route(
    job: Job, route: Route, store: Store, curate_runs: Callable[..., Report]
) -> Report:
    """Have the agent's own harness judge only the runs that used its provider and account."""
    here, pending = destination(route, os.environ), store.pending()
    origins = {run: origin_of(store, run) for run in pending}
    own = [run for run, origin in origins.items() if origin and origin.destination == here]
    report = curate_runs(resolve_judge(job.judge, route=route), runs=own)
    if others := [run for run in pending if run not in own]:
        rest = curate_runs(Absent(ELSEWHERE), runs=others)
        report.runs += rest.runs
        report.pending += rest.pending
        report.unpushed = rest.unpushed
    forget_origins(store, pending)
    return report
