"""Read the JSON lines that a running Gemini CLI prints.

They have only what its screen would show of a result, and no call of a subagent. The guard needs
all that the model read, so results are taken from the transcripts.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from hardwon.harnesses.command_hooks import CommandHooksProfile
from hardwon.harnesses.stream import (
    UNKNOWN_CALL,
    Event,
    Reader,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from hardwon.harnesses.values import Env, Json, json_object

# It prints a result a moment before it records it.
_RECORDING_SECONDS = 2.0


class GeminiReader(Reader):
    def __init__(
        self,
        spent: Usage,
        profile: CommandHooksProfile,
        result_of: Callable[[Json], tuple[str, bool]],
    ) -> None:
        super().__init__(spent)
        self.profile, self.result_of = profile, result_of
        self.said: list[str] = []
        self.names: dict[str, str] = {}
        self.results: dict[str, Json] = {}
        self.offsets: dict[Path, int] = {}
        self.is_recorded = True

    def read(self, line: Json) -> Iterator[Event]:
        kind = line.get("type")
        if kind == "message" and line["role"] == "assistant":
            self.said.append(line["content"])
        elif self.said and kind in ("tool_use", "result"):
            self.answer, self.said = "".join(self.said), []
            yield Text(self.answer)
        if kind == "init":
            self.session = line["session_id"]
            self.offsets = {path: path.stat().st_size for path in self._transcripts()}
        elif kind == "tool_use":
            self.names[line["tool_id"]] = name = self.profile.usual_tool(line["tool_name"])
            yield ToolCall(line["tool_id"], name, line["parameters"])
        elif kind == "tool_result":
            yield from self._result(line)
        elif kind == "result":
            self.finished, stats = True, line.get("stats", {})
            tokens = (stats.get(name, 0) for name in ("input_tokens", "output_tokens", "cached"))
            self.usage = Usage(*tokens)
            if line["status"] != "success":
                self.error = line.get("error", {}).get("message") or self.error or "it gave up."
            else:
                self.error = None
        elif kind == "error" and line.get("severity") == "error":
            self.error = line["message"]

    def unreported(self, env: Env) -> Iterator[Event]:
        self._read_transcripts()
        return self._of_subagents()

    def _result(self, line: Json) -> Iterator[Event]:
        id, deadline = line["tool_id"], time.monotonic() + _RECORDING_SECONDS * self.is_recorded
        self._read_transcripts()
        while id not in self.results and time.monotonic() < deadline:
            time.sleep(0.01)
            self._read_transcripts()
        yield from self._of_subagents()
        text, failed = line.get("output") or "", line["status"] != "success"
        if id in self.results:
            text, failed = self.result_of(self.results.pop(id))
        else:
            self.is_recorded = False
            yield UNKNOWN_CALL
        yield ToolResult(id, self.names.get(id, ""), text, failed)

    def _of_subagents(self) -> Iterator[Event]:
        for id in [id for id in self.results if id not in self.names]:
            call = self.results.pop(id)
            self.names[id] = name = self.profile.usual_tool(call["name"])
            yield ToolCall(id, name, call["args"])
            yield ToolResult(id, name, *self.result_of(call))

    def _transcripts(self) -> list[Path]:
        chats, session = self.profile.home(self.env) / "tmp", self.session or "?"
        own = chats.glob(f"*/chats/session-*-{session[:8]}.jsonl")
        return [each for path in own for each in self.profile.transcripts_beside(path, session)]

    def _read_transcripts(self) -> None:
        for path in self._transcripts():
            with path.open("rb") as file:
                file.seek(self.offsets.get(path, 0))
                for line in (line for line in file if line.endswith(b"\n")):
                    self.offsets[path] = self.offsets.get(path, 0) + len(line)
                    calls = (json_object(line.decode(errors="replace")) or {}).get("toolCalls", ())
                    self.results |= {call["id"]: call for call in calls if call.get("result")}
