"""The same pages under `hardwon serve`, with runs to start and watch."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.support import flows
from tests.support.pages import barriers, last_commit, press, says, warns


@pytest.fixture
def page(api, visit):
    return visit(api.url, api.token)


def test_a_run_is_started_watched_reviewed_and_undone(api, page):
    page.goto("/")
    agent = api.agent(name="Watched <b>", learning=True)
    page.reload()
    assert barriers(page) == []
    page.get_by_role("link", name="Watched <b>").click()
    page.get_by_role("link", name="Start a run").click()
    assert not api.store(agent).exists()
    orders = ["say <img src=x> first", "wait", "learn Totals are in cents.", "learn Perhaps not."]
    page.get_by_label("Task").fill("\n".join(orders))
    press(page, "Start a run")
    log, status = page.get_by_role("log"), page.locator("#status")
    expect(status).to_contain_text("working")
    expect(log.get_by_text("<img src=x> first", exact=True)).to_be_visible()
    assert barriers(page) == []
    page.evaluate("window.same = true")
    api.harness.go.set()
    expect(status).to_contain_text("completed")
    expect(page.locator("#learning")).to_contain_text("Totals are in cents.")
    assert page.evaluate("window.same")
    run = page.url.partition("?")[0].rpartition("/")[2]
    expect(log.get_by_role("listitem")).to_have_count(len(api.rows(run)))
    assert (barriers(page), log.locator("img").count()) == ([], 0)
    press(page, "Undo")
    press(page, "Undo this run")
    says(page, "1 retired, 1 rejected")
    assert f"Undone-Run: {run}" in last_commit(api.store(agent))
    page.get_by_role("link", name="perhaps").click()
    press(page, "Accept anyway")
    says(page, "Accepted")
    assert [note["text"] for note in api.notes(agent)] == ["Perhaps not."]
    for part in ("", "/notes", "/workflows", "/runs"):
        assert page.goto(f"/agents/{agent}{part}").status == 200
    expect(page.get_by_role("main")).to_contain_text("undone")
    assert barriers(page) == []


def test_a_run_is_cancelled(api, page):
    agent = api.agent(name="Cancelled")
    run = api.start(agent, "wait")
    page.goto(f"/agents/{agent}/runs/{run}")
    press(page, "Cancel the run")
    expect(page.locator("#status")).to_contain_text("cancelled")
    expect(page.get_by_role("button", name="Cancel the run")).to_have_count(0)
    assert api.ended(run)["status"] == "cancelled"
    assert page.goto(f"/agents/{api.agent(name='Other')}/runs/{run}").status == 404


def test_a_workflow_agent_takes_json_and_keeps_what_was_mistyped(api, page):
    quiet = flows.gate(flows.when("field_true", path="stop"))
    agent = api.agent(name="Flow", workflow=flows.flow(quiet))
    page.goto(f"/agents/{agent}/runs")
    page.get_by_label("Input, as JSON").fill("{month: 4}")
    press(page, "Start a run")
    warns(page, "JSON object")
    expect(page.get_by_label("Input, as JSON")).to_have_value("{month: 4}")
    page.get_by_label("Input, as JSON").fill('{"month": "April", "stop": false}')
    press(page, "Start a run")
    expect(page.locator("#status")).to_contain_text("completed")
    expect(page.get_by_role("log").get_by_role("listitem").last).to_contain_text("April")


def test_signing_out(page):
    page.goto("/")
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.goto("/").status == 401


def test_a_form_sent_twice_starts_one_run_and_its_events_resume(api):
    agent = api.agent(name="Twice")
    runs, form = f"/agents/{agent}/runs", {"text": "say one\nsay two", "nonce": "n"}
    with httpx.Client(base_url=api.url, headers={"Origin": api.url}, trust_env=False) as client:
        assert client.get(runs).status_code == 401
        assert client.get("/v2/agents").json()["error"]["code"] == "unauthenticated"
        client.get("/", params={"token": api.token})
        assert client.post(runs, data=form).status_code == 403
        form["csrf"] = api.service.access.csrf
        [where] = {client.post(runs, data=form).headers["location"] for _ in range(2)}
        api.ended(where.rpartition("/")[2])
        events = client.get(f"{where}/events", headers={"Last-Event-ID": "2"}).text
        assert (">one<" in events, ">two<" in events, "event: end" in events) == (False, True, True)
        assert client.get("/agents/nobody/review").status_code == 404
        for path in ("/", runs, where):
            assert client.get(f"{path}?cursor=%00&after={'9' * 30}").status_code == 200


def test_signing_out_closes_a_run_that_another_tab_is_watching(api, page):
    api.harness.go.clear()
    run = api.start(agent := api.agent(name="Left open"), "say first\nwait")
    page.goto(f"/agents/{agent}/runs/{run}")
    expect(page.get_by_role("log")).to_contain_text("first")
    other = page.context.new_page()
    other.goto("/")
    press(other, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
    api.harness.go.set()


def test_eight_open_runs_leave_the_site_usable(api, page):
    agent = api.agent(name="Many")
    runs = [api.start(agent, f"say number {n}\nwait") for n in range(8)]
    page.goto(f"/agents/{agent}/runs")
    links = [page.locator(f"a[href*={run}]").get_attribute("href") for run in runs]
    tabs = [page.context.new_page() for _ in runs]
    for tab, link in zip(tabs, links, strict=True):
        with tab.expect_response("**/events?*"):
            tab.goto(link)
    press(tabs[-1], "Cancel the run")
    expect(tabs[-1].locator("#status")).to_contain_text("cancelled")
    expect(tabs[0].locator("#offline")).to_be_hidden()
    tabs[0].get_by_role("link", name="Agents").click()
    expect(tabs[0].get_by_role("heading", level=1)).to_have_text("Agents")
    tabs[0].evaluate("history.back()")
    api.harness.go.set()
    for tab, run in zip(tabs[:2], runs, strict=False):
        expect(tab.locator("#status")).to_contain_text("completed")
        expect(tab.get_by_role("log").get_by_role("listitem")).to_have_count(len(api.rows(run)))
