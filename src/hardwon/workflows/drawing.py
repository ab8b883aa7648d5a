"""Outline a workflow's steps as a tree, and draw that tree for a terminal."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from hardwon.guard.display import one_line
from hardwon.notes.lines import clipped
from hardwon.workflows import nodes
from hardwon.workflows.canonical import compact
from hardwon.workflows.document import Workflow
from hardwon.workflows.nodes import Node
from hardwon.workflows.state import subject

MAX_TEXT = 60

WORDING = {
    "quote_missing": "a quote in {path} is in none of {pages}",
    "field_equals": "{path} = {value}",
    "in": "{path} in {values}",
    "field_true": "{path} is true",
    "gte": "{path} ≥ {n}",
    "lt": "{path} < {n}",
    "count_gte": "{path} has at least {n}",
    "empty": "{path} is empty",
    "no_new_items": "{path} has nothing new",
    "field_type": "{path} is of type {type}",
}


class Edge(NamedTuple):
    label: str  # empty for the steps of a chain and the branches of a parallel node
    step: "Step"


class Step(NamedTuple):
    """One node of the outline. Each text is one printable line; a page must still escape it."""

    kind: str
    label: str
    detail: str
    children: tuple[Edge, ...]
    pointer: str


def outline(workflow: Workflow, width: int = MAX_TEXT) -> Step:
    """Return the workflow's nodes as a tree of steps, with each text cut to `width`."""
    return _step(workflow.document["root"], "/root", width)


def draw(workflow: Workflow) -> str:
    """Draw the workflow's steps as a tree of text lines."""
    root, end = outline(workflow), workflow.document["output"]
    top = root.children if root.kind == "chain" else (Edge("", root),)
    output = Step("output", _line(end.get("path", "")), _line(f"as {end['schemaId']}"), (), "")
    return "\n".join([_line(workflow.name), *_lines((*top, Edge("", output)), "")])


def _lines(edges: tuple[Edge, ...], indent: str) -> Iterator[str]:
    for index, (label, step) in enumerate(edges, 1):
        last = index == len(edges)
        words = " ".join(filter(None, [label and f"[{label}]", step.kind, step.label]))
        yield indent + ("└─ " if last else "├─ ") + words + (step.detail and f": {step.detail}")
        yield from _lines(step.children, indent + ("   " if last else "│  "))


def _step(node: Node, at: str, width: int) -> Step:
    below = nodes.children(node)
    if node["node"] == "workflow":
        below = [("/workflow/root", node["workflow"]["root"])]
    edges = zip(_edge_labels(node, len(below), width), below, strict=True)
    children = tuple(Edge(label, _step(child, at + step, width)) for label, (step, child) in edges)
    key = nodes.declared(node)
    detail = " ".join(
        filter(None, [_line(_detail(node, width), 2 * width), key and f"→ {_line(key, width)}"])
    )
    return Step(node["node"], _line(node.get("label", ""), width), detail, children, at)


def _edge_labels(node: Node, count: int, width: int) -> list[str]:
    if node["node"] == "route":
        marks = {node.get("otherwise"): ", otherwise"}
        marks[node.get("unsure", {}).get("branch")] = ", or unsure"
        return [_line(name, width) + marks.get(name, "") for name in node["branches"]]
    return [{"map": "each", "loop": "repeat"}.get(node["node"], "")] * count


def _detail(node: Node, width: int) -> str:
    match node["node"]:
        case "call":
            what = node.get("tool") or node.get("command") or node["code"]
            extras = [f"{node['retry']['attempts']} tries"] if "retry" in node else []
            extras += (
                [f"until {_condition(node['poll']['until'], width)}"] if "poll" in node else []
            )
            return ", ".join([f"{node['via']} {_line(what, width)}", *extras])
        case "map":
            return f"over {node['itemsPath']}, {node.get('maxConcurrency', 4)} at a time"
        case "loop":
            return f"until {_condition(node['until'], width)}, at most {node['maxIters']} times"
        case "escalate":
            return f"if {_condition(node['when'], width)}"
        case "judge":
            return f"asks {node['out']}"
        case "sift":
            return f"asks {node['out']} of {node['itemsPath']}"
        case "workflow":
            return f"runs {node['workflow']['name']}"
        case "route" if "valuePath" in node:
            return f"by {node['valuePath']}"
    text = _line(node.get("instructions") or node.get("code") or node.get("path", ""), width)
    return text + (" (verified)" if "verify" in node else "")


def _condition(predicate: dict[str, Any], width: int) -> str:
    name = predicate["predicate"]
    if name == "ask":
        return f"the judge says yes to “{_line(predicate['instructions'], width)}”"
    if name == "not":
        return f"not ({_condition(predicate['of'], width)})"
    fields = {key: compact(value) for key, value in predicate.items()}
    return WORDING[name].format_map(fields | {"path": subject(predicate)})


def _line(text: str, width: int = MAX_TEXT) -> str:
    return clipped(one_line(text), width)
