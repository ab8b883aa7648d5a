"""Load and validate a workflow document. Start at `load_workflow`.

It checks the fields of each node, then the schemas, then the rules that span nodes. The `unmet_`
functions check a valid workflow against one host and one input.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from importlib.util import find_spec
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from hardwon.errors import FormatError, MissingExtra
from hardwon.guard.display import one_line
from hardwon.workflows import canonical, nodes
from hardwon.workflows.canonical import is_index, pointer_steps
from hardwon.workflows.nodes import (
    REPORT_KEY,
    Faults,
    Node,
    check_document,
    children,
    gate,
    is_report,
    target,
    walk,
    written,
)
from hardwon.workflows.ports import MAX_DEPTH, Ports, WorkflowFailed
from hardwon.workflows.schemas import Catalog, declared_keys, fields_of, kept_by, questions_of
from hardwon.workflows.state import is_filled, placeholders, plain_input, subject

MAX_BYTES = 4 * 1024 * 1024
MAX_VALUES = 100_000
MAX_PROBLEMS = 20
TEMPLATE_FIELDS = ("state", "args", "input", "env", "produces")
# The shell or the dynamic loader executes these variables, or uses them to find programs.
UNSAFE_VARIABLES = re.compile(
    r"(BASH|LD_|DYLD_).*|ENV|IFS|PATH|CDPATH|HOME|PS[0-4]|PROMPT_COMMAND|SHELLOPTS|GLOBIGNORE"
)

Known = dict[str, Any]  # state key -> its schema, or True for any value


class Problem(NamedTuple):
    """One fault in a document: an RFC 6901 pointer, what to do, and the nearest node's label."""

    pointer: str
    message: str
    label: str | None = None

    def __str__(self) -> str:
        node = f" (node {self.label!r})" if self.label else ""
        return one_line(f"{self.pointer or '/'}{node}: {self.message}")


class WorkflowInvalid(FormatError):
    """A document is not a valid workflow. `problems` says where, and what to do."""

    code = "workflow_invalid"

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(["The workflow is not valid.", *(f"  {p}" for p in self.problems)])


class Workflow:
    """A valid workflow, from `load_workflow`. `document` is its JSON, with no defaults added."""

    def __init__(self, document: dict[str, Any], catalogs: dict[str, Catalog]) -> None:
        self.document = document
        self.catalogs = catalogs  # by the pointer of the document or child that owns each
        self.digest = canonical.digest(document)
        self.name: str = document["name"]
        self.nodes = list(walk(document["root"]))
        every = [node for _, node in self.nodes]
        self.executable = any(map(nodes.is_executable, every))
        self.tools: frozenset[str] = frozenset(
            name for node in every for name in [*node.get("tools", ()), node.get("tool")] if name
        )

    @property
    def input_schema(self) -> Any:
        """The schema of the input, with references resolved; None if any object will do."""
        end = self.document.get("input")
        return self.catalogs[""].resolved(end["schemaId"]) if end else None

    @property
    def output_schema(self) -> Any:
        return self.catalogs[""].resolved(self.document["output"]["schemaId"])

    @property
    def judges(self) -> dict[tuple[str | None, str | None], str]:
        """The name of each judge that it asks, by provider and model. The host's own has none."""
        askers = (nodes.asker(node) for _, node in self.nodes if nodes.needs_judge(node))
        asked = ((each.get("provider"), each.get("model")) for each in askers)
        return {each: "/".join(filter(None, each)) for each in asked}

    def unused_fields(self) -> list[Problem]:
        """Find the valid fields that may have no effect here, or that AgentRun would refuse."""
        faults = ((at, text) for at, node in self.nodes for text in nodes.caveats(node))
        return _problems(self.document, faults)

    def input_violations(self, input: Any) -> list[str]:
        """Return the reasons why an input is not valid for this workflow, if any."""
        if not isinstance(input, dict):
            return ["The value must be an object."]
        end = self.document.get("input")
        return self.catalogs[""].violations(end["schemaId"], input) if end else []

    def unmet_reads(self, input_keys: Iterable[str]) -> list[Problem]:
        """Find the paths that the workflow reads and that an input with these keys leaves empty."""
        return _problems(self.document, _read_faults(self.document, self.catalogs[""], input_keys))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Workflow) and other.digest == self.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Workflow({self.name!r}, {self.digest[:12]})"


def load_workflow(
    document: Mapping[str, Any] | str | bytes, input_keys: Iterable[str] | None = None
) -> Workflow:
    """Check a document and return it as a workflow, or raise WorkflowInvalid.

    With `input_keys`, also refuse one that reads what such an input does not give.
    """
    try:
        raw = _read(document)
        catalogs: dict[str, Catalog] = {}
        problems = _problems(raw, check_document(raw, ""))
        problems = problems or _problems(raw, _faults(raw, "", catalogs))
    except FormatError as error:
        problems = [Problem("", str(error))]
    except RecursionError:
        problems = [Problem("", "A schema is nested too deeply to check. Flatten it.")]
    if problems:
        raise WorkflowInvalid(problems)
    workflow = Workflow(raw, catalogs)
    if input_keys is not None and (problems := workflow.unmet_reads(input_keys)):
        raise WorkflowInvalid(problems)
    return workflow


def unmet_input(workflow: Workflow, input: Any) -> list[str]:
    """Return the reasons why the workflow cannot run on this input, if any."""
    try:
        input = plain_input(input)
    except WorkflowFailed as error:
        return [str(error)]
    violations = [
        f"The input does not fit. {violation}" for violation in workflow.input_violations(input)
    ]
    return violations or [str(problem) for problem in workflow.unmet_reads(input)]


def unmet_needs(workflow: Workflow, ports: Ports) -> list[str]:
    """Return a message for each thing that the workflow needs and the host does not provide."""
    every = [node for _, node in workflow.nodes]
    found = []
    if workflow.executable and not ports.allow_code:
        found.append(
            "It has a code, executor or shell node, and this host runs none. "
            "Remove that node, or have the host allow code."
        )
    elif any("code" in node for node in every) and not find_spec("quickjs_rs"):
        found.append(str(MissingExtra("JavaScript", "js")))
    if missing := workflow.tools - ports.tools.keys():
        found.append(f"This host has no tool {_names(missing)}. Use only the tools that it gives.")
    wanted = {name for node in every for name in nodes.sections(node)}
    if wanted and (missing := frozenset(wanted - ports.sop_sections().keys())):
        found.append(f"This host has no SOP section {_names(missing)}. Leave out sopSection.")
    if ports.model is None and any(map(nodes.needs_model, every)):
        found.append("It has a model node, and this host gives no model. Name one, or do without.")
    found += _unmet_judges(workflow, ports)
    filled = {name for n in every for name, text in n.get("env", {}).items() if is_filled(text)}
    if unsafe := frozenset(filter(UNSAFE_VARIABLES.fullmatch, filled)):
        found.append(
            f"The shell could run state that is put in {_names(unsafe)}. Use another variable."
        )
    return found


def _unmet_judges(workflow: Workflow, ports: Ports) -> Iterator[str]:
    unmet = {name for asked, name in workflow.judges.items() if ports.judge_named(*asked) is None}
    if named := frozenset(unmet - {""}):
        judges, them = ("judges", "them") if len(named) > 1 else ("judge", "it")
        names = _names(named, 120)
        yield f"It asks the {judges} {names}, which this host has not lent. Lend {them}."
    if "" in unmet:
        yield "It asks a judge, and this host gives none. Name one, or do without."


def _names(names: frozenset[str], most: int = 60) -> str:
    return ", ".join(repr(name[:most]) for name in sorted(names)[:8])


def _read(document: Any) -> Any:
    """Return a private copy of the document, with its numbers as JavaScript would hold them."""
    if not isinstance(document, str | bytes):
        _check_size(document)
        document = canonical.compact(document)
    if len(document) > MAX_BYTES:
        raise FormatError(f"The document is over {MAX_BYTES:,} bytes. Split the workflow.")
    raw = canonical.loads(document)
    _check_size(raw)
    return raw


def _check_size(document: Any) -> None:
    level, count = [document], 1
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for value in level:
            if isinstance(value, str):
                continue
            if isinstance(value, (dict, list, tuple, Mapping)):
                below += value if isinstance(value, (list, tuple)) else value.values()
                if (count := count + len(value)) > MAX_VALUES:
                    raise FormatError(f"The document has over {MAX_VALUES:,} values. Split it.")
            elif isinstance(value, float) and value - value != 0:
                raise FormatError("The document has a number that is not finite. Replace it.")
        if not (level := below):
            return
    raise FormatError(f"The document is nested more than {MAX_DEPTH} deep. Flatten it.")


def _faults(document: dict[str, Any], at: str, catalogs: dict[str, Catalog]) -> Faults:
    """Check a well-formed document and its child workflows, adding their schemas to `catalogs`."""
    catalog = catalogs[at] = Catalog(document["schemas"], catalogs.get(""))
    if catalog.problems:
        yield from ((at + where, message) for where, message in catalog.problems)
        return
    yield from _rule_faults(document, catalog, at)
    for here, node in walk(document["root"], at + "/root", deep=False):
        if node["node"] == "workflow":
            child, here = node["workflow"], here + "/workflow"
            found = list(_faults(child, here, catalogs))
            if not found and "input" in child:
                schema = catalogs[here].resolved(child["input"]["schemaId"])
                keys = [*node["input"], *declared_keys(schema)]
                found += _read_faults(child, catalogs[here], keys, here)
            yield from found


def _problems(document: Any, faults: Faults) -> list[Problem]:
    return [Problem(at, text, _label(document, at)) for at, text in islice(faults, MAX_PROBLEMS)]


def _label(value: Any, at: str) -> str | None:
    label = None
    for step in pointer_steps(at):
        value = canonical.member(value, step)
        if isinstance(value, dict) and "node" in value and isinstance(value.get("label"), str):
            label = value["label"][:60]
    return label


def _rule_faults(document: dict[str, Any], catalog: Catalog, at: str) -> Faults:
    """Check the rules that span the nodes of one document, leaving out its child workflows."""
    located = list(walk(document["root"], at + "/root", deep=False))
    unknown = list(_check_schema_ids(document, located, catalog, at))
    yield from unknown
    yield from _check_final_nodes(document["root"], located, child=bool(at))
    report = any(is_report(node) for _, node in located)
    for here, node in located:
        yield from _check_keys(node, here)
        yield from _check_branches(node, here)
        yield from _check_call(node, here)
        if not unknown:
            yield from _check_questions(node, here, catalog)
            decides = report and node["node"] in ("decide", "extract")
            if decides and REPORT_KEY in fields_of(catalog.resolved(node["out"])):
                yield here + "/out", f"The report writes {REPORT_KEY}. Take it out of this schema."


def _check_schema_ids(
    document: dict[str, Any], located: list[tuple[str, Node]], catalog: Catalog, at: str
) -> Faults:
    named = [
        (f"{at}/{end}/schemaId", document[end]["schemaId"])
        for end in ("input", "output")
        if end in document
    ]
    named += [(here + "/out", node["out"]) for here, node in located if "out" in node]
    named += [(here + "/verify/out", n["verify"]["out"]) for here, n in located if "verify" in n]
    for here, name in named:
        if name not in catalog:
            yield here, 'No schema has this id. Add it to "schemas", or name one that is there.'


def _check_final_nodes(root: Node, located: list[tuple[str, Node]], *, child: bool) -> Faults:
    last = root["steps"][-1] if root["node"] == "chain" else root
    produced: set[str] = set()
    for here, node in located:
        produced.update(node.get("produces", ()))
        if node["node"] not in ("report", "artifact"):
            continue
        if child or node is not last:
            yield here, "A report or artifact ends the run. Move it last in the top root chain."
        elif not is_report(node) and node["path"] not in produced:
            yield here + "/path", 'No earlier shell call lists this in "produces". Add it there.'


def _check_keys(node: Node, here: str) -> Faults:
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


def _check_branches(node: Node, here: str) -> Faults:
    fallbacks = {
        "/otherwise": node.get("otherwise"),
        "/unsure/branch": node.get("unsure", {}).get("branch"),
    }
    for field, name in fallbacks.items():
        if name is not None and name not in node["branches"]:
            yield here + field, "No branch has this name. Name one of the route's branches."
    if node["node"] == "workflow" and "input" not in node["workflow"]:
        yield here + "/workflow", 'A child workflow needs an input schema. Add "input".'


def _check_call(node: Node, here: str) -> Faults:
    if "poll" in node and node["poll"]["deadline_s"] < node["deadline_s"]:
        yield here + "/poll/deadline_s", "This is less than the call's own deadline_s. Raise it."
    for index, path in enumerate(map(PurePosixPath, node.get("produces", ()))):
        if path.is_absolute() or ".." in path.parts:
            yield f"{here}/produces/{index}", "This leaves the workspace. Give a path inside it."


def _check_questions(node: Node, here: str, catalog: Catalog) -> Faults:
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


def _read_faults(
    document: dict[str, Any], catalog: Catalog, keys: Iterable[str], at: str = ""
) -> Faults:
    """Find the paths that hold nothing when they are read, given the keys of the input."""
    fields = fields_of("input" in document and catalog.resolved(document["input"]["schemaId"]))
    checker = _ReadChecker(catalog)
    known = checker.visit(document["root"], at + "/root", {k: fields.get(k, True) for k in keys})
    if known is not None and "path" in document["output"]:
        checker.read(document["output"]["path"], at + "/output/path", known)
    return iter(dict.fromkeys(checker.found))


class _ReadChecker:
    """Follows a document's nodes in order, tracking which state keys are known to exist."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.found: list[tuple[str, str]] = []

    def visit(self, node: Node, at: str, known: Known) -> Known | None:
        """Check a node. Return what is known after it, or None if that cannot be told."""
        kind = node["node"]
        if kind == "chain":
            return self._chain(node, at, known)
        if kind == "loop":
            if any(each["node"] == "code" for _, each in walk(node)):
                return None
            # A later pass reads what an earlier one wrote.
            known |= _with_suffixes(written(node))
        for field, path, is_placeholder in _reads(node):
            fallback = is_placeholder and "state" not in known
            self.read(path.removeprefix("state.") if fallback else path, f"{at}/{field}", known)
        if kind == "map":
            known |= {"item": True, "item_index": True}
        elif key := target(node):
            known |= _with_suffixes([key])
            if "out" in node and kind != "sift":
                known[key] = self.catalog.resolved(node["out"])
        for step, child in children(node):
            self.visit(child, at + step, dict(known))
        return None if kind in ("code", "map", "parallel", "loop", "route") else known

    def _chain(self, node: Node, at: str, known: Known) -> Known | None:
        for step, child in children(node):
            if self.visit(child, at + step, known) is None:
                return None
        return known

    def read(self, path: str, at: str, known: Known) -> None:
        first, *rest = path.split(".")
        if first not in known and first != "$host":
            names = ", ".join([key[:40] for key in known if "$" not in key][:12]) or "nothing"
            advice = f"Add it to the input, or read what is there: {names}."
            self.found.append((at, f"Nothing gives {first[:60]!r} before it is read. {advice}"))
        elif _excluded(known.get(first), rest):
            self.found.append((at, f"The schema has no {path[:120]!r}. Read one of its fields."))


def _with_suffixes(keys: Iterable[str]) -> Known:
    return {key + suffix: True for key in keys for suffix in ("", "$answers", "$verify")}


def _reads(node: Node) -> Iterator[tuple[str, str, bool]]:
    """Yield each field and path that a node reads, and whether the path is a placeholder."""
    templates = {field: node[field] for field in TEMPLATE_FIELDS if field in node}
    if "verify" in node:
        templates["verify/state"] = node["verify"].get("state")
    if test := gate(node):
        field = "until" if "until" in node else "when"
        if test["predicate"] == "ask":
            templates[f"{field}/state"] = test.get("state")
        else:
            yield field, subject(test), False
            yield from ((f"{field}/pages", path, False) for path in test.get("pages", ()))
    for field, template in templates.items():
        yield from ((field, path, True) for path in placeholders(template))
    yield from (("requires", path, False) for path in node.get("requires", ()))
    if "itemsPath" in node:
        yield "itemsPath", node["itemsPath"], False
    if "valuePath" in node and "otherwise" not in node:
        yield "valuePath", node["valuePath"], False


def _excluded(schema: Any, steps: list[str]) -> bool:
    """Whether a schema rules out any value at this path."""
    for step in steps:
        if not isinstance(schema, dict):
            return False
        if step in schema.get("properties", {}):
            schema = schema["properties"][step]
        elif is_index(step) and "items" in schema and "prefixItems" not in schema:
            schema = schema["items"]
        else:
            return schema.get("additionalProperties") is False and "patternProperties" not in schema
    return False
