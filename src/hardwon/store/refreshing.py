"""Have a project's shared stores fetched by a detached process, so that no run depends on them."""

import os
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

# How old a clone may be, in seconds, before it is fetched again.
AT_START, WHILE_RUNNING = 10, 60
# A run that cannot follow `main` waits a moment for a clone that is older than this.
WORTH_A_WAIT = 300
_CODE = (
    "import sys, hardwon; "
    "hardwon.Store.open(sys.argv[1]).working_in(sys.argv[2]).refresh_shared()"
)
_POLL_SECONDS = 0.02


def keep_fresh(
    store: Path,
    clones: Sequence[Path],
    project: str,
    env: Mapping[str, str],
    older_than: float,
    wait: float = 0,
) -> None:
    """Start a refresh if one is due, and `wait` so many seconds for clones that are far behind."""
    due = [each for each in clones if _age(each, "refresh-began") > older_than]
    if not due:
        return
    from hardwon.platform.detached import reap, spawn

    began = time.monotonic()
    behind = [each for each in due if _age(each, "refresh-ended") > WORTH_A_WAIT]
    with suppress(OSError):  # A clone on a read-only disk is read as it is.
        for each in due:
            mark(each, "refresh-began")
        # -E and -P: neither a project's files nor its PYTHONPATH may stand in for our modules.
        reap(spawn([sys.executable, "-EPXutf8", "-c", _CODE, str(store), project], env))
        # One that did not answer last time is not waited for.
        while time.monotonic() - began < wait and any(
            _age(each, "refresh-ended") > WORTH_A_WAIT and _age(each, "unanswered") < 0
            for each in behind
        ):
            time.sleep(_POLL_SECONDS)


def mark(clone: Path, moment: str) -> None:
    """Record that now is `refresh-began` or `refresh-ended`."""
    (clone / ".git" / "hardwon" / moment).touch()


def _age(clone: Path, moment: str) -> float:
    """Return the seconds since a mark was made, or -1 if there is none."""
    try:
        return abs(time.time() - os.stat(f"{clone}/.git/hardwon/{moment}").st_mtime)
    except OSError:
        return -1
