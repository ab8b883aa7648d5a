"""Run one workflow outside any run, so that a try which was cut short goes on the next time."""

import time
from pathlib import Path
from typing import Any

from hardwon.store.locate import journals_folder
from hardwon.workflows.document import Workflow
from hardwon.workflows.interpreter import run_workflow
from hardwon.workflows.journal import FileJournal, job_key
from hardwon.workflows.outcome import Outcome
from hardwon.workflows.ports import Ports

# What a tool said longer ago than this is asked again.
FRESH_SECONDS = 24 * 3600


def run_resuming(workflow: Workflow, input: Any, ports: Ports, *, again: bool = False) -> Outcome:
    """A try is known by its workflow, input and folder. Its journal goes when it ends."""
    folder = journals_folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    key = job_key(workflow.digest, [input, str(Path(ports.workspace).resolve())])
    path = folder / f"{key}.jsonl"
    with FileJournal(path) as journal:
        if again or time.time() - path.stat().st_mtime > FRESH_SECONDS:
            path.write_bytes(b"")
        try:
            outcome = run_workflow(workflow, input, ports, journal=journal)
        finally:
            if not path.stat().st_size:  # it never started
                path.unlink()
        path.unlink(missing_ok=True)
    return outcome
