"""Take out of the local `main` what the reviewers of a request turned down."""

from collections.abc import Sequence
from contextlib import suppress

from hardwon.curation.draft import Draft
from hardwon.curation.held import masked_entry
from hardwon.errors import Refused
from hardwon.notes.layout import is_note_path
from hardwon.notes.merging import parsed
from hardwon.notes.note import Note
from hardwon.store.overlay import TAKE_IN, changed_by, has_push, wanted_files
from hardwon.store.remote import ORIGIN_MAIN
from hardwon.store.requests import Request
from hardwon.store.review_queue import Held
from hardwon.store.trailers import parse_message

CLOSED = "request_closed"


def draft_end(draft: Draft, requests: Sequence[Request]) -> list[Request]:
    """Draft `main` without these ended requests. Return those that were not merged whole."""
    repo, objects = draft.repo, draft.repo.objects
    theirs = repo.refs.read(ORIGIN_MAIN) or draft.view.sha
    # They are on the remote already, or were guarded when they were first committed.
    draft.files.update(wanted_files(repo, draft.view.sha, theirs))
    turned_down = []
    for request in requests:
        logged, added = len(draft.events), {}
        for sha, kind in request.commits.items():
            for path, old, new in changed_by(objects, sha, kind):
                if is_note_path(path) and (path in added or not old):
                    added[path] = parsed(path, new)
                elif is_note_path(path) and path in draft.files:
                    _log_return(draft, path)
        for path, note in added.items():
            # A reviewer may have renamed its file.
            if note and not (draft.read(path) or _is_in(draft, theirs, note)):
                _reject(draft, note)
        closed = not has_push(objects, theirs, request.pushes[0])
        for sha in request.commits if closed and draft.files else ():
            undone = [
                r.run for r in parse_message(objects.commit(sha).message) if r.act == "undone"
            ]
            draft.reinstated += filter(None, undone if request.commits[sha] == "change" else ())
        if len(draft.events) > logged or (closed and draft.files):
            turned_down.append(request)
    if draft.files or draft.events:
        draft.subject = TAKE_IN
        draft.merged = None if draft.view.has_commit(theirs) else theirs
    return turned_down


def _is_in(draft: Draft, sha: str, note: Note) -> bool:
    return bool(draft.repo.view(sha).rows_with_id(note.id))


def _log_return(draft: Draft, path: str) -> None:
    was, now = parsed(path, draft.base.get(path)), parsed(path, draft.read(path))
    if now and all(event.subject != now.id for event in draft.events):
        is_back = now.status == "active" and not (was and was.status == "active")
        draft.log("restored" if is_back else "edited", now.id, CLOSED)


def _reject(draft: Draft, note: Note) -> None:
    """Keep a note among the rejected, so that a run that learns it again is refused."""
    entry = Held.of(note, "rejected", CLOSED)._replace(seed=None)
    with suppress(Refused):  # The guard would refuse that run too.
        draft.put_entry(masked_entry(entry, draft.guard))
    draft.log("rejected", note.id, CLOSED)
