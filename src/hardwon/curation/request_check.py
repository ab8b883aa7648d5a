"""Check a request before it is merged. Settings come from `main`; the request is only data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from hardwon.curation.decide import compare, pair_questions
from hardwon.curation.draft import Draft
from hardwon.curation.judging import CurateOptions
from hardwon.curation.likeness import is_near
from hardwon.curation.merge import case_of
from hardwon.curation.outgoing import preview
from hardwon.curation.report import REASONS
from hardwon.curation.request_text import code, fitting, quoted
from hardwon.errors import FormatError, Missing
from hardwon.git.trees import Delta
from hardwon.notes.layout import CAPS, INDEX, is_note_path
from hardwon.notes.merging import parsed
from hardwon.notes.note import MARKS, Note, parse_note
from hardwon.store.indexing import read_guarded
from hardwon.store.request_records import RECORDS
from hardwon.store.view import LIVE

# An import may bring thousands, and each eight cost a call of the judge.
MAX_COMPARED = 200


@dataclass
class RequestCheck:
    """What a reviewer should know. Each finding is Markdown, with no refused value in it."""

    refused: list[str] = field(default_factory=list)
    """Why it must not be merged."""
    clashes: list[str] = field(default_factory=list)
    notable: list[str] = field(default_factory=list)
    """What has more power than a note, and what was not checked."""

    @property
    def ok(self) -> bool:
        return not self.refused

    def markdown(self) -> str:
        groups = {
            "Do not merge": self.refused,
            "Clashes": self.clashes,
            "Look closely": self.notable,
        }
        parts = [p for title, found in groups.items() if found for p in (f"### {title}", *found)]
        nothing = "The guard passes this request, and no clash with `main` was found."
        return "\n\n".join(fitting(parts, len(parts))) or nothing


def check_request(draft: Draft, name: str) -> RequestCheck:
    objects, main = draft.repo.objects, draft.view.sha
    tip = objects.resolve(name)
    if tip is None or (base := objects.merge_base(main, tip)) is None:
        raise Missing("No commit with that name starts from main. Fetch it, with all history.")
    check, notes = RequestCheck(), dict[str, Note]()
    # A merge keeps every commit, so what a later one takes out counts too.
    for refusal in preview(draft.repo, draft.guard, tip, main).refusals:
        check.refused.append(code(draft.guard, refusal.message))
    deltas = objects.diff(base, tip)
    for delta in deltas:
        if note := _check_file(draft, delta, check):
            notes[delta.path] = note
    changed = {delta.path for delta in deltas}
    for note in notes.values():
        same = draft.view.notes(draft.view.rows_with_id(note.id))
        if any(other.path not in changed for other in same):
            check.refused.append(f"{code(draft.guard, note.path)} has the id of another note.")
    fresh = [note for note in notes.values() if note.status == "active"]
    if len(fresh) > MAX_COMPARED:
        check.notable.append(f"Only the first {MAX_COMPARED} notes were compared with `main`.")
    if fresh and not draft.judge.available:
        check.notable.append("With no judge, only the notes' words were compared with `main`.")
    check.clashes += _clashes(draft, fresh[:MAX_COMPARED], changed)
    return check


def _check_file(draft: Draft, delta: Delta, check: RequestCheck) -> Note | None:
    """Add the findings on one changed file. Return its note, if it is one that may be used."""
    (path, old, new), objects = delta, draft.repo.objects
    name = code(draft.guard, path.encode(errors="backslashreplace").decode())
    if draft.base.entry(path) not in (old, new):
        check.clashes.append(f"{name} has changed on `main` too.")
    is_record = path.startswith(f"{RECORDS}/") and not old
    if not (is_note_path(path) or is_record or path == INDEX):
        check.notable.append(f"{name} is not a note. It may hold settings, rules or code.")
    try:
        data = read_guarded(objects, draft.guard, path, new) if new and not is_record else None
        if data is None or not is_note_path(path):
            return None
        note = parse_note(path, data)
    except FormatError as error:
        check.refused.append(f"{name} is refused: {code(draft.guard, str(error))}")
        return None
    if note.type == "user" and not draft.repo.is_personal:
        check.notable.append(f"{name} is about a person.")
    was = parsed(path, draft.base.get(path))
    for mark in MARKS:
        if getattr(note, mark) != bool(was and getattr(was, mark)):
            check.notable.append(f"{name} has its `{mark}` mark changed.")
    return note


def _clashes(draft: Draft, notes: Sequence[Note], changed: set[str]) -> Iterator[str]:
    """Compare notes with those on `main` that the request leaves as they are."""
    view, guard = draft.view, draft.guard
    mask = bytearray(view.mask_of(LIVE))
    for row in (row for path in changed if path.isprintable() for row in view.rows_with_path(path)):
        mask[row] = 0
    table = CurateOptions().threshold_table(draft)
    for start in range(0, len(notes), CAPS.per_run):
        cases = [case_of(draft, note, bytes(mask)) for note in notes[start : start + CAPS.per_run]]
        answers = draft.judge.answers(pair_questions(cases))
        for case in cases:
            decision = compare(case, answers, table)
            found = [(REASONS.get(decision.reason or ""), other) for other in decision.about]
            found += [("it seems to replace a note that stays", n) for n in decision.replaces]
            if answers is None and not found:
                near = [n for n in case.neighbours if is_near(case.entry.text, n.text)]
                found = [("it has much the same words as another note", n) for n in near[:1]]
            for why, other in found:
                yield "\n\n".join(
                    [
                        f"{code(guard, case.entry.slug)}: {why or 'it is close to another note'}.",
                        quoted(guard, case.entry.text),
                        f"On `main`, {code(guard, other.slug)} says:",
                        quoted(guard, other.text),
                    ]
                )
