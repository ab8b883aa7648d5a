"""Compare the notes that two sides of a merge each learned without seeing the other's."""

from hardwon.curation.decide import Case, Decision, compare, pair_questions
from hardwon.curation.draft import Draft
from hardwon.curation.examiner import Examiner
from hardwon.curation.shortlist import nearest_in
from hardwon.curation.standards import Standards
from hardwon.notes.candidate import Candidate
from hardwon.notes.layout import CAPS
from hardwon.notes.note import Note
from hardwon.recall.frame import excerpt
from hardwon.store.record import Record
from hardwon.store.view import IDLE, LIVE, View, mark_of, text_digest


def compare_sides(draft: Draft, examiner: Examiner, ours: str, theirs: str) -> bool:
    """Ours give way, since others may already have started from theirs.

    Return whether there were any pairs, which only a judge can tell apart beyond their text.
    """
    repo = draft.repo
    base = repo.objects.merge_base(ours, theirs)
    our, their, old = repo.view(ours), repo.view(theirs), repo.view(base) if base else None
    our_new, their_new = _new(draft, our, their, old), _new(draft, their, our, old)
    # What was taken out on our side must not come back from theirs either.
    taken_out = {text_digest(n.text): n.id for n in our_new.values() if n.status == "retired"}
    for row, note in list(their_new.items()):
        if note.status == "active" and (id := taken_out.get(text_digest(note.text))):
            draft.suspend(their_new.pop(row), "retired", [id])
    mask = bytes(row in their_new for row in range(len(their.mask)))
    by_id = {note.id: note for note in their_new.values()}
    notes = [note for note in our_new.values() if note.status == "active" and their_new]
    cuts = Standards().cuts(draft)
    for start in range(0, len(notes), CAPS.per_run):
        batch = notes[start : start + CAPS.per_run]
        cases = [_case(draft, note, mask) for note in batch]
        answers = examiner.answers(pair_questions(cases))
        for note, case in zip(batch, cases, strict=True):
            _settle(draft, note, compare(case, answers, cuts), by_id)
    return bool(notes)


def compare_again(draft: Draft, examiner: Examiner, merge: str) -> None:
    """Put a merge that was made with no judge before one."""
    if draft.view.has_commit(merge := draft.repo.current(merge)):
        compare_sides(draft, examiner, *draft.repo.objects.commit(merge).parents[:2])
    if draft.events:
        draft.subject, draft.record = "sync: judge an earlier merge", examiner.signed(Record())


def _new(draft: Draft, side: View, other: View, base: View | None) -> dict[int, Note]:
    """By row, the active and retired notes that only this side has, if unchanged since."""
    known = [view.mask for view in (other, base) if view]
    rows = [r for r in side.rows(LIVE, IDLE) if not any(mark_of(mask, r) for mask in known)]
    stored = side.stored(rows)
    return {
        row: note
        for row, note in zip(rows, side.notes(rows), strict=True)
        if note.status in ("active", "retired")
        and draft.read(note.path) == stored[row].data
        and not draft.guard.holds_secret(note.text)
    }


def _case(draft: Draft, note: Note, mask: bytes) -> Case:
    text = excerpt(note.text or note.description, note.description, CAPS.text)
    others = [other for other in nearest_in(draft, note.text, mask) if other.id != note.id]
    return Case(0, note.id, note.slug, Candidate("", note.kind or "lesson", text), others)


def _settle(draft: Draft, note: Note, decision: Decision, theirs: dict[str, Note]) -> None:
    whole = decision.case.candidate.text == note.text
    if decision.action == "count" and (whole or decision.about[0].same):
        draft.take_out(note, "superseded", by=decision.about[0].id)
    elif decision.action in ("count", "hold"):
        reason = "replaces_long_note" if decision.action == "count" else str(decision.reason)
        draft.suspend(note, reason, [other.id for other in decision.about])
    for other in decision.replaces:
        draft.take_out(theirs[other.id], "superseded", by=note.id)
