"""Open, look up and comment on a pull or merge request, through `gh` or `glab`.

Both find the repository from the remotes of the folder that they run in, and use their own login.
"""

import json
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hardwon.errors import RemoteError
from hardwon.git.command import complaint, own_environment
from hardwon.platform.detached import end_session

_SECONDS = 30
_URL = r"https?://[\w.:/~%-]+/\d+"
# In a project's CI job, these would point the tool at that project.
_ELSEWHERE = ("GH_REPO", "GITLAB_REPO")


class Found(NamedTuple):
    url: str
    is_open: bool


class Forge:
    """The git host of a repository. Each call uses the first tool that is set up for it."""

    def __init__(self, root: Path, env: Mapping[str, str]) -> None:
        self._root = root
        self._env = {k: v for k, v in own_environment(env).items() if k not in _ELSEWHERE}
        self._env |= {"GH_PROMPT_DISABLED": "1", "NO_COLOR": "1"}
        path = env.get("PATH")
        self.tools = [name for name in ("gh", "glab") if shutil.which(name, path=path)]

    def create(self, branch: str, title: str, body: str) -> str:
        """Open a request to merge a branch into `main`, and return its address."""
        gh = ["pr", "create", "--base", "main", "--head", branch, "--body-file", "-"]
        glab = ["mr", "create", "--target-branch", "main", "--source-branch", branch, "--yes"]
        glab += ["--remove-source-branch", "--description", body]
        return _address(self._run([*gh, "--title", title], [*glab, "--title", title], body))

    def find(self, branch: str) -> Found | None:
        """Return a branch's request, or None if there is none or the host cannot be asked."""
        gh, glab = ["pr", "view", branch, "--json", "url,state"], ["mr", "view", branch]
        with suppress(RemoteError, ValueError, TypeError, KeyError, AttributeError):
            found = json.loads(self._run(gh, [*glab, "--output", "json"]))
            url = _address(found.get("url") or found["web_url"])
            return Found(url, found["state"].lower() not in ("closed", "merged"))
        return None

    def comment(self, request: str, body: str, *, replace: bool = False) -> None:
        """Comment on a request, by number or branch. With `replace`, comments do not pile up."""
        gh = ["pr", "comment", request, "--body-file", "-"]
        glab = ["mr", "note", request, "--message", body, "--unique"]
        self._run([*gh, "--edit-last", "--create-if-none"] if replace else gh, glab, body)

    def _run(self, gh: Sequence[str], glab: Sequence[str], given: str = "") -> str:
        faults = []
        for tool in self.tools:
            try:
                return self._call([tool, *(gh if tool == "gh" else glab)], given)
            except (RemoteError, OSError) as error:
                faults.append(f"{tool}: {error}")
        raise RemoteError(" ".join(faults) or "Neither gh nor glab is installed.")

    def _call(self, command: list[str], given: str) -> str:
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command,
            cwd=self._root,
            env=self._env,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(given.encode(), timeout=_SECONDS)
            except subprocess.TimeoutExpired:
                raise RemoteError(f"no answer in {_SECONDS} s") from None
            finally:
                if process.poll() is None:
                    end_session(process)
        if process.returncode:
            raise RemoteError(complaint(errors))
        return output.decode(errors="replace")


def _address(output: str) -> str:
    return str(["", *re.findall(_URL, output, re.ASCII)][-1])
