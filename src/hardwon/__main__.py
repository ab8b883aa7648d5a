"""The `hardwon` command."""

import atexit
import gc
import os
import sys


def main() -> None:
    if sys.platform == "win32":
        raise SystemExit("hardwon needs Linux or macOS. On Windows, run it in WSL.")
    # Names in git, in the cache and in settings must mean the same file in every locale.
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    # Imports are most of a short command, and make no garbage worth looking for so often.
    gc.set_threshold(50_000)
    atexit.register(_leave_quickly)
    from hardwon.cli.main import cli

    cli(prog_name="hardwon")


def _leave_quickly() -> None:
    """Python would search all its objects for garbage several times. Once closes the cache."""
    gc.collect()
    gc.freeze()


if __name__ == "__main__":
    main()
