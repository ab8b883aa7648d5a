"""The `workflow` tool, with which an agent writes, tries, saves and loads workflows."""

import json
import math
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hardwon.errors import HardwonError, Invalid, Missing
from hardwon.files import locked, write_file
from hardwon.notes.layout import is_skill_name
from hardwon.workflows import toolspec
from hardwon.workflows.canonical import compact, stamp
from hardwon.workflows.document import (
    Problem,
    Workflow,
    WorkflowInvalid,
    load_workflow,
    unmet_input,
    unmet_needs,
)
from hardwon.workflows.drawing import draw
from hardwon.workflows.interpreter import run_workflow
from hardwon.workflows.journal import FileJournal, job_key
from hardwon.workflows.nodes import beyond_agentrun
from hardwon.workflows.ports import DEFAULT_LIMITS, Limits, Ports, WorkflowFailed
from hardwon.workflows.records import Records
from hardwon.workflows.schema_check import PREFIX, violations
from hardwon.workflows.schemas import Questions, declared_keys, fields_of
from hardwon.workflows.state import add_size, plain_input, plain_json
from hardwon.workflows.toolspec import GUIDE
from hardwon.workflows.trials.proven import check_servable
from hardwon.workflows.trials.settle import OUTAGE, Receipt
from hardwon.workflows.workbench import Json, Workbench

MAX_NODES = 200
MAX_CONCURRENCY = 8
MAX_BRANCHES = 8
MAX_SHOWN = 50_000  # characters of output in one answer

DRY_RUN_LIMITS = Limits(steps=10_000, seconds=30)
MAX_SAMPLE_VALUES = 2000
MAX_SAMPLE_TEXT = 10_000


ARGUMENTS = {
    "describe": (),
    "inspect": ("workflow", "input"),
    "dry-run": ("input",),
    "run": ("input", "again"),
    "save": ("name",),
    "load": ("name", "digest", "input"),
    "list": (),
}


class WorkflowTool:
    """The `workflow` tool for one conversation, in any agent framework.

    Its draft and runs are kept in `folder`, so a new process can continue them. `check(document)`
    guards what the agent wrote before it is stored: it refuses by raising a HardwonError or by
    returning reasons. `records` is where workflows are saved.
    """

    NAME = toolspec.NAME
    ALIAS = toolspec.ALIAS
    DESCRIPTION = toolspec.DESCRIPTION
    SCHEMA = toolspec.SCHEMA

    def __init__(
        self,
        folder: Path | str,
        ports: Ports,
        *,
        check: Callable[[Json], object] | None = None,
        records: Records | None = None,
        limits: Limits = DEFAULT_LIMITS,
        cancel: threading.Event | None = None,
    ) -> None:
        self._files = Workbench(folder)
        self.folder = self._files.folder
        self.ports = ports
        self.check = check
        self.records = records or Records.in_folder(self.folder)
        self.limits = limits
        self.cancel = cancel

    def call(self, arguments: Mapping[str, Any]) -> Json:
        """Do one action. A refusal comes back as `{"error": {"code", "message"}}`."""
        try:
            given = _arguments(arguments)
            add_size(given, self.limits.state_bytes)
            answer: Json = getattr(self, "_" + given.pop("action").replace("-", "_"))(**given)
        except HardwonError as error:
            return {"error": {"code": error.code, "message": str(error)}}
        return answer

    def receipts(self) -> list[Receipt]:
        """Return a receipt for the last attempt of each run, finished or not."""
        return self._files.receipts()

    def _describe(self) -> Json:
        ports = self.ports
        return {
            "tools": [ports.tool(name).spec(name) for name in ports.tools],
            "host": {
                "model": ports.model is not None,
                "judge": ports.judge is not None,
                "code": ports.allow_code,
                "sopSections": list(ports.sop_sections()),
            },
            "structuralLimits": {
                "maxNodes": MAX_NODES,
                "maxMapConcurrency": MAX_CONCURRENCY,
                "maxParallelBranches": MAX_BRANCHES,
            },
            "authoring": GUIDE,
        }

    def _inspect(self, workflow: Json | None = None, input: Json | None = None) -> Json:
        if workflow is None:
            return self._preview(*self._draft(input))
        # After a refusal, `run` and `save` must not act on the draft before it.
        with self._files.editing() as state:
            state.pop("workflow", None)
        draft = load_workflow(workflow)
        # What an agent saves may be exported. A workflow that is saved already still loads.
        if problems := [Problem(at, why) for at, n in draft.nodes for why in beyond_agentrun(n)]:
            raise WorkflowInvalid(problems)
        self._guard(draft)
        return self._set_draft(draft, input)

    def _load(self, name: str = "", digest: str | None = None, input: Json | None = None) -> Json:
        with self._files.editing() as state:
            state.pop("workflow", None)
        record = self.records.load(name, digest)
        answer = self._set_draft(record.workflow, input)
        self._remember_name(record.digest, name)
        return answer | {"saved": {"name": name, "digest": record.digest}}

    def _save(self, name: str = "") -> Json:
        draft, _ = self._draft(None)
        self._guard(draft)
        record = self.records.save(name, draft)
        self._remember_name(record.digest, name)
        answer: Json = {"saved": {"name": name, "digest": record.digest}}
        if not is_skill_name(name):
            answer["warning"] = "Later runs get only names like triage-issue. Save it under one."
        return answer

    def _list(self) -> Json:
        keys = ("name", "digest", "createdAt", "workflowName")
        rows = [(r.name, r.digest, r.created_at, r.workflow.name) for r in self.records.list()]
        return {"workflows": [dict(zip(keys, row, strict=True)) for row in rows]}

    def _dry_run(self, input: Json | None = None) -> Json:
        return {"dryRun": dry_run(*self._draft(input), self.ports)}

    def _run(self, input: Json | None = None, again: bool = False) -> Json:
        draft, input = self._draft(input)
        input = plain_input(input or {})
        if problems := check_servable(draft, input, self.ports):
            raise WorkflowFailed("not_runnable", " ".join(["Nothing was run.", *problems]))
        key = job_key(draft.digest, input)
        with locked(self._files.path(f"runs/{key}.lock"), self.limits.seconds):
            run = self._files.read(f"runs/{key}.json")
            rejoined = bool(run) and not again
            if not (rejoined and run["status"] in ("complete", "escalated")):
                tries = run.get("tries", 0) + (not rejoined)
                run = {"digest": draft.digest, "tries": tries, "status": "running", "at": stamp()}
                self._files.write(f"runs/{key}.json", run)
                run |= self._run_once(draft, input, f"runs/{key}.{tries}") | {"at": stamp()}
                self._files.write(f"runs/{key}.json", run)
        progress = {"steps": run["steps"], "rejoined": rejoined}
        return {"run": key[:16], "outcome": run["outcome"], "progress": progress}

    def _run_once(self, draft: Workflow, input: Any, stem: str) -> Json:
        outcome: Json
        try:
            with FileJournal(self._files.path(f"{stem}.jsonl")) as journal:
                end = run_workflow(
                    draft,
                    input,
                    self.ports,
                    journal=journal,
                    limits=self.limits,
                    cancel=self.cancel,
                )
        except WorkflowFailed as error:
            outcome = {"status": error.status, "code": error.code, "message": str(error)}
            status = OUTAGE if error.outage else error.status
            return {"status": status, "outcome": outcome, "steps": error.steps}
        outcome = {"status": end.status}
        if end.escalation:
            kind, stage, summary, label, path = end.escalation
            where = {"label": label, "executionPath": path}
            outcome["escalation"] = {"kind": kind, "stage": stage, "summary": summary, **where}
        else:
            outcome["output"] = end.output
        if len(text := compact(outcome)) > MAX_SHOWN:
            write_file(file := self._files.path(f"{stem}.out"), text.encode(), mode=0o600)
            outcome = {"status": end.status, "start": text[:2000], "wholeOutcomeIn": str(file)}
        return {
            "status": OUTAGE if end.outage else end.status,
            "outcome": outcome,
            "steps": end.steps,
        }

    def _guard(self, draft: Workflow) -> None:
        if self.check and (reasons := self.check(draft.document)):
            listed = reasons if isinstance(reasons, list | tuple) else [reasons]
            text = " ".join(str(getattr(reason, "message", reason)) for reason in listed)
            raise WorkflowFailed("refused", f"The host refused this workflow. {text}")

    def _set_draft(self, draft: Workflow, input: Json | None) -> Json:
        if problems := _over_tool_limits(draft):
            raise WorkflowInvalid(problems)
        with self._files.editing() as state:
            state.update(workflow=draft.document, input=input)
        return self._preview(draft, input)

    def _preview(self, draft: Workflow, input: Json | None) -> Json:
        problems = unmet_needs(draft, self.ports)
        problems += unmet_input(draft, input) if input is not None else []
        preview = {"digest": draft.digest, "steps": draw(draft), "problems": problems}
        return {"preview": preview, "workflow": draft.document, "input": input}

    def _draft(self, input: Json | None) -> tuple[Workflow, Json | None]:
        with self._files.editing() as state:
            if "workflow" not in state:
                raise Missing("There is no draft. Call inspect with a workflow, or load one.")
            if input is not None:
                state["input"] = input
        return load_workflow(state["workflow"]), state["input"]

    def _remember_name(self, digest: str, name: str) -> None:
        with self._files.editing() as state:
            state["names"] = state.get("names", {}) | {digest: name}


def _arguments(arguments: Mapping[str, Any]) -> Json:
    """Check the arguments. Models send null for one left out, and an object as its JSON text."""
    given = {key: value for key, value in arguments.items() if value is not None}
    for key in ("workflow", "input"):
        if isinstance(given.get(key), str):
            try:
                given[key] = json.loads(given[key])
            except (ValueError, RecursionError):
                raise Invalid(f"The argument {key} is not JSON. Pass an object.") from None
    given = plain_json(given, "An argument", "invalid")
    if wrong := violations(WorkflowTool.SCHEMA, given):
        raise Invalid(" ".join(["The arguments do not fit the tool's schema.", *wrong]))
    action = given["action"]
    if "workflow" in given and action != "inspect":
        raise Invalid(f"{action} takes no workflow. Pass it to inspect, which makes it the draft.")
    if action == "run" and given.keys() & {"name", "digest"}:
        raise Invalid("run acts on the draft, and takes no name. Call load with the name first.")
    return {key: given[key] for key in ("action", *ARGUMENTS[action]) if key in given}


def _over_tool_limits(workflow: Workflow) -> list[Problem]:
    if len(workflow.nodes) > MAX_NODES:
        return [Problem("/root", f"The tool takes at most {MAX_NODES} nodes. Use fewer.")]
    found = []
    for at, node in workflow.nodes:
        if node["node"] == "artifact" or node.get("via") in ("shell", "executor"):
            message = "The tool takes no shell call, executor call or artifact. Use a tool call."
        elif node.get("maxConcurrency", 1) > MAX_CONCURRENCY:
            message = f"maxConcurrency is at most {MAX_CONCURRENCY} here. Lower it."
        elif node["node"] == "parallel" and len(node["branches"]) > MAX_BRANCHES:
            message = f"The tool takes at most {MAX_BRANCHES} parallel branches. Use fewer."
        else:
            continue
        found.append(Problem(at, message, node["label"][:60]))
    return found


class NoSample(WorkflowFailed):
    """No sample value could be made for a schema."""

    def __init__(self) -> None:
        # A map never collects this code, so the dry run stops here.
        super().__init__("cancelled", "No value could be made up for a schema. Run it for real.")


def dry_run(workflow: Workflow, input: Any, ports: Ports) -> dict[str, Any]:
    """Run the real interpreter with made-up results for every model, judge and call.

    Return a `status` (passed, failed or not_run) and a `reason`. An input of None is made up too.
    """
    ports = ports._replace(model=lambda request: sample(request.schema), judge=_agree)
    if needs := unmet_needs(workflow, ports):
        return {"status": "not_run", "reason": " ".join(needs)}
    try:
        if input is None and workflow.input_schema is None:
            if workflow.unmet_reads([]):
                return {"status": "not_run", "reason": "It has no input schema. Give an input."}
            input = {}
        input = sample(workflow.input_schema) if input is None else input
        outcome = run_workflow(workflow, input, ports, limits=DRY_RUN_LIMITS, sample=sample)
    except NoSample as error:
        return {"status": "not_run", "reason": str(error)}
    except WorkflowFailed as error:
        reason = f"{error} (A made-up result has only the fields that its schema names.)"
        return {"status": "failed", "code": error.code, "reason": reason}
    if outcome.escalation:
        reason = f"It escalated at {outcome.escalation.label!r}, so later steps were not tried."
        return {"status": "passed", "reason": reason}
    return {"status": "passed"}


def sample(schema: Any) -> Any:
    """Make up a value that fits a resolved schema."""
    table = schema.get("definitions", {}) if isinstance(schema, dict) else {}
    value = _SampleMaker(table).make(schema, 0)
    if violations(schema, value, table):
        raise NoSample
    return value


class _SampleMaker:
    def __init__(self, table: dict[str, Any]) -> None:
        self.table = table
        self.made = 0

    def make(self, schema: Any, depth: int) -> Any:
        """Make a value. Three references deep, make only what is required, so recursion ends."""
        self.made += 1
        if self.made > MAX_SAMPLE_VALUES or depth > 20:
            raise NoSample
        if not isinstance(schema, dict):
            return "sample"
        if "$ref" in schema:
            return self.make(self.table[schema["$ref"].removeprefix(PREFIX)], depth + 1)
        if listed := [schema["const"]] if "const" in schema else schema.get("enum"):
            return listed[0]
        if isinstance(schema.get("examples"), list) and schema["examples"]:
            return schema["examples"][0]
        for keyword in ("anyOf", "oneOf", "allOf"):
            if keyword in schema and not declared_keys(schema):
                return self.make(schema[keyword][0], depth)
        return self._typed(schema, depth)

    def _typed(self, schema: dict[str, Any], depth: int) -> Any:
        kinds = schema.get("type") or ("object" if declared_keys(schema) else "string")
        match kinds if isinstance(kinds, str) else min(kinds, key=lambda kind: kind == "null"):
            case "object":
                keys = declared_keys(schema) if depth < 3 else schema.get("required", [])
                return {k: self.make(fields_of(schema).get(k), depth) for k in keys}
            case "array":
                wanted = 1 if depth < 3 else 0
                count = max(schema.get("minItems", 0), min(wanted, schema.get("maxItems", 1)))
                shapes = schema.get("prefixItems") or (schema.get("items") for _ in range(count))
                return [self.make(shape, depth) for shape in shapes]
            case "string":
                text = "sample".ljust(min(schema.get("minLength", 0), MAX_SAMPLE_TEXT), ".")
                return text[: schema.get("maxLength")]
            case "number" | "integer" as kind:
                return _number(schema, whole=kind == "integer")
            case kind:
                return True if kind == "boolean" else None


def _number(schema: dict[str, Any], *, whole: bool) -> Any:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if low is None:
        return 1 if high is None else math.ceil(high) - 1
    if high is None:
        return math.floor(low) + 1
    return math.floor(low / 2 + high / 2) if whole else low / 2 + high / 2


def _agree(state: Any, questions: Questions) -> dict[str, Any]:
    """Stand in for a judge: always yes, the first choice and the top score."""

    def answer(asked: dict[str, Any]) -> dict[str, Any]:
        if asked["type"] == "noul":
            return {"noul": 1}
        if asked["type"] == "score":
            return {"score": len(asked["criteria"]) - 1, "confidence": 1}
        return {"choice": next(iter(asked["criteria"])), "confidence": 1}

    return {"answers": {name: {"type": q["type"], **answer(q)} for name, q in questions.items()}}
