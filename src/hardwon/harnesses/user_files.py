"""Find and read the settings and rules files that people write for a harness."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from hardwon.harnesses.values import Env, Json, json_object, without_comments, without_last_commas

# Well past what a run can keep, so that a file which is cut here is refused and named there.
_MAX_RULE_BYTES = 10 * 1024 * 1024


def read_settings(path: Path) -> Json:
    """Read a JSON or TOML file. A malformed one counts as empty: the harness reports it itself."""
    with suppress(OSError, ValueError, RecursionError):
        if os.path.isfile(path):  # A pipe would never end.
            text = path.read_text(encoding="utf-8-sig", errors="replace")
            if path.suffix != ".toml":
                return json_object(text) or {}
            import tomllib  # Too slow for a hook that can do without it.

            return tomllib.loads(text)
    return {}


def read_with_comments(path: Path) -> Json | None:
    """Read a JSON file that may have comments. A missing one is empty, and a malformed one None."""
    text = read_rule_file(path) if os.path.isfile(path) else ""
    return json_object(without_last_commas(without_comments(text)).strip() or "{}")


def expand_home(path: str, env: Env) -> Path:
    """Replace a leading `~` with the home folder in `env`."""
    at_home = path == "~" or path.startswith("~/")
    return Path(env.get("HOME") or Path.home(), path[2:]) if at_home else Path(path)


def down_to(cwd: Path) -> list[Path]:
    """Return the folders from the root down to `cwd`."""
    return [*reversed(cwd.parents), cwd]


def first_file(folder: Path, names: Iterable[str]) -> list[Path]:
    """Return the first of these files that exists and is not empty, as a list of one or none."""
    files = (folder / name for name in names)
    return [file for file in files if os.path.isfile(file) and os.path.getsize(file)][:1]


def files_inside(top: Path | None, files: Iterable[Path]) -> Iterator[Path]:
    """Yield the files that exist and, with links followed, are under `top` if that is given."""
    for file in filter(os.path.isfile, files):
        if top is None or file.resolve().is_relative_to(top):
            yield file


def read_rule_file(path: Path) -> str:
    """Return a rules file's text, or an empty string if no harness could read it."""
    with suppress(OSError), path.open("rb") as file:
        text = file.read(_MAX_RULE_BYTES).decode("utf-8-sig", errors="replace")
        # One stray NUL does not make a file binary.
        return "" if "\0" in text and "\ufffd" in text else text.replace("\0", "")
    return ""
