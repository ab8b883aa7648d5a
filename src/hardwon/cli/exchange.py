"""The commands for folders of notes outside the store: import, export and audit."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent
from typing import Any

import click

from hardwon.api import Store
from hardwon.cli.common import (
    json_option,
    judges,
    named_secrets,
    names_personal,
    open_store,
    print_json,
    print_left_out,
    ready_search,
    refuse_inside_run,
    say,
    secret_option,
    store_option,
)
from hardwon.errors import Missing
from hardwon.exchange.audit import Audit, audit_folder, memory_folders
from hardwon.exchange.conversion import CONVERTED, IMPORT_FORMATS
from hardwon.exchange.imports import ImportPlan
from hardwon.exchange.lessons import SPLITS
from hardwon.exchange.note_folder import CLAUDE, FORMATS
from hardwon.guard.display import counted, one_line
from hardwon.notes.layout import is_note_path
from hardwon.notes.note import Note, full_text, parse_note
from hardwon.notes.triggers import scope_of
from hardwon.progress import doing
from hardwon.store.create import create_store
from hardwon.store.locate import personal_store

_FORMAT = click.Choice(FORMATS, case_sensitive=False)
_SOURCE = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command("import")
@click.argument("folder", metavar="PATH", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--format",
    type=click.Choice(IMPORT_FORMATS, case_sensitive=False),
    help="Default: detected from PATH.",
)
@click.option(
    "--split",
    type=click.Choice(SPLITS, case_sensitive=False),
    help="Where each lesson of a Markdown file starts. Default: detected.",
)
@click.option("--all-projects", is_flag=True, help="Also take Codex's memories of other projects.")
@click.option("--dry-run", is_flag=True, help="Show the notes that it would add, and add none.")
@click.option("--yes", "-y", is_flag=True, help="Do not show the notes and ask first.")
@secret_option
@json_option
@store_option
@click.pass_context
def import_(
    ctx: click.Context,
    /,
    folder: Path,
    dry_run: bool,
    yes: bool,
    secret_names: Sequence[str],
    as_json: bool,
    **options: Any,
) -> None:
    """Import an agent's memory or rules, or a file of lessons.

    PATH is a memory folder of Claude Code or Codex, a .cursor/rules folder, a pi-agent-learn
    repository, or one Markdown file. The guard checks each note, and whatever is left out is
    named. A second import changes nothing. Exits 1 if nothing could be imported.
    """
    refuse_inside_run()
    if dry_run or (sys.stdin.isatty() and not (yes or as_json)):
        with doing("Reading"), _store_or_stand_in(secret_names) as store:
            plan = store.import_folder(folder, dry_run=True, **options)
        if not dry_run and plan.imported and plan.format in CONVERTED:
            _print_notes(plan)
            count, others = counted(len(plan.imported), "note"), len(plan.left_out)
            click.confirm(f"Import {count}, with {others} left out?", abort=True)
    if not dry_run:
        store = open_store(create=True, secret_names=secret_names)
        with doing("Importing"):
            plan = store.import_folder(folder, **options)
    if dry_run and not as_json:
        _print_notes(plan)
    print_left_out(plan.left_out)
    if as_json:
        fields = {key: value for key, value in plan._asdict().items() if key != "files"}
        print_json(fields | ({"notes": _notes_in(plan)} if dry_run else {}))
    else:
        count = counted(len(plan.imported), "note" if plan.format in CONVERTED else "file")
        say(
            f"{'Would import' if dry_run else 'Imported'} {count} in the {plan.format} format; "
            f"{len(plan.unchanged)} unchanged, {len(plan.left_out)} left out."
        )
    if not plan.imported and not plan.unchanged:
        say(f"{folder} has no file that can be imported. Check that it holds the notes.", err=True)
        ctx.exit(1)
    if not dry_run:
        ready_search(store)


@contextmanager
def _store_or_stand_in(secret_names: Sequence[str]) -> Iterator[Store]:
    """Yield the store, or while there is none an empty one, so that a preview makes nothing."""
    store, is_personal = None, names_personal()
    if not is_personal or personal_store().exists():
        with suppress(Missing):
            store = open_store(secret_names=secret_names)
    if store:
        yield store
        return
    with TemporaryDirectory(prefix="hardwon-") as folder:
        repo = create_store(Path(folder), kind="personal" if is_personal else "")
        yield Store(repo, secrets=named_secrets(secret_names), semantic=False)


def _notes_in(plan: ImportPlan) -> list[Note]:
    return [parse_note(path, data) for path, data in plan.files.items() if is_note_path(path)]


def _print_notes(plan: ImportPlan) -> None:
    for note in _notes_in(plan):
        say(one_line(note.slug + scope_of(note.paths)), bold=True)
        say(indent(full_text(note), "  ") + "\n")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--format", type=_FORMAT, default=CLAUDE, show_default=True, help="The file format.")
@click.option("--overwrite", is_flag=True, help="Replace files in DIR that differ.")
@json_option
@store_option
def export(folder: Path, format: str, overwrite: bool, as_json: bool) -> None:
    """Write the notes and workflows to a folder.

    Nothing in the folder is deleted. The guard checks each file, and any that is left out is
    named. Exits 1 if the guard refused one.
    """
    with doing("Exporting"):
        files, left_out = done = open_store().export(folder, format, overwrite=overwrite)
    print_left_out(left_out)
    if as_json:
        print_json({"format": format, "exported": sorted(files), "left_out": left_out})
    else:
        say(f"Exported {counted(len(files), 'file')} to {folder}; {len(left_out)} left out.")
    if not done.ok:
        say(
            "The guard refused some files. Fix them in the store, or take a secret out of it with "
            "'hardwon purge --value', and export again.",
            err=True,
        )
        click.get_current_context().exit(1)


@click.command()
@click.argument("folders", metavar="[DIR]...", nargs=-1, type=_SOURCE)
# HARDWON_JUDGE is ignored: an audit sends notes to a judge only when asked explicitly.
@click.option(
    "--judge",
    shell_complete=judges,
    metavar="JUDGE",
    help="Also have this judge look for contradictions and planted instructions.",
)
@click.option("--strict", is_flag=True, help="Exit 1 on any finding, serious or not.")
@json_option
@click.pass_context
def audit(
    ctx: click.Context, folders: Sequence[Path], judge: str | None, strict: bool, as_json: bool
) -> None:
    """Check Claude Code's memory for secrets and broken links.

    With no DIR, checks all of yours. It needs no store and writes nothing. Exits 1 on a serious
    finding.
    """
    from hardwon.integrations.install import claude_memory

    projects: dict[Path, list[Path]] = {}
    for project in claude_memory.projects_in_scope(None):
        for folder in claude_memory.memory_folders(project):
            projects.setdefault(folder.resolve(), []).append(project)
    audits = []
    for folder in folders or memory_folders(Path.cwd()):
        with doing("Auditing"):
            own = projects.get(folder.resolve(), [])
            audits.append(audit_folder(folder, judge=judge, projects=own))
        if not as_json:
            _print_findings(audits[-1])
    findings = [(audit.folder, finding) for audit in audits for finding in audit.findings]
    serious = sum(finding.serious for _, finding in findings)
    notes = sum(audit.notes for audit in audits)
    if as_json:
        rows = [
            {"file": os.path.join(folder, f.path), **f._asdict(), "serious": f.serious}
            for folder, f in findings
        ]
        checked = [audit.folder for audit in audits]
        print_json({"folders": checked, "notes": notes, "serious": serious, "findings": rows})
    elif audits:
        say(
            f"Checked {counted(notes, 'note')} in {counted(len(audits), 'folder')}: "
            f"{counted(len(findings), 'finding')}, {serious} serious."
        )
    else:
        say("Claude Code has no memory folder for this user. Name one: hardwon audit DIR")
    ctx.exit(1 if serious or (strict and findings) else 0)


def _print_findings(audit: Audit) -> None:
    for found in audit.findings:
        level, colour = ("serious", "red") if found.serious else ("warning", "yellow")
        place = f"{audit.folder / found.path}:{found.line}"
        say(one_line(f"{place}: {level}: {found.message} ({found.kind})"), fg=colour)
