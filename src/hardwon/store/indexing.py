"""Index a commit in the cache, by guarding and parsing each file changed since the last one."""

import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from hashlib import sha256

from hardwon.errors import FormatError
from hardwon.git.objects import Objects
from hardwon.git.refs import MAIN, REVIEW
from hardwon.git.trees import Delta, Entry
from hardwon.guard.display import skipped_file
from hardwon.guard.guard import Guard
from hardwon.notes.index import IndexLine, appended_lines, drops_line, parse_index, section_line
from hardwon.notes.layout import CAPS, CONFIG, INDEX, is_note_path, tier_of
from hardwon.notes.note import Note, parse_note, slug_of
from hardwon.notes.triggers import scope_of
from hardwon.progress import tracked
from hardwon.store import trigger_index, word_index
from hardwon.store.cache import Connection
from hardwon.store.config import ALLOWED, Config, allowed_marks, parse_config
from hardwon.store.outdated import corrected, current_lines, record_edits
from hardwon.store.review_queue import is_entry_path, parse_entry
from hardwon.store.view import (
    BAD,
    FILE,
    IDLE,
    LIVE,
    View,
    file_checksum,
    index_checksum,
    line_checksum,
    listing_checksum,
    mark_of,
    note_checksum,
    snapshot_checksum,
    text_digest,
)

# Runs in flight read the commit that they pinned. An older snapshot is built again on demand.
_SNAPSHOTS_KEPT = 64
# With more new notes than this, looking for each in the index costs more than reading it anew.
_FEW = 64
# A file's rows: the plain one, and those under a list of harmless values.
_ROWS_OF = "SELECT id FROM docs WHERE path = ?1 AND blob >= ?2 AND blob < ?2 || '!'"
_ROW = "SELECT id, status FROM docs WHERE path = ? AND blob = ?"
_MARKS = {"active": LIVE, "held": LIVE, "unreadable": BAD, "file": FILE}
# The files with which a git host starts a repository.
_HOST_FILES = ("README.md", "LICENSE.md")


def add_snapshot(db: Connection, objects: Objects, ref: str, sha: str) -> None:
    """Index a commit unless the cache has it, inside the caller's write transaction."""
    if db.execute("SELECT 1 FROM snapshots WHERE sha = ? AND ref = ?", (sha, ref)).fetchone():
        return
    base = _latest(db, objects, ref)
    deltas = objects.diff(base.sha or None, sha)
    if base.sha and any(delta.path.startswith(f"{ALLOWED}/") for delta in deltas):
        # Any file's verdict may have changed.
        base, deltas = View(db, ""), objects.diff(None, sha)
    listing, config = base.listing_id, base.config_json
    main = sha if ref == MAIN else objects.resolve(MAIN)
    allowed = allowed_marks(objects, main) if main else []
    indexed = [delta for delta in deltas if _is_indexed(ref, delta.path)]
    mask = bytearray(base.mask)
    for key in [_row_key(path, old) for path, old, _ in indexed if old]:
        for (row,) in db.execute(_ROWS_OF, key).fetchall():
            if row < len(mask):
                mask[row] = 0
    files = [(path, new) for path, _, new in indexed if new]
    for row, mark in add_docs(db, objects, ref, files, allowed):
        mask.extend(bytes(max(row + 1 - len(mask), 0)))
        mask[row] = mark
    if ref == MAIN:
        changed = {delta.path for delta in deltas}
        _unmark_readme(db, objects, sha, changed, mask)
        if listing is None or _may_change_listing(db, listing, changed):
            guard = Guard(allowed=lambda: allowed)
            listing = _extend_listing(base, objects, deltas, bytes(mask), guard) or _add_listing(
                db, objects, sha, bytes(mask), guard
            )
        if config is None or CONFIG in changed:
            config = _config(objects, sha)
    db.execute(
        "INSERT INTO snapshots VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (ref, sha, listing, snapshot_checksum(config, listing, bytes(mask)), config, mask),
    )
    _drop_old(db, ref)


def _latest(db: Connection, objects: Objects, ref: str) -> View:
    query = "SELECT sha FROM snapshots WHERE ref = ? ORDER BY n DESC LIMIT 1"
    row = db.execute(query, (ref,)).fetchone()
    # The commit is gone if someone rewrote history and pruned it.
    return (row and objects.resolve(row[0]) and View.load(db, ref, row[0])) or View(db, "")


def _drop_old(db: Connection, ref: str) -> None:
    dropped = db.execute(
        "DELETE FROM snapshots WHERE n IN"
        " (SELECT n FROM snapshots WHERE ref = ? ORDER BY n DESC LIMIT -1 OFFSET ?)",
        (ref, _SNAPSHOTS_KEPT),
    )
    if dropped.rowcount:
        db.execute(
            "DELETE FROM listings WHERE id NOT IN"
            " (SELECT listing FROM snapshots WHERE listing IS NOT NULL)"
        )


def _config(objects: Objects, sha: str) -> str:
    data = objects.files(sha).get(CONFIG)
    try:
        return json.dumps((parse_config(data) if data else Config())._asdict(), default=str)
    except FormatError as error:
        return json.dumps({"error": str(error)})


def _may_change_listing(db: Connection, listing: int, changed: set[str]) -> bool:
    if not all(path.startswith("notes/") for path in changed):
        return True
    query = "SELECT names_shard FROM listings WHERE id = ?"
    return bool(changed and db.execute(query, (listing,)).fetchone()[0])


def _add_listing(
    db: Connection, objects: Objects, sha: str, mask: bytes, guard: Guard
) -> int | None:
    """Store the index as a run may see it: without the lines of notes that are not live."""
    data, lines, problems = b"", [], []
    try:
        if entry := objects.files(sha).entry(INDEX):
            data = _read_plain(objects, guard, INDEX, entry)
            lines = parse_index(data)
    except FormatError as error:
        problems.append(str(error))
    total = len(lines)
    if refusals := guard.check_files("person", {INDEX: data}):
        lines = _without_refused(guard, lines)
        problems.append(skipped_file(f"{INDEX}, in part", refusals[0]))
    shown = _live_lines(db, mask, lines)
    current = current_lines(db, shown)
    intact = not problems and len(shown) == total and current == shown
    return _insert_listing(db, data, lines=current, intact=intact, problems=problems)


def _extend_listing(
    base: View, objects: Objects, deltas: Sequence[Delta], mask: bytes, guard: Guard
) -> int | None:
    """Store the index by reading only its new lines, if a change did no more than add notes.

    The guard takes each such line for a text of its own, so its verdict on the others stands.
    """
    index = next((delta.new for delta in deltas if delta.path == INDEX), None)
    notes = [delta for delta in deltas if is_note_path(delta.path)]
    if not (index and base.listing_id and len(notes) <= _FEW and base.listing.intact):
        return None
    old = base.index_data
    named = old.decode().lower()
    if any(was or slug_of(path).lower() in named for path, was, _ in notes):
        return None
    with suppress(FormatError):
        data = _read_plain(objects, guard, INDEX, index)
        lines = appended_lines(old, data)
        if lines and not guard.check_files("person", {INDEX: data[len(old) :]}):
            shown = _live_lines(base.db, mask, lines)
            if len(shown) == len(lines) and current_lines(base.db, shown) == shown:
                whole = [*base.listing.lines, *shown]
                return _insert_listing(base.db, data, lines=whole, intact=True, problems=[])
    return None


def _insert_listing(db: Connection, data: bytes, **body: object) -> int | None:
    text = json.dumps(body)
    row = b"notes/" in data, listing_checksum(text), index_checksum(data), text, data
    return db.execute("INSERT INTO listings VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid


def _without_refused(guard: Guard, lines: list[IndexLine]) -> list[IndexLine]:
    passed = [line for line in lines if not guard.check_text(line.text)]
    if len(passed) == len(lines):
        return []  # What the guard refused spans lines.
    # What follows a refused line, such as the body of a key, may pass alone.
    return [line for line in passed if line.links]


def _live_lines(db: Connection, mask: bytes, lines: list[IndexLine]) -> list[tuple[str, list[int]]]:
    slugs = [path.rpartition("/")[2][:-3] for line in lines for path in line.links + line.mentions]
    rows = db.execute(
        "SELECT d.path, d.id FROM json_each(?) CROSS JOIN docs d ON slug = value COLLATE NOCASE",
        (json.dumps([*dict.fromkeys(slugs)]),),
    )
    present = [(path, row) for path, row in rows if mark_of(mask, row)]
    live = {row for _, row in present if mask[row] == LIVE}
    # Links written on macOS work in any letter case.
    by_path = {path.lower(): row for path, row in present} | dict(present)

    def row_of(path: str) -> int:
        return int(by_path.get(path) or by_path.get(path.lower(), 0))

    shown = []
    for text, links, mentions in lines:
        # A note that is only named is not given by the line, but may be all that it is about.
        about = links or [path for path in mentions if path in by_path]
        if not drops_line(about, lambda path: row_of(path) not in live, keep_shared=False):
            shown.append((text, [*map(row_of, links)]))
    return shown


def _is_indexed(ref: str, path: str) -> bool:
    if ref == REVIEW:
        return is_entry_path(path)
    return is_note_path(path) or tier_of(path) in ("skills", "workflows")


def _row_key(path: str, entry: Entry, variant: str = "") -> tuple[str, str]:
    """Return a row's key. A link and a file may have the same bytes, and a name any encoding."""
    blob = entry.blob if entry.is_file else f"link {entry.blob}"
    return path.encode(errors="backslashreplace").decode(), blob + variant


def add_docs(
    db: Connection,
    objects: Objects,
    ref: str,
    files: Sequence[tuple[str, Entry]],
    allowed: Sequence[str] = (),
) -> list[tuple[int, int]]:
    """Give each file a row unless it has one, and return the row and its mark for a mask.

    `allowed` has the marks of the harmless values. A file that is refused without them gets a
    second row, which holds the verdict under just that list.
    """
    # Known secrets differ from one process to the next, so they are checked when text is shown.
    guards = {"": Guard()}
    if allowed:
        guards[f" {sha256(' '.join(allowed).encode()).hexdigest()}"] = Guard(
            allowed=lambda: allowed
        )
    found, searchable, active = [], [], []
    for path, entry in tracked(files, "Indexing notes"):
        for variant, guard in guards.items():
            key = _row_key(path, entry, variant)
            row = db.execute(_ROW, key).fetchone()
            if row is None:
                try:
                    data = read_guarded(objects, guard, path, entry)
                    note = _read(ref, path, data)
                except FormatError as error:
                    data, note = b"", Note(status="unreadable", description=str(error))
                row = _insert(db, key, note, data), note.status
                if note.id:
                    searchable.append((row[0], note.name, note.description, note.text))
                if note.status == "active" or note.waits:
                    active.append((row[0], note))
            if row[1] != "unreadable":
                break
        found.append((row[0], _MARKS.get(row[1], IDLE)))
    word_index.index(db, searchable)
    trigger_index.index(db, active)
    return found


def follow_edits(
    db: Connection, objects: Objects, parent: str, sha: str, reworded: Sequence[Note] = ()
) -> None:
    """Correct the rows of notes whose description or name a commit has outdated."""
    query = "SELECT id, blob, data FROM docs WHERE path = ? AND digest = ?"
    for path, digest in record_edits(db, objects, parent, sha, reworded):
        for row, blob, data in db.execute(query, (path, digest)).fetchall():
            _insert(db, (path, blob), parse_note(path, data), data, row)


def read_guarded(objects: Objects, guard: Guard, path: str, entry: Entry) -> bytes:
    """Read a file, or raise a FormatError that names it and says why it may not be used."""
    data = _read_plain(objects, guard, path, entry)
    if refusals := guard.check_files("person", {path: data}):
        raise FormatError(skipped_file(_safe_name(guard, path), refusals[0]))
    return data


def _read_plain(objects: Objects, guard: Guard, path: str, entry: Entry) -> bytes:
    if not entry.is_file:
        raise FormatError(f"{_safe_name(guard, path)}: It is a symbolic link or a submodule.")
    if objects.size(entry.blob) > CAPS.person_file:
        raise FormatError(f"{_safe_name(guard, path)}: It is over {CAPS.person_file >> 20} MB.")
    return objects.blob(entry.blob)


def _safe_name(guard: Guard, path: str) -> str:
    return guard.scrub(path.encode(errors="backslashreplace").decode())


def _read(ref: str, path: str, data: bytes) -> Note:
    if ref == REVIEW:
        held = parse_entry(data)
        return Note(slug=held.slug, id=held.id, kind=held.kind, status=held.status, text=held.text)
    if not is_note_path(path):
        return Note(status="file")
    try:
        return parse_note(path, data)
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None


def _insert(
    db: Connection, key: tuple[str, str], note: Note, data: bytes, row: int | None = None
) -> int:
    note = corrected(db, note) if note.path else note
    checksum = note_checksum(note._replace(path=key[0]))
    delivery = [*note.triggers, note.pinned, note.stop, note.branch, note.work]
    provenance = [note.supersedes, note.runs, note.sha, note.untrusted, note.uses]
    origin = json.dumps([*provenance, delivery if any(delivery) else None, checksum])
    scope = scope_of(note.paths)
    line = section_line(note) if note.path else None
    cursor = db.execute(
        f"INSERT OR REPLACE INTO docs VALUES ({', '.join('?' * 22)})",
        (
            row,
            *key,
            *(note.id, note.slug, note.status, note.kind, note.type),
            text_digest(note.text) if note.text else None,
            *(line, line_checksum(note.id, line, scope), file_checksum(key[0], data)),
            *(note.name, note.description, note.superseded_by, origin, note.text, data),
            *(scope, note.pinned, note.stop, note.branch or None),
        ),
    )
    if note.path:
        db.execute(
            "INSERT INTO ranks(note, carried, kind) VALUES (?, ?, ?) ON CONFLICT(note)"
            " DO UPDATE SET carried = excluded.carried, kind = excluded.kind",
            (note.id, note.uses, note.kind),
        )
    assert cursor.lastrowid
    return cursor.lastrowid


def _unmark_readme(
    db: Connection, objects: Objects, sha: str, changed: Collection[str], mask: bytearray
) -> None:
    """Leave a host's README and licence out, unless they have front matter or an index line."""
    if not any(path in changed for path in (INDEX, *_HOST_FILES)):
        return
    files = objects.files(sha)
    query = "SELECT id, data FROM docs WHERE path = ? AND blob = ? AND status = 'active'"
    for name in _HOST_FILES:
        entry = files.entry(name)
        for row, data in db.execute(query, (name, entry.blob)).fetchall() if entry else ():
            if not data.removeprefix(b"\xef\xbb\xbf").startswith(b"---"):
                mask[row] = LIVE if _is_linked(objects, sha, name) else 0


def _is_linked(objects: Objects, sha: str, name: str) -> bool:
    entry = objects.files(sha).entry(INDEX)
    if entry and entry.is_file and objects.size(entry.blob) <= CAPS.person_file:
        with suppress(FormatError):
            lines = parse_index(objects.blob(entry.blob))
            return any(link.lower() == name.lower() for line in lines for link in line.links)
    return False
