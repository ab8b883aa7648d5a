"""Remember which notes looked stale at the last check, so that a hook can say so at no cost.

The file has none of a note's text: a file name is kept as its place in the note.
"""

import json
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hardwon.files import locked, write_file
from hardwon.notes.note import Note, words_of
from hardwon.store.locate import find_project

_FILE = "stale-marks.json"
_MAX_NAMED = 3

Mark = tuple[int, str, Sequence[Sequence[int]]]
"""A note's checksum, the reason, and where in its words each missing file's name is."""


def checksum_of(note: Note) -> int:
    return zlib.crc32(words_of(note).encode(errors="replace"))


def mark_of(note: Note, reason: str, files: Sequence[str]) -> Mark:
    words = words_of(note)
    spans = [[at, at + len(file)] for file in files if (at := words.find(file)) >= 0]
    return checksum_of(note), reason, spans


def read_marks(private: Path) -> dict[str, Mark]:
    """Return the marks by note id. The next check makes them anew, so a damaged file has none."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        saved = json.loads((private / _FILE).read_bytes())
        return {
            id: (checksum, reason, [[int(start), int(end)] for start, end in spans])
            for id, (checksum, reason, spans) in saved.items()
        }
    return {}


def replace_marks(private: Path, marks: Mapping[str, Mark]) -> list[str]:
    """Save the marks, and return the ids of those that are new or have changed."""
    with locked((private / _FILE).with_suffix(".lock")):
        if (earlier := read_marks(private)) != marks:
            write_file(private / _FILE, json.dumps(marks).encode(), mode=0o600)
    return [id for id, mark in marks.items() if earlier.get(id) != mark]


def drop_marks(private: Path, ids: Iterable[str]) -> None:
    gone = set(ids)
    replace_marks(private, {id: mark for id, mark in read_marks(private).items() if id not in gone})


def caveat(note: Note, marks: Mapping[str, Mark], folder: str) -> str:
    """Return why an agent in a folder should doubt a note, or ""."""
    if (mark := marks.get(note.id)) is None or mark[0] != checksum_of(note):
        return ""
    if mark[1] == "unused":
        return "may be out of date: it is old, and no run has used it"
    # The file may be back, or this may be another worktree.
    top, words = find_project(Path(folder or os.sep))[0], words_of(note)
    named = (words[start:end] for start, end in mark[2])
    files = [file for file in named if not os.path.lexists(top / file)][:_MAX_NAMED]
    return f"may be out of date: the project no longer has {', '.join(files)}" if files else ""
