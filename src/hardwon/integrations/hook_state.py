"""What a hook works from: its request, and the files in the user's data folder.

Those files record where hardwon is installed, each conversation's state, and the latest fault.
"""

import fcntl
import json
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from hardwon.errors import Blocked, FormatError, HardwonError
from hardwon.files import locked, write_file
from hardwon.harnesses.profile import Profile
from hardwon.harnesses.registry import get_profile, profiles
from hardwon.store.locate import (
    EVERYWHERE,
    data_folder,
    default_store,
    expand_home,
    installs_file,
    scopes_of,
)

Json = dict[str, Any]

DAILY_CALLS = 50
# Set by `hardwon run`, which brings its own section and tools, and for the judge's own call.
OFF_VARIABLES = ("HARDWON_MANAGED", "HARDWON_JUDGING")
# Takes a conversation's facts to the background work. They can hold a key, so no file does.
FACTS_VARIABLE = "HARDWON_CONVERSATION"
# In every command of ours, wherever Python was when it was written. `-m` would cost 2 ms more.
LAUNCH = "from hardwon.integrations.hooks.launch import main; main()"


GAP = (
    "hardwon's hooks missed part of this conversation, and cannot make up for it. "
    "So a note cannot be checked for secrets, and none is taken until the next conversation."
)


class Listener(NamedTuple):
    """A long-lived process that answers hooks."""

    id: str
    started: float
    stores: dict[Path, Any]
    runs: dict[tuple[str, str], Any]
    """The stores and runs that it keeps open."""


class HookRequest(NamedTuple):
    """All that a hook may know of its caller."""

    data: Path
    """The user's data folder."""
    harness: str
    event: Json
    env: Mapping[str, str]
    cwd: Path
    parent: int
    """The process that started the hook."""
    listener: Listener | None = None
    """None for a hook that is a process of its own."""
    by_plugin: bool = False
    """Whether a plugin brought the hook, and not `hardwon install`."""

    @property
    def is_off(self) -> bool:
        return any(self.env.get(name) == "1" for name in OFF_VARIABLES)

    def agent_folder(self, named: str | None = None) -> str:
        """Return the whole path of the folder that the event, or `named`, gives. With none, ""."""
        folder = self.event.get("cwd") if named is None else named
        return str(self.cwd / folder) if folder else ""

    def is_installed(self, folder: Path) -> bool:
        if self.by_plugin:
            return True
        return Installs.read(self.data).scope(self.harness, folder, self.env) is not None

    def store_for(self, folder: Path) -> Path:
        """Return the path of the store that a conversation in this folder uses."""
        if named := self.env.get("HARDWON_STORE"):
            # Spelled as `Store.path` is, which the background work compares it with.
            return Path(os.path.normpath(self.cwd / expand_home(named, self.env)))
        return default_store(folder, self.data, self.env)

    def record_fault(self, error: BaseException) -> str:
        return record_fault(self.data, self.harness, error)


class Conversation(NamedTuple):
    """A conversation's saved state. Each turn that notes something is a run; others share one."""

    store: str
    cwd: str
    run: str = ""
    """The open run, if the conversation has one."""
    owner: int = 0
    """The harness's process."""
    finished: Sequence[Sequence[Any]] = ()
    """Each run that is still to be proposed, with its outcome or None."""
    case_marks: Sequence[str] = ()
    """The hashed case values of its last run, which a resumed conversation takes over."""
    has_rules: bool = False
    """Unused. Earlier versions wrote it."""
    rule_files: Sequence[str] | None = None
    """The rules files that the open run has, which later turns inherit. None until it has any."""
    folders: Sequence[str] = ()
    """The sub-folders with rules of their own that the agent has worked in."""
    awaited: Sequence[Sequence[Any]] = ()
    """The person's requests whose results they have yet to hear. See `hooks.results`."""
    started: float = 0.0
    attended: bool = False
    """Whether a person was known to be there at the start."""
    listeners: Sequence[str] | None = None
    """The servers that have answered its hooks, the main agent's first. None if processes do."""

    delivered: Mapping[str, Sequence[str]] = {}
    """What its last run was reminded of and stopped by, which a resumed conversation takes over."""

    def is_heard(self, data: Path) -> bool:
        """Return whether its hooks are being answered."""
        return self.listeners is None or any(is_listening(data, id) for id in self.listeners[:1])


class Slot(NamedTuple):
    """The file that holds one conversation's state."""

    path: Path

    @classmethod
    def of(cls, data: Path, harness: str, session: str) -> "Slot":
        return cls(data / "conversations" / f"{harness}-{file_name(session)}.json")

    @property
    def harness(self) -> str:
        return self.path.name.partition("-")[0]

    def read(self) -> Conversation | None:
        try:
            return Conversation(**read_json(self.path))
        except (FormatError, TypeError):
            return None  # Its runs are not lost: the store proposes those that nobody ends.

    def read_settled(self) -> Conversation | None:
        """Wait until the last hook has done all of its work, and then read."""
        with self.lock():
            return self.read()

    def write(self, conversation: Conversation) -> None:
        write_json(self.path, conversation._asdict())

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold this from reading a conversation to writing it back."""
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(self.path.with_suffix(".lock")):
            yield

    @property
    def gap_file(self) -> Path:
        """The file that exists while a missed hook has not been made up for."""
        return self.path.with_suffix(".gap")

    @property
    def briefing_file(self) -> Path:
        """The file that records, without their text, which notes the agent was told."""
        return self.path.with_suffix(".briefing")

    def mark_gap(self) -> None:
        """Record that a hook was missed. This needs no lock."""
        with suppress(FileNotFoundError):
            self.gap_file.touch(0o600)

    def idle_seconds(self) -> float:
        return time.time() - self.path.stat().st_mtime

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
        self.gap_file.unlink(missing_ok=True)
        self.briefing_file.unlink(missing_ok=True)
        self.path.with_suffix(".lock").unlink(missing_ok=True)


def slots(data: Path) -> list[Slot]:
    return [Slot(path) for path in sorted((data / "conversations").glob("*.json"))]


def calling_conversation(*, noting: bool = False) -> Conversation | None:
    """Return the open conversation whose agent started this command, if any. For the CLI.

    With `noting`, raise `Blocked` if hooks of it were missed.
    """
    data = data_folder()
    for profile in profiles():
        found = [Slot.of(data, profile.name, id) for id in calling_sessions(profile)]
        still_open = [(slot, state) for slot in found if (state := slot.read()) and state.run]
        if noting and still_open[1:]:
            raise Blocked("One of several conversations is calling. Use the learn tool.")
        for slot, conversation in still_open:
            if noting and (slot.gap_file.exists() or not conversation.is_heard(data)):
                raise Blocked("Hooks of this conversation were missed. Use the learn tool.")
            return conversation
    return None


def calling_sessions(profile: Profile) -> list[str]:
    """Return the ids of a harness's conversations whose agent may have started this command."""
    if session := os.environ.get(profile.session_variable):
        return [session]
    if not os.environ.get(profile.shell_mark):
        return []
    import psutil  # Too slow for every hook.

    above = {each.pid: each.create_time() for each in psutil.Process().parents()}
    return [
        slot.path.stem.partition("-")[2]
        for slot in slots(data_folder())
        if slot.harness == profile.name and (state := slot.read()) and state.owner in above
        # An older process may have had that id. The system rounds the time of a start.
        if state.started > above[state.owner] - 2
    ]


def parse_event(event: object) -> Json:
    """Return an event, or raise `FormatError` if it does not name its conversation."""
    if not isinstance(event, dict) or not isinstance(event.get("session_id"), str):
        raise FormatError("An event was not a JSON object with a session_id.")
    return event


def listener_file(data: Path, id: str) -> Path:
    return data / "listeners" / file_name(id)


def is_listening(data: Path, id: str) -> bool:
    """Return whether a listener is alive. A sandbox may hide its process, but not its lock."""
    try:
        with listener_file(data, id).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def ticket_file(data: Path, call_id: str, *, carried: bool = False) -> Path:
    """Return the file in which a hook tells the tool server whose call this is.

    A model can type an id that is `carried` in the arguments. That one's file is named by a digest,
    so the id cannot be read off the folder, and names no call that a harness has numbered.
    """
    return data / "calls" / f"{file_name(f'+{call_id}' if carried else call_id)}.json"


def fault_file(data: Path, harness: str) -> Path:
    return data / f"{harness}-fault.json"


def record_fault(data: Path, harness: str, error: BaseException) -> str:
    """Keep the latest fault for `doctor`, and return it as a sentence."""
    # Only our own messages are known to hold nothing that a conversation said.
    known = isinstance(error, HardwonError | OSError)
    message = str(error) if known else f"It raised {type(error).__name__}."
    with suppress(OSError):
        write_json(fault_file(data, harness), {"time": time.time(), "message": message})
    return message


def hook_command(data: Path, harness: str, mode: str) -> list[str]:
    """Return the command that a harness runs, in one of the modes of `launch`."""
    # An event lasts for milliseconds, most of them in imports, which leave no garbage.
    code = f"import gc; gc.disable(); {LAUNCH}" if mode == "event" else LAUNCH
    # -E and -P: neither a project's files nor its PYTHONPATH may stand in for our modules.
    # UTF-8, as in the `hardwon` command: a project's path must read the same in every locale.
    return [sys.executable, "-EPXutf8", "-c", code, "hook", mode, harness, str(data)]


class Installs(NamedTuple):
    """Where hardwon is switched on, and who judges. Only `hardwon install` writes this.

    No project, store or environment variable has a say, since a project can set variables.
    """

    scopes: dict[str, list[str]]
    """For each harness, its projects, or `EVERYWHERE`."""
    stores: dict[str, str | None]
    """For each of those, the store that was named. Every harness and command uses it."""
    judges: dict[str, str]
    daily_calls: int
    undo: Json
    """What each changed setting was before."""
    served: dict[str, list[str]]
    """For each harness, the scopes whose hooks go to the tool server. Older installs' do not."""

    @classmethod
    def of(cls, saved: Json) -> "Installs":
        """Return a view of `saved`: changing its tables changes that."""
        tables = (saved.setdefault(name, {}) for name in ("scopes", "stores", "judges", "undo"))
        scopes, stores, judges, undo = tables
        served = saved.setdefault("served", {})
        return cls(scopes, stores, judges, saved.get("daily_calls", DAILY_CALLS), undo, served)

    @classmethod
    def read(cls, data: Path) -> "Installs":
        return cls.of(read_json(installs_file(data)))

    def scope(self, harness: str, cwd: Path, env: Mapping[str, str] = os.environ) -> str | None:
        """Return the install that covers a folder, if one does."""
        return next((s for s in scopes_of(cwd, env) if s in self.scopes.get(harness, ())), None)

    def is_served(self, harness: str, scope: str | None) -> bool:
        """Return whether an install has today's hooks, which an older one lacks."""
        profile, served = get_profile(harness), self.served.get(harness, ())
        if not profile.process_events:  # It has no choice between the two, or is renewed for us.
            return True
        return scope in served if profile.per_project else bool(served)

    def judge(self, harness: str) -> str:
        return self.judges.get(harness, harness)


def install_advice(harness: str, scope: str | None) -> str:
    """Say how to improve an install that is not `is_served`."""
    command = f"hardwon install {harness}{' --user' if scope == EVERYWHERE else ''}"
    return f"Run '{command}' again, for faster hooks and every kind of reminder."


def read_json(path: Path) -> Json:
    try:
        value = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise FormatError(f"{path} is damaged. Delete it, and run 'hardwon doctor'.")
    return value


def write_json(path: Path, value: Mapping[str, Any]) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_file(path, json.dumps(value, indent=2).encode(), mode=0o600)


@contextmanager
def editing(path: Path) -> Iterator[Json]:
    """Lock a JSON file and yield its object, which is written back if it changed."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(path.with_suffix(".lock")):
        value = read_json(path)
        before = json.dumps(value)
        yield value
        if json.dumps(value) != before:
            write_json(path, value)


def today() -> str:
    return time.strftime("%Y-%m-%d")


def file_name(id: str) -> str:
    """Turn a session's or a call's id into a safe file name. Usual ids stay as they are."""
    if len(id) <= 100 and id.isascii() and id.replace("-", "").replace("_", "").isalnum():
        return id
    import hashlib  # Seldom needed, and every hook would pay for it.

    return hashlib.sha256(id.encode(errors="replace")).hexdigest()
