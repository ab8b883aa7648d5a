"""Take back what `tidy` did: all of one commit, or the merges of a note whose run is undone."""

from collections.abc import Iterator, Sequence

from hardwon.curation.draft import Draft
from hardwon.notes.layout import INDEX
from hardwon.notes.note import Note, parse_note
from hardwon.store.ledger import PastEvent
from hardwon.store.request_records import originals
from hardwon.store.trailers import Record
from hardwon.store.view import View

RUN_PREFIX = "tidy-"
DETAIL = "tidy"
"""The detail of the events in which `tidy` edited or retired a note."""


def undo_tidy(draft: Draft, run: str) -> list[str]:
    """Put back the notes that a tidy changed, and return their slugs."""
    events = draft.view.ledger.events_of_run(run)
    objects, sha, restored = draft.repo.objects, events[0].sha, []
    for event in _standing(events):
        if note := _revert(draft, event):
            restored.append(note.slug)
        elif event.verb == "edited" and (note := draft.note(event.subject)):
            draft.notices.append(f"{note.slug} has changed since, so it keeps its present text.")
    before = objects.files(objects.commit(sha).parents[0])
    is_whole = len(restored) == sum(event.verb != "restored" for event in events)
    is_whole &= len(originals(objects, sha)) == 1  # A request may have other changes to the index.
    if is_whole and INDEX in before and draft.base.get(INDEX) == objects.files(sha).get(INDEX):
        draft.files[INDEX] = before[INDEX]  # Line by line, the order may come out otherwise.
    if restored:
        draft.record, draft.subject = Record("undone", run), f"undo: run {run}"
    return restored


def unmerge(draft: Draft, id: str) -> tuple[list[Note], list[Note]]:
    """Take a note's words and triggers out of any note that `tidy` merged it into.

    Return the notes that are as before, and the notes that were edited since, and so
    may still have those words.
    """
    ledger, note = draft.view.ledger, draft.note(id)
    if note is None or note.status != "superseded" or not note.superseded_by:
        return [], []
    into, last = note.superseded_by, ledger.events_about(id, "superseded")[-1:]
    if not (last and (run := last[0].run) and run.startswith(RUN_PREFIX)):
        return [], []
    events = list(_standing(ledger.events_of_run(run)))
    if not (edits := [e for e in events if (e.verb, e.subject) == ("edited", into)]):
        return [], []
    # First, so that notes which were each merged into the other end the recursion.
    merged = [_revert(draft, each) for each in events if each.detail == f"by {into}"]
    restored, unclean = unmerge(draft, into)
    if not (kept := _revert(draft, edits[0])):
        unclean += draft.active([into])
    return [*restored, *filter(None, (kept, *merged))], unclean


def merged_into(view: View, id: str) -> list[Note]:
    """List the notes that may have a note's words, because `tidy` rewrote them to take it in."""
    found, waiting = [id], [id]
    while waiting:
        for event in view.ledger.events_about(waiting.pop(), "superseded"):
            into = event.detail.removeprefix("by ")
            edits = view.ledger.events_about(into, "edited")
            if into not in found and any((e.sha, e.detail) == (event.sha, DETAIL) for e in edits):
                found.append(into)
                waiting.append(into)
    return view.notes([row for each in found[1:] for row in view.rows_with_id(each)])


def _standing(events: Sequence[PastEvent]) -> Iterator[PastEvent]:
    """Yield the changes of a tidy's own commit that no undo has taken back."""
    undone = {event.subject for event in events if event.sha != events[0].sha}
    return (e for e in events if e.verb != "restored" and e.subject not in undone)


def _revert(draft: Draft, event: PastEvent) -> Note | None:
    """Take back one change, unless a later one has overtaken it."""
    if (note := draft.note(event.subject)) is None:
        return None
    objects = draft.repo.objects
    after = objects.files(event.sha).get(note.path)
    if event.verb == "edited":
        before = objects.files(objects.commit(event.sha).parents[0])
        is_as_left = draft.read(note.path) == after and note.path in before
        return draft.revert(note, before) if is_as_left and draft.is_only_change(event) else None
    then = parse_note(note.path, after) if after else note
    is_as_left = (note.status, note.superseded_by) == (event.verb, then.superseded_by)
    return draft.bring_back(note) if is_as_left else None
