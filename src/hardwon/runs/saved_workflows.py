"""Connect a run to workflows: serve its job with one, and collect those that it saved or used.

A workflow's input and steps are this case's data, so they are kept only until the run is proposed.
"""

import json
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import update_wrapper
from pathlib import Path
from typing import Any, NamedTuple

from hardwon.errors import HardwonError, Refusal, StoreError, warn
from hardwon.files import StrPath, locked
from hardwon.git.command import git
from hardwon.guard.case_values import as_page
from hardwon.guard.content import copies_read
from hardwon.guard.guard import Guard
from hardwon.notes.layout import inbox_workflow_dir, uses_path
from hardwon.runs.folder import NO_PROOF, Journal, Pin, RunFolder
from hardwon.runs.section import inert
from hardwon.store.repository import Repository
from hardwon.store.request_records import records_in
from hardwon.store.trailers import Event
from hardwon.store.trailers import Record as RunRecord
from hardwon.store.view import View
from hardwon.workflows.canonical import stamp
from hardwon.workflows.document import Workflow, load_workflow
from hardwon.workflows.interpreter import run_workflow
from hardwon.workflows.journal import FileJournal
from hardwon.workflows.journal import Journal as StepJournal
from hardwon.workflows.ports import DEFAULT_LIMITS, Limits, Ports, Tool, ToolFailed, WorkflowFailed
from hardwon.workflows.records import Record, Records
from hardwon.workflows.trial_files import MAX_USES, Trial, Use, read_trial, render_uses, trial_path
from hardwon.workflows.trials.proven import (
    Plan,
    check_servable,
    host_key,
    plan_serving,
    trial_first_text,
)
from hardwon.workflows.trials.settle import OUTAGE, OUTCOME_OF, Receipt, collect_uses
from hardwon.workflows.workbench import Workbench

MAX_SAVED = 8
_MAX_REASON = 2000
_RUNS_NEEDED = 2
_COPIED = "It repeats text that the run read from outside."
_UNCHECKED = "The run read more untrusted text than could be kept to check it against."
_TOO_MANY = f"A run may propose {MAX_SAVED} workflows."


class Host(NamedTuple):
    """What the host provides for serving a job. `Run.serve` describes the options."""

    ports: Ports
    takes: Callable[[Workflow], bool] | None = None
    check: Callable[[Any], Sequence[str] | None] | None = None
    names: Sequence[str] | None = None
    journal: StepJournal | None = None
    limits: Limits = DEFAULT_LIMITS
    cancel: threading.Event | None = None
    repo: Repository | None = None


class Served(NamedTuple):
    """The result of giving a job to a workflow.

    `status` is complete, escalated, failed or cancelled. Only complete finishes the job.
    """

    name: str
    sha256: str
    status: str
    output: Any = None
    reason: str = ""
    handover: str = ""
    """What to tell the agent that takes the job over."""
    canary: bool = False
    steps: int = 0
    outage: bool = False
    """A tool, model or judge was unavailable, so this job does not count against the workflow."""


class Saved(NamedTuple):
    """What a run's workflows add to its proposal."""

    files: Mapping[str, bytes] = {}
    withheld: Sequence[tuple[str, str]] = ()
    events: Sequence[Event] = ()
    job: str | None = None
    """What the run was asked, if one run of one workflow did all of it."""


def serve(
    view: View, folder: RunFolder, pin: Pin, input: Any, host: Host, guard: Callable[[], Guard]
) -> Served | None:
    """Run a proven workflow for the job before any agent starts. Return None if none takes it."""
    if (found := _plan(view, pin, input, host)) is None:
        return None
    key = host_key(found.name, found.sha256, input)
    folder.workflows.mkdir(mode=0o700, exist_ok=True)
    served = _run(found, input, host, folder.workflows / f"{key}.jsonl")
    with folder.lock():
        status = OUTAGE if served.outage else served.status
        folder.append("served", Receipt(key, found.sha256, status, stamp(), found.name))
    if served.status == "complete":
        if host.takes or host.names is not None:  # The host's choice holds for its own calls.
            folder.mark_no_proof()
        return served
    # The case's own values may stay: this goes to the agent that has the case.
    reason = Guard(guard().secret_values()).scrub(served.reason)[:_MAX_REASON]
    return served._replace(reason=reason, handover=_handover(found, served.status, reason))


def own_records(folder: RunFolder, pin: Pin, view: View) -> Records:
    """Return the run's own workflow records, which start with those that it is to try."""
    folder.workflows.mkdir(mode=0o700, exist_ok=True)
    records = Records.in_folder(folder.workflows)
    for name, _, digest in pin.workflows:
        try:
            if records.latest(name) is None:
                record = Records(view.files).load(name, digest)
                records.save(name, record.workflow, created_at=record.created_at)
        except HardwonError as error:
            warn(f"The workflow {name} cannot be tried. {error}")
    return records


def watched(ports: Ports, saw: Callable[[str], object]) -> Ports:
    """Return the same ports, with every tool's result or error also passed to `saw`."""
    from hardwon.platform.event_loop import invoke  # A proposal need not load asyncio.

    def watch(name: str) -> Tool:
        tool = ports.tool(name)

        async def call(**arguments: Any) -> Any:
            try:
                result = await invoke(tool.function, **arguments)
            except ToolFailed as error:
                await invoke(saw, str(error))
                raise
            await invoke(saw, as_page(result))
            return result

        # A tool that states no description or schema gets them from its function.
        return tool._replace(function=update_wrapper(call, tool.function))

    return ports._replace(tools={name: watch(name) for name in ports.tools})


def refusals_for(document: Any, run: str, guard: Guard) -> list[Refusal]:
    """Return why the guard would refuse a workflow later, so that the agent can fix it now."""
    workflow = load_workflow(document)
    record = Record("draft", workflow.digest, stamp(), workflow)
    return guard.check_files("run", _files(run, record), run)


def collect(
    folder: RunFolder, pin: Pin, journal: Journal, more: StrPath | None, uses: Iterable[Use]
) -> Saved:
    """Return what the run's workflows add to its proposal.

    `more` is a working directory in which another tool saved workflows.
    """
    stores = [Records.in_folder(Path(place)) for place in (more, folder.workflows) if place]
    offered = {(name, digest) for name, _, digest in pin.workflows}
    latest = {record.name: record for records in stores for record in records.list()}
    new = [record for record in latest.values() if record[:2] not in offered]
    pages = folder.pages() if new else []
    files: dict[str, bytes] = {}
    withheld = []
    for at, record in enumerate(new):
        if reason := _why_withheld(record, at, pages, journal):
            withheld.append((record.name, reason))
        else:
            files |= _files(pin.run, record)
    served = list({attempt[0]: Receipt(*attempt) for attempt in journal.served}.values())
    receipts = Workbench(folder.workflows).receipts()
    collected = collect_uses(receipts, stores[-1].digests(), served)
    for skipped in collected.skipped:
        if skipped.reason == OUTAGE:
            warn("A service that a workflow needs was unavailable. Its trial is not affected.")
        elif skipped.reason != "unsaved":
            warn(f"A run of a workflow earns no receipt: {skipped.reason.replace('_', ' ')}.")
    uses = list(uses)
    if all_uses := [*collected.uses, *uses]:
        files[uses_path(pin.run)] = render_uses(pin.run, all_uses)
    ended = (attempt for attempt in served if attempt.status in OUTCOME_OF)
    events = [Event("served", str(a.name), OUTCOME_OF[a.status]) for a in ended]
    runs = len(receipts) + len(uses) + sum(attempt.status == "complete" for attempt in served)
    did_it_all = runs == 1 and NO_PROOF not in journal.marks
    return Saved(files, withheld, events, job_of(pin) if did_it_all else None)


def _plan(view: View, pin: Pin, input: Any, host: Host) -> Plan | None:
    for name in (name for name, *_ in pin.workflows if host.names is None or name in host.names):

        def takes(workflow: Workflow, name: str = name) -> bool:
            if check_servable(workflow, input, host.ports):
                return False
            if host.takes:
                return host.takes(workflow)
            if host.names is None and pin.job is None:
                warn(
                    f"The workflow {name} takes this input, but is not served to a run with no "
                    "task. Pass a task to start_run, or names= to serve."
                )
            return host.names is not None or is_own_job(view, pin, name, workflow.digest, host.repo)

        if found := plan_serving(view.files, [name], input, takes, host.ports.allow_code):
            return found
    return None


def _run(found: Plan, input: Any, host: Host, path: Path) -> Served:
    served = Served(found.name, found.sha256, "complete", canary=found.canary)
    try:
        with FileJournal(path) if host.journal is None else nullcontext(host.journal) as journal:
            end = run_workflow(
                found.workflow,
                input,
                host.ports,
                journal=journal,
                limits=host.limits,
                cancel=host.cancel,
            )
        problems = host.check(end.output) if host.check and not end.escalation else None
    except WorkflowFailed as error:
        return served._replace(
            status=error.status, reason=str(error), steps=error.steps, outage=error.outage
        )
    served = served._replace(output=end.output, steps=end.steps)
    if end.escalation:
        return served._replace(status="escalated", reason=end.escalation.summary, outage=end.outage)
    if problems:
        reason = problems if isinstance(problems, str) else " ".join(problems)
        return served._replace(status="escalated", reason=f"Its output was not accepted. {reason}")
    return served


def _handover(found: Plan, status: str, reason: str) -> str:
    """Return what to tell the agent. The reason is quoted, since it may repeat untrusted text."""
    quoted = inert(json.dumps(reason, ensure_ascii=False))
    advice = "Do the job yourself."
    if found.canary and found.trial:
        advice = trial_first_text(found.name, found.sha256, found.trial)
    return (
        f"The workflow `{found.name}` was run for this job and {status}: {quoted}\n"
        f"Some of its steps may have taken effect. {advice}"
    )


def job_of(pin: Pin) -> str | None:
    """Return the digest of what a run was asked. A conversation's task is only its first turn's."""
    return pin.job if pin.draw in ("", pin.run) else None


def is_own_job(view: View, pin: Pin, name: str, sha256: str, repo: Repository | None) -> bool:
    """Return whether earlier runs prove that this revision of a workflow does this run's job.

    Two jobs can take the same input, so the input is no proof. A run's record names its job only
    if one run of one workflow did all of it, and two such records count as proof.
    """
    if (job := job_of(pin)) is None:
        return False
    task = job.partition("-")[0]

    def proves(recorded: str | None, failed: bool, served: bool) -> bool:
        # Older records have the task alone, and were also written for a job served on a guess.
        return not failed and (recorded == job or (recorded == task and not served))

    trial = read_trial(view.files, name) or Trial(name)
    clean = {use.run for use in trial.uses if (use.sha256, use.outcome) == (sha256, "frozen")}
    rows = view.ledger.workflow_runs(name, clean)
    found = {run: proves(recorded, failed, served) for run, recorded, failed, served in rows}
    if sum(found.values()) < _RUNS_NEEDED and repo and repo.is_worker:
        reinstated = set()
        for record in _records_of(clean - found.keys(), name, view.sha, repo):
            served = any((e.verb, e.detail) == ("served", "frozen") for e in record.events)
            if record.act == "reinstated":
                reinstated.add(record.run)
            undone = record.act == "undone" and record.run not in reinstated
            failed = undone or record.outcome not in (None, "success")
            if record.run and (record.act == "curated" or failed):
                found.setdefault(record.run, proves(record.job, failed, served))
    return sum(found.values()) >= _RUNS_NEEDED


def _records_of(runs: Collection[str], name: str, sha: str, repo: Repository) -> list[RunRecord]:
    """Read runs from a trial's history, newest first. A worker's ledger starts at its clone."""
    if not runs:
        return []
    with locked(repo.private / "history.lock"):
        if (repo.root / ".git" / "shallow").exists() and repo.remote:
            repo.remote.fetch_history()
            repo.reload()
    log = git(repo.root, "log", f"-{2 * MAX_USES}", "--format=%H", sha, "--", trial_path(name))
    if not log.ok:
        raise StoreError(f"The history of the workflow {name} cannot be read: {log.complaint}")
    records = (r for each in log.output.split() for r in records_in(repo.objects, each)[::-1])
    return [record for record in records if record.run in runs]


def _why_withheld(record: Record, at: int, pages: list[str], journal: Journal) -> str | None:
    if at >= MAX_SAVED:
        return _TOO_MANY
    if "overflow" in journal.marks:
        return _UNCHECKED
    # The name is not in the document, and every later run is told it.
    written = [record.workflow.document, record.name, record.name.replace("-", " ")]
    return _COPIED if copies_read(written, pages) else None


def _files(run: str, record: Record) -> dict[str, bytes]:
    folder = inbox_workflow_dir(run, record.name)
    return {
        f"{folder}/{record.digest}.json": record.render(),
        f"{folder}/latest": f"{record.digest}\n".encode(),
    }
