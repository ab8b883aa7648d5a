"""Run the git command, with no hooks and no prompt. No other module starts it."""

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hardwon.errors import Missing
from hardwon.platform.detached import end_session

_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.alternateRefsCommand=true",
    "core.fsync=committed,pack-metadata",
    "core.fsyncMethod=fsync",  # On macOS, the default does not reach the disk.
    "core.splitIndex=false",
    "index.sparse=false",
    "protocol.ext.allow=never",
    "gc.auto=0",
    "maintenance.auto=false",
    "push.followTags=false",
    "push.gpgSign=false",
    "submodule.recurse=false",
)
# Set when hardwon is called from a git hook, where they would point git at another repository.
_FOREIGN = re.compile(
    "GIT_(DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|COMMON_DIR"
    "|NAMESPACE|SHALLOW_FILE|GRAFT_FILE|QUARANTINE_PATH)"
)


class Result(NamedTuple):
    ok: bool
    output: str
    complaint: str
    """What git said went wrong, on one line and with no password in it."""
    killed: bool


def git(
    root: Path,
    *arguments: str,
    seconds: float = 120.0,
    index: Path | None = None,
    env: Mapping[str, str] = os.environ,
) -> Result:
    with started(root, *arguments, index=index, env=env) as process:
        try:
            output, errors = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            return Result(False, "", f"no answer in {seconds:.2g} s", killed=True)
    status = process.returncode
    return Result(status == 0, output.decode(errors="replace"), complaint(errors), status < 0)


@contextmanager
def started(
    root: Path, *arguments: str, index: Path | None = None, env: Mapping[str, str] = os.environ
) -> Iterator[subprocess.Popen[bytes]]:
    """Start git with a pipe for each stream. Leaving the block kills it and its children."""
    environment = own_environment(env)
    environment |= {"GIT_INDEX_FILE": str(index)} if index else {}
    settings = (word for setting in _SETTINGS for word in ("-c", setting))
    try:
        process = subprocess.Popen(
            ["git", f"--git-dir={root / '.git'}", *settings, *arguments],
            cwd=root,
            env=environment | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # Its own session: ssh cannot ask at the terminal, and the whole group can be ended.
            start_new_session=True,
        )
    except FileNotFoundError as error:
        raise Missing("The git command is not on PATH. Install git 2.39 or later.") from error
    with process:
        try:
            yield process
        finally:
            if process.poll() is None:
                end_session(process)


def own_environment(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not _FOREIGN.match(name)}


def complaint(errors: bytes) -> str:
    said = errors.decode(errors="replace").splitlines()
    lines = [line for line in said if line.strip() and not line.startswith("hint:")]
    return without_login(" ".join(" ".join(lines[:3]).split()))[:400]


def without_login(text: str) -> str:
    return re.sub(r"://[^/\s]*@", "://", text)
