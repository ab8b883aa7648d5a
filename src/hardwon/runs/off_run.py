"""The run that a program gets while memory is switched off."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import hardwon
from hardwon.files import StrPath
from hardwon.runs.context import Context
from hardwon.runs.folder import Pin, RunFolder
from hardwon.runs.propose import Proposal
from hardwon.runs.run import Run


def _returning(make: Callable[[], object]) -> Any:
    return lambda *_, **__: make()


class OffRun(Run):
    """Takes every call that a `Run` does, and reads, keeps and sends nothing."""

    is_off = True

    def __init__(self, context: Context, id: str) -> None:
        unmade = RunFolder(context.repo.private / "off-runs" / id)
        super().__init__(context, unmade, Pin(id, context.repo.head(), ""))

    remind = suggest = stop_reason = branch_changes = changes_since = _returning(str)
    recall = withdrawals = moved_notes = _returning(str)
    learn = _returning(int)
    workflow_files = _returning(dict)
    propose = _returning(lambda: Proposal("empty"))
    read = serve = saw = mark_no_proof = discard = _returning(lambda: None)
    add_secrets_from = add_case_values = add_case_marks = add_rules = _returning(lambda: None)
    add_delivered = reset_reminders = follow_main = _returning(lambda: None)

    def working_in(self, folder: StrPath) -> Self:
        return self

    def in_store(self, root: Path) -> Self:
        return self

    def follow_on(self, id: str, *, folder: StrPath | None = None) -> Run:
        return OffRun(self._context, id)

    def workflow_tool(
        self, /, ports: "hardwon.Ports | None" = None, **options: Any
    ) -> "hardwon.WorkflowTool":
        """Return a tool with no saved workflow. What it saves is deleted with it."""
        scratch = Path(tempfile.mkdtemp(prefix="hardwon-"))
        tool = hardwon.WorkflowTool(scratch, ports or hardwon.Ports(), **options)
        weakref.finalize(tool, shutil.rmtree, scratch, ignore_errors=True)
        return tool
