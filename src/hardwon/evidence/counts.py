"""Count what runs did with each note and with the store, in total and over time.

A count does not show an effect: `experiment` measures that.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hardwon.errors import FormatError, Invalid
from hardwon.evidence.decline import WINDOW, Decline, find_decline
from hardwon.evidence.experiment import MeasuredEffect, exempt, measured, with_verdict
from hardwon.evidence.history import NoteName, names
from hardwon.evidence.recurrence import Recurrence, Tally, read_tally
from hardwon.guard.guard import Guard
from hardwon.store import queries
from hardwon.store.cache import Connection
from hardwon.store.ledger import DECIDED, DECISIONS, HOUR, Ledger
from hardwon.store.repository import Repository
from hardwon.store.trailers import OUTCOMES
from hardwon.store.view import LIVE, View

STEPS = {"hour": 1, "day": 24, "week": 168}
"""The hours in one period of a chart. Days are those of UTC, and weeks start on Monday."""
MAX_POINTS = 1000
RECENT = 50
_FIRST_MONDAY = 96


class RunCounts(NamedTuple):
    """A count of runs. Those not counted by outcome were cancelled, abandoned or unreported."""

    runs: int = 0
    success: int = 0
    failure: int = 0


class Evidence(NamedTuple):
    """What runs did with one note."""

    id: str
    slug: str
    status: str
    given: RunCounts
    """The runs that had it in their section, recalled it, or used it."""
    used: RunCounts
    relearned: int
    """How many runs found it out for themselves, without having been given it."""
    under_test: bool
    effect: MeasuredEffect | None
    """What holding it back has shown, since it was last edited or restored."""
    doubt: str | None = None
    """The judge's doubt, as a reason code, for as long as it keeps the note at a low rank."""
    recurrence: Recurrence | None = None
    """How often its mistake came up before and after it, in this machine's conversations."""


class JudgeUsage(NamedTuple):
    """What one judge has cost in all."""

    judge: str
    runs: int
    calls: int
    sent_bytes: int
    input_tokens: int
    output_tokens: int


class Stats(NamedTuple):
    """The totals of a store."""

    commit: str
    statuses: dict[str, int]
    """How many notes have each status."""
    runs: int
    outcomes: dict[str, int]
    served: int
    """How many runs a workflow finished, with no agent turn."""
    decisions: dict[str, int]
    """How often a note was accepted, held, refused, rejected and so on."""
    judges: list[JudgeUsage]
    holdback: float
    notes: list[Evidence]
    mistakes: Sequence[Evidence] = ()
    """The active notes that have a `recurrence`, those whose mistake comes back most first."""
    recent: RunCounts = RunCounts()
    """The last 50 runs that were not cancelled or abandoned."""
    decline: Decline | None = None
    """The newest runs, if they fail markedly more often than those before them."""


def evidence(view: View, notes: Sequence[NoteName], tally: Tally | None = None) -> list[Evidence]:
    ids = [note.id for note in notes]
    tallies = view.ledger.tallies(ids)
    counts = {id: (RunCounts(*given), RunCounts(*used)) for id, (given, used) in tallies.items()}
    relearned = view.ledger.relearned_counts(ids)
    tested = set(ids) - exempt(view, ids) if _is_testing(view) else set()
    effects = measured(view.ledger, ids)
    doubts = view.ledger.doubts(view.sha, ids)
    return [
        Evidence(
            *note,
            *counts.get(note.id, (RunCounts(), RunCounts())),
            relearned.get(note.id, 0),
            note.id in tested and note.status == "active",
            effects.get(note.id),
            doubts.get(note.id) if note.status == "active" else None,
            tally.recurrence(view.ledger, note.id) if tally else None,
        )
        for note in notes
    ]


def stats(repo: Repository, guard: Guard, limit: int | None) -> Stats:
    view = repo.view()
    totals, idle = view.ledger.totals(), view.inactive_statuses()
    ids = queries.most_given(view, list(with_verdict(view.db)), limit) if limit != 0 else []
    tally = read_tally(repo.root)
    covering = [id for id in tally.notes if view.active_rows_with_id(id)]
    named = names(repo, guard, [*ids, *covering])
    covers = evidence(view, [named[id] for id in covering], tally)
    ranked = [((-r.despite, -r.after, -r.before), e) for e in covers if (r := e.recurrence)]
    outcomes = [run.outcome for run in reversed(view.ledger.runs(None, None, WINDOW))]
    outcomes = [outcome for outcome in outcomes if outcome in (None, *DECIDED)]
    recent = outcomes[-RECENT:]
    return Stats(
        commit=view.sha,
        statuses={"active": view.count(LIVE)} | {s: idle.count(s) for s in sorted(set(idle))},
        runs=totals["runs"],
        outcomes={outcome: totals[outcome] for outcome in OUTCOMES},
        served=totals["served"],
        decisions={verb: totals[verb] for verb in DECISIONS},
        judges=[JudgeUsage(*row) for row in view.ledger.judge_usage()],
        holdback=view.config.holdback,
        notes=evidence(view, [named[id] for id in ids], tally),
        mistakes=[each for _, each in sorted(ranked, key=lambda pair: pair[0])],
        recent=RunCounts(len(recent), recent.count("success"), recent.count("failure")),
        # Many hosts report only failures.
        decline=find_decline([outcome != "failure" for outcome in outcomes]),
    )


def _is_testing(view: View) -> bool:
    """Whether holdback is on. A broken config stops runs, but must not stop a person reading."""
    try:
        return bool(view.config.holdback)
    except FormatError:
        return False


class Period(NamedTuple):
    """What was curated in one hour, day or week."""

    start: int
    runs: int = 0
    success: int = 0
    failure: int = 0
    served: int = 0
    accepted: int = 0
    held: int = 0
    refused: int = 0


class Trend(NamedTuple):
    step: str
    periods: list[Period]
    """Oldest first and with no gaps, up to the last one in which anything happened."""


class Uses(NamedTuple):
    step: str
    periods: list[tuple[int, int]]
    """When each period starts, and how many runs used or relearned the note in it."""


class Fates(NamedTuple):
    """What has become of the notes and workflows that runs proposed. Each counts once."""

    accepted: int
    held: int
    turned_down: int
    step: str
    periods: list[tuple[int, ...]]
    """When each period starts, then the same three counts of those that were proposed in it."""


def fates(db: Connection, waiting: Iterable[str], step: str | None, points: int) -> Fates:
    hours = Ledger(db).fates(waiting)
    accepted, held, turned_down = (sum(row[column] for row in hours) for column in (1, 2, 3))
    return Fates(accepted, held, turned_down, *_by_period(hours, step, points))


def trend(db: Connection, step: str | None, points: int) -> Trend:
    step, periods = _by_period(Ledger(db).totals_by_hour(Period._fields[1:]), step, points)
    return Trend(step, list(map(Period._make, periods)))


def uses(db: Connection, note: str, step: str | None, points: int) -> Uses:
    step, periods = _by_period(Ledger(db).uses_by_hour(note), step, points)
    return Uses(step, [(start, count) for start, count in periods])


def _by_period(
    hours: Sequence[tuple[int, ...]], step: str | None, points: int
) -> tuple[str, list[tuple[int, ...]]]:
    """Sum rows of (hour, *counts) by period. With no `step`, take the finest that fits `points`."""
    if step not in (None, *STEPS) or not 1 <= points <= MAX_POINTS:
        raise Invalid(f"A chart has 1 to {MAX_POINTS} points, each an hour, a day or a week.")
    if not hours:
        return step or "day", []
    first, last = min(hours)[0] - _FIRST_MONDAY, max(hours)[0] - _FIRST_MONDAY
    fitting = (name for name, size in STEPS.items() if last // size - first // size < points)
    size = STEPS[step := step or next(fitting, "week")]
    zeros = (0,) * (len(hours[0]) - 1)
    periods = {at: [zeros] for at in range(first // size, last // size + 1)[-points:]}
    for row in hours:
        if (at := (row[0] - _FIRST_MONDAY) // size) in periods:
            periods[at].append(row[1:])
    return step, [
        ((at * size + _FIRST_MONDAY) * HOUR, *map(sum, zip(*rows, strict=True)))
        for at, rows in periods.items()
    ]
