"""Read past conversations, and report the mistakes that they repeat."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from hardwon.errors import FormatError
from hardwon.guard.guard import Guard
from hardwon.guard.returned import Returned, credentials_returned
from hardwon.guard.secrets import is_matchable
from hardwon.harnesses.transcripts.events import Event, Status
from hardwon.harnesses.transcripts.reader import Transcript
from hardwon.harnesses.transcripts.search import Found, transcripts_at, transcripts_of
from hardwon.harnesses.transcripts.storage import status_of
from hardwon.notes.note import Note
from hardwon.progress import tracked
from hardwon.reflection.episode import Episode
from hardwon.reflection.episodes import find_episodes
from hardwon.reflection.mistakes import Mistake, covering_notes, group_mistakes, without_copies
from hardwon.reflection.off_limits import without_off
from hardwon.runs.env_files import secrets_in_env_files
from hardwon.store.locate import find_project

StrPath = str | os.PathLike[str]
# What a process has found in a transcript is kept in memory while that does not change.
_REMEMBERED = 4096


class MistakeReport(NamedTuple):
    """The repeated mistakes, worst first, and what was read to find them.

    `skipped` has each file that could not be read, with the reason. `unknown_lines` counts the
    lines of the others that were not understood.
    """

    mistakes: list[Mistake]
    conversations: int
    failures: int
    skipped: list[tuple[Path, str]]
    unknown_lines: int


class Past(NamedTuple):
    """The failures in some transcripts, unscrubbed, with the file of each by its id.

    `spans` has the first and the last time of each conversation.
    """

    failures: list[Episode]
    files: dict[str, Path]
    spans: dict[str, tuple[float, float]]
    skipped: list[tuple[Path, str]]
    unknown_lines: int

    def report(self, mistakes: Iterable[Mistake], guard: Guard) -> MistakeReport:
        mistakes = list(mistakes)
        returned = self._credentials_around(mistakes)
        rows = [
            _scrubbed(mistake, lambda t: guard.scrub(returned.masked(t))) for mistake in mistakes
        ]
        counts = len(self.spans), len(self.failures)
        return MistakeReport(rows, *counts, self.skipped, self.unknown_lines)

    def _credentials_around(self, mistakes: Sequence[Mistake]) -> Returned:
        """Return the credentials in the transcripts that the rows quote, which only those know."""
        values: set[str] = set()
        files = {
            (each.signature.line, each.command, each.fix): self.files[each.id]
            for each in self.failures
            if each.signature
        }
        for path in {files.get((each.error, each.command, each.fix or "")) for each in mistakes}:
            with suppress(OSError, FormatError):  # It has just been deleted.
                values.update(_credentials_in(path, status_of(path)) if path else ())
        (returned := Returned()).add_values(filter(is_matchable, values))
        return returned


def find_transcripts(paths: Iterable[StrPath] = (), project: StrPath | None = None) -> Found:
    """Return the transcripts at these paths, or with none those of the project at a folder.

    Conversations that went on while memory was off are among the skipped.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if given:
        return without_off(transcripts_at(map(Path, given)))
    return without_off(transcripts_of(*find_project(Path(project or ".")), os.environ))


def find_mistakes(
    paths: Iterable[StrPath] = (),
    *,
    project: StrPath | None = None,
    notes: Iterable[Note] = (),
    guard: Guard | None = None,
) -> MistakeReport:
    """Report the mistakes that agents repeat, without calling a model or writing anything.

    `paths` are files or folders of transcripts. With none, those of `project` are read, which is
    the working folder by default. Each mistake names the one of `notes` that covers it. Its text is
    scrubbed by `guard`, which by default knows the secrets in the environment and the env files.
    """
    past, folder = read_past(paths, project), os.path.abspath(project or ".")
    guard = guard or Guard(environ=os.environ, found=lambda _: secrets_in_env_files([folder]))
    mistakes = group_mistakes(past.failures)
    names = covering_notes(mistakes, {note.slug: note for note in notes}, past.failures)
    return past.report([each._replace(note=names.get(each.cause)) for each in mistakes], guard)


def read_past(paths: Iterable[StrPath], project: StrPath | None) -> Past:
    """Read the transcripts that `find_transcripts` finds."""
    transcripts, skipped = find_transcripts(paths, project)
    failures, files, unknown = list[Episode](), dict[str, Path](), 0
    spans: dict[str, tuple[float, float]] = {}
    for transcript in tracked(transcripts, "Reading conversations"):
        try:
            read = _read(transcript.path, transcript.status())
        except OSError as error:  # Harnesses delete old transcripts at any time.
            skipped.append((transcript.path, f"{error.strerror}."))
            continue
        except FormatError as error:  # Or empty them.
            skipped.append((transcript.path, str(error)))
            continue
        failures += read.failures
        files |= {each.id: transcript.path for each in read.failures}
        times = [*read.times, *filter(None, spans.get(read.conversation, ()))]
        spans[read.conversation] = min(times, default=0), max(times, default=0)
        unknown += read.unknown
    return Past(without_copies(failures), files, spans, skipped, unknown)


class _Read(NamedTuple):
    conversation: str
    failures: Sequence[Episode]
    times: Sequence[float]
    unknown: int


@lru_cache(_REMEMBERED)
def _read(path: Path, _: Status) -> _Read:
    transcript, times, failures = Transcript(path), list[float](), []
    for each in find_episodes(_timed(transcript.events(), times)).episodes:
        if each.kind == "failure":
            output = tuple(part for part in each.parts if part.source == "output")
            failures.append(each._replace(parts=output[:1]))
    return _Read(transcript.conversation, failures, times, transcript.unknown)


@lru_cache(_REMEMBERED)
def _credentials_in(path: Path, _: Status) -> frozenset[str]:
    texts = (event.text for event in Transcript(path).events())
    return frozenset(value for text in texts for value in credentials_returned(text))


def _timed(events: Iterable[Event], times: list[float]) -> Iterator[Event]:
    """Pass the events on, and keep the times of the first and of the latest."""
    for event in events:
        if event.time:
            times[1:] = [event.time]
        yield event


def _scrubbed(mistake: Mistake, scrub: Callable[[str], str]) -> Mistake:
    return mistake._replace(
        error=scrub(mistake.error),
        command=scrub(mistake.command),
        fix=mistake.fix and scrub(mistake.fix),
    )
