"""Serve runs' tools over MCP on loopback HTTP. The SDK is slow to import."""

import hashlib
import secrets
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import uvicorn
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from hardwon import __version__
from hardwon.errors import Invalid
from hardwon.harnesses.base import ToolServer
from hardwon.harnesses.profile import SERVER
from hardwon.host.agent_tools import Tool
from hardwon.host.mcp_tools import Hook, McpTools


def sdk_server(tools: McpTools, instructions: str | None) -> Server[Any]:
    """Build an MCP server that lists and calls these tools."""

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult.model_validate(tools.listing)

    async def call_tool(
        _: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        result = await tools.call(params.name, params.arguments or {}, dict(params.meta or {}))
        return types.CallToolResult.model_validate(result)

    return Server(
        SERVER,
        version=__version__,
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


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
        self._servers[_key(token)] = sdk_server(McpTools(tools, hook), instructions)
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
