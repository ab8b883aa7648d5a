"""Take each proposed run to `main`, as one commit."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from hardwon.curation.apply import apply, archive_excess, entry_for, judge_cases
from hardwon.curation.branch import Proposed, read_branch
from hardwon.curation.decide import Case, Decision
from hardwon.curation.draft import Draft
from hardwon.curation.examiner import Examiner
from hardwon.curation.harm import suspend_harmful, with_exemptions
from hardwon.curation.publish import Publisher
from hardwon.curation.report import Item, Report, RunReport, pending
from hardwon.curation.sharing import fetch_proposals, finish_sharing
from hardwon.curation.standards import Origin, Standards
from hardwon.errors import Blocked, Contended, FormatError, JudgeFailed, Refused
from hardwon.evidence.experiment import goes_without
from hardwon.files import locked
from hardwon.notes.candidate import NOTE_KINDS, Candidate
from hardwon.notes.layout import inbox_path, learning_id, make_slug, rules_path
from hardwon.progress import tracked
from hardwon.runs.branches import Branch, branches
from hardwon.runs.expiry import expire, sweep
from hardwon.store.ledger import outcome_of
from hardwon.store.record import Record, started_at
from hardwon.store.tallies import share_of
from hardwon.store.writer import Move

_CLAIM_SECONDS = 30.0


def curate(
    publisher: Publisher, standards: Standards, only: Collection[str] | None = None
) -> Report:
    repo, report = publisher.repo, Report()
    standards.check()
    sweep(publisher.context)
    # Proposals first: the main that is fetched after them holds the commits that they start from.
    fetch_proposals(publisher)
    publisher.catch_up()
    found = [branch for branch in branches(repo) if only is None or branch.run in only]
    # A run that another curator is judging comes last, by when that is probably done.
    for seconds in (0, _CLAIM_SECONDS):
        found = [
            each
            for each in tracked(found, "Curating runs")
            if not _claim(publisher, each, standards, report, seconds)
        ]
    for branch in found:
        _take(publisher, branch, standards, report)
    publisher.push()
    finish_sharing(publisher)
    if publisher.unpushed:
        report.unpushed = pending("", publisher.unpushed)
    repo.tidy()
    return report


def _claim(
    publisher: Publisher, branch: Branch, standards: Standards, report: Report, seconds: float
) -> bool:
    """Curate a run unless someone else is at it. The claim only saves asking the judge twice."""
    claim = publisher.repo.private / f"judging-{branch.run}"
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(claim, seconds))
        except Contended:
            return False
        stack.callback(claim.unlink, missing_ok=True)
        _take(publisher, branch, standards, report)
    return True


def _take(publisher: Publisher, branch: Branch, standards: Standards, report: Report) -> None:
    build = partial(_curate_run, branch=branch, examiner=publisher.examiner, standards=standards)
    try:
        done = publisher.publish(build, "curator")
    except (JudgeFailed, Blocked, FormatError, Refused) as error:
        report.pending.append(pending(branch.run, error))
        return
    publisher.examiner.done()
    if not branch.shared:
        expire(publisher.repo, branch.run)
    if done:
        report.runs.append(replace(done, sha=publisher.sha))


def _curate_run(
    draft: Draft, branch: Branch, examiner: Examiner, standards: Standards
) -> RunReport | None:
    if (tip := draft.repo.refs.read(branch.ref)) is None:
        return None
    if not branch.shared:
        draft.moves.append(Move(branch.ref, tip, None))
    if draft.view.curated_in(run := branch.name(draft.repo)):
        return None
    report = RunReport(run)
    try:
        proposed = read_branch(draft, branch.run, tip)
    except Refused as refusal:
        if any(r.reason == "invalid" for r in draft.guard.check_text("")):
            raise  # The host's own secrets are at fault, not the run.
        proposed = Proposed(branch.run, Record("curated"))
        for reason in refusal.reasons:
            _refuse(draft, report, None, reason)
    record = with_exemptions(draft, proposed.record._replace(run=run))
    # The host's rules are kept too, for when a held note is judged again.
    rules = "\n\n".join(filter(None, [standards.host_rules(draft), proposed.rules]))
    origin = Origin(run, record.seed, rules, branch.shared, started_at(record))
    draft.events += record.events
    _curate_proposal(draft, proposed, origin, examiner, standards, report)
    for note in suspend_harmful(draft, record, outcome_of(draft.view.db, record)):
        report.held.append(Item(note.id, note.slug, reason="hurts"))
    archive_excess(draft, report)
    draft.record = examiner.signed(record)
    draft.subject = f"curate: run {run}: {report.summary()}"
    return report


def _curate_proposal(
    draft: Draft,
    proposed: Proposed,
    origin: Origin,
    examiner: Examiner,
    standards: Standards,
    report: RunReport,
) -> None:
    cases = _sort_out(draft, origin.run, proposed.candidates, report)
    has_workflows = proposed.files.keys() - {inbox_path(proposed.run), rules_path(proposed.run)}
    rules = standards.all_rules(draft, origin.rules) if cases or has_workflows else ""
    cuts = standards.cuts(draft)
    saved = []
    if has_workflows:
        from hardwon.curation import workflows

        workflows.settle(draft, proposed.run, proposed.files, standards, report)
        saved = workflows.saved_in(draft, proposed.run, proposed.files, rules)
    also = [candidate.question for candidate in saved if candidate.question]
    decisions = judge_cases(draft, examiner, cases, rules, cuts, also=also) if cases else []
    _apply_all(draft, decisions, proposed.record, origin, report)
    for candidate in saved:
        workflows.admit(draft, candidate, origin, examiner.answers(also), cuts, standards, report)


def _sort_out(
    draft: Draft, run: str, candidates: Sequence[Candidate], report: RunReport
) -> list[Case]:
    """Take the `used` marks, and return the new notes. What a run says of a workflow is unused."""
    cases = []
    for position, candidate in enumerate(candidates, 1):
        if candidate.kind == "preference" and not draft.repo.is_personal:
            _refuse(draft, report, position, "not_personal")
        elif candidate.kind in NOTE_KINDS:
            id = learning_id(run, candidate.text)
            cases.append(Case(position, id, make_slug(candidate.text, id), candidate))
        elif candidate.kind == "used":
            rows = draft.view.where("note_id = ? AND status = 'active'", candidate.id)
            if (note := next(iter(draft.view.notes(rows)), None)) is None:
                _refuse(draft, report, position, "not_active")
            elif all(item.id != note.id for item in report.used):
                report.used.append(Item(note.id, note.slug, position))
    return cases


def _apply_all(
    draft: Draft, decisions: Sequence[Decision], record: Record, origin: Origin, report: RunReport
) -> None:
    """A run counts once for a note, however often it used or repeated it."""
    counted = {str(item.id): "used" for item in report.used}
    own = {decision.case.id for decision in decisions}
    for decision in decisions:
        if id := apply(draft, decision, entry_for(decision, origin), report):
            echo = decision.action == "count" and _was_given(draft, record, id)
            if id not in own:
                counted.setdefault(id, "used" if echo else "relearned")
            slug, position = decision.about[0].slug, decision.case.position
            report.duplicates.append(Item(id, slug, position, "echo" if echo else decision.reason))
    for id, verb in counted.items():
        draft.log(verb, id)


def _was_given(draft: Draft, record: Record, id: str) -> bool:
    """Whether the run could read the note, in its section, its copy or through `recall`."""
    if id in record.given or id in record.recalled:
        return True
    if record.seed is None or id in record.held_back:
        return False
    seed = draft.repo.view(record.seed)
    if goes_without(seed, str(record.run), id, share_of(record)):
        return False
    return bool(seed.where("note_id = ? AND status = 'active'", id))


def _refuse(draft: Draft, report: RunReport, position: int | None, reason: str) -> None:
    draft.log("refused", "-", reason)
    report.refused.append(Item(position=position, reason=reason))
