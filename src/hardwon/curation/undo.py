"""Take notes back: those of an undone run, and those that runs' outcomes show to hurt."""

from dataclasses import dataclass, field

from hardwon.curation.draft import Draft
from hardwon.curation.held import active_successors
from hardwon.curation.repeated_triggers import take_back
from hardwon.curation.review import reject_entry
from hardwon.curation.tidy.undo import RUN_PREFIX, undo_tidy, unmerge
from hardwon.errors import Missing
from hardwon.evidence.experiment import exempt, shown_to_hurt
from hardwon.evidence.history import descendants
from hardwon.guard.guard import masked
from hardwon.notes.note import Note
from hardwon.runs.branches import Branch, branches
from hardwon.store.ledger import DROPPED, curated_record, share_of
from hardwon.store.trailers import Event, Record, check_outcome
from hardwon.store.view import View
from hardwon.store.writer import Move


@dataclass
class Undone:
    """The slugs of the notes, and the names of the workflows, that changed."""

    run: str
    retired: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)
    suspended: list[str] = field(default_factory=list)
    demoted: list[str] = field(default_factory=list)


def undo_run(draft: Draft, run: str, *, spread: bool) -> Undone:
    """Undo a run. Its notes are retired, not deleted, so that they cannot return reworded."""
    undone = Undone(run)
    if (curated := draft.view.ledger.run(run)) is None:
        return _undo_uncurated(draft, run)
    own = retire_taught(draft, _subjects(draft.view, run, "accepted"), undone)
    for id in _subjects(draft.view, run, "archived"):
        if (note := draft.note(id)) and note.status == "archived":
            undone.restored.append(draft.bring_back(note).slug)
    for name in _subjects(draft.view, run, "workflow"):
        from hardwon.curation.trials import withdraw  # Workflows are slow to load.

        if withdraw(draft, name, run):
            undone.demoted.append(name)
    take_back(draft, run)
    _withdraw_held(draft, run, undone)
    for id in descendants(draft.view, [note.id for note in own]) if spread else ():
        if (note := draft.note(id)) and note.status == "active":
            undone.suspended.append(_send_to_review(draft, note, "descendant").slug)
    if draft.events or not curated.undone:
        draft.record, draft.subject = Record("undone", run), f"undo: run {run}"
    return undone


def retire_taught(draft: Draft, taught: list[str], undone: Undone) -> list[Note]:
    """Retire the notes with these ids, and take back what they replaced or were merged into."""
    _unmerge_all(draft, taught, undone)
    own = [note for id in taught if (note := draft.note(id))]
    for note in own:
        if note.status != "retired":
            draft.take_out(note, "retired", "undone")
            draft.drop_entry(note.id)
            undone.retired.append(note.slug)
    for note in own:
        _restore_replaced(draft, note, undone)
    return own


def report_outcome(draft: Draft, run: str, outcome: str) -> list[Note]:
    """Record how a run ended. Return the notes that this shows to hurt, now suspended."""
    check_outcome(outcome or "none")
    suspended = []
    if (known := draft.view.ledger.run(run)) is None:
        _pending_branches(draft, run)
    elif known.outcome == outcome:
        return []
    else:
        record = curated_record(draft.repo.objects, known.sha, run)
        suspended = suspend_harmful(draft, record, outcome, known.outcome, known.number)
    draft.record = Record("reported", run, outcome=outcome)
    draft.subject = f"outcome: run {run}: {outcome}"
    return suspended


def _subjects(view: View, run: str, verb: str) -> list[str]:
    return list(dict.fromkeys(e.subject for e in view.ledger.events_of_run(run) if e.verb == verb))


def _undo_uncurated(draft: Draft, run: str) -> Undone:
    if run.startswith(RUN_PREFIX) and draft.view.ledger.events_of_run(run):
        return Undone(run, restored=undo_tidy(draft, run))
    _drop_pending(draft, run)
    return Undone(run)


def _unmerge_all(draft: Draft, taught: list[str], undone: Undone) -> None:
    """Keep a run's words from living on in the notes that `tidy` merged them into."""
    for id in taught:
        restored, unclean = unmerge(draft, id)
        undone.restored += [note.slug for note in restored if note.id not in taught]
        for note in (note for note in unclean if note.id not in taught):
            undone.suspended.append(_send_to_review(draft, note, "descendant").slug)


def _restore_replaced(draft: Draft, note: Note, undone: Undone) -> None:
    """Bring back what the note superseded, unless a later note that still stands covers that."""
    if any(active_successors(draft.note, [note.id])):
        return
    seen, queue = {note.id}, [note]
    while queue:
        for old in _replaced_by(draft, queue.pop()):
            if old.id in seen:
                continue
            seen.add(old.id)
            if old.status == "superseded":
                undone.restored.append(draft.bring_back(old).slug)
            elif old.status == "retired" and _was_undone(draft, old):
                queue.append(old)  # Undone earlier, when this note still stood in its place.


def _was_undone(draft: Draft, note: Note) -> bool:
    if Event("retired", note.id, "undone") in draft.events:
        return True
    retirements = draft.view.ledger.events_about(note.id, "retired")
    return bool(retirements) and retirements[-1].detail == "undone"


def _replaced_by(draft: Draft, note: Note) -> list[Note]:
    ids = [*note.supersedes, *(old.id for old in draft.view.superseded_by(note.id))]
    return [old for id in ids if (old := draft.note(id)) and old.superseded_by == note.id]


def _withdraw_held(draft: Draft, run: str, undone: Undone) -> None:
    for id in _subjects(draft.view, run, "held"):
        if (entry := draft.entry(id)) is None or entry.status != "held" or run not in entry.runs:
            continue
        if others := [other for other in entry.runs if other != run]:
            draft.put_entry(entry._replace(runs=others))
        else:
            reject_entry(draft, entry, "undone")
            undone.rejected.append(entry.slug)


def _pending_branches(draft: Draft, run: str) -> list[Branch]:
    if found := [branch for branch in branches(draft.repo) if branch.run == run]:
        return found
    raise Missing(f"No run {run} was proposed or curated. Run 'hardwon log' to see the runs.")


def _drop_pending(draft: Draft, run: str) -> None:
    """Record a run that still waits as curated, with nothing kept."""
    refs, found = draft.repo.refs, _pending_branches(draft, run)
    draft.moves += [Move(b.ref, refs.read(b.ref), None) for b in found if not b.shared]
    draft.record, draft.subject = Record("curated", run), f"undo: run {run}, before it was curated"
    draft.log(*DROPPED)


def with_exemptions(draft: Draft, record: Record) -> Record:
    """Add the notes that could not be held back from the run, so that experiments skip them."""
    if not share_of(record) or record.seed is None:
        return record._replace(holdback=())
    ids = sorted(exempt(draft.repo.view(record.seed), record.given))
    return record._replace(holdback=[record.holdback[0], *(["except", *ids] if ids else [])])


def suspend_harmful(
    draft: Draft,
    record: Record,
    outcome: str | None,
    earlier: str | None = None,
    n: int | None = None,
) -> list[Note]:
    """Suspend the notes that are shown to hurt once this run's outcome is counted."""
    found = shown_to_hurt(draft.view.db, record, outcome, earlier, n)
    return [_send_to_review(draft, note, "hurts") for note in draft.active(found)]


def _send_to_review(draft: Draft, note: Note, reason: str) -> Note:
    # A secret that has become known since it was written must not keep a bad note in use.
    shown = masked(note, draft.guard)
    draft.suspend(shown._replace(path=note.path), reason)
    return shown
