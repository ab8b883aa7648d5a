"""Build one change to a store: to its notes, its index and its review queue together."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from itertools import product

from hardwon.curation.cached_judge import CachedJudge
from hardwon.errors import Blocked, FormatError, HardwonError, Refused
from hardwon.git.identity import Person
from hardwon.git.refs import MAIN, REVIEW
from hardwon.guard.guard import Guard
from hardwon.notes.index import append_lines, index_line, refresh_line, remove_lines, restore_lines
from hardwon.notes.layout import INDEX, ROOT_NOTES, RULES_LOCKED, is_slug, make_slug, shard_path
from hardwon.notes.note import WORK, Note, describe, parse_note, render_note, set_fields, slug_of
from hardwon.notes.rewording import Edit, with_name
from hardwon.runs.context import Context
from hardwon.store.ledger import KEPT, PastEvent
from hardwon.store.review_queue import Held, entry_path, parse_entry, render_entry
from hardwon.store.trailers import Event, Record
from hardwon.store.view import text_digest
from hardwon.store.writer import Move

_NOT_NOTES = (INDEX, *RULES_LOCKED)
_OUT_OF_USE = ("retired", "superseded", "archived", "suspended")
_NO_DESCRIPTION = "Open this note to read it."


class Draft:
    """A change for a `Publisher` to commit. All text that it adds has passed the guard."""

    def __init__(self, context: Context, guard: Guard, role: str, judge: CachedJudge) -> None:
        self.context = context
        self.repo = context.repo
        self.guard = guard
        self.role = role
        self.judge = judge
        self.view = self.repo.view()
        self.queue = self.repo.review()
        self.base = self.repo.objects.files(self.view.sha)
        self.files: dict[str, bytes | None] = {}
        self.review: dict[str, bytes | None] = {}
        self.moves: list[Move] = []
        self.merged: str | None = None
        self.subject: str | None = None
        """With no subject, nothing is committed to `main`."""
        self.author: Person | None = None
        """Whose proposal it curates. It is guarded when it is committed."""
        self.record: Record | None = None
        self.events: list[Event] = []
        self.reviewed: dict[str, Sequence[Event]] = {}
        """By run, what a review did with its notes. Naming the run lets `undo` find that."""
        self.reinstated: list[str] = []
        """The runs whose `undo` was turned down."""
        self.notices: list[str] = []
        """What else the change did, for the person who made it."""
        self._notes: dict[str, Note] = {}
        self._slugs: set[str] = set()
        self._added: dict[bytes, str] = {}

    def records(self) -> list[Record]:
        """Return the trailers for its commit."""
        own = self.judge.signed(self.record or Record())._replace(events=self.events)
        reviews = [Record("reviewed", run, events=e) for run, e in self.reviewed.items()]
        return [own, *reviews, *(Record("reinstated", run) for run in self.reinstated)]

    @contextmanager
    def on_behalf_of(self, run: str | None) -> Iterator[None]:
        """Record what is logged inside as a review of that run."""
        start = len(self.events)
        yield
        if run:
            self.reviewed[run] = [*self.reviewed.get(run, ()), *self.events[start:]]
            del self.events[start:]

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the block fails, the draft is left as it was, so that other work can go on in it."""
        before = {k: copy(v) if type(v) in (dict, list, set) else v for k, v in vars(self).items()}
        try:
            yield
        except HardwonError:
            self.__dict__ = before
            raise

    def arrivals(self) -> list[str]:
        """Return the ids of the notes that this draft makes active."""
        return [note.id for note in self.active(self._notes) if not self.was_active(note.id)]

    def growth(self) -> int:
        """Return by how many this draft raises the number of active notes."""
        return len(self.active(self._notes)) - sum(map(self.was_active, self._notes))

    def was_active(self, id: str) -> bool:
        return bool(self.view.active_rows_with_id(id))

    def is_stale(self) -> bool:
        """Return whether `main` or the review queue has moved since the draft was started."""
        refs = self.repo.refs
        return (refs.read(MAIN), refs.read(REVIEW) or "") != (self.view.sha, self.queue.sha)

    def read(self, path: str) -> bytes | None:
        return self.files[path] if path in self.files else self.base.get(path)

    def note(self, id: str) -> Note | None:
        """Return a note as this draft leaves it."""
        if id in self._notes:
            return self._notes[id]
        notes = self.view.notes(self.view.rows_with_id(id))
        if len(notes) > 1:
            raise Blocked(
                f"{notes[0].path} and {notes[1].path} have the same id, so a change could reach "
                "the wrong one. Delete the id line from the copy, and commit."
            )
        return notes[0] if notes else None

    def active(self, ids: Iterable[str]) -> list[Note]:
        """Return those of the notes that this draft leaves active."""
        return [note for id in ids if (note := self.note(id)) and note.status == "active"]

    def in_use(self, ids: Iterable[str]) -> list[Note]:
        """Return those of the notes that this draft leaves active, or waiting for a branch."""
        notes = filter(None, map(self.note, dict.fromkeys(ids)))
        return [note for note in notes if note.status == "active" or note.waits]

    def require_clean(self, text: str) -> None:
        if refusals := self.guard.check_text(text):
            raise Refused(refusals)

    def write(self, files: Mapping[str, bytes | None]) -> None:
        """Write or, with None, delete files. Raise `Refused` unless the guard passes them all."""
        if refusals := self.guard.check_files(self.role, files):
            raise Refused(refusals)
        self.files.update(files)

    def log(self, verb: str, subject: str, detail: str = "") -> None:
        """Add an event to the commit's trailers."""
        self.events.append(Event(verb, subject, detail))

    def is_taken(self, slug: str) -> bool:
        return (
            slug.lower() in self._slugs
            or bool(self.view.rows_with_slug(slug))
            or any(self.base.entry(path) for path in (f"{slug}.md", shard_path(slug)))
        )

    def add(self, note: Note) -> Note:
        """Add a new note: in the root with an index line while there is room, or in a shard."""
        note = with_safe_labels(self.guard, note)
        slug = f"{note.slug}-{note.id[-4:]}" if self.is_taken(note.slug) else note.slug
        if self.is_taken(slug):
            raise Blocked(f"The store already has a file named {slug}.md. Rename it with git.")
        in_root = self._root_notes < ROOT_NOTES
        note = note._replace(slug=slug, path=f"{slug}.md" if in_root else shard_path(slug))
        self.write({note.path: render_note(note)})
        self._root_notes += in_root
        if in_root and not note.waits:
            self.unlist(note.path)  # A line may be left from a revert or a crash.
            self._set_index(append_lines(self._index(), [index_line(note)]))
        self._notes[note.id] = note
        self._slugs.add(slug.lower())
        self._added[text_digest(note.text)] = note.id
        return note

    def rewrite(self, note: Note, data: bytes, detail: str = "") -> Note:
        """Replace a note's file with a person's, and update any summary that this outdates."""
        stored = self.read(note.path) or b""
        self.write({note.path: data})
        old, typed = parse_note(note.path, stored), parse_note(note.path, data)
        wanted = Edit(old, typed).followed()
        if wanted.description != typed.description:
            wanted = wanted._replace(description=with_safe_labels(self.guard, wanted).description)
            wanted = with_name(wanted) if wanted.name != typed.name else wanted
        for key in ("description", "name"):
            if (value := getattr(wanted, key)) != getattr(typed, key):
                data = set_fields(data, {key: value})
        if wanted != typed:
            self.write({note.path: data})
        if old.description not in (wanted.description, describe(old.text)) and (
            typed.description == old.description
        ):
            self.notices.append("Its description was written for the old text, so it is replaced.")
        new = self._notes[note.id] = parse_note(note.path, data)
        self.relist(old, new)
        self.log("edited", note.id, detail)
        return new

    def active_with_text(self, text: str) -> Note | None:
        digest = text_digest(text)
        stored = self.view.notes(self.view.active_rows_with_digest(digest))
        if added := self.active(filter(None, [self._added.get(digest)])):
            return added[0]
        now = (self._notes.get(note.id, note) for note in stored)
        return next((note for note in now if note.status == "active"), None)

    def relist(self, old: Note, new: Note | None) -> None:
        """Update the index after a note was changed or deleted."""
        if new and new.status == "active":
            self._set_index(refresh_line(self._index(), old, new))
        else:
            self.unlist(old.path)

    def take_out(self, note: Note, status: str, detail: str = "", by: str | None = None) -> Note:
        """Give a note a status other than active. Only that line of its file changes."""
        self.unlist(note.path)
        self.log(status, note.id, f"by {by}" if by and status == "superseded" else detail)
        return self._set_fields(note, status=status, superseded_by=by or note.superseded_by)

    def unlist(self, path: str) -> None:
        """Remove a note's own lines from the index."""
        index = self._index()
        # Looking for a plain name is far quicker than reading the lines.
        if not is_slug(slug := slug_of(path)) or slug.encode() in index:
            self._set_index(remove_lines(index, path))

    def bring_back(self, note: Note) -> Note:
        """Make a note active again, with the very bytes and index lines that it had."""
        before, after = self._when_taken_out(note)
        if note.path in before and self.read(note.path) == after.get(note.path):
            self.files[note.path] = before[note.path]
        restored = self._set_fields(note)
        if restored.status != "active":
            restored = self._set_fields(note, status="active", superseded_by=None, **{WORK: None})
        if note.path in before:
            index = restore_lines(self._index(), before.get(INDEX, b""), note.path)
            index = refresh_line(index, parse_note(note.path, before[note.path]), restored)
        else:
            line = b"" if "/" in note.path else index_line(restored).encode()
            index = restore_lines(self._index(), line, note.path)
        self._set_index(index)
        self.log("restored", note.id)
        return restored

    def is_only_change(self, event: PastEvent) -> bool:
        """Whether an event is all that its commit did to the note. A request's may do more."""
        events = self.view.ledger.events_about(event.subject, "edited", "restored", *_OUT_OF_USE)
        return sum(e.sha == event.sha and not e.detail.startswith(KEPT) for e in events) == 1

    def revert(self, note: Note, before: Mapping[str, bytes]) -> Note:
        """Give a note the very bytes and index lines that it had in an earlier commit."""
        self.write({note.path: before[note.path]})
        self.unlist(note.path)
        self._set_index(restore_lines(self._index(), before.get(INDEX, b""), note.path))
        self.log("edited", note.id, "undone")
        return self._set_fields(note)

    def suspend(self, note: Note, reason: str, clashes: Sequence[str] = ()) -> None:
        """Take a note out of use until a person has looked at it."""
        self.take_out(note, "suspended", reason)
        # Its text is on main, so the entry may go wherever the queue is shared.
        self.put_entry(Held.of(note, "held", reason)._replace(clashes=clashes, shared=True))

    def entry(self, id: str) -> Held | None:
        """Return a review entry as this draft leaves it."""
        path = entry_path(id)
        if path in self.review:
            data = self.review[path]
        else:
            rows = self.queue.rows_with_path(path)
            data = self.queue.stored(rows)[rows[0]].data if rows else None
        return parse_entry(data) if data else None

    def put_entry(self, entry: Held) -> None:
        self.put_review(
            entry_path(entry.id), render_entry(entry._replace(at=entry.at or int(time.time())))
        )

    def drop_entry(self, id: str) -> None:
        if self.entry(id):
            self.review[entry_path(id)] = None

    def put_review(self, path: str, data: bytes) -> None:
        if refusals := self.guard.check_files("person", {path: data}):
            raise Refused(refusals)
        self.review[path] = data

    @cached_property
    def _root_notes(self) -> int:
        if self.base.width() > ROOT_NOTES and self.base.entry("notes"):
            return ROOT_NOTES  # It has overflowed before, so there is no need to count.
        return sum(name.endswith(".md") and name not in _NOT_NOTES for name in self.base.names())

    def _index(self) -> bytes:
        data = self.read(INDEX)
        if data is None and self.base.entry(INDEX):
            raise FormatError(f"{INDEX} is a link or a folder. Commit a plain file in its place.")
        return data or b""

    def _set_index(self, data: bytes) -> None:
        # Its lines were there before or come from a guarded note. Guarding a person's whole index
        # again would stop even the change that takes a bad line out.
        if data != self._index():
            self.files[INDEX] = data

    def _set_fields(self, note: Note, **fields: str | None) -> Note:
        data = self.files[note.path] = set_fields(self.read(note.path) or b"", fields)
        changed = self._notes[note.id] = parse_note(note.path, data)
        return changed

    def _when_taken_out(self, note: Note) -> tuple[Mapping[str, bytes], Mapping[str, bytes]]:
        """Return the files before and after the last commit that made the note inactive.

        There are none after, if that commit did more to the note.
        """
        objects = self.repo.objects
        for event in reversed(self.view.ledger.events_about(note.id, *_OUT_OF_USE)):
            before = objects.files(objects.commit(event.sha).parents[0])
            if (data := before.get(note.path)) and parse_note(note.path, data).status == "active":
                return before, objects.files(event.sha) if self.is_only_change(event) else {}
        return {}, {}


def safe_slug(guard: Guard, text: str, id: str) -> str:
    """Make a file name from the text's first words or, if the guard refuses that, from the id.

    Words that are joined with dashes can look like a key.
    """
    slug = make_slug(text, id)
    # The second is the name that a note gets if the first is taken.
    names = (slug, f"{slug}-{id[-4:]}")
    uses = "\n".join(f"name: {name}\n- [{name}]({name}.md)" for name in names)
    return make_slug("", id) if guard.check_text(uses) else slug


def with_safe_labels(guard: Guard, note: Note) -> Note:
    """Replace a generated slug or description that the guard would refuse. A person's stay."""
    slugs, descriptions = [note.slug], [note.description]
    if note.slug == make_slug(note.text, note.id):
        slugs = [safe_slug(guard, note.text, note.id), make_slug("", note.id)]
    if note.description == describe(note.text):
        # Quoting escapes the double quotes and backslashes, and a colon leads on to the next line.
        plain = note.description.translate(str.maketrans('"\\', "'/")).rstrip(":`")
        descriptions += [plain, _NO_DESCRIPTION]
    for description, slug in product(descriptions, slugs):
        labelled = _renamed(note, slug)._replace(description=description)
        if not any(map(guard.check_text, (render_note(labelled).decode(), index_line(labelled)))):
            return labelled
    return note


def _renamed(note: Note, slug: str) -> Note:
    if slug == note.slug:
        return note
    name = slug if note.name == note.slug else note.name
    return note._replace(slug=slug, name=name, path=f"{slug}.md")
