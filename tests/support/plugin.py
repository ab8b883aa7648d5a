"""Add this repository to the real Claude Code as a plugin."""

import os
import shutil

from tests.support import needs
from tests.support.stores import git

_PARTS = (".claude-plugin", "plugin", "src")
_FILES = ("pyproject.toml", "requirements.lock", "README.md", "LICENSE")


def add_plugin(person, folder, url=None):
    """Copy what the plugin needs, as a clone would have it, and type the two commands.

    With a `url`, the folder becomes a repository, which the person's git finds there.
    """
    for name in _PARTS:
        shutil.copytree(needs.ROOT / name, folder / name, ignore=shutil.ignore_patterns("*.pyc"))
    for name in _FILES:
        shutil.copy(needs.ROOT / name, folder)
    if url:
        git(folder, "init", "-q")
        publish(folder)
        person.call("git", "config", "--global", f"url.{folder.as_uri()}.insteadOf", url)
    _type(person, ("marketplace", "add", url or str(folder)), ("install", "hardwon@hardwon"))


def publish(folder):
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "-m", "Release")


def update_plugin(person):
    _type(person, ("marketplace", "update", "hardwon"), ("update", "hardwon@hardwon"))


def _type(person, *commands):
    for command in commands:
        done = person.call("claude", "plugin", *command)
        assert done.returncode == 0, done.stdout + done.stderr


def without_hardwon(person, folder):
    """Leave the person a PATH with no hardwon and no uv. Return the folder that is first on it."""
    folder.mkdir()
    (folder / "python3").symlink_to(os.path.realpath(shutil.which("python3")))
    (folder / "claude").symlink_to(needs.program("claude"))
    folders = person.env["PATH"].split(os.pathsep)
    kept = [at for at in folders if not any(shutil.which(n, path=at) for n in ("hardwon", "uv"))]
    person.env["PATH"] = os.pathsep.join([str(folder), *kept])
    return folder
