"""The Claude Code plugin: its manifest, and whether a person has it. See also `hooks.plugin`."""

import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from hardwon.harnesses.claude import LOCAL_SETTINGS, MEMORY_SWITCH, PROFILE, SHARED_SETTINGS
from hardwon.harnesses.hook_tool import PLUGIN_PREFIX, PLUGIN_SERVER
from hardwon.harnesses.profile import OWN_PREFIX, SERVER
from hardwon.harnesses.user_files import read_settings
from hardwon.harnesses.values import Json, table
from hardwon.integrations.hook_state import hook_command
from hardwon.integrations.install.installer import Target, settings_of
from hardwon.store.locate import find_project

HARNESS = PROFILE.name
_LAUNCHER = ("-I", "${CLAUDE_PLUGIN_ROOT}/plugin/launch.py")
# The first start waits for hardwon to be installed. The hook itself keeps its own limit.
_START_SECONDS = 40


def manifest() -> str:
    """Return the text of `.claude-plugin/plugin.json`, with the hooks that `install` writes."""
    hooks: Json = {}
    for setting in settings_of(Target(Path(os.sep), HARNESS, None)):
        if setting.path[0] == "hooks":
            event, group = setting.path[1], dict(setting.value)
            if "matcher" in group:
                group["matcher"] = group["matcher"].replace(OWN_PREFIX, PLUGIN_PREFIX)
            group["hooks"] = [_for_plugin(event, hook) for hook in group["hooks"]]
            hooks.setdefault(event, []).append(group)
    server = {"command": "python3", "args": [*_LAUNCHER, "serve"], "alwaysLoad": True}
    # With no version, each commit is an update.
    plugin = {
        "name": SERVER,
        "description": "Agent memory that a team can leave switched on.",
        "author": {"name": SERVER},
        "license": "MIT",
        "skills": "./plugin/skills",
        "mcpServers": {SERVER: server},
        "hooks": hooks,
    }
    return json.dumps(plugin, indent=2) + "\n"


def _for_plugin(event: str, hook: Json) -> Json:
    if hook["type"] != "command":
        return hook | {"server": PLUGIN_SERVER}
    part = shlex.split(hook["command"])[len(hook_command(Path(os.sep), HARNESS, "event")) :]
    seconds = _START_SECONDS if event == "SessionStart" else hook["timeout"]
    return hook | {"command": "python3", "args": [*_LAUNCHER, "event", *part], "timeout": seconds}


def enabled_in(cwd: Path) -> str:
    """Return the plugin's name, with its marketplace's, if it is on in a folder. Otherwise ""."""
    installed = table(read_settings(_plugins() / "installed_plugins.json"), "plugins")
    switches = {k: v for each in _layers(cwd) for k, v in table(each, "enabledPlugins").items()}
    ours = (name for name in installed if name.startswith(f"{SERVER}@"))
    return next((name for name in ours if switches.get(name)), "")


def obstacles(cwd: Path) -> Iterator[str]:
    """Say what keeps the plugin from working although it is enabled."""
    if _setting(cwd, "disableAllHooks") is True:
        yield "disableAllHooks in its settings switches the plugin's hooks off. Set it to false."
    if not shutil.which("python3"):
        yield "The plugin starts with python3, which is not on PATH. Install Python."


def has_own_memory(cwd: Path) -> bool:
    """Return whether Claude Code's own memory is on in a folder."""
    is_off = os.environ.get("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "").lower() in ("1", "true")
    return not is_off and _setting(cwd, MEMORY_SWITCH) is not False


def holds_this_python() -> bool:
    """Return whether this hardwon is the plugin's own, which is deleted along with the plugin."""
    return Path(sys.prefix).resolve().is_relative_to(_plugins().resolve())


def _plugins() -> Path:
    return PROFILE.home() / "plugins"


def _setting(cwd: Path, name: str) -> object:
    return next((each[name] for each in reversed(_layers(cwd)) if name in each), None)


def _layers(cwd: Path) -> list[Json]:
    top, _ = find_project(cwd)
    files = (PROFILE.home() / "settings.json", top / SHARED_SETTINGS, top / LOCAL_SETTINGS)
    return [read_settings(file) for file in files]
