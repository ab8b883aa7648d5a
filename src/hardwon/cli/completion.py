"""Names of notes, runs, workflows, harnesses and judges, and what the shell offers for them."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.common import Decorated, current_run, open_store
from hardwon.errors import HardwonError

if TYPE_CHECKING:
    from hardwon.api import Store

Completer = Callable[[click.Context, click.Parameter, str], list[Any]]

_NEWEST_RUNS = 200


def _matching(names: Iterable[str], typed: str) -> list[str]:
    # The shell puts a name on the command line as it is, with no quotes.
    return [name for name in names if name.startswith(typed) and re.fullmatch(r"\w[\w.-]*", name)]


def _from_store(names: Callable[["Store"], Iterable[str]]) -> Completer:
    def complete(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
        with ctx.scope(cleanup=False), suppress(HardwonError, OSError):
            return _matching(names(open_store(semantic=False)), typed)
        return []

    return complete


def notes(*, active: bool | None = None) -> Completer:
    """All notes, or those that are or are not active."""
    return _from_store(
        lambda store: (n.slug for n in store.notes(None) if active in (None, n.status == "active"))
    )


# A slug has a note's first words, and an agent may not read what is held.
held = _from_store(lambda store: () if current_run() else (entry.slug for entry in store.held()))
runs = _from_store(
    lambda store: [*store.pending(), *(past.run for past in store.runs(limit=_NEWEST_RUNS).items)]
)
workflows = _from_store(lambda store: store.repo.view().files.trials())


def files(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
    return click.Path().shell_complete(ctx, parameter, typed)


def workflows_or_files(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
    return (typed and workflows(ctx, parameter, typed)) or files(ctx, parameter, typed)


def harnesses(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    from hardwon.harnesses.registry import NAMES

    return _matching(NAMES, typed)


def judges(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    return harnesses(ctx, parameter, typed) + _matching(("jev", "none"), typed)


judge_option = click.option(
    "--judge",
    metavar="JUDGE",
    shell_complete=judges,
    envvar="HARDWON_JUDGE",
    help="claude, codex, pi, jev, a model such as anthropic:NAME, py:module:function, or none.",
)


def note_argument(
    *, active: bool | None = None, **options: Any
) -> Callable[[Decorated], Decorated]:
    return click.argument("note", shell_complete=notes(active=active), **options)
