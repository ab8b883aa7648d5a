"""Match past failures to the notes of every layer, and count them before and after each note."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path

from hardwon.evidence.recurrence import Covered, Failure, Recurrence, Tally, editing_tally
from hardwon.files import StrPath
from hardwon.harnesses.transcripts.events import time_of
from hardwon.harnesses.transcripts.lines import read_lines
from hardwon.harnesses.transcripts.storage import open_transcript
from hardwon.notes.note import Note
from hardwon.reflection.episode import Episode
from hardwon.reflection.history import MistakeReport, Past, read_past
from hardwon.reflection.ledger import LedgerFolder, key_of
from hardwon.reflection.mistakes import covering_notes, group_mistakes
from hardwon.runs.context import Context
from hardwon.runs.visible_notes import VisibleNotes
from hardwon.store.costs import record_costs
from hardwon.store.stale_marks import checksum_of
from hardwon.store.view import LIVE


def tally_mistakes(layers: Mapping[str, Context], paths: Iterable[StrPath]) -> MistakeReport:
    """Report the repeated mistakes, each with its note's counts.

    `layers` has the project's store first, each under the prefix of its notes' names. The counts
    are saved only for the project's own transcripts, since named ones may be anyone's.
    """
    project = next(iter(layers.values()))
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    past = read_past(given, project.project)
    mistakes = group_mistakes(past.failures)
    notes = {prefix: _active(context) for prefix, context in layers.items()}
    named = {prefix + note.slug: note for prefix, own in notes.items() for note in own}
    cited = LedgerFolder(project.repo).read().covers
    names = covering_notes(mistakes, named, past.failures, cited)
    causes = defaultdict(list, {id: [*own] for id, own in cited.items()})
    for cause, name in names.items():
        causes[named[name].id].append(cause)
    counts: dict[str, Recurrence | None] = {}
    for prefix, context in layers.items():
        repo, is_saved = context.repo, not given and bool(past.spans)
        with editing_tally(repo.root) if is_saved else nullcontext(Tally({}, {})) as tally:
            _add(tally, past, notes[prefix], causes)
        ledger = repo.view().ledger
        found = {id: each for id in tally.notes if (each := tally.recurrence(ledger, id))}
        counts |= {prefix + note.slug: found.get(note.id) for note in notes[prefix]}
        if is_saved and found:
            record_costs(repo.private, {id: each.before + each.after for id, each in found.items()})
    rows = [each._replace(note=names.get(each.cause)) for each in mistakes]
    rows = [each._replace(recurrence=counts.get(each.note or "")) for each in rows]
    return past.report(rows, project.guard())


def _active(context: Context) -> list[Note]:
    view = context.repo.view()
    return VisibleNotes(view, context, context.guard()).without_secrets(view.notes(view.rows(LIVE)))


def _add(
    tally: Tally, past: Past, notes: Sequence[Note], causes: Mapping[str, Sequence[str]]
) -> None:
    """Add the conversations, and each note's failures. Those that were counted before stay."""
    tally.spans.update({key_of(id): span for id, span in past.spans.items()})
    failures: dict[str, list[Episode]] = defaultdict(list)
    for episode in past.failures:
        failures[episode.signature.cause if episode.signature else ""].append(episode)
    given_at = cache(_notes_given)
    for note in (note for note in notes if note.id in causes or note.id in tally.notes):
        known = tally.notes.get(note.id, Covered(0, [], {}))
        # A mistake whose earlier transcripts are gone no longer looks repeated.
        earlier = known.causes if known.checksum == checksum_of(note) else ()
        own = sorted({*earlier, *causes.get(note.id, ())})
        counted = {id: each for id, each in known.failures.items() if each.cause in own}
        for cause, episode in [(name, each) for name in own for each in failures[name]]:
            if episode.id not in counted:
                at = given_at(past.files[episode.id]).get(note.path.rpartition("/")[2])
                was_given = at is not None and at <= episode.time
                conversation = key_of(episode.conversation)
                counted[episode.id] = Failure(cause, conversation, episode.time, was_given)
        tally.notes[note.id] = Covered(checksum_of(note), own, counted)


def _notes_given(transcript: Path) -> dict[str, float]:
    """Return when a transcript first shows each note's file name in what hardwon told the agent."""
    found: dict[str, float] = {}
    with suppress(OSError), open_transcript(transcript) as file:
        for line in (line for line, _ in read_lines(file) if b"learned" in line):
            with suppress(ValueError, TypeError, AttributeError, RecursionError):
                # A harness may escape what a hook says.
                text = re.sub("&lt;(/?learned)&gt;", r"<\1>", line.decode(errors="replace"))
                at = time_of(json.loads(text))
                for block in text.split("<learned>")[1:] if at else ():
                    for name in _file_names(block.partition("</learned>")[0]):
                        found.setdefault(name, at)
    return found


def _file_names(block: str) -> list[str]:
    words = re.split(r"\\n|[\s()\[\]\"\\/:]", block)
    return [word for word in words if word.endswith(".md")]
