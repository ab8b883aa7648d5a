"""The `mistakes` command."""

import os
import re
import shutil
import textwrap
from itertools import takewhile
from typing import TYPE_CHECKING

import click

from hardwon.cli.common import (
    json_option,
    named_store,
    names_personal,
    open_store,
    print_json,
    say,
    store_option,
)
from hardwon.errors import Missing
from hardwon.guard.display import counted, fitted, one_line

if TYPE_CHECKING:
    from hardwon.api import Store
    from hardwon.reflection.history import MistakeReport
    from hardwon.reflection.mistakes import Mistake

_SHOWN = 10
_MAX_WIDTH = 110
_LONG_PATH = re.compile(r"(?<![^\s'\"`=(])[\w.@~-]*(?:/[\w.@-]+){2,}(?=(?:/[\w.@*-]+){2})")
_PLACE = re.compile(r"^\S+\.\w+(?::\d+){1,2}:? (?=\S+ )")


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(readable=False))
@click.option(
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"Show only the worst N. Default: {_SHOWN}, or all with --json.",
)
@json_option
@store_option
def mistakes(paths: tuple[str, ...], limit: int | None, as_json: bool) -> None:
    """Show what your agents keep getting wrong.

    Reads this project's conversations with every harness, or the transcripts in each
    PATH. It needs no key and no store, and sends nothing anywhere.
    """
    from hardwon.reflection.history import find_mistakes
    from hardwon.store.off_switch import require_on

    require_on()
    store = _store_if_made()
    report = store.mistakes(paths) if store else find_mistakes(paths)
    if as_json:
        print_json(report.mistakes[:limit])
    elif report.mistakes:
        _print_mistakes(report, limit or _SHOWN)
    else:
        say(textwrap.fill(_why_none(report, bool(paths)), _width()))
    _print_skipped(report)


def _store_if_made() -> "Store | None":
    from hardwon.api import Store
    from hardwon.store.locate import data_folder, default_store

    if named_store() or names_personal():
        return open_store()
    # Even to look for a project's store leaves a mark in the project.
    if not (os.environ.get("HARDWON_STORE") or data_folder().exists()):
        return None
    try:
        return Store.open(default_store())
    except Missing:
        return None


def _why_none(report: "MistakeReport", has_paths: bool) -> str:
    if report.conversations:
        return (
            f"No mistake was repeated. In {counted(report.conversations, 'conversation')} there "
            f"{'was' if report.failures == 1 else 'were'} {counted(report.failures, 'failure')}. "
            "A mistake shows here once it has come up in two conversations."
        )
    if has_paths:
        return "Found no transcript of a harness there. Most are .jsonl files."
    return (
        "Found no conversation of any harness about this project. Run this in a "
        "folder where you have used one of them, or name a folder of transcripts: "
        "hardwon mistakes ~/.claude/projects"
    )


def _print_mistakes(report: "MistakeReport", limit: int) -> None:
    found = report.mistakes
    say(
        f"Your agents repeated {counted(len(found), 'mistake')} in "
        f"{counted(report.conversations, 'conversation')}.",
        bold=True,
    )
    for rank, mistake in enumerate(found[:limit], 1):
        say()
        _print_mistake(rank, mistake)
    say()
    if len(found) > limit:
        say(f"To see {len(found) - limit} more, add --limit {len(found)}.")
    if any(mistake.note is None for mistake in found[:limit]):
        say('To teach every later conversation, run: hardwon add "what to do instead"')


def _print_mistake(rank: int, mistake: "Mistake") -> None:
    _print_field(f"{rank:>2}. ", _PLACE.sub("", mistake.error), keeps_end=True, bold=True)
    cost = (
        counted(mistake.conversations, "conversation"),
        counted(mistake.calls, "call"),
        _duration(mistake.seconds),
    )
    say(f"    {' · '.join(cost)}{'' if mistake.note else ' · no note'}", fg="yellow")
    command, fix = _from_difference(_short(mistake.command), _short(mistake.fix or ""))
    _print_field("    failed  ", command, fg="red")
    if fix:
        _print_field("    worked  ", fix, fg="green")
    if mistake.note:
        _print_field("    note    ", mistake.note, fg="cyan")
    if mistake.recurrence:
        _print_field("    seen in ", mistake.recurrence.summary, fg="cyan")


def _print_field(label: str, text: str, *, keeps_end: bool = False, **style: object) -> None:
    """Print a label and at most two lines of text beside it. Errors often end with their cause."""
    room = _width() - len(label)
    first, *rest = textwrap.wrap(_short(text), room, break_on_hyphens=False) or [""]
    say(label + fitted(first, room), err=False, **style)
    more = " ".join(rest)
    if keeps_end and len(more) > room:
        more = "… " + more[2 - room :].split(" ", 1)[-1]
    if more:
        say(" " * len(label) + fitted(more, room), err=False, **style)


def _short(text: str) -> str:
    return _LONG_PATH.sub("…", one_line(text))


def _from_difference(command: str, fix: str) -> tuple[str, str]:
    """Leave out the middle of a long start that two commands share, so that the change shows."""
    words, fixed = command.split(" "), fix.split(" ")
    shared = sum(takewhile(bool, map(str.__eq__, words, fixed)))
    if shared < 6 or len(" ".join(words[:shared])) < _width():
        return command, fix
    start = [*words[:3], "…"]
    return " ".join(start + words[shared - 2 :]), " ".join(start + fixed[shared - 2 :])


def _duration(seconds: int) -> str:
    if seconds < 90:
        return f"{seconds} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def _width() -> int:
    return max(40, min(shutil.get_terminal_size().columns, _MAX_WIDTH))


def _print_skipped(report: "MistakeReport") -> None:
    for reason in dict.fromkeys(reason for _, reason in report.skipped):
        first, *others = (path.name for path, why in report.skipped if why == reason)
        more = f" and {counted(len(others), 'other file')}" if others else ""
        say(textwrap.fill(one_line(f"Skipped {first}{more}: {reason}"), _width()), err=True)
    if report.unknown_lines:
        say(f"Skipped {counted(report.unknown_lines, 'line')} of an unknown kind.", err=True)
