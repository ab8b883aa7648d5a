"""List the folders outside a store that hold copies of its text, so that a purge finds them."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from hardwon.files import locked, make_folder, sync, write_file

_LIST, _LOCK = "places.jsonl", "places.lock"
_LAYERS = "personal-stores"
# Each time the list grows by this much, the folders that are gone are dropped from it.
_TIDY_BYTES = 256 * 1024


def remember_places(private: Path, folders: Iterable[Path]) -> None:
    """Record the folders that the list lacks, durably: a copy may outlive a power cut."""
    wanted = [_render([folder]) for folder in folders]
    listed = _read(private) if wanted else b""
    if not (lines := b"".join(line for line in wanted if line not in listed)):
        return
    make_folder(private)
    with locked(private / _LOCK), (private / _LIST).open("ab") as file:
        before = file.tell()
        file.write(lines)
    sync(*([] if before else [private]), private / _LIST)
    if before // _TIDY_BYTES != (before + len(lines)) // _TIDY_BYTES:
        tidy_places(private, lambda _: True)


def places(private: Path) -> list[Path]:
    found = set()
    for line in set(_read(private).replace(b"\0", b"\n").split(b"\n")):
        with suppress(ValueError):  # Blank, or cut short by a crash.
            found.add(Path(json.loads(line)))
    return sorted(filter(os.path.isdir, found))


def remember_layers(private: Path, roots: Iterable[Path]) -> None:
    """Record the further stores that a run is about to use, such as a personal one."""
    remember_places(private / _LAYERS, roots)


def _read(private: Path) -> bytes:
    with suppress(FileNotFoundError), open(f"{private}/{_LIST}", "rb", buffering=0) as file:
        return file.read()
    return b""


def layer_stores(private: Path) -> list[Path]:
    return places(private / _LAYERS)


def tidy_places(private: Path, keeps: Callable[[Path], bool]) -> None:
    with locked(private / _LOCK):
        write_file(private / _LIST, _render(filter(keeps, places(private))))


def _render(folders: Iterable[Path]) -> bytes:
    return "".join(f"\n{json.dumps(os.path.abspath(folder))}" for folder in folders).encode()
