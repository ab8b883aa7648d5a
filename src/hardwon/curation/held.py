"""Read the review queue. This loads no git library, so listing it is quick."""

from collections.abc import Callable, Iterable, Iterator

from hardwon.guard.guard import Guard, masked_triggers
from hardwon.notes.note import Note
from hardwon.store.review_queue import Held, parse_entry
from hardwon.store.view import IDLE, LIVE, View

Lookup = Callable[[str], Note | None]
REFLECTED = "reflect"
"""The label in the id of a run that `reflect` made."""


def is_reflected(entry: Held) -> bool:
    """Return whether a writer drew the note from past conversations."""
    return any(f"-{REFLECTED}-" in run for run in entry.runs[:1])


def entries(queue: View, guard: Guard, *, rejected: bool = False) -> list[Held]:
    """List the held or the rejected notes, oldest first, with any secret known by now masked."""
    rows = queue.stored(queue.rows(IDLE if rejected else LIVE))
    found = [masked_entry(parse_entry(row.data), guard) for row in rows.values()]
    return sorted(found, key=lambda entry: (entry.at, entry.runs, entry.id))


def turned_down(view: View, queue: View, guard: Guard) -> list[Held]:
    """List the rejected notes in the order in which they were turned down, and with that time."""
    times = view.ledger.turned_down()
    found = {entry.id: entry for entry in entries(queue, guard, rejected=True)}
    for id in times.keys() - found.keys():
        for note in view.notes(view.rows_with_id(id)[:1]):
            if entry := as_rejected(view, guard, note):
                found[id] = entry
    unlogged = [entry for id, entry in found.items() if id not in times]
    logged = [found[id]._replace(at=at) for id, at in times.items() if id in found]
    return sorted([*unlogged, *logged], key=lambda entry: entry.at)


def as_rejected(view: View, guard: Guard, note: Note) -> Held | None:
    """Return the entry of a note that was sent back for review and rejected, which retired it."""
    last = view.ledger.events_about(note.id, "retired")[-1:] if note.status == "retired" else []
    if not (last and last[0].detail == "rejected"):
        return None
    return masked_entry(Held.of(note, "rejected", "rejected"), guard)


def first_held(queue: View) -> int | None:
    """Return the earliest time at which one of the waiting notes was held."""
    rows = queue.stored(queue.rows(LIVE)).values()
    return min(filter(None, (parse_entry(row.data).at for row in rows)), default=None)


def as_it_stands(view: View, guard: Guard, entry: Held) -> Held:
    """Return an entry with its current clashes and, if its note was edited since, that text."""

    def find(id: str) -> Note | None:
        return next(iter(view.notes(view.rows_with_id(id)[:1])), None)

    events = view.ledger.events_about(entry.id, "suspended", "edited")
    if events and events[-1].verb == "edited" and (note := find(entry.id)):
        entry = masked_entry(entry._replace(text=note.text), guard)
    return entry._replace(clashes=current_clashes(find, entry))


def current_clashes(find: Lookup, entry: Held) -> list[str]:
    """List the ids of the notes that it clashed with, and of those that took their place."""
    return list(dict.fromkeys([*entry.clashes, *active_successors(find, entry.clashes)]))


def active_successors(find: Lookup, ids: Iterable[str]) -> Iterator[str]:
    """Yield, for each superseded note, the active one at the end of its chain of successors."""
    for id in ids:
        seen, note = {id}, find(id)
        while note and note.status != "active" and (by := note.superseded_by) and by not in seen:
            seen.add(by)
            if (note := find(by)) and note.status == "active":
                yield note.id


def masked_entry(entry: Held, guard: Guard) -> Held:
    if not guard.holds_secret("\0".join([entry.text, *entry.evidence, *entry.triggers.texts])):
        return entry
    return entry.with_triggers(masked_triggers(entry.triggers, guard))._replace(
        text=guard.scrub(entry.text), evidence=[*map(guard.scrub, entry.evidence)]
    )
