"""Move a note between a project's stores, and take back notes that have moved.

A moved note keeps its id and the run that taught it. It leaves its old store only once the new
one's remote has it on `main`, so nobody goes without it, and a move that is turned down loses nothing.
"""

import json
import zlib
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hardwon.curation.capacity import make_room
from hardwon.curation.draft import Draft
from hardwon.curation.manual import refuse_inside_run, retire_note
from hardwon.curation.undo import Undone, undo_run
from hardwon.errors import HardwonError, Invalid, Missing, warn
from hardwon.files import locked, write_file
from hardwon.evidence.blame import teaching_commit
from hardwon.git.identity import HARDWON, Person
from hardwon.notes.note import Note, render_note, set_triggers, words_of
from hardwon.runs.context import Context
from hardwon.runs.layers import Role, run_id_in
from hardwon.store import stops
from hardwon.store.across import taught_in
from hardwon.store.authors import author_of
from hardwon.store.remote import ORIGIN_MAIN
from hardwon.store.repository import Repository
from hardwon.store.view import View

_WAITING = "moves"


class Side(NamedTuple):
    """One of a project's stores, with the way to commit a person's change to it."""

    role: Role
    context: Context
    change: Callable[[Callable[[Draft], Any]], Any]


class Moved(NamedTuple):
    """The result of a move."""

    note: Note
    """The note in its new store."""
    source: str
    to: str
    waiting: bool
    """Whether it also stays in its old store, until the new one's remote has taken it."""


class _Waiting(NamedTuple):
    """A note that has yet to leave. It holds none of the note's text."""

    root: str
    id: str
    checksum: int
    was_there: bool


def move(source: Side, name: str, to: Side) -> Moved:
    refuse_inside_run("moves a note")
    old = source.context.repo
    note = old.view().require(name)
    if old.root == to.context.repo.root:
        raise Invalid(f"That note is in the {to.role.name} store already.")
    if note.status != "active":
        state = f"waits for {note.branch}" if note.waits else f"is {note.status}"
        raise Invalid(f"That note {state}. Only one that is in use can move.")
    if not to.role.takes("preference" if note.type == "user" else note.kind or "fact"):
        raise Invalid("A note about you stays in your personal store.")
    was_there = bool(to.context.repo.view().rows_with_id(note.id))
    arrived: Note = to.change(partial(_take_in, note=note, teacher=_teacher(old, note)))
    if consent := stops.consent_to(old.private, note):
        stops.record_consent(to.context.repo.private, arrived, consent)
    waiting = _Waiting(str(to.context.repo.root), arrived.id, _checksum(note), was_there)
    _record(old.private, note.id, waiting)
    return Moved(arrived, source.role.name, to.role.name, not _settle(source, note.id, waiting, to))


def settle_moves(sides: Sequence[Side]) -> None:
    """Take out of their old stores the notes that have arrived since they were moved."""
    by_root = {str(side.context.repo.root): side for side in sides}
    for source in sides:
        for id, waiting in _read(source.context.repo.private).items():
            try:
                if waiting.root in by_root:
                    _settle(source, id, waiting, by_root[waiting.root])
            except HardwonError as error:
                warn(f"A note that has moved is still in the {source.role.name} store. {error}")


def _take_in(draft: Draft, note: Note, teacher: Person | None) -> Note:
    """Add a note from another store, or put back one that had left this one."""
    if same := draft.active_with_text(note.text):
        joined = same.triggers.plus(note.triggers)
        if joined != same.triggers:
            draft.subject = f"edit: {same.id}"
            same = draft.rewrite(same, set_triggers(draft.read(same.path) or b"", joined))
        return same
    # What it replaced, and the commit that it was learned from, mean nothing here.
    note = note._replace(supersedes=(), sha=None, superseded_by=None)
    draft.subject = f"move: {note.id}"
    if earlier := draft.note(note.id):
        if earlier.slug.lower() != note.slug.lower() and earlier.runs[:1] != note.runs[:1]:
            raise Invalid("Another note has the same id there. Add this one with 'hardwon add'.")
        if earlier.status == "active":
            raise Invalid(f"That store has this note in other words, as {earlier.slug}. Edit that.")
        note = draft.rewrite(draft.bring_back(earlier), render_note(note))
        draft.drop_entry(note.id)
    else:
        draft.author = teacher
        note = draft.add(note)
        draft.log("added", note.id)
    make_room(draft)
    return note


def _teacher(repo: Repository, note: Note) -> Person | None:
    commit = teaching_commit(repo, note.id)
    return author_of(commit) if commit and author_of(commit) != HARDWON else None


def _settle(source: Side, id: str, waiting: _Waiting, to: Side) -> bool:
    """Finish a move or give it up, and return whether it is over."""
    repo = to.context.repo
    note, status = _with_id(source.context.repo.view(), id), _status(repo.view(), waiting.id)
    is_wanted = status == "active" or (status and not waiting.was_there)
    if note and note.status == "active" and _checksum(note) == waiting.checksum and is_wanted:
        theirs = repo.refs.read(ORIGIN_MAIN)
        if repo.remote and not (theirs and _status(repo.view(theirs), waiting.id) == status):
            return False
        why = f"moved to {to.role.name}"
        source.change(partial(retire_note, name=note.path, reason=why, expect=None))
    _record(source.context.repo.private, id, None)
    return True


def _with_id(view: View, id: str) -> Note | None:
    return next(iter(view.notes(view.rows_with_id(id))), None)


def _status(view: View, id: str) -> str:
    return note.status if (note := _with_id(view, id)) else ""


def _checksum(note: Note) -> int:
    return zlib.crc32(words_of(note).encode(errors="replace"))


def _read(private: Path) -> dict[str, _Waiting]:
    with suppress(FileNotFoundError, ValueError, TypeError):
        saved = json.loads((private / f"{_WAITING}.json").read_bytes())
        return {id: _Waiting(*each) for id, each in saved.items()}
    return {}


def _record(private: Path, id: str, waiting: _Waiting | None) -> None:
    with locked(private / f"{_WAITING}.lock"):
        saved = {key: each for key, each in (_read(private) | {id: waiting}).items() if each}
        write_file(private / f"{_WAITING}.json", json.dumps(saved).encode())


def undo_everywhere(sides: Sequence[Side], run: str, *, spread: bool) -> Undone:
    """Undo a run in the project's store, which is the first, and wherever else its notes are."""
    project, undone = sides[0].context.repo, Undone(run)
    view = project.view()
    # Another project may have a run of the same id, so one that is known here names its notes.
    ids = {e.subject for e in view.ledger.events_of_run(run)} if view.ledger.run(run) else None
    missing = []
    for side in sides:
        names = {run_id_in(side.context.repo, project, run): None}
        build = partial(_undo_in, names={run: ids, **names}, spread=spread and side is sides[0])
        try:
            done: Undone = side.change(build)
        except Missing as error:  # Most runs note nothing in a further store.
            missing.append(error)
            continue
        prefix = f"{side.role.name}/" if side.role.shared else ""
        for verb, slugs in vars(done).items():
            if verb != "run":
                getattr(undone, verb).extend(prefix + slug for slug in slugs)
    if len(missing) == len(sides):
        raise missing[0]
    return undone


def _undo_in(draft: Draft, names: dict[str, Collection[str] | None], *, spread: bool) -> Undone:
    """Undo a run under the names that it may have here, each with the ids that its notes may have."""
    fault = None
    for run, ids in reversed(names.items()):
        try:
            if ids is None:
                return undo_run(draft, run, spread=spread)
        except Missing as error:
            fault = fault or error
    # It was not curated here, but notes that it taught may have moved here.
    notes = [
        note
        for run, ids in names.items()
        for note in taught_in(draft.view, run)
        if ids is None or note.id in ids
    ]
    if fault and not notes:
        raise fault
    undone = Undone(next(iter(names)))
    for note in notes:
        if note.status != "retired":
            undone.retired.append(draft.take_out(note, "retired", "undone").slug)
            draft.drop_entry(note.id)
            draft.subject = f"undo: run {undone.run}"
    return undone
