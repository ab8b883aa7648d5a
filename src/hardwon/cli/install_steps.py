"""What `install` and `uninstall` do: show the changes, ask, apply them and say what is left."""

import contextlib
import os
import sys
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import click

from hardwon.api import Store
from hardwon.cli import install_reflection
from hardwon.cli.common import (
    confirm,
    named_store,
    names_personal,
    print_json,
    print_left_out,
    ready_search,
    refuse_inside_run,
    say,
)
from hardwon.cli.join import JOINING, Unconfirmed, make_store, new_in_pointer
from hardwon.errors import HardwonError, HarnessError, Invalid, Missing
from hardwon.guard.display import counted
from hardwon.harnesses.registry import NAMES, get_harness
from hardwon.integrations.consent import consent_of, record_consent
from hardwon.integrations.hook_state import Installs
from hardwon.integrations.hooks.notices import notes_above
from hardwon.integrations.hooks.work import remove_old_copies
from hardwon.integrations.install import claude_memory, claude_plugin, installer
from hardwon.integrations.install.claude_memory import Moved
from hardwon.integrations.install.edits import Setting
from hardwon.integrations.install.installer import Target
from hardwon.judges.resolve import resolve_judge
from hardwon.store.locate import EVERYWHERE, data_folder, default_store, project_of
from hardwon.store.off_switch import why_off


def switch_on(
    harness: str,
    user: bool,
    judge: str | None,
    daily_calls: int | None,
    bring: bool | None,
    reflect: bool | None,
    join: bool | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Install hardwon in a harness."""
    refuse_inside_run()
    _check_store()
    target = Target(data_folder(), harness, None if user else project_of(Path.cwd()))
    _check_judge(judge, target.data)
    changes, installs = installer.to_add(target), Installs.read(target.data)
    is_new = target.scope not in installs.scopes.get(harness, ())
    cap = installs.daily_calls if daily_calls is None else daily_calls
    summary: dict[str, Any] = {"judge": judge or installs.judge(harness), "daily_calls": cap}
    _print_changes(changes, "+", as_json)
    say(f"Judge: {summary['judge']}, at most {cap} calls a day.", err=as_json)
    agreed = install_reflection.default_answer(target, installs, summary["judge"], yes)
    agreed = summary["reflect"] = agreed if reflect is None else reflect
    team = _team_to_join(join, yes)
    if not dry_run:
        if reflect is False and not is_new:  # To withdraw takes no confirmation.
            record_consent(target.data, harness, target.scope, False)
        if changes or is_new or team:
            joining = ", and join" if team else ""
            confirm(f"Switch hardwon on for {harness} in {_place(target)}{joining}?", yes)
        _join(team, yes)
        had_agreed = consent_of(target.data, harness, target.scope).agreed
        agreed = install_reflection.ask_for_future(target, summary["judge"], agreed, yes)
        summary["reflect"] = agreed
        named = Store.init(path).path if (path := named_store()) else None
        Store.personal()
        # Before Claude Code's memory is switched off, so that a failed import hides nothing.
        if bring or (bring is None and is_new):
            summary["imported"] = _offer_import(target, named, yes, bool(bring), as_json)
        behind, own_memory = {}, None
        if harness == claude_memory.HARNESS:
            waived = bring is False
            behind = claude_memory.left_behind(target.data, target.project, named, waived=waived)
            own_memory = bool(behind)
        changes = installer.install(
            target, store=named, judge=judge, daily_calls=daily_calls, own_memory=own_memory
        )
        record_consent(target.data, harness, target.scope, agreed)
        remove_old_copies(target.data)
        summary["not_imported"] = {str(folder): count for folder, count in behind.items()}
        store = Store.init(default_store(target.project)) if target.project else None
        already = "" if changes or is_new else " already"
        say(f"hardwon is{already} on for {harness} in {_place(target)}.", err=as_json)
        _advise(target, changes, behind)
        if why := why_off(Path.cwd(), target.data):
            say(f"But {why}", err=True, fg="yellow")
        if store:
            summary["store"] = store.path
            _print_store(store, as_json)
            if above := notes_above(target.data, store, Path.cwd()):
                say(above, err=True)
        install_reflection.say_answer(target, agreed)
        ready_search(store or Store.personal())
        if agreed and (reflect or not had_agreed) and not why:
            _offer_past(target, store, summary["judge"], yes, bool(reflect))
    if as_json:
        print_json(_report(target, changes) | summary)


def switch_off(
    harness: str | None, user: bool, export: bool | None, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Uninstall hardwon from a harness, or from each one that has it."""
    refuse_inside_run()
    data, project = data_folder(), None if user else project_of(Path.cwd())
    installs, reports = Installs.read(data), []
    for name in [harness] if harness else NAMES:
        target = Target(data, name, project)
        listed = target.scope in installs.scopes.get(name, ())
        changes = installer.to_remove(target) if listed or harness else []
        if not listed and not changes:
            continue
        _print_changes(changes, "-", as_json)
        reports.append(_report(target, changes))
        if dry_run:
            continue
        confirm(f"Switch hardwon off for {name} in {_place(target)}?", yes)
        exports = export or (export is None and name == claude_memory.HARNESS)
        # Found now: the last uninstall forgets a store that was named.
        projects = claude_memory.projects_in_scope(project) if exports else []
        stores = {each: default_store(each) for each in projects}
        remove_old_copies(data)
        installer.uninstall(target)
        record_consent(data, name, target.scope, None)
        say(_what_is_off(target), err=as_json)
        if exports:
            reports[-1]["exported"] = _offer_export(stores, yes or bool(export), as_json)
    if harness in (None, claude_plugin.HARNESS) and (name := claude_plugin.enabled_in(Path.cwd())):
        say(
            f"The plugin keeps it on. To end that, run 'claude plugin disable {name}'.", err=as_json
        )
    elif not reports:
        other = "without --user, in a project" if user else "with --user"
        say(
            f"Nothing is installed {'for all projects' if user else 'here'}. Try it {other}.",
            err=True,
        )
    if as_json:
        print_json(reports)


def _team_to_join(join: bool | None, yes: bool) -> Unconfirmed | None:
    """Show the URLs that the install's question also confirms. `--yes` alone confirms none."""
    if named_store() or not (join or (join is None and not yes and sys.stdin.isatty())):
        return None
    if (team := _unconfirmed()) is not None:
        team.show()
        say(f"{JOINING} To install without them, pass --no-join.", err=True)
    return team


def _unconfirmed() -> Unconfirmed | None:
    try:
        team = new_in_pointer(keeps_remote=True)
    except HardwonError as error:  # A clone's file must not keep anyone from installing.
        say(f"This project's team cannot be joined. {error}", err=True, fg="yellow")
        return None
    return team if team.is_open else None


def _join(team: Unconfirmed | None, yes: bool) -> None:
    try:
        if team:
            make_store(default_store(), team.remote, joins=True, yes=yes)
    except HardwonError as error:  # Learning does not wait for a remote.
        say(f"{error} To try joining again, run 'hardwon init'.", err=True, fg="yellow")


def _offer_past(target: Target, store: Store | None, judge: str, yes: bool, asked: bool) -> None:
    if store is None:
        say("To learn from a project's past conversations, run 'hardwon reflect' in it.", err=True)
        return
    try:
        install_reflection.offer_past(target, store, judge, yes=yes, asked=asked)
    except HardwonError as error:  # The install itself is complete.
        say(f"Nothing was learned from past conversations. {error}", err=True, fg="yellow")


def _check_store() -> None:
    if names_personal():
        raise click.UsageError("Your personal store takes part by itself. Leave out --personal.")
    named, other = named_store(), os.environ.get("HARDWON_STORE")
    if named and other and Path(named).expanduser().resolve() != default_store().resolve():
        raise Invalid("HARDWON_STORE names another store, and the hooks would use that. Unset it.")


def _check_judge(judge: str | None, data: Path) -> None:
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with contextlib.chdir(data):
            resolve_judge(judge)
    except Missing as error:
        if not str(judge).startswith("py:"):
            raise
        raise Invalid(
            "Hooks never load a judge from a project. "
            f"Install its module beside hardwon, or put it in {data}."
        ) from error


def _place(target: Target) -> str:
    return str(target.project or "all your projects")


def _what_is_off(target: Target) -> str:
    left = Installs.read(target.data).scopes.get(target.harness, ())
    if target.project and EVERYWHERE in left:
        return (
            f"This project's install is gone, but hardwon stays on for {target.harness} in all "
            f"your projects. To end that, run 'hardwon uninstall {target.harness} --user'."
        )
    but = f", except where it has its own install: {', '.join(left)}"
    but = but if left and not target.project else ""
    return f"hardwon is off for {target.harness} in {_place(target)}{but}."


def _print_store(store: Store, err: bool) -> None:
    say(f"Its notes are kept in {store.path}.", err=err)
    if _unconfirmed():
        say("This project shares its notes with a team. Run 'hardwon init' to join.", err=True)


def _report(target: Target, changes: Sequence[Setting]) -> dict[str, Any]:
    rows = [{"file": setting.file, "change": setting.describe()} for setting in changes]
    return {"harness": target.harness, "project": target.project, "changes": rows}


def _print_changes(changes: Sequence[Setting], sign: str, err: bool) -> None:
    """List the changes by file. A diff would show neighbouring lines, which may hold keys."""
    for file, settings in groupby(changes, lambda setting: setting.file):
        say(str(file), bold=True, err=err)
        for setting in settings:
            say(f"  {sign} {setting.describe()}", fg="green" if sign == "+" else "red", err=err)


def _advise(target: Target, changes: Sequence[Setting], behind: dict[Path, int]) -> None:
    for fault in installer.unloadable(target):
        say(fault, err=True)
    if claude_plugin.holds_this_python():
        say("This hardwon is the plugin's own. Uninstall before you remove the plugin.", err=True)
    harness = get_harness(target.harness)
    try:
        harness.check()
    except HarnessError as error:
        say(str(error), err=True)
    if harness.profile.after_install and any(setting.path[0] == "hooks" for setting in changes):
        say(harness.profile.after_install, err=True)
    for folder, count in behind.items():
        say(f"hardwon lacks {counted(count, 'file')} of {folder}.", err=True)
    if behind:
        say(
            "So Claude Code's own memory is not switched off. Install again with --import once "
            "they can be imported, or with --no-import to go without them.",
            err=True,
        )
    elif any(map(claude_memory.is_switch, changes)):
        say("Claude Code's own memory is off until you uninstall. Its files stay.", err=True)


def _agrees(question: str, yes: bool, default: bool = True) -> bool:
    return yes or (sys.stdin.isatty() and click.confirm(question, default=default, err=True))


def _offer_import(
    target: Target, named: Path | None, yes: bool, asked: bool, err: bool
) -> list[Moved]:
    """Import each memory folder if the person agrees. `--yes` alone shares none with a team."""
    results = []
    for folder, project in claude_memory.folders_in_scope(target.project).items():
        if not claude_memory.has_memory(folder):
            continue
        store = Store.init(named or default_store(project))
        if store.repo.remote is None:
            agreed = _agrees(f"Import the notes in {folder}?", yes or asked)
        else:
            question = f"Import the notes in {folder}, and push them to the store's remote?"
            agreed = asked or (not yes and _agrees(question, yes=False, default=False))
        if agreed:
            results.append(claude_memory.import_memory(folder, store, Store.personal()))
            left = [item.path for item in results[-1].left_out]
            claude_memory.mark_handled(target.data, folder, left, store.context.guard().scrub)
            _print_moved("Imported", f"from {folder}", results[-1], err)
        else:
            why = ", since the store is shared" if store.repo.remote else ""
            say(
                f"Not imported{why}: {folder}. To import it, install again with --import.", err=True
            )
    return results


def _offer_export(paths: dict[Path, Path], yes: bool, err: bool) -> list[Moved]:
    results = []
    for project, path in paths.items():
        if not path.is_dir():
            continue
        folder, stores = claude_memory.memory_folder(project), [Store.open(path), Store.personal()]
        question = f"Add the notes to Claude Code's own memory, in {folder}?"
        if any(store.notes() for store in stores) and _agrees(question, yes):
            results.append(claude_memory.export_memory(folder, stores))
            _print_moved("Added", f"to {folder}", results[-1], err)
    return results


def _print_moved(verb: str, where: str, moved: Moved, err: bool) -> None:
    print_left_out(moved.left_out)
    notes = counted(moved.notes, "note")
    say(f"{verb} {notes} on the project and {moved.personal} on you {where}.", err=err)
