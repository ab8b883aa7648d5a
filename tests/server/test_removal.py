"""No run outlives its agent, however its start and the agent's removal overlap."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
import sqlalchemy as sa

from hardwon.server.database import runs
from tests.support import postgres
from tests.support.server import serving, until

WAITING = sa.text("SELECT 1 FROM pg_locks WHERE NOT granted")


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def api(request, tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp("removal"), {}
    with ExitStack() as stack:
        if request.param == "postgres":
            database = stack.enter_context(postgres.cluster()).new_database()
            settings = {"database": database, "remote": f"{folder}/git/{{agent}}.git"}
        yield stack.enter_context(serving(folder / "data", **settings))


def start(api, agent):
    return api.post(f"/agents/{agent}/runs", json={"input": {"content": "wait"}})


def test_a_run_whose_agent_is_removed_after_it_was_checked_is_refused(api, monkeypatch):
    agent = api.agent()

    def remove(definition):
        api.service.deletion.remove_agent(agent)
        return []

    monkeypatch.setattr(api.service.runs, "_obstacles", remove)
    assert start(api, agent).status_code == 404
    assert api.service.runs._database.rows(runs.select().filter_by(agent_id=agent)) == []


def test_a_removal_waits_for_a_run_that_is_being_stored(api, monkeypatch):
    agent, database, removals = api.agent(), api.service.runs._database, []
    hold = api.service.agents.hold

    def hold_and_remove(db, id):
        hold(db, id)
        removals.append(pool.submit(api.delete, f"/agents/{agent}"))
        until(lambda: not database.shared or removals[0].done() or database.rows(WAITING))

    monkeypatch.setattr(api.service.agents, "hold", hold_and_remove)
    with ThreadPoolExecutor(1) as pool:
        assert start(api, agent).status_code == 202
        assert removals[0].result().status_code == 409
