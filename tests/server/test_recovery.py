"""Servers that are killed or stopped mid-run: alone on SQLite, and two on Postgres."""

import json
import os
import signal
from contextlib import ExitStack, suppress

import psutil
import pytest

import hardwon
from hardwon.server.auth import new_token
from tests.server.test_evidence import LEAK, holders, purge
from tests.server.test_workflows import COUNT_AND_WAIT
from tests.support import needs, postgres
from tests.support.harness import harness_env
from tests.support.scripted import Call, Shell, steps
from tests.support.server import command, until

TAGS = "Tags are lower case."
LEARN = Call("learn", {"type": "fact", "text": TAGS})
JUDGE = ["--judge", "py:tests.server.conftest:judge"]


@pytest.fixture(scope="module")
def cluster():
    with postgres.cluster() as made:
        yield made


@pytest.fixture
def env(home, model):
    needs.program("bwrap")
    paths = os.pathsep.join([os.environ.get("PYTHONPATH", ""), str(needs.ROOT)])
    return {**harness_env(home, model), "PYTHONPATH": paths, "HARDWON_TOKEN": new_token()}


@pytest.fixture
def node(tmp_path, env, cluster):
    """Start a node that shares only a database and a git remote with the others."""
    shared = ["--database", cluster.new_database(), "--remote", f"{tmp_path}/git/{{agent}}.git"]
    with ExitStack() as stack:
        yield lambda name, *more: stack.enter_context(
            command(tmp_path / name, *JUDGE, *shared, "--lease", "4", *more, env=env)
        )


def stuck_run(api, model, agent):
    """A run that has noted something and now sits in a shell command."""
    stuck = steps(LEARN, Shell("echo once >> begun; sleep 600"), "Done.")
    model.script = lambda asked: stuck(asked) if "Stick." in asked.prompt else "Done."
    run = api.start(agent, "Stick.")
    until((api.folder(run) / "work/begun").exists)
    until(lambda: api.rows(run, "tool_result"))
    return run


def kill(api):
    """SIGKILL the server, and see that all it started goes too."""
    started = psutil.Process(api.process.pid).children(recursive=True)
    assert "sleep" in [process.name() for process in started]
    api.process.kill()
    until(lambda: not any(map(alive, started)))


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def assert_recovered(api, run, agent, model):
    ended = api.settled(run)
    assert (ended["status"], ended["error"]["code"]) == ("failed", "interrupted")
    pin = json.loads((api.folder(run) / "learning.json").read_text())
    assert (ended["learning"]["state"], ended["learning"]["seed"]) == ("merged", pin["seed"])
    assert [note["text"] for note in api.notes(agent)] == [TAGS]
    assert sum("Stick." in asked.prompt and not asked.results for asked in model.requests) == 1
    kinds = [row["kind"] for row in api.rows(run)]
    assert (kinds[:3], kinds[-1]) == (["user_message", "tool_use", "tool_result"], "error")


def test_after_a_kill_every_run_ends_and_none_is_done_twice(tmp_path, env, model):
    arguments = [tmp_path / "data", *JUDGE, "--max-runs", "1"]
    with command(*arguments, env=env) as api:
        agent = api.agent(learning=True)
        run, queued = stuck_run(api, model, agent), api.start(agent, "Wait your turn.")
        pin = (api.folder(run) / "learning.json").read_bytes()
        kill(api)
    with command(*arguments, env=env) as api:
        assert_recovered(api, run, agent, model)
        assert (api.folder(run) / "learning.json").read_bytes() == pin
        assert (api.folder(run) / "work/begun").read_text() == "once\n"
        assert api.ended(queued)["status"] == "completed"


def test_sigterm_lets_a_run_finish_and_logs_json(tmp_path, env, model):
    model.script = steps(Shell("touch begun; until [ -e go ]; do sleep 0.1; done"), "Done.")
    with command(tmp_path / "data", env={**env, "AGENTRUN_SERVE_LEARNING": "off"}) as api:
        assert api.read("/capabilities")["features"]["learning"] is False
        run = api.start(api.agent(), "A private task.")
        until((api.folder(run) / "work/begun").exists)
        with api.stream(
            "GET", f"/runs/{run}/timeline", headers={"Accept": "text/event-stream"}
        ) as s:
            api.process.terminate()
            assert "event: end" not in s.read().decode()
        (api.folder(run) / "work/go").touch()
        assert api.process.wait(60) == 0
    lines = [json.loads(line) for line in api.log.read_text().splitlines()]
    assert [line["status"] for line in lines if line["event"] == "run ended"] == ["completed"]
    assert {line["level"] for line in lines} == {"info"}
    assert "private" not in api.log.read_text()


def test_another_node_takes_over_from_a_dead_one(node, model):
    first = node("first")
    agent = first.agent(learning=True)
    run = stuck_run(first, model, agent)
    second = node("second")
    assert second.read(f"/runs/{run}")["status"] == "working"
    kill(first)
    first.data.rename(first.data.with_name("lost"))
    assert_recovered(second, run, agent, model)
    later = second.run(agent, "Go on.")
    assert later["status"] == "completed"
    assert TAGS in model.requests[-1].text


def test_a_run_that_read_a_shared_store_keeps_its_notes_on_another_node(node, model, tmp_path):
    company = hardwon.Store.init(tmp_path / "company", semantic=False)
    company.add("The proxy listens on port 3128.")
    first = node("first")
    agent = first.agent(learning=True)
    model.script = lambda asked: "Done."
    first.settled(first.start(agent, "Make the stores."))
    hardwon.Store.open(first.store(agent).with_name("worker")).add_shared("company", company.path)
    run = stuck_run(first, model, agent)
    pins = (first.folder(run) / "shared.json").read_text()
    assert json.loads(pins)[0][0] == "company"
    second = node("second")
    kill(first)
    first.data.rename(first.data.with_name("lost"))
    assert_recovered(second, run, agent, model)
    assert (second.folder(run) / "shared.json").read_text() == pins


def test_a_node_that_was_only_paused_gives_its_run_up(node, model):
    first = node("first")
    agent = first.agent(learning=True)
    run = stuck_run(first, model, agent)
    started = psutil.Process(first.process.pid).children(recursive=True)
    second = node("second")
    first.process.send_signal(signal.SIGSTOP)
    assert_recovered(second, run, agent, model)
    ended = second.read(f"/runs/{run}")
    first.process.send_signal(signal.SIGCONT)
    until(lambda: not any(map(alive, started)))
    assert first.read(f"/runs/{run}") == ended


def test_any_node_answers_for_any_run_and_note(node, model):
    first = node("first")
    agent = first.agent(learning=True, instructions="A NUL \0 is kept.")
    run = stuck_run(first, model, agent)
    second = node("second")
    assert second.read(f"/agents/{agent}") == first.read(f"/agents/{agent}")
    assert second.rows(run)[:3] == first.rows(run)[:3]
    second.ok("POST", f"/runs/{run}/cancel")
    assert second.settled(run)["status"] == "cancelled"
    assert first.notes(agent) == second.notes(agent) != []

    unsure = ["Perhaps the registry is slow on Mondays.", "Perhaps exports need a header row."]
    model.script = steps(*(Call("learn", {"type": "fact", "text": t}) for t in unsure), "Done.")
    first.run(agent, "Learn.")
    one, other = first.held(agent)
    assert second.held(agent) == [one, other]
    first.ok("POST", f"/agents/{agent}/learning/held/{one['id']}/accept")
    second.ok("POST", f"/agents/{agent}/learning/held/{other['id']}/reject")
    assert first.held(agent) == second.held(agent) == []
    assert first.held(agent, rejected=True) == second.held(agent, rejected=True) != []


def test_a_note_that_is_sent_back_to_review_waits_on_every_node(node, model):
    first, second = node("first"), node("second")
    agent = first.agent(learning=True)
    runs = []
    for text in (TAGS, "Exports need a header row."):
        model.script = steps(Call("learn", {"type": "fact", "text": text}), "Done.")
        runs.append(first.run(agent, "Learn.")["run_id"])
    assert second.ok("POST", f"/runs/{runs[0]}/undo", {"spread": True})["suspended"]
    assert first.notes(agent) == second.notes(agent) == []
    assert first.held(agent) == second.held(agent) != []


def test_a_purge_on_one_node_reaches_the_other(node, model):
    first = node("first")
    agent = first.agent(learning=True)
    model.script = steps(Call("learn", {"type": "fact", "text": f"Ask {LEAK} first."}), "Done.")
    run = first.run(agent, "Learn.")["run_id"]
    model.script = steps("Done.")
    first.run(agent, "Read.")
    assert holders(first.data, LEAK)
    second = node("second")
    assert purge(second, agent, value=LEAK)["remote"] == "rewritten"
    until(lambda: not holders(first.data, LEAK))
    assert not holders(second.data, LEAK)
    assert LEAK not in json.dumps([first.rows(run), first.notes(agent, status="all")])
    assert first.run(agent, "Go on.")["learning"]["commit"]


def test_a_workflow_goes_on_from_its_last_step_on_another_node(node, tmp_path):
    tools = ["--tools", "py:tests.server.test_workflows:TOOLS"]
    first, tally, gate = node("first", *tools), tmp_path / "tally", tmp_path / "gate"
    run = first.start(
        first.agent(workflow=COUNT_AND_WAIT), {"tally": str(tally), "gate": str(gate)}
    )
    until(gate.with_suffix(".reached").exists)
    second = node("second", *tools)
    first.process.kill()
    first.process.wait()
    gate.touch()
    assert second.ended(run)["result"]["output"] == {"count": 1}
    assert tally.read_text() == "x"


def test_a_node_with_stores_of_its_own_cannot_join(node, tmp_path):
    node("first")
    with pytest.raises(AssertionError, match="same --remote"):
        node("second", "--remote", f"{tmp_path}/other/{{agent}}.git")
