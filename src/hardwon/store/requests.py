"""Keep track of a clone's own changes while the remote's `main` is protected.

The local `main` then has a history of its own, which is never pushed. Its files are the remote's,
with the changes that wait on top. Hooks read this state, so nothing here loads a git library.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from hardwon.errors import StoreError
from hardwon.files import locked, write_file
from hardwon.store.remote import ORIGIN_MAIN
from hardwon.store.repository import Repository

PROTECTED = ".hardwon/protected"
"""A store that has this file takes changes only through requests, even from who may push."""

Kind = Literal["change", "receipt", "counts", "closed"]
"""Only a `change` is worth a request. The others go along with one: a run's `receipt` in a
workflow's trial, the `counts` of a commit that changes no file, and those of a `closed` change."""
Commits = dict[str, Kind]


@dataclass
class Push:
    """The local commits that one commit on a request's branch stands for."""

    id: str
    commits: Commits
    confirmed: bool = False
    """False from just before the push until the remote is known to have it."""


@dataclass
class Request:
    branch: str
    since: int
    purges: int
    """How many purges this clone had applied. After another, its branch has the old history."""
    pushes: list[Push] = field(default_factory=list)
    url: str = ""
    described: int = 0
    """How many of its pushes the git host has been told of, or was meant to be."""
    tip: str = ""
    """The commit that was last pushed, unless a reviewer's came before it."""
    index: str | None = None
    """If it changes prose in the index, the version of the index that it starts from."""
    purged: bool = False
    """Whether a purge asked for it to be closed, so that closing it turns nothing down."""
    ended: bool = False
    """Whether it was merged or closed. It is forgotten once `main` shows that."""

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    @property
    def commits(self) -> Commits:
        return {sha: kind for push in self.pushes for sha, kind in push.commits.items()}


@dataclass
class State:
    seen: str | None = None
    """The commit of `main` up to which every own commit is accounted for."""
    unsent: Commits = field(default_factory=dict)
    requests: list[Request] = field(default_factory=list)
    closed: list[str] = field(default_factory=list)
    """The last few requests of which something was turned down."""

    def save(self, repo: Repository) -> None:
        write_file(state_file(repo), json.dumps(asdict(self)).encode())


def state_file(repo: Repository) -> Path:
    return repo.private / "requests.json"


def read_state(repo: Repository) -> State:
    try:
        fields = json.loads(state_file(repo).read_bytes())
        for each in fields["requests"]:
            each["pushes"] = [Push(**push) for push in each["pushes"]]
        return State(**fields | {"requests": [Request(**each) for each in fields["requests"]]})
    except FileNotFoundError:
        return State()
    except (ValueError, TypeError, KeyError):
        raise StoreError(
            f"{state_file(repo)} is damaged. Delete it, and what is not merged is proposed again."
        ) from None


@contextmanager
def changing_state(repo: Repository) -> Iterator[None]:
    """Hold the lock on the state. Take it before the store's."""
    with locked(repo.private / "requests.lock"):
        yield


def store_says_so(repo: Repository) -> bool:
    return PROTECTED in repo.objects.files(repo.refs.read(ORIGIN_MAIN))


def is_protected(repo: Repository) -> bool:
    """Whether changes go up as requests: the remote once refused a push, or the store says so."""
    if repo.is_worker or repo.refs.read(ORIGIN_MAIN) is None:
        return False
    return state_file(repo).exists() or store_says_so(repo)


def turned_down(request: str) -> str:
    return (
        f"The request {request} was turned down, in whole or in part. What was not merged is out "
        "of use here, and is not proposed again."
    )


class OpenRequest(NamedTuple):
    """Changes that are in use here, and wait for a merge."""

    branch: str
    """Empty for the changes that are not on the remote yet."""
    url: str
    """Empty unless `gh` or `glab` opened the request."""
    changes: int
    since: int

    def __str__(self) -> str:
        what = "1 change waits" if self.changes == 1 else f"{self.changes} changes wait"
        if self.url:
            return f"{what} for review at {self.url}"
        if self.branch:
            return f"{what} on the branch {self.branch}. Open a request for it, if there is none."
        return f"{what} here for the remote, or for an earlier request to end."


def open_requests(repo: Repository) -> list[OpenRequest]:
    """List what waits, as of the last exchange with the remote."""
    state, found = read_state(repo), []
    unsent = [*state.unsent.values()]
    for each in (each for each in state.requests if not each.ended):
        sent = [kind for push in each.pushes if push.confirmed for kind in push.commits.values()]
        unsent += [*each.commits.values()][len(sent) :]
        found.append(OpenRequest(each.branch, each.url, sent.count("change"), each.since))
    found.append(OpenRequest("", "", unsent.count("change"), 0))
    return [each for each in found if each.changes]
