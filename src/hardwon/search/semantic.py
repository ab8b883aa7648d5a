"""Keep a store's vectors up to date, and rank notes by meaning and keywords together.

One vector for a whole text blurs the one detail that a task and a note have in common. So whole
vectors pick the nearest notes, and those are ranked again by how near each token of the query
comes to some token of the note. Scores are added, not ranks: a note that shares one chance word
with a task has a good rank among the keyword matches, but a low score.
"""

import hashlib
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from hardwon.errors import Missing
from hardwon.git.trees import Recent
from hardwon.progress import doing
from hardwon.search.embedder import WIDTH, Embedding, Floats
from hardwon.search.keywords import Matches, ends, match
from hardwon.search.model_files import model_folder
from hardwon.store import word_index
from hardwon.store.cache import Connection, VectorFile
from hardwon.store.queries import sort_by_path, text_starts

if TYPE_CHECKING:
    from hardwon.search.embedder import Model

Progress = Callable[[str], None]
T = TypeVar("T")

# How much new text a search embeds by itself: some 300 short notes, in a second or so.
BACKLOG_CHARACTERS = 40_000
_BACKLOG = "many notes are not embedded yet. 'hardwon search' does that once."
_RECOUNT_SECONDS = 5
_BATCH = 200
_ONES = bytes(mark == 1 for mark in range(256))
# A key is a hash of its text, so all the stores of a process can share these.
_RECENT_TOKENS: Recent[bytes, bytes] = Recent(256)
# About what the model reads of a text.
PASSAGE_CHARACTERS = 600

_RERANKED = 64
_TOKENS_WEIGHT = 2.0
_FILLER_WEIGHT = 0.2
_WORDS_WEIGHT = 1.5
_WHOLE_STEP = 0.3 / 127
# The best 16 even steps for a normal distribution are a third of its deviation apart.
_TOKEN_STEP = 0.335 / WIDTH**0.5
# OpenBLAS hands a larger product to threads. On a busy machine, waiting for them takes 40 ms.
_UNTHREADED = 1 << 18

ReadTokens = Callable[[list[int]], list[bytes]]
"""Gives the packed token vectors of each doc."""
Ties = Callable[[list[int]], list[int]]
"""Puts docs in the order that holds among equal scores."""


class Passage(NamedTuple):
    """The part of a note that is embedded."""

    doc: int
    key: bytes
    text: str


def passages(db: Connection, docs: Sequence[int]) -> list[Passage]:
    found = []
    for doc, name, description, text in text_starts(db, docs, PASSAGE_CHARACTERS):
        passage = _passage(name or "", description or "", text or "")[:PASSAGE_CHARACTERS]
        found.append(Passage(doc, hashlib.sha256(passage.encode()).digest()[:16], passage))
    return found


def _passage(name: str, description: str, text: str) -> str:
    text = " ".join(text.split())
    if text.startswith(description.rstrip(".…")):
        return text or name
    return f"{description} {text}"


class Semantic:
    """The vectors for one numbering of the cache's rows. Its methods raise `Missing`."""

    def __init__(self, folder: Path, numbering: bytes) -> None:
        self.numbering = numbering
        self._file = VectorFile(folder)
        self._lock = threading.RLock()
        self._space: Space | None = None
        self._keys: dict[int, bytes] = {}
        # A mask of the docs in the space, as one number.
        self._known = 0
        # The last backlog that was too large, and until when that is taken on trust.
        self._too_large = 0, 0.0

    def search(
        self,
        db: Connection,
        query: str,
        mask: bytes,
        limit: int,
        *,
        pad: bool,
    ) -> dict[int, float]:
        with self._lock:
            self.catch_up(db, mask, most=BACKLOG_CHARACTERS)
        assert self._space is not None
        matches = match(db, query, mask, widen=False)
        query = ends(query, PASSAGE_CHARACTERS).encode(errors="replace").decode()
        asked, tokens = load_model().embed(query), partial(self._tokens, db)
        ties = partial(sort_by_path, db)
        return self._space.rank(query, asked, matches, mask, tokens, limit, pad=pad, ties=ties)

    def catch_up(
        self,
        db: Connection,
        mask: bytes,
        *,
        most: float = math.inf,
        progress: Progress | None = None,
    ) -> None:
        """Embed the mask's docs, unless more than `most` characters have no vectors yet."""
        unseen = int.from_bytes(mask.translate(_ONES), "little") & ~self._known
        if not unseen:
            return
        refused, until = self._too_large
        if unseen == refused and most < math.inf and time.monotonic() < until:
            raise Missing(_BACKLOG)
        docs = list(compress(range(len(mask)), unseen.to_bytes(len(mask), "little")))
        found: list[Passage] = []
        wholes: dict[bytes, bytes] = {}
        missing_vectors: dict[bytes, Passage] = {}
        for batch in _batches(docs):
            found += (new := passages(db, batch))
            wholes |= self._file.read("whole", [passage.key for passage in new])
            missing_vectors |= {
                passage.key: passage for passage in new if passage.key not in wholes
            }
            if sum(len(passage.text) for passage in missing_vectors.values()) > most:
                self._too_large = unseen, time.monotonic() + _RECOUNT_SECONDS
                raise Missing(_BACKLOG)
        load_model()
        if progress and missing_vectors:
            progress(f"Embedding notes: {len(missing_vectors):,} new")
        with doing("Embedding notes", len(missing_vectors)) as work:
            for part in _batches(list(missing_vectors.values())):
                wholes |= {key: whole for key, whole, _ in self._embed(part)}
                work.done += len(part)
        self._add([(passage, wholes[passage.key]) for passage in found], unseen)

    def _add(self, rows: list[tuple[Passage, bytes]], docs: int) -> None:
        with self._lock:
            self._space = self._space or Space()
            self._space.add(rows)
            self._keys |= {passage.doc: passage.key for passage, _ in rows}
            self._known |= docs

    def _embed(self, missing_vectors: Sequence[Passage]) -> list[tuple[bytes, bytes, bytes]]:
        model = load_model()
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
            rows = list(pool.map(lambda p: (p.key, *pack(model.embed(p.text))), missing_vectors))
        self._file.write(rows)
        return rows

    def _tokens(self, db: Connection, docs: list[int]) -> list[bytes]:
        keys = [self._keys[doc] for doc in docs]
        found = {key: data for key in keys if (data := _RECENT_TOKENS.get(key))}
        if missing := [key for key in keys if key not in found]:
            found |= self._file.read("tokens", missing)
            if lost := [doc for doc in docs if self._keys[doc] not in found]:
                found |= {key: tokens for key, _, tokens in self._embed(passages(db, lost))}
            for key in missing:
                _RECENT_TOKENS.keep(key, found[key])
        return [found[key] for key in keys]


def current(semantic: Semantic | None, db: Connection, folder: Path) -> Semantic:
    """Return `semantic`, or a new one if the cache has been rebuilt since it was made."""
    numbering = word_index.numbering(db)
    return semantic if semantic and semantic.numbering == numbering else Semantic(folder, numbering)


def load_model() -> "Model":
    try:
        from hardwon.search.embedder import load
    except ImportError as error:
        raise Missing(f"the 'semantic' extra does not load ({error}). Install it again.") from error
    return load(model_folder())


def _batches(items: list[T]) -> Iterator[list[T]]:
    return (items[at : at + _BATCH] for at in range(0, len(items), _BATCH))


class _Candidates(NamedTuple):
    """The docs of one mask."""

    mask: bytes
    docs: NDArray[np.intp]
    # Each one's likeness to notes in general. Without it, bland notes are near to everything.
    blandness: Floats


class Space:
    """The whole vectors of the docs seen so far. Rank at any time, but add from one thread."""

    def __init__(self) -> None:
        self._wholes = np.zeros((0, WIDTH), np.int8)
        self._read = np.zeros(0, np.float32)
        self._last: _Candidates | None = None

    def add(self, rows: Sequence[tuple[Passage, bytes]]) -> None:
        size, before = max(passage.doc for passage, _ in rows) + 1, len(self._read)
        if size > before:
            size += size // 8
            wholes, read = np.zeros((size, WIDTH), np.int8), np.zeros(size, np.float32)
            wholes[:before], read[:before] = self._wholes, self._read
            self._wholes, self._read = wholes, read
        docs = [passage.doc for passage, _ in rows]
        packed = b"".join(whole for _, whole in rows)
        self._wholes[docs] = np.frombuffer(packed, np.int8).reshape(-1, WIDTH)
        self._read[docs] = [_share_read(passage.text) for passage, _ in rows]

    def rank(
        self,
        query: str,
        asked: Embedding,
        matches: Matches,
        mask: bytes,
        read_tokens: ReadTokens,
        limit: int,
        *,
        pad: bool,
        ties: Ties,
    ) -> dict[int, float]:
        """Return the mask's best docs in order, with scores. Without `pad`, only related ones."""
        _, docs, blandness = self._candidates(mask)
        cosines = _dot(self._wholes[: docs[-1] + 1], asked.whole)[docs]
        words = np.zeros(len(mask), np.float32)
        words[list(matches.scores)] = list(matches.scores.values())
        words = words[docs]
        leading = words / max(words.max(), 1e-9)
        trust = _share_latin(query)
        scores = (
            trust * (cosines - blandness)
            # Nearly all of the query's words in one note is strong evidence. A few are not,
            + _WORDS_WEIGHT * np.square(np.square(np.minimum(words, 1)))
            # except where words are all there is: in text that the model did not read.
            + (1 - _share_read(query) * self._read[docs]) * leading * min(1, 4 * words.max())
        )
        # The best keyword matches are reranked too: a whole vector hardly shows an identifier.
        first_pass = scores + 0.2 * leading
        top = _best(first_pass, docs, _RERANKED, ties)
        similarity = _token_similarity(asked, read_tokens(docs[top].tolist()))
        top = top[
            _best(scores[top] + _TOKENS_WEIGHT * trust * similarity, docs[top], len(top), ties)
        ]
        wanted = np.ones(len(docs), np.bool)
        if not pad:
            wanted &= trust * cosines >= _least_cosine(float(cosines.max()), matches.keywords)
            wanted = wanted & (self._read[docs] > 0.25) | (words > 0)
        first = top[wanted[top]]
        wanted[top] = False
        rest = np.flatnonzero(wanted)
        rest = rest[_best(first_pass[rest], docs[rest], limit, ties)]
        order = np.concatenate([first, rest])[:limit]
        # Blandness depends on a store's other notes, so scores leave it out.
        plain = scores[order] + trust * blandness[order]
        return dict(zip(docs[order].tolist(), plain.tolist(), strict=True))

    def _candidates(self, mask: bytes) -> _Candidates:
        candidates = self._last
        if candidates is None or candidates.mask != mask:
            docs = np.flatnonzero(np.frombuffer(mask, np.uint8) == 1)
            wholes = self._wholes[: docs[-1] + 1]
            shares = np.zeros(len(wholes), np.float32)
            shares[docs] = 1 / len(docs)
            candidates = self._last = _Candidates(
                mask, docs, _dot(wholes, _dot(wholes.T, shares))[docs]
            )
        return candidates


def _best(scores: Floats, docs: NDArray[np.intp], count: int, ties: Ties) -> NDArray[np.intp]:
    """Return the positions of the highest scores, in order. `docs` has the doc at each."""
    least = np.partition(scores, -count)[-count] if len(scores) > count else -np.inf
    places = np.flatnonzero(scores >= least)
    if len(set(scores[places].tolist())) < len(places):
        place_of = dict(zip(docs[places].tolist(), places.tolist(), strict=True))
        places = np.array([place_of[doc] for doc in ties([*place_of])], np.intp)
    return places[np.argsort(-scores[places], kind="stable")[:count]]


def _dot(wholes: NDArray[np.int8], vector: Floats) -> Floats:
    # Not `@`, which would use threads.
    products: Floats = np.einsum("ij,j->i", wholes, vector) * _WHOLE_STEP
    return products


def _least_cosine(best: float, keywords: bool) -> float:
    """Return the cutoff for relevance. It is lower for a task, which may read unlike its notes."""
    return max(0.25, 0.6 * best) if keywords else max(0.1, best - 0.4)


def _share_latin(text: str) -> float:
    """Return the share of letters that are Latin. The model understands no other script."""
    if text.isascii():
        return 1.0
    letters = [letter for letter in text if letter.isalpha()]
    return sum(letter < "\u0250" for letter in letters) / max(len(letters), 1)


def _share_read(text: str) -> float:
    """Return about how much of a text its vectors stand for."""
    return _share_latin(text) * (1.0 if len(text) < PASSAGE_CHARACTERS else 0.5)


def pack(embedding: Embedding) -> tuple[bytes, bytes]:
    """Return the whole vector at 8 bits a number, and those of the content tokens at 4."""
    steps = np.clip(np.rint(embedding.tokens[embedding.content] / _TOKEN_STEP), -8, 7).astype(
        np.int8
    )
    nibbles = steps[:, : WIDTH // 2] << 4 | steps[:, WIDTH // 2 :] & 15
    whole = np.clip(np.rint(embedding.whole / _WHOLE_STEP), -127, 127).astype(np.int8)
    return whole.tobytes(), nibbles.tobytes()


def _token_similarity(asked: Embedding, packed: list[bytes]) -> Floats:
    """Score each note by the mean cosine from each query token to the note's nearest token."""
    nibbles = np.frombuffer(b"".join(packed), np.int8).reshape(-1, WIDTH // 2)
    block = _UNTHREADED // asked.tokens.size
    tokens = np.zeros((len(nibbles) + -len(nibbles) % block, WIDTH), np.float32)
    # Each half of a byte is read in the place of the high one, so at 16 times its value.
    tokens[: len(nibbles), : WIDTH // 2] = nibbles & -16
    tokens[: len(nibbles), WIDTH // 2 :] = nibbles * 16
    products = tokens.reshape(-1, block, WIDTH) @ np.ascontiguousarray(asked.tokens.T)
    products = products.reshape(len(tokens), -1)[: len(nibbles)]
    starts = np.cumsum([0] + [len(data) * 2 // WIDTH for data in packed[:-1]])
    cosines = np.maximum.reduceat(products, starts) * (_TOKEN_STEP / 16)
    weights = np.full(len(asked.tokens), _FILLER_WEIGHT, np.float32)
    weights[asked.content] = 1
    # On one scale, so that a word found as it stands does not drown one found by its meaning.
    weights /= cosines.std(axis=0) + 0.01
    similarity: Floats = cosines @ (weights / weights.sum())
    return similarity
