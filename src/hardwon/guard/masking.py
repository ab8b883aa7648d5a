"""Notes as they may be shown."""

from hardwon.guard.guard import Guard
from hardwon.notes.note import Note, words_of


def masked(note: Note, guard: Guard) -> Note:
    """The note without any secret that has become known since it was written."""
    if not guard.holds_secret(words_of(note)):
        return note
    keys = ("path", "slug", "name", "description", "text")
    return note._replace(**{key: guard.scrub(getattr(note, key)) for key in keys})  # type: ignore[arg-type]
