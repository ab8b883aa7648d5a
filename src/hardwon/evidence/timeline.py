"""Curated runs, each with what it was given, used and taught."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from hardwon.errors import Missing
from hardwon.evidence.names import Named, names
from hardwon.evidence.spread import any_of
from hardwon.guard.guard import Guard
from hardwon.paging import Page
from hardwon.store.ledger import curated_record
from hardwon.store.record import Record, check_outcome
from hardwon.store.repository import Repository

_COLUMNS = "run, sha, time, seed, outcome, undone"
_Events = Sequence[tuple[str, str, str]]


class PastRun(NamedTuple):
    run: str
    sha: str
    """The commit that curated it, at `time`."""
    time: int
    seed: str | None
    outcome: str | None
    undone: bool
    judge: str | None
    given: list[Named]
    recalled: list[Named]
    held_back: list[Named]
    used: list[Named]
    relearned: list[Named]
    taught: list[Named]
    """Its notes that were accepted, at once or in review."""
    superseded: list[Named]
    held: list[Named]
    refused: list[str]
    """The reason for each note that was refused."""
    workflows: list[tuple[str, str]]
    """The name of each workflow that it changed the standing of, and how."""
    served: list[tuple[str, str]]
    """The name of each workflow that was given its job, and how that ended."""


def past_runs(
    repo: Repository, guard: Guard, given: str | None, outcome: str | None, limit: int, offset: int
) -> Page[PastRun]:
    """The newest first. `given` is the id of a note."""
    db = repo.view().db
    source, order = "runs WHERE 1", "n"
    if given:
        source = "given_to CROSS JOIN runs ON n = given_to.rowid WHERE given_to MATCH :note"
        order = "given_to.rowid"
    source += " AND outcome = :outcome" if check_outcome(outcome) else ""
    values = {"note": any_of([given or ""]), "outcome": outcome, "limit": limit, "offset": offset}
    counted = "given_to WHERE given_to MATCH :note" if given and not outcome else source
    (total,) = db.execute(f"SELECT count(*) FROM {counted}", values).fetchone()
    query = f"SELECT {_COLUMNS} FROM {source} ORDER BY {order} DESC LIMIT :limit OFFSET :offset"
    return Page(_described(repo, guard, db.execute(query, values).fetchall()), total)


def past_run(repo: Repository, guard: Guard, run: str) -> PastRun:
    rows = repo.view().db.execute(f"SELECT {_COLUMNS} FROM runs WHERE run = ?", (run,)).fetchall()
    if not rows:
        raise Missing(f"No run {run} was curated. Run 'hardwon log' to see the runs.")
    return _described(repo, guard, rows)[0]


def _described(repo: Repository, guard: Guard, rows: Sequence[Sequence[Any]]) -> list[PastRun]:
    db = repo.view().db
    query = "SELECT verb, subject, detail FROM events WHERE run = ? ORDER BY n"
    records = [curated_record(repo.objects, sha, run) for run, sha, *_ in rows]
    events = [db.execute(query, row[:1]).fetchall() for row in rows]
    ids = [id for r in records for id in (*r.given, *r.recalled, *r.held_back)]
    named = names(repo, guard, [*ids, *(subject for each in events for _, subject, _ in each)])
    return [_describe(*each, named) for each in zip(rows, records, events, strict=True)]


def _describe(
    row: Sequence[Any], record: Record, events: _Events, named: Mapping[str, Named]
) -> PastRun:
    def details(wanted: str) -> list[tuple[str, str]]:
        return [(subject, detail) for verb, subject, detail in events if verb == wanted]

    def notes(verb: str) -> list[Named]:
        return [named[id] for id in dict(details(verb)) if id != "-"]

    run, sha, time, seed, outcome, undone = row
    return PastRun(
        *(run, sha, time, seed, outcome, bool(undone), record.judge),
        given=[named[id] for id in record.given],
        recalled=[named[id] for id in record.recalled],
        held_back=[named[id] for id in record.held_back],
        used=notes("used"),
        relearned=notes("relearned"),
        taught=notes("accepted"),
        superseded=notes("superseded"),
        held=notes("held"),
        refused=[reason for _, reason in details("refused")],
        workflows=details("workflow"),
        served=details("served"),
    )
