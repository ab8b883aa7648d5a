"""Read, compare and edit git trees as bytes.

That is faster than libgit2, which caches no tree over 4 KB, and opens every folder in a diff.
"""

import re
import stat
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from hardwon.errors import Blocked, FormatError
from hardwon.files import decode, encode

FILE_MODE = 0o100644
_EXECUTABLE_MODE = 0o100755
_ROW = rb"(?s)((0?40000|[0-7]{6}) ([^\0/]+)\0.{20})"

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_Rows = dict[bytes, bytes]
"""A tree's rows by name. A folder's ends in a slash, which is also how git sorts it."""


class Entry(NamedTuple):
    blob: str
    mode: int

    @property
    def is_file(self) -> bool:
        """False for a folder, a symbolic link or a submodule."""
        return stat.S_ISREG(self.mode)


class Delta(NamedTuple):
    path: str
    old: Entry | None
    new: Entry | None


class Trees:
    """Each method takes a tree's id, or None for no tree at all."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._read = read
        self._recent: Recent[str, _Rows] = Recent(16)

    def entry(self, tree: str | None, path: str) -> Entry | None:
        """Return whatever is at a path, be it a link or a folder."""
        *folders, name = encode(path).split(b"/")
        rows = self._rows(tree)
        for folder in folders:
            rows = self._rows(_id(rows.get(folder + b"/")))
        return _entry(rows.get(name) or rows.get(name + b"/"))

    def names(self, tree: str | None) -> list[str]:
        return [decode(name).rstrip("/") for name in self._rows(tree)]

    def width(self, tree: str | None) -> int:
        return len(self._rows(tree))

    def diff(self, old: str | None, new: str | None, prefix: str = "") -> Iterator[Delta]:
        """Yield the files that differ. Folders that are the same are never opened."""
        if old == new:
            return
        before, after = self._rows(old), self._rows(new)
        for name in sorted({name for name, _ in before.items() ^ after.items()}):
            was, now, path = before.get(name), after.get(name), prefix + decode(name)
            if path.endswith("/"):
                yield from self.diff(_id(was), _id(now), path)
            else:
                yield Delta(path, _entry(was), _entry(now))

    def edit(
        self, tree: str | None, changes: Mapping[str, Entry | None], write: Callable[[bytes], str]
    ) -> str | None:
        """Write a changed tree, and return None if it is empty. A change of None removes a path."""
        rows = self._rows(tree).copy()
        inner: dict[bytes, dict[str, Entry | None]] = {}
        for path, entry in changes.items():
            first, _, rest = path.partition("/")
            if rest:
                inner.setdefault(encode(f"{first}/"), {})[rest] = entry
            else:
                _set(rows, encode(first), entry)
        for name, nested in inner.items():
            folder = self.edit(_id(rows.get(name)), nested, write)
            _set(rows, name, Entry(folder, stat.S_IFDIR) if folder else None)
        for first in {path.partition("/")[0] for path in changes}:
            if encode(first) in rows and encode(f"{first}/") in rows:
                raise Blocked(f"The store would have both a file and a folder named {first}.")
        if not rows:
            return None
        made = write(b"".join(map(rows.__getitem__, sorted(rows))))
        self._recent.keep(made, rows)
        return made

    def _rows(self, tree: str | None) -> _Rows:
        if tree is None:
            return {}
        if (rows := self._recent.get(tree)) is not None:
            return rows
        raw = self._read(tree)
        rows = {
            name + b"/" if mode.endswith(b"40000") else name: row
            for row, mode, name in re.findall(_ROW, raw)
        }
        if sum(map(len, rows.values())) != len(raw):
            raise FormatError(f"The tree {tree[:12]} is malformed. Run 'git fsck' in the store.")
        return self._recent.keep(tree, rows)


def _set(rows: _Rows, name: bytes, entry: Entry | None) -> None:
    if entry:
        rows[name] = b"%o %s\0%s" % (entry.mode, name.rstrip(b"/"), bytes.fromhex(entry.blob))
    else:
        rows.pop(name, None)


def _id(row: bytes | None) -> str | None:
    return row[-20:].hex() if row else None


def _entry(row: bytes | None) -> Entry | None:
    if row is None:
        return None
    mode = int(row[:6], 8)
    if stat.S_ISREG(mode):
        # Early versions of git kept more of a file's permissions.
        mode = _EXECUTABLE_MODE if mode & stat.S_IXUSR else FILE_MODE
    return Entry(row[-20:].hex(), mode)


class Recent(OrderedDict[_Key, _Value]):
    """A cache of the last `size` values added. They never change, so threads may share it."""

    def __init__(self, size: int) -> None:
        self._size = size

    def keep(self, key: _Key, value: _Value) -> _Value:
        self[key] = value
        if len(self) > self._size:
            self.popitem(last=False)
        return value
