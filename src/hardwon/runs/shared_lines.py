"""Choose the lines of the shared stores, which compete with the project's for a section."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING

from hardwon.runs.visible_notes import Budget, Line, VisibleNotes, Wanted, doubted_last
from hardwon.store import queries
from hardwon.store.view import LIVE, View

if TYPE_CHECKING:
    from hardwon.search.finder import Found

# However relevant the shared notes are, the project's own may have this share of the budget.
_LEAST_OWN = 0.3
# The most that a section's frame takes, and that a store's heading and last line do.
_FRAME_SIZE, _HEADING_SIZE = 900, 150
_USUAL_LINE = 250
_NEWEST = 3
_BATCH = 64

Pick = tuple[str, int]
"""A store's name, and a row of its cache."""


def choose_shared(
    own: VisibleNotes, stores: Mapping[str, VisibleNotes], wanted: Wanted
) -> dict[str, list[Line]]:
    """Return each store's lines: pinned notes, those most relevant to the task, then the rest."""
    size = max(wanted.size - _FRAME_SIZE - _HEADING_SIZE * len(stores), 1)
    count = max(wanted.lines - len(stores), 1)
    every = {"": own, **stores} if wanted.task.strip() else {}
    found = {name: _trusted(each, wanted) for name, each in every.items()}
    places = _places(found, wanted.lines)
    need, ours = _need(own.view, wanted._replace(size=size, lines=count)), places.pop("", 0)
    share = shared_share(need, ours / count, sum(places.values()) / count)
    batch = min(_BATCH * 2, int(count * share) + 1)
    pinned = {name: queries.marked(each.view, "pinned") for name, each in stores.items()}
    relevant = [(name, row) for name, most in places.items() for row in found[name].best(most)]
    relevant.sort(key=lambda pick: -found[pick[0]].scores[pick[1]])
    step = batch // len(stores) + 1
    rest = {
        name: doubted_last(each.view, _without_task(each, wanted, step), step)
        for name, each in stores.items()
    }
    owners: dict[str, str] = {}
    budget = Budget(int(size * share), int(count * share), wanted.measure)
    budget.fill(_lines(stores, chain(_in_turn(pinned), relevant, _in_turn(rest)), owners, batch))
    return {name: [each for each in budget.lines if owners[each.text] == name] for name in stores}


def shared_share(need: float, own: float, theirs: float) -> float:
    """Return the share of a section that is open to the shared stores.

    Each argument is a share of it: what all the project's notes would take, and what the relevant
    notes of the project and of the shared stores take. The two sides halve what is left.
    """
    by_relevance = min(theirs + (1 - own - theirs) / 2, 1 - _LEAST_OWN)
    return max(by_relevance, 1 - need, 0)


def _need(view: View, wanted: Wanted) -> float:
    """Estimate, generously, the share of a section that a whole store would take."""
    if (notes := view.count(LIVE)) >= wanted.lines:
        return 1
    listing = view.listing
    unlisted = notes - len(listing.positions)
    size = wanted.measure("\n".join(text for text, _ in listing.lines)) + unlisted * _USUAL_LINE
    size += wanted.measure("".join(d[4] for d in view.lines(view.rows(LIVE), texts=False).values()))
    return max((len(listing.lines) + unlisted + 1) / wanted.lines, 1.1 * size / wanted.size)


def _trusted(visible: VisibleNotes, wanted: Wanted) -> "Found":
    """Return a store's notes that are relevant to the task and not doubted, ranked by score."""
    found = visible.relevant(wanted.task, wanted.lines)
    low = queries.doubted(visible.view, list(found.scores))
    if found.db and not low:
        return found
    best = [row for row in found.best(wanted.lines) if row not in low]
    best.sort(key=lambda row: -found.scores[row])  # A search by meaning has an order of its own.
    return found._replace(scores={row: found.scores[row] for row in best}, db=None)


def _places(found: Mapping[str, "Found"], count: int) -> dict[str, int]:
    """Return how many of the `count` best notes each store has. The earlier store wins a tie."""
    scores = {name: sorted(each.scores.values())[-count:] for name, each in found.items()}
    best = sorted(chain(*scores.values()))[-count:]
    least = best[0] if best else 0
    tied, places = bisect_right(best, least), {}
    for name, each in scores.items():
        above = bisect_right(each, least)
        won = min(above - bisect_left(each, least), tied)
        places[name], tied = len(each) - above + won, tied - won
    return places


def _without_task(visible: VisibleNotes, wanted: Wanted, usual: int) -> Iterator[int]:
    """Yield the notes that lead, the newest few, then the most used: the `usual` many at first."""
    view = visible.view
    rows = visible.leading(wanted.lines, wanted.place)
    rows += [row for _, row in queries.newest_first(view, _NEWEST, corrections=False)]
    given = 0
    for limit in (min(usual, wanted.lines), wanted.lines):
        rows += [row for row, _, _ in queries.most_used(view, 0, limit)]
        rows = list(dict.fromkeys(rows))
        yield from rows[given:]
        given = len(rows)


def _in_turn(orders: Mapping[str, Iterable[int]]) -> Iterator[Pick]:
    for rows in zip_longest(*orders.values()):
        yield from ((name, row) for name, row in zip(orders, rows, strict=True) if row is not None)


def _lines(
    stores: Mapping[str, VisibleNotes], picks: Iterable[Pick], owners: dict[str, str], batch: int
) -> Iterator[Line]:
    """Yield the picks' lines, each linking to `STORE/PATH`, and record whose each is."""
    picks, said = iter(picks), set()
    while some := list(islice(picks, batch)):
        read = {
            (name, line.rows[0]): line
            for name, visible in stores.items()
            if (rows := [row for owner, row in some if owner == name])
            for line in visible.lines_of(rows)
        }
        for pick in some:
            # Two stores may have the same note.
            if (line := read.get(pick)) and line.text not in said:
                said.add(line.text)
                text = line.text.replace("](", f"]({pick[0]}/", 1)
                owners[text] = pick[0]
                yield Line(text, line.rows, line.ids)
