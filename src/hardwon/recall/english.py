"""What search knows of English without a model: words that say little, and words that are close."""

import mmap
import os
from bisect import bisect_right
from functools import cache, lru_cache

# Written by scripts/related_words.py. Each line is a word and then its neighbours' stems.
RELATED = os.path.join(os.path.dirname(__file__), "related.txt")
_BLOCK = 2048

_FILLER = """
a about after all also am an and any are as at be been before but by can could did do does for from
had has have he her here him his how i if in into is it its just me my no not of on only or our out
please s she should so some t than that the their them then there these they this those to up us
was we were what when where which who why will with would you your
"""
FILLER = frozenset(_FILLER.split())


@lru_cache(maxsize=4096)
def related(word: str) -> tuple[str, ...]:
    """Return the stems nearest in meaning to a lower-case word, or none for an unknown one."""
    # A hook has no time to read the table, so it is searched where it lies.
    table, key = _table(), f"\n{word} ".encode()
    block = bisect_right(range(0, len(table), _BLOCK), key, key=_first_word) - 1
    start = table.find(key, max(block, 0) * _BLOCK, (block + 1) * _BLOCK + len(key))
    if start < 0:
        return ()
    return tuple(table[start + len(key) : table.find(b"\n", start + 1)].decode().split())


@cache
def _first_word(offset: int) -> bytes:
    """The start of the first line after an offset, in the form of a key."""
    start = _table().find(b"\n", offset)
    return _table()[start : _table().find(b" ", start) + 1] or b"\xff"


@cache
def _table() -> mmap.mmap:
    with open(RELATED, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
