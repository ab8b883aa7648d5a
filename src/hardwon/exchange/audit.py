"""Checks a Claude Code memory folder where it lies. It needs no store and writes nothing."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from hardwon.errors import FormatError
from hardwon.exchange.findings import Finding
from hardwon.exchange.folder import Folder
from hardwon.exchange.formats import CLAUDE, detect_format, index_path
from hardwon.exchange.meaning import Passage, duplicates, judged, passages
from hardwon.exchange.screening import screen
from hardwon.guard.guard import Guard
from hardwon.judges.questions import Judge
from hardwon.judges.resolve import resolve_judge
from hardwon.notes.index import LOADED_BYTES, LOADED_LINES, IndexLine, numbered_index
from hardwon.notes.layout import INDEX, is_note_path
from hardwon.notes.note import Note, parse_note


class Audit(NamedTuple):
    folder: Path
    notes: int
    findings: list[Finding]

    @property
    def serious(self) -> bool:
        return any(finding.serious for finding in self.findings)


def audit_folder(folder: Path | str, *, judge: Any = None, guard: Guard | None = None) -> Audit:
    """`judge` is anything that `curate` takes. The default guard knows this process's secrets."""
    guard = guard or Guard(environ=os.environ)
    judge = resolve_judge(judge)
    source = Folder(Path(folder))
    files = {path: data for path in source.paths if (data := source.read(path)) is not None}
    findings = [
        Finding(item.path, 1, "unchecked", f"Not checked. {item.message}")
        for item in source.left_out
        if item.reason != "hidden"
    ]
    index = index_path(source.paths) or INDEX
    notes: dict[str, Note] = {}
    lines: dict[int, IndexLine] = {}
    for path, data in files.items():
        for refusal in screen(path, data, guard):
            findings.append(Finding(path, refusal.line or 1, refusal.reason, refusal.message))
        try:
            if path == index:
                lines = numbered_index(data)
            elif is_note_path(path):
                notes[path] = parse_note(path, data)
        except FormatError as error:
            findings.append(Finding(path, 1, "format", str(error)))
    if detect_format(source.paths) == CLAUDE:
        there = {*source.paths, *(item.path for item in source.left_out)}
        findings += [*_past_limit(index, lines), *_bad_links(index, lines, there, notes)]
        findings += _unindexed(lines, notes)
    findings += _by_meaning(files, notes, judge, guard)
    # A file's name can hold a secret too, and messages name other files.
    safe = {f._replace(path=guard.scrub(f.path), message=guard.scrub(f.message)) for f in findings}
    return Audit(source.root, len(notes), sorted(safe, key=lambda f: (not f.serious, f)))


def _past_limit(index: str, lines: dict[int, IndexLine]) -> Iterator[Finding]:
    """Claude Code's "25KB" counts UTF-16 code units."""
    size = -1
    for n, (at, line) in enumerate(lines.items()):
        size += len(line.text.encode("utf-16-le")) // 2 + 1
        if n == LOADED_LINES or size > LOADED_BYTES:
            limit = f"{LOADED_LINES} lines" if n == LOADED_LINES else f"{LOADED_BYTES:,} characters"
            message = (
                f"Claude Code stops reading at {limit}, so it misses {len(lines) - n} line(s) "
                "from here on. Shorten the index."
            )
            yield Finding(index, at + 1, "past_limit", message)
            return


def _bad_links(
    index: str, lines: dict[int, IndexLine], there: set[str], notes: Mapping[str, Note]
) -> Iterator[Finding]:
    by_case = {path.casefold(): path for path in there}
    for at, line in lines.items():
        for path in line.links:
            if path not in there:
                other = by_case.get(path.casefold())
                fault = f"but the file is spelled {other}" if other else "which is not there"
                message = f"It links to {path}, {fault}. Correct or remove the line."
                yield Finding(index, at + 1, "broken_link", message)
            elif path in notes and notes[path].status != "active":
                message = f"It links to {path}, which is {notes[path].status}. Remove the line."
                yield Finding(index, at + 1, "inactive_link", message)


def _unindexed(lines: dict[int, IndexLine], notes: Mapping[str, Note]) -> Iterator[Finding]:
    named = {path.casefold() for line in lines.values() for path in line.links + line.mentions}
    for path, note in notes.items():
        if note.status == "active" and path.casefold() not in named:
            message = f"{INDEX} does not name it, so no agent is told of it. Add a line."
            yield Finding(path, 1, "unindexed", message)


def _by_meaning(
    files: Mapping[str, bytes],
    notes: Mapping[str, Note],
    judge: Judge | None,
    guard: Guard,
) -> list[Finding]:
    live = [
        Passage(path, _text_line(files[path], note), note.text)
        for path, note in notes.items()
        if note.status == "active" and note.text
    ]
    if judge is None:
        return duplicates(live)
    # Claude Code reads any of these files, whatever its status or front matter.
    readable = {path: data for path, data in files.items() if path.lower().endswith(".md")}
    every = [
        part
        for path, data in readable.items()
        for part in passages(path, guard.scrub(data.decode("utf-8-sig", "replace")))
    ]
    return judged(judge, every, [part._replace(text=guard.scrub(part.text)) for part in live])


def _text_line(data: bytes, note: Note) -> int:
    return max(1, len(data.rstrip().splitlines()) - note.text.count("\n"))


def memory_folders(project: Path, environ: Mapping[str, str] = os.environ) -> list[Path]:
    """Every memory folder of this user's Claude Code, with those that `project` keeps itself."""
    home = Path(environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()
    local = project / ".claude"
    found = [*home.glob("projects/*/memory"), *home.glob("agent-memory/*")]
    found += [*local.glob("agent-memory/*"), *local.glob("agent-memory-local/*")]
    for settings in (
        home / "settings.json",
        local / "settings.json",
        local / "settings.local.json",
    ):
        found += _moved_folder(settings)
    return sorted({path.resolve() for path in found if path.is_dir()})


def _moved_folder(settings: Path) -> list[Path]:
    if not settings.is_file():
        return []
    try:
        match json.loads(settings.read_bytes().strip() or b"{}"):
            case {"autoMemoryDirectory": str(folder)} if folder.startswith(("/", "~/")):
                return [Path(folder).expanduser()]
    except (OSError, ValueError, RecursionError):
        raise FormatError(
            f"{settings} cannot be read as JSON, and may name a memory folder. "
            "Correct it, or name the folder to audit."
        ) from None
    return []
