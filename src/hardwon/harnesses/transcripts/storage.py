"""Open a transcript, whether it is a file or a conversation in a harness's database.

The path of such a conversation is that of the database, with the conversation's id below it.
"""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from hardwon.harnesses.registry import transcript_readers
from hardwon.harnesses.transcripts.events import Database, Format, Record, Status
from hardwon.harnesses.transcripts.lines import CHUNK

FORMATS: list[Format] = [module.FORMAT for module in transcript_readers().values()]
# One harness has a database, so a file's first bytes say whose it is.
[_DATABASE] = [each.database for each in FORMATS if each.database]
_SQLITE = b"SQLite format 3\0"


def open_transcript(path: Path) -> BinaryIO:
    """Open a transcript as JSON lines."""
    if database := _database_of(path):
        return io.BufferedReader(_Lines(database.records(path)))
    return path.open("rb", buffering=CHUNK)


def status_of(path: Path) -> Status:
    """Return what tells whether a transcript has changed, or raise `OSError`."""
    if database := _database_of(path):
        return database.status(path)
    status = path.stat()
    return Status(status.st_size, status.st_mtime)


def is_there(path: Path) -> bool:
    """Return whether a path is a file, or may be a conversation in one."""
    return path.is_file() or _database_of(path) is not None


def transcripts_in(path: Path) -> list[Path]:
    """Return the conversations of a database, or else the path itself."""
    if path.is_file():
        with path.open("rb") as file:
            is_database = file.read(len(_SQLITE)) == _SQLITE
        return sorted(_DATABASE.conversations(path)) if is_database else [path]
    return [path] if is_there(path) else []


def _database_of(path: Path) -> Database | None:
    return _DATABASE if path.parent.is_file() else None


class _Lines(io.RawIOBase):
    """Records as a stream of lines, made as they are read. It seeks only forwards."""

    def __init__(self, records: Iterator[Record]) -> None:
        self._lines = (json.dumps(record).encode() + b"\n" for record in records)
        self._rest, self._offset = memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any, /) -> int:
        self._rest, into = self._rest or memoryview(next(self._lines, b"")), memoryview(buffer)
        size = min(len(into), len(self._rest))
        into[:size], self._rest = self._rest[:size], self._rest[size:]
        self._offset += size
        return size

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        while whence == io.SEEK_SET and self.read(min(offset - self._offset, CHUNK)):
            pass
        return self._offset

    def close(self) -> None:
        self._lines.close()
        super().close()
