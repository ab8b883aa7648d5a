"""Ask a project's git what became of the files that notes name."""

import os
from collections.abc import Collection
from pathlib import Path

from hardwon.git.command import git
from hardwon.git.project import Project
from hardwon.git.working_copy import WorkingCopy

_MAX_COMMITS = 5000
_SECONDS = 10.0


def fates(project: Path, paths: Collection[str]) -> dict[str, str | None]:
    """Return the new name of each path that the default branch renamed, or None if it deleted it.

    A path that is gone only from this checkout is left out: others still have the file.
    """
    copy = WorkingCopy.around(str(project)) if paths else None
    if copy is None or not (tips := Project(copy).default_tips):
        return {}
    present = {name for tip in tips for name in _git(project, "ls-tree", "-r", "--name-only", tip)}
    options = ("-M", "--diff-filter=DR", "--name-status", "--relative", "--format=")
    log = iter(_git(project, "log", "--no-show-signature", f"-{_MAX_COMMITS}", *options, *tips))
    became: dict[str, str | None] = {}
    for status in filter(None, log):  # The newest come first, so a later rename is known already.
        old, new = next(log, ""), next(log, "") if status.strip().startswith("R") else None
        if old not in present:
            became.setdefault(old, new if new in present else became.get(new or ""))
    by_name: dict[str, list[str]] = {}
    for old in became:
        by_name.setdefault(os.path.basename(old), []).append(old)
    found = {}
    for path in paths:  # A note may leave out the folders above.
        olds = [o for o in by_name.get(os.path.basename(path), ()) if f"/{o}".endswith(f"/{path}")]
        if path in became or len(olds) == 1:
            found[path] = became[path if path in became else olds[0]]
    return found


def _git(project: Path, command: str, *arguments: str) -> list[str]:
    return git(project, command, "-z", *arguments, "--", seconds=_SECONDS).output.split("\0")
