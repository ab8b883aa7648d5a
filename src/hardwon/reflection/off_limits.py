"""Leave out the conversations that went on while memory was off. Start at `without_off`.

Such a conversation is left out whole, with its subagents, its later parts and its forks, since an
agent may repeat at any time what it was told earlier.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hardwon.errors import FormatError
from hardwon.harnesses.transcripts.reader import Transcript
from hardwon.harnesses.transcripts.search import Found, transcripts_at, transcripts_of
from hardwon.harnesses.transcripts.storage import is_there, status_of
from hardwon.reflection.episode import episode_id
from hardwon.store import off_switch
from hardwon.store.locate import Env, data_folder, find_project
from hardwon.store.off_switch import OffConversation, Period

REASON = "hardwon was off for it."
# File systems round the time of a write.
_SLACK_SECONDS = 60


class _Trace(NamedTuple):
    """What tells whether a transcript is off limits."""

    conversation: str
    forked_from: str
    events: set[str]
    in_period: bool


def without_off(found: Found, data: Path | None = None, env: Env = os.environ) -> Found:
    """Move the transcripts that nothing may be learned from to `skipped`.

    Unless something has been off, this reads nothing. It records the conversations that it leaves
    out, so that a fork is still known once the original has been deleted.
    """
    data = data or data_folder()
    periods, marks = off_switch.periods(data), _known(data, env)
    starts = [*(each.since for each in periods), *(each.since for each in marks.values())]
    if not starts:
        return found
    is_closed = cache(lambda folder: _is_off_now(folder, data, env))
    unread = {each.path for each in found.transcripts if is_closed(each.folder)}
    traces = {}
    for transcript in found.transcripts:
        try:
            if transcript.path in unread:
                continue
            if transcript.status().modified >= min(starts) - _SLACK_SECONDS:
                traces[transcript] = _trace(transcript, periods)
        except OSError:
            continue  # Whoever reads it next reports that.
    left_out = _left_out(traces, marks)
    for transcript, trace in traces.items():
        if trace.conversation in left_out:
            unread.add(transcript.path)
            _record(data, marks, transcript, trace)
    return Found(
        [each for each in found.transcripts if each.path not in unread],
        [*found.skipped, *((path, REASON) for path in sorted(unread))],
    )


def check_transcript(path: str, data: Path, env: Env) -> None:
    """Put a conversation on record if it is a fork of one that was off. It may have no file yet."""
    without_off(transcripts_at([Path(path)] if is_there(Path(path)) else []), data, env)


def _known(data: Path, env: Env = os.environ) -> dict[str, OffConversation]:
    """Return the conversations that are on record as off, each with the events that it has now."""
    marks = {each.id: each for each in off_switch.off_conversations(data)}
    in_project = cache(lambda folder: transcripts_of(*find_project(Path(folder), env), env))
    for mark in list(marks.values()):
        with suppress(OSError, FormatError):  # It is not written yet, or has been deleted.
            if mark.transcript:
                paths = [Path(mark.transcript)]
            else:  # Every harness names a transcript after its conversation.
                others = in_project(mark.folder).transcripts
                paths = [each.path for each in others if mark.id in each.path.name]
            for path in paths:
                if (size := status_of(path).version) != mark.size:
                    events = sorted({*mark.events, *_trace(Transcript(path), ()).events})
                    marks[mark.id] = mark._replace(transcript=str(path), size=size, events=events)
                    off_switch.save_conversation(data, marks[mark.id])
    return marks


def _is_off_now(folder: str, data: Path, env: Env) -> bool:
    return _is_path(folder) and off_switch.open_period(Path(folder), data, env) is not None


def _is_path(folder: str) -> bool:
    return os.path.isabs(folder) and "\0" not in folder


def _trace(transcript: Transcript, periods: Sequence[Period]) -> _Trace:
    @cache
    def periods_in(folder: str) -> list[Period]:
        places = [Path(each).resolve() for each in (folder, transcript.folder) if _is_path(each)]
        return [period for period in periods if any(map(period.holds, places))]

    events, in_period = set(), False
    for event in transcript.events():
        if event.kind in ("prompt", "text", "call"):
            events.add(episode_id("off", event))
        for period in periods_in(event.context.folder):
            in_period |= period.since <= event.time <= (period.until or event.time)
    return _Trace(transcript.conversation, transcript.forked_from, events, in_period)


def _left_out(traces: dict[Transcript, _Trace], marks: dict[str, OffConversation]) -> set[str]:
    """Return the conversations that were off, and their forks, which copy or name them."""
    left_out = {*marks, *(each.conversation for each in traces.values() if each.in_period)}
    events = {event for mark in marks.values() for event in mark.events}
    events.update(*(each.events for each in traces.values() if each.conversation in left_out))
    left_out |= {each.conversation for each in traces.values() if each.events & events}
    named = [each for each in traces.values() if each.forked_from]
    while forks := {each.conversation for each in named if each.forked_from in left_out} - left_out:
        left_out |= forks
    return left_out


def _record(
    data: Path, marks: dict[str, OffConversation], transcript: Transcript, trace: _Trace
) -> None:
    id, since = trace.conversation, transcript.status().modified
    mark = marks.get(id) or OffConversation(id, transcript.folder, since, str(transcript.path))
    if id not in marks or not trace.events.issubset(mark.events):
        marks[id] = mark._replace(events=sorted({*mark.events, *trace.events}))
        off_switch.save_conversation(data, marks[id])
