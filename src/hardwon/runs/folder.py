"""Keep a run's state on disk, outside git: its pin, its journal and its private rules.

No secret and no case value is ever written to a pin or a journal.
"""

import json
import os
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from hardwon.errors import FormatError, Refusal, warn
from hardwon.files import StrPath, flush, locked, make_folder, refuse_links, sync, write_file
from hardwon.git.refs import RUNS
from hardwon.notes.layout import JOURNAL, PIN, RUN_LOCK, SHARED_PINS, check_run_id, is_run_id
from hardwon.notes.note import Candidate
from hardwon.notes.triggers import LABELS
from hardwon.store.repository import Repository

_VERSION = 1
_PAGES = "read.jsonl"
# A pin starts with this if it is not whole without SHARED_PINS, which a power cut may lose.
_HAS_SHARED = b"\n"
# A host may name a folder that others can enter.
_PRIVATE = 0o600
# The journal has this entry once the pin and the folder are durable.
_FLUSHED = ["flushed", True]
MAX_READ_BYTES = 32 * 1024 * 1024
MAX_PRIVATE_RULES = 4 * 1024 * 1024
ABANDONED_AFTER = 24 * 3600
"""The seconds without a write after which a run counts as abandoned."""
# Private rules are written just before their run's branch, and must survive in between.
_GRACE_SECONDS = 3600
NO_PROOF = "no_proof_of_job"
"""The journal's mark for a run that does not prove that a workflow alone can do its job."""
FOLLOWS_MAIN = "follows_main"
"""The journal's mark for a conversation, whose reminders and `recall` read the latest notes."""
IN_PROJECT = "in_project"
"""The journal's mark for a run that works on a project, so that its facts follow their branch."""


class Pin(NamedTuple):
    """What a run started from. Only its rules can change later."""

    run: str
    seed: str
    section: str
    given: Sequence[str] = ()
    left_out: int = 0
    held_back: Sequence[str] = ()
    holdback: float = 0.0
    draw: str = ""
    """The run whose random draw of held-back notes applies: its own, or its first turn's."""
    rules: str = ""
    untrusted: bool = True
    case_marks: Sequence[str] = ()
    workflows: Sequence[Sequence[str]] = ()
    """The name, standing and digest of each workflow to try."""
    job: str | None = None
    """A digest of the task and the host's rules."""
    personal: Sequence[str] = ()
    """The personal store's path and commit, if the run has one. Only `layers` reads it."""
    started: float = 0.0
    private_rules: str = ""
    """Rules for the judge alone. They enter no proposal."""
    project: str = ""
    """The folder that the agent works in, whose env files hold secrets."""
    shared: Sequence[Sequence[str]] = ()
    """The name, path and commit of each shared store. Only `layers` reads it."""


class Origin(NamedTuple):
    """Where a note was made: the branch ("" if detached), its worktree, and its work by then."""

    branch: str
    worktree: str = ""
    work: Sequence[str] = ()
    modified: Sequence[str] = ()
    """If it had no work, as the default branch never has: the files with uncommitted changes."""


class Journal(NamedTuple):
    """What a run has noted and been shown since it started."""

    candidates: list[Candidate]
    recalled: list[str]
    marks: set[str]
    """Any of `read` (untrusted text), `overflow` (more than was kept), `closed`, NO_PROOF and
    FOLLOWS_MAIN."""
    refusals: list[Refusal]
    case_marks: list[str]
    served: list[list[str]]
    reminded: list[str]
    """The key of each note that came as a reminder, and the agent that has it in its context."""
    stopped: list[str]
    """The key of each note that has turned back a command in this conversation."""
    given_at: list[str]
    """As in `Record`."""
    branches: dict[int, Origin]
    """Where each note was made, by its number."""
    facts: dict[str, list[str]]
    """By agent, the ids of the waiting notes that it was last told hold, if not the section's."""
    visited: list[str]
    """The worktrees that its calls have been in since one left the first, the latest first."""

    def copy(self) -> "Journal":
        return Journal._make(part.copy() for part in self)


_NOTHING_PARSED = b"", Journal([], [], set(), [], [], [], [], [], [], {}, {}, [])


class RunFolder:
    """The files of one run. A "page" is a piece of untrusted text that the run has read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.workflows = path / "workflows"
        self._parsed = _NOTHING_PARSED
        self._flushed = False
        refuse_links(path.parent, path.name)

    def lock(self) -> AbstractContextManager[None]:
        """Return the lock that every writer must hold."""
        return locked(self.path / RUN_LOCK)

    def create(self) -> None:
        make_folder(self.path.parent)
        self.path.mkdir(mode=0o700, exist_ok=True)

    def remove(self) -> None:
        import shutil  # It is slow to load, and most hooks delete nothing.

        shutil.rmtree(self.path, ignore_errors=True)

    def lacks_journal(self) -> bool:
        return not (self.path / JOURNAL).exists() and self.path.exists()

    def touched(self) -> float:
        """Return when the run last wrote anything."""
        return max(path.stat().st_mtime for path in (self.path, *self.path.iterdir()))

    def read_pin(self) -> Pin | None:
        if not (data := self._read(PIN)):
            return None
        shared = self._read(SHARED_PINS)
        try:
            fields = json.loads(data)
            fields["shared"] = json.loads(shared) if shared or data[:1] == _HAS_SHARED else ()
            if fields.pop("version") == _VERSION and _is_well_formed(pin := Pin(**fields)):
                return pin
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            is_torn = _is_torn(data) or (data[:1] == _HAS_SHARED and _is_torn(shared))
            if is_torn and not self._has_more_to_lose():
                return None
        raise FormatError(f"{self.path / PIN} is damaged or too new. Start under a new run id.")

    def _has_more_to_lose(self) -> bool:
        return _line(_FLUSHED) in self._read(JOURNAL) or bool(self.read_journal().candidates)

    def write_pin(self, pin: Pin, *, durable: bool = True) -> None:
        """Write the pin. If not `durable`, it is flushed before the first entry that is."""
        fields = {"version": _VERSION, **pin._asdict()}
        # After a power cut, an earlier start's file must not come back and pass for this one's.
        shared, replaces = fields.pop("shared"), os.path.exists(f"{self.path}/{SHARED_PINS}")
        if shared or replaces:
            data = json.dumps(shared).encode()
            write_file(self.path / SHARED_PINS, data, mode=_PRIVATE, durable=durable or replaces)
        data = (_HAS_SHARED if shared else b"") + json.dumps(fields).encode()
        write_file(self.path / PIN, data, mode=_PRIVATE, durable=durable)
        if durable:
            sync(self.path.parent)

    def flush(self) -> None:
        """Make the run outlive a power cut, since it is about to have something to lose."""
        if not self._flushed and _line(_FLUSHED) not in self._read(JOURNAL):
            if not (self.path / PIN).exists():
                return
            with self._open(JOURNAL) as journal:
                shared = filter(os.path.exists, [self.path / SHARED_PINS])
                sync(*shared, self.path / PIN, self.path, self.path.parent)
                journal.write(_line(_FLUSHED))
        self._flushed = True

    def read_journal(self) -> Journal:
        try:
            # Each hook reads it several times, so only the lines added since are parsed.
            data, (known, journal) = self._read(JOURNAL), self._parsed
            if data != known:
                if not data.startswith(known + b"\n"):
                    known, journal = _NOTHING_PARSED
                journal = self._with_entries(journal.copy(), data[len(known) :])
                self._parsed = data, journal
            return journal.copy()
        except (TypeError, LookupError, ValueError, AttributeError, RecursionError):
            raise FormatError(
                f"{self.path / JOURNAL} is damaged. Take what it noted from there, and delete it."
            ) from None

    def _with_entries(self, journal: Journal, data: bytes) -> Journal:
        for kind, value in self._entries(data):
            match kind:
                case "candidate":
                    lists = {key: tuple(value.get(key, ())) for key in ("evidence", *LABELS)}
                    journal.candidates.append(Candidate(**value | lists))
                case "reminded":
                    journal.reminded.extend(value)
                case "compacted":
                    journal.reminded[:] = [
                        k for k in journal.reminded if k.partition(" ")[2] != value
                    ]
                    journal.facts.pop(value, None)
                case "stopped" | "given_at" | "recalled" | "case_marks":
                    getattr(journal, kind).extend(value)
                case "branch":
                    journal.branches[value[0]] = Origin(*value[1:])
                case "visited":
                    journal.visited[:] = dict.fromkeys([*value, *journal.visited])
                case "facts":
                    journal.facts[value[0]] = value[1:]
                case "mark":
                    journal.marks.add(value)
                case "refusal":
                    journal.refusals.append(Refusal(*value))
                case "served":
                    journal.served.append(value)
        return journal

    def append(self, kind: str, value: object, *, durable: bool = True) -> None:
        self._append(JOURNAL, [kind, value], durable=durable)

    def append_candidate(self, candidate: Candidate) -> None:
        # Without its empty lists, the entry is one that the last release reads too.
        fields = candidate._asdict().items()
        self.append("candidate", {key: each for key, each in fields if each or key not in LABELS})

    def inherit_delivery(self, earlier: Journal) -> None:
        """Take over what an earlier turn's agent was reminded of, stopped by and visited."""
        own = self.read_journal()
        for kind in ("reminded", "stopped", "visited"):
            if (keys := getattr(earlier, kind)) and not getattr(own, kind):
                self.append(kind, keys, durable=False)
        for agent in earlier.facts.keys() - own.facts.keys():
            self.append("facts", [agent, *earlier.facts[agent]], durable=False)
        for mark in {FOLLOWS_MAIN, IN_PROJECT} & earlier.marks - own.marks:
            self.append("mark", mark, durable=False)

    def mark_no_proof(self) -> None:
        with self.lock():
            if NO_PROOF not in self.read_journal().marks:
                self.append("mark", NO_PROOF)

    def close_refused(self, refusals: Sequence[Refusal]) -> None:
        """Close the run, and replace its journal with the reasons why it was refused."""
        entries = [["mark", "closed"], *(["refusal", refusal] for refusal in refusals)]
        write_file(self.path / JOURNAL, b"".join(map(_line, entries)), mode=_PRIVATE)

    def has_room_for(self, page: str) -> bool:
        pages = self.path / _PAGES
        return len(page) + (pages.stat().st_size if pages.exists() else 0) <= MAX_READ_BYTES

    def keep_page(self, page: str) -> None:
        self._append(_PAGES, page, durable=True)

    def inherit_pages(self, earlier: "RunFolder", marks: set[str]) -> None:
        """Take over the pages that an earlier turn read, by a hard link."""
        try:
            os.link(earlier.path / _PAGES, self.path / _PAGES)
            lost = "overflow" in marks
        except FileExistsError:
            return
        except OSError:
            lost = "read" in marks
        if "read" in marks:
            self.append("mark", "read", durable=False)
        if lost:
            self.append("mark", "overflow", durable=False)

    def pages(self) -> list[str]:
        return list(self._entries(self._read(_PAGES)))

    def clear_scratch(self) -> None:
        """Delete what was kept only for the proposal."""
        (self.path / _PAGES).unlink(missing_ok=True)
        if self.workflows.exists():
            import shutil

            shutil.rmtree(self.workflows)

    def _read(self, name: str) -> bytes:
        refuse_links(self.path, name)
        try:
            return (self.path / name).read_bytes()
        except FileNotFoundError:
            return b""

    def _entries(self, data: bytes) -> Iterator[Any]:
        # After a power cut, blanks may stand for a later entry and the newline before it.
        for line in data.replace(b"\0", b"\n").split(b"\n"):
            try:
                yield json.loads(line)
            except ValueError:
                continue  # Blank, or cut short by a crash before its call returned.

    def _append(self, name: str, entry: object, *, durable: bool) -> None:
        if durable:
            self.flush()
        with self._open(name) as file:
            first = file.tell() == 0
            file.write(_line(entry))
            if durable:
                file.flush()
                flush(file.fileno())
        if first and durable:
            sync(self.path)

    def _open(self, name: str) -> IO[bytes]:
        refuse_links(self.path, name)
        return open(self.path / name, "ab", opener=partial(os.open, mode=_PRIVATE))


def new_run_id(label: str) -> str:
    """Return a unique run id. It starts with the time, since runs are curated in name order."""
    now = time.time()
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now))
    return f"{stamp}-{label}-{int(now % 1 * 1000):03}{os.urandom(3).hex()}"


def run_folder(repo: Repository, id: str, folder: StrPath | None = None) -> RunFolder:
    return RunFolder(
        Path(folder).absolute() if folder else repo.private / "runs" / check_run_id(id)
    )


def write_first_pin(repo: Repository, folder: RunFolder, pin: Pin, *, durable: bool = True) -> None:
    """Write a new run's pin. A used id starts closed, since the curator would skip its notes."""
    if repo.refs.read(RUNS + pin.run) or repo.view().curated_in(pin.run):
        folder.append("mark", "closed")
    folder.write_pin(pin, durable=durable)


def expire(repo: Repository, run: str) -> None:
    """Delete a run's folder in the store."""
    run_folder(repo, run).remove()


def started_runs(repo: Repository) -> list[str]:
    """Return the ids of the runs that have a folder in the store."""
    with suppress(FileNotFoundError):
        return sorted(filter(is_run_id, os.listdir(repo.private / "runs")))
    return []


def keep_private_rules(repo: Repository, run: str, rules: str) -> None:
    """Save for the judge the rules that the project has not committed, such as the user's own.

    They outlive the run's folder, for as long as its notes may still be judged.
    """
    if repo.is_worker:
        warn("The curator is elsewhere, so its judge lacks the rules that are not committed.")
        return
    folder = _rules_folder(repo)
    make_folder(folder, 0o700)
    with locked(folder / RUN_LOCK):  # A purge recognises the folder by this lock.
        write_file(folder / f"{run}.md", rules.encode(errors="replace"), mode=0o600)


def private_rules(repo: Repository, run: str) -> str:
    """Return the rules that `keep_private_rules` saved for a run, or ""."""
    with suppress(FileNotFoundError):
        if is_run_id(run):
            return (_rules_folder(repo) / f"{run}.md").read_text("utf-8", errors="replace")
    return ""


def drop_private_rules(repo: Repository, held_runs: Callable[[], Collection[str]]) -> None:
    """Delete the rules of runs that are not pending and have no note that is held."""
    since = time.time() - _GRACE_SECONDS
    with suppress(FileNotFoundError):
        old = [path for path in _rules_folder(repo).glob("*.md") if os.lstat(path).st_mtime < since]
        # In this order, since a run's branch goes only once its notes are held.
        done = [path for path in old if repo.refs.read(RUNS + path.stem) is None]
        held = held_runs() if done else ()
        for path in done:
            if path.stem not in held:
                path.unlink()


def _rules_folder(repo: Repository) -> Path:
    refuse_links(repo.private, "rules")
    return repo.private / "rules"


def _is_torn(data: bytes) -> bool:
    """Whether a power cut may have left this: whole sectors or none, some of them blank."""
    return b"\0" in data or len(data) % 512 == 0


def _is_well_formed(pin: Pin) -> bool:
    lists = (pin.given, pin.case_marks, pin.personal, *pin.shared)
    texts = (
        *pin[:3],
        pin.rules,
        pin.project,
        pin.private_rules,
        *(item for each in lists for item in each),
    )
    return (
        all(isinstance(each, list | tuple) for each in lists)
        and all(isinstance(text, str) for text in texts)
        and len(pin.personal) != 1
        and all(len(each) == 3 for each in pin.shared)
        and isinstance(pin.started, int | float)
    )


def _line(entry: object) -> bytes:
    # The newline comes first, so that an entry never runs on from one that was cut short.
    return b"\n" + json.dumps(entry).encode()
