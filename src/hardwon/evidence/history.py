"""Read the history of `main` for people: its changes, and each curated run."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from hardwon.errors import Missing
from hardwon.guard.guard import Guard
from hardwon.store import queries
from hardwon.store.ledger import DROPPED, CuratedRun, PastEvent, curated_record
from hardwon.store.repository import Repository
from hardwon.store.request_records import records_in
from hardwon.store.trailers import Record, check_outcome
from hardwon.store.view import IDLE, LIVE, View, mark_of


class Change(NamedTuple):
    """One commit. `records` is empty for an import, and for one that was made with plain git."""

    sha: str
    time: int
    author: str
    subject: str
    records: Sequence[Record]


def history(
    repo: Repository,
    guard: Guard,
    tip: str,
    limit: int,
    *,
    note: str | None = None,
    run: str | None = None,
) -> list[Change]:
    """List the newest commits up to `tip`, or only those about one note (by id) or one run."""
    view = repo.view()
    shas = view.ledger.commits_about(note, run) if note or run else repo.objects.ancestors(tip)
    if tip != view.sha and (note or run):
        later = {commit.sha for commit in repo.objects.between([tip], view.sha)}
        shas = (sha for sha in shas if sha not in later)
    return [_change(repo, guard, sha) for sha in islice(shas, limit)]


def _change(repo: Repository, guard: Guard, sha: str) -> Change:
    commit = repo.objects.commit(sha)
    # A commit that was made with plain git never met the guard.
    subject = guard.scrub(commit.message.partition("\n")[0])
    author = guard.scrub(commit.author)
    return Change(sha, commit.time, author, subject, records_in(repo.objects, sha))


class NoteName(NamedTuple):
    """A note's id, with the name and status that people know it by."""

    id: str
    slug: str
    status: str
    """Its status today: a note's own, `held`, `rejected`, or `gone` if the store has it no more."""


def names(repo: Repository, guard: Guard, ids: Iterable[str]) -> dict[str, NoteName]:
    wanted = list(set(ids))
    view, queue = repo.view(), repo.review()
    last, waiting, present = {}, {}, {}
    for row, id, slug, status in queries.versions_of(view, wanted):
        if mark_of(view.mask, row) in (LIVE, IDLE):
            present[id] = NoteName(id, slug, status)
        elif mark_of(queue.mask, row):
            waiting[id] = NoteName(id, slug, status)
        else:
            last[id] = NoteName(id, slug, "gone")
    found = last | waiting | present
    found |= {id: NoteName(id, id, "gone") for id in wanted if id not in found}
    if guard.holds_secret("\0".join(each.slug for each in found.values())):
        return {id: each._replace(slug=guard.scrub(each.slug)) for id, each in found.items()}
    return found


def descendants(view: View, ids: Iterable[str]) -> list[str]:
    """List the notes written by runs that were given these notes, or those notes, and so on."""
    own, found = set(ids), dict[str, None]()
    generation = sorted(own)
    while generation:
        batches = (generation[start : start + 500] for start in range(0, len(generation), 500))
        notes = dict.fromkeys(note for batch in batches for _, note in view.ledger.children(batch))
        generation = [note for note in notes if note not in found and note not in own]
        found |= dict.fromkeys(generation)
    return list(found)


_Item = TypeVar("_Item")


class Page(NamedTuple, Generic[_Item]):
    """One page of a long list."""

    items: Sequence[_Item]
    total: int
    """How many there are on all pages together."""


class PastRun(NamedTuple):
    """A curated run, with what it was given, used and taught."""

    run: str
    sha: str
    """The commit that curated it, at `time`."""
    time: int
    seed: str | None
    outcome: str | None
    undone: bool
    judge: str | None
    given: list[NoteName]
    recalled: list[NoteName]
    held_back: list[NoteName]
    used: list[NoteName]
    relearned: list[NoteName]
    taught: list[NoteName]
    """Its notes that were accepted, at once or in review."""
    superseded: list[NoteName]
    held: list[NoteName]
    refused: list[str]
    """The reason for each note that was refused."""
    workflows: list[tuple[str, str]]
    """The name of each workflow that it changed the trial of, and how."""
    served: list[tuple[str, str]]
    """The name of each workflow that was given its job, and how that ended."""
    dropped: bool = False
    """Whether it was undone before it was curated, so that nothing of it was kept."""


def past_runs(
    repo: Repository, guard: Guard, given: str | None, outcome: str | None, limit: int, offset: int
) -> Page[PastRun]:
    """List curated runs, newest first. `given` is the id of a note."""
    ledger = repo.view().ledger
    runs = ledger.runs(given, check_outcome(outcome), limit, offset)
    return Page(_describe_all(repo, guard, runs), ledger.count_runs(given, outcome))


def past_run(repo: Repository, guard: Guard, run: str) -> PastRun:
    if (curated := repo.view().ledger.run(run)) is None:
        raise Missing(f"No run {run} was curated. Run 'hardwon log' to see the runs.")
    return _describe_all(repo, guard, [curated])[0]


def _describe_all(repo: Repository, guard: Guard, runs: Sequence[CuratedRun]) -> list[PastRun]:
    ledger = repo.view().ledger
    records = [curated_record(repo.objects, run.sha, run.id) for run in runs]
    events = [ledger.events_of_run(run.id) for run in runs]
    ids = [id for r in records for id in (*r.given, *r.recalled, *r.held_back)]
    named = names(repo, guard, [*ids, *(event.subject for each in events for event in each)])
    return [_describe(*each, named) for each in zip(runs, records, events, strict=True)]


def _describe(
    run: CuratedRun, record: Record, events: Sequence[PastEvent], named: Mapping[str, NoteName]
) -> PastRun:
    def details(verb: str) -> list[tuple[str, str]]:
        return [(event.subject, event.detail) for event in events if event.verb == verb]

    def notes(verb: str) -> list[NoteName]:
        return [named[id] for id in dict(details(verb)) if id != "-"]

    return PastRun(
        *(run.id, run.sha, run.time, run.seed, run.outcome, bool(run.undone), record.judge),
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
        dropped=("-", DROPPED.verb) in details("undone"),
    )
