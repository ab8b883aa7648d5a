"""Move a note between a project's stores, and take back notes that have moved.

A moved note keeps its id and the run that taught it. It leaves its old store only once the new
one's remote has it on `main`, so nobody goes without it, and a refused move loses nothing.
"""

import json
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hardwon.curation.capacity import make_room
from hardwon.curation.draft import Draft
from hardwon.curation.manual import refuse_inside_run
from hardwon.curation.undo import Undone, retire_taught, undo_run
from hardwon.errors import HardwonError, Invalid, Missing, warn
from hardwon.evidence.blame import teaching_commit
from hardwon.files import locked, write_file
from hardwon.git.identity import HARDWON, Person
from hardwon.notes.note import MARKS, Note, render_note, set_fields, set_triggers, words_of
from hardwon.runs.branches import branches
from hardwon.runs.context import Context
from hardwon.runs.layers import Role, run_id_in
from hardwon.store import stops
from hardwon.store.across import taught_in
from hardwon.store.authors import author_of
from hardwon.store.remote import ORIGIN_MAIN
from hardwon.store.repository import Repository
from hardwon.store.view import IDLE, View, duplicate_key, text_digest

_WAITING, _MOVED = "moves", "moved"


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
    merged: bool = False
    """Whether the new store already had a note in use with these words."""


class _Waiting(NamedTuple):
    """A note that has yet to leave. It holds none of the note's text."""

    root: str
    id: str
    checksum: int
    was_there: bool


def find_holder(sides: Sequence[Side], name: str) -> tuple[int, str]:
    """Return the position of the store that has a note, and the note's name there.

    If none has it, that is the first, whose error then says so.
    """
    views = [side.context.repo.view() for side in sides]
    store, _, rest = name.strip().partition("/")
    for at, side in enumerate(sides):
        if rest and side.role.name == store and not views[0].find(name):
            return at, rest
    found = [(_has_moved(v, note.id), at) for at, v in enumerate(views) if (note := v.find(name))]
    is_held = sides[0].context.repo.review().find(name)
    return (0 if is_held or not found else min(found)[1]), name


def _has_moved(view: View, id: str) -> bool:
    return _why_retired(view, id) == _MOVED


def _why_retired(view: View, id: str) -> str:
    events = view.ledger.events_about(id, "retired") if _status(view, id) == "retired" else ()
    return events[-1].detail if events else ""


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
    merged = bool(to.context.repo.view().active_rows_with_digest(text_digest(note.text)))
    arrived: Note = to.change(partial(_take_in, note=note, teacher=_teacher(old, note)))
    if consent := stops.consent_to(old.private, note):
        stops.record_consent(to.context.repo.private, arrived, consent)
    waiting = _Waiting(str(to.context.repo.root), arrived.id, _checksum(note), was_there)
    _record(to.context.repo.private, arrived.id, None)  # It may have been about to leave there.
    _record(old.private, note.id, waiting)
    is_over = _settle(source, note.id, waiting, to)
    return Moved(arrived, source.role.name, to.role.name, not is_over, merged)


def settle_moves(sides: Sequence[Side]) -> None:
    """Take out of their old stores the notes that have arrived since they were moved."""
    for side in (
        side for side in sides if side.role.shared and not sides[0].context.repo.is_worker
    ):
        try:
            if ids := _undone_in(side.context.repo, sides[0].context.repo.view()):
                sides[0].change(partial(_undo_too, ids=ids))
        except HardwonError as error:
            warn(
                f"A note that was undone in the {side.role.name} store may be in use here. {error}"
            )
    by_root = {str(side.context.repo.root): side for side in sides}
    for source in sides:
        for id, waiting in _read(source.context.repo.private).items():
            try:
                if waiting.root in by_root:
                    _settle(source, id, waiting, by_root[waiting.root])
            except HardwonError as error:
                warn(f"A note that has moved is still in the {source.role.name} store. {error}")


def _undone_in(shared: Repository, own: View) -> list[str]:
    """List a project's notes that were undone in a shared store before their move had finished.

    Only whoever began a move finishes it, and they may be away.
    """
    merged = shared.view(shared.refs.read(ORIGIN_MAIN))
    return [
        note.id
        for note in merged.notes(merged.rows(IDLE))
        if note.status == "retired"
        and any(n.runs[:1] == note.runs[:1] for n in own.notes(own.active_rows_with_id(note.id)))
        and _why_retired(merged, note.id) == "undone"
        and not own.ledger.events_about(note.id, "restored")
    ]


def _undo_too(draft: Draft, ids: list[str]) -> None:
    retire_taught(draft, ids, Undone(""))
    draft.subject = "undo: as in a shared store" if draft.events else None


def _take_in(draft: Draft, note: Note, teacher: Person | None) -> Note:
    """Add a note from another store, or put back one that had left this one."""
    if copies := draft.view.notes(draft.view.active_rows_with_digest(text_digest(note.text))):
        return _join(draft, note, copies)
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


def _join(draft: Draft, note: Note, copies: Sequence[Note]) -> Note:
    """Give a note's triggers and marks to the one that says the same, of those with its text."""
    same = next((each for each in copies if duplicate_key(each) == duplicate_key(note)), None)
    if same is None:
        raise Invalid(
            f"That store has this text as {copies[0].slug}, but the descriptions differ or only "
            "one has paths. Edit one to match, or retire one."
        )
    if (note.stop or same.stop) and set(note.commands) != set(same.commands):
        raise Invalid(
            f"That store has this text as {same.slug}, with other commands, and one of the two "
            "is a stop. Give them the same commands first."
        )
    if _covers(same, note):
        return same
    draft.subject = f"edit: {same.id}"
    data = set_triggers(draft.read(same.path) or b"", same.triggers.plus(note.triggers))
    return draft.rewrite(same, set_fields(data, dict.fromkeys(_marks(note), "true")))


def _marks(note: Note) -> list[str]:
    return [key for key in MARKS if getattr(note, key)]


def _covers(copy: Note | None, note: Note) -> bool:
    """Whether a copy has all of a note's triggers and marks."""
    if copy is None or note.triggers.minus(copy.triggers).texts:
        return False
    return set(_marks(note)) <= set(_marks(copy))


def _take_out(draft: Draft, id: str, to: Role) -> None:
    """Retire a note that has moved, so that the same lesson is not learned here again."""
    for note in draft.active([id]):
        draft.take_out(note, "retired", _MOVED)
        draft.subject = f"move: {id} to {to.name}"


def _teacher(repo: Repository, note: Note) -> Person | None:
    commit = teaching_commit(repo, note.id)
    return author_of(commit) if commit and author_of(commit) != HARDWON else None


def _settle(source: Side, id: str, waiting: _Waiting, to: Side) -> bool:
    """Finish a move or give it up, and return whether it is over."""
    repo = to.context.repo
    note, status = _with_id(source.context.repo.view(), id), _status(repo.view(), waiting.id)
    # One that has moved on from there may have come back here.
    is_taken_out = status and not (waiting.was_there or _has_moved(repo.view(), waiting.id))
    is_wanted = status == "active" or is_taken_out
    if note and note.status == "active" and _checksum(note) == waiting.checksum and is_wanted:
        theirs = repo.refs.read(ORIGIN_MAIN)
        if _has_arrived(repo.view(), note, waiting, status):
            if repo.remote and not (
                theirs and _has_arrived(repo.view(theirs), note, waiting, status)
            ):
                return False
            source.change(partial(_take_out, id=id, to=to.role))
    _record(source.context.repo.private, id, None)
    return True


def _has_arrived(view: View, note: Note, waiting: _Waiting, status: str) -> bool:
    """Whether a store has the note. A copy that it had before must have what the move added."""
    is_new = waiting.id == note.id and not waiting.was_there
    copy = _with_id(view, waiting.id)
    return _status(view, waiting.id) == status and (is_new or _covers(copy, note))


def _with_id(view: View, id: str) -> Note | None:
    return next(iter(view.notes(view.rows_with_id(id))), None)


def _status(view: View, id: str) -> str:
    return note.status if (note := _with_id(view, id)) else ""


def _checksum(note: Note) -> int:
    return zlib.crc32("\0".join((words_of(note), *_marks(note))).encode(errors="replace"))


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
    ledger, ids = project.view().ledger, None
    # Another project may have a run of the same id, so one that is known here names its notes.
    if ledger.run(run) or any(branch.run == run for branch in branches(project)):
        ids = {event.subject for event in ledger.events_of_run(run)}
    missing = []
    for side in sides:
        names = {run: ids, run_id_in(side.context.repo, project, run): None}
        try:
            done = side.change(partial(_undo_in, names=names, spread=spread and side is sides[0]))
        except Missing as error:  # Most runs note nothing in a further store.
            missing.append(error)
            continue
        prefix = f"{side.role.name}/" if side.role.shared else ""
        for verb in vars(done).keys() - {"run"}:
            getattr(undone, verb).extend(prefix + slug for slug in getattr(done, verb))
    if len(missing) == len(sides):
        raise missing[0]
    return undone


def _undo_in(draft: Draft, names: Mapping[str, Collection[str] | None], *, spread: bool) -> Undone:
    """Undo a run under each name that it may have here. With ids, only those notes are its own."""
    undone, fault = None, Missing("No run has that id.")
    for run in (run for run, ids in names.items() if ids is None):
        try:
            undone = undone or undo_run(draft, run, spread=spread)
        except Missing as error:
            fault = error
    # Only its file says which run taught a note that has moved here.
    for run, ids in names.items():
        moved = [
            note.id
            for note in taught_in(draft.view, run)
            if (note.id in ids if ids is not None else not draft.view.ledger.run(run))
        ]
        if moved:
            retire_taught(draft, moved, undone := undone or Undone(run))
            draft.subject = draft.subject or (f"undo: run {run}" if draft.events else None)
    if undone is None:
        raise fault
    return undone
