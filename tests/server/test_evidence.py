import json
import subprocess
from contextlib import suppress

import pytest

from tests.server.test_seeding import commit
from tests.support.histories import days_later
from tests.support.server import until

TAGS = "Tags are lower case."
LEAK = "the plum orchard gateway"


@pytest.fixture
def agent(api):
    return api.agent(learning=True)


def holders(data, text):
    """The files and git repositories under a folder that hold the text."""
    try:
        return [path for path in data.rglob("*") if text.encode() in content_of(path)]
    except FileNotFoundError:  # A purge removed a folder under the walk. Only a whole one counts.
        return holders(data, text)


def content_of(path):
    if path.name == ".git":
        dump = ["git", "--git-dir", path, "cat-file", "--batch-all-objects", "--batch"]
        return subprocess.run(dump, capture_output=True).stdout
    if ".sqlite" in path.name:  # Closing it here would drop this process's locks on it.
        return subprocess.run(["cat", path], capture_output=True).stdout
    with suppress(OSError):
        return path.read_bytes()
    return b""


def purge(api, agent, **target):
    path = f"/agents/{agent}/learning/purge"
    confirmation = api.ok("POST", path, target)["confirmation"]
    return api.ok("POST", path, {**target, "confirmation": confirmation})["result"]


def test_stats_evidence_and_blame_follow_a_note_through_its_runs(api, agent):
    base = f"/agents/{agent}/learning"
    author = api.run(agent, f"learn {TAGS}")["run_id"]
    slug = api.notes(agent)[0]["slug"]
    used = json.dumps({"type": "used", "id": slug})
    reader = api.run(agent, f"call learn {used}\nlearn Exports need a header row.")["run_id"]
    api.ok("POST", f"/runs/{reader}/outcome", {"outcome": "success"})
    assert api.read(f"{base}/stats")["runs"] == 2
    assert api.read(f"{base}/notes/{slug}/evidence")["used"]["success"] == 1
    blame = api.read(f"{base}/notes/{slug}/blame")
    assert (blame["origin"]["runs"], blame["origin"]["taught_by"]) == ([author], "")
    assert [each["run"] for each in blame["given_to"]["items"]] == [reader]
    [child] = blame["wrote"]["items"]
    assert api.ok("POST", f"/runs/{author}/undo", {"spread": True})["suspended"] == [child["slug"]]
    past = api.read(f"/runs/{reader}/learning")
    assert [note["text"] for note in past["seen"]["given"]] == [TAGS]
    assert [note["slug"] for note in past["record"]["taught"]] == [child["slug"]]


def test_a_note_that_many_runs_left_unused_is_stale(api, agent, monkeypatch):
    stale = f"/agents/{agent}/learning/stale"
    assert api.read(stale)["stale"] == []
    api.ok("POST", f"/agents/{agent}/learning/notes", {"text": TAGS, "slug": "tags"})
    store = api.service.stores.reading(agent)
    store.add("Exports need a header row.", slug="exports")
    for number in range(60):
        run = store.start_run(f"run-{number}")
        run.learn("used", id="exports")
        run.propose()
    store.curate()
    days_later(monkeypatch, 30)
    assert [each["note"]["slug"] for each in api.read(stale)["stale"]] == ["tags"]


def test_an_audit_finds_the_servers_token_and_does_not_repeat_it(api, agent):
    api.run(agent)
    commit(api.store(agent), login=(f"Sign in with {api.token}", ""))
    audit = api.read(f"/agents/{agent}/learning/audit")
    assert audit["serious"]
    assert "login.md" in [finding["path"] for finding in audit["findings"] if finding["serious"]]
    assert api.token not in json.dumps(audit)


@pytest.mark.parametrize("by", ["note", "value"])
def test_a_purge_is_previewed_and_then_leaves_the_text_nowhere(api, agent, by):
    text = f"Ask {LEAK} before you export anything at all."
    author = api.run(agent, f"learn {text}")["run_id"]
    reader = api.run(agent, f"recall orchard\nlearn {TAGS}")["run_id"]
    slug = next(note["slug"] for note in api.notes(agent) if note["text"] == text)
    path, target = f"/agents/{agent}/learning/purge", {by: slug if by == "note" else LEAK}
    reply = api.ok("POST", path, target)
    assert (reply["purged"], reply["preview"]["runs"]) == (False, 2)
    assert str(api.folder(reader) / "work/.learning") in reply["preview"]["folders"]
    other = {"value": "some other words", "confirmation": reply["confirmation"]}
    assert api.post(path, json=other).status_code == 412
    assert api.folder(author) / "journal.jsonl" in holders(api.data, LEAK)

    assert purge(api, agent, **target)["ok"]
    assert holders(api.data, LEAK) == []
    assert TAGS in [note["text"] for note in api.notes(agent)]
    assert api.read(f"/runs/{reader}/learning")["record"]["run"] == reader
    assert api.run(agent)["learning"]["commit"]


def test_the_log_comes_in_pages_and_by_run_or_note(api, agent):
    log = f"/agents/{agent}/learning/log"
    assert api.read(log) == {"changes": [], "next_cursor": None}
    first = api.run(agent, f"learn {TAGS}")
    slug = api.notes(agent)[0]["slug"]
    second = api.run(agent, "learn Exports need a header row.")
    page = api.read(log, limit=1)
    assert page["changes"][0]["records"][0]["run"] == second["run_id"]
    for query in (
        {"limit": 1, "cursor": page["next_cursor"]},
        {"run": first["run_id"]},
        {"note": slug},
    ):
        assert [c["sha"] for c in api.read(log, **query)["changes"]] == [
            first["learning"]["commit"]
        ]


def test_a_runs_learning_can_be_read_before_it_has_a_record(api, agent):
    run = api.start(agent, "wait")
    until(lambda: run in api.harness.requests)
    early = api.read(f"/runs/{run}/learning")
    assert (early["learning"]["state"], early["record"]) == ("seeded", None)
    assert api.read(f"/runs/{api.start(api.agent())}/learning")["learning"] is None


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [("notes", {"text": TAGS, "slug": "../up"}, "slug"), ("purge", {"value": "a"}, "value")],
)
def test_what_the_store_refuses_names_its_field(api, agent, path, body, field):
    reply = api.post(f"/agents/{agent}/learning/{path}", json=body)
    assert [each["field"] for each in reply.json()["error"]["fields"]] == [field]


def test_a_purge_takes_the_part_of_a_value_that_a_title_cut_short(api, agent):
    value = "the damson warehouse on Quay Street"
    run = api.run(agent, f"say {'x' * 90} {value}")
    assert "damson" in run["title"]
    purge(api, agent, value=value)
    assert "damson" not in api.read(f"/runs/{run['run_id']}")["title"]
