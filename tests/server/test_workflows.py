"""Workflow definitions, and saved workflows that are served before any agent starts."""

import json
from pathlib import Path

import pytest

from hardwon.harnesses.stream import Usage
from hardwon.workflows.ports import Tool
from tests.server.conftest import judge
from tests.support import stock
from tests.support.flows import call, flow
from tests.support.server import InstantHarness, serving, until


def count(path: str):
    with open(path, "a") as file:
        file.write("x")
    return {"count": len(Path(path).read_text())}


def wait(path: str):
    Path(path).with_suffix(".reached").touch()
    until(Path(path).exists)
    return {}


TOOLS = {"count": count, "wait": Tool(wait, repeatable=True), **stock.PORTS.tools}
STEPS = (
    call("counted", "count", args={"path": "{tally}"}),
    call("waited", "wait", args={"path": "{gate}"}, deadline_s=90),
)
COUNT_AND_WAIT = flow(*STEPS, path="counted")
CODE = flow({"node": "code", "label": "sum", "code": "s => ({sum: s.a + 1})"})
SHELL = flow(
    {"node": "call", "label": "sh", "via": "shell", "command": "pwd", "as": "sh", "deadline_s": 30}
)


@pytest.fixture
def start(tmp_path):
    return lambda **more: serving(tmp_path / "data", judge=judge, tools=TOOLS, **more)


@pytest.fixture
def paths(tmp_path):
    yield {"tally": str(tmp_path / "tally"), "gate": str(tmp_path / "gate")}
    (tmp_path / "gate").touch()


def refusal(api, workflow, input):
    reply = api.post(f"/agents/{api.agent(workflow=workflow)}/runs", json={"input": input})
    return reply.json()["error"]


def orders(*calls):
    return "\n".join(f"call workflow {json.dumps(each)}" for each in calls)


def trying(name, data):
    """A job whose agent loads the workflow and runs it on the job's data."""
    return {"content": orders({"action": "load", "name": name}, {"action": "run"}), "data": data}


def use(api, agent, *calls, job=None):
    run = api.run(agent, job or orders(*calls))
    assert not any(row["is_error"] for row in api.rows(run["run_id"], "tool_result"))
    return run


def test_a_definition_completes_escalates_or_is_stopped(start, paths):
    with start() as api:
        agent = api.agent(workflow=stock.document())
        run = api.run(agent, {"sku": "abc"})
        assert (run["kind"], run["result"]["output"], run["learning"]) == (
            "workflow",
            {"left": 3},
            None,
        )
        odd = api.run(agent, {"sku": "odd"})
        assert (odd["status"], odd["error"]["code"]) == ("failed", "escalated")
        assert refusal(api, stock.document(), {})["fields"][0]["field"] == "input"
        assert refusal(api, flow(call("a", "missing")), {})["code"] == "agent_not_runnable"
        assert refusal(api, CODE, {"a": 1})["code"] == "agent_not_runnable"

        slow = api.agent(workflow=COUNT_AND_WAIT)
        assert api.run(slow, paths, timeout_s=0.3)["error"]["code"] == "timed_out"
        cancelled = api.start(slow, paths)
        until(lambda: api.read(f"/runs/{cancelled}")["status"] == "working")
        api.ok("POST", f"/runs/{cancelled}/cancel")
        assert api.ended(cancelled)["status"] == "cancelled"


def test_code_runs_only_where_allowed_and_a_shell_only_with_no_sandbox(start):
    with start(allow_code=True) as api:
        assert api.run(api.agent(workflow=CODE), {"a": 1})["result"]["output"]["sum"] == 2
        assert "--sandbox off" in refusal(api, SHELL, {})["message"]
    with start(allow_code=True, sandbox="off") as api:
        run = api.run(api.agent(workflow=SHELL), {})
        assert run["result"]["output"]["sh"]["stdout"] == f"{api.folder(run['run_id'])}/work\n"


def test_a_proven_workflow_is_served_and_an_odd_job_goes_to_the_agent(start):
    with start() as api:
        agent = api.agent(learning=True)
        saving = {"action": "inspect", "workflow": stock.document()}
        saved = use(api, agent, saving, {"action": "save", "name": "stock"})
        assert saved["learning"]["result"]["workflows"] == 1
        for sku in ("a", "bb"):
            use(api, agent, job=trying("stock", {"sku": sku}))
        other = api.run(agent, {"content": "Write it off.", "data": {"sku": "four"}})
        assert other["run_id"] in api.harness.requests
        served = api.run(agent, trying("stock", {"sku": "four"}))
        assert (served["result"]["output"], served["result"]["served_by"]) == ({"left": 4}, "stock")
        assert served["run_id"] not in api.harness.requests

        odd = api.run(agent, trying("stock", {"sku": "odd"}))
        assert odd["result"]["final_answer"] == "Done."
        assert "someone must look" in api.harness.requests[odd["run_id"]].prompt
        assert "stock escalated" in api.rows(odd["run_id"], "notice")[0]["text"]
        workflows = f"/agents/{agent}/learning/workflows"
        [standing] = api.read(workflows)["workflows"]
        assert (standing["status"], standing["served"]) == ("active", {"frozen": 1, "escalated": 1})
        api.ok("POST", f"{workflows}/stock/demote")
        after = api.run(agent, trying("stock", {"sku": "four"}))
        assert after["run_id"] in api.harness.requests
        api.ok("POST", f"{workflows}/stock/restore")
        assert api.read(workflows)["workflows"][0]["status"] == "trial"
        assert api.post(f"{workflows}/stock/restore").status_code == 404


@pytest.mark.parametrize("how", ["definition", "served", "served, and then learning is off"])
def test_a_workflow_that_a_shutdown_cut_short_repeats_no_step(start, paths, tmp_path, how):
    gate = Path(paths["gate"])
    with start() as api:
        if how == "definition":
            run = api.start(api.agent(workflow=COUNT_AND_WAIT), paths)
        else:
            agent, trial = api.agent(learning=True), {"tally": str(tmp_path / "t"), "gate": "."}
            saving = {"action": "inspect", "workflow": COUNT_AND_WAIT}
            use(api, agent, saving, {"action": "save", "name": "tally"})
            for name in "ab":
                (open_gate := tmp_path / name).touch()
                use(api, agent, job=trying("tally", {**trial, "gate": str(open_gate)}))
            run = api.start(agent, trying("tally", paths))
        until(gate.with_suffix(".reached").exists)
    gate.touch()
    with start(learning="off" not in how) as api:
        ended = api.ended(run)
        assert api.harness.requests == {}
    if "off" in how:
        assert ended["error"]["code"] == "interrupted"
    else:
        assert ended["result"]["output"] == {"count": 1}
    assert Path(paths["tally"]).read_text() == "x"


class Answering(InstantHarness):
    def ask(self, *_, **__):
        return {"tool": "", "json": "{}"}, Usage(100, 10, 0, 0.25)


def test_a_workflows_model_calls_are_its_cost_even_across_a_restart(start, paths):
    def ask(label):
        return {"node": "extract", "label": label, "instructions": "Read it.", "out": "Any"}

    document = flow(ask("before"), STEPS[1], ask("after"))
    with start(harness=Answering()) as api:
        run = api.start(api.agent(workflow=document), paths)
        until(Path(paths["gate"]).with_suffix(".reached").exists)
    Path(paths["gate"]).touch()
    with start(harness=Answering()) as api:
        ended = api.ended(run)
    assert ended["error"] is None
    assert ended["cost"] == {"usd": 0.5, "input_tokens": 200, "output_tokens": 20}
