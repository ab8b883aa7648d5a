"""Named queries on the notes in the cache: orders, filters and counts.

Most return rows, which `View.notes` turns into notes. Lookups by name are methods of `View`, and
queries on history are methods of `Ledger`.
"""

import json
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Literal

from hardwon.store.cache import MAY_NAME_A_FILE, Connection
from hardwon.store.view import IDLE, LIVE, View

ORDERS = {
    "name": "slug COLLATE NOCASE, path",
    "newest": "born DESC, id DESC",
    "uses": "counted + carried DESC, slug",
}

_IN = "IN (SELECT value FROM json_each(?))"
# Takes a mask, and holds for the rows that it marks as live.
_MASKED = "substr(?, id + 1, 1) = x'01'"
_RANKED = f"FROM ranks CROSS JOIN docs ON note_id = note WHERE {_MASKED}"


def most_used(view: View, at_least: int, limit: int | None) -> list[tuple[int, str, int]]:
    """List (row, id, uses) of the active notes, the most used first and then the oldest."""
    return view.db.execute(
        f"SELECT id, note, counted + carried {_RANKED} AND counted + carried >= ?"
        " ORDER BY counted + carried DESC, born, note LIMIT ?",
        (view.mask, at_least, -1 if limit is None else limit),
    ).fetchall()


def least_used(view: View, just_used: Sequence[str], limit: int) -> list[str]:
    """List the ids of the least used active notes: the doubted ones first, and then the oldest.

    `just_used` count one use more. Notes that are pinned or marked `stop` are left out.
    """
    rows = view.db.execute(
        f"SELECT note {_RANKED} AND NOT (pinned OR stop)"
        f" ORDER BY counted + carried + (note {_IN}), note {_IN} DESC, born, note LIMIT ?",
        (view.mask, json.dumps(just_used), json.dumps([*view.ledger.doubts(view.sha)]), limit),
    )
    return [id for (id,) in rows]


def by_use(view: View, rows: Iterable[int]) -> list[int]:
    """Sort rows, the most used first and then the newest."""
    query = (
        f"SELECT id FROM docs LEFT JOIN ranks ON note = note_id WHERE id {_IN}"
        " ORDER BY counted + carried DESC, born DESC, path"
    )
    return [row for (row,) in view.db.execute(query, (json.dumps(list(rows)),))]


def marked(view: View, mark: Literal["pinned", "stop"]) -> list[int]:
    """List the rows of the active notes that a person has pinned, or marked `stop`, by path."""
    query = (
        "SELECT id FROM docs INDEXED BY docs_marked"
        f" WHERE (pinned OR stop) AND {mark} AND {_MASKED} ORDER BY path"
    )
    return [row for (row,) in view.db.execute(query, (view.mask,))]


def costliest(view: View, costs: Mapping[str, int], limit: int) -> list[int]:
    """List the rows of the active notes whose mistake was made more than once, the worst first.

    A note costs the runs that have learned it, or its entry in `costs` if that is more.
    """
    rows = view.db.execute(
        "WITH costs(note, cost) AS (SELECT key, value FROM json_each(?) UNION ALL"
        "  SELECT subject, 1 + count(*) FROM events INDEXED BY events_relearned"
        "  WHERE verb = 'relearned' GROUP BY subject)"
        f" SELECT id FROM costs CROSS JOIN docs ON note_id = note WHERE cost > 1 AND {_MASKED}"
        " GROUP BY id ORDER BY max(cost) DESC, path LIMIT ?",
        (json.dumps(costs), view.mask, limit),
    )
    return [row for (row,) in rows]


def stated_paths(view: View) -> list[tuple[str, int]]:
    """List (glob, row) for each entry in the `paths` of an active note."""
    return view.db.execute(
        "SELECT DISTINCT trigger, doc FROM triggers WHERE key >= 'p ' AND key < 'p!' AND stated"
        " AND substr(?, doc + 1, 1) = x'01'",
        (view.mask,),
    ).fetchall()


def doubted(view: View, rows: Sequence[int]) -> set[int]:
    """Return those of the rows that the judge's doubt keeps at a low rank."""
    events, few = "events INDEXED BY events_doubted", len(rows) // 2
    # Most stores have few doubts, and it is then quicker to start from those.
    found = view.db.execute(
        f"SELECT id, note_id FROM {events} CROSS JOIN docs ON note_id = subject"
        " WHERE verb = 'doubted' LIMIT ?",
        (few + 1,),
    ).fetchall()
    if len(found) > few:
        found = view.db.execute(
            f"SELECT id, note_id FROM docs WHERE id {_IN} AND EXISTS"
            f" (SELECT 1 FROM {events} WHERE verb = 'doubted' AND subject = note_id)",
            (json.dumps(rows),),
        ).fetchall()
    wanted = set(rows) if found else ()
    found = [(row, id) for row, id in found if row in wanted]
    doubts = view.ledger.doubts(view.sha, [id for _, id in found]) if found else {}
    return {row for row, id in found if id in doubts}


def oldest_first(view: View) -> Iterator[int]:
    rows = view.db.execute(f"SELECT id {_RANKED} ORDER BY born, note", (view.mask,))
    return (row for (row,) in rows)


def newest_first(view: View, limit: int, *, corrections: bool) -> list[tuple[int, int]]:
    """List (arrival, row) of the active notes. The notes of one commit have the same arrival."""
    only = "AND ranks.kind = 'correction'" if corrections else ""
    query = f"SELECT born, id {_RANKED} {only} ORDER BY born DESC, note DESC LIMIT ?"
    return view.db.execute(query, (view.mask, limit)).fetchall()


def in_path_order(view: View, status: str | None, after: str) -> Generator[int, None, None]:
    """Yield the rows of the notes whose path sorts after `after`. Close it to stop early."""
    query = (
        f"SELECT id FROM docs WHERE path > ? AND {_MASKED} AND status = coalesce(?, status)"
        " ORDER BY path"
    )
    # The mask has a checksum, so a damaged row is read and noticed, where a filter would skip it.
    wanted = (
        (view.mask_of(LIVE), None) if status == "active" else (view.mask_of(LIVE, IDLE), status)
    )
    with closing(view.db.execute(query, (after, *wanted))) as rows:
        yield from (row for (row,) in rows)


def filtered(
    view: View, status: str | None, kind: str | None, type: str | None, order: str | None
) -> list[int]:
    """List the rows of the notes that pass each filter that is given, in one of `ORDERS`."""
    fields: Mapping[str, str | None] = {"status": status, "kind": kind, "type": type}
    wanted = {key: value for key, value in fields.items() if value}
    where = " AND ".join([_MASKED, *(f"docs.{key} = ?" for key in wanted)])
    rows = view.db.execute(
        f"SELECT id FROM docs LEFT JOIN ranks ON note = note_id WHERE {where}"
        f" ORDER BY {ORDERS[order] if order else 'id'}",
        (view.mask_of(LIVE, IDLE), *wanted.values()),
    )
    return [row for (row,) in rows]


def most_given(view: View, first: Sequence[str], limit: int | None) -> list[str]:
    """List the ids of active and suspended notes: `first`, then those that most runs were given."""
    rows = view.db.execute(
        "SELECT note_id FROM docs LEFT JOIN tallies ON note = note_id"
        f" WHERE {_MASKED} AND status IN ('active', 'suspended')"
        f" ORDER BY note_id {_IN} DESC, given DESC, used DESC, slug LIMIT ?",
        (view.mask_of(LIVE, IDLE), json.dumps(first), limit or -1),
    )
    return [id for (id,) in rows]


def never_used(view: View, given_at_least: int) -> list[tuple[int, str, int, int]]:
    """List (row, id, times given, last written) of the active notes that no run used.

    The most given come first. One that only a merge commit brought is as old as the first run.
    """
    return view.db.execute(
        "SELECT id, note_id, given, coalesce((SELECT max(time) FROM events WHERE subject = note"
        " AND verb IN ('accepted', 'added', 'edited')), (SELECT min(time) FROM runs))"
        " FROM tallies CROSS JOIN ranks USING (note)"
        " CROSS JOIN docs ON note_id = note"
        f" WHERE given >= ? AND used = 0 AND counted = 0 AND {_MASKED} ORDER BY given DESC, note",
        (given_at_least, view.mask),
    ).fetchall()


def texts_with_file_names(view: View) -> list[tuple[int, str, str]]:
    """List (row, id, description and text) of the active notes that may name a file."""
    return view.db.execute(
        "SELECT id, note_id, description || char(10) || text FROM docs"
        f" INDEXED BY docs_naming_files WHERE {MAY_NAME_A_FILE} AND {_MASKED}",
        (view.mask,),
    ).fetchall()


def count_held_for(queue: View, reason: str) -> int:
    """Count the review entries that are held for this reason."""
    (count,) = queue.db.execute(
        f"SELECT count(*) FROM docs WHERE id {_IN}"
        " AND json_extract(CAST(data AS TEXT), '$.reason') = ?",
        (json.dumps(queue.rows(LIVE)), reason),
    ).fetchone()
    return int(count)


def removed_notes(view: View) -> list[tuple[int, str, str, str]]:
    """List (row, id, slug, path) of the notes that a commit made with plain git deleted."""
    query = "SELECT doc, note_id, slug, path FROM removed CROSS JOIN docs ON id = doc"
    return view.db.execute(query).fetchall()


def versions_with_digest(view: View, digest: bytes) -> list[int]:
    """List the rows with this text digest, of any commit and of the review queue."""
    return [row for (row,) in view.db.execute("SELECT id FROM docs WHERE digest = ?", (digest,))]


def versions_of(view: View, ids: Iterable[str]) -> list[tuple[int, str, str, str]]:
    """List (row, id, slug, status) of every cached version of these notes, in any commit."""
    query = f"SELECT id, note_id, slug, status FROM docs WHERE note_id {_IN}"
    return view.db.execute(query, (json.dumps(list(ids)),)).fetchall()


def sources_containing(
    view: View, ids: Iterable[str], word: str
) -> list[tuple[int, str, str | None]]:
    """List (row, id, file) of every version of these notes. A file without the word is None."""
    return view.db.execute(
        "SELECT id, note_id, iif(data LIKE ?, data, NULL) FROM"
        f" (SELECT id, note_id, CAST(data AS TEXT) AS data FROM docs WHERE note_id {_IN})",
        (f"%{word}%", json.dumps(list(ids))),
    ).fetchall()


def last_row(db: Connection) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM docs").fetchone()[0])


def sort_by_path(db: Connection, rows: list[int]) -> list[int]:
    """Sort rows by path, to break ties: each clone numbers its rows in its own order."""
    query = "SELECT d.id FROM json_each(?) CROSS JOIN docs d ON d.id = value ORDER BY d.path, d.id"
    return [row for (row,) in db.execute(query, (json.dumps(rows),))]


def text_starts(
    db: Connection, rows: Sequence[int], length: int
) -> list[tuple[int, str | None, str | None, str | None]]:
    """List each row with its name and the first characters of its description and its text."""
    return db.execute(
        f"SELECT id, name, substr(description, 1, ?), substr(text, 1, ?) FROM docs WHERE id {_IN}",
        (length, length, json.dumps(list(rows))),
    ).fetchall()
