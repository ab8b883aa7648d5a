"""Read Gemini CLI's settings, trusted folders and `.env` files as it does."""

import os
import re
from pathlib import Path

from hardwon.errors import HarnessError
from hardwon.harnesses.user_files import expand_home, read_rule_file, read_with_comments
from hardwon.harnesses.values import Env, Json, overlaid, table

HOME_VARIABLE, FOLDER, SETTINGS = "GEMINI_CLI_HOME", ".gemini", "settings.json"
_ASSIGNMENT = r"""(?m)^[ \t]*(?:export +)?(\w+)[ \t]*=[ \t]*(?:(["'`])(.*?)\2|([^#\r\n]*))"""


def home(env: Env) -> Path:
    """Return the folder of the user's settings. Its variable names the folder above."""
    return expand_home(env.get(HOME_VARIABLE) or "~", env).absolute() / FOLDER


def user_settings(folder: Path) -> Json:
    """Return the user's settings. Going on without them could lose their limits or their login."""
    if (settings := read_with_comments(folder / SETTINGS)) is None:
        raise HarnessError(f"{folder / SETTINGS} cannot be read. Correct it, and try again.")
    return settings


def merged_settings(env: Env, cwd: Path | None) -> Json:
    """Return the user's settings, under those of a project that is trusted."""
    settings = read_with_comments(home(env) / SETTINGS) or {}
    if cwd and is_trusted(cwd, env):
        return overlaid(settings, read_with_comments(cwd / FOLDER / SETTINGS) or {})
    return settings


def nested(settings: Json, *path: str) -> Json:
    """Return the table at a path, which is made if it is missing."""
    for name in path:
        settings[name] = table(settings, name)
        settings = settings[name]
    return settings


def is_trusted(cwd: Path, env: Env) -> bool:
    if (chosen := env.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
        return chosen == "true"
    security = table(read_with_comments(home(env) / SETTINGS) or {}, "security")
    if table(security, "folderTrust").get("enabled") is False:
        return True
    file = env.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or home(env) / "trustedFolders.json"
    rules = read_with_comments(Path(file)) or {}
    for path in sorted(rules, key=len, reverse=True):
        folder = os.path.dirname(path) if rules[path] == "TRUST_PARENT" else path
        if cwd.resolve().is_relative_to(os.path.realpath(folder)):
            return rules[path] in ("TRUST_FOLDER", "TRUST_PARENT")
    return False


def dotenv(cwd: Path, env: Env) -> dict[str, str]:
    """Return the variables of the one `.env` file that it loads in a folder."""
    user = home(env).parent
    # In a folder that it does not trust, it takes no address from such a file.
    folders = [cwd, *cwd.parents, user] if cwd != user and is_trusted(cwd, env) else [user]
    files = (folder / name for folder in folders for name in (f"{FOLDER}/.env", ".env"))
    text = next(map(read_rule_file, filter(os.path.isfile, files)), "")
    return {name: quoted or bare.strip() for name, _, quoted, bare in re.findall(_ASSIGNMENT, text)}
