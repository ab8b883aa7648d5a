"""Notice that hooks of a conversation were missed, and make up for them from its transcript.

A harness skips a hook whose tool server is down. The guard then lacks that prompt's case values or
that result's credentials, so the conversation takes no note until `close_gap` has succeeded.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.errors import FormatError
from hardwon.files import locked
from hardwon.harnesses.hook_tool import HOOK_SECONDS
from hardwon.harnesses.registry import get_profile
from hardwon.harnesses.values import json_object
from hardwon.integrations.hook_state import (
    Conversation,
    HookRequest,
    Listener,
    Slot,
    is_listening,
    listener_file,
)
from hardwon.store.off_switch import was_off

if TYPE_CHECKING:
    from hardwon.api import Run
    from hardwon.integrations.hooks.conversation import OpenConversation

# How long the file of a listener that has ended is kept.
_KEPT_SECONDS = 3600
_PROMPT_START = 40


@contextmanager
def listening(request: HookRequest) -> Iterator[HookRequest]:
    """Yield the request of a server that answers hooks. Its lock shows that it is alive."""
    listener = Listener(os.urandom(8).hex(), time.time(), {}, {})
    path = listener_file(request.data, listener.id)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    for other in path.parent.iterdir():
        with suppress(FileNotFoundError):
            is_old = listener.started - other.stat().st_mtime > _KEPT_SECONDS
            if is_old and not is_listening(request.data, other.name):
                other.unlink()
    with locked(path):
        try:
            yield request._replace(listener=listener)
        finally:
            with suppress(OSError):
                path.write_text("closed")


def heard(request: HookRequest, slot: Slot, state: Conversation) -> Conversation:
    """Record who answers this event, and mark a gap unless all earlier ones were answered too."""
    name, listener, before = request.event["hook_event_name"], request.listener, state.listeners
    if listener is None:
        if name not in get_profile(request.harness).process_events:
            return state._replace(listeners=None)  # An older install, whose hooks are processes.
        if before is None or name == "SessionStart":
            return state
        crashed = [id for id in before[1:] if _has_crashed(request.data, id)]
        # A harness may close its servers just before it ends a conversation.
        just_left = name == "SessionEnd" and any(
            _has_just_closed(request.data, id) for id in before
        )
        if crashed or not (just_left or state.is_heard(request.data)):
            slot.mark_gap()
        return state._replace(listeners=[id for id in before if id not in crashed])
    if listener.id in (before or ()) or name == "PostCompact":  # That may precede any prompt.
        return state
    if before and is_listening(request.data, before[0]):
        # A subagent may have a server of its own.
        is_first, now = name == "SubagentStart", [*before, listener.id]
    else:
        # At a prompt, a harness waits so long for a server that is starting.
        in_time = listener.started < state.started + HOOK_SECONDS
        is_first = before == [] and in_time and name in ("SessionStart", "UserPromptSubmit")
        now = [listener.id]
    if not is_first:
        slot.mark_gap()
    return state._replace(listeners=now)


def _has_crashed(data: Path, id: str) -> bool:
    return not is_listening(data, id) and not _closed_at(data, id)


def _has_just_closed(data: Path, id: str) -> bool:
    return time.time() - _closed_at(data, id) < HOOK_SECONDS


def _closed_at(data: Path, id: str) -> float:
    """Return when a listener ended in good order, or 0."""
    with suppress(FileNotFoundError):
        if (status := listener_file(data, id).stat()).st_size:
            return status.st_mtime
    return 0


def close_gap(conversation: "OpenConversation", slot: Slot) -> None:
    """Give the run all that its transcripts hold. Without those, the gap stays."""
    from hardwon.runs.quotes import drop_exchange

    request, run = conversation.request, conversation.run
    named, session = request.event.get("transcript_path"), request.event["session_id"]
    if not (named and run) or was_off(request.data, session):
        return
    with suppress(OSError, FormatError):
        for path in get_profile(request.harness).transcripts_beside(Path(named), session):
            _replay(run, path)
        drop_exchange(run.folder)  # The prompt that was kept for a quote may not be the last.
        slot.gap_file.unlink(missing_ok=True)


def _replay(run: "Run", path: Path) -> None:
    """Record a transcript as untrusted text, with its credentials and its prompts' case values."""
    from hardwon.guard.case_values import as_page, case_values_in
    from hardwon.harnesses.transcripts.events import CUT
    from hardwon.harnesses.transcripts.reader import Transcript
    from hardwon.harnesses.transcripts.storage import open_transcript

    transcript = Transcript(path)
    prompts = [each.text for each in transcript.events() if each.kind == "prompt"]
    with open_transcript(path) as lines:
        kept = (line for line in lines if not transcript.format.is_noise(line))
        pages = [as_page(json_object(line.decode(errors="replace"))) for line in kept]
    # An event has only the two ends of a long prompt, so its whole record stands in for it.
    starts = [prompt[:_PROMPT_START] for prompt in prompts if CUT in prompt]
    for text in (*prompts, *(page for page in pages if any(start in page for start in starts))):
        run.add_case_values(case_values_in(text))
    run.saw("\n".join(pages))
