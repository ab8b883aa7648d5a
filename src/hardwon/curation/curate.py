"""Judge each proposed run and commit the result to `main`. Start reading at `draft_run`."""

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import groupby

from hardwon.curation.apply import apply
from hardwon.curation.capacity import archive_excess
from hardwon.curation.closed_requests import repeats, turned_down_notes
from hardwon.curation.decide import Case, Decision
from hardwon.curation.draft import Draft, safe_slug
from hardwon.curation.follow_branches import follow_branches
from hardwon.curation.held import current_clashes, entries, is_reflected
from hardwon.curation.judging import CurateOptions, judge_cases
from hardwon.curation.proposal import Origin, Proposal, read_branch
from hardwon.curation.publish import Publisher, fetch_proposals, finish_sharing
from hardwon.curation.report import Item, Report, RunReport, pending
from hardwon.curation.request_end import CLOSED
from hardwon.curation.requested import forget, requests_of
from hardwon.curation.review import find_entry
from hardwon.curation.undo import suspend_harmful, with_exemptions
from hardwon.errors import Blocked, Contended, FormatError, Invalid, JudgeFailed, Refused, warn
from hardwon.files import locked
from hardwon.notes.layout import learning_id
from hardwon.notes.note import NOTE_KINDS, Candidate
from hardwon.notes.triggers import with_triggers
from hardwon.progress import tracked
from hardwon.runs.branches import Branch, branches
from hardwon.runs.folder import drop_private_rules, expire
from hardwon.runs.layers import role_of
from hardwon.runs.propose import masked_for
from hardwon.runs.start import propose_abandoned
from hardwon.store.repository import Repository
from hardwon.store.review_queue import Held
from hardwon.store.trailers import Record, started_at
from hardwon.store.writer import Move

_CLAIM_SECONDS = 30.0
# One of these leaves its run pending, and the other runs go on.
_RUN_ERRORS = (JudgeFailed, Blocked, FormatError, Refused)
# Notes that are held for these reasons wait for a person, whatever a judge would say.
_FOR_PEOPLE = (
    "new_triggers",
    "both_edited",
    "descendant",
    "hurts",
    "against_rule",
    "replaces_marked_note",
    "rule_fails",
)
_HARM = "a note that hurts"

Excluded = Mapping[int | str, str]
"""The parts of a run that the guard refused to write, by position or name, each with its reason."""


def draft_run(
    draft: Draft, branch: Branch, options: CurateOptions, excluded: Excluded
) -> RunReport | None:
    """Make the whole decision on one run. Return None if it has been curated already."""
    if (found := _read_run(draft, branch, options, excluded)) is None:
        return None
    proposal, origin, report = found
    cases = _cases(draft, origin, proposal, options, report)
    rules = options.all_rules(draft, origin.rules, proposal.run) if cases or proposal.files else ""
    table = options.threshold_table(draft)

    workflows = []
    if proposal.files:
        from hardwon.curation import trials  # Workflows are slow to load, and most runs have none.

        trials.settle_receipts(draft, proposal, options, report)
        workflows = [w for w in trials.saved_in(draft, proposal, rules) if w.name not in excluded]
    workflow_questions = [each.question for each in workflows if each.question]

    requests = requests_of(draft, branch)
    forget(draft, requests, table, report)
    for decision in judge_cases(draft, cases, rules, table, workflow_questions, requests):
        with _excluding_if_refused(decision.case.position or 0):
            apply(draft, decision, report)
    _log_uses(draft, report, own={case.entry.id for case in cases})
    for workflow in workflows:
        answers = draft.judge.answers(workflow_questions)
        with _excluding_if_refused(workflow.name):
            trials.admit(draft, workflow, origin, answers, table, options, report)

    if _HARM not in excluded:
        with _excluding_if_refused(_HARM):
            _suspend_harmful(draft, report)
    archive_excess(draft, report)
    report.refused.sort(key=lambda item: item.position or 0)
    draft.subject = f"curate: run {origin.run}: {report.summary()}"
    return report


def _reason_to_refuse(
    draft: Draft, origin: Origin, candidate: Candidate, options: CurateOptions
) -> str | None:
    """Return why a note is refused without asking the judge, as a key of `report.REASONS`.

    A new reason of this kind goes here. A check on text that nobody may write goes in the guard.
    """
    # A local run's notes were sent to the right store by its host. A worker's may not be.
    if origin.shared and not role_of(draft.repo).takes(candidate.kind):
        return "not_personal"
    if reason := masked_for(candidate):
        return reason
    is_new = not draft.active_with_text(candidate.text)
    return CLOSED if is_new and repeats(candidate, options.turned_down()) else None


def curate(
    publisher: Publisher, options: CurateOptions, only: Collection[str] | None = None
) -> Report:
    """Curate every proposed run, or `only` these, in one commit each."""
    repo, report = publisher.repo, Report()
    options.check()
    for run, reasons in propose_abandoned(publisher.context).items():
        report.runs.append(RunReport(run, refused=[Item(reason=reason) for reason in reasons]))
    # Proposals first: the main that is fetched after them holds the commits that they start from.
    fetch_proposals(publisher)
    publisher.catch_up()
    if not publisher.unpushed:
        options = options._replace(turned_down=cache(partial(turned_down_notes, repo)))
    found = [branch for branch in branches(repo) if only is None or branch.run in only]
    with closing(_claimed(repo, found)) as claimed:
        for branch in claimed:
            try:
                done = _publish_run(publisher, branch, options)
            except _RUN_ERRORS as error:
                report.pending.append(pending(branch.run, error))
                continue
            if not branch.shared:
                expire(repo, branch.run)
            if done:
                report.runs.append(replace(done, sha=publisher.sha))
    if repo.view().rows_with_work():
        try:
            follow_branches(publisher, options, report)
        except Blocked as error:
            warn(f"The notes that wait for a branch were not looked at. {error}")
    _push(publisher, report)
    held = partial(entries, guard=publisher.guard)
    drop_private_rules(repo, lambda: {run for each in held(repo.review()) for run in each.runs})
    repo.tidy()
    return report


def _claimed(repo: Repository, found: Sequence[Branch]) -> Generator[Branch, None, None]:
    """Yield each branch while holding a claim on it, which only saves asking the judge twice.

    A run that another curator has claimed comes last. After a wait it is yielded unclaimed.
    """
    for seconds in (0, _CLAIM_SECONDS):
        busy = []
        for branch in tracked(found, "Curating runs"):
            claim = repo.private / f"judging-{branch.run}"
            with ExitStack() as stack:
                try:
                    stack.enter_context(locked(claim, seconds))
                except Contended:
                    busy.append(branch)
                    continue
                stack.callback(claim.unlink, missing_ok=True)
                yield branch
        found = busy
    yield from found


def _publish_run(publisher: Publisher, branch: Branch, options: CurateOptions) -> RunReport | None:
    """Publish a run. If the guard refuses a half-drafted part, draft the run again without it."""
    excluded: dict[int | str, str] = {}
    build = partial(draft_run, branch=branch, options=options, excluded=excluded)
    while True:
        try:
            return publisher.publish(build, "curator")
        except _PartRefused as refused:
            excluded[refused.part] = refused.reason


class _PartRefused(Exception):
    def __init__(self, part: int | str, reason: str) -> None:
        self.part, self.reason = part, reason


@contextmanager
def _excluding_if_refused(part: int | str) -> Iterator[None]:
    try:
        yield
    except Refused as refused:
        raise _PartRefused(part, refused.reasons[0]) from None


def _push(publisher: Publisher, report: Report) -> None:
    publisher.push()
    finish_sharing(publisher)
    if publisher.unpushed:
        report.unpushed = pending("", publisher.unpushed)


def _read_run(
    draft: Draft, branch: Branch, options: CurateOptions, excluded: Excluded
) -> tuple[Proposal, Origin, RunReport] | None:
    """Read a run's branch into the draft's record, and report the parts that are refused."""
    if (tip := draft.repo.refs.read(branch.ref)) is None:
        return None
    if not branch.shared:
        draft.moves.append(Move(branch.ref, tip, None))
    if branch.is_curated(draft.repo):
        return None
    draft.require_clean("")  # If this fails, the host's own secrets are at fault, not the run.
    if draft.guard.check_text(run := branch.name(draft.repo)):
        run = branch.alias(draft.repo)
    report = RunReport(run)
    try:
        proposal = read_branch(draft, branch, tip)
    except Refused as refusal:
        proposal = Proposal(branch.run, Record("curated"))
        for reason in refusal.reasons:
            _refuse(draft, report, None, reason)
    for why, position, name in proposal.dropped:
        _refuse(draft, report, position or name, why.reason)
    for part, reason in excluded.items():
        _refuse(draft, report, part, reason)
    record = draft.record = with_exemptions(draft, proposal.record._replace(run=run))
    draft.events += record.events
    # The host's rules are kept too, for when a held note is judged again.
    rules = "\n\n".join(filter(None, [options.host_rules(draft), proposal.rules]))
    origin = Origin(run, record.seed, rules, branch.shared, started_at(record), proposal.from_base)
    candidates = {at: each for at, each in proposal.candidates.items() if at not in excluded}
    return proposal._replace(candidates=candidates), origin, report


def _cases(
    draft: Draft, origin: Origin, proposal: Proposal, options: CurateOptions, report: RunReport
) -> list[Case]:
    """Return the run's notes for the judge, and report its `used` marks. Ignore other kinds."""
    cases = []
    for position, candidate in proposal.candidates.items():
        if candidate.kind == "used":
            _mark_used(draft, report, position, candidate.id)
        elif candidate.kind in NOTE_KINDS:
            entry = _as_entry(draft, origin, candidate)
            case = Case(
                entry._replace(work=proposal.work.get(position, ())), position, candidate.id
            )
            match _reason_to_refuse(draft, origin, candidate, options):
                case None:
                    cases.append(case)
                case "not_personal" as reason:  # It may not be kept even among the rejected.
                    _refuse(draft, report, position, reason)
                case reason:
                    with _excluding_if_refused(position):
                        apply(draft, Decision(case, "refuse", reason), report)
    return cases


def _as_entry(draft: Draft, origin: Origin, candidate: Candidate) -> Held:
    id = learning_id(origin.run, candidate.text)
    return Held(
        id,
        safe_slug(draft.guard, candidate.text, id),
        candidate.kind,
        candidate.text,
        status="held",
        reason="",
        runs=[origin.run],
        seed=origin.seed,
        untrusted=candidate.untrusted,
        evidence=candidate.evidence,
        rules=origin.rules,
        shared=origin.shared,
        from_base=origin.from_base,
    ).with_triggers(candidate.triggers)


def _mark_used(draft: Draft, report: RunReport, position: int, id: str | None) -> None:
    notes = draft.view.notes(draft.view.rows_with_id(id or ""))
    if (note := next((n for n in notes if n.status == "active" or n.waits), None)) is None:
        _refuse(draft, report, position, "not_active")
    elif all(item.id != note.id for item in report.used):
        report.used.append(Item(note.id, note.slug, position))


def _log_uses(draft: Draft, report: RunReport, own: Collection[str]) -> None:
    """Count the run once for each note that it used or repeated, but for its `own`."""
    verbs = {str(item.id): "used" for item in report.used}
    for item in report.duplicates:
        if item.id not in own:
            verbs.setdefault(str(item.id), "used" if item.reason == "echo" else "relearned")
    for id, verb in verbs.items():
        draft.log(verb, id)


def _suspend_harmful(draft: Draft, report: RunReport) -> None:
    assert draft.record
    for note in suspend_harmful(draft, draft.record, draft.view.ledger.outcome_of(draft.record)):
        report.held.append(Item(note.id, note.slug, reason="hurts"))


def _refuse(draft: Draft, report: RunReport, part: int | str | None, reason: str) -> None:
    """Report a refusal of a note by position, of another part by name, or of all with None."""
    draft.log("refused", "-", reason)
    name, position = (part, None) if isinstance(part, str) else (None, part)
    report.refused.append(Item(None, name, position, reason))


def rejudge(publisher: Publisher, names: Sequence[str], options: CurateOptions) -> Report:
    """Judge held notes again, by default all of them, with one call and one commit for each run."""
    if not publisher.judge.available:
        raise Invalid("Judging again takes a judge. Accept or reject the notes yourself instead.")
    options.check()
    publisher.catch_up()
    report = Report()
    held = _for_rejudging(publisher.draft(), names, report)
    for run, group in groupby(sorted(held, key=_first_run), key=_first_run):
        build = partial(_draft_rejudged, ids=[e.id for e in group], run=run, options=options)
        try:
            done = publisher.publish(build, "curator")
        except _RUN_ERRORS as error:
            report.pending.append(pending(run, error))
        else:
            report.runs.append(replace(done, sha=publisher.sha))
    _push(publisher, report)
    publisher.repo.tidy()
    return report


def _for_rejudging(draft: Draft, names: Sequence[str], report: Report) -> Iterator[Held]:
    """Yield the entries that a judge may settle. One that the guard now refuses stays pending."""
    from hardwon.curation.reflect_draft import open_to_judge  # Curating a run needs none of it.

    for entry in [find_entry(draft, name) for name in names] or entries(draft.queue, draft.guard):
        if entry.kind == "workflow" or entry.reason in _FOR_PEOPLE or draft.view.find(entry.id):
            continue
        if is_reflected(entry) and not open_to_judge(draft, entry):
            warn(f"{entry.slug} came from a conversation, and waits for you. Run 'hardwon review'.")
            continue
        if refusals := draft.guard.check_text(find_entry(draft, entry.id).text):
            report.pending.append(pending(_first_run(entry), Refused(refusals)))
        else:
            yield entry


def _draft_rejudged(
    draft: Draft, ids: Sequence[str], run: str, options: CurateOptions
) -> RunReport:
    from hardwon.curation import reflect_draft

    report = RunReport(run)
    held = [entry for id in ids if (entry := draft.entry(id)) and entry.status == "held"]
    if not held:
        return report
    draft.require_clean("\n\n".join(with_triggers(e.text, e.triggers) for e in held))
    cases = [Case(e, at, _main_clash(draft, e), queued=True) for at, e in enumerate(held, 1)]
    opened = [reflect_draft.open_to_judge(draft, e) for e in held if is_reflected(e)]
    if len(cited := list(filter(None, opened))) < len(opened):
        raise Blocked("Its episodes are gone, so a person must decide on it.")
    cases = [reflect_draft.with_episodes(draft, case, cited) for case in cases]
    given = [options.host_rules(draft), *(entry.rules for entry in held)]
    given += reflect_draft.rules_for(draft, cited)
    rules = options.all_rules(draft, "\n\n".join(dict.fromkeys(filter(None, given))), run)
    for decision in judge_cases(draft, cases, rules, options.threshold_table(draft)):
        apply(draft, reflect_draft.with_failing_rule(decision, cited), report)
    archive_excess(draft, report)
    draft.subject = f"review: judge run {run} again: {report.summary()}"
    # Naming the run lets `undo` find what was accepted for it later.
    draft.record = Record("reviewed", held[0].runs[0]) if held[0].runs else Record()
    return report


def _main_clash(draft: Draft, entry: Held) -> str | None:
    """Return the id of the first note that an entry clashes with, an active one if there is any."""
    active = [note.id for note in draft.active(current_clashes(draft.note, entry))]
    return next(iter([*active, *entry.clashes]), None)


def _first_run(entry: Held) -> str:
    return next(iter(entry.runs), "")
