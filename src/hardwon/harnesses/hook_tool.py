"""Hooks that a harness sends to our tool server, as calls of a tool that the server does not list.

A hook's settings name each field of the event that is to be an argument of the call.
"""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from hardwon.harnesses.profile import HOOK_TOOL, PART, PARTS, SERVER
from hardwon.harnesses.values import Json

_ALWAYS = ("hook_event_name", "session_id", "cwd", "transcript_path")
_CALL = ("tool_name", "tool_input", "tool_use_id")
_FIELDS = {
    "UserPromptSubmit": ("prompt", "permission_mode"),
    "PreToolUse": (*_CALL, "permission_mode"),
    "PostToolUse": (*_CALL, "tool_response"),
    "PostToolUseFailure": (*_CALL, "error"),
    "SubagentStart": ("agent_id", "agent_type"),
    "Stop": ("last_assistant_message",),
}
# All that a frozen server can cost a call of a tool that is not ours.
CALL_SECONDS = 3
HOOK_SECONDS = 10
# What the harness calls a plugin's tool server, and its tools.
PLUGIN_SERVER = f"plugin:{SERVER}:{SERVER}"
PLUGIN_PREFIX = f"mcp__plugin_{SERVER}_{SERVER}__"


def hook_group(
    event: str,
    fields: Iterable[str] = (),
    tools: Iterable[str] = (),
    server: str = SERVER,
    in_parts: bool = False,
) -> Json:
    """Return the settings of a hook that `server` answers, for all tools or for these patterns.

    `fields` are those of the event that only this harness has. With `in_parts`, several hooks share
    the event.
    """
    given = {name: f"${{{name}}}" for name in (*_ALWAYS, *_FIELDS.get(event, ()), *fields)}
    seconds = CALL_SECONDS if "tool_name" in given else HOOK_SECONDS
    hook = {"type": "mcp_tool", "server": server, "tool": HOOK_TOOL, "input": given}
    matcher = {"matcher": pattern} if (pattern := "|".join(tools)) else {}
    # A section is too long for one hook.
    parts: list[Json] = [{"input": given | {PART: part}} for part in PARTS]
    hooks = parts if in_parts else [{}, *parts] if event == "SubagentStart" else [{}]
    return {**matcher, "hooks": [hook | {"timeout": seconds} | each for each in hooks]}


def parsed(arguments: Mapping[str, Any], *names: str) -> Json:
    """Return the event of a harness that sends these fields as JSON text, and absent ones as ""."""
    event = {name: value for name, value in arguments.items() if value != ""}
    for name in event.keys() & names:
        with suppress(TypeError, ValueError, RecursionError):
            if isinstance(value := json.loads(event[name]), dict | list):
                event[name] = value
    return event
