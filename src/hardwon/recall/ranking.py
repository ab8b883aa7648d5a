"""Orders of a commit's live notes that need no task. One commit always gives the same ones."""

from collections.abc import Iterator
from itertools import groupby, islice

from hardwon.store.view import LIVE, View

_LIVE = "FROM ranks CROSS JOIN docs ON note_id = note WHERE substr(?, id + 1, 1) = x'01'"
# Ties among this many of the most used go by index order, and beyond that by age.
_MOST_USED = 1000


def by_use(view: View) -> Iterator[int]:
    """Every live note: the used ones first, then in index order, then the oldest first."""
    later, index = view.later_uses, view.listing.positions
    used = view.db.execute(
        f"SELECT id, note, counted + carried {_LIVE} AND counted + carried >= ?"
        " ORDER BY counted + carried DESC, born, note LIMIT ?",
        (view.mask, 0 if later else 1, -1 if later else _MOST_USED),
    )
    ranked = [(later.get(note, 0) - uses, index.get(row, 1e9), row) for row, note, uses in used]
    ranked.sort(key=lambda item: item[:2])
    yield from (row for uses, _, row in ranked if uses < 0)
    yield from index
    if view.count(LIVE) > len(index):
        oldest = view.db.execute(f"SELECT id {_LIVE} ORDER BY born, note", (view.mask,))
        yield from (row for (row,) in oldest)


def newest(view: View, count: int, *, corrections: bool) -> list[int]:
    """The latest arrivals. A whole import arrives at once, and is left to the other orders."""
    only = "AND ranks.kind = 'correction'" if corrections else ""
    limit = 4 * count + 32
    query = f"SELECT born, id {_LIVE} {only} ORDER BY born DESC, note DESC LIMIT ?"
    rows = view.db.execute(query, (view.mask, limit)).fetchall()
    groups = [[row for _, row in group] for _, group in groupby(rows, key=lambda row: row[0])]
    if len(rows) == limit and not corrections:
        groups.pop()
    index = view.listing.positions
    ordered = (row for group in groups for row in sorted(group, key=lambda r: index.get(r, 1e9)))
    return list(islice(ordered, count))
