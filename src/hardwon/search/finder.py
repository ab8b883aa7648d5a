"""Find the notes relevant to a text: by keyword, and by meaning once the model is ready."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from heapq import nlargest
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hardwon.errors import Missing
from hardwon.search import model_files
from hardwon.search.keywords import match
from hardwon.store.cache import Connection, VectorFile
from hardwon.store.queries import last_row, sort_by_path

if TYPE_CHECKING:
    from hardwon.search.semantic import Semantic

_RETRY_SECONDS = 300
# For fewer results than this, a heap is quicker than a sort.
_FEW = 32


class Found(NamedTuple):
    """The rows that a search found. Putting them in order costs a query, so that waits."""

    scores: dict[int, float]
    """By row, a score that can be compared with another store's."""
    db: Connection | None = None
    """Where the paths are that break ties, or None if the rows are in order already."""

    def best(self, limit: int) -> list[int]:
        if self.db is None or limit <= 0:
            return list(islice(self.scores, max(limit, 0)))
        return _best(self.db, self.scores, limit)


class Searcher:
    """Searches one store, whose derived data is in `folder`. Threads may share it."""

    def __init__(self, folder: Path) -> None:
        self.notice: str | None = None
        """Why the last call searched by keyword only, although the `semantic` extra is on."""
        self._folder = folder
        self._semantic: Semantic | None = None
        self._model_checked = False
        self._failed_download: tuple[float, str] | None = None

    def search(
        self,
        db: Connection,
        query: str,
        mask: bytes,
        limit: int,
        *,
        semantic: bool = True,
        pad: bool = False,
    ) -> list[int]:
        """Return the ids of the best rows that `mask` lets through, best first.

        This never downloads, and embeds only a small backlog: see `prepare`. With `pad`, a search
        by meaning fills the list with the nearest rows, however far they are.
        """
        return self.find(db, query, mask, limit, semantic=semantic, pad=pad).best(limit)

    def find(
        self, db: Connection, query: str, mask: bytes, limit: int, *, semantic: bool, pad: bool
    ) -> Found:
        """Do as `search`, but return scores: those of at least the best `limit` rows."""
        if limit <= 0 or 1 not in mask or not query.strip():
            return Found({})
        if semantic and semantic_is_on():
            with self._keyword_fallback():
                if not model_files.is_downloaded(model_files.model_folder()):
                    raise self._no_model()
                return Found(self._current(db).search(db, query, mask, limit, pad=pad))
        return Found(match(db, query, mask, widen=True).scores, db)

    def prepare(self, db: Connection, progress: Callable[[str], None] | None = None) -> None:
        """Download the model and embed every note. Once that is done, it costs next to nothing.

        A failure is not raised, but described in `notice`.
        """
        if not semantic_is_on():
            return
        with self._keyword_fallback():
            if not self._model_checked and model_files.faulty_files(model_files.model_folder()):
                self._download(progress)
            self._model_checked = True
            self._current(db).catch_up(db, b"\0" + b"\1" * last_row(db), progress=progress)

    def forget(self) -> None:
        """Delete every cached vector."""
        self._semantic = None
        VectorFile(self._folder).delete()

    def _current(self, db: Connection) -> "Semantic":
        from hardwon.search.semantic import current  # It loads numpy.

        semantic = self._semantic = current(self._semantic, db, self._folder)
        return semantic

    def _download(self, progress: Callable[[str], None] | None) -> None:
        if model_files.is_offline() or self._download_failure():
            raise self._no_model()
        if progress:
            progress(f"Downloading {model_files.REPOSITORY} (24 MB)")
        try:
            model_files.download(model_files.model_folder())
        except Missing as error:
            self._failed_download = time.monotonic(), str(error)
            raise

    def _download_failure(self) -> str | None:
        failed = self._failed_download
        return failed[1] if failed and time.monotonic() - failed[0] < _RETRY_SECONDS else None

    def _no_model(self) -> Missing:
        if model_files.is_offline():
            return Missing("the model is not downloaded, and HF_HUB_OFFLINE is set.")
        usual = "the model is not downloaded yet. 'hardwon search' does that once."
        return Missing(self._download_failure() or usual)

    @contextmanager
    def _keyword_fallback(self) -> Iterator[None]:
        try:
            yield
        except Missing as error:
            self.notice = f"Searching by words only: {error}"
        else:
            self.notice = None


def _best(db: Connection, scores: dict[int, float], limit: int) -> list[int]:
    values = scores.values()
    top = nlargest(limit, values) if limit < _FEW else sorted(values)[: -limit - 1 : -1]
    least = top[-1] if top else 0
    leading = [doc for doc, score in scores.items() if score >= least]
    if len(set(top)) < len(leading):
        leading = sort_by_path(db, leading)
    return sorted(leading, key=scores.__getitem__, reverse=True)[:limit]


def semantic_is_on() -> bool:
    """Whether the `semantic` extra is installed, and HARDWON_SEMANTIC does not turn it off."""
    setting = os.environ.get("HARDWON_SEMANTIC", "").strip().lower()
    return setting not in ("off", "0", "false", "no") and has_extra()


@cache
def has_extra() -> bool:
    return all(map(find_spec, ("onnxruntime", "tokenizers", "numpy", "huggingface_hub")))
