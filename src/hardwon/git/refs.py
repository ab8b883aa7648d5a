"""Read, lock and move git refs as plain files.

Reading them here keeps pygit2's import out of a warm seed. Writing them here lets each lock be a
hard link to a file of ours, which proves after a crash that the lock is ours to clear.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hardwon.errors import Blocked, Contended, StoreError
from hardwon.files import Staging, StrPath, locked, make_folder, sync, write_file

MAIN = "refs/heads/main"
RUNS = "refs/heads/runs/"
REVIEW = "refs/hardwon/review"
_WAIT_SECONDS = 1.0
# What a fetch or a push locks on this side.
_REF_LOCKS = ("refs/remotes/**/*.lock", "refs/hardwon/fetched/**/*.lock")
_LOCKS = (*_REF_LOCKS, "shallow.lock", "packed-refs.*")
# Git holds a ref's lock only while it writes that ref, after all has been downloaded.
_STALE_SECONDS = 60


class Refs:
    """The refs of one repository. Reading is always safe; writing needs the writer's lock."""

    def __init__(self, git: Path) -> None:
        self._git = git
        self._claims = git / "hardwon"
        self._ours = self._claims / "our-lock"
        """Every lock that we take, and the claim that names it, is a link to this file."""

    def read(self, ref: str) -> str | None:
        try:
            with open(f"{self._git}/{ref}", "rb", buffering=0) as file:
                sha = file.read(256).decode("latin-1").strip()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return self.packed().get(ref)
        if not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", sha):
            raise StoreError(f"{self._git / ref} does not name a commit. Run 'git fsck' there.")
        return sha

    def under(self, prefix: str) -> dict[str, str]:
        """Return the refs directly under a prefix, by their last name, in name order."""
        loose: list[str] = []
        with suppress(FileNotFoundError):
            loose = [name for name in os.listdir(self._git / prefix) if not name.endswith(".lock")]
        packed = self.packed().items()
        found = {ref.removeprefix(prefix): sha for ref, sha in packed if ref.startswith(prefix)}
        found |= {name: sha for name in loose if (sha := self.read(prefix + name))}
        return dict(sorted(found.items()))

    def packed(self) -> dict[str, str]:
        rows = (line.split(" ", 1) for line in self._packed_lines() if line[:1] not in "#^")
        return {ref.rstrip("\n"): sha for sha, ref in rows}

    def move(self, ref: str, old: str | None, new: str | None) -> None:
        """Compare and swap, durably. None stands for a ref that is not there."""
        path = self._git / ref
        make_folder(path.parent)
        with Staging(self._claims) as staging:
            if new:
                staging.write(path, f"{new}\n".encode())
                staging.flush()
            with self.locking(ref):
                if self.read(ref) != old:
                    raise Contended(f"{ref} was moved by someone else meanwhile. Try again.")
                if new:
                    staging.place(path)
                else:
                    # A deletion that is lost in a power cut is simply done again.
                    self._unpack(ref)
                    path.unlink(missing_ok=True)
        if new:
            sync(path.parent)

    @contextmanager
    def locking(self, name: str) -> Iterator[None]:
        """Hold git's own lock on a file in `.git`."""
        try:
            os.utime(self._ours)  # Others tell a stale lock by its age.
        except FileNotFoundError:
            self._ours.touch()
            sync(self._ours, self._claims)
        os.link(self._ours, f"{self._claims}/{_claim_on(name)}")
        try:
            _link_with_retry(self._ours, self._git / f"{name}.lock")
            yield
        finally:
            self._release(_claim_on(name))

    def release_all(self, under: str = "") -> None:
        """Clear the locks that a dead writer of ours left, or only those `under` a prefix."""
        prefix = _claim_on(under)
        for name in os.listdir(self._claims):
            if name.startswith(prefix):
                self._release(name)
        with suppress(FileNotFoundError):
            if self._ours.stat().st_nlink > 1:  # A power cut may keep a lock, and not its claim.
                for pattern in [f"{under}*.lock"] if under else ["*.lock", "refs/**/*.lock"]:
                    for lock in self._git.glob(pattern):
                        _unlink_if_same(lock, self._ours)

    def _release(self, name: str) -> None:
        claim = f"{self._claims}/{name}"
        _unlink_if_same(f"{self._git}/{'/'.join(name.split(' ')[1:])}.lock", claim)
        os.unlink(claim)

    def _packed_lines(self) -> list[str]:
        try:
            with open(f"{self._git}/packed-refs", encoding="utf-8", errors="replace") as file:
                return file.readlines()
        except FileNotFoundError:
            return []

    def _unpack(self, ref: str) -> None:
        if ref in self.packed():
            with self.locking("packed-refs"):
                # A tag's line is followed by one for the commit that it names.
                rows = "".join(self._packed_lines()).replace("\n^", "\0^").splitlines(True)
                kept = "".join(row for row in rows if row.split("\0")[0].split()[-1] != ref)
                data = kept.replace("\0", "\n").encode()
                write_file(self._git / "packed-refs", data, via=self._claims)


def lock_is_held(lock: Path | str) -> str:
    return (
        f"Another git command holds {lock}. Let it finish or, if none is running, delete that file."
    )


def _claim_on(name: str) -> str:
    return f"claim {name.replace('/', ' ')}"


def _unlink_if_same(lock: StrPath, ours: StrPath) -> None:
    with suppress(FileNotFoundError):
        if os.path.samefile(lock, ours):
            os.unlink(lock)


def _link_with_retry(ours: Path, lock: Path) -> None:
    # An editor's `git status` holds the index for a moment.
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            return os.link(ours, lock)
        except FileExistsError:
            if time.monotonic() > deadline:
                raise Blocked(lock_is_held(lock)) from None
            time.sleep(0.02)


def clear_stale_locks(git: Path) -> None:
    """Clear old locks on fetched refs, whoever left them. Such a ref only mirrors the remote's."""
    for lock in (path for pattern in _REF_LOCKS for path in git.glob(pattern)):
        with suppress(FileNotFoundError):
            if time.time() - lock.stat().st_mtime > _STALE_SECONDS:
                lock.unlink()


@contextmanager
def running_mark(git: Path) -> Iterator[Path]:
    """Mark that git is running, and clear the locks of one that was killed.

    The caller deletes the mark if git exits by itself. A lock left behind would fail every fetch.
    """
    private = git / "hardwon"
    for name in os.listdir(private):
        if name.startswith("running-"):
            with suppress(Contended, FileNotFoundError):
                _clear_locks_since(git, private / name)
    mark = private / f"running-{os.urandom(6).hex()}"
    staged = mark.with_name(f"new-{mark.name}")
    with locked(staged):
        yield staged.rename(mark)


def _clear_locks_since(git: Path, mark: Path) -> None:
    since = mark.stat().st_mtime
    with locked(mark, 0):  # Whoever still runs holds its mark.
        # Locking makes the file anew if its holder has just finished and deleted it.
        patterns = _LOCKS if mark.stat().st_mtime == since else ()
        for lock in (path for pattern in patterns for path in git.glob(pattern)):
            with suppress(FileNotFoundError):
                if lock.stat().st_mtime >= since:
                    lock.unlink()
        mark.unlink()
