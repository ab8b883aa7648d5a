"""Read a project's checkout as plain files. It starts no process, so a hook can afford it."""

import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

HEADS = "refs/heads/"
MAX_FILE_BYTES = 1 << 20
_MAX_LOG_BYTES = 4 << 20


class LogEntry(NamedTuple):
    """One line of a reflog: the commits before and after, why, its digest and its time."""

    old: str
    new: str
    message: str
    digest: str
    time: int


class WorkingCopy:
    """A worktree, with its top folder and its own git folder."""

    def __init__(self, top: str, git: str) -> None:
        self.top = top
        self._git = git

    @classmethod
    def around(cls, folder: str) -> "WorkingCopy | None":
        """Return the worktree that a folder is in, if any."""
        top = folder and os.path.realpath(folder)
        while top:
            git = os.path.join(top, ".git")
            if pointer := _text(git):
                git = os.path.join(top, pointer.removeprefix("gitdir:").strip())
            if os.path.isfile(os.path.join(git, "HEAD")):
                return cls(top, git)
            top = "" if (above := os.path.dirname(top)) == top else above
        return None

    def worktree_at(self, folder: str) -> "WorkingCopy | None":
        """Return the worktree of this clone that a folder is in, be it in a submodule."""
        copy = WorkingCopy.around(folder) if os.path.isdir(folder) else None
        while copy and copy.common != self.common:
            above = os.path.dirname(copy.top)
            copy = WorkingCopy.around(above) if above != copy.top else None
        return copy

    @cached_property
    def common(self) -> str:
        """The git folder that all of the clone's worktrees share."""
        return os.path.realpath(os.path.join(self._git, _text(f"{self._git}/commondir")))

    @cached_property
    def branch(self) -> str:
        """The branch that is checked out or being rebased, or "" for none."""
        for name in ("HEAD", "rebase-merge/head-name", "rebase-apply/head-name"):
            ref = _text(f"{self._git}/{name}").removeprefix("ref: ")
            # A repository that keeps its refs in tables has this placeholder there.
            if ref.startswith(HEADS) and ref != f"{HEADS}.invalid":
                return ref.removeprefix(HEADS)
        return ""

    @cached_property
    def commit(self) -> str:
        """The commit that is checked out, or "" if there is none yet."""
        head = _text(f"{self._git}/HEAD")
        if (ref := head.removeprefix("ref: ")) == head:
            return head
        if loose := _text(f"{self.common}/{ref}"):
            return loose
        packed = _text(f"{self.common}/packed-refs", _MAX_LOG_BYTES) + "\n"
        before, found, _ = packed.partition(f" {ref}\n")
        return before.rpartition("\n")[2] if found else ""

    def log(self, branch: str) -> list[LogEntry]:
        """Return a branch's reflog, which a rename keeps, since the branch last started afresh."""
        entries = _entries(f"{self.common}/logs/{HEADS}{branch}") if branch else []
        fresh = (at for at, each in enumerate(entries) if each.message.startswith("branch: Reset"))
        return entries[max(fresh, default=0) :]

    def head_log(self) -> list[LogEntry]:
        return _entries(f"{self._git}/logs/HEAD")

    def branch_at(self, time: float) -> str | None:
        """Return what was checked out at a time, or None if the reflog starts later.

        A detached HEAD is "" if it still is, and otherwise a commit's id.
        """
        log = self.head_log()
        if not log or log[0].time > time:
            return None
        later = (each.message.split() for each in log if each.time > time)
        left = (words[3] for words in later if words[:3] == ["checkout:", "moving", "from"])
        return next(left, self.branch)

    def taken_to(self, edited: float) -> str:
        """Return the branch that an edit was taken to before any commit, or ""."""
        later = (each.message.split() for each in self.head_log() if each.time >= int(edited))
        # A stash logs this reset.
        words = next((each for each in later if each != ["reset:", "moving", "to", "HEAD"]), [])
        return words[-1] if edited and words[:1] == ["checkout:"] else ""

    def worktrees(self) -> Iterator["WorkingCopy"]:
        """Yield each worktree of the clone that is still there."""
        if os.path.basename(self.common) == ".git":
            yield WorkingCopy(os.path.dirname(self.common), self.common)
        elif os.path.realpath(self._git) == self.common:
            yield self
        with suppress(OSError):
            for name in sorted(os.listdir(f"{self.common}/worktrees")):
                git = f"{self.common}/worktrees/{name}"
                if os.path.isfile(pointer := os.path.join(git, _text(f"{git}/gitdir"))):
                    yield WorkingCopy(os.path.dirname(os.path.normpath(pointer)), git)

    def read(self, path: str) -> bytes | None:
        """Return a file as git would store it, or None. One that is very large reads as empty."""
        file = os.path.join(self.top, path)
        with suppress(OSError):
            status = os.lstat(file)
            if stat.S_ISLNK(status.st_mode):
                return os.fsencode(os.readlink(file))
            if stat.S_ISREG(status.st_mode):
                return _bytes(file, MAX_FILE_BYTES) if status.st_size <= MAX_FILE_BYTES else b""
        return None


def other_worktree(first: str, folder: str) -> str:
    """Return the top of a folder's worktree, if that is another of the same clone as `first`'s."""
    own = WorkingCopy.around(first)
    now = own and own.worktree_at(folder)
    return now.top if own and now and now.top != own.top else ""


def _entries(path: str) -> list[LogEntry]:
    entries = []
    for line in _bytes(path, _MAX_LOG_BYTES).splitlines():
        head, _, message = os.fsdecode(line).partition("\t")
        if len(words := head.split(" ", 2)) == 3:
            seconds = head.rsplit(" ", 2)[1]
            digest, time = f"{zlib.crc32(line):08x}", int(seconds) if seconds.isdecimal() else 0
            entries.append(LogEntry(words[0], words[1], message, digest, time))
    return entries


def _text(path: str, limit: int = 4096) -> str:
    return os.fsdecode(_bytes(path, limit)).strip()


def _bytes(path: str, limit: int) -> bytes:
    """Return the end of a file, or nothing if it cannot be read."""
    try:
        with open(path, "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - limit, 0))
            return file.read()
    except (OSError, ValueError):
        return b""
