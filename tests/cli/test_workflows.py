"""`hardwon workflows`, and workflows in `hardwon run`, as people type them."""

import json
import os
import subprocess
import sys

import pytest

from hardwon.workflows.canonical import digest
from tests.support import needs
from tests.support.flows import call, flow, node, put, shell, yes_no
from tests.support.harness import harness_env
from tests.support.scripted import Answer, Call, ScriptedModel, steps
from tests.support.stock import PORTS, SOURCE, TASK, document, prove, save
from tests.support.stores import cli

TOOLS = ("--tools", "py:depot")
RUN = ("run", "--harness", "pi", *TOOLS, TASK, "--input")
FRAGILE = """
import os, signal
from hardwon.workflows.ports import Tool

def order():
    with open("orders", "a") as file:
        file.write("x")

def _wait():
    if not os.path.exists("killed"):
        open("killed", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return "here"

wait, pay = Tool(_wait, repeatable=True), Tool(_wait)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (folder / "depot.py").write_text(SOURCE)
    yield folder
    sys.modules.pop("depot", None)


def written(doc):
    with open("flow.json", "w", encoding="utf-8-sig", newline="\r\n") as file:
        json.dump(doc, file, indent=1)
    return "flow.json"


def test_run_serves_and_list_and_show_count_the_turns_saved(store):
    assert cli("workflows", "list", "--json", store=store).stdout == "[]\n"
    done = cli(*RUN, "-", input='{"sku": "ab"}', store=prove(store), env={"PATH": ""})
    assert (done.exit_code, done.stdout) == (0, '{"left": 2}\n')
    assert "No agent was started" in done.stderr
    assert cli("workflows", "list", store=store).stdout.split()[5:8] == ["stock", "active", "1"]
    shown = cli("workflows", "show", "Stock", store=store).stdout
    assert all(part in shown for part in ("turns saved: 1", "call row: tool stock", "frozen"))
    facts = json.loads(cli("workflows", "show", "stock", "--json", store=store).stdout)
    assert (facts["digest"], len(facts["receipts"])) == (digest(document()), 3)
    assert (
        json.loads(cli("workflows", "show", "stock", "--document", store=store).stdout)
        == document()
    )


@pytest.mark.parametrize("flags", [(), ("--workflow-model", "anthropic:claude-haiku-4-5")])
def test_a_model_that_is_not_set_up_does_not_count_against_a_workflow(store, flags):
    doc = document(node("decide", "a", instructions="Count.", tools=[], out="Any"))
    prove(store, doc, ports=PORTS._replace(model=lambda request: 1))
    assert cli(*RUN, '{"sku": "a"}', *flags, store=store, env={"PATH": ""}).exit_code
    store.curate()
    assert store.workflows()[0].served == {}


@pytest.mark.parametrize("input", ["{", "[]", '{"a": NaN}', "@missing.json"])
def test_an_input_that_is_no_json_object_is_a_wrong_call(store, input):
    assert cli(*RUN, input, store=store).exit_code == 2


def test_check_gives_the_digest_of_a_document_or_a_record(store):
    save(store)
    [record] = store.path.glob(".pi/agentrun/workflows/stock/*.json")
    for file in (written(document()), record):
        assert cli("workflows", "check", file).stdout.startswith(digest(document()))
    forged = json.loads(record.read_text()) | {"digest": "0" * 64}
    assert "/digest" in cli("workflows", "check", written(forged)).stderr


def test_check_points_at_what_is_wrong():
    done = cli("workflows", "check", "--json", written(document(call("x", out="Nothing"))))
    [problem] = json.loads(done.stdout)["problems"]
    assert (done.exit_code, problem["pointer"]) == (1, "/root/steps/2/out")
    assert "sku" in cli("workflows", "check", written(document()), "--input", "{}").stderr
    assert cli("workflows", "check", "-", input="{").exit_code == 1


def test_run_takes_a_name_or_a_file_and_earns_no_receipt(store, home):
    save(store)
    done = cli("workflows", "run", "stock", *TOOLS, "--input", '{"sku": "ab"}', store=store)
    assert (done.stdout, store.workflows()[0].trial.uses) == ('{"left": 2}\n', ())
    done = cli("workflows", "run", written(document()), *TOOLS, "--input", '{"sku": "odd"}')
    assert (done.exit_code, done.stdout, "must look: odd" in done.stderr) == (3, "", True)
    done = cli("workflows", "run", "flow.json", "--input", '{"sku": "a"}')
    assert (done.exit_code, "--tools" in done.stderr) == (1, True)
    assert not list(home.rglob("*.jsonl"))


def test_check_and_the_refusal_name_the_judges_that_a_jury_needs(project):
    (project / "jurors.py").write_text("yes, no = lambda q, s: 1.0, lambda q, s: 0.0\n")
    jury = [node("judge", n, state={"a": "b"}, out="Q", provider=n, model="m") for n in "ab"]
    file = written(flow(*jury, Q=yes_no("low")))
    assert "Needs --lend-judge for: a/m, b/m." in cli("workflows", "check", file).stdout
    assert "the judges 'a/m', 'b/m', which" in cli("workflows", "run", file).stderr
    lent = ("--lend-judge", "a/m=py:jurors:yes", "--lend-judge", "b/m=py:jurors:no")
    output = json.loads(cli("workflows", "run", file, *lent).stdout)
    assert (output["a"], output["b"]) == ({"low": True}, {"low": False})


def test_a_failed_run_says_that_its_results_are_kept(project):
    file = written(flow(node("code", "x", code="s => 1"), path="y"))
    result = cli("workflows", "run", file, "--allow-code")
    assert (result.exit_code, "keeps the results so far" in result.stderr) == (1, True)


def test_run_runs_code_only_when_allowed(project):
    file = written(flow(shell("x", "touch ran")))
    assert "--allow-code" in cli("workflows", "run", file).stderr
    assert not (project / "ran").exists()
    assert cli("workflows", "run", file, "--allow-code").exit_code == 0
    assert (project / "ran").exists()


@pytest.mark.parametrize("tool", ["wait", "pay"])
def test_a_killed_run_goes_on_without_repeating_a_step(project, tool):
    (project / "fragile.py").write_text(FRAGILE)
    file = written(flow(call("a", "order"), call("b", tool), path="b"))

    def run(*more):
        command = [
            sys.executable,
            "-m",
            "hardwon",
            "workflows",
            "run",
            file,
            "--tools",
            "py:fragile",
        ]
        done = subprocess.run([*command, *more], capture_output=True, text=True)
        return (
            done.returncode,
            done.stdout,
            "--again" in done.stderr,
            (project / "orders").read_text(),
        )

    assert run() == (-9, "", False, "x")
    if tool == "wait":
        assert run() == (0, "here\n", False, "x")
        assert run() == (0, "here\n", False, "xx")
    else:
        assert run() == (1, "", True, "x")
        assert run("--again") == (0, "here\n", False, "xx")


def test_demote_is_for_people_and_restores_the_proven_revision(store):
    save(prove(store), "reviser", document(put("x", 1)))
    demote = ("workflows", "demote", "stock")
    assert cli(*demote, store=store).exit_code == 1
    assert cli(*demote, "--yes", store=store, env={"HARDWON_RUN": "r"}).exit_code == 1
    assert store.workflows()[0].status == "trial"
    for status in ("active", "demoted"):
        assert cli(*demote, "--yes", store=store).exit_code == 0
        assert store.workflows()[0].status == status
    assert "stock: demoted" in cli("workflows", "show", "stock", store=store).stdout
    assert "no live revision" in cli("workflows", "run", "stock", store=store).stderr


def test_a_run_s_workflows_use_its_harness_and_its_judge(store, home, project):
    (project / "judging.py").write_text("def judge(question, state):\n    return 0.0\n")
    steps_ = node("decide", "a", instructions="Count.", tools=[], out="Any")
    doc = flow(steps_, node("judge", "b", state={"a": "{a}"}, out="Low"), Low=yes_no("low"))
    calls = [{"action": "inspect", "workflow": doc}, {"action": "run"}]
    agent = steps(*(Call("workflow", each) for each in calls), "Done.")
    answer = Answer({"tool": "", "json": "41"})
    with ScriptedModel(lambda asked: answer if asked.schema else agent(asked)) as model:
        env = dict.fromkeys(os.environ) | harness_env(home, model)
        done = cli(*RUN, "{}", "--judge", "py:judging:judge", store=store, env=env)
    output = json.loads(model.requests[-1].results[-1])["outcome"]["output"]
    assert (done.exit_code, output["a"], output["b"]) == (0, 41, {"low": False})


def test_the_triage_example(home):
    path = f"{os.path.dirname(needs.program('claude'))}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, needs.ROOT / "examples" / "triage" / "run.py", home / "kept"]
    done = subprocess.run(command, env={"HOME": home, "PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rows = [line.split(maxsplit=4) for line in done.stdout.splitlines()[1:31]]
    assert {int(row[0]): row[4] for row in rows if row[2] == "yes"} == {
        1: "agent, saved triage",
        2: "agent",
        3: "agent, promoted",
        12: "escalated to the agent, saved triage",
        18: "escalated to the agent",
        24: "escalated to the agent, revision demoted",
    }
    served = [(row[1], row[4]) for row in rows if row[2] == "no"]
    canary, active = ("1", "served by the canary"), ("1", "served")
    assert served == [active] * 8 + [canary] * 10 + [active] * 6
    assert "triage: active" in done.stdout
    assert done.stdout.endswith(f"hardwon --store {home / 'kept'} ui\n")
    kept = cli("workflows", "show", "triage", "--store", home / "kept").stdout
    assert "Agent turns saved: 24." in kept
    assert "Handed back: 3. Failed: 2." in kept
    assert (
        digest(json.loads((command[1].parent / "triage.json").read_text()))[:12] + "  active"
        in done.stdout
    )
