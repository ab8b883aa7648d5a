"""Write a decision on a note into a draft. `curate`, `rejudge` and `accept` all call `apply`."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import reduce

from hardwon.curation.decide import Case, Decision, Neighbour
from hardwon.curation.draft import Draft
from hardwon.curation.held import active_successors
from hardwon.curation.repeated_triggers import gain, may_gain
from hardwon.curation.report import Item, RunReport
from hardwon.errors import Refused
from hardwon.evidence.experiment import goes_without
from hardwon.notes.layout import learning_id
from hardwon.notes.note import Note, new_note, render_note, with_work
from hardwon.notes.triggers import NO_TRIGGERS, Triggers, trigger_faults
from hardwon.notes.work import parse_work
from hardwon.store.ledger import USES, curated_record, share_of
from hardwon.store.review_queue import Held, evidence_path, render_json
from hardwon.store.trailers import Record


def apply(draft: Draft, decision: Decision, report: RunReport) -> None:
    """Carry out one decision, and add what it did to the report."""
    case, note = decision.case, None
    replaced = draft.in_use(old.id for old in decision.replaces)
    if case.queued:
        draft.drop_entry(case.entry.id)
    match decision.action:
        case "accept":
            note = _accept(draft, decision, replaced, report)
        case "count" | "revive":
            _count_repeat(draft, decision, report)
            _keep_new_triggers(draft, decision, report)
            note = draft.note(decision.about[0].id) if replaced else None
        case "restore":
            if (note := draft.note(case.entry.id)) and note.status != "active":
                note = reinstate(draft, note)
        case "hold" | "refuse":
            _keep_out(draft, decision, report)
        case "join":
            _join(draft, decision, report)
    if note and not note.waits:  # One that waits replaces nothing until its work is merged.
        supersede(draft, replaced, note)
        report.superseded += [Item(n.id, n.slug, case.position, other=note.slug) for n in replaced]
    if decision.action in ("accept", "hold"):
        _record_rivals(draft, case.entry.id, decision.rivals)


def _accept(draft: Draft, decision: Decision, replaced: list[Note], report: RunReport) -> Note:
    """Add the note to main. It takes over the runs of any unjudged entries that say the same."""
    entry = decision.case.entry
    waiting = [held for other in decision.about if (held := draft.entry(other.id))]
    for held in waiting:
        draft.drop_entry(held.id)
    # A correction applies where the note that it replaces did, unless it says otherwise.
    inherited = reduce(Triggers.plus, (old.triggers for old in replaced), NO_TRIGGERS)
    if not all(old.paths for old in replaced):
        inherited = inherited._replace(paths=())
    note = new_note(
        f"{entry.slug}.md",
        entry.text,
        id=entry.id,
        kind=entry.kind,
        runs=runs_of(*waiting, entry)[:16],
        sha=entry.seed,
        untrusted=entry.untrusted,
        supersedes=_with_inherited(replaced, waits=bool(entry.work)),
        triggers=entry.triggers if entry.triggers.texts else inherited,
    )
    if entry.work:
        note = with_work(note._replace(status="pending"), parse_work(entry.work).for_note().lines())
    note = draft.add(note)
    if entry.from_base:
        draft.write({note.path: render_note(note, from_base=True)})
    draft.log("accepted", note.id, " ".join(f"{k}={p:.3g}" for k, p in decision.answers.items()))
    if decision.doubt:
        draft.log("doubted", note.id, decision.doubt)
    position = decision.case.position
    item = Item(note.id, note.slug, position, decision.doubt, None, note.text, note.branch or None)
    report.accepted.append(item)
    for held in waiting:  # No judge has seen their triggers.
        _keep_new_triggers(draft, Decision(Case(held), "count", about=[Neighbour.of(note)]), report)
    if entry.evidence:
        evidence = {"evidence": entry.evidence, "shared": entry.shared}
        draft.put_review(evidence_path(note.id), render_json(evidence))
    return note


def _with_inherited(replaced: list[Note], *, waits: bool) -> list[str]:
    """List the ids of the replaced notes, and of those that waiting ones only stood in for."""
    behind = (id for old in replaced if waits and old.waits for id in old.supersedes)
    return list(dict.fromkeys([*(old.id for old in replaced), *behind]))


def _keep_out(draft: Draft, decision: Decision, report: RunReport) -> None:
    """Put the note in the review queue, as held or as rejected."""
    is_held = decision.action == "hold"
    entry = decision.case.entry._replace(
        status="held" if is_held else "rejected",
        reason=decision.reason or "",
        answers=decision.answers,
        # A held note keeps its rules for `rejudge`. A refusal lasts while the rules are the same.
        rules=decision.case.entry.rules if is_held else decision.rules_digest,
        clashes=[other.id for other in decision.about],
    )
    if decision.reason != "rejected_before":
        draft.put_entry(entry)
    draft.log("held" if is_held else "refused", entry.id, entry.reason)
    other = decision.about[0].slug if decision.about else None
    items = report.held if is_held else report.refused
    items.append(Item(entry.id, entry.slug, decision.case.position, decision.reason, other))


def _keep_new_triggers(draft: Draft, decision: Decision, report: RunReport) -> None:
    """Give a note the triggers that a repeat of it brings, or hold them for a person."""
    entry, position = decision.case.entry, decision.case.position
    note = draft.note(decision.about[0].id) if entry.triggers.texts else None
    if note is None or not (new := entry.triggers.minus(note.triggers)).texts:
        return
    verdict = decision.new_triggers
    if verdict == "accept" or (verdict == "pass" and may_gain(note, new)):
        gain(draft, note, new)
    elif verdict == "refuse":
        draft.log("refused", "-", "bad_triggers")
        report.refused.append(Item(None, note.slug, position, "bad_triggers"))
    else:
        # With the note's own text, accepting it adds to that note.
        id = learning_id(entry.id, "\n".join(new.lines()))
        case = Case(entry._replace(id=id, text=note.text).with_triggers(new), position)
        _keep_out(draft, Decision(case, "hold", "new_triggers"), report)


def _join(draft: Draft, decision: Decision, report: RunReport) -> None:
    first = draft.entry(decision.about[0].id)
    assert first
    joined = first.triggers.plus(decision.case.entry.triggers)
    if any(trigger_faults(joined)) or decision.new_triggers == "refuse":
        if joined != first.triggers:
            report.refused.append(Item(None, first.slug, decision.case.position, "bad_triggers"))
    else:
        first = first.with_triggers(joined)
    draft.put_entry(first._replace(runs=runs_of(first, decision.case.entry)))
    draft.log("held", first.id, first.reason)
    report.held.append(Item(first.id, first.slug, decision.case.position, first.reason))


def runs_of(*entries: Held) -> list[str]:
    return list(dict.fromkeys(run for entry in entries for run in entry.runs))


def _count_repeat(draft: Draft, decision: Decision, report: RunReport) -> None:
    """Report that a note was said again. It is an echo if a run that said it had been given it."""
    case, repeated, revived = decision.case, decision.about[0], decision.action == "revive"
    if revived and (archived := draft.note(repeated.id)):
        draft.bring_back(archived)
    if case.queued:
        echo = _count_curated_runs(draft, case.entry.runs, repeated.id, revived=revived)
    else:
        # The run that is being curated is counted from its report, once all its notes are in.
        assert draft.record
        echo = not revived and _was_given(draft, draft.record, repeated.id)
    position = None if case.queued else case.position
    reason = "echo" if echo else decision.reason
    report.duplicates.append(Item(repeated.id, repeated.slug, position, reason))


def _count_curated_runs(draft: Draft, runs: Iterable[str], id: str, *, revived: bool) -> bool:
    """Count the curated runs whose held note repeats a note. Return whether any was given it.

    As at curation, a run counts once for a note, and not for one of its own.
    """
    echoes = []
    for run in runs:
        if (sha := draft.view.curated_in(run)) is None:
            continue
        record = curated_record(draft.repo.objects, sha, run)
        if record.seed and not draft.view.has_commit(draft.repo.current(record.seed)):
            record = record._replace(seed=None)
        echoes.append(echo := not revived and _was_given(draft, record, id))
        if not _is_counted(draft, run, id):
            with draft.on_behalf_of(run):
                draft.log("used" if echo else "relearned", id)
    return any(echoes)


def _is_counted(draft: Draft, run: str, id: str) -> bool:
    verbs = {e.verb for e in draft.view.ledger.events_of_run(run) if e.subject in (id, "-")}
    verbs.update(event.verb for event in draft.reviewed.get(run, ()) if event.subject == id)
    note = draft.note(id)
    return not verbs.isdisjoint([*USES, "undone"]) or bool(note and run in note.runs)


def _was_given(draft: Draft, record: Record, id: str) -> bool:
    """Return whether the run could read the note: in its section, its copy or through `recall`."""
    if id in record.given or id in record.recalled:
        return True
    if record.seed is None or id in record.held_back:
        return False
    seed = draft.repo.view(record.seed)
    if goes_without(seed, str(record.run), id, share_of(record)):
        return False
    return bool(seed.active_rows_with_id(id))


def _record_rivals(draft: Draft, id: str, rivals: Mapping[str, float]) -> None:
    """Record a clash between a new note and each held note that it contradicts."""
    for rival, answer in rivals.items():
        for one, other in ((id, rival), (rival, id)):
            if (entry := draft.entry(one)) and entry.status == "held":
                said = {"contradicts": max(answer, entry.answers.get("contradicts", 0))}
                clashes = list(dict.fromkeys([*entry.clashes, other]))
                with suppress(Refused):  # It cannot be accepted as it stands either.
                    draft.put_entry(
                        entry._replace(clashes=clashes, answers={**entry.answers, **said})
                    )


def reinstate(draft: Draft, note: Note) -> Note:
    """Make a note active again, in place of the notes that had taken its place."""
    restored = draft.bring_back(note)
    supersede(draft, rivals_of(draft, note), restored)
    return restored


def rivals_of(draft: Draft, note: Note) -> list[Note]:
    """Return the active notes that took a note's place, or that it had replaced."""
    replaced = draft.view.superseded_by(note.id)
    ids = [*filter(None, [note.superseded_by]), *note.supersedes, *(old.id for old in replaced)]
    found = draft.active(dict.fromkeys([*ids, *active_successors(draft.note, ids)]))
    return [other for other in found if other.id != note.id]


def supersede(draft: Draft, others: Iterable[Note], by: Note) -> None:
    """Mark the other notes as superseded by this one, and tell the person how to swap back."""
    for other in (other for other in others if other.id != by.id):
        for old in draft.in_use([other.id]):
            draft.take_out(old, "superseded", by=by.id)
        draft.notices.append(
            f"{other.slug} is superseded by {by.slug}. 'hardwon restore {other.slug}' swaps them."
        )
