"""The commands with which a person changes notes, from `add` and `edit` to `undo` and `purge`."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from hardwon.api import Store
from hardwon.cli.common import (
    confirm,
    current_run,
    json_option,
    kind_option,
    names_personal,
    note_argument,
    open_holder,
    open_store,
    print_first,
    print_json,
    print_rows,
    read_text,
    refuse_inside_run,
    runs,
    say,
    store_option,
    trigger_options,
    yes_option,
)
from hardwon.cli.read import changed_lines
from hardwon.errors import Blocked, HardwonError, Invalid
from hardwon.notes.note import NOTE_KINDS, TYPES, Note, full_text
from hardwon.notes.triggers import LABELS
from hardwon.progress import doing

if TYPE_CHECKING:
    from hardwon.purge.plan import PurgePlan


_ON_REMOTE = {
    "clean": "The remote never had the text.",
    "rewritten": "The remote's branches were replaced.",
}
_NOT_AN_ARGUMENT = (
    "Give one note, or --value alone. A value is never an argument, which shells remember: "
    "type it at the prompt, or pipe it in."
)


@click.command()
@click.argument("text")
@kind_option(NOTE_KINDS)
@click.option("--slug", help="Its file name, without .md. Default: its first words.")
@click.option("--name", help="Its title in the index.")
@click.option("--description", help="Its line in the index. Default: the text itself.")
@click.option(
    "--type", type=click.Choice(TYPES, case_sensitive=False), help="Default: set by --kind."
)
@trigger_options
@click.option("--stop", is_flag=True, help="Turn back the first such command of a conversation.")
@json_option
@store_option
@click.pass_context
def add(ctx: click.Context, /, text: str, kind: str, as_json: bool, **fields: Any) -> None:
    """Add a note of your own.

    The guard checks it, and no judge is asked. TEXT may be - for stdin. A preference goes to your
    personal store. Inside an agent's run, this acts as learn.
    """
    personal = kind == "preference" or fields["type"] == "user"
    if run := current_run(noting=True):
        from hardwon.cli.steps import learn  # Only an agent needs it.

        if fields["stop"]:
            refuse_inside_run()
        lists = {key: fields[key] for key in LABELS}
        kind = "preference" if personal else kind
        ctx.invoke(learn, id=run, kind=kind, text=text, as_json=as_json, **lists)
        return
    store = open_store(create=True, personal=personal)
    _report(store, store.add(read_text(text), kind=kind, **fields), "Added", as_json)
    if personal and not names_personal():
        say("It is in your personal store, which other commands reach with --personal.", err=True)


@click.command()
@note_argument()
@click.argument("text", required=False)
@trigger_options
@json_option
@store_option
def edit(note: str, text: str | None, as_json: bool, **lists: Any) -> None:
    """Change a note's text, or when it applies.

    TEXT may be - for stdin. --path, --command and --error each replace that whole list, and ""
    empties it. With none of these, the note's file opens in your editor.
    """
    refuse_inside_run()
    store, note = open_holder(note)
    lists = {key: items for key, items in lists.items() if items}
    if text is not None or lists:
        text = None if text is None else read_text(text)
        return _report(store, store.edit(note, text, **lists), "Edited", as_json)
    # It loads pygit2, which `--help` must not.
    from hardwon.curation.manual import has_conflict, merge_edits

    seen = source = store.read(store.note(note).path)
    # After a conflict the editor starts from unsaved words, so leaving it unchanged saves those.
    while (edited := click.edit(source, extension=".md", require_save=source == seen)) is not None:
        source = edited.replace("\n", "\r\n") if "\r\n" in seen else edited
        try:
            if has_conflict(source):
                raise Blocked("Keep the words that you want, and delete the three marker lines.")
            return _report(store, store.edit(note, source=source, expect=seen), "Edited", as_json)
        except HardwonError as error:
            # What was typed exists only here, so it is kept or gets another chance.
            if not sys.stdin.isatty():
                say(f"What you typed is in {_save_draft(source)}.", err=True)
                raise
            say(str(error), err=True)
            if (now := store.read(store.note(note).path)) != seen:
                _show_change(store, seen, now)
                source, seen = merge_edits(seen, source, now), now
            click.confirm("Go back to the editor?", default=True, abort=True, err=True)
    _report(store, store.note(note), "No change to", as_json)


def _save_draft(text: str) -> str:
    """Save the text in a private temporary file, outside the store, and return its path."""
    from tempfile import NamedTemporaryFile  # Slow to import, and rarely needed.

    with NamedTemporaryFile(prefix="hardwon-edit-", suffix=".md", delete=False) as file:
        file.write(text.encode())
    return file.name


def _show_change(store: Store, old: str, new: str) -> None:
    say("This was saved meanwhile. The editor will have it together with your change:", err=True)
    scrub = store.context.guard().scrub
    for line in changed_lines(scrub(old), scrub(new)):
        say(f"  {line}", err=True)


@click.command()
@note_argument(active=True)
@json_option
@store_option
def pin(note: str, as_json: bool) -> None:
    """Keep a note in every run's section."""
    refuse_inside_run()
    store, note = open_holder(note)
    _report(store, store.pin(note), "Pinned", as_json)


@click.command()
@note_argument()
@json_option
@store_option
def unpin(note: str, as_json: bool) -> None:
    """Take back a note's pin."""
    refuse_inside_run()
    store, note = open_holder(note)
    _report(store, store.pin(note, False), "Unpinned", as_json)


@click.command()
@note_argument(required=False)
@click.option("--off", is_flag=True, help="Lift the stop, for everyone who shares the store.")
@yes_option
@json_option
@store_option
def stop(note: str | None, off: bool, yes: bool, as_json: bool) -> None:
    """Have a note turn back its command once.

    The first such command of a conversation does not run, and the agent reads the note. A stop that
    came from a remote acts only once you have confirmed it with this command. Without NOTE, those
    that wait for you are listed.
    """
    refuse_inside_run()
    store, note = open_holder(note) if note else (open_store(), None)
    waiting = store.unconfirmed_stops()
    if note is None and off:
        raise click.UsageError("Name the note whose stop is to be lifted.")
    if note is None and as_json:
        return print_json(waiting)
    if note is None:
        print_rows((each.slug, ", ".join(each.commands), each.description) for each in waiting)
        hint = "Confirm one with 'hardwon stop NOTE'." if waiting else "No stop waits for you."
        return say(hint, err=True)
    seen = store.note(note)
    if not off and any(each.path == seen.path for each in waiting):
        for line in (*full_text(seen).splitlines(), *seen.triggers.lines()):
            say(f"  {line}", err=True)
        confirm("Let this note turn back your agents' commands?", yes)
    _report(
        store,
        store.stop(note, not off, seen=seen),
        "Lifted the stop of" if off else "Stops:",
        as_json,
    )


@click.command()
@note_argument(active=True)
@click.option("--reason", default="", help="The reason, which the log keeps.")
@json_option
@store_option
def retire(note: str, reason: str, as_json: bool) -> None:
    """Take a note out of use, and keep it from coming back."""
    refuse_inside_run()
    store, note = open_holder(note)
    _report(store, store.retire(note, reason), "Retired", as_json)


@click.command()
@note_argument(active=False)
@json_option
@store_option
def restore(note: str, as_json: bool) -> None:
    """Bring back a retired, superseded, archived or rejected note.

    A note that had taken its place becomes superseded in turn.
    """
    refuse_inside_run()
    store, note = open_holder(note)
    _report(store, store.restore(note), "Restored", as_json)


@click.command()
@click.argument("run", shell_complete=runs)
@click.option(
    "--spread", is_flag=True, help="Also review the notes of runs that were given its notes."
)
@click.option("--yes", "-y", is_flag=True, expose_value=False, hidden=True)
@json_option
@store_option
def undo(run: str, spread: bool, as_json: bool) -> None:
    """Take back what a run taught, and restore what it replaced."""
    refuse_inside_run()
    undone = open_store().undo(run, spread=spread)
    if as_json:
        return print_json(undone)
    changed = [
        (verb, slug) for verb, slugs in vars(undone).items() if verb != "run" for slug in slugs
    ]
    say(f"Run {run} is undone." + ("" if changed else " No note had to change."))
    for verb, slug in changed:
        say(f"  {verb:<10} {slug}")


def _report(store: Store, note: Note, verb: str, as_json: bool) -> None:
    if as_json:
        print_json(note)
    else:
        where = f" in the {store.role.name} store" if store.role.shared else ""
        say(f"{verb} {note.slug}{where}.")


@click.command()
@click.argument("value", required=False)
@click.option("--reason", default="", help="Why it is harmless, for the list.")
@click.option("--list", "listing", is_flag=True, help="List what is allowed.")
@click.option("--remove", is_flag=True, help="Stop allowing it. VALUE may be an id from the list.")
@json_option
@store_option
def allow(value: str | None, reason: str, listing: bool, remove: bool, as_json: bool) -> None:
    """Allow a harmless value that the guard refuses.

    VALUE may be - for stdin. It is allowed for everyone who shares the store, which keeps only a
    hash of the value.
    """
    if listing == (value is not None) or (listing and remove):
        raise click.UsageError("Give either a VALUE or --list.")
    if value is None:
        entries = open_store().allowed()
        if as_json:
            return print_json(entries)
        if not entries:
            say("No value is declared harmless.", err=True)
        return print_rows((entry.id, entry.date, entry.reason) for entry in entries)
    refuse_inside_run()
    store, value = open_store(create=not remove), read_text(value).strip()
    entry = store.disallow(value) if remove else store.allow(value, reason)
    if as_json:
        print_json(entry)
    elif remove:
        say(f"Took back {entry.id}. The guard checks that value again.")
    else:
        say(f"Allowed as {entry.id}. To take it back: hardwon allow --remove {entry.id}")


class _NoEchoCommand(click.Command):
    """A command whose usage errors never repeat an argument, which may be a secret."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError:
            raise Invalid(f"{_NOT_AN_ARGUMENT} See 'hardwon purge --help'.") from None


@click.command(cls=_NoEchoCommand)
@note_argument(required=False)
@click.option(
    "--value", "by_value", is_flag=True, help="Purge a value, from a hidden prompt or stdin."
)
@click.option(
    "--folder",
    "folders",
    type=click.Path(file_okay=False),
    multiple=True,
    help="Also clean this working directory or run folder, if it was moved or copied.",
)
@click.option("--preview", is_flag=True, help="Only show what would be removed.")
@yes_option
@json_option
@store_option
def purge(
    note: str | None,
    by_value: bool,
    folders: Sequence[str],
    preview: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Erase a note or a value from all history.

    This cannot be undone. It rewrites the store, its caches, the runs' journals and their copies
    of the notes, and force-pushes to the remote. To only take a note out of use, retire it.
    """
    refuse_inside_run()
    if by_value == (note not in (None, "-")):
        raise Invalid(_NOT_AN_ARGUMENT)
    store = open_store()
    value = _read_value() if by_value else None
    with doing("Searching all history"):
        plan = store.plan_purge(None if by_value else note, value=value, folders=folders)
    if preview:
        return print_json(plan.summary()) if as_json else _show_purge(plan, err=False)
    _show_purge(plan, err=True)
    confirm("Purge it? This cannot be undone.", yes)
    with doing("Purging"):
        done = store.purge(plan)
    if as_json:
        print_json({**plan.summary(), **vars(done)})
    else:
        rewritten = f"Purged. Commits rewritten: {done.commits}."
        say(f"{rewritten} {_ON_REMOTE.get(done.remote, '')}".strip())
        say("\n".join(["Still to do:", *(f"- {step}" for step in done.next_steps)]))
    if not done.ok:
        left = "A request still holds the text." if done.requests else "A folder was not cleaned."
        say(f"The purge is not complete. {done.unpushed or left}", err=True)
        click.get_current_context().exit(1)


def _read_value() -> str:
    if not sys.stdin.isatty():
        return read_text("-")
    value: str = click.prompt("The value, on one line (hidden)", hide_input=True, err=True)
    return value


def _show_purge(plan: "PurgePlan", *, err: bool) -> None:
    if not plan.found:
        say("No branch, run or copy here has it. Caches and unused objects are cleared.", err=err)
    if plan.stores not in ([], ["project"]):
        say(f"Stores that have it: {', '.join(plan.stores)}.", err=err)
    parts = (
        ("Notes that go, with all their versions", plan.removed),
        ("Files that stay without the text, and may get a new name", plan.redacted),
        ("Files that share a part of it, and keep that part", plan.quoting),
        ("Workflows with a revision that will no longer load", plan.workflows),
        ("Runs and copies to clean", plan.folders),
    )
    for title, names in parts:
        if names:
            print_first(f"{title}:", names, err=err)
    if plan.messages:
        say(f"Commit messages that change: {plan.messages}.", err=err)
    if plan.remote:
        say("If the remote has the text, its branches are replaced by a force push.", err=err)
