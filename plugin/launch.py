"""Start hardwon for the Claude Code plugin: `launch.py MODE [PART]`. Any Python 3.8 runs this.

It uses the hardwon on PATH. Without one, it installs the source that came with the plugin into the
plugin's data folder. It never asks an index for "hardwon", since that name may be a stranger's.
"""

from __future__ import annotations

import fcntl
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ["CLAUDE_PLUGIN_DATA"]).resolve()
VENV, STAMP, LOG = DATA / "venv", DATA / "installed", DATA / "install.log"
OWN_PYTHON = VENV / "bin" / "python"
MODULE = "hardwon.integrations.hooks.launch"
# Within the time that Claude Code gives a tool server to start.
WAIT_SECONDS = 25
INSTALL_SECONDS = 900


def main(mode: str, part: str = "") -> None:
    if mode == "install":
        return install()
    python = python_on_path() or own_python(may_install=mode == "serve" or bool(part))
    if python:
        code = f"from {MODULE} import main; main()"
        arguments = ["hook", mode, "claude", "plugin", *filter(None, [part])]
        os.execv(python, [python, "-EPXutf8", "-c", code, *arguments])
    if mode == "serve":
        raise SystemExit(why_not_ready())
    if part.startswith("1/") and not is_in_run():
        print(json.dumps({"systemMessage": why_not_ready()}))


def python_on_path() -> str | None:
    """Return the Python of the `hardwon` command, if that is ours and new enough for the plugin."""
    found = shutil.which("hardwon")
    if not found or VENV in (command := Path(found).resolve()).parents:
        return None
    with suppress(OSError), command.open("rb") as file:
        named = Path(os.fsdecode(file.readline(4096)[2:].strip()))
        for python in (named, command.with_name("python")):
            if python.name.startswith("python") and python.is_absolute() and python.is_file():
                check = [str(python), "-EP", "-c", f"from {MODULE} import PLUGIN"]
                done = subprocess.run(check, stdin=subprocess.DEVNULL, capture_output=True)
                return None if done.returncode else str(python)
    return None


def own_python(may_install: bool) -> str | None:
    """Return the Python of the plugin's own install, which this first makes or updates."""
    if may_install and not is_in_run() and not is_current():
        has_failed = LOG.with_suffix(".failed").exists()
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        command = [sys.executable, "-I", __file__, "install"]
        installing = subprocess.Popen(command, start_new_session=True, **quiet)
        with suppress(subprocess.TimeoutExpired):  # It goes on, for the next conversation.
            installing.wait(0 if has_failed else WAIT_SECONDS)
    return str(OWN_PYTHON) if STAMP.exists() and OWN_PYTHON.exists() else None


def is_in_run() -> bool:
    return "1" in (os.environ.get("HARDWON_MANAGED"), os.environ.get("HARDWON_JUDGING"))


def is_current() -> bool:
    return OWN_PYTHON.exists() and STAMP.exists() and STAMP.read_text() == source_stamp()


def source_stamp() -> str:
    """Return a number that changes when the plugin is updated."""
    files = [ROOT / "requirements.lock", *sorted((ROOT / "src").rglob("*"))]
    own = (file for file in files if file.is_file() and file.suffix != ".pyc")
    return str(zlib.crc32(repr([(str(file), file.stat().st_mtime_ns) for file in own]).encode()))


def install() -> None:
    """Install the plugin's source with the locked versions of its dependencies, one at a time."""
    DATA.mkdir(parents=True, exist_ok=True)
    failed, asked = LOG.with_suffix(".failed"), time.time()
    with (DATA / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if is_current() or (failed.exists() and failed.stat().st_mtime >= asked):
            return
        with LOG.open("w") as log:
            try:
                for command in install_commands():
                    # Not in the project, whose files must not choose an index or a Python.
                    options = {"cwd": ROOT, "stdout": log, "stderr": log}
                    subprocess.run(command, check=True, timeout=INSTALL_SECONDS, **options)
            except (OSError, subprocess.SubprocessError) as error:
                print(error, file=log)
                failed.touch()
                return
        STAMP.write_text(source_stamp())
        failed.unlink(missing_ok=True)


def install_commands() -> list[list[str]]:
    wanted = ["--constraint", "requirements.lock", "."]
    is_made = STAMP.exists() and OWN_PYTHON.exists()
    if uv := shutil.which("uv"):
        make = [uv, "venv", "--no-project", "--clear", "--python", ">=3.11", str(VENV)]
        add = [uv, "pip", "install", "--python", str(OWN_PYTHON), "--reinstall-package", "hardwon"]
    else:
        make = [new_enough_python(), "-m", "venv", "--clear", str(VENV)]
        add = [str(OWN_PYTHON), "-I", "-m", "pip", "install"]
        is_made = is_made and OWN_PYTHON.with_name("pip").exists()
    if not is_made:
        STAMP.unlink(missing_ok=True)
    return [*([] if is_made else [make]), [*add, *wanted]]


def new_enough_python() -> str:
    names = (f"python3.{minor}" for minor in range(20, 10, -1))
    own = sys.executable if sys.version_info[:2] > (3, 10) else None
    if python := own or next(filter(None, map(shutil.which, names)), None):
        return python
    raise FileNotFoundError("hardwon needs uv, or Python 3.11 or later. Neither is on PATH.")


def why_not_ready() -> str:
    if not LOG.with_suffix(".failed").exists():
        return "hardwon: it is still being installed, and will be on from the next conversation."
    return (
        f"hardwon: it could not be installed, so it is off. {LOG} says why. It tries again at each "
        f"start. To install it yourself, run: uv tool install {shlex.quote(str(ROOT))}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
