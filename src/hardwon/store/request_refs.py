"""Read everyone's requests from the remote, without taking what they hold into the store."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hardwon.errors import Unreachable
from hardwon.git.command import git
from hardwon.git.objects import Objects
from hardwon.store.remote import SECONDS, scratch_repository
from hardwon.store.repository import Repository

KEPT = {"refs/pull/*/head": "pull request #", "refs/merge-requests/*/head": "merge request !"}
"""Where GitHub and GitLab keep each request's commits, even once its branch is deleted."""


def tips(repo: Repository, patterns: Sequence[str]) -> dict[str, str]:
    """Return the commit of each of the remote's refs that match."""
    listed = git(repo.root, "ls-remote", "origin", *patterns, seconds=SECONDS)
    if not listed.ok:
        raise Unreachable(f"The remote's requests were not listed: {listed.complaint}")
    return {ref: sha for sha, ref in map(str.split, listed.output.splitlines())}


@contextmanager
def fetched(repo: Repository, patterns: Sequence[str]) -> Iterator[Objects]:
    """Yield a scratch repository that has these refs, and can read the store's objects too."""
    with scratch_repository(repo.root) as scratch:
        alternates = scratch / ".git" / "objects" / "info" / "alternates"
        alternates.write_text(f"{repo.root / '.git' / 'objects'}\n")
        specs = [f"+{ref}:{ref}" for ref in patterns]
        done = git(scratch, "fetch", "-q", "--no-tags", "origin", *specs, seconds=5 * SECONDS)
        if not done.ok:
            raise Unreachable(f"The remote's requests were not searched: {done.complaint}")
        yield Objects(scratch)
