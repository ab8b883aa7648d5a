"""Gemini CLI's transcripts: a file for each conversation and each subagent, by project.

A message is written again, with the same id, each time that one of its calls moves on.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hardwon.harnesses.gemini import AFTER_SUMMARY, PROFILE, result_of
from hardwon.harnesses.stream import text_of
from hardwon.harnesses.transcripts.events import (
    Action,
    Context,
    Event,
    Format,
    Parser,
    Record,
    bounded,
    own_text,
    target_of,
    time_of,
)

_ACTIONS: dict[str, Action] = {
    **dict.fromkeys(PROFILE.shell_tools, "shell"),
    **dict.fromkeys(PROFILE.editing_tools, "edit"),
    **dict.fromkeys(("read_file", "read_many_files", "list_directory"), "read"),
    **dict.fromkeys(("glob", "grep_search"), "read"),
}
_NOISE = re.compile(rb'\{"\$(?:set|rewindTo)"')
_HARNESS_TEXT = re.compile(
    r"<session_context>|\[?System: |Here is [a-z ]*the user's editor context"
)
_NOT_RUN = re.compile(r"Tool execution (?:blocked|denied|for )|Agent execution stopped")


class _Parser(Parser):
    def parse(self, record: Record) -> Sequence[Event] | None:
        if "projectHash" in record:
            field = "subagent" if record.get("kind") == "subagent" else "conversation"
            self.context = self.context._replace(**{field: record["sessionId"]})
            return ()
        if "$patch" in record:  # This ends the copies of the messages that a compaction kept.
            self.memory["copying"] = False
            return ()
        match record["type"]:
            case "user":
                return self._user(record)
            case "gemini":
                return self._agent(record)
            case "info" if record["content"] == "Request cancelled.":
                return [Event("interruption", record["id"], time_of(record), self.context)]
        return () if record["type"] in ("info", "error", "warning") else None

    def _user(self, record: Record) -> list[Event]:
        # What was typed is kept apart from the files and the hooks' text that were added to it.
        content = record.get("displayContent") or record["content"]
        is_result = any("functionResponse" in part for part in content if isinstance(part, dict))
        text = own_text(text_of(content))
        if is_result or self.context.subagent or self.memory.get("copying") or not text:
            return []
        if _HARNESS_TEXT.match(text) or "<state_snapshot>" in text:
            return []
        return [Event("prompt", record["id"], time_of(record), self.context, text)]

    def _agent(self, record: Record) -> list[Event]:
        id, time, memory = record["id"], time_of(record), self.memory
        if not isinstance(record["content"], str):  # No model said it just now.
            memory["copying"] = memory.get("copying") or text_of(record["content"]) == AFTER_SUMMARY
            return []
        if memory.get("message") != id:
            memory.update(message=id, seen=[], copying=False)
        context = self.context = self.context._replace(model=str(record.get("model", "")))
        events = []
        if record["content"]:
            events.append(Event("text", id, time, context, bounded(record["content"])))
        if tokens := (record.get("tokens") or {}).get("total"):
            events.append(Event("usage", id, time, context, tokens=int(tokens)))
        for call in record.get("toolCalls", ()):
            events += self._call(call, time)
        new = [event for event in events if f"{event.kind} {event.id}" not in memory["seen"]]
        memory["seen"] += [f"{event.kind} {event.id}" for event in new]
        return new

    def _call(self, call: Record, time: float) -> Iterator[Event]:
        id, tool, context = call["id"], PROFILE.usual_tool(call["name"]), self.context
        action = _ACTIONS.get(tool, "other")
        yield Event("call", id, time, context, target_of(call["args"]), tool, action)
        if not call.get("result"):
            return
        (text, failed), time = result_of(call), time_of(call) or time
        if call["status"] == "cancelled":
            if "User denied execution" in text:
                yield Event("denial", id, time, context)
        elif not (call["status"] == "error" and _NOT_RUN.match(text)):
            yield Event("result", id, time, context, own_text(text), failed=failed)


def _folder_of(record: Record) -> str | None:
    return "" if "projectHash" in record and "sessionId" in record else None


def _context_of(path: Path) -> Context:
    """Only a file beside the transcripts names their folder, and a subagent's folder its parent."""
    is_main = path.name.startswith("session-")
    project = path.parent.parent if is_main else path.parent.parent.parent
    return Context("gemini", "" if is_main else path.parent.name, folder=_root_of(project))


def _root_of(project: Path) -> str:
    with suppress(OSError):
        return os.fsdecode((project / ".project_root").read_bytes()).strip()
    return ""


def _candidates(folders: Sequence[Path], home: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    for project in home.glob("tmp/*"):
        if any(map(Path(os.path.realpath(_root_of(project) or "/")).is_relative_to, folders)):
            yield from project.glob("chats/**/*.jsonl")


FORMAT = Format("gemini", _Parser, _folder_of, _candidates, _NOISE.match, context_of=_context_of)
