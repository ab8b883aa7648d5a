"""How long each web page takes to answer, in a small store and a large one, with peak memory.

    python benchmarks/pages.py [NOTES ...]

A store is that of `history.py`, with a run for each note, a proven workflow, and one held note
for every 50, each of which clashes with others. The pages are those of `hardwon ui`, in a new
process. It needs Linux, for the peak. Stores are grown once and kept in .tools/grown, so the first
run takes longer.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import corpus
import history
import httpx

from hardwon import Store

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT))

from tests.support.pages import prove_workflow  # noqa: E402

ROUNDS = 12


class Watch:
    """Times the requests to one server, by name."""

    def __init__(self, client: httpx.Client, pid: int) -> None:
        self.client = client
        self.pid = pid
        self.ms: defaultdict[str, list[float]] = defaultdict(list)
        self.totals: dict[str, str] = {}

    def __call__(self, name: str, path: str, method: str = "GET", **options) -> httpx.Response:
        began = time.perf_counter()
        reply = self.client.request(method, path, **options)
        self.ms[name].append(1000 * (time.perf_counter() - began))
        assert not reply.is_error, reply.text
        return reply

    def cells(self, name: str) -> list[str]:
        taken = self.ms[name]
        return [shown(statistics.median(part)) if part else "" for part in (taken[:1], taken[1:])]

    def note_peak(self, name: str) -> None:
        kilobytes = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[1]
        self.totals[name] = f"{int(kilobytes) * 1024 / 1e6:.0f} MB"


def shown(ms: float) -> str:
    return f"{ms:.1f}" if ms < 10 else f"{ms:,.0f}"


def contrary(question: str, state: dict[str, str]) -> float:
    return 0.9 if question in ("general", "contradicts") else 0.0


def grown(notes: int) -> Store:
    path = ROOT / ".tools" / "grown" / f"pages-{notes}"
    if not path.exists():
        shutil.rmtree(unfinished := path.with_suffix(".new"), ignore_errors=True)
        store = history.build(unfinished, notes, runs=notes)
        prove_workflow(store)
        texts = corpus.notes(max(notes // 50, 2 * ROUNDS), seed=1)
        for start in range(0, len(texts), 8):
            run = store.start_run(f"doubtful-{start}")
            for text in texts[start : start + 8]:
                run.learn("lesson", text)
            run.propose("success")
        store.curate(contrary)
        unfinished.rename(path)
    store = Store.open(path)
    store.prepare_search()
    return store


def visit(store: Store, notes: int) -> Watch:
    hot, last = store.stats(1).notes[0], store.browse().total // 25
    ui = [sys.executable, "-m", "hardwon", "ui", "--no-browser", "--store", store.path]
    began = time.perf_counter()
    with (
        subprocess.Popen(ui, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process,
        httpx.Client(trust_env=False, timeout=60) as client,
    ):
        try:
            address = process.stdout.readline().decode().strip()
            client.get(address)
            client.base_url = address.partition("?")[0]
            watch = Watch(client, process.pid)
            watch.totals["Until it answers"] = f"{time.perf_counter() - began:.1f} s"
            for task in corpus.tasks(ROUNDS):
                watch("Overview", "/")
                watch("Review", "/review")
                watch("Stale notes", "/review/stale")
                watch("Notes", "/notes")
                watch("Notes, the last page by name", f"/notes?order=name&page={last}")
                watch("Notes, a search", "/notes", params={"q": task})
                watch("A note that most runs were given", f"/notes/{hot.slug}")
                watch("Runs", "/runs?page=4")
                watch("A run", f"/runs/run-{notes - 1}")
                watch("Workflows", "/workflows")
                watch("A workflow", "/workflows/monthly-total")
            watch.note_peak("Peak memory")
        finally:
            process.terminate()
    return watch


def main(about: str, rows: str, measure: Callable[[Store, int], Watch]) -> None:
    parser = argparse.ArgumentParser(description=about.partition("\n")[0])
    parser.add_argument("notes", type=int, nargs="*", default=[100, 10_000])
    asked = parser.parse_args()
    stores = list(map(grown, asked.notes))
    watches = list(map(measure, stores, asked.notes))
    print(f"Elapsed ms. {stores[0].prepare_search() or 'Search is by meaning and words.'}\n")
    heads = [cell for notes in asked.notes for cell in (f"{notes:,} notes: first", "median")]
    table = [[rows, *heads], ["---"] * (len(heads) + 1)]
    table += [[name, *(c for each in watches for c in each.cells(name))] for name in watches[0].ms]
    for name in watches[0].totals:
        table.append([name, *(cell for each in watches for cell in (each.totals[name], ""))])
    print("\n".join(f"| {' | '.join(row)} |" for row in table))


if __name__ == "__main__":
    main(__doc__, "Page", visit)
