"""Named queries on the ledger, which is the cache's index of the history of `main`.

The ledger holds the curated runs, what happened to each note, and running counts. It always stands
at the tip of `main`. `ledger_writer` fills it from the commits' trailers.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from hardwon.store.cache import Connection
from hardwon.store.trailers import OUTCOMES, Event, Record

if TYPE_CHECKING:
    from hardwon.git.objects import Commit, Objects

USES = ("used", "relearned")
"""The events that count as a use of a note."""
DECISIONS = ("accepted", "held", "refused", "rejected", "superseded", "suspended", "relearned")
DECIDED = ("success", "failure")
"""The outcomes that say something about the notes. That of a run that was stopped does not."""
KEPT = "kept"
"""Starts the detail of a `restored` event for a note that was only listed as stale."""
DROPPED = Event("refused", "-", "undone")
"""What a run that was undone before it was curated is recorded with."""
HOUR = 3600

_IN = "IN (SELECT value FROM json_each(?))"
_RUN = "n, run, sha, time, seed, outcome, undone"
_EVENT = "SELECT verb, subject, detail, run, sha, time FROM events"
_GIVEN = "given_to CROSS JOIN runs ON n = given_to.rowid WHERE given_to MATCH :note"


class CuratedRun(NamedTuple):
    number: int
    """Its position among the curated runs."""
    id: str
    sha: str
    """The commit that curated it, at `time`."""
    time: int
    seed: str | None
    outcome: str | None
    undone: int


class PastEvent(NamedTuple):
    """A trailer's event, with the run and the commit that it belongs to."""

    verb: str
    subject: str
    detail: str
    run: str | None
    sha: str
    time: int


class Ledger:
    """Get one from `View.ledger`. Notes are named by id."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def head(self) -> str | None:
        """Return the commit that the ledger was last brought up to."""
        row = self._db.execute("SELECT value FROM meta WHERE key = 'head'").fetchone()
        return str(row[0]) if row else None

    def has_commit(self, sha: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM commits WHERE sha = ?", (sha,)).fetchone())

    def commits_about(self, note: str | None, run: str | None) -> Iterator[str]:
        """Yield the commits that concern a note or a run, newest first."""
        if note and not run:
            return self._commits_about_note(note)
        rows = self._db.execute(
            "SELECT sha FROM commits WHERE sha IN (SELECT sha FROM events WHERE subject = :note"
            " UNION SELECT sha FROM events WHERE run = :run"
            " UNION SELECT sha FROM runs WHERE run = :run) ORDER BY depth DESC",
            {"note": note, "run": run},
        )
        return (sha for (sha,) in rows.fetchall())

    def _commits_about_note(self, note: str) -> Iterator[str]:
        # Most runs may have used the note, so an event is read only when the caller takes it.
        seen = set()
        query = "SELECT n FROM events WHERE subject = ? ORDER BY n DESC"
        for row in self._db.execute(query, (note,)).fetchall():
            (sha,) = self._db.execute("SELECT sha FROM events WHERE n = ?", row).fetchone()
            if sha not in seen:
                seen.add(sha)
                yield sha

    def run(self, id: str) -> CuratedRun | None:
        row = self._db.execute(f"SELECT {_RUN} FROM runs WHERE run = ?", (id,)).fetchone()
        return CuratedRun._make(row) if row else None

    def runs(
        self, given: str | None, outcome: str | None, limit: int | None, offset: int = 0
    ) -> list[CuratedRun]:
        """List the runs, newest first. Either filter may be None: a note given, or an outcome."""
        rows = self._db.execute(
            f"SELECT {_RUN} FROM {_runs_where(given, outcome)}"
            f" ORDER BY {'given_to.rowid' if given else 'n'} DESC LIMIT :limit OFFSET :offset",
            {
                "note": _any_of([given or ""]),
                "outcome": outcome,
                "limit": -1 if limit is None else limit,
                "offset": offset,
            },
        )
        return list(map(CuratedRun._make, rows))

    def count_runs(self, given: str | None, outcome: str | None) -> int:
        source = _runs_where(given, outcome)
        if given and not outcome:
            source = "given_to WHERE given_to MATCH :note"
        values = {"note": _any_of([given or ""]), "outcome": outcome}
        return int(self._db.execute(f"SELECT count(*) FROM {source}", values).fetchone()[0])

    def workflow_runs(
        self, name: str, ids: Iterable[str]
    ) -> list[tuple[str, str | None, bool, bool]]:
        """Describe those of these runs that changed a workflow's trial.

        Each row has the run, its job, whether it failed or was undone, and whether a workflow
        served it. An imported trial names another store's runs, whose ids may recur here.
        """
        event = "SELECT 1 FROM events INDEXED BY events_run WHERE events.run = runs.run"
        return self._db.execute(
            "SELECT run, job, undone OR coalesce(outcome, 'success') != 'success',"
            f" EXISTS ({event} AND verb = 'served' AND detail = 'frozen') FROM runs"
            f" WHERE run {_IN} AND EXISTS ({event} AND verb = 'workflow' AND subject = ?)",
            (json.dumps(list(ids)), name),
        ).fetchall()

    def outcome_of(self, record: Record) -> str | None:
        """Return the outcome of a run being curated. One reported meanwhile overrides its own."""
        query = "SELECT detail FROM events WHERE run = ? AND verb = 'outcome' ORDER BY n DESC"
        reported = self._db.execute(query, (record.run,)).fetchone()
        return str(reported[0]) if reported else record.outcome

    def children(self, notes: Iterable[str]) -> list[tuple[str, str]]:
        """List (run, note) for each note written by a run that was given any of these notes."""
        return self._db.execute(
            "SELECT runs.run, note FROM given_to CROSS JOIN taught ON taught.run = given_to.rowid"
            " CROSS JOIN runs ON n = taught.run WHERE given_to MATCH ? ORDER BY given_to.rowid",
            (_any_of(notes),),
        ).fetchall()

    def events_about(self, subject: str, *verbs: str) -> list[PastEvent]:
        """List a note's or workflow's events that have one of these verbs, oldest first."""
        marks = ", ".join("?" * len(verbs))
        return self._events(f"subject = ? AND verb IN ({marks})", subject, *verbs)

    def events_of_run(self, run: str) -> list[PastEvent]:
        return self._events("run = ?", run)

    def relearnings(self) -> list[PastEvent]:
        return self._events("verb = 'relearned'")

    def restorations(self) -> list[tuple[str, str]]:
        """List the note and the detail of every `restored` event."""
        query = "SELECT subject, detail FROM events WHERE verb = 'restored'"
        return self._db.execute(query).fetchall()

    def turned_down(self) -> dict[str, int]:
        """Return when each note was last refused or rejected, in that order."""
        rows = self._db.execute(
            "SELECT subject, time, max(n) FROM events WHERE verb IN ('refused', 'rejected')"
            " OR (verb = 'retired' AND detail = 'rejected') GROUP BY subject ORDER BY 3"
        )
        return {id: time for id, time, _ in rows}

    def fates(self, waiting: Iterable[str]) -> list[tuple[int, ...]]:
        """List each hour since 1970, and how many of its new notes are accepted, held and refused.

        A note counts once, by its last decision. One with none that is not in this machine's queue
        was accepted if a later commit took its run's workflow, or a repeat of another note. Or else
        it waits on a colleague's machine, and does not count.
        """
        return self._db.execute(
            "SELECT hour, sum(fate = 0), sum(fate = 1), sum(fate = 2) FROM ("
            f" SELECT first / {HOUR} AS hour, CASE WHEN verb IN ('refused', 'rejected') THEN 2"
            f"  WHEN verb = 'accepted' THEN 0 WHEN subject {_IN} THEN 1 WHEN EXISTS ("
            "   SELECT 1 FROM events AS later INDEXED BY events_run WHERE later.run = last.run"
            "   AND later.n > last.n AND later.sha != last.sha"
            "   AND later.verb IN ('workflow', 'relearned', 'used')"
            "  ) THEN 0 END AS fate FROM events AS last JOIN ("
            "  SELECT min(time) AS first, max(n) AS n FROM events"
            "  WHERE verb IN ('accepted', 'held', 'refused', 'rejected')"
            "  AND (verb, subject) != ('held', '-') GROUP BY iif(subject = '-', n, subject)"
            " ) USING (n)) WHERE fate NOT NULL GROUP BY hour",
            (json.dumps(list(waiting)),),
        ).fetchall()

    def endings_in(self, workflow: str, runs: Iterable[str]) -> list[tuple[str, str]]:
        """Return (run, ending) for each time that one of these runs was served it, or tried it."""
        rows = self._db.execute(
            "SELECT run, detail FROM events INDEXED BY events_run"
            f" WHERE run {_IN} AND verb IN ('served', 'tried') AND subject = ?",
            (json.dumps(list(runs)), workflow),
        )
        return rows.fetchall()

    def doubts(self, at: str, notes: Sequence[str] | None = None) -> dict[str, str]:
        """Return those notes, or all, that have a low rank as of a commit, each with its doubt.

        A use ends the doubt, unless its run is undone. So does a person's edit or `restore`.
        """
        only, values = ("", []) if notes is None else (f"AND subject {_IN}", [json.dumps(notes)])
        rows = self._db.execute(
            "WITH cut AS (SELECT depth FROM commits WHERE sha = ?)"
            " SELECT subject, detail FROM events AS doubt INDEXED BY events_doubted"
            f" WHERE verb = 'doubted' {only} AND 0 >= ("
            "  SELECT total(iif(verb = 'uncounted', -1, 1)) FROM events AS later"
            "  CROSS JOIN commits USING (sha) WHERE later.subject = doubt.subject"
            "  AND verb IN (?, ?, 'uncounted', 'edited', 'restored') AND later.n > doubt.n"
            "  AND depth <= (SELECT depth FROM cut))",
            (at, *values, *USES),
        )
        return dict(rows)

    def _events(self, condition: str, *values: str) -> list[PastEvent]:
        rows = self._db.execute(f"{_EVENT} WHERE {condition} ORDER BY n", values)
        return list(map(PastEvent._make, rows))

    def ending_counts(self, workflow: str, verb: str) -> dict[str, int]:
        """Count the jobs that a workflow `served`, or that agents `tried` it on, by ending."""
        query = "SELECT detail, count(*) FROM events WHERE subject = ? AND verb = ? GROUP BY 1"
        return dict(self._db.execute(query, (workflow, verb)))

    def use_counts(self) -> dict[str, int]:
        """Count each used note's uses, without those that its file carried in from elsewhere."""
        return dict(self._db.execute("SELECT note, counted FROM ranks WHERE counted > 0"))

    def uses_in(self, commits: Iterable["Commit"]) -> Counter[str]:
        """Return by how much these commits changed each note's count of uses."""
        shas = {commit.sha for commit in commits}
        counts: Counter[str] = Counter()
        query = "SELECT sha, verb, subject FROM events WHERE verb IN (?, ?, 'uncounted')"
        for sha, verb, note in self._db.execute(query, USES):
            if sha in shas:
                counts[note] += 1 if verb in USES else -1
        return counts

    def relearned_counts(self, notes: Sequence[str]) -> dict[str, int]:
        query = (
            "SELECT subject, count(*) FROM events"
            f" WHERE verb = 'relearned' AND subject {_IN} GROUP BY subject"
        )
        return dict(self._db.execute(query, (json.dumps(notes),)))

    def tallies(self, notes: Sequence[str]) -> dict[str, tuple[Sequence[int], Sequence[int]]]:
        """Count (runs, successes, failures) of the runs given each note, and of its users."""
        rows = self._db.execute(
            "SELECT note, given, given_success, given_failure, used, used_success, used_failure"
            f" FROM tallies WHERE note {_IN}",
            (json.dumps(notes),),
        )
        return {row[0]: (row[1:4], row[4:]) for row in rows}

    def totals(self) -> dict[str, int]:
        """Count all `runs`, the `served` ones, each outcome and each decision."""
        columns = ("runs", "served", *OUTCOMES, *DECISIONS)
        query = f"SELECT {', '.join(f'total({name})' for name in columns)} FROM totals"
        return dict(zip(columns, map(int, self._db.execute(query).fetchone()), strict=True))

    def totals_by_hour(self, names: Sequence[str]) -> list[tuple[int, ...]]:
        """List each hour since 1970 that has any totals, followed by the named ones."""
        return self._db.execute(f"SELECT hour, {', '.join(names)} FROM totals").fetchall()

    def uses_by_hour(self, note: str) -> list[tuple[int, ...]]:
        """List each hour since 1970 in which a note was used, and how often."""
        return self._db.execute(
            f"SELECT time / {HOUR}, count(*) FROM events"
            " WHERE subject = ? AND verb IN (?, ?) GROUP BY 1",
            (note, *USES),
        ).fetchall()

    def judge_usage(self) -> list[tuple[str, int, int, int, int, int]]:
        """List each judge with its runs, calls, bytes sent, input tokens and output tokens."""
        return self._db.execute("SELECT * FROM judges ORDER BY calls DESC").fetchall()

    def arms(self, record: Record, number: int | None = None) -> dict[str, list[str]]:
        """Return the notes that a run tested in the holdback experiment: `given` and `held`.

        Given the run's `number`, leave out the notes whose test has restarted since.
        """
        if not share_of(record):
            return {}
        skipped = set(record.holdback[1:])
        if number is not None:
            restarted = self._db.execute("SELECT note FROM restarts WHERE run >= ?", (number,))
            skipped.update(id for (id,) in restarted)
        sides = {"given": record.given, "held": record.held_back}
        return {
            side: [id for id in dict.fromkeys(ids) if id not in skipped]
            for side, ids in sides.items()
        }

    def holdback_tests(self, notes: Collection[str]) -> list[tuple[str, float, int, int, int, int]]:
        """List these notes' tests: note, share, then successes and failures given and held back."""
        return self._db.execute(
            "SELECT note, share, given_success, given_failure, held_success, held_failure"
            f" FROM trials WHERE note {_IN}",
            (json.dumps(list(notes)),),
        ).fetchall()

    def count_holdback_tests(self) -> int:
        """Count every test so far, including those that have ended."""
        query = "SELECT (SELECT count(*) FROM trials) + (SELECT total(ended) FROM restarts)"
        return int(self._db.execute(query).fetchone()[0])

    def notable_tests(self, chi_square: float) -> list[str]:
        """List the notes with a test whose chi-square is at least this, the most harmful first."""
        rows = self._db.execute(
            "SELECT note, (a*d - b*c) * abs(a*d - b*c) * (a+b+c+d)"
            " / ((a+b) * (c+d) * (a+c) * (b+d)) AS x"
            " FROM (SELECT note, given_success * 1.0 AS a, given_failure AS b,"
            " held_success AS c, held_failure AS d FROM trials)"
            " WHERE abs(x) >= ? ORDER BY x",
            (chi_square,),
        )
        return [note for note, _ in rows]


def _runs_where(given: str | None, outcome: str | None) -> str:
    source = _GIVEN if given else "runs WHERE 1"
    return f"{source} AND outcome = :outcome" if outcome else source


def _any_of(notes: Iterable[str]) -> str:
    """Build a full-text query for the `given_to` index."""
    return " OR ".join(f'"{id}"' for id in notes)


def curated_record(objects: "Objects", sha: str, run: str) -> Record:
    """Read a run's record from the commit that curated it."""
    from hardwon.store.request_records import records_in  # It loads pygit2.

    records = records_in(objects, sha)
    return next(record for record in records if (record.act, record.run) == ("curated", run))


def used_by(record: Record) -> list[str]:
    return [event.subject for event in record.events if event.verb == "used"]


def seen_by(record: Record) -> list[str]:
    """List the notes that a run is known to have read. It may have used one from its own copy."""
    return list(dict.fromkeys([*record.given, *record.recalled, *used_by(record)]))


def share_of(record: Record) -> float:
    """Return the share of notes that was held back from a run, or 0 outside an experiment."""
    try:
        share = float(record.holdback[0]) if record.holdback else 0.0
    except ValueError:
        return 0.0
    return share if 0 < share < 1 else 0.0
