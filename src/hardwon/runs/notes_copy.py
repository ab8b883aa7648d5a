"""Copy the notes to a run's working directory, and keep that copy out of git and of packages.

The copy is never read back. Git and npm obey the `.gitignore` inside it. Hatchling reads only the
project's own `.gitignore`, which is not ours to change, and its `.hgignore`. Setuptools reads
neither, and takes whatever `MANIFEST.in` names.
"""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from hardwon.errors import Blocked, warn
from hardwon.files import locked, refuse_links, write_file
from hardwon.notes.layout import COPY_FOLDER, COPY_LOCK, COPY_MARK, parents
from hardwon.store.locate import find_project

MAX_COPIED = 1000
# Hides the folder, itself included, from the project's git, and marks the folder as ours.
_IGNORE = ".gitignore"
_IGNORE_TEXT = COPY_MARK + b" Edits here are not kept.\n*\n"
# Files that say nothing about whose folder it is.
_INCIDENTAL = (COPY_LOCK, ".pending-", ".DS_Store")
_HGIGNORE = ".hgignore"
_HGIGNORE_ENTRY = (
    f"# Keeps hardwon's copy of the notes out of packages.\nsyntax: glob\n{COPY_FOLDER}\n"
)
_COVERING_PATTERNS = {f"{start}{COPY_FOLDER}{end}" for start in ("", "**/") for end in ("", "/")}


def write_copy(into: Path, files: Mapping[str, bytes]) -> None:
    """Make `.learning/` hold these files and no others."""
    folder = into / COPY_FOLDER
    refuse_links(folder)
    if manifest := _manifest_including(into):
        remove_copy(into)
        warn(
            f"The notes were not copied, since {manifest} would put them in your packages. "
            f"`recall` still reads them. For a copy, end that file with 'prune **/{COPY_FOLDER}'."
        )
        return
    folder.mkdir(parents=True, exist_ok=True)
    _claim(folder)
    _hide_from_hatchling(into)
    folders = {parent for path in files for parent in parents(path)}
    with locked(folder / COPY_LOCK):
        present = set(_clear(str(folder), "", {*files, _IGNORE, COPY_LOCK}, folders))
        for name in sorted(folders - present):
            os.makedirs(f"{folder}/{name}", exist_ok=True)
        for path, data in files.items():
            if path not in present:
                # Where letter case is ignored, as on macOS, two notes may have one name.
                with suppress(FileExistsError):
                    _create(f"{folder}/{path}", data)
            elif not _holds(f"{folder}/{path}", data):
                write_file(folder / path, data, durable=False, via=folder)


def remove_copy(into: Path) -> bool:
    """Delete a folder's `.learning/` if it is ours. Return False if that fails."""
    folder = into / COPY_FOLDER
    if folder.is_symlink() or not _holds(f"{folder}/{_IGNORE}", _IGNORE_TEXT):
        return True
    try:
        # The mark goes last, so that git never sees the notes.
        list(_clear(str(folder), "", {_IGNORE}, set()))
        shutil.rmtree(folder)
    except OSError:
        return False
    return True


def _claim(folder: Path) -> None:
    """Mark the folder as ours. The mark comes first, so files without it are someone else's."""
    if _holds(f"{folder}/{_IGNORE}", _IGNORE_TEXT):
        return
    names = [name for name in os.listdir(folder) if not name.startswith(_INCIDENTAL)]
    if _holds(f"{folder}/{_IGNORE}", _IGNORE_TEXT):  # Another seed has just marked it.
        return
    if names:
        raise Blocked(f"{folder} is not hardwon's copy. Move it away, or seed into another folder.")
    with suppress(FileNotFoundError):  # Another seed came first, and cleared what this one staged.
        write_file(folder / _IGNORE, _IGNORE_TEXT, durable=False)


def _create(path: str, data: bytes) -> None:
    # Here and in `_holds`, a file object would double the system calls, for a thousand files.
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)


def _holds(path: str, data: bytes) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            return os.read(descriptor, len(data) + 1) == data
        finally:
            os.close(descriptor)
    except OSError:
        return False


def _clear(folder: str, prefix: str, files: set[str], folders: set[str]) -> Iterator[str]:
    """Remove links, and whatever an earlier run or the agent left. Yield what stays."""
    for entry in list(os.scandir(f"{folder}/{prefix}")):
        path = prefix + entry.name
        if not entry.is_dir(follow_symlinks=False):
            if path in files and not entry.is_symlink():
                yield path
            else:
                with suppress(FileNotFoundError):
                    os.unlink(entry)
        elif path in folders:
            yield path
            yield from _clear(folder, f"{path}/", files, folders)
        else:
            shutil.rmtree(entry)


def _manifest_including(into: Path) -> Path | None:
    """Return the `MANIFEST.in`, if any, that would make setuptools ship a copy in this folder."""
    for folder in _up_to_top(into):
        copy, is_included = (into.resolve() / COPY_FOLDER).relative_to(folder), False
        for line in _text(folder / "MANIFEST.in").splitlines():
            action, *words = line.partition("#")[0].split() or [""]
            if _matches_notes(action, words, copy):
                is_included = action == "graft" or action.endswith("include")
        if is_included:
            return folder / "MANIFEST.in"
    return None


def _matches_notes(action: str, words: list[str], copy: Path) -> bool:
    def is_above(pattern: str) -> bool:
        pattern = os.path.normpath(pattern)
        spellings = (pattern, pattern.removeprefix("**/"))
        return any(fnmatch(str(at), each) for at in (copy, *copy.parents) for each in spellings)

    def is_note(patterns: list[str]) -> bool:
        return any(fnmatch("note.md", pattern) for pattern in patterns)

    if action in ("graft", "prune"):
        return any(map(is_above, words))
    if action.startswith("recursive-"):
        return any(map(is_above, words[:1])) and is_note(words[1:])
    if action.startswith("global-"):
        return is_note(words)
    deep = (word for word in words if "/" in word or "**" in word)
    return any(fnmatch(f"{copy}/note.md", os.path.normpath(word)) for word in deep)


def _up_to_top(into: Path) -> list[Path]:
    top, _ = find_project(here := into.resolve())
    return [folder for folder in (here, *here.parents) if folder.is_relative_to(top)]


def _hide_from_hatchling(into: Path) -> None:
    _, git = find_project(into)
    for folder in _up_to_top(into):
        if "hatchling" in _text(folder / "pyproject.toml") and not _is_ignored(folder):
            is_new = not os.path.lexists(folder / _HGIGNORE)
            if git and is_new:
                (git / "info").mkdir(exist_ok=True)
                _append(git / "info" / "exclude", f"{_HGIGNORE}\n")
            _append(folder / _HGIGNORE, _HGIGNORE_ENTRY)


def _is_ignored(folder: Path) -> bool:
    lines = f"{_text(folder / '.gitignore')}\n{_text(folder / _HGIGNORE)}".split()
    return not _COVERING_PATTERNS.isdisjoint(lines)


def _text(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():
            return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""


def _append(path: Path, lines: str) -> None:
    if f"\n{lines}" not in f"\n{(before := _text(path))}":
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
        with open(os.open(path, flags, 0o666), "a", encoding="utf-8") as file:
            file.write(f"\n{lines}" if before and not before.endswith("\n") else lines)
