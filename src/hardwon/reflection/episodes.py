"""Find the episodes in a transcript's events."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hardwon.harnesses.transcripts.events import Event
from hardwon.reflection.corrections import Corrections
from hardwon.reflection.episode import Episode
from hardwon.reflection.failures import Attempt, Failures

# A longer silence is someone away from a permission prompt, and counts only this much.
_MAX_GAP = 300
_MAX_PENDING = 256
_OWN_TOOL = re.compile(r"mcp__\w*hardwon|(?:learn|recall)$")
_OWN_COMMAND = re.compile(r"(?:^|[;&|] ?|-m |run )(?:\S{0,200}/)?hardwon [a-z]", re.M)


class Findings(NamedTuple):
    """A transcript's episodes in the order of time, and how much text its events have."""

    episodes: list[Episode]
    characters: int


def find_episodes(events: Iterable[Event]) -> Findings:
    """Return the episodes in one transcript's events.

    An episode depends on the events before it, so pass them from the start each time. Those of a
    transcript that has grown keep their ids, and the settled ones their text too.
    """
    agents: dict[str, _Agent] = {}
    episodes: dict[str, Episode] = {}
    characters = 0
    for event in events:
        if event.kind == "usage":
            continue
        characters += len(event.text)
        if (name := event.context.subagent) not in agents:
            agents[name] = _Agent()
        for episode in agents[name].take(event):
            episodes.setdefault(episode.id, episode)
    for agent in agents.values():
        for episode in agent.end():
            episodes.setdefault(episode.id, episode)
    return Findings(sorted(episodes.values(), key=lambda episode: episode.time), characters)


class _Agent:
    """Pairs one agent's calls with their results, and keeps its working time."""

    def __init__(self) -> None:
        self._failures, self._corrections = Failures(), Corrections()
        self._pending: dict[str, Attempt] = {}
        self._calls = 0
        self._time = self._worked = 0.0

    def take(self, event: Event) -> list[Episode]:
        if event.time > self._time:
            if self._time and event.kind != "prompt":
                self._worked += min(event.time - self._time, _MAX_GAP)
            self._time = event.time
        now = self._worked
        match event.kind:
            case "call" if not _is_own(event):
                self._calls += 1
                self._pending[event.id] = Attempt(event, self._calls, now)
                if len(self._pending) > _MAX_PENDING:
                    del self._pending[next(iter(self._pending))]
                return self._corrections.called(event, now)
            case "result" if attempt := self._pending.pop(event.id, None):
                return self._failures.finished(attempt, event, self._calls, now)
            case "text":
                self._failures.said(event.text, self._calls)
                self._corrections.said(event.text)
            case "prompt":
                return self._failures.end_turn(self._calls) + self._corrections.prompted(event, now)
            case "denial" | "interruption":
                attempt = self._pending.pop(event.id, None)
                return self._corrections.stopped(event, attempt.call if attempt else None, now)
        return []

    def end(self) -> Iterator[Episode]:
        yield from self._failures.end_turn(self._calls, settled=False)
        yield from self._corrections.end(settled=False)


def _is_own(call: Event) -> bool:
    """What hardwon itself answers is no evidence: a note would otherwise confirm itself."""
    if call.action == "shell":
        return "hardwon " in call.text and bool(_OWN_COMMAND.search(call.text))
    return bool(_OWN_TOOL.match(call.tool))
