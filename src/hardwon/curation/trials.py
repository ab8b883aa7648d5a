"""Change the trials of saved workflows: at curation, by a person, on undo and on a merge."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from hardwon.curation.apply import runs_of
from hardwon.curation.decide import Answers
from hardwon.curation.draft import Draft
from hardwon.curation.judging import CurateOptions
from hardwon.curation.proposal import Origin, Proposal
from hardwon.curation.report import Item, RunReport
from hardwon.errors import Blocked, FormatError, HardwonError, Missing, Refusal, Refused, warn
from hardwon.git.command import git
from hardwon.judges.questions import Question, ThresholdTable, screen
from hardwon.notes.layout import SKILLS_DIR, WORKFLOWS_DIR, is_skill_name, learning_id, uses_path
from hardwon.notes.note import Note
from hardwon.runs.branches import branches
from hardwon.runs.folder import run_folder, started_runs
from hardwon.store.review_queue import Held
from hardwon.store.trailers import parse_message, started_at
from hardwon.store.view import View
from hardwon.workflows.canonical import compact, loads, pretty
from hardwon.workflows.document import Workflow
from hardwon.workflows.records import Records
from hardwon.workflows.trial_files import (
    LIVE,
    KeptUse,
    Revision,
    Trial,
    Use,
    parse_uses,
    read_trial,
    record_path,
    skill_path,
    trial_path,
)
from hardwon.workflows.trials import transitions
from hardwon.workflows.trials.admit import (
    AdmitRequest,
    AdmitWorkflow,
    FindTenure,
    with_tenure,
    workflow_admitter,
)
from hardwon.workflows.trials.proven import read_revision, serving_revision
from hardwon.workflows.trials.settle import (
    Decision,
    SettleRequest,
    Thresholds,
    demote,
    restore,
    settle_workflow_uses,
    uses_settler,
)
from hardwon.workflows.trials.transitions import (
    Change,
    Files,
    Overlay,
    Start,
    Tenure,
    skill_description,
)

# A run that has written nothing for this long no longer holds a trial.
LEASE_SECONDS = 2 * 3600
_NOT_DEMOTED = (*LIVE, "superseded")


class SavedWorkflow(NamedTuple):
    """One name that a run saved. `workflow` is None if its records do not load."""

    name: str
    records: Records
    workflow: Workflow | None
    question: Question | None


def files_of(draft: Draft) -> Files:
    return Overlay(draft.base, draft.files)


def saved_in(draft: Draft, proposal: Proposal, rules: str) -> list[SavedWorkflow]:
    """List the workflows that a proposal saved, each with its question for the judge, if any."""
    files, root = proposal.files, f"inbox/{proposal.run}/workflows"
    records = Records(files, root)
    names = sorted({path.split("/")[3] for path in files if path.startswith(f"{root}/")})
    found = []
    for name in names:
        try:
            workflow = records.load(name).workflow
        except HardwonError:
            found.append(SavedWorkflow(name, records, None, None))
            continue
        # Every later run is told the name, so the judge must see it too.
        shown = workflow.document | ({} if name == workflow.name else {"savedAs": name})
        question = Question("workflow_case", compact(shown), "workflow", rules or None)
        known = draft.entry(_id(name, workflow)) or _is_latest(draft, name, workflow)
        found.append(SavedWorkflow(name, records, workflow, None if known else question))
    return found


def settle_receipts(
    draft: Draft, proposal: Proposal, options: CurateOptions, report: RunReport
) -> None:
    """Apply a run's receipts to the trials of the workflows that it ran."""
    run = proposal.run
    if (data := proposal.files.get(uses_path(run))) is None:
        return
    hook = uses_settler() if options.settle_uses is True else options.settle_uses
    try:
        uses = parse_uses(data, run).uses
        if not hook:
            report.held.append(Item(slug="workflow uses", reason="hook_off"))
            draft.log("held", "-", "hook_off")
            return
        settlement = hook(SettleRequest(files_of(draft), run, uses))
        write_change(draft, [use.name for use in uses], settlement.change)
    except (FormatError, Refused) as error:
        reason = error.reasons[0] if isinstance(error, Refused) else "invalid"
        report.refused.append(Item(slug="workflow uses", reason=reason))
        draft.log("refused", "-", reason)
        return
    report.settled += [log_decision(draft, decision) for decision in settlement.decisions]
    # A trial keeps only its newest receipts, so the agent's own are counted in the history.
    for name in dict.fromkeys(use.name for use in uses):
        with suppress(FormatError):
            kept = (read_trial(files_of(draft), name) or Trial(name)).uses
            served = [(run, e.detail) for e in proposal.record.events if e[:2] == ("served", name)]
            for outcome in _outcomes([use for use in kept if use.run == run], but=served):
                draft.log("tried", name, outcome)


def log_decision(draft: Draft, decision: Decision) -> Item:
    draft.log("workflow", decision.name, f"{decision.action} {decision.reason}")
    return Item(decision.sha256, decision.name, reason=decision.action, text=decision.message)


def admit(
    draft: Draft,
    candidate: SavedWorkflow,
    origin: Origin,
    answers: Answers | None,
    table: ThresholdTable,
    options: CurateOptions,
    report: RunReport,
) -> None:
    """Put a saved workflow on trial, hold it or refuse it, by the judge and the host's hook."""
    name, records, workflow, question = candidate
    said = {question.name: answers[question]} if question and answers is not None else {}
    status, reason = _screened(draft, candidate, said, table)
    keep, message = True, None
    if status == "pass":
        hook = _admitter(draft, origin, options)
        status, reason = "held", "hook_off"
        if hook:
            admission = hook(AdmitRequest(files_of(draft), origin.run, name, records))
            status, reason, message = admission[:3]
            keep = admission.for_review
            try:
                write_change(draft, [name], admission.change)
            except Refused as refused:
                status, reason, message = "refused", refused.reasons[0], None
    if workflow and keep and status in ("held", "refused"):
        _keep(draft, _entry(name, workflow, origin, status, str(reason), said))
    draft.log("workflow", name, f"{status} {reason}")
    lists = {"admitted": report.workflows, "held": report.held, "refused": report.refused}
    item = Item(_id(name, workflow) if workflow else None, name, reason=reason, text=message)
    lists.get(status, report.duplicates).append(item)


def accept_workflow(draft: Draft, entry: Held) -> Note:
    """Put a held workflow on trial at a person's request. Serving code still needs `allow_code`."""
    name, run = entry.slug.rpartition("-")[0], entry.runs[0]
    records = Records({})
    records.save(name, loads(entry.text))
    request = AdmitRequest(files_of(draft), run, name, records, approved=True)
    admission = workflow_admitter()(request)
    if admission.status in ("held", "refused"):
        raise Blocked(f"The workflow cannot go on trial. {admission.message}")
    write_change(draft, [name], admission.change)
    draft.log("workflow", name, f"{admission.status} {admission.reason}")
    return Note(slug=name, id=entry.id, name=name, kind="workflow", text=entry.text)


def write_change(draft: Draft, names: Sequence[str], change: Change) -> None:
    """Write a hook's change. It may only touch the folders of the workflows that it was given."""
    folders = tuple(f"{top}/{name}/" for name in names for top in (SKILLS_DIR, WORKFLOWS_DIR))
    refusals = draft.guard.check_files("curator", change)
    if not all(path.startswith(folders) for path in change):
        refusals.append(Refusal("path_not_allowed", "A hook wrote outside its workflow's folders."))
    if refusals:
        raise Refused(refusals)
    draft.files.update(change)


def _screened(
    draft: Draft, candidate: SavedWorkflow, said: Mapping[str, float], table: ThresholdTable
) -> tuple[str, str | None]:
    name, _, workflow, question = candidate
    if workflow is None or not is_skill_name(name) or _is_latest(draft, name, workflow):
        return "pass", None  # The hook says what is wrong with it, or that nothing changes.
    if earlier := draft.entry(_id(name, workflow)):
        return (
            ("held", earlier.reason) if earlier.status == "held" else ("refused", "rejected_before")
        )
    if question and not said:
        return "held", "no_judge"
    screening, reason = screen(said, table)
    return {"hold": "held", "refuse": "refused", "pass": "pass"}[screening], reason


def _admitter(draft: Draft, origin: Origin, options: CurateOptions) -> AdmitWorkflow | None:
    own = options.admit_workflow
    hook = workflow_admitter(options.allow_code) if own is True else own or None
    if hook and options.tenure:
        return with_tenure(hook, find_tenure(draft, origin, options.in_flight))
    return hook


def _is_latest(draft: Draft, name: str, workflow: Workflow) -> bool:
    return (draft.read(record_path(name, None)) or b"").strip() == workflow.digest.encode()


def _id(name: str, workflow: Workflow) -> str:
    return learning_id(name, workflow.digest)


def _entry(
    name: str,
    workflow: Workflow,
    origin: Origin,
    status: str,
    reason: str,
    said: Mapping[str, float],
) -> Held:
    slug, text = f"{name}-{workflow.digest[:8]}", pretty(workflow.document)
    status = "held" if status == "held" else "rejected"
    entry = Held(_id(name, workflow), slug, "workflow", text, status, reason, [origin.run])
    return entry._replace(seed=origin.seed, answers=said, shared=origin.shared)


def _keep(draft: Draft, entry: Held) -> None:
    """Put a workflow in the review queue, or add the run to its entry there."""
    first = draft.entry(entry.id) or entry
    draft.put_entry(first._replace(runs=runs_of(first, entry)))
    if first.status == "held":
        draft.log("held", entry.id, first.reason)


def find_tenure(draft: Draft, origin: Origin, elsewhere: Iterable[tuple[float, str]]) -> FindTenure:
    """Make the function that finds the runs in flight, whose receipts a trial still waits for."""

    def tenure(run: str, name: str) -> Tenure | None:
        def start(order: float, seed: str) -> Start:
            return Start(order, draft.repo.objects.files(seed).get(trial_path(name)))

        if origin.seed is None:
            return None
        others = [*_running(draft, run), *_waiting(draft, run), *elsewhere]
        seeds = [(order, draft.repo.current(seed)) for order, seed in others]
        known = [start(order, seed) for order, seed in seeds if draft.view.has_commit(seed)]
        return Tenure(start(origin.started or time.time(), origin.seed), known)

    return tenure


def _running(draft: Draft, but: str) -> Iterator[tuple[float, str]]:
    for run in started_runs(draft.repo):
        with suppress(FileNotFoundError, HardwonError):
            folder = run_folder(draft.repo, run)
            leased = time.time() - folder.touched() < LEASE_SECONDS
            pin = folder.read_pin() if leased and run != but else None
            if pin and "closed" not in folder.read_journal().marks:
                yield pin.started, pin.seed


def _waiting(draft: Draft, but: str) -> Iterator[tuple[float, str]]:
    for run, ref in branches(draft.repo):
        tip = draft.repo.refs.read(ref)
        if tip and run != but and not draft.view.curated_in(run):
            commit = draft.repo.objects.commit(tip)
            for record in parse_message(commit.message)[:1]:
                if record.seed and time.time() - commit.time < LEASE_SECONDS:
                    yield started_at(record) or commit.time, record.seed


class Standing(NamedTuple):
    """The state of one saved workflow."""

    name: str
    status: str
    """trial, active or demoted."""
    description: str | None
    trial: Trial
    """Its revisions and their newest receipts."""
    workflow: Workflow | None
    """The live revision."""
    served: dict[str, int]
    """The jobs that the host gave it, by outcome. Each `frozen` one saved an agent's whole turn."""
    tried: Mapping[str, int] = {}
    """The times that agents ran it themselves, by outcome."""

    @property
    def canary(self) -> str | None:
        """The superseded revision that still serves jobs, while the live one is on trial."""
        serving = serving_revision(self.trial)
        return serving.sha256 if serving and serving.canary else None

    def ended(self, outcome: str) -> int:
        """Count the jobs that ended this way, whether the host or an agent ran it."""
        return self.served.get(outcome, 0) + self.tried.get(outcome, 0)


def standings(view: View) -> list[Standing]:
    files, found = view.files, []
    for name in files.trials():
        try:
            trial = read_trial(files, name)
        except FormatError as error:
            warn(str(error))
            continue
        if trial:
            workflow = trial.live and read_revision(files, name, trial.live.sha256)
            description = skill_description(files.get(skill_path(name), b""))
            served = view.ledger.ending_counts(name, "served")
            # An older hardwon leaves an agent's try in the receipts alone.
            logged = view.ledger.endings_in(name, (use.run for use in trial.uses))
            unlogged = Counter(_outcomes(trial.uses, but=logged))
            tried = dict(unlogged + Counter(view.ledger.ending_counts(name, "tried")))
            found.append(Standing(name, trial.status, description, trial, workflow, served, tried))
    return found


def _outcomes(uses: Iterable[KeptUse], but: Iterable[tuple[str, str]]) -> list[str]:
    """List the receipts' outcomes, less one for each (run, outcome) in `but`."""
    left = Counter((use.run, use.outcome) for use in uses) - Counter(but)
    return [outcome for _, outcome in left.elements()]


def revision_of(view: View, name: str, sha256: str) -> Workflow | None:
    return read_revision(view.files, name, sha256)


def demote_workflow(draft: Draft, name: str) -> Item:
    settlement = demote(files_of(draft), name)
    write_change(draft, [name], settlement.change)
    draft.subject = f"demote: workflow {name}"
    return log_decision(draft, settlement.decisions[0])


def restore_workflow(draft: Draft, name: str) -> Item:
    """Put the most recently demoted revision of a name back on trial, with its old checks."""
    trial = read_trial(files_of(draft), name) or Trial(name)
    if (demoted := trial.last_demoted) is None:
        raise Missing("No workflow of that name is demoted. See 'hardwon workflows list'.")
    draft.subject = f"restore: workflow {name}"
    return log_decision(draft, _restore(draft, name, _last_live_in(draft, name, demoted.sha256)))


def _restore(draft: Draft, name: str, earlier: Files) -> Decision:
    settlement = restore(files_of(draft), name, earlier)
    write_change(draft, [name], settlement.change)
    return settlement.decisions[0]


def _last_live_in(draft: Draft, name: str, sha256: str) -> Files:
    """Return the files of the last commit with this revision live, which have its checks."""
    log = git(draft.repo.root, "rev-list", "--full-history", draft.view.sha, "--", trial_path(name))
    for files in map(draft.repo.objects.files, log.output.split()):
        with suppress(FormatError):
            if (trial := read_trial(files, name)) and trial.live and trial.live.sha256 == sha256:
                return files
    raise Missing("This clone lacks the history of that revision. Restore it in a full clone.")


def withdraw(draft: Draft, name: str, run: str) -> bool:
    """Demote the revisions of a name that a run wrote. Return whether there were any."""
    trial = read_trial(files_of(draft), name) or Trial(name)
    return _demote(draft, name, [r.sha256 for r in trial.revisions if r.run == run])


def replay(draft: Draft, name: str, base: Files) -> None:
    """Redo what happened to a workflow here, on top of the remote's files in the draft."""
    before, ours = read_trial(base, name) or Trial(name), read_trial(draft.base, name)
    if ours is None:
        return
    uses = [use for use in ours.uses if use not in before.uses]
    new = [r for r in ours.revisions if r.status in _NOT_DEMOTED and not before.revision(r.sha256)]
    admitted = {revision.sha256 for revision in new}
    _replay_uses(draft, name, [use for use in uses if use.sha256 not in admitted], Thresholds())
    was_demoted = {r.sha256 for r in before.revisions if r.status == "demoted"}
    _demote(draft, name, {r.sha256 for r in ours.revisions if r.status == "demoted"} - was_demoted)
    if ours.live and ours.live.sha256 in was_demoted:
        theirs = (read_trial(files_of(draft), name) or Trial(name)).revision(ours.live.sha256)
        if theirs and theirs.status == "demoted":
            _restore(draft, name, draft.base)
    for revision in new:
        _readmit(draft, ours, revision)
        # Only runs here have used it, so it stands as it did, whatever the host's thresholds are.
        never = transitions.PROTECTED_USES
        as_here = Thresholds(never if revision.status == "trial" else 1, never)
        _replay_uses(draft, name, [use for use in uses if use.sha256 == revision.sha256], as_here)


def _replay_uses(draft: Draft, name: str, uses: list[KeptUse], thresholds: Thresholds) -> None:
    for use in uses:
        settled = settle_workflow_uses(files_of(draft), use.run, [Use(name, *use[1:])], thresholds)
        write_change(draft, [name], settled.change)


def _readmit(draft: Draft, ours: Trial, revision: Revision) -> None:
    """Admit a revision again, with the checks and the description that the host gave it here."""
    name, when, description = ours.name, revision.when or (), revision.description
    if revision == ours.live:
        when, description = ours.when, skill_description(draft.base.get(skill_path(name), b""))
    records = Records({})
    records.save(name, Records(draft.base).load(name, revision.sha256).workflow)
    request = AdmitRequest(files_of(draft), revision.run, name, records, approved=True)
    hook = workflow_admitter(when=lambda _: when, describe=lambda _: description)
    write_change(draft, [name], hook(request).change)


def _demote(draft: Draft, name: str, digests: Collection[str]) -> bool:
    trial = read_trial(files_of(draft), name) or Trial(name)
    hit = [r for r in trial.revisions if r.sha256 in digests and r.status in _NOT_DEMOTED]
    # The restorable ones first, or demoting the live one could bring one of them back.
    if any(r.status == "superseded" for r in hit):
        revisions = tuple(
            r._replace(status="demoted", when=None, description=None)
            if r in hit and r.status == "superseded"
            else r
            for r in trial.revisions
        )
        change = {trial_path(name): transitions.to_file(trial._replace(revisions=revisions))}
        write_change(draft, [name], {**change})
        draft.log("workflow", name, "demote by_person")
    if trial.live in hit:
        demote_workflow(draft, name)
    return bool(hit)
