"""Read the JSON lines that a running Copilot CLI prints."""

from collections.abc import Callable, Iterator

from hardwon.harnesses.command_hooks import CommandHooksProfile, last_records
from hardwon.harnesses.stream import Event, Reader, Text, ToolCall, ToolResult, Usage
from hardwon.harnesses.values import Env, Json

_TOKENS = ("inputTokens", "outputTokens", "cacheReadTokens")


class CopilotReader(Reader):
    def __init__(
        self,
        spent: Usage,
        profile: CommandHooksProfile,
        result_of: Callable[[str, Json], tuple[str, bool]],
    ) -> None:
        super().__init__(spent)
        self.profile, self.result_of = profile, result_of
        self.names: dict[str, str] = {}

    def read(self, line: Json) -> Iterator[Event]:
        data = line.get("data", {})
        match line.get("type"):
            # A subagent's words are not the agent's, but what its tools read still counts.
            case "assistant.message" if data["content"] and "agentId" not in line:
                self.answer, self.error = data["content"], None
                yield Text(self.answer)
            case "tool.execution_start":
                self.names[data["toolCallId"]] = name = self.profile.usual_tool(data["toolName"])
                given = data.get("arguments", {})
                given = given if isinstance(given, dict) else {"input": given}
                yield ToolCall(data["toolCallId"], name, given)
            case "tool.execution_complete":
                name = self.names.get(data["toolCallId"], "")
                yield ToolResult(data["toolCallId"], name, *self.result_of(name, data))
            case "session.error" if "agentId" not in line:
                status = f"Error {data['statusCode']}: " if "statusCode" in data else ""
                self.error = status + data["message"]
            case "result":
                self.session, self.finished = line["sessionId"], True

    def unreported(self, env: Env) -> Iterator[Event]:
        """Take in the usage, which only the transcript has. It is the whole conversation's."""
        path = self.profile.home(env) / "session-state" / (self.session or "?") / "events.jsonl"
        last = next(last_records(path, b'"type":"session.shutdown"'), {})
        if models := last.get("data", {}).get("modelMetrics", {}).values():
            totals = (sum(each["usage"].get(name, 0) for each in models) for name in _TOKENS)
            self.usage = Usage(
                *(max(a - b, 0) for a, b in zip(totals, self.spent[:3], strict=True))
            )
        return iter(())
