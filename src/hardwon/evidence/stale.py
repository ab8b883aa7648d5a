"""Notes that may have outlived their use. They are only ever listed: a person decides."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hardwon.errors import Invalid
from hardwon.evidence.experiment import with_verdict
from hardwon.evidence.project import missing_files
from hardwon.files import StrPath
from hardwon.guard.guard import Guard
from hardwon.guard.masking import masked
from hardwon.notes.note import Note
from hardwon.paging import Page
from hardwon.store.ledger import KEPT
from hardwon.store.view import View

MANY_RUNS = 50

_LIVE = "substr(?, id + 1, 1) = x'01'"
_UNUSED = f"""
SELECT id, note_id, given FROM tallies CROSS JOIN ranks USING (note)
CROSS JOIN docs ON note_id = note
WHERE given >= {MANY_RUNS} AND used = 0 AND counted = 0 AND {_LIVE} ORDER BY given DESC, note
"""


class Stale(NamedTuple):
    note: Note
    reason: str
    """`missing_file` or `unused`."""
    files: Sequence[str] = ()
    given: int = 0

    @property
    def why(self) -> str:
        if self.files:
            return f"it names {', '.join(self.files)}, which the project no longer has"
        return f"{self.given:,} runs were given it, and none used it"


def project_folder(project: StrPath | None) -> Path | None:
    if project and not Path(project).expanduser().is_dir():
        raise Invalid("The project is not a folder. Give the one that the notes' paths start from.")
    return Path(project).expanduser().absolute() if project else None


def stale(
    view: View, guard: Guard, project: Path | None, limit: int | None, offset: int
) -> Page[Stale]:
    """Those that name missing files first, then the unused ones that were given most."""
    kept: defaultdict[str, set[str]] = defaultdict(set)
    for id, detail in view.db.execute("SELECT subject, detail FROM events WHERE verb = 'restored'"):
        kept[id].update(detail.split())
    broken = {
        row: [guard.scrub(file) for file in files]
        for (row, id), named in (_naming_missing(view, project) if project else {}).items()
        if (files := [file for file in named if _mark(file) not in kept.get(id, ())])
    }
    unused = [each for each in view.db.execute(_UNUSED, (view.mask,)) if each[1] not in kept]
    # An agent may follow a note without saying so.
    helping = {id for id, effect in with_verdict(view.db).items() if effect.verdict == "helps"}
    given = {row: count for row, id, count in unused if id not in helping}
    rows = list(broken | given)
    shown = rows[offset:][:limit]
    found = [
        Stale(masked(note, guard), "missing_file", broken[row])
        if row in broken
        else Stale(masked(note, guard), "unused", given=given[row])
        for row, note in zip(shown, view.notes(shown), strict=True)
    ]
    return Page(found, len(rows))


def kept_detail(view: View, note: Note, project: Path | None) -> str:
    """What history keeps of a person's word that a note is fine: no path, only a mark of each."""
    broken = _naming_missing(view, project) if project else {}
    files = [file for (_, id), named in broken.items() if id == note.id for file in named]
    return " ".join([KEPT, *map(_mark, files)])


def _mark(file: str) -> str:
    return f"{zlib.crc32(file.encode()):08x}"


def _naming_missing(view: View, project: Path) -> dict[tuple[int, str], list[str]]:
    rows = view.db.execute(
        "SELECT id, note_id, description || char(10) || text FROM docs"
        f" WHERE {_LIVE} AND (text GLOB '*.[a-zA-Z]*' OR description GLOB '*.[a-zA-Z]*')",
        (view.mask,),
    )
    return missing_files({(row, id): text for row, id, text in rows}, project)


class Attention(NamedTuple):
    """What waits for a person. Notes that were shown to hurt are among the held ones."""

    held: int
    hurting: int
    stale: int
    pending: list[str]
    problems: list[str]
