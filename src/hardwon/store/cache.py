"""Open the SQLite files that hold what is derived from git. Deleting them loses nothing.

`indexing` and `ledger_writer` write the cache. `view`, `queries` and `ledger` read it.
"""

import json
import os
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Literal, TypeVar
from weakref import WeakSet

from hardwon.errors import Missing
from hardwon.files import LOCK_SECONDS, file_system, locked, refuse_links

# Raise this with any change to the schema, the note reader or the guard's verdicts.
VERSION = 20

MAY_NAME_A_FILE = "(text GLOB '*.[a-zA-Z]*' OR description GLOB '*.[a-zA-Z]*')"

_SCHEMA = f"""
CREATE TABLE meta(key TEXT PRIMARY KEY, value) WITHOUT ROWID;

-- One row for each version of a note, workflow file or review entry. Rows are only ever added.
CREATE TABLE docs(
    id INTEGER PRIMARY KEY, path, blob, note_id TEXT, slug, status, kind, type, digest, line,
    line_sum, data_sum, name, description, superseded_by, origin, text, data, scope, pinned, stop,
    branch
);
CREATE UNIQUE INDEX docs_path ON docs(path, blob);
CREATE INDEX docs_note ON docs(note_id);
CREATE INDEX docs_slug ON docs(slug COLLATE NOCASE);
CREATE INDEX docs_successor ON docs(superseded_by) WHERE superseded_by IS NOT NULL;
CREATE INDEX docs_digest ON docs(digest);
CREATE INDEX docs_marked ON docs(pinned, stop) WHERE pinned OR stop;
CREATE INDEX docs_branch ON docs(status) WHERE branch IS NOT NULL;
CREATE INDEX docs_naming_files ON docs(id) WHERE {MAY_NAME_A_FILE};

-- Each trigger of a note under each of its keys. One that is not `stated` is named in its text.
CREATE TABLE triggers(
    key TEXT, kind, trigger, doc INTEGER, stated, PRIMARY KEY(key, kind, trigger, doc)
) WITHOUT ROWID;

-- Digests of the description, name and index lines that are outdated for a note with this text.
CREATE TABLE outdated(path, digest, words);
CREATE INDEX outdated_path ON outdated(path, digest);

-- A commit as a mask over docs, with what a seed needs beside the notes.
CREATE TABLE snapshots(n INTEGER PRIMARY KEY, ref, sha, listing, checksum, config, mask);
CREATE UNIQUE INDEX snapshots_sha ON snapshots(sha, ref);
CREATE TABLE listings(
    id INTEGER PRIMARY KEY AUTOINCREMENT, names_shard, checksum, data_sum, body, data
);

-- The history of main.
CREATE TABLE commits(sha TEXT PRIMARY KEY, depth) WITHOUT ROWID;
CREATE TABLE runs(n INTEGER PRIMARY KEY, run TEXT UNIQUE, sha, time, seed, outcome, undone, job);
CREATE INDEX runs_outcome ON runs(outcome);
CREATE TABLE events(n INTEGER PRIMARY KEY, sha, time, run, verb, subject, detail);
CREATE INDEX events_run ON events(run);
CREATE INDEX events_subject ON events(subject, verb, time);
CREATE INDEX events_relearned ON events(subject) WHERE verb = 'relearned';
CREATE INDEX events_restored ON events(subject, detail) WHERE verb = 'restored';
CREATE INDEX events_doubted ON events(subject) WHERE verb = 'doubted';
CREATE TABLE ranks(
    note TEXT PRIMARY KEY, counted DEFAULT 0, carried DEFAULT 0, born DEFAULT 0, kind
) WITHOUT ROWID;
CREATE INDEX ranks_uses ON ranks(counted + carried DESC, born);
CREATE INDEX ranks_born ON ranks(born);
CREATE INDEX ranks_corrections ON ranks(born) WHERE kind = 'correction';
CREATE TABLE removed(doc INTEGER PRIMARY KEY);
-- Which runs were given a note. As a full-text index it takes about a byte for each pair.
CREATE VIRTUAL TABLE given_to USING fts5(
    notes, content='', detail=none, columnsize=0, tokenize="ascii tokenchars '-_.:'"
);
CREATE TABLE taught(run INTEGER, note TEXT, PRIMARY KEY(run, note)) WITHOUT ROWID;

-- Running counts: by note, by note under test, by hour and by judge.
CREATE TABLE tallies(
    note TEXT PRIMARY KEY, given DEFAULT 0, given_success DEFAULT 0, given_failure DEFAULT 0,
    used DEFAULT 0, used_success DEFAULT 0, used_failure DEFAULT 0
) WITHOUT ROWID;
CREATE TABLE trials(
    note TEXT, share, given_success DEFAULT 0, given_failure DEFAULT 0,
    held_success DEFAULT 0, held_failure DEFAULT 0, PRIMARY KEY(note, share)
) WITHOUT ROWID;
-- The last run before a note's test restarted, and how many of its tests have ended.
CREATE TABLE restarts(note TEXT PRIMARY KEY, run, ended) WITHOUT ROWID;
CREATE TABLE totals(
    hour INTEGER PRIMARY KEY, runs DEFAULT 0, served DEFAULT 0,
    success DEFAULT 0, failure DEFAULT 0, cancelled DEFAULT 0, abandoned DEFAULT 0,
    accepted DEFAULT 0, held DEFAULT 0, refused DEFAULT 0, rejected DEFAULT 0,
    superseded DEFAULT 0, suspended DEFAULT 0, relearned DEFAULT 0
);
CREATE TABLE judges(
    judge TEXT PRIMARY KEY, runs, calls, sent_bytes, input_tokens, output_tokens
) WITHOUT ROWID;

CREATE TABLE answers(question BLOB PRIMARY KEY, probability) WITHOUT ROWID;
"""

WORD_SCHEMA = """
CREATE TABLE words(stem TEXT UNIQUE, entries BLOB);
CREATE VIRTUAL TABLE stemmer USING fts3tokenize(porter);
-- A cache that is built again numbers its rows anew. This tells one build from the next.
CREATE TABLE numbering AS SELECT randomblob(16) AS token;
"""

Connection = sqlite3.Connection
"""Code outside `store/` may pass one on to a named query, but runs no SQL on it."""

# How damage shows: to SQLite, or in the text and the JSON that it hands back.
_DAMAGE_SIGNS = (sqlite3.Error, UnicodeDecodeError, json.JSONDecodeError)
_NOT_DAMAGE = (
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR),
    *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_NOMEM),
)

# The first with iif(), and with room for more than 999 values in a statement.
OLDEST = (3, 32)
FULL_SYNC = "PRAGMA fullfsync = ON"
"""On macOS, a flush otherwise stops at the drive's own cache. Elsewhere this does nothing."""

# File systems that several machines mount at once, or that a virtual machine shares with its host.
_NETWORK_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "afs", "afp", "webdav", "ceph", "lustre", "gpfs", "beegfs", "gfs"),
    *("ocfs", "panfs", "weka", "9p", "drvfs", "virtiofs", "vboxsf", "prl_fs", "fakeowner"),
    *("fuse", "macfuse", "osxfuse"),
)

# Raise the number with any change to the model, to `semantic.passages` or to a vector's packing.
_VECTOR_FILE = "vectors-2.sqlite"
# Apart, so that loading every note's whole vector does not page through the tokens' vectors.
_VECTOR_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS whole(key BLOB PRIMARY KEY, data BLOB);
CREATE TABLE IF NOT EXISTS tokens(key BLOB PRIMARY KEY, data BLOB);
COMMIT;
"""

_T = TypeVar("_T")


class CacheDamaged(sqlite3.DatabaseError):
    """The cache's file is damaged. `repository.resilient` rebuilds it and tries again.

    It is no HardwonError, so that no handler on the way there takes it for a failure to report.
    """


class _Connection(sqlite3.Connection):
    """Closes when the last thing that uses it goes."""

    identity: tuple[int, int]

    def __del__(self) -> None:
        with suppress(sqlite3.Error):
            self.close()


class _Opened(threading.local):
    def __init__(self) -> None:
        self.connections: WeakSet[_Connection] = WeakSet()


_OPENED = _Opened()


def release_memory() -> None:
    """Free the pages that this thread's connections hold, which may be 32 MB for each."""
    for db in list(_OPENED.connections):
        with suppress(sqlite3.Error):
            db.execute("PRAGMA shrink_memory")


class Cache:
    """The cache of one store. Each thread gets its own connection."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / f"cache-{VERSION}.sqlite"
        self._local = threading.local()
        self._may_copy = True

    def connect(self) -> sqlite3.Connection:
        """Return this thread's connection, reopened after a fork or once the file was deleted."""
        db: _Connection | None = getattr(self._local, "db", None)
        if db is None or db.identity != self._identity():
            # The old one is closed first: closing a file drops all of a process's locks on it.
            self._local.db = db = None
            self._local.db = db = self._open()
            _OPENED.connections.add(db)
        return db

    def delete(self) -> None:
        if not os.access(self._folder, os.W_OK):
            self._may_copy, self._local = False, threading.local()
            return
        with locked(self._folder / "cache.lock"):
            self._unlink()

    def has_answers(self) -> bool:
        return bool(self.connect().execute("SELECT 1 FROM answers").fetchone())

    def answer(self, question: bytes) -> float | None:
        """Return the judge's saved answer to the question with this digest."""
        query = "SELECT probability FROM answers WHERE question = ?"
        row = self.connect().execute(query, (question,)).fetchone()
        return row[0] if row else None

    def save_answers(self, answers: Mapping[bytes, float]) -> None:
        """Save the judge's answers if the cache can take them. They can be asked for again."""
        with suppress(*_DAMAGE_SIGNS):
            self._write("INSERT OR REPLACE INTO answers VALUES (?, ?)", list(answers.items()))

    def drop_answers(self, questions: Iterable[bytes]) -> None:
        self._write("DELETE FROM answers WHERE question = ?", [(each,) for each in questions])

    def _write(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            with transaction(db := self.connect()):
                db.executemany(statement, rows)

    def _identity(self) -> tuple[int, int]:
        try:
            return os.getpid(), os.stat(self._path).st_ino
        except FileNotFoundError:
            return 0, 0

    def _unlink(self) -> None:
        for path in self._folder.glob("cache-*.sqlite*"):
            path.unlink(missing_ok=True)

    def _open(self) -> _Connection:
        require_sqlite()
        refuse_links(self._folder, self._path.name)
        if not os.access(self._folder, os.W_OK):
            return self._open_in_memory()
        with locked(self._folder / "cache.lock"):
            if not self._path.exists():
                self._create()
            db = _Connection(
                self._path, LOCK_SECONDS, isolation_level=None, check_same_thread=False
            )
            # Never back to WAL: this machine may be the one that serves the folder to others.
            if journal_mode(self._folder) != "WAL":
                with suppress(sqlite3.OperationalError):  # In use: a later opening does it.
                    db.execute("PRAGMA journal_mode = DELETE")
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute(FULL_SYNC)
            # Up to 32 MB: with the usual 2, a large first read writes most pages many times over.
            db.execute("PRAGMA cache_size = -32000")
            # Or a statement that changes many rows would make a file, to be able to undo itself.
            db.execute("PRAGMA temp_store = MEMORY")
            db.identity = self._identity()
        return db

    def _open_in_memory(self) -> _Connection:
        """Give a read-only store a cache in memory, copied from its own if it has one."""
        db = _Connection(":memory:", isolation_level=None, check_same_thread=False)
        db.identity = self._identity()
        if self._may_copy and self._copy_into(db):
            db.execute("UPDATE numbering SET token = randomblob(16)")  # Its rows now diverge.
        else:
            db = _Connection(":memory:", isolation_level=None, check_same_thread=False)
            db.identity = self._identity()
            _make_tables(db)
        return db

    def _copy_into(self, db: sqlite3.Connection) -> bool:
        # A file in WAL mode has a log only while it is in use, and a reader here cannot make one.
        in_use = any(self._folder.glob(f"{self._path.name}-*"))
        address = f"{self._path.absolute().as_uri()}?{'mode=ro' if in_use else 'immutable=1'}"
        with suppress(OSError, sqlite3.Error):
            before = self._path.stat().st_mtime_ns
            with closing(sqlite3.connect(address, uri=True)) as source:
                source.backup(db)
            return in_use or self._path.stat().st_mtime_ns == before
        return False

    def _create(self) -> None:
        # Built under another name, so that no one ever opens half a schema.
        self._unlink()
        staged = self._path.with_suffix(".sqlite-new")
        db = sqlite3.connect(staged, isolation_level=None)
        try:
            _make_tables(db)
            db.execute(f"PRAGMA journal_mode = {journal_mode(self._folder)}")
        finally:
            db.close()
        staged.replace(self._path)


class VectorFile:
    """The notes' embeddings. They are keyed by text, so they outlive a rebuild of the cache.

    Each call opens the file anew, so threads, forks and a purge need no care.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, table: Literal["whole", "tokens"], keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Return the vectors that are intact. SQLite does not notice damage inside a value."""
        query = f"SELECT key, data FROM {table} WHERE key IN ({','.join('?' * len(keys))})"
        rows = self._use(lambda db: db.execute(query, keys).fetchall())
        return {
            key: data[4:]
            for key, data in rows
            if isinstance(data, bytes) and data[:4] == _vector_checksum(key, data[4:])
        }

    def write(self, rows: Sequence[tuple[bytes, bytes, bytes]]) -> None:
        """Save rows of (key, whole, tokens)."""

        def insert(db: sqlite3.Connection) -> None:
            db.execute("PRAGMA synchronous = OFF")
            with db:
                for key, *values in rows:
                    for table, data in zip(("whole", "tokens"), values, strict=True):
                        row = key, _vector_checksum(key, data) + data
                        db.execute(f"REPLACE INTO {table} VALUES (?, ?)", row)

        self._use(insert)

    def delete(self) -> None:
        for path in self._folder.glob("vectors-*"):
            path.unlink(missing_ok=True)

    def _use(self, work: Callable[[sqlite3.Connection], _T], *, again: bool = True) -> _T:
        refuse_links(self._folder, _VECTOR_FILE)
        path = self._folder / _VECTOR_FILE
        try:
            with (
                detecting_damage(),
                closing(sqlite3.connect(path, isolation_level="IMMEDIATE")) as db,
            ):
                if not db.execute("PRAGMA schema_version").fetchone()[0]:
                    db.executescript(_VECTOR_SCHEMA)
                return work(db)
        except sqlite3.Error as error:
            if again and isinstance(error, CacheDamaged):
                self.delete()
                return self._use(work, again=False)
            raise Missing(f"{path} cannot be used ({error}).") from error


def _vector_checksum(key: bytes, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(key)).to_bytes(4)


def _make_tables(db: sqlite3.Connection) -> None:
    try:
        db.executescript(
            f"PRAGMA synchronous = OFF; {_SCHEMA}{WORD_SCHEMA} SELECT * FROM json_each('[]');"
        )
    except sqlite3.OperationalError as error:
        if str(error).startswith("no such"):
            raise _unusable(f"was built without FTS3, FTS5 or JSON ({error})") from None
        raise


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def was_deleted(error: Exception) -> bool:
    """Whether another process deleted the file under a write, which only WAL lets pass."""
    gone = (sqlite3.SQLITE_READONLY_DBMOVED, sqlite3.SQLITE_IOERR_DELETE_NOENT)
    return getattr(error, "sqlite_errorcode", 0) in gone


@contextmanager
def detecting_damage() -> Iterator[None]:
    """Raise `CacheDamaged` for any error that shows a bad file, and not a busy or full one."""
    try:
        yield
    except _DAMAGE_SIGNS as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _NOT_DAMAGE:
            raise
        raise CacheDamaged(str(error)) from error


def require_sqlite() -> None:
    """Raise unless Python's SQLite can hold the cache."""
    if sqlite3.sqlite_version_info < OLDEST:
        raise _unusable(f"is older than {OLDEST[0]}.{OLDEST[1]}")


def driver_with_returning() -> ModuleType:
    """Return a driver whose SQLite has RETURNING, which the server's queues use."""
    if sqlite3.sqlite_version_info >= (3, 35):
        return sqlite3.dbapi2
    try:
        return import_module("pysqlite3.dbapi2")
    except ImportError:
        raise _unusable("is older than the 3.35 that a server without --database needs") from None


def _unusable(problem: str) -> Missing:
    return Missing(
        f"This Python's SQLite, {sqlite3.sqlite_version}, {problem}. Install hardwon in a Python "
        "that brings its own, such as one from 'uv python install' or conda."
    )


def journal_mode(folder: Path) -> str:
    """Choose WAL, except on a network file system: WAL needs memory that all users share."""
    return "DELETE" if file_system(folder).startswith(_NETWORK_FILE_SYSTEMS) else "WAL"
