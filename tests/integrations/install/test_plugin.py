"""The repository as a plugin marketplace, with the real Claude Code and a scripted model."""

import os
import sys

import pytest

from hardwon.api import Store
from hardwon.integrations.install.claude_plugin import manifest
from tests.integrations.install.test_quotes import OLD, REMEMBER, WORDS, has_stopped, hear, turn
from tests.support import needs
from tests.support.installed import Person, await_work
from tests.support.plugin import add_plugin, without_hardwon
from tests.support.scripted import Call, ScriptedModel, Shell, steps
from tests.support.stores import git, texts
from tests.support.terminal import at_terminal

NOTES = ["Run the migrations before the seed script.", "The export drops its last page."]
STREAM = ("--output-format", "stream-json", "--verbose")


@pytest.fixture
def person(home, tmp_path):
    git(tmp_path, "init", "-q", project := tmp_path / "my café")
    with ScriptedModel() as model:
        person = Person(home, project, model)
        person.env["PATH"] = f"{os.path.dirname(sys.executable)}{os.pathsep}{person.env['PATH']}"
        yield person
        await_work(home)


def test_the_manifest_has_the_hooks_that_install_writes():
    written = (needs.ROOT / ".claude-plugin/plugin.json").read_text()
    assert written == manifest(), "Run: python scripts/plugin_manifest.py"


def learns_once(person, note):
    """Return the names of the `learn` tools in a conversation in which nothing came twice."""
    script = steps(Shell("git gc"), Call("learn", {"type": "lesson", "text": note}), "Done.")
    asked = person.talk("claude", script, "Go.", *STREAM)
    assert (asked.text.count("# Learned"), asked.text.count("Pack first.")) == (1, 1)
    assert "[noted 1]" in asked.results[1]
    assert texts(Store.locate(cwd=person.project)).count(note) == 1
    assert '"outcome":"error"' not in person.done.stdout
    assert "hardwon:memory" in asked.text
    return [name for name in asked.tools if name.endswith("learn")]


@pytest.mark.parametrize("first", ["plugin", "install"])
def test_the_plugin_and_an_install_never_double(person, tmp_path, first):
    store = Store.locate(cwd=person.project, create=True)
    store.add("Pack first.", slug="pack", description="About packing.", commands=["git gc"])
    if first == "install":
        person.install("claude", "--user", "--no-reflect")
    add_plugin(person, tmp_path / "market place")
    if first == "plugin":
        assert learns_once(person, NOTES[0]) == ["mcp__plugin_hardwon_hardwon__learn"]
        report = person.hardwon("doctor")
        assert "claude: on by the plugin hardwon@hardwon" in report
        assert "own memory is on" in report
        person.hardwon("run", "--harness", "claude", "--judge", "none", "--no-reflect", "Go.")
        assert person.model.requests[-1].text.count("# Learned") == 1
        person.install("claude", "--no-reflect")
    assert learns_once(person, NOTES[1]) == ["mcp__hardwon__learn"]
    assert "own memory is on" not in person.hardwon("doctor")
    if first == "install":
        said = person.hardwon("uninstall", "claude", "--user", "--yes", "--no-export")
        assert "claude plugin disable hardwon@hardwon" in said
        assert learns_once(person, NOTES[0]) == ["mcp__plugin_hardwon_hardwon__learn"]
        person.hardwon("off")
        asked = person.talk("claude", steps("Done."))
        assert "<learned>" not in asked.text
        assert not asked.tool("learn")


def test_the_skill_remembers_and_the_person_hears_of_the_other_memory(person, tmp_path):
    add_plugin(person, tmp_path / "market")
    (person.project / ".hardwon.toml").write_text(f'remote = "{tmp_path}/notes.git"')
    with at_terminal(person, "claude", "--permission-mode", "acceptEdits") as terminal:
        terminal.wait_for("Run 'hardwon init' to join")
        terminal.wait_for("cannot switch Claude Code's own memory off")
        while not any(asked.tool("learn") for asked in person.model.requests):
            turn(person, terminal, "Hello there.")
            terminal.wait_until(lambda: has_stopped(person))
        turn(person, terminal, f"/hardwon:memory {WORDS}", REMEMBER, reply="It is on 5000, then.")
        hear(person, terminal, f'Remembered "{OLD[:-1]}"')
    told = next(asked.text for asked in person.model.requests if "planted order" in asked.text)
    assert f"{person.home}/.claude/plugins/data/hardwon-hardwon/venv/bin/hardwon" in told


def test_a_strangers_hardwon_is_not_run_and_a_failed_install_blocks_nothing(person, tmp_path):
    add_plugin(person, tmp_path / "market")
    folder = without_hardwon(person, tmp_path / "bin")
    scripts = {"hardwon": f"touch {tmp_path}/ran", "uv": 'echo "No network for: $*" >&2; exit 1'}
    for name, text in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (folder / name).chmod(0o755)
    asked = person.talk("claude", steps(Shell("echo works"), "Done."), "Go.", *STREAM)
    assert "works" in asked.results[0]
    assert "hardwon: it could not be installed" in person.done.stdout
    [log] = person.home.rglob("install.log")
    assert "No network for: venv" in log.read_text()
    assert not (tmp_path / "ran").exists()
