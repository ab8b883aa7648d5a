"""Switch hardwon on or off for one harness, in one project or in all."""

import json
import os
import shlex
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hardwon.errors import Blocked
from hardwon.files import refuse_links
from hardwon.git.command import git
from hardwon.guard.env_secrets import secrets_in
from hardwon.harnesses.profile import OWN_PREFIX
from hardwon.harnesses.registry import get_harness, get_profile
from hardwon.harnesses.values import Json
from hardwon.integrations.hook_state import (
    OFF_VARIABLES,
    Installs,
    editing,
    fault_file,
    hook_command,
    install_advice,
    read_json,
)
from hardwon.integrations.install import claude_memory
from hardwon.integrations.install.documents import read_document
from hardwon.integrations.install.edits import Edits, Setting, is_ours
from hardwon.store.locate import EVERYWHERE, find_project, installs_file

# The table that says, for each scope, whether Claude Code's own memory was left on.
_OWN_MEMORY = "own_memory"
_STORE_VARIABLES = (
    *("HARDWON_STORE", "XDG_DATA_HOME", "HARDWON_OFF"),
    *("HARDWON_SEMANTIC", "HARDWON_MODEL_DIR", "XDG_CACHE_HOME"),
)


class Target(NamedTuple):
    """A harness and a project to install in. `project` is None for all of the user's projects."""

    data: Path
    harness: str
    project: Path | None

    @property
    def scope(self) -> str:
        return str(self.project or EVERYWHERE)


def to_add(target: Target, environ: Mapping[str, str] = os.environ) -> list[Setting]:
    """Return what `install` would change."""
    return _adding(target, read_json(installs_file(target.data)), environ).changed


def to_remove(target: Target) -> list[Setting]:
    """Return what `uninstall` would change."""
    return _removing(target, Installs.read(target.data)).changed[::-1]


def install(
    target: Target,
    *,
    store: Path | None,
    judge: str | None,
    daily_calls: int | None,
    own_memory: bool | None = None,
) -> list[Setting]:
    """Switch hardwon on, and return what was changed. Options that are None stay as they were.

    `own_memory` leaves Claude Code's own memory as the user had it.
    """
    # The record goes first: settings that it does not know of could not be restored.
    with editing(installs_file(target.data)) as saved:
        installs = Installs.of(saved)
        if own_memory is not None:
            saved.setdefault(_OWN_MEMORY, {})[target.scope] = own_memory
        edits = _adding(target, saved, os.environ)
        if target.scope not in (scopes := installs.scopes.setdefault(target.harness, [])):
            scopes.append(target.scope)
        served = installs.served.setdefault(target.harness, [])
        if target.scope not in served:
            served.append(target.scope)
        installs.stores[target.scope] = str(store) if store else installs.stores.get(target.scope)
        if judge is not None:
            installs.judges[target.harness] = judge
        if daily_calls is not None:
            saved["daily_calls"] = daily_calls
    edits.write()
    fault_file(target.data, target.harness).unlink(missing_ok=True)
    return edits.changed


def uninstall(target: Target) -> None:
    """Restore the settings that `install` changed."""
    with editing(installs_file(target.data)) as saved:
        _removing(target, Installs.of(saved)).write()
        if target.harness == claude_memory.HARNESS:
            saved.get(_OWN_MEMORY, {}).pop(target.scope, None)


def renew(data: Path, harness: str) -> None:
    """Update the copy of our code in a harness's settings, if it has one."""
    if get_profile(harness).copies_code:
        edits = Edits({})
        for setting in settings_of(Target(data, harness, None)):
            if is_ours(read_document(setting.file).value):
                edits.put(setting)
        edits.write()


def advice(target: Target) -> str:
    """Say how to improve hooks that an older version installed, if those are there and work."""
    if Installs.read(target.data).is_served(target.harness, target.scope):
        return ""
    command = json.dumps(_Wiring(target).command_line("event"))
    files = {setting.file for setting in settings_of(target) if setting.path[0] == "hooks"}
    is_there = any(command in json.dumps(read_document(file).value) for file in files)
    return install_advice(target.harness, target.scope) if is_there else ""


def obstacles(target: Target, cwd: Path) -> Iterator[str]:
    """Say what keeps the hooks from working although their settings are in place."""
    yield from unloadable(target)
    wiring, harness = _Wiring(target), get_harness(target.harness)
    event = json.dumps({"session_id": "doctor"}).encode()
    done = subprocess.run(wiring.command("event"), input=event, capture_output=True, check=False)
    if done.returncode or done.stdout:
        command = wiring.command_line("event")
        yield f"'{command}' does not run. Install hardwon into that Python with pip."
    yield from harness.profile.obstacles(wiring, cwd, harness)


def unloadable(target: Target) -> Iterator[str]:
    """Name the JSON files that we can edit but a harness ignores, such as those with comments."""
    profile = get_profile(target.harness)
    for file in dict.fromkeys(setting.file for setting in settings_of(target)):
        try:
            if file.suffix == ".json" and file.exists():
                json.loads(profile.strict_json(file.read_bytes().decode()))
        except json.JSONDecodeError as error:
            fix = f"Take out the comment or last comma near line {error.lineno}."
            fix = "Save it without a byte order mark." if error.doc[:1] == "\ufeff" else fix
            yield f"{target.harness} ignores all of {file}, which is not strict JSON. {fix}"
        except UnicodeError:
            yield f"{target.harness} ignores all of {file}. Save it as UTF-8."


def _adding(target: Target, saved: Json, environ: Mapping[str, str]) -> Edits:
    if target.project and (private := get_profile(target.harness).project_settings):
        _require_private(target.project, private)
    undo = Installs.of(saved).undo
    edits, keeps_memory = Edits(undo), saved.get(_OWN_MEMORY, {}).get(target.scope)
    for setting in settings_of(target, secrets_in(environ).values()):
        if not (keeps_memory and claude_memory.is_switch(setting)):
            edits.put(setting)
        elif setting.key in undo:
            edits.take(setting)
    return edits


def _removing(target: Target, installs: Installs) -> Edits:
    if target.scope in (others := installs.scopes.get(target.harness, [])):
        others.remove(target.scope)
    if not any(target.scope in scopes for scopes in installs.scopes.values()):
        installs.stores.pop(target.scope, None)
    edits = Edits(installs.undo)
    # Without private project settings, all of a harness's installs share the user's.
    if (per_project := get_profile(target.harness).per_project) or not others:
        served = installs.served.pop(target.harness, [])
        installs.served[target.harness] = [s for s in served if per_project and s in others]
        # Projects below one repository of dotfiles may share their tool server.
        projects = (Path(scope) for scope in others if scope != EVERYWHERE)
        used = {s.key for each in projects for s in settings_of(target._replace(project=each))}
        for setting in reversed(settings_of(target)):
            if setting.key not in used:
                edits.take(setting)
    return edits


def _require_private(project: Path, file: str) -> None:
    refuse_links(project, file)
    if git(project, "ls-files", "--", file).output:
        raise Blocked(
            f"{file} is in this project's git, so colleagues would get your hooks. "
            f"Run 'git rm --cached {file}', or install with --user."
        )


def settings_of(target: Target, secret_names: Iterable[str] = ()) -> list[Setting]:
    """Return the settings that switch hardwon on, in the order in which they are added."""
    profile, wiring = get_profile(target.harness), _Wiring(target, secret_names)
    if target.project and profile.project_settings:
        wiring.settings.append(_ignored_by_git(target.project, Path(profile.project_settings)))
    profile.wire(wiring)
    return wiring.settings


def _ignored_by_git(project: Path, private: Path) -> Setting:
    if git_folder := find_project(project)[1]:
        file, line = git_folder / "info" / "exclude", f"/{private}"
    else:  # A file beside the settings, for the day when there is a repository.
        file, line = project / private.with_name(".gitignore"), f"/{private.name}"
    return Setting(file, ("lines",), line, "item", shown=line)


class _Wiring:
    """The `Wiring` that a profile is given. That protocol documents the methods."""

    def __init__(self, target: Target, secret_names: Iterable[str] = ()) -> None:
        self._target = target
        self.project = target.project
        # The guard in the tool server needs the secrets.
        self.variables: Sequence[str] = [*OFF_VARIABLES, *_STORE_VARIABLES, *secret_names]
        self.settings: list[Setting] = []

    def command(self, mode: str) -> list[str]:
        return hook_command(self._target.data, self._target.harness, mode)

    def command_line(self, mode: str) -> str:
        return shlex.join(self.command(mode))

    def read(self, file: Path) -> Json:
        return dict(read_document(file).value)

    def is_ours(self, value: object) -> bool:
        return is_ours(value)

    def set(self, file: Path, path: Sequence[str], value: object) -> None:
        self.settings.append(Setting(file, tuple(path), value))

    def set_default(self, file: Path, path: Sequence[str], value: object) -> None:
        self.settings.append(Setting(file, tuple(path), value, "default"))

    def append(self, file: Path, path: Sequence[str], item: object) -> None:
        self.settings.append(Setting(file, tuple(path), item, "item"))

    def add_hook(self, file: Path, event: str, part: str = "", **fields: object) -> None:
        command = f"{self.command_line('event')} {part}".rstrip()
        seconds = 3 if event == "SessionEnd" else 10  # Some harnesses allow no more at the end.
        hook = {"type": "command", "command": command, "timeout": seconds, **fields}
        matcher = {"matcher": f"{OWN_PREFIX}.*"} if event == "PreToolUse" else {}
        self.add_hook_entry(file, event, {**matcher, "hooks": [hook]}, command)

    def add_served_hook(self, file: Path, event: str, group: Json) -> None:
        tools = f", for {group['matcher']}" if "matcher" in group else ""
        self.add_hook_entry(file, event, group, f"answered by the tool server{tools}")

    def add_hook_entry(self, file: Path, event: str, entry: Json, shown: str) -> None:
        path = ("hooks", event)
        nth = sum((each.file, each.path) == (file, path) for each in self.settings)
        self.settings.append(Setting(file, path, entry, "item", f"hooks.{event}: {shown}", nth))

    def add_script(self, file: Path, text: str, shown: str) -> None:
        self.settings.append(Setting(file, ("file",), text, shown=shown))
