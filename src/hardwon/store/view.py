"""Read the notes of one commit from the cache, without git.

Every version of a file has one row in the cache. A commit is a mask over those rows: a byte for
each, which says what the row counts as in that commit.
"""

import json
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from itertools import compress
from typing import Any, NamedTuple

from hardwon.errors import FormatError, Invalid, Missing
from hardwon.notes.note import Note, full_text, words_of
from hardwon.store.cache import CacheDamaged, Connection
from hardwon.store.config import Config
from hardwon.store.ledger import Ledger

# The bytes of a mask. 0 means that the commit does not have the row.
LIVE = 1  # An active note, or a held review entry.
IDLE = 2  # A note or review entry with any other status.
BAD = 3  # A file that the guard refused, or that cannot be parsed.
FILE = 4  # A skill or workflow file.

_NOTES = """
SELECT d.id, path, slug, note_id, name, description, type, d.kind, status, text, superseded_by,
    origin, coalesce(counted, 0),
    (SELECT group_concat(run, ' ') FROM events WHERE subject = note_id AND verb = 'relearned')
FROM docs d LEFT JOIN ranks ON note = note_id WHERE d.id IN (SELECT value FROM json_each(?))
"""
# Twice as quick as json.loads on a short text, and a store has thousands to read.
_read_json = json.JSONDecoder().raw_decode
_NO_DELIVERY = Note()[Note._fields.index("paths") :]


class Listing:
    """The index as a run may see it. Each line has the rows of the notes that it names."""

    def __init__(
        self,
        lines: Sequence[tuple[str, Sequence[int]]] = (),
        intact: bool = True,
        problems: Sequence[str] = (),
    ) -> None:
        self.lines = lines
        self.intact = intact
        self.problems = problems

    @cached_property
    def positions(self) -> dict[int, int]:
        """The line on which each note is first named, in index order."""
        found: dict[int, int] = {}
        for at, (_, rows) in enumerate(self.lines):
            for row in rows:
                found.setdefault(row, at)
        return found

    @cached_property
    def bare(self) -> list[int]:
        """The lines that name no note."""
        return [at for at, (_, rows) in enumerate(self.lines) if not rows]


class Stored(NamedTuple):
    """A file as it was committed, with its note's id."""

    id: str
    path: str
    data: bytes


@cache
def _ones_for(marks: tuple[int, ...]) -> bytes:
    return bytes(mark in marks for mark in range(256))


def mark_of(mask: bytes, row: int) -> int:
    return mask[row] if row < len(mask) else 0


def text_digest(text: str) -> bytes:
    """Hash a text, ignoring its spacing, a first capital and a final full stop.

    Other capitals count: `-f` and `-F` are different advice.
    """
    import hashlib  # Slow to load, and a hook that only reads has no need of it.

    folded = " ".join(unicodedata.normalize("NFC", text).split()).removesuffix(".")
    return hashlib.sha256((folded[:1].lower() + folded[1:]).encode()).digest()[:12]


def duplicate_key(note: Note) -> tuple[bytes, bool]:
    """Return what two notes share if they can be merged with no loss of words or of reach."""
    return text_digest(full_text(note)), bool(note.paths)


class View:
    """One commit's notes. It belongs to the thread that made it, and is not kept between calls."""

    def __init__(
        self,
        db: Connection,
        sha: str,
        mask: bytes = b"",
        config: str | None = None,
        listing: int | None = None,
    ) -> None:
        self.db = db
        self.ledger = Ledger(db)
        self.sha = sha
        self.mask = mask
        self.config_json = config
        self.listing_id = listing
        self.later_uses: Mapping[str, int] = {}
        """For a commit behind `main`, the uses that were counted after it."""

    @classmethod
    def load(cls, db: Connection, ref: str, sha: str) -> "View | None":
        query = "SELECT mask, config, listing, checksum FROM snapshots WHERE sha = ? AND ref = ?"
        if (row := db.execute(query, (sha, ref)).fetchone()) is None:
            return None
        mask, config, listing, expected = row
        _verify(expected, snapshot_checksum(config, listing, mask))
        return cls(db, sha, mask, config, listing)

    @cached_property
    def config(self) -> Config:
        values = json.loads(self.config_json or "{}")
        if "error" in values:
            raise FormatError(values["error"])
        return Config(**values)

    @cached_property
    def listing(self) -> Listing:
        # A listing never changes, and its id is not used again in one build of the cache.
        query = "SELECT token, id, checksum FROM numbering, listings WHERE id = ?"
        if (key := self.db.execute(query, (self.listing_id,)).fetchone()) is None:
            return Listing()
        if not (parsed := _listings_under(key)):
            query = "SELECT body FROM listings WHERE id = ?"
            if (row := self.db.execute(query, (self.listing_id,)).fetchone()) is None:
                return Listing()
            _verify(key[2], listing_checksum(row[0]))
            parsed.append(Listing(**json.loads(row[0])))
        return parsed[0]

    @cached_property
    def sharing_a_line(self) -> set[int]:
        """The rows of notes that one line of the index names together with another."""
        return {row for _, rows in self.listing.lines if len(set(rows)) > 1 for row in rows}

    @property
    def index_data(self) -> bytes:
        query = "SELECT data_sum, data FROM listings WHERE id = ?"
        expected, data = self.db.execute(query, (self.listing_id,)).fetchone() or (0, b"")
        _verify(expected, index_checksum(data))
        return bytes(data)

    @property
    def files(self) -> "WorkflowFiles":
        return WorkflowFiles(self)

    def count(self, mark: int = LIVE) -> int:
        return self.mask.count(mark)

    def rows(self, *marks: int) -> list[int]:
        return list(compress(range(len(self.mask)), self.mask_of(*marks)))

    def mask_of(self, *marks: int) -> bytes:
        """Return a mask that has 1 for the rows with any of these marks, and 0 for the rest."""
        return self.mask.translate(_ones_for(marks))

    def has_commit(self, sha: str) -> bool:
        """Whether a commit is in the history of `main`."""
        return self.ledger.has_commit(sha)

    def curated_in(self, run: str) -> str | None:
        """Return the commit of `main` that curated a run."""
        curated = self.ledger.run(run)
        return curated.sha if curated else None

    def inactive_statuses(self) -> list[str]:
        """List the status of each note that is not active."""
        return [status for (status,) in self._select("status", self.rows(IDLE)).values()]

    def problems(self) -> list[str]:
        """Return a sentence for each file that is kept from runs, saying why."""
        bad = self._select("description", self.rows(BAD)).values() if BAD in self.mask else ()
        return [*self.listing.problems, *(row[0] for row in bad)]

    def _select(self, columns: str, rows: Iterable[int]) -> dict[int, tuple[Any, ...]]:
        query = f"SELECT id, {columns} FROM docs WHERE id IN (SELECT value FROM json_each(?))"
        return {row[0]: row[1:] for row in self.db.execute(query, (json.dumps(list(rows)),))}

    def stored(self, rows: Iterable[int]) -> dict[int, Stored]:
        """Return each row's file, as it was committed."""
        found = {}
        for row, (id, path, data, expected) in self._select(
            "note_id, path, data, data_sum", rows
        ).items():
            _verify(expected, file_checksum(path, data))
            found[row] = Stored(id, path, data)
        return found

    def lines(self, rows: Iterable[int], *, texts: bool) -> dict[int, tuple[Any, ...]]:
        """Return each note's id, generated index line, path, text if wanted, and scope."""
        text = "text" if texts else "NULL"
        found = self._select(f"note_id, line, path, {text}, scope, line_sum", rows)
        stored = found.values()
        _verify([row[5] for row in stored], [line_checksum(r[0], r[1], r[4]) for r in stored])
        return found

    def notes(self, rows: Sequence[int]) -> list[Note]:
        found = {row[0]: _note(row) for row in self.db.execute(_NOTES, (json.dumps(rows),))}
        return [found[row] for row in rows]

    def _where(self, condition: str, *values: object) -> list[int]:
        """List the rows of this commit's notes that meet an SQL condition, active ones first."""
        rows = self.db.execute(f"SELECT id FROM docs WHERE {condition}", values)
        marked = ((mark_of(self.mask, row), row) for (row,) in rows)
        return [row for mark, row in sorted(marked) if mark in (LIVE, IDLE)]

    def rows_with_id(self, id: str) -> list[int]:
        return self._where("note_id = ?", id)

    def active_rows_with_id(self, id: str | None) -> list[int]:
        return self._where("note_id = ? AND status = 'active'", id)

    def rows_with_path(self, path: str) -> list[int]:
        return self._where("path = ?", path)

    def rows_with_slug(self, slug: str) -> list[int]:
        return self._where("slug = ? COLLATE NOCASE", slug)

    def active_rows_with_digest(self, digest: bytes) -> list[int]:
        return self._where("digest = ? AND status = 'active'", digest)

    def rows_with_work(self) -> list[int]:
        """List the rows of the notes that a branch made true, and that are not yet everyone's."""
        return self._where("branch IS NOT NULL AND status IN ('pending', 'suspended')")

    def waiting_rows(self) -> list[int]:
        """List the rows of the notes that are in use only on their branch."""
        return self._where("branch IS NOT NULL AND status = 'pending'")

    def superseded_by(self, id: str) -> list[Note]:
        """List the notes that name this one as their successor."""
        return self.notes(self._where("superseded_by = ?", id))

    def find(self, name: str) -> Note | None:
        """Return the note that a slug, path or id names."""
        name = name.strip().encode(errors="replace").decode().removeprefix(".learning/")
        stem = name.removesuffix(".md")
        rows = (
            self._where("path IN (?, ?)", name, f"{stem}.md")
            or self.rows_with_id(name)
            or self.rows_with_slug(stem)
        )
        notes = self.notes(rows)
        if len(notes) > 1:
            paths = ", ".join(note.path for note in notes[:5])
            raise Invalid(f"Several notes have that name. Give one by its path: {paths}.")
        return notes[0] if notes else None

    def require(self, name: str) -> Note:
        if (note := self.find(name)) is None:
            file = f"{name.strip().removesuffix('.md')}.md:"
            if skipped := [each for each in self.problems() if f"/{file}" in f"/{each}"]:
                raise Missing(f"No run is shown {skipped[0]} Correct the file, and commit it.")
            raise Missing("No note has that name. Run 'hardwon list --all' to see the names.")
        return note


class WorkflowFiles(Mapping[str, bytes]):
    """A commit's skills, trials and workflow records that passed the guard."""

    def __init__(self, view: View) -> None:
        self._view = view

    def __getitem__(self, path: str) -> bytes:
        rows = self._view.db.execute("SELECT id FROM docs WHERE path = ?", (path,))
        for (row,) in rows.fetchall():
            if mark_of(self._view.mask, row) == FILE:
                return self._view.stored([row])[row].data
        raise KeyError(path)

    def __iter__(self) -> Iterator[str]:
        rows = self._view.rows(FILE) if self else ()
        return iter(sorted(path for (path,) in self._view._select("path", rows).values()))

    def __len__(self) -> int:
        return self._view.count(FILE)

    def trials(self) -> list[str]:
        """List the names of the workflows that have a trial."""
        query = "SELECT id, path FROM docs WHERE path GLOB '.agents/skills/*/trial.json'"
        rows = self._view.db.execute(query) if self else ()
        return sorted(
            path.split("/")[2] for row, path in rows if mark_of(self._view.mask, row) == FILE
        )


@lru_cache(maxsize=8)
def _listings_under(key: tuple[object, ...]) -> list[Listing]:
    """Return the place where a listing is kept once it is parsed."""
    return []


def _note(row: tuple[Any, ...]) -> Note:
    origin, counted, relearned = row[-3:]
    supersedes, runs, sha, untrusted, carried, delivery, expected = _read_json(origin)[0]
    if relearned:
        runs = dict.fromkeys([*runs, *relearned.split()])
    later = (
        tuple(tuple(e) if type(e) is list else e for e in delivery) if delivery else _NO_DELIVERY
    )
    provenance = tuple(supersedes), tuple(runs), sha, untrusted, carried + counted
    note = Note._make(row[1:-3] + provenance + later)
    _verify(expected, note_checksum(note))
    return note


def _checksum(text: str, data: bytes = b"") -> int:
    """SQLite has no checksums, so all that can reach or shape a prompt is stored with one."""
    if not (isinstance(text, str) and isinstance(data, bytes)):
        raise CacheDamaged("a value has the wrong type")
    return zlib.crc32(data, zlib.crc32(text.encode()))


def snapshot_checksum(config: str | None, listing: int | None, mask: bytes) -> int:
    return _checksum(f"{config} {listing}", mask)


def listing_checksum(body: str) -> int:
    return _checksum(body)


def index_checksum(data: bytes) -> int:
    return _checksum("", data)


def file_checksum(path: str, data: bytes) -> int:
    return _checksum(path, data)


def line_checksum(id: str, line: str | None, scope: str) -> int:
    return zlib.crc32(f"{id} {line}{scope}".encode())


def note_checksum(note: Note) -> int:
    return zlib.crc32(f"{note.status} {words_of(note)}".encode())


def _verify(expected: object, actual: object) -> None:
    if expected != actual:
        raise CacheDamaged("a value does not match its checksum")
