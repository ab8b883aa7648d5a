"""What becomes of a run's folder: it goes after curation, or when its run has died."""

import os
import shutil
import time
from contextlib import suppress

from hardwon.errors import HardwonError, warn
from hardwon.notes.layout import is_run_id
from hardwon.runs.context import Context
from hardwon.runs.folder import run_folder
from hardwon.runs.run import Run
from hardwon.store.refs import RUNS
from hardwon.store.repository import Repository

ABANDONED_AFTER = 24 * 3600


def expire(repo: Repository, run: str) -> None:
    shutil.rmtree(run_folder(repo, run).path, ignore_errors=True)


def started_runs(repo: Repository) -> list[str]:
    """The runs that have a folder in the store."""
    with suppress(FileNotFoundError):
        return sorted(filter(is_run_id, os.listdir(repo.private / "runs")))
    return []


def sweep(context: Context) -> None:
    """Propose what runs noted before they died, and clear the folders that have served."""
    repo, since = context.repo, time.time() - ABANDONED_AFTER
    for id in started_runs(repo):
        try:
            # This comes with each curation, so a young run must cost next to nothing.
            if os.lstat(f"{repo.private}/runs/{id}").st_mtime > since:
                continue
            if (folder := run_folder(repo, id)).touched() > since:
                continue
            if pin := folder.read_pin():
                Run(context, folder, pin).propose("abandoned")
            if repo.refs.read(RUNS + id) is None:
                expire(repo, id)
        except FileNotFoundError:
            continue  # Another curator cleared it.
        except HardwonError as error:
            warn(f"Run {id} stopped long ago, and could not be proposed. {error}")
