"""Revert one of a person's changes, so that notes, review queue and counts are as they were."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from hardwon.curation.draft import Draft
from hardwon.curation.manual import refuse_inside_run
from hardwon.errors import Blocked, Missing
from hardwon.git.objects import Objects
from hardwon.notes.index import merge_index
from hardwon.notes.layout import INDEX
from hardwon.store.trailers import Record, parse_message

_recorded: ContextVar[list[str] | None] = ContextVar("changes", default=None)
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
    """Note a committed draft. Its id is its commit, then the queue's before it, if that moved."""
    changes = _recorded.get()
    if changes is not None and sha and _is_revertible(draft.records()):
        changes.append(f"{sha}.{draft.queue.sha if draft.review else ''}")


def revert(draft: Draft, change: str) -> None:
    """Put back each file and review entry of a change, unless one has changed again since."""
    refuse_inside_run("reverts a change")
    objects, ledger = draft.repo.objects, draft.view.ledger
    sha, _, queue = change.partition(".")
    commit = objects.commit(sha) if ledger.has_commit(sha) else None
    records = parse_message(commit.message) if commit else []
    if commit is None or len(commit.parents) != 1 or not _is_revertible(records):
        raise Missing("The store has no such change to undo.")
    for verb, subject, _ in (event for each in records for event in each.events):
        if [event.sha for event in ledger.events_about(subject, verb)][-1:] != [sha]:
            raise Blocked(_CHANGED)
        # An edit stays in the history, since runs may have been given its words.
        draft.log(*((verb, subject) if verb == "edited" else ("reverted", subject, verb)))
    draft.write(_put_back(objects, commit.parents[0], sha, draft.view.sha))
    if queue:
        after = _child(objects, queue, draft.queue.sha)
        for path, data in _put_back(objects, queue, after, draft.queue.sha).items():
            if data is None:
                draft.review[path] = None
            else:
                draft.put_review(path, data)
    if (index := objects.files(sha).get(INDEX, b"")) != (
        earlier := objects.files(commit.parents[0]).get(INDEX, b"")
    ):
        draft.files[INDEX] = merge_index(index, draft.read(INDEX) or b"", earlier)
    draft.subject = f"revert: {draft.guard.scrub(commit.message.splitlines()[0])}"


def _is_revertible(records: list[Record]) -> bool:
    """A run has `undo`, and a person's own note `retire`, after which it can still be purged."""
    verbs = {event.verb for each in records for event in each.events}
    is_own = all(each.act in (None, "reviewed") for each in records)
    return is_own and bool(verbs) and verbs.isdisjoint(("added", "reverted"))


def _put_back(objects: Objects, before: str, after: str, now: str) -> dict[str, bytes | None]:
    paths = [delta.path for delta in objects.diff(before, after) if delta.path != INDEX]
    old, new, current = map(objects.files, (before, after, now))
    if any(current.get(path) != new.get(path) for path in paths):
        raise Blocked(_CHANGED)
    return {path: old.get(path) for path in paths}


def _child(objects: Objects, parent: str, tip: str) -> str:
    for sha in objects.ancestors(tip) if tip else ():
        if list(objects.commit(sha).parents) == [parent]:
            return sha
    raise Blocked(_CHANGED)
