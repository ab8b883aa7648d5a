"""What a run saw, be it curated, proposed or still going."""

from typing import NamedTuple

from hardwon.errors import Missing
from hardwon.guard.masking import masked
from hardwon.notes.note import Note
from hardwon.runs.branches import branches
from hardwon.runs.context import Context
from hardwon.runs.folder import run_folder
from hardwon.store.ledger import curated_record
from hardwon.store.record import Record, parse_message
from hardwon.store.repository import Repository
from hardwon.store.tallies import seen_by
from hardwon.store.view import LIVE


class Seen(NamedTuple):
    """Each note is in the words that it had then."""

    run: str
    seed: str
    given: list[Note]
    """Listed in its section, in that order."""
    recalled: list[Note]
    """Shown by `recall`, or used from its copy."""
    held_back: list[Note]
    """Taken out of its section, to measure their effect."""
    left_out: int
    """How many more notes were active."""


def seen(context: Context, run: str) -> Seen:
    record = record_of(context.repo, run)
    if record is None:
        raise Missing(f"No run has the id {run}. Run 'hardwon log' to see the runs.")
    if record.seed is None:
        raise Missing(f"Run {run} was refused or undone whole, so what it saw is not on record.")
    view, guard = context.repo.view(record.seed), context.guard()
    sides = (record.given, seen_by(record)[len(set(record.given)) :], record.held_back)
    rows = [[row for id in ids for row in view.where("note_id = ?", id)[:1]] for ids in sides]
    given, recalled, held_back = ([masked(n, guard) for n in view.notes(each)] for each in rows)
    left_out = len(set(view.rows(LIVE)).difference(*rows))
    return Seen(run, view.sha, given, recalled, held_back, left_out)


def record_of(repo: Repository, run: str) -> Record | None:
    if sha := repo.view().curated_in(run):
        return curated_record(repo.objects, sha, run)
    for branch in (branch for branch in branches(repo) if branch.run == run):
        if tip := repo.refs.read(branch.ref):
            return next(iter(parse_message(repo.objects.commit(tip).message)), Record())
    folder = run_folder(repo, run)
    if (pin := folder.read_pin()) is None:
        return None
    recalled = folder.read_journal().recalled
    return Record(seed=pin.seed, given=pin.given, recalled=recalled, held_back=pin.held_back)
