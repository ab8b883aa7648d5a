"""Read the JSON lines that `opencode run` prints, and those that our plugin adds to them."""

from collections.abc import Iterator

from hardwon.errors import warn
from hardwon.harnesses.route import Endpoint
from hardwon.harnesses.stream import UNKNOWN_CALL, Event, Reader, Text, ToolCall, ToolResult, Usage
from hardwon.harnesses.values import Env, Json


class OpenCodeReader(Reader):
    def __init__(self, spent: Usage) -> None:
        super().__init__(spent)
        self._has_plugin = False
        self._seen: set[tuple[str, str]] = set()

    def read(self, line: Json) -> Iterator[Event]:
        self.session = line.get("sessionID") or self.session
        match line.get("type"):
            case "hardwon_endpoint":
                self._has_plugin, self.endpoint = True, Endpoint(*line["endpoint"])
            case "hardwon_answer":
                self.structured, self.finished = line["answer"], True
            case "text" if line["part"]["text"]:
                self.answer = line["part"]["text"]
                yield Text(self.answer)
            case "tool_use" | "step_finish" | "hardwon_part":
                part = line["part"]
                if part["type"] == "tool":
                    yield from self._tool(part)
                elif self._is_new(part, "step"):
                    self.usage, self.finished = self.usage.plus(usage_of(part)), True
            case "error":
                data = line["error"].get("data", {})
                status = f"status {data['statusCode']}: " if data.get("statusCode") else ""
                self.error = self.error or status + (data.get("message") or line["error"]["name"])

    def unreported(self, env: Env) -> Iterator[Event]:
        if self.finished and not self._has_plugin:
            warn("OpenCode did not load hardwon's plugin, so the agent had no notes and no tools.")
            yield UNKNOWN_CALL  # A subagent's calls went unseen.

    def _tool(self, part: Json) -> Iterator[Event]:
        state = part["state"]
        if self._is_new(part, "call"):
            yield ToolCall(part["callID"], part["tool"], state["input"])
        if state["status"] in ("completed", "error") and self._is_new(part, "result"):
            yield ToolResult(part["callID"], part["tool"], *result_of(part))

    def _is_new(self, part: Json, what: str) -> bool:
        """Both OpenCode and the plugin print the main agent's parts."""
        is_new = (part["id"], what) not in self._seen
        self._seen.add((part["id"], what))
        return is_new


def result_of(part: Json) -> tuple[str, bool]:
    """Return what a call that has ended returned, and whether it failed."""
    state = part["state"]
    if state["status"] == "error":
        return state["error"], True
    # A command that ran out of time has null as its status.
    return state["output"], part["tool"] == "bash" and state["metadata"].get("exit", 0) != 0


def usage_of(part: Json) -> Usage:
    """Return what one request cost, given the part that ends it."""
    tokens, cache = part["tokens"], part["tokens"]["cache"]
    read = tokens["input"] + cache["read"] + cache["write"]
    return Usage(read, tokens["output"] + tokens["reasoning"], cache["read"], part["cost"])
