"""Check in the background whether notes still work, so that no hook has to."""

import time
from collections.abc import Sequence
from pathlib import Path

from hardwon.api import Store
from hardwon.integrations.hook_state import read_json, write_json
from hardwon.runs.stale_check import describe_stale
from hardwon.store.locate import find_project

# A count reads every transcript, so the next waits this many times as long as it took,
# beyond the time that any pass of background work takes.
_REST, _FREE_SECONDS = 200, 0.25
_MAX_REST = 3600
_RECENT = 20


def check_notes(stores: Sequence[Store], cwd: Path, *, counts_mistakes: bool) -> list[str]:
    """Mark the stale notes of a project's layers, and return word of new ones for the person."""
    if not cwd.is_dir():  # Its worktree has been removed.
        return []
    if counts_mistakes:
        _count_mistakes(stores, cwd)
    top, _ = find_project(cwd)
    found = [(each, each.mark_stale(top if each is stores[0] else None)) for each in stores]
    news = [describe_stale(stale, store.role.flag) for store, stale in found if stale]
    return [*news, *_offer_moves(stores[0])]


def _offer_moves(store: Store) -> list[str]:
    """Tell the person, once for each, of a recent lesson that other projects have learned too."""
    file, head = store.repo.private / "offered.json", store.repo.head()
    if (kept := read_json(file)).get("at") == head:
        return []
    new = [
        each for each in store.common_lessons(_RECENT) if each.note.id not in kept.get("ids", ())
    ]
    write_json(file, {"at": head, "ids": [*kept.get("ids", ()), *(each.note.id for each in new)]})
    more = f" 'hardwon stores list' has {len(new) - 1} more." if new[1:] else ""
    return [f"{each.offer}{more}" for each in new[:1]]


def _count_mistakes(stores: Sequence[Store], cwd: Path) -> None:
    file = stores[0].repo.private / "next-count.json"
    if not 0 < read_json(file).get("at", 0) - time.time() <= _MAX_REST:
        personal = next((each for each in stores if each.role.private), None)
        started = time.process_time()
        stores[0].working_in(cwd).mistakes(personal=personal)
        rest = min(_REST * (time.process_time() - started - _FREE_SECONDS), _MAX_REST)
        write_json(file, {"at": time.time() + rest})
