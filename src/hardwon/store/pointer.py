"""Read and write the file in which a project names its notes' remote and its shared stores.

It holds URLs and nothing else, and no one uses one of them without saying yes. Earlier releases
refuse any setting but `remote`, so a shared store is written as what they take for a comment.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from hardwon.errors import FormatError, Invalid
from hardwon.files import write_file
from hardwon.store.locate import pointer_path

MAX_STORES = 16
_MAX_CHARACTERS = 64 * 1024
_MARK = "#:"
_RESERVED = ("project", "personal", "rules", "skill", "notes")
_EXAMPLE = f'remote = "git@host:team/notes.git", or: {_MARK} stores.company = "git@host:notes.git"'


def read_pointer(cwd: Path | None = None) -> str | None:
    """Return the remote of the project's own store."""
    remote = _read(path := pointer_path(cwd))[0]
    if remote:
        require_outside(remote, path.parent)
    return remote or None


def read_shared(cwd: Path | None = None) -> dict[str, str]:
    """Return the URL of each shared store, by name."""
    return shared_in(pointer_path(cwd)) or {}


def shared_in(path: Path) -> dict[str, str] | None:
    """Return the shared stores that a pointer file names, or None if there is no such file."""
    if (text := _text(path)) is None:
        return None
    # Every start of a project with a pointer comes here, and tomllib is slow to load.
    return dict(_parse(text, path)[1]) if "stores" in text.lower() else {}


def write_pointer(remote: str, cwd: Path | None = None) -> Path:
    require_no_login(remote)
    try:
        stores = read_shared(cwd)
    except FormatError:
        stores = {}
    return _write(pointer_path(cwd), remote, stores)


def write_shared(stores: Mapping[str, str], cwd: Path | None = None) -> Path:
    return _write(path := pointer_path(cwd), _read(path)[0], stores)


def require_no_login(remote: str) -> None:
    if re.match(r"(?i)https?://[^/]*@|[a-z+]+://[^/]*:[^/]*@", remote):
        raise Invalid("That URL has a login in it. Leave it to git's credential helper.")


def require_outside(url: str, top: Path) -> None:
    """Refuse a repository among a project's own files, whose hooks a push would run."""
    from urllib.parse import unquote

    local = re.sub(r"(?i)^file://[^/]*", "", url)
    path = Path(unquote(local) if local != url else url).expanduser()
    if ":" not in local.partition("/")[0] and path.resolve().is_relative_to(top.resolve()):
        raise Invalid(
            "That repository is inside the project. Notes need one that is apart from it."
        )


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", name.lower()) or name.lower() in _RESERVED:
        raise Invalid(
            "A shared store's name is a letter and up to 31 more letters, digits, dashes or "
            f"underscores, and none of: {', '.join(_RESERVED)}."
        )
    return name.lower()


def _text(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(_MAX_CHARACTERS + 1)
    if len(text) > _MAX_CHARACTERS:
        raise FormatError(f"{path} may be {_MAX_CHARACTERS >> 10} KB at most.")
    return text


def _read(path: Path) -> tuple[str, Mapping[str, str]]:
    return ("", {}) if (text := _text(path)) is None else _parse(text, path)


@lru_cache(maxsize=8)
def _parse(text: str, path: Path) -> tuple[str, Mapping[str, str]]:
    import tomllib

    try:
        parsed = tomllib.loads(re.sub(rf"(?im)^[ \t]*{_MARK}(?=[ \t]*stores\b)", "", text))
    except (ValueError, RecursionError):
        parsed = {}
    values = {key.lower(): value for key, value in parsed.items()}
    remote, stores = values.get("remote", ""), values.get("stores", {})
    urls = [remote, *stores.values()] if isinstance(stores, dict) else [None]
    is_known = bool(values) and values.keys() <= {"remote", "stores"}
    if not is_known or not all(isinstance(url, str) for url in urls):
        raise FormatError(f"{path} must hold one setting a line, as in: {_EXAMPLE}")
    if len(stores) > MAX_STORES:
        raise FormatError(f"{path} may name {MAX_STORES} shared stores at most.")
    try:
        return remote, {checked_name(name): url for name, url in stores.items()}
    except Invalid as error:
        raise FormatError(f"{path} has a name that cannot be used. {error}") from None


def _write(path: Path, remote: str, stores: Mapping[str, str]) -> Path:
    import tomlkit

    lines = ["# Where this project's agents share their notes. Run 'hardwon init' to join."]
    lines.append(f"remote = {tomlkit.string(remote).as_string()}")
    if stores:
        lines.append(f"# Shared stores, which they also read. Keep the {_MARK} before each.")
    for name, url in stores.items():
        lines.append(f"{_MARK} stores.{name} = {tomlkit.string(url).as_string()}")
    write_file(path, "".join(f"{line}\n" for line in lines).encode())
    return path
