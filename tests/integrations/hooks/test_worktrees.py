"""Facts follow an agent that enters another worktree, or switches branch, in mid-conversation."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from hardwon.api import Store
from hardwon.curation.reflect import plan_reflection
from hardwon.harnesses.transcripts.reader import Transcript
from tests.curation.test_branch_facts import (
    FACT,
    OLD,
    make_project,
    merge,
    move_port,
    statuses,
    teach,
)
from tests.integrations.hooks.test_hooks import Desk
from tests.support import transcripts
from tests.support.harness import SHELL_ARGS
from tests.support.installed import Person, await_work
from tests.support.judging import approving, judged_by
from tests.support.reflecting import FIXED, Writer
from tests.support.scripted import Call, ScriptedModel, Shell, steps
from tests.support.stores import SECRET, git

GONE = "no longer hold"
MOVE_PORT = "echo 'port = 6000' > server.toml"


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "project")


@pytest.fixture
def tree(project, tmp_path):
    """Another worktree, which has moved the port."""
    git(project, "worktree", "add", "-qb", "ports", path := tmp_path / "tree")
    move_port(path)
    return path


@pytest.fixture
def desk(home, project):
    yield Desk(home, project)
    await_work(home)


def ran(desk, folder, **fields):
    call = {"tool_name": "Bash", "tool_input": {"command": "true"}}
    return desk.hook("PostToolUse", cwd=str(folder), **call, **fields)


def call(desk, folder, name, **given):
    fields = {"tool_name": f"mcp__hardwon__{name}", "tool_input": given, "tool_use_id": "c"}
    desk.hook("PreToolUse", cwd=str(folder), **fields)
    return desk.tools.by_ticket(name, given, "c").text


def test_each_agent_has_the_facts_of_the_checkout_that_it_is_in(desk, project, tree, tmp_path):
    desk.store.add(OLD, kind="fact")
    teach(desk.store, tree)
    assert FACT not in desk.hook("SessionStart")
    assert FACT in desk.hook("SubagentStart", cwd=str(tree), agent_id="s")
    assert ran(desk, tree, agent_id="s") == ran(desk, project) == ""
    for folder, fact in (tree, FACT), (project, OLD), (make_project(tmp_path / "other"), OLD):
        found = call(desk, folder, "recall", query="dev server port")
        assert [each for each in (OLD, FACT) if each in found] == [fact]

    told = desk.hook("PostToolUse", cwd=str(tree), tool_name="EnterWorktree")
    assert (FACT in told, GONE in told, OLD in told) == (True, True, False)
    assert ran(desk, tree) == ""
    git(tree, "switch", "-qc", "afresh", "main")
    told = ran(desk, tree)
    assert (FACT in told, GONE in told, OLD in told) == (False, True, True)


def test_a_fact_that_came_with_a_move_is_withdrawn_after_a_resume(desk, tree):
    teach(desk.store, tree)
    desk.hook("SessionStart")
    assert FACT in ran(desk, tree)
    desk.hook("SessionEnd")
    desk.hook("SessionStart", source="resume")
    assert GONE in desk.hook("UserPromptSubmit", prompt="Go on.")


def test_a_fact_noted_in_another_worktree_waits_for_its_branch(desk, tree):
    (tree / ".env").write_text(f"DB_PASSWORD={SECRET}\n")
    desk.hook("SessionStart")
    assert "secret" in call(desk, tree, "learn", type="fact", text=f"Say {SECRET} first.")
    call(desk, tree, "learn", type="fact", text=FACT)
    desk.hook("Stop")
    assert [(note.status, note.branch) for note in desk.store.notes(None)] == [("pending", "ports")]


@pytest.mark.parametrize(
    ("commands", "branch"),
    [
        (["cd ../tree && make"], "ports"),
        (["(cd .. && cd tree; make)", "git status"], "ports"),
        (["git -C ../tree commit"], "ports"),
        (["echo cd ../tree", "cd ../missing"], ""),
    ],
)
def test_a_fact_waits_for_the_worktree_that_a_command_went_to(
    desk, project, tree, commands, branch
):
    desk.hook("SessionStart")
    for command in commands:
        desk.hook("PostToolUse", tool_name="Bash", tool_input={"command": command})
    call(desk, project, "learn", type="lesson", text="Run the linter before a commit.")
    desk.hook("Stop")
    call(desk, project, "learn", type="fact", text=FACT)
    desk.hook("Stop")
    assert [note.branch for note in desk.store.notes(None) if note.text == FACT] == [branch]


@pytest.mark.parametrize(("last", "branch"), [("make", "own"), ("cd ../tree; make", "ports")])
def test_of_two_worktrees_with_work_the_later_one_counts(store, project, tree, last, branch):
    git(project, "switch", "-qc", "own")
    move_port(project, 7000)
    run = store.start_run("r", project=project)
    run.remind(paths=tree / "server.toml")
    run.remind(last)
    run.learn("fact", FACT)
    run.propose()
    Store.locate(store.path, cwd=project).curate(approving)
    assert [note.branch for note in store.notes(None)] == [branch]


@pytest.mark.parametrize("then", ["stashed", "removed", "detached", "begun on main"])
def test_a_fact_waits_wherever_its_work_goes_before_the_turn_ends(store, project, tmp_path, then):
    where = ["--detach"] if then == "detached" else ["-b", "ports"]
    git(project, "worktree", "add", "-q", *where, tree := tmp_path / "tree")
    folder = project if then == "begun on main" else tree
    run = store.start_run("r", project=project)
    move_port(folder, message=None)
    run.working_in(folder).learn("fact", FACT)
    if then == "stashed":
        git(tree, "stash", "-q")
    elif then == "removed":
        git(project, "worktree", "remove", "--force", tree)
        git(project, "branch", "-qD", "ports")
    else:
        git(folder, "switch", "-qc", "later")
    run.propose()
    Store.locate(store.path, cwd=project).curate(approving)
    assert statuses(store)[FACT] == ("suspended" if then == "removed" else "pending")


@pytest.mark.parametrize("how", ["merge", "squash"])
def test_work_that_is_merged_in_the_same_turn_keeps_nothing_waiting(store, project, tree, how):
    run = store.start_run("r", project=project)
    run.working_in(tree).learn("fact", FACT)
    git(project, "worktree", "remove", tree)
    merge(project, how)
    git(project, "branch", "-qD", "ports")
    run.propose()
    Store.locate(store.path, cwd=project).curate(approving)
    assert statuses(store) == {FACT: "active"}


@pytest.mark.parametrize("caller", ["agent", "host"])
def test_the_shell_commands_go_by_the_worktree_of_the_agent(
    store, project, tree, caller, monkeypatch
):
    def shell(*arguments):
        command = [sys.executable, "-m", "hardwon", *arguments, "--run=r", f"--store={store.path}"]
        return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True).stdout

    teach(store, tree, known := "Health checks go to port 6000.")
    first, cwd = (project, tree) if caller == "agent" else (tree, project)
    run = store.start_run("r", project=first)
    monkeypatch.setenv("HARDWON_RUN", "r" if caller == "agent" else "")
    shell("learn", "--kind=fact", FACT)
    found = shell("recall", "health checks")
    run.propose()
    Store.locate(store.path, cwd=project).curate(approving)
    assert (statuses(store)[FACT], known in found) == ("pending", True)


def reflected(store, project, path, kind="fact"):
    writer = Writer({"text": FACT, "kind": kind})
    Store.locate(store.path, cwd=project).reflect([path], judge=approving, writer=writer)
    return [(note.status, note.branch) for note in store.notes(None)]


def test_reflection_finds_the_branch_of_a_subagent_whose_worktree_is_gone(store, project, tmp_path):
    tree = project / ".claude/worktrees/agent-a1"
    git(project, "worktree", "add", "-qb", "worktree-agent-a1", tree)
    move_port(tree)
    git(project, "worktree", "remove", tree)
    path = transcripts.write("claude", tmp_path / "one.jsonl", FIXED, tree)
    path.write_text(path.read_text().replace('"cwd"', '"isSidechain":true,"agentId":"a1","cwd"'))
    assert reflected(store, project, path) == [("pending", "worktree-agent-a1")]


@pytest.mark.parametrize(("harness", "how"), [("pi", "cd"), ("codex", "cd"), ("codex", "workdir")])
def test_reflection_follows_a_command_into_another_worktree(store, project, tree, harness, how):
    talk = [
        step._replace(command=f"cd ../tree && {step.command}")
        if how == "cd" and isinstance(step, transcripts.Runs)
        else step
        for step in FIXED
    ]
    soon = datetime.now(UTC) + timedelta(hours=1)
    path = transcripts.write(harness, project.parent / "one.jsonl", talk, project, soon)
    if how == "workdir":
        path.write_text(path.read_text().replace(r"{\"cmd", rf"{{\"workdir\": \"{tree}\", \"cmd"))
    assert reflected(store, project, path) == [("pending", "ports")]


def talk_in_deleted_worktree(project, tree, *last_steps, harness="claude"):
    git(project, "worktree", "add", "-qb", "ports", tree)
    move_port(tree)
    for step in last_steps:
        git(project, *step)
    git(project, "worktree", "remove", tree)
    git(project, "branch", "-qD", "ports")
    start = datetime.now(UTC) - timedelta(hours=1)
    path = transcripts.write(harness, project.parent / "one.jsonl", FIXED, tree, start)
    path.write_text(path.read_text().replace('"main"', '"ports"'))
    return path


def merged_elsewhere(subject):
    return ("merge", "--no-ff", "-m", subject, "ports"), ("reflog", "delete", "main@{0}")


@pytest.mark.parametrize(
    ("last_steps", "status"),
    [
        ([], "suspended"),
        ([("merge", "ports")], "active"),
        (merged_elsewhere("Merge branch 'ports'"), "active"),
        (merged_elsewhere("Merge pull request #7 from team/ports"), "active"),
        (merged_elsewhere("Merge pull request #7 from team/old/ports"), "suspended"),
        (merged_elsewhere("Merge branch 'ports-2'"), "suspended"),
        ([("update-ref", "refs/remotes/origin/ports", "ports")], "pending"),
    ],
)
def test_a_fact_from_a_deleted_worktree_and_branch_needs_a_trace_of_a_merge(
    store, project, last_steps, status
):
    reflected(store, project, talk_in_deleted_worktree(project, project / "tree", *last_steps))
    report = Store.locate(store.path, cwd=project).curate(approving)
    assert statuses(store) == {FACT: status}
    reasons = [item.reason for run in report.runs for item in run.held]
    assert reasons == (["branch_given_up"] if status == "suspended" else [])


def test_a_merge_from_before_the_episode_is_of_another_branch(store, project, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-01-01T00:00:00Z")
    path = talk_in_deleted_worktree(project, project / "tree", ("merge", "--no-ff", "ports"))
    assert reflected(store, project, path) == [("pending", "ports")]


def test_a_deleted_worktree_keeps_a_fact_back_if_no_branch_is_on_record(store, project):
    path = talk_in_deleted_worktree(project, project / "tree", harness="pi")
    assert reflected(store, project, path) == [("pending", "an unnamed branch")]


def test_a_deleted_worktree_keeps_no_lesson_back(store, project):
    path = talk_in_deleted_worktree(project, project / "tree")
    assert reflected(store, project, path, "lesson") == [("active", "")]


@pytest.mark.parametrize("harness", ["claude", "codex", "pi"])
@pytest.mark.parametrize("is_watched", [True, False])
def test_a_deleted_worktree_outside_the_project_keeps_a_fact_back(
    store, project, tmp_path, is_watched, harness
):
    path = talk_in_deleted_worktree(project, tmp_path / "tree", harness=harness)
    first = next(Transcript(path).events())
    origins = {first.context.conversation: "an account"} if is_watched else {}
    located, writer = Store.locate(store.path, cwd=project), Writer({"text": FACT, "kind": "fact"})
    plan = plan_reflection(located.context, [path], origins)
    located.reflect(plan, judge=approving, writer=writer)
    assert statuses(store) == {FACT: "pending"}


@pytest.mark.parametrize("harness", ["claude", "codex", "pi"])
@pytest.mark.parametrize("edit", ["taken along", "committed first", "outside"])
def test_reflection_follows_changes_from_the_default_branch(
    store, tmp_path, monkeypatch, harness, edit
):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2026-02-01T00:00:00Z")
    project = make_project(tmp_path / "project")
    talk = [transcripts.Edits("../plan.md" if edit == "outside" else "server.toml"), *FIXED]
    path = transcripts.write(harness, tmp_path / "one.jsonl", talk, project)
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2026-04-01T00:00:00Z")
    if edit == "committed first":
        move_port(project)
    git(project, "switch", "-qc", "ports")
    move_port(project, 7000)
    expected = ("pending", "ports") if edit == "taken along" else ("active", "")
    assert reflected(store, project, path) == [expected]


def test_a_reflected_fact_waits_for_a_branch_that_is_named_after_its_case(store, project, tmp_path):
    git(project, "switch", "-qc", "OPS-4312")
    move_port(project)
    talk = [transcripts.Says("Look at ticket OPS-4312."), *FIXED]
    soon = datetime.now(UTC) + timedelta(hours=1)
    path = transcripts.write("pi", tmp_path / "one.jsonl", talk, project, soon)
    assert reflected(store, project, path) == [("pending", "an unnamed branch")]


@pytest.mark.parametrize("harness", ["claude", "codex", "pi"])
def test_reflection_takes_the_branch_from_the_reflog(
    store, project, tmp_path, harness, monkeypatch
):
    """Each transcript says main, or nothing, and the worktree has left the branch since."""
    for hour, *command in (
        (1, "worktree", "add", "-qb", "first", tree := tmp_path / "tree"),
        (2, "-C", tree, "switch", "-qc", "ports"),
        (4, "-C", tree, "commit", "-qam", "Move the port"),
        (5, "-C", tree, "switch", "-q", "first"),
    ):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"2026-03-01T0{hour}:00:00Z")
        if "commit" in command:
            move_port(tree, message=None)
        git(project, *command)
    start = datetime(2026, 3, 1, 3, tzinfo=UTC)
    path = transcripts.write(harness, tmp_path / "one.jsonl", FIXED, tree, start)
    assert reflected(store, project, path) == [("pending", "ports")]


@pytest.mark.parametrize(("how", "who"), [("installed", "agent"), ("run", "subagent")])
def test_claude_notes_a_fact_in_a_worktree_of_its_own(home, project, how, who):
    def judge(question, state):
        return 0.99 if question == "needs_branch" else approving(question, state)

    def script(asked):
        work = Shell(MOVE_PORT), Call("learn", {"type": "fact", "text": FACT}), "Done."
        if "Do your part" in asked.prompt:
            return steps(*work)(asked)
        if who == "agent":
            return steps(Call("EnterWorktree", {"name": "ports"}), *work)(asked)
        task = {"description": "Job", "prompt": "Do your part.", "run_in_background": False}
        return steps(Call("Agent", task | {"isolation": "worktree"}), "Done.")(asked)

    with ScriptedModel() as model:
        person = Person(home, project, model)
        person.env["ENABLE_TOOL_SEARCH"] = "false"
        if how == "installed":
            person.install("claude")
            person.talk("claude", script, judge=judge)
        else:
            model.script = judged_by(judge, script)
            person.hardwon("run", "--harness", "claude", "Move it.", "--", "--allowedTools", "Bash")
        [note] = Store.locate(cwd=project).notes(None)
        [own] = (project / ".claude/worktrees").iterdir()
        assert (note.status, note.branch) == ("pending", f"worktree-{own.name}")
        if how == "installed":
            assert FACT not in person.talk("claude", steps("Done.")).text
            assert FACT in person.talk("claude", steps(Shell(f"cd {own}"), "Done.")).text


@pytest.mark.parametrize(("name", "how"), [("codex", "installed"), ("codex", "run"), ("pi", "run")])
def test_a_harness_that_stays_in_its_folder_notes_a_fact_of_another_worktree(
    home, project, tree, name, how
):
    def judge(question, state):
        return 0.99 if question == "needs_branch" else approving(question, state)

    code = f'text(await tools.exec_command({{cmd: "cat server.toml", workdir: "{tree}"}}))'
    look = Call("exec", code) if name == "codex" else Shell(f"cd {tree} && cat server.toml")
    script = steps(look, Call("learn", {"type": "fact", "text": FACT}), "Done.")
    with ScriptedModel() as model:
        person = Person(home, project, model)
        if how == "installed":
            person.install(name)
            person.talk(name, script, judge=judge)
        else:
            model.script = judged_by(judge, script)
            person.hardwon("run", "--harness", name, "Look.", "--", *SHELL_ARGS[name])
    [note] = Store.locate(cwd=project).notes(None)
    assert (note.status, note.branch) == ("pending", "ports")
