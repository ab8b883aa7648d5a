"""The commands that decide on new notes: `curate` asks a judge, and `review` asks a person."""

import sys
import textwrap
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hardwon.api import Store
from hardwon.cli import common
from hardwon.cli.common import (
    confirm,
    json_option,
    judge_option,
    open_store,
    print_json,
    read_text,
    refuse_inside_run,
    say,
    secret_option,
    store_option,
    yes_option,
)
from hardwon.cli.read import describe_answers, describe_runs, evidence_facts
from hardwon.curation.held import is_reflected
from hardwon.curation.report import DOUBTS, Item, Report, RunReport, explain
from hardwon.errors import Blocked, Missing, Refused
from hardwon.guard.display import lasting
from hardwon.host.json_values import plain
from hardwon.notes.note import Note
from hardwon.store.locate import find_project
from hardwon.store.review_queue import Held

if TYPE_CHECKING:
    from hardwon.evidence.stale import Stale

_RESULT_LABELS = {
    "accepted": ("learned", "green"),
    "superseded": ("superseded", "cyan"),
    "duplicates": ("known", None),
    "used": ("used", None),
    "held": ("held", "yellow"),
    "refused": ("refused", "red"),
    "archived": ("archived", None),
    "settled": ("workflow", "cyan"),
    "workflows": ("workflow", "green"),
}
_CLASH_CHARACTERS = 600
_STALE_LISTED = 30


def _parse_thresholds(
    ctx: click.Context, _: click.Parameter, values: Sequence[str]
) -> dict[str, object]:
    try:
        pairs = (value.split("=") for value in values)
        return {name: tuple(map(float, numbers.split(","))) for name, numbers in pairs}
    except ValueError:
        raise click.BadParameter("Write it like general=0.9,0.2.") from None


@click.command()
@judge_option
@click.option("--run", "runs", metavar="ID", multiple=True, help="Curate only this run.")
@click.option(
    "--rules", type=click.Path(exists=True, dir_okay=False), help="A file of extra rules."
)
@click.option(
    "--threshold",
    "thresholds",
    metavar="QUESTION=YES,NO",
    multiple=True,
    callback=_parse_thresholds,
    help="Override a question's thresholds, such as general=0.9,0.2.",
)
@click.option("--allow-code", is_flag=True, help="Accept workflows with code, unreviewed.")
@secret_option
@json_option
@store_option
def curate(
    judge: str | None,
    runs: Sequence[str],
    rules: str | None,
    thresholds: dict[str, object],
    allow_code: bool,
    secret_names: Sequence[str],
    as_json: bool,
) -> None:
    """Judge the proposed runs, and commit what is kept to main.

    With no judge, new notes are held for 'hardwon review'.
    """
    refuse_inside_run()
    store = open_store(secret_names=secret_names)
    report = store.curate(
        judge,
        runs=runs or None,
        rules=read_text(rules, is_path=True) if rules else "",
        thresholds=thresholds,
        allow_code=allow_code,
    )
    for layer in [] if runs else store.layers()[1:]:
        if layer.pending():
            further = layer.curate(judge)
            report.runs += further.runs
            report.pending += further.pending
            if any(run.held for run in further.runs):
                role = layer.role
                say(f"Some {role.name} notes wait in 'hardwon review{role.flag}'.", err=True)
    unknown = [run for run in runs if run not in store.pending() and not store.log(1, run=run)]
    if report.runs or not unknown:
        _print_report(report, as_json, "No run is waiting.")
    if unknown:
        raise Missing(f"No run {unknown[0]} was proposed. Run 'hardwon log' to see the runs.")


def _print_report(report: Report, as_json: bool, nothing: str) -> None:
    """Print a report, and exit with 1 if any work is left undone."""
    if as_json:
        print_json(report)
    elif report.runs or report.pending:
        for run in report.runs:
            print_run(run)
    else:
        say(nothing)
    print_leftovers(report)
    if not report.ok:
        raise click.exceptions.Exit(1)


def print_run(run: RunReport, *, err: bool = False) -> None:
    say(f"Run {run.run}: {run.summary()}.", err=err)
    print_items(run, err=err)


def print_items(run: RunReport, *, err: bool = False) -> None:
    for field, (word, colour) in _RESULT_LABELS.items():
        for item in getattr(run, field):
            say(f"  {word:<10} {_describe(item)}", err=err, fg=colour)


def print_leftovers(report: Report) -> None:
    for pending in report.pending:
        say(f"Run {pending.run} is still pending. {pending.message}", err=True)
    if report.unpushed:
        say(f"The result is kept here, and is not pushed. {report.unpushed.message}", err=True)
    if any(run.held for run in report.runs):
        say("Run 'hardwon review' to decide on what is held.", err=True)


def _describe(item: Item) -> str:
    name = item.slug or (f"note {item.position}" if item.position else "the proposal")
    said = " ".join(item.text.split()) if item.text else item.reason and explain(item.reason)
    if item.text and item.reason in DOUBTS:
        name += ", at a low rank"
    if item.branch:
        name += f", only on {item.branch} until that is merged"
    return name + (f": {said}" if said else "") + (f" ({item.other})" if item.other else "")


@click.command()
@click.argument("names", nargs=-1, shell_complete=common.held)
@click.option("--accept", is_flag=True, help="Accept the named notes.")
@click.option("--reject", is_flag=True, help="Reject the named notes.")
@click.option("--keep", is_flag=True, help="Take the named notes off the list of stale ones.")
@click.option(
    "--judge",
    metavar="JUDGE",
    shell_complete=common.judges,
    help="Let this judge decide on the named notes, or on all.",
)
@click.option("--all", "everything", is_flag=True, help="Act on every held note.")
@click.option("--replace", is_flag=True, help="With --accept: supersede what it clashes with.")
@click.option(
    "--force",
    is_flag=True,
    help="With --accept: go ahead even if what it clashes with has changed since it was held.",
)
@click.option("--text", help="With --accept and one name: accept this text instead.")
@click.option("--list", "only_list", is_flag=True, help="Only show what is held.")
@click.option("--rejected", is_flag=True, help="Show the rejected notes.")
@click.option(
    "--project",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Where to look for the files that notes name. Default: the current project.",
)
@yes_option
@json_option
@store_option
def review(
    names: Sequence[str],
    accept: bool,
    reject: bool,
    keep: bool,
    judge: str | None,
    everything: bool,
    replace: bool,
    force: bool,
    text: str | None,
    only_list: bool,
    rejected: bool,
    project: Path | None,
    yes: bool,
    as_json: bool,
) -> None:
    """Decide on the notes that the judge was unsure of.

    At a terminal, it asks about each held note and then each stale one. To decide without being
    asked, give NAMES and --accept, --reject or --keep.
    """
    if accept + reject + keep + only_list + (judge is not None) > 1:
        raise click.UsageError("Give only one of --accept, --reject, --keep, --judge and --list.")
    if keep and not names:
        raise click.UsageError("Name the notes to keep.")
    if accept or reject:
        names = _named_or_all(names, everything, rejected)
    reworded = text is not None
    if ((replace or force or reworded) and not accept) or (reworded and len(names) != 1):
        raise click.UsageError(
            "--force, --replace and --text go with --accept, and --text with one name."
        )
    # Held notes are uncertain, so an agent may not even read them.
    refuse_inside_run()
    store = open_store()
    folder = project or current_project(store)
    if keep:
        return _keep_or_retire(store, names, True, folder, as_json)
    if judge is not None:
        return _print_report(
            store.rejudge(judge, names or None), as_json, "Nothing is held for a judge."
        )
    if accept:
        return _accept(store, _chosen(store, names, "Accept", yes), text, replace, force, as_json)
    if reject:
        return _print_decided(
            "Rejected", store.reject(*_chosen(store, names, "Reject", yes)), as_json
        )
    held = [e for e in store.held(rejected=rejected) if _is_named(e, names)]
    stale = [] if rejected else [s for s in store.stale(folder).items if _is_named(s.note, names)]
    if names and not held and not stale:
        raise Missing("No note with that name waits for review. Leave it out to see them all.")
    if as_json:
        waiting = [
            plain(e) | {"why": explain(e.reason), "rules": None} | _drawn_from(store, e)
            for e in held
        ]
        return print_json(waiting + [_as_entry(each) for each in stale])
    if not held and not stale:
        say("No note was rejected." if rejected else "Nothing waits for review.")
    _review_all(store, held, stale, folder, ask=not (only_list or rejected) and can_ask())


def _drawn_from(store: Store, entry: Held) -> dict[str, object]:
    cited = store.drawn_from(entry.id) if is_reflected(entry) else None
    return {"episodes": [each.text for each in cited.episodes]} if cited else {}


def _review_all(
    store: Store, held: list[Held], stale: list["Stale"], folder: Path | None, *, ask: bool
) -> None:
    if _review_held(store, held, ask=ask) and stale:
        if held:
            say()
        say(f"Perhaps stale, and still in use: {len(stale):,}", bold=True)
        _review_stale(store, stale, folder, ask=ask)


def _named_or_all(names: Sequence[str], everything: bool, rejected: bool) -> Sequence[str]:
    """Return the names to decide on. An empty result means every held note."""
    if list(names) == ["all"]:
        names, everything = (), True
    if everything and (names or rejected):
        raise click.UsageError("--all is every held note, so it takes no names and no --rejected.")
    if not (everything or names):
        raise click.UsageError("Name the notes, or pass --all.")
    return names


def current_project(store: Store) -> Path | None:
    """Return the current project's folder, or None for another of its stores or inside one."""
    root, _ = find_project()
    return None if store.role.name != "project" or root == store.path.resolve() else root


def _is_named(note: Held | Note, names: Sequence[str]) -> bool:
    return not names or bool({note.id, note.slug} & set(names))


def _as_entry(stale: "Stale") -> dict[str, object]:
    fields = {"status": "stale", "reason": stale.reason, "why": stale.why, "files": stale.files}
    return {
        key: getattr(stale.note, key) for key in ("id", "slug", "kind", "text", "runs")
    } | fields


def _review_stale(
    store: Store, stale: Sequence["Stale"], project: Path | None, *, ask: bool
) -> None:
    for each in stale if ask else stale[:_STALE_LISTED]:
        say(f"  {each.note.slug}: {each.why} ({each.reason}).", fg="yellow")
        if not ask:
            continue
        say(quoted(each.note.text or each.note.description))
        if (key := choose(["keep", "retire", "skip", "quit"])) == "q":
            return
        if key != "s":
            _keep_or_retire(store, [each.note.path], key == "k", project, as_json=False)
    if not ask:
        if len(stale) > _STALE_LISTED:
            say(f"  {len(stale) - _STALE_LISTED:,} more, which --json lists.", dim=True)
        say("Use 'hardwon review --keep NAME', 'hardwon edit' or 'hardwon retire'.", dim=True)


def _keep_or_retire(
    store: Store, names: Sequence[str], keep: bool, project: Path | None, as_json: bool
) -> None:
    if keep:
        _print_decided("Kept", store.keep_all(names, project=project), as_json)
    else:
        _print_decided("Retired", [store.retire(name, "stale") for name in names], as_json)


def _print_decided(verb: str, done: Sequence[Note | Held], as_json: bool) -> None:
    if as_json:
        return print_json(done)
    for note in done:
        waits = isinstance(note, Note) and note.waits
        say(f"{verb} {note.slug}." + (f" It waits for {note.branch}." if waits else ""))


def choose(actions: Sequence[str]) -> str:
    prompt = "  " + ", ".join(f"[{action[0]}]{action[1:]}" for action in actions)
    keys = click.Choice([action[0] for action in actions], case_sensitive=False)
    return str(click.prompt(prompt, type=keys, show_choices=False))


def quoted(text: str) -> str:
    return textwrap.indent(text, "  │ ", lambda _: True)


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def _chosen(store: Store, names: Sequence[str], verb: str, yes: bool) -> list[str]:
    if names:
        known = [*store.held(), *store.held(rejected=True)]
        if not {name for entry in known for name in (entry.id, entry.slug)}.issuperset(names):
            raise Missing("No held or rejected note has that name. Run 'hardwon review --list'.")
        return list(names)
    if ids := [entry.id for entry in store.held()]:
        confirm(f"{verb} all {len(ids)} held notes?", yes)
    return ids


def _accept(
    store: Store, names: list[str], text: str | None, replace: bool, force: bool, as_json: bool
) -> None:
    if len(names) == 1:
        note = store.accept(names[0], text=text, replace=replace, force=force)
        return _print_decided("Accepted", [note], as_json)
    notes, left = store.accept_all(names, replace=replace, force=force)
    _print_decided("Accepted", notes, as_json)
    for item in left:
        say(f"{item.slug} is still held. {item.text}", err=True)
    click.get_current_context().exit(1 if left else 0)


def _review_held(store: Store, held: Sequence[Held], *, ask: bool) -> bool:
    """Show or ask about each held note. Return False if the person quits."""
    if held and held[0].status == "held" and held[0].at:
        say(f"The oldest held note has waited {lasting(time.time() - held[0].at)}.\n", dim=True)
    for number, entry in enumerate(held, 1):
        if number > 1:
            say()
        say(f"{number}/{len(held)}  {entry.slug} ({entry.kind})", bold=True)
        if not ask:
            _show_held(store, entry)
        elif not _ask(store, entry.id):
            return False
    return True


def _show_held(store: Store, entry: Held) -> list[Note]:
    say(quoted(entry.text))
    for line in entry.triggers.lines():
        say(f"  Applies to {line}")
    if entry.branch:
        say(f"  Made true by unmerged work on {entry.branch}")
    say(
        f"  {entry.status.capitalize()} because {explain(entry.reason)} ({entry.reason}).",
        fg="yellow",
    )
    facts = {
        "From": describe_runs(entry.runs, entry.untrusted),
        "Judge": describe_answers(entry.answers),
        "Evidence": "; ".join(entry.evidence),
    }
    for name, value in facts.items():
        if value:
            say(f"  {name}: {' '.join(value.split())}", dim=True)
    if is_reflected(entry) and (cited := store.drawn_from(entry.id)):
        if cited.rule and entry.reason == "rule_fails":
            say(f"  {cited.rule}", fg="yellow")
        for episode in cited.episodes:
            say(f"  From this {episode.kind}:\n{quoted(episode.text)}", dim=True)
    if entry.reason == "hurts":
        with suppress(Missing):
            for name, value in evidence_facts(store.evidence(entry.id))[-3:]:
                say(f"  {name.capitalize()}: {value}", dim=True)
    clashes = []
    for id in entry.clashes:
        with suppress(Missing):
            clashes.append(note := store.note(id))
            say(f"  Compare {note.slug} ({note.status}):")
            ellipsis = " […]" if len(note.text) > _CLASH_CHARACTERS else ""
            say(quoted(note.text[:_CLASH_CHARACTERS] + ellipsis), fg="cyan")
    return clashes


def _ask(store: Store, id: str) -> bool:
    """Show a note as it is now and ask what to do. Return False if the person quits."""
    text = None
    while entry := next((each for each in store.held() if each.id == id), None):
        others = [note for note in _show_held(store, entry) if note.status == "active"]
        seen = {note.id: note.text for note in others}
        with suppress(Missing):  # Only a suspended note is on main.
            seen[id] = store.note(id).text
        accepts = ["accept", "overwrite the other"] if others else ["accept"]
        if text is not None:
            say(f"  Your words:\n{quoted(text)}")
        while (key := choose([*accepts, "edit", "reject", "skip", "quit"])) == "e":
            text = (click.edit(text or entry.text, extension=".md") or text or entry.text).strip()
            say(quoted(text))
        try:
            if key == "r":
                _print_decided("Rejected", store.reject(id), as_json=False)
            elif key in "ao":
                note = store.accept(id, text=text, replace=key == "o", expect=seen)
                _print_decided("Accepted", [note], as_json=False)
        except (Blocked, Refused) as error:
            say(f"  {error}", err=True)
        except Missing:
            break
        else:
            return key != "q"
    say("  Someone decided on it meanwhile.", err=True)
    return True
