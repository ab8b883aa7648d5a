"""Front matter values: read as people write them, written as valid YAML."""

import re
from collections.abc import Sequence

from hardwon.notes.layout import IGNORABLE

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+'"""
_ESCAPE = r"\\(u[dD][89abAB]\w\w\\u\w{4}|u\w{4}|U\w{8}|x\w\w|.)"
_SIMPLE_ESCAPES = {'"': '"', "\\": "\\", "/": "/", "n": "\n", "r": "\r", "t": "\t", " ": " "}
_UNWRITABLE = '["\\\\\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]'
_YAML_WORDS = frozenset({"true", "false", "null", "yes", "no", "on", "off", "y", "n"})


def read_text(raw: str) -> str:
    """Free text. Quotes come off only when the whole value is one quoted string."""
    quoted = re.fullmatch(rf"({_QUOTED})(?:\s+#.*)?", raw) if raw.startswith(('"', "'")) else None
    if not quoted:
        return raw
    inner = quoted[1][1:-1]
    return inner.replace("''", "'") if raw[0] == "'" else re.sub(_ESCAPE, _unescape, inner)


def _unescape(match: re.Match[str]) -> str:
    if match[1] in _SIMPLE_ESCAPES:
        return _SIMPLE_ESCAPES[match[1]]
    try:
        units = "".join(chr(int(code[1:], 16)) for code in match[1].split("\\"))
        char = units.encode("utf-16", "surrogatepass").decode("utf-16")
    except (ValueError, OverflowError):
        return match[0]
    # The guard reads the file's bytes, so an escape must not spell what it would have refused.
    visible = char.isprintable() and not char.isascii() and not re.search(IGNORABLE, char)
    return char if visible else match[0]


def read_word(raw: str) -> str:
    """A status, id or the like, where ` #` starts a comment and YAML's null is nothing."""
    if raw.startswith(('"', "'")):
        return read_text(raw).strip()
    word = f" {raw}".partition(" #")[0].strip()
    return "" if word.lower() in ("null", "~") else word


def read_list(raw: str) -> tuple[str, ...]:
    """`[a, "b"]`, with or without its brackets."""
    if raw.startswith("["):
        raw = raw[1:].rpartition("]")[0]
    if not raw:
        return ()
    items = (read_word(item.strip()) for item in re.findall(rf"\s*+(?:{_QUOTED}|[^,]+)|\s+", raw))
    return tuple(filter(None, items))


def write_value(value: str | Sequence[str]) -> str:
    if isinstance(value, str):
        return value if _is_plain(value) else _quote(value)
    return f"[{','.join(map(_quote, value))}]"


def _is_plain(text: str) -> bool:
    """Whether every YAML reader takes the bare text for this same string."""
    return (
        (text[:1].isalpha() or re.fullmatch("(?=.*[acdf])[0-9a-f]+", text) is not None)
        and text.isprintable()
        and not text.endswith((" ", ":"))
        and ": " not in text
        and " #" not in text
        and text.lower() not in _YAML_WORDS
    )


def _quote(text: str) -> str:
    short = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
    return '"' + re.sub(_UNWRITABLE, lambda m: short.get(m[0], f"\\u{ord(m[0]):04x}"), text) + '"'
