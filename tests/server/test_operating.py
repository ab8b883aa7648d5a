"""What an operator relies on: deleting, spending caps, and AgentRun's client and definitions."""

import json

import pytest

from hardwon import Missing
from hardwon.harnesses.stream import Usage
from hardwon.server import sandbox
from hardwon.server.settings import Settings
from tests.support.flows import flow, node
from tests.support.server import until

NOTE = "Builds need a clean cache."


def code(reply):
    return reply.status_code, reply.json()["error"]["code"]


def test_a_stream_sets_a_pause_and_ends_as_terminal(api):
    run = api.run(api.agent())["run_id"]
    lines = api.get(f"/runs/{run}/timeline", headers={"Accept": "text/event-stream"}).text.split(
        "\n"
    )
    assert lines[0] == "retry: 1000"
    end = json.loads(lines[lines.index("event: end") + 1].removeprefix("data: "))
    assert (end["reason"], end["status"]) == ("terminal", "completed")


def test_agentruns_definitions_are_accepted_and_learn(api):
    definition = {"id": "Triage.v2", "name": "T", "instructions": "x", "skills": [], "version": 1}
    api.ok("POST", "/agents", {"definition": definition | {"learning": True}, "skills": {}})
    api.run("Triage.v2", f"learn {NOTE}")
    assert [note["text"] for note in api.notes("Triage.v2")] == [NOTE]
    twin = api.post("/agents", json={"definition": definition | {"id": "triage.V2"}})
    assert code(twin) == (409, "agent_exists")
    assert api.post("/agents", json={"definition": definition | {"id": "a.git"}}).status_code == 422


def test_a_run_is_deleted_once_it_is_final_and_its_notes_stay(api):
    agent = api.agent(learning=True)
    run = api.start(agent, f"learn {NOTE}\nsay Only-in-the-timeline\nwait")
    until(lambda: api.rows(run, "text_block"))
    assert code(api.delete(f"/runs/{run}")) == (409, "run_not_final")
    assert code(api.delete(f"/agents/{agent}")) == (409, "run_not_final")
    api.ok("POST", f"/runs/{run}/cancel")
    api.settled(run)
    assert api.delete(f"/runs/{run}").status_code == 204
    for reply in (
        api.get(f"/runs/{run}"),
        api.get(f"/runs/{run}/timeline"),
        api.delete(f"/runs/{run}"),
    ):
        assert code(reply) == (410, "purged")
    assert api.read(f"/agents/{agent}/runs")["runs"] == []
    assert api.read(f"/agents/{agent}")["runs"]["count"] == 0
    assert not api.folder(run).exists()
    [note] = api.notes(agent)
    assert run in api.get(f"/agents/{agent}/learning/notes/{note['id']}/blame").text


def test_a_removed_agents_notes_return_with_its_id(api):
    agent = api.agent(learning=True)
    run = api.run(agent, f"learn {NOTE}")["run_id"]
    assert api.delete(f"/agents/{agent}").status_code == 204
    assert [api.get(path).status_code for path in (f"/agents/{agent}", f"/runs/{run}")] == [
        404,
        410,
    ]
    assert agent not in [each["agent_id"] for each in api.read("/agents", limit=100)["agents"]]
    again = api.ok(
        "POST", "/agents", {"definition": {"id": agent, "name": "B", "instructions": "y"}}
    )
    assert (again["revision"], again["definition"]["instructions"]) == (2, "y")
    assert [note["text"] for note in api.notes(agent)] == [NOTE]


def test_a_cap_comes_from_the_run_or_its_agent_and_zero_clears_it(api):
    def cap(**more):
        return api.harness.requests[api.run(agent, **more)["run_id"]].max_cost_usd

    def edit(**fields):
        api.ok(
            "PUT", f"/agents/{agent}/definition", {"definition": {"instructions": "y", **fields}}
        )

    agent = api.agent(max_cost_usd=2)
    edit()
    assert [cap(), cap(max_cost_usd=0.5), cap(max_cost_usd=0)] == [2, 0.5, None]
    edit(max_cost_usd=0)
    assert cap() is None


def test_a_workflow_stops_at_its_cap_even_where_it_collects_failures(api, monkeypatch):
    monkeypatch.setattr(api.harness, "ask", lambda *_, **__: ({}, Usage(1, 1, 0, 0.5)), False)
    asks = node("decide", "d", instructions="Choose.", out="Any")
    each = node("map", "all", itemsPath="items", body=asks, onItemFailure="collect", failedAs="bad")
    agent = api.agent(workflow=flow(each | {"maxConcurrency": 1}), max_cost_usd=1)
    run = api.run(agent, {"items": [1, 2, 3, 4]})
    assert (run["error"]["code"], run["cost"]["usd"]) == ("cost_exceeded", 1)


def test_a_cap_is_refused_where_the_harness_reports_no_cost(api):
    body = {"input": {"content": "say hello"}, "max_cost_usd": 1}
    reply = api.post(f"/agents/{api.agent(harness='codex')}/runs", json=body)
    assert reply.status_code == 422
    assert "reports no cost" in reply.text
    capped = {"name": "C", "instructions": "x", "harness": "codex", "max_cost_usd": 1}
    [warning] = api.ok("POST", "/agents", {"definition": capped})["warnings"]
    assert "reports no cost" in warning


def test_agentruns_fields_pass_if_they_ask_for_what_a_run_does_and_are_named_if_not(api):
    def faults(path, body):
        fields = api.post(path, json=body).json()["error"]["fields"]
        return {each["field"].removeprefix("definition."): each["reason"] for each in fields}

    usual = {"approvals": "never", "cap_mode": "expected", "tool_settings": {}}
    agent = api.agent(**usual, place={"mode": "runner"}, computer={"kind": "none"})
    assert api.run(agent, cap_mode="expected", file_ids=[])["status"] == "completed"
    other = {"approvals": "ask", "cap_mode": "strict", "thinking": "high"}
    other |= {"place": {"mode": "sandbox", "box": "docker"}, "computer": {"kind": "desktop"}}
    other |= {"tool_settings": {"bash": {"permission": "deny"}}}
    other |= {"input_schema": {"type": "object"}, "output_schema": {"type": "object"}}
    body = {"definition": {"name": "N", "instructions": "x", **other}}
    assert faults("/agents", body) == dict.fromkeys(other, "unsupported")
    other = {"effort": "low", "file_ids": ["f"], "quote_id": "q", "cap_mode": "strict"}
    body = {"input": {"content": "x"}, **other}
    assert faults(f"/agents/{agent}/runs", body) == dict.fromkeys(other, "unsupported")


def test_agentruns_client_edits_and_filters(api):
    def listed(**query):
        return [run["run_id"] for run in api.read("/runs", **query)["runs"]]

    first = api.run(agent := api.agent())
    assert first["poll_after_ms"] > 0
    assert api.ok("PUT", f"/agents/{agent}/definition", {"instructions": "y"})["revision"] == 2
    second = api.run(agent)["run_id"]
    api.run(api.agent())
    assert listed(agent=agent, archived="false") == [second, first["run_id"]]
    assert listed(agent=agent, revision=2) == [second]
    assert code(api.get("/runs?archived=true")) == (422, "input_invalid")
    assert api.ok("POST", f"/agents/{agent}/current", {"revision": "1"})["revision"] == 1


def test_a_bubblewrap_that_cannot_start_gives_its_cause(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text(
        "#!/bin/sh\necho 'setting up uid map: Permission denied' >&2\nexit 1"
    )
    (tmp_path / "bwrap").chmod(0o755)
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sandbox, "_SYSCTL", tmp_path)
    with pytest.raises(Missing, match=r"installed but cannot start: .*uid map.* AppArmor profile"):
        sandbox.Sandbox(Settings(tmp_path, sandbox="bubblewrap"))
