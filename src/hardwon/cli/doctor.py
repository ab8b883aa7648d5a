"""`hardwon doctor`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hardwon.cli.common import (
    json_option,
    open_store,
    print_json,
    print_rows,
    say,
    store_option,
)
from hardwon.cli.completion import judges

if TYPE_CHECKING:
    from hardwon.judges.questions import Judge
    from hardwon.judges.scoring import Score

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command()
# Not from HARDWON_JUDGE: scoring costs model calls, so this very call must ask for it.
@click.option(
    "--judge",
    "spec",
    metavar="JUDGE",
    shell_complete=judges,
    help="Also score this judge on labelled notes.",
)
@json_option
@store_option
@click.pass_context
def doctor(ctx: click.Context, spec: str | None, as_json: bool) -> None:
    """Check the store, remote, harnesses, hooks and judge.

    Each finding says how to mend it. Exits 1 if one of them stops learning.
    """
    from hardwon.guard.display import one_line
    from hardwon.integrations.doctor import examine
    from hardwon.judges.resolve import resolve_judge
    from hardwon.store.locate import data_folder

    if (judge := resolve_judge(spec)) is None and spec:
        raise click.UsageError("With the judge 'none' a person decides, so there is no score.")
    checks = []
    for check in examine(data_folder(), Path.cwd(), open_store, lambda step: say(step, err=True)):
        checks.append(check)
        if not as_json:
            line = f"{check.status:<5}{check.area:<9}{one_line(check.message)}"
            say(line, fg=_COLOURS[check.status])
    score = _score(judge, as_json) if judge else None
    silent = score is not None and score.failed_calls == score.calls > 0
    ok = not silent and all(check.status != "fail" for check in checks)
    if as_json:
        print_json({"ok": ok, "checks": checks, "score": score})
    ctx.exit(0 if ok else 1)


def _score(judge: "Judge", as_json: bool) -> "Score":
    from hardwon.judges.scoring import score_judge

    def progress(done: int, total: int) -> None:
        if sys.stderr.isatty():
            click.echo(f"\rJudged {done} of {total} cases.", nl=done == total, err=True)

    score = score_judge(judge, progress=progress)
    if not as_json:
        say(f"\n{score.judge} on the model-labelled set, in {score.seconds:.1f} s:")
        print_rows(score.summary())
        for error in score.errors:
            say(error, err=True)
        if score.bad_accepted:
            say("It lets bad notes through. Choose a stronger judge, or 'none'.", err=True)
    return score
