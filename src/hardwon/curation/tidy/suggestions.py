"""Build suggestions, and refuse any merge that would lose a trigger or a detail. No I/O."""

import hashlib
import re
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from hardwon.notes.mentions import mentions
from hardwon.notes.note import Note, full_text, with_lists, words_of
from hardwon.notes.triggers import NO_TRIGGERS, Triggers, trigger_faults

# What no paraphrase can stand for: code, a flag, a number, a path, an identifier.
_DETAIL = re.compile(
    r"`([^`\n]+)`|((?<![\w-])--?[A-Za-z][\w-]*|\d+(?:[.:]\d+)*"
    r"|(?<!\w)[A-Za-z]\w*+(?:[./]\w[\w-]*+)+|(?<!\w)[A-Za-z0-9]*+_\w+)",
    re.ASCII,
)
_NOT_DETAILS = {"e.g", "i.e", "and/or"}
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n\s*\n")


class Suggestion(NamedTuple):
    """One change that `tidy` proposes."""

    id: str
    """A digest of the change and of its notes as they were, so it is void once one changes."""
    action: str
    """`merge`, `replace` or `fix` keep the first note, and supersede the rest. `retire` takes the
    note out of use. With `choose`, nothing happens unless one of the `choices` is accepted."""
    reason: str
    """`duplicate`, `overlaps`, `outdated`, `contradicts`, `alike`, or one of `Stale`'s."""
    why: str
    notes: Sequence[Note]
    text: str | None = None
    """The new text of the note that is kept, if that changes."""
    triggers: Triggers = NO_TRIGGERS
    """The triggers that the kept note will have."""
    choices: Sequence["Suggestion"] = ()


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def key_of(notes: Sequence[Note]) -> str:
    """Name some notes as they read now, in any order."""
    return digest(*sorted(map(words_of, notes)))


def is_marked(note: Note) -> bool:
    return note.pinned or note.stop


def change(
    action: str,
    reason: str,
    why: str,
    notes: Sequence[Note],
    text: str | None = None,
    triggers: Triggers | None = None,
) -> Suggestion | None:
    """Return a suggestion, or None if it would touch a note that is pinned or a `stop`."""
    first = notes[0]
    triggers = first.triggers if triggers is None else triggers
    text = None if text == first.text else text
    stays = action != "retire" and text is None and triggers == first.triggers
    if any(map(is_marked, notes[1:] if stays else notes)):
        return None
    id = digest(action, first.id, key_of(notes), text, triggers)
    return Suggestion(id, action, reason, why, notes, text, triggers)


def choose(reason: str, why: str, notes: Sequence[Note], *choices: Suggestion | None) -> Suggestion:
    id, offered = digest("choose", key_of(notes)), list(filter(None, choices))
    return Suggestion(id, "choose", reason, why, notes, choices=offered)


def merge(
    reason: str, why: str, notes: Sequence[Note], text: str | None = None
) -> Suggestion | None:
    """Merge notes into the first. Return None if a detail, a trigger or a scope would be lost."""
    first, whole = notes[0], text or full_text(notes[0])
    others = [note for note in notes if full_text(note) != whole]
    if any(lost_details(full_text(note), whole) for note in others):
        return None
    # Paths limit what a note claims, so only the same claim can cover the files of both.
    if len({frozenset(note.paths) if others else bool(note.paths) for note in notes}) > 1:
        return None
    reach = reduce(Triggers.plus, map(_reach, notes))
    listed = any(note.triggers.texts for note in notes)
    triggers = reach if listed else NO_TRIGGERS
    if (triggers.paths and not first.paths) or any(trigger_faults(triggers)):
        return None
    merged = first._replace(text=text, description="") if text else first
    if reach.minus(_reach(with_lists(merged, triggers))).texts:
        return None
    return change("merge", reason, why, notes, text, triggers)


def replace(reason: str, why: str, kept: Note, dropped: Note) -> Suggestion | None:
    """Keep one note in place of another, and show it at the other's commands and errors too."""
    gained = dropped.triggers._replace(paths=()).minus(kept.triggers)
    joined = _reach(kept)._replace(paths=kept.paths).plus(gained)
    takes_them = gained.texts and not is_marked(kept) and not any(trigger_faults(joined))
    return change("replace", reason, why, [kept, dropped], None, joined if takes_them else None)


def either(reason: str, why: str, notes: Sequence[Note], *more: Suggestion | None) -> Suggestion:
    """Leave it to a person which of two notes stays."""
    orders = (notes, notes[::-1])
    keeps = (replace(reason, f"Keep only {one.slug}.", one, other) for one, other in orders)
    return choose(reason, why, notes, *keeps, *more)


def joined(reason: str, notes: Sequence[Note]) -> Suggestion | None:
    """Merge two notes word for word: the first, then what the second has beside it."""
    first, second = map(full_text, notes)
    known = sentences(first)
    parts = (part for part in second.split("\n\n") if not sentences(part) <= known)
    return merge(reason, "Join them, word for word.", notes, "\n\n".join([first, *parts]))


def sentences(text: str) -> set[str]:
    """Return a text's sentences, without their spacing, first capital or full stop."""
    found = (" ".join(each.split()).removesuffix(".") for each in _SENTENCE_END.split(text))
    return {each[0].lower() + each[1:] for each in found if each}


def details(text: str) -> set[str]:
    return {code or plain for code, plain in _DETAIL.findall(text)} - _NOT_DETAILS


def lost_details(text: str, merged: str) -> list[str]:
    """List the details of a text that another lacks. 30 is not found in 300, or in 30.5."""
    return [
        each
        for each in sorted(details(text) - details(merged))
        if not re.search(rf"(?<!\w)(?<!\d\.){re.escape(each)}(?!\w|\.\d)", merged, re.ASCII)
    ]


def _reach(note: Note) -> Triggers:
    """Return what brings a note up: its lists or, if it has none, what its words name."""
    return note.triggers if note.triggers.texts else mentions(note)
