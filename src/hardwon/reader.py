"""The methods of `Store` that change nothing: notes, their evidence, and the history of runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import hardwon
from hardwon.errors import Invalid, Missing
from hardwon.files import StrPath
from hardwon.guard.guard import SecretSource, masked
from hardwon.lazy import LazyModule
from hardwon.notes.layout import check_run_id, is_run_id
from hardwon.runs.branches import branches
from hardwon.runs.context import Context
from hardwon.runs.visible_notes import VisibleNotes
from hardwon.store import queries
from hardwon.store.repository import Repository, resilient
from hardwon.store.view import LIVE, View

# Most hooks and quick commands need none of these, so each loads on first use.
if TYPE_CHECKING:
    from hardwon.curation import held
    from hardwon.evidence import blame, counts, history, recurrence, stale
    from hardwon.runs import browse
    from hardwon.store import stops
else:
    held = LazyModule("hardwon.curation.held")
    blame = LazyModule("hardwon.evidence.blame")
    counts = LazyModule("hardwon.evidence.counts")
    history = LazyModule("hardwon.evidence.history")
    recurrence = LazyModule("hardwon.evidence.recurrence")
    stale = LazyModule("hardwon.evidence.stale")
    browse = LazyModule("hardwon.runs.browse")
    stops = LazyModule("hardwon.store.stops")

_MAX_COUNT = 10**9


class Reader:
    """The base class of `Store`, with every method that only reads."""

    def __init__(
        self, repo: Repository, *, secrets: SecretSource = (), semantic: bool = True
    ) -> None:
        self.context = Context(repo, secrets, semantic=semantic)
        self.repo = repo

    @resilient
    def notes(
        self,
        status: str | None = "active",
        *,
        at: str | None = None,
        after: str = "",
        limit: int | None = None,
    ) -> list[hardwon.Note]:
        """Return the notes with a status, or with None all, at `main`, a commit or a run.

        They are sorted by path. For a page, give a `limit`, and the last path seen as `after`.
        """
        _check_counts(limit)
        view = self.repo.view(self._commit_at(at) if at else None)
        visible = VisibleNotes(view, self.context, self.context.guard())
        if limit is None:
            visible.warn_skipped(view.problems())
        return visible.by_path(status, after, _MAX_COUNT if limit is None else limit)

    @resilient
    def note(self, name: str, *, at: str | None = None) -> hardwon.Note:
        """Return the note that a slug, path or id names."""
        view = self.repo.view(self._commit_at(at) if at else None)
        return masked(view.require(name), self.context.guard())

    @resilient
    def search(self, text: str, limit: int = 10) -> list[hardwon.Note]:
        """Return the active notes that are relevant to a text, best first."""
        return [note for _, note in self._scored(text, limit)]

    def _scored(
        self, text: str, limit: int, under: View | None = None
    ) -> list[tuple[float, hardwon.Note]]:
        if limit < 1:
            raise Invalid("The limit of a search is 1 or more.")
        self.prepare_search()
        view = self.repo.view()
        view = view if under else self.context.on_branch(view, self.context.project)
        visible = VisibleNotes(view, self.context, self.context.guard(), under=under)
        return [(visible.score(note), note) for note in visible.search(text, limit)]

    @resilient
    def read(self, path: str, *, at: str | None = None) -> str:
        """Return the committed text of any file, at `main`, at a commit or as a run had it."""
        files = self.repo.objects.files(self._commit_at(at))
        if (data := files.get(path)) is None:
            raise Missing("The store has no file with that path at that commit.")
        return data.decode(errors="replace")

    @resilient
    def log(
        self,
        limit: int = 20,
        *,
        note: str | None = None,
        run: str | None = None,
        at: str | None = None,
    ) -> list[hardwon.Change]:
        """Return the newest commits up to `at` or `main`, or those about one note or run."""
        _check_counts(limit)
        id = self.note(note, at=at).id if note else None
        return history.history(
            self.repo, self.context.guard(), self._commit_at(at), limit, note=id, run=run
        )

    @resilient
    def problems(self) -> list[str]:
        """Return a sentence for each file on `main` that failed the guard or cannot be read."""
        return self.repo.view().problems()

    @resilient
    def pending(self) -> list[str]:
        """Return the runs that were proposed and wait to be curated."""
        self.repo.recover()
        return [*dict.fromkeys(b.run for b in branches(self.repo) if not b.is_curated(self.repo))]

    @resilient
    def held(self, *, rejected: bool = False) -> list[hardwon.Held]:
        """Return the notes that wait for review, or those that were rejected, oldest first.

        A rejected note's `at` is when it was turned down.
        """
        self.repo.recover()
        view, guard = self.repo.view(), self.context.guard()
        queue = self.repo.review()
        found = held.turned_down(view, queue, guard) if rejected else held.entries(queue, guard)
        return [held.as_it_stands(view, guard, entry) for entry in found]

    @resilient
    def held_count(self) -> int:
        """Return how many notes wait for review."""
        self.repo.recover()
        return self.repo.review().count(LIVE)

    @resilient
    def held_since(self) -> int | None:
        """Return when the note that has waited longest was held, in seconds since the epoch."""
        return held.first_held(self.repo.review())

    @resilient
    def unconfirmed_stops(self) -> list[hardwon.Note]:
        """Return the `stop` notes from a remote that do not act, until `stop` confirms them."""
        view = self.repo.view()
        notes = view.notes(queries.marked(view, "stop"))
        waiting = (n for n in notes if n.commands and not stops.consent_to(self.repo.private, n))
        return [masked(note, self.context.guard()) for note in waiting]

    @resilient
    def prepare_search(self, progress: Callable[[str], None] | None = None) -> str | None:
        """Download the model of the `semantic` extra and embed the notes, if that is still to do.

        If search has to use keywords only, return why.
        """
        if self.context.by_meaning:
            self.context.searcher.prepare(self.repo.view().db, progress)
        return self.context.searcher.notice

    @resilient
    def browse(
        self,
        query: str = "",
        *,
        status: str | None = "active",
        kind: str | None = None,
        type: str | None = None,
        order: str = "name",
        limit: int = 50,
        offset: int = 0,
    ) -> hardwon.Page[hardwon.Listed]:
        """Return a page of notes with their counts, by `name`, `newest`, `uses` or a query."""
        _check_counts(limit, offset)
        return browse.browse(self.context, query, (status, kind, type), order, limit, offset)

    # Evidence

    @resilient
    def evidence(self, name: str) -> hardwon.Evidence:
        """Return how many runs were given a note and used it, and its measured effect, if any."""
        note, tally = self.note(name), recurrence.read_tally(self.repo.root)
        named = history.NoteName(note.id, note.slug, note.status)
        return counts.evidence(self.repo.view(), [named], tally)[0]

    @resilient
    def taught_by(self, name: str) -> str:
        """Return the git identity of the person who taught a note, or "" if none is known."""
        waiting = None if self.repo.view().find(name) else self.repo.review().find(name)
        return blame.taught_by(self.repo, self.context.guard(), (waiting or self.note(name)).id)

    @resilient
    def blame(self, name: str, limit: int | None = None) -> hardwon.Blame:
        """Return a note's origin, history, evidence and spread, up to `limit` runs and notes."""
        _check_counts(limit)
        return blame.blame(self.repo, self.context.guard(), name, limit)

    @resilient
    def stats(self, limit: int | None = 50) -> hardwon.Stats:
        """Return the store's counts, its judges' usage, and the evidence on `limit` notes."""
        _check_counts(limit)
        return counts.stats(self.repo, self.context.guard(), limit)

    @resilient
    def trend(self, step: str | None = None, points: int = 60) -> hardwon.Trend:
        """Count runs, outcomes and decisions by `hour`, `day` or `week`, or whichever fits."""
        return counts.trend(self.repo.view().db, step, points)

    @resilient
    def fates(self, step: str | None = None, points: int = 60) -> hardwon.Fates:
        """Count new notes by what has become of them, in all and in the steps of `trend`."""
        waiting = held.entries(self.repo.review(), self.context.guard())
        return counts.fates(self.repo.view().db, (entry.id for entry in waiting), step, points)

    @resilient
    def uses(self, name: str, step: str | None = None, points: int = 60) -> hardwon.Uses:
        """Count a note's uses over time, in the steps of `trend`."""
        return counts.uses(self.repo.view().db, self.note(name).id, step, points)

    @resilient
    def stale(
        self, project: StrPath | None = None, *, limit: int | None = None, offset: int = 0
    ) -> hardwon.Page[hardwon.Stale]:
        """List active notes that keep failing, go unused, or name files gone from `project`."""
        _check_counts(limit, offset)
        folder = stale.project_folder(project)
        return stale.stale(self.repo, self.context.guard(), folder, limit, offset)

    @resilient
    def mark_stale(self, project: StrPath | None = None) -> list[hardwon.Stale]:
        """Have runs told which notes are `stale`. Return those that have become so since."""
        return stale.mark_stale(self.repo, self.context.guard(), stale.project_folder(project))

    @resilient
    def caveat(self, name: str) -> str:
        """Return what runs are told of a note that `mark_stale` has marked, or ""."""
        visible = VisibleNotes(self.repo.view(), self.context, self.context.guard())
        return visible.caveat(self.note(name))

    @resilient
    def attention(self, project: StrPath | None = None) -> hardwon.Attention:
        """Return all that needs a person: held and stale notes, pending runs and bad files."""
        hurting = queries.count_held_for(self.repo.review(), "hurts")
        count = self.stale(project, limit=0).total
        return stale.Attention(self.held_count(), hurting, count, self.pending(), self.problems())

    # Past runs

    @resilient
    def runs(
        self,
        *,
        given: str | None = None,
        outcome: str | None = None,
        limit: int = 20,
        offset: int = 0,
    ) -> hardwon.Page[hardwon.PastRun]:
        """Return a page of curated runs, newest first: all, or those that were `given` a note."""
        _check_counts(limit, offset)
        note = self.note(given).id if given else None
        return history.past_runs(self.repo, self.context.guard(), note, outcome, limit, offset)

    @resilient
    def past_run(self, id: str) -> hardwon.PastRun:
        """Return what one curated run was given, used and taught."""
        return history.past_run(self.repo, self.context.guard(), check_run_id(id))

    @resilient
    def seen(self, run: str) -> hardwon.Seen:
        """Return the notes that a run was given, recalled or had held back, as they read then."""
        return browse.seen(self.context, check_run_id(run))

    def _commit_at(self, at: str | None) -> str:
        """Return the commit that a run started from, else the commit with that name."""
        if not at:
            return self.repo.head()
        record = browse.record_of(self.repo, at) if is_run_id(at) else None
        try:
            return self.repo.resolve(record.seed if record and record.seed else at)
        except Missing:
            raise Missing(
                "The store has no such run or commit. 'hardwon log' lists both."
            ) from None


def _check_counts(*counts: int | None) -> None:
    if not all(count is None or 0 <= count <= _MAX_COUNT for count in counts):
        raise Invalid(f"A limit or an offset is a number from 0 to {_MAX_COUNT:,}.")
