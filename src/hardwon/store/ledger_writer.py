"""Index the history of `main` in the cache: runs, events, uses and running counts."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from hardwon.git.objects import Commit, Objects
from hardwon.git.refs import MAIN
from hardwon.git.trees import Delta
from hardwon.notes.layout import is_note_path
from hardwon.progress import tracked
from hardwon.store.cache import Connection
from hardwon.store.erasure.records import PurgeRecords, translate
from hardwon.store.indexing import add_docs, follow_edits
from hardwon.store.ledger import (
    DECIDED,
    DECISIONS,
    DROPPED,
    HOUR,
    KEPT,
    USES,
    Ledger,
    curated_record,
    seen_by,
    share_of,
    used_by,
)
from hardwon.store.request_records import RECORDS, Carried, carried, checksums, note_in
from hardwon.store.trailers import OUTCOMES, Record, parse_message

_KNOWN = "SELECT 1 FROM events WHERE run = ? AND verb = ? AND subject = ?"
_HISTORY = "commits runs events removed taught tallies trials restarts totals judges"
_RESET = (
    *(f"DELETE FROM {table}" for table in _HISTORY.split()),
    "INSERT INTO given_to(given_to) VALUES ('delete-all')",
    "UPDATE ranks SET counted = 0, born = 0",
)


def update_ledger(db: Connection, objects: Objects, old: str | None, new: str) -> None:
    """Bring the ledger from commit `old` to `new`, inside the caller's write transaction."""
    unseen, edge = _new_commits(db, objects, new)
    if old is not None and old not in edge:
        # Someone moved main back or rewrote it.
        for statement in _RESET:
            db.execute(statement)
        unseen, _ = _new_commits(db, objects, new)
    indexer = _Indexer(db, objects, new)
    for sha in tracked(unseen, "Indexing history"):
        indexer.add(objects.commit(sha))
    indexer.tallies.flush()
    db.execute("INSERT OR REPLACE INTO meta VALUES ('head', ?)", (new,))


def _new_commits(db: Connection, objects: Objects, head: str) -> tuple[list[str], set[str]]:
    """List the commits that the ledger lacks, parents first, and their known parents."""
    order: list[str] = []
    edge: set[str] = set()
    visited: set[str] = set()
    stack = [(head, False)]
    while stack:
        sha, parents_done = stack.pop()
        if parents_done:
            order.append(sha)
        elif sha not in visited:
            visited.add(sha)
            if Ledger(db).has_commit(sha):
                edge.add(sha)
            else:
                parents = objects.commit(sha).parents
                stack += [(sha, True), *((parent, False) for parent in reversed(parents))]
    return order, edge


class _Indexer:
    """Adds commits to the ledger, one at a time."""

    def __init__(self, db: Connection, objects: Objects, head: str) -> None:
        self._db = db
        self._objects = objects
        self._head = head
        self._has_requests = objects.files(head).entry(RECORDS) is not None
        self.tallies = _Tallies(db)

    def add(self, commit: Commit) -> None:
        depths = (
            self._db.execute("SELECT depth FROM commits WHERE sha = ?", (parent,)).fetchone()[0]
            for parent in commit.parents
        )
        depth = 1 + max(depths, default=0)
        self._db.execute("INSERT INTO commits VALUES (?, ?)", (commit.sha, depth))
        if self._has_requests and (changes := carried(self._objects, commit)):
            self._add_request(commit, changes, depth)
            return
        records = self._add_records(commit, depth)
        # A person's message may happen to end like a record.
        ours = any(record.act for record in records) or "\nLearning-Id: " in commit.message
        if not ours and len(commit.parents) < 2:
            self._read_changes(commit, depth)
        if len(commit.parents) == 1 and (not ours or "\nEdited: " in commit.message):
            follow_edits(self._db, self._objects, commit.parents[0], commit.sha)

    def _add_request(self, commit: Commit, changes: Sequence[Carried], depth: int) -> None:
        """Index a merged request from its record, and the reviewers' edits from its diff."""
        purges = PurgeRecords(self._objects.root / ".git" / "hardwon", self._objects)
        known = [*purges.applied(), *purges.unapplied(self._head)]
        for change in changes:
            # Its author has the change itself.
            if not Ledger(self._db).has_commit(translate(known, change.id)):
                self._add_records(change.as_commit(commit), depth)
        proposed = {id: sums for change in changes for id, sums in change.notes.items()}
        files, reworded = self._objects.files(commit.sha), []
        for path, old, new in self._objects.diff(commit.parents[0], commit.sha):
            if not is_note_path(path):
                continue
            note = note_in(files, path)
            if note is None or note.id not in proposed:
                self._read_changes(commit, depth, [Delta(path, old, new)])
            elif (now := checksums(note)) != (was := proposed[note.id]):
                self._event(commit, None, "edited", note.id, "")
                reworded += [note] if now[1:2] == was[1:2] and now[:1] != was[:1] else []
        follow_edits(self._db, self._objects, commit.parents[0], commit.sha, reworded)

    def _add_records(self, commit: Commit, depth: int) -> list[Record]:
        records = parse_message(commit.message)
        for record in records:
            again = record.act == "curated" and not self._add_run(commit, record)
            if record.act == "reported":
                self._report(commit, record)
            if record.act == "undone":
                self._undo(commit, record)
            if record.act == "reinstated":
                self._reinstate(record)
            if record.judge:
                self.tallies.add_usage(record)
            for verb, subject, detail in record.events:
                # Two clones curated runs with one id. `undo` must find the notes of both.
                if again and self._db.execute(_KNOWN, (record.run, verb, subject)).fetchone():
                    continue
                if (verb, subject, detail) == DROPPED:
                    self._undo(commit, record, DROPPED.verb)
                    continue
                if verb == "reverted":
                    self._forget(subject, detail)
                self._event(commit, record.run, verb, subject, detail)
                if verb in ("accepted", "added"):
                    self._record_arrival(subject, depth, record.run)
        return records

    def _add_run(self, commit: Commit, record: Record) -> bool:
        outcome = Ledger(self._db).outcome_of(record)
        cursor = self._db.execute(
            "INSERT OR IGNORE INTO runs VALUES (NULL, ?, ?, ?, ?, ?, 0, ?)",
            (record.run, commit.sha, commit.time, record.seed, outcome, record.job),
        )
        if cursor.rowcount:
            seen = seen_by(record)
            row = (cursor.lastrowid, " ".join(seen))
            self._db.execute("INSERT INTO given_to(rowid, notes) VALUES (?, ?)", row)
            self.tallies.add_run(record, seen, commit.time, outcome)
        return bool(cursor.rowcount)

    def _report(self, commit: Commit, report: Record) -> None:
        self._event(commit, report.run, "outcome", "-", report.outcome or "")
        if run := Ledger(self._db).run(str(report.run)):
            record = curated_record(self._objects, run.sha, run.id)
            for outcome, by in ((run.outcome, -1), (report.outcome, 1)):
                self.tallies.add_outcome(record, seen_by(record), run.time, outcome, run.number, by)
        self._db.execute("UPDATE runs SET outcome = ? WHERE run = ?", (report.outcome, report.run))

    def _undo(self, commit: Commit, record: Record, detail: str = "") -> None:
        run = record.run
        if self._db.execute(
            "UPDATE runs SET undone = 1 WHERE run = ? AND NOT undone", (run,)
        ).rowcount:
            self._event(commit, run, "undone", "-", detail)
            query = "SELECT subject FROM events WHERE run = ? AND verb IN (?, ?)"
            for (note,) in self._db.execute(query, (run, *USES)).fetchall():
                self._event(commit, run, "uncounted", note, "")

    def _forget(self, subject: str, verb: str) -> None:
        """Remove a subject's last event with this verb, and what it added to the counts."""
        query = "SELECT n, time, run FROM events WHERE subject = ? AND verb = ? ORDER BY n DESC"
        for n, time, run in self._db.execute(f"{query} LIMIT 1", (subject, verb)).fetchall():
            self._db.execute("DELETE FROM events WHERE n = ?", (n,))
            if verb in DECISIONS:
                self.tallies.count(verb, time, -1)
            if verb in USES:
                query = "UPDATE ranks SET counted = counted - 1 WHERE note = ?"
                self._db.execute(query, (subject,))
            if verb == "accepted":
                query = "DELETE FROM taught WHERE run = (SELECT n FROM runs WHERE run = ?)"
                self._db.execute(f"{query} AND note = ?", (run, subject))

    def _reinstate(self, record: Record) -> None:
        """Take back an undo, whose request was closed."""
        self._db.execute("UPDATE runs SET undone = 0 WHERE run = ?", (record.run,))
        query = "DELETE FROM events WHERE run = ? AND verb IN ('undone', 'uncounted')"
        for (note,) in self._db.execute(f"{query} RETURNING subject", (record.run,)).fetchall():
            self._db.execute("UPDATE ranks SET counted = counted + 1 WHERE note = ?", (note,))

    def _event(self, commit: Commit, run: str | None, verb: str, note: str, detail: str) -> None:
        self._db.execute(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            (commit.sha, commit.time, run, verb, note, detail),
        )
        if verb in DECISIONS:
            self.tallies.count(verb, commit.time)
        if verb == "edited" or (verb == "restored" and not detail.startswith(KEPT)):
            self.tallies.restart(note)
        if verb in (*USES, "uncounted"):
            self._db.execute(
                "INSERT INTO ranks(note, counted) VALUES (?, ?)"
                " ON CONFLICT(note) DO UPDATE SET counted = counted + excluded.counted",
                (note, 1 if verb in USES else -1),
            )

    def _record_arrival(self, note: str, depth: int, run: str | None = None) -> None:
        query = "INSERT OR IGNORE INTO taught SELECT n, ? FROM runs WHERE run = ?"
        self._db.execute(query, (note, run))
        self._db.execute(
            "INSERT INTO ranks(note, born) VALUES (?, ?)"
            " ON CONFLICT(note) DO UPDATE SET born = max(born, excluded.born)",
            (note, depth),
        )

    def _read_changes(self, commit: Commit, depth: int, only: Sequence[Delta] = ()) -> None:
        """Derive events from the diff of a commit with no record: an import, or a person's own."""
        parent = commit.parents[0] if commit.parents else None
        deltas = [d for d in only or self._objects.diff(parent, commit.sha) if is_note_path(d.path)]
        files = [(path, entry) for path, old, new in deltas if (entry := new or old)]
        for delta, (row, _) in zip(
            deltas, add_docs(self._db, self._objects, MAIN, files), strict=True
        ):
            (note,) = self._db.execute("SELECT note_id FROM docs WHERE id = ?", (row,)).fetchone()
            verb = "removed" if delta.new is None else "edited" if delta.old else "added"
            if note:
                self._event(commit, None, verb, note, "")
            if note and verb == "added":
                self._record_arrival(note, depth)
            if note and verb == "removed":
                self._db.execute("INSERT OR IGNORE INTO removed VALUES (?)", (row,))


class _Tallies:
    """Sums running counts in memory until `flush`, since a history names each note many times."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._notes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._trials: defaultdict[tuple[float, str], Counter[str]] = defaultdict(Counter)
        self._totals: defaultdict[str, Counter[int]] = defaultdict(Counter)

    def count(self, name: str, time: int, by: int = 1) -> None:
        self._totals[name][time // HOUR] += by

    def add_run(self, record: Record, seen: list[str], time: int, outcome: str | None) -> None:
        self.count("runs", time)
        if any((event.verb, event.detail) == ("served", "frozen") for event in record.events):
            self.count("served", time)
        self._notes["given"].update(seen)
        self._notes["used"].update(used_by(record))
        self.add_outcome(record, seen, time, outcome)

    def add_outcome(
        self,
        record: Record,
        seen: list[str],
        time: int,
        outcome: str | None,
        number: int | None = None,
        by: int = 1,
    ) -> None:
        """Count an outcome or, with `by=-1`, take back one that has been corrected."""
        if outcome in OUTCOMES:
            self.count(outcome, time, by)
        if outcome not in DECIDED:
            return
        _add(self._notes[f"given_{outcome}"], seen, by)
        _add(self._notes[f"used_{outcome}"], used_by(record), by)
        for side, ids in Ledger(self._db).arms(record, number).items():
            _add(self._trials[share_of(record), f"{side}_{outcome}"], ids, by)

    def add_usage(self, record: Record) -> None:
        usage = [int(n) if n.isdecimal() and len(n) < 16 else 0 for n in (*record.usage, *"0000")]
        self._db.execute(
            "INSERT INTO judges VALUES (?, 1, ?, ?, ?, ?) ON CONFLICT(judge) DO UPDATE SET"
            " runs = runs + 1, calls = calls + excluded.calls,"
            " sent_bytes = sent_bytes + excluded.sent_bytes,"
            " input_tokens = input_tokens + excluded.input_tokens,"
            " output_tokens = output_tokens + excluded.output_tokens",
            (record.judge, *usage[:4]),
        )

    def restart(self, note: str) -> None:
        """Restart a note's holdback test, because its text changed or a person restored it."""
        unsaved = [counts.pop(note, None) is not None for counts in self._trials.values()]
        saved = self._db.execute("DELETE FROM trials WHERE note = ?", (note,)).rowcount
        self._db.execute(
            "INSERT INTO restarts VALUES (?, (SELECT max(n) FROM runs), ?)"
            " ON CONFLICT(note) DO UPDATE SET run = excluded.run, ended = ended + excluded.ended",
            (note, bool(saved or any(unsaved))),
        )

    def flush(self) -> None:
        for column, counts in self._notes.items():
            self._store("tallies", "note", column, counts)
        for (share, column), counts in self._trials.items():
            self._store("trials", "share, note", column, counts, share)
        for column, hours in self._totals.items():
            self._store("totals", "hour", column, hours)

    def _store(
        self, table: str, key: str, column: str, counts: Counter[Any], *first: float
    ) -> None:
        """Add counts to a column. `first` has the values of all but the key's last column."""
        self._db.execute(
            f"INSERT INTO {table}({key}, {column})"
            f" SELECT {'?, ' * len(first)}key, value FROM json_each(?) WHERE true"
            f" ON CONFLICT({key}) DO UPDATE SET {column} = {column} + excluded.{column}",
            (*first, json.dumps(counts)),
        )


def _add(counts: Counter[str], ids: list[str], by: int) -> None:
    (counts.update if by > 0 else counts.subtract)(ids)
