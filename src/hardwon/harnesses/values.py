"""The plain values that harnesses and hardwon exchange."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

Json = dict[str, Any]
Env = Mapping[str, str]

_STRING = r'("(?:\\.|[^"\\])*"?)'


def without_comments(text: str) -> str:
    """Return JSON that may have comments, without them. Its lines keep their numbers."""
    pattern = rf"(?s){_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)"
    return re.sub(pattern, lambda found: found[1] or "\n" * found[0].count("\n"), text)


def without_last_commas(text: str) -> str:
    """Return JSON that has no comments, without any comma before a closing bracket."""
    return re.sub(rf"{_STRING}|,(?=\s*[]}}])", r"\1", text)


def json_object(text: str) -> Json | None:
    """Parse a line if it is a JSON object. Wrappers and plugins print other things too."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return None


def table(parent: Json, name: str) -> Json:
    """Return the table with this name, or an empty one if the value is anything else."""
    return found if isinstance(found := parent.get(name), dict) else {}


def overlaid(below: Json, above: Json, *joined: str) -> Json:
    """Return settings with others over them, table by table. The `joined` lists keep both sides."""
    merged = below | above
    for name, value in above.items():
        if isinstance(value, dict):
            merged[name] = overlaid(table(below, name), value, *joined)
        elif name in joined and isinstance(value, list) and isinstance(below.get(name), list):
            merged[name] = [*value, *below[name]]
    return merged


def strings(value: object) -> list[str]:
    """Return the strings in a value that should be a list of them."""
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def matching(entries: Mapping[str, Any], pattern: str) -> Json:
    """Return the entries that have a value, and a name that matches the pattern."""
    return {name: value for name, value in entries.items() if value and re.fullmatch(pattern, name)}


def named_variables(text: str, env: Env, *others: str) -> Json:
    """Return the values of the variables that a setting's text may name, and of the `others`."""
    names = {*re.findall(r"[A-Z][A-Z0-9_]+", text), *others}
    return {name: env[name] for name in names if name in env}
