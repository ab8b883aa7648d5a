"""The ten predicates that need no judge."""

from collections.abc import Callable
from typing import Any

from hardwon.workflows.canonical import ABSENT, is_number, same
from hardwon.workflows.values import lookup

TYPES = {str: "string", bool: "boolean", list: "array", dict: "object", type(None): "null"}


def _type(value: Any) -> str | None:
    return "number" if is_number(value) else TYPES.get(type(value))


def _empty(value: Any) -> bool:
    return value is ABSENT or value in (None, "", [])


def _count(value: Any) -> Any:
    return len(value) if isinstance(value, list) else value if is_number(value) else 0


TESTS: dict[str, Callable[[Any, dict[str, Any]], bool]] = {
    "field_equals": lambda value, p: same(value, p["value"]),
    "in": lambda value, p: any(same(value, wanted) for wanted in p["values"]),
    "field_true": lambda value, p: value is True,
    "gte": lambda value, p: is_number(value) and value >= p["n"],
    "lt": lambda value, p: is_number(value) and value < p["n"],
    "count_gte": lambda value, p: _count(value) >= p["n"],
    "empty": lambda value, p: _empty(value),
    "no_new_items": lambda value, p: _empty(value) or value == 0,
    "field_type": lambda value, p: _type(value) == p["type"],
}


def subject(predicate: dict[str, Any]) -> str:
    """The path that a predicate reads."""
    if predicate["predicate"] == "not":
        return subject(predicate["of"])
    return str(predicate.get("path") or predicate["key"])


def holds(predicate: dict[str, Any], state: Any) -> bool:
    if predicate["predicate"] == "not":
        return not holds(predicate["of"], state)
    return TESTS[predicate["predicate"]](lookup(state, subject(predicate)), predicate)
