"""What a purge costs at its worst: the note is the store's first, so every commit is rewritten.

    python benchmarks/purge.py [--notes 5000] [--runs 10000]

The history is that of history.py. The old clone has a commit and a held note of its own. Each
command is a whole process, and the remote is a local one, whose work counts too.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import corpus
from history import build
from whole import command

from hardwon import Store
from hardwon.files import locked


def git(folder: Path, *arguments: object) -> None:
    subprocess.run(["git", "-C", folder, *map(str, arguments)], check=True)


def wait_for_lock(store: Store) -> float:
    time.sleep(0.05)
    started = time.perf_counter()
    with locked(store.repo.private / "lock"):
        return time.perf_counter() - started


def measure(folder: Path, notes: int, runs: int) -> None:
    store = build(folder / "store", notes, runs)
    git(store.path, "clone", "-q", "--bare", ".", folder / "remote.git")
    git(store.path, "remote", "add", "origin", folder / "remote.git")
    store.sync()
    old = Store.open(shutil.copytree(store.path, folder / "old"), semantic=False)
    first = next(note for note in store.notes() if note.text == corpus.notes(1)[0])
    run = old.start_run("own")
    run.learn("lesson", "Quote every path.")
    run.propose()
    git(old.path, "remote", "set-url", "origin", folder / "away")
    old.curate()
    git(old.path, "remote", "set-url", "origin", folder / "remote.git")

    purge = ("purge", first.slug, "--store", store.path)
    print(f"| {notes:,} notes, {runs:,} runs | CPU, s | Elapsed, s | Peak, MB |")
    print("| --- | --- | --- | --- |")
    print(f"| `purge --preview` | {command(*purge, '--preview')} |", flush=True)
    with ThreadPoolExecutor() as pool:
        purging, longest = pool.submit(command, *purge, "--yes"), 0.0
        while not purging.done():
            longest = max(longest, wait_for_lock(store))
    print(f"| `purge --yes`: preview, rewrite, push and a new cache | {purging.result()} |")
    print(f"| The longest that it kept the writers' lock | | {longest:.1f} | |", flush=True)
    print(f"| An old clone's `sync` | {command('sync', '--yes', '--store', old.path)} |")
    old = Store.open(old.path, semantic=False)
    assert len(old.notes()) == notes - 1
    assert first.slug not in old.read("MEMORY.md", at=run.sha)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=int, default=5000)
    parser.add_argument("--runs", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch), options.notes, options.runs)
