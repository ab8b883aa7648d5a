"""Codex's transcripts: a rollout file for each conversation and each subagent, by date."""

import hashlib
import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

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
from hardwon.harnesses.values import json_object

_SHELLS = ("exec_command", "shell", "shell_command", "container.exec")
_WITHOUT_EVENTS = {
    *("compacted", "inter_agent_communication_metadata", "token_usage_record", "world_state"),
}
_NOISE = re.compile(
    rb'\{[^{]{0,99}"type": ?"(?:compacted"|world_state"|(?:response_item|event_msg)", ?"payload": ?'
    rb'\{"type": ?"(?:reasoning|additional_tools|exec_command_end|patch_apply_end|agent_\w+)")'
)
_EXIT = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d+)", re.M)
_RUNNING = re.compile(r"^Process running with session ID (\d+)", re.M)
_TOOL_ERROR = re.compile(r"(?:[\w/]+ ){1,2}(?:failed|error)\b|failed to |unsupported call")
_DENIED = re.compile(r"[^\n]{0,2000}rejected by user")
_PATCHED = re.compile(r"^\*\*\* \w+ File: (.+)", re.M)
_SCRIPTED_COMMAND = re.compile(r'exec_command\(\s*\{\s*"?cmd"?:\s*("(?:[^"\\\n]|\\.)*")')
_SCRIPTED_RESULT = re.compile(r'"exit_code":(-?\d+),[^\n]{0,99}?"output":("(?:[^"\\\n]|\\.)*")')
_HARNESS_TEXT = re.compile(r"<[a-z]+[-_][a-z_-]+[ >]|<skill>|# AGENTS\.md instructions")
_ESCAPED = {"n": "\n", "t": "\t", '"': '"'}
_REQUEST = "## My request for Codex:"
# Servers and watchers never end, so only the newest processes are remembered.
_MAX_RUNNING = 32


class _Parser(Parser):
    def parse(self, record: Record) -> Sequence[Event] | None:
        kind, payload = record["type"], record.get("payload", {})
        if kind == "session_meta":
            self._begin(payload)
        elif record.get("ordinal", 0) < self.memory.get("own_from", 0):
            pass  # A subagent's copy of its parent's history.
        elif kind == "turn_context":
            folder, model = payload.get("cwd", self.context.folder), payload.get("model", "")
            self.context = self.context._replace(folder=str(folder), model=str(model))
        elif kind == "response_item":
            return self._item(payload, time_of(record))
        elif kind == "event_msg":
            return self._message(payload, time_of(record))
        elif kind not in _WITHOUT_EVENTS:
            return None
        return ()

    def _begin(self, meta: Record) -> None:
        if self.context.conversation:
            return  # A fork repeats its parent's header after its own.
        source, parent = meta.get("source"), ""
        if is_subagent := isinstance(source, dict):
            kind = source.get("subagent")
            spawn = kind.get("thread_spawn", {}) if isinstance(kind, dict) else {}
            above = (meta.get("session_id"), (spawn or meta).get("parent_thread_id"))
            parent = next((name for name in above if name and name != meta["id"]), "")
        self.memory["forked_from"] = str(meta.get("forked_from_id") or "")
        self.memory["own_from"] = int(meta.get("subagent_history_start_ordinal") or 0)
        self.context = self.context._replace(
            conversation=str(parent or meta["id"]),
            subagent=str(meta["id"]) if is_subagent else "",
            folder=str(meta.get("cwd", "")),
            branch=str((meta.get("git") or {}).get("branch") or ""),
            provider=str(meta.get("model_provider") or ""),
            headless=source == "exec",
        )

    def _message(self, message: Record, time: float) -> Sequence[Event]:
        match message["type"]:
            case "task_started":
                self.memory["turn"] = message.get("turn_id", "")
            case "user_message":
                return self._prompt(message["message"], time)
            case "item_completed":
                return self._completed(message, time)
            case "turn_aborted" if message.get("reason") == "interrupted":
                if not self.context.subagent:
                    return [Event("interruption", self._id("aborted", time), time, self.context)]
            case "token_count" if info := message.get("info"):
                # The same count is written again whenever the rate limits change.
                total = info["total_token_usage"]["total_tokens"]
                if total != self.memory.get("tokens"):
                    self.memory["tokens"] = total
                    tokens = int(info["last_token_usage"]["total_tokens"])
                    name = f"{self.memory.get('turn')}:{total}"
                    return [Event("usage", name, time, self.context, tokens=tokens)]
        return ()

    def _id(self, text: str, time: float) -> str:
        """Some records have no id. A fork changes their time, but not their turn."""
        turn = self.memory.get("turn") or time
        return hashlib.sha256(f"{turn} {text}".encode(errors="replace")).hexdigest()[:24]

    def _prompt(self, text: str, time: float) -> list[Event]:
        text = own_text(text.rpartition(_REQUEST)[2])
        name = self._id(text, time)
        if self.context.subagent or _HARNESS_TEXT.match(text) or name == self.memory.get("prompt"):
            return []
        self.memory["prompt"] = name
        return [Event("prompt", name, time, self.context, text)] if text else []

    def _completed(self, message: Record, time: float) -> list[Event]:
        """In code mode the model writes scripts, and only these records have their calls."""
        item = message["item"]
        if item["type"] == "UserMessage":
            return self._prompt(text_of(item["content"]), time)
        if not (name := str(item.get("id"))).startswith("exec-"):
            return []
        self.memory.pop("script", None)
        action: Action
        if item["type"] == "CommandExecution":
            tool, action, text = "exec_command", "shell", _command(item["command"])
            output = item.get("aggregated_output")
        elif item["type"] == "FileChange":
            tool, action, text = "apply_patch", "edit", next(iter(item["changes"]), "")
            output = item.get("stderr")
        elif item["type"] == "McpToolCall":
            tool, action = f"mcp__{item['server']}__{item['tool']}", "other"
            text, error = target_of(item.get("arguments")), item.get("error") or {}
            output = error.get("message") or text_of((item.get("result") or {}).get("content"))
        else:
            return []
        started = message.get("started_at_ms", time * 1000) / 1000
        call = Event("call", name, started, self.context, bounded(text), tool, action)
        call = placed(call, unquote(str(item.get("cwd") or "").removeprefix("file://")))
        call = call._replace(unsandboxed=bool(self.memory.get("unsandboxed")))
        if item.get("status") == "declined":
            return [call, Event("denial", name, time, self.context)]
        return [call, self._result(name, time, output or "", item.get("status") == "failed")]

    def _item(self, item: Record, time: float) -> Sequence[Event]:
        match item["type"]:
            case "message" if item["role"] == "assistant":
                text = bounded(text_of(item["content"]))
                return [Event("text", self._id(text, time), time, self.context, text)]
            case "function_call" | "custom_tool_call":
                return self._call(item, time)
            case "function_call_output" | "custom_tool_call_output":
                return self._output(str(item["call_id"]), text_of(item["output"]), time)
        return ()

    def _call(self, item: Record, time: float) -> list[Event]:
        name, tool = str(item["call_id"]), str(item["name"])
        given, script = json_object(item.get("arguments", "")) or {}, item.get("input", "")
        action: Action = "other"
        if tool == "exec":
            commands = _SCRIPTED_COMMAND.findall(script)
            self.memory["script"] = bounded(json.loads(commands[0])) if len(commands) == 1 else ""
            self.memory["unsandboxed"] = "require_escalated" in script
            return []
        if tool == "write_stdin":
            process = str(given.get("session_id"))
            if running := self.memory.get("running", {}).get(process):
                running["poll"] = name
            return []
        if tool in _SHELLS:
            action, text = "shell", _command(given.get("cmd") or given.get("command", ""))
        elif tool == "apply_patch":
            patched = _PATCHED.search(script or given.get("input", ""))
            action, text = "edit", patched[1] if patched else ""
        else:
            text = target_of(given)
            if (namespace := item.get("namespace") or "").startswith("mcp__"):
                tool = f"{namespace.removesuffix('__')}__{tool}"
        asks = given.get("sandbox_permissions") == "require_escalated"
        call = Event("call", name, time, self.context, text, tool, action, unsandboxed=asks)
        return [placed(call, str(given.get("workdir") or ""))]

    def _output(self, name: str, text: str, time: float) -> list[Event]:
        if text.startswith('{"output"') and (whole := json_object(text)):
            failed = bool(whole.get("metadata", {}).get("exit_code"))
            return [self._result(name, time, whole["output"], failed)]
        head, marked, body = text.partition("\nOutput:\n")
        if head.startswith("Script "):
            return self._script_output(name, head, body, time)
        running = self.memory.setdefault("running", {})
        if process := next((key for key in running if running[key]["poll"] == name), None):
            earlier = running.pop(process)
            name, body = earlier["call"], earlier["output"] + body
        if marked and (ended := _EXIT.findall(head)):
            is_stopped = ended[-1] == "130"  # The agent sent Ctrl-C.
            return [] if is_stopped else [self._result(name, time, body, ended[-1] != "0")]
        if marked and (started := _RUNNING.findall(head)):
            running[started[-1]] = {"call": name, "poll": "", "output": bounded(body)}
            if len(running) > _MAX_RUNNING:
                del running[next(iter(running))]
            return []
        if process or text.startswith(("aborted", "Command blocked by PreToolUse hook")):
            return []
        if _TOOL_ERROR.match(text) and _DENIED.match(text):
            return [Event("denial", name, time, self.context)]
        failed = bool(_TOOL_ERROR.match(text))
        return [self._result(name, time, _unwrapped(text) if failed else text, failed)]

    def _script_output(self, name: str, head: str, body: str, time: float) -> list[Event]:
        """Report a script's command if no record of its own did, or else the script's failure."""
        command = self.memory.pop("script", "")
        if command and (ended := _SCRIPTED_RESULT.search(body)):
            call = Event("call", name, time, self.context, command, "exec_command", "shell")
            return [call, self._result(name, time, json.loads(ended[2]), ended[1] != "0")]
        if head.startswith("Script failed") and "PreToolUse hook" not in body:
            call = Event("call", name, time, self.context, command, "exec")
            return [call, self._result(name, time, body, True)]
        return []

    def _result(self, name: str, time: float, text: str, failed: bool) -> Event:
        return Event("result", name, time, self.context, own_text(text), failed=failed)


def _unwrapped(error: str) -> str:
    """A command that the sandbox stopped has its output inside a dump of Codex's own error."""
    if not error.startswith("exec_command failed for "):
        return error
    error = re.sub(r"\\+[nt\"]", lambda escape: _ESCAPED[escape[0][-1]], bounded(error))
    outputs = re.findall(r'(?:text|message): "(?!Codex\()(.*?)(?:", \w+: |" \}|\Z)', error, re.S)
    return re.sub(r'^Rejected\("`.*` |"\)$', "", "\n".join(outputs), flags=re.S) or error


def _command(command: Any) -> str:
    if isinstance(command, list):
        is_script = len(command) == 3 and command[1] in ("-c", "-lc")
        command = command[2] if is_script else shlex.join(command)
    return bounded(str(command))


def _folder_of(record: Record) -> str | None:
    if record.get("type") == "session_meta" and isinstance(meta := record.get("payload"), dict):
        return str(meta.get("cwd", ""))
    return None


def _candidates(folders: Sequence[Path], home: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    for place in ("sessions", "archived_sessions"):
        yield from (home / place).rglob("rollout-*.jsonl*")


FORMAT = Format("codex", _Parser, _folder_of, _candidates, _NOISE.match)
