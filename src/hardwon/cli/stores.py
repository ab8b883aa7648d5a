"""The commands for a project's several stores: `stores` and `move`."""

from typing import Any

import click

from hardwon.api import Store
from hardwon.cli.common import (
    json_option,
    named_store,
    note_argument,
    open_store,
    print_json,
    print_rows,
    refuse_inside_run,
    say,
    store_option,
)
from hardwon.guard.display import counted
from hardwon.progress import doing
from hardwon.store.locate import POINTER, pointer_path
from hardwon.store.view import LIVE


@click.group(invoke_without_command=True)
@store_option
@click.pass_context
def stores(ctx: click.Context) -> None:
    """Read shared stores, such as your company's, beside the project's own."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_)


@stores.command()
@click.argument("name")
@click.argument("url")
@click.option(
    "--pointer/--no-pointer",
    default=None,
    help=f"Name it in {POINTER}, for colleagues. Default: yes, unless --store is given.",
)
@click.option("--yes", "-y", is_flag=True, expose_value=False, hidden=True)
@json_option
@store_option
def add(name: str, url: str, pointer: bool | None, as_json: bool) -> None:
    """Have this project's runs read the store at URL, as NAME."""
    refuse_inside_run()
    store, listed = open_store(create=True), not named_store() if pointer is None else pointer
    is_news = listed and name.lower() not in store.unconfirmed_shared()
    with doing("Fetching the store"):
        added = store.add_shared(name, url, pointer=listed)
    if as_json:
        return print_json(added)
    say(
        f"Runs now read {added.name}, which has {counted(_count(store.layer(added.name)), 'note')}."
    )
    if is_news:
        say(f"Commit {pointer_path()}. Colleagues then confirm it with 'hardwon init'.", err=True)


@stores.command("list")
@json_option
@store_option
def list_(as_json: bool) -> None:
    """List the stores that runs read, and lessons that could move up."""
    store = open_store()
    rows: dict[str, dict[str, Any]] = {}
    for each in store.layers():
        remote = each.repo.remote
        state = "not answering" if remote and remote.silent_since() else "ok"
        name = each.role.name
        rows[name] = {"name": name, "url": "", "path": each.path, "notes": _count(each)}
        rows[name]["state"] = state
    for name, url, path, _ in store.shared_stores():
        state = "missing" if path else "unconfirmed"
        absent = {"name": name, "url": "", "path": path, "notes": 0, "state": state}
        rows[name] = rows.get(name, absent) | {"url": store.context.guard().scrub(url)}
    offers = store.common_lessons()
    if as_json:
        common = [{"note": e.note.slug, "projects": len(e.others) + 1, "to": e.to} for e in offers]
        return print_json([rows.pop(store.role.name) | {"common": common}, *rows.values()])
    print_rows(
        (row["name"], counted(row["notes"], "note"), row["state"], row["url"] or str(row["path"]))
        for row in rows.values()
    )
    if any(row["state"] in ("missing", "unconfirmed") for row in rows.values()):
        say("To read those that are unconfirmed or missing, run 'hardwon init'.", err=True)
    for offer in offers:
        say(f"\n{offer.offer}")
        print_rows([("  here", offer.note.description)])
        print_rows((f"  {path.name}", note.description) for path, note in offer.others)


@stores.command()
@click.argument("name")
@click.option("--yes", "-y", is_flag=True, expose_value=False, hidden=True)
@json_option
@store_option
def remove(name: str, as_json: bool) -> None:
    """Stop reading a shared store. Nothing in it is deleted."""
    refuse_inside_run()
    gone = open_store().remove_shared(name)
    if as_json:
        return print_json(gone)
    say(f"New runs no longer read {gone.name}.")
    if gone.listed:
        say(f"Commit {pointer_path()} to take it from your colleagues too.", err=True)
    if gone.path:
        say(f"Your clone stays in {gone.path}, where other projects may use it.", err=True)


@click.command()
@note_argument(active=True)
@click.option(
    "--to",
    required=True,
    metavar="PLACE",
    help="A shared store's name, personal, project, rules or skill.",
)
@click.option("--file", metavar="FILE", help="With --to rules: which of the project's rules files.")
@click.option("--yes", "-y", is_flag=True, expose_value=False, hidden=True)
@json_option
@store_option
def move(note: str, to: str, file: str | None, as_json: bool) -> None:
    """Move a note to another of this project's stores, or into its rules or skills.

    It keeps its id, so undoing the run that taught it still finds it. It leaves its old store once
    the new one's remote has it. A rule or skill is an uncommitted change to the project, and the
    note leaves the section of each agent that loads that file.
    """
    refuse_inside_run()
    if to in ("rules", "skill") or file:
        return _move_to_files(open_store(), note, to, file, as_json)
    if (store := open_store()).role.name != "project":  # --personal or --store says where it is.
        store, note = Store.locate(create=True), f"{store.role.name}/{note}"
    with doing("Moving the note"):
        moved = store.move(note, to)
    if as_json:
        return print_json(moved)
    if moved.waiting:
        say(
            f"{moved.note.slug} is on its way to the {moved.to} store. It stays in the "
            f"{moved.source} store too, until it is on that remote's main."
        )
    else:
        say(f"Moved {moved.note.slug} from the {moved.source} store to the {moved.to} store.")


def _move_to_files(store: Store, note: str, to: str, file: str | None, as_json: bool) -> None:
    placed = store.move_to_files(note, to, file=file)
    if as_json:
        return print_json(placed)
    say(f"Wrote {placed.note.slug} to {' and '.join(placed.files)}. Review that, and commit it.")
    if placed.loaded_by:
        say(f"Here it leaves the section for: {', '.join(placed.loaded_by)}.")
    say("An agent that does not load that file still gets the note.")
    for warning in placed.warnings:
        say(warning, err=True, fg="yellow")


def _count(store: Store) -> int:
    return store.repo.view().count(LIVE)
