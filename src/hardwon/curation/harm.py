"""Take a note out of use once holding it back has shown that it hurts."""

from hardwon.curation.draft import Draft
from hardwon.evidence.experiment import exempt, shown_to_hurt
from hardwon.guard.masking import masked
from hardwon.notes.note import Note
from hardwon.store.record import Record
from hardwon.store.tallies import share_of


def with_exemptions(draft: Draft, record: Record) -> Record:
    """Name the notes that the run had whatever their coin said, so that they are not counted."""
    if not share_of(record) or record.seed is None:
        return record._replace(holdback=())
    ids = sorted(exempt(draft.repo.view(record.seed), record.given))
    return record._replace(holdback=[record.holdback[0], *(["except", *ids] if ids else [])])


def suspend_harmful(
    draft: Draft,
    record: Record,
    outcome: str | None,
    earlier: str | None = None,
    n: int | None = None,
) -> list[Note]:
    """Suspend the notes that one run's outcome completes the case against."""
    found = shown_to_hurt(draft.view.db, record, outcome, earlier, n)
    return [send_to_review(draft, note, "hurts") for note in draft.active(found)]


def send_to_review(draft: Draft, note: Note, reason: str) -> Note:
    # A secret that has become known since it was written must not keep a bad note in use.
    shown = masked(note, draft.guard)
    draft.suspend(shown._replace(path=note.path), reason)
    return shown
