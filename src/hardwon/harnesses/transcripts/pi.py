"""pi's transcripts: a session file for each conversation, by working folder."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hardwon.harnesses.stream import text_of
from hardwon.harnesses.transcripts.events import (
    Action,
    Event,
    Format,
    Parser,
    Record,
    bounded,
    own_text,
    target_of,
    time_of,
)
from hardwon.harnesses.transcripts.worktrees import placed
from hardwon.harnesses.user_files import expand_home

_ACTIONS: dict[str, Action] = {
    **dict.fromkeys(("bash", "powershell"), "shell"),
    **dict.fromkeys(("edit", "write"), "edit"),
    **dict.fromkeys(("read", "grep", "find", "ls"), "read"),
}
_WITHOUT_EVENTS = {
    *("branch_summary", "compaction", "context_edit", "custom", "custom_message", "label"),
    *("model_change", "session_info", "thinking_level_change", "usage"),
}
_NOISE = re.compile(rb'\{"type":"(?:compaction|custom|custom_message)"')
# pi puts a skill's text, and files named with @, before what the person typed.
_EXPANSION = re.compile(r'<(skill|file) name=".*?(?:</\1>|\Z)', re.S)


class _Parser(Parser):
    def parse(self, record: Record) -> Sequence[Event] | None:
        if record["type"] == "session":
            conversation, folder = str(record["id"]), str(record.get("cwd", ""))
            self.context = self.context._replace(conversation=conversation, folder=folder)
            return ()
        if record["type"] != "message":
            return () if record["type"] in _WITHOUT_EVENTS else None
        message, time = record["message"], time_of(record)
        # An entry's id is unique only within its file.
        name = f"{record.get('id', '')}@{time}"
        if message["role"] == "assistant":
            return self._assistant(message, name, time)
        if message["role"] == "user":
            text = own_text(_EXPANSION.sub("", text_of(message["content"])))
            return [Event("prompt", name, time, self.context, text)] if text else ()
        if message["role"] == "toolResult":
            call, failed = str(message["toolCallId"]), bool(message.get("isError"))
            text = own_text(text_of(message["content"]))
            if not (failed and text.endswith(("Command aborted", "Operation aborted"))):
                return [Event("result", call, time, self.context, text, failed=failed)]
        return ()

    def _assistant(self, message: Record, name: str, time: float) -> list[Event]:
        model, provider = str(message.get("model", "")), str(message.get("provider", ""))
        context = self.context = self.context._replace(model=model, provider=provider)
        events = []
        if text := text_of(message["content"]):
            events.append(Event("text", name, time, context, bounded(text)))
        for block in message["content"]:
            if block["type"] == "toolCall":
                tool, target = str(block["name"]), target_of(block.get("arguments"))
                action = _ACTIONS.get(tool, "other")
                call = Event("call", str(block["id"]), time, context, target, tool, action)
                events.append(placed(call))
        if tokens := (message.get("usage") or {}).get("totalTokens"):
            events.append(Event("usage", name, time, context, tokens=int(tokens)))
        if message.get("stopReason") == "aborted":
            events.append(Event("interruption", name, time, context))
        return events


def _folder_of(record: Record) -> str | None:
    return str(record["cwd"]) if record.get("type") == "session" and "cwd" in record else None


def _candidates(folders: Sequence[Path], home: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    names = tuple("-" + re.sub(r"[/\\:]", "-", str(folder)) for folder in folders)
    for project in home.glob("sessions/*"):
        if project.name.startswith(names):
            yield from project.rglob("*.jsonl")
    for folder in folders:
        settings = (folder / ".pi" / "settings.json", home / "settings.json")
        for chosen in (environ.get("PI_CODING_AGENT_SESSION_DIR"), *map(_session_dir, settings)):
            if chosen:
                yield from (folder / expand_home(chosen, environ)).glob("*.jsonl")


def _session_dir(settings: Path) -> str:
    try:
        return str(json.loads(settings.read_bytes()).get("sessionDir") or "")
    except (OSError, ValueError, AttributeError):
        return ""


FORMAT = Format("pi", _Parser, _folder_of, _candidates, _NOISE.match, ("custom_message",))
