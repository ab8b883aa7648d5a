"""History knows notes by id. This gives them the names that people know."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from hardwon.guard.guard import Guard
from hardwon.store.repository import Repository
from hardwon.store.view import IDLE, LIVE, mark_of


class Named(NamedTuple):
    id: str
    slug: str
    status: str
    """Its status today: a note's own, `held`, `rejected`, or `gone` if the store has it no more."""


def names(repo: Repository, guard: Guard, ids: Iterable[str]) -> dict[str, Named]:
    wanted = list(set(ids))
    view, queue = repo.view(), repo.review()
    rows = view.db.execute(
        "SELECT id, note_id, slug, status FROM docs"
        " WHERE note_id IN (SELECT value FROM json_each(?))",
        (json.dumps(wanted),),
    )
    last, waiting, present = {}, {}, {}
    for row, id, slug, status in rows:
        if mark_of(view.mask, row) in (LIVE, IDLE):
            present[id] = Named(id, slug, status)
        elif mark_of(queue.mask, row):
            waiting[id] = Named(id, slug, status)
        else:
            last[id] = Named(id, slug, "gone")
    found = last | waiting | present
    found |= {id: Named(id, id, "gone") for id in wanted if id not in found}
    if guard.holds_secret("\0".join(each.slug for each in found.values())):
        return {id: each._replace(slug=guard.scrub(each.slug)) for id, each in found.items()}
    return found
