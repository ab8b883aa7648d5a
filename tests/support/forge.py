"""A git host for tests: a bare repository with a protected main, and stand-ins for gh and glab.

The stand-ins take only the flags that the manuals of gh 2.102 and glab 1.91 list.
"""

import json
import os
import sys

from tests.support.stores import git

# What each host prints when it declines a push to a protected branch.
REFUSALS = {
    "github": "error: GH006: Protected branch update failed for refs/heads/main.",
    "ruleset": "error: GH013: Repository rule violations found for refs/heads/main.",
    "gitlab": "GitLab: You are not allowed to push code to protected branches on this project.",
    "terse": "no",
}
_HOOK = """#!/bin/sh
while read old new ref; do
    if [ "$ref" = refs/heads/main ]; then echo "{}" >&2; exit 1; fi
done
"""
_TOOL = """
import argparse, json, pathlib, subprocess, sys

tool = pathlib.Path(sys.argv[0]).name
flags = {
    "gh pr create": "--base= --head= --title= --body-file=",
    "gh pr view": "request --json=",
    "gh pr comment": "request --body-file= --edit-last --create-if-none",
    "glab mr create": "--target-branch= --source-branch= --title= --description= --yes"
    " --remove-source-branch",
    "glab mr view": "request --output=",
    "glab mr note": "request --message= --unique",
}[" ".join([tool, *sys.argv[1:3]])]
parser = argparse.ArgumentParser(allow_abbrev=False)
for flag in flags.split():
    if flag == "request":
        parser.add_argument(flag)
    elif flag.endswith("="):
        parser.add_argument(flag[:-1], required=True)
    else:
        parser.add_argument(flag, action="store_true")
given = vars(parser.parse_args(sys.argv[3:]))
body = sys.stdin.read() if tool == "gh" else given.get("description") or given.get("message")


def git(*words):
    return subprocess.run(["git", *words], capture_output=True, text=True).stdout.strip()


remote = pathlib.Path(git("remote", "get-url", "origin"))
file = remote / "requests.json"
if not file.exists() or (remote / "logged-out").exists():
    sys.exit("none of the git remotes point to a known host")
requests = json.loads(file.read_text())
name = given.get("request") or given.get("head") or given.get("source_branch")
found = next((r for r in requests if name in (r["branch"], str(r["number"]))), None)
if sys.argv[2] == "create":
    if found or not git("-C", remote, "rev-parse", "-q", "--verify", name):
        sys.exit("a request exists already, or the branch does not")
    number = len(requests) + 1
    url = f"https://git.example.com/team/notes/pull/{number}"
    kept = "pull" if tool == "gh" else "merge-requests"
    git("-C", remote, "update-ref", f"refs/{kept}/{number}/head", name)
    requests.append(
        dict(number=number, url=url, branch=name, state="open", title=given["title"], body=body)
    )
    print(url)
elif found is None:
    sys.exit("no request found")
elif sys.argv[2] == "view" and tool == "gh":
    print(json.dumps({"url": found["url"], "state": found["state"].upper()}))
elif sys.argv[2] == "view":
    print(json.dumps({"web_url": found["url"], "state": found["state"].replace("open", "opened")}))
else:
    earlier = found.get("comments", [])
    found["comments"] = [*(earlier[:-1] if given.get("edit_last") else earlier), body]
file.write_text(json.dumps(requests))
"""


class Forge:
    """`path` is the remote. `bin` holds the stand-in, and is put first on PATH if there is one."""

    def __init__(self, folder, monkeypatch, name="company", tool="gh"):
        self.path, self.bin = folder / f"{name}.git", folder / "forge-bin"
        self._work = folder / f"{name}-reviewer"
        git(folder, "init", "-q", "--bare", "-b", "main", self.path)
        git(folder, "clone", "-q", self.path, self._work)
        git(self._work, "config", "user.name", "Reviewer")
        git(self._work, "config", "user.email", "reviewer@example.com")
        (self.path / "requests.json").write_text("[]")
        self.bin.mkdir(exist_ok=True)
        # The machine's own tools are never run.
        for each in ("gh", "glab"):
            program = f"#!{sys.executable} -IS\n{_TOOL}" if each == tool else "#!/bin/sh\nexit 1\n"
            (self.bin / each).write_text(program)
            (self.bin / each).chmod(0o755)
        monkeypatch.setenv("PATH", f"{self.bin}{os.pathsep}{os.environ['PATH']}")

    def begin(self, files):
        """Make the first commit, as a host does that is asked for a README."""
        for name, text in files.items():
            (self._work / name).write_text(text)
        git(self._work, "add", "-A")
        git(self._work, "commit", "-qm", "Initial commit")
        self._land("main")

    def protect(self, words="github"):
        """Decline every push to main from now on. The remote must have a main first."""
        hook = self.path / "hooks" / "pre-receive"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(_HOOK.format(REFUSALS[words]))
        hook.chmod(0o755)

    def unprotect(self):
        (self.path / "hooks" / "pre-receive").unlink()

    def branches(self):
        refs = git(self.path, "for-each-ref", "--format=%(refname:short)", "refs/heads/hardwon")
        return refs.split()

    def requests(self):
        """Each that a tool opened: number, url, branch, state, title, body and any comments."""
        return json.loads((self.path / "requests.json").read_text())

    def edit(self, branch, files):
        """Commit as a reviewer. A value is new text, a function of the old, or None to delete."""
        self._check_out(branch)
        for name, new in files.items():
            path = self._work / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if new is None:
                path.unlink()
            else:
                path.write_text(new(path.read_text()) if callable(new) else new)
        git(self._work, "add", "-A")
        git(self._work, "commit", "-qm", "Apply a suggestion")
        self._land(branch)

    def merge(self, branch=None, how="merge", delete=True):
        """Merge, squash or rebase a branch, by default the only one. A conflict fails the test."""
        [branch] = [branch] if branch else self.branches()
        self._check_out(branch if how == "rebase" else "main")
        if how == "rebase":
            git(self._work, "rebase", "-q", "--force-rebase", "origin/main")
        elif how == "squash":  # The worst case: neither the message nor the author is kept.
            git(self._work, "merge", "-q", "--squash", f"origin/{branch}")
            git(self._work, "commit", "-qm", "Squashed")
        else:
            git(self._work, "merge", "-q", "--no-ff", "-m", "Merged", f"origin/{branch}")
        self._land("main")
        self._end(branch, "merged", delete)

    def close(self, branch=None, delete=True):
        [branch] = [branch] if branch else self.branches()
        self._end(branch, "closed", delete)

    def _check_out(self, branch):
        git(self._work, "fetch", "-qp")
        git(self._work, "checkout", "-q", "--detach", f"origin/{branch}")

    def _land(self, branch):
        git(self.path, "fetch", "-q", self._work, f"HEAD:refs/heads/{branch}")

    def _end(self, branch, state, delete):
        requests = [r | {"state": state} if r["branch"] == branch else r for r in self.requests()]
        (self.path / "requests.json").write_text(json.dumps(requests))
        if delete:
            git(self.path, "branch", "-qD", branch)
