"""Mark a store's stale notes as a run starts, for a host that has no background work."""

import os
import resource
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hardwon.errors import HardwonError, warn
from hardwon.evidence.stale import Stale, mark_stale
from hardwon.guard.display import counted
from hardwon.guard.guard import Guard
from hardwon.runs.layers import role_of
from hardwon.store.locate import find_project
from hardwon.store.repository import Repository

# A check that takes more than a moment is not repeated for this many times the excess.
_REST, _FREE_SECONDS = 200, 0.05
_MAX_REST = 3600


def check_stale(repo: Repository, guard: Guard, project: str | None) -> None:
    """Mark the notes, and warn of those that have become stale. No fault here stops the run."""
    next_check = repo.private / "next-stale-check"
    with suppress(FileNotFoundError):
        if 0 < next_check.stat().st_mtime - time.time() <= _MAX_REST:
            return
    top = find_project(Path(project))[0] if project else None
    started = _cpu_time()
    try:
        found = mark_stale(repo, guard, top)
        if (rest := _REST * (_cpu_time() - started - _FREE_SECONDS)) > 0:
            next_check.touch()
            os.utime(next_check, (due := time.time() + min(rest, _MAX_REST), due))
    except (HardwonError, OSError) as error:
        warn(f"Could not check whether notes are out of date. {error}")
    else:
        if found:
            warn(describe_stale(found, role_of(repo).flag))


def _cpu_time() -> float:
    """Count git's time too: in a large project, listing its files is most of the check."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.thread_time() + children.ru_utime + children.ru_stime


def describe_stale(found: Sequence[Stale], flag: str) -> str:
    """Tell a person of newly stale notes. `flag` is how a command names their store."""
    more = f" So may {counted(len(found) - 1, 'other note')}." if found[1:] else ""
    return (
        f"The note {found[0].note.slug} may need a change: {found[0].why}.{more} "
        f"See 'hardwon review{flag}'."
    )
