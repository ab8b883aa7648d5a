"""A person at a terminal, in a real harness's interactive mode."""

import fcntl
import json
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
import time
from contextlib import contextmanager, suppress

from tests.support.harness import KEY

# What each shows once it takes a prompt.
READY = {"claude": "shift+tab", "codex": "for shortcuts", "pi": "to show full startup help"}
READY |= {"gemini": "Type your message", "copilot": "/ commands"}
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P_].*?(?:\x07|\x1b\\)|[()].|.)|\s", re.S)
_GIVE_UP = 60


class Terminal:
    def __init__(self, descriptor):
        self._descriptor, self._printed = descriptor, b""

    @property
    def shown(self):
        """All that was printed since the last prompt, without escapes and spaces."""
        return _ESCAPES.sub("", self._printed.decode(errors="replace"))

    def shows(self, text):
        return "".join(text.split()) in self.shown

    def wait_for(self, text):
        self.wait_until(lambda: self.shows(text))

    def wait_until(self, is_done):
        deadline = time.monotonic() + _GIVE_UP
        while not is_done():
            assert time.monotonic() < deadline, re.sub("─+", "─", self.shown)[-3000:]
            if select.select([self._descriptor], [], [], 0.1)[0]:
                self._printed += (data := os.read(self._descriptor, 1 << 16))
                if b"\x1b[6n" in data:  # It asks where the cursor is.
                    os.write(self._descriptor, b"\x1b[1;1R")

    def press(self, key, times=1):
        # What has only just been drawn takes no key yet, and a double press must be quick.
        for pause in [0.5, *[0.15] * (times - 1)]:
            ready = time.monotonic() + pause
            self.wait_until(lambda ready=ready: time.monotonic() > ready)
            os.write(self._descriptor, key.encode())

    def say(self, prompt):
        self._printed = b""
        os.write(self._descriptor, f"\x1b[200~{prompt}\x1b[201~".encode())
        self.wait_for(prompt[-12:])
        time.sleep(0.1)  # Gemini CLI takes a key that follows a paste at once for part of it.
        os.write(self._descriptor, b"\r")


@contextmanager
def at_terminal(person, harness, *options):
    """Start a harness in the person's project, past the questions of a first start."""
    _skip_first_start(person)
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 60, 400, 0, 0))
    process = subprocess.Popen(
        [harness, *options],
        cwd=person.project,
        env=person.env | {"TERM": "xterm-256color"},
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
    )
    os.close(theirs)
    try:
        terminal = Terminal(ours)
        terminal.wait_for(READY[harness])
        yield terminal
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        os.close(ours)


def _skip_first_start(person):
    path, project = person.home / ".claude.json", str(person.project)
    known = json.loads(path.read_text()) if path.exists() else {}
    known |= {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY]}}
    known.setdefault("projects", {}).setdefault(project, {})["hasTrustDialogAccepted"] = True
    path.write_text(json.dumps(known))
    (person.home / ".copilot/config.json").write_text(json.dumps({"trustedFolders": [project]}))
    config, table = person.home / ".codex/config.toml", f"[projects.{json.dumps(project)}]"
    if table not in (text := config.read_text()):
        config.write_text(f'{text}\n{table}\ntrust_level = "trusted"\n')
