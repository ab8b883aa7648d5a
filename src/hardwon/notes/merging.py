"""Decide what is kept of a note that two sides changed."""

from hardwon.errors import FormatError
from hardwon.notes.note import MARKS, Note, parse_note, set_fields


def parsed(path: str, data: bytes | None) -> Note | None:
    try:
        return parse_note(path, data) if data else None
    except FormatError:
        return None


def surviving(path: str, old: bytes | None, our: bytes | None, their: bytes | None) -> bytes | None:
    """Return the file that is kept. A removal wins over an edit, and otherwise theirs does."""
    if our is None or their is None:
        return None
    was, ours, theirs = (parsed(path, data) for data in (old, our, their))
    kept, winner = (our, ours) if _rank(ours) > _rank(theirs) else (their, theirs)
    if was and ours and theirs:
        # A pin or a stop that either side set or lifted stays so.
        for mark in MARKS:
            before, *after = (getattr(note, mark) for note in (was, ours, theirs))
            if any(each != before for each in after) and getattr(winner, mark) == before:
                kept = set_fields(kept, {mark: None if before else "true"})
    return kept


def _rank(note: Note | None) -> tuple[bool, bool]:
    # Retired outranks the other ways out of use, from which a note can come back by itself.
    status = note.status if note else "active"
    return status == "retired", status != "active"
