"""A workflow document, checked and ready to run."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

from hardwon.errors import FormatError
from hardwon.guard.display import one_line
from hardwon.workflows import canonical, nodes
from hardwon.workflows.outcome import MAX_DEPTH
from hardwon.workflows.schemas import Catalog, declared_keys
from hardwon.workflows.shapes import pointer_steps
from hardwon.workflows.validation import grammar, meaning, reads

MAX_BYTES = 4 * 1024 * 1024
MAX_VALUES = 100_000
MAX_PROBLEMS = 20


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
        self.nodes = list(nodes.walk(document["root"]))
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

    def input_misfits(self, input: Any) -> list[str]:
        """Say why the workflow does not take an input; nothing if it does."""
        if not isinstance(input, dict):
            return ["The value must be an object."]
        end = self.document.get("input")
        return self.catalogs[""].misfits(end["schemaId"], input) if end else []

    def unmet_reads(self, input_keys: Iterable[str]) -> list[Problem]:
        """Find the paths that the workflow reads and that an input with these keys leaves empty."""
        return _problems(self.document, reads.faults(self.document, self.catalogs[""], input_keys))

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
        problems = _problems(raw, grammar.document(raw, "")) or _problems(
            raw, _faults(raw, "", catalogs)
        )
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


def _read(document: Any) -> Any:
    """A private copy of the document, as JavaScript would hold it."""
    if not isinstance(document, str | bytes):
        _bound(document)
        document = canonical.compact(document)
    if len(document) > MAX_BYTES:
        raise FormatError(f"The document is over {MAX_BYTES:,} bytes. Split the workflow.")
    raw = canonical.loads(document)
    _bound(raw)
    return raw


def _bound(document: Any) -> None:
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


def _faults(document: dict[str, Any], at: str, catalogs: dict[str, Catalog]) -> grammar.Faults:
    catalog = catalogs[at] = Catalog(document["schemas"], catalogs.get(""))
    if catalog.problems:
        yield from ((at + where, message) for where, message in catalog.problems)
        return
    yield from meaning.faults(document, catalog, at)
    for here, node in nodes.walk(document["root"], at + "/root", deep=False):
        if node["node"] == "workflow":
            child, here = node["workflow"], here + "/workflow"
            found = list(_faults(child, here, catalogs))
            if not found and "input" in child:
                schema = catalogs[here].resolved(child["input"]["schemaId"])
                keys = [*node["input"], *declared_keys(schema)]
                found += reads.faults(child, catalogs[here], keys, here)
            yield from found


def _problems(document: Any, faults: grammar.Faults) -> list[Problem]:
    return [Problem(at, text, _label(document, at)) for at, text in islice(faults, MAX_PROBLEMS)]


def _label(value: Any, at: str) -> str | None:
    label = None
    for step in pointer_steps(at):
        value = canonical.member(value, step)
        if isinstance(value, dict) and "node" in value and isinstance(value.get("label"), str):
            label = value["label"][:60]
    return label
