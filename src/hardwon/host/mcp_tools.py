"""List and call tools in MCP's terms, whichever transport carries them."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import anyio.to_thread

from hardwon.harnesses.profile import CALL_ID, HOOK_TOOL
from hardwon.harnesses.registry import profiles
from hardwon.harnesses.values import Json
from hardwon.host.agent_tools import Arguments, Handler, Reply, Tool
from hardwon.platform.event_loop import in_thread
from hardwon.workflows.toolspec import ALIAS, NAME

# Takes the arguments and the `_meta` of a call of the hook tool, and returns the hook's reply.
Hook = Callable[[Arguments, Json], Awaitable[Json]]

# Where each harness puts the model's id for a call.
_CALL_ID_KEYS = [profile.call_id_key for profile in profiles()]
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


class McpTools:
    """Answers `tools/list` and `tools/call`.

    With `carries_ids`, a hook adds a call's id to its arguments. Else only a model can have.
    """

    def __init__(
        self, tools: Sequence[Tool], hook: Hook | None, *, carries_ids: bool = False
    ) -> None:
        self.listing: Json = {"tools": [_declaration(tool) for tool in tools]}
        self._hook, self._carries_ids = hook, carries_ids
        self._handlers = {tool.name: tool.handler for tool in tools}
        self._workflow = _LongCalls(self._handlers[NAME]) if NAME in self._handlers else None

    def is_hook(self, name: object, meta: Json) -> bool:
        """Return whether a call is a hook's. The model must not be able to make up an event."""
        return name == HOOK_TOOL and _call_id_in(meta) is None

    async def call(self, name: str, arguments: Arguments, meta: Json) -> Json:
        """Return the result of a call."""
        given = dict(arguments)
        carried = given.pop(CALL_ID, None)
        is_carried = self._carries_ids and isinstance(carried, str)
        call_id = _call_id_in(meta) or (carried if is_carried else None)
        if self._hook and self.is_hook(name, meta):
            output = await self._hook(given, meta)
            reply = Reply(json.dumps(output) if output else "")
        elif self._workflow and name in (NAME, ALIAS):
            reply = await self._workflow.call(given, call_id)
        elif handler := self._handlers.get(name):
            reply = await anyio.to_thread.run_sync(handler, given, call_id)
        else:
            reply = Reply(f"The only tools are {', '.join(self._handlers)}.", is_error=True)
        return {"content": [{"type": "text", "text": reply.text}], "isError": reply.is_error}


def _call_id_in(meta: Json) -> str | None:
    """Return the model's id for a call, given its `_meta`. A harness's own call has none."""
    return next((meta[key] for key in _CALL_ID_KEYS if isinstance(meta.get(key), str)), None)


def _declaration(tool: Tool) -> Json:
    declared: Json = {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.schema,
    }
    if tool.name == "recall":  # Or Claude Code's plan mode would not let the agent read a note.
        declared["annotations"] = {"readOnlyHint": True}
    return declared
