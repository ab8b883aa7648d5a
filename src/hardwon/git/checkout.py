"""Keep the working tree and git's index in step with `main`, around a person's own edits."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pygit2

from hardwon.errors import Blocked, StoreError, Unsafe
from hardwon.files import Staging, is_safe_path, make_folder, refuse_links, sync
from hardwon.git.command import git
from hardwon.git.objects import Objects, blob_id, open_index
from hardwon.git.refs import MAIN
from hardwon.git.trees import Delta, Entry

_UNDER_WAY = {
    "MERGE_HEAD": "merge",
    "REVERT_HEAD": "revert",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
}
_STAGED = "checkout-"


class Checkout:
    """Updates the working tree. Callers hold the writer's lock and git's lock on the index."""

    def __init__(self, root: Path, objects: Objects) -> None:
        self._root = root
        self._objects = objects
        self._git = root / ".git"
        # libgit2 would take git's lock itself, so it works on a hard link to the index.
        self._ours = self._git / "hardwon" / "index"
        self._index: pygit2.Index | None = None

    def require_idle(self) -> None:
        for name, action in _UNDER_WAY.items():
            if (self._git / name).exists():
                raise Blocked(f"A git {action} is under way in {self._root}. Finish or abort it.")
        if (self._git / "HEAD").read_bytes().strip() != f"ref: {MAIN}".encode():
            raise Blocked(f"{self._root} is not on main. Run 'git switch main' there.")

    def require_clean(self, deltas: Sequence[Delta]) -> None:
        """Raise unless each path holds what it had, or what it is about to get."""
        index, absent = self._read_index(), _sparse_paths(self._root)
        for delta in deltas:
            on_disk = {_blob(delta.old), _blob(delta.new)}
            if delta.path in absent:
                on_disk.add(None)
            staged = {delta.old and delta.old.blob, delta.new and delta.new.blob}
            if self._on_disk(delta.path) not in on_disk or _staged(index, delta.path) not in staged:
                raise Blocked(
                    f"{delta.path} has changes in {self._root} that are not committed. "
                    "Commit or discard them, then try again."
                )

    def update(self, deltas: Sequence[Delta]) -> None:
        """Bring the paths up to date. Doing it twice is harmless, and an edit is never replaced."""
        index, absent = self._read_index(), _sparse_paths(self._root)
        self._index = None  # If a write fails, memory is ahead of the disk.
        with Staging(self._ours.parent, _STAGED) as staging:
            # Deletions go first, since a folder may take a file's name.
            deltas = sorted(deltas, key=lambda delta: delta.new is not None)
            for path, _, new in deltas:
                if new and new.is_file:
                    mode = 0o777 if new.mode & 0o100 else 0o666
                    staging.write(self._root / path, self._objects.blob(new.blob), mode)
                _stage(index, path, new)
            try:
                index.write()
            except pygit2.GitError as error:
                raise StoreError(f"Could not write to {self._git}: {error}") from error
            staging.flush(self._ours)
            for path, old, new in deltas:
                held = self._on_disk(path)
                if held == _blob(old) or (held is None and path in absent):
                    self._put(self._root / path, staging if _blob(new) else None)
        self._write_index()
        # Unflushed, an old file could come back after a power cut, and pass for a person's edit.
        sync(*dict.fromkeys(_folder_of(self._root / delta.path) for delta in deltas), self._git)
        self._index = index

    def clear_staged(self) -> None:
        """Delete the files that a dead writer was about to put in place."""
        for path in self._ours.parent.glob(f".pending-{_STAGED}*"):
            path.unlink()

    def _on_disk(self, path: str) -> str | None:
        if not is_safe_path(path):
            raise Unsafe("A commit has a file whose name is not safe to write. Remove it with git.")
        refuse_links(self._root, path)
        try:
            return blob_id((self._root / path).read_bytes())
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None

    def _put(self, target: Path, staging: Staging | None) -> None:
        if staging:
            make_folder(target.parent)
            staging.place(target)
        else:
            target.unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs(target.parent)

    def _read_index(self) -> pygit2.Index:
        theirs = self._git / "index"
        self._ours.with_suffix(".lock").unlink(missing_ok=True)
        # Git and libgit2 never change an index in place, so the same file means the same content.
        if not (theirs.exists() and self._ours.exists() and self._ours.samefile(theirs)):
            self._ours.unlink(missing_ok=True)
            self._index = None
            with suppress(FileNotFoundError):
                os.link(theirs, self._ours)
        if self._index is not None:
            with suppress(pygit2.GitError, OSError):
                self._index.read(force=False)  # Another process of ours may have written it.
                return self._index
        self._index = open_index(self._root, self._ours)
        return self._index

    def _write_index(self) -> None:
        staged = self._ours.with_suffix(".next")
        staged.unlink(missing_ok=True)
        os.link(self._ours, staged)
        os.replace(staged, self._git / "index")


def _sparse_paths(root: Path) -> set[str]:
    """Return the paths that a sparse checkout keeps out of the working tree."""
    if not (root / ".git" / "info" / "sparse-checkout").exists():
        return set()
    rows = git(root, "ls-files", "-t", "-z").output.split("\0")
    return {row[2:] for row in rows if row.startswith("S ")}


def _blob(entry: Entry | None) -> str | None:
    """Return an entry's blob in the working tree. Links and submodules are never checked out."""
    return entry.blob if entry and entry.is_file else None


def _folder_of(path: Path) -> Path:
    """Return a file's folder or, if that went with its last file, the nearest that is left."""
    return next(filter(os.path.isdir, path.parents))


def _stage(index: pygit2.Index, path: str, entry: Entry | None) -> None:
    if entry:
        mode = pygit2.enums.FileMode(entry.mode)
        index.add(pygit2.IndexEntry(path, pygit2.Oid(hex=entry.blob), mode))
    elif path in index:
        index.remove(path)


def _staged(index: pygit2.Index, path: str) -> str | None:
    return str(index[path].id) if path in index else None
