"""The short excerpt of a conversation that stands for an episode."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from hardwon.harnesses.transcripts.events import Event
from hardwon.reflection.signatures import Signature, error_lines, lint_signatures, shortened

Source = Literal["person", "agent", "call", "output"]

MAX_PARTS = 10
_LIMITS: dict[Source, int] = {"person": 600, "agent": 240, "call": 240, "output": 500}
# The body of a key, which the guard cannot know without the header that an excerpt may lack.
_ENCODED = re.compile(r"^[A-Za-z0-9+/=]{40,}$", re.M)


class Part(NamedTuple):
    """A piece of an excerpt, and who wrote it. A stranger can write an `output`."""

    source: Source
    text: str


def part(source: Source, text: str) -> Part:
    """Return a part that is cut to its source's limit."""
    text = _ENCODED.sub("…", shortened(text.strip(), _LIMITS[source]))
    return Part(source, " ".join(text.split()) if source == "agent" else text)


def call_part(call: Event, outcome: str = "") -> Part:
    """Return a call as a part, with a word on how it ended."""
    text = call.text if call.action == "shell" else f"{call.tool} {call.text}"
    return part("call", f"({outcome}) {text}" if outcome else text)


def error_part(output: str, signature: Signature) -> Part:
    """Return the line that names a cause, with the lines after it, which often name the fix.

    After a linter's line comes only the code, so the other rules that were broken take its place.
    """
    lines = error_lines(output)
    if signature.is_lint:
        lines = [each.line for each in lint_signatures(lines)]
    start = next((n for n, line in enumerate(lines) if line.startswith(signature.line)), None)
    return part("output", signature.line if start is None else "\n".join(lines[start : start + 5]))


def render(parts: Iterable[Part]) -> str:
    """Return parts as text. Every line starts with its source, so none can pass for another's."""
    return "\n".join(
        f"{source}: {line}" for source, text in parts for line in text.splitlines() if line.strip()
    )
