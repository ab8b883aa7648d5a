"""Read the review queue. Unlike a decision on it, that loads no git library."""

from hardwon.guard.guard import Guard
from hardwon.store.entries import Held, parse_entry
from hardwon.store.view import IDLE, LIVE, View


def entries(queue: View, guard: Guard, *, rejected: bool = False) -> list[Held]:
    """The held notes, or the rejected ones, oldest first. A secret known since then is masked."""
    rows = queue.stored(queue.rows(IDLE if rejected else LIVE))
    found = [masked_entry(parse_entry(row.data), guard) for row in rows.values()]
    return sorted(found, key=lambda entry: (entry.at, entry.runs, entry.id))


def count_held_for(queue: View, reason: str) -> int:
    (count,) = queue.db.execute(
        "SELECT count(*) FROM docs WHERE id IN (SELECT value FROM json_each(?))"
        " AND json_extract(CAST(data AS TEXT), '$.reason') = ?",
        (str(queue.rows(LIVE)), reason),
    ).fetchone()
    return int(count)


def masked_entry(entry: Held, guard: Guard) -> Held:
    if not guard.holds_secret("\0".join([entry.text, *entry.evidence])):
        return entry
    return entry._replace(
        text=guard.scrub(entry.text), evidence=[*map(guard.scrub, entry.evidence)]
    )
