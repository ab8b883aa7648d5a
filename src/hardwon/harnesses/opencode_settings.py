"""Read OpenCode's settings and logins from the files that it reads, in its order."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from hardwon.harnesses.user_files import down_to, expand_home, read_rule_file, read_settings
from hardwon.harnesses.values import (
    Env,
    Json,
    json_object,
    overlaid,
    without_comments,
    without_last_commas,
)
from hardwon.store.locate import git_top

INLINE = "OPENCODE_CONFIG_CONTENT"
NAMES = ("opencode.json", "opencode.jsonc")


def own_folder(variable: str, default: str, env: Env) -> Path:
    """Return OpenCode's folder in one of the XDG folders, which it uses on macOS too."""
    return expand_home(env.get(variable) or default, env).absolute() / "opencode"


def config_folder(env: Env) -> Path:
    return own_folder("XDG_CONFIG_HOME", "~/.config", env)


def data_folder(env: Env) -> Path:
    return own_folder("XDG_DATA_HOME", "~/.local/share", env)


def logins(env: Env) -> Json:
    """Return what `opencode auth login` has saved, by provider."""
    given = json_object(env.get("OPENCODE_AUTH_CONTENT", ""))
    return read_settings(data_folder(env) / "auth.json") if given is None else given


def project_folders(cwd: Path) -> list[Path]:
    """Return the folders from the top of the repository, or else the root, down to `cwd`."""
    top = git_top(cwd)
    return [folder for folder in down_to(cwd) if top is None or folder.is_relative_to(top)]


def settings(cwd: Path | None, env: Env) -> Json:
    """Merge the user's settings and, given a folder, its project's. Placeholders stay in them."""
    merged: Json = {}
    for file in _files(cwd, env):
        merged = overlaid(merged, parse(read_rule_file(file), file.parent), "instructions")
    return overlaid(merged, parse(env.get(INLINE, ""), cwd or Path.cwd()), "instructions")


def parse(text: str, folder: Path) -> Json:
    """Parse JSON with comments. A relative `{file:…}` comes out as one that holds anywhere."""
    text = without_last_commas(without_comments(text))
    inside = json.dumps(f"{folder}/", ensure_ascii=False)[1:-1]
    return json_object(re.sub(r"\{file:(?![/~])", lambda found: found[0] + inside, text)) or {}


def inline(config: Json) -> str:
    """Return settings as the value of `INLINE`. OpenCode reads a placeholder's path unparsed."""
    return json.dumps(config, ensure_ascii=False)


def _files(cwd: Path | None, env: Env) -> Iterator[Path]:
    is_ignored = env.get("OPENCODE_DISABLE_PROJECT_CONFIG", "").lower() in ("1", "true")
    project = project_folders(cwd) if cwd and not is_ignored else []
    hidden = [folder / ".opencode" for folder in (*reversed(project), expand_home("~", env))]
    named = [Path(env[name]) for name in ["OPENCODE_CONFIG_DIR"] if env.get(name)]
    files = [config_folder(env) / name for name in ("config.json", *NAMES)]
    files += [Path(env[name]) for name in ["OPENCODE_CONFIG"] if env.get(name)]
    files += [folder / name for folder in (*project, *hidden, *named) for name in NAMES]
    return (file for each in files if (file := ((cwd or Path()) / each).absolute()).is_file())
