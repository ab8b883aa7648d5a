"""The file formats of the review ref: held and rejected notes, and accepted notes' evidence."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from hardwon.errors import FormatError
from hardwon.notes.note import Note, branch_in
from hardwon.notes.triggers import LABELS, Triggers

_VERSION = 1
# Readers of format 1 refuse a field that they do not know, so triggers follow this in the evidence.
_TRIGGERS = "Applies to:"
# Then its branch's work, after this.
_WORK = "True only on a branch that is not merged:"
# And last of all this, if it holds.
_FROM_BASE = "Its run named no seed on main, so the base of its proposal stands in."


class Held(NamedTuple):
    """A candidate that is kept off `main`."""

    id: str
    slug: str
    kind: str
    text: str
    status: str
    """`held` while it waits for a person, or `rejected`."""
    reason: str
    runs: Sequence[str]
    seed: str | None = None
    untrusted: bool = True
    evidence: Sequence[str] = ()
    answers: Mapping[str, float] = {}
    clashes: Sequence[str] = ()
    """The ids of the notes that it contradicts, repeats or may replace."""
    rules: str = ""
    """The rules that its run was started with, for when it is judged again."""
    at: int = 0
    shared: bool = False
    """Whether its proposal came from a remote, and so this entry may go back there."""
    paths: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    work: tuple[str, ...] = ()
    """The unmerged work that made it true, as `notes.work` stores it."""
    from_base: bool = False
    """Whether `seed` is only the commit that its run's branch starts from."""

    @classmethod
    def of(cls, note: Note, status: str, reason: str) -> "Held":
        kind, runs = note.kind or "lesson", list(note.runs)
        entry = cls(note.id, note.slug, kind, note.text, status, reason, runs, note.sha)
        return entry._replace(untrusted=note.untrusted).with_triggers(note.triggers)

    @property
    def branch(self) -> str:
        return branch_in(self.work)

    @property
    def triggers(self) -> Triggers:
        return Triggers(tuple(self.paths), tuple(self.commands), tuple(self.errors))

    def with_triggers(self, triggers: Triggers) -> "Held":
        paths, commands, errors = triggers
        return self._replace(paths=paths, commands=commands, errors=errors)


def entry_path(id: str) -> str:
    return f"entries/{id[-2:]}/{id}.json"


def evidence_path(id: str) -> str:
    return f"evidence/{id[-2:]}/{id}.json"


def is_entry_path(path: str) -> bool:
    return path.startswith("entries/") and path.endswith(".json")


def render_entry(entry: Held) -> bytes:
    fields = {key: value for key, value in entry._asdict().items() if key not in LABELS}
    if (lines := entry.triggers.lines()) or _TRIGGERS in entry.evidence:
        fields["evidence"] = [*entry.evidence, _TRIGGERS, *lines]
    if fields.pop("work") or _WORK in entry.evidence:
        fields["evidence"] = [*fields["evidence"], _WORK, *entry.work]
    if fields.pop("from_base"):
        fields["evidence"] = [*fields["evidence"], _FROM_BASE]
    return render_json({"version": _VERSION, **fields})


def render_json(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, indent=1).encode() + b"\n"


def parse_entry(data: bytes) -> Held:
    try:
        fields = json.loads(data)
        if fields.pop("version") != _VERSION:
            raise FormatError("A review entry is from a newer hardwon. Upgrade to read it.")
        entry = Held(**fields)
        json.dumps(entry, ensure_ascii=False).encode()  # Half a surrogate pair is JSON, not text.
        if _is_well_formed(entry) and fields.keys().isdisjoint((*LABELS, "work", "from_base")):
            if entry.evidence[-1:] == [_FROM_BASE]:
                entry = entry._replace(evidence=entry.evidence[:-1], from_base=True)
            return _with_stored_triggers(_with_stored_work(entry))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise FormatError("A review entry is damaged.")


def _with_stored_work(entry: Held) -> Held:
    if _WORK not in entry.evidence:
        return entry
    at = max(at for at, item in enumerate(entry.evidence) if item == _WORK)
    return entry._replace(evidence=entry.evidence[:at], work=tuple(entry.evidence[at + 1 :]))


def _with_stored_triggers(entry: Held) -> Held:
    if _TRIGGERS not in entry.evidence:
        return entry
    at = max(at for at, item in enumerate(entry.evidence) if item == _TRIGGERS)
    pairs = [line.partition(": ") for line in entry.evidence[at + 1 :]]
    if not all(label in LABELS.values() for label, _, _ in pairs):
        return entry
    lists = (tuple(text for label, _, text in pairs if label == each) for each in LABELS.values())
    return entry._replace(evidence=entry.evidence[:at]).with_triggers(Triggers(*lists))


def _is_well_formed(entry: Held) -> bool:
    lists = (entry.runs, entry.evidence, entry.clashes)
    texts = (*entry[:6], entry.rules, entry.seed or "", *(item for each in lists for item in each))
    return (
        all(isinstance(each, list | tuple) for each in lists)
        and all(isinstance(text, str) for text in texts)
        and all(isinstance(number, int | float) for number in (entry.at, *entry.answers.values()))
    )
