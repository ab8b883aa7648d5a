"""The checks made before a workflow runs, so that one that cannot finish never starts."""

import re
from importlib.util import find_spec
from typing import Any

from hardwon.errors import MissingExtra
from hardwon.workflows import nodes
from hardwon.workflows.document import Workflow
from hardwon.workflows.outcome import WorkflowFailed
from hardwon.workflows.ports import Ports
from hardwon.workflows.values import placeholders, plain_input

# The shell or the loader runs what these hold, or finds programs by them.
LIVE_VARIABLES = re.compile(
    r"(BASH|LD_|DYLD_).*|ENV|IFS|PATH|CDPATH|HOME|PS[0-4]|PROMPT_COMMAND|SHELLOPTS|GLOBIGNORE"
)


def check_servable(workflow: Workflow, input: Any, ports: Ports) -> list[str]:
    """Say why a host with these ports cannot run the workflow on this input; nothing if it can."""
    return unmet_needs(workflow, ports) + unmet_input(workflow, input)


def unmet_input(workflow: Workflow, input: Any) -> list[str]:
    try:
        input = plain_input(input)
    except WorkflowFailed as error:
        return [str(error)]
    misfits = [f"The input does not fit. {misfit}" for misfit in workflow.input_misfits(input)]
    return misfits or [str(problem) for problem in workflow.unmet_reads(input)]


def unmet_needs(workflow: Workflow, ports: Ports) -> list[str]:
    """What the workflow needs and the host does not give."""
    every = [node for _, node in workflow.nodes]
    found = []
    if workflow.executable and not ports.allow_code:
        found.append(
            "It has a code, executor or shell node, and this host runs none. "
            "Do without that node, or have the host allow code."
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
    if ports.judge is None and any(map(nodes.needs_judge, every)):
        found.append("It asks a judge, and this host gives none. Name one, or do without.")
    filled = {name for n in every for name, text in n.get("env", {}).items() if placeholders(text)}
    if live := frozenset(filter(LIVE_VARIABLES.fullmatch, filled)):
        found.append(f"The shell would obey state put in {_names(live)}. Use another variable.")
    return found


def _names(names: frozenset[str]) -> str:
    return ", ".join(repr(name[:60]) for name in sorted(names)[:8])
