"""Decide which notes of a commit a run may see, and choose those for its section.

The section, the copy in the working directory and `recall` all go through `VisibleNotes`, which
hides notes that are held back for an experiment or that contain a known secret.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, groupby, islice
from typing import TYPE_CHECKING, NamedTuple

from hardwon.errors import warn
from hardwon.guard.guard import Guard
from hardwon.notes.layout import INDEX
from hardwon.notes.note import Note, words_of
from hardwon.runs.context import Context
from hardwon.runs.leading import Place, leading_rows
from hardwon.runs.section import all_inert, inert, size_in_bytes
from hardwon.store import queries
from hardwon.store.across import overridden
from hardwon.store.costs import read_costs
from hardwon.store.stale_marks import caveat, read_marks
from hardwon.store.view import LIVE, Listing, View
from hardwon.store.word_index import split

if TYPE_CHECKING:
    from hardwon.search.finder import Found

# When not everything fits: the main ranking's share of the budget, and the share that is reserved
# for each of new corrections, new notes and the index's own prose.
_MAIN_SHARE = 0.7
_RESERVED_SHARE = 0.1
# After this many lines in a row that are too long for what is left, the section counts as full.
_MAX_MISSES = 16
# Ties among this many of the most used notes go by index order, and beyond that by age.
_MOST_USED = 1000
# The share of the lines for each of costly mistakes, and notes that fit the folder and branch.
_LEADING_SHARE = 0.15
_MAX_WARNINGS = 10
# A prompt's notes come from this many of the best. If the agent has those, it needs no others.
_PROMPT_DEPTH = 10
_RULES_NAME = r"(?is)(claude|agents|gemini)\..*"

_Search = Callable[[int], Sequence[int]]
"""Returns the rows that are relevant to the task, best first, up to a limit."""


class Line(NamedTuple):
    """A line of a section, with the cache rows and the ids of the notes that it names."""

    text: str
    rows: Sequence[int] = ()
    ids: Sequence[str] = ()


class Wanted(NamedTuple):
    """What a section is for, and its budget: `lines`, and `size` by `measure`."""

    task: str
    size: int
    lines: int
    place: Place | None
    measure: Callable[[str], int]

    def after(self, lines: Iterable[Line]) -> "Wanted":
        """Return what is left once these lines are in."""
        sizes = [self.measure(line.text) + 1 for line in lines]
        return self._replace(size=self.size - sum(sizes), lines=self.lines - len(sizes))


class Choice(NamedTuple):
    """The lines that were chosen for a section."""

    lines: list[Line]
    cut_lines: int
    """Lines of the index that name no note and did not fit."""
    unsafe: list[str]
    """The paths of notes that were skipped because they hold a known secret."""


class VisibleNotes:
    """The notes that one run may see at one commit.

    A random `share` of them is held back to measure their effect. The run id `draw` seeds that.
    A shared store's notes are `under` the project's, which hide those that they override.
    """

    def __init__(
        self,
        view: View,
        context: Context,
        guard: Guard,
        draw: str = "",
        share: float = 0.0,
        under: View | None = None,
    ) -> None:
        self.view = view
        self._under = under
        self._asked = "", False, 0
        self._found: Found | None = None
        self._scores: dict[str, float] = {}
        self._context = context
        self._guard = guard
        self._draw = draw
        self._share = share

    def holds_back(self, note_id: str) -> bool:
        if not self._share:
            return False
        from hardwon.evidence.experiment import goes_without

        return goes_without(self.view, self._draw, note_id, self._share)

    def caveat(self, note: Note) -> str:
        """Return why a note may be out of date, as the last check found, or ""."""
        return caveat(note, read_marks(self._context.repo.private), self._context.project)

    def among(self, rows: Sequence[int]) -> dict[int, Note]:
        """Return those of these rows' notes that the run may see, in the same order."""
        rows = self._not_overridden(rows)
        notes = self.view.notes(rows) if rows else []
        wanted = [note for note in notes if not self.holds_back(note.id)]
        safe = {note.path for note in self.without_secrets(wanted)} if wanted else ()
        return {row: note for row, note in zip(rows, notes, strict=True) if note.path in safe}

    def choose(
        self,
        task: str,
        size: int,
        count: int,
        place: Place | None = None,
        measure: Callable[[str], int] = size_in_bytes,
    ) -> Choice:
        """Choose the lines for a section of at most `count` lines, and `size` by `measure`."""
        leading = self.leading(count, place)
        search, budget = partial(self._rows, task), Budget(size, count, measure)
        reader = _LineReader(self.view, self._guard, self._context)
        choice = _choose(self.view, reader, task, search, leading, budget)
        self.warn_skipped(
            [
                *self.view.problems(),
                *(f"{path}: It holds a known secret." for path in choice.unsafe),
            ]
        )
        return choice

    def leading(self, count: int, place: Place | None) -> list[int]:
        """Return the rows that come first in a section of `count` lines, after pinned ones."""
        costs = read_costs(self._context.repo.private)
        return leading_rows(self.view, costs, place or Place(), int(count * _LEADING_SHARE))

    def lines_of(self, rows: Sequence[int]) -> list[Line]:
        """Return a line for each of these rows' notes that the run may see, not from the index."""
        reader = _LineReader(self.view, self._guard, self._context)
        lines = list(reader.made(self._not_overridden(rows)))
        self.warn_skipped([f"{path}: It holds a known secret." for path in sorted(reader.unsafe)])
        return lines

    def relevant(self, query: str, limit: int, *, pad: bool = False) -> "Found":
        """Return the rows that are relevant to a query: at least the best `limit` of them."""
        # A section asks twice: to weigh this store against the shared ones, and for its lines.
        if self._found is None or self._asked[:2] != (query, pad) or self._asked[2] < limit:
            view, context, self._asked = self.view, self._context, (query, pad, limit)
            self._found = context.searcher.find(
                view.db, query, view.mask, limit, semantic=context.semantic, pad=pad
            )
        return self._found

    def score(self, note: Note) -> float:
        """Return how relevant a note was that `search` or `bearing_on` has just returned."""
        return self._scores.get(note.path, 1.0)

    def search(self, query: str, limit: int, without: Sequence[str] = ()) -> list[Note]:
        spare = len(without) + (limit + 8 if self._share or self._under else 0)
        rows = self._not_overridden(self._rows(query, min(limit + spare, 100_000)))
        notes = self._keep_scores(dict(zip(rows, self.view.notes(rows), strict=True)))
        wanted = (note for note in notes if note.id not in without and not self.holds_back(note.id))
        return self.without_secrets(list(wanted)[:limit])

    def bearing_on(self, prompt: str) -> list[Note]:
        """Return the notes that bear on what a person or an agent asks for, best first."""
        from hardwon.search.small_talk import rows_for_prompt

        search = partial(self._rows, prompt)
        rows = rows_for_prompt(self.view, prompt, search, _PROMPT_DEPTH)
        return self._keep_scores(self.among(rows))

    def by_path(self, status: str | None, after: str, limit: int) -> list[Note]:
        """Return the notes whose path sorts after `after`, in that order."""
        found: list[Note] = []
        with closing(queries.in_path_order(self.view, status, after)) as rows:
            while more := list(islice(rows, limit - len(found))):
                found += self.without_secrets(self.view.notes(more))
        return found

    def find(self, name: str) -> Note | None:
        note = self.view.find(name)
        return note if note and note.status == "active" and not self.holds_back(note.id) else None

    def without_secrets(self, notes: list[Note]) -> list[Note]:
        if not self._guard.holds_secret("\0".join(map(words_of, notes))):
            return notes
        unsafe = {note.path for note in notes if self._guard.holds_secret(words_of(note))}
        self.warn_skipped([f"{path}: It holds a known secret." for path in sorted(unsafe)])
        return [note for note in notes if note.path not in unsafe]

    def files(self, task: str, given: Sequence[str], limit: int) -> dict[str, bytes]:
        """Return the index and the best notes for a copy, with outdated summaries corrected."""
        from hardwon.store.outdated import corrected_notes

        rows = self._best(task, given, limit)
        corrected = corrected_notes(self.view, rows)
        docs = {
            row: doc._replace(data=corrected[doc.path]) if doc.path in corrected else doc
            for row, doc in self.view.stored(rows).items()
        }
        gone = {row for row, (id, _, _) in docs.items() if self.holds_back(id)}
        # A harness that finds such a file in the project loads it as rules.
        is_rules = re.compile(_RULES_NAME).fullmatch
        gone.update(row for row, doc in docs.items() if is_rules(doc.path.rpartition("/")[2]))
        texts = {row: f"{path}\0{data.decode()}" for row, (_, path, data) in docs.items()}
        if self._guard.holds_secret("\0".join(texts.values())):
            gone.update(row for row, text in texts.items() if self._guard.holds_secret(text))
        copied = {path: data for row, (_, path, data) in docs.items() if row not in gone}
        return {INDEX: self._index(docs.keys() - gone), **copied}

    def whole_index(self) -> bytes:
        """Return the index without the lines of notes that are held back."""
        rows = self.view.rows(LIVE)
        docs = self.view.stored(rows) if self._share else {}
        gone = {row for row, (id, _, _) in docs.items() if self.holds_back(id)}
        return self._index(set(rows) - gone)

    def warn_skipped(self, problems: Sequence[str]) -> None:
        for problem in problems[:_MAX_WARNINGS]:
            warn(f"Skipped {self._guard.scrub(problem)}")
        if (more := len(problems) - _MAX_WARNINGS) > 0:
            warn(f"Skipped {more} more files. Run 'hardwon doctor' to see them all.")

    def _rows(self, query: str, limit: int, *, pad: bool = False) -> list[int]:
        return self.relevant(query, limit, pad=pad).best(limit)

    def _keep_scores(self, notes: Mapping[int, Note]) -> list[Note]:
        scores = self._found.scores if self._found else {}
        self._scores = {note.path: scores[row] for row, note in notes.items() if row in scores}
        return list(notes.values())

    def _not_overridden(self, rows: Sequence[int]) -> Sequence[int]:
        hidden = overridden(self.view, rows, self._under) if self._under and rows else ()
        return [row for row in rows if row not in hidden] if hidden else rows

    def _best(self, task: str, given: Sequence[str], limit: int) -> list[int]:
        view = self.view
        if view.count(LIVE) <= limit:
            return view.rows(LIVE)
        shown = (row for id in given for row in view.active_rows_with_id(id))
        relevant = self._rows(task, limit, pad=True) if task.strip() else []
        best: dict[int, None] = {}
        for row in chain(shown, relevant, _by_use(view)):
            if len(best) == limit:
                break
            best[row] = None
        return list(best)

    def _index(self, copied: set[int]) -> bytes:
        """Return the index with only the lines about these rows, and none with a secret."""
        listing, data = self.view.listing, self.view.index_data
        lines = [text for text, rows in listing.lines if copied.issuperset(rows)]
        suspect = self._guard.holds_secret(data.decode(errors="replace"))
        if listing.intact and len(lines) == len(listing.lines) and not suspect:
            return data
        safe = (line for line in lines if not (suspect and self._guard.holds_secret(line)))
        text = "".join(f"{line}\n" for line in safe)
        return b"" if suspect and self._guard.holds_secret(text) else text.encode()


def _choose(
    view: View,
    reader: "_LineReader",
    task: str,
    search: _Search,
    leading: list[int],
    budget: "Budget",
) -> Choice:
    """Return the index as written if it fits the budget, and otherwise the best of its lines.

    Either way, pinned notes come first, then the `leading` rows, and doubted notes last.
    """
    count = budget.whole[1]
    listed = view.listing.lines
    fits = len(listed) <= count and budget.holds(all_inert([text for text, _ in listed]))
    pinned = [*{line.text: line for line in reader.of(queries.marked(view, "pinned"))}.values()]
    positions = view.listing.positions
    unlisted = view.count(LIVE) > len(positions)
    if fits:
        low = {positions[row] for row in queries.doubted(view, list(positions))}
        # A doubted note's line must also wait for the notes that have none.
        order = [
            *(at for at in range(len(listed)) if at not in low),
            *([] if unlisted else sorted(low)),
        ]
        whole = list(reader.listed(order))
        first = {line.text: line for line in chain(pinned, reader.of(leading))}
        whole = [*first.values(), *(line for line in whole if line.text not in first)]
        # Scopes and pinned notes without an index line take room too.
        fits = budget.holds([line.text for line in whole])
    prose = [] if fits else _prose(view.listing, task)
    if fits:
        budget.take(whole)
    else:
        budget.fill(iter(pinned))
        if missing := sum(line.text not in budget.texts for line in pinned):
            warn(f"The section has no room for {missing} of the pinned notes. Unpin some.")
    if not fits or unlisted:
        relevant = search(count) if task.strip() else ()
        if spare := len(queries.doubted(view, relevant)):
            relevant = search(count + spare)
        rest = chain(doubted_last(view, relevant), doubted_last(view, _by_use(view)))
        ranked = reader.of(chain(leading, rest))
        room = max(int(count * _RESERVED_SHARE), 1)
        budget.fill(ranked, _MAIN_SHARE)
        for corrections in (True, False):
            newest = _newest(view, room, corrections=corrections)
            low = queries.doubted(view, newest)
            budget.fill(reader.of(row for row in newest if row not in low), _RESERVED_SHARE)
        budget.fill(reader.listed(prose), _RESERVED_SHARE)
        budget.fill(ranked)
        budget.fill(reader.listed(prose))
    cut = sum(inert(listed[at][0]) not in budget.texts for at in prose)
    return Choice(budget.lines, cut, sorted(reader.unsafe))


def doubted_last(view: View, rows: Iterable[int], step: int = 200) -> Iterator[int]:
    """Yield the rows in order, but those that the judge doubted after all the rest."""
    rows, waiting = iter(rows), list[int]()
    while batch := list(islice(rows, step)):
        low = queries.doubted(view, batch)
        waiting += (row for row in batch if row in low)
        yield from (row for row in batch if row not in low)
    yield from waiting


def _prose(listing: Listing, task: str) -> list[int]:
    """Return the positions of index lines that are facts in themselves, most relevant first."""
    texts = {at: listing.lines[at][0] for at in listing.bare}
    found = [
        at
        for at, text in texts.items()
        if any(map(str.isalnum, text)) and not text.lstrip().startswith(("#", "```"))
    ]
    wanted = set(split(task)) if found else set()
    return sorted(found, key=lambda at: -len(wanted.intersection(split(texts[at]))))


class Budget:
    """The lines taken so far, and the size and the lines that are left."""

    def __init__(self, size: int, count: int, measure: Callable[[str], int]) -> None:
        self._measure = measure
        self.lines: list[Line] = []
        self.texts: set[str] = set()
        self.whole = size, count
        self._size, self._count = size, count

    def holds(self, texts: Sequence[str]) -> bool:
        return len(texts) <= self._count and self._measure("\n".join(texts)) < self._size

    def take(self, lines: list[Line]) -> None:
        """Add lines that are known to fit."""
        texts = [line.text for line in lines]
        self.lines += lines
        self.texts.update(texts)
        self._size -= self._measure("".join(texts)) + len(lines)
        self._count -= len(lines)

    def fill(self, lines: Iterator[Line], share: float = 1.0) -> None:
        """Take lines until `share` of the budget is spent. The last one may go over that share."""
        floor_size = self._size - self.whole[0] * share
        floor_count = max(self._count - self.whole[1] * share, 0)
        misses = 0
        while self._size > floor_size and self._count > floor_count and misses < _MAX_MISSES:
            if (line := next(lines, None)) is None:
                return
            if line.text in self.texts:
                continue
            misses += 1
            if (cost := self._measure(line.text) + 1) <= self._size:
                self.lines.append(line)
                self.texts.add(line.text)
                self._size, self._count, misses = self._size - cost, self._count - 1, 0


class _LineReader:
    """Reads lines from the cache a batch at a time, and leaves out what holds a known secret."""

    def __init__(self, view: View, guard: Guard, context: Context) -> None:
        self._marks, self._folder = read_marks(context.repo.private), context.project
        self.unsafe: set[str] = set()
        self._view = view
        self._guard = guard

    def listed(self, places: Iterable[int]) -> Iterator[Line]:
        return self._read(map(self._view.listing.lines.__getitem__, places))

    def of(self, rows: Iterable[int]) -> Iterator[Line]:
        """Yield each note's own line in the index, or one made for it."""
        lines, index = self._view.listing.lines, self._view.listing.positions
        return self._read(lines[index[row]] if row in index else (None, (row,)) for row in rows)

    def made(self, rows: Iterable[int]) -> Iterator[Line]:
        return self._read((None, (row,)) for row in rows)

    def _read(self, wanted: Iterator[tuple[str | None, Sequence[int]]]) -> Iterator[Line]:
        checking = bool(self._guard.secret_values())
        while batch := list(islice(wanted, 48)):
            docs = self._view.lines([row for _, rows in batch for row in rows], texts=checking)
            lines = [_line(text, rows, docs) for text, rows in batch]
            texts = [line.text for line in lines]
            # One pass over the batch settles the usual case, in which nothing is found.
            suspect = checking and self._guard.holds_secret(
                "\0".join(chain(texts, (doc[3] for doc in docs.values())))
            )
            safe, named = all_inert(texts), (doc[0] for doc in docs.values())
            if not suspect and safe == texts and self._marks.keys().isdisjoint(named):
                yield from lines
                continue
            for (text, rows, ids), shown in zip(lines, safe, strict=True):
                if suspect and any(
                    map(self._guard.holds_secret, [text, *(docs[r][3] for r in rows)])
                ):
                    self.unsafe.update([docs[row][2] for row in rows] or ["A line of MEMORY.md"])
                else:
                    is_marked = not self._marks.keys().isdisjoint(ids)
                    yield Line(shown + self._caveats(rows) if is_marked else shown, rows, ids)

    def _caveats(self, rows: Sequence[int]) -> str:
        found = (caveat(note, self._marks, self._folder) for note in self._view.notes(rows))
        return inert("".join(f" ({text})" for text in dict.fromkeys(found) if text))


def _line(text: str | None, rows: Sequence[int], docs: Mapping[int, Sequence[str]]) -> Line:
    """Return a line, or for None the one made for a note, and say which files it is about."""
    if len(rows) == 1 or len(set(rows)) == 1:
        id, made, _, _, scope, _ = docs[rows[0]]
        return Line((made if text is None else text) + scope, rows, [id] * len(rows))
    scopes = "".join(f" {docs[row][2]}{docs[row][4]}" for row in rows if docs[row][4])
    return Line(f"{text}{scopes}", rows, [docs[row][0] for row in rows])


def _by_use(view: View) -> Iterator[int]:
    """Yield every active note: the used ones first, then in index order, then the oldest first."""
    later, index = view.later_uses, view.listing.positions
    used = queries.most_used(view, 0 if later else 1, None if later else _MOST_USED)
    ranked = [(later.get(note, 0) - uses, index.get(row, 1e9), row) for row, note, uses in used]
    ranked.sort(key=lambda item: item[:2])
    yield from (row for uses, _, row in ranked if uses < 0)
    yield from index
    if view.count(LIVE) > len(index):
        yield from queries.oldest_first(view)


def _newest(view: View, count: int, *, corrections: bool) -> list[int]:
    """Return the latest notes. A large import arrives at once, and is left to the other orders."""
    limit = 4 * count + 32
    rows = queries.newest_first(view, limit, corrections=corrections)
    groups = [[row for _, row in group] for _, group in groupby(rows, key=lambda row: row[0])]
    if len(rows) == limit and not corrections:
        groups.pop()
    index = view.listing.positions
    ordered = (row for group in groups for row in sorted(group, key=lambda r: index.get(r, 1e9)))
    return list(islice(ordered, count))
