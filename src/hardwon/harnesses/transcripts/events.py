"""The events that every harness's transcript is read into, and what a format must provide."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

Record = dict[str, Any]
Kind = Literal["prompt", "text", "call", "result", "interruption", "denial", "usage"]
Action = Literal["shell", "edit", "read", "other"]

MAX_TEXT = 16_000
CUT = "\n[…]\n"

# What hardwon and the harnesses add to prompts and results.
_ADDED = re.compile(
    r"<(learned|system-reminder|hook_context|ide_[a-z_]+)(?: [^>\n]{0,200})?>.*?(?:</\1>|\Z)", re.S
)
_TARGETS = ("command", "file_path", "path", "notebook_path", "url", "pattern", "query", "skill")


class Context(NamedTuple):
    """Where an event happened. What the transcript does not record is empty.

    A subagent has its parent's `conversation`, and its own id in `subagent`. `headless` means that
    the harness was started with a prompt, which a program may have written.
    """

    harness: str
    conversation: str = ""
    subagent: str = ""
    folder: str = ""
    branch: str = ""
    model: str = ""
    provider: str = ""
    headless: bool = False


class Event(NamedTuple):
    """One thing that happened in a conversation, at `time` seconds since the epoch.

    | kind | text |
    | --- | --- |
    | `prompt` | The person's own words |
    | `text` | What the agent said |
    | `call` | The command, or else the file or query that `tool` was given |
    | `result` | The output. A call that was cancelled, or that a hook stopped, has no result. |
    | `denial` | The person's reason for refusing a call, if they gave one |
    | `interruption`, `usage` | Empty |

    A call, its result and its denial share an `id`. A fork's copy of an event keeps the id. A
    call is `unsandboxed` if the agent asked to run it outside the harness's sandbox.
    """

    kind: Kind
    id: str
    time: float
    context: Context
    text: str = ""
    tool: str = ""
    action: Action = "other"
    failed: bool = False
    tokens: int = 0
    unsandboxed: bool = False


class Parser:
    """Turns one transcript's records into events, in order.

    All that it remembers between records is in `context` and `memory`, which is JSON, so that
    reading can stop after any line and go on in another process.
    """

    def __init__(self, context: Context, memory: Record) -> None:
        self.context = context
        self.memory = memory

    def parse(self, record: Record) -> Sequence[Event] | None:
        """Return the record's events, or None for a record of an unknown type."""
        raise NotImplementedError


class Status(NamedTuple):
    """When a transcript last changed, and a number that changes with it: for a file, its size."""

    version: int
    modified: float


class Database(NamedTuple):
    """How to read a harness's one database of conversations. Each function may raise `OSError`."""

    conversations: Callable[[Path], Iterable[Path]]
    records: Callable[[Path], Iterator[Record]]
    status: Callable[[Path], Status]


class Format(NamedTuple):
    """How one harness keeps its transcripts.

    `folder_of` gives the working folder that a record names, or None if the record does not show
    that the file is of this format. `candidates` lists the files that may be of conversations in
    some folders, given the harness's home folder and the environment. Lines that `is_noise` picks
    out are not even decoded. Records of the `input_types` may be shown to the agent, and yet have
    no event.
    """

    harness: str
    parser: type[Parser]
    folder_of: Callable[[Record], str | None]
    candidates: Callable[[Sequence[Path], Path, Mapping[str, str]], Iterable[Path]]
    is_noise: Callable[[bytes], object]
    input_types: Sequence[str] = ()
    database: Database | None = None
    context_of: Callable[[Path], Context] | None = None
    """Gives what only a transcript's path says, if its records do not name their folder."""


def time_of(record: Record) -> float:
    """Return a record's time, or 0 if it has none."""
    stamp = record.get("timestamp")
    return datetime.fromisoformat(stamp).timestamp() if stamp else 0.0


def target_of(arguments: Any) -> str:
    """Return the argument that says most about a call."""
    if isinstance(arguments, dict):
        for name in _TARGETS:
            if isinstance(value := arguments.get(name), str):
                return bounded(value)
    return ""


def own_text(text: str) -> str:
    """Return a prompt or result without what was added to it, and bounded."""
    return bounded(_ADDED.sub("", text) if "<" in text else text).strip()


def bounded(text: str) -> str:
    """Return a text, or its start and end if it is long.

    No word is split, since the guard would not know half of a secret.
    """
    if not isinstance(text, str):
        raise TypeError("A record has something else where its text should be.")
    if len(text) <= MAX_TEXT:
        return text
    half = (MAX_TEXT - len(CUT)) // 2
    head, tail = f". {text[:half]}.".rsplit(None, 1)[0], f".{text[-half:]} .".split(None, 1)[1]
    return head[2:] + CUT + tail[:-2]
