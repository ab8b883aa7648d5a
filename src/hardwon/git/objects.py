"""Read and write git objects, with no hook and no filter.

`Objects` works on one object at a time, through pygit2. `read_changes` and `new_pack` stream many
through one git process, which keeps the last version of a wide folder in memory and packs only
the difference.
"""

import hashlib
import heapq
import os
import re
import stat
import subprocess
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from time import time as now
from typing import IO, Literal, NamedTuple

import pygit2
from pygit2.enums import RepositoryOpenFlag

from hardwon.errors import StoreError, Unsafe
from hardwon.files import BULK, Staging, decode, encode, is_safe_path, sync
from hardwon.git.command import complaint, git, started
from hardwon.git.identity import HARDWON, Person
from hardwon.git.trees import FILE_MODE, Delta, Entry, Recent, Trees

Kind = Literal["blob", "tree", "commit", "tag"]
Changes = Mapping[str, bytes | None]
"""New content by path. None deletes."""
_Put = Callable[[Kind, bytes], str]

_REMEMBERED_BYTES = 1 << 20
_READ_FAULTS = (KeyError, ValueError, OSError, pygit2.GitError)

_SETTINGS = (
    *("-c", "core.useReplaceRefs=false", "-c", "core.ignoreCase=false"),
    *("-c", "pack.compression=1", "-c", "fastimport.unpackLimit=0"),
)
_CHANGE = re.compile(r"([0-9a-f]{40})\0|:(\d+) (\d+) (\w+) (\w+) \w\0([^\0]+)\0")
# Fast-import needs a branch to commit to. It is reset at the end, so no such ref is ever made.
_BRANCH = "refs/hardwon/rewriting"
# Fast-import stops at a person or a date that is not well formed, though git can hold one.
_WELL_FORMED = r"(?am)^{} ((?:[^<>\0\n]* )?<[^<>\0\n]*> \d{{1,18}} [+-]\d{{1,9}})$"
_NOBODY = f"{HARDWON} 0 +0000"


class Commit(NamedTuple):
    sha: str
    parents: list[str]
    message: str
    author: str
    time: int
    email: str = ""
    """The author's."""


class Objects:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._trees = Trees(self.blob)
        # What was just written is read again at once: to check it out, to index it, to curate it.
        self._written: Recent[str, bytes] = Recent(8)
        self._diffs: Recent[tuple[str | None, str | None], list[Delta]] = Recent(64)
        try:
            self._repo = pygit2.Repository(root / ".git", RepositoryOpenFlag.NO_SEARCH)
            self._odb = self._repo.odb
        except pygit2.GitError as error:
            raise StoreError(f"{root} cannot be read as a git repository: {error}") from error

    def resolve(self, name: str) -> str | None:
        """Return the commit that a branch, tag or abbreviated id names."""
        try:
            return str(self._repo.revparse_single(name).peel(pygit2.Commit).id)
        except (KeyError, ValueError, pygit2.GitError):
            return None

    def commit(self, sha: str) -> Commit:
        found = self._commit(sha)
        return Commit(
            sha,
            [str(parent) for parent in found.parent_ids],
            found.raw_message.decode(errors="replace"),
            found.author.raw_name.decode(errors="replace"),
            found.commit_time,
            found.author.raw_email.decode(errors="replace"),
        )

    def between(self, old: Sequence[str], new: str) -> list[Commit]:
        """List the commits that `new` has and none of `old` has, newest first."""
        walker = self._repo.walk(new, pygit2.enums.SortMode.TOPOLOGICAL)
        for sha in old:
            walker.hide(sha)
        return [self.commit(str(found.id)) for found in walker]

    def walk(self, tips: Iterable[str], known: Iterable[str] = ()) -> Iterator[str]:
        """Yield the commits that `tips` lead to and none of `known` does, parents first."""
        order = pygit2.enums.SortMode.TOPOLOGICAL | pygit2.enums.SortMode.REVERSE
        walker = self._repo.walk(None, order)
        for sha in filter(None, map(self.resolve, tips)):
            walker.push(sha)
        for sha in known:
            walker.hide(sha)
        return (str(found.id) for found in walker)

    def refs(self) -> dict[str, str]:
        """Return every ref that names an object, a person's own branches and tags included."""
        found = self._repo.references.iterator()
        return {ref.name: str(ref.target) for ref in found if isinstance(ref.target, pygit2.Oid)}

    def uncommitted(self) -> Iterator[tuple[str, bytes | None]]:
        """Yield each changed, staged, untracked or ignored path, and what is staged for it."""
        index = open_index(self.root, self.root / ".git" / "index")
        for path in self._repo.status(ignored=True):
            yield path, self.blob(str(index[path].id)) if path in index else None
            inside = (self.root / path).rglob("*") if path.endswith("/") else ()
            yield from ((file.relative_to(self.root).as_posix(), None) for file in inside)

    def ancestors(self, sha: str) -> Iterator[str]:
        """Yield a commit and its history lazily, newest first."""
        order = count()
        waiting, seen = [(0, 0, sha)], {sha}
        while waiting:
            commit = self.commit(heapq.heappop(waiting)[2])
            yield commit.sha
            for parent in filter(lambda parent: parent not in seen, commit.parents):
                seen.add(parent)
                heapq.heappush(waiting, (-self.commit(parent).time, next(order), parent))

    def merge_base(self, one: str, other: str) -> str | None:
        base = self._repo.merge_base(one, other)
        return str(base) if base else None

    def contains(self, tip: str, sha: str) -> bool:
        """Whether `sha` is `tip` or one of its ancestors."""
        return tip == sha or bool(self.resolve(sha) and self.merge_base(tip, sha) == sha)

    def blob(self, blob: str) -> bytes:
        """Return the bytes of any object."""
        if (data := self._written.get(blob)) is not None:
            return data
        try:
            return self._odb.read(blob)[1]
        except _READ_FAULTS as error:
            raise self._unreadable(blob) from error

    def size(self, blob: str) -> int:
        """Return a blob's size, without reading it."""
        try:
            return self._odb.read_header(blob)[1]
        except _READ_FAULTS as error:
            raise self._unreadable(blob) from error

    def tree_id(self, sha: str) -> str:
        return str(self._commit(sha).tree_id)

    def put(self, kind: Kind, data: bytes) -> str:
        with self._writing() as put:
            return put(kind, data)

    @contextmanager
    def _writing(self) -> Iterator[_Put]:
        """Yield a function that takes an object. All are written together as the block ends."""
        new = {}

        def put(kind: Kind, data: bytes) -> str:
            framed = _framed(kind, data)
            new[id := _id(framed)] = framed
            if kind == "blob" and len(data) <= _REMEMBERED_BYTES:
                self._written.keep(id, data)
            return id

        yield put
        _write_loose(f"{self.root}/.git", new)

    def files(self, sha: str | None) -> "Files":
        return Files(self._trees, self._root_tree(sha), self.blob)

    def diff(self, old: str | None, new: str | None) -> list[Delta]:
        """List the files that differ between two commits."""
        if (known := self._diffs.get((old, new))) is not None:
            return list(known)
        return list(self._trees.diff(self._root_tree(old), self._root_tree(new)))

    def write(
        self,
        parents: Sequence[str],
        changes: Changes,
        message: str,
        *,
        author: Person | None = None,
        time: int | None = None,
    ) -> str:
        """Make a commit from its first parent and `changes`. No ref moves."""
        parent = parents[0] if parents else None
        tree = self._root_tree(parent)
        when = int(now()) if time is None else time
        # As bytes, since create_commit would read the whole tree back to check that it is one.
        head = [f"parent {sha}" for sha in parents]
        head += [f"author {_signature(author or HARDWON, when)}"]
        head += [f"committer {_signature(HARDWON, when)}"]
        with self._writing() as put:
            if changes:
                tree = self._trees.edit(tree, self._write_blobs(changes, put), partial(put, "tree"))
            tree = tree or put("tree", b"")
            sha = put("commit", "\n".join([f"tree {tree}", *head, "", message]).encode())
        if len(changes) <= BULK:
            self._diffs.keep((parent, sha), self.diff(parent, sha))
        return sha

    def _write_blobs(self, changes: Changes, put: _Put) -> dict[str, Entry | None]:
        files = {path: data for path, data in changes.items() if data is not None}
        if not all(map(is_safe_path, files)):
            raise Unsafe("A file's name is not safe to commit. Give it a plain one.")
        if len(files) > BULK:
            with new_pack(self.root) as pack:
                blobs = {path: pack.blob(data) for path, data in files.items()}
        else:
            blobs = {path: put("blob", data) for path, data in files.items()}
        return dict.fromkeys(changes) | {path: Entry(blobs[path], FILE_MODE) for path in blobs}

    def _commit(self, sha: str) -> pygit2.Commit:
        try:
            return self._repo[sha].peel(pygit2.Commit)
        except _READ_FAULTS as error:
            raise self._unreadable(sha) from error

    def _root_tree(self, sha: str | None) -> str | None:
        return self.tree_id(sha) if sha else None

    def _unreadable(self, sha: str) -> StoreError:
        return StoreError(
            f"The object {sha[:12]} cannot be read from {self._repo.path}. Run 'git fsck' there."
        )


class Files(Mapping[str, bytes]):
    """A commit's regular files by path, read on demand."""

    def __init__(self, trees: Trees, root: str | None, read: Callable[[str], bytes]) -> None:
        self._trees = trees
        self._root = root
        self._read = read

    def __getitem__(self, path: str) -> bytes:
        entry = self.entry(path)
        if entry is None or not entry.is_file:
            raise KeyError(path)
        return self._read(entry.blob)

    def __contains__(self, path: object) -> bool:
        entry = self.entry(path) if isinstance(path, str) else None
        return entry is not None and entry.is_file

    def __iter__(self) -> Iterator[str]:
        return (path for path, _, new in self._trees.diff(None, self._root) if new and new.is_file)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def entry(self, path: str) -> Entry | None:
        """Return whatever is at a path, be it a link or a folder."""
        return self._trees.entry(self._root, path)

    def names(self, folder: str = "") -> list[str]:
        """List the files and folders directly in a folder."""
        if not folder:
            return self._trees.names(self._root)
        found = self.entry(folder)
        return self._trees.names(found.blob) if found and stat.S_ISDIR(found.mode) else []

    def width(self) -> int:
        """Count the files and folders in the root."""
        return self._trees.width(self._root)


def open_index(root: Path, path: Path) -> pygit2.Index:
    """Read git's index, or a hard link to it, whichever way git wrote it."""
    with suppress(*_READ_FAULTS):
        return pygit2.Index(path)
    # libgit2 cannot read a split or sparse index. Rewriting it keeps what is staged.
    git(root, "update-index", "--no-split-index", "--force-write-index", index=path)
    try:
        return pygit2.Index(path)
    except _READ_FAULTS as error:
        raise StoreError(
            f"{root / '.git' / 'index'} cannot be read ({error}). "
            "Delete it, and run 'git reset' in the store. That keeps every file as it is."
        ) from error


def _signature(who: Person, time: int) -> str:
    return f"{who.name} <{who.email}> {time} +0000"


def blob_id(data: bytes) -> str:
    return _id(_framed("blob", data))


def _write_loose(git_dir: str, objects: Mapping[str, bytes]) -> None:
    """Write framed objects durably. pygit2 would hold the GIL while it waits for the disk."""
    top = f"{git_dir}/objects"
    paths = {f"{top}/{id[:2]}/{id[2:]}": framed for id, framed in objects.items()}
    folders = [*dict.fromkeys(f"{top}/{id[:2]}" for id in objects)]
    try:
        with Staging(f"{git_dir}/hardwon") as staging:
            for path, framed in paths.items():
                # A tree is largely ids, so compressing it saves little. Packing does it later.
                level = 0 if framed.startswith(b"tree") else 1
                staging.write(path, zlib.compress(framed, level), 0o444)
            missing = [folder for folder in folders if not os.path.isdir(folder)]
            for folder in missing:
                os.makedirs(folder, exist_ok=True)
            staging.flush(*([top] if missing else []))
            for path in paths:
                staging.place(path)
        sync(*folders)
    except OSError as error:
        raise StoreError(f"Could not write to {git_dir}: {error}") from error


def _framed(kind: Kind, data: bytes) -> bytes:
    return b"%s %d\0%s" % (kind.encode(), len(data), data)


def _id(framed: bytes) -> str:
    return hashlib.sha1(framed, usedforsecurity=False).hexdigest()


def read_changes(root: Path, parents: Mapping[str, Sequence[str]]) -> dict[str, list[Delta]]:
    """Return what each of these commits changed against its first parent."""
    asked = "".join(" ".join([sha, *own[:1]]) + "\n" for sha, own in parents.items())
    flags = ("--stdin", "-r", "-z", "--root", "--no-renames", "--ignore-submodules=none")
    with started(root, *_SETTINGS, "diff-tree", *flags) as process:
        output, errors = process.communicate(asked.encode())
    _require_done(root, process, errors)
    changes: dict[str, list[Delta]] = {sha: [] for sha in parents}
    deltas: list[Delta] = []
    for match in _CHANGE.finditer(decode(output)):
        sha, old_mode, new_mode, old, new, path = match.groups()
        if sha:
            deltas = changes[sha]
        else:
            deltas.append(Delta(path, _entry(old, old_mode), _entry(new, new_mode)))
    return changes


def _entry(blob: str, mode: str) -> Entry | None:
    return Entry(blob, int(mode, 8)) if int(mode) else None


class Pack:
    """Takes new objects. They can be read, and are durable, once `new_pack` has ended."""

    def __init__(self, commands: IO[bytes], answers: IO[bytes]) -> None:
        self._commands = commands
        self._answers = answers
        self._numbers = count(1)
        self._marks: dict[str, str] = {}
        """Until the pack is finished, git knows its commits only by these."""

    def blob(self, data: bytes) -> str:
        self._commands.write(b"blob\ndata %d\n%s\n" % (len(data), data))
        return blob_id(data)

    def commit(
        self, parents: Sequence[str], changes: Mapping[str, Entry | None], header: str, message: str
    ) -> str:
        """Commit `changes` on the first parent. None removes a file, and "" is the root.

        Only the people and the encoding are taken from `header`: a signature would not hold.
        """
        mark = f":{next(self._numbers)}"
        lines = [] if parents else [f"reset {_BRANCH}"]
        lines += [f"commit {_BRANCH}", f"mark {mark}"]
        for role in ("author", "committer"):
            person = re.search(_WELL_FORMED.format(role), header)
            lines.append(f"{role} {person[1] if person else _NOBODY}")
        lines += re.findall(r"(?m)^encoding .*", header)[:1]
        lines += [f"data {len(encode(message))}", message]
        for n, parent in enumerate(parents):
            lines.append(f"{'merge' if n else 'from'} {self._marks.get(parent, parent)}")
        # Removals go first, since a folder may take a file's name.
        lines += [f"D {_quoted(path)}" for path, entry in changes.items() if not entry]
        lines += [f"M {e.mode:o} {e.blob} {_quoted(path)}" for path, e in changes.items() if e]
        self._commands.write(encode("\n".join([*lines, "", f"get-mark {mark}", ""])))
        self._commands.flush()
        if not (sha := self._answers.readline().decode().strip()):
            raise BrokenPipeError
        self._marks[sha] = mark
        return sha


@contextmanager
def new_pack(root: Path) -> Iterator[Pack]:
    # With --done, git fails if the stream just stops, as it does when this process is killed.
    flags = ("--quiet", "--done", "--date-format=raw-permissive")
    with started(root, *_SETTINGS, "fast-import", *flags) as process:
        assert process.stdin
        assert process.stdout
        # If the pipe breaks, git has ended, and says why below.
        with suppress(BrokenPipeError), process.stdin as commands:
            yield Pack(commands, process.stdout)
            commands.write(f"reset {_BRANCH}\n\ndone\n".encode())
        process.stdin = None
        _, errors = process.communicate()
    _require_done(root, process, errors)
    sync(root / ".git" / "objects" / "pack")


def _quoted(path: str) -> str:
    return '"' + path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _require_done(root: Path, process: subprocess.Popen[bytes], errors: bytes) -> None:
    if process.returncode != 0:
        raise StoreError(
            f"Git could not read or write {root} ({complaint(errors)}). "
            "Check that the disk has room, and run 'git fsck' there."
        )
