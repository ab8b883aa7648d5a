"""Read the lessons in Codex's memories.

Its MEMORY.md is a list of task groups. Each says which folder it `applies_to`, lists its tasks,
and ends with bullets of preferences, knowledge and failures. The other files are what that was
made from, a digest of it, and skills.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path

from hardwon.exchange.lessons import Lesson, bullets_of, parts_of, sections_of, span_of, text_of
from hardwon.exchange.note_folder import LeftOut

GROUP = r"(?im)^\ufeff?#[ \t]+Task Group:"

_KINDS = {"user preferences": "preference", "preference signals": "preference"}
_KINDS |= {"reusable knowledge": "fact"}
_POINTERS = ("rollout_summary_files", "keywords")
_HEADER = r"(?im)^(?:scope|applies_to):.*"
_SOURCE_TAG = r"(?i) ?\[(?:Task \d(?:[\d, -]|Task){0,40}|ad-hoc note)\]"
_SKILL_LINK = r"(?i)Related skills?:(?:[ ,;`]*+(?:and )?`?skills/\S++)+"
_PATH_START, _PATH_END = r"(?<![\w./~-])~?/", r"""[\s;,`"')*]|\.(?!\S)|$"""
_MOST_WORDS, _LONGEST_HEADER = 12, 4096
_ELSEWHERE = "This task group is not about this project. Take it with --all-projects."
_NO_LESSONS = "Lists of past conversations, their keywords and links to skills are not lessons."


def read_memories(
    file: str, lines: Sequence[str], is_own: Callable[[Path], bool] | None
) -> Iterator[Lesson | LeftOut]:
    """Yield the lessons of the groups that name a folder which `is_own`, or with None of all."""
    has_pointers = False
    sections = sections_of(parts_of(lines))
    for top, grouped in groupby(sections, lambda section: section[0][:1]):
        group = list(grouped)
        opening = "".join(text_of(lines, body) for above, body in group[:1] if body)
        if is_own and not any(map(is_own, _folders_named(opening))):
            yield LeftOut(f"{file}:{top[0].start + 1 if top else 1}", "other_project", _ELSEWHERE)
            continue
        name = re.sub("(?i)^task group:", "", top[0].title).strip() if top else None
        for above, body in group:
            title = above[-1].title.casefold() if above else ""
            if title in _POINTERS:
                has_pointers = True
                continue
            for lead, parts in bullets_of(lines, body):
                text = re.sub(_SOURCE_TAG, "", f"{lead} {text_of(lines, parts)}".strip())
                text = (re.sub(_HEADER, "", text) if above == top else text).strip()
                if re.fullmatch(_SKILL_LINK, text):
                    has_pointers = True
                elif text:
                    kind = _KINDS.get(title, "lesson")
                    yield Lesson(file, span_of(parts), " ".join(text.split()), text, kind, name)
    if has_pointers:
        yield LeftOut(file, "not_a_note", _NO_LESSONS)


def _folders_named(opening: str) -> Iterator[Path]:
    """Yield the folders in a group's `cwd=`, or for one that is gone the nearest above it.

    That is free text, so only the disk can tell whether a path goes on after a space.
    """
    found = re.search(r"(?im)^applies_to:(.*)", opening)
    named = found[1].partition("reuse_rule=")[0][:_LONGEST_HEADER] if found else ""
    for start in re.finditer(_PATH_START, named):
        rest = named[start.start() :]
        ends = islice(re.finditer(_PATH_END, rest), _MOST_WORDS)
        readings = (Path(os.path.expanduser(rest[: end.start()])) for end in ends)
        there = (next(filter(os.path.isdir, (path, *path.parents))) for path in readings)
        yield max(there, key=lambda folder: len(str(folder)))
