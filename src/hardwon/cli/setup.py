"""The commands that set hardwon up and look after it: install, uninstall, init, sync and doctor."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hardwon.cli.common import (
    confirm,
    json_option,
    judge_option,
    judges,
    named_store,
    names_personal,
    open_store,
    print_json,
    print_rows,
    ready_search,
    refuse_inside_run,
    say,
    store_option,
    yes_option,
)
from hardwon.cli.join import JOINING, make_store, new_in_pointer, show_preview, sync_with_consent
from hardwon.errors import FormatError
from hardwon.guard.display import one_line
from hardwon.harnesses.registry import NAMES
from hardwon.progress import doing
from hardwon.store.locate import POINTER, data_folder, default_store
from hardwon.store.pointer import read_pointer, require_no_login, write_pointer
from hardwon.store.requests import is_protected

if TYPE_CHECKING:
    from hardwon.judges.questions import Judge
    from hardwon.judges.scoring import Score

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}
_HARNESS = click.Choice(NAMES, case_sensitive=False)
_user_option = click.option("--user", is_flag=True, help="For all your projects, not this one.")
_dry_option = click.option("--dry-run", is_flag=True, help="Only show what would change.")


@click.command()
@click.argument("harness", type=_HARNESS)
@_user_option
@judge_option
@click.option(
    "--daily-calls", type=click.IntRange(0), help="The most model calls a day. Default: 50."
)
@click.option(
    "--import/--no-import", "bring", default=None, help="Bring in Claude Code's own memory."
)
@click.option(
    "--reflect/--no-reflect",
    default=None,
    help="Learn from conversations, by sending scrubbed excerpts to their own provider.",
)
@click.option("--join/--no-join", default=None, help=f"Join the team's notes that {POINTER} names.")
@_dry_option
@yes_option
@json_option
@store_option
def install(**options: Any) -> None:
    """Make a harness learn in every conversation.

    It shows what it changes, and asks first. Run it again to change the judge, which by default
    is the harness itself. --yes alone never sends past conversations, and joins no team.
    """
    from hardwon.cli.install_steps import switch_on  # `--help` must not load the installer.

    switch_on(**options)


@click.command()
@click.argument("harness", type=_HARNESS, required=False)
@_user_option
@click.option(
    "--export/--no-export", default=None, help="Hand the notes back to Claude Code's own memory."
)
@_dry_option
@yes_option
@json_option
def uninstall(**options: Any) -> None:
    """Restore the settings that install changed. The notes stay.

    With no HARNESS, it does so for each one that is installed.
    """
    from hardwon.cli.install_steps import switch_off

    switch_off(**options)


@click.command()
@click.argument("folder", required=False, type=click.Path(file_okay=False))
@click.option("--remote", metavar="URL", help="A git repository to share the notes through.")
@click.option("--proposals", metavar="URL", help="A second repository, for workers' proposals.")
@click.option("--pointer", is_flag=True, help=f"Write {POINTER}, so colleagues can join.")
@yes_option
@json_option
@store_option
def init(
    folder: str | None,
    remote: str | None,
    proposals: str | None,
    pointer: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Create this project's store, or one in FOLDER.

    The store is a git repository of its own, outside the project. If the project has a
    .hardwon.toml, this joins the team's notes.
    """
    refuse_inside_run()
    if names_personal():
        raise click.UsageError("Your personal store is created automatically, and has no remote.")
    if pointer and not remote:
        raise click.UsageError("--pointer goes with --remote.")
    named = folder or named_store()
    joins = not (remote or named)
    if joins:
        remote = read_pointer()
        if (new := new_in_pointer()).is_open:
            new.show()
            confirm(f"{JOINING} Join?", yes)
    elif pointer and remote:
        require_no_login(remote)
    store = make_store(named or default_store(), remote, proposals, joins=joins, yes=yes)
    if remote and pointer:
        say(f"Commit {write_pointer(remote)}. Colleagues then join with 'hardwon init'.", err=True)
    elif remote and not named:
        _warn_if_pointer_differs(remote)
    if as_json:
        print_json({"store": store.path})
    else:
        say(f"The store is at {store.path}.")
    if folder:
        say("To use it, pass --store or set HARDWON_STORE.", err=True)
    ready_search(store)


@click.command()
@click.option("--preview", "only_preview", is_flag=True, help="Only show what would be pushed.")
@judge_option
@yes_option
@json_option
@store_option
def sync(only_preview: bool, judge: str | None, yes: bool, as_json: bool) -> None:
    """Merge with the remote, note by note, and push.

    A judge also finds notes that both sides learned in different words.
    """
    refuse_inside_run()
    store = open_store()
    if only_preview:
        return print_json(store.preview()) if as_json else show_preview(store.preview(), err=False)
    with doing("Refreshing the shared stores"):
        faults = store.refresh_shared(ask_host=True)
    for name, error in faults.items():
        say(f"The {name} store is not in step with its remote. {error}", err=True)
    for layer in store.layers(None)[1:]:
        for request in layer.requests():
            say(f"In the {layer.role.name} store, {request}", err=True)
    if store.repo.remote is None and (shared := store.layers(None)[1:]):
        if as_json:
            return print_json({"sha": store.repo.head(), "held": store.held_count()})
        return say(f"Shared stores in step: {len(shared) - len(faults)} of {len(shared)}.")
    sha = sync_with_consent(store, judge, yes)
    if as_json:
        return print_json({"sha": sha, "held": store.held_count()})
    if is_protected(store.repo):
        say("\n".join(["The store has all that is on the remote.", *map(str, store.requests())]))
    else:
        say(f"The store and its remote are at {sha[:12]}.")
    if held := store.held_count():
        say(f"Waiting for 'hardwon review': {held}.", err=True)
    if stops := store.unconfirmed_stops():
        say(
            f"Stop notes that wait for you to confirm them: {len(stops)}. See 'hardwon stop'.",
            err=True,
        )


def _warn_if_pointer_differs(remote: str) -> None:
    with suppress(FormatError):
        if read_pointer() in (None, remote):
            return
    say(f"Colleagues join another remote through {POINTER}. --pointer changes that.", err=True)


@click.command()
# HARDWON_JUDGE is ignored: scoring costs model calls, so it must be asked for explicitly.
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

    Each finding says how to fix it. Exits 1 if one of them stops learning.
    """
    # Imported here, so that `init` and `sync` do not load the harnesses and the judges.
    from hardwon.integrations.diagnosis import examine
    from hardwon.judges.resolve import resolve_judge

    if (judge := resolve_judge(spec)) is None and spec:
        raise click.UsageError("With the judge 'none' a person decides, so there is no score.")
    checks = []
    for check in examine(data_folder(), Path.cwd(), open_store, lambda step: say(step, err=True)):
        checks.append(check)
        if not as_json:
            line = f"{check.status:<5}{check.area:<9}{one_line(check.message)}"
            say(line, fg=_COLOURS[check.status])
    score = _score(judge, as_json) if judge else None
    never_answered = score is not None and score.failed_calls == score.calls > 0
    ok = not never_answered and all(check.status != "fail" for check in checks)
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
