"""Score notes by the words that they share with a query. Nothing here needs an extra."""

import math
import mmap
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from hardwon.store import word_index
from hardwon.store.cache import Connection
from hardwon.store.word_index import SIZE_BITS

# What a query may cost, however long it is.
_QUERY_CHARACTERS = 100_000
_WORDS_WEIGHED = 300
_WORDS_SEARCHED = 32
_COMMON = 100
_WIDESPREAD = 300
_NEAR_WORDS = 12
_NEAR_ENTRIES = 200

_KEYWORDS = 4

# The weight of a near match, as a share of an exact one.
_NEAR_WEIGHT = 0.7
_PREFIX_WEIGHT = 0.6
_IDEOGRAPH_WEIGHT = 0.3

# A long note holds more words by chance, so each counts for less.
_SIZE_WEIGHT = [min((24 / word_index.size(entry)) ** 0.25, 1.2) for entry in range(1 << SIZE_BITS)]

# Written by scripts/related_words.py. Each line is a word and then its neighbours' stems.
RELATED = os.path.join(os.path.dirname(__file__), "related.txt")
_BLOCK = 2048

_STOP_WORDS = """
a about after all also am an and any are as at be been before but by can could did do does for from
had has have he her here him his how i if in into is it its just me my no not of on only or our out
please s she should so some t than that the their them then there these they this those to up us
was we were what when where which who why will with would you your
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())


class Matches(NamedTuple):
    """By doc id, a score near 1 for a note of usual length that has all the query's words."""

    scores: dict[int, float]
    # Whether the query is a few keywords, as opposed to a sentence.
    keywords: bool


def match(db: Connection, query: str, mask: bytes, *, widen: bool) -> Matches:
    """Score the mask's notes. With `widen`, related words count unless a note has every word."""
    notes = mask.count(1)
    found = _look_up(db, _query_words(query), mask, max(_WIDESPREAD, notes // 20))
    # A lone ideograph is a poor stand-in, for when no pair that holds it was found.
    if not query.isascii():
        paired = "".join(word for word, entries in found.items() if entries and len(word) == 2)
        found = {w: found[w] for w in found if not (word_index.is_ideograph(w) and w in paired)}
    shares = _shares(found, notes)
    scores: dict[int, float] = {}
    for word, share in shares.items():
        _add(scores, found[word], share)
    if not _is_complete(list(found.values())):
        for word, entries, weight in _near_matches(db, found, mask, widen=widen):
            exact = len(found[word])
            rarity = _idf(exact + len(entries), notes) / _idf(exact, notes)
            _add(scores, entries, shares[word] * weight * rarity)
    return Matches(scores, len(query.split(maxsplit=_KEYWORDS)) <= _KEYWORDS)


def ends(text: str, most: int) -> str:
    """Shorten a text from the middle: a request stands before or after what was pasted."""
    return text if len(text) <= most else f"{text[: most * 2 // 3]} {text[-(most // 3) :]}"


@lru_cache(maxsize=1)  # Each of a run's stores is asked the same.
def _query_words(query: str) -> Sequence[str]:
    """Drop a query's stop words. Of very many words, keep its ends and the longest between."""
    query = ends(query, _QUERY_CHARACTERS)
    every = word_index.split(query)
    # In capitals, IT, US and NOT IN are terms.
    terms = [term.lower() for term in re.findall(r"\b[A-Z]{2,3}\b", query)]
    filler = STOP_WORDS.difference(terms) if terms else STOP_WORDS
    chosen = [word for word in every if word not in filler] or every
    if len(chosen) <= _WORDS_WEIGHED:
        return chosen
    third = _WORDS_WEIGHED // 3
    longest = sorted(chosen[third:-third], key=len, reverse=True)[:third]
    return [*chosen[:third], *chosen[-third:], *longest]


def _look_up(db: Connection, chosen: Sequence[str], mask: bytes, most: int) -> dict[str, list[int]]:
    """Look up each word's entries. A word with `most` or more is dropped if enough are rarer."""
    stems = word_index.stems(db, chosen)
    entries = word_index.Entries(db, stems.values(), mask)
    if len(chosen) > _WORDS_SEARCHED:
        chosen = _rarest({word: len(entries.of([stems[word]], _COMMON)) for word in chosen})
    found = {word: entries.of([stems[word]], most) for word in chosen}
    rare = {word: some for word, some in found.items() if len(some) < most}
    if sum(map(bool, rare.values())) >= _KEYWORDS:
        return rare
    return {word: rare[word] if word in rare else entries.of([stems[word]]) for word in found}


def _rarest(counts: dict[str, int]) -> list[str]:
    rarest = sorted(filter(counts.get, counts), key=counts.__getitem__)[:_WORDS_SEARCHED]
    # Common words cost the most to score, and say the least.
    return [word for i, word in enumerate(rarest) if counts[word] < _COMMON or i < _NEAR_WORDS]


def _is_complete(found: list[list[int]]) -> bool:
    return bool(found and all(found) and set(found[0]).intersection(*found[1:]))


def _shares(found: dict[str, list[int]], notes: int) -> dict[str, float]:
    """Return each word's share of the query's weight. Rare words weigh more."""
    weights = {
        word: _idf(len(entries), notes)
        * (_IDEOGRAPH_WEIGHT if word_index.is_ideograph(word) else 1)
        for word, entries in found.items()
    }
    total = sum(weights.values())
    return {word: weight / total for word, weight in weights.items()}


def _idf(entries: int, notes: int) -> float:
    """BM25's inverse document frequency. A word in no note counts as if it were in one."""
    return math.log((notes + 1) / (min(max(entries, 1), notes) + 0.5))


def _near_matches(
    db: Connection, found: dict[str, list[int]], mask: bytes, *, widen: bool
) -> Iterator[tuple[str, set[int], float]]:
    """Yield each rare word with the entries of its other forms or related words, and a weight."""
    rare = sorted(found, key=lambda word: len(found[word]))[:_NEAR_WORDS]
    # This finds a word typed in part, and endings that an English stemmer does not know.
    starts = {w: w[: max(5, len(w) - 3)] for w in rare if not found[w] and len(w) >= 4}
    stems = word_index.stems(db, starts.values()) if starts else {}
    kinds: list[tuple[str, Sequence[str], float]] = [
        (word, [f"{stems[start]}*"], _PREFIX_WEIGHT)
        for word, start in starts.items()
        if word.isalpha()
    ]
    if widen:
        kinds += [(w, related(w), _NEAR_WEIGHT) for w in rare if len(found[w]) < _NEAR_ENTRIES]
    entries = word_index.Entries(db, (term for _, terms, _ in kinds for term in terms), mask)
    for word, terms, weight in kinds:
        if 0 < len(near := entries.of(terms, _NEAR_ENTRIES)) < _NEAR_ENTRIES:
            yield word, set(near).difference(found[word]), weight


def _add(scores: dict[int, float], entries: Iterable[int], share: float) -> None:
    get, weights, sizes = scores.get, _SIZE_WEIGHT, len(_SIZE_WEIGHT) - 1
    for entry in entries:
        doc = entry >> SIZE_BITS
        scores[doc] = get(doc, 0.0) + share * weights[entry & sizes]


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
    """Return the start of the first line after an offset, in the form of a key."""
    start = _table().find(b"\n", offset)
    return _table()[start : _table().find(b" ", start) + 1] or b"\xff"


@cache
def _table() -> mmap.mmap:
    with open(RELATED, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
