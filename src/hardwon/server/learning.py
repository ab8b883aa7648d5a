"""A run's learning on the server: the state that the run shows, and the files behind it."""

import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from hardwon.errors import Refused
from hardwon.files import write_file
from hardwon.notes.layout import COPY_FOLDER, PIN
from hardwon.runs.propose import Proposal
from hardwon.server.attempts import Attempt, read_kept
from hardwon.server.database import Database
from hardwon.workflows.canonical import stamp

State = dict[str, Any]


def changed(before: State | None, **fields: Any) -> State:
    """A reason and its detail belong to one state, and do not carry over."""
    return {**(before or {}), "reason": None, "detail": None, **fields, "at": stamp()}


def seeded(sha: str) -> State:
    return changed(None, state="seeded", seed=sha, pending=True, started=time.time())


def drop_seed(folder: Path, detail: str) -> State:
    """Leave nothing of a seed that failed, even if an earlier attempt had got further."""
    with suppress(OSError):
        (folder / PIN).unlink()
    shutil.rmtree(folder / "work" / COPY_FOLDER, ignore_errors=True)
    return changed(None, state="dropped", reason="seed_failed", detail=detail, pending=False)


def proposed(before: State, proposal: Proposal) -> State:
    after = changed(before, proposal=proposal.status)
    if proposal.status == "refused":
        detail = str(Refused(proposal.refusals))
        return after | {"state": "dropped", "reason": "checker", "detail": detail, "pending": False}
    return after | ({"reason": "empty"} if proposal.status == "empty" else {"state": "proposed"})


def mirror(attempt: Attempt, folder: Path, name: str) -> None:
    """Copy a file of the run's state to the database, in case this machine is lost."""
    with suppress(FileNotFoundError):
        attempt.keep("file", name, (folder / name).read_text())


def restore(database: Database, run_id: str, folder: Path) -> None:
    """Give this node the files of a run that another node started."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, text in read_kept(database, run_id, "file").items():
        if not (folder / name).exists():
            write_file(folder / name, text.encode())
