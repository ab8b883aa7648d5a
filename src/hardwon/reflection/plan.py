"""Work out what a pass of reflection would send, and where. Nothing is sent or written."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from hardwon.git.working_copy import WorkingCopy
from hardwon.guard.guard import Guard
from hardwon.harnesses.registry import get_profile
from hardwon.harnesses.transcripts.events import Event
from hardwon.harnesses.transcripts.reader import Transcript
from hardwon.harnesses.transcripts.search import Found
from hardwon.notes.work import UNNAMED
from hardwon.progress import tracked
from hardwon.reflection.batches import Unread, cause_of, pack
from hardwon.reflection.episode import Episode
from hardwon.reflection.episodes import find_episodes
from hardwon.reflection.ledger import Excerpt, Ledger, Source, key_of
from hardwon.reflection.scrubbing import Private, private_values, scrubbed, shortened


class Progress(NamedTuple):
    """The transcripts and episodes that the ledger gains once their batch is done."""

    files: dict[str, tuple[int, str]]
    episodes: set[str]


@dataclass(frozen=True)
class Batch:
    """The episodes that one call takes to the writer. A second takes its notes to the judge."""

    source: Source
    excerpts: Sequence[Excerpt]
    progress: Progress = field(repr=False)
    private: Private = field(repr=False)
    transcripts: Mapping[str, Sequence[Transcript]] = field(repr=False)

    @property
    def conversations(self) -> int:
        return len({each.conversation for each in self.excerpts})

    @property
    def characters(self) -> int:
        return sum(len(each.text) for each in self.excerpts)


@dataclass(frozen=True)
class ReflectionPlan:
    """What a pass would send.

    `conversations` counts those with something new, and `characters` their text. `left_out` counts,
    by source, those that the caller did not want sent. `waiting` has the source of each batch that
    an earlier pass left with only the judge to ask. `skipped` has the files that cannot be read.
    """

    batches: Sequence[Batch]
    waiting: Sequence[Source]
    conversations: int
    characters: int
    left_out: Mapping[Source, int]
    skipped: Sequence[tuple[Path, str]]
    idle: Progress = field(repr=False)
    failures: Mapping[str, Mapping[str, str]] = field(repr=False)

    @property
    def calls(self) -> int:
        """The most calls that it takes. A batch that yields no note needs no judge."""
        return 2 * len(self.batches) + len(self.waiting)

    @property
    def sources(self) -> list[Source]:
        """The sources that it has anything to send for."""
        return list(dict.fromkeys([*(batch.source for batch in self.batches), *self.waiting]))

    def only(self, wanted: Callable[[Source], bool]) -> "ReflectionPlan":
        """Return the part of the plan that is about some sources."""
        batches = [batch for batch in self.batches if wanted(batch.source)]
        return replace(self, batches=batches, waiting=list(filter(wanted, self.waiting)))


class _Edit(NamedTuple):
    """When an agent edited a file, and in which folder it then worked."""

    time: float
    folder: str
    file: str


@dataclass
class _Conversation:
    """A conversation's transcripts, its subagents' included, and what was found in them."""

    key: str
    id: str
    harness: str
    transcripts: list[Transcript] = field(default_factory=list)
    files: dict[str, tuple[int, str]] = field(default_factory=dict)
    providers: set[str] = field(default_factory=set)
    episodes: dict[str, Episode] = field(default_factory=dict)
    edits: list[_Edit] = field(default_factory=list)
    characters: int = 0
    model: str = ""

    def events(self) -> Iterator[Event]:
        for transcript in self.transcripts:
            yield from transcript.events()


def make_plan(
    found: Found,
    ledger: Ledger,
    guard_for: Callable[[Private], Guard],
    origins: Mapping[str, str],
    wanted: Callable[[Source], bool],
    since: Mapping[str, float],
) -> ReflectionPlan:
    """Plan a pass over the transcripts that have changed. The ledger gains their failures."""
    skipped = list(found.skipped)
    conversations = _read_changed(found.transcripts, ledger, since, skipped)
    groups: dict[Source, list[_Conversation]] = defaultdict(list)
    for each in conversations:
        _keep_new(each, ledger)
        providers = " and ".join(sorted(each.providers))
        model = "" if get_profile(each.harness).provider else each.model
        groups[Source(each.harness, providers, origins.get(each.id, ""), model)].append(each)
    causes = {name: ledger.cause(name) for name in ledger.failures if name}
    batches, left_out, idle = [], {}, []
    for source, group in groups.items():
        if not wanted(source):
            idle += [each for each in group if not each.episodes]
            left_out[source] = sum(bool(each.episodes) for each in group)
            continue
        owners = {id: each for each in group for id in each.episodes}
        unread = [
            Unread([*c.episodes.values()], c.characters, ledger.sent.get(c.key, 0)) for c in group
        ]
        busy: set[str] = set()
        for episodes in pack(unread, causes):
            own = {owners[each.id].key: owners[each.id] for each in episodes}
            busy.update(own)
            try:
                batches.append(_batch(source, episodes, [*own.values()], ledger, guard_for))
            except OSError as error:  # Harnesses delete old transcripts at any time.
                skipped.append((Path(error.filename or ""), f"{error.strerror}."))
            for name in filter(None, map(cause_of, episodes)):
                causes[name] = causes[name]._replace(sent_at=causes[name].conversations)
        idle += [each for each in group if each.key not in busy]
    waiting = [notes[0].source for notes in ledger.waiting().values()]
    return ReflectionPlan(
        batches,
        list(filter(wanted, waiting)),
        len(conversations),
        sum(each.characters for each in conversations),
        {source: count for source, count in left_out.items() if count},
        skipped,
        _progress(idle),
        ledger.failures,
    )


def _read_changed(
    transcripts: Sequence[Transcript],
    ledger: Ledger,
    since: Mapping[str, float],
    skipped: list[tuple[Path, str]],
) -> list[_Conversation]:
    """Read each transcript that has changed, and the others of its conversation, oldest first."""
    conversations: dict[str, _Conversation] = {}
    unchanged = []
    for transcript in tracked(transcripts, "Reading conversations"):
        size, key = ledger.files.get(key_of(transcript.path), (None, ""))
        try:
            if transcript.status().version == size:
                unchanged.append((key, transcript))
            else:
                _read(transcript, since, conversations)
        except OSError as error:
            skipped.append((transcript.path, f"{error.strerror}."))
    for key, transcript in unchanged:
        if key in conversations:
            with suppress(OSError):
                _read(transcript, since, conversations)
    return sorted(
        conversations.values(),
        key=lambda each: max((episode.time for episode in each.episodes.values()), default=0),
    )


def _read(
    transcript: Transcript, since: Mapping[str, float], conversations: dict[str, _Conversation]
) -> None:
    size, providers, is_whole = transcript.status().version, set(), True
    edits = []

    def events() -> Iterator[Event]:
        nonlocal is_whole
        for event in transcript.events():
            if event.kind == "call" and event.action == "edit":
                edits.append(_Edit(event.time, event.context.folder, event.text))
            if event.time < since.get(event.context.conversation, 0):
                is_whole = False
            else:
                providers.add(event.context.provider)
                yield event

    episodes, characters = find_episodes(events())
    harness = transcript.format.harness
    key = key_of(harness, transcript.conversation or transcript.path)
    own = conversations.setdefault(key, _Conversation(key, transcript.conversation, harness))
    own.transcripts.append(transcript)
    if is_whole:
        own.files[key_of(transcript.path)] = size, key
    own.providers |= providers - {""}
    own.episodes |= {episode.id: episode for episode in episodes}
    own.edits += edits
    own.characters += characters
    own.model = next((e.context.model for e in reversed(episodes) if e.context.model), own.model)


def _keep_new(conversation: _Conversation, ledger: Ledger) -> None:
    """Count a conversation's failures, and leave it the episodes that no other has, or had."""
    new = {}
    for id, episode in conversation.episodes.items():
        # A fork starts with a copy of its origin's episodes.
        owners = ledger.failures.setdefault(cause_of(episode), {})
        if owners.setdefault(id, conversation.key) == conversation.key and id not in ledger.done:
            new[id] = shortened(episode)
    conversation.episodes = new


def _batch(
    source: Source,
    episodes: Sequence[Episode],
    conversations: Sequence[_Conversation],
    ledger: Ledger,
    guard_for: Callable[[Private], Guard],
) -> Batch:
    private = private_values((event for c in conversations for event in c.events()), episodes)
    guard, excerpts = guard_for(private), []
    owners = {id: each.key for each in conversations for id in each.episodes}
    edits = {each.key: list(filter(_is_inside, each.edits)) for each in conversations}
    for episode in (scrubbed(each, guard) for each in episodes):
        cause = cause_of(episode)
        count = ledger.cause(cause).conversations if cause else 0
        about = owners[episode.id], cause, count, episode.command
        place = _place(episode, edits[owners[episode.id]], guard)
        excerpts.append(Excerpt(episode.id, episode.kind, episode.text, *about, *place))
    transcripts = {each.key: each.transcripts for each in conversations}
    return Batch(source, excerpts, _progress(conversations), private, transcripts)


def _is_inside(edit: _Edit) -> bool:
    return Path(os.path.normpath(os.path.join(edit.folder, edit.file))).is_relative_to(edit.folder)


def _place(episode: Episode, edits: Iterable[_Edit], guard: Guard) -> tuple[str, str, float, float]:
    """Return an excerpt's `branch`, `folder`, `ended` and `edited`."""
    folder = episode.context.folder
    ended = episode.time + (episode.seconds if episode.kind == "failure" else 0)
    copy = WorkingCopy.around(folder) if os.path.isdir(folder) else None
    edited = max((e.time for e in edits if e.folder == folder and e.time <= ended), default=0)
    names = [
        episode.branch,
        *((copy.branch_at(ended) or "", copy.taken_to(edited)) if copy else ()),
    ]
    branch = UNNAMED if any(map(guard.check_text, names)) else episode.branch
    return branch, "" if guard.holds_secret(folder) else folder, ended, edited


def _progress(conversations: Iterable[_Conversation]) -> Progress:
    """An episode that the transcript ends inside gets another chance if the transcript grows."""
    progress = Progress({}, set())
    for each in conversations:
        progress.files.update(each.files)
        progress.episodes.update(id for id, episode in each.episodes.items() if episode.settled)
    return progress
