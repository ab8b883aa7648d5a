"""Finish a purge once `main` has moved: the other refs, the caches, runs' folders and old objects.

All that is left to do is first saved in a file. Each step can be repeated, so the next writer
finishes a purge that crashed.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import filterfalse
from pathlib import Path
from typing import Any

from hardwon.errors import Contended, warn
from hardwon.files import decode, encode, locked, write_file
from hardwon.git.objects import Objects
from hardwon.git.refs import MAIN, Refs
from hardwon.git.sweep import sweep
from hardwon.notes.layout import COPY_FOLDER, COPY_LOCK, COPY_MARK, PIN, RUN_LOCK, SHARED_PINS
from hardwon.store.cache import Cache, VectorFile
from hardwon.store.erasure.records import PurgeRecord, PurgeRecords
from hardwon.store.erasure.terms import TEXT, Eraser, Terms, terms_of
from hardwon.store.locate import journals_folder
from hardwon.store.places import places, tidy_places
from hardwon.store.remote import Leases
from hardwon.store.writer import Move

# A run that holds its lock for longer is proposing: it waits for the store's, and writes no more.
_LOCK_WAIT_SECONDS = 0.5

Edit = tuple[Path, Path, bytes | None]
"""A file, its new name, and its new content or None."""


def save_cleanup(
    path: Path,
    main: Move,
    others: Sequence[Move],
    records: Sequence[PurgeRecord],
    folders: Iterable[Path],
    *,
    thorough: bool,
) -> None:
    """Save the work for `finish_purge`. The last record has all the terms.

    Unless `thorough`, the text is known to be in no cache and no folder.
    """
    work = {
        "main": main.new,
        "moves": others,
        "epochs": [(record.name, record.data.decode("latin-1")) for record in records],
        "folders": [str(folder.absolute()) for folder in folders],
        "thorough": thorough,
    }
    write_file(path, json.dumps(work).encode())


def finish_purge(path: Path, objects: Objects, cache: Cache, *, is_worker: bool) -> list[Path]:
    """Do the saved work, under the store's lock. Return the folders that could not be cleaned."""
    private, refs = path.parent, Refs(objects.root / ".git")
    work = json.loads(path.read_bytes())
    if not ((head := refs.read(MAIN)) and objects.contains(head, work["main"])):
        warn("A purge was cut short before it took effect. Run 'hardwon purge' again.")
        path.unlink()
        return []
    purges = PurgeRecords(private, objects)
    records = [PurgeRecord(name, data.encode("latin-1")) for name, data in work["epochs"]]
    for record in records:
        purges.mark_applied(record)
    moves = [Move(*move) for move in work["moves"]]
    if not is_worker:
        Leases(private).add(moves)
    for move in moves:
        if refs.read(move.ref) == move.old:
            refs.move(*move)
    failed = []
    if work["thorough"]:
        _drop_caches(cache, private)
        failed = _clean_folders(private, Eraser(Terms(), terms_of(records[-1])), work["folders"])
    sweep(objects.root)
    if work["thorough"]:
        _drop_caches(cache, private)  # A reader may have indexed an old commit meanwhile.
    purges.mark_checked(work["main"])
    path.unlink()
    return failed


def _drop_caches(cache: Cache, private: Path) -> None:
    cache.delete()
    VectorFile(private).delete()


def _clean_folders(private: Path, eraser: Eraser, given: Sequence[str]) -> list[Path]:
    failed = []
    for folder in find_folders(private, [*places(private), *map(Path, given)]):
        try:
            clean_folder(eraser, folder)
        except OSError as error:
            if os.path.exists(folder):
                failed.append(folder)
                warn(f"Could not clean {eraser.text(str(folder))}: {error.strerror}. Delete it.")
    _clean_notices(eraser, private)
    tidy_places(private, lambda place: not eraser.hits(str(place)))
    return failed


def find_folders(private: Path, others: Iterable[Path]) -> Iterator[Path]:
    """Yield the runs' folders, then the copies of notes: a seed makes them in that order."""
    # The private rules of runs that have ended are kept as one more run's folder.
    places = dict.fromkeys([private / "runs", private / "rules", *others])
    runs = (sorted(p.glob("*/")) if p.match("hardwon/runs") else [p] for p in places)
    # Only a folder that a seed made has such a lock.
    locks = [folder / RUN_LOCK for folders in runs for folder in folders]
    found = [lock.parent for lock in locks if os.path.isfile(lock)]
    found += filter(_is_copy, (place / COPY_FOLDER for place in places))
    yield from (folder for folder in found if not folder.is_symlink())
    if os.path.isdir(journals_folder()):
        yield journals_folder()


def edits(eraser: Eraser, folder: Path) -> Iterator[Edit]:
    """Yield the changes that take the text out of a folder's pins, journals and notes."""
    erase = eraser.file if _is_copy(folder) else _run_file(eraser)
    # These may be of another store's jobs, in which a purged note's name means something else.
    foreign = folder == journals_folder()
    # It follows no link, since an agent may have left one that leads anywhere.
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if path.is_symlink() or not path.is_file():
                continue
            with suppress(FileNotFoundError):
                name, data = path.relative_to(folder).as_posix(), path.read_bytes()
                if foreign and not eraser.hits(decode(data), [TEXT]):
                    continue
                edit = path, folder / eraser.path(name), erase(name, data)
                if edit != (path, path, data):
                    yield edit


def clean_folder(eraser: Eraser, folder: Path) -> None:
    with ExitStack() as held:
        with suppress(Contended):
            lock = COPY_LOCK if _is_copy(folder) else RUN_LOCK
            held.enter_context(locked(folder / lock, _LOCK_WAIT_SECONDS))
        for old, new, data in list(edits(eraser, folder)):
            if data is not None:
                new.parent.mkdir(parents=True, exist_ok=True)
                _replace(old, new, data)
            if data is None or new != old:
                old.unlink(missing_ok=True)
                with suppress(OSError):
                    os.removedirs(old.parent)
        if folder.match("hardwon/runs/*") and (name := eraser.text(folder.name)) != folder.name:
            folder.rename(folder.with_name(name))


def _clean_notices(eraser: Eraser, private: Path) -> None:
    """Clean the small files in which hooks keep the ids of notes."""
    for path in private.glob("*.json"):
        with locked(path.with_suffix(".lock")):
            if (new := eraser.file(path.name, old := path.read_bytes())) and new != old:
                write_file(path, new, mode=0o600)


def _is_copy(folder: Path) -> bool:
    """Recognise a copy of the notes by its lock or its mark: an agent may have deleted one."""
    if folder.name != COPY_FOLDER:
        return False
    ignore = folder / ".gitignore"
    with suppress(OSError):
        if ignore.is_file() and ignore.read_bytes().startswith(COPY_MARK):
            return True
    return os.path.isfile(folder / COPY_LOCK)


def _replace(old: Path, new: Path, data: bytes) -> None:
    """Replace a file, keeping its permissions and its age, by which journals expire."""
    with suppress(FileNotFoundError):
        was = old.stat()
        write_file(new, data, mode=was.st_mode & 0o777)
        os.utime(new, ns=(was.st_atime_ns, was.st_mtime_ns))


def _run_file(eraser: Eraser) -> Callable[[str, bytes], bytes | None]:
    def erase(name: str, data: bytes) -> bytes | None:
        if name == SHARED_PINS:
            return _shared_pins(eraser, data)
        if name == PIN or name.endswith(".jsonl"):
            return b"\n".join(_line(eraser, line) for line in data.split(b"\n"))
        return None if name.startswith(".pending-") else eraser.file(f".{name}", data)

    return erase


def _shared_pins(eraser: Eraser, data: bytes) -> bytes:
    """Clean a run's list of shared stores. Where a store still is must stay true."""
    try:
        pins = json.loads(data)
        erased = [
            [eraser.text(name), root if os.path.isdir(root) else eraser.text(root), sha]
            for name, root, sha in pins
        ]
    except (ValueError, TypeError):
        return encode(eraser.text(decode(data)))
    return data if erased == pins else json.dumps(erased).encode()


def _section(eraser: Eraser, section: str) -> str:
    """Drop a section's lines about purged notes. A shared note's link starts with its store."""

    def is_gone(line: str) -> bool:
        own = re.sub(r"\]\((?!notes/)[\w-]+/", "](", line, count=1)
        return own != line and not eraser.index(own).strip()

    return eraser.index("".join(filterfalse(is_gone, section.splitlines(keepends=True))))


def _line(eraser: Eraser, line: bytes) -> bytes:
    try:
        entry: Any = json.loads(line)
    except (ValueError, RecursionError):
        return encode(eraser.text(decode(line)))
    match entry:
        case ["candidate", {"text": str(text)}] if eraser.is_gone_text(text):
            return b""
        case {"section": str(section)}:
            erased = eraser.value({**entry, "section": _section(eraser, section)})
            # Where the personal store is must stay true, whatever its path holds.
            erased["personal"] = entry.get("personal", [])
        case _:
            erased = eraser.value(entry)
    return line if erased == entry else json.dumps(erased).encode()
