"""The events that a running harness reports, in one form for all of them, and their reader."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from hardwon.harnesses.route import Endpoint
from hardwon.harnesses.values import Env, Json


class Text(NamedTuple):
    """One whole message of the agent."""

    text: str


class ToolCall(NamedTuple):
    """A call of a tool, by the harness's name for it. An MCP tool is `mcp__<server>__<tool>`."""

    id: str
    name: str
    arguments: Json


class ToolResult(NamedTuple):
    """The text that the call with this `id` returned."""

    id: str
    name: str
    text: str
    is_error: bool = False


class Usage(NamedTuple):
    """Tokens spent. `input_tokens` includes `cached_tokens`. Not all harnesses report cost."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = None

    def plus(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            sum(costs) if costs else None,
        )


Status = Literal["completed", "failed", "cancelled", "timed_out"]


class End(NamedTuple):
    """The last event of every run. `session` is the id that resumes the conversation."""

    status: Status
    answer: str = ""
    error: str | None = None
    session: str | None = None


Event = Text | ToolCall | ToolResult | Usage | End
# Stands for a call that could not be read, and so may have been any tool's.
UNKNOWN_CALL = ToolCall("", "unknown", {})


class Reader:
    """Turns one harness's JSON lines into events, and keeps what its `End` needs."""

    def __init__(self, spent: Usage) -> None:
        self.spent = spent
        self.env: Env = {}  # the harness's, once it has started
        self.session: str | None = None
        self.answer = ""
        self.structured: Any = None
        self.error: str | None = None
        self.finished = False  # an exit status of 0 does not prove it
        self.usage = Usage()
        self.endpoint: Endpoint | None = None

    def read(self, line: Json) -> Iterator[Event]:
        """Yield the events in one line."""
        raise NotImplementedError

    def unreported(self, env: Env) -> Iterator[Event]:
        """Yield the calls that the lines left out, once the harness has ended."""
        return iter(())


def text_of(content: str | list[Json] | None) -> str:
    """Return the text of a message or tool result, whether it came plain or in blocks."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content or () if "text" in block)
