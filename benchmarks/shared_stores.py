"""Compare a start from five stores of 2,000 notes with a start from one store of 10,000.

python benchmarks/shared_stores.py

It installs into a throw-away home. Each figure is the median CPU time, with the two set-ups taking
turns. The shared stores have remotes. Their refresh is another process, and is not counted.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpus
from hooks import timed

from hardwon import Store
from hardwon.integrations.hook_state import hook_command
from hardwon.store.locate import data_folder

STORES, EACH = 5, 2_000


def fill(store, texts, prefix):
    with tempfile.TemporaryDirectory() as folder:
        lines = []
        for number, text in enumerate(texts):
            name = f"{prefix}{number}"
            path = f"{name}.md" if number < 1000 else f"notes/{number % 256:02x}/{name}.md"
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_text(f"---\ndescription: {text[:200]}\n---\n{text}\n")
            lines += [f"- [{name}]({path}) — {text[:200]}\n"] * (number < 1000)
        Path(folder, "MEMORY.md").write_text("".join(lines))
        store.import_folder(folder)


def project(folder, parts):
    subprocess.run(["git", "init", "-q", folder], check=True)
    install = [sys.executable, "-m", "hardwon", "install", "claude", "--yes", "--judge", "none"]
    subprocess.run(install, cwd=folder, check=True, capture_output=True)
    fill(store := Store.locate(cwd=folder, create=True), parts[0], "n")
    for number, texts in enumerate(parts[1:]):
        fill(shared := Store.init(f"{folder}-{number}"), texts, f"s{number}-")
        store.add_shared(f"shared{number}", shared.path, pointer=True)
    return store


def library(store, number, task):
    started = time.process_time()
    run = store.start_run(f"r{number}-{bool(task):d}", task=task)
    spent = time.process_time() - started
    assert len(run.section) > 10_000
    return 1000 * spent


def hook(store, number, _):
    os.chdir(folder := store.context.project)
    event = {"hook_event_name": "SessionStart", "source": "startup", "cwd": folder}
    event["session_id"] = f"{Path(folder).name}-{number}"
    return timed(hook_command(data_folder(), "claude", "event"), event)[0]


def main():
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(HOME=home, XDG_DATA_HOME=f"{home}/data", HARDWON_SEMANTIC="off")
        texts = corpus.notes(STORES * EACH)
        one = project(f"{home}/one", [texts])
        five = project(f"{home}/five", [texts[at::STORES] for at in range(STORES)])
        for label, start, tasks in (
            ("library, with a task", library, corpus.tasks(41)),
            ("library, no task", library, [""] * 41),
            ("start hook", hook, [""] * 8),
        ):
            rounds = [[start(s, n, task) for s in (one, five)] for n, task in enumerate(tasks)]
            alone, shared = map(statistics.median, zip(*rounds[1:], strict=True))
            print(f"{label:<22}{alone:7.1f} ms{shared:7.1f} ms{shared / alone:6.2f} times")
        os.chdir("/")


if __name__ == "__main__":
    main()
