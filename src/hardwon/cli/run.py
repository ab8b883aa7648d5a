"""The commands that host a whole run: `run` starts the agent, and `mcp` serves any client.

They import the host late, since `hardwon --help` loads every command's module.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.common import (
    current_run,
    harnesses,
    json_option,
    judge_option,
    named_store,
    open_store,
    print_json,
    print_withheld,
    read_text,
    say,
    secret_option,
    store_option,
    workflows,
    works_for_person,
)
from hardwon.cli.workflow_options import host_ports, input_option, ports_options
from hardwon.errors import HardwonError, MissingExtra, Refused
from hardwon.guard.display import fitted
from hardwon.guard.guard import Guard
from hardwon.harnesses.base import Request
from hardwon.harnesses.profile import OWN_PREFIX
from hardwon.harnesses.registry import NAMES, get_harness, profiles
from hardwon.harnesses.route import Route
from hardwon.harnesses.stream import End, Text, ToolCall, ToolResult
from hardwon.runs.env_files import secrets_in_env_files
from hardwon.store import off_switch
from hardwon.store.locate import data_folder

if TYPE_CHECKING:
    from hardwon.api import Store
    from hardwon.host.agent_tools import Tool
    from hardwon.host.job import Job, JobEvent, Result
    from hardwon.host.lifecycle import Lifecycle

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_STEPS = {
    "handover": "The agent takes over, since the workflow",
    "check": "Checking.",
    "reflect": "Asking what a later run should know.",
    "off": "hardwon was switched off meanwhile, so nothing is kept of this run.",
}
_FAULTS = {
    "seed": "This run goes without notes, and learns nothing.",
    "personal": "This run goes without your personal notes.",
    "serve": "No workflow was served, so the agent does the job.",
    "copy": "The notes were not copied to .learning/.",
    "rules": "The judge lacks some of the agent's rules.",
    "tools": "This run cannot call learn, recall or workflow.",
    "trust": "Something that the run read was not recorded.",
    "reflect": "The end-of-run turn failed.",
    "origin": "The run's provider was not recorded, so its notes wait for 'hardwon curate'.",
    "propose": "The run's notes were not proposed. Try 'hardwon propose --run {run}'.",
    "curate": "The run's notes are still pending. Try 'hardwon curate'.",
}
_LINE = 100
_TICK_SECONDS = 30


@click.command()
@click.option(
    "--harness",
    "name",
    metavar="|".join(NAMES),
    required=True,
    shell_complete=harnesses,
    help="The agent.",
)
@judge_option
@click.option(
    "--check",
    metavar="CMD",
    help="A shell command that reads the answer and exits 0 if it is right.",
)
@click.option("--model", help="The agent's model.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="The time limit of the agent, and of the check.",
)
@click.option("--no-reflect", is_flag=True, help="Never ask the agent afterwards what it learned.")
@input_option
@click.option(
    "--workflow",
    "names",
    metavar="NAME",
    multiple=True,
    shell_complete=workflows,
    help="Serve only this one.",
)
@ports_options
@click.argument("task")
@click.argument("extra", nargs=-1, type=click.UNPROCESSED, metavar="[-- HARNESS_ARGS]")
@secret_option
@json_option
@store_option
def run(
    name: str,
    judge: str | None,
    check: str | None,
    model: str | None,
    timeout: float | None,
    no_reflect: bool,
    input: Any,
    names: Sequence[str],
    task: str,
    extra: Sequence[str],
    secret_names: Sequence[str],
    as_json: bool,
    **lent: Any,
) -> None:
    """Give an agent a task, with its notes, and keep what it learns.

    TASK may be - for stdin. The harness is also the judge, unless you name another.
    With --input, a proven workflow that takes the job does it, and no agent starts.
    """
    from hardwon.host.job import Job, run_job
    from hardwon.runs.folder import new_run_id

    harness = get_harness(name)
    task = read_text(task)
    _check_usage(task, extra, judge)
    if names and input is None:
        raise click.UsageError("--workflow needs --input.")
    request = Request(task, Path.cwd(), model=model, extra_args=extra, timeout=timeout)
    if why_off := off_switch.why_off(request.cwd):
        say(f"This run goes without notes, and learns nothing: {why_off}", err=True)
        mark = partial(off_switch.mark_conversation, data_folder(), folder=request.cwd)
        request = replace(request, on_session=mark)
    chosen = [f"--model={model}"] if model else []
    route = Route(harness.name, request.cwd, harness.profile.route_options([*chosen, *extra]))
    id = new_run_id(harness.name)
    progress = Progress(id, request.cancel, secret_names, show_answer=not as_json)
    job = Job(
        id,
        harness,
        request,
        judge=judge or harness.name,
        curate=not current_run(),  # an agent does not choose who judges its notes
        personal=works_for_person(),
        check=check,
        reflect=not no_reflect,
        emit=progress.show,
        input=input,
        ports=host_ports(judge=judge, route=route, **lent),
        workflows=names or None,
        route=route,
        was_off=partial(off_switch.has_been_off, request.cwd, time.time()),
    )

    def ready_store() -> "Store":
        store = open_store(create=not named_store(), secret_names=secret_names)
        # That is wasted on a disposable machine, and on a job that may need no agent.
        if not store.is_worker and input is None:
            progress.prepare_search(store)
        return store

    before = {
        n: signal.getsignal(n) for n in _STOP_SIGNALS if signal.getsignal(n) != signal.SIG_IGN
    }
    try:
        for number in before:  # one that is ignored, as under nohup, stays so
            signal.signal(number, progress.interrupt)
        result = run_job(job, None if why_off else ready_store)
    except KeyboardInterrupt:  # while search was being prepared, so no run had begun
        raise click.exceptions.Exit(130) from None
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if as_json:
        print_json(_as_json(job, result))
    _print_result(job, result)
    raise click.exceptions.Exit({"cancelled": 130, "failure": 1}.get(result.outcome or "", 0))


def _check_usage(task: str, extra: Sequence[str], judge: str | None) -> None:
    from hardwon.judges.resolve import resolve_judge

    if not task.strip():
        raise click.UsageError("The task is empty.")
    subcommands = [name for profile in profiles() for name in profile.session_commands]
    if extra and not extra[0].startswith("-") and extra[0] not in subcommands:
        raise click.UsageError("Put the task in quotes, and the harness's own options after --.")
    # A mistyped name is a usage error. A judge that cannot load is a fault, which blocks no run.
    if judge and ":" not in judge:
        with suppress(MissingExtra):
            resolve_judge(judge)


class Progress:
    """Tells the person what the run is doing, and turns their Ctrl-C into a cancel."""

    def __init__(
        self, run: str, cancel: threading.Event, secret_names: Sequence[str], *, show_answer: bool
    ) -> None:
        self._run = run
        self._cancel = cancel
        self._show_answer = show_answer
        secrets = {name: os.environ[name] for name in secret_names if os.environ.get(name)}
        self._guard = Guard(
            secrets,
            environ=os.environ,
            found=lambda _: secrets_in_env_files([os.curdir], quick=True),
        )
        self._step = ""
        self._last_text = ""  # held back until we know that it is not the answer

    def interrupt(self, *_: object) -> None:
        self._cancel.set()
        if self._step in ("search", "curate"):
            raise KeyboardInterrupt

    def prepare_search(self, store: "Store") -> None:
        self._step = "search"
        try:
            self._line(store.prepare_search(self._line) or "", shorten=False)
        finally:
            self._step = ""

    def show(self, event: "JobEvent") -> None:
        from hardwon.host.job import Fault, Step

        match event:
            case Step(name, detail):
                self._step = name
                self._line(f"{_STEPS.get(name, '')} {detail}", shorten=False)
            case Text(text):
                self._line(self._last_text)
                self._last_text = text
            case ToolCall(_, name, arguments):
                self._line(self._last_text)
                self._last_text = ""
                # Not our own tools' arguments: the guard may be about to refuse them.
                if not name.startswith(OWN_PREFIX):
                    subject = next((v for v in arguments.values() if isinstance(v, str)), "")
                    self._line(f"> {name} {subject}")
            case ToolResult(_, name, text, failed) if name.startswith(OWN_PREFIX):
                name = name.removeprefix(OWN_PREFIX)
                self._line(f"> {name} {text if failed or name == 'learn' else ''}", shorten=False)
            case ToolResult(_, _, text, True):
                self._line(f"! {text or 'It failed.'}")
            case End():
                self._last_text = ""
                self._end(event)
            case Fault(step, message):
                say(f"{_FAULTS[step].format(run=self._run)} {message}", err=True, fg="yellow")

    def _end(self, end: End) -> None:
        if end.error:
            say(self._guard.scrub(end.error), err=True, fg="red")
        elif self._show_answer and end.answer:
            (say if sys.stdout.isatty() else click.echo)(end.answer)

    def _line(self, text: str, *, shorten: bool = True) -> None:
        # Scrubbed before it is shortened, or half of a secret could be left.
        if text := " ".join(self._guard.scrub(text).split()):
            say(fitted(text, _LINE) if shorten else text, err=True, dim=True)


def _print_result(job: "Job", result: "Result") -> None:
    from hardwon.cli.curate import print_leftovers, print_run

    if result.served and result.served.status == "complete":
        say(f"The workflow {result.served.name} did the job. No agent was started.", err=True)
    elif result.lifecycle.run and not result.served and job.workflows:
        say(
            "No workflow of that name is proven and takes this job: see 'hardwon workflows show'.",
            err=True,
        )
    if result.check and result.check.passed:
        say("The check passed.", err=True, fg="green")
    elif result.check:
        say(f"The check failed.\n{result.check.output}".strip(), err=True, fg="red")
    proposal = result.proposal
    if proposal and proposal.refusals:
        say(f"The run's notes were refused. {Refused(proposal.refusals)}", err=True, fg="red")
    elif proposal and proposal.status == "proposed" and result.report is None:
        say(f"Run {job.id}: its notes are proposed, and wait for 'hardwon curate'.", err=True)
    if proposal:
        print_withheld(proposal)
    for report in filter(None, result.reports):
        for curated in report.runs:
            print_run(curated, err=True)
        print_leftovers(report)


def _as_json(job: "Job", result: "Result") -> dict[str, Any]:
    run, stores = result.lifecycle.run, result.lifecycle.stores
    reports = {store.role.name: each for store, each in zip(stores, result.reports, strict=False)}
    return {
        "run": job.id,
        "harness": job.harness.name,
        **result.turn.end._asdict(),
        "outcome": result.outcome,
        "served": result.served,
        "check": result.check,
        "usage": result.turn.usage,
        "untrusted": result.turn.untrusted,
        "sha": run and run.sha,
        "proposal": result.proposal,
        "report": result.report,
        "personal_report": reports.get("personal"),
        "faults": result.faults,
    }


@click.command()
@click.option(
    "--run",
    "id",
    metavar="ID",
    envvar="HARDWON_RUN",
    help="Serve this run, which its host seeded and will propose. Default: a new one.",
)
@click.option("--http", is_flag=True, help="Serve on loopback, and print the URL and token.")
@click.option("--port", type=click.IntRange(0, 65535), help="For --http. Default: a free one.")
@ports_options
@judge_option
@secret_option
@store_option
def mcp(
    id: str | None, http: bool, port: int | None, secret_names: Sequence[str], **lent: Any
) -> None:
    """Serve learn, recall and workflow to any MCP client.

    Without --run it starts a run, gives the client its section, and proposes what was noted
    after each pause of five minutes and at the end.
    """
    from hardwon.host.agent_tools import agent_tools
    from hardwon.host.client_turns import ClientTurns
    from hardwon.host.lifecycle import Lifecycle
    from hardwon.runs.folder import new_run_id
    from hardwon.runs.rules import give_all_rules

    if port is not None and not http:
        raise click.UsageError("--port needs --http.")
    off_switch.require_on()
    ports = host_ports(**lent)
    store = open_store(create=not (id or named_store()), secret_names=secret_names)
    listen = (port or 0) if http else None
    if id:
        return _serve(id, agent_tools(store.resume_run(id), ports), None, listen, lambda: None)
    lifecycle = Lifecycle()
    lifecycle.begin(lambda: store, new_run_id("mcp"), for_person=works_for_person())
    turns = ClientTurns(lifecycle, lambda run: agent_tools(run, ports))
    give_all_rules(turns.run)

    def tick() -> None:
        try:
            if ended := turns.finished():
                _propose(ended)
        except HardwonError as error:
            say(str(error), err=True)

    try:
        _serve(turns.run.id, turns.tools(), turns.run.section, listen, tick)
    finally:
        _propose(lifecycle)


def _propose(turn: "Lifecycle") -> None:
    if turn.run and off_switch.is_off(Path.cwd()):
        turn.discard()
        say("hardwon is off, so nothing of this turn is kept.", err=True)
    proposal = turn.propose()
    if proposal is None or turn.run is None:
        return
    if proposal.refusals:
        raise Refused(proposal.refusals)
    print_withheld(proposal)
    if proposal.status == "proposed":
        say(f"Run {turn.run.id} is proposed. 'hardwon curate' judges its notes.", err=True)


def _serve(
    run: str,
    tools: list["Tool"],
    instructions: str | None,
    port: int | None,
    tick: Callable[[], None],
) -> None:
    """Serve until the client leaves or a signal comes, and call `tick` now and then."""
    from hardwon.host.mcp_server import ToolHost
    from hardwon.host.mcp_stdio import serve_stdio
    from hardwon.host.off import unless_off

    tools = unless_off(tools, partial(off_switch.is_off, Path.cwd()))
    # Clients close our input and then signal us. The handlers stay, so that we get to propose.
    stop: SimpleQueue[None] = SimpleQueue()  # unlike an Event, safe in a signal handler
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: stop.put(None))

    def serve() -> None:
        try:
            serve_stdio(tools, instructions)
        finally:
            stop.put(None)

    with ExitStack() as stack:
        if port is None:
            # In a thread, since a read of standard input cannot be interrupted.
            threading.Thread(target=serve, daemon=True).start()
        else:
            host = stack.enter_context(ToolHost(port))
            server = stack.enter_context(host.serving(tools, instructions))
            print_json({"url": server.url, "token": server.token, "run": run})
        while True:
            try:
                return stop.get(timeout=_TICK_SECONDS)
            except Empty:
                tick()
