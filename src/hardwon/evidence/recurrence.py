"""Count a note's mistake before and after the note, from what this machine's transcripts showed.

The tally is in the user's data folder and never in git. It has only ids, digests and times.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from hardwon.errors import warn
from hardwon.files import locked, write_file
from hardwon.guard.display import counted
from hardwon.store.ledger import Ledger
from hardwon.store.locate import data_folder

# In how many conversations a mistake must come back, with its note given, for the note to fail.
FAILING = 3


class Recurrence(NamedTuple):
    """In how many of this machine's conversations a note's mistake came up, and out of how many."""

    before: int
    conversations_before: int
    after: int
    conversations_after: int
    despite: int
    """How many times it came up after the agent had been given the note."""

    @property
    def has_halved(self) -> bool:
        """Whether the mistake is less than half as common as it was before the note."""
        return 2 * self.after * self.conversations_before < self.before * self.conversations_after

    @property
    def summary(self) -> str:
        before = f"{self.before:,} of {counted(self.conversations_before, 'conversation')}"
        if not self.conversations_after:
            return f"{before} before the note, and there has been none since"
        text = f"{before} before the note, {self.after:,} of {self.conversations_after:,} since"
        return text + (f", {counted(self.despite, 'time')} with it given" if self.after else "")


class Failure(NamedTuple):
    """One occurrence of a cause. `was_given` says that the note had come before the call."""

    cause: str
    conversation: str
    time: float
    was_given: bool


class Covered(NamedTuple):
    """The causes that a note covers while it has this checksum, and their failures by episode."""

    checksum: int
    causes: list[str]
    failures: dict[str, Failure]


class Tally(NamedTuple):
    """What one store's notes cover, by id. It outlasts the transcripts, which harnesses delete."""

    notes: dict[str, Covered]
    spans: dict[str, tuple[float, float]]
    """When each conversation began and ended."""

    def recurrence(self, ledger: Ledger, id: str) -> Recurrence | None:
        """Return the counts for a note, or None if no failure is known to be its mistake."""
        if id not in self.notes or not (failures := self.notes[id].failures.values()):
            return None
        since = min((each.time for each in ledger.events_about(id, "accepted", "added")), default=0)
        later = [each for each in failures if each.time >= since]
        return Recurrence(
            _conversations(each for each in failures if each.time < since),
            sum(first < since for first, _ in self.spans.values()),
            _conversations(later),
            sum(last >= since for _, last in self.spans.values()),
            sum(each.was_given for each in later),
        )

    def working(self, ledger: Ledger) -> set[str]:
        """Return the notes whose mistake has become less than half as common."""
        return {
            id for id in self.notes if (seen := self.recurrence(ledger, id)) and seen.has_halved
        }

    def failing(self, ledger: Ledger) -> dict[str, int]:
        """Return the notes that do not prevent their mistake, each with its count of conversations.

        The count starts again when a person edits or keeps the note.
        """
        found, working = {}, self.working(ledger)
        for id, covered in self.notes.items():
            events = ledger.events_about(id, "accepted", "added", "edited", "restored")
            since = max((each.time for each in events), default=0)
            failures = covered.failures.values()
            count = _conversations(f for f in failures if f.was_given and f.time >= since)
            if count >= FAILING and id not in working:
                found[id] = count
        return found


def read_tally(root: Path) -> Tally:
    """Return the tally of the store at `root`."""
    with suppress(FileNotFoundError):
        try:
            notes, spans = json.loads(_file(root).read_bytes())
            return Tally(
                {id: _covered(*fields) for id, fields in notes.items()},
                {key: (float(first), float(last)) for key, (first, last) in spans.items()},
            )
        except (ValueError, TypeError, AttributeError):
            warn("The counts of mistakes are damaged. 'hardwon mistakes' counts them again.")
    return Tally({}, {})


@contextmanager
def editing_tally(root: Path) -> Iterator[Tally]:
    """Yield a store's tally, and save it whole or not at all."""
    (file := _file(root)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(file.with_suffix(".lock")):
        yield (tally := read_tally(root))
        write_file(file, json.dumps(tally).encode(), mode=0o600)


def _covered(checksum: int, causes: list[str], failures: Mapping[str, list[object]]) -> Covered:
    read = {id: Failure._make(fields) for id, fields in failures.items()}
    return Covered(checksum, causes, read)


def _conversations(failures: Iterable[Failure]) -> int:
    return len({each.conversation for each in failures})


def _file(root: Path) -> Path:
    name = hashlib.sha256(os.fsencode(root.resolve())).hexdigest()[:16]
    return data_folder() / "recurrence" / f"{name}.json"
