"""A new operator makes, reads, edits, runs and removes an agent, all in the pages."""

import json
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import flows, needs
from tests.support.pages import barriers, press, says, warns


@pytest.fixture
def page(api, visit):
    return visit(api.url, api.token)


def test_from_an_empty_server_to_a_run_with_data(api, page):
    page.goto("/")
    assert barriers(page) == []
    needs.program("curl")
    pasted = subprocess.run(["sh", "-c", page.locator("pre").inner_text()], capture_output=True)
    assert json.loads(pasted.stdout)["definition"]["name"] == "Triage"
    page.get_by_label("Name", exact=True).fill("Sorter <b>")
    page.get_by_label("Id (optional)").fill("no spaces")
    page.get_by_role("textbox", name="Instructions").fill("Sort issues.\nBe brief.")
    press(page, "Make the agent")
    warns(page, "id: Use up to 64 letters")
    page.get_by_label("Id (optional)").fill("sorter")
    press(page, "Make the agent")
    says(page, "Made Sorter <b>")
    page.get_by_label("Task").fill("learn Totals are in cents.")
    page.get_by_text("Add data or a spending cap").click()
    page.get_by_label("Data, as JSON").fill('{"number": 4101,}')
    press(page, "Start a run")
    warns(page, "The data must be a JSON object")
    page.get_by_label("Data, as JSON").fill('{"number": 4101}')
    press(page, "Start a run")
    expect(page.locator("#learning")).to_contain_text("Totals are in cents.")
    [request] = api.harness.requests.values()
    assert "4101" in request.prompt
    press(page, "Delete")
    press(page, "Delete this run")
    says(page, "deleted")
    page.get_by_role("link", name="Notes").click()
    page.get_by_role("link", name="Totals are in cents.").click()
    page.get_by_role("link", name=request.env["HARDWON_RUN"]).first.click()
    expect(page.get_by_role("main")).to_contain_text("What it used and taught")

    page.get_by_role("link", name="Definition").click()
    expect(page.locator(".pane .text")).to_have_text("Sort issues.\nBe brief.")
    press(page, "Edit")
    page.get_by_role("textbox", name="Instructions").fill("Mine.")
    page.get_by_label("Spending cap").fill("0.5")
    api.ok("PUT", "/agents/sorter/definition", {"definition": {"instructions": "Theirs."}})
    press(page, "Save")
    warns(page, "changed meanwhile")
    assert barriers(page) == []
    page.get_by_label("Replace the revision above").check()
    press(page, "Save")
    says(page, "Saved as revision 3")
    saved = api.read("/agents/sorter")["definition"]
    assert [saved[name] for name in ("instructions", "learning", "max_cost_usd")] == [
        "Mine.",
        True,
        0.5,
    ]
    press(page, "Edit")
    press(page, "Save")
    says(page, "Nothing had changed")
    page.get_by_text("Read it").last.click()
    press(page, "Use revision 1")
    says(page, "New runs use revision 1")
    assert api.read("/agents/sorter")["definition"]["instructions"] == "Sort issues.\nBe brief."
    press(page, "Remove")
    press(page, "Remove this agent")
    says(page, "Removed sorter")
    assert api.get("/agents/sorter").status_code == 404

    press(page, "New agent")
    page.get_by_label("Name", exact=True).fill("Flow")
    page.get_by_text("Run a workflow in place").click()
    gate = flows.gate(flows.when("field_true", path="stop"))
    page.get_by_label("Workflow, as JSON").fill(json.dumps(flows.flow(gate)))
    press(page, "Make the agent")
    expect(page.get_by_label("Input, as JSON")).to_be_visible()
    page.get_by_role("link", name="Definition").click()
    expect(page.get_by_role("img", name="The steps of")).to_contain_text("escalate")


@pytest.mark.parametrize("learning", [True, False])
def test_the_overview_notices_failures_among_runs_that_only_completed(api, page, learning):
    agent = api.agent(learning=learning)
    for order, count in (("say fine", 16), ("fail", 4)):
        for run in [api.start(agent, order) for _ in range(count)]:
            api.settled(run)
    page.goto(f"/agents/{agent}")
    expect(page.get_by_role("main")).to_contain_text(
        "4 of the last 4 runs failed, against 0 of the 16"
    )
    if learning:
        expect(page.locator(".figures dd").first).to_have_text("20%")
    page.set_viewport_size({"width": 320, "height": 640})
    assert barriers(page) == []
