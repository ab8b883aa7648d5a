"""Serve a run's tools over MCP, on stdio or on loopback HTTP. The SDK is slow to import."""

import asyncio
import hashlib
import json
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from typing import Any, Self

import anyio
import anyio.to_thread
import uvicorn
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from hardwon.api import Run
from hardwon.errors import Invalid
from hardwon.harnesses.base import ToolServer
from hardwon.harnesses.profile import CALL_ID, SERVER
from hardwon.host.agent_tools import Arguments, Handler, Reply, Tool
from hardwon.host.hook_wire import Hook, HookWire, call_id_in, hook_text, is_hook
from hardwon.host.lifecycle import Lifecycle
from hardwon.platform.event_loop import in_thread
from hardwon.runs.folder import new_run_id
from hardwon.workflows.toolspec import ALIAS, NAME

# A pause this long ends a turn, so that its notes can be curated and the caps start afresh.
IDLE_SECONDS = 300.0
# Claude Code abandons a call after 60 s, and its agent would then do the job a second time.
WAIT_SECONDS = 50.0
STILL_RUNNING = Reply(
    '{"outcome": {"status": "running"}, "next": "Make this same call again to wait for its end. '
    'No step is repeated. Do not do the job yourself meanwhile."}'
)


class _LongCalls:
    """Replies before the client times out. Repeating a call goes on waiting for its result."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler
        self._running: dict[str, asyncio.Task[Reply]] = {}

    async def call(self, arguments: Arguments, call_id: str | None) -> Reply:
        if arguments.get("action") in ("inspect", "load"):
            self._running.clear()  # from here on, the same arguments run another draft
        key = json.dumps(arguments, sort_keys=True)
        task = self._running.pop(key, None) or asyncio.create_task(
            in_thread(partial(self._handler, arguments, call_id))
        )
        await asyncio.wait([task], timeout=WAIT_SECONDS)
        if task.done():
            return task.result()
        self._running[key] = task
        return STILL_RUNNING


def mcp_server(
    tools: Sequence[Tool], instructions: str | None = None, hook: Hook | None = None
) -> Server[Any]:
    """Build an MCP server that lists and calls these tools, and passes hooks to `hook`."""
    handlers = {tool.name: tool.handler for tool in tools}
    workflow = _LongCalls(handlers[NAME]) if NAME in handlers else None

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=tool.schema,
                    # Without this, Claude Code's plan mode would not let the agent read a note.
                    annotations=types.ToolAnnotations(read_only_hint=True)
                    if tool.name == "recall"
                    else None,
                )
                for tool in tools
            ]
        )

    async def call_tool(
        _: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        meta: dict[str, Any] = dict(params.meta or {})
        given = dict(params.arguments or {})
        carried = given.pop(CALL_ID, None)
        call_id = call_id_in(meta) or (carried if isinstance(carried, str) else None)
        if hook and is_hook(params.name, meta):
            reply = Reply(await hook_text(hook, given, meta))
        elif workflow and params.name in (NAME, ALIAS):
            reply = await workflow.call(given, call_id)
        elif handler := handlers.get(params.name):
            reply = await anyio.to_thread.run_sync(handler, given, call_id)
        else:
            reply = Reply(f"The only tools are {', '.join(handlers)}.", is_error=True)
        content = types.TextContent(type="text", text=reply.text)
        return types.CallToolResult(content=[content], is_error=reply.is_error)

    return Server(
        SERVER,
        version=version("hardwon"),
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def serve_stdio(
    tools: Sequence[Tool], instructions: str | None = None, hook: Hook | None = None
) -> None:
    """Serve until the client closes our standard input."""
    server = mcp_server(tools, instructions)

    async def serve() -> None:
        wire: Any = hook and HookWire(hook)
        async with stdio_server(wire, wire) as (reading, writing):
            await server.run(reading, writing, server.create_initialization_options())

    anyio.run(serve)


class ToolHost:
    """Serves the tools of any number of runs over HTTP. A token reaches only its own run's.

    It is a thread of this process, so a run's secrets never have to be written down.
    """

    def __init__(self, port: int = 0) -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise Invalid(f"Port {port} cannot be used ({error.strerror}). Try another.") from error
        # Connections inherit it. Without it, each reply's body waits 40 ms for the headers' ACK.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}/mcp"
        hosts = [f"127.0.0.1:{port}", f"localhost:{port}"]
        self._security = TransportSecuritySettings(
            allowed_hosts=hosts, allowed_origins=[f"http://{host}" for host in hosts]
        )
        self._servers: dict[bytes, Server[Any]] = {}
        config = uvicorn.Config(
            self._app,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=2,
        )
        self._uvicorn = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._serve, name="hardwon-tools", daemon=True)
        self._thread.start()

    @contextmanager
    def serving(
        self, tools: Sequence[Tool], instructions: str | None = None, hook: Hook | None = None
    ) -> Iterator[ToolServer]:
        """Offer the tools under a new token, which is good until the block ends."""
        token = secrets.token_urlsafe(32)
        self._servers[_key(token)] = mcp_server(tools, instructions, hook)
        try:
            yield ToolServer(self.url, token, hooks=hook is not None)
        finally:
            del self._servers[_key(token)]

    def close(self) -> None:
        self._uvicorn.should_exit = True
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _serve(self) -> None:
        with self._socket:  # if the server dies, clients are refused rather than left waiting
            self._uvicorn.run([self._socket])

    async def _app(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        server = self._servers.get(_key(token)) if scheme.lower() == "bearer" else None
        if server is None:
            body = {"error": {"message": "Send the bearer token of a run that is under way."}}
            await JSONResponse(body, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
            return
        # No sessions, so nothing of a run is left behind when its token goes.
        manager = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, security_settings=self._security
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)


def _key(token: str) -> bytes:
    """Hash a token, so that the time which a lookup takes says nothing about it."""
    return hashlib.sha256(token.encode()).digest()


class ClientTurns:
    """Splits the calls of a client that stays connected for days into turns, each with a run."""

    def __init__(self, lifecycle: Lifecycle, make_tools: Callable[[Run], list[Tool]]) -> None:
        self.lifecycle = lifecycle
        self._make_tools = make_tools
        self._tools = {tool.name: tool for tool in make_tools(self.run)}
        self._lock = threading.Lock()
        self._open_calls = 0
        self._last_call: float | None = None

    @property
    def run(self) -> Run:
        assert self.lifecycle.run
        return self.lifecycle.run

    def tools(self) -> list[Tool]:
        """Return tools that always call the current turn's run."""
        return [tool._replace(handler=partial(self._call, n)) for n, tool in self._tools.items()]

    def finished(self) -> Lifecycle | None:
        """If the client has paused since its last call, start a new turn and return the old one."""
        with self._lock:
            if self._open_calls or self._last_call is None:
                return None
            return self._next_turn() if time.monotonic() - self._last_call >= IDLE_SECONDS else None

    def _next_turn(self) -> Lifecycle:
        ended = self.lifecycle.next_turn(new_run_id("mcp"))
        self._tools = {tool.name: tool for tool in self._make_tools(self.run)}
        self._last_call = None
        return ended

    def _call(self, name: str, arguments: Arguments, call_id: str | None) -> Reply:
        with self._lock:
            if self.run.closed:  # A curator took it to be abandoned.
                self._next_turn()
            self._open_calls += 1
        try:
            return self._tools[name].handler(arguments, call_id)
        finally:
            with self._lock:
                self._open_calls -= 1
                self._last_call = time.monotonic()
