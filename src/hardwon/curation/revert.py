"""Revert one of a person's changes, so that notes, review queue and counts are as they were."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import get_args

from hardwon.curation.draft import Draft
from hardwon.curation.manual import refuse_inside_run
from hardwon.errors import Blocked, Missing
from hardwon.git.objects import Objects
from hardwon.notes.index import merge_index
from hardwon.notes.layout import INDEX, is_note_path
from hardwon.notes.note import Note, parse_note
from hardwon.store.stops import Consent, consent_to
from hardwon.store.trailers import Record, parse_message

_recorded: ContextVar[list[str] | None] = ContextVar("changes", default=None)
_CONSENTS: tuple[Consent, ...] = get_args(Consent)
_NO_QUEUE = "none"  # The change made the store's first review entry.
_CHANGED = "It has changed again since, so nothing was undone."


@contextmanager
def recording() -> Iterator[list[str]]:
    """Collect the id of each change in the block that `revert` can take back."""
    changes: list[str] = []
    token = _recorded.set(changes)
    try:
        yield changes
    finally:
        _recorded.reset(token)


def record(draft: Draft, sha: str | None) -> None:
    """Note a committed draft. Its id is its commit, then the queue's before it, if that moved.

    Then comes each `stop` that the person had agreed to, which no commit records.
    """
    changes = _recorded.get()
    if changes is not None and sha and _is_revertible(draft.records()):
        queue = (draft.queue.sha or _NO_QUEUE) if draft.review else ""
        changes.append(" ".join([f"{sha}.{queue}", *_consents(draft)]))


def _consents(draft: Draft) -> Iterator[str]:
    for id in {event.subject for each in draft.records() for event in each.events}:
        for note in draft.view.notes(draft.view.rows_with_id(id)):
            if how := consent_to(draft.repo.private, note):
                yield f"{how}:{id}"


def revert(draft: Draft, change: str) -> list[tuple[Note, Consent | None]]:
    """Put back each file and review entry of a change, unless one has changed again since.

    Return the notes that are back, each with the consent that its `stop` had.
    """
    refuse_inside_run("reverts a change")
    objects, ledger = draft.repo.objects, draft.view.ledger
    commits, *agreed = change.split(" ")
    sha, _, queue = commits.partition(".")
    commit = objects.commit(sha) if ledger.has_commit(sha) else None
    records = parse_message(commit.message) if commit else []
    if commit is None or len(commit.parents) != 1 or not _is_revertible(records):
        raise Missing(
            "The store has no such change to undo. After a purge, none from before it can be."
        )
    for verb, subject, _ in (event for each in records for event in each.events):
        if [event.sha for event in ledger.events_about(subject, verb)][-1:] != [sha]:
            raise Blocked(_CHANGED)
        # An edit stays in the history, since runs may have been given its words.
        draft.log(*((verb, subject) if verb == "edited" else ("reverted", subject, verb)))
    for run in (each.run for each in records if each.act == "undone" and each.run):
        # Undoing a run again does not mark it again, so taking that back leaves the mark.
        if any((e.verb, e.sha) == ("undone", sha) for e in ledger.events_of_run(run)):
            draft.reinstated.append(run)
    if not (draft.events or draft.reinstated):
        raise Blocked(_CHANGED)
    draft.write(files := _put_back(objects, commit.parents[0], sha, draft.view.sha))
    if queue:
        before = None if queue == _NO_QUEUE else queue
        after = _child(objects, before, draft.queue.sha)
        for path, data in _put_back(objects, before, after, draft.queue.sha).items():
            if data is None:
                draft.review[path] = None
            else:
                draft.put_review(path, data)
    if (index := objects.files(sha).get(INDEX, b"")) != (
        earlier := objects.files(commit.parents[0]).get(INDEX, b"")
    ):
        draft.files[INDEX] = merge_index(index, draft.read(INDEX) or b"", earlier)
    draft.subject = f"revert: {draft.guard.scrub(commit.message.splitlines()[0])}"
    notes = [parse_note(path, data) for path, data in files.items() if data and is_note_path(path)]
    return [
        (note, next((how for how in _CONSENTS if f"{how}:{note.id}" in agreed), None))
        for note in notes
    ]


def check(draft: Draft, change: str) -> None:
    """Raise what `revert` would, and leave the draft as it is."""
    revert(Draft(draft.context, draft.guard, draft.role, draft.judge), change)


def commit_of(change: str) -> str:
    return change.partition(".")[0]


def _is_revertible(records: list[Record]) -> bool:
    """A run has `undo`, and a person's own note `retire`, after which it can still be purged."""
    verbs = {event.verb for each in records for event in each.events}
    acts = {each.act for each in records}
    is_own = acts <= {None, "reviewed", "undone"}
    return is_own and bool(verbs or "undone" in acts) and verbs.isdisjoint(("added", "reverted"))


def _put_back(
    objects: Objects, before: str | None, after: str, now: str
) -> dict[str, bytes | None]:
    paths = [delta.path for delta in objects.diff(before, after) if delta.path != INDEX]
    old: Mapping[str, bytes] = objects.files(before) if before else {}
    new, current = map(objects.files, (after, now))
    if any(current.get(path) != new.get(path) for path in paths):
        raise Blocked(_CHANGED)
    return {path: old.get(path) for path in paths}


def _child(objects: Objects, parent: str | None, tip: str) -> str:
    for sha in objects.ancestors(tip) if tip else ():
        if list(objects.commit(sha).parents) == ([parent] if parent else []):
            return sha
    raise Blocked(_CHANGED)
