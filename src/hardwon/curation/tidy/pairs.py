"""Find the pairs of notes that share many rare words, without comparing every pair."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from heapq import nlargest

from hardwon.search.keywords import STOP_WORDS
from hardwon.store import word_index
from hardwon.store.cache import Connection

# A note meets only those that came last with one of its rarest words, so cost is linear.
_RAREST, _MET_BY_WORD, _COMPARED = 8, 24, 4
_READ = 4000
_LEAST = 0.2


def alike_pairs(db: Connection, texts: Mapping[str, str]) -> list[tuple[float, str, str]]:
    """List (likeness, earlier id, later id), the most alike first. Likeness is a tf-idf cosine."""
    words = {id: set(word_index.split(text[:_READ])) - STOP_WORDS for id, text in texts.items()}
    stem_of = word_index.stems(db, set().union(*words.values()))
    stems = {id: {stem_of[word] for word in own} for id, own in words.items()}
    counts = Counter(stem for own in stems.values() for stem in own)
    # In a small store, a word that two notes share is still rare.
    weights = {stem: math.log(1 + (len(texts) + 50) / n) ** 2 for stem, n in counts.items()}
    sizes = {id: math.sqrt(math.fsum(map(weights.__getitem__, own))) for id, own in stems.items()}
    having: defaultdict[str, list[str]] = defaultdict(list)
    found = []
    for id, own in stems.items():
        met: defaultdict[str, float] = defaultdict(float)
        for _, stem in sorted((counts[s], s) for s in own if counts[s] > 1)[:_RAREST]:
            for other in having[stem][-_MET_BY_WORD:]:
                met[other] += weights[stem] / sizes[other]
        for stem in own:
            having[stem].append(id)
        for other in nlargest(_COMPARED, met, key=met.__getitem__):
            shared = math.fsum(map(weights.__getitem__, own & stems[other]))
            if (likeness := round(shared / sizes[id] / sizes[other], 3)) >= _LEAST:
                found.append((likeness, other, id))
    return sorted(found, reverse=True)
