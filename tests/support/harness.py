"""Point the real harness binaries at a scripted model, from a throw-away home."""

import json
import os
from pathlib import Path

from tests.support import needs
from tests.support.scripted import Call

HARNESSES = ("claude", "codex", "pi")
# Their hooks are all commands. To keep the suite short, they take only some of the others' tests.
COMMAND_HOOKS = ("gemini", "copilot")
KEY = "dummy-key"

# What a user would pass to let the agent run shell commands in its working directory.
SHELL_ARGS = {
    "claude": ["--allowedTools", "Bash"],
    "codex": ["--sandbox", "workspace-write"],
    "pi": [],
    "gemini": ["--allowed-tools", "run_shell_command"],
    "copilot": ["--allow-all-paths", "--allow-tool", "shell"],
}

PRICES = {"input": 1, "output": 5, "cacheRead": 0, "cacheWrite": 0}  # dollars a million tokens
CODEX_CONFIG = """\
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false

[features]
plugins = false
apps = false
daemon_auto_start = false
unbounded_connection_retries = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "OPENAI_API_KEY"
"""
GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
    "model": {"name": "scripted"},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
}


def harness_env(home, model):
    """Set `home` up as a user of them all would have, and return their whole environment."""
    provider = {
        "baseUrl": model.url,
        "api": "anthropic-messages",
        "apiKey": "$ANTHROPIC_API_KEY",
        "models": [{"id": "scripted"}, {"id": "other"}, {"id": "priced", "cost": PRICES}],
    }
    own = {"name": "own", "type": "anthropic", "baseUrl": model.url, "apiKey": KEY}
    models = [{"id": id, "provider": "own"} for id in ("scripted", "other")]
    files = {
        ".gemini/settings.json": json.dumps(GEMINI_SETTINGS),
        ".gemini/.env": f"GEMINI_API_KEY={KEY}\nGOOGLE_GEMINI_BASE_URL={model.url}\n",
        ".copilot/providers.json": json.dumps({"providers": [own], "models": models}),
        ".copilot/settings.json": '{"model": "own/scripted"}',
        ".claude/settings.json": "{}",
        ".codex/config.toml": CODEX_CONFIG.format(url=model.url),
        ".pi/agent/models.json": json.dumps({"providers": {"scripted": provider}}),
        ".pi/agent/settings.json": '{"defaultProvider": "scripted", "defaultModel": "scripted"}',
    }
    for name, text in files.items():
        path = Path(home, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    folders = dict.fromkeys(os.path.dirname(needs.program(name)) for name in HARNESSES)
    return {
        "PATH": os.pathsep.join([*folders, os.environ["PATH"]]),
        "LANG": "C.UTF-8",
        "HOME": str(home),
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": KEY,
        "OPENAI_API_KEY": KEY,
        "DISABLE_AUTOUPDATER": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "PI_OFFLINE": "1",
        "COPILOT_OFFLINE": "true",
        # Or it would unpack itself in each home.
        "COPILOT_PKG_CACHE_HOME": str(needs.ROOT / ".tools" / "copilot" / "cache"),
        "HARDWON_SEMANTIC": "off",
    }


def reading(name, path):
    """The call with which Gemini CLI or Copilot CLI reads a file."""
    tool, field = {"gemini": ("read_file", "file_path"), "copilot": ("view", "path")}[name]
    return Call(tool, {field: str(path)})
