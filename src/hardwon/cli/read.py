"""The commands that only read the store: list, search, show, log, blame and stats."""

import difflib
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from hardwon.cli.common import (
    current_run,
    json_option,
    note_argument,
    open_holder,
    open_store,
    print_json,
    print_rows,
    read_text,
    runs,
    say,
    store_option,
)
from hardwon.errors import Invalid, Missing
from hardwon.guard.display import counted
from hardwon.host.json_values import plain
from hardwon.notes.frontmatter import STATUSES
from hardwon.notes.layout import CONFIG
from hardwon.notes.note import MARKS, Note

if TYPE_CHECKING:
    from hardwon.api import Store
    from hardwon.evidence.blame import NoteChange as NoteChange
    from hardwon.evidence.blame import NoteOrigin as NoteOrigin
    from hardwon.evidence.counts import Evidence, Fates, Stats
    from hardwon.evidence.counts import RunCounts as RunCounts
    from hardwon.evidence.experiment import MeasuredEffect as MeasuredEffect
    from hardwon.evidence.history import Change
    from hardwon.runs.browse import Seen

_DELIVERY_LABELS = {"given": "given", "recalled": "recalled", "held_back": "held back"}

_at_option = click.option(
    "--at",
    metavar="RUN",
    shell_complete=runs,
    help="Look at the store as this run saw it, or at this commit.",
)
_BLAME_RUNS = 20
_VERDICTS = {"hurts": "it hurts", "helps": "it helps", "unknown": "no effect is shown"}


@click.command("list")
@click.option("--all", "everything", is_flag=True, help="Include notes that are out of use.")
@click.option(
    "--status",
    type=click.Choice(STATUSES, case_sensitive=False),
    help="List only notes with this status.",
)
@click.option(
    "--at",
    metavar="RUN",
    shell_complete=runs,
    help="List what this run saw, or the notes at this commit.",
)
@json_option
@store_option
def list_(everything: bool, status: str | None, at: str | None, as_json: bool) -> None:
    """List the notes, or those that a run saw.

    A shared store's notes are named STORE/NOTE.
    """
    store = open_store()
    seen = None
    with suppress(Missing, Invalid):
        seen = store.seen(at) if at else None
    if seen and not (everything or status):
        return _print_seen(seen, [*seen.given, *seen.recalled], as_json)
    notes = store.notes(None if everything else status or "active", at=at)
    if seen:
        return _print_seen(seen, notes, as_json)
    if not (everything or status or as_json):
        notes += [note for note in store.notes("pending", at=at) if note.waits]
    found = [(store, note) for note in notes]
    for layer in () if at else store.layers(None)[1:]:
        found += [(layer, note) for note in layer.notes(None if everything else status or "active")]
    _print_notes(store, found, as_json, "No notes. Add one with 'hardwon add', or import a folder.")


def _print_seen(seen: "Seen", notes: Sequence[Note], as_json: bool) -> None:
    how = {note.id: field for field in _DELIVERY_LABELS for note in getattr(seen, field)}
    if as_json:
        return print_json([plain(note) | {"seen": how.get(note.id)} for note in notes])
    print_rows(
        (note.slug, _DELIVERY_LABELS.get(how.get(note.id, ""), "not shown"), note.description)
        for note in notes
    )
    summary = f"Run {seen.run} started from {seen.seed[:10]}, with {len(seen.given):,} given"
    say(summary + (f" and {seen.left_out:,} left out." if seen.left_out else "."), err=True)
    if seen.held_back:
        say(f"Held back: {', '.join(note.slug for note in seen.held_back)}", err=True)


@click.command()
@click.argument("text")
@click.option(
    "--limit", "-n", type=click.IntRange(1), default=10, show_default=True, help="How many to list."
)
@json_option
@store_option
def search(text: str, limit: int, as_json: bool) -> None:
    """Find the active notes that are relevant to a text."""
    store, query = open_store(), read_text(text)
    store.prepare_search(lambda step: say(step, err=True))
    found = store.search_all(query, limit)
    if notice := store.context.searcher.notice:
        say(notice, err=True)
    _print_notes(store, found, as_json, "No note matches that.")


def _print_notes(
    project: "Store", found: Sequence[tuple["Store", Note]], as_json: bool, nothing: str
) -> None:
    if as_json:
        return print_json([plain(note) | {"store": store.role.name} for store, note in found])
    if not found:
        return say(nothing, err=True)
    rows = []
    for store, note in found:
        name = note.slug if store is project else f"{store.role.name}/{note.slug}"
        status = f"waits for {note.branch}" if note.waits else note.status
        is_hidden = status == "active" and store is not project and project.overridden(note)
        rows.append((name, "overridden" if is_hidden else status, note.description))
    is_plain = all(status == "active" for _, status, _ in rows)
    return print_rows(row[::2] if is_plain else row for row in rows)


@click.command()
@note_argument()
@_at_option
@json_option
@store_option
def show(note: str, at: str | None, as_json: bool) -> None:
    """Show one note, and how the runs that had it did.

    NOTE is its slug or id, or STORE/NOTE for one in a shared or your personal store.
    """
    store, note = (open_store(), note) if at else open_holder(note)
    found = store.note(note, at=at)
    counts = None if at else store.evidence(found.path)
    caveat = "" if at else store.caveat(found.path)
    teacher = "" if at else store.taught_by(found.path)
    if as_json:
        now = {"caveat": caveat, "taught_by": teacher}
        where = {"store": store.role.name}
        return print_json(plain(found) | where | (plain(counts) | now if counts else {}))
    say(found.name, bold=True)
    facts = {
        "store": store.role.name,
        "file": found.path,
        "id": found.id,
        "type": ", ".join(filter(None, (found.type, found.kind))),
        "status": found.status + (f" by {found.superseded_by}" if found.superseded_by else ""),
        "waits for": found.branch if found.waits else "",
        "from branch": "" if found.waits else found.branch,
        **{name: ", ".join(items) for name, items in found.triggers.stated().items()},
        "marked": _marks(store, found),
        "caveat": caveat,
        "taught by": teacher,
        "learned in": ", ".join(found.runs) + (" (untrusted)" if found.untrusted else ""),
        "uses": str(found.uses),
    }
    print_facts([*facts.items(), *(evidence_facts(counts) if counts else ())])
    say(f"\n{found.text or found.description}")


def _marks(store: "Store", note: Note) -> str:
    marks = [mark for mark in MARKS if getattr(note, mark)]
    waits = note.stop and any(each.path == note.path for each in store.unconfirmed_stops())
    command = f"hardwon stop {note.slug}{store.role.flag}"
    return ", ".join(marks) + (f" (confirm it with '{command}')" if waits else "")


@click.command()
@note_argument(required=False)
@click.option("--run", metavar="ID", shell_complete=runs, help="Show only this run.")
@click.option(
    "--limit", "-n", type=click.IntRange(1), default=20, show_default=True, help="How many to list."
)
@_at_option
@json_option
@store_option
def log(note: str | None, run: str | None, limit: int, at: str | None, as_json: bool) -> None:
    """Show the store's history, or one note's or run's."""
    store, note = open_holder(note) if note and not (at or run) else (open_store(), note)
    changes = store.log(limit, note=note, run=run, at=at)
    if as_json:
        return print_json(changes)
    for change in changes:
        _print_change(change)
    with suppress(Missing, Invalid):
        if about := run or at:
            seen = store.seen(about)
            say(f"\nRun {about} started from {seen.seed[:10]}.", bold=True)
            delivered = (
                (label, note)
                for field, label in _DELIVERY_LABELS.items()
                for note in getattr(seen, field)
            )
            print_rows((label, note.slug, note.description) for label, note in delivered)
    if not changes:
        say("No commit matches that.", err=True)


def _print_change(change: "Change") -> None:
    say(f"{change.sha[:10]}  {when(change.time)}  {change.subject}")
    for record in change.records:
        facts = [
            *(
                f"{label} {len(ids)}"
                for field, label in _DELIVERY_LABELS.items()
                if (ids := getattr(record, field))
            ),
            record.outcome,
            record.judge and f"judged by {record.judge}",
        ]
        lines = [", ".join(str(fact) for fact in facts if fact), *map(" ".join, record.events)]
        for line in filter(None, lines):
            say(f"{'':12}{line.strip()}", dim=True)


@click.command()
@note_argument()
@click.option(
    "--limit", "-n", type=click.IntRange(0), help=f"How many runs to list. Default: {_BLAME_RUNS}."
)
@click.option("--all", "everything", is_flag=True, help="List every run, as --json does.")
@json_option
@store_option
def blame(note: str, limit: int | None, everything: bool, as_json: bool) -> None:
    """Show where a note came from, and where it spread."""
    if limit is None and not as_json:
        limit = _BLAME_RUNS
    store, note = open_holder(note)
    found = store.blame(note, None if everything else limit)
    if current_run():
        # A run's evidence is never judged, so no agent may read it.
        found = found._replace(origin=found.origin._replace(evidence=[]))
        # Nor may it read words that a person has taken out.
        found = found._replace(history=[s._replace(before=None, after=None) for s in found.history])
    if as_json:
        return print_json(plain(found) | {"store": store.role.name})
    say(f"{found.note.slug} ({found.note.status})", bold=True)
    say(found.note.description + "\n")
    print_facts(
        [("store", store.role.name), *_origin_facts(found.origin), *evidence_facts(found.counts)]
    )
    _print_table("History", [_step_row(step) for step in found.history], len(found.history))
    _print_edits(found.history)
    readers = [(r.run, when(r.time), r.outcome or "") for r in found.given_to.items]
    _print_table("Runs that were given it", readers, found.given_to.total)
    wrote = [(child.slug, child.status, f"by {child.run}") for child in found.wrote.items]
    _print_table("Notes that those runs wrote", wrote, found.wrote.total)


@click.command()
@click.option(
    "--limit", "-n", type=click.IntRange(0), default=50, show_default=True, help="How many to list."
)
@click.option("--all", "everything", is_flag=True, help="List every note.")
@json_option
@store_option
def stats(limit: int, everything: bool, as_json: bool) -> None:
    """Count runs, decisions, judge calls and each note's uses."""
    store = open_store()
    found = store.stats(None if everything else limit)
    if as_json:
        return print_json(found)
    print_facts(_store_facts(found, store.fates()))
    if covering := found.mistakes[: None if everything else limit]:
        say("\nMistakes that notes cover, in this machine's conversations:", bold=True)
        print_rows((each.slug, each.recurrence.summary) for each in covering if each.recurrence)
    if not found.notes:
        return None
    say()
    tested = any(note.effect for note in found.notes)
    head = ("note", "given", "succeeded", "failed", "used", "succeeded", "failed")
    print_rows([(*head, "effect" if tested else ""), *map(_note_row, found.notes)])
    listable = found.statuses["active"] + found.statuses.get("suspended", 0)
    if more := listable - len(found.notes):
        say(f"{more:,} more. Pass --all to see them.", dim=True)
    if not found.holdback:
        hint = f"To measure one, commit a holdback in {store.path / CONFIG}."
        say(f"\nCounts cannot show an effect. {hint}", dim=True)
    return None


def when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def print_facts(facts: Iterable[tuple[str, str]]) -> None:
    print_rows((name, value) for name, value in facts if value)


def evidence_facts(counts: "Evidence") -> list[tuple[str, str]]:
    from hardwon.curation.report import explain  # `list` and `search` do without it.

    facts = [
        ("rank", f"low until a run uses it: {explain(counts.doubt)}" if counts.doubt else ""),
        ("its mistake", f"{seen.summary} (on this machine)" if (seen := counts.recurrence) else ""),
        ("given to", _runs(counts.given)),
        ("used by", _runs(counts.used)),
        ("relearned by", counted(counts.relearned, "run") if counts.relearned else ""),
    ]
    if (effect := counts.effect) is None:
        why = "no run under test has an outcome yet" if counts.under_test else "not under test"
        return [*facts, ("effect", f"not measured: {why}")]
    given, held = effect[-4:-2], effect[-2:]
    return [
        *facts,
        ("effect", _effect(effect)),
        ("with it", f"{given[0]:,} of {counted(sum(given), 'run')} succeeded"),
        ("without it", f"{held[0]:,} of {counted(sum(held), 'run')} succeeded"),
    ]


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items() if number)


def _runs(runs: "RunCounts") -> str:
    ended = _counts({"succeeded": runs.success, "failed": runs.failure})
    return counted(runs.runs, "run") + (f": {ended}" if ended else "")


def _effect(effect: "MeasuredEffect") -> str:
    if effect.estimate is None:
        return "too few runs"
    low, estimate, high = (f"{100 * x:+.0f}" for x in (effect.low, effect.estimate, effect.high))
    return f"{_VERDICTS[effect.verdict]}: {estimate} points ({low} to {high})"


def _origin_facts(origin: "NoteOrigin") -> list[tuple[str, str]]:
    step = origin.step
    return [
        ("taught by", origin.taught_by),
        ("written by", describe_runs(origin.runs, origin.untrusted)),
        *(("evidence", text) for text in origin.evidence),
        (f"{step.verb} by", f"{_who(step)}, {when(step.time)}") if step else ("", ""),
        ("answers", describe_answers(origin.answers)),
    ]


def describe_runs(ids: Sequence[str], untrusted: bool) -> str:
    """Name the runs that wrote a note, and say whether they were untrusted."""
    return ", ".join(ids) + (", which may have read untrusted text" if ids and untrusted else "")


def describe_answers(answers: Mapping[str, float]) -> str:
    return ", ".join(f"{question} {probability:.2f}" for question, probability in answers.items())


def _who(step: "NoteChange") -> str:
    return f"the judge {step.by}" if step.judged else step.by


def _step_row(step: "NoteChange") -> tuple[str, ...]:
    detail = "" if step.verb == "accepted" else step.detail
    what = "kept" if detail.startswith("kept") else f"{step.verb} {detail}"
    return step.sha[:10], when(step.time), what, _who(step), f"run {step.run}" if step.run else ""


def _print_edits(history: Sequence["NoteChange"]) -> None:
    for step in history:
        if step.before is not None and step.after is not None:
            say(f"\nEdit {step.sha[:10]} by {step.by}:", bold=True)
            for line in changed_lines(step.before, step.after):
                say(f"  {line}")


def changed_lines(before: str, after: str) -> list[str]:
    """Return the removed lines, each after "- ", and the added lines, each after "+ "."""
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm=""))
    return [f"{line[0]} {line[1:]}" for line in lines[2:] if not line.startswith("@@")]


def _print_table(title: str, rows: Sequence[Sequence[str]], total: int) -> None:
    say(f"\n{title}: {total:,}" if total else f"\n{title}: none", bold=True)
    print_rows(rows)
    if total > len(rows):
        say(f"{total - len(rows):,} more. Pass --all to see them.", dim=True)


def _store_facts(found: "Stats", fates: "Fates") -> list[tuple[str, str]]:
    from hardwon.evidence.counts import RECENT

    ended = _counts(found.outcomes | {"served by a workflow": found.served})
    judges = [
        f"{use.judge}: {counted(use.calls, 'call')} for {counted(use.runs, 'run')}, "
        f"{use.sent_bytes:,} bytes sent, {use.input_tokens:,} tokens in, {use.output_tokens:,} out"
        for use in found.judges
    ]
    return [
        ("notes", _counts(found.statuses) or "none"),
        ("runs", f"{found.runs:,}" + (f": {ended}" if ended else "")),
        ("lately", _runs(found.recent) if found.runs > RECENT else ""),
        ("decline", found.decline.summary if found.decline else ""),
        (
            "new notes",
            _counts(dict(zip(("accepted", "held", "turned down"), fates[:3], strict=True))),
        ),
        ("decisions", _counts(found.decisions)),
        *(("judge", usage) for usage in judges or ["no calls"]),
        ("holdback", f"{found.holdback:g}" if found.holdback else "off"),
    ]


def _note_row(note: "Evidence") -> tuple[str, ...]:
    name = note.slug if note.status == "active" else f"{note.slug} ({note.status})"
    counts = (f"{number:,}" for number in (*note.given, *note.used))
    return name, *counts, _effect(note.effect) if note.effect else ""
