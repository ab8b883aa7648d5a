"""Open one store on disk: its refs, objects, cache and remote, and the lock that writers take.

Reading from a warm cache needs no git library. Every hook does that, so whatever loads pygit2 is
imported here on first use.
"""

import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeVar

from hardwon.errors import (
    Blocked,
    Contended,
    HardwonError,
    Invalid,
    Missing,
    StoreError,
    warn,
)
from hardwon.files import LOCK_SECONDS, locked, write_file
from hardwon.git.checks import refuse_links_in_git, require_readable
from hardwon.git.refs import MAIN, REVIEW, RUNS, Refs
from hardwon.store.cache import Cache, CacheDamaged, detecting_damage, transaction, was_deleted
from hardwon.store.ledger import Ledger
from hardwon.store.remote import Remote, require_store
from hardwon.store.view import View

if TYPE_CHECKING:
    from hardwon.git.objects import Objects
    from hardwon.store.erasure.records import PurgeRecords
    from hardwon.store.writer import Writer

# These outrank any .gitattributes in the tree, so a person's own git runs no filter here either.
_ATTRIBUTES = b"* -text -filter -ident !working-tree-encoding\n/MEMORY.md merge=union\n"
# Git's own rule of thumb: one of the 256 object folders stands for all.
_LOOSE_PER_FOLDER = 16
_TRIES = 5


class Repository:
    """A store's git repository. Threads and processes may share one."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.private = root / ".git" / "hardwon"
        self.unconfirmed = self.private / "unconfirmed"
        """Exists while the store has a new remote, and no one has agreed to push history there."""
        self.purging = self.private / "purging"
        """Exists from when a purge starts to take effect until the text is gone."""
        self.agreed = self.private / "agreed"
        """Holds the remote's `main` as it was last followed. Only a purge may rewrite that."""
        self.companions: dict[Path, Repository] = {}
        """The further stores that were opened to be read with this one."""
        self._runs_lock = self.private / "runs.lock"
        self._holding_runs = ExitStack()
        refuse_links_in_git(root)
        if not (root / ".git" / "HEAD").is_file():
            raise Missing(f"There is no store at {root}. Run 'hardwon init' to make one.")
        if not self.private.is_dir():
            require_store(os.listdir(root), str(root))
            if os.access(root / ".git", os.W_OK):
                self.private.mkdir(exist_ok=True)
        require_readable(root)
        self.refs = Refs(root / ".git")
        self.cache = Cache(self.private)
        if self.purging.exists():
            try:
                # If the lock is held, its holder finishes the purge.
                with suppress(Contended), self.writing(0):
                    pass
            except HardwonError as error:
                warn(f"A purge was cut short, and is not finished. {error}")
        with suppress(HardwonError, OSError):  # Reading must work even where writing cannot.
            self.recover()

    @cached_property
    def objects(self) -> "Objects":
        from hardwon.git.objects import Objects

        refuse_links_in_git(self.root, objects=True)
        return Objects(self.root)

    @property
    def purges(self) -> "PurgeRecords":
        from hardwon.store.erasure.records import PurgeRecords

        return PurgeRecords(self.private, self.objects)

    @cached_property
    def is_worker(self) -> bool:
        return (self.private / "worker").exists()

    @cached_property
    def is_personal(self) -> bool:
        """Whether this is a person's private store, the only kind that takes notes about them."""
        return (self.private / "personal").exists()

    @property
    def remote(self) -> Remote | None:
        settings = (self.root / ".git" / "config").read_bytes()
        names = re.findall(rb'(?m)^\s*\[remote "(origin|proposals)"\]', settings)
        if b"origin" not in names:
            return None
        return Remote(self.root, apart=b"proposals" in names)

    def head(self) -> str:
        if (sha := self.refs.read(MAIN)) is None:
            raise Missing(f"{self.root} has no branch main. Run 'hardwon init' to make it.")
        return sha

    def view(self, sha: str | None = None) -> View:
        """Return the notes at a commit, by default `main`, and bring the ledger up to `main`."""
        db = self.cache.connect()
        head = self.head()
        if Ledger(db).head() != head:
            from hardwon.store.ledger_writer import update_ledger

            with transaction(db):
                # Read again: another process may have moved both while this one waited.
                old, head = Ledger(db).head(), self.head()
                if old != head:
                    update_ledger(db, self.objects, old, head)
                    self._add_snapshot(db, MAIN, head)
        return self._view(db, MAIN, self.current(sha) if sha else head)

    def current(self, name: str) -> str:
        """Return the id that a commit has after any purges. Any other name comes back as it is."""
        if Ledger(self.cache.connect()).has_commit(name):
            return name

        return self.purges.current_id(self.head(), name)

    def contains(self, tip: str, sha: str) -> bool:
        return self.objects.contains(tip, sha)

    def review(self) -> View:
        """Return the review queue, in which held notes are live and rejected ones idle."""
        db, sha = self.cache.connect(), self.refs.read(REVIEW)
        return self._view(db, REVIEW, sha) if sha else View(db, "")

    def resolve(self, name: str) -> str:
        """Return the commit that a name stands for."""
        view, name = self.view(), self.current(name)
        sha = name if view.has_commit(name) else self.objects.resolve(name)
        if sha is None:
            raise Missing("The store has no such commit. Run 'hardwon log' to see its history.")
        return sha

    @contextmanager
    def writing(self, seconds: float = LOCK_SECONDS) -> Iterator["Writer"]:
        """Hold the store's lock, with any interrupted write finished. It does not nest."""
        if not os.access(self.private, os.W_OK):
            raise StoreError(f"{self.root} is read-only. Change it where it can be written to.")
        writer = self._writer
        with locked(self.private / "lock", seconds), self._holding_runs:
            self._holding_runs.enter_context(locked(self._runs_lock, seconds))
            refuse_links_in_git(self.root)
            writer.recover()
            if self.purging.exists():
                self.finish_purge()
            yield writer

    def finish_purge(self) -> list[Path]:
        """Finish the pending purge, inside `writing`. Return the folders that it left unclean."""
        from hardwon.store.erasure.cleanup import finish_purge

        try:
            return finish_purge(self.purging, self.objects, self.cache, is_worker=self.is_worker)
        finally:
            self.reload()

    def mark_agreed(self, sha: str) -> None:
        write_file(self.agreed, sha.encode(), durable=False)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Let runs be proposed inside `writing`, since the remote may take a minute to answer."""
        self._holding_runs.close()
        try:
            yield
        finally:
            self._holding_runs.enter_context(locked(self._runs_lock))

    @contextmanager
    def proposing(self) -> Iterator[None]:
        """Hold the part of the store's lock that it takes to add a run's branch."""
        with locked(self._runs_lock):
            if not self.purging.exists():
                refuse_links_in_git(self.root)
                self.refs.release_all(RUNS)
                yield
                return
        with self.writing():
            yield

    def warm(self) -> None:
        """Update the cache after a write, so that readers need not load git. It may fail."""
        try:
            with detecting_damage():
                self.view()
        except CacheDamaged:
            self.cache.delete()
        except sqlite3.Error:
            pass  # It is busy or the disk is full, and the next reader tries again.

    def recover(self) -> None:
        """Finish a dead writer's work now, so that what is read next is whole."""
        if (self.private / "intent").exists():
            # A live writer holds the lock, and a person's unfinished merge blocks the next write.
            with suppress(Contended, Blocked), self.writing(0):
                pass

    def reload(self) -> None:
        """Reopen the repository. libgit2 reads where a shallow history ends only when it opens."""
        for name in ("objects", "_writer"):
            self.__dict__.pop(name, None)

    def tidy(self) -> None:
        """Pack loose objects once there are a few thousand."""
        sample = self.root / ".git" / "objects" / "17"
        if sample.is_dir() and len(os.listdir(sample)) > _LOOSE_PER_FOLDER:
            from hardwon.git.command import git

            # Under the lock, since git removes the folders that a writer is about to use.
            with self.writing():
                git(
                    self.root, "repack", "-d", "-l", "-q", "--geometric=2", seconds=LOCK_SECONDS / 2
                )

    @cached_property
    def _writer(self) -> "Writer":
        from hardwon.store.writer import Writer

        objects = self.objects
        attributes = self.root / ".git" / "info" / "attributes"
        present = attributes.read_bytes() if attributes.exists() else b""
        if _ATTRIBUTES not in present:
            attributes.parent.mkdir(exist_ok=True)
            write_file(attributes, present + b"\n" + _ATTRIBUTES)
        return Writer(self.root, self.refs, objects, checked_out=not self.is_worker)

    def _view(self, db: sqlite3.Connection, ref: str, sha: str) -> View:
        if (view := View.load(db, ref, sha)) is None:
            with transaction(db):
                self._add_snapshot(db, ref, sha)
                view = View.load(db, ref, sha)
        assert view is not None
        return view

    def _add_snapshot(self, db: sqlite3.Connection, ref: str, sha: str) -> None:
        from hardwon.store.indexing import add_snapshot

        add_snapshot(db, self.objects, ref, sha)


class HasRepository(Protocol):
    @property
    def repo(self) -> Repository: ...


_Owner = TypeVar("_Owner", bound=HasRepository)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def resilient(
    method: Callable[Concatenate[_Owner, _Arguments], _Result],
) -> Callable[Concatenate[_Owner, _Arguments], _Result]:
    """Wrap a public method: rebuild a damaged cache and retry, and report disk errors clearly."""

    @wraps(method)
    def call(owner: _Owner, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            for _ in range(_TRIES):
                try:
                    with detecting_damage():
                        return method(owner, *args, **kwargs)
                except CacheDamaged:
                    # The error does not say whose cache it was.
                    for repo in (owner.repo, *owner.repo.companions.values()):
                        repo.cache.delete()
                    break
                except sqlite3.Error as error:
                    if not was_deleted(error):
                        raise
            return method(owner, *args, **kwargs)
        except UnicodeEncodeError:
            raise Invalid("That text is not valid Unicode. Pass it as UTF-8.") from None
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"Could not read or write a file: {error}.") from error

    return call
