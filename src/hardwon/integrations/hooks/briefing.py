"""Keep one section in a conversation's context, however often it is resumed.

A start that is too long for one hook is shared among several, which a harness runs at once.
"""

import json
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.errors import FormatError
from hardwon.files import write_file
from hardwon.harnesses.profile import PART, part_of
from hardwon.harnesses.registry import get_profile
from hardwon.host.context_room import Room
from hardwon.host.reminding import Output, agent_of
from hardwon.host.subagents import take_text
from hardwon.integrations.hook_state import Json, Slot, read_json, write_json
from hardwon.integrations.hooks.hook import Hook
from hardwon.runs.section import CHANGES_MARK, REPLACES

if TYPE_CHECKING:
    from hardwon.api import Run
    from hardwon.integrations.hooks.conversation import OpenConversation

# After these, the context has nothing of what the agent was told before.
_FRESH = ("startup", "clear", "compact", "new")
# The harness saves what a hook said before the prompt that follows it.
_MOST_SEARCHED = 4 << 20


def shared_start(hook: Hook, start: Callable[[Hook], Output]) -> Output:
    """Have the first of a start's hooks answer it. Each hook then returns the next part."""
    event, record = hook.request.event, _read(hook.slot)
    room = _room(hook)
    same = json.dumps([hook.state.owner, event | {PART: ""}], sort_keys=True)
    key, label = zlib.crc32(same.encode()), event.get(PART, "")
    if record.get("event") == key and label not in record["heard"]:
        waiting = record["waiting"]
        _update(hook.slot, heard=[*record["heard"], label], waiting=waiting[1:])
        return Output(take_text(Path(waiting[0])) if waiting else "")
    output = start(hook)
    first, *later = room.parts(output.context)
    if get_profile(hook.slot.harness).starts_at_prompt:
        first, later = "", [first, *later]
        # Until a prompt takes the text, which goes with the run, the agent has what it had.
        had = _given(record if _is_continued(hook) else {})
        _update(hook.slot, **had, parked=_given(_read(hook.slot)))
    waiting = []
    if later and (run := hook._replace(state=hook.slot.read() or hook.state).open().run):
        for number, part in enumerate(later):  # A purge reaches the run's folder.
            write_file(file := run.folder / f"part-{number}.txt", part.encode(), mode=0o600)
            waiting.append(str(file))
    _update(hook.slot, event=key, heard=[label], waiting=waiting, size=room.size)
    return output._replace(context=first)


def take_start(hook: Hook) -> str:
    """Return, once, what a start has kept for the first prompt."""
    if not get_profile(hook.slot.harness).starts_at_prompt:
        return ""
    record = _read(hook.slot)
    parts = [take_text(Path(file)) for file in record.get("waiting", ())]
    if any(parts):
        _update(hook.slot, **record.get("parked", {}))
    return "\n\n".join(parts)


def is_last_of_start(hook: Hook) -> bool:
    """Return whether no other hook of this start waits for the conversation's lock."""
    return len(_read(hook.slot).get("heard", ())) >= part_of(hook.request.event)[1]


def begin_at_start(hook: Hook, conversation: "OpenConversation") -> str:
    """Begin a run, and return what the agent needs of its section."""
    size, continued = _room(hook).size - len(REPLACES) - 1, _is_continued(hook)
    return brief(hook, conversation.begin(size, continued=continued))


def begin_at_prompt(hook: Hook, conversation: "OpenConversation", prompt: str) -> str:
    """Begin a run for a conversation whose start was missed, or that lost its run while idle."""
    from hardwon.runs.delivery import REMINDER_BYTES

    record = _read(hook.slot)
    if "briefing" not in record or "size" not in record:
        return brief(hook, conversation.begin(_room(hook).size, prompt))
    # The section keeps its size, for the next compaction.
    run = conversation.begin(record["size"] - len(REPLACES) - 1, continued=True)
    return f"{brief(hook, run, REMINDER_BYTES + 2)}\n\n{run.suggest(prompt)}".strip()


def brief(hook: Hook, run: "Run", reserved: int = 0) -> str:
    """Return the run's section, or only what has changed for an agent that has one already."""
    event, profile = hook.request.event, get_profile(hook.slot.harness)
    room, briefing = _room(hook), run.briefing
    earlier = _last_briefing(hook) if _is_continued(hook) else None
    if earlier is None or str(run.repo.root) not in earlier["commits"]:
        if not agent_of(event):
            _update(hook.slot, briefing=briefing, unsaved=None)
        if event.get("source") == "compact":
            return room.current_section(run)
        # A fork's event does not say whose copy it is.
        may_have_one = _is_continued(hook) and "source" in event and not profile.replaces_section
        return f"{run.section}\n{REPLACES}" if may_have_one else run.section
    if profile.replaces_section:  # But the reminders of all earlier turns are still there.
        changes = run.changes_since(earlier | {"lines": briefing["lines"]})
        return f"{run.section}\n\n{changes}".strip()
    changes = run.changes_since(earlier, room.size - reserved)
    transcript = _transcript_size(event)
    unsaved = [earlier, transcript] if changes and transcript else None
    _update(hook.slot, briefing=briefing, unsaved=unsaved)
    return changes


def _given(record: Json) -> Json:
    """Return the fields of a record that say what the agent has been told."""
    return {name: record.get(name) for name in ("briefing", "unsaved")}


def _room(hook: Hook) -> Room:
    return Room.of(get_profile(hook.slot.harness), hook.request.event)


def _is_continued(hook: Hook) -> bool:
    """Return whether the agent may still have what it was told before this event."""
    event = hook.request.event
    if get_profile(hook.slot.harness).replaces_section:  # Its events call a resume a start.
        return "briefing" in _read(hook.slot)
    return event["hook_event_name"] != "SessionStart" or event.get("source", "new") not in _FRESH


def _last_briefing(hook: Hook) -> Json | None:
    """Return what the agent has. A resume that was left without a prompt may have saved nothing."""
    record = _read(hook.slot)
    if unsaved := record.get("unsaved"):
        with suppress(OSError, KeyError), open(hook.request.event["transcript_path"], "rb") as file:
            file.seek(unsaved[1])
            if CHANGES_MARK.encode() not in file.read(_MOST_SEARCHED):
                return dict(unsaved[0])
    return record.get("briefing")


def _transcript_size(event: Json) -> int:
    path = event.get("transcript_path")
    return os.path.getsize(path) if isinstance(path, str) and os.path.isfile(path) else 0


def _read(slot: Slot) -> Json:
    try:
        return read_json(slot.briefing_file)
    except FormatError:
        return {}  # The agent then gets the whole section.


def _update(slot: Slot, **fields: object) -> None:
    write_json(slot.briefing_file, _read(slot) | fields)
