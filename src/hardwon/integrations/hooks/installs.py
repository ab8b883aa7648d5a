"""Where hardwon is switched on, and who judges. Only `hardwon install` writes this file.

No project, store or environment variable has a say: a project's settings can set variables.
"""

import sys
from pathlib import Path
from typing import NamedTuple

from hardwon.integrations.hooks.state import Json, read_json
from hardwon.store.locate import installs_file, scopes_of

DAILY_CALLS = 50
# The most bytes of context that a hook adds. Codex is told its limit when it is installed.
CONTEXT_LIMITS = {"claude": 10_000, "codex": 50_000, "pi": 50_000}
# Set by `hardwon run`, which brings its own section and tools, and for the judge's own call.
OFF_VARIABLES = ("HARDWON_MANAGED", "HARDWON_JUDGING")
# In every command of ours, wherever Python was when it was written. `-m` would cost 2 ms more.
LAUNCH = "from hardwon.integrations.hooks.launch import main; main()"


def hook_command(data: Path, harness: str, mode: str) -> list[str]:
    # An event lasts for milliseconds, most of them in imports, which leave no garbage.
    code = f"import gc; gc.disable(); {LAUNCH}" if mode == "event" else LAUNCH
    # -E and -P: neither a project's files nor its PYTHONPATH may stand in for our modules.
    # UTF-8, as in the `hardwon` command: a project's path must read the same in every locale.
    return [sys.executable, "-EPXutf8", "-c", code, "hook", mode, harness, str(data)]


class Installs(NamedTuple):
    scopes: dict[str, list[str]]
    """For each harness, its projects, or `EVERYWHERE`."""
    stores: dict[str, str | None]
    """For each of those, the store that was named. Every harness and command uses it."""
    judges: dict[str, str]
    daily_calls: int
    undo: Json
    """What each changed setting was before."""

    @classmethod
    def of(cls, saved: Json) -> "Installs":
        """A view of `saved`: changing its tables changes that."""
        tables = (saved.setdefault(name, {}) for name in ("scopes", "stores", "judges", "undo"))
        scopes, stores, judges, undo = tables
        return cls(scopes, stores, judges, saved.get("daily_calls", DAILY_CALLS), undo)

    @classmethod
    def read(cls, data: Path) -> "Installs":
        return cls.of(read_json(installs_file(data)))

    def scope(self, harness: str, cwd: Path) -> str | None:
        """The install that covers a folder, if one does."""
        return next((s for s in scopes_of(cwd) if s in self.scopes.get(harness, ())), None)

    def judge(self, harness: str) -> str:
        return self.judges.get(harness, harness)
