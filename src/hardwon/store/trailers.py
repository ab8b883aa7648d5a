"""Write and read commit trailers, the only record of what each run was given, used and taught.

They hold ids, reason codes and numbers, never the text of a task or a note.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from hardwon.errors import Invalid

OUTCOMES = ("success", "failure", "cancelled", "abandoned")

# What a record is about, by the trailer that opens it.
_ACTS = {
    "proposed": "Run-Id",
    "curated": "Curated-Run",
    "reviewed": "Reviewed-Run",
    "undone": "Undone-Run",
    "reinstated": "Reinstated-Run",
    "reported": "Reported-Run",
}
_TEXTS = {
    "seed": "Seed",
    "outcome": "Outcome",
    "judge": "Judge",
    "job": "Job",
    "started": "Started",
}
_LISTS = {
    "given": "Given",
    "recalled": "Recalled",
    "given_at": "Given-At",
    "held_back": "Held-Back",
    "holdback": "Holdback",
    "work": "Unmerged-Work",
    "usage": "Judge-Usage",
}
_VERBS = {
    "accepted": "Accepted",
    "doubted": "Doubted",
    "added": "Added",
    "edited": "Edited",
    "used": "Used",
    "relearned": "Relearned",
    "superseded": "Superseded",
    "archived": "Archived",
    "suspended": "Suspended",
    "retired": "Retired-Learning",
    "restored": "Restored",
    "held": "Held",
    "rejected": "Rejected",
    "refused": "Refused",
    "workflow": "Workflow",
    "served": "Served",
    "tried": "Tried",
    "reverted": "Reverted",  # Its detail is the verb of the subject's event that it takes back.
}
_NOT_ON_MAIN = ("held", "rejected", "refused", "workflow", "served", "tried")
_MEANING = {
    trailer: (table, name)
    for table in (_ACTS, _TEXTS, _LISTS, _VERBS)
    for name, trailer in table.items()
}
KEYS = (*_MEANING, "Learning-Id")


class Event(NamedTuple):
    """What happened to `subject`: a note's id, a workflow's name, or `-` for a refused note."""

    verb: str
    subject: str
    detail: str = ""


class Record(NamedTuple):
    """What one commit says of one run or, with no `act`, of a person's own change."""

    act: str | None = None
    run: str | None = None
    seed: str | None = None
    outcome: str | None = None
    given: Sequence[str] = ()
    recalled: Sequence[str] = ()
    held_back: Sequence[str] = ()
    holdback: Sequence[str] = ()
    """The share held back, if the run was part of an experiment."""
    judge: str | None = None
    usage: Sequence[str] = ()
    """The judge's calls, bytes sent, input tokens and output tokens."""
    events: Sequence[Event] = ()
    job: str | None = None
    """For a run with workflows, a digest of its task."""
    started: str | None = None
    """In a proposal, when its run started, in microseconds."""
    given_at: Sequence[str] = ()
    """For each note that was given from a later commit than the seed: its id, then that commit."""
    work: Sequence[str] = ()
    """In a proposal, the words of a JSON object: by a note's position, its branch's work."""


def started_at(record: Record) -> float | None:
    started = record.started or ""
    return int(started) / 1e6 if started.isdecimal() and len(started) < 20 else None


def check_outcome(outcome: str | None) -> str | None:
    if outcome is not None and outcome not in OUTCOMES:
        raise Invalid(f"An outcome is one of: {', '.join(OUTCOMES)}.")
    return outcome


def render_message(subject: str, records: Iterable[Record]) -> str:
    """Build a commit message. No value can start a line of its own."""
    pairs = [pair for record in records for pair in _trailers(record)]
    trailers = "".join(f"{key}: {' '.join(value.split())}\n" for key, value in pairs)
    return f"{' '.join(subject.split())}\n" + (f"\n{trailers}" if trailers else "")


def _trailers(record: Record) -> list[tuple[str, str]]:
    pairs = [(_ACTS[record.act], record.run)] if record.act else []
    pairs += [(key, getattr(record, name)) for name, key in _TEXTS.items()]
    pairs += [(key, " ".join(getattr(record, name))) for name, key in _LISTS.items()]
    pairs += [(_VERBS[verb], f"{subject} {detail}") for verb, subject, detail in record.events]
    touched = {
        subject
        for verb, subject, detail in record.events
        if (detail if verb == "reverted" else verb) not in _NOT_ON_MAIN
    }
    pairs += [("Learning-Id", id) for id in sorted(touched)]
    return [(key, value) for key, value in pairs if value]


def parse_message(message: str) -> list[Record]:
    """Parse the records in a message's last paragraph, skipping other tools' trailers."""
    _, gap, block = message.replace("\r\n", "\n").rstrip().rpartition("\n\n")
    records: list[Record] = []
    for line in block.split("\n") if gap else ():
        key, _, value = line.partition(": ")
        if key not in _MEANING or not (words := value.split()):
            continue
        table, name = _MEANING[key]
        if table is _ACTS or not records:
            records.append(Record(events=[]))
        record = records[-1]
        if table is _ACTS:
            records[-1] = record._replace(act=name, run=words[0])
        elif table is _VERBS:
            event = Event(name, words[0], " ".join(words[1:]))
            records[-1] = record._replace(events=[*record.events, event])
        else:
            fields: dict[str, Any] = {name: words if table is _LISTS else words[0]}
            records[-1] = record._replace(**fields)
    return records
