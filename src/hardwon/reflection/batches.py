"""Choose the episodes that are worth a model's time, and pack them into batches. It is pure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from hardwon.reflection.episode import Episode
from hardwon.reflection.scrubbing import trimmed

# Of a conversation's text, models get 5%: half for the writer, and the same again for the judge.
SHARE = 0.025
# A share of a very short conversation would fit no episode, and nothing could be learned from it.
MIN_ROOM = 1000
_MIN_ERROR_ROOM = 250
# From this many conversations on, a mistake is worth a note however small it looks.
RECURRING = 2
# A mistake that no note came of is sent again when it has become this many times as common.
_AGAIN = 2
_EXAMPLES = 3
# A batch yields at most eight notes, so it must not hold many more subjects that deserve one.
_MAX_MISTAKES, _MAX_EPISODES = 6, 24


class Cause(NamedTuple):
    """In how many conversations a cause has come up, now and when it was last sent."""

    conversations: int = 0
    sent_at: int = 0
    is_noted: bool = False

    @property
    def is_due(self) -> bool:
        """Whether it recurs, and the writer has not been told so."""
        return not self.is_noted and self.conversations >= max(RECURRING, _AGAIN * self.sent_at)


@dataclass(eq=False)
class Unread:
    """One conversation's new episodes, its size, and how much of it the writer has had."""

    episodes: Sequence[Episode]
    characters: int
    sent: int = 0

    def room(self, at_least: int = MIN_ROOM) -> float:
        """Return how much more of it the writer may get."""
        return max(self.characters * SHARE, at_least) - self.sent


@dataclass(eq=False)
class _Batch:
    episodes: list[Episode] = field(default_factory=list)
    mistakes: int = 0


def cause_of(episode: Episode) -> str:
    return episode.signature.cause if episode.signature else ""


def pack(conversations: Sequence[Unread], causes: Mapping[str, Cause]) -> list[list[Episode]]:
    """Return batches of episodes, those of recurring mistakes first.

    A conversation is in one batch at most. A cause is sent once, with a few examples if it recurs.
    """
    packer = _Packer()
    due: dict[str, list[tuple[Episode, Unread]]] = defaultdict(list)
    for conversation in conversations:
        for episode in conversation.episodes:
            if causes.get(cause_of(episode), Cause()).is_due:
                due[cause_of(episode)].append((episode, conversation))

    def order(cause: str) -> tuple[str, int, str]:
        # Mistakes of one family go together, so that they can share a note.
        signature = due[cause][0][0].signature
        return signature.category if signature else "", -causes[cause].conversations, cause

    for cause in sorted(due, key=order):
        packer.add_mistake(due[cause])
    sent = {cause for cause, known in causes.items() if known.sent_at or known.is_noted} | set(due)
    for conversation in conversations:
        chosen = _choose(conversation, sent)[:_MAX_EPISODES]
        packer.add_singles(conversation, chosen)
        sent.update(filter(None, map(cause_of, chosen)))
    return [batch.episodes for batch in packer.batches if batch.episodes]


def _choose(conversation: Unread, sent: Set[str]) -> list[Episode]:
    """Return the most telling episodes that fit, best first, and one for each cause not sent."""
    chosen: dict[str, Episode] = {}
    used = 0
    for episode in sorted(filter(_worth, conversation.episodes), key=_worth, reverse=True):
        subject = cause_of(episode) or episode.id
        room = conversation.room(MIN_ROOM if _is_explained(episode) else _MIN_ERROR_ROOM) - used
        episode = _fitted(episode, room)
        if len(episode.text) <= room and subject not in sent and subject not in chosen:
            chosen[subject] = episode
            used += len(episode.text)
    return [*chosen.values()]


def _is_explained(episode: Episode) -> bool:
    """Whether it has more to tell than a call and its error."""
    return not episode.is_slip and bool(
        episode.fix or _has(episode, "person") or _has(episode, "agent")
    )


def _fitted(episode: Episode, room: float) -> Episode:
    """Trim a failure to some room. It keeps its call, its error and the call that worked."""
    if episode.kind != "failure" or ", then " in episode.fix:  # Such a cure is in the middle.
        return episode
    return trimmed(episode, room, keep=2 + bool(episode.fix))


def _worth(episode: Episode) -> float:
    """Return how much one occurrence can teach. With 0, it waits until its cause comes back."""
    if episode.signature is None:
        return 3 * _has(episode, "person")
    if episode.is_slip:
        return 4  # It is short, and of all failures the likeliest to come back.
    if episode.routine or not (episode.fix or episode.settled):
        return 0
    if not episode.fix and episode.signature.category in ("file", "unclear"):
        return 0
    return 1 + 1.5 * bool(episode.fix) + min(episode.calls, 10) / 10


def _has(episode: Episode, source: str) -> bool:
    return any(part.source == source for part in episode.parts)


class _Packer:
    def __init__(self) -> None:
        self.batches = [_Batch()]
        self._homes: dict[Unread, _Batch] = {}

    def add_mistake(self, examples: Iterable[tuple[Episode, Unread]]) -> None:
        """Add the best examples of one cause, from different conversations, to one batch."""
        if self.batches[-1].mistakes >= _MAX_MISTAKES:
            self.batches.append(_Batch())
        last, batch = self.batches[-1], None

        def rank(example: tuple[Episode, Unread]) -> tuple[object, ...]:
            episode, conversation = example
            is_elsewhere = self._homes.get(conversation, last) is not last
            is_tight = conversation.room() < 2 * len(episode.text)
            return (
                not episode.fix,
                is_elsewhere,
                is_tight,
                not _has(episode, "agent"),
                episode.calls,
            )

        used: list[Unread] = []
        for episode, conversation in sorted(examples, key=rank):
            home = self._homes.get(conversation, batch or last)
            episode = _fitted(episode, conversation.room())
            fits = len(episode.text) <= conversation.room()
            if fits and conversation not in used and batch in (None, home):
                batch = home
                self._add(batch, conversation, episode)
                used.append(conversation)
            if len(used) == _EXAMPLES:
                break
        if batch:
            batch.mistakes += 1

    def add_singles(self, conversation: Unread, episodes: Sequence[Episode]) -> None:
        last = self.batches[-1]
        is_full = len(last.episodes) + last.mistakes + len(episodes) > _MAX_EPISODES
        if is_full and episodes and conversation not in self._homes:
            self.batches.append(last := _Batch())
        for episode in episodes:
            self._add(self._homes.get(conversation, last), conversation, episode)

    def _add(self, batch: _Batch, conversation: Unread, episode: Episode) -> None:
        self._homes[conversation] = batch
        conversation.sent += len(episode.text)
        batch.episodes.append(episode)
