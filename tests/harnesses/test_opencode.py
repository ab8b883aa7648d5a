"""What is particular to OpenCode as a program: its limits, its questions and its database."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from hardwon.errors import HarnessError
from hardwon.harnesses.base import Request
from hardwon.harnesses.opencode import PROFILE
from hardwon.harnesses.registry import get_harness
from hardwon.harnesses.route import Endpoint, Route
from hardwon.harnesses.stream import ToolCall, ToolResult
from hardwon.harnesses.transcripts.search import transcripts_at, transcripts_of
from hardwon.host.destination import destination
from hardwon.judges.harness_judge import cause_of
from tests.support.installed import Person
from tests.support.opencode import with_opencode
from tests.support.scripted import Answer, Fail, ScriptedModel, Shell, steps

SCHEMA = {"type": "object", "properties": {"yes": {"type": "boolean"}}}


@pytest.fixture
def person(home, tmp_path):
    with ScriptedModel() as model:
        yield with_opencode(Person(home, tmp_path, model))


def test_a_spending_cap_a_turn_without_tools_and_what_they_leave_in_the_database(person):
    harness, model = get_harness("opencode"), person.model
    turn = Request("/init @secret.txt", person.project, env=person.env | {"PWD": "/"}, timeout=120)
    (person.project / "secret.txt").write_text("The contents.")
    model.script = lambda asked: Shell("echo made | tee file; exit 3")
    *events, usage, end = harness.run(replace(turn, max_cost_usd=0.0002))
    assert [type(each) for each in events] == [ToolCall, ToolResult] * 2
    assert events[1][2:] == ("made\n", True)
    assert (len(model.requests), usage.cost_usd, end.status) == (2, 0.0003, "failed")
    assert "The contents." not in model.requests[0].text

    (person.project / "file").unlink()
    model.script = steps("", "", Shell("touch file"), "Done.")
    *_, last = harness.run(replace(turn, prompt="More.", resume=end.session, hands_off=True))
    assert last == ("completed", "Done.", None, end.session)
    assert "switched off" in model.requests[-1].results[-1]
    assert not (person.project / "file").exists()
    with pytest.raises(HarnessError, match="while its plugins are"):
        next(harness.run(replace(turn, hands_off=True, extra_args=["--pure"])))

    [transcript] = transcripts_of(person.project, None, person.env).transcripts
    events = list(transcript.events())
    assert [each.text for each in events if each.kind == "prompt"] == [turn.prompt, "More."]
    assert (transcript.conversation, transcript.unknown) == (end.session, 0)
    assert list(transcript.events(transcript.position)) == []
    assert transcripts_of(person.project / "other", None, person.env) == ([], [])
    database, before = transcript.path.parent, transcript.status()
    with closing(sqlite3.connect(database)) as open_one, open_one:
        open_one.execute("update part set data = '[', time_updated = 1 where data like '%More.%'")
    assert transcript.status() != before
    assert len(list(transcript.events())) == len(events) - 1
    assert transcript.unknown == 1
    assert [each.path for each in transcripts_at([database.parent]).transcripts] == [
        transcript.path
    ]
    database.write_bytes(database.read_bytes()[:100])
    [(_, why)] = transcripts_of(person.project, None, person.env).skipped
    assert "database cannot be read" in why


def test_a_question_leaves_no_session_gives_up_at_a_limit_and_goes_nowhere_else(person):
    def ask(route=None):
        return get_harness("opencode", route).ask("Be brief.", "Is it?", SCHEMA, env=person.env)

    person.model.script = lambda asked: Answer({"yes": True})
    answer, usage = ask()
    assert (answer, usage[:2], len(person.model.requests)) == ({"yes": True}, (100, 10), 1)
    assert list(person.home.rglob("*.db")) == []

    elsewhere = Endpoint("anthropic", "claude-haiku-4-5", "http://127.0.0.1:9/set-by-a-plugin")
    with pytest.raises(HarnessError, match="not the conversation's provider"):
        ask(Route("opencode", person.project, endpoint=elsewhere))
    assert len(person.model.requests) == 1

    headers = [("retry-after-ms", "1")]
    person.model.script = lambda asked: Fail(
        429, "Usage limit reached", "rate_limit_error", headers
    )
    with pytest.raises(HarnessError) as raised:
        ask()
    assert cause_of(str(raised.value)) == "limit"


def test_only_a_change_of_provider_or_account_is_another_destination(home, tmp_path):
    route = Route("opencode", tmp_path, endpoint=Endpoint("openai", "small", ""))
    env = {"HOME": str(home), "OPENAI_API_KEY": "one"}

    def at(env=env, settings=None, **login):
        (tmp_path / "opencode.json").write_text(json.dumps(settings or {}))
        return destination(route, env | {"OPENCODE_AUTH_CONTENT": json.dumps({"openai": login})})

    assert at() == at(env | {"GROQ_API_KEY": "x"}, {"theme": "dark", "model": "openai/large"})
    assert at(type="oauth", accountId="a", access="1") == at(
        type="oauth", accountId="a", access="2"
    )
    named = {"provider": {"openai": {"options": {"apiKey": "{env:WORK_KEY}"}}}}
    others = [
        *(at(), at(env | {"OPENAI_API_KEY": "two"}), at(env | {"OPENAI_BASE_URL": "http://a"})),
        *(at(env | {"WORK_KEY": key}, named) for key in "ab"),
        *(at(type="oauth", accountId=id) for id in "ab"),
    ]
    assert len(set(others)) == len(others)


def test_a_projects_instructions_cannot_name_a_file_outside_it(home, tmp_path):
    (project := tmp_path / "project").mkdir()
    (project / ".git").mkdir()
    (project / ".git/HEAD").touch()
    for file in (home / "mine.md", home / "private.md", project / "a.md", project / "CLAUDE.md"):
        file.write_text("A rule.")
    (home / ".config/opencode").mkdir(parents=True)
    (home / ".config/opencode/opencode.json").write_text('{"instructions": ["~/mine.md"]}')
    text = '\ufeff{\r\n  // Rules\r\n  "instructions": ["a.*", "~/private.md", "http://x/y",],\r\n}'
    (project / "opencode.jsonc").write_text(text)
    found = PROFILE.rule_files(project, (), {"HOME": str(home)})
    assert sorted(file.name for file in found) == ["CLAUDE.md", "a.md", "mine.md"]
