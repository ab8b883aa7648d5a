"""A store's repository together with the host's settings, as every step on a store needs it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.errors import StoreError
from hardwon.files import StrPath
from hardwon.guard.guard import Guard, SecretSource, Values
from hardwon.runs.env_files import secrets_in_env_files
from hardwon.store import off_switch
from hardwon.store.config import allowed_marks
from hardwon.store.repository import Repository
from hardwon.store.view import View

if TYPE_CHECKING:
    from hardwon.search.finder import Searcher


class Context:
    """A repository, with the host's secrets and its choice of search."""

    def __init__(
        self,
        repo: Repository,
        secrets: SecretSource = (),
        *,
        semantic: bool = True,
        project: StrPath | None = None,
    ) -> None:
        self.repo = repo
        self.secrets = reusable(secrets)
        self.semantic = semantic
        self.project = os.path.abspath(project) if project else _working_directory()
        """A folder of the project whose env files hold secrets, or "" for none."""
        self.in_project = False
        """Whether the store was opened for that project, which is then what its runs work on."""
        self.environ: Mapping[str, str] = os.environ
        """The environment whose credentials the guard treats as secrets."""
        self.heeds_off = True
        """Whether `hardwon off` and `HARDWON_OFF` make its runs empty."""
        self.shared: dict[str, Path] = {}
        """Shared stores to read beside those that were added, each a name and a folder."""
        self._beside: dict[Path, Context] = {}

    def with_repo(self, repo: Repository) -> "Context":
        """Return a context for another store, with the same settings."""
        other = Context(repo, self.secrets, semantic=self.semantic, project=self.project)
        other.environ = self.environ
        return other

    @property
    def pointing_project(self) -> str:
        """The folder whose pointer file says which shared stores are read, or "" for none."""
        return self.project if self.in_project else ""

    def beside(self, root: Path) -> "Context":
        """Return a context for the store in a folder. That stays open, since every run needs it."""
        if (other := self._beside.get(root)) is None or not other.repo.private.is_dir():
            other = self._beside[root] = self.with_repo(Repository(root))
            self.repo.companions[root] = other.repo
        other.project, other.environ = self.project, self.environ
        return other

    def is_off(self, project: str = "") -> bool:
        """Return whether memory is switched off for a run in a folder, by default the project's."""
        folder = Path(project or self.project or os.sep)
        return self.heeds_off and off_switch.is_off(folder, env=self.environ)

    def pinned_view(self, sha: str) -> View:
        """Return the notes at a run's commit, or at `main` if `git gc` has deleted that commit."""
        try:
            return self.repo.view(sha)
        except StoreError:
            if self.repo.objects.resolve(sha):
                raise
            return self.repo.view()

    def on_branch(
        self, view: View, folder: str, known: dict[tuple[str, ...], set[str]] | None = None
    ) -> View:
        """Return a view with the facts that wait for the work in a folder of the project."""
        if not view.waiting_rows():
            return view
        from hardwon.runs.branch_view import on_branch  # In most stores no fact waits.

        return on_branch(view, folder, {} if known is None else known)

    @cached_property
    def searcher(self) -> "Searcher":
        from hardwon.search.finder import Searcher  # Most hooks never search.

        return Searcher(self.repo.private)

    @property
    def by_meaning(self) -> bool:
        """Whether search uses the embedding model as well as keywords."""
        from hardwon.search.finder import semantic_is_on

        return self.semantic and semantic_is_on()

    def search(
        self, view: View, query: str, limit: int, *, pad: bool, mask: bytes | None = None
    ) -> list[int]:
        """Return the best rows among the view's live notes, or among those of `mask`."""
        mask = view.mask if mask is None else mask
        return self.searcher.search(view.db, query, mask, limit, semantic=self.semantic, pad=pad)

    def guard(
        self,
        secrets: SecretSource = (),
        case_values: Iterable[str] = (),
        marks: Sequence[str] = (),
        *,
        project: str = "",
        worktrees: Iterable[str] = (),
        quick: bool = False,
    ) -> Guard:
        """Return a guard for these secrets and those of the store, environment and env files.

        `project` and `worktrees` are more folders with env files. A `quick` guard searches only
        the upper folders of a large project, so never use one to let text into git.
        """
        sources = [source for source in (self.secrets, reusable(secrets)) if source]

        def both() -> list[str]:
            return [value for source in sources for value in Guard(source).secret_values()]

        known = both if len(sources) > 1 else sources[0] if sources else ()
        folders = dict.fromkeys(filter(None, [self.project, project, *worktrees]))
        return Guard(
            known,
            case_values,
            environ=self.environ,
            case_marks=marks,
            found=lambda thorough: secrets_in_env_files(
                folders, self.environ, quick=quick or not thorough
            ),
            allowed=lambda: allowed_marks(self.repo.objects, self.repo.head()),
        )


def _working_directory() -> str:
    try:
        return os.getcwd()
    except OSError:
        return ""  # It was deleted.


def reusable(secrets: SecretSource) -> SecretSource:
    """Return the secrets in a form that can be read many times, unlike a generator."""
    return secrets if callable(secrets) or isinstance(secrets, Mapping | str) else list(secrets)


def listed(values: Values) -> list[str]:
    """Return one value, a mapping's values, or any iterable of them, as a list."""
    if isinstance(values, Mapping):
        return list(values.values())
    return [values] if isinstance(values, str) else list(values)
