"""Tell by their words alone whether two notes say the same, or clash. No I/O."""

import re
from collections.abc import Iterable, Mapping

from hardwon.notes.note import Candidate, Note
from hardwon.search.keywords import STOP_WORDS
from hardwon.store.word_index import split

NEGATION = re.compile(r"(?i)\b(?:not|never|no|avoid|without|instead)\b|n['’]t\b|[不别勿]")
_NUMBER = re.compile(r"\d+(?:[.:]\d+)*")
_CLAUSE_END = re.compile(r"[,;:.!?](?:\s|$)|[，；：。！？]")
_NO_SUBJECT = STOP_WORDS | {"always", "never", "avoid", "without", "instead", "don", "doesn", "now"}
# Of the words that either of two notes has, the share that both must have. If they are for the
# same error or command, less is enough.
_ALIKE, _ALIKE_WITH_TRIGGER = 0.6, 0.3
_NEAR = 0.5


def is_alike(one: Note | Candidate, other: Note) -> bool:
    least = _ALIKE if _triggers(one).isdisjoint(_triggers(other)) else _ALIKE_WITH_TRIGGER
    first, second = (set(split(each.text)) - STOP_WORDS for each in (one, other))
    return _overlap(first, second, least)


def is_near(one: str, other: str) -> bool:
    """Return whether two texts share enough of their subject for a person to compare them."""
    return _overlap(subject(one), subject(other), _NEAR)


def _overlap(first: set[str], second: set[str], least: float) -> bool:
    return bool(first) and len(first & second) >= least * len(first | second)


def subject(text: str) -> set[str]:
    """Return the words of a text, but for its numbers and denials."""
    return set(split(_NUMBER.sub(" ", text))) - _NO_SUBJECT


def disagree(one: str, other: str) -> bool:
    """Return whether two texts about one thing give other numbers, or only one denies a part."""
    first, second = (set(_NUMBER.findall(text)) for text in (one, other))
    common = subject(one) & subject(other)
    return bool(first - second and second - first) or bool((_denied(one) ^ _denied(other)) & common)


def contradicts(one: Note, other: Note) -> bool:
    """Return whether a note has all of another's subject and little more, and disagrees with it."""
    ours, theirs = subject(one.text), subject(other.text)
    covers = not one.paths or set(one.paths) == set(other.paths)
    is_same = theirs <= ours and len(theirs) >= _ALIKE * len(ours)
    return covers and is_same and disagree(one.text, other.text)


def may_contradict(texts: Mapping[int, str], others: Iterable[str]) -> list[int]:
    """Quickly pick the texts with enough of another's words for `contradicts`, either way round."""
    # The words of an ASCII text are pieces of it, which is far quicker than to split it.
    held = {key: t.lower() if t.isascii() else subject(t) for key, t in texts.items()}
    found: set[int] = set()
    for words in map(subject, others):
        least = _ALIKE * len(words)
        found.update(key for key, own in held.items() if sum(map(own.__contains__, words)) >= least)
    return sorted(found)


def _denied(text: str) -> set[str]:
    rests = (rest for clause in _CLAUSE_END.split(text) for rest in NEGATION.split(clause)[1:])
    return subject(" ".join(rests))


def _triggers(note: Note | Candidate) -> set[str]:
    return {text.lower() for text in (*note.commands, *note.errors)}
