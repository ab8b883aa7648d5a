"""Describe a request for its reviewers: each note, why it is there, and what it replaces."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hardwon.curation.report import REASONS
from hardwon.git.objects import Commit
from hardwon.guard.display import counted, printable
from hardwon.guard.guard import Guard
from hardwon.notes.layout import CAPS, is_note_path
from hardwon.notes.lines import clipped
from hardwon.notes.merging import parsed
from hardwon.notes.note import Note
from hardwon.notes.triggers import with_triggers
from hardwon.store.authors import shown_author
from hardwon.store.overlay import changed_by
from hardwon.store.repository import Repository
from hardwon.store.requests import Commits
from hardwon.store.trailers import parse_message

# GitHub takes 65,536 characters, and Linux 128 KB in one argument.
_MAX_BYTES = 60_000
_NAMED_IN_COMMIT = 20
_VERBS = {
    "retired": "Retire",
    "superseded": "Replace",
    "archived": "Archive",
    "suspended": "Suspend",
    "active": "Restore",
}
_HOW = (
    "Merge, squash or rebase as you like, and edit or delete any note first. Keep the file in "
    "`.hardwon/requests`: it records who taught what. To turn it all down, close the request and "
    "delete its branch."
)


class Description(NamedTuple):
    title: str
    body: str
    """Markdown, in which all that a person or a model wrote is code, and so only text."""


class _Item(NamedTuple):
    path: str
    old: Note | None
    new: Note | None
    commit: Commit

    @property
    def heading(self) -> str:
        old, new = self.old, self.new
        if new is None:
            verb = "Delete" if old else "Change"
        elif old is None:
            verb = "Add" if new.status in ("active", "pending") else "Record as out of use"
        else:
            verb = "Edit" if old.status == new.status else _VERBS.get(new.status, "Edit")
        note = new or old
        return f"{verb} {plain_name(note.slug if note else self.path)}"


def plain_name(name: str) -> str:
    """Return a name that no git host reads as a mention, a link or a command."""
    return re.sub(r"[^\w./-]+", "-", name)[:100]


def quoted(guard: Guard, text: str) -> str:
    """Return text as a block of code."""
    text = printable(guard.scrub(text))
    text = text if len(text) <= 2 * CAPS.text else f"{text[: 2 * CAPS.text]}…"
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return f"{fence}text\n{text}\n{fence}"


def code(guard: Guard, text: str) -> str:
    """Return text as code within a line."""
    return f"`{clipped(printable(guard.scrub(text)), 300).replace('`', chr(39))}`"


def fitting(sections: Sequence[str] | Iterator[str], total: int) -> Iterator[str]:
    """Yield as many sections as a git host takes, and then how many are left out."""
    size = 0
    for at, section in enumerate(sections):
        if (size := size + len(section.encode()) + 2) > _MAX_BYTES:
            yield f"And {total - at} more, which do not fit here."
            return
        yield section


def describe(repo: Repository, guard: Guard, commits: Commits) -> Description:
    items = _items(repo, commits)
    sections = (_section(repo, guard, item) for item in items)
    body = [*fitting(sections, len(items)), "---", _HOW]
    return Description(_title(guard, items), "\n\n".join(body) + "\n")


def commit_text(repo: Repository, guard: Guard, commits: Commits) -> str:
    """Return a message with names only: git hosts obey some words anywhere in a message."""
    items = _items(repo, commits)
    lines = [f"- {guard.scrub(item.heading)}\n" for item in items[:_NAMED_IN_COMMIT]]
    return f"{_title(guard, items)}\n\n{''.join(lines)}"


def _items(repo: Repository, commits: Commits) -> list[_Item]:
    """List the changed files, but for the notes that another of them is said to replace."""
    items: dict[str, _Item] = {}
    for sha, kind in commits.items():
        commit = repo.objects.commit(sha)
        for path, old, new in changed_by(repo.objects, sha, kind):
            was, now = (parsed(path, d) if is_note_path(path) else None for d in (old, new))
            items[path] = _Item(path, items[path].old if path in items else was, now, commit)
    replaced = {id for item in items.values() if item.new for id in item.new.supersedes}
    found = [
        item
        for item in items.values()
        if not (item.new and item.new.status == "superseded" and item.new.id in replaced)
    ]
    return sorted(found, key=lambda item: not (item.new or item.old))


def _title(guard: Guard, items: Sequence[_Item]) -> str:
    first = guard.scrub(items[0].heading) if items else "Change the notes"
    return f"{first}, and {counted(len(items) - 1, 'more change')}" if items[1:] else first


def _section(repo: Repository, guard: Guard, item: _Item) -> str:
    parts = [f"### {guard.scrub(item.heading)}"]
    old, new = item.old, item.new
    if note := new or old:
        parts.append(quoted(guard, _said(note)))
    parts.append(_why(guard, item))
    if old and new and _said(old) != _said(new):
        parts += ["It said:", quoted(guard, _said(old))]
    view = repo.view()
    for id in new.supersedes if new and new.status == "active" and not old else ():
        for other in view.notes(view.rows_with_id(id)[:1]):
            parts += [f"It replaces {code(guard, other.slug)}:", quoted(guard, _said(other))]
    if new and new.superseded_by:
        for other in view.notes(view.rows_with_id(new.superseded_by)[:1]):
            parts += [f"{code(guard, other.slug)} takes its place:", quoted(guard, _said(other))]
    return "\n\n".join(parts)


def _said(note: Note) -> str:
    marks = [f"{name}: true" for name in ("pinned", "stop") if getattr(note, name)]
    return "\n".join([with_triggers(note.text or note.description, note.triggers), *marks])


def _why(guard: Guard, item: _Item) -> str:
    who = shown_author(item.commit, guard)
    by = f", by {code(guard, who)}" if who else ""
    note = item.new or item.old
    for record in parse_message(item.commit.message):
        run = code(guard, record.run or "")
        own = {e.verb: e.detail for e in record.events if note and e.subject == note.id}
        if "accepted" in own and record.run:
            if record.act == "curated":
                why = f"Why: it was learned in the run {run}{by}."
            else:
                why = f"Why: it was learned in the run {run}, and accepted in review{by}."
            if record.judge and own["accepted"]:
                why += f" The judge {code(guard, record.judge)} answered"
                why += f" {code(guard, own['accepted'])}."
            doubt = REASONS.get(own.get("doubted", ""))
            return f"{why} It gets a low rank, since {doubt}." if doubt else why
        if record.act == "undone":
            return f"Why: the run {run} was undone{by}."
        if reason := next(filter(None, map(REASONS.get, own.values())), None):
            return f"Why: {reason}."
    why = f"Why: {code(guard, item.commit.message.partition(chr(10))[0])}{by}."
    if note and note.runs and not item.old:  # It comes from another store.
        return f"{why} It was learned in the run {code(guard, note.runs[0])}."
    return why
