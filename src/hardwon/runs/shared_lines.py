"""Choose the lines of the shared stores, which compete with the project's for a section."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, islice, zip_longest

from hardwon.runs.visible_notes import Budget, Line, VisibleNotes, Wanted
from hardwon.store import queries
from hardwon.store.view import LIVE, View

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
    relevant = _most_relevant({"": own, **stores}, wanted)
    theirs = [pick for pick in relevant if pick[0]]
    need = _need(own.view, wanted._replace(size=size, lines=count))
    share = shared_share(need, (len(relevant) - len(theirs)) / count, len(theirs) / count)
    pinned = _in_turn({name: queries.marked(each.view, "pinned") for name, each in stores.items()})
    picks = chain(pinned, theirs, _without_task(stores, wanted))
    owners: dict[str, str] = {}
    budget = Budget(int(size * share), int(count * share), wanted.measure)
    budget.fill(_lines(stores, picks, owners, min(_BATCH * 2, int(count * share) + 1)))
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


def _most_relevant(stores: Mapping[str, VisibleNotes], wanted: Wanted) -> list[Pick]:
    """Return as many of all the stores' notes as a section holds. The earlier store wins a tie."""
    found = []
    for name, visible in stores.items() if wanted.task.strip() else ():
        scores = visible.scored(wanted.task, wanted.lines)
        low = queries.doubted(visible.view, list(scores)) if scores else ()
        found += [(score, name, row) for row, score in scores.items() if row not in low]
    found.sort(key=lambda each: -each[0])
    return [(name, row) for _, name, row in found[: wanted.lines]]


def _without_task(stores: Mapping[str, VisibleNotes], wanted: Wanted) -> Iterator[Pick]:
    """Yield the stores' notes in turn: those that lead, the newest few, then the most used."""
    orders = {}
    for name, visible in stores.items():
        view = visible.view
        rows = visible.leading(wanted.lines, wanted.place)
        rows += [row for _, row in queries.newest_first(view, _NEWEST, corrections=False)]
        rows += [row for row, _, _ in queries.most_used(view, 0, wanted.lines)]
        orders[name] = sorted(dict.fromkeys(rows), key=queries.doubted(view, rows).__contains__)
    yield from _in_turn(orders)


def _in_turn(orders: Mapping[str, Sequence[int]]) -> Iterator[Pick]:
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
            for name, group in groupby(sorted(some), key=lambda pick: pick[0])
            for line in stores[name].lines_of([row for _, row in group])
        }
        for pick in some:
            # Two stores may have the same note.
            if (line := read.get(pick)) and line.text not in said:
                said.add(line.text)
                text = line.text.replace("](", f"]({pick[0]}/", 1)
                owners[text] = pick[0]
                yield line._replace(text=text)
