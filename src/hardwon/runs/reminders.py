"""Choose the few notes that apply to a tool call. For nearly every call there are none."""

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from heapq import merge

from hardwon.errors import Invalid
from hardwon.files import StrPath
from hardwon.notes.matching import Call, folders_entered
from hardwon.notes.note import Note
from hardwon.runs.visible_notes import VisibleNotes
from hardwon.store import queries
from hardwon.store.trigger_index import Match, matching

# A name that more notes than this mention is the project's daily fare, and singles none out.
_MAX_MENTIONS = 3
_BATCH = 16
_MAX_FOLDERS = 16
# An error has happened, and a command is about to. A file only sets the scene.
_URGENCY = {"errors": 0, "commands": 1, "paths": 2}

Rank = tuple[bool, int, int]


def describe_call(
    project: str, command: str | None, paths: StrPath | Iterable[StrPath], error: str | None
) -> Call:
    """Return a call to match triggers against. Relative paths start from `project`."""
    if not isinstance(command, str | None) or not isinstance(error, str | None):
        raise Invalid("Give the command and the error as strings.")
    return Call(command or "", files_of(paths), error or "", partial(_names, project))


def files_of(paths: StrPath | Iterable[StrPath]) -> list[str]:
    return list(map(str, [paths] if isinstance(paths, str | os.PathLike) else paths or ()))


def folders_of(command: str | None, files: Iterable[str], start: str) -> list[str]:
    """Return the folders that a call was in, in order, if it began in `start`."""
    found = ["", *map(os.path.dirname, files), *folders_entered(command or "")]
    return [os.path.join(start, each) for each in dict.fromkeys(found) if start or each][
        :_MAX_FOLDERS
    ]


def applying(layers: Sequence[VisibleNotes], call: Call) -> Iterator[tuple[int, Note]]:
    """Yield the notes that apply to a call, best first, each with the position of its layer.

    They are read only as they are asked for, since one glob may be in thousands of notes.
    """
    ranked = (_ranked(visible, at, call) for at, visible in enumerate(layers))
    return ((at, note) for _, at, note in merge(*ranked, key=lambda found: found[0]))


def _ranked(visible: VisibleNotes, at: int, call: Call) -> Iterator[tuple[Rank, int, Note]]:
    ranks: dict[int, Rank] = {}
    for match in sorted(matching(visible.view, call), key=_rank):
        if match.stated or len(match.rows) <= _MAX_MENTIONS:
            for row in match.rows:
                ranks.setdefault(row, _rank(match))
    rows = sorted(queries.by_use(visible.view, ranks), key=ranks.__getitem__) if ranks else []
    for start in range(0, len(rows), _BATCH):
        for row, note in visible.among(rows[start : start + _BATCH]).items():
            yield ranks[row], at, note


def stopping(visible: VisibleNotes, call: Call) -> Sequence[Note]:
    """Return the notes marked `stop` that have a command which matches the call."""
    found = (m for m in matching(visible.view, call) if m.stated and m.kind == "commands")
    rows = {row for match in found for row in match.rows}
    marked = [row for row in queries.marked(visible.view, "stop") if row in rows] if rows else []
    return list(visible.among(marked).values())


def _rank(match: Match) -> Rank:
    return not match.stated, _URGENCY[match.kind], -len(match.trigger)


def _names(project: str, path: str) -> Iterator[str]:
    """Yield a file's path from the agent's folder and from the top of its checkout.

    A file outside both has only its whole path.
    """
    project = project or os.sep
    path = os.path.normpath(os.path.join(project, path))
    tops = [project]
    folder = path
    while (above := os.path.dirname(folder)) != folder:
        folder = above
        # A worktree has a file there, and may be anywhere.
        mark = os.path.join(folder, ".git")
        if _is_below(project, folder):
            if os.path.exists(mark):
                tops.append(folder)
                break
        elif os.path.isfile(mark):
            tops.append(folder)
    inside = [path[len(top) :] for top in tops if _is_below(path, top)]
    if not inside and "\0" not in path:
        # On macOS, /tmp and /private/tmp are one folder.
        real, top = os.path.realpath(path), os.path.realpath(project)
        inside = [real[len(top) :]] if _is_below(real, top) else []
    yield from inside or [path]


def _is_below(path: str, folder: str) -> bool:
    return f"{path}{os.sep}".startswith(os.path.join(folder, ""))
