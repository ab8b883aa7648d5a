"""Move a store over to its rewritten history, so that a crash at any point can be finished.

The order is: record all that is to be done, move `main`, then do the rest. Until `main` has moved
nothing has happened, and from then on each step can be repeated.
"""

import json
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from hardwon.errors import Blocked, HardwonError, warn
from hardwon.files import write_file
from hardwon.store.erasure.epochs import Epoch, keep
from hardwon.store.erasure.eraser import Eraser
from hardwon.store.erasure.folders import clean_folder, clean_notices, find_folders
from hardwon.store.erasure.history import Rewriter
from hardwon.store.erasure.stale import mark_checked
from hardwon.store.erasure.sweep import sweep
from hardwon.store.erasure.terms import Terms
from hardwon.store.places import places, tidy_places
from hardwon.store.refs import MAIN
from hardwon.store.remote import Leases, name_on_remote
from hardwon.store.repository import Repository
from hardwon.store.writer import Move, Writer


def new_name() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(4).hex()}"


def require_alone(repo: Repository) -> None:
    """Raise if work that cannot be rewritten would keep the old history alive."""
    if repo.refs.read("refs/stash"):
        raise Blocked(
            f"A git stash in {repo.root} would keep the purged text. Pop or drop it, and try again."
        )
    if any((repo.root / ".git").glob("worktrees/*")):
        raise Blocked(
            f"Another worktree of {repo.root} would keep the purged text. "
            "Remove it with 'git worktree remove', and try again."
        )


def plan_moves(refs: Mapping[str, str], rewriter: Rewriter) -> list[Move]:
    """For every ref but `main`."""
    moves = []
    for ref, old in refs.items():
        renamed, new = rewriter.eraser.text(ref), rewriter.target(old)
        if renamed != ref and ref != MAIN:
            moves += [Move(renamed, None, new), Move(ref, old, None)]
        elif new != old and ref != MAIN:
            moves.append(Move(ref, old, new))
    return moves


def shared_commits(repo: Repository, refs: Mapping[str, str], rewriter: Rewriter) -> dict[str, str]:
    """The part of the map that other clones may need."""
    shas = repo.objects.walk(sha for ref, sha in refs.items() if ref == MAIN or name_on_remote(ref))
    return {sha: rewriter.commits[sha] for sha in shas if sha in rewriter.commits}


def switch(
    repo: Repository,
    writer: Writer,
    main: Move,
    others: Sequence[Move],
    epochs: Sequence[Epoch],
    folders: Iterable[Path] = (),
    *,
    thorough: bool = True,
) -> list[Path]:
    """The last epoch has all the terms. Returns the folders that could not be cleaned.

    Unless `thorough`, the text is known to be in no cache and no folder.
    """
    record = {
        "main": main.new,
        "moves": others,
        "epochs": [(epoch.name, epoch.data.decode("latin-1")) for epoch in epochs],
        "folders": [str(folder.absolute()) for folder in folders],
        "thorough": thorough,
    }
    # Before the writer's intent, from which alone the next command would move `main` and no more.
    write_file(repo.purging, json.dumps(record).encode())
    try:
        writer.land(main)
    except HardwonError:
        if not (repo.private / "intent").exists():
            repo.purging.unlink()
        raise
    return finish(repo)


def finish(repo: Repository) -> list[Path]:
    """Call under the store's lock."""
    record = json.loads(repo.purging.read_bytes())
    if not repo.contains(repo.head(), record["main"]):
        warn("A purge was cut short before it took effect. Run 'hardwon purge' again.")
        repo.purging.unlink()
        return []
    epochs = [Epoch(name, data.encode("latin-1")) for name, data in record["epochs"]]
    for epoch in epochs:
        keep(repo, epoch)
    moves = [Move(*move) for move in record["moves"]]
    if not repo.is_worker:
        Leases(repo.private).owe(moves)
    for move in moves:
        if repo.refs.read(move.ref) == move.old:
            repo.refs.move(*move)
    failed = []
    if record["thorough"]:
        _drop_caches(repo)
        failed = _clean_folders(repo, Eraser(Terms(), epochs[-1].terms), record["folders"])
    sweep(repo)
    if record["thorough"]:
        _drop_caches(repo)  # A reader may have indexed an old commit meanwhile.
    mark_checked(repo, record["main"])
    repo.purging.unlink()
    return failed


def _drop_caches(repo: Repository) -> None:
    repo.cache.delete()
    for path in repo.private.glob("vectors-*"):
        path.unlink(missing_ok=True)


def _clean_folders(repo: Repository, eraser: Eraser, given: Sequence[str]) -> list[Path]:
    failed = []
    for folder in find_folders(repo.private, [*places(repo.private), *map(Path, given)]):
        try:
            clean_folder(eraser, folder)
        except OSError as error:
            if os.path.exists(folder):
                failed.append(folder)
                warn(f"Could not clean {eraser.text(str(folder))}: {error.strerror}. Delete it.")
    clean_notices(eraser, repo.private)
    tidy_places(repo.private, lambda place: not eraser.hits(str(place)))
    return failed
