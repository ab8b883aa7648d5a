"""The options with which a command gives a workflow its input, tools, model and judge.

`seed` imports this module, so the workflow engine is imported only where it is used.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.common import Decorated, files, read_text
from hardwon.errors import HardwonError, HarnessError, warn

if TYPE_CHECKING:
    from hardwon.harnesses.route import Route
    from hardwon.workflows.ports import Ports


def _read_input(ctx: click.Context, _: click.Parameter, given: str | None) -> Any:
    if given is None:
        return None
    from hardwon.workflows.state import plain_input

    try:
        input = json.loads(read_text(given.removeprefix("@"), is_path=given.startswith("@")))
        input = plain_input(input)
    except (HardwonError, OSError) as error:
        raise click.BadParameter(str(error)) from None
    except (ValueError, RecursionError):
        input = None
    if not isinstance(input, dict):
        raise click.BadParameter("Give a JSON object, @FILE, or - for stdin.")
    return input


input_option = click.option(
    "--input", metavar="JSON", callback=_read_input, help="The job's data: JSON, @FILE or -."
)


lend_judge_option = click.option(
    "--lend-judge",
    metavar="[PROVIDER/MODEL=]JUDGE",
    multiple=True,
    help="Another judge, for workflow steps that name a provider and model.",
)


def ports_options(command: Decorated) -> Decorated:
    """Add the options whose values `host_ports` takes."""
    for option in (
        lend_judge_option,
        click.option("--allow-code", is_flag=True, help="Let workflows run JavaScript and shells."),
        click.option(
            "--workflow-model",
            metavar="MODEL",
            help="The model for workflows: a harness, claude:NAME, anthropic:NAME…",
        ),
        click.option(
            "--tools",
            metavar="TOOLS",
            shell_complete=files,
            multiple=True,
            help="Tools for workflows: py:module, py:module:name or an MCP config file.",
        ),
    ):
        command = option(command)
    return command


def host_ports(
    tools: Sequence[str],
    workflow_model: str | None,
    allow_code: bool,
    judge: str | None,
    route: "Route | None" = None,
    lend_judge: Sequence[str] = (),
) -> "Ports":
    """Open a workflow's tools, model and judge for this command. The default is the harness."""
    from hardwon.host.lending import lent_judges, open_tools, resolve_model
    from hardwon.judges.resolve import resolve_judge
    from hardwon.workflows.ports import Ports

    harness = route.harness if route else None
    try:
        decider = resolve_judge(judge or harness, route=route)
    except HardwonError as error:
        decider = None
        if harness is None:  # In `hardwon run`, curation reports it.
            warn(f"Workflows get no judge. {error}")
    try:
        port = resolve_model(workflow_model or harness, route)
    except HarnessError:
        if workflow_model:
            raise
        port = None  # A workflow that needs no model can still run.
    return Ports(
        model=port,
        judge=decider,
        tools=click.get_current_context().with_resource(open_tools(tools)),
        allow_code=allow_code,
        workspace=Path.cwd(),
        judges=lent_judges(lend_judge),
    )
