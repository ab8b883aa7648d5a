"""The conversations that are to be reflected on, each with the account that it has used and when.

A transcript names no endpoint or account, so this record is all that says where excerpts may go.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from hardwon.errors import FormatError
from hardwon.files import locked
from hardwon.integrations.hook_state import Slot, read_json, write_json

# A conversation that is open and has been silent for this long is reflected on as it stands.
IDLE_SECONDS = 1800


class Sighting(NamedTuple):
    """A hook saw the conversation use a destination, which it has used from `since` on."""

    time: float
    since: float
    destination: str


class Watched(NamedTuple):
    """One conversation. It holds no text, and no value of a setting or a secret."""

    id: str
    store: str
    cwd: str
    sightings: Sequence[Sequence[Any]] = ()
    transcript: str = ""
    secret_names: Sequence[str] = ()
    """The variables whose secrets its guard knew. Another that lacks one could not scrub it."""
    reflected: float = 0
    """When the last pass that finished with it began."""
    attempt: Sequence[Any] = ()
    """The last failed attempt, if there has been one since."""
    owner: int = 0
    """The harness's process. A conversation that is resumed has a new one."""
    spent_by: int | None = None
    """Its owner when its excerpts were last sent."""

    @property
    def is_spent(self) -> bool:
        """Whether it has had its calls since it began or was resumed."""
        return self.spent_by == self.owner

    @property
    def latest(self) -> Sighting:
        """Where it goes now, and since when. What came before may have gone elsewhere."""
        return Sighting(*self.sightings[-1])

    def seen(self, now: float, destination: str, *, since_last: bool = False) -> "Watched":
        """Add a sighting. Hooks start processes, so sightings can come in any order.

        With `since_last`, a change of destination counts from the sighting before.
        """
        before = [each[0] for each in self.sightings if each[0] < now]
        new = Sighting(now, max(before) if before and since_last else now, destination)
        merged: list[Sighting] = []
        for each in sorted([*(Sighting(*known) for known in self.sightings), new]):
            if merged and merged[-1].destination == each.destination:
                each = each._replace(since=min(merged.pop().since, each.since))
            merged.append(each)
        return self._replace(sightings=merged[-2:])


class Entry(NamedTuple):
    """The file with one conversation's record, which is named as its slot is."""

    data: Path
    slot: Slot

    @property
    def path(self) -> Path:
        return self.data / "watched" / self.slot.path.name

    def read(self) -> Watched | None:
        try:
            return Watched(**read_json(self.path))
        except (FormatError, TypeError):
            return None  # Its account is then unknown, and only `hardwon reflect` takes it.

    def write(self, watched: Watched) -> None:
        write_json(self.path, watched._asdict())

    @contextmanager
    def lock(self) -> Iterator[None]:
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        with locked(self.path.parent / ".lock"):
            yield

    def update(self, **fields: Any) -> None:
        with self.lock():
            if watched := self.read():
                self.write(watched._replace(**fields))

    def last_active(self, watched: Watched) -> float:
        from hardwon.harnesses.transcripts.storage import status_of  # It loads the readers.

        times = [watched.latest.time]
        for path in filter(None, [str(self.slot.path), watched.transcript]):
            with suppress(OSError):
                times.append(status_of(Path(path)).modified)
        return max(times)

    def is_due(self, watched: Watched) -> bool:
        """Return whether the conversation has gone on since the last pass, and has now stopped."""
        if (active := self.last_active(watched)) < watched.reflected:
            return False
        state = self.slot.read_settled()
        is_open = state is not None and bool(state.run) and is_alive(state.owner)
        return not is_open or time.time() - active > IDLE_SECONDS


def entries(data: Path) -> Iterator[tuple[Entry, Watched]]:
    for path in sorted((data / "watched").glob("*.json")):
        entry = Entry(data, Slot(data / "conversations" / path.name))
        if watched := entry.read():
            yield entry, watched


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError):
        return False
    return True
