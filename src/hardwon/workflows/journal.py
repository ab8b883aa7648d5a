"""Record a workflow run's steps, so that another process can resume it."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol, Self

from hardwon.errors import FormatError
from hardwon.files import flush, link_refused, locked, sync

Entry = dict[str, Any]

_BLANK_SECTOR = bytes(512)
_FOREIGN_BYTE = re.compile(rb"[^\0\n -\x7f]")


def job_key(digest: str, input: Any) -> str:
    """Return one hash for a workflow and its input, whatever the order of the input's keys."""
    return hashlib.sha256(json.dumps([digest, input], sort_keys=True).encode()).hexdigest()


class Journal(Protocol):
    """A durable map from execution path to JSON.

    Nothing depends on the order of the writes, so the steps of a map or a parallel node may
    finish in any order. Both methods are called on worker threads, in the caller's context.
    """

    def load(self) -> Mapping[str, Entry]:
        """Return the last entry that was put under each key."""

    def put(self, key: str, entry: Entry) -> None:
        """Return once the entry would outlive this process."""


class FileJournal:
    """A journal in a JSON Lines file. Use it in a `with` block, which locks the file."""

    def __init__(self, path: Path | str, wait: float = 0) -> None:
        self.path = Path(path)
        self.wait = wait
        self._writing = threading.Lock()

    def __enter__(self) -> Self:
        if self.path.is_symlink():
            raise link_refused(self.path)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            # Results are the job's data, so the file is for its owner alone.
            flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
            self._file = stack.enter_context(open(os.open(self.path, flags, 0o600), "a+b"))
            stack.enter_context(locked(self.path, self.wait))
            self._stack = stack.pop_all()
        self._folder_synced = False
        return self

    def __exit__(self, *_: object) -> None:
        with self._writing:
            self._stack.close()

    def load(self) -> dict[str, Entry]:
        self._file.seek(0)
        data = self._file.read()
        # A kill can cut the last line short, and a power cut can blank any unflushed sector.
        size = data.partition(b"\0")[0].rfind(b"\n") + 1
        try:
            entries = dict(map(_parse, data[:size].splitlines()))
            later = _whole_lines(data[size:], is_first=not size)
        except (ValueError, TypeError):
            raise FormatError(
                f"{self.path} is damaged, or is not a journal. Start again with a new file."
            ) from None
        # Its flush may have ended. Then the disk lost the blank part, and perhaps an effect in it.
        if any("started" in entry for _, entry in later):
            raise FormatError(
                f"{self.path} is damaged before the start of an effect. "
                "Check which effects have happened, then start again with a new file."
            )
        self._file.truncate(size)
        # Other later results may rest on a lost one. An effect's rests on what preceded its start.
        for key, entry in later:
            if "started" in entries.get(key, {}):
                self.put(key, entry)
                entries[key] = entry
        return entries

    def put(self, key: str, entry: Entry) -> None:
        line = json.dumps([key, entry], separators=(",", ":")).encode() + b"\n"
        with self._writing:
            self._file.write(line)
            self._file.flush()
        # Only the start of an effect must outlive a power cut. Losing a later line costs
        # a repeated model call or an `effect_outcome_unknown`, and never a repeated effect.
        if "started" in entry:
            flush(self._file.fileno())
            if not self._folder_synced:
                sync(self.path.parent)
                self._folder_synced = True


def _parse(line: bytes) -> tuple[str, Entry]:
    key, entry = json.loads(line)
    return key, dict(entry)


def _whole_lines(tail: bytes, *, is_first: bool) -> list[tuple[str, Entry]]:
    """Read what follows a journal's intact lines. Raise `ValueError` if no crash leaves that."""
    if is_first and not tail.startswith((b'["', _BLANK_SECTOR)) and tail.rstrip(b"\0") not in b"[":
        raise ValueError
    *lines, torn = tail.split(b"\n")
    broken = [torn, *(line for line in lines if b"\0" in line)]
    starts = (line.partition(b"\0")[0][:2] for line in broken)
    if _FOREIGN_BYTE.search(tail) or not all(map(b'["'.startswith, starts)):
        raise ValueError
    return [_parse(line) for line in lines if b"\0" not in line]
