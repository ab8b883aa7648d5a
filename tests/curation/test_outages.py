import pytest

import hardwon
from hardwon.workflows.ports import Ports, ToolFailed
from hardwon.workflows.tool import WorkflowTool
from hardwon.workflows.trials.admit import workflow_admitter
from tests.curation.test_workflows import (
    BROKEN,
    INPUT,
    TASK,
    WORKS,
    end,
    live,
    prove,
    saving,
    trying,
)
from tests.support.flows import call, failure, flow, gate, in_turn, node, run, shell, when
from tests.support.saved import sha
from tests.support.stores import assert_sound

OUTAGES = [ConnectionRefusedError(), TimeoutError(), ToolFailed("Upstream gave HTTP 503.")]


def raising(error):
    return Ports(tools={"stock": in_turn(error)})


def serve(store, id, ports):
    job = store.start_run(id, task=TASK, input=INPUT)
    served = job.serve(INPUT, ports)
    end(store, job)
    return served


@pytest.mark.filterwarnings("ignore:A service that a workflow needs")
@pytest.mark.parametrize("error", OUTAGES)
def test_an_outage_hands_the_job_to_the_agent_and_demotes_nothing(store, error):
    prove(store)
    for number in range(2):
        served = serve(store, f"job-{number}", raising(error))
        assert (served.status, served.outage) == ("failed", True)
        assert "Do the job yourself" in served.handover
        end(store, trying(store.start_run(f"agent-{number}", task=TASK), raising(error)))
    assert live(store) == ("active", sha(0))
    assert serve(store, "after", WORKS).status == "complete"


@pytest.mark.parametrize("error", [TypeError("timeout"), ToolFailed("No item has that sku.")])
def test_a_tool_that_refuses_its_arguments_still_demotes(store, error):
    prove(store)
    assert [serve(store, id, raising(error)).outage for id in "ab"] == [False, False]
    assert live(store) == ("demoted", None)


def test_outages_of_models_commands_and_collected_items(tmp_path):
    ask = node("decide", "d", instructions="Choose.", out="Any")
    assert failure(flow(ask), model=in_turn(OSError())).outage
    for words, is_outage in ("Connection refused", True), ("unknown option", False):
        document = flow(shell("out", f"echo {words} >&2; exit 1"))
        assert failure(document, allow_code=True).outage == is_outage
    options = {"itemsPath": "items", "onItemFailure": "collect", "failedAs": "bad"}
    each = node("map", "all", body=call("one", "stock"), **options)
    document = flow(each, gate(when("count_gte", path="bad", n=1)))
    assert run(document, {"items": [1]}, tools={"stock": in_turn(OUTAGES[0])}).outage
    tool = WorkflowTool(tmp_path, raising(OUTAGES[0]))
    tool.call({"action": "inspect", "workflow": document})
    tool.call({"action": "run", "input": {"items": [1]}})
    assert [receipt.status for receipt in tool.receipts()] == ["outage"]


def test_a_person_restores_a_demoted_workflow_with_its_checks(store):
    checks = [{"pointer": "/sku", "op": "eq", "value": "a"}]
    hook = workflow_admitter(when=lambda _: checks)
    end(store, saving(store.start_run("author", task=TASK)), admit_workflow=hook)
    [before] = store.workflows()
    with pytest.raises(hardwon.Missing):
        store.restore_workflow("stock")
    for id in "ab":
        end(store, trying(store.start_run(id, task=TASK), BROKEN))
    assert live(store) == ("demoted", None)
    store.restore_workflow("stock")
    [after] = store.workflows()
    assert (after.status, after.description) == ("trial", before.description)
    assert after.trial.when == before.trial.when != ()
    for id in "cd":
        end(store, trying(store.start_run(id, task=TASK)))
    assert serve(store, "job", WORKS).status == "complete"


@pytest.mark.parametrize("restorer", [0, 1])
def test_a_restore_survives_a_merge_of_offline_clones(tmp_path, remote, restorer):
    one = hardwon.Store.init(tmp_path / "one", remote=remote)
    prove(one)
    prove(one, 1)
    one.demote("stock")
    clones = one, hardwon.Store.init(tmp_path / "two", remote=remote)
    remote.rename(tmp_path / "away")
    clones[restorer].restore_workflow("stock")
    end(clones[1 - restorer], trying(clones[1 - restorer].start_run("other", task=TASK)))
    (tmp_path / "away").rename(remote)
    for clone in clones:
        clone.sync()
    assert live(clones[1]) == ("trial", sha(1))
    assert_sound(clones[1])
