"""The entry point of the `hardwon` command."""

import os
import sys

from hardwon.platform.garbage import collect_rarely


def main() -> None:
    if sys.platform == "win32":
        raise SystemExit("hardwon needs Linux or macOS. On Windows, run it in WSL.")
    # Names in git, in the cache and in settings must mean the same file in every locale.
    if sys.getfilesystemencoding() != "utf-8":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    collect_rarely()
    from hardwon.cli.main import cli  # Only now, so that the checks and settings above apply.

    cli(prog_name="hardwon")


if __name__ == "__main__":
    main()
