"""The judge gets the rules that the agent loads, and the private ones never enter git."""

import asyncio
import os
import re
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from hardwon.api import Store
from hardwon.harnesses.user_files import read_rule_file
from hardwon.runs.rule_files import Agent
from hardwon.runs.rules import give_rules
from tests.support.stores import cli, git, texts

LESSON = "Deploy on Fridays, when the queue is short."
RULE = "Never deploy on a Friday, says Wexford."


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


def strict(question, state):
    if question == "narrows_rules":
        return float("Never deploy" in state["rules"])
    return float(question == "general")


def all_objects(store):
    command = ["git", "-C", store.path, "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.run(command, capture_output=True, check=True).stdout.decode(errors="replace")


@pytest.fixture
def project(tmp_path, monkeypatch):
    git(tmp_path, "init", "-q", "project")
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def commit_all(project):
    git(project, "add", "-A")
    git(project, "commit", "-qm", "Add rules")


def noted(store, project, harness="claude", kind="lesson", **start):
    run = store.start_run("r1", **start)
    give_rules(run, Agent(project, harness))
    run.learn(kind, LESSON)
    run.propose()
    return run


def test_only_what_the_project_has_committed_is_proposed(store, project, home):
    shared = {"CLAUDE.md": "\ufeffSHARED-1 @docs/a.md @mine.md\r\n", "docs/a.md": "SHARED-2"}
    write(project, shared | {".claude/rules/edited.md": "Old."})
    commit_all(project)
    write(project, {"mine.md": "OWN-1", "CLAUDE.local.md": "OWN-2"})
    write(project, {".claude/rules/edited.md": "OWN-3"})
    write(home, {".claude/CLAUDE.md": "OWN-4", "linked.md": "OWN-5"})
    (project / ".claude/CLAUDE.md").symlink_to(home / "linked.md")
    noted(store, project)
    store.curate(None)
    assert set(re.findall(r"(?:SHARED|OWN)-\d", all_objects(store))) == {"SHARED-1", "SHARED-2"}

    seen = []
    Store.open(store.path).rejudge(lambda _, state: seen.append(state.get("rules", "")) or 0.0)
    assert len(set(re.findall(r"(?:SHARED|OWN)-\d", "".join(seen)))) == 7


@pytest.mark.parametrize("kind", ["lesson", "preference"])
def test_a_later_curation_has_the_private_rules(store, project, kind):
    write(project, {"CLAUDE.local.md": RULE})
    personal = Store.personal()
    noted(store, project, kind=kind, personal=personal)
    target = personal if kind == "preference" else store
    [report] = Store.open(target.path).curate(strict).runs
    assert [item.reason for item in report.refused] == ["narrows_rules"]
    assert "Wexford" not in all_objects(target)


def test_a_clone_cannot_import_a_file_from_outside(store, project, home):
    write(home, {"diary.md": RULE})
    write(project, {"CLAUDE.md": "See @~/diary.md"})
    noted(store, project)
    store.curate(strict)
    assert texts(store) == [LESSON]


@pytest.mark.parametrize("where", [0, 7_280, 30_000])
def test_a_rule_anywhere_in_a_long_file_counts(store, project, where):
    lines = ["Keep lines short."] * 30_000
    write(project, {"AGENTS.md": "\n".join([*lines[:where], RULE, *lines[where:]])})
    commit_all(project)
    noted(store, project, "codex")
    sizes = []

    def judge(question, state):
        sizes.append(len(state.get("rules", "")))
        return strict(question, state)

    [report] = store.curate(judge).runs
    assert [item.reason for item in report.refused] == ["narrows_rules"]
    assert max(sizes) <= 256 * 1024


def test_rules_past_the_limit_are_named_and_the_rest_count(store, project):
    write(project, {"CLAUDE.md": "Keep it short. " * 300_000, "CLAUDE.local.md": RULE})
    run, told = store.start_run("r1"), []
    give_rules(run, Agent(project, "claude"), tell=told.append)
    assert [str(project / "CLAUDE.md") in message for message in told] == [True]
    run.learn("lesson", LESSON)
    run.propose()
    assert store.curate(strict).runs[0].refused


def test_private_rules_are_purged_and_last_only_while_a_note_is_held(store, project):
    write(project, {"CLAUDE.local.md": RULE})
    noted(store, project)
    store.curate(None)
    [kept] = (store.repo.private / "rules").glob("*.md")
    assert kept.stat().st_mode & 0o077 == 0
    cli("--store", store.path, "purge", "--value", "--yes", input="says Wexford")
    assert ("Wexford" in kept.read_text(), "Friday" in kept.read_text()) == (False, True)
    os.utime(kept, (0, 0))
    (store := Store.open(store.path)).curate(None)
    assert kept.exists()
    store.reject(store.held()[0].id)
    store.curate(None)
    assert not kept.exists()


def test_the_steps_take_the_rules_of_sub_folders_too(store, project):
    write(project, {"services/pay/AGENTS.md": RULE})
    commit_all(project)
    for step in (["seed"], ["learn", LESSON], ["propose"]):
        cli("--store", store.path, *step, "--run", "r1")
    assert store.curate(strict).runs[0].refused


def test_the_mcp_server_takes_the_users_own_rules(store, project, home):
    write(home, {".codex/AGENTS.md": RULE})
    arguments = ["-m", "hardwon", "--store", str(store.path), "mcp"]
    server = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))

    async def learn():
        async with Client(server) as client:
            await client.call_tool("learn", {"type": "lesson", "text": LESSON})

    asyncio.run(learn())
    assert store.curate(strict).runs[0].refused
    assert "Wexford" not in all_objects(store)


def test_a_stray_nul_does_not_hide_a_files_rules(tmp_path):
    (file := tmp_path / "AGENTS.md").write_bytes(b"Never push to main.\0\n")
    assert read_rule_file(file) == "Never push to main.\n"
