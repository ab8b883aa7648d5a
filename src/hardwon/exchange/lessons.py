"""Split Markdown into lessons, by heading or by bullet. No text is dropped without a word."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import dedent
from typing import NamedTuple

from hardwon.exchange.note_folder import LeftOut
from hardwon.notes.frontmatter import Block, find_block

HEADING, BULLET = SPLITS = ("heading", "bullet")

# A title that says nothing about the lessons below it.
_PLAIN_TITLE = r"(?i)\W*(my |project )?(lessons( learn(ed|t))?|learnings|notes|memory|rules)\W*"
_MARKER = r"\s*(?:[-+*]|\d+[.)])(?:\s|$)"
_LABEL = r"\s*\S+\s+\W*(\w[\w ]{0,20})\W{0,2}:"
_MOSTLY = 0.6
# Files that agents keep often start with a form for their entries.
_FORM_TITLE = r"(?i)(entry|lesson) (template|schema|format)( \(.*\))?|\W*(date: )?YYYY-MM-DD.*"


class Lesson(NamedTuple):
    """A part of a file that becomes one note."""

    file: str
    lines: range
    """Its lines in the file, from 1."""
    key: str
    """What a later import knows it by."""
    text: str
    kind: str = "lesson"
    name: str | None = None
    description: str | None = None
    paths: tuple[str, ...] = ()

    @property
    def place(self) -> str:
        return f"{self.file}:{self.lines.start}"


class Part(NamedTuple):
    """A top-level block of Markdown, or one item of a top-level list, on `lines[start:stop]`."""

    type: str
    start: int
    stop: int
    level: int = 0
    title: str = ""


def parts_of(lines: Sequence[str], start: int = 0) -> list[Part]:
    """Parse the lines from `start` on. Each line with text is in one part."""
    from markdown_it import MarkdownIt  # Only these imports need it.

    source = "\n" * start + "".join(lines[start:])
    # Text that was pasted from a page has no-break spaces, even after a bullet.
    source = source.replace("\xa0", " ")
    tokens = MarkdownIt("commonmark").disable(["inline", "reference"]).parse(source)
    parts = []
    for at, token in enumerate(tokens):
        type = token.type.removesuffix("_open")
        if token.map is None or type.endswith("_list") or token.level != (type == "list_item"):
            continue
        if type == "heading":
            level, title = int(token.tag[1]), tokens[at + 1].content
            parts.append(Part(type, token.map[0], token.map[1], level, title))
        else:
            is_step = type == "list_item" and token.markup in ".)"
            parts.append(Part("step" if is_step else type, token.map[0], token.map[1]))
    return parts


def text_of(lines: Sequence[str], parts: Sequence[Part]) -> str:
    """Return the text of parts that follow each other, without the marker of a lone bullet."""
    text = "".join(lines[parts[0].start : parts[-1].stop])
    if sum(map(_is_item, parts)) == 1 and _is_item(parts[0]):
        first, _, rest = text.partition("\n")
        text = f"{re.sub(_MARKER, '', first, count=1)}\n{dedent(rest)}"
    return text.strip()


def span_of(parts: Sequence[Part]) -> range:
    return range(parts[0].start + 1, parts[-1].stop + 1)


def _is_item(part: Part) -> bool:
    return part.type in ("list_item", "step")


def front_matter(lines: list[str]) -> Block | None:
    """Return the front matter, if nothing but blank lines stands above it."""
    block = find_block(lines)
    return block if block and not "".join(lines[: block.start]).strip() else None


def sections_of(parts: Sequence[Part], deepest: int = 6) -> Iterator[tuple[list[Part], list[Part]]]:
    """Yield each section's headings, outermost first, and its own parts, which may be none."""
    above: list[Part] = []
    body: list[Part] = []
    for part in parts:
        if part.type == HEADING and part.level <= deepest:
            if body or (above and part.level <= above[-1].level):
                yield above, body
            above, body = [*(each for each in above if each.level < part.level), part], []
        elif body or part.type != "hr":
            body.append(part)
    if above or body:
        yield above, body


def bullets_of(lines: Sequence[str], body: Sequence[Part]) -> Iterator[tuple[str, list[Part]]]:
    """Yield each bullet or paragraph, with the words that lead in to its list, if there are any.

    Code and quotations stay with what stands above them, and numbered steps with their lead-in.
    """
    lead, ahead = "", False
    group: list[Part] = []
    for part in body:
        if part.type == "hr":
            continue
        if ahead and part.type == "list_item":
            lead, group = text_of(lines, group), []
        is_step = part.type == "step" and bool(group) and not _is_item(group[0])
        continues = is_step or not (_is_item(part) or part.type == "paragraph")
        if group and not continues:
            yield lead, group
            group = []
        lead = lead if _is_item(part) or continues else ""
        group.append(part)
        ahead = len(group) == 1 and part.type == "paragraph" and _leads_in(text_of(lines, group))
    if group:
        yield lead, group


def _leads_in(text: str) -> bool:
    is_bold = text.startswith("**") and text.endswith("**") and text.count("**") == 2
    return is_bold or text.rstrip("*_").endswith((":", "\uff1a"))


def likely_split(lines: Sequence[str], parts: Sequence[Part]) -> str:
    """Choose bullets for a file that is mostly a list, unless they are fields such as "Fix:"."""
    if sum(part.type == HEADING for part in parts) < 2:
        return BULLET
    items = [part for part in parts if _is_item(part)]
    found = (re.match(_LABEL, lines[item.start]) for item in items)
    labels = Counter(match[1].casefold() for match in found if match)
    fields = sum(count for count in labels.values() if count > 1)
    listed = sum(len(text_of(lines, [item])) for item in items)
    whole = sum(len(text_of(lines, [part])) for part in parts if part.type != HEADING)
    return BULLET if listed > _MOSTLY * whole and fields <= _MOSTLY * len(items) else HEADING


def _lesson_level(parts: Sequence[Part]) -> int:
    """Find the deepest level whose headings name lessons, and not fields such as "Cause"."""
    for level in range(6, 0, -1):
        titles = [part.title.casefold() for part in parts if part.level == level]
        if len(set(titles)) > _MOSTLY * len(titles):
            return level
    return 6


def split_lessons(
    file: str, lines: Sequence[str], parts: Sequence[Part], split: str
) -> Iterator[Lesson | LeftOut]:
    """Yield a file's lessons. Each starts with its headings, which may hold its "never"."""
    seen: Counter[str] = Counter()
    for above, body in sections_of(parts, _lesson_level(parts) if split == HEADING else 6):
        titles = [each.title for each in above if not re.fullmatch(_PLAIN_TITLE, each.title)]
        while body and body[-1].type == "hr":
            body = body[:-1]
        if not body:
            message = "Nothing stands below this heading. Add the lesson's text there."
            yield LeftOut(f"{file}:{above[-1].start + 1}", "empty", message)
            continue
        if any(re.fullmatch(_FORM_TITLE, title) for title in titles[-1:]):
            message = "It is a form for lessons. If it is a lesson, give it another heading."
            yield LeftOut(f"{file}:{above[-1].start + 1}", "empty", message)
            continue
        for lead, group in bullets_of(lines, body) if split == BULLET else [("", body)]:
            own = text_of(lines, group)
            if not any(map(str.isalnum, re.sub(r"(?s)\A<!--(?:(?!-->).)*+-->\Z", "", own))):
                message = "It is a comment, or has no words."
                yield LeftOut(f"{file}:{group[0].start + 1}", "empty", message)
                continue
            key = " ".join((own if split == BULLET or not titles else titles[-1]).split())
            seen[key] += 1
            key = f"{file.casefold()} {seen[key]} {key}"
            yield Lesson(file, span_of(group), key, _below([*titles, lead], own))


def _below(headings: Sequence[str], text: str) -> str:
    context = " / ".join(filter(None, (each.strip("*_:\uff1a ") for each in headings)))
    gap = "\n\n" if "\n" in text else " "
    return f"{context}:{gap}{text}" if context else text
