"""One line at a terminal that says how far long work is, and goes when the work is done."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hardwon.progress import Work, watcher

PATIENCE_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


class _Line:
    def __init__(self) -> None:
        self._open: list[Work] = []
        self._shown = ""
        self._lock = threading.Lock()

    @contextmanager
    def watch(self, work: Work) -> Iterator[None]:
        self._open.append(work)
        try:
            yield
        finally:
            with self._lock:
                self._open = [each for each in self._open if each is not work]
                if not self._open:
                    self._draw("")

    def close(self) -> None:
        """A loop that an error has left is still open, until its traceback goes."""
        with self._lock:
            self._open.clear()
            self._draw("")

    def redraw_until(self, ended: threading.Event) -> None:
        if ended.wait(PATIENCE_SECONDS):
            return
        import logging

        logger = logging.getLogger("hardwon")
        logger.addFilter(self._make_way)
        while not ended.wait(_REDRAW_SECONDS):
            with self._lock:
                self._draw(self._text())
        logger.removeFilter(self._make_way)

    def _make_way(self, warning: object) -> bool:
        with self._lock:
            self._draw("")
        return True

    def _text(self) -> str:
        """The innermost work that has kept the person waiting, if possible one with a count."""
        for work in sorted(self._open, key=lambda work: (not work.total, -work.started)):
            if (seconds := time.monotonic() - work.started) >= PATIENCE_SECONDS:
                count = f": {work.done:,} of {work.total:,}" if work.total else ""
                return f"{work.label}{count} ({seconds:.0f} s)"
        return ""

    def _draw(self, text: str) -> None:
        # Spaces and a return are all that it needs of the terminal.
        if text != self._shown:
            print(text.ljust(len(self._shown)), end="\r", file=sys.stderr, flush=True)
        self._shown = text


@contextmanager
def status_line() -> Iterator[None]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    line, ended = _Line(), threading.Event()
    token = watcher.set(line.watch)
    threading.Thread(target=line.redraw_until, args=[ended], daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        line.close()
        watcher.reset(token)
