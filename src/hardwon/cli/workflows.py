"""The `hardwon workflows` commands: list, show, check, run, demote and restore."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli import common
from hardwon.cli.common import (
    confirm,
    json_option,
    judge_option,
    open_store,
    print_json,
    print_rows,
    read_text,
    refuse_inside_run,
    say,
    store_option,
    yes_option,
)
from hardwon.cli.workflow_options import host_ports, input_option, ports_options
from hardwon.errors import FormatError, Invalid, Missing
from hardwon.host.json_values import as_text
from hardwon.progress import doing
from hardwon.workflows.canonical import loads
from hardwon.workflows.document import (
    Problem,
    Workflow,
    WorkflowInvalid,
    load_workflow,
    unmet_input,
)
from hardwon.workflows.drawing import draw
from hardwon.workflows.ports import Ports, WorkflowFailed

if TYPE_CHECKING:
    from hardwon.curation.trials import Standing

ESCALATED = 3


@click.group()
@store_option
def workflows() -> None:
    """See, check, run, demote and restore saved workflows."""


@workflows.command("list")
@json_option
@store_option
def list_(as_json: bool) -> None:
    """List the workflows, their status and the agent turns that they saved."""
    found = open_store().workflows()
    if as_json:
        print_json([_summary(each) for each in found])
    elif not found:
        say("No workflow is saved. An agent saves one with its workflow tool.", err=True)
    else:
        rows = [
            (each.name, each.status, str(_saved(each)), each.description or "") for each in found
        ]
        print_rows([("NAME", "STANDING", "TURNS SAVED", "DESCRIPTION"), *rows])


@workflows.command()
@click.argument("name", shell_complete=common.workflows)
@click.option("--document", is_flag=True, help="Print only the live revision's JSON.")
@json_option
@store_option
def show(name: str, document: bool, as_json: bool) -> None:
    """Show a workflow's steps, revisions and receipts."""
    standing = _standing(name)
    trial, workflow = standing.trial, standing.workflow
    if document:
        return print_json(_live(standing).document)
    if as_json:
        history = {"revisions": trial.revisions, "receipts": trial.uses}
        live = workflow and _facts(workflow) | {"document": workflow.document}
        when = [check.to_json() for check in trial.when]
        return print_json(_summary(standing) | history | {"when": when} | (live or {}))
    say(f"{standing.name}: {standing.status}", bold=True)
    served = sum(standing.served.values())
    say(f"Jobs served: {served}. Agent turns saved: {_saved(standing)}.")
    if tried := sum(standing.tried.values()):
        say(f"Tried by agents: {tried}.")
    say(f"Handed back: {standing.ended('escalated')}. Failed: {standing.ended('failed')}.")
    if workflow:
        say("\n".join(filter(None, [standing.description, *_needs(workflow)])))
        say(f"\n{draw(workflow)}")
    say("\nRevisions", bold=True)
    serving = {standing.canary: "still serving"}
    print_rows(
        (r.sha256[:12], serving.get(r.sha256, r.status), r.since[:10], f"by {r.run}")
        for r in trial.revisions
    )
    say("\nNewest receipts" if trial.uses else "\nNo receipts yet.", bold=True)
    print_rows((use.sha256[:12], use.outcome, use.at[:10], use.run) for use in trial.uses[-10:])


@workflows.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@input_option
@json_option
def check(file: str, input: Any, as_json: bool) -> None:
    """Print a file's errors, or its digest and steps. Nothing is run."""
    try:
        workflow = _from_file(file)
        if input is not None and (unmet := unmet_input(workflow, input)):
            raise WorkflowInvalid(Problem("/input", problem) for problem in unmet)
    except WorkflowInvalid as error:
        if as_json:
            print_json({"valid": False, "problems": error.problems})
        raise
    if as_json:
        print_json(
            {
                "valid": True,
                "problems": [],
                "name": workflow.name,
                **_facts(workflow),
                "unused": workflow.unused_fields(),
            }
        )
    else:
        say(
            "\n".join(
                [
                    workflow.digest,
                    *_needs(workflow),
                    *map(str, workflow.unused_fields()),
                    "",
                    draw(workflow),
                ]
            )
        )


@workflows.command()
@click.argument("source", metavar="FILE-or-NAME", shell_complete=common.workflows_or_files)
@input_option
@ports_options
@judge_option
@click.option("--again", is_flag=True, help="Start over instead of resuming an unfinished run.")
@json_option
@store_option
def run(source: str, input: Any, again: bool, as_json: bool, **port_options: Any) -> None:
    """Run a workflow and print its output.

    This does not count towards its trial. If it fails or is killed, the same command resumes it.
    Exits 3 if the workflow escalates.
    """
    from hardwon.host.lending import run_resuming  # Slow to import, and only `run` needs it.

    is_file = source == "-" or (os.path.exists(source) and not os.path.isdir(source))
    if not is_file and any(mark in source for mark in "/."):
        raise Missing("There is no such file. Give a workflow's file, or a saved one's name.")
    workflow = _from_file(source) if is_file else _live(_standing(source))
    ports = host_ports(**port_options)
    try:
        with doing("Running the workflow"):
            end = run_resuming(workflow, input or {}, ports, again=again)
    except WorkflowFailed as error:
        if as_json:
            print_json({"status": "failed", "code": error.code, "message": str(error)})
        say(f"{error} {_advice(error.code, workflow, ports)}".strip(), err=True)
        raise click.exceptions.Exit(1) from None
    if as_json:
        print_json({key: value for key, value in end._asdict().items() if key != "state"})
    elif not end.escalation:
        (say if sys.stdout.isatty() else click.echo)(as_text(end.output))
    if end.escalation:
        say(f"The workflow escalated at {end.escalation.label}: {end.escalation.summary}", err=True)
        raise click.exceptions.Exit(ESCALATED)


@workflows.command()
@click.argument("name", shell_complete=common.workflows)
@yes_option
@json_option
@store_option
def demote(name: str, yes: bool, as_json: bool) -> None:
    """Drop the live revision, and restore the last proven one."""
    refuse_inside_run()
    name = _standing(name).name
    confirm(f"Demote the live revision of {name}? Only a person can restore it.", yes)
    item = open_store().demote(name)
    print_json(item) if as_json else say(item.text or "")


@workflows.command()
@click.argument("name", shell_complete=common.workflows)
@json_option
@store_option
def restore(name: str, as_json: bool) -> None:
    """Put the last demoted revision back on trial."""
    refuse_inside_run()
    item = open_store().restore_workflow(_standing(name).name)
    print_json(item) if as_json else say(item.text or "")


def _standing(name: str) -> "Standing":
    for standing in open_store().workflows():
        if standing.name == name.lower():
            return standing
    raise Missing("No workflow has that name. Run 'hardwon workflows list' to see the names.")


def _live(standing: "Standing") -> Workflow:
    if standing.workflow is None:
        raise Missing(f"{standing.name} has no live revision. See 'hardwon workflows restore'.")
    return standing.workflow


def _from_file(path: str) -> Workflow:
    """Load a workflow from a document, or from a saved record of one."""
    try:
        raw = loads(text := read_text(path, is_path=True))
    except (Invalid, FormatError) as error:
        raise WorkflowInvalid([Problem("", str(error))]) from None
    if not (isinstance(raw, dict) and raw.keys() >= {"workflow", "digest"}):
        return load_workflow(text)
    if (workflow := load_workflow(raw["workflow"])).digest != raw["digest"]:
        raise WorkflowInvalid([Problem("/digest", "It is not that of the record's workflow.")])
    return workflow


def _saved(standing: "Standing") -> int:
    return standing.served.get("frozen", 0)


def _summary(standing: "Standing") -> dict[str, Any]:
    live = standing.trial.live
    return {
        "name": standing.name,
        "status": standing.status,
        "description": standing.description,
        "digest": live and live.sha256,
        "served": standing.served,
        "tried": standing.tried,
        "turns_saved": _saved(standing),
    }


def _facts(workflow: Workflow) -> dict[str, Any]:
    return {
        "digest": workflow.digest,
        "tools": sorted(workflow.tools),
        "judges": _named_judges(workflow),
        "executable": workflow.executable,
        "steps": draw(workflow),
    }


def _needs(workflow: Workflow) -> list[str]:
    needs = [f"Needs the tools: {', '.join(sorted(workflow.tools))}."] if workflow.tools else []
    if judges := _named_judges(workflow):
        needs.append(f"Needs --lend-judge for: {', '.join(judges)}.")
    return [*needs, "Runs code, so it needs --allow-code."] if workflow.executable else needs


def _named_judges(workflow: Workflow) -> list[str]:
    return sorted(filter(None, workflow.judges.values()))


def _advice(code: str, workflow: Workflow, ports: Ports) -> str:
    if code == "not_runnable":
        if workflow.executable and not ports.allow_code:
            return "Pass --allow-code, if you have read it."
        return "Lend what it needs with --tools, --workflow-model, --judge or --lend-judge."
    if code == "effect_outcome_unknown":
        return "--again starts it over."
    if code in ("input_invalid", "workflow_invalid"):
        return ""
    return "The same command keeps the results so far, and --again starts over."
