"""Leave out of a section the notes that the agent loads from the project's own files.

A moved note stays active, and its rule or skill carries a mark. Each start looks for the mark in
what its own harness loads in its own checkout. So another harness, an older checkout or a
discarded change still gets the note, and so does everyone once the note is edited.
"""

import os
import re
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from pathlib import Path

from hardwon.harnesses.profile import Profile
from hardwon.harnesses.user_files import read_rule_file
from hardwon.harnesses.values import Env
from hardwon.notes.note import Note, full_text
from hardwon.store.locate import find_project
from hardwon.store.view import IDLE, Listing, View

MARK = "<!-- hardwon "

_WHOLE = "with_moved"
_AFTER_TEXT = rf"\S\s*{MARK}(\S+ \w+) -->"
_OTHER_COMMENT = r"(?ms)^\s*<!--(?! hardwon ).*?-->"


def mark_of(note: Note) -> str:
    """Name a note as it reads now."""
    words = "\0".join([full_text(note), *note.paths])
    return f"{note.id} {zlib.crc32(words.encode(errors='replace')):08x}"


def marks_in(text: str) -> set[str]:
    """Return the marks that follow some text, and are not commented out with it."""
    if MARK not in text:
        return set()
    return set(re.findall(_AFTER_TEXT, re.sub(_OTHER_COMMENT, "", text)))


def loaded_marks(
    profile: Profile, cwd: Path, env: Env, arguments: Callable[[], Sequence[str] | None] = tuple
) -> set[str]:
    """Return the marks that a harness is sure to load if it starts now in a folder.

    `arguments` gives its command line, or None if that is unknown.
    """
    if profile.rule_switches is None:
        return set()
    top, _ = find_project(cwd := cwd.resolve(), env)
    skills = (file for each in profile.skill_folders for file in (top / each).glob("*/SKILL.md"))
    marks = {mark for file in filter(os.path.isfile, skills) for mark in _in_skill(file)}
    names = {*Profile.project_rules, *profile.project_rules, *profile.rule_marks}
    files = filter(os.path.isfile, (top / name for name in names))
    if texts := {f.resolve(): text for f in files if MARK in (text := read_rule_file(f))}:
        limit = profile.rules_limit(top, env)
        for file in texts.keys() & {each.resolve() for each in profile.rule_files(cwd, (), env)}:
            marks |= marks_in(texts[file].encode()[:limit].decode(errors="ignore"))
    if not marks or (given := arguments()) is None:
        return set()
    words = {word for each in given for word in each.split("=")}
    is_off = any(each in words or env.get(each) for each in profile.rule_switches)
    return set() if is_off else marks


def _in_skill(file: Path) -> Iterable[str]:
    text = read_rule_file(file)
    # An agent is not told of a skill that is kept for people to call.
    return () if "disable-model-invocation" in text else marks_in(text)


def rows_marked(view: View, marks: Collection[str]) -> list[int]:
    """Return the rows of the active notes that have these marks, unless they are pinned."""
    rows = [row for mark in marks for row in view.active_rows_with_id(mark.partition(" ")[0])]
    notes = zip(rows, view.notes(rows) if rows else (), strict=True)
    return sorted(row for row, note in notes if mark_of(note) in marks and not note.pinned)


def without_moved(view: View, marks: Collection[str]) -> View:
    """Return a view in which `rows_marked` are not active."""
    moved = set(rows_marked(view, marks))
    if not moved or not (moved := moved - view.sharing_a_line):
        return view
    mask, rest, whole = bytearray(view.mask), copy(view), view.listing
    for row in moved:
        mask[row] = IDLE
    rest.mask = bytes(mask)
    lines = [line for line in whole.lines if moved.isdisjoint(line[1])]
    rest.listing = Listing(lines, False, whole.problems)
    vars(rest)[_WHOLE] = view
    return rest


def with_moved(view: View) -> View:
    """Return a view as it was before `without_moved`. A moved note still overrides a shared one."""
    whole: View = vars(view).get(_WHOLE, view)
    return whole
