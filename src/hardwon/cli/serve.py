"""`hardwon serve`: the agent server."""

import os
import signal
import sys
import threading
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.common import named_secrets, refuse_inside_run, say, secret_option
from hardwon.cli.completion import judge_option
from hardwon.errors import MissingExtra
from hardwon.server.environment import SERVER_ONLY
from hardwon.server.settings import Settings
from hardwon.store.remote import checked_url

if TYPE_CHECKING:
    from collections.abc import Callable


def _setting(flag: str, name: str, type: Any, help: str) -> "Callable[[Any], Any]":
    """An option with the default that `Settings` has, and a variable named after it."""
    variable = f"HARDWON_SERVE_{flag[2:].upper().replace('-', '_')}"
    default = getattr(Settings, name)
    return click.option(
        flag, name, type=type, default=default, show_default=True, envvar=variable, help=help
    )


_SECONDS = click.FloatRange(0, 10**7, min_open=True)


@click.command()
@click.option(
    "--data",
    required=True,
    envvar="HARDWON_SERVE_DATA",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the database, the agents' stores and the runs.",
)
@_setting("--host", "host", str, "The address to listen on.")
@_setting("--port", "port", click.IntRange(0, 65535), "0 takes a free one.")
@click.option(
    "--allow-host", "allowed_hosts", metavar="NAME", multiple=True, help="A name that clients use."
)
@click.option(
    "--learning",
    type=click.Choice(["on", "off"], case_sensitive=False),
    default="on",
    show_default=True,
    envvar=["HARDWON_SERVE_LEARNING", "AGENTRUN_SERVE_LEARNING"],
    help="With off, no run is seeded and nothing is curated.",
)
@judge_option
@_setting("--database", "database", str, "A postgresql:// URL, for many machines.")
@_setting("--remote", "remote", str, "Each agent's git remote: a URL or path with {agent} in it.")
@_setting(
    "--sandbox",
    "sandbox",
    click.Choice(["auto", "bubblewrap", "harness", "off"]),
    "What confines a run. auto is bubblewrap where it works, else the harness's own limits.",
)
@click.option(
    "--pass-env",
    metavar="[AGENT:]NAME",
    multiple=True,
    help="A variable for the runs of every agent, or of one.",
)
@secret_option
@click.option(
    "--tools",
    "tool_specs",
    metavar="SPEC",
    multiple=True,
    help="Tools for workflows: py:module, py:module:name, or an MCP config file.",
)
@click.option("--allow-code", is_flag=True, help="Let workflows run code.")
@_setting("--max-runs", "max_runs", click.IntRange(1), "Runs at once, on each node.")
@_setting("--max-queued", "max_queued", click.IntRange(1), "Runs that may wait.")
@_setting("--timeout", "run_seconds", _SECONDS, "Seconds that a run may take.")
@_setting("--grace", "grace_seconds", click.FloatRange(0, 10**7), "Seconds for runs at shutdown.")
@_setting("--lease", "lease_seconds", _SECONDS, "Seconds until a silent node is taken for dead.")
def serve(
    learning: str, secret_names: tuple[str, ...], tool_specs: tuple[str, ...], **options: Any
) -> None:
    """Serve agents that learn, over HTTP.

    The token is HARDWON_TOKEN, or else the one that the first start writes to DATA/.token.
    """
    refuse_inside_run()
    options["remote"] = options["remote"] and checked_url(options["remote"])
    settings = Settings(
        learning=learning == "on",
        token=(os.environ.get("HARDWON_TOKEN") or os.environ.get("AGENTRUN_TOKEN") or "").strip(),
        secrets=named_secrets(secret_names),
        **options,
    )
    for name in SERVER_ONLY:  # Not even git or a judge inherits them.
        os.environ.pop(name, None)
    from hardwon.jobs.ports import open_tools

    with open_tools(tool_specs) as tools:
        _serve(replace(settings, tools=tools))
    if any(not thread.daemon for thread in threading.enumerate()[1:]):
        # Python would wait for a judge that is still thinking. Its job is safe in the queue.
        _leave_soon()


def _serve(settings: Settings) -> None:
    try:
        from hardwon.server.pages.served import served_app
    except ModuleNotFoundError as error:
        raise MissingExtra("The server", "server") from error
    from hardwon.server.listener import Listener
    from hardwon.server.service import Service
    from hardwon.server.telemetry import log, log_as_json

    service = Service(settings)
    log_as_json(service.secrets.masked)
    listener = Listener(served_app(service), settings.host, settings.port, service.begin_closing)
    with service:
        token = "HARDWON_TOKEN" if settings.token else service.settings.data / ".token"
        say(f"Listening on {listener.url} with the token in {token}")
        sys.stdout.flush()
        log("started", url=listener.url, learning=settings.learning, sandbox=service.sandbox)
        listener.listen()
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C does not wait for the runs.
    log("stopped")


def _leave_soon() -> None:
    timer = threading.Timer(2, os._exit, [0])
    timer.daemon = True
    timer.start()
