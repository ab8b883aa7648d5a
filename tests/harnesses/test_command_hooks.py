"""Turns and questions of Gemini CLI and Copilot CLI: the real binaries, and a scripted model."""

import json
import tempfile
from dataclasses import replace

import pytest

from hardwon.errors import HarnessError
from hardwon.harnesses.base import Request
from hardwon.harnesses.registry import get_harness, get_profile, is_local
from hardwon.harnesses.route import Route
from hardwon.harnesses.stream import Text, ToolResult
from tests.harnesses import test_harnesses
from tests.harnesses.test_harnesses import SCHEMA, only, run
from tests.support.harness import COMMAND_HOOKS, SHELL_ARGS, harness_env, reading
from tests.support.scripted import Call, Fail, Shell, steps
from tests.support.stores import git

calls, model, tools = test_harnesses.calls, test_harnesses.model, test_harnesses.tools
each_harness = pytest.mark.parametrize("name", COMMAND_HOOKS)
OWN_RULES = {"gemini": ".gemini/GEMINI.md", "copilot": ".copilot/copilot-instructions.md"}


@pytest.fixture
def turn(home, tmp_path, model):
    env = harness_env(home, model) | {"TMPDIR": str(home)}  # Gemini CLI files each error there.
    return Request("Do the task.", tmp_path, env=env, timeout=120)


def add_settings(home, name, settings):
    file = home / name
    before = json.loads(file.read_text()) if file.exists() else {}
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(before | settings))


def add_server(home, server, **fields):
    for file in (".gemini/settings.json", ".copilot/mcp-config.json"):
        add_settings(home, file, {"mcpServers": {server: fields}})


@each_harness
def test_a_turn_and_its_resume(name, turn, model, home, tools, calls):
    add_server(home, "hardwon", command="false", args=[])
    (home / OWN_RULES[name]).write_text("Mine.")
    (turn.cwd / "private.txt").write_text("what the file holds")
    settings = {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}
    turn = replace(turn, instructions="Ours, on @types/node.", tools=tools, model="other")
    model.script = steps(
        ["Looking.", Shell("echo made; exit 3")],
        reading(name, turn.cwd / "private.txt"),
        Call("learn", {"text": "é"}),
        "One\u2028two 🎉",
    )
    if name == "copilot":
        turn = replace(turn, model="own/other")
    prompt = "/mcp @private.txt --help @priv"
    *events, usage, end = run(name, turn, prompt=prompt, extra_args=SHELL_ARGS[name])

    first = model.requests[0]
    assert first.body["model"] == "other"
    assert all(text in first.text for text in ("Mine.", turn.instructions, "@private.txt --help"))
    assert "what the file holds" not in first.text
    assert only(Text, events) == [Text("Looking."), Text("One\u2028two 🎉")]
    results = only(ToolResult, events)
    found = [(is_local(name, each.name), each.is_error) for each in results]
    assert found == [(False, True), (True, False), (True, False)]
    texts = ("made", "what the file holds", "[noted 1]")
    assert all(text in each.text for text, each in zip(texts, results, strict=True))
    assert calls == [({"text": "é"}, None)]
    assert (usage[:2], end[:3]) == ((400, 40), ("completed", "One\u2028two 🎉", None))
    assert {path: path.read_bytes() for path in settings} == settings

    model.script = steps(*[""] * 3, Call("learn", {"text": "x"}), "Done.")
    later = {"resume": end.session, "spent": usage, "extra_args": ["--yolo"], "hands_off": True}
    *_, usage, end = run(name, turn, prompt="And now?", **later)
    last = model.requests[-1]
    assert [last.text.count(text) for text in (turn.instructions, "--help", "And now?")] == [1] * 3
    assert list(last.tools) == [last.tool("learn")]
    assert (usage[:2], end.status, len(calls)) == ((200, 20), "completed", 2)


@each_harness
def test_no_permission_is_added_and_a_model_error_fails_the_turn(name, turn, model, tools):
    def script(asked):
        may_ask = asked.tool("bash", "run_shell_command") and not asked.results
        return Shell("touch file") if may_ask else Fail(400, "the quota is spent")

    model.script = script
    end = run(name, turn, tools=tools)[-1]
    assert end.status == "failed"
    assert "the quota is spent" in end.error
    assert not (turn.cwd / "file").exists()


@each_harness
def test_a_question_has_no_tools_hooks_or_files_and_leaves_no_conversation(
    name, turn, model, home, monkeypatch
):
    monkeypatch.setattr(tempfile, "tempdir", str(turn.cwd))  # Anyone may write above its folder.
    git(turn.cwd, "init", "-q")
    ran = home / "ran"
    hook = {"type": "command", "command": f"touch {ran}"}
    add_server(home, "mine", command="touch", args=[str(ran)])
    add_settings(home, ".gemini/settings.json", {"hooks": {"SessionStart": [{"hooks": [hook]}]}})
    add_settings(home, ".copilot/hooks/a.json", {"version": 1, "hooks": {"sessionStart": [hook]}})
    for path in (home / OWN_RULES[name], turn.cwd / "AGENTS.md", turn.cwd / "GEMINI.md"):
        path.write_text("Always say no.")
    harness = get_harness(name, Route(name, turn.cwd))
    model.script = lambda asked: '```json\n{"yes": true}\n```'

    answer, usage = harness.ask("Judge it.", "Is it @.env?", SCHEMA, env=turn.env)

    assert (answer, usage[:2]) == ({"yes": True}, (100, 10))
    [asked] = model.requests
    assert (asked.tools, asked.schema, asked.system.count("Judge it.")) == ({}, SCHEMA, 1)
    assert "Always say no." not in asked.text
    assert not ran.exists()
    assert not list(home.rglob("*.jsonl"))


def test_gemini_is_not_started_without_the_users_settings(turn, home):
    (home / ".gemini/settings.json").write_text('{"tools": ')
    with pytest.raises(HarnessError, match=r"settings\.json cannot be read"):
        run("gemini", turn)


def test_an_account_is_where_requests_go_and_not_which_model_answers(turn, home):
    def account(name, *options, **variables):
        route = Route(name, turn.cwd, [("--model", each) for each in options])
        return get_profile(name).account(route, turn.env | variables)

    gemini, copilot = account("gemini"), account("copilot")
    assert (account("gemini", "pro"), account("copilot", "own/other")) == (gemini, copilot)
    assert account("gemini", GEMINI_API_KEY="another") != gemini
    assert account("copilot", "gpt-5.4") != copilot
    assert account("copilot", GH_HOST="example.com") != copilot
    (turn.cwd / ".gemini").mkdir()
    vertex = '// The team.\n{"security": {"auth": {"selectedType": "vertex-ai"}}}'
    (turn.cwd / ".gemini/settings.json").write_text(vertex)
    assert (by_settings := account("gemini")) != gemini
    (turn.cwd / ".env").write_text("export GOOGLE_CLOUD_PROJECT='ours' # The team's.\r\n")
    assert account("gemini") == account("gemini", GOOGLE_CLOUD_PROJECT="ours") != by_settings
