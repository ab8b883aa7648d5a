"""Take out of episodes what must reach no model and no note."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from hardwon.guard.case_values import case_values_in
from hardwon.guard.guard import Guard
from hardwon.guard.returned import credentials_returned
from hardwon.harnesses.transcripts.events import Event
from hardwon.reflection.episode import Episode
from hardwon.reflection.excerpts import Part, render

# A home folder has its owner's name, and so has the folder that Claude Code names after a path.
_HOME = re.compile(
    r"(?:/Users/|/home/|\b[A-Z]:\\+Users\\+)[^\s/\\'\"`]+|(?<=/)-(?:Users|home)-[^\s/]+"
)
_MAX_EPISODE = 1000


class Private(NamedTuple):
    """What one conversation must keep out of prompts and notes."""

    credentials: set[str]
    case_values: set[str]


def private_values(events: Iterable[Event], episodes: Iterable[Episode]) -> Private:
    """Return the credentials anywhere in a conversation, and the identifiers of its case."""
    found = Private(set(), set())
    for event in events:
        found.credentials.update(credentials_returned(event.text))
        if event.kind in ("prompt", "denial"):
            found.case_values.update(case_values_in(event.text))
    for episode in episodes:
        found.case_values.update(case_values_in(episode.text))
    return found


def shortened(episode: Episode) -> Episode:
    """Return an episode with paths relative to its folder, and without its middle if it is long."""
    folder = episode.context.folder.rstrip("/")
    inside = re.compile(rf"(?<![\w/.-]){re.escape(folder)}(/|(?![\w.-]))" if folder else "(?!)")

    def relative(text: str) -> str:
        return _HOME.sub("~", inside.sub(lambda found: "" if found[1] else ".", text))

    parts = [Part(source, relative(text)) for source, text in episode.parts]
    if episode.is_slip:
        del parts[2:]  # The call and its error say it all.
    return trimmed(episode._replace(parts=tuple(parts)), _MAX_EPISODE)


def trimmed(episode: Episode, limit: float, keep: int = 1) -> Episode:
    """Drop an episode's least telling parts until it fits, or only `keep` of them are left."""
    parts = list(episode.parts)
    while len(render(parts)) > limit and len(parts) > keep:
        del parts[_least_telling(episode, parts)]
    return episode._replace(parts=tuple(parts))


def _least_telling(episode: Episode, parts: list[Part]) -> int:
    """A failure is told by its first two parts and its fix, a correction by the person's words."""
    last = len(parts) - 1
    if episode.kind == "failure":
        spare = range(2, last if episode.fix else last + 1)
    else:
        spare = range(last + 1)
    return max(
        spare or [last],
        key=lambda at: (parts[at].source != "person", parts[at].source != "agent", at),
    )


def scrubbed(episode: Episode, guard: Guard) -> Episode:
    """Return an episode's excerpt and command without anything that the guard knows."""
    parts = tuple(Part(source, guard.scrub(text)) for source, text in episode.parts)
    return episode._replace(parts=parts, command=guard.scrub(episode.command))
