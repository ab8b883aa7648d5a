"""What harnesses share whose hooks are all commands, and whose tool calls carry no id.

Each has events of its own, which its profile translates. An installed hook is `hooks.launch`, and
a run's is `relay`. To say whose call one of our tools gets, a hook adds `CALL_ID` to its arguments.
"""

from __future__ import annotations

import json
import mmap
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.harnesses.launching import save
from hardwon.harnesses.profile import OWN_PREFIX, OWN_TOOLS, Profile
from hardwon.harnesses.values import Json, json_object

if TYPE_CHECKING:
    from hardwon.harnesses.base import Request, ToolServer

OWNER_VARIABLE = "HARDWON_HOOK_OWNER"
# How a section starts in a transcript. A harness may escape what a hook says.
_TITLES = (rb"# Learned\n\n<learned", rb"# Learned\n\n&lt;learned")


class CommandHooksProfile(Profile):
    call_id_key = ""
    reports_cost = on_server = False
    withholds_variables = starts_late = True
    pid_variable = OWNER_VARIABLE
    tool_prefix: str
    """What it puts before the names of our server's tools."""

    def usual_tool(self, name: str) -> str:
        """Return the name that hardwon knows a tool by. Another server's may start as ours do."""
        own = name.removeprefix(self.tool_prefix)
        return OWN_PREFIX + own if own != name and own in OWN_TOOLS else name

    def watched_tools(self) -> str:
        """Return the pattern of the tools that get a hook before their call."""
        own = f"{self.tool_prefix}({'|'.join(OWN_TOOLS)})"
        return "|".join([*self.shell_tools, *self.subagent_tools, own])

    def relay_command(self, folder: Path, server: ToolServer) -> str:
        """Return the command of a run's hooks, for a shell."""
        import shlex

        setup = save(folder, "relay.json", {"url": server.url, "token": server.token})
        code = "from hardwon.harnesses.relay import main; main()"
        return shlex.join([sys.executable, "-EPXutf8", "-c", code, self.name, setup])

    def is_headless(self, args: Sequence[str], pid: int) -> bool:
        # A prompt that is piped in makes it headless, with no option to show for that.
        return super().is_headless(args, pid) or not reads_terminal(pid)


def shell_line(command: str, variables: str = "") -> str:
    """Return a hook's command line. It cannot fail, since a harness may then refuse the call."""
    return f"{variables} {OWNER_VARIABLE}=$PPID {command} || true".strip()


def asking_for(request: Request, schema: Json) -> str:
    """Return a question's instructions, for a harness with no option that shapes an answer."""
    shape = f"Reply with one JSON object and nothing else. Its JSON Schema: {json.dumps(schema)}"
    return f"{request.instructions}\n\n{shape}\n"


@contextmanager
def mapped(transcript: object) -> Iterator[mmap.mmap | bytes]:
    """Yield a transcript's bytes, to be searched from its end. A missing one is empty."""
    with ExitStack() as stack:
        data: mmap.mmap | bytes = b""
        with suppress(OSError, ValueError):
            file = stack.enter_context(open(str(transcript), "rb"))
            data = stack.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        yield data


def last_records(transcript: object, mark: bytes) -> Iterator[Json]:
    """Yield a transcript's records whose line has the mark, newest first."""
    with mapped(transcript) as data:
        start = data.rfind(b"\n") + 1
        while (at := data.rfind(mark, 0, start)) >= 0:
            start = data.rfind(b"\n", 0, at) + 1
            line = data[start : data.find(b"\n", at)]
            if record := json_object(line.decode(errors="replace")):
                yield record


def unanswered_compaction(transcript: object, mark: bytes, *renewals: bytes) -> int:
    """Return where a transcript's last compaction is, or 0 if a section has come since."""
    with mapped(transcript) as data:
        at = data.rfind(mark)
        is_lost = at > 0 and all(data.find(each, at) < 0 for each in (*_TITLES, *renewals))
        return at if is_lost else 0


def link_files(source: Path, target: Path, names: list[str]) -> None:
    """Make a folder with links to those of another folder's entries that exist."""
    target.mkdir(parents=True, exist_ok=True)
    for name in names:
        if (source / name).exists():
            (target / name).symlink_to(source / name)


def withheld_obstacle(profile: Profile, names: list[str]) -> str:
    """Say that a judge which a hook starts would lack these variables of the conversation."""
    if not names:
        return ""
    return (
        f"{profile.title} keeps {' and '.join(names)} from hooks, so the judge cannot reach the "
        f"conversation's provider. Run 'hardwon curate --judge {profile.name}' in your terminal, "
        f"or choose another judge with 'hardwon install {profile.name} --judge JUDGE'."
    )


def reads_terminal(pid: int) -> bool:
    with suppress(OSError):
        if os.path.exists("/proc/self/fd"):
            return os.readlink(f"/proc/{pid}/fd/0").startswith(("/dev/pts/", "/dev/tty"))
        import subprocess

        command = ["lsof", "-a", "-p", str(pid), "-d", "0", "-Fn"]
        return b"\nn/dev/tty" in subprocess.run(command, capture_output=True, check=False).stdout
    return False
