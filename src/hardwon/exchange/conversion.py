"""Import files that are not notes yet: Codex's memories, Cursor's rules, or a file of lessons."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hardwon.curation.capacity import require_room
from hardwon.curation.draft import Draft
from hardwon.curation.manual import require_triggers
from hardwon.errors import Blocked, FormatError, Invalid, Refused
from hardwon.exchange import codex_memories, cursor_rules, imports, lessons
from hardwon.exchange.imports import ImportPlan
from hardwon.exchange.lessons import Lesson
from hardwon.exchange.note_folder import (
    FORMATS,
    Folder,
    LeftOut,
    detect_format,
    index_path,
    refused,
    without_refused_lines,
)
from hardwon.notes.layout import learning_id, make_slug
from hardwon.notes.lines import read_lines, with_lf
from hardwon.notes.note import new_note
from hardwon.notes.triggers import make_triggers
from hardwon.progress import tracked
from hardwon.runs.layers import PERSONAL, role_of
from hardwon.store.locate import find_project, project_of
from hardwon.store.view import IDLE, text_digest

CODEX, CURSOR, MARKDOWN = CONVERTED = ("codex", "cursor", "markdown")
IMPORT_FORMATS = (*FORMATS, *CONVERTED)

_CLASH = "It was imported before, and it or its note has changed since. Edit the note instead."
_ABOUT_YOU = f"It is about you, so it goes to your own store. Import again with{PERSONAL.flag}."
_ABOUT_PROJECT = f"It is about the project. Import again without{PERSONAL.flag}."
_NOT_READ = {
    CODEX: "Only MEMORY.md is read. Import any other Markdown file by its name.",
    CURSOR: "It is not a rule. Those are .mdc or .md files in .cursor/rules.",
}


class ImportOptions(NamedTuple):
    """How to read what is imported. `Store.import_folder` describes each field."""

    format: str | None = None
    split: str | None = None
    all_projects: bool = False


def import_path(draft: Draft, path: Path, options: ImportOptions) -> ImportPlan:
    """Put a folder or file of any format in a draft."""
    if options.format not in (None, *IMPORT_FORMATS):
        raise Invalid(f"The format to import is one of: {', '.join(IMPORT_FORMATS)}.")
    if options.split not in (None, *lessons.SPLITS):
        raise Invalid(f"A file is split by {' or '.join(lessons.SPLITS)}.")
    path, cap = path.resolve(), draft.guard.caps.person_file
    source = Folder(path.parent, cap, only=path.name) if path.is_file() else Folder(path, cap)
    format = options.format or (MARKDOWN if options.split else _detect(path, source))
    if options.split and format != MARKDOWN:
        raise Invalid("Only a file in the markdown format is split by heading or bullet.")
    if format == MARKDOWN and not path.is_file():
        raise Invalid("The markdown format is one file of lessons. Name that file.")
    if format in FORMATS:
        return imports.import_folder(draft, path, format)
    return _Converter(draft, source, options._replace(format=format)).run()


def _detect(path: Path, source: Folder) -> str:
    index = index_path(source.paths)
    is_among_rules = ".cursor" in path.parts[-3:] and (path.is_dir() or path.parent.name == "rules")
    if index and (data := source.read(index)):
        if re.search(codex_memories.GROUP, with_lf(data.decode(errors="replace"))):
            return CODEX
    elif is_among_rules or any(each.lower().endswith(".mdc") for each in source.paths):
        return CURSOR
    return MARKDOWN if path.is_file() else detect_format(source.paths)


class _Converter:
    def __init__(self, draft: Draft, source: Folder, options: ImportOptions) -> None:
        self._draft = draft
        self._source = source
        self._options = options
        self._format = str(options.format)
        self._role = role_of(draft.repo)
        self._imported: list[str] = []
        self._unchanged: list[str] = []

    def run(self) -> ImportPlan:
        draft, left_out = self._draft, self._source.left_out
        draft.require_clean("")  # If this fails, the host's own secrets are at fault.
        for file in self._source.paths:
            if self._is_read(file):
                self._convert(file)
            else:
                # Codex keeps a file for each conversation, so their folder is named once.
                top = "".join(file.partition("/")[:2]) if self._format == CODEX else file
                left_out.append(LeftOut(top, "not_a_note", _NOT_READ[self._format]))
        require_room(draft, len(self._imported))
        if self._imported:
            draft.subject = f"import: {len(self._imported)} notes from the {self._format} format"
        files = {path: data for path, data in draft.files.items() if data is not None}
        # A file's name can hold a secret too.
        scrub = draft.guard.scrub
        imported, unchanged = ([*map(scrub, each)] for each in (self._imported, self._unchanged))
        named = [item._replace(path=scrub(item.path)) for item in dict.fromkeys(left_out)]
        return ImportPlan(self._format, files, imported, unchanged, named)

    def _is_read(self, file: str) -> bool:
        if self._format == CODEX:
            return file == index_path(self._source.paths)
        if self._format == CURSOR:
            among_rules = self._source.root.name != ".cursor" or file.startswith("rules/")
            return among_rules and cursor_rules.is_rule_path(file)
        return True

    def _convert(self, file: str) -> None:
        if (data := self._source.read(file)) is None:
            return
        try:
            lines = [with_lf(line) for line in read_lines(data, "The file").lines]
            found = list(self._read(file, lines))
        except FormatError as error:
            self._source.left_out.append(LeftOut(file, error.code, str(error)))
            return
        # To check every lesson of a file that cannot fit could take a minute.
        limit = self._draft.view.config.max_active_notes
        if len(found) > limit and (new := len(self._unknown(found))) > limit:
            require_room(self._draft, new)
        # A secret may run over several lessons, each of which would pass alone.
        refusals = self._draft.guard.check_text("".join(lines), file)
        spoiled = set(without_refused_lines(data, self._draft.guard)[1]) if refusals else set()
        for each in tracked(found, "Checking notes"):
            if isinstance(each, LeftOut):
                self._source.left_out.append(each)
            elif not spoiled.isdisjoint(each.lines):
                own = [refusal for refusal in refusals if refusal.line in each.lines]
                self._source.left_out.append(refused(each.place, own or refusals))
            else:
                self._add(each)

    def _read(self, file: str, lines: list[str]) -> Iterable[Lesson | LeftOut]:
        if self._format == CODEX:
            is_own = None if self._options.all_projects else self._is_in_project
            return codex_memories.read_memories(file, lines, is_own)
        if self._format == CURSOR:
            return cursor_rules.read_rule(file, lines, self._rules_base)
        return self._split(file, lines)

    def _split(self, file: str, lines: list[str]) -> Iterator[Lesson | LeftOut]:
        block = lessons.front_matter(lines)
        if block:
            yield LeftOut(f"{file}:1", "front_matter", "Only its front matter was left out.")
        parts = lessons.parts_of(lines, block.stop + 1 if block else 0)
        splits = [self._options.split or lessons.likely_split(lines, parts)]
        if not self._options.split:
            splits += [other for other in lessons.SPLITS if other not in splits]
        # A file that was imported before is split as it was then, however it has grown.
        ways = (list(lessons.split_lessons(file, lines, parts, split)) for split in splits)
        yield from max(ways, key=self._count_known)

    def _count_known(self, found: Iterable[Lesson | LeftOut]) -> int:
        ids = (self._id(each) for each in found if isinstance(each, Lesson))
        return sum(bool(self._draft.view.rows_with_id(id)) for id in ids)

    def _unknown(self, found: Iterable[Lesson | LeftOut]) -> set[str]:
        """Return the texts of the lessons for this store that no import has brought before."""
        own = (each for each in found if isinstance(each, Lesson) and self._role.takes(each.kind))
        return {each.text for each in own if not self._draft.view.rows_with_id(self._id(each))}

    def _id(self, lesson: Lesson) -> str:
        return learning_id(f"import {self._format}", lesson.key)

    def _add(self, lesson: Lesson) -> None:
        draft, id, digest = self._draft, self._id(lesson), text_digest(lesson.text)
        same = draft.note(id) or draft.active_with_text(lesson.text)
        if same and (text_digest(same.text), tuple(same.paths)) == (digest, lesson.paths):
            self._unchanged.append(lesson.place)
        elif same and same.id == id:
            self._leave_out(lesson, "clash", _CLASH)
        elif (digest, lesson.paths) in self._out_of_use:
            self._unchanged.append(lesson.place)
        elif not self._role.takes(lesson.kind):
            self._leave_out(lesson, "other_store", _ABOUT_YOU)
        elif self._format == CODEX and self._role.private and lesson.kind not in self._role.owns:
            self._leave_out(lesson, "other_store", _ABOUT_PROJECT)
        else:
            self._write(lesson, id)

    def _write(self, lesson: Lesson, id: str) -> None:
        draft, text = self._draft, lesson.text
        try:
            draft.require_clean("\n".join((lesson.name or "", lesson.description or "", text)))
            triggers = require_triggers(draft, make_triggers(lesson.paths))
            note = new_note(
                f"{make_slug(text, id)}.md",
                text,
                id=id,
                kind=lesson.kind,
                name=lesson.name,
                description=lesson.description,
                triggers=triggers,
            )
            draft.add(note)
        except Refused as error:
            # Their line numbers are the note's, and not the file's.
            refusals = [refusal._replace(line=None) for refusal in error.refusals]
            self._source.left_out.append(refused(lesson.place, refusals))
        except Blocked as error:
            self._leave_out(lesson, "clash", str(error))
        else:
            self._imported.append(lesson.place)

    def _leave_out(self, lesson: Lesson, reason: str, message: str) -> None:
        self._source.left_out.append(LeftOut(lesson.place, reason, message))

    @cached_property
    def _out_of_use(self) -> set[tuple[bytes, tuple[str, ...]]]:
        view = self._draft.view
        return {(text_digest(note.text), tuple(note.paths)) for note in view.notes(view.rows(IDLE))}

    @cached_property
    def _project_folders(self) -> list[str]:
        """The top of this worktree, and of the project's main one."""
        if not (project := self._draft.context.project):
            return []
        return [str(find_project(Path(project))[0]), str(project_of(Path(project)))]

    def _is_in_project(self, folder: Path) -> bool:
        """Return whether a folder is in a worktree of the project, and in no other repository."""
        with suppress(OSError):
            top, git = find_project(folder)
            if git:
                return str(project_of(top)) in self._project_folders
            return any(map(top.is_relative_to, self._project_folders))
        return False

    @cached_property
    def _rules_base(self) -> str:
        """The project's sub-folder that has its own `.cursor`, or "" for any other place."""
        root = self._source.root
        owner = next(
            (each.parent for each in (root, *root.parents) if each.name == ".cursor"), None
        )
        for folder in self._project_folders if owner else ():
            with suppress(ValueError):
                return "/".join((owner or root).relative_to(folder).parts)
        return ""
