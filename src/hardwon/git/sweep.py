"""Delete unreachable objects, reflogs and everything else in which git keeps old history."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from hardwon.errors import StoreError
from hardwon.files import locked, sync, write_file
from hardwon.git.command import git
from hardwon.git.objects import Objects, open_index
from hardwon.git.refs import Refs

_SECONDS = 3600.0
# These hold old messages, file names and ids, and git works without them.
_LEFTOVERS = (
    *("ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE", "REBASE_HEAD", "*_EDITMSG*", "*_MSG", "gitk.cache"),
    *("rr-cache", "lost-found", "filter-repo", "info/refs", "hardwon/index*", "hardwon/.pending-*"),
    *("objects/info/commit-graph*", "objects/info/packs", "objects/pack/multi-pack-index*"),
    *("fast_import_crash_*", "sharedindex.*"),
)


def sweep(root: Path) -> None:
    """Keep only what the refs lead to. Call under the writer's lock. It is safe to repeat."""
    folder = root / ".git"
    logs = (log for log in folder.glob("logs/**/*") if log.is_file())
    # A stash is work, and lives in its log.
    for path in [log for log in logs if log != folder / "logs/refs/stash"]:
        path.unlink()
    # The folders that a renamed branch leaves behind bear its name.
    for path in sorted([*folder.glob("logs/*/**/"), *folder.glob("refs/*/*/**/")], reverse=True):
        with suppress(OSError):
            path.rmdir()
    if (folder / "index").exists():
        _rebuild_index(root, folder / "index")
    for path in [path for pattern in _LEFTOVERS for path in folder.glob(pattern)]:
        _remove(path)
    # A deleted ref or an old index must not come back after a power cut, with its objects gone.
    sync(*folder.glob("refs/**/"), folder)
    with locked(folder / "hardwon" / "fetch.lock"):
        _repack(root, folder / "objects")
    if (shallow := folder / "shallow").exists():
        objects = Objects(root)
        if ends := [f"{end}\n" for end in shallow.read_text().split() if objects.resolve(end)]:
            write_file(shallow, "".join(ends).encode())
        else:
            shallow.unlink()


def _rebuild_index(root: Path, index: Path) -> None:
    """Rewrite the index, which remembers resolved conflicts and the names of deleted folders."""
    # Git works on a hard link to it, so that a kill leaves only locks that are provably ours.
    ours = index.parent / "hardwon" / f"index-{os.urandom(8).hex()}"
    with Refs(index.parent).locking("index"):
        os.link(index, ours)
        open_index(root, ours)  # One that is split must be whole before its other half goes.
        forget = ("--clear-resolve-undo", "--no-untracked-cache", "--force-write-index")
        for command in (["update-index", *forget], ["write-tree"]):
            git(root, *command, seconds=_SECONDS, index=ours)
        sync(ours)
        os.replace(ours, index)


def _repack(root: Path, objects: Path) -> None:
    # Git only writes, and this process deletes. A `git prune` would outlive a killed purge, and
    # with the lock gone could delete what the next writer has just written.
    patterns = ("pack/*.idx", "pack/*", "[0-9a-f][0-9a-f]/*", "tmp_*", "incoming-*")
    old = dict.fromkeys(path for pattern in patterns for path in objects.glob(pattern))
    wanted = ("--all", "--reflog", "--indexed-objects", "--delta-base-offset")
    target = str(objects / "pack" / "pack")
    result = git(root, "pack-objects", "-q", *wanted, target, seconds=_SECONDS)
    if not result.ok:
        raise StoreError(
            f"The purged text is still in {objects}, since git failed: {result.complaint} "
            "Once that is fixed, any command finishes the purge."
        )
    sync(objects / "pack")
    for path in old:
        if path.stem.removeprefix("pack-") not in result.output.split():
            _remove(path)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
