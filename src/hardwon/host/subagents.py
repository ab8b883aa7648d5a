"""Give a subagent the section, and the notes for its own task.

The event that starts a subagent lacks its task, which is only in the parent's call of a tool.
"""

import zlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.files import write_file
from hardwon.harnesses.profile import PART, Profile, part_of
from hardwon.harnesses.values import Json
from hardwon.host.context_room import Room

if TYPE_CHECKING:
    from hardwon.api import Run


def prepare_task(run: "Run", profile: Profile, event: Json) -> Json | None:
    """Find the notes for the task of a call that starts a subagent.

    Return the call's input with them added or, if the harness names its subagents, keep them.
    """
    given = event.get("tool_input")
    given = given if isinstance(given, dict) else {}
    notes = run.suggest(profile.task_in(given), agent=None)
    if profile.task_field:  # Some kinds of subagent, such as Claude Code's Explore, load no rules.
        notes = f"{run.moved_notes(profile)}\n\n{notes}".strip()
    if profile.briefs_subagents == "task":
        notes = f"{whole_section(run, profile)}\n\n{notes}".strip()
    if not notes:
        return None
    if field := profile.task_field:
        return given | {field: f"{given[field]}\n\n{notes}"}
    write_file(_file(run, "task", profile.subagent_named(given)), notes.encode(), mode=0o600)
    return None


def subagent_context(run: "Run", profile: Profile, event: Json) -> str:
    """Return a hook's part of the section. The hook that has no part gets the task's notes."""
    if profile.briefs_subagents == "start":
        return whole_section(run, profile)
    name, inherits = profile.subagent_of(event)
    if PART not in event:
        return take_text(_file(run, "task", name))
    room, number = Room.of(profile, event), part_of(event)[0]
    return "" if inherits else "".join(room.parts(room.current_section(run))[number - 1 : number])


def whole_section(run: "Run", profile: Profile) -> str:
    """Return the section for a hook that has as much room as a start's."""
    return Room.of(profile, {"hook_event_name": "SessionStart"}).current_section(run)


def owe_section(run: "Run", agent: str) -> None:
    """Record that a subagent has lost the section. No reply to a compaction reaches it."""
    write_file(_file(run, "owed", agent), b"1", mode=0o600)


def owed_part(run: "Run", profile: Profile, agent: str) -> str:
    """Return the next part of the section that a subagent has lost, or ""."""
    if not (number := int(take_text(file := _file(run, "owed", agent)) or 0)):
        return ""
    room = Room.in_parts(profile)
    parts = room.parts(room.current_section(run))
    if number < len(parts):
        write_file(file, str(number + 1).encode(), mode=0o600)
    return "".join(parts[number - 1 : number])


def take_text(file: Path) -> str:
    """Read and delete a text that one hook has left for another. It is "" if there is none."""
    with suppress(FileNotFoundError):
        text = file.read_bytes().decode()
        file.unlink()
        return text
    return ""


def _file(run: "Run", what: str, name: str) -> Path:
    """A purge reaches the run's folder, and it goes when the run ends."""
    return run.folder / f"subagent-{what}-{zlib.crc32(name.encode(errors='replace')):08x}.txt"
