"""Trace where a note came from, who accepted it, and which runs were given it."""

import json
from contextlib import suppress
from typing import NamedTuple

from hardwon.errors import FormatError
from hardwon.evidence.counts import Evidence, evidence
from hardwon.evidence.history import NoteName, Page, names
from hardwon.evidence.recurrence import read_tally
from hardwon.git.identity import HARDWON
from hardwon.git.objects import Commit
from hardwon.guard.guard import Guard, masked
from hardwon.notes.layout import is_note_path
from hardwon.notes.note import Note, full_text, parse_note
from hardwon.store import queries
from hardwon.store.authors import shown_author
from hardwon.store.ledger import PastEvent
from hardwon.store.repository import Repository
from hardwon.store.request_records import original
from hardwon.store.review_queue import evidence_path
from hardwon.store.trailers import parse_message
from hardwon.store.view import View

_CHANGES = (
    *("held", "refused", "rejected", "accepted", "added", "edited", "superseded", "archived"),
    *("suspended", "retired", "restored", "removed"),
)


class NoteChange(NamedTuple):
    """One thing that happened to a note."""

    verb: str
    detail: str
    run: str | None
    sha: str
    time: int
    by: str
    """The judge's name, else the name of the person who made the change."""
    judged: bool
    before: str | None = None
    """For an edit, the words that it replaced."""
    after: str | None = None
    """For an edit, the words that it wrote."""


class NoteOrigin(NamedTuple):
    """How a note came to be on `main`."""

    step: NoteChange | None
    """Its acceptance or addition. A shallow clone may not have that."""
    runs: list[str]
    """The runs that wrote it."""
    seed: str | None
    untrusted: bool
    answers: dict[str, float]
    evidence: list[str]
    """What its run gave in support. That stays where it was curated, unless a worker sent it."""
    taught_by: str = ""
    """The git identity of the person whose conversation or command it was, if one is known."""


class NoteReader(NamedTuple):
    """A run that was given the note."""

    run: str
    time: int
    outcome: str | None


class ChildNote(NamedTuple):
    """A note written by a run that was given the note."""

    run: str
    id: str
    slug: str
    status: str


class Blame(NamedTuple):
    """A note with its origin, its history and its spread."""

    note: Note
    origin: NoteOrigin
    history: list[NoteChange]
    counts: Evidence
    given_to: Page[NoteReader]
    """The runs that were given it, newest first."""
    wrote: Page[ChildNote]
    """The notes that those runs wrote, newest first."""


def blame(repo: Repository, guard: Guard, name: str, limit: int | None) -> Blame:
    view = repo.view()
    note = _find(view, name)
    history = [_step(repo, guard, event) for event in view.ledger.events_about(note.id, *_CHANGES)]
    history = [_with_edited_text(repo, guard, note, step) for step in history]
    shown = masked(note, guard)
    [counts] = evidence(view, [NoteName(note.id, shown.slug, note.status)], read_tally(repo.root))
    readers = view.ledger.runs(note.id, None, limit)
    given_to = Page(
        [NoteReader(run.id, run.time, run.outcome) for run in readers], counts.given.runs
    )
    written = view.ledger.children([note.id])[::-1]
    named = names(repo, guard, (id for _, id in written[:limit]))
    wrote = Page([ChildNote(run, *named[id]) for run, id in written[:limit]], len(written))
    return Blame(shown, _origin(repo, guard, note, history), history, counts, given_to, wrote)


def _find(view: View, name: str) -> Note:
    """Find a note, even one that was deleted with git: it may have spread as well."""
    if view.find(name) is None:
        rows = [row for row, *known_as in queries.removed_notes(view) if name in known_as]
        for note in view.notes(rows[-1:]):
            return note._replace(status="removed")
    return view.require(name)


def _step(repo: Repository, guard: Guard, event: PastEvent) -> NoteChange:
    verb, _, detail, run, sha, time = event
    commit = original(repo.objects, sha, run, event[:3])
    records = [record for record in parse_message(commit.message) if record.run == run]
    judges = (record.judge for record in records)
    # The experiment, and not the judge of the run that completed it, finds that a note hurts.
    judge = None if detail.startswith("hurts") else next(judges, None)
    # A curated run's commit names whose run it was, and they decided nothing.
    is_curated = any(record.act == "curated" for record in records)
    by = HARDWON.name if is_curated else guard.scrub(commit.author)
    return NoteChange(verb, detail, run, sha, time, judge or by, bool(judge))


def taught_by(repo: Repository, guard: Guard, id: str) -> str:
    """Return whose conversation or command a note came from, or "" if no commit names them."""
    commit = teaching_commit(repo, id)
    return shown_author(commit, guard) if commit else ""


def teaching_commit(repo: Repository, id: str) -> Commit | None:
    """Return the commit whose author taught a note."""
    view = repo.view()
    arrivals = view.ledger.events_about(id, "accepted", "added")
    for event in (arrivals or view.ledger.events_about(id, "held", "refused"))[:1]:
        commit = original(repo.objects, event.sha, event.run, event[:3])
        records = parse_message(commit.message)
        # A held note comes to `main` in its reviewer's commit, later than its run did.
        is_review = ("reviewed", event.run) in [(record.act, record.run) for record in records]
        if not is_review:
            return commit
        sha = view.curated_in(str(event.run))
        return original(repo.objects, sha, event.run) if sha else None
    return None


def _with_edited_text(repo: Repository, guard: Guard, note: Note, step: NoteChange) -> NoteChange:
    if step.verb != "edited":
        return step
    objects = repo.objects
    parent = next(iter(objects.commit(step.sha).parents), None)
    changed = [d.path for d in objects.diff(parent, step.sha) if d.old and is_note_path(d.path)]
    for path in [note.path] if note.path in changed else changed:  # It may have moved since.
        with suppress(FormatError, KeyError):
            old, new = (parse_note(path, objects.files(sha)[path]) for sha in (parent, step.sha))
            if new.id == note.id and full_text(old) != full_text(new):
                before, after = (guard.scrub(full_text(each)) for each in (old, new))
                return step._replace(before=before, after=after)
    return step


def _origin(repo: Repository, guard: Guard, note: Note, history: list[NoteChange]) -> NoteOrigin:
    step = next((step for step in history if step.verb in ("accepted", "added")), None)
    answers = {}
    for answer in step.detail.split() if step else ():
        with suppress(ValueError):
            question, probability = answer.split("=")
            answers[question] = float(probability)
    later = {event.run for event in repo.view().ledger.events_about(note.id, "relearned")}
    runs = [run for run in note.runs if run not in later]
    support, teacher = _support(repo, guard, note.id), taught_by(repo, guard, note.id)
    return NoteOrigin(step, runs, note.sha, note.untrusted, answers, support, teacher)


def _support(repo: Repository, guard: Guard, id: str) -> list[str]:
    data = repo.objects.files(repo.review().sha or None).get(evidence_path(id))
    try:
        return [guard.scrub(str(text)) for text in json.loads(data)["evidence"]] if data else []
    except (ValueError, TypeError, KeyError):
        return ["(The record of its evidence is damaged.)"]
