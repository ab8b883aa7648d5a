"""The commands for a store whose `main` is protected."""

import click

from hardwon.cli.common import (
    json_option,
    judge_option,
    open_store,
    print_json,
    refuse_inside_run,
    say,
    store_option,
)


@click.group(invoke_without_command=True)
@json_option
@store_option
@click.pass_context
def requests(ctx: click.Context, as_json: bool) -> None:
    """List your changes that wait in pull or merge requests."""
    if ctx.invoked_subcommand:
        return None
    found = [(store.role, each) for store in open_store().layers(None) for each in store.requests()]
    if as_json:
        return print_json([each._asdict() | {"store": role.name} for role, each in found])
    lines = (f"In the {r.name} store, {each}" if r.shared else str(each) for r, each in found)
    say("\n".join(lines) or "Nothing waits in a request.")


@requests.command()
@click.argument("branch")
@store_option
def show(branch: str) -> None:
    """Print a request's description, to open it by hand."""
    stores = open_store().layers(None)
    having = (each for each in stores if any(r.branch == branch for r in each.requests()))
    title, body = next(having, stores[0]).describe_request(branch)
    say(f"{title}\n\n{body}")


@requests.command()
@store_option
def require() -> None:
    """Send every change as a request, even from people who may push."""
    refuse_inside_run()
    open_store().require_requests()
    say("Once this is on the remote's main, everyone's changes go up as requests.")


@requests.command()
@click.argument("commit")
@click.option("--comment", type=int, metavar="NUMBER", help="Post the result on this request.")
@judge_option
@json_option
@store_option
def check(commit: str, comment: int | None, judge: str | None, as_json: bool) -> None:
    """Guard a request's commit, and find its clashes with main.

    For CI. It exits 1 if the guard refuses anything. Nothing of the request is checked out or run.
    """
    store = open_store()
    found = store.check_request(commit, judge)
    if as_json:
        print_json({"ok": found.ok, **vars(found)})
    else:
        say(found.markdown())
    if comment is not None:
        store.comment_on_request(comment, found)
    if not found.ok:
        click.get_current_context().exit(1)
