"""Split texts into words, and index them in the cache.

It is a plain table, since FTS5 takes ten times as long over the hundred related words of a query,
and its bm25() would count old and rejected versions of notes too.
"""

import json
import math
import re
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence

from hardwon.store.cache import WORD_SCHEMA, CacheDamaged, Connection

SCHEMA = WORD_SCHEMA

# An entry is four bytes: its doc id, followed by these bits for the size class of its text.
SIZE_BITS = 6
_CLASSES_PER_DOUBLING = 3
_HEAD_WORDS = 32
# The stemmer cuts the middle out of a longer word, and out of one that has a digit.
_LONGEST_STEMMED = 20

_WHOLE = "SELECT stem, entries FROM json_each(?) CROSS JOIN words ON stem = value"
_STARTS = (
    "SELECT value || '*', entries FROM json_each(?)"
    " CROSS JOIN words ON stem BETWEEN value AND value || char(1114111)"
)
_APPEND = (
    "INSERT INTO words VALUES (?, ?)"
    " ON CONFLICT(stem) DO UPDATE SET entries = CAST(entries || excluded.entries AS BLOB)"
)

# Thai and Lao, Myanmar, Khmer, kana, Han and Hangul, where no space marks the end of a word.
_UNSPACED = (
    (0x0E00, 0x0EFF),
    (0x1000, 0x109F),
    (0x1780, 0x17FF),
    (0x3005, 0x30FF),
    (0x3400, 0x9FFF),
    (0xAC00, 0xD7A3),
    (0x20000, 0x323AF),
)
_FIRST_IDEOGRAPH = "\u3400"
# Accents, Hebrew and Arabic vowel signs, and variation selectors, which writers may leave out.
_OPTIONAL = ((0x0300, 0x036F), (0x0591, 0x05C7), (0x064B, 0x065F), (0xFE00, 0xFE0F))
_STROKED = {"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i"}
_OPEN, _CLOSE = "\x01", "\x02"


class _Folding(dict[int, str]):
    """What each character is searched as, worked out on first sight.

    A pattern over these scripts would take a tenth of a hook's time to compile.
    """

    def __missing__(self, code: int) -> str:
        letter = chr(code)
        category = unicodedata.category(letter)
        if category == "Cf" and letter != "\u200b":
            folded = ""
        elif category[0] not in "LMN":
            folded = " "
        elif _within(code, _UNSPACED):
            folded = _OPEN + letter + _CLOSE
        else:
            parts = unicodedata.normalize("NFD", letter.casefold())
            folded = "".join(_STROKED.get(c, c) for c in parts if not _within(ord(c), _OPTIONAL))
        self[code] = folded
        return folded


_FOLDING = _Folding()


def _within(code: int, ranges: tuple[tuple[int, int], ...]) -> bool:
    return any(first <= code <= last for first, last in ranges)


def split(text: str) -> list[str]:
    """Return the distinct words of a text in order, without letter case or accents."""
    text = unicodedata.normalize("NFKC", text)
    # An identifier such as maxRetries is found whole and by its parts.
    parted = re.sub("[A-Z](?<=[a-z].)", r" \g<0>", text)
    folded = (text if parted == text else f"{text} {parted}").translate(_FOLDING)
    if _OPEN not in folded:
        return list(dict.fromkeys(folded.split()))
    runs = folded.replace(_CLOSE + _OPEN, "").replace(_OPEN, f" {_OPEN}").replace(_CLOSE, " ")
    return list(dict.fromkeys(word for run in runs.split() for word in _pieces(run)))


def _pieces(run: str) -> list[str]:
    """Split unspaced text: without a dictionary, any pair or single ideograph may be a word."""
    if run[0] != _OPEN:
        return [run]
    run = run[1:]
    pairs = [run[i : i + 2] for i in range(max(1, len(run) - 1))]
    return pairs + [letter for letter in run if letter >= _FIRST_IDEOGRAPH]


def is_ideograph(word: str) -> bool:
    """Whether a word is one Han character or Hangul syllable."""
    return len(word) == 1 and word >= _FIRST_IDEOGRAPH and _within(ord(word), _UNSPACED)


def stems(db: Connection, words: Iterable[str]) -> dict[str, str]:
    """Return the form under which each word from `split` is indexed."""
    # One that the stemmer cannot take, such as uuid4s, still loses the s of a plural.
    found = {word: word.removesuffix("s") if len(word) > 3 else word for word in words}
    english = [w for w in found if w.isascii() and w.isalpha() and len(w) <= _LONGEST_STEMMED]
    query = "SELECT coalesce(group_concat(token, ' '), '') FROM stemmer WHERE input = ?"
    [stemmed] = db.execute(query, (" ".join(english),)).fetchone()
    found.update(zip(english, stemmed.split(), strict=True))
    return found


def index(db: Connection, rows: Iterable[tuple[int, str, str, str]]) -> None:
    """Add rows of (id, name, description, text), inside the caller's transaction."""
    by_word: dict[str, list[int]] = defaultdict(list)
    for doc, *fields in rows:
        for words in _parts(split("\n".join(filter(None, fields)))):
            entry = doc << SIZE_BITS | _size_class(len(words))
            for word in words:
                by_word[word].append(entry)
    by_stem: dict[str, list[int]] = {}
    for word, stem in stems(db, by_word).items():
        earlier = by_stem.get(stem)
        by_stem[stem] = sorted({*earlier, *by_word[word]}) if earlier else by_word[word]
    db.executemany(_APPEND, ((stem, array("I", new).tobytes()) for stem, new in by_stem.items()))


def _parts(words: list[str]) -> list[list[str]]:
    # A long note's name and description say what it is about, so they get an entry of their own.
    return [words[:_HEAD_WORDS], words] if len(words) > 2 * _HEAD_WORDS else [words]


def _size_class(count: int) -> int:
    return min(round(math.log2(count + 1) * _CLASSES_PER_DOUBLING), (1 << SIZE_BITS) - 1)


def size(entry: int) -> float:
    """Return about how many distinct words an entry has."""
    return math.pow(2, entry % (1 << SIZE_BITS) / _CLASSES_PER_DOUBLING)


class Entries:
    """The index entries of some terms, within a mask. A term is a stem, or its start and `*`."""

    def __init__(self, db: Connection, terms: Iterable[str], mask: bytes) -> None:
        self._mask = mask
        terms = list(terms)
        self._packed: dict[str, bytes] = dict(db.execute(_WHOLE, (listed := json.dumps(terms),)))
        if "*" in listed:
            starts = list({term[:-1] for term in terms if term[-1] == "*"})
            for term, packed in db.execute(_STARTS, (json.dumps(starts),)):
                self._packed[term] = _joined([self._packed.get(term, b""), packed])

    def of(self, terms: Sequence[str], most: int | None = None) -> list[int]:
        """Return the entries that hold any of the terms, but no more than `most`."""
        if not (packed := [self._packed[term] for term in terms if term in self._packed]):
            return []
        entries = memoryview(_joined(packed)).cast("I")
        mask, beyond, found = self._mask, len(self._mask) << SIZE_BITS, []
        # In steps, since a common word has many more entries than are wanted.
        most = len(entries) if most is None else most
        for at in range(0, len(entries), step := most + most // 8 + 16):
            some = entries[at : at + step].tolist()
            found += [e for e in some if e < beyond and mask[e >> SIZE_BITS] == 1]
            if len(packed) > 1 or terms[0][-1] == "*":
                found = [*dict.fromkeys(found)]
            if len(found) >= most:
                return found[:most]
        return found


def _joined(packed: list[bytes]) -> bytes:
    for each in packed:
        if type(each) is not bytes or len(each) % 4:
            raise CacheDamaged("a word's entries are damaged")
    return b"".join(packed)


def numbering(db: Connection) -> bytes:
    """Return a token that stays the same for as long as doc ids keep their meaning."""
    return bytes(db.execute("SELECT token FROM numbering").fetchone()[0])
