"""What every part of a run needs: its pin, its folder, its worktree and its guards."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

from hardwon.errors import Invalid
from hardwon.files import StrPath
from hardwon.guard.guard import Guard, SecretSource
from hardwon.runs.context import Context, listed
from hardwon.runs.folder import (
    FOLLOWS_MAIN,
    Journal,
    Pin,
    RunFolder,
)
from hardwon.runs.layers import Router
from hardwon.store.repository import Repository


class RunBase:
    """The state of a `Run`."""

    is_off = False
    """Whether it began while memory was switched off, and so reads and keeps nothing."""

    def __init__(
        self,
        context: Context,
        folder: RunFolder,
        pin: Pin,
        secrets: SecretSource = (),
        case_values: Iterable[str] = (),
        worktree: str = "",
    ) -> None:
        self._context = context
        self._worktree = worktree or pin.project
        self._elsewhere: dict[str, Self] = {}
        self._router = Router(context, pin, partial(_follows_main, folder), worktree)
        self._folder = folder
        self._pin = pin
        self._secrets = secrets
        self._case_values = listed(case_values)

    def __repr__(self) -> str:
        return f"<Run {self.id} at {self.sha[:12]}>"

    @property
    def repo(self) -> Repository:
        return self._context.repo

    @property
    def id(self) -> str:
        return self._pin.run

    @property
    def sha(self) -> str:
        """The commit that the run reads, whatever happens to `main` meanwhile."""
        return self._pin.seed

    @property
    def section(self) -> str:
        """The text for the agent's system prompt. It never changes during the run."""
        return self._pin.section

    @property
    def given(self) -> list[str]:
        """The ids of the notes that the section lists."""
        return list(self._pin.given)

    @property
    def left_out(self) -> int:
        """How many active notes the section does not list."""
        return self._pin.left_out

    @property
    def workflows(self) -> dict[str, str]:
        """The workflows to try, each with its standing: trial or active."""
        return {name: status for name, status, _ in self._pin.workflows}

    @property
    def folder(self) -> Path:
        return self._folder.path

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds that `learn` takes in this run."""
        return self._router.kinds

    @property
    def closed(self) -> bool:
        """Whether the run was proposed, and so takes no more notes."""
        return not self.folder.exists() or "closed" in self._folder.read_journal().marks

    def guard(self) -> Guard:
        """Return the guard with this run's secrets and case values."""
        return self._guard(self._folder.read_journal())

    def working_in(self, folder: StrPath) -> Self:
        """Return this run for an agent that is now in a folder, whose worktree's facts then apply.

        A folder outside the project's worktrees counts as the one that the run started in.
        """
        top = _other_worktree(self._pin.project, str(folder))
        if top == self._worktree:
            return self
        if top not in self._elsewhere:
            parts = self._context, self._folder, self._pin, self._secrets, self._case_values
            self._elsewhere[top] = type(self)(*parts, top)
        return self._elsewhere[top]

    def _record_visits(self, folders: Iterable[str], *, is_command: bool) -> None:
        """Record the other worktrees that a call went to, of which it may then note a fact."""
        project = self._pin.project
        tops = [_other_worktree(project, os.path.join(self._worktree, each)) for each in folders]
        others = [top for top in dict.fromkeys([*tops[::-1], self._worktree]) if top != project]
        if not (others or is_command):
            return
        known = self._folder.read_journal().visited
        latest = others or ([project] if known else [])
        if known[: len(latest)] != latest and not self.closed:
            with self._folder.lock():
                self._folder.append("visited", latest, durable=False)

    def _guard(self, journal: Journal, *, quick: bool = False) -> Guard:
        marks, project = [*self._pin.case_marks, *journal.case_marks], self._pin.project
        noted_in = (each.worktree for each in journal.branches.values())
        trees = {self._worktree, *journal.visited, *noted_in}
        return self._context.guard(
            self._secrets, self._case_values, marks, project=project, worktrees=trees, quick=quick
        )

    def _reading_guard(self) -> Guard:
        """Return the guard for showing notes, which looks for secrets and not for case values."""
        return self._context.guard(self._secrets, project=self._pin.project, quick=True)

    @contextmanager
    def _open(self) -> Iterator[Journal]:
        """Lock the run and yield its journal, or raise if the run is closed."""
        if not self.folder.exists():
            self._require_open(None)
        with self._folder.lock():
            yield self._require_open(self._folder.read_journal())

    def _require_open(self, journal: Journal | None) -> Journal:
        if journal is None or "closed" in journal.marks:
            raise Invalid(f"Run {self.id} was already proposed. Start another under a new id.")
        return journal


def _other_worktree(project: str, folder: str) -> str:
    """Return the top of the worktree that a folder is in, or `project` unless that is another."""
    if folder in ("", project):
        return project
    from hardwon.git.working_copy import other_worktree  # Most agents stay where they started.

    return other_worktree(project, folder) or project


def _follows_main(folder: RunFolder) -> bool:
    return FOLLOWS_MAIN in folder.read_journal().marks
