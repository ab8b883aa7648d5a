"""The `hardwon` command group: its help, its error messages and its progress line.

A command's module is imported only when that command runs, which keeps start-up short.
"""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import click

from hardwon import __version__
from hardwon.cli.common import current_run, store_option
from hardwon.errors import HardwonError, Invalid, Refused
from hardwon.guard.display import RefusedToPerson, printable
from hardwon.progress import Work, watcher

# `--help` describes these commands, and only names the others.
EVERYDAY = ("mistakes", "install", "run", "list", "add", "review", "undo", "doctor")

# Every command and its module, grouped as in `--help-all`. The function has the command's name,
# with a trailing underscore where Python already uses that name.
GROUPS = {
    "Set up": {
        "mistakes": "mistakes",
        "demo": "demo",
        "install": "setup",
        "uninstall": "setup",
        "off": "switch",
        "on": "switch",
        "init": "setup",
        "doctor": "setup",
    },
    "Run agents": {"run": "run", "workflows": "workflows", "serve": "servers"},
    "Read notes": {
        "list": "read",
        "show": "read",
        "search": "read",
        "log": "read",
        "blame": "read",
        "stats": "read",
        "ui": "servers",
    },
    "Change notes": {
        "add": "change",
        "reflect": "reflect",
        "edit": "change",
        "pin": "change",
        "unpin": "change",
        "stop": "change",
        "review": "curate",
        "tidy": "tidy",
        "retire": "change",
        "restore": "change",
        "undo": "change",
        "allow": "change",
        "purge": "change",
    },
    "Share notes": {
        "sync": "setup",
        "requests": "requests",
        "stores": "stores",
        "move": "stores",
        "import": "exchange",
        "export": "exchange",
        "audit": "exchange",
    },
    "Script a run": {
        "seed": "steps",
        "learn": "steps",
        "recall": "steps",
        "propose": "steps",
        "curate": "curate",
        "outcome": "steps",
        "mcp": "run",
    },
}
_MODULES = {name: module for group in GROUPS.values() for name, module in group.items()}

_SHOW_AFTER_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"hardwon.cli.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_", None) or getattr(module, cmd_name)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _MODULES and not args[0].startswith("-") and not ctx.resilient_parsing:
            from difflib import get_close_matches  # Only a typo needs it.

            near = "".join(f" Did you mean '{n}'?" for n in get_close_matches(args[0], _MODULES, 1))
            ctx.fail(f"No such command {args[0]!r}.{near}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        show_all = ctx.meta.get("hardwon.help_all")
        for title, names in (GROUPS if show_all else {"Everyday commands": EVERYDAY}).items():
            commands = {name: self.get_command(ctx, name) for name in names}
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{n:<9}", c.get_short_help_str(80)) for n, c in commands.items() if c]
                )
        if not show_all:
            with formatter.section("More commands, which 'hardwon --help-all' describes"):
                formatter.write_text(", ".join(name for name in _MODULES if name not in EVERYDAY))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with status_line():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (HardwonError, OSError) as error:
            click.echo(printable(_message(ctx, error)), err=True)
            ctx.exit(2 if isinstance(error, Invalid) else 1)


def _message(ctx: click.Context, error: Exception) -> str:
    """Return the error's text. A refusal also tells a person, but no agent, how to overrule it."""
    agent_command = ctx.invoked_subcommand in ("learn", "mcp")
    if type(error) is Refused and not agent_command and not current_run():
        return str(RefusedToPerson(error.refusals))
    return str(error)


def _help_all(ctx: click.Context, _: click.Parameter, given: bool) -> None:
    if given and not ctx.resilient_parsing:
        ctx.meta["hardwon.help_all"] = True
        click.echo(ctx.get_help())
        ctx.exit()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="hardwon")
@store_option
@click.option(
    "--help-all",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_help_all,
    help="Describe every command and exit.",
)
def cli() -> None:
    """Keep what your agents learn, as checked Markdown notes in git.

    To see it work, run 'hardwon demo'. To start, run 'hardwon install claude'.
    """


class _ProgressLine:
    """One terminal line that shows how far slow work has got, and is erased when it ends."""

    def __init__(self) -> None:
        self._open: list[Work] = []
        self._shown = ""
        self._lock = threading.Lock()

    @contextmanager
    def watch(self, work: Work) -> Iterator[None]:
        self._open.append(work)
        try:
            yield
        finally:
            with self._lock:
                self._open = [each for each in self._open if each is not work]
                if not self._open:
                    self._draw("")

    def close(self) -> None:
        """Erase the line, even if a traceback keeps an unfinished loop alive."""
        with self._lock:
            self._open.clear()
            self._draw("")

    def redraw_until(self, ended: threading.Event) -> None:
        if ended.wait(_SHOW_AFTER_SECONDS):
            return
        import logging  # A quick command never gets here.

        logger = logging.getLogger("hardwon")
        logger.addFilter(self._erase_before_warning)
        while not ended.wait(_REDRAW_SECONDS):
            with self._lock:
                self._draw(self._text())
        logger.removeFilter(self._erase_before_warning)

    def _erase_before_warning(self, warning: object) -> bool:
        with self._lock:
            self._draw("")
        return True

    def _text(self) -> str:
        """Describe the innermost slow task, preferring one that has a count."""
        for work in sorted(self._open, key=lambda work: (not work.total, -work.started)):
            if (seconds := time.monotonic() - work.started) >= _SHOW_AFTER_SECONDS:
                count = f": {work.done:,} of {work.total:,}" if work.total else ""
                return f"{work.label}{count} ({seconds:.0f} s)"
        return ""

    def _draw(self, text: str) -> None:
        # Spaces and a carriage return work on any terminal.
        if text != self._shown:
            print(text.ljust(len(self._shown)), end="\r", file=sys.stderr, flush=True)
        self._shown = text


@contextmanager
def status_line() -> Iterator[None]:
    """Show the progress line during the block, if stderr is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    line, ended = _ProgressLine(), threading.Event()
    token = watcher.set(line.watch)
    threading.Thread(target=line.redraw_until, args=[ended], daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        line.close()
        watcher.reset(token)
