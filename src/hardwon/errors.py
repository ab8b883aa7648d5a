"""Every failure that hardwon raises, named by what failed.

A message is a sentence that names the cause and the way out, and never a refused value.
"""

from collections.abc import Iterable
from typing import NamedTuple


class HardwonError(Exception):
    """The base of all hardwon errors. `code` is stable; the message is for people."""

    code = "error"


class Invalid(HardwonError):
    """An argument is not well formed."""

    code = "invalid"


class FormatError(HardwonError):
    """A file is not in the format that it should have."""

    code = "format"


class Missing(HardwonError):
    """A store, note, run, commit or program is not there."""

    code = "missing"


class MissingExtra(Missing):
    """A feature needs optional packages."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f"{feature} needs the '{extra}' extra. Run: {_install_command(extra)}")


def _install_command(extra: str) -> str:
    """Build the command that installs an extra from the source that the installer recorded."""
    # Every hook loads this module, and importlib.metadata is slow to load.
    import json
    import shlex
    from importlib.metadata import distributions

    found = (each.read_text("direct_url.json") for each in distributions(name="hardwon"))
    origin = json.loads(next(found, None) or "{}")
    command, extras = _installer()
    wanted = f"hardwon[{','.join(sorted({*extras, extra}))}]"
    if vcs := origin.get("vcs_info"):
        wanted += f" @ {vcs['vcs']}+{origin['url']}@{vcs['commit_id']}"
    elif origin.get("dir_info", {}).get("editable"):
        return f"pip install -e '.[{extra}]' in your clone of hardwon."
    elif origin:
        wanted += f" @ {origin['url']}"
    return f"{command} {shlex.quote(wanted)}"


def _installer() -> tuple[str, list[str]]:
    """Return the command that installs into this environment, and the extras to name again."""
    import json
    import re
    import sys
    import tomllib
    from contextlib import suppress
    from pathlib import Path

    # The `pip` on PATH belongs to another environment than that of a tool of uv or pipx.
    with suppress(OSError, ValueError, LookupError):
        receipt = tomllib.loads(Path(sys.prefix, "uv-receipt.toml").read_text("utf-8"))
        return "uv tool install", receipt["tool"]["requirements"][0].get("extras", [])
    with suppress(OSError, ValueError, LookupError):
        record = json.loads(Path(sys.prefix, "pipx_metadata.json").read_bytes())
        named = re.search(r"\[([\w, ]+)\](?= *@|$)", record["main_package"]["package_or_url"])
        return "pipx install --force", re.findall(r"\w+", named[1]) if named else []
    return "pip install", []


class RulesLocked(HardwonError):
    """A write names one of the rules files."""

    code = "rules_locked"


class TooLarge(HardwonError):
    """An input is past a stated limit."""

    code = "too_large"


class Unsafe(HardwonError):
    """A symbolic link stands where hardwon would read or write."""

    code = "unsafe"


class StoreError(HardwonError):
    """The store could not be read or written: a full disk, say, or a damaged repository."""

    code = "store"


class Blocked(HardwonError):
    """A person's unfinished work in the store is in the way of a write."""

    code = "blocked"


class Contended(HardwonError):
    """Another writer held the lock for too long, or kept committing first."""

    code = "contended"


class RemoteError(HardwonError):
    """The git remote could not be reached, or refused."""

    code = "remote"


class Unreachable(RemoteError):
    """The git remote gave no answer."""

    code = "offline"


class JudgeFailed(HardwonError):
    """The judge failed, timed out or returned a malformed answer."""

    code = "judge"


class HarnessError(HardwonError):
    """A harness could not be started, or gave no usable answer."""

    code = "harness"


class Refusal(NamedTuple):
    """One reason why a write may not happen."""

    reason: str
    message: str
    path: str | None = None
    line: int | None = None


class Refused(HardwonError):
    """The guard refused a write. `reasons` has the codes and `refusals` the details."""

    code = "refused"

    def __init__(self, refusals: Iterable[Refusal]) -> None:
        self.refusals = list(refusals)
        self.reasons = list(dict.fromkeys(refusal.reason for refusal in self.refusals))
        super().__init__(self.refusals)

    def __str__(self) -> str:
        return " ".join(dict.fromkeys(f"{r.message} ({r.reason})" for r in self.refusals))


def warn(message: str) -> None:
    """Log a warning, such as what was skipped. If logging is not set up, it goes to stderr."""
    import logging  # Slow to load, and most hooks never warn.

    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in message)
    logging.getLogger("hardwon").warning("%s", shown)
