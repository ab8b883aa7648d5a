"""Keep a clone in step with its remote, where that takes no merge.

A run whose remote has not moved must start quickly, so pygit2 is loaded only once it has.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from hardwon.errors import HardwonError, RemoteError, Unreachable, warn
from hardwon.files import LOCK_SECONDS
from hardwon.git.refs import MAIN, RUNS
from hardwon.store.remote import ORIGIN_MAIN, Leases, Remote, ShallowPush
from hardwon.store.repository import Repository

# A run waits this long for the remote. Ending git takes a little more, and the promise is 2 s.
SEED_SECONDS = 1.8


class Rewritten(RemoteError):
    """The remote's `main` lost commits, and no purge says why."""

    code = "rewritten"


def refresh(repo: Repository, say: Callable[[str], object] = warn) -> None:
    """Fetch and fast-forward before a run. If that fails or is slow, say so and go on."""
    if (remote := repo.remote) is None:
        return
    if ORIGIN_MAIN in Leases(repo.private).read():
        # A fetch would only bring the text back.
        say("The remote has not taken a purge yet. Run 'hardwon sync'.")
        return
    deadline = time.monotonic() + SEED_SECONDS
    try:
        remote.fetch_main(SEED_SECONDS)
        if not follow(repo, max(deadline - time.monotonic(), 0.05)):
            say("The store and its remote have both moved on. Run 'hardwon sync' to merge them.")
    except HardwonError as error:
        say(f"Starting from the local main. {error}")


def follow(repo: Repository, seconds: float = LOCK_SECONDS) -> bool:
    """Take in what was last fetched. False means that the two have diverged, and need a merge."""
    theirs = repo.refs.read(ORIGIN_MAIN)
    if theirs is not None and theirs != _agreed(repo):
        _apply_purges(repo, seconds)
        require_unbroken(repo)
        if theirs := repo.refs.read(ORIGIN_MAIN):
            repo.mark_agreed(theirs)
    if theirs is None or theirs == repo.head() or repo.view().has_commit(theirs):
        return True
    from hardwon.store.requests import is_protected
    from hardwon.store.writer import Move

    with repo.writing(seconds) as writer:
        ours = repo.head()
        base = repo.objects.merge_base(ours, theirs)
        # A worker has nothing of its own on main, so it follows even a rewritten remote.
        if base != theirs and (base == ours or repo.is_worker):
            writer.land(Move(MAIN, ours, theirs))
        elif base != theirs and is_protected(repo):
            from hardwon.store.overlay import take_in

            writer.land(Move(MAIN, ours, take_in(repo, ours, theirs)))
            return True
        return base in (ours, theirs) or repo.is_worker


def require_unbroken(repo: Repository) -> None:
    """Raise if a merge or a push would put back commits that someone took off the remote."""
    agreed, theirs = _agreed(repo), repo.refs.read(ORIGIN_MAIN)
    if not agreed or not theirs or agreed == theirs or repo.is_worker:
        return
    agreed = repo.current(agreed)
    lost = repo.view().has_commit(agreed) and not repo.contains(theirs, agreed)
    if lost and ORIGIN_MAIN not in Leases(repo.private).read():
        raise Rewritten(
            "Someone rewrote the remote's main, and not with 'hardwon purge'. Nothing was merged "
            f"or pushed, and nothing here is lost. In {repo.root}, either take their history with "
            f"'git rebase --onto origin/main {agreed[:12]}', which keeps your own commits, or put "
            "back what they removed with 'git merge origin/main' and 'git push origin main'."
        )


def push_proposal(repo: Repository, remote: Remote, run: str, sha: str) -> None:
    """Push a worker's run branch."""

    def push() -> None:
        # A proposal on purged history would carry that history back to the remote.
        with suppress(Unreachable):
            remote.fetch_main()
        _apply_purges(repo)
        remote.push_proposal(run, repo.refs.read(RUNS + run) or sha)

    try:
        push()
    except ShallowPush:
        # A remote that holds only proposals lacks the history that this one starts from.
        remote.fetch_history()
        repo.reload()
        push()


def _apply_purges(repo: Repository, seconds: float = LOCK_SECONDS) -> None:
    from hardwon.store.purges import apply_remote_purges

    apply_remote_purges(repo, seconds)


def _agreed(repo: Repository) -> str | None:
    try:
        return repo.agreed.read_text()
    except FileNotFoundError:
        return None
