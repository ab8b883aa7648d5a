"""What differs when a harness's plugin brings the hooks, and not `hardwon install`.

A plugin is on wherever it is enabled. It stands down where an install covers the folder, so that
nothing is given or learned twice.
"""

import shutil
import sys
from contextlib import suppress
from pathlib import Path

from hardwon.errors import HardwonError
from hardwon.harnesses.hook_tool import PLUGIN_PREFIX
from hardwon.harnesses.profile import ALLOWED_TOOLS, OWN_PREFIX, SERVER
from hardwon.integrations.hook_state import OFF_VARIABLES, HookRequest, Json, editing
from hardwon.store.locate import pointer_path

# How a person calls the plugin's skill.
SKILL = f"/{SERVER}:memory "


def from_plugin(request: HookRequest) -> HookRequest:
    """Return the request of a plugin's hook or server, which does nothing beside an install's."""
    if request.is_installed(request.cwd):
        return request._replace(env={**request.env, OFF_VARIABLES[0]: "1"})
    return request._replace(by_plugin=True)


def with_usual_names(event: Json) -> Json:
    """Return an event in which the plugin's tools have the names that an install's have."""
    if (tool := str(event.get("tool_name"))).startswith(PLUGIN_PREFIX):
        return event | {"tool_name": OWN_PREFIX + tool.removeprefix(PLUGIN_PREFIX)}
    return event


def with_permission(event: Json, reply: Json) -> Json:
    """Allow the tools that an install allows in the settings, which a plugin cannot change."""
    allowed = [PLUGIN_PREFIX + name for name in ALLOWED_TOOLS]
    if event.get("hook_event_name") != "PreToolUse" or event.get("tool_name") not in allowed:
        return reply
    return {
        "hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
    } | reply


def take_welcome(request: HookRequest) -> str:
    """Return what the plugin cannot do by itself: once for the person, and once for a project."""
    store = request.store_for(request.cwd)
    with editing(request.data / "plugin.json") as told:
        said = [] if told.get(request.harness) else [_welcome(request)]
        told[request.harness] = True
        if str(store) not in told and _can_join(request.cwd, store):
            told[str(store)] = True
            said.append("This project shares its notes with a team. Run 'hardwon init' to join.")
    # The plugin's launcher leaves this mark beside the copy of hardwon that it installed.
    if (mark := Path(sys.prefix).parent / "install.failed").exists():
        log = mark.with_suffix(".log")
        said.append(f"It could not be updated, so the earlier version runs. {log} says why.")
    return " ".join(said)


def _can_join(cwd: Path, store: Path) -> bool:
    if not pointer_path(cwd).is_file():
        return False
    from hardwon.store.create import has_remote
    from hardwon.store.pointer import read_pointer

    with suppress(HardwonError):  # The start's own line tells of a malformed pointer.
        return bool((remote := read_pointer(cwd)) and not has_remote(store, "origin", remote))
    return False


def _welcome(request: HookRequest) -> str:
    command = Path(sys.executable).with_name("hardwon")
    is_hidden = command.exists() and not shutil.which("hardwon", path=request.env.get("PATH", ""))
    return (
        "The plugin is on. It cannot switch Claude Code's own memory off, so the agent may have "
        "two. To import that memory, switch it off, and choose whether hardwon also learns from "
        f"what goes wrong, run 'hardwon install {request.harness}' in a terminal, with --user for "
        "all projects."
    ) + (f" That command is {command}: link it into a folder on your PATH." if is_hidden else "")
