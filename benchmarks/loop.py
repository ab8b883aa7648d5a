"""The loop's steps on a grown store with a warm cache: medians of wall and CPU time.

python benchmarks/loop.py [NOTES ...]

Set HARDWON_SEMANTIC=off to time the base install where the `semantic` extra is there too.
"""

import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import corpus
import psutil

from hardwon import Store
from hardwon.notes.index import build_index
from hardwon.notes.layout import INDEX, ROOT_NOTES, learning_id, make_slug, shard_path
from hardwon.notes.note import new_note, render_note

HISTORY = 30
REPEATS = 40
PROJECT = Path(__file__).parents[1]


def approve(question: str, state: dict) -> float:
    return float(question == "general")


def grown_store(path: Path, count: int) -> None:
    """Laid out as runs would have left it: the first 1,000 in the root, the rest in shards."""
    texts, notes = corpus.notes(count, seed=1), []
    for number, text in enumerate(texts[HISTORY:]):
        id = learning_id("earlier", text)
        slug = make_slug(text, id)
        place = f"{slug}.md" if number < ROOT_NOTES else shard_path(slug)
        notes.append(new_note(place, text, id=id, kind="lesson"))
    files = {note.path: render_note(note) for note in notes}
    files[INDEX] = build_index(notes[:ROOT_NOTES])
    store = Store.init(path)
    store._change(lambda draft: (draft.files.update(files), setattr(draft, "subject", "Grow")))
    for number, text in enumerate(texts[:HISTORY]):
        run = store.start_run(f"earlier-{number}")
        run.learn("lesson", text)
        run.learn("used", id=notes[number].id)
        run.propose("success")
        store.curate(approve)
    store.context.searcher.prepare(store.repo.view().db)


def cpu_time() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(step: Callable[[int], object]) -> str:
    walls, cpus = [], []
    for number in range(REPEATS):
        wall, cpu = time.perf_counter(), cpu_time()
        step(number)
        walls.append(time.perf_counter() - wall)
        cpus.append(cpu_time() - cpu)
    return " / ".join(f"{statistics.median(times[1:]) * 1000:.1f}" for times in (walls, cpus))


def measure(path: Path, count: int) -> dict[str, str]:
    store, tasks = Store.open(path), corpus.tasks(4 * REPEATS, seed=2)
    fresh = corpus.notes(count + REPEATS, seed=1)[count:]
    runs = []

    def start(number: int) -> None:
        runs.append(store.start_run(f"run-{number}", task=tasks.pop()))

    def take_in(number: int) -> None:
        runs[number].learn("lesson", fresh[number])
        runs[number].propose("success")
        assert store.curate(approve).runs[0].accepted

    def start_in_folder(number: int) -> None:
        store.start_run(f"copied-{number}", task=tasks.pop(), into=path.with_name("work"))

    results = {
        "A section for a task, pin included": timed(start),
        "Learn, propose and curate one note": timed(take_in),
        "A section, and `.learning/` brought in step for a new task": timed(start_in_folder),
    }
    # A note that names no file at the project's top has git asked where that file is.
    store.add("Shared fixtures go in conftest.py, and the browser tests need Node.js.")
    results["A section in a git project, its notes checked for missing files"] = timed(
        lambda number: store.start_run(f"here-{number}", task=tasks.pop(), project=PROJECT)
    )
    return results | {"Memory, MB": f"{psutil.Process().memory_info().rss / 1e6:.0f}"}


def apart(function: Callable, *arguments: object) -> dict[str, str]:
    """In a new process, so that building a store does not count toward memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    columns = {}
    for count in map(int, sys.argv[1:] or (100, 700, 10_000)):
        with tempfile.TemporaryDirectory() as folder:
            apart(grown_store, Path(folder, "store"), count)
            columns[count] = apart(measure, Path(folder, "store"), count)
    print("| Wall / CPU, ms |", *(f"{count:,} notes |" for count in columns))
    print("| --- |", *("--- |" for _ in columns))
    for row in next(iter(columns.values())):
        print(f"| {row} |", *(f"{column[row]} |" for column in columns.values()))
