"""Delete runs, agents and old working folders. Notes and their evidence outlive all three."""

import logging
import os
import shutil
import time
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from hardwon.server.agent_records import Agents
from hardwon.server.database import DELETED, NOT_DELETED, Database, kept, runs, timeline
from hardwon.server.problems import Problem
from hardwon.server.run_records import Runs
from hardwon.server.settings import Settings
from hardwon.server.telemetry import log

_DAY = 24 * 3600
_IDS_IN_A_QUERY = 500
_STATE = sa.select(runs.c.id, runs.c.status, runs.c.ended_at, runs.c.learning)


class Deletion:
    """Deletes what the database and this node's disk keep of runs."""

    def __init__(self, settings: Settings, database: Database, agents: Agents, runs: Runs) -> None:
        self._settings = settings
        self._database = database
        self._agents = agents
        self._runs = runs

    def delete_run(self, id: str) -> None:
        """Delete a run's timeline, result and folder, or raise a 409 problem if it is not final."""
        row = self._runs.row(id)
        with self._database.transaction() as db:
            _delete(db, row)
        self._clean_up([id])

    def remove_agent(self, id: str) -> None:
        """Remove an agent and delete its runs, all of which must be final."""
        self._agents.row(id)
        with self._database.transaction() as db:
            self._agents.remove(db, id)
            rows = db.execute(_STATE.where(runs.c.agent_id == id, NOT_DELETED)).all()
            for row in rows:
                _delete(db, row)
        self._clean_up([row.id for row in rows])

    def sweep(self) -> None:
        """Delete this node's folders of runs past retention, and of those deleted elsewhere."""
        days = self._settings.keep_folders_days
        oldest = 0 if days is None else time.time() - days * _DAY
        ids = [folder.name for folder in (self._settings.data / "runs").iterdir()]
        for start in range(0, len(ids), _IDS_IN_A_QUERY):
            query = _STATE.where(runs.c.id.in_(ids[start : start + _IDS_IN_A_QUERY]))
            for row in self._database.rows(query):
                if row.status == DELETED or (_is_final(row) and row.ended_at < oldest):
                    self._delete_folder(row.id)

    def _clean_up(self, ids: list[str]) -> None:
        self._database.drop_old_pages()
        for id in ids:
            self._delete_folder(id)

    def _delete_folder(self, id: str) -> None:
        try:
            delete_tree(self._settings.run_folder(id))
        except FileNotFoundError:
            pass  # It never started, or ran on another node.
        except OSError as error:
            log("folder not deleted", logging.WARNING, run_id=id, detail=error.strerror)


def delete_tree(folder: Path) -> None:
    """Delete a folder, even if a run left read-only ones in it, as Go's module cache does."""
    try:
        shutil.rmtree(folder)
    except PermissionError:
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    path.chmod(0o700)
        shutil.rmtree(folder)


def _is_final(row: Any) -> bool:
    """Whether a run has ended, and has no notes that only its folder holds."""
    learning = row.learning or {}
    return row.ended_at is not None and not (
        learning.get("pending") and not learning.get("proposal")
    )


def _delete(db: sa.Connection, row: Any) -> None:
    if not _is_final(row):
        message = f"The run {row.id} is still live, or has notes to propose. Cancel it, or wait."
        raise Problem(409, message, "run_not_final")
    db.execute(timeline.delete().filter_by(run_id=row.id))
    db.execute(kept.delete().filter_by(run_id=row.id))
    emptied = {"status": DELETED, "title": "", "result": None, "error": None}
    db.execute(runs.update().filter_by(id=row.id).values(emptied))
