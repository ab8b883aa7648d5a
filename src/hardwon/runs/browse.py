"""The notes of `main` a page at a time, filtered and sorted for people."""

from typing import NamedTuple

from hardwon.errors import Invalid
from hardwon.evidence.counts import Evidence, evidence
from hardwon.evidence.names import Named
from hardwon.guard.masking import masked
from hardwon.notes.note import Note
from hardwon.paging import Page
from hardwon.runs.context import Context
from hardwon.store.view import IDLE, LIVE

ORDERS = {
    "name": "slug COLLATE NOCASE, path",
    "newest": "born DESC, id DESC",
    "uses": "counted + carried DESC, slug",
}
# Past this many, what a search finds has little to do with the words.
_FOUND_AT_MOST = 200


class Wanted(NamedTuple):
    """`Store.browse` describes each field."""

    query: str
    status: str | None
    kind: str | None
    type: str | None
    order: str


class Listed(NamedTuple):
    note: Note
    counts: Evidence


def browse(context: Context, wanted: Wanted, limit: int, offset: int) -> Page[Listed]:
    if wanted.order not in ORDERS:
        raise Invalid(f"Notes are ordered by one of: {', '.join(ORDERS)}.")
    view, guard = context.repo.view(), context.guard()
    tests = [f"docs.{key} = :{key}" for key in ("status", "kind", "type") if getattr(wanted, key)]
    where = " AND ".join(["substr(:mask, id + 1, 1) = x'01'", *tests])
    searching = bool(wanted.query.strip())
    order = "id" if searching else ORDERS[wanted.order]
    query = f"SELECT id FROM docs LEFT JOIN ranks ON note = note_id WHERE {where} ORDER BY {order}"
    values = wanted._asdict() | {"mask": view.mask_of(LIVE, IDLE)}
    rows = [row for (row,) in view.db.execute(query, values)]
    if searching:
        mask = bytes(map(set(rows).__contains__, range(len(view.mask))))
        rows = context.search(view, wanted.query, _FOUND_AT_MOST, pad=False, mask=mask)
    notes = [masked(note, guard) for note in view.notes(rows[offset : offset + limit])]
    counts = evidence(view, [Named(note.id, note.slug, note.status) for note in notes])
    return Page(list(map(Listed, notes, counts)), len(rows))
