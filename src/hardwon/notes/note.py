"""Read and write a note: a Markdown file with optional front matter, as Claude Code has them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from hardwon.errors import FormatError, Invalid
from hardwon.notes.frontmatter import (
    GROUPS,
    STATUSES,
    Block,
    Field,
    find_block,
    indent_of,
    plain_key,
    read_items,
    read_list,
    read_text,
    read_word,
    says_inactive,
    stray_status,
    write_value,
)
from hardwon.notes.layout import CAPS, is_run_id, learning_id
from hardwon.notes.lines import clipped, read_lines, with_lf
from hardwon.notes.triggers import LABELS, NO_TRIGGERS, Triggers, make_triggers

# Whatever a run may note fits whole: a cut could drop its "unless", which no judge would see.
DESCRIPTION_LIMIT = CAPS.text
TYPES = ("user", "feedback", "project", "reference")
TYPE_OF_KIND = {
    "lesson": "feedback",
    "correction": "feedback",
    "fact": "project",
    "preference": "user",
}

_PROVENANCE = ("runs", "sha", "untrusted")
_NO = ("", "false", "no", "off", "0")
_YES = ("true", "yes", "on", "1")
MARKS = ("pinned", "stop")
"""The keys that only a person sets."""
WORK = "unmerged"
"""The key that describes the work which a note waits for."""
_TYPED = ("untrusted", "uses", *MARKS)
_PROSE = ("name", "description")
_AS_WRITTEN = (
    rb"---\nname: (?P<name>[\w-]+)\ndescription: (?P<description>[\w\"][^\r\n]*[!-~])\n"
    rb"type: (?P<type>\w+)\nid: (?P<id>[\w-]+)\nkind: (?P<kind>\w+)\nstatus: (?P<status>active)\n"
    rb"provenance:\n  runs: (?P<runs>\[[\w\", .-]*\])\n(?:  sha: (?P<sha>\"?\w+\"?)\n)?"
    rb"  untrusted: (?P<untrusted>true|false)\nsupersedes: (?P<supersedes>\[[\w\", .-]*\])\n---\n"
)

Value = str | Sequence[str] | None


class Note(NamedTuple):
    """One note. `type` is empty if its file gives none, and `uses` is only an imported count."""

    path: str = ""
    slug: str = ""
    id: str = ""
    name: str = ""
    description: str = ""
    type: str = ""
    kind: str | None = None
    status: str = "active"
    text: str = ""
    superseded_by: str | None = None
    supersedes: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()
    sha: str | None = None
    untrusted: bool = False
    uses: int = 0
    paths: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()
    pinned: bool = False
    """Whether it is always in the section."""
    stop: bool = False
    """Whether a command that it lists is turned back once."""
    branch: str = ""
    """The branch whose work made it true, until it goes into use for everyone."""
    work: tuple[str, ...] = ()
    """That work, as `notes.work` stores it."""

    @property
    def waits(self) -> bool:
        """Whether it is in use only on its branch."""
        return self.status == "pending" and bool(self.branch)

    @property
    def triggers(self) -> Triggers:
        return Triggers(tuple(self.paths), tuple(self.commands), tuple(self.errors))


def slug_of(path: str) -> str:
    name = path.rpartition("/")[2]
    return name[:-3] if name.lower().endswith(".md") else name


def describe(text: str) -> str:
    """Return the description that a new note with this text gets."""
    return clipped(text, DESCRIPTION_LIMIT)


def words_of(note: Note) -> str:
    """Return all of a note that a run may be shown, as one text to check."""
    words = f"{note.id}\0{note.path}\0{note.name}\0{note.description}\0{note.text}"
    if not (note.paths or note.commands or note.errors or note.work):
        return words
    return "\0".join((words, *note.paths, *note.commands, *note.errors, *note.work))


def full_text(note: Note) -> str:
    """Return a note's text, below its description if that is not part of it."""
    repeats = note.description.removesuffix("…") in " ".join(note.text.split())
    return note.text if repeats else f"{note.description}\n\n{note.text}".strip()


def active_notes(notes: Iterable[Note]) -> list[Note]:
    return [note for note in notes if note.status == "active"]


def parse_note(path: str, data: bytes) -> Note:
    """Read a note. An error names the cause and the line, but not the path or any value."""
    # Nearly all notes of a large store are as we wrote them, and one pattern reads those at once.
    if written := re.match(_AS_WRITTEN, data):
        with suppress(UnicodeDecodeError):
            raw = {key: value.decode() for key, value in written.groupdict(b"").items()}
            prose = (" ".join(read_text(raw[key]).splitlines()).strip() for key in _PROSE)
            text = with_lf(data[written.end() :].decode()).strip()
            return _note(path, raw, text, raw["status"], raw["untrusted"] == "true", *prose)
    lines = read_lines(data, "The note").lines
    block = find_block(lines)
    ours = [field for field in block.fields if field.ours] if block else []
    # Where a key is repeated, the first and least nested one counts.
    fields = {f.key: f for f in sorted(ours, key=lambda f: (len(f.parents), f.start), reverse=True)}
    raw = {key: field.raw for key, field in fields.items()}
    untrusted = any(f.key == "untrusted" and read_word(f.raw).lower() not in _NO for f in ours)
    prose = (_prose(fields.get(key)) for key in _PROSE)
    note = _note(path, raw, _body(lines, block), _status(lines, block), untrusted, *prose)
    if note.status in ("pending", "suspended") and WORK in fields:
        note = with_work(note, read_items(fields[WORK], lines))
    if fields.keys().isdisjoint((*LABELS, *MARKS)):
        return note
    lists = ([i for f in ours if f.key == key for i in read_items(f, lines)] for key in LABELS)
    # Other tools keep a `pinned` of their own under `metadata`.
    said = {f.key for f in ours if not f.parents and read_word(f.raw).lower() in _YES}
    note = with_lists(note, make_triggers(*lists))
    return note._replace(pinned="pinned" in said, stop="stop" in said)


def with_lists(note: Note, triggers: Triggers) -> Note:
    return note._replace(paths=triggers.paths, commands=triggers.commands, errors=triggers.errors)


def with_work(note: Note, work: Sequence[str]) -> Note:
    return note._replace(branch=name, work=tuple(work)) if (name := branch_in(work)) else note


def branch_in(work: Sequence[str]) -> str:
    """Return the name of the branch that stored work is on, or "" for no work."""
    return next((line.removeprefix("branch ") for line in work if line.startswith("branch ")), "")


def _note(
    path: str, raw: Mapping[str, str], text: str, status: str, untrusted: bool, *prose: str
) -> Note:
    id, kind, uses = (read_word(raw.get(key, "")) for key in ("id", "kind", "uses"))
    name, description = prose
    return Note(
        path=path,
        slug=slug_of(path),
        # An id goes into commit trailers, so one of any other shape is not taken.
        id=id if is_run_id(id) else learning_id("", path),
        name=name or slug_of(path),
        description=description or _first_line(text),
        type=read_word(raw.get("type", "")).lower() or TYPE_OF_KIND.get(kind.lower(), ""),
        kind=kind.lower() or None,
        status=status,
        text=text,
        superseded_by=read_word(raw.get("supersededby", "")) or None,
        supersedes=read_list(raw.get("supersedes", "")),
        runs=read_list(raw.get("runs", "")),
        sha=read_word(raw.get("sha", "")) or None,
        untrusted=untrusted,
        uses=int(uses) if uses.isdecimal() and len(uses) < 17 else 0,
    )


def _body(lines: list[str], block: Block | None) -> str:
    if block:
        below = "".join(lines[block.stop + 1 :])
        lines = [below] if below.strip() else lines[: block.start]
    return with_lf("".join(lines)).strip()


def _prose(field: Field | None) -> str:
    if field is None:
        return ""
    return " ".join((field.raw if field.prose else read_text(field.raw)).splitlines()).strip()


def _first_line(text: str) -> str:
    line = text.partition("\n")[0]
    return describe(line.lstrip("#") if line.lstrip("#").startswith(" ") else line)


def _status(lines: list[str], block: Block | None) -> str:
    """Read a status. Whatever might mean "no longer in use" is never read as active."""
    fields = block.fields if block else []
    stated = set()
    for field in fields:
        if not (field.key == "status" or field.key in GROUPS) or not field.ours:
            continue
        word = read_word(field.raw).lower()
        if field.key in GROUPS and word not in ("", "{}", "[]"):
            raise FormatError(
                f"Line {field.start + 1} has a value where keys should follow. "
                "Put each key on a line of its own, indented below it."
            )
        if field.key == "status" and word:
            if word not in STATUSES:
                raise FormatError(
                    f"Line {field.start + 1} has an unknown status. "
                    f"Use one of: {', '.join(STATUSES)}."
                )
            stated.add(word)
    if len(stated) > 1:
        raise FormatError("The front matter gives more than one status. Keep one.")
    if stated:
        return stated.pop()
    inactive = [field for field in fields if says_inactive(field)]
    if any(field.ours for field in inactive):
        return "superseded"
    if line := inactive[0].start + 1 if inactive else stray_status(lines, block):
        raise FormatError(
            f"Line {line} may take the note out of use, but is not where a status belongs. "
            "Give the status in front matter at the top of the file, between two '---' lines."
        )
    return "active"


def new_note(
    path: str,
    text: str,
    *,
    id: str,
    kind: str | None,
    type: str | None = None,
    name: str | None = None,
    description: str | None = None,
    runs: Iterable[str] = (),
    sha: str | None = None,
    untrusted: bool = False,
    supersedes: Iterable[str] = (),
    triggers: Triggers = NO_TRIGGERS,
) -> Note:
    if kind is not None and kind not in TYPE_OF_KIND:
        raise Invalid(f"A note's kind is one of: {', '.join(TYPE_OF_KIND)}.")
    note = Note(
        path=path,
        slug=slug_of(path),
        id=id,
        name=describe(name or "") or slug_of(path),
        description=describe(description or "") or describe(text),
        type=type or TYPE_OF_KIND[kind or "fact"],
        kind=kind,
        text=with_lf(text).strip(),
        supersedes=tuple(supersedes),
        runs=tuple(runs),
        sha=sha,
        untrusted=untrusted,
    )
    return with_lists(note, triggers)


def render_note(note: Note, *, from_base: bool = False) -> bytes:
    """Write a whole new file. To change a file that exists, use `set_fields` and `set_text`.

    With `from_base`, the file says that its `sha` is a branch's base, and not a run's seed.
    """
    keys = ("name", "description", "type", "id", "kind", "status")
    lines = ["---", *(_line(key, getattr(note, key)) for key in keys if getattr(note, key))]
    lines += [_line(key, items) for key, items in note.triggers.stated().items()]
    lines += [_line(key, "true") for key in MARKS if getattr(note, key)]
    lines += [_line(WORK, note.work)] if note.work else []
    lines += ["provenance:", _line("  runs", note.runs)]
    lines += [_line("  sha", note.sha)] if note.sha else []
    lines += [_line("  untrusted", str(note.untrusted).lower())]
    lines += [_line("  shaFrom", "branch-base")] if from_base else []
    lines += [_line("uses", str(note.uses))] if note.uses else []
    lines += [_line("supersedes", note.supersedes)]
    lines += [_line("superseded_by", note.superseded_by)] if note.superseded_by else []
    return "\n".join([*lines, "---", note.text, ""]).encode()


def _line(label: str, value: str | Sequence[str]) -> str:
    typed = label.strip() in _TYPED and isinstance(value, str) and value.isalnum()
    return f"{label}: {value if typed else write_value(value)}"


def set_fields(data: bytes, fields: Mapping[str, Value]) -> bytes:
    """Set keys where they stand, add those that are missing, and remove those given as None."""
    for key, value in fields.items():
        data = _set_field(data, key, value)
    return data


def set_triggers(data: bytes, triggers: Triggers) -> bytes:
    """Give a note these triggers. A list that is the same stays as it was typed."""
    old = parse_note("", data).triggers
    for key, before, after in zip(LABELS, old, triggers, strict=True):
        if before != after:
            data = set_fields(set_fields(data, {key: None}), {key: after or None})
    return data


def _set_field(data: bytes, key: str, value: Value) -> bytes:
    file = read_lines(data, "The note")
    lines, block = file.lines, find_block(file.lines)
    if block is None:
        if value is None:
            return data
        return file.join(["---", _line(key, value), f"---{file.end}", *lines])
    found = [field for field in block.fields if field.ours and field.key == plain_key(key)]
    for field in reversed(found):
        if value is None:
            del lines[field.start : field.stop]
        elif _differs(field, value):
            lines[field.start : field.stop] = [_line(field.label, value)]
    if value is not None and not found:
        at, indent = _place(lines, block, key)
        lines.insert(at, _line(indent + key, value))
    if found and lines[:2] == [f"---{file.end}"] * 2 and find_block(lines[2:]) is None:
        del lines[:2]  # Taking back the only field leaves the file as it was before.
    return file.join(lines)


def _differs(field: Field, value: str | Sequence[str]) -> bool:
    if isinstance(value, str):
        return read_text(field.raw) != value
    return read_list(field.raw) != tuple(value)


def _place(lines: list[str], block: Block, key: str) -> tuple[int, str]:
    """Find the position and indent for a new key: with its kin under `provenance:`, else last."""
    kin = [f for f in block.fields if f.ours and "provenance" in f.parents and key in _PROVENANCE]
    if kin:
        return kin[0].start, indent_of(kin[0].label)
    top = [field for field in block.fields if not field.parents]
    return block.stop, min((indent_of(field.label) for field in top), key=len, default="")


def set_text(data: bytes, text: str) -> bytes:
    """Replace the body. The text stays text, even if it looks like front matter."""
    file = read_lines(data, "The note")
    block = find_block(file.lines)
    body = [line + file.end for line in with_lf(text).strip().split("\n")]
    mistakable = any(line.lstrip("\ufeff \t").startswith("---") for line in body) or stray_status(
        body, None
    )
    if mistakable:
        file = read_lines(set_fields(data, {"status": _status(file.lines, block)}), "The note")
        block = find_block(file.lines)
    head = file.lines[: block.stop + 1] if block else []
    gap = [line for line in file.lines[len(head) : len(head) + 1] if head and not line.strip()]
    return file.join([*head, *gap, *body])


# A preference is about the person, and only a personal store takes one.
NOTE_KINDS = ("lesson", "fact", "correction", "preference")
KINDS = (*NOTE_KINDS, "used", "workflow")


class Candidate(NamedTuple):
    """What one `learn` call noted. `id` names the note used or corrected, or a saved workflow."""

    call_id: str
    kind: str
    text: str
    evidence: tuple[str, ...] = ()
    id: str | None = None
    untrusted: bool = False
    paths: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    errors: tuple[str, ...] = ()

    @property
    def triggers(self) -> Triggers:
        return Triggers(tuple(self.paths), tuple(self.commands), tuple(self.errors))
