"""Copilot CLI's transcripts: a file for each conversation, with its subagents' events too."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from hardwon.harnesses.copilot import OWN_PROVIDER, PROFILE, result_of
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
    **dict.fromkeys(("view", "grep", "rg", "glob"), "read"),
}
# The first words of the types that have no events, besides those that the parser names.
_WITHOUT_EVENTS = {
    *("agent", "assistant", "command", "elicitation", "exit_plan_mode", "external_tool", "hook"),
    *("human_response", "mcp", "model", "permission", "prompt_cache_break", "sandbox", "session"),
    *("skill", "subagent", "system", "tool", "tool_search", "user_input", "workflow"),
}
_NOISE = re.compile(rb'\{"type":"(?:hook\.|system\.message|assistant\.(?:turn_|reasoning))')
_SHELL_FRAME = re.compile(r"<shellId: \S+ (completed with exit code -?\d+>)\Z")


class _Parser(Parser):
    def parse(self, record: Record) -> Sequence[Event] | None:
        kind, data, time = record["type"], record["data"], time_of(record)
        if kind in ("session.start", "session.resume", "session.context_changed"):
            self._locate(data)
        elif kind == "session.usage_record":
            provider = OWN_PROVIDER if data["usage"].get("isByok") else PROFILE.provider
            self.context = self.context._replace(provider=provider)
            self.memory["counts"] = True
        elif kind == "assistant.message":
            self.context = self.context._replace(model=str(data.get("model", "")))
        self._track_question(kind, data)
        subagent = str(record.get("agentId") or data.get("parentToolCallId") or "")
        context = self.context._replace(subagent=subagent)
        match kind:
            case "user.message" if not (subagent or data.get("isAutopilotContinuation")):
                is_typed = data.get("source") in (None, "user")
                text = own_text(data["content"]) if is_typed else ""
                return [Event("prompt", record["id"], time, context, text)] if text else ()
            case "assistant.message":
                said = Event("text", record["id"], time, context, bounded(data["content"]))
                # Older versions count only what the model wrote.
                tokens = 0 if "counts" in self.memory else int(data.get("outputTokens") or 0)
                spent = Event("usage", record["id"], time, context, tokens=tokens)
                return [each for each in (said, spent) if each.text or each.tokens]
            case "session.usage_record":
                tokens = sum(
                    data["usage"].get(name) or 0 for name in ("inputTokens", "outputTokens")
                )
                return [Event("usage", record["id"], time, context, tokens=tokens)]
            case "tool.execution_start":
                return [self._call(data, time, context)]
            case "tool.execution_complete":
                return self._result(data, time, context)
            case "permission.completed" if data["result"]["kind"] == "denied-interactively-by-user":
                reason = bounded(data["result"].get("feedback") or "")
                return [Event("denial", data["toolCallId"], time, context, reason)]
            case "abort" if data.get("reason") in ("user_initiated", "user_abort") and not subagent:
                # Escape at a question refuses its call, too.
                asked = self.memory.pop("asked", None)
                denials = [Event("denial", asked, time, context)] if asked else []
                return [*denials, Event("interruption", record["id"], time, context)]
        return () if kind.partition(".")[0] in {*_WITHOUT_EVENTS, "user", "abort"} else None

    def _track_question(self, kind: str, data: Record) -> None:
        """Remember the call that the person is asked about. Its cancellation is no answer."""
        is_answer = kind == "permission.completed" and data["result"]["kind"] != "cancelled"
        if kind == "permission.requested":
            self.memory["asked"] = data["permissionRequest"].get("toolCallId")
        elif is_answer or kind == "assistant.message":
            self.memory.pop("asked", None)

    def _locate(self, data: Record) -> None:
        place = data.get("context", data)
        self.context = self.context._replace(
            conversation=str(data.get("sessionId") or self.context.conversation),
            folder=str(place.get("cwd") or self.context.folder),
            branch=str(place.get("branch") or ""),
        )

    def _call(self, data: Record, time: float, context: Context) -> Event:
        id, tool, given = data["toolCallId"], data["toolName"], data.get("arguments")
        self.memory.setdefault("tools", {})[id] = tool
        patched = PROFILE.paths_in(tool, {"input": given}) if isinstance(given, str) else []
        target, action = "".join(patched[:1]) or target_of(given), _ACTIONS.get(tool, "other")
        return Event("call", id, time, context, target, PROFILE.usual_tool(tool), action)

    def _result(self, data: Record, time: float, context: Context) -> list[Event]:
        tool = self.memory.get("tools", {}).pop(data["toolCallId"], "")
        if (data.get("error") or {}).get("code") in ("denied", "rejected", "aborted"):
            return []
        text, failed = result_of(tool, data)
        text = own_text(_SHELL_FRAME.sub(r"<\1", text))
        return [Event("result", data["toolCallId"], time, context, text, failed=failed)]


def _folder_of(record: Record) -> str | None:
    if record.get("type") != "session.start":
        return None
    return str((record["data"].get("context") or {}).get("cwd", ""))


def _candidates(folders: Sequence[Path], home: Path, environ: Mapping[str, str]) -> Iterator[Path]:
    return home.glob("session-state/*/events.jsonl")


FORMAT = Format("copilot", _Parser, _folder_of, _candidates, _NOISE.match)
