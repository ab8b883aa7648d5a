import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hardwon.server import attempts, database, run_records
from tests.support.server import until


def events(reply):
    """The (event, id, data) of each server-sent event."""
    fields = {}
    for line in reply.iter_lines():
        if line:
            fields.update([line.split(": ", 1)])
        elif "event" in fields:
            yield fields["event"], fields.get("id"), json.loads(fields["data"])
            fields = {}


def stream(api, run, **headers):
    headers = {"Accept": "text/event-stream", **headers}
    return api.stream("GET", f"/runs/{run}/timeline", headers=headers)


def test_a_run_ends_with_its_answer_cost_and_timeline(api):
    agent = api.agent()
    reply = api.post(f"/agents/{agent}/runs", json={"input": {"content": "say hello"}})
    assert (reply.status_code, reply.json()["title"]) == (202, "say hello")
    run = api.ended(reply.json()["run_id"])
    assert (run["status"], run["state"], run["error"]) == ("completed", "idle", None)
    assert (run["result"]["final_answer"], run["cost"]["usd"]) == ("Done.", 0.01)
    assert [(row["seq"], row["kind"], row["text"]) for row in api.rows(run["run_id"])] == [
        (1, "user_message", "say hello"),
        (2, "text_block", "hello"),
        (3, "final_answer", "Done."),
    ]
    assert api.read(f"/agents/{agent}")["runs"] == {"count": 1, "live": 0}


def test_a_key_starts_one_run_however_often_it_is_sent(api, monkeypatch):
    agent = api.agent()

    def send(content):
        body = {"input": {"content": content}}
        return api.post(f"/agents/{agent}/runs", json=body, headers={"Idempotency-Key": "a"})

    with ThreadPoolExecutor(8) as pool:
        assert len({reply.json()["run_id"] for reply in pool.map(send, ["say a"] * 8)}) == 1
    other = send("say b")
    assert (other.status_code, other.json()["error"]["code"]) == (409, "idempotency_mismatch")
    assert api.read(f"/agents/{agent}")["runs"]["count"] == 1
    monkeypatch.setattr(database, "KEY_SECONDS", 0)
    assert send("say b").status_code == 202


def test_runs_come_newest_first_in_pages(api):
    agent = api.agent()
    made = [api.start(agent) for _ in range(5)]
    first = api.read(f"/agents/{agent}/runs", limit=3)
    rest = api.read(f"/agents/{agent}/runs", limit=3, cursor=first["next_cursor"])
    assert [run["run_id"] for run in first["runs"] + rest["runs"]] == made[::-1]
    assert rest["next_cursor"] is None
    assert api.read("/runs", limit=1)["runs"][0]["run_id"] == made[-1]


def test_a_working_run_can_be_cancelled_and_keeps_its_notes(api):
    agent = api.agent(learning=True)
    run = api.start(agent, "learn Builds need a clean cache.\nwait")
    until(lambda: api.rows(run, "tool_result"))
    assert api.ok("POST", f"/runs/{run}/cancel")["cancel_requested"]
    assert api.settled(run)["status"] == "cancelled"
    assert [note["text"] for note in api.notes(agent)] == ["Builds need a clean cache."]
    assert api.ok("POST", f"/runs/{run}/cancel")["already_terminal"]


@pytest.mark.parametrize(("task", "code"), [("wait", "timed_out"), ("fail", "harness_failed")])
def test_a_run_that_fails_says_why(api, task, code):
    run = api.run(api.agent(), task, timeout_s=0.1)
    assert (run["status"], run["error"]["code"]) == ("failed", code)
    assert api.rows(run["run_id"])[-1]["kind"] == "error"


def test_a_fault_of_the_server_ends_the_run(api):
    run = api.run(api.agent(), "call learn not-json")
    assert (run["status"], run["error"]["code"]) == ("failed", "internal")


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ("{}", "input"),
        ('{"input": {}}', "input.content"),
        ('{"input": {"content": " "}}', "input.content"),
        ('{"input": {"content": "a", "more": 1}}', "input.more"),
        ('{"input": {"content": "\\ud800"}}', "input"),
        ('{"input": {"content": "a", "data": {"n": NaN}}}', "input"),
        ('{"input": {"content": "a", "data": {"n": %s}}}' % ("[" * 200 + "]" * 200), "input"),
        ('{"input": {"content": "a"}, "revision": 7}', "revision"),
        ('{"input": {"content": "a"}, "timeout_s": 1e9}', "timeout_s"),
    ],
    ids=range(9),
)
def test_bad_input_names_its_field(api, body, field):
    headers = {"Content-Type": "application/json"}
    reply = api.post(f"/agents/{api.agent()}/runs", content=body, headers=headers)
    assert reply.status_code == 422
    assert [each["field"] for each in reply.json()["error"]["fields"]] == [field]


def test_a_long_poll_waits_for_the_next_row(api):
    run = api.start(api.agent(), "wait\nsay late")
    quiet = api.read(f"/runs/{run}/timeline", after=1, wait_ms=50)
    assert (quiet["unchanged"], quiet["final"], quiet["next_after"]) == (True, False, 1)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(api.read, f"/runs/{run}/timeline", after=1, wait_ms=25_000)
        time.sleep(0.2)
        assert not waiting.done()
        api.harness.go.set()
        assert waiting.result(20)["rows"][0]["text"] == "late"


def test_a_stream_resumes_where_it_left_off(api):
    run = api.start(api.agent(), "say one\nwait\nsay two")
    until(lambda: api.rows(run, "text_block"))
    with stream(api, run) as reply:
        event, last, page = next(events(reply))
    assert (event, last, page["rows"][-1]["text"]) == ("rows", "2", "one")
    with stream(api, run, **{"Last-Event-ID": last}) as reply:
        api.harness.go.set()
        *rows, end = events(reply)
    assert [row["text"] for _, _, page in rows for row in page["rows"]] == ["two", "Done."]
    assert (end[0], end[2]["status"]) == ("end", "completed")
    with stream(api, "nothing") as reply:
        assert reply.status_code == 404


def test_a_long_timeline_comes_in_pages_and_says_what_it_cut(api, monkeypatch):
    monkeypatch.setattr(attempts, "MAX_ROWS", 120)
    run = api.run(api.agent(), f"say {'x' * 40_000}\n" + "say a\n" * 150)["run_id"]
    first = api.read(f"/runs/{run}/timeline")
    assert (first["has_more"], first["final"]) == (True, False)
    assert (len(first["rows"][1]["text"]), first["rows"][1]["truncated"]) == (
        run_records.MAX_TEXT,
        True,
    )
    rest = api.read(f"/runs/{run}/timeline", after=first["next_after"])
    assert rest["final"]
    assert [row["kind"] for row in rest["rows"][-3:]] == ["text_block", "notice", "final_answer"]


def test_the_servers_token_is_masked_in_a_timeline(api):
    run = api.run(api.agent(), f"say it is {api.token}")
    assert api.token not in json.dumps([run, api.rows(run["run_id"])])
