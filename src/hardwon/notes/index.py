"""Read and edit MEMORY.md. People keep prose in it, so an edit touches only the lines concerned."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from functools import lru_cache
from typing import NamedTuple

from hardwon.notes.layout import INDEX, is_note_path
from hardwon.notes.lines import Lines, clipped, code_lines, read_lines
from hardwon.notes.note import DESCRIPTION_LIMIT, Note, active_notes
from hardwon.notes.rewording import Edit, fits_a_line, has_outdated_slug, with_description

LOADED_LINES = 200
LOADED_BYTES = 25_000
NAME_LIMIT = 100

_Key = tuple[str, int]
_Keyed = dict[_Key, str]


class IndexLine(NamedTuple):
    """A line of the index. It `links` to some notes' paths, and only `mentions` others."""

    text: str
    links: tuple[str, ...] = ()
    mentions: tuple[str, ...] = ()


def parse_index(data: bytes) -> list[IndexLine]:
    """Return the lines that Claude Code would load with no limit, inner blank ones included."""
    return list(numbered_index(data).values())


def numbered_index(data: bytes) -> dict[int, IndexLine]:
    """Return the lines of `parse_index` by their position in the file, from 0."""
    shown, code = _loaded(data)
    return {at: IndexLine(text, *names_in(text, code=at in code)) for at, text in shown.items()}


@lru_cache(maxsize=2)  # One change looks at the same index several times.
def _loaded(data: bytes) -> tuple[Mapping[int, str], Set[int]]:
    """Return the text of each loaded line, and which of them are in code blocks."""
    lines = read_lines(data, INDEX).lines
    code = code_lines(lines)
    shown = _shown(lines, code)
    filled = [at for at, text in shown.items() if text.strip()]
    return {
        at: text for at, text in shown.items() if filled and filled[0] <= at <= filled[-1]
    }, code


def _shown(lines: list[str], code: set[int]) -> dict[int, str]:
    """Return each line's text, without the front matter and block comments."""
    texts = [line.rstrip("\r\n") for line in lines]
    last_close = max((at for at, text in enumerate(texts) if "-->" in text), default=-1)
    shown, hidden = {}, False
    for at in range(_front_matter_length(texts), len(texts)):
        text = texts[at]
        opens = at <= last_close and at not in code and text.lstrip().startswith("<!--")
        if hidden or opens:
            _, close, text = text.partition("-->")
            hidden = not close
            if not text.strip():
                continue
        shown[at] = text
    return shown


def _front_matter_length(texts: list[str]) -> int:
    if not texts or texts[0].rstrip() != "---":
        return 0
    fences = [at for at, text in enumerate(texts) if text.rstrip() == "---"]
    if len(fences) < 2:
        return 0
    # Two rules around a list of notes are not front matter.
    return 0 if any(names_in(text)[0] for text in texts[: fences[1]]) else fences[1] + 1


def loaded_index(data: bytes) -> str:
    """Return the whole lines that fit in 200 lines and 25,000 bytes."""
    kept, size = [], -1
    for line in parse_index(data)[:LOADED_LINES]:
        size += len(line.text.encode()) + 1
        if size > LOADED_BYTES:
            break
        kept.append(line.text)
    return "\n".join(kept)


def index_line(note: Note) -> str:
    """Make a note's line, which has one link whatever its name and description hold."""
    link = f"- [{_label(note)}]({link_to(note.path)})"
    return f"{link} — {_summary(note)}" if note.description.strip() else link


def section_line(note: Note) -> str:
    """Make a note's line for the section, if possible without an outdated file name."""
    if has_outdated_slug(note) and fits_a_line(note.text) and with_description(note) == note:
        return f"- {note.id} — {_summary(note)}"
    return index_line(note)


def _label(note: Note) -> str:
    return clipped(note.name or note.slug, NAME_LIMIT).translate(str.maketrans("[]\\", "()/"))


def _summary(note: Note) -> str:
    return clipped(note.description, DESCRIPTION_LIMIT).replace("](", "] (")


def build_index(notes: Iterable[Note]) -> bytes:
    """Make a new index of the active notes, in order of their paths."""
    return append_lines(b"", map(index_line, sorted(active_notes(notes), key=lambda n: n.path)))


def append_lines(data: bytes, lines: Iterable[str]) -> bytes:
    file = read_lines(data, INDEX)
    return file.join([*file.lines, *(line + file.end for line in lines)])


def appended_lines(old: bytes, new: bytes) -> list[IndexLine] | None:
    """Return the lines that an index has gained at its end, if they read the same by themselves.

    That is so if they and the line before them are of the usual form, and close no comment.
    """
    if not (old.endswith(b"\n") and new.startswith(old)):
        return None
    tail = new[old.rfind(b"\n", 0, -1) + 1 :]
    texts = [line.rstrip("\r\n") for line in read_lines(tail, INDEX).lines]
    if any("-->" in text or not re.fullmatch(_USUAL, text) for text in texts):
        return None
    gained = len(new[len(old) :].splitlines())
    return [IndexLine(text, *names_in(text)) for text in texts[len(texts) - gained :]]


def _lines_of(data: bytes, path: str) -> dict[int, str]:
    """Find the lines that name only this note. A line that several notes share is left alone."""
    shown, code = _loaded(data)
    return {
        at: text
        for at, text in shown.items()
        # Only an escape can spell the path differently, so most lines need no closer look.
        if (path in text or "%" in text or "\\" in text)
        and names_in(text, code=at in code)[0] == (path,)
    }


def _rewrite(file: Lines, old: dict[int, str], new: dict[int, str]) -> bytes:
    """Swap the shown text of some lines. A comment that ends on one stays, and so stays closed."""
    lines = file.lines.copy()
    for at, text in old.items():
        comment, _, end = lines[at].rpartition(text)
        lines[at] = comment + new[at] + end if comment or new[at] else ""
    return file.join(filter(None, lines))


def replace_lines(data: bytes, new: Mapping[int, Sequence[str]]) -> bytes:
    """Put other lines in place of those at some positions of `numbered_index`."""
    file, (shown, _) = read_lines(data, INDEX), _loaded(data)
    texts = {at: file.end.join(lines) for at, lines in new.items()}
    return _rewrite(file, {at: shown[at] for at in new}, texts)


def remove_lines(data: bytes, path: str) -> bytes:
    old = _lines_of(data, path)
    return _rewrite(read_lines(data, INDEX), old, dict.fromkeys(old, ""))


def drops_line(links: Sequence[str], is_gone: Callable[[str], bool], *, keep_shared: bool) -> bool:
    """Return whether an index line with these links is dropped, now that some notes are gone.

    The store's own index keeps a line that it shares with a remaining note. A listing or an export
    does not, since the line may quote the note that is gone.
    """
    return bool(links) and (all if keep_shared else any)(map(is_gone, links))


def remove_links(data: bytes, paths: Iterable[str]) -> bytes:
    """Remove each line that links to any of these notes, in any letter case, even if shared."""
    gone = {path.lower() for path in paths}
    old = {
        at: line.text
        for at, line in (numbered_index(data) if gone else {}).items()
        if drops_line(line.links, lambda path: path.lower() in gone, keep_shared=False)
    }
    return _rewrite(read_lines(data, INDEX), old, dict.fromkeys(old, "")) if old else data


def refresh_line(data: bytes, old_note: Note, new_note: Note) -> bytes:
    """Update a note's line after an edit. A person's own words stay, unless they are outdated."""
    old, edit = _lines_of(data, old_note.path), Edit(old_note, new_note)
    new = {at: _refreshed(text, edit) for at, text in old.items()}
    return _rewrite(read_lines(data, INDEX), old, new)


def is_outdated_line(line: IndexLine, edit: Edit) -> bool:
    if len(line.links) > 1:
        return edit.removes_from(_own_words(line.text))
    return _refreshed(line.text, edit) != line.text


def _own_words(text: str) -> str:
    """Return a line without the paths in it."""
    return re.sub(r"\]\([^)]*+\)|(?<![^\s|])[^\s|\[]*?\.md\b", " ", text)


def _refreshed(text: str, edit: Edit) -> str:
    old, new = edit.old, edit.new
    if text == index_line(old):
        return index_line(new)
    is_row = text.lstrip().startswith("|")
    summary = _summary(new).replace("|", "\\|") if is_row else _summary(new)
    tail = text.rstrip(" \t|")
    for said in (old.description, _summary(old)):
        if said and tail.endswith(f" {said}"):
            head = tail.removesuffix(said)
            if not edit.removes_from(_own_words(head)):
                return text if said == new.description else head + summary + text[len(tail) :]
    if not edit.outdates(_own_words(text)):
        return text
    if is_row:
        empty = " |" * max(len(re.findall(r"(?<!\\)\|", text)) - 3, 0)
        return f"| [{_label(new).replace('|', '/')}]({link_to(new.path)}) | {summary} |{empty}"
    return text[: len(text) - len(text.lstrip())] + index_line(new)


def _keyed(data: bytes) -> _Keyed:
    """Give every line a key: its text, and how often that text came before it."""
    seen: Counter[str] = Counter()
    keyed = {}
    for line in read_lines(data, INDEX).lines:
        keyed[line.strip(), seen[line.strip()]] = line
        seen[line.strip()] += 1
    return keyed


def restore_lines(data: bytes, earlier: bytes, path: str) -> bytes:
    """Put a note's lines back below the nearest line that stood above them, else at the end."""
    if _lines_of(data, path):
        return data
    file = read_lines(data, INDEX)
    wanted = _lines_of(earlier, path)
    visible, _ = _loaded(data)
    now = {key: at for at, key in enumerate(_keyed(data)) if at in visible}
    keys = list(_keyed(earlier))
    inserts: dict[int, list[str]] = {}
    place = None
    for n, at in enumerate(_loaded(earlier)[0]):
        key = keys[at]
        if at in wanted:
            if n == 0:
                place = min(visible, default=len(file.lines))
            inserts.setdefault(len(file.lines) if place is None else place, []).append(wanted[at])
        elif key[0] and key in now:
            place = now[key] + 1
        elif not key[0] and place is not None and place < len(file.lines):
            place += not file.lines[place].strip()
    for at in sorted(inserts, reverse=True):
        file.lines[at:at] = [text + file.end for text in inserts[at]]
    return file.join(file.lines)


def merge_index(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Merge both sides' additions and removals. Where both reworded a note's line, keep ours."""
    if ours == base:
        return theirs
    file = read_lines(ours, INDEX)
    old, our, their = (_keyed(data) for data in (base, ours, theirs))
    links = {key: names_in(key[0])[0] for key in old | our | their}
    was, *sides = ({path for key in side for path in links[key]} for side in (old, our, their))
    # Removal wins over a reworded line too.
    gone = {(path,) for path in was - (sides[0] & sides[1])}
    settled = gone | {links[key] for key in our if key not in old and len(links[key]) == 1}
    added = {
        key: line.rstrip("\r\n") + file.end
        for key, line in their.items()
        if key[0] and key not in old and key not in our and links[key] not in settled
    }
    reworded = {links[key]: key for key in added if links[key]}
    kept = {}
    for key, line in our.items():
        if not key[0] or ((key in their or key not in old) and links[key] not in gone):
            kept[key] = line
        elif new := reworded.pop(links[key], None):
            kept[new] = added.pop(new)
    return file.join(_weave(kept, their, added, file.end))


def _weave(kept: _Keyed, theirs: _Keyed, added: _Keyed, blank: str) -> list[str]:
    """Place each added line after the line that it followed, and after our own additions there."""
    after: dict[_Key | None, list[str]] = {}
    anchor, blanks = None, 0
    for key in theirs:
        if key in added:
            after.setdefault(anchor, []).extend([blank] * blanks + [added[key]])
        elif key[0] and key in kept:
            anchor = key
        blanks = 0 if key[0] else blanks + 1
    lines, waiting = [], after.get(None, [])
    for key, line in kept.items():
        if not key[0] and waiting[:1] == [blank]:
            del waiting[0]  # A blank line that both sides have counts once.
        elif not key[0] or key in theirs:
            lines += waiting
            waiting = after.get(key, []) if key[0] else []
        lines.append(line)
    return lines + waiting


_LINK = r"(?:\[[^\[\]]*+)?\]\(\s*+(<[^<>]*+>|(?:[^()]|\([^()]*+\))*+)[^()]*+\)"
# Nearly every line is of this form, which is three times quicker to read.
_USUAL = r"- \[[^\[\]]*+\]\(([\w-]++\.md)\)[^\[\]]*+"
_WORD = r"""[^\s<>()\[\]`'"|*,;，。、；：（）「」“”]+"""


@lru_cache(maxsize=2048)  # An index is read again each time that it gains a line.
def names_in(line: str, *, code: bool = False) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the note paths that a line links to, and those that it only mentions."""
    lower = line.lower()
    if ".md" not in lower and "[[" not in lower:
        return (), ()
    if not code and lower.count(".md") == 1 and (usual := re.fullmatch(_USUAL, line)):
        return ((usual[1],) if is_note_path(usual[1]) else ()), ()
    parts = re.split(_LINK, line)
    targets = [_target(target) for target in parts[1::2]]
    rest = " ".join(parts[::2])
    words = re.findall(_WORD, rest) if ".md" in rest.lower() else []
    words = [word.rstrip(".:!?").partition("#")[0] for word in words]
    if "[[" in rest:
        words += [f"{name.strip()}.md" for name in re.findall(r"\[\[([^\[\]|#]++)", rest)]
    if not targets and line.lstrip().startswith("|"):
        cells = (cell.strip(" \t`*") for cell in line.split("|"))
        targets = [cell for cell in cells if " " not in cell and _note_paths([cell])][:1]
    if code:
        return (), _note_paths(targets + words)
    links = _note_paths(targets)
    linked = set(links)
    return links, tuple(path for path in _note_paths(words) if path not in linked)


def _target(target: str) -> str:
    if target.startswith("<"):
        target = target.strip("<>")
    else:
        target = target.partition(' "')[0].partition(" '")[0].strip()
    target = target.partition("#")[0].replace("\\_", "_").replace("\\", "/")
    if "%" in target and "://" not in target:
        from urllib.parse import unquote

        return unquote(target)
    return target


def _note_paths(names: list[str]) -> tuple[str, ...]:
    paths = dict.fromkeys(name.removeprefix("./") for name in names)
    return tuple(
        path for path in paths if is_note_path(path) and not path.startswith(("~/", "file:/"))
    )


def link_to(path: str) -> str:
    """Return a path as a link's target, with whatever would end the link percent-encoded."""
    return re.sub(
        r"""[\s%#()<>\[\]"'|]""",
        lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()),
        path,
    )
