"""A workflow's `when`: typed checks on a run's input, all of which must hold."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hardwon.errors import FormatError
from hardwon.workflows.canonical import ABSENT, compact, is_number, loads, member, pretty, same
from hardwon.workflows.shapes import js_length, pointer_steps

MAX_CHECKS = 16
MAX_PRINTED = 1536
MAX_POINTER = 256
MAX_VALUE = 512
MAX_CHOICES = 32
OPS = ("eq", "in", "exists", "gte", "lte")


class Check(NamedTuple):
    """One test of the value at an RFC 6901 pointer. `exists` takes no value."""

    pointer: str
    op: str
    value: Any = None

    def to_json(self) -> dict[str, Any]:
        return {"pointer": self.pointer, "op": self.op} if self.op == "exists" else self._asdict()

    def holds(self, input: object) -> bool:
        found = input
        for step in pointer_steps(self.pointer):
            if (found := member(found, step)) is ABSENT:
                return False
        if self.op == "exists":
            return True
        if self.op in ("gte", "lte"):
            return is_number(found) and bool(
                found >= self.value if self.op == "gte" else found <= self.value
            )
        return any(same(one, found) for one in (self.value if self.op == "in" else [self.value]))


def checks_hold(checks: Iterable[Check], input: object) -> bool:
    return all(check.holds(input) for check in checks)


def parse_checks(items: object) -> tuple[Check, ...]:
    """Read a list of checks, each a `Check` or its JSON. Raises `FormatError` past a limit."""
    if not isinstance(items, list | tuple) or len(items) > MAX_CHECKS:
        raise FormatError(f"'when' must be a list of at most {MAX_CHECKS} checks.")
    checks = tuple(_check(item.to_json() if isinstance(item, Check) else item) for item in items)
    if checks and js_length(pretty([check.to_json() for check in checks])) - 1 > MAX_PRINTED:
        raise FormatError(f"'when' must print in {MAX_PRINTED:,} characters. Use fewer checks.")
    return checks


def _check(item: object) -> Check:
    if not isinstance(item, Mapping) or item.get("op") not in OPS:
        raise FormatError(f"A check's 'op' must be one of {', '.join(OPS)}.")
    op, pointer = item["op"], item.get("pointer")
    if item.keys() != {"pointer", "op"} | (set() if op == "exists" else {"value"}):
        raise FormatError("A check must have 'pointer', 'op' and, unless it is 'exists', 'value'.")
    if (
        not isinstance(pointer, str)
        or js_length(pointer) > MAX_POINTER
        or re.search("^[^/]|~(?![01])", pointer)
    ):
        raise FormatError(f"A check's pointer must be like /a/b, in {MAX_POINTER} characters.")
    printed = compact(item.get("value"))
    if js_length(printed) > MAX_VALUE:
        raise FormatError(f"A check's value must print in {MAX_VALUE} characters.")
    value = loads(printed)
    if op in ("gte", "lte") and not is_number(value):
        raise FormatError("The value of a 'gte' or 'lte' check must be a number.")
    if op == "in" and not (isinstance(value, list) and 0 < len(value) <= MAX_CHOICES):
        raise FormatError(f"The value of an 'in' check must be a list of 1 to {MAX_CHOICES}.")
    return Check(pointer, op, value)
