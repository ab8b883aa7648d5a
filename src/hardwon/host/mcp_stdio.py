"""Serve tools over MCP on standard input and output, and answer hooks before the SDK sees them.

The SDK would double a hook's time, and drops a call that the client has given up on. A hook that
comes too late for its reply must still be recorded.
"""

import asyncio
import json
import os
import signal
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

import anyio
from mcp.server.stdio import stdio_server

from hardwon.harnesses.profile import HOOK_TOOL
from hardwon.harnesses.values import Json, json_object
from hardwon.host.agent_tools import Tool
from hardwon.host.mcp_server import sdk_server
from hardwon.host.mcp_tools import Hook, McpTools


def serve_stdio(
    tools: Sequence[Tool], instructions: str | None = None, hook: Hook | None = None
) -> None:
    """Serve until the client closes our standard input. A hook may put a call's id in its input."""
    offered = McpTools(tools, hook, carries_ids=hook is not None)
    server = sdk_server(offered, instructions)

    async def serve() -> None:
        wire: Any = hook and _HookWire(offered)
        async with stdio_server(wire, wire) as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(serve)


class _HookWire:
    """Stands in for the SDK's standard input and output, and gives it every line but a hook's."""

    def __init__(self, tools: McpTools) -> None:
        self._tools = tools
        self._loop = asyncio.get_running_loop()
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()
        self._answering: set[asyncio.Task[None]] = set()
        self._input, self._output = os.dup(0), os.dup(1)
        # Nothing else in this process, and no child, may read or write the wire.
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        # Most harnesses end a server this way. What has arrived must still be recorded.
        for number in (signal.SIGINT, signal.SIGTERM):
            self._loop.add_signal_handler(number, self._lines.put_nowait, None)
        threading.Thread(target=self._read, name="hardwon-input", daemon=True).start()

    async def __aiter__(self) -> AsyncIterator[str]:
        while (line := await self._lines.get()) is not None:
            yield line

    async def write(self, text: str) -> None:
        data = text.encode()
        with suppress(ConnectionError):  # The client has gone, so its input ends too.
            while data:
                data = data[os.write(self._output, data) :]

    async def flush(self) -> None:
        """Do nothing, since `write` keeps nothing back."""

    def _read(self) -> None:
        with suppress(OSError), open(self._input, "rb") as lines:
            for line in lines:
                self._loop.call_soon_threadsafe(self._route, line.decode(errors="replace"))
        self._loop.call_soon_threadsafe(self._lines.put_nowait, None)

    def _route(self, line: str) -> None:
        match json_object(line) if HOOK_TOOL in line else None:
            case {"method": "tools/call", "id": id, "params": {"arguments": dict(given)} as params}:
                meta = params.get("_meta") or {}
                if isinstance(meta, dict) and self._tools.is_hook(params.get("name"), meta):
                    self._answering.add(task := asyncio.create_task(self._answer(id, given, meta)))
                    task.add_done_callback(self._answering.discard)
                    return
        self._lines.put_nowait(line)

    async def _answer(self, id: object, arguments: Json, meta: Json) -> None:
        result = await self._tools.call(HOOK_TOOL, arguments, meta) | {"resultType": "complete"}
        await self.write(json.dumps({"jsonrpc": "2.0", "id": id, "result": result}) + "\n")
