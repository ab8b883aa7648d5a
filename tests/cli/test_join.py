"""A colleague who clones a project is one command and one confirmation from its notes."""

import os
import pty
import subprocess
import sys

import pytest

from hardwon.api import Store
from tests.support.stores import cli, git, texts


@pytest.fixture
def clone(tmp_path, remote, monkeypatch):
    """The working folder is a colleague's clone of a project with a remote and a shared store."""
    git(tmp_path, "init", "-q", "app")
    git(tmp_path, "init", "-q", "--bare", "-b", "main", company := tmp_path / "company.git")
    Store.init(tmp_path / "company", remote=company).add("The company's lesson.")
    monkeypatch.chdir(tmp_path / "app")
    for command in (
        ("init", "--remote", remote, "--pointer"),
        ("add", "The team's lesson."),
        ("stores", "add", "company", company, "--pointer"),
    ):
        assert (done := cli(*command)).exit_code == 0, done.output
    git(tmp_path / "app", "add", ".")
    git(tmp_path / "app", "commit", "-qm", "Share notes")
    git(tmp_path, "clone", "-q", "app", "theirs")
    monkeypatch.chdir(tmp_path / "theirs")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "their-data"))
    return tmp_path / "theirs"


def answering(typed, *arguments):
    """Run hardwon with a terminal as its input, and return all that it printed."""
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    command = [sys.executable, "-m", "hardwon", *arguments]
    done = subprocess.run(command, stdin=theirs, capture_output=True, text=True, timeout=120)
    os.close(ours)
    os.close(theirs)
    return done.stderr + done.stdout


def has_notes():
    section = Store.locate(create=True).start_run(os.urandom(4).hex()).section
    return ["The team's lesson." in section, "The company's lesson." in section]


def test_one_answer_installs_and_joins(clone, remote):
    install = ("install", "pi", "--no-reflect")
    assert "Aborted" in answering("n\n", *install)
    assert has_notes() == [False, False]
    said = answering("y\n", *install)
    shown, _ = said.split("and join? [y/N]")
    assert str(remote) in shown
    assert "company.git" in shown
    assert has_notes() == [True, True]
    assert "?" not in answering("", *install)


def test_yes_alone_joins_nothing(clone):
    assert "Run 'hardwon init' to join" in cli("install", "pi", "--yes").stderr
    assert "?" not in answering("", "install", "pi", "--no-join")
    assert has_notes() == [False, False]
    assert cli("install", "pi", "--yes", "--join").exit_code == 0
    assert has_notes() == [True, True]


@pytest.mark.parametrize("pointer", ['remote = "/nowhere/notes.git"', "remote ="])
def test_a_team_that_cannot_be_joined_does_not_stop_the_install(clone, pointer):
    (clone / ".hardwon.toml").write_text(pointer)
    done = cli("install", "pi", "--yes", "--join")
    assert (done.exit_code, "hardwon is on for pi" in done.stdout) == (0, True)
    assert "join" in done.stderr


def test_an_install_leaves_a_store_the_remote_that_its_owner_chose(clone, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "-b", "main", own := tmp_path / "own.git")
    cli("init", "--remote", own)
    cli("install", "pi", "--yes", "--join")
    assert (texts(Store.locate()), has_notes()) == ([], [False, True])
