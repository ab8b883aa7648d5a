"""Choose the notes that lead a section: those of costly mistakes, and those that fit the place."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hardwon.notes.globs import Parts, expanded, glob_matches, parts_of
from hardwon.store import queries
from hardwon.store.locate import git_top, own_git
from hardwon.store.view import View

# These say what kind of branch or folder it is, and not what it is about.
_GENERIC = (
    r"\b(main|master|trunk|dev|develop|feat|feature|fix|bugfix|hotfix|chore|wip|worktree"
    r"|src|lib|apps?|packages?|\d+)\b"
)
# A note must have about half of what a name says.
_LEAST_SCORE = 0.4


class Place(NamedTuple):
    """Where an agent works: its folder from the top of the checkout, and the branch."""

    folder: Parts = ()
    branch: str = ""


def place_of(folder: Path) -> Place:
    with suppress(OSError):
        if top := git_top(folder):
            head = Path(own_git(top), "HEAD").read_bytes()
            branch = os.fsdecode(head).partition("refs/heads/")[2].strip()
            return Place(parts_of(str(folder.relative_to(top))), branch)
    return Place()


def leading_rows(view: View, costs: Mapping[str, int], place: Place, each: int) -> list[int]:
    """Return up to `each` rows of repeated mistakes, worst first, then as many that fit a place."""
    fitting = [*_scoped(view, place.folder)]
    for name in filter(None, [place.branch, " ".join(place.folder[-2:])]):
        fitting += _named(view, name, each)
    costly = queries.costliest(view, costs, each)
    rows = list(dict.fromkeys([*costly, *list(dict.fromkeys(fitting))[:each]]))
    low = queries.doubted(view, rows) if rows else ()
    return [row for row in rows if row not in low]


def _scoped(view: View, folder: Parts) -> list[int]:
    """Return the notes whose `paths` cover a sub-folder, or lie inside it."""
    rows = {
        row
        for pattern, row in (queries.stated_paths(view) if folder else ())
        for glob in expanded(pattern)
        if glob_matches(glob, folder) or glob[: len(folder)] == folder
    }
    return queries.by_use(view, rows) if rows else []


def _named(view: View, name: str, limit: int) -> list[int]:
    """Return the notes that have the words of a branch's or a folder's name."""
    if not (words := re.sub(_GENERIC, "", re.sub(r"[\W_]", " ", name.lower())).strip()):
        return []
    from hardwon.search.keywords import match  # A start at the top of `main` needs no search.

    scores = match(view.db, words, view.mask, widen=False).scores
    rows = queries.by_use(view, (row for row in scores if scores[row] >= _LEAST_SCORE))
    return sorted(rows, key=lambda row: -round(scores[row], 1))[:limit]
