"""Lay out what the pages draw: plots, workflow diagrams and the differences between texts.

Everything here is pure, and `templates/drawings.html` turns it into SVG. In a plot, x is in percent
and y in pixels.
"""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import count
from typing import NamedTuple

from hardwon.guard.display import fitted, one_line
from hardwon.server.pages.render import moment
from hardwon.workflows.document import Workflow
from hardwon.workflows.drawing import Edge, Step, outline

HEIGHT, _TOP = 140, 8
# With one period or two, bars would otherwise fill the whole width.
_FEWEST_SLOTS = 12

BOX_WIDTH, BOX_HEIGHT, GAP = 264, 58, 26
_CELLS = 33  # Characters that fit a box, which uses a fixed-width font.
_WHOLE = 10**7  # No step's text is longer. Only a box cuts it.
_LANE_GAP, _LABEL, _PADDING = 20, 26, 14
_TONES = {
    **dict.fromkeys(("agent", "decide", "extract", "report", "judge", "pick", "sift"), "info"),
    **dict.fromkeys(("map", "loop", "route", "parallel", "workflow"), "plain"),
    **dict.fromkeys(("input", "output"), "plain end"),
    "escalate": "warn",
}


# Diffing takes quadratic time at worst, so longer texts are compared more coarsely.
MAX_TOKENS = 400
# Chinese and Japanese have no spaces, so there each character is a word.
_DENSE = r"\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?:[^\W{_DENSE}]+|\S)\s*|\s+")


Name = tuple[str, str]
"""What a series is called, and its tone."""


class Mark(NamedTuple):
    """A bar, or a point if it has no width."""

    x: float
    y: float
    title: str
    width: float = 0
    height: float = 0


class Series(NamedTuple):
    name: str
    tone: str
    marks: Sequence[Mark]


class Plot(NamedTuple):
    step: str
    series: Sequence[Series]
    ticks: Sequence[tuple[float, str]]
    dates: Sequence[tuple[float, str, str]]
    table: Sequence[tuple[str, Sequence[str]]]
    height: int = HEIGHT


def bars(step: str, starts: Sequence[int], counts: Mapping[Name, Sequence[int]]) -> Plot:
    """Plot each period's counts as stacked bars."""
    labels, slots = _labels(step, starts), max(len(starts), _FEWEST_SLOTS)
    top = _ceiling(max(map(sum, zip(*counts.values(), strict=True))))
    series, below = [], [0] * len(starts)
    for (name, tone), values in counts.items():
        below = [sum(pair) for pair in zip(below, values, strict=True)]
        marks = [
            Mark(
                round((at + 0.14) * 100 / slots, 2),
                _y(below[at] / top),
                f"{labels[at]}: {value:,} {name.lower()}",
                round(72 / slots, 2),
                round(HEIGHT - _y(value / top), 1),
            )
            for at, value in enumerate(values)
            if value
        ]
        series.append(Series(name, tone, marks))
    ticks = [(_y(share), _short(top * share)) for share in (0, 0.5, 1)]
    cells = [[f"{value:,}" for value in row] for row in zip(*counts.values(), strict=True)]
    return Plot(step, series, ticks, _dates(labels, slots), list(zip(labels, cells, strict=True)))


def lines(
    step: str, starts: Sequence[int], shares: Mapping[Name, Sequence[tuple[int, int]]]
) -> Plot:
    """Plot each period's (part, whole) as a line. An empty period has no point, not a zero."""
    labels, slots = _labels(step, starts), max(len(starts), _FEWEST_SLOTS)
    series = [
        Series(
            name,
            tone,
            [
                Mark(_middle(at, slots), _y(part / whole), f"{labels[at]}: {_share(part, whole)}")
                for at, (part, whole) in enumerate(pairs)
                if whole
            ],
        )
        for (name, tone), pairs in shares.items()
    ]
    ticks = [(_y(share), f"{share:.0%}") for share in (0, 0.5, 1)]
    cells = [[_share(*pair) for pair in row] for row in zip(*shares.values(), strict=True)]
    return Plot(step, series, ticks, _dates(labels, slots), list(zip(labels, cells, strict=True)))


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.0%} of {whole:,}" if whole else "no runs"


def _y(share: float) -> float:
    return round(HEIGHT - share * (HEIGHT - _TOP), 1)


def _middle(at: int, slots: int) -> float:
    return round((at + 0.5) * 100 / slots, 2)


def _ceiling(most: int) -> int:
    """Round up to a number whose half is also round, for the top of the axis."""
    rounds = (each * 10**power for power in count() for each in (2, 4, 6, 10))
    return int(next(each for each in rounds if each >= most))


def _short(number: float) -> str:
    return f"{number / 1000:g}k" if number >= 1000 else f"{number:g}"


def _labels(step: str, starts: Sequence[int]) -> list[str]:
    form = "{0.day} {0:%b}, {0:%H}:00" if step == "hour" else "{0.day} {0:%b %Y}"
    return [form.format(moment(start)) for start in starts]


def _dates(labels: Sequence[str], slots: int) -> list[tuple[float, str, str]]:
    """Label the first period, and the last if there is room for both."""
    end = len(labels) * 100 / slots
    dates: list[tuple[float, str, str]] = [(0, "start", labels[0])]
    if end > 70:
        dates.append((round(end, 2), "end", labels[-1]))
    return dates


class Box(NamedTuple):
    step: Step
    tone: str
    label: str
    detail: str


class Shape(NamedTuple):
    """Part of a diagram. The flow enters at the middle of its top, and leaves at the bottom."""

    width: int
    height: int
    parts: Sequence[tuple[int, int, "Shape"]] = ()
    box: Box | None = None
    arrows: Sequence[str] = ()
    wires: Sequence[str] = ()
    labels: Sequence[tuple[int, int, str]] = ()
    frame: bool = False


class Diagram(NamedTuple):
    shape: Shape
    steps: Sequence[Edge]
    """The same steps, for the text alternative."""


def diagram(workflow: Workflow) -> Diagram:
    """Lay out a workflow's steps as a flow chart from top to bottom."""
    root, document = outline(workflow, _WHOLE), workflow.document
    given, end = document.get("input", {}).get("schemaId", ""), document["output"]
    steps = (
        Edge("", Step("input", one_line(given), "", (), "")),
        *(root.children if root.kind == "chain" else (Edge("", root),)),
        Edge("", Step("output", one_line(end["schemaId"]), one_line(end.get("path", "")), (), "")),
    )
    return Diagram(_column([_shape(edge.step) for edge in steps]), steps)


def _shape(step: Step) -> Shape:
    below = [_shape(edge.step) for edge in step.children]
    if step.kind == "chain":
        return _column(below)
    tone = _TONES.get(step.kind, "good")
    box = Box(
        step, tone, fitted(step.label, _CELLS - 1 - len(step.kind)), fitted(step.detail, _CELLS)
    )
    head = Shape(BOX_WIDTH, BOX_HEIGHT if step.detail else 40, box=box)
    if step.kind in ("route", "parallel"):
        return _branches(head, below, [edge.label for edge in step.children])
    return _framed(_column([head, *below])) if below else head


def _column(shapes: Sequence[Shape]) -> Shape:
    width, y = max(shape.width for shape in shapes), 0
    parts, arrows = [], []
    for shape in shapes:
        if y:
            arrows.append(f"M{width // 2} {y - GAP}v{GAP}")
        parts.append(((width - shape.width) // 2, y, shape))
        y += shape.height + GAP
    return Shape(width, y - GAP, parts, arrows=arrows)


def _framed(inner: Shape) -> Shape:
    """Draw a frame around a body, starting behind the step that repeats or runs it."""
    width, height = inner.width + 2 * _PADDING, inner.height + _PADDING
    return Shape(width, height, [(_PADDING, 0, inner)], frame=True)


def _branches(head: Shape, lanes: Sequence[Shape], names: Sequence[str]) -> Shape:
    width = sum(lane.width + _LANE_GAP for lane in lanes) - _LANE_GAP
    top = head.height + GAP + (_LABEL if any(names) else 8)
    bottom = top + max(lane.height for lane in lanes) + GAP // 2 + 4
    parts, arrows, wires, labels = [((width - BOX_WIDTH) // 2, 0, head)], [], [], []
    x = 0
    for lane, name in zip(lanes, names, strict=True):
        middle = x + lane.width // 2
        parts.append((x, top, lane))
        arrows.append(f"M{width // 2} {head.height}v{GAP // 2}H{middle}V{top}")
        wires.append(f"M{middle} {top + lane.height}V{bottom}H{width // 2}")
        labels += [(middle, top - 17, fitted(name, _CELLS))] if name else []
        x += lane.width + _LANE_GAP
    return Shape(width, bottom, parts, None, arrows, wires, labels)


class Piece(NamedTuple):
    text: str
    differs: bool


def compare(old: str, new: str) -> tuple[list[Piece], list[Piece]]:
    """Split two texts into pieces that differ or match.

    Short texts are compared by word, long ones by line, and the longest only at their ends.
    """
    a, b = _WORD.findall(old), _WORD.findall(new)
    if max(len(a), len(b)) > MAX_TOKENS:
        a, b = old.splitlines(keepends=True), new.splitlines(keepends=True)
    same = _matches([each.strip() for each in a], [each.strip() for each in b])
    return _pieces(a, [(i, n) for i, _, n in same]), _pieces(b, [(j, n) for _, j, n in same])


def _matches(a: Sequence[str], b: Sequence[str]) -> list[tuple[int, int, int]]:
    head = _common(a, b)
    tail = _common(a[head:][::-1], b[head:][::-1])
    x, y = a[head : len(a) - tail], b[head : len(b) - tail]
    blocks = []
    if max(len(x), len(y)) <= MAX_TOKENS:
        blocks = SequenceMatcher(None, x, y).get_matching_blocks()
    # A short word that two different passages share by chance would only break up the marks.
    middle = [(head + i, head + j, n) for i, j, n in blocks if len("".join(x[i : i + n])) > 3]
    return [(0, 0, head), *middle, (len(a) - tail, len(b) - tail, tail)]


def _common(a: Sequence[str], b: Sequence[str]) -> int:
    unlike = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(unlike, min(len(a), len(b)))


def _pieces(tokens: Sequence[str], same: Sequence[tuple[int, int]]) -> list[Piece]:
    pieces, done = [], 0
    for start, size in same:
        changed = "".join(tokens[done:start])
        marked, done = changed.rstrip(), start + size
        rest = changed[len(marked) :] + "".join(tokens[start:done])
        pieces += [Piece(marked, True), Piece(rest, False)]
    return [piece for piece in pieces if piece.text]
