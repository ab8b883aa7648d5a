"""The `tidy` command."""

import difflib
from collections.abc import Sequence
from pathlib import Path

import click

from hardwon.api import Store
from hardwon.cli import common, curate
from hardwon.cli.common import confirm, json_option, print_json, say, store_option, yes_option
from hardwon.curation.tidy.apply import Tidied
from hardwon.curation.tidy.suggestions import Suggestion
from hardwon.guard.display import counted
from hardwon.judges.resolve import resolve_judge
from hardwon.notes.lines import clipped
from hardwon.notes.note import full_text

_CHOICES_LISTED = 30
_SHOWN = 600


@click.command()
@click.argument("ids", nargs=-1)
@click.option("--accept", is_flag=True, help="Make the changes with these IDS.")
@click.option("--all", "everything", is_flag=True, help="Make every change that needs no choice.")
@click.option("--dismiss", is_flag=True, help="Never suggest these IDS again.")
@click.option("--list", "only_list", is_flag=True, help="Only show the suggestions.")
@click.option(
    "--judge",
    metavar="JUDGE",
    shell_complete=common.judges,
    help="First have this judge compare notes, and merge those that overlap.",
)
@click.option(
    "--max-pairs",
    type=click.IntRange(min=1),
    default=300,
    show_default=True,
    metavar="N",
    help="With --judge: how many pairs of notes to send.",
)
@click.option("--dry-run", is_flag=True, help="Show each text that a judge would get, and stop.")
@click.option(
    "--project",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Where to look for the files that notes name. Default: the current project.",
)
@common.secret_option
@yes_option
@json_option
@store_option
def tidy(
    ids: Sequence[str],
    accept: bool,
    everything: bool,
    dismiss: bool,
    only_list: bool,
    judge: str | None,
    max_pairs: int,
    dry_run: bool,
    project: Path | None,
    secret_names: Sequence[str],
    yes: bool,
    as_json: bool,
) -> None:
    """Suggest merges, fixes and removals of notes.

    It finds notes that overlap, contradict each other, name files that are gone or are never used.
    At a terminal it asks about each. What you accept is one commit, which 'hardwon undo' takes
    back. No model is called without --judge.
    """
    if (accept or everything) + dismiss + only_list + dry_run > 1:
        raise click.UsageError("Give only one of --accept, --dismiss, --list and --dry-run.")
    if bool(ids) != ((accept or dismiss) and not everything):
        raise click.UsageError("Give IDS with --accept or --dismiss, or pass --all alone.")
    if judge and (ids or everything):
        raise click.UsageError("Read what the judge finds first, and accept it in a second step.")
    common.refuse_inside_run()
    store = common.open_store(secret_names=secret_names)
    folder = project or curate.current_project(store)
    if dry_run:
        return _print_texts(store, max_pairs, as_json)
    if judge:
        _compare(store, judge, max_pairs, yes)
    accepted, dismissed = (ids, ()) if accept else ((), ids)
    if not ids:
        found = store.tidy(folder)
        if everything:
            accepted = _accept_all(found, yes, as_json)
        elif as_json:
            return print_json(found)
        elif only_list or not found or not curate.can_ask():
            return _print_all(found, has_judged=bool(judge))
        else:
            accepted, dismissed = _ask(found)
    done = store.apply_tidy(accepted, dismiss=dismissed, project=folder)
    _report(store, done, as_json)


def _print_texts(store: Store, limit: int, as_json: bool) -> None:
    plan = store.plan_comparison(limit)
    if as_json:
        return print_json({"pairs": len(plan.pairs), "calls": plan.calls, "texts": plan.texts})
    for text in plan.texts:
        say(f"{curate.quoted(text)}\n")
    say(f"A judge would get these texts, as {counted(len(plan.pairs), 'pair')}. Nothing was sent.")


def _compare(store: Store, name: str, limit: int, yes: bool) -> None:
    if (judge := resolve_judge(name)) is None:
        return None
    if not (plan := store.plan_comparison(limit)).pairs:
        return say("A judge has seen every likely pair, so nothing is sent.", err=True)
    size = sum(len(text.encode()) for text in plan.texts) // 1000 + 1
    say(
        f"This sends {counted(len(plan.pairs), 'pair')} of notes ({size:,} KB of text) to "
        f"{judge.name}. A general model needs at most {plan.calls} calls. "
        "--dry-run shows each text.",
        err=True,
    )
    confirm("Send them?", yes)
    store.compare(plan, judge)
    if plan.more:
        say("More pairs wait. Run this again, or raise --max-pairs.", err=True)


def _accept_all(found: Sequence[Suggestion], yes: bool, as_json: bool) -> list[str]:
    definite = [each for each in found if each.action != "choose"]
    for each in () if as_json and yes else definite:
        _print(each, err=as_json)
    if definite:
        confirm(f"Make {counted(len(definite), 'change')}?", yes)
    if waiting := len(found) - len(definite):
        say(f"Left for you to choose on: {waiting:,}. See 'hardwon tidy'.", err=True)
    return [each.id for each in definite]


def _ask(found: Sequence[Suggestion]) -> tuple[list[str], list[str]]:
    accepted, dismissed = [], []
    for each in found:
        _print(each, numbered=True)
        ids = {str(n): choice.id for n, choice in enumerate(each.choices, 1)}
        keys = [*ids] if each.action == "choose" else ["accept"]
        if (key := curate.choose([*keys, "dismiss", "skip", "quit"])) == "q":
            break
        if key == "d":
            dismissed.append(each.id)
        elif key != "s":
            accepted.append(ids.get(key, each.id))
    return accepted, dismissed


def _print_all(found: Sequence[Suggestion], *, has_judged: bool) -> None:
    listed = sum(each.action != "choose" for each in found) + _CHOICES_LISTED
    for each in found[:listed]:
        _print(each)
    if len(found) > listed:
        say(f"{len(found) - listed:,} more to choose on, which --json lists.", dim=True)
    how = "Nothing has changed. Use 'hardwon tidy --accept ID...', --all, or --dismiss ID."
    say(how if found else "Nothing to tidy.")
    if not has_judged:
        say("With --judge, it also finds what overlaps or clashes in other words.", dim=True)


def _print(each: Suggestion, *, err: bool = False, numbered: bool = False) -> None:
    say(f"{each.id}  {each.action}: {each.why}", bold=True, err=err)
    first = each.notes[0]
    for note in each.notes:
        fate = {"choose": "note", "retire": "drop"}.get(each.action)
        mark = " (pinned)" if note.pinned else " (stop)" if note.stop else ""
        say(f"  {fate or ('keep' if note is first else 'drop')} {note.slug}{mark}", err=err)
        if each.action != "fix":
            say(curate.quoted(clipped(full_text(note), _SHOWN)), err=err)
    if each.action == "fix":
        for line in difflib.ndiff(first.text.splitlines(), (each.text or first.text).splitlines()):
            if line[0] in "+-":
                say(f"  {line}", err=err, fg="green" if line[0] == "+" else "red")
    elif each.text:
        say(f"  new text\n{curate.quoted(each.text)}", err=err, fg="green")
    for line in each.triggers.minus(first.triggers).lines():
        say(f"  + {line}", err=err, fg="green")
    for number, choice in enumerate(each.choices, 1):
        say(f"  {number if numbered else choice.id}  {choice.why}", err=err, fg="cyan")
    say(err=err)


def _report(store: Store, done: Tidied, as_json: bool) -> None:
    if as_json:
        print_json(done)
    elif done.run:
        undo = f"hardwon undo {done.run}{store.role.flag}"
        say(f"Made {counted(len(done.applied), 'change')}. '{undo}' takes that back.")
    else:
        say("No note was changed.")
    if done.dismissed and not as_json:
        say(f"Dismissed {counted(len(done.dismissed), 'suggestion')}.")
    for id, why in done.left.items():
        say(f"Left {id}. {why}", err=True)
    if done.left:
        raise click.exceptions.Exit(1)
