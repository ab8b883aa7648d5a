import json
import signal
import subprocess
import sys

import pytest

from hardwon.errors import Contended, FormatError, Invalid, Unsafe
from hardwon.workflows.journal import FileJournal
from tests.support import needs
from tests.support.flows import answers, call, failure, flow, in_turn, node, put, run, when

# Logs each piece of work, and kills itself in the one that argv names.
HOST = """
import json, os, signal, sys
from hardwon.workflows.journal import FileJournal
from hardwon.workflows.ports import WorkflowFailed
from hardwon.workflows.ports import Tool
from tests.support.flows import run

folder, document, victim = sys.argv[1:]

def work(name):
    with open(f"{folder}/log", "a") as log:
        print(name, file=log)
    if name == victim:
        os.kill(os.getpid(), signal.SIGKILL)
    return name.upper()

async def model(request):
    for tool in request.tools:
        await request.call_tool(tool, {"name": "inner"})
    return work(json.loads(request.user)["name"])

ports = {"tools": {"send": work, "read": Tool(work, repeatable=True)}, "model": model}

def go(journal):
    try:
        return run(json.loads(document), {"list": ["a", "b", "c"]}, journal=journal, **ports).output
    except WorkflowFailed as error:
        return error.code
"""
ON_FILE = """
with FileJournal(f"{folder}/journal") as journal:
    print(json.dumps(go(journal)))
"""
ON_DBOS = """
from dbos import DBOS, SetWorkflowID

class Events:
    def load(self):
        return earlier
    def put(self, key, entry):
        DBOS.set_event(key, entry)

@DBOS.step()
def interpret():
    global earlier
    earlier = DBOS.get_all_events(DBOS.workflow_id)
    return go(Events())

@DBOS.workflow()
def job():
    return interpret()

url = f"sqlite:///{folder}/dbos"
DBOS(config={"name": "test", "system_database_url": url, "application_version": "1"})
DBOS.launch()
with SetWorkflowID("one"):
    print(json.dumps(DBOS.start_workflow(job).get_result()), flush=True)
os._exit(0)
"""


def think(to, name, tools=()):
    return node("agent", to, instructions="?", state={"name": name}, out="Any", tools=list(tools))


JOB = flow(
    node("parallel", branches=[call(n, "send", args={"name": n}) for n in ("p", "q")]),
    node("map", "all", itemsPath="list", maxConcurrency=1, body=think("x", "{item}")),
    call("r", "read", args={"name": "r"}),
    think("s", "s", ["send"]),
    call("t", "send", args={"name": "t"}),
)
WORK = ["a", "b", "c", "inner", "p", "q", "r", "s", "t"]
DONE = {"list": ["a", "b", "c"], "all": ["A", "B", "C"]} | {n: n.upper() for n in "pqrst"}


def kill_and_resume(folder, victim, host=ON_FILE):
    command = [sys.executable, "-c", HOST + host, folder, json.dumps(JOB)]
    options = {"cwd": needs.ROOT, "capture_output": True, "text": True}
    killed = subprocess.run([*command, victim], **options)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    resumed = subprocess.run([*command, ""], **options)
    assert resumed.returncode == 0, resumed.stderr
    return json.loads(resumed.stdout), sorted((folder / "log").read_text().split())


@pytest.mark.parametrize(
    ("victim", "host"),
    [("b", ON_FILE), ("r", ON_FILE), ("b", ON_DBOS)],
    ids=["model", "read", "dbos"],
)
def test_a_killed_run_repeats_only_the_harmless_step_that_was_under_way(tmp_path, victim, host):
    assert kill_and_resume(tmp_path, victim, host) == (DONE, sorted([*WORK, victim]))


@pytest.mark.parametrize(("victim", "done"), [("t", WORK), ("s", WORK[:-1])])
def test_an_effect_with_no_recorded_end_is_never_repeated(tmp_path, victim, done):
    assert kill_and_resume(tmp_path, victim) == ("effect_outcome_unknown", done)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs" / "journal"


def journaled(path, how, *arguments, **options):
    with FileJournal(path) as journal:
        return how(*arguments, journal=journal, **options)


def test_a_failed_run_goes_on_at_the_failure_and_collected_failures_stand(path):
    collect = {"onItemFailure": "collect", "failedAs": "bad", "maxConcurrency": 1}
    poll = {"until": when("field_true", path="ok"), "interval_s": 0.1, "deadline_s": 30}
    document = flow(
        node("map", "all", itemsPath="l", body=call("x", "item"), **collect),
        node("loop", body=call("n", "count"), until=when("ask", instructions="?"), maxIters=5),
        call("w", "poll", poll=poll),
        call("y", "last"),
    )
    tools = {
        "item": in_turn(ValueError(), 1),
        "count": in_turn(1, 2),
        "poll": in_turn({}, {"ok": True}),
        "last": in_turn(ValueError(), 9),
    }
    ports = {"tools": tools, "judge": in_turn(answers(holds=0), answers(holds=1))}
    assert journaled(path, failure, document, {"l": [0, 0]}, **ports).label == "y"
    state = journaled(path, run, document, {"l": [0, 0]}, **ports).state
    assert (state["all"], len(state["bad"]), state["n"], state["y"]) == ([None, 1], 1, 2, 9)
    assert journaled(path, run, document, {"l": [0, 0]}, **ports).state == state
    assert [len(port.calls) for port in [*tools.values(), ports["judge"]]] == [2] * 5


def test_a_journal_serves_one_workflow_and_input(path):
    journaled(path, run, flow(put("x", 1)), {"a": 1, "b": 2})
    assert journaled(path, run, flow(put("x", 1)), {"b": 2, "a": 1}).status == "complete"
    for document, input in [(flow(put("x", 2)), {"a": 1, "b": 2}), (flow(put("x", 1)), {"a": 2})]:
        with pytest.raises(Invalid, match="another workflow or input"):
            journaled(path, run, document, input)


def test_a_line_cut_short_is_dropped(path):
    with FileJournal(path) as journal:
        journal.put("a", {"result": "\u2028\ud800"})
    path.write_bytes(path.read_bytes() + b'["b",{"res')
    with FileJournal(path) as journal:
        journal.load()
        journal.put("c", {})
        assert journal.load() == {"a": {"result": "\u2028\ud800"}, "c": {}}
    assert path.stat().st_mode & 0o077 == 0


def cut_power(path, start, end):
    data = path.read_bytes()
    path.write_bytes(data[:start] + bytes(len(data[start:end])) + data[end:])


def test_whichever_unflushed_sector_is_blank_the_run_resumes_and_repeats_no_effect(path):
    sent, long = [], "x" * 700
    ports = {"tools": {"send": lambda: sent.append(1) or "sent"}, "model": lambda request: long}
    document = flow(call("t", "send"), *(think(name, name) for name in "abcd"))
    done, whole = journaled(path, run, document, **ports).state, path.read_bytes()
    flushed = whole.index(b"\n", whole.index(b'"started"')) + 1
    cut_power(path, flushed, 512)
    assert journaled(path, failure, document, **ports).code == "effect_outcome_unknown"
    for start in range(512, len(whole), 512):
        path.write_bytes(whole)
        cut_power(path, start, start + 512)
        assert [journaled(path, run, document, **ports).state for _ in "12"] == [done, done]
    assert sent == [1]


@pytest.mark.parametrize(
    ("first", "last", "kept"),
    [
        ({"started": 1}, {"result": 1}, {"a": {"result": 1}}),
        ({}, {"result": 1}, {"a": {}}),
        (None, {"result": 1}, {}),
        ({}, {"started": 1}, None),
    ],
)
def test_after_a_blank_sector_only_the_end_of_an_effect_counts(path, first, last, kept):
    with FileJournal(path) as journal:
        for key, entry in [("a", first or {}), ("lost", {"result": "x" * 1200}), ("a", last)]:
            journal.put(key, entry)
        cut_power(path, 0 if first is None else 512, 1024)
        if kept is None:
            with pytest.raises(FormatError, match="start of an effect"):
                journal.load()
        else:
            assert [journal.load(), journal.load()] == [kept, kept]


@pytest.mark.parametrize(
    "text",
    ["my notes", "my notes\n", '{"v": 2}', "[\0a\0", "\0\0\0 ftyp", "\0" * 512 + "a\nb\n"],
    ids=range(6),
)
def test_another_file_is_refused_and_left_whole(tmp_path, text):
    (tmp_path / "f").write_text(text)
    with pytest.raises(FormatError, match="not a journal"):
        journaled(tmp_path / "f", run, flow(put("x", 1)))
    assert (tmp_path / "f").read_text() == text


def test_a_journal_has_one_writer_and_is_no_link(path):
    with FileJournal(path), pytest.raises(Contended):
        FileJournal(path).__enter__()
    path.with_name("link").symlink_to(path)
    with pytest.raises(Unsafe):
        FileJournal(path.with_name("link")).__enter__()
