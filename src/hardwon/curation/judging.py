"""Put notes before the judge, with the rules and with the nearest notes to compare them with."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from hardwon.curation.branch_facts import as_on_branch, branch_questions, with_bindings
from hardwon.curation.decide import HARMLESS, Case, Decision, Neighbour, decide, questions
from hardwon.curation.draft import Draft
from hardwon.curation.requested import decide_with_requests
from hardwon.curation.subjects import Subject
from hardwon.errors import FormatError, Invalid, TooLarge
from hardwon.judges.questions import Question, ThresholdTable, thresholds
from hardwon.notes.layout import CAPS, CONFIG
from hardwon.notes.note import Note
from hardwon.runs.folder import private_rules
from hardwon.runs.propose import SECRET_REASONS
from hardwon.runs.quotes import Request
from hardwon.runs.section import excerpt
from hardwon.store import queries, word_index
from hardwon.store.view import IDLE, LIVE, View, mark_of, text_digest

if TYPE_CHECKING:
    from hardwon.workflows.trials.admit import AdmitWorkflow
    from hardwon.workflows.trials.settle import SettleUses

NEAREST_NOTES = 8
NEAREST_ENTRIES = 3
SHORTLIST_BYTES = 8000
_SAME_SUBJECT = 3
_RARE = 4


def judge_cases(
    draft: Draft,
    cases: Sequence[Case],
    rules: str,
    table: ThresholdTable,
    also: Sequence[Question] = (),
    requests: Sequence[Request] = (),
) -> list[Decision]:
    """Ask the judge about all the cases in one call, and decide. `also` go in the same call."""
    if not cases:
        return []
    cases = _with_neighbours(draft, cases)
    # A function judge may know only the questions that there were when it was written.
    also = [*also, *([] if draft.judge.calibrated else branch_questions(cases))]
    if requests:
        return decide_with_requests(draft, cases, requests, rules, table, also)
    answers = draft.judge.answers([*questions(cases, rules), *also])
    return decide(with_bindings(cases, draft.note, answers, table), rules, answers, table)


class CurateOptions(NamedTuple):
    """What the host adds to the store's own settings. `Store.curate` describes each field."""

    rules: str = ""
    thresholds: Mapping[str, object] | None = None
    allow_code: bool = False
    admit_workflow: "AdmitWorkflow | bool | None" = True
    settle_uses: "SettleUses | bool | None" = True
    tenure: bool = True
    in_flight: Sequence[tuple[float, str]] = ()
    turned_down: Callable[[], Sequence[Note]] = tuple
    """Returns the notes of closed requests. It asks the remote, and only the first time."""

    def check(self) -> None:
        thresholds(self.thresholds)
        if len(self.rules) > CAPS.rules:
            raise TooLarge(f"The rules may be {CAPS.rules >> 10} KB at most.")

    def host_rules(self, draft: Draft) -> str:
        return draft.guard.scrub(self.rules) if self.rules.strip() else ""

    def all_rules(self, draft: Draft, of_run: str, run: str = "") -> str:
        """Return the rules for the judge. Never store them: some are the run's private ones."""
        own = (draft.base.get("AGENTS.md") or b"").decode("utf-8-sig", errors="replace")
        if len(own) > CAPS.rules:
            raise FormatError(f"The rules are over {CAPS.rules >> 10} KB. Shorten AGENTS.md.")
        texts = (own, of_run, private_rules(draft.repo, run))
        parts = ("\n".join(text.splitlines()).strip() for text in texts)
        rules = "\n\n".join(dict.fromkeys(filter(None, parts)))
        return draft.guard.scrub(rules) if rules else ""

    def threshold_table(self, draft: Draft) -> ThresholdTable:
        """Return the store's thresholds, with the host's in place of any that it gives."""
        try:
            own = thresholds(draft.view.config.thresholds, stricter_only=True)
        except Invalid as error:
            raise FormatError(f"In {CONFIG}: {error}") from None
        given = thresholds(self.thresholds)
        return {**own, **{name: given[name] for name in self.thresholds or ()}}


def _with_neighbours(draft: Draft, cases: Sequence[Case]) -> list[Case]:
    """Give each case its nearest notes of any kind and status, and its run's earlier notes.

    Nearness only chooses what the judge compares. It decides nothing.
    """
    notes = _with_removed(draft.view)
    entries = draft.queue.mask_of(LIVE, IDLE)
    own_entries = {case.entry.id for case in cases if case.queued}
    done = []
    for at, case in enumerate(cases):
        text = case.entry.text
        digest = text_digest(text)
        named = draft.view.rows_with_id(case.target) if case.target else []
        named += _same_subject(draft.view, text)
        rows = _nearest(draft, text, digest, notes, NEAREST_NOTES, named)
        near = as_on_branch(_notes(draft, rows), case)
        queued = _nearest(draft, text, digest, entries, NEAREST_ENTRIES + len(own_entries))
        found = [
            *(_neighbour(n, text, digest) for n in near),
            *_entries(draft, queued, text, digest),
        ]
        others = [
            other
            for other in found
            if not (other.id in own_entries and other.status in ("held", "unjudged", "suspended"))
        ]
        earlier = [
            Neighbour(
                e.id, e.slug, "active", e.text, text_digest(e.text) == digest, triggers=e.triggers
            )
            for e in (each.entry for each in cases[:at])
        ]
        done.append(facing(draft, case, [*_within_budget(draft, others), *earlier]))
    return done


def facing(draft: Draft, case: Case, neighbours: Sequence[Neighbour]) -> Case:
    """Give a case its neighbours, and choose the table that decides on it.

    A store that sets its own thresholds asks for every doubt to be held, whatever the judge.
    """
    if draft.judge.calibrated or draft.view.config.thresholds is not None:
        return case._replace(neighbours=neighbours)
    subject = Subject(draft.view, case.entry.text)
    marked = [other._replace(linked=subject.is_in(other.text)) for other in neighbours]
    return case._replace(neighbours=marked, lenient=True)


def nearest_in(draft: Draft, text: str, mask: bytes) -> list[Neighbour]:
    """Return the nearest notes among the rows of `mask`, which may be another commit's."""
    digest = text_digest(text)
    notes = draft.view.notes(_nearest(draft, text, digest, mask, NEAREST_NOTES))
    return list(_within_budget(draft, [_neighbour(note, text, digest) for note in notes]))


def _neighbour(note: Note, text: str, digest: bytes) -> Neighbour:
    whole = note.text or note.description
    shown = excerpt(whole, text, CAPS.text)
    same = text_digest(whole) == digest
    other = Neighbour(note.id, note.slug, note.status, shown, same, shown == whole)
    return other._replace(triggers=note.triggers, marked=note.pinned or note.stop)


def _with_removed(view: View) -> bytes:
    """Return a mask of the commit's notes, and of those that people deleted with git."""
    mask = bytearray(view.mask_of(LIVE, IDLE))
    for row, id, _, _ in queries.removed_notes(view):
        if not view.rows_with_id(id):
            mask.extend(bytes(max(row + 1 - len(mask), 0)))
            mask[row] = LIVE
    return bytes(mask)


def _nearest(
    draft: Draft, text: str, digest: bytes, mask: bytes, limit: int, named: Sequence[int] = ()
) -> list[int]:
    if (count := mask.count(LIVE)) == 0:
        return []
    same = queries.versions_with_digest(draft.view, digest)
    rows = [*(row for row in same if mark_of(mask, row)), *named]
    if count <= limit:
        rows += [row for row, mark in enumerate(mask) if mark]
    else:
        rows += draft.context.search(draft.view, text, limit, pad=True, mask=mask)
    return list(dict.fromkeys(rows))


def _same_subject(view: View, text: str) -> list[int]:
    """Find active notes with the text's rarest words, which similar wording would crowd out."""
    stems = word_index.stems(view.db, word_index.split(text)[:100]).values()
    indexed = word_index.Entries(view.db, stems, view.mask)
    found = [indexed.of([stem], _RARE) for stem in stems]
    rare = sorted((entries for entries in found if len(entries) < _RARE), key=len)
    rows = dict.fromkeys(entry >> word_index.SIZE_BITS for entries in rare for entry in entries)
    return list(rows)[:_SAME_SUBJECT]


def _notes(draft: Draft, rows: list[int]) -> Iterator[Note]:
    for row, note in zip(rows, draft.view.notes(rows), strict=True):
        yield note if mark_of(draft.view.mask, row) else note._replace(status="removed")


def _entries(draft: Draft, rows: list[int], text: str, digest: bytes) -> Iterator[Neighbour]:
    for note in draft.queue.notes(rows) if rows else ():
        entry = draft.entry(note.id)
        # A note that was refused for its secret may well be said again without it.
        if entry and entry.kind != "workflow" and entry.reason not in SECRET_REASONS:
            waits = (entry.status, entry.reason) == ("held", "no_judge")
            other = _neighbour(note._replace(status="unjudged") if waits else note, text, digest)
            yield other._replace(
                rules_digest=entry.rules if entry.reason == "narrows_rules" else None,
                harmless=entry.reason in HARMLESS,
            )


def _within_budget(draft: Draft, others: Sequence[Neighbour]) -> Iterator[Neighbour]:
    room = SHORTLIST_BYTES
    # What was kept out goes first, so that long active notes cannot crowd it off the list.
    for other in sorted(others, key=lambda other: other.status not in ("held", "rejected")):
        if not other.same:
            room -= len(other.text.encode())
        words = "\0".join((other.text, *other.triggers.paths))
        if (other.same or room >= 0) and not draft.guard.holds_secret(words):
            yield other
