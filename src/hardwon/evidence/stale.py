"""List the notes that may be stale, for a person to decide on: failing, unused or outdated.

A false alarm costs a person's time, so a file name counts only on some sign that it was this
project's: git has seen the file deleted, or it would lie in a folder that is still there.
"""

import os
import re
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from hardwon.errors import Invalid
from hardwon.evidence.experiment import with_verdict
from hardwon.evidence.history import Page
from hardwon.evidence.recurrence import read_tally
from hardwon.files import StrPath
from hardwon.guard.guard import Guard, masked
from hardwon.lazy import LazyModule
from hardwon.notes.note import Note
from hardwon.store import queries
from hardwon.store.ledger import KEPT
from hardwon.store.locate import is_settled, own_git
from hardwon.store.repository import Repository
from hardwon.store.stale_marks import mark_of, replace_marks
from hardwon.store.view import View

# Every start in a project loads this module, and few need subprocess.
if TYPE_CHECKING:
    from hardwon.git import command as git_command
else:
    git_command = LazyModule("hardwon.git.command")

MANY_RUNS = 50
DAY = 86_400
# A note is old and unused after either number of runs and days. Runs alone would age a busy
# store's notes in a day, and never those of a quiet one.
_UNUSED_AFTER = ((MANY_RUNS, 30 * DAY), (5, 180 * DAY))

PAIR_KEPT = "pair-"
"""In a `kept` event, this and their key say only that two notes are fine side by side."""

_Key = TypeVar("_Key")
_Suffixes = frozenset[str]
"""Paths in lower case, each from every one of its folders on."""

_MAX_PATH = 200
_MAX_WALKED = 200_000
_MAX_COMMITS = 5000
_GIT_SECONDS = 5.0
# With this many names, and most of them unknown, the notes are about some other project.
_ENOUGH_TO_TELL = 5

_SENTENCE_END = re.compile(r"(?<!e\.g)(?<!i\.e)[.!?]\s|\n\s*\n|\n(?=\s*[-*#\d])|。")
_WORD = re.compile(r"[^\s`'\"()\[\],;|“”‘’\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]+")
_FILE = re.compile(r"(?:\./)?((?:[\w.@-]+/)*+[\w.-]*\w\.[A-Za-z][A-Za-z0-9]{0,9})(?:[:#].*)?")
_SAYS_GONE = re.compile(
    r"(?i)\b(removed|deleted|renamed|moved|replaced|dropped|gone|no longer|used to|formerly"
    r"|there is no|not exist|n't exist|never (add|create|commit))\b"
)
_SAYS_NOT_YET = re.compile(
    r"(?i)\b(creat\w+|generat\w+|writ\w+|produc\w+|outputs?|sav\w+|add|new|cop(y|ies)|example"
    r"|e\.g|such as|like|if|optional\w*|upstream|repo|repository|branch)\b"
)
_PLACEHOLDER = re.compile(r"(?i)(^|[/_.-])(foo|bar|baz|x+|xyz|name|my|your|example|y{4}|n{2,})\b")
_GENERATED_FOLDERS = frozenset(
    {"build", "dist", "out", "target", "node_modules", "vendor", "tmp", "logs", "venv", ".venv"}
    | {".git", ".learning", "__pycache__", "coverage"}
)


class Stale(NamedTuple):
    """A note that may have outlived its use."""

    note: Note
    reason: str
    """`missing_file`, `keeps_failing` or `unused`."""
    files: Sequence[str] = ()
    given: int = 0
    """How many runs left it unused, or how many conversations had it and made its mistake."""
    days: int = 0
    """For an unused note, the days since it was written or last edited."""

    @property
    def why(self) -> str:
        if self.files:
            return f"it names {', '.join(self.files)}, which the project no longer has"
        if self.reason == "keeps_failing":
            return f"{self.given:,} conversations on this machine had it, and made its mistake"
        return f"{self.given:,} runs were given it, and none used it in {self.days:,} days"


def project_folder(project: StrPath | None) -> Path | None:
    if project and not Path(project).expanduser().is_dir():
        raise Invalid("The project is not a folder. Give the one that the notes' paths start from.")
    return Path(project).expanduser().absolute() if project else None


def stale(
    repo: Repository, guard: Guard, project: Path | None, limit: int | None, offset: int
) -> Page[Stale]:
    """List the stale notes: those that name missing files, then failing ones, then unused."""
    view, tally = repo.view(), read_tally(repo.root)
    kept: defaultdict[str, set[str]] = defaultdict(set)
    for id, detail in view.ledger.restorations():
        if PAIR_KEPT not in detail:
            kept[id].update(detail.split())
    broken = {
        row: [guard.scrub(file) for file in files]
        for (row, id), named in (_naming_missing(view, project) if project else {}).items()
        if (files := [file for file in named if _path_hash(file) not in kept.get(id, ())])
    }
    now, fewest = time.time(), min(runs for runs, _ in _UNUSED_AFTER)
    unused = [
        (row, id, count, int(now - since) // DAY)
        for row, id, count, since in queries.never_used(view, fewest)
        if id not in kept and any(count >= n and now - since >= age for n, age in _UNUSED_AFTER)
    ]
    # An agent may follow a note without saying so.
    helping = {id for id, effect in with_verdict(view.db).items() if effect.verdict == "helps"}
    helping |= tally.working(view.ledger)
    given = {row: (count, days) for row, id, count, days in unused if id not in helping}
    counts = tally.failing(view.ledger)
    failing = {row: count for id, count in counts.items() for row in view.active_rows_with_id(id)}
    rows = list(broken | failing | given)
    shown = rows[offset:][:limit]
    found = [
        Stale(masked(note, guard), "missing_file", broken[row])
        if row in broken
        else Stale(masked(note, guard), "keeps_failing", given=failing[row])
        if row in failing
        else Stale(masked(note, guard), "unused", (), *given[row])
        for row, note in zip(shown, view.notes(shown), strict=True)
    ]
    return Page(found, len(rows))


def mark_stale(repo: Repository, guard: Guard, project: Path | None) -> list[Stale]:
    """Mark the stale notes for agents to see, and return those that were not marked before."""
    found = {each.note.id: each for each in stale(repo, guard, project, None, 0).items}
    marks = {id: mark_of(each.note, each.reason, each.files) for id, each in found.items()}
    return [found[id] for id in replace_marks(repo.private, marks)]


def kept_detail(view: View, note: Note, project: Path | None) -> str:
    """Build the event detail for a stale note that a person keeps. It has hashes, not paths."""
    broken = _naming_missing(view, project) if project else {}
    files = [file for (_, id), named in broken.items() if id == note.id for file in named]
    return " ".join([KEPT, *map(_path_hash, files)])


def _path_hash(file: str) -> str:
    return f"{zlib.crc32(file.encode()):08x}"


def _naming_missing(view: View, project: Path) -> dict[tuple[int, str], list[str]]:
    rows = queries.texts_with_file_names(view)
    return missing_files({(row, id): text for row, id, text in rows}, project)


class Attention(NamedTuple):
    """What waits for a person. Notes that were shown to hurt are among the held ones."""

    held: int
    hurting: int
    stale: int
    pending: list[str]
    problems: list[str]


class Mention(NamedTuple):
    path: str
    assumed_present: bool
    """Whether the sentence takes the file to be there, and is no example or plan."""


def missing_files(texts: Mapping[_Key, str], project: Path) -> dict[_Key, list[str]]:
    """Return the files that each text names and the project no longer has."""
    named = {key: found for key, text in texts.items() if (found := mentions(text))}
    gone = _gone({mention for found in named.values() for mention in found}, project)
    lacking = {key: [m.path for m in found if m in gone] for key, found in named.items()}
    return {key: list(dict.fromkeys(paths)) for key, paths in lacking.items() if paths}


@lru_cache(maxsize=32_768)
def mentions(text: str) -> tuple[Mention, ...]:
    """Find the relative file names in a text, except those that it says are gone."""
    found = []
    for sentence in _SENTENCE_END.split(text):
        words = (word.removesuffix("**").removeprefix("**") for word in _WORD.findall(sentence))
        dotted = (word.rstrip(".:!?") for word in words if "." in word and len(word) < _MAX_PATH)
        paths = [match[1] for word in dotted if (match := _FILE.fullmatch(word))]
        if paths and not _SAYS_GONE.search(prose := _without_paths(sentence)):
            assumed_present = not _SAYS_NOT_YET.search(prose)
            found += [Mention(path, assumed_present) for path in paths if ".." not in path]
    return tuple(found)


def _without_paths(sentence: str) -> str:
    return " ".join(word for word in sentence.split() if "/" not in word)


def _gone(named: set[Mention], project: Path) -> set[Mention]:
    paths = {mention.path for mention in named}
    if not (absent := {path for path in paths if not os.path.lexists(project / path)}):
        return set()
    likely = {path for path in absent if _would_lie_in(project, path)}
    if not (likely or _in_git(project)) or (files := _files(project, absent, likely)) is None:
        return set()
    present, lost = files
    # A note may give a path from any folder of the project, or only a file's name.
    absent = {path for path in absent if path.lower() not in present}
    proven = {path for path in absent if path.lower() in lost}
    likely &= absent - proven
    if len(likely) >= _ENOUGH_TO_TELL and len(likely) > len(paths) - len(absent - proven):
        likely = set()
    ignored = _ignored(project, proven | likely)
    return {
        mention
        for mention in named
        if (mention.path in proven or (mention.assumed_present and mention.path in likely))
        and mention.path not in ignored
    }


def _in_git(project: Path) -> bool:
    return (project / ".git").exists()


def _would_lie_in(project: Path, path: str) -> bool:
    *folders, _ = path.split("/")
    plain = _GENERATED_FOLDERS.isdisjoint(folders) and not _PLACEHOLDER.search(
        path.replace("_", "-")
    )
    return bool(folders) and plain and os.path.isdir(project / folders[0])


def _files(project: Path, sought: set[str], likely: set[str]) -> tuple[_Suffixes, _Suffixes] | None:
    """Return suffixes of the project's paths, and of its deleted ones. None if unknown.

    They are complete only as far as it takes to tell which of the `sought` paths are gone.
    """
    paths = {path.lower() for path in sought}
    names = set(map(_name_of, paths))
    if not _in_git(project):
        walked = list(islice(_walk(project), _MAX_WALKED))
        present = _suffixes(path for path in walked if _name_of(path) in names)
        return (present, frozenset()) if len(walked) < _MAX_WALKED else None
    stamp = _git_stamp(project)
    if (tracked := (_tracked if stamp else _tracked.__wrapped__)(project, stamp)) is None:
        _tracked.cache_clear()
        return None
    by_name, removed = tracked
    lines = {line for name in names for line in by_name.get(name, ())}
    # S is a file outside a sparse checkout. A name that is not UTF-8 cannot be looked for.
    here = {x for x in lines if x[0] == "S" or "\ufffd" in x or os.path.lexists(project / x[2:])}
    present, unlinked = (_suffixes(x[2:] for x in each) for each in (here, lines - here))
    lost = frozenset(path for path in paths if path in removed or path in unlinked)
    if not present.issuperset(lost | {path.lower() for path in likely}):
        others = ("ls-files", "-z", "--others", "--exclude-standard")
        if not (done := git_command.git(project, *others, seconds=_GIT_SECONDS)).ok:
            return None
        present |= _suffixes(done.output.split("\0"))
    return present, lost


def _git_stamp(project: Path) -> tuple[int, ...]:
    """Return what changes whenever git's index or HEAD does, or nothing if it cannot be told."""
    try:
        folder = own_git(project)
        times = [os.stat(f"{folder}/{name}").st_ctime_ns for name in ("index", "HEAD", "logs/HEAD")]
    except OSError:
        return ()
    return tuple(times) if is_settled(max(times)) else ()


@lru_cache(maxsize=4)
def _tracked(project: Path, stamp: object) -> tuple[dict[str, list[str]], _Suffixes] | None:
    """Return the lines of `ls-files -t` by file name, and the suffixes of what git has deleted."""
    if not (done := git_command.git(project, "ls-files", "-t", "-z", seconds=_GIT_SECONDS)).ok:
        return None
    by_name: dict[str, list[str]] = {}
    for line in done.output.split("\0"):
        by_name.setdefault(_name_of(line[2:]), []).append(line)
    if not (head := git_command.git(project, "rev-parse", "--verify", "-q", "HEAD").output.strip()):
        return by_name, frozenset()
    staged = ("diff-index", "--cached", "--diff-filter=D", "--name-only", "-z", "HEAD", "--")
    removed = git_command.git(project, *staged, seconds=_GIT_SECONDS).output.split("\0")
    return by_name, _suffixes((*removed, *_deleted(project, head)))


@lru_cache(maxsize=4)
def _deleted(project: Path, head: str) -> list[str]:
    only_names = ("--format=", "--name-only", "-z", "--no-renames", "--no-show-signature")
    command = ("log", "--diff-filter=D", f"-{_MAX_COMMITS}", *only_names, head, "--")
    return git_command.git(project, *command, seconds=_GIT_SECONDS).output.split("\0")


def _ignored(project: Path, paths: set[str]) -> set[str]:
    """Return the paths that git ignores. They are made locally, so their absence says nothing."""
    ordered, found = sorted(paths), set[str]()
    for start in range(0, len(ordered) if _in_git(project) else 0, 500):
        command = ("-c", "core.quotePath=false", "check-ignore", "--no-index", "--")
        done = git_command.git(project, *command, *ordered[start : start + 500])
        found.update(done.output.splitlines())
    return found


def _walk(project: Path) -> Iterator[str]:
    for folder, inner, files in os.walk(project):
        inner[:] = [name for name in inner if name not in _GENERATED_FOLDERS]
        yield from (os.path.join(folder, name) for name in files)


def _name_of(path: str) -> str:
    return path.rpartition("/")[2].lower()


def _suffixes(paths: Iterable[str]) -> _Suffixes:
    parts = (path.lower().split("/") for path in paths)
    return frozenset("/".join(each[at:]) for each in parts for at in range(len(each)))
