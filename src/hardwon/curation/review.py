"""A person's decisions on held notes: accept, reject, restore and keep."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from hardwon.curation.apply import apply, reinstate, rivals_of
from hardwon.curation.capacity import make_room
from hardwon.curation.decide import LIKELY, Case, Decision, Neighbour
from hardwon.curation.draft import Draft
from hardwon.curation.held import as_rejected, current_clashes, entries, masked_entry
from hardwon.curation.manual import refuse_inside_run, require_text, with_text
from hardwon.curation.report import Item, RunReport
from hardwon.errors import Blocked, Invalid, Missing, Refused
from hardwon.evidence.stale import kept_detail, project_folder
from hardwon.files import StrPath
from hardwon.guard.guard import masked
from hardwon.notes.layout import make_slug
from hardwon.notes.note import Note
from hardwon.store.ledger import KEPT
from hardwon.store.review_queue import Held

_OPPOSING = ("contradicts", "superseded", "replaces_long_note", "replaces_marked", "both_edited")


class Accepted(NamedTuple):
    """The result of accepting several notes at once."""

    notes: list[Note]
    left: list[Item]
    """Those that are still held. `text` says why."""


def find_entry(draft: Draft, name: str) -> Held:
    found = draft.queue.find(name)
    entry = draft.entry(found.id) if found else None
    if not found and (note := draft.view.find(name)):
        entry = as_rejected(draft.view, draft.guard, note)
    if entry is None:
        raise Missing("No held or rejected note has that name. Run 'hardwon review --list'.")
    return entry


def accept_entry(
    draft: Draft, name: str, text: str | None, clashes: Clashes, *, replace: bool
) -> Note:
    """Accept one note. With `replace`, the notes that it clashes with become superseded."""
    entry = find_entry(draft, name)
    with draft.on_behalf_of(next(iter(entry.runs), None)):
        note = _accept(draft, entry, text, clashes, replace=replace)
        make_room(draft)
    draft.subject = f"review: accept {entry.id}"
    return note


def accept_entries(
    draft: Draft, names: Sequence[str], clashes: Clashes, *, replace: bool
) -> Accepted:
    """Accept notes in one commit. One that cannot be accepted stays as it is, and is named."""
    done = Accepted([], [])
    for id, found in {each.id: each for each in [find_entry(draft, n) for n in names]}.items():
        entry = draft.entry(id) or found  # An earlier one may have added to its clashes.
        try:
            with draft.all_or_nothing(), draft.on_behalf_of(next(iter(entry.runs), None)):
                done.notes.append(_accept(draft, entry, None, clashes, replace=replace))
        except (Blocked, Refused) as error:
            done.left.append(Item(entry.id, entry.slug, reason=error.code, text=str(error)))
    if done.notes:
        make_room(draft)
        draft.subject = f"review: accept {_id_or_count(done.notes)}"
    return done


def _accept(
    draft: Draft, entry: Held, text: str | None, clashes: Clashes, *, replace: bool
) -> Note:
    """Turn a person's yes into a decision, and apply it."""
    if entry.kind == "workflow":
        from hardwon.curation.trials import accept_workflow  # Workflows are slow to load.

        admitted = accept_workflow(draft, entry._replace(text=text or entry.text))
        draft.drop_entry(entry.id)
        return admitted
    replaced = clashes.to_replace(entry, replace=replace)
    if text is not None:
        entry = entry._replace(text=require_text(draft, text), slug=make_slug(text, entry.id))
    own = draft.note(entry.id)
    if own and text is not None:
        clashes.require_unedited(entry._replace(slug=own.slug), own)
    same = None if own else draft.active_with_text(entry.text)
    decision = Decision(
        Case(entry, queued=True),
        "restore" if own else "count" if same else "accept",
        about=[Neighbour.of(same)] if same else [],
        replaces=[Neighbour.of(old) for old in replaced],
        answers=entry.answers,
        new_triggers="accept",
    )
    apply(draft, decision, RunReport(""))
    note = draft.note(same.id if same else entry.id)
    assert note
    if own and text is not None and text.strip() != note.text:
        note = draft.rewrite(note, with_text(draft, note, text))
    clashes.pass_on(entry, note)
    return note


def restore(draft: Draft, name: str) -> Note:
    """Bring a note back, in place of any that had taken its place."""
    note = draft.view.find(name)
    if (note is None and draft.queue.find(name)) or (note and _awaits_review(draft, note)):
        clashes = Clashes(draft, None, force=False)
        return accept_entry(draft, note.id if note else name, None, clashes, replace=False)
    note = draft.view.require(name)
    if note.status == "active":
        return note
    if any(each.pinned or each.stop for each in (note, *rivals_of(draft, note))):
        refuse_inside_run("brings back or replaces a pinned or stop note")
    draft.drop_entry(note.id)
    draft.subject = f"restore: {note.id}"
    note = reinstate(draft, note)
    make_room(draft)
    return note


def _awaits_review(draft: Draft, note: Note) -> bool:
    entry = draft.entry(note.id)
    return note.status == "suspended" and bool(entry and entry.clashes)


def keep(draft: Draft, names: Sequence[str], project: StrPath | None) -> list[Note]:
    """Record that a person finds these stale notes still right."""
    notes = list({note.id: note for note in map(draft.view.require, names)}.values())
    for note in notes:
        if note.status != "active":
            raise Invalid(f"That note is {note.status}. Bring it back with 'hardwon restore'.")
        draft.log("restored", note.id, kept_detail(draft.view, note, project_folder(project)))
    if notes:
        draft.subject = f"review: keep {_id_or_count(notes)}"
    return notes


def _id_or_count(notes: Sequence[Note | Held]) -> str:
    return notes[0].id if len(notes) == 1 else f"{len(notes)} notes"


def reject_entries(draft: Draft, names: Sequence[str]) -> list[Held]:
    found = list({entry.id: entry for entry in (find_entry(draft, n) for n in names)}.values())
    for entry in found:
        if entry.status == "held":
            reject_entry(draft, entry, "rejected")
            draft.subject = f"review: reject {_id_or_count(found)}"
    return found


def reject_entry(draft: Draft, entry: Held, reason: str) -> None:
    """Reject a held note, or retire it if it is on main."""
    # It is active if git has brought it back since, which leaves the entry open.
    if (note := draft.note(entry.id)) and note.status in ("suspended", "active"):
        draft.take_out(note, "retired", reason)
        draft.drop_entry(entry.id)
    else:
        turned_down = masked_entry(entry, draft.guard)._replace(status="rejected", reason=reason)
        draft.put_entry(turned_down._replace(rules=""))
        draft.log("rejected", entry.id, reason)


class Clashes:
    """Checks that a person has seen the notes that a held note clashes with, as they are now.

    `expect` has the texts that they were shown, by note id. `force` skips the checks.
    """

    def __init__(self, draft: Draft, expect: Mapping[str, str] | None, force: bool) -> None:
        self._draft = draft
        self._expect = expect
        self._force = force

    def to_replace(self, entry: Held, *, replace: bool) -> list[Note]:
        """Return the notes that accepting an entry supersedes. Raise if one needs another look."""
        draft = self._draft
        others = [n for n in draft.active(current_clashes(draft.note, entry)) if n.id != entry.id]
        for other in others if replace or _opposes(entry) else ():
            if replace:
                self.require_unedited(entry, other)
            # Asking to replace covers what took the other's place, unless the person saw less.
            if (not replace or self._expect is not None) and self._is_new(entry, other):
                self._require_seen(entry, other, "went into use")
        return others if replace else []

    def require_unedited(self, entry: Held, note: Note) -> None:
        if note.id in (self._expect or ()) or self._happened_since(entry, note, ("edited",)):
            self._require_seen(entry, note, "was edited")

    def pass_on(self, entry: Held, note: Note) -> None:
        """Make the held notes that oppose the same notes clash with the accepted one too."""
        for id in entry.clashes if _opposes(entry) else ():
            for waiting in self._opposing.get(id, ()):
                rival = self._draft.entry(waiting)
                if rival and note.id not in (rival.id, *rival.clashes):
                    clashes = [*rival.clashes, note.id]
                    with suppress(Refused):  # It cannot be accepted as it stands either.
                        self._draft.put_entry(rival._replace(clashes=clashes))

    @cached_property
    def _opposing(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for entry in filter(_opposes, entries(self._draft.queue, self._draft.guard)):
            for id in entry.clashes:
                found.setdefault(id, []).append(entry.id)
        return found

    def _require_seen(self, entry: Held, note: Note, what: str) -> None:
        shown = masked(note, self._draft.guard)
        if not self._force and (self._expect or {}).get(note.id) != shown.text:
            raise Blocked(
                f"{shown.slug} {what} after {entry.slug} was held, so that was not accepted. "
                f"Compare them with 'hardwon review {entry.slug}', and decide there or add --force."
            )

    def _is_new(self, entry: Held, note: Note) -> bool:
        return (
            note.id not in entry.clashes
            or not self._draft.was_active(note.id)
            or self._happened_since(entry, note, ("accepted", "added", "restored"))
        )

    def _happened_since(self, entry: Held, note: Note, verbs: Collection[str]) -> bool:
        """Return whether any of these happened to the note after the entry was held."""
        ledger, repo = self._draft.view.ledger, self._draft.repo
        # It was held at its last suspension or, if it was never on main, at its first event.
        held = ledger.events_about(entry.id, "suspended")[-1:]
        held = held or ledger.events_about(entry.id, "held", "refused")
        return any(
            not repo.contains(held[0].sha, event.sha) if held else event.time >= entry.at
            for event in ledger.events_about(note.id, *verbs)
            if not event.detail.startswith(KEPT)
        )


def _opposes(entry: Held) -> bool:
    """Return whether a held note disagrees with the notes that it clashes with."""
    said = max(entry.answers.get(name, 0) for name in ("contradicts", "supersedes"))
    return entry.reason in _OPPOSING or entry.kind == "correction" or said > LIKELY
