"""Write one git object durably.

pygit2 keeps Python's global lock while it waits for the disk, which would stop every other thread
of a server for as long.
"""

import hashlib
import zlib
from pathlib import Path
from typing import Literal

from hardwon.errors import StoreError
from hardwon.files import sync, write_file

Kind = Literal["blob", "tree", "commit", "tag"]


def blob_id(data: bytes) -> str:
    return _id(_framed("blob", data))


def write_loose(git: Path, kind: Kind, data: bytes) -> str:
    framed = _framed(kind, data)
    id = _id(framed)
    folder = git / "objects" / id[:2]
    # A tree is largely ids, so compressing it takes long and saves little. Packing does it later.
    stored = zlib.compress(framed, 0 if kind == "tree" else 1)
    try:
        if not folder.is_dir():
            folder.mkdir(exist_ok=True)
            sync(folder.parent)
        write_file(folder / id[2:], stored, mode=0o444, via=git / "hardwon")
    except OSError as error:
        raise StoreError(f"Could not write to {git}: {error}") from error
    return id


def _framed(kind: Kind, data: bytes) -> bytes:
    return b"%s %d\0%s" % (kind.encode(), len(data), data)


def _id(framed: bytes) -> str:
    return hashlib.sha1(framed, usedforsecurity=False).hexdigest()
