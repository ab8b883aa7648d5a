"""Find the lessons that several of a person's projects have each learned, to offer a move up."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hardwon.curation.likeness import is_alike
from hardwon.errors import HardwonError
from hardwon.notes.note import Note
from hardwon.runs.context import Context
from hardwon.runs.layers import PERSONAL, Role
from hardwon.runs.visible_notes import VisibleNotes
from hardwon.search.keywords import match
from hardwon.store import queries
from hardwon.store.locate import data_folder
from hardwon.store.places import places
from hardwon.store.view import View

NEWEST = 200
_CANDIDATES = 5


class Common(NamedTuple):
    """A lesson of this project's that other projects have learned too."""

    note: Note
    others: list[tuple[Path, Note]]
    """Each other project's store, with its own note."""
    to: str
    """The store to move it to: the shared one that most of them read, or else the personal one."""

    @property
    def offer(self) -> str:
        """The offer, in words for a person."""
        return (
            f"{len(self.others) + 1} of your projects have learned {self.note.slug}. To keep it in "
            f"one place, run 'hardwon move {shlex.quote(self.note.slug)} --to {self.to}'."
        )


def common_lessons(
    project: Context, layers: Sequence[tuple[Role, Context]], newest: int = NEWEST
) -> list[Common]:
    """Compare the project's newest lessons with those of the other projects on this machine."""
    shared = {role.name: places(c.repo.private / "projects") for role, c in layers if role.shared}
    roots = [*sorted(data_folder().glob("stores/*/")), *(r for rs in shared.values() for r in rs)]
    ours = {project.repo.root, *(context.repo.root for _, context in layers)}
    views = {}
    for root in dict.fromkeys(root for root in roots if root not in ours):
        with suppress(HardwonError, OSError):  # That project's own runs will say what is wrong.
            views[root] = project.beside(root).repo.view()
    if not views:
        return []
    view, guard = project.repo.view(), project.guard()
    rows = queries.filtered(view, "active", None, "feedback", "newest")[:newest]
    visible, above = VisibleNotes(view, project, guard), [c.repo.view() for _, c in layers]
    found = []
    for note in visible.among(rows).values():
        alike = ((root, _alike_in(each, note)) for root, each in views.items())
        others = [(root, n) for root, n in alike if n and visible.without_secrets([n])]
        if others and not any(_alike_in(each, note) for each in above):
            reach = {name: sum(r in users for r, _ in others) for name, users in shared.items()}
            found.append(
                Common(note, others, max(reach, key=reach.__getitem__, default=PERSONAL.name))
            )
    return sorted(found, key=lambda each: -len(each.others))


def _alike_in(view: View, note: Note) -> Note | None:
    scores = match(view.db, note.text, view.mask, widen=False).scores
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:_CANDIDATES]
    return next((each for each in view.notes(best) if is_alike(note, each)), None)
