"""Group failures into mistakes, rank them, and find the note that covers each."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from hardwon.evidence.recurrence import Recurrence
from hardwon.notes.matching import Call, keys_of
from hardwon.notes.note import Note
from hardwon.reflection.commands import main_program, split_command
from hardwon.reflection.episode import Episode
from hardwon.reflection.failures import AGAIN, EDIT
from hardwon.reflection.signatures import normalise

# In how many conversations a cause must come up. Checks and tools fail all day, so need more.
_REPEATED, _REPEATED_ROUTINE = 2, 3
# Most calls after a routine failure are the work itself, which had to be done anyway.
_ROUTINE_COST = 0.3
# No note about the project prevents a slip with a harness's tools, and a wrong guess is cheap.
_WEIGHTS = {"tool": 0.15, "file": 0.5}
_EXAMPLES = 5
_WORD = re.compile(r"[^\W\d][\w-]*\w")
# An error's own name: a code, a lint rule or a variable, such as E501, (errcheck) or DATABASE_URL.
_NAME = re.compile(r"\b[A-Z]+\d{3,}\b|\b[A-Z]+_[A-Z_]+\b|\([a-z]{6,}\)$|: [a-z]+(?:-[a-z]+){2,}$")
_FILLER = {"the", "to", "of", "in", "is", "an", "or", "for", "error", "fatal", "then", "same"}
# Each trigger with its note's name, by the trigger's kind and key.
_Stated = dict[tuple[str, str], list[tuple[str, str]]]


class Mistake(NamedTuple):
    """Failures with one cause, in several conversations.

    `error`, `command` and `fix` are of one typical failure, and `fix` is None if nothing was seen
    to work. `calls` and `seconds` are what all of them cost. `last_seen` is in seconds since the
    epoch. `note` is the slug of a note that covers the mistake. `episodes` has the episodes' ids.
    `recurrence` counts all that the note covers, before and after it. `Store.mistakes` sets that.
    """

    error: str
    command: str
    fix: str | None
    conversations: int
    failures: int
    calls: int
    seconds: int
    last_seen: int
    cause: str
    episodes: tuple[str, ...]
    note: str | None = None
    recurrence: Recurrence | None = None


def group_mistakes(episodes: Iterable[Episode]) -> list[Mistake]:
    """Return the mistakes that recur among any conversations' episodes, worst first, unscrubbed."""
    causes: dict[str, list[Episode]] = defaultdict(list)
    for episode in without_copies(episodes):
        if episode.signature:
            causes[episode.signature.cause].append(episode)
    repeated = [(cause, found) for cause, found in causes.items() if _is_repeated(found)]
    repeated.sort(key=lambda pair: (-_harm(pair[1]), pair[0]))
    return [_mistake(cause, found) for cause, found in repeated]


def covering_notes(
    mistakes: Sequence[Mistake],
    notes: Mapping[str, Note],
    failures: Iterable[Episode] = (),
    cited: Mapping[str, Sequence[str]] = {},
) -> dict[str, str]:
    """Return, by cause, the name of the note that best covers each mistake that has one.

    A note covers a mistake if one of its triggers is the mistake's, or if it was drawn from it:
    `cited` has those causes by note id. So does one that has the error's name or most of its
    words, or names both the program that failed and what the fix did differently.
    """
    words = {name: _words(note.text) for name, note in notes.items()} if mistakes else {}
    stated = _by_key(notes)
    drawn = {cause: name for name, note in notes.items() for cause in cited.get(note.id, ())}
    by_id, found = {each.id: each for each in failures}, {}
    for mistake in mistakes:
        examples = [by_id[id] for id in mistake.episodes[-_EXAMPLES:] if id in by_id]
        line, outputs = Call(error=mistake.error), [Call(error=each.text) for each in examples]
        if name := (
            _triggered(stated, "errors", [line])
            or drawn.get(mistake.cause)
            or _covering(mistake, words)
            or _triggered(stated, "errors", outputs)
            or _by_command(mistake, stated)
        ):
            found[mistake.cause] = name
    return found


def _by_key(notes: Mapping[str, Note]) -> _Stated:
    """Index the notes' errors, and the commands of those that have none."""
    stated: _Stated = defaultdict(list)
    for name, note in notes.items():
        kind = "errors" if note.errors else "commands"
        for trigger in getattr(note, kind):
            for key in keys_of(kind, trigger):
                stated[kind, key].append((trigger, name))
    return stated


def _triggered(stated: _Stated, kind: str, calls: Sequence[Call]) -> str | None:
    """Return the note with the longest trigger of a kind that matches most of the calls."""
    matching = (
        (len(trigger), name)
        for key in {key for call in calls for key in call.keys()}  # noqa: SIM118
        for trigger, name in stated.get((kind, key), ())
        if 2 * sum(call.matches(kind, trigger) for call in calls) > len(calls)
    )
    return max(matching, default=(0, None))[1]


def _by_command(mistake: Mistake, stated: _Stated) -> str | None:
    """Return a note about how to run the command, unless the fault lay in the code."""
    if not mistake.fix or mistake.fix.startswith(EDIT):
        return None
    return _triggered(stated, "commands", [Call(mistake.command)])


def without_copies(episodes: Iterable[Episode]) -> list[Episode]:
    """A fork repeats its origin's episodes, and is one conversation with it."""
    unique: dict[str, Episode] = {}
    origins: dict[str, str] = {}

    def origin(conversation: str) -> str:
        while conversation in origins:
            conversation = origins[conversation]
        return conversation

    for episode in episodes:
        known = unique.setdefault(episode.id, episode)
        if origin(episode.conversation) != origin(known.conversation):
            origins[origin(episode.conversation)] = origin(known.conversation)
        unique[episode.id] = max(known, episode, key=lambda each: (bool(each.fix), each.seconds))
    return [
        each._replace(context=each.context._replace(conversation=origin(each.conversation)))
        for each in unique.values()
    ]


def _category(failures: Sequence[Episode]) -> str:
    return min(each.signature.category for each in failures if each.signature)


def _is_repeated(failures: Sequence[Episode]) -> bool:
    category, is_fixed = _category(failures), any(each.fix for each in failures)
    if not is_fixed and category not in ("command", "file"):
        return False
    if len({each.conversation for each in failures}) >= _REPEATED_ROUTINE:
        return True
    if category == "tool" or (category == "file" and not is_fixed):
        return False
    return len({each.conversation for each in failures if not each.routine}) >= _REPEATED


def _harm(failures: Sequence[Episode]) -> float:
    """Add up what each conversation lost, so that one bad day does not outweigh many."""
    lost: dict[str, float] = defaultdict(float)
    for each in failures:
        lost[each.conversation] += _ROUTINE_COST if each.routine else each.calls + each.seconds / 60
    return _WEIGHTS.get(_category(failures), 1) * float(sum(cost**0.5 for cost in lost.values()))


def _mistake(cause: str, failures: Sequence[Episode]) -> Mistake:
    typical = _typical(failures)
    return Mistake(
        error=typical.signature.line if typical.signature else "",
        command=typical.command,
        fix=typical.fix or None,
        conversations=len({each.conversation for each in failures}),
        failures=len(failures),
        calls=sum(each.calls for each in failures),
        seconds=round(sum(each.seconds for each in failures)),
        last_seen=int(max(each.time for each in failures)),
        cause=cause,
        episodes=tuple(each.id for each in failures),
    )


def _typical(failures: Sequence[Episode]) -> Episode:
    """Prefer a failure whose fix says something, of a usual program, and short to read."""
    usual = Counter(name for name, _ in {(_name(each), each.conversation) for each in failures})
    is_routine = 2 * sum(each.routine for each in failures) > len(failures)
    return max(
        failures,
        key=lambda each: (
            bool(each.fix),
            each.routine == is_routine,
            not each.fix.startswith(EDIT) and not re.fullmatch(r"[\w ]+ again", each.fix),
            -(each.calls // 4),
            usual[_name(each)],
            -len(each.command + each.fix),
            each.id,
        ),
    )


def _name(failure: Episode) -> str:
    return main_program(failure.command)


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower())) - _FILLER


def _covering(mistake: Mistake, notes: Mapping[str, set[str]]) -> str | None:
    command = _words(mistake.command)
    error = _words(normalise(mistake.error))
    # What the error repeats of the command, such as a missing program's name, is its subject.
    subject = error & command
    names = _words(" ".join(_NAME.findall(mistake.error)))
    program = _words(main_program(mistake.command))
    fix = (mistake.fix or "").partition(f", then {AGAIN}")[0]
    is_command = not fix.startswith((AGAIN, EDIT))
    named = " ".join(word for step in split_command(fix) for word in step if "/" not in word)
    change = _words(" ".join([named, *re.findall(r"\b([A-Z_]{3,})=", fix)])) - command

    def fit(words: set[str]) -> float:
        quoted = len(error & words) / len(error) if len(error) >= 2 and subject <= words else 0
        names_fix = is_command and program and change and program <= words
        fixed = len(change & words) / len(change) if names_fix else 0
        is_named = bool(names) and names <= words
        return quoted * (quoted >= 0.8) + fixed * (fixed >= 0.6) + is_named

    telling = error | change | names
    near = (slug for slug, words in notes.items() if not telling.isdisjoint(words))
    best = max(near, key=lambda slug: fit(notes[slug]), default=None)
    return best if best is not None and fit(notes[best]) else None
