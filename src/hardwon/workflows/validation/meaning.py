"""The rules that tie the parts of a well-formed document together."""

from pathlib import PurePosixPath
from typing import Any

from hardwon.errors import FormatError
from hardwon.workflows.nodes import REPORT_KEY, Node, is_report, target, walk, written
from hardwon.workflows.questions import kept_by, questions_of
from hardwon.workflows.schemas import Catalog, fields_of
from hardwon.workflows.validation.grammar import Faults


def faults(document: dict[str, Any], catalog: Catalog, at: str) -> Faults:
    """Check one document, though not the child workflows in it."""
    nodes = list(walk(document["root"], at + "/root", deep=False))
    unknown = list(_unknown_schemas(document, nodes, catalog, at))
    yield from unknown
    yield from _terminals(document["root"], nodes, child=bool(at))
    report = any(is_report(node) for _, node in nodes)
    for here, node in nodes:
        yield from _keys(node, here)
        yield from _choices(node, here)
        yield from _call(node, here)
        if not unknown:
            yield from _questions(node, here, catalog)
            decides = report and node["node"] in ("decide", "extract")
            if decides and REPORT_KEY in fields_of(catalog.resolved(node["out"])):
                yield here + "/out", f"The report writes {REPORT_KEY}. Take it out of this schema."


def _unknown_schemas(
    document: dict[str, Any], nodes: list[tuple[str, Node]], catalog: Catalog, at: str
) -> Faults:
    named = [
        (f"{at}/{end}/schemaId", document[end]["schemaId"])
        for end in ("input", "output")
        if end in document
    ]
    named += [(here + "/out", node["out"]) for here, node in nodes if "out" in node]
    named += [(here + "/verify/out", n["verify"]["out"]) for here, n in nodes if "verify" in n]
    for here, name in named:
        if name not in catalog:
            yield here, 'No schema has this id. Add it to "schemas", or name one that is there.'


def _terminals(root: Node, nodes: list[tuple[str, Node]], *, child: bool) -> Faults:
    last = root["steps"][-1] if root["node"] == "chain" else root
    produced: set[str] = set()
    for here, node in nodes:
        produced.update(node.get("produces", ()))
        if node["node"] not in ("report", "artifact"):
            continue
        if child or node is not last:
            yield here, "A report or artifact ends the run. Move it last in the top root chain."
        elif not is_report(node) and node["path"] not in produced:
            yield here + "/path", 'No earlier shell call lists this in "produces". Add it there.'


def _keys(node: Node, here: str) -> Faults:
    if "$" in (target(node) or ""):
        yield here + "/label", 'The result goes to the label, which has a $. Add an "as".'
    if node["node"] == "parallel":
        taken: set[str] = set()
        for index, branch in enumerate(node["branches"]):
            if clash := sorted(taken & (keys := written(branch))):
                message = f"An earlier branch writes {clash[0][:60]!r} too. Give each its own key."
                yield f"{here}/branches/{index}", message
            taken |= keys
    if (node.get("onItemFailure") == "collect") != ("failedAs" in node):
        yield here, '"onItemFailure": "collect" and "failedAs" go together. Give both or neither.'
    elif "failedAs" in node and node["failedAs"] == node["as"]:
        yield here + "/failedAs", 'This is the same key as "as". Choose another.'


def _choices(node: Node, here: str) -> Faults:
    fallbacks = {
        "/otherwise": node.get("otherwise"),
        "/unsure/branch": node.get("unsure", {}).get("branch"),
    }
    for field, name in fallbacks.items():
        if name is not None and name not in node["branches"]:
            yield here + field, "No branch has this name. Name one of the route's branches."
    if node["node"] == "workflow" and "input" not in node["workflow"]:
        yield here + "/workflow", 'A child workflow needs an input schema. Add "input".'


def _call(node: Node, here: str) -> Faults:
    if "poll" in node and node["poll"]["deadline_s"] < node["deadline_s"]:
        yield here + "/poll/deadline_s", "This is below the call's own deadline_s. Raise it."
    for index, path in enumerate(map(PurePosixPath, node.get("produces", ()))):
        if path.is_absolute() or ".." in path.parts:
            yield f"{here}/produces/{index}", "This leaves the workspace. Give a path inside it."


def _questions(node: Node, here: str, catalog: Catalog) -> Faults:
    if "verify" in node:
        name, field = node["verify"]["out"], here + "/verify/out"
    elif node["node"] in ("judge", "sift"):
        name, field = node["out"], here + "/out"
    else:
        return
    try:
        questions = questions_of(catalog.resolved(name))
    except FormatError as error:
        yield field, f"This schema must be a set of questions. {error}"
        return
    if "verify" in node and all(asked["type"] != "noul" for asked in questions.values()):
        yield field, "Only boolean questions can reject a submission. Add one."
    if "keep" in node and not kept_by(questions, node["keep"]["path"]):
        yield here + "/keep/path", "Name a boolean or score question, or write ID.confidence."
