"""The history of `main`, as people read it."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from hardwon.guard.guard import Guard
from hardwon.store.record import Record, parse_message
from hardwon.store.repository import Repository
from hardwon.store.view import View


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
    """The newest commits up to `tip`, or only those about one note (by its id) or one run."""
    view = repo.view()
    shas = _about(view, note, run) if note or run else repo.objects.ancestors(tip)
    if tip != view.sha and (note or run):
        later = {commit.sha for commit in repo.objects.between([tip], view.sha)}
        shas = (sha for sha in shas if sha not in later)
    return [_change(repo, guard, sha) for sha in islice(shas, limit)]


def _change(repo: Repository, guard: Guard, sha: str) -> Change:
    commit = repo.objects.commit(sha)
    # A commit that was made with plain git never met the guard.
    subject = guard.scrub(commit.message.partition("\n")[0])
    return Change(sha, commit.time, commit.author, subject, parse_message(commit.message))


def _about_note(view: View, note: str) -> Iterator[str]:
    """A note may have been used by most runs, so only as many events are read as are taken."""
    seen = set()
    query = "SELECT n FROM events WHERE subject = ? ORDER BY n DESC"
    for row in view.db.execute(query, (note,)).fetchall():
        (sha,) = view.db.execute("SELECT sha FROM events WHERE n = ?", row).fetchone()
        if sha not in seen:
            seen.add(sha)
            yield sha


def _about(view: View, note: str | None, run: str | None) -> Iterator[str]:
    if note and not run:
        return _about_note(view, note)
    rows = view.db.execute(
        "SELECT sha FROM commits WHERE sha IN (SELECT sha FROM events WHERE subject = :note"
        " UNION SELECT sha FROM events WHERE run = :run"
        " UNION SELECT sha FROM runs WHERE run = :run) ORDER BY depth DESC",
        {"note": note, "run": run},
    )
    return (sha for (sha,) in rows.fetchall())
