"""Answer a conversation's hooks from one long-lived process, which keeps its stores open."""

import asyncio
import gc
import json
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from hardwon.harnesses.registry import get_profile
from hardwon.host.hook_queue import HookQueue, Send
from hardwon.integrations.hook_state import HookRequest, Json, parse_event
from hardwon.integrations.hooks.conversation import open_personal, open_store
from hardwon.integrations.hooks.gaps import listening
from hardwon.integrations.hooks.handlers import fault_reply, handle
from hardwon.integrations.hooks.plugin import with_permission, with_usual_names
from hardwon.integrations.hooks.tool_calls import ToolCalls, answer_call
from hardwon.platform.event_loop import in_thread
from hardwon.store.off_switch import is_off, was_off

# Long enough for a reply to leave before the work that follows it takes the interpreter.
_SENDING_SECONDS = 0.001


def serve_mcp(request: HookRequest) -> None:
    """Serve the tools and the hooks over MCP, until the harness closes our standard input."""
    from hardwon.host.mcp_stdio import serve_stdio  # Too slow to load for `serve_lines`.

    gc.freeze()  # Or a hook, and the exit, would wait for a pass over all that the SDK has made.
    profile, calls = get_profile(request.harness), ToolCalls(request)
    offered = [] if request.is_off else calls.offered(request.cwd)
    tools = [each._replace(handler=partial(calls.by_ticket, each.name)) for each in offered]
    if not profile.call_id_key:  # The harness checks the arguments after a hook has added one.
        tools = [each._replace(schema=_open_schema(each.schema)) for each in tools]
    with listening(request) as request:
        hooks = _hook_queue(request)

        async def answer(arguments: Mapping[str, Any], meta: Json) -> Json:
            event = profile.hook_event(arguments, meta)
            if not request.by_plugin:
                return await hooks.reply(event)
            return with_permission(event, await hooks.reply(with_usual_names(event)))

        try:
            serve_stdio(tools, hook=answer)
        finally:
            hooks.close()


def _open_schema(schema: Json) -> Json:
    return {name: value for name, value in schema.items() if name != "additionalProperties"}


def serve_lines(request: HookRequest) -> None:
    """Serve a harness that has no MCP client. A line has an `id`, and an `event` or a `call`."""

    async def answer(asked: Json) -> None:
        if "event" in asked:
            reply = await hooks.reply(asked["event"])
        else:
            reply = await in_thread(lambda: _call(request._replace(event=asked["call"])))
        print(json.dumps({"id": asked["id"], "reply": reply}), flush=True)

    async def serve() -> None:
        async with asyncio.TaskGroup() as tasks:
            while line := await in_thread(sys.stdin.buffer.readline):
                tasks.create_task(answer(json.loads(line)))

    with listening(request) as request:
        hooks = _hook_queue(request)
        asyncio.run(serve())
        hooks.close()


def _call(request: HookRequest) -> Json:
    try:
        return answer_call(request)
    except Exception as error:
        return fault_reply(request, error)


def _hook_queue(request: HookRequest) -> HookQueue:
    def answer(event: Json, send: Send) -> None:
        def send_first(reply: Json) -> None:
            send(reply)
            time.sleep(_SENDING_SECONDS)

        try:
            if not request.is_off:
                send(handle(request._replace(event=parse_event(event)), send=send_first))
        except Exception as error:
            send(fault_reply(request, error))

    def is_off_for(event: Json) -> bool:
        return was_off(request.data, str(event.get("session_id")))

    sys.setswitchinterval(_SENDING_SECONDS / 2)
    hooks = HookQueue(answer, is_off_for)
    hooks.put(lambda: _warm_up(request))
    return hooks


def _warm_up(request: HookRequest) -> None:
    """Load what the first prompt would wait for, the embedder above all."""
    with suppress(Exception):  # A hook meets the same fault, and reports it.
        off = request.is_off or is_off(request.cwd, request.data, request.env)
        if not off and request.is_installed(request.cwd):
            store = open_store(request, request.store_for(request.cwd))
            for each in store.layers(open_personal(request)):
                each.context.search(each.repo.view(), "warm up", 1, pad=False)
