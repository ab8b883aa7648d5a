"""Fetch from and push to a store's remotes.

`origin` has `main`. The run branches are on `proposals` if there is one, and otherwise on `origin`.
"""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.errors import Invalid, RemoteError, Unreachable
from hardwon.files import locked, write_file
from hardwon.git.checks import USE_SHA1
from hardwon.git.refs import MAIN, REVIEW, RUNS, Refs, clear_stale_locks, lock_is_held, running_mark
from hardwon.notes.layout import CONFIG, INDEX, RULES_LOCKED
from hardwon.progress import doing
from hardwon.store.locate import POINTER

if TYPE_CHECKING:
    from hardwon.git.command import Result

ORIGIN_MAIN = "refs/remotes/origin/main"
FETCHED_RUNS = "refs/hardwon/fetched/runs/"
FETCHED_REVIEW = "refs/hardwon/fetched/review"
REQUESTS = "refs/heads/hardwon/"
_FETCHED_REQUEST = "refs/hardwon/fetched/request"
SECONDS = 60.0
_PROBE_SECONDS = 20.0
# A project shows in any of its branches, so a few are enough.
_PROBED_BRANCHES = 5

# Git's words for a ref that someone else moved first, as opposed to a push that is not allowed.
_RACE = (
    r"\[rejected\]|failed to update ref|cannot lock ref|failed to lock|incorrect old value"
    r"|reference already exists"
)


class Outrun(RemoteError):
    """The remote's ref moved since it was fetched."""


class Declined(RemoteError):
    """The remote's own rules refused a push to `main` that git would have allowed."""

    @property
    def names_protection(self) -> bool:
        """Whether the remote said, in GitHub's, GitLab's or like words, that it wants a request."""
        return bool(re.search("(?i)protected|rule violations|(pull|merge).request", str(self)))


class ShallowPush(RemoteError):
    """The remote lacks the history that a shallow clone's commit starts from."""


def checked_url(url: str) -> str:
    if (
        url.startswith("-")
        or "::" in url.partition("/")[0].partition("[")[0]
        or not url.isprintable()
    ):
        raise Invalid("A remote is an https, ssh or file URL, or the path of a git repository.")
    # Git runs in the store's folder, where a relative path would mean something else.
    is_path = ":" not in url.partition("/")[0]
    return os.path.abspath(os.path.expanduser(url)) if is_path else url


def name_on_remote(ref: str) -> str | None:
    """Return the remote's own name for a fetched ref."""
    if ref.startswith(FETCHED_RUNS):
        return RUNS + ref.removeprefix(FETCHED_RUNS)
    return {ORIGIN_MAIN: MAIN, FETCHED_REVIEW: REVIEW}.get(ref)


class Leases:
    """The force pushes that a purge has yet to make.

    By fetched ref: what the remote had, and what that became here. None is a ref that is not there.
    """

    def __init__(self, private: Path) -> None:
        self._path = private / "leases"

    def read(self) -> dict[str, list[str | None]]:
        try:
            return dict(json.loads(self._path.read_bytes()))
        except FileNotFoundError:
            return {}

    def add(self, moves: Iterable[tuple[str, str | None, str | None]]) -> None:
        with locked(self._path.with_suffix(".lock")):
            leases = self.read()
            for ref, old, new in (move for move in moves if name_on_remote(move[0])):
                # After two purges in a row, the remote still has what it had before the first.
                had, became = leases.get(ref, (old, old))
                leases[ref] = [had if became in (old, new) else old, new]
            self._write(leases)

    def drop(self, *refs: str) -> None:
        if self._path.exists():
            with locked(self._path.with_suffix(".lock")):
                self._write({ref: lease for ref, lease in self.read().items() if ref not in refs})

    def _write(self, leases: dict[str, list[str | None]]) -> None:
        if leases:
            write_file(self._path, json.dumps(leases).encode())
        else:
            self._path.unlink(missing_ok=True)


class Remote:
    """The remotes of one store. Get it from `Repository.remote`."""

    def __init__(self, root: Path, *, apart: bool) -> None:
        self._root = root
        self._silence = root / ".git" / "hardwon" / "unanswered"
        self.apart = apart
        """Whether a remote is named for proposals, which says that the store has workers."""
        self._proposals = "proposals" if apart else "origin"

    def fetch_main(self, seconds: float = SECONDS, *, shallow: bool = False) -> None:
        # A pattern, since naming a branch is an error while the remote is still empty.
        depth = ["--depth=1"] if shallow else []
        self._fetch("origin", [f"+{MAIN}*:{ORIGIN_MAIN}*"], seconds, depth)

    def fetch_proposals(self) -> None:
        """Fetch the workers' run branches, and the review queue that travels with them."""
        specs = [f"+{RUNS}*:{FETCHED_RUNS}*", f"+{REVIEW}*:{FETCHED_REVIEW}*"]
        self._fetch(self._proposals, specs, SECONDS)

    def fetch_history(self) -> None:
        self._fetch("origin", [f"+{MAIN}:{ORIGIN_MAIN}"], 10 * SECONDS, ["--unshallow"])

    def push_main(self, sha: str) -> None:
        if Refs(self._root / ".git").read(ORIGIN_MAIN) is None:
            self._require_no_project()
        self._push("origin", [f"{sha}:{MAIN}"], Declined)

    def request_refs(self) -> set[str]:
        """Return the branches of everyone's requests, without fetching what they hold."""
        result = self._git(SECONDS, "ls-remote", "--heads", "origin", f"{REQUESTS}*")
        if not result.ok:
            self._record_answer(False)
            raise Unreachable(f"Could not fetch from the remote 'origin': {result.complaint}")
        return {line.split()[-1] for line in result.output.splitlines()}

    def fetch_request(self, ref: str) -> str | None:
        """Fetch a request's branch, and return its tip. No ref keeps it: it is not reviewed."""
        if ref not in self.request_refs():
            return None
        self._fetch("origin", [f"+{ref}:{_FETCHED_REQUEST}"], SECONDS)
        tip = Refs(self._root / ".git").read(_FETCHED_REQUEST)
        self._git(SECONDS, "update-ref", "-d", _FETCHED_REQUEST)
        return tip

    def push_request(self, ref: str, had: str | None, sha: str) -> None:
        """Add to a request's branch, unless it has moved, or was deleted, since it was at `had`."""
        self._push("origin", [f"--force-with-lease={ref}:{had or ''}", f"{sha}:{ref}"])

    def push_proposal(self, run: str, sha: str) -> None:
        """Push a run's branch as it is. `follow.push_proposal` first applies missed purges."""
        self._push(self._proposals, [f"{sha}:{RUNS}{run}"])

    def replace(self, fetched: str, had: str | None, sha: str | None) -> None:
        """Force-push a ref, provided that the remote still has it at `had`."""
        ref = name_on_remote(fetched)
        specs = [f"--force-with-lease={ref}:{had or ''}", f"{sha or ''}:{ref}"]
        self._push("origin" if ref == MAIN else self._proposals, specs)

    def push_review(self, sha: str) -> None:
        self._push(self._proposals, [f"{sha}:{REVIEW}"])

    def delete_runs(self, runs: Sequence[str]) -> None:
        for start in range(0, len(runs), 500):
            self._push(self._proposals, [f":{RUNS}{run}" for run in runs[start : start + 500]])

    def silent_since(self) -> float | None:
        """Return when a fetch from `origin` first failed, if none has worked since."""
        with suppress(FileNotFoundError):
            return self._silence.stat().st_mtime
        return None

    def _record_answer(self, answered: bool) -> None:
        if answered:
            self._silence.unlink(missing_ok=True)
        elif not self._silence.exists():
            self._silence.touch()

    def _require_no_project(self) -> None:
        """Check the remote before the first push, since it may have been added with plain git."""
        try:
            answered = require_store_at(self._root, "origin")
        except Invalid as error:
            raise RemoteError(f"Nothing was pushed. {error}") from None
        if not answered:
            self.fetch_main()  # This raises with git's reason, if there is one.
            raise Unreachable("Could not read the branches of the remote 'origin' in time.")

    def _git(self, seconds: float, *arguments: str) -> "Result":
        from hardwon.git.command import git  # subprocess is too slow to load in every hook.

        with running_mark(self._root / ".git") as mark, doing("Waiting for the remote"):
            result = git(self._root, *arguments, seconds=seconds)
            if not result.killed:
                mark.unlink()
        if re.search("mismatched algorithms|this repository's hash algorithm", result.complaint):
            return result._replace(complaint=f"it {USE_SHA1}")
        return result

    def _fetch(
        self, name: str, specs: list[str], seconds: float, flags: Sequence[str] = ()
    ) -> None:
        deadline = time.monotonic() + seconds
        quiet = ("--quiet", "--prune", "--no-tags", "--no-write-fetch-head", "--refmap=")
        # Two fetches at once would fight over the same refs.
        with locked(self._root / ".git" / "hardwon" / "fetch.lock", seconds):
            clear_stale_locks(self._root / ".git")
            left = max(deadline - time.monotonic(), 0.05)
            result = self._git(left, "fetch", *quiet, *flags, name, *specs)
        if name == "origin":
            self._record_answer(result.ok)
        if not result.ok:
            lock = re.search(r"Unable to create '(.+?\.lock)': File exists", result.complaint)
            why = lock_is_held(lock[1]) if lock else result.complaint
            raise Unreachable(f"Could not fetch from the remote '{name}': {why}")

    def _push(self, name: str, specs: list[str], refusal: type[RemoteError] = RemoteError) -> None:
        result = self._git(SECONDS, "push", "--porcelain", "--no-verify", name, *specs)
        if result.ok:
            return
        refused = [line.split("\t")[-1] for line in result.output.splitlines() if line[:1] == "!"]
        if not refused:
            raise Unreachable(f"Could not push to the remote '{name}': {result.complaint}")
        if re.search(_RACE, refused[0]):
            raise Outrun(f"The remote '{name}' has moved on.")
        why = f"{refused[0]} {result.complaint}"
        error = ShallowPush if "shallow" in why else refusal
        raise error(f"The remote '{name}' refused the push: {why}")


def require_store(names: Iterable[str], place: str, *, may_be_blank: bool = False) -> None:
    """Refuse a repository that is someone's project, going by the names at its top.

    With `may_be_blank`, the README and licence with which a host starts one do not count.
    """
    names = set(names)
    blank = ("README", "LICENSE") if may_be_blank else ()
    files = {name for name in names - set(RULES_LOCKED) if not name.startswith((".", *blank))}
    files |= names & {POINTER}
    only_notes = all(name.endswith(".md") or name == "notes" for name in files)
    if files and ".hardwon" not in names and not (INDEX in names and only_notes):
        raise Invalid(
            f"{place} is a git repository but not a store. "
            "Notes need a repository of their own, apart from the project."
        )


@contextmanager
def scratch_repository(root: Path) -> Iterator[Path]:
    """Yield an empty repository to fetch into, with the git settings of the store at `root`."""
    # Every hook loads this module, and none of them gets here.
    import tempfile

    import pygit2

    with tempfile.TemporaryDirectory() as folder, doing("Waiting for the remote"):
        settings = pygit2.init_repository(folder).config
        if (own := root / ".git" / "config").is_file():
            settings["include.path"] = str(own)
        yield Path(folder)


def require_store_at(root: Path, url: str) -> bool:
    """Raise if a remote is someone's project. False means that it did not answer.

    It is fetched into a scratch repository, so that a refusal leaves nothing behind. `root` is a
    store whose git settings may be needed to reach it.
    """
    from hardwon.git.command import git
    from hardwon.git.objects import Objects

    with scratch_repository(root) as scratch:
        listed = git(scratch, "ls-remote", url, "HEAD", "refs/heads/*", seconds=_PROBE_SECONDS)
        tips = {ref: sha for sha, ref in map(str.split, listed.output.splitlines())}
        if any(len(sha) != 40 for sha in tips.values()):
            raise Invalid(f"The remote {USE_SHA1}")
        branches = [ref for ref in tips if ref != "HEAD" and not ref.startswith(RUNS)]
        branches.sort(key=lambda ref: (ref != MAIN, tips[ref] != tips.get("HEAD")))
        for ref in branches[:_PROBED_BRANCHES]:
            spec = f"+{ref}:refs/seen"
            if not git(scratch, "fetch", "-q", "--depth=1", url, spec, seconds=_PROBE_SECONDS).ok:
                return False
            objects = Objects(scratch)
            files = objects.files(objects.resolve("refs/seen"))
            require_store(files.names(), "The remote", may_be_blank=True)
            if CONFIG in files and MAIN not in tips:
                raise Invalid(
                    f"The remote keeps its notes on {ref.removeprefix('refs/heads/')}. "
                    "Rename that branch to main there, and try again."
                )
            if CONFIG in files:
                break
        return listed.ok
