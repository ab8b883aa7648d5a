"""Stream the events of one transcript, from its start or from a saved position."""

import codecs
import json
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hardwon.errors import FormatError
from hardwon.harnesses.transcripts.events import Context, Event, Format, Record, Status, time_of
from hardwon.harnesses.transcripts.lines import read_lines
from hardwon.harnesses.transcripts.storage import FORMATS, open_transcript, status_of

# Claude Code can write many titles and snapshots before the first message.
_OPENING_LINES = 2000
# What decoding and parsing raise for a line of another shape than its type should have.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


class Position(NamedTuple):
    """Where reading stopped. `Position(*json.loads(json.dumps(position)))` reads on the same.

    `state` may hold the output of a command that is still running, which is not scrubbed.
    """

    offset: int = 0
    state: Record | None = None


class Transcript:
    """One transcript of any known harness. Another file raises `FormatError`.

    `folder` is where the conversation began. After `events` has been read to its end, `position`
    says where to go on from, `conversation` has the conversation's id, and `unknown` counts the
    lines that were not understood. `forked_from` has the id of the conversation that this one
    continues, if the harness names it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.format, folder = _identify(path)
        context_of = self.format.context_of
        self._context = context_of(path) if context_of else Context(self.format.harness)
        self.folder = folder or self._context.folder
        self.position = Position()
        self.conversation = self.forked_from = ""
        self.unknown = 0

    def status(self) -> Status:
        return status_of(self.path)

    def events(self, start: Position | None = None) -> Iterator[Event]:
        """Yield the events after `start`. A half-written last line is left for the next time.

        A file that has become shorter than `start` was rewritten, and is read from its beginning.
        """
        if start is None or (not self.format.database and start.offset > self.status().version):
            start = Position()
        state = deepcopy(start.state) or {"context": list(self._context), "memory": {}}
        parser = self.format.parser(Context(*state["context"]), state["memory"])
        is_noise, self.unknown, unfinished = self.format.is_noise, 0, False
        with open_transcript(self.path) as file:
            offset = file.seek(start.offset)
            for line, ended in read_lines(file):
                try:
                    events = () if ended and is_noise(line) else parser.parse(_record(line))
                except _MALFORMED:
                    events, unfinished = None, not ended
                if unfinished:
                    break
                offset = file.tell()
                if events:
                    yield from events
                elif events is None and line.strip():
                    self.unknown += 1
        self.conversation = parser.context.conversation
        self.forked_from = parser.memory.get("forked_from", "")
        self.position = Position(offset, {"context": list(parser.context), "memory": parser.memory})

    def inputs(self) -> Iterator[tuple[float, str]]:
        """Yield the time and the whole text of each prompt, tool result and attachment."""
        parser = self.format.parser(self._context, {})
        with open_transcript(self.path) as file:
            for line, _ in read_lines(file):
                with suppress(*_MALFORMED):
                    record = _record(line)
                    kinds = {event.kind for event in parser.parse(record) or ()}
                    if kinds & {"prompt", "result"} or record["type"] in self.format.input_types:
                        yield time_of(record), "\n".join(_strings(record))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _record(line: bytes) -> Record:
    record: Record = json.loads(line.removeprefix(codecs.BOM_UTF8).decode(errors="replace"))
    return record


def _identify(path: Path) -> tuple[Format, str]:
    if path.suffix == ".zst":
        raise FormatError("Compressed transcripts are not read. Unpack them with 'zstd -d'.")
    with open_transcript(path) as file:
        for line, _ in islice(read_lines(file), _OPENING_LINES):
            try:
                record = _record(line)
                for each in FORMATS:
                    if (folder := each.folder_of(record)) is not None:
                        return each, folder
            except _MALFORMED:
                continue
    raise FormatError("No conversation of a harness that hardwon knows is in it.")
