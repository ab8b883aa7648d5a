"""The kinds of node: what each contains, writes and needs, and which fields it takes.

The functions at the top inspect a valid node without running it. `NODE_FIELDS` and
`PREDICATE_FIELDS` below are the grammar that `check_document` validates against.
"""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from hardwon.workflows.canonical import is_number, pointer
from hardwon.workflows.schemas import MAX_OPTIONS

Node = dict[str, Any]
REPORT_KEY = "report_markdown"

Faults = Iterator[tuple[str, str]]  # a JSON pointer and a message for each
Rule = Callable[[Any, str], Faults]  # checks the value at a pointer

RETRY_ON = {
    "timeout": "effect_timeout",
    "exit": "effect_exit",
    "http_5xx": "effect_transport",
    "http_429": "effect_transport",
    "connection": "effect_transport",
}
RETRY_CODES = (
    *dict.fromkeys(RETRY_ON.values()),
    *("effect_not_granted", "effect_produces_missing", "effect_path_escape", "effect_code_unsafe"),
    *("effect_unknown_transport", "output_invalid", "state_invalid"),
)
_UNUSED = ("budget", "samples", "voteField", "where", "expect_iters")
# hardwon runs larger values than these, and AgentRun refuses a document that has one.
_AGENTRUN_BOUNDS = {
    "maxIters": 20,
    "deadline_s": 3600,
    "verify.maxDrives": 4,
    "retry.attempts": 5,
    "retry.backoff_s": 60,
    "poll.interval_s": 300,
    "poll.deadline_s": 7200,
}


def children(node: Node) -> list[tuple[str, Node]]:
    """Return a node's children with their relative pointers, leaving out a child workflow."""
    match node["node"]:
        case "chain":
            return [(f"/steps/{i}", step) for i, step in enumerate(node["steps"])]
        case "parallel":
            return [(f"/branches/{i}", branch) for i, branch in enumerate(node["branches"])]
        case "route":
            branches = node["branches"].items()
            return [(pointer("branches", name, "body"), each["body"]) for name, each in branches]
        case "map" | "loop":
            return [("/body", node["body"])]
    return []


def walk(node: Node, at: str = "/root", *, deep: bool = True) -> Iterator[tuple[str, Node]]:
    """Yield every node in order, with its pointer. `deep` includes child workflows."""
    yield at, node
    for step, child in children(node):
        yield from walk(child, at + step, deep=deep)
    if deep and node["node"] == "workflow":
        yield from walk(node["workflow"]["root"], at + "/workflow/root")


def is_report(node: Node) -> bool:
    kind = node["node"]
    return kind == "report" or (kind == "artifact" and node["type"] in ("markdown", "report"))


def is_executable(node: Node) -> bool:
    return node["node"] == "code" or node.get("via") in ("executor", "shell")


def needs_model(node: Node) -> bool:
    return node["node"] in ("agent", "decide", "extract") or is_report(node)


def needs_judge(node: Node) -> bool:
    return (
        node["node"] in ("judge", "pick", "sift")
        or (node["node"] == "route" and "valuePath" not in node)
        or "verify" in node
        or (gate(node) or {}).get("predicate") == "ask"
    )


def asker(node: Node) -> dict[str, Any]:
    """Return the part of a node that may name its judge: its predicate, or else the node itself."""
    return gate(node) or node


def unused_fields(node: Node) -> list[str]:
    """Return the fields of a node that are valid and change nothing here."""
    fields = [name for name in _UNUSED if name in node]
    if node.get("context") == "fork":
        fields.append("context")
    return [*fields, "evidence"] if "evidence" in asker(node) else fields


def beyond_agentrun(node: Node) -> Iterator[str]:
    """Say what a node has that is valid here and that AgentRun would refuse."""
    for path, most in _AGENTRUN_BOUNDS.items():
        part, _, field = path.rpartition(".")
        if (node.get(part, {}) if part else node).get(field, 0) > most:
            yield f"AgentRun takes a {path} of at most {most}."
    if node["node"] == "chain" and "label" in node:
        yield "AgentRun takes no label on a chain."
    if not RETRY_ON.keys() >= set(node.get("retry", {}).get("on", ())):
        yield f"AgentRun retries only on {', '.join(RETRY_ON)}."


def caveats(node: Node) -> Iterator[str]:
    """Say which of a node's valid fields may not do what its author expects."""
    yield from (f"hardwon ignores {field}." for field in unused_fields(node))
    if "effort" in node:
        yield "effort reaches a model function of your own. The built-in adapters ignore it."
    if "thinking" in node:
        yield "thinking is ignored where a harness is the model."
    if node.get("tier", "default") != "default":
        yield "tier is ignored unless the host's model has that tier."
    yield from beyond_agentrun(node)


def gate(node: Node) -> dict[str, Any] | None:
    """Return the predicate that a loop or an escalate node tests, if the node has one."""
    return node.get("until") or node.get("when")


def target(node: Node) -> str | None:
    """Return the state key for a node's result. A code node without `as` may write other keys."""
    if is_report(node):
        return REPORT_KEY
    if node["node"] == "artifact":
        return "artifact"
    if node["node"] in ("agent", "decide", "extract", "code"):
        return str(node.get("as", node["label"]))
    return node.get("as")


def declared(node: Node) -> str | None:
    """Return the target, or None if only running the node shows whether it is written."""
    return node.get("as") if node["node"] == "code" else target(node)


def written(node: Node) -> set[str]:
    """Return the state keys that a node and its descendants are known to write."""
    keys = {key for key in (declared(node), node.get("failedAs")) if key}
    if node["node"] != "map":
        keys.update(*(written(child) for _, child in children(node)))
    return keys


def sections(node: Node) -> list[str]:
    names = node.get("sopSection", [])
    return [names] if isinstance(names, str) else list(names)


def must_be(what: str, test: Callable[[Any], object]) -> Rule:
    def rule(value: Any, at: str) -> Faults:
        if not test(value):
            yield at, f"This must be {what}."

    return rule


def one_of(*words: str) -> Rule:
    return must_be("one of " + ", ".join(words), lambda value: value in words)


def number(what: str, test: Callable[[Any], bool]) -> Rule:
    return must_be(what, lambda value: is_number(value) and test(value))


def list_of(item: Rule, least: int = 0) -> Rule:
    def rule(value: Any, at: str) -> Faults:
        if not isinstance(value, list) or len(value) < least:
            yield at, "This must be a list" + (f" of at least {least}." if least else ".")
            return
        for index, each in enumerate(value):
            yield from item(each, f"{at}/{index}")

    return rule


def record(name: str, required: dict[str, Rule], optional: dict[str, Rule] | None = None) -> Rule:
    """Return a rule for an object that has these fields and no others."""
    fields = {**required, **(optional or {})}

    def rule(value: Any, at: str) -> Faults:
        if not isinstance(value, dict):
            yield at, f"This must be an object with {', '.join(required or fields)}."
            return
        if missing := [key for key in required if key not in value]:
            yield at, f"{name} needs {', '.join(missing)}. Add what is missing."
        for key, child in value.items():
            if key in fields:
                yield from fields[key](child, at + pointer(key))
            else:
                yield at + pointer(key[:60]), f"{name} has no such field. {_hint(key, fields)}"

    return rule


def _hint(word: Any, known: Iterable[str]) -> str:
    near = difflib.get_close_matches(str(word)[:60], list(known), 1, 0.7)
    return f"Did you mean {near[0]}?" if near else f"Use only {', '.join(known)}."


def check_node(value: Any, at: str) -> Faults:
    kind = value.get("node") if isinstance(value, dict) else None
    if kind == "dispatch":
        yield at, "hardwon does not support the dispatch node. Use a route or a workflow node."
        return
    if not isinstance(kind, str) or kind not in KINDS:
        yield at, f'A node is an object whose "node" names its kind. {_hint(kind, KINDS)}'
        return
    variant = kind
    if kind == "call":
        if value.get("via") not in ("tool", "executor", "shell"):
            yield at, 'A call node needs "via": tool, executor or shell.'
            return
        variant = f"{value['via']} call"
    elif kind == "route" and "valuePath" in value:
        variant = "valuePath route"
    elif kind == "artifact":
        variant = "report artifact" if value.get("type") in ("markdown", "report") else kind
    yield from _NODE_RULES[variant](value, at)


def check_predicate(value: Any, at: str) -> Faults:
    name = value.get("predicate") if isinstance(value, dict) else None
    if isinstance(name, str) and name in _PREDICATE_RULES:
        yield from _PREDICATE_RULES[name](value, at)
    else:
        yield (
            at,
            f'A predicate is an object whose "predicate" names it. {_hint(name, _PREDICATE_RULES)}',
        )


def check_value_predicate(value: Any, at: str) -> Faults:
    """Check a predicate in a place where the judge cannot be asked."""
    if isinstance(value, dict) and value.get("predicate") == "ask":
        yield at, "An ask is not allowed here. Use a predicate that reads a value."
    else:
        yield from check_predicate(value, at)


def check_document(value: Any, at: str) -> Faults:
    """Check that a document, and each node in it, has the right fields."""
    return DOCUMENT(value, at)


def _branches(branch: Rule) -> Rule:
    def rule(value: Any, at: str) -> Faults:
        if not isinstance(value, dict) or not 2 <= len(value) <= MAX_OPTIONS:
            yield at, f"This must be an object of 2 to {MAX_OPTIONS} named branches."
            return
        for name, each in value.items():
            yield from branch(each, at + pointer(name))

    return rule


def _sections(value: Any, at: str) -> Faults:
    return (list_of(TEXT) if isinstance(value, list) else TEXT)(value, at)


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_env(value: Any) -> bool:
    return isinstance(value, dict) and all(
        re.fullmatch("[A-Z_][A-Z0-9_]*", name) and isinstance(text, str)
        for name, text in value.items()
    )


ANY = must_be("", lambda value: True)
TEXT = must_be("text that is not blank", _is_text)
STRING = must_be("text", lambda value: isinstance(value, str))
KEY = must_be("a state key: text with no $", lambda value: _is_text(value) and "$" not in value)
PATH = must_be(
    "a dotted path such as order.lines.0, with no braces",
    lambda value: _is_text(value) and not value.startswith("{"),
)
OBJECT = must_be("an object", lambda value: isinstance(value, dict))
STATE = must_be(
    'an object of what the judge sees, such as {"text": "{text}"}',
    lambda value: isinstance(value, dict) and value,
)
SCALAR = must_be("text, a number or a boolean", lambda value: not isinstance(value, dict | list))
NUMBER = number("a number", lambda n: True)
POSITIVE = number("a number above 0", lambda n: n > 0)
COUNT = number("a whole number from 1", lambda n: isinstance(n, int) and n >= 1)
SHARE = number("a number above 0, up to 1", lambda n: 0 < n <= 1)

JUDGE_OPTIONS = {
    "provider": TEXT,
    "model": TEXT,
    "evidence": ANY,
    "timeoutMs": POSITIVE,
    "images": lambda _, at: iter([(at, "hardwon does not support a judge's images. Use text.")]),
}
JUDGED = {"requires": list_of(PATH), **JUDGE_OPTIONS}
WRITER = {
    "state": OBJECT,
    "requires": list_of(PATH),
    "tools": list_of(TEXT),
    "sopSection": _sections,
    "effort": one_of("minimal", "low", "medium", "high"),
    "thinking": one_of("low", "medium", "high"),
}
VERIFY = record(
    "verify",
    {"out": TEXT},
    {"state": OBJECT, "maxDrives": COUNT, "override": record("override", {}, {"below": SHARE})},
)
MODEL = {"as": KEY, **WRITER, "tier": one_of("fast", "default", "strong"), "verify": VERIFY}
ASKED = {"instructions": TEXT, "out": TEXT}
CALL = {"via": ANY, "as": KEY, "deadline_s": POSITIVE}
CALL_OPTIONS = {
    "requires": list_of(PATH),
    "where": one_of("sandbox"),
    "retry": record(
        "retry",
        {"attempts": COUNT},
        {
            "backoff_s": number("a number from 0", lambda n: n >= 0),
            "on": list_of(one_of(*RETRY_ON, *RETRY_CODES)),
        },
    ),
    "poll": record(
        "poll",
        {
            "until": check_value_predicate,
            "interval_s": number("a number from 0.1", lambda n: n >= 0.1),
            "deadline_s": POSITIVE,
        },
        {"fail_when": check_value_predicate},
    ),
}
BRANCHES = _branches(record("A branch", {"body": check_node}, {"criteria": STRING}))

Fields = dict[str, tuple[dict[str, Rule], dict[str, Rule]]]  # name -> required, optional

NODE_FIELDS: Fields = {
    "chain": ({"steps": list_of(check_node, 1)}, {"label": STRING}),
    "code": ({"code": TEXT}, {"as": KEY}),
    "agent": (
        ASKED,
        MODEL
        | {"budget_usd": POSITIVE, "max_turns": COUNT, "context": one_of("fresh", "fork")}
        | {"budget": ANY},
    ),
    "decide": (ASKED, MODEL | {"samples": ANY, "voteField": ANY}),
    "extract": (ASKED, MODEL),
    "report": ({"instructions": TEXT}, WRITER),
    "report artifact": ({"type": TEXT, "instructions": TEXT}, WRITER | {"path": TEXT}),
    "artifact": ({"type": TEXT, "path": TEXT}, {"requires": list_of(PATH)}),
    "map": (
        {"itemsPath": PATH, "body": check_node, "as": KEY},
        {
            "resultPath": PATH,
            "maxConcurrency": COUNT,
            "onItemFailure": one_of("stop", "collect"),
            "failedAs": KEY,
        },
    ),
    "parallel": ({"branches": list_of(check_node, 2)}, {}),
    "loop": (
        {"body": check_node, "until": check_predicate, "maxIters": COUNT},
        {"expect_iters": COUNT},
    ),
    "escalate": ({"when": check_predicate, "kind": TEXT, "stage": TEXT, "summary": TEXT}, {}),
    "workflow": ({"workflow": check_document, "input": OBJECT, "out": TEXT, "as": KEY}, {}),
    "tool call": (CALL | {"tool": TEXT, "out": TEXT}, {"args": OBJECT, **CALL_OPTIONS}),
    "executor call": (CALL | {"code": TEXT, "out": TEXT}, {"input": OBJECT, **CALL_OPTIONS}),
    "shell call": (
        CALL | {"command": TEXT},
        {
            "env": must_be("an object from UPPER_CASE names to text", _is_env),
            "produces": list_of(TEXT),
            **CALL_OPTIONS,
        },
    ),
    "judge": ({"state": STATE, "out": TEXT, "as": KEY}, JUDGED),
    "pick": (
        {"itemsPath": PATH, "describe": TEXT, "instructions": TEXT, "as": KEY},
        {"state": OBJECT, "allowNone": must_be("true or false", lambda v: isinstance(v, bool))}
        | JUDGED,
    ),
    "sift": (
        {"itemsPath": PATH, "out": TEXT, "as": KEY},
        {"describe": TEXT, "state": OBJECT, "keep": record("keep", {"path": PATH}, {"gte": NUMBER})}
        | JUDGED,
    ),
    "route": (
        {"state": STATE, "instructions": TEXT, "branches": BRANCHES},
        {"unsure": record("unsure", {"branch": STRING, "gte": SHARE}), "as": KEY, **JUDGED},
    ),
    "valuePath route": (
        {"valuePath": PATH, "branches": BRANCHES},
        {"otherwise": STRING, "as": KEY, "requires": list_of(PATH)},
    ),
}
KINDS = list(dict.fromkeys(name.split()[-1] for name in NODE_FIELDS))
_NODE_RULES = {
    name: record(
        f"This {name} node",
        {"node": ANY} | ({} if name == "chain" else {"label": TEXT}) | required,
        optional | {"metadata": OBJECT},
    )
    for name, (required, optional) in NODE_FIELDS.items()
}

PREDICATE_FIELDS: Fields = {
    "field_equals": ({"path": PATH, "value": SCALAR}, {}),
    "in": ({"path": PATH, "values": list_of(SCALAR, 1)}, {}),
    "field_true": ({"path": PATH}, {}),
    "gte": ({"path": PATH, "n": NUMBER}, {}),
    "lt": ({"path": PATH, "n": NUMBER}, {}),
    "count_gte": ({"path": PATH, "n": NUMBER}, {}),
    "empty": ({"path": PATH}, {}),
    "no_new_items": ({"key": PATH}, {}),
    "field_type": (
        {"path": PATH, "type": one_of("number", "string", "boolean", "array", "object", "null")},
        {},
    ),
    "quote_missing": ({"path": PATH, "pages": list_of(PATH, 1)}, {"field": PATH}),
    "not": ({"of": check_value_predicate}, {}),
    "ask": (
        {"instructions": TEXT},
        {
            "state": OBJECT,
            "criteria": record("criteria", {}, {"true": STRING, "false": STRING}),
            "gte": number("a number above 0.5, up to 1", lambda n: 0.5 < n <= 1),
            **JUDGE_OPTIONS,
        },
    ),
}
_PREDICATE_RULES = {
    name: record(f"The predicate {name}", {"predicate": ANY} | required, optional)
    for name, (required, optional) in PREDICATE_FIELDS.items()
}

DOCUMENT = record(
    "A workflow",
    {
        "v": number("2", lambda n: n == 2),
        "name": TEXT,
        "schemas": OBJECT,
        "output": record("output", {"schemaId": TEXT}, {"path": PATH}),
        "root": check_node,
    },
    {"input": record("input", {"schemaId": TEXT})},
)
