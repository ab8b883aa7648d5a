"""Have a project's shared stores fetched by a detached process, so that no run depends on them."""

import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

# How old a clone may be, in seconds, before it is fetched again.
AT_START, WHILE_RUNNING = 10, 60
_FAR_BEHIND, _WAIT_SECONDS = 60, 1.8
_CODE = (
    "import sys, hardwon; store = hardwon.Store.open(sys.argv[1]); "
    "store.context.project = sys.argv[2]; store.refresh_shared()"
)
_POLL_SECONDS = 0.02
_NEVER = float("inf")


def keep_fresh(
    store: Path, clones: Sequence[Path], project: str, env: Mapping[str, str], older_than: float
) -> bool:
    """Start a refresh if one is due, and return whether it has started."""
    if all(_age(each, "refresh-began") <= older_than for each in clones):
        return False
    from hardwon.platform.detached import reap, spawn

    try:
        for each in clones:
            mark(each, "refresh-began")
        # -E and -P: neither a project's files nor its PYTHONPATH may stand in for our modules.
        reap(spawn([sys.executable, "-EPXutf8", "-c", _CODE, str(store), project], env))
    except OSError:  # A clone on a read-only disk is read as it is.
        return False
    return True


@contextmanager
def meanwhile(
    store: Path, clones: Sequence[Path], project: str, env: Mapping[str, str]
) -> Iterator[None]:
    """Refresh during the block. After it, wait a moment for any clone that is far behind.

    A run keeps the commits that it starts from, so a nightly job would always be a day late.
    A remote that did not answer last time is not waited for.
    """
    deadline = time.monotonic() + _WAIT_SECONDS
    has_started = keep_fresh(store, clones, project, env, AT_START)
    yield
    while has_started and time.monotonic() < deadline:
        behind = (each for each in clones if _age(each, "refresh-ended") > _FAR_BEHIND)
        if all(_age(each, "unanswered") < _NEVER for each in behind):
            return
        time.sleep(_POLL_SECONDS)


def mark(clone: Path, moment: str) -> None:
    """Record that now is `refresh-began` or `refresh-ended`."""
    (clone / ".git" / "hardwon" / moment).touch()


def _age(clone: Path, moment: str) -> float:
    """Return the seconds since a mark was made, or infinity if there is none."""
    try:
        return abs(time.time() - os.stat(f"{clone}/.git/hardwon/{moment}").st_mtime)
    except OSError:
        return _NEVER
