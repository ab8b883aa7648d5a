"""The file that takes a request's trailers and authors to a protected `main`.

A squash keeps files, but neither messages nor authors. Like trailers, it holds no text of a note.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from hardwon.notes.layout import CAPS
from hardwon.notes.merging import parsed
from hardwon.notes.note import Note, full_text
from hardwon.store.trailers import Record, parse_message

if TYPE_CHECKING:  # It loads pygit2, which a run's start does without.
    from hardwon.git.objects import Commit, Files, Objects

RECORDS = ".hardwon/requests"


class Carried(NamedTuple):
    """One commit of the author's own `main`."""

    id: str
    author: str
    email: str
    time: int
    trailers: list[str]
    notes: Mapping[str, list[int]]
    """By id, the `checksums` of each note as it was proposed. They show a reviewer's edit."""

    def as_commit(self, carrier: Commit) -> Commit:
        message = "\n".join([carrier.message.partition("\n")[0], "", *self.trailers])
        return carrier._replace(
            message=message, author=self.author, time=self.time, email=self.email
        )


def record_path(id: str) -> str:
    return f"{RECORDS}/{id[:2]}/{id}.json"


def render_record(position: int, changes: Sequence[Carried]) -> bytes:
    """Render one push's changes, one to a line. `position` is the push's place in its request."""
    lines = ",\n".join(json.dumps(change._asdict(), ensure_ascii=False) for change in changes)
    return f'{{"position": {position}, "changes": [\n{lines}\n]}}\n'.encode()


def checksums(note: Note) -> list[int]:
    parts = (note.text, note.description, str([full_text(note), note.triggers, note.status]))
    return [zlib.crc32(part.encode(errors="replace")) >> 8 for part in parts]


def note_in(files: Files, path: str) -> Note | None:
    return parsed(path, files.get(path)) if path.isprintable() else None


def carried(objects: Objects, commit: Commit) -> list[Carried]:
    """Return the changes that a commit brings from a request, oldest first."""
    if len(commit.parents) != 1:
        return []
    pushes = [
        _parse(objects.blob(new.blob))
        for path, old, new in objects.diff(commit.parents[0], commit.sha)
        if path.startswith(f"{RECORDS}/") and new and new.is_file and not old
        if objects.size(new.blob) <= 4 * CAPS.person_file
    ]
    return [change for _, changes in sorted(pushes, key=lambda p: p[0]) for change in changes]


def _parse(data: bytes) -> tuple[int, list[Carried]]:
    """A damaged record carries nothing, so its commit is read as any person's would be."""
    try:
        record = json.loads(data)
        json.dumps(record, ensure_ascii=False).encode()  # Half a surrogate pair is not text.
        changes = [
            Carried(
                *(str(each["id"]), str(each["author"]), str(each["email"])),
                int(each["time"]) % 2**33,
                [*map(str, each["trailers"])],
                {id: [*sums] for id, sums in each["notes"].items()},
            )
            for each in record["changes"]
        ]
        return int(record["position"]), changes
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        return 0, []


def originals(objects: Objects, sha: str) -> list[Commit]:
    """Return a commit or, if it is a request's, the commits that it stands for, under its id."""
    commit = objects.commit(sha)
    return [change.as_commit(commit) for change in carried(objects, commit)] or [commit]


def records_in(objects: Objects, sha: str) -> list[Record]:
    return [record for each in originals(objects, sha) for record in parse_message(each.message)]


def original(objects: Objects, sha: str, run: str | None, event: Sequence[str] = ()) -> Commit:
    """Return the commit as it was first made that has a run's event or, with none, curated it."""
    for commit in originals(objects, sha):
        for record in parse_message(commit.message):
            found = tuple(event) in record.events if event else record.act == "curated"
            if found and record.run == run:
                return commit
    return objects.commit(sha)
