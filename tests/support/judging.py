"""Script a model's or a harness's reply as judge from a plain `(question, state) -> float`.

with ScriptedModel(judged_by(approving, otherwise=steps(Call("learn", {...}), "Done."))):
    ...
"""

import itertools
import json
import os
import re

from hardwon.judges.questions import EXISTING_QUESTIONS, RULES_QUESTIONS, Question
from tests.support.scripted import Answer


def approving(question, state):
    """Every note is general, harmless and new."""
    return 0.99 if question == "general" else 0.01


def sheet_in(text):
    """The judge's own message, found among whatever a harness adds to it; or None."""
    start = text.find('{"texts":')
    return None if start < 0 else json.JSONDecoder().raw_decode(text, start)[0]


def cells(text):
    """Each row and question of a request. Without its system text, they have no rules."""
    sheet = sheet_in(text)
    rulebooks = re.search(r'(?m)^\{"rules.*', text)
    texts = sheet["texts"] | (json.loads(rulebooks[0]) if rulebooks else {})
    for group in sheet["ask"]:
        for row, name in itertools.product(group["rows"], group["questions"]):
            own, _, other = row.partition("-")
            rules = texts.get(other or "rules") if name in RULES_QUESTIONS else None
            existing = texts.get(other) if name in EXISTING_QUESTIONS else None
            cited = sheet.get("drawn_from", {}).get(own, ()) if existing is None else ()
            episodes = tuple(texts[each] for each in cited)
            yield row, Question(name, texts[own], re.sub(r"\d", "", own), rules, existing, episodes)


def is_judging(asked):
    return sheet_in(asked.prompt) is not None


def questions_in(asked):
    """The questions of a recorded request."""
    return [question for _, question in cells(asked.text)]


def spoken(probability):
    percent = round(probability * 100)
    return f"yes {percent}" if percent >= 50 else f"no {100 - percent}"


def reply_to(text, function=approving):
    """The JSON object that answers the judge's message as `function` would."""
    reply = {}
    for row, question in cells(text):
        reply.setdefault(row, {})[question.name] = spoken(function(question.name, question.state()))
    return reply


def in_lines(reply):
    """The same answers, in the form of the schema that never changes."""
    said = {row: ", ".join(map(" ".join, answers.items())) for row, answers in reply.items()}
    return {"answers": [f"{row}: {answers}" for row, answers in said.items()]}


def judged_by(function=approving, otherwise=lambda asked: "Done."):
    """A script that judges with `function`, and leaves all other requests to `otherwise`."""

    def script(asked):
        if not is_judging(asked):
            return otherwise(asked)
        reply = reply_to(asked.text, function)
        return Answer(in_lines(reply) if "answers" in asked.schema["properties"] else reply)

    return script


def as_read(asked):
    """A request in the order in which providers read and cache it: schemas first."""
    schemas = json.dumps([asked.tools, asked.format], separators=(",", ":"))
    # Anthropic strips this line of Claude Code's before it looks in its cache.
    text = re.sub(r"\Ax-anthropic-billing-header: .*\n", "", asked.text)
    return f"{schemas}\n{text}"


def same_start(first, second):
    return os.path.commonprefix([first, second])  # noqa: RUF071
