"""Reminders in the real harnesses, through an install and under `hardwon run`."""

import json
import os
import signal
from contextlib import suppress
from itertools import product

import psutil
import pytest

from hardwon.api import Store
from hardwon.harnesses.registry import get_profile
from hardwon.integrations.hook_state import fault_file, slots
from hardwon.store.locate import data_folder
from tests.support.harness import COMMAND_HOOKS, HARNESSES, SHELL_ARGS, reading
from tests.support.installed import Person, await_work
from tests.support.scripted import Call, ScriptedModel, Shell, steps
from tests.support.stores import git
from tests.support.terminal import at_terminal

# An agent reads a note's body only in a reminder: the section has its description.
BODIES = {
    name: f"Body of the {name} note." for name in ("read", "edit", "command", "error", "stop")
}
TRIGGERS = {
    "read": {"paths": ["web/**"]},
    "edit": {"paths": ["*.sql"]},
    "command": {"commands": ["git gc"]},
    "error": {"errors": ["quota exhausted"]},
    "stop": {"commands": ["touch released"], "stop": True},
}
FAIL = Shell("printf 'quota %s' exhausted; exit 3")
ALLOWED = {"claude": ["Write", "Agent"], "codex": [], "pi": []}
ALLOWED |= {"gemini": ["--approval-mode", "auto_edit"], "copilot": ["write"]}
# Or Claude Code would ask its model whether each command is safe.
ASKING = {"claude": ["--permission-mode", "acceptEdits"]}
COMPACTED = {"claude": "Compacted", "codex": "ontext compacted", "pi": "Compacted from"}


@pytest.fixture
def person(home, tmp_path):
    git(tmp_path, "init", "-q", project := tmp_path / "project")
    (project / "web").mkdir()
    (project / "web/page.txt").write_text("Hello.\n")
    (project / "old.log").write_text("quota exhausted\n")
    store = Store.locate(cwd=project, create=True, semantic=False)
    for name, triggers in TRIGGERS.items():
        store.add(BODIES[name], slug=name, description=f"About {name}.", **triggers)
    with ScriptedModel() as model:
        yield Person(home, project, model)
    assert not [name for name in HARNESSES if fault_file(data_folder(), name).exists()]


def converse(person, how, name, script):
    if how == "installed":
        person.install(name, "--judge", "none")
        return person.talk(name, script, "Go.", *ALLOWED[name])
    if how == "run beside an install":
        person.install(name, "--user")
    person.model.script = script
    options = ["--harness", name, "--judge", "none", "--no-reflect"]
    person.hardwon("run", *options, "Go.", "--", *SHELL_ARGS[name], *ALLOWED[name])
    return person.model.requests[-1]


def file_calls(name, project):
    page, new = str(project / "web/page.txt"), str(project / "new.sql")
    if name == "claude":
        return Call("Read", {"file_path": page}), Call("Write", {"file_path": new, "content": "x"})
    if name == "pi":
        return Call("read", {"path": "web/page.txt"}), Call("write", {"path": new, "content": "x"})
    if name == "gemini":
        return reading(name, page), Call("write_file", {"file_path": new, "content": "x"})
    if name == "copilot":
        return reading(name, page), Call("create", {"path": new, "file_text": "x"})
    patch = json.dumps("*** Begin Patch\n*** Add File: new.sql\n+x\n*** End Patch")
    return Shell("cd web && cat page.txt"), Call("exec", f"await tools.apply_patch({patch})")


def given(asked):
    return [name for name, body in BODIES.items() for _ in range(asked.text.count(body))]


@pytest.mark.parametrize(
    ("name", "how"),
    [
        *product(HARNESSES, ["installed", "run", "run beside an install"]),
        *product(COMMAND_HOOKS, ["installed", "run beside an install"]),
    ],
)
def test_each_moment_brings_its_note_once(person, name, how):
    read, edit = file_calls(name, person.project)
    stopped, seen = Shell("touch released"), []
    moments = [
        (Shell("cat old.log"), []),
        (read, ["read"]),
        (edit, ["edit"]),
        (Shell("cd . && TZ=UTC git gc -h | cat"), ["command"]),
        (FAIL, ["error"]),
        (read, []),
        (FAIL, []),
        (stopped, ["stop"]),
        (stopped, []),
    ]
    script = steps(*(call for call, _ in moments), "Done.")

    def watching(asked):
        seen.append((given(asked), (person.project / "released").exists()))
        return script(asked)

    converse(person, how, name, watching)
    expected = [[note for _, notes in moments[:n] for note in notes] for n in range(10)]
    assert [notes for notes, _ in seen] == expected
    assert [ran for _, ran in seen[-2:]] == [False, True]
    assert not [slot for slot in slots(data_folder()) if slot.gap_file.exists()]


@pytest.mark.parametrize("how", ["installed", "run"])
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_a_subagent_is_reminded_of_what_its_parent_was(person, name, how):
    if name == "claude":
        task = {"description": "Look", "prompt": "Be the helper.", "run_in_background": False}
        delegate = [Call("Agent", task)]
    else:
        task = {"task_name": "look", "message": "Be the helper.", "fork_turns": "none"}
        delegate = [Call("spawn_agent", task), Call("wait_agent", {})]
    note = Call("learn", {"type": "fact", "text": "The quota is renewed each night."})
    main, helper, helped = steps(FAIL, *delegate, note, "Done."), steps(FAIL, FAIL, "Seen."), []

    def script(asked):
        if "Go." in asked.prompt:
            return main(asked)
        helped.append(given(asked))
        return helper(asked)

    asked = converse(person, how, name, script)
    assert (given(asked), helped) == (["error"], [[], ["error"], ["error"]])
    assert "[noted 1]" in asked.results[-1]
    pattern = ".claude/projects/*/*.jsonl" if name == "claude" else ".codex/sessions/*/*/*/*.jsonl"
    own = min(person.home.glob(pattern))
    assert len(list(get_profile(name).transcripts_beside(own, own.stem[-36:]))) == 2


def servers(person):
    """The processes that answer this person's hooks."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.cmdline()[4:6] in (["hook", "serve"], ["hook", "lines"]):
                found.append(process)
    return found


@pytest.mark.parametrize("name", HARNESSES)
def test_a_frozen_server_blocks_no_call_and_misses_no_credential(person, name):
    value = "-".join(["Plum", "4821", "xQ7", "fig", "93Kd"])
    (person.project / "vault").write_text(f"password: {value}\n")
    note = Call("learn", {"type": "fact", "text": f"The mirror takes {value} today."})
    script = steps(Shell("cat vault"), note, "Done.")

    def freezing(asked):
        [server] = servers(person)
        os.kill(server.pid, signal.SIGCONT if asked.results else signal.SIGSTOP)
        return script(asked)

    asked = converse(person, "installed", name, freezing)
    assert value in asked.results[0]
    assert "secret" in asked.results[1]
    assert Store.locate(cwd=person.project).held_count() == 0


@pytest.mark.parametrize("name", HARNESSES)
def test_a_dead_server_blocks_no_call(person, name):
    script = steps(Shell("echo first"), Shell("echo second"), "Done.")

    def killing(asked):
        if not asked.results:
            [server] = servers(person)
            server.kill()
        return script(asked)

    asked = converse(person, "installed", name, killing)
    assert ("first" in asked.results[0], "second" in asked.results[1]) == (True, True)
    assert [slot.read().run for slot in slots(data_folder())] == [""]


@pytest.mark.parametrize("name", HARNESSES)
def test_at_a_terminal_a_note_comes_again_after_compaction(person, name):
    person.install(name, "--judge", "none")
    settings = person.home / ".pi/agent/settings.json"
    eager = {"compaction": {"keepRecentTokens": 1}}
    settings.write_text(json.dumps(json.loads(settings.read_text()) | eager))
    turns = []

    def turn(terminal, word):
        def script(asked):
            if not asked.tool("Bash", "bash", "exec") or asked.schema:
                return "A title."
            if len(turns) % 2 == 0:
                turns.append(given(asked))
                return FAIL
            turns.append(given(asked))
            return f"Ended the {word} turn."

        person.model.script = script
        terminal.say(f"Do the {word} thing.")
        terminal.wait_for(f"Ended the {word} turn.")

    with at_terminal(person, name, *SHELL_ARGS[name], *ASKING.get(name, ())) as terminal:
        turn(terminal, "first")
        turn(terminal, "second")
        person.model.script = steps("A summary.")
        while not terminal.shows(COMPACTED[name]):  # Codex refuses until its Stop hook has ended.
            terminal.say("/compact")
            terminal.wait_until(lambda: any(map(terminal.shows, [COMPACTED[name], "in progress"])))
        turn(terminal, "third")
    await_work(person.home)
    assert turns[:4] == [[], ["error"], ["error"], ["error"]]
    assert turns[5] == [*turns[4], "error"]
