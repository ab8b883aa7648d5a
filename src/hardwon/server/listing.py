"""A store's notes a page at a time, by a cursor that holds while notes come and go."""

from contextlib import closing

from hardwon.api import Store
from hardwon.notes.note import Note
from hardwon.runs.sight import Sight
from hardwon.store.repository import resilient
from hardwon.store.view import IDLE, LIVE

_AFTER = """
SELECT id FROM docs WHERE path > ? AND substr(?, id + 1, 1) = x'01' AND status = coalesce(?, status)
ORDER BY path
"""


@resilient
def notes_after(store: Store, path: str | None, status: str | None, count: int) -> list[Note]:
    """The first `count` of `store.notes(status)` past a path, without reading the rest."""
    view = store.repo.view()
    sight = Sight(view, store.context, store.context.guard())
    found: list[Note] = []
    with closing(view.db.execute(_AFTER, (path or "", view.mask_of(LIVE, IDLE), status))) as rows:
        while len(found) < count and (more := rows.fetchmany(count - len(found))):
            found += sight.without_secrets(view.notes([row for (row,) in more]))
    return found
