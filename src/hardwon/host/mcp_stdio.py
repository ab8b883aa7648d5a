"""Serve tools and hooks over MCP on standard input and output, without the SDK.

Each conversation starts such a server and waits for it. The SDK would make that three times as
slow and twice as large, and it drops a call that the client has given up on, while a hook that
comes too late for its reply must still be recorded. The tests hold these replies to the SDK's.
"""

import asyncio
import json
import os
import signal
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from hardwon import __version__
from hardwon.errors import warn
from hardwon.harnesses.profile import SERVER
from hardwon.harnesses.values import Json, json_object
from hardwon.host.agent_tools import Tool
from hardwon.host.mcp_tools import Hook, McpTools

# A client agrees on one of the first with `initialize`, or names one of the others in each request.
HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_VERSIONS = ("2026-07-28",)
_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_SERVER_KEY = "io.modelcontextprotocol/serverInfo"
_SERVER_INFO = {"name": SERVER, "version": __version__}
_UNCACHED = {"cacheScope": "private", "ttlMs": 0}
_NO_METHOD, _BAD_PARAMS, _INTERNAL, _BAD_VERSION = -32601, -32602, -32603, -32022
# How long the calls that are under way have for their replies, once the input has ended.
_CLOSING_SECONDS = 1.0


def serve_stdio(
    tools: Sequence[Tool], instructions: str | None = None, hook: Hook | None = None
) -> None:
    """Serve until the client closes our standard input. A hook may put a call's id in its input."""
    offered = McpTools(tools, hook, asyncio.to_thread, carries_ids=hook is not None)
    server = _Server(offered, instructions)
    asyncio.run(_Connection(server).serve())


class _Server:
    """Answers requests, each by itself."""

    def __init__(self, tools: McpTools, instructions: str | None) -> None:
        self._tools = tools
        self._about: Json = {"capabilities": {"tools": {"listChanged": False}}}
        if instructions is not None:
            self._about["instructions"] = instructions

    async def answer(self, method: str, params: object) -> Json:
        """Return a response's `result` or its `error`, under that key."""
        if not (isinstance(params, dict) and isinstance(meta := params.get("_meta") or {}, dict)):
            return _error(_BAD_PARAMS, "The parameters and their _meta must be objects.")
        version = None if method == "initialize" else meta.get(_VERSION_KEY)
        if version is not None and version not in STATELESS_VERSIONS:
            versions = {"supported": STATELESS_VERSIONS, "requested": version}
            return _error(_BAD_VERSION, "This protocol version is not supported.", data=versions)
        match method, params:
            case "tools/call", _:
                name, arguments = params.get("name"), params.get("arguments") or {}
                if not (isinstance(name, str) and isinstance(arguments, dict)):
                    return _error(_BAD_PARAMS, "Give a tool's name, and an object of arguments.")
                result = await self._tools.call(name, arguments, meta)
            case "tools/list", _:
                result = self._tools.listing | (_UNCACHED if version else {})
            case "initialize", {"protocolVersion": str(asked)}:
                agreed = asked if asked in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[-1]
                result = self._about | {"protocolVersion": agreed, "serverInfo": _SERVER_INFO}
            case "initialize", _:
                return _error(_BAD_PARAMS, "Give a protocolVersion.")
            case "server/discover", _ if version:
                result = self._about | _UNCACHED | {"supportedVersions": STATELESS_VERSIONS}
            case "ping", _ if not version:
                result = {}
            case _:
                return _error(_NO_METHOD, "This server has only tools.")
        if version:
            result |= {"resultType": "complete", "_meta": {_SERVER_KEY: _SERVER_INFO}}
        return {"result": result}


def _error(code: int, message: str, **more: object) -> Json:
    return {"error": {"code": code, "message": message, **more}}


class _Connection:
    """Reads a message from each line, and writes each response as soon as it is there."""

    def __init__(self, server: _Server) -> None:
        self._server = server
        self._awaited: set[int | str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._input, self._output = os.dup(0), os.dup(1)
        # Nothing else in this process, and no child, may read or write the wire.
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)

    async def serve(self) -> None:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        if threading.current_thread() is threading.main_thread():
            # Most harnesses end a server this way. What has arrived must still be recorded.
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.add_signal_handler(number, ended.set)
        read = partial(self._read, loop, ended.set)
        threading.Thread(target=read, name="hardwon-input", daemon=True).start()
        await ended.wait()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_CLOSING_SECONDS)

    def _read(self, loop: asyncio.AbstractEventLoop, end: Callable[[], None]) -> None:
        with suppress(RuntimeError):  # After a signal, the loop closes first.
            with suppress(OSError), open(self._input, "rb") as lines:
                for line in filter(bytes.strip, lines):
                    loop.call_soon_threadsafe(self._take, line.decode("utf-8-sig", "replace"))
            loop.call_soon_threadsafe(end)

    def _take(self, line: str) -> None:
        match message := json_object(line) or {}:
            case {"id": int(id) | str(id), "method": str(method)}:
                self._awaited.add(id)
                task = asyncio.create_task(self._respond(id, method, message.get("params") or {}))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
            case {"method": "notifications/cancelled", "params": {"requestId": int(id) | str(id)}}:
                self._awaited.discard(id)  # The work goes on.
            case _ if not message:
                warn("The MCP client sent a line that is not a JSON object.")

    async def _respond(self, id: int | str, method: str, params: object) -> None:
        try:
            response = await self._server.answer(method, params)
        except Exception as error:  # Its words may repeat what the guard would refuse.
            response = _error(_INTERNAL, f"The call failed with {type(error).__name__}.")
        if id in self._awaited:
            self._awaited.remove(id)
            data = f"{json.dumps({'jsonrpc': '2.0', 'id': id, **response})}\n".encode()
            with suppress(ConnectionError):  # The client has gone, so its input ends too.
                while data:
                    data = data[os.write(self._output, data) :]
