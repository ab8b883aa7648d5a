"""Keep summaries that an edit outdated away from runs, even if their files still have them.

hardwon's own edits rewrite a note's description, name and index line. One that is made with git
may not, so the cache records which of them were written for an earlier text.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from hardwon.errors import FormatError
from hardwon.notes.index import (
    IndexLine,
    index_line,
    is_outdated_line,
    numbered_index,
    parse_index,
    replace_lines,
)
from hardwon.notes.layout import CAPS, INDEX, is_note_path, learning_id
from hardwon.notes.note import Note, describe, parse_note, set_fields
from hardwon.notes.rewording import Edit, with_description, with_name
from hardwon.store.cache import Connection
from hardwon.store.view import IDLE, LIVE, View, text_digest

if TYPE_CHECKING:
    from hardwon.git.objects import Objects
    from hardwon.git.trees import Entry

Lines = list[tuple[str, list[int]]]
_FIELDS = ("description", "name")


def record_edits(
    db: Connection, objects: "Objects", parent: str, sha: str, reworded: Sequence[Note] = ()
) -> list[tuple[str, bytes]]:
    """Record what one commit's edits outdated. Return the path and text digest of each note.

    The `reworded` notes kept their description through an edit that a squash has hidden.
    """
    edits = [Edit(note._replace(text=note.description), note) for note in reworded]
    for path, old, new in objects.diff(parent, sha):
        if old and new and is_note_path(path) and path.isprintable():
            with suppress(FormatError):
                edits.append(Edit(*(parse_note(path, _read(objects, e)) for e in (old, new))))
    if not edits:
        return []
    before, after = (_index(objects, commit) for commit in (parent, sha))
    kept: dict[str, list[IndexLine]] = {}
    for line in before & after:
        for path in line.links:
            kept.setdefault(path, []).append(line)
    changed = [edit.new for edit in edits if _record(db, edit, kept.get(edit.new.path, ()))]
    return [(note.path, text_digest(note.text)) for note in changed]


def needs_history(files: Mapping[str, bytes]) -> bool:
    """Return whether a commit has a summary that only its history can show to be up to date.

    That is any which is not what hardwon would make of the note's text now.
    """
    notes = {}
    for path in filter(is_note_path, files):
        with suppress(FormatError):
            note = notes[path] = parse_note(path, files[path])
            if note.description not in ("", describe(note.text)):
                return True
            if note.name not in ("", note.slug) and note.name != with_name(note).name:
                return True
    with suppress(FormatError):
        for line in parse_index(files.get(INDEX, b"")):
            if any(index_line(notes[path]) != line.text for path in line.links if path in notes):
                return True
    return False


def corrected(db: Connection, note: Note) -> Note:
    """Return the note as runs get it: with a description and a name that fit its text."""
    if _describes_its_first_text(note):
        edit = Edit(note._replace(text=note.description), note)
        _record(db, edit, [IndexLine(index_line(note), (note.path,))])
    if not db.execute("SELECT 1 FROM outdated WHERE path = ?", (note.path,)).fetchone():
        return note
    outdated = _outdated(db, note)
    if text_digest(note.description) in outdated:
        note = with_description(note)
    return with_name(note) if text_digest(note.name) in outdated else note


def current_lines(db: Connection, lines: Lines) -> Lines:
    """Return the index with a generated line in place of each outdated one."""
    rows = db.execute(
        "SELECT id, line, words FROM docs LEFT JOIN outdated USING (path, digest)"
        " WHERE id IN (SELECT value FROM json_each(?))"
        " AND (words NOT NULL OR line NOT LIKE '- [%')",
        (json.dumps([row for _, rows in lines for row in rows]),),
    ).fetchall()
    generated = {row: line for row, line, _ in rows}
    outdated = {(row, words) for row, _, words in rows}

    def is_outdated(text: str, row: int) -> bool:
        # The generated line has no link if the file's own name is outdated.
        same_but_link = (
            row in generated and text.partition(") — ")[2] == generated[row].partition(" — ")[2]
        )
        return same_but_link or (row in generated and (row, text_digest(text)) in outdated)

    current: Lines = []
    for text, named in lines:
        if not any(is_outdated(text, row) for row in named):
            current.append((text, named))
        elif len(named) == 1:  # Notes that shared a line each get one when a section is built.
            current.append((generated[named[0]], named))
    return current


def _record(db: Connection, edit: Edit, lines: Sequence[IndexLine]) -> bool:
    old, new, followed = edit.old, edit.new, edit.followed()
    fields = [(getattr(old, key), getattr(new, key), getattr(followed, key)) for key in _FIELDS]
    found = [now for _, now, wanted in fields if now != wanted]
    found += [line.text for line in lines if is_outdated_line(line, Edit(old, followed))]
    rewritten = {text_digest(now) for was, now, _ in fields if was != now}
    known = _outdated(db, new)
    words = (known | _outdated(db, old) | set(map(text_digest, found))) - rewritten
    key = (new.path, text_digest(new.text))
    db.execute("DELETE FROM outdated WHERE path = ? AND digest = ?", key)
    db.executemany("INSERT INTO outdated VALUES (?, ?, ?)", [(*key, each) for each in words])
    return words != known


def _outdated(db: Connection, note: Note) -> set[bytes]:
    query = "SELECT words FROM outdated WHERE path = ? AND digest = ?"
    return {words for (words,) in db.execute(query, (note.path, text_digest(note.text)))}


def _describes_its_first_text(note: Note) -> bool:
    """Whether the description is an earlier text. The id shows that, even with no history."""
    if not note.runs or note.description == describe(note.text):
        return False
    return any(learning_id(run, note.description) == note.id for run in note.runs)


def _index(objects: "Objects", sha: str) -> set[IndexLine]:
    with suppress(FormatError):
        if entry := objects.files(sha).entry(INDEX):
            return set(parse_index(_read(objects, entry)))
    return set()


def _read(objects: "Objects", entry: "Entry") -> bytes:
    if not entry.is_file or objects.size(entry.blob) > CAPS.person_file:
        raise FormatError("No run is shown this file.")
    return objects.blob(entry.blob)


_OUTDATED_ROWS = """
SELECT id, words FROM outdated JOIN docs USING (path, digest)
WHERE id IN (SELECT value FROM json_each(?))
"""


def corrected_notes(view: View, rows: Iterable[int]) -> dict[str, bytes]:
    """Return corrected files for those of these notes whose description or name may be outdated."""
    outdated = list(_outdated_by_row(view, rows))
    stored, files = view.stored(outdated), {}
    for row, note in zip(outdated, view.notes(outdated), strict=True):
        data = stored[row].data
        written = parse_note(note.path, data)
        for key in ("description", "name"):
            if (value := getattr(note, key)) != getattr(written, key):
                data = set_fields(data, {key: value})
        files[note.path] = data
    return files


def corrected_index(view: View, data: bytes) -> bytes:
    """Return the index file with generated lines in place of each outdated one."""
    if not (outdated := _outdated_by_row(view, view.rows(LIVE, IDLE))):
        return data
    notes = view.notes(list(outdated))
    words = {note.path: found for note, found in zip(notes, outdated.values(), strict=True)}
    new = {}
    with suppress(FormatError):
        for at, line in numbered_index(data).items():
            if any(text_digest(line.text) in words.get(path, ()) for path in line.links):
                rows = [row for path in line.links for row in view.rows_with_path(path)]
                new[at] = [index_line(note) for note in view.notes(rows)]
    return replace_lines(data, new) if new else data


def _outdated_by_row(view: View, rows: Iterable[int]) -> dict[int, set[bytes]]:
    found: dict[int, set[bytes]] = {}
    for row, words in view.db.execute(_OUTDATED_ROWS, (json.dumps(list(rows)),)):
        found.setdefault(row, set()).add(words)
    return found
