"""How long each route of the HTTP API takes, for a small agent and a large one, with peak memory.

    python benchmarks/routes.py [NOTES ...]

The agent has a copy of a store of `pages.py`, and a finished run for each note. The server is that
of `server.py`, in a new process. Reads and writes take turns, so each read meets a store that has
changed. It needs Linux, for the peak.
"""

import shutil
from contextlib import closing

import corpus
import pages
from pages import ROUNDS, Watch
from server import server

from hardwon import Store
from hardwon.server.database import Database, runs, timeline

AGENT = "/agents/tester"
LEARNING = f"{AGENT}/learning"


def agents(watch: Watch, text: str) -> None:
    watch("Health", "/health")
    watch("Readiness", "/ready")
    watch("Capabilities", "/capabilities")
    watch("OpenAPI document", "/openapi.json")
    body = {"definition": {"name": "Other", "instructions": "Do the job."}}
    other = "/agents/" + watch("Make an agent", "/agents", "POST", json=body).json()["agent_id"]
    body = {"definition": {"instructions": text}}
    watch("Edit an agent", f"{other}/definition", "PUT", json=body)
    watch("Choose a revision", f"{other}/current", "POST", json={"revision": 1})
    watch("List revisions", f"{other}/revisions")
    watch("Read an agent", AGENT)
    watch("List agents", "/agents")


def a_run(watch: Watch, text: str) -> None:
    body = {"input": {"content": f"learn {text}"}}
    id = watch("Start a run", f"{AGENT}/runs", "POST", json=body).json()["run_id"]
    watch.client.settled(id)
    run = f"/runs/{id}"
    watch("Read a run", run)
    watch("List runs", "/runs")
    watch("List an agent's completed runs", f"{AGENT}/runs?status=completed")
    watch("List all completed runs", "/runs?status=completed")
    watch("Timeline", f"{run}/timeline")
    watch("Timeline, as events", f"{run}/timeline", headers={"Accept": "text/event-stream"})
    watch("What a run saw and taught", f"{run}/learning")
    watch("Report an outcome", f"{run}/outcome", "POST", json={"outcome": "success"})
    watch("Undo a run", f"{run}/undo", "POST")
    watch("Page: agents", watch.client.url)
    watch("Page: an agent's runs", f"{watch.client.url}{AGENT}/runs")
    watch("Page: a run", f"{watch.client.url}{AGENT}{run}")
    id = watch.client.start("other", "wait")
    watch("Cancel a run", f"/runs/{id}/cancel", "POST")
    watch.client.ended(id)


def notes(watch: Watch, text: str, task: str) -> None:
    watch("Count notes", LEARNING)
    cursor = watch("List notes", f"{LEARNING}/notes").json()["next_cursor"]
    watch("List 100 more", f"{LEARNING}/notes", params={"cursor": cursor, "limit": 100})
    watch("Search", f"{LEARNING}/search", params={"q": task})
    added = watch("Add a note", f"{LEARNING}/notes", "POST", json={"text": text})
    note = f"{LEARNING}/notes/{added.json()['slug']}"
    watch("Read a note", note)
    watch("Edit a note", note, "PUT", json={"text": f"{text} Check it first."})
    watch("Retire a note", f"{note}/retire", "POST")
    watch("Restore a note", f"{note}/restore", "POST")
    good, bad = watch("List held notes", f"{LEARNING}/held").json()["held"][:2]
    clashing = (watch.client.get(f"{LEARNING}/notes/{id}") for id in good["clashes"])
    read = {each.json()["id"]: each.json()["text"] for each in clashing if each.is_success}
    accept = f"{LEARNING}/held/{good['id']}/accept"
    watch("Accept a held note", accept, "POST", json={"expect": read})
    watch("Reject a held note", f"{LEARNING}/held/{bad['id']}/reject", "POST")


def reports(watch: Watch) -> None:
    hot = watch("Stats", f"{LEARNING}/stats").json()["notes"][0]["slug"]
    watch("Evidence for a note that most runs were given", f"{LEARNING}/notes/{hot}/evidence")
    watch("Blame that note", f"{LEARNING}/notes/{hot}/blame")
    watch("Log", f"{LEARNING}/log")
    watch("Stale notes", f"{LEARNING}/stale")
    watch("Workflows", f"{LEARNING}/workflows")


def seldom(watch: Watch, size: int) -> None:
    watch("Demote a workflow", f"{LEARNING}/workflows/monthly-total/demote", "POST")
    watch("Audit", f"{LEARNING}/audit")
    body = {"note": watch.client.notes("tester")[0]["id"]}
    preview = watch("Preview a purge", f"{LEARNING}/purge", "POST", json=body).json()
    if size <= 1000:  # `purge.py` measures a large one.
        body["confirmation"] = preview["confirmation"]
        watch("Purge a note", f"{LEARNING}/purge", "POST", json=body)


def add_runs(api, count: int) -> None:
    """Copies of one real run, under earlier ids."""
    like, ids = api.run("other")["run_id"], [f"run_{n:024x}" for n in range(count)]
    with closing(Database(api.data, None)) as database, database.transaction() as db:
        run = db.execute(runs.select().filter_by(id=like)).one()._asdict()
        db.execute(runs.insert(), [run | {"id": id, "agent_id": "tester"} for id in ids])
        for row in db.execute(timeline.select().filter_by(run_id=like)).all():
            db.execute(timeline.insert(), [row._asdict() | {"run_id": id} for id in ids])


def call(store: Store, size: int) -> Watch:
    texts = iter(corpus.notes(3 * ROUNDS, seed=2))
    with server() as (api, process):
        api.agent(id="other")
        shutil.copytree(store.path, api.store(api.agent(id="tester", learning=True)))
        add_runs(api, size)
        watch = Watch(api, process.pid)
        for task in corpus.tasks(ROUNDS):
            agents(watch, next(texts))
            notes(watch, next(texts), task)
            reports(watch)
            a_run(watch, next(texts))
        watch.note_peak("Peak memory")
        seldom(watch, size)
        watch.note_peak("Peak memory, with the audit and the purge")
    return watch


if __name__ == "__main__":
    pages.main(__doc__, "Route", call)
