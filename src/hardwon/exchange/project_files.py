"""Write a note into a project's own files, as a rule or a skill. Nothing is committed.

`runs/moved.py` says when the note then leaves the section.
"""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from hardwon.curation.manual import refuse_inside_run
from hardwon.errors import Blocked, Invalid, Refused, Unsafe
from hardwon.files import StrPath, is_git_segment, write_file
from hardwon.git.command import git
from hardwon.harnesses.registry import profiles
from hardwon.notes.layout import CAPS
from hardwon.notes.lines import clipped, read_lines
from hardwon.notes.note import Note, full_text
from hardwon.runs.context import Context
from hardwon.runs.moved import MARK, loaded_marks, mark_of
from hardwon.store.locate import find_project

RULE_FILES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")
_HEADING = "## Lessons learned"
_CLAUDE_SKILLS, _AGENT_SKILLS = ".claude/skills", ".agents/skills"
# The Agent Skills format's limits.
_MAX_NAME, _MAX_DESCRIPTION = 64, 1024
_CODE = r"(```.*?```|`[^`\n]+`)"


class Placed(NamedTuple):
    """Where a note was written in a project."""

    note: Note
    files: list[str]
    """From the top of the project."""
    loaded_by: list[str]
    """The harnesses that load it in this checkout. All others still get the note."""
    warnings: list[str]


def place_note(context: Context, note: Note, to: str, project: StrPath, file: str | None) -> Placed:
    """Write a note as a rule, in `file` if that is given, or as a skill."""
    refuse_inside_run("moves a note into the project's files")
    if to not in ("rules", "skill") or file not in (
        (None, *RULE_FILES) if to == "rules" else [None]
    ):
        raise Invalid(f"Move it to skill, or to rules in one of: {', '.join(RULE_FILES)}.")
    if note.status != "active":
        raise Invalid(f"That note is {note.status}, and only an active one can be moved.")
    top, in_git = find_project(Path(project), context.environ)
    if not top.is_dir() or top == context.repo.root.resolve():
        raise Invalid("Run this in the project whose files should get the note.")
    if to == "rules":
        name = file or next((n for n in RULE_FILES if os.path.lexists(top / n)), RULE_FILES[0])
        text, path = _rule(note), _inside(top, name)
        files = {path: _with_rule(_read(path), name, note, text)}
    else:
        text = _skill(note)
        files = dict.fromkeys(_skill_files(top, note), text.encode())
    if refusals := context.guard(project=str(top)).check_text(text):
        raise Refused(refusals)
    for path, data in files.items():
        _write(path, data)
    names = [path.relative_to(top).as_posix() for path in files]
    ignored = [n for n in names if in_git and git(top, "check-ignore", "-q", "--", n).ok]
    warnings = [f"git ignores {name}, so colleagues will not get it." for name in ignored]
    if not note.uses:
        warnings.append("No run has used this note yet. Read it well before you commit it.")
    if note.pinned:
        warnings.append("It is pinned, so it also stays in every section until you unpin it.")
    loading = (p for p in profiles() if mark_of(note) in loaded_marks(p, top, context.environ))
    return Placed(note, names, [each.title for each in loading], warnings)


def _rule(note: Note) -> str:
    text = full_text(note)
    if len(text.encode()) > CAPS.text or "```" in text:
        raise Invalid("That note is too long for one line of rules. Move it to a skill instead.")
    return f"- {_as_prose(' '.join((_scope(note) + text).split()))} {MARK}{mark_of(note)} -->"


def _scope(note: Note) -> str:
    return f"For {', '.join(f'`{glob}`' for glob in note.paths)}: " if note.paths else ""


def _with_rule(data: bytes, name: str, note: Note, rule: str) -> bytes:
    """Put a rule in place of the note's earlier one, else after the last of ours, else last."""
    file = read_lines(data, name)
    lines, line = file.lines, rule + file.end
    ours = [at for at, each in enumerate(lines) if MARK in each]
    if own := [at for at in ours if f"{MARK}{note.id} " in lines[at]]:
        lines[own[0]] = line
    elif ours:
        lines.insert(ours[-1] + 1, line)
    else:
        gap = [file.end] if lines and lines[-1].strip() else []
        lines += [*gap, _HEADING + file.end, file.end, line]
    return file.join(lines)


def _skill(note: Note) -> str:
    when = note.triggers._replace(paths=()).lines()
    about = _scope(note) + note.description + (f" Applies to {'; '.join(when)}." if when else "")
    description = json.dumps(clipped(about, _MAX_DESCRIPTION), ensure_ascii=False)
    # Claude Code runs a command that a skill writes after an exclamation mark.
    body = re.sub(r"(?<=!)(?=`)|(?<=```)(?=!)", " ", _as_prose(_scope(note) + full_text(note)))
    head = f'---\nname: "{_skill_name(note)}"\ndescription: {description}\n---\n'
    return f"{head}\n{body}\n\n{MARK}{mark_of(note)} -->\n"


def _skill_name(note: Note) -> str:
    words = re.findall("[a-z0-9]+", note.slug.lower()) or re.findall("[a-z0-9]+", note.id.lower())
    return "-".join(words)[:_MAX_NAME].rstrip("-")


def _skill_files(top: Path, note: Note) -> list[Path]:
    """Return the skill's file for each family of harnesses that the project uses, or for both."""
    signs = {_AGENT_SKILLS: (".agents", "AGENTS.md"), _CLAUDE_SKILLS: (".claude", "CLAUDE.md")}
    used = [at for at, names in signs.items() if any(os.path.exists(top / n) for n in names)]
    files = [_inside(top, f"{at}/{_skill_name(note)}/SKILL.md") for at in used or signs]
    for file in files:
        if (data := _read(file)) and f"{MARK}{note.id} ".encode() not in data:
            raise Blocked(f"{file.relative_to(top)} is another skill. Rename one of the two.")
    return files


def _as_prose(text: str) -> str:
    """Keep a note's words from importing a file with `@name`, or from opening a comment."""

    def escaped(prose: str) -> str:
        return re.sub(r"(?<![^\W_])(@[^\s`]*[^\s`.,;:!?)])", r"`\1`", prose).replace(
            "<!--", "&lt;!--"
        )

    parts = re.split(_CODE, text, flags=re.DOTALL)
    return "".join(part if at % 2 else escaped(part) for at, part in enumerate(parts))


def _inside(top: Path, name: str) -> Path:
    """Return the file that a name leads to, so that a link stays a link."""
    path = Path(os.path.realpath(top / name))
    if not path.is_relative_to(top) or is_git_segment(path.relative_to(top).as_posix()):
        raise Unsafe(f"{name} is a link that leads out of the project's files. Edit it yourself.")
    if os.path.lexists(path) and not (path.is_file() and os.access(path, os.W_OK)):
        raise Blocked(f"{name} is not a file that can be written to.")
    return path


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _write(path: Path, data: bytes) -> None:
    """Write in place, which keeps a file's owner, mode and hard links."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        return write_file(path, data)
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
