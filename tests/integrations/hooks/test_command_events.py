"""The hooks of Gemini CLI and Copilot CLI, given the events that those would send."""

import json
import os
import subprocess

import pytest

from hardwon.api import Store
from hardwon.harnesses import command_hooks
from hardwon.harnesses.registry import get_profile
from hardwon.integrations.hook_state import HookRequest, Slot, hook_command
from hardwon.integrations.hooks.handlers import handle
from hardwon.integrations.install.installer import Target, install
from hardwon.store.locate import data_folder
from tests.support.installed import await_work
from tests.support.stores import commit, git

ZEBRA = "The zebra importer needs a sorted manifest."


@pytest.fixture
def project(home, tmp_path):
    git(tmp_path, "init", "-q", "project")
    yield tmp_path / "project"
    await_work(home)


def switch_on(name, project):
    store = Store.locate(cwd=project, create=True, semantic=False)
    install(Target(data_folder(), name, project), store=None, judge="none", daily_calls=None)
    return store


def test_a_start_whose_run_is_lost_before_the_first_prompt_is_still_given(home, project):
    commit(store := switch_on("gemini", project), {"zebra.md": ZEBRA})

    def hook(name, **fields):
        event = {"hook_event_name": name, "session_id": "a", "cwd": str(project)} | fields
        command = hook_command(data_folder(), "gemini", "event")
        given = json.dumps(event).encode()
        done = subprocess.run(command, input=given, capture_output=True, cwd=project, check=True)
        await_work(home)
        return done.stdout.decode()

    def idle():
        store.resume_run(Slot.of(data_folder(), "gemini", "a").read().run).discard()

    hook("SessionStart", source="startup")
    idle()
    assert "# Learned" in hook("BeforeAgent", prompt="Hello.")

    store.retire("zebra")
    hook("SessionStart", source="resume")
    idle()
    told = hook("BeforeAgent", prompt="Hello.")
    assert ("# Learned" in told, "zebra.md" in told) == (False, True)

    commit(store, {"other.md": "The invoice export drops its last page."})
    hook("SessionStart", source="clear")
    assert "# Learned" in hook("BeforeAgent", prompt="Hello.")
    idle()
    assert "invoice" not in hook("BeforeAgent", prompt="Hello.")


@pytest.mark.parametrize("state", ["on", "off", "not installed"])
@pytest.mark.parametrize("name", ["gemini", "copilot"])
def test_a_transcript_is_left_alone_unless_memory_is_on(name, state, project, monkeypatch):
    profile, opened, mapped = get_profile(name), [], command_hooks.mapped
    monkeypatch.setattr(command_hooks, "mapped", lambda path: opened.append(path) or mapped(path))
    monkeypatch.setattr("hardwon.harnesses.copilot.reads_terminal", lambda pid: True)
    if state != "not installed":
        switch_on(name, project)
    transcript = profile.home() / "session-state" / "a" / "events.jsonl"
    transcript.parent.mkdir(parents=True)
    transcript.write_text('{"timestamp":1}\n')
    gemini = {"session_id": "a", "transcript_path": str(transcript), "tool_name": "web_fetch"}
    copilot = {"sessionId": "a", "transcriptPath": str(transcript), "timestamp": 1}
    events = {
        "gemini": {
            each: gemini | {"hook_event_name": each} for each in ("BeforeTool", "AfterTool")
        },
        "copilot": {
            "preToolUse": copilot | {"toolName": "bash"},
            "subagentStart": copilot | {"agentId": "inner", "parentAgentId": "outer"},
            "agentStop": copilot,
        },
    }
    for kind, sent in events[name].items():
        env = {**os.environ, "HARDWON_HOOK_EVENT": kind, command_hooks.OWNER_VARIABLE: "1"}
        env["HARDWON_OFF"] = "true" if state == "off" else ""
        event = profile.usual_event(sent | {"cwd": str(project)}, env)
        assert event["session_id"] == "a"
        handle(HookRequest(data_folder(), name, event, env, project, os.getpid()))
    assert bool(opened) == (state == "on")
    assert transcript.with_name("hardwon-inner").exists() == ((name, state) == ("copilot", "on"))
