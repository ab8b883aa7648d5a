"""Check a writer's notes against the conversations that they cite, before any judge sees them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse
from typing import NamedTuple

from hardwon.guard.content import copies_read
from hardwon.guard.guard import Guard
from hardwon.harnesses.transcripts.events import Event
from hardwon.notes.matching import Call
from hardwon.notes.note import NOTE_KINDS, Candidate
from hardwon.notes.triggers import MAX_TRIGGERS, Triggers, make_triggers, trigger_faults
from hardwon.reflection.language import is_english
from hardwon.reflection.ledger import Cited, Excerpt
from hardwon.reflection.names import Names
from hardwon.reflection.orders import FirstMentions, orders_in
from hardwon.reflection.plan import Batch
from hardwon.reflection.writer import Written

# A person's own instructions: a local or override file, or one in a hidden folder of their home.
_PRIVATE_FILE = re.compile(r"\.(?:local|override)\.md\b|/\.\w+/(?:agent/)?[A-Z]+\.md\b")
_EXCERPT_LINE = re.compile(r"^(?:person|agent|call|output): ", re.M)
_FILE_TYPE = re.compile(r"(?:\*\*/)?\*[\w.{},-]+")
_COPIED = 160
# Fewer calls than this say nothing of how often a trigger would fire, and more add nothing.
_MIN_CALLS, _MAX_CALLS = 10, 1000
_MAX_OUTPUT = 2000


class Rules(NamedTuple):
    """The texts of the rules that the project has committed, and of those that it has not."""

    shared: Sequence[str]
    private: Sequence[str]


class Checked(NamedTuple):
    """The notes for the judge, and each other note's position with the reason for dropping it."""

    notes: list[Cited]
    dropped: list[tuple[int, str]]


def check_notes(
    written: Sequence[Written], batch: Batch, run: str, guard: Guard, rules: Rules
) -> Checked:
    """Drop what may not be written down, prune triggers, and mark what a person must look at."""
    excerpts = {each.id: each for each in batch.excerpts}
    checked = Checked([], [])
    for position, note in enumerate(written, 1):
        cited = [excerpts[id] for id in dict.fromkeys(note.episodes) if id in excerpts]
        triggers = _shown_in(make_triggers(note.paths, note.commands, note.errors), cited)
        candidate = Candidate(f"writer-{position}", note.kind, note.text, **triggers._asdict())
        if note.kind not in NOTE_KINDS:
            checked.dropped.append((position, "invalid"))
        elif not cited:
            checked.dropped.append((position, "uncited"))
        elif refusals := guard.check_candidates([candidate]):
            checked.dropped.append((position, refusals[0].reason))
        elif all(note.text != earlier.text for earlier in checked.notes):
            own = run, batch.source, position, note.kind, note.text
            checked.notes.append(Cited(*own, triggers, cited))
    history = _History(checked.notes, batch, rules)
    notes = []
    for each in checked.notes:
        if history.copies_private_rule(each):
            checked.dropped.append((each.position, "private_rule"))
        else:
            notes.append(each._replace(triggers=history.narrow(each), hold=history.doubt(each)))
    return checked._replace(notes=notes)


def _shown_in(triggers: Triggers, cited: Iterable[Excerpt]) -> Triggers:
    """Keep the well-formed triggers that would have fired in one of the cited episodes.

    A glob that names only a type of file is kept only if the note has no sharper trigger.
    """
    calls = [call for excerpt in cited for call in _calls_in(excerpt.text)]

    def kept(kind: str, texts: Sequence[str]) -> tuple[str, ...]:
        sound = (t for t in texts if not any(trigger_faults(make_triggers(**{kind: t}))))
        shown = [text for text in sound if any(call.matches(kind, text) for call in calls)]
        # A glob with no name in it is about every file.
        return tuple(text for text in shown if re.search(r"\w", text))[:MAX_TRIGGERS]

    found = Triggers(*map(kept, Triggers._fields, triggers))
    if found.errors or found.commands:
        # Such a glob would bring the note to everyone who opens a source file.
        return found._replace(paths=tuple(filterfalse(_FILE_TYPE.fullmatch, found.paths)))
    return found


def _calls_in(excerpt: str) -> Iterator[Call]:
    lines = [line.partition(": ") for line in excerpt.splitlines()]
    for source, _, text in lines:
        if source == "call":
            command = re.sub(r"^\([a-z ]+\) ", "", text)
            yield Call(command, command.split()[1:])
        else:
            # People and agents name commands and files in their own words too.
            yield Call(paths=re.findall(r"[\w./@-]*[./]\w+", text))
            yield from map(Call, re.findall(r"`([^`]+)`", text))
    yield Call(error="\n".join(text for source, _, text in lines if source in ("output", "person")))


class _History:
    """What a batch's whole conversations say about some notes. It reads them once."""

    def __init__(self, notes: Sequence[Cited], batch: Batch, rules: Rules) -> None:
        self._notes = notes
        self._rules = rules
        self._names = Names(map(_words_of, notes), "\n".join(rules.shared))
        self._fired: Counter[tuple[str, str]] = Counter()
        self._calls = 0
        self._copied: set[int] = set()
        self._mentions: dict[str, FirstMentions] = {}
        words: dict[str, set[str]] = defaultdict(set)
        for note in notes:
            for excerpt in note.episodes:
                words[excerpt.conversation].update(*orders_in(note.text))
        for key, transcripts in batch.transcripts.items() if notes else ():
            with suppress(OSError):  # It has just been deleted, and its notes are then held.
                mentions = FirstMentions(words[key])
                for transcript in transcripts:
                    self._read(transcript.events(), mentions)
                for transcript in transcripts:
                    mentions.take_inputs(transcript.inputs())
                self._mentions[key] = mentions

    def copies_private_rule(self, note: Cited) -> bool:
        return note.position in self._copied or copies_read(_words_of(note), self._rules.private)

    def narrow(self, note: Cited) -> Triggers:
        """Return a note's triggers, without those that would fire on most calls."""

        def is_narrow(kind: str, text: str) -> bool:
            return self._calls < _MIN_CALLS or 2 * self._fired[kind, text] <= self._calls

        lists = zip(Triggers._fields, note.triggers, strict=True)
        return Triggers(*(tuple(t for t in texts if is_narrow(kind, t)) for kind, texts in lists))

    def doubt(self, note: Cited) -> str:
        """Return the reason to hold a note whatever the judge says, or ""."""
        keys = {excerpt.conversation for excerpt in note.episodes}
        if not keys <= self._mentions.keys():
            return "transcript_gone"
        for order in orders_in(note.text):
            answers = {self._mentions[key].is_own(order) for key in keys}
            if False in answers or True not in answers:
                return "outside_order"
        if self._names.are_in(_words_of(note)):
            return "names_someone"
        if _copies(note):
            return "copies_episode"
        return "" if is_english(note.text) else "not_english"

    def _read(self, events: Iterable[Event], mentions: FirstMentions) -> None:
        calls: dict[str, Event] = {}
        for event in events:
            mentions.take(event)
            self._names.take(event)
            if event.kind == "call":
                calls[event.id] = event
            elif event.kind == "result" and (call := calls.pop(event.id, None)):
                self._count(call, event)
                if _PRIVATE_FILE.search(call.text):
                    copies = (n for n in self._notes if copies_read(_words_of(n), event.text))
                    self._copied.update(note.position for note in copies)

    def _count(self, call: Event, result: Event) -> None:
        triggers = {
            (kind, text)
            for note in self._notes
            for kind, texts in note.triggers.stated().items()
            for text in texts
        }
        if not triggers or self._calls >= _MAX_CALLS:
            return
        self._calls += 1
        error = result.text[:_MAX_OUTPUT] if result.failed else ""
        path = call.text.removeprefix(f"{call.context.folder}/")
        made = Call(call.text, error=error) if call.action == "shell" else Call("", [path], error)
        self._fired.update(each for each in triggers if made.matches(*each))


def _words_of(note: Cited) -> str:
    return "\n".join((note.text, *note.triggers.texts))


def _copies(note: Cited) -> bool:
    """Whether a note is a piece of its episodes, and not a lesson drawn from them."""
    text = " ".join(note.text.split())
    pages = [" ".join(_EXCERPT_LINE.sub("", each.text).split()) for each in note.episodes]
    windows = (text[at : at + _COPIED] for at in range(len(text) - _COPIED + 1))
    return bool(_EXCERPT_LINE.search(note.text)) or any(w in p for w in windows for p in pages)
