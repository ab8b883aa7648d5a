"""Merge a remote's diverged `main` into ours, note by note and with no conflict markers."""

from hardwon.curation.decide import Case, Decision, compare, pair_questions
from hardwon.curation.draft import Draft, safe_slug
from hardwon.curation.judging import CurateOptions, facing, nearest_in
from hardwon.errors import Blocked
from hardwon.notes.index import merge_index
from hardwon.notes.layout import CAPS, INDEX, is_note_path, learning_id, tier_of
from hardwon.notes.merging import parsed, surviving
from hardwon.notes.note import Note, full_text
from hardwon.notes.triggers import Triggers, with_triggers
from hardwon.runs.section import excerpt
from hardwon.store.remote import ORIGIN_MAIN, require_store
from hardwon.store.review_queue import Held
from hardwon.store.view import IDLE, LIVE, View, mark_of, text_digest
from hardwon.workflows.trial_files import record_path, skill_path, trial_path


def merge_remote(draft: Draft) -> bool:
    """Merge the remote's `main`. Return whether both sides had new notes to compare.

    A removal wins over an edit, and the loser of two edits is held.
    """
    objects, ours = draft.repo.objects, draft.view.sha
    theirs = draft.repo.refs.read(ORIGIN_MAIN)
    if theirs is None or (base := objects.merge_base(ours, theirs)) == theirs:
        return False
    if base is None:
        require_store(objects.files(theirs).names(), "The remote", may_be_blank=True)
    old_files, their_files = objects.files(base), objects.files(theirs)
    our_paths, their_paths = ({d.path for d in objects.diff(base, side)} for side in (ours, theirs))
    contested = {*map(_workflow_of, our_paths)} & {*map(_workflow_of, their_paths)} - {""}
    changed = []
    for path in sorted(their_paths | {p for p in our_paths if _workflow_of(p) in contested}):
        old, our, their = old_files.get(path), draft.base.get(path), their_files.get(path)
        if our in (old, their) or _workflow_of(path) in contested:
            merged = their
        elif tier_of(path) == "workflows":
            merged = their  # One revision, saved on both sides at different times.
        elif path == INDEX:
            merged = merge_index(old or b"", our or b"", their or b"")
        elif is_note_path(path):
            merged = merge_note(draft, path, old, our, their)
            changed.append((parsed(path, our) or Note(path), parsed(path, merged)))
        else:
            raise Blocked(
                f"{draft.guard.scrub(path)} was changed both here and on the remote. "
                f"Run 'git merge origin/main' in {draft.repo.root} and settle it there."
            )
        if merged != our:
            # Theirs is on the remote already, and is guarded as it is indexed.
            draft.files[path] = merged
    for before, after in changed:
        draft.relist(before, after)
    for name in sorted(contested):
        from hardwon.curation.trials import replay  # Workflows are slow to load.

        replay(draft, name, old_files)
    overlap = _compare_sides(draft, ours, theirs)
    draft.merged, draft.subject = theirs, "sync: merge the remote's main"
    return overlap


def _workflow_of(path: str) -> str:
    """Return the workflow whose trial, skill or `latest` this is. Records never conflict."""
    name = path.rpartition("/")[0].rpartition("/")[2]
    return name if path in (trial_path(name), skill_path(name), record_path(name, None)) else ""


def merge_note(
    draft: Draft, path: str, old: bytes | None, our: bytes | None, their: bytes | None
) -> bytes | None:
    """Return what is kept of a note that both sides changed, and hold any text that loses."""
    was, ours, theirs = (parsed(path, data) for data in (old, our, their))
    kept = surviving(path, old, our, their)
    winner = parsed(path, kept)
    for lost in (ours, theirs):
        if lost and _said(lost) not in (was and _said(was), winner and _said(winner)):
            _hold_edit(draft, lost._replace(text=full_text(lost)))
    return kept


def _said(note: Note) -> tuple[str, Triggers]:
    return full_text(note), note.triggers


def _hold_edit(draft: Draft, note: Note) -> None:
    if draft.guard.check_text(with_triggers(note.text, note.triggers)):
        return  # It stays in history, and may reach no prompt.
    id = learning_id(note.id, note.text)
    entry, slug = Held.of(note, "held", "both_edited"), safe_slug(draft.guard, note.text, id)
    draft.put_entry(entry._replace(id=id, slug=slug, clashes=[note.id]))
    draft.log("held", id, "both_edited")


def _compare_sides(draft: Draft, ours: str, theirs: str) -> bool:
    """Compare the notes that each side learned without seeing the other's.

    Ours give way, since others may already have started from theirs. Return whether there were
    any pairs. Without a judge, only those with the same text are found.
    """
    repo = draft.repo
    base = repo.objects.merge_base(ours, theirs)
    our, their, old = repo.view(ours), repo.view(theirs), repo.view(base) if base else None
    our_new, their_new = _new(draft, our, their, old), _new(draft, their, our, old)
    # What was taken out on our side must not come back from theirs either.
    taken_out = {text_digest(n.text): n.id for n in our_new.values() if n.status == "retired"}
    for row, note in list(their_new.items()):
        if note.status == "active" and (id := taken_out.get(text_digest(note.text))):
            draft.suspend(their_new.pop(row), "retired", [id])
    mask = bytes(row in their_new for row in range(len(their.mask)))
    by_id = {note.id: note for note in their_new.values()}
    notes = [note for note in our_new.values() if note.status == "active" and their_new]
    table = CurateOptions().threshold_table(draft)
    for start in range(0, len(notes), CAPS.per_run):
        batch = notes[start : start + CAPS.per_run]
        cases = [case_of(draft, note, mask) for note in batch]
        answers = draft.judge.answers(pair_questions(cases))
        for note, case in zip(batch, cases, strict=True):
            _settle(draft, note, compare(case, answers, table), by_id)
    return bool(notes)


def compare_again(draft: Draft, merge: str) -> None:
    """Have the judge compare the two sides of a merge that was made without one."""
    if draft.view.has_commit(merge := draft.repo.current(merge)):
        _compare_sides(draft, *draft.repo.objects.commit(merge).parents[:2])
    if draft.events:
        draft.subject = "sync: judge an earlier merge"


def _new(draft: Draft, side: View, other: View, base: View | None) -> dict[int, Note]:
    """Return, by row, the active and retired notes that only this side has, if still unchanged."""
    known = [view.mask for view in (other, base) if view]
    rows = [r for r in side.rows(LIVE, IDLE) if not any(mark_of(mask, r) for mask in known)]
    stored = side.stored(rows)
    return {
        row: note
        for row, note in zip(rows, side.notes(rows), strict=True)
        if note.status in ("active", "retired")
        and draft.read(note.path) == stored[row].data
        and not draft.guard.holds_secret(note.text)
    }


def case_of(draft: Draft, note: Note, mask: bytes) -> Case:
    text = excerpt(note.text or note.description, note.description, CAPS.text)
    others = [other for other in nearest_in(draft, note.text, mask) if other.id != note.id]
    entry = Held(note.id, note.slug, note.kind or "lesson", text, "held", "", note.runs)
    return facing(draft, Case(entry.with_triggers(note.triggers)), others)


def _settle(draft: Draft, note: Note, decision: Decision, theirs: dict[str, Note]) -> None:
    """Apply a comparison to a note that is on main already."""
    whole = decision.case.entry.text == note.text
    if decision.action == "count" and (
        note.pinned or note.stop or note.triggers.minus(decision.about[0].triggers).texts
    ):
        return  # To give way would lose a person's mark, or triggers that the other lacks.
    if decision.action == "count" and (whole or decision.about[0].same):
        draft.take_out(note, "superseded", by=decision.about[0].id)
    elif decision.action in ("count", "hold"):
        reason = "replaces_long_note" if decision.action == "count" else str(decision.reason)
        draft.suspend(note, reason, [other.id for other in decision.about])
    elif decision.doubt:
        draft.log("doubted", note.id, decision.doubt)
    for other in decision.replaces:
        draft.take_out(theirs[other.id], "superseded", by=note.id)
