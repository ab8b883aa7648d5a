"""Split a text file into lines that join back into the same bytes."""

from collections.abc import Iterable
from typing import NamedTuple

from hardwon.errors import FormatError

_BOM = b"\xef\xbb\xbf"


class Lines(NamedTuple):
    """A file's lines, each with its own ending. `end` is the ending for new lines."""

    bom: bytes
    lines: list[str]
    end: str

    def join(self, lines: Iterable[str]) -> bytes:
        """Return the file with these lines in place of its own. Only the last may be unended."""
        lines = list(lines)
        ended = (line if line.endswith(("\n", "\r")) else line + self.end for line in lines[:-1])
        return self.bom + "".join([*ended, *lines[-1:]]).encode()


def read_lines(data: bytes, what: str) -> Lines:
    """Split at LF, CRLF and CR only. `what` names the file in an error."""
    bom = _BOM if data.startswith(_BOM) else b""
    try:
        lines = [line.decode() for line in data[len(bom) :].splitlines(keepends=True)]
    except UnicodeDecodeError:
        raise FormatError(f"{what} is not UTF-8 text. Save it as UTF-8.") from None
    if b"\0" in data:
        raise FormatError(f"{what} holds NUL bytes, so it is not UTF-8 text. Save it as UTF-8.")
    first = lines[0] if lines else ""
    return Lines(bom, lines, first[len(first.rstrip("\r\n")) :] or "\n")


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def clipped(text: str, limit: int) -> str:
    """Put the text on one line of at most `limit` code points, with an ellipsis if it was cut."""
    if len(text) <= limit and text.isprintable() and "  " not in text:
        return text.strip()  # A space is the only white space that is printable.
    line = " ".join(text.replace("\0", " ").split(maxsplit=limit))
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def code_lines(lines: list[str]) -> set[int]:
    """Return the positions of the lines in closed Markdown code blocks, fences included."""
    inside: set[int] = set()
    start, fence = 0, ""
    for at, line in enumerate(lines):
        bare = line.strip()
        if not bare.startswith(("```", "~~~")):
            continue
        rest = bare.lstrip(bare[0])
        if not fence and "`" not in rest:
            start, fence = at, bare[: len(bare) - len(rest)]
        elif fence and not rest and bare.startswith(fence):
            inside.update(range(start, at + 1))
            fence = ""
    return inside
