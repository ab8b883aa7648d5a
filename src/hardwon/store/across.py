"""Queries that relate one store's notes to another's."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from hardwon.notes.note import Note
from hardwon.store.cache import transaction
from hardwon.store.view import IDLE, LIVE, View, mark_of, text_digest

_COLUMNS = "d.id, note_id, lower(slug), digest"
# A join, since SQLite builds a table for each IN, which takes longer than a few dozen lookups.
_KEYS = f"SELECT {_COLUMNS} FROM json_each(?) CROSS JOIN docs d ON "
_IN = "IN (SELECT value FROM json_each(?))"
_BATCH = 500
_VALUES_STEP = 16


def overridden(view: View, rows: Sequence[int], by: View) -> set[int]:
    """Return the rows whose note gives way to an active note of another store.

    That has its id, slug or text, or is known to contradict it.
    """
    hidden, clashes = set(), read_clashes(by)
    for start in range(0, len(rows) if LIVE in by.mask else 0, _BATCH):
        some = json.dumps(list(rows[start : start + _BATCH]))
        theirs = view.db.execute(f"{_KEYS}d.id = value", (some,)).fetchall()
        theirs += [
            (*keys, bytes.fromhex(clashes[digest.hex()]))
            for *keys, digest in (theirs if clashes else ())
            if digest and digest.hex() in clashes
        ]
        _, ids, slugs, digests = zip(*theirs, strict=True)
        # Each number of values is another statement, and preparing one costs more than running it.
        digests += (None,) * (-len(digests) % _VALUES_STEP)
        found = by.db.execute(
            f"{_KEYS}note_id = value UNION ALL {_KEYS}slug = value COLLATE NOCASE"
            f" UNION ALL SELECT {_COLUMNS} FROM (VALUES {','.join(['(?)'] * len(digests))})"
            " CROSS JOIN docs d ON digest = column1",
            (json.dumps(ids), json.dumps(slugs), *digests),
        )
        own = {key for row, *keys in found if mark_of(by.mask, row) == LIVE for key in keys}
        own.discard(None)  # A note with only a description has no digest.
        hidden |= {row for row, *keys in (theirs if own else ()) if not own.isdisjoint(keys)}
    return hidden


def overrides(view: View, note: Note) -> bool:
    """Return whether a store has an active note to which another store's note gives way."""
    rows = [*view.rows_with_id(note.id), *view.rows_with_slug(note.slug)]
    rows += view.active_rows_with_digest(digest := text_digest(note.text))
    if own := read_clashes(view).get(digest.hex()):
        rows += view.active_rows_with_digest(bytes.fromhex(own))
    return any(mark_of(view.mask, row) == LIVE for row in rows)


def texts_of(view: View, rows: Sequence[int]) -> dict[int, str]:
    """Return the texts of some rows, unverified, to choose which of their notes to read."""
    return dict(view.db.execute(f"SELECT id, text FROM docs WHERE id {_IN}", (json.dumps(rows),)))


def read_clashes(view: View) -> dict[str, Any]:
    """Return, by the digest of a shared note's text, that of the own note which contradicts it."""
    found = view.db.execute("SELECT value FROM meta WHERE key = 'clashes'").fetchone()
    return json.loads(found[0]) if found else {}


def save_clashes(view: View, clashes: Mapping[str, object]) -> None:
    with transaction(view.db):
        view.db.execute("INSERT OR REPLACE INTO meta VALUES ('clashes', ?)", (json.dumps(clashes),))


def taught_in(view: View, run: str) -> list[Note]:
    """List the notes whose file says that this run taught them, whichever store it ran in."""
    found = view.db.execute("SELECT id FROM docs WHERE instr(origin, ?)", (json.dumps(run),))
    rows = [row for (row,) in found if mark_of(view.mask, row) in (LIVE, IDLE)]
    return [note for note in view.notes(rows) if note.runs[:1] == (run,)]
