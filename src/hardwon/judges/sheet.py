"""Many questions laid out for one request, with each text stated once."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hardwon.judges.questions import RULES_QUESTIONS, Question


class Cell(NamedTuple):
    """A question in terms of ids. `other` is its `existing` note or its `rules`."""

    name: str
    text: str
    other: str | None
    row: str


class Sheet(NamedTuple):
    """`texts` by id, one cell per question in order, and the questions of each row."""

    texts: dict[str, str]
    cells: list[Cell]
    rows: dict[str, list[str]]


def lay_out(questions: Sequence[Question]) -> Sheet:
    """An id is what the text is, and a number: `lesson1`, `fact2`, `n3` (an existing note).

    The rules are plain `rules` where all questions have the same, as those of one run do.
    """
    ids: dict[tuple[str, str], str] = {}
    rulebooks = {question.rules for question in questions if question.name in RULES_QUESTIONS}

    def id_of(label: str, text: str) -> str:
        number = "" if label == "rules" and len(rulebooks) == 1 else len(ids) + 1
        return ids.setdefault((label, text), f"{label}{number}")

    about = dict.fromkeys((question.kind, question.text) for question in questions)
    own = {(kind, text): id_of(_label(kind), text) for kind, text in about}
    candidates = {text: name for (_, text), name in ids.items()}
    cells = []
    rows: dict[str, list[str]] = {}
    for question in questions:
        state, text, other = question.state(), own[question.kind, question.text], None
        if "existing" in state:
            other = candidates.get(state["existing"]) or id_of("n", state["existing"])
        elif "rules" in state:
            other = id_of("rules", state["rules"])
        row = text if other in (None, "rules") else f"{text}-{other}"
        cells.append(Cell(question.name, text, other, row))
        if question.name not in rows.setdefault(row, []):
            rows[row].append(question.name)
    return Sheet({name: text for (_, text), name in ids.items()}, cells, rows)


def _label(kind: str) -> str:
    # A person's note may give any kind, and none may pose as the rules.
    return kind if re.fullmatch(r"(?!rule)[a-z]{1,12}", kind) else "note"
