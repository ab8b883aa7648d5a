"""Move `main`, and the refs that go with it, so that a crash at any point can be finished."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from hardwon.errors import Contended, HardwonError
from hardwon.files import write_file
from hardwon.git.checkout import Checkout
from hardwon.git.checks import refuse_links_at_top
from hardwon.git.objects import Objects
from hardwon.git.refs import MAIN, REVIEW, RUNS, Refs
from hardwon.git.trees import Delta


class Move(NamedTuple):
    """A change of one ref. None stands for a ref that does not exist."""

    ref: str
    old: str | None
    new: str | None


class Writer:
    """Moves refs and updates the working tree. Callers hold the store's lock.

    The order is: record the intent, update the files and the index, move `main`, move the rest.
    With the files first, a person's `git commit -a` after a crash can never delete a new note.
    """

    def __init__(self, root: Path, refs: Refs, objects: Objects, *, checked_out: bool) -> None:
        self._root = root
        self._refs = refs
        self._objects = objects
        self._checkout = Checkout(root, objects) if checked_out else None
        self._intent = root / ".git" / "hardwon" / "intent"
        self._scanned = 0
        """When the top folder last changed as of our last write, when it had no link."""

    def land(
        self, main: Move, others: Sequence[Move] = (), first: Callable[[], object] | None = None
    ) -> None:
        """Make the moves. `first` runs once they are sure to succeed, and may cancel them."""
        with self._refs.locking("index"):
            deltas = self._objects.diff(main.old, main.new)
            if self._checkout:
                if self._root.stat().st_mtime_ns != self._scanned:
                    refuse_links_at_top(self._root)
                self._checkout.require_idle()
                self._checkout.require_clean(deltas)
            if self._refs.read(MAIN) != main.old:
                raise Contended("Someone committed to main meanwhile. Try again.")
            write_file(self._intent, json.dumps([main, *others]).encode())
            try:
                if first:
                    first()
            except HardwonError:
                # Any other error may come after a push, and then the next writer must finish.
                self._intent.unlink()
                raise
            self._finish(main, others, deltas)
            self._scanned = self._root.stat().st_mtime_ns

    def recover(self) -> None:
        """Finish the write of a process that died."""
        self._refs.release_all()
        if not self._intent.exists():
            return
        main, *others = (Move(*move) for move in json.loads(self._intent.read_bytes()))
        if self._checkout:
            self._checkout.clear_staged()
        with self._refs.locking("index"):
            now = self._refs.read(MAIN)
            if now == main.old:
                if self._checkout:
                    self._checkout.require_idle()
                self._finish(main, others, self._objects.diff(main.old, main.new))
            elif now and main.new and self._objects.merge_base(now, main.new) == main.new:
                self._move_rest(others)
            else:
                # A person committed first, so the change is dropped and its run stays pending. The
                # remote may have the run by now, so what it held is kept.
                for_run = any(move.ref.startswith(RUNS) for move in others)
                queue_follows = for_run or self._has_new_files(now, main)
                self._move_rest([move for move in others if queue_follows and move.ref == REVIEW])

    def _has_new_files(self, sha: str | None, main: Move) -> bool:
        """Whether a commit has all that a move adds, as after `git commit -a` on its files."""
        added = [delta for delta in self._objects.diff(main.old, main.new) if not delta.old]
        files = self._objects.files(sha)
        return bool(added) and all(files.entry(delta.path) == delta.new for delta in added)

    def _finish(self, main: Move, others: Sequence[Move], deltas: Sequence[Delta]) -> None:
        if self._checkout and deltas:
            self._checkout.update(deltas)
        if main.new != main.old:
            self._refs.move(*main)
        self._move_rest(others)

    def _move_rest(self, moves: Sequence[Move]) -> None:
        for move in moves:
            if self._refs.read(move.ref) == move.old:
                self._refs.move(*move)
        self._intent.unlink()
