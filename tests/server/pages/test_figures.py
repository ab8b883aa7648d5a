"""The pages' figures tell an operator the truth, and agree with the commands."""

import json

from playwright.sync_api import expect

from hardwon.workflows.trial_files import MAX_USES
from tests.support import flows
from tests.support.pages import (
    PORTS,
    barriers,
    finish,
    hold_code,
    hold_unsure,
    monthly_total,
    press,
    prove_workflow,
    save_workflow,
    says,
)
from tests.support.stores import cli

LONG = "Read each payout, and say whether its reference matches one in the ledger, to the letter."


def test_the_overview_leads_with_recent_runs_and_notices_that_they_fail(store, page):
    head, objects = store.repo.head(), store.repo.objects
    for n in range(800):
        trailers = f"Curated-Run: r{n}\nOutcome: {'success' if n < 660 else 'failure'}"
        head = objects.write([head], {}, f"curate: run r{n}\n\n{trailers}\n")
    (store.path / ".git/refs/heads/main").write_text(f"{head}\n")
    page.goto("/")
    expect(page.locator(".figures dd").first).to_have_text("0%")
    expect(page.locator(".figures")).to_contain_text("of the last 50 runs; 82% of all 800")
    said = "140 of the last 140 runs failed, against 0 of the 660 before them"
    expect(page.get_by_role("main")).to_contain_text(said)
    expect(page.get_by_role("main")).not_to_contain_text("Nothing needs you")
    printed = cli("stats", store=store).stdout
    assert (said in printed, "50 runs: 50 failed" in printed) == (True, True)
    page.get_by_role("link", name="See the failures").click()
    expect(page.get_by_role("main")).to_contain_text("140 curated runs")


def test_a_new_note_counts_once_as_what_became_of_it(store, page):
    first, second, _ = (hold_unsure(store, n, f"{n} needs a key.").held[0] for n in "ABC")
    store.accept(first.id)
    store.reject(second.id)
    page.goto("/")
    expect(page.get_by_role("main")).to_contain_text("1 accepted, 1 still held and 1 turned down")
    plotted = page.locator("table", has_text="Notes accepted").locator("td").all_text_contents()
    assert sum(map(int, plotted)) == 3
    assert "1 accepted, 1 held, 1 turned down" in cli("stats", store=store).stdout


def test_a_workflow_that_agents_handed_back_keeps_its_steps_and_is_restored(store, page):
    gate = flows.gate(flows.when("field_true", path="odd"))
    asks = flows.node("agent", "check", instructions=LONG, out="Any")
    save_workflow(store, "save", monthly_total(gate))
    for n in (1, 2):
        tool = (run := store.start_run(f"try-{n}")).workflow_tool(PORTS)
        tool.call({"action": "load", "name": "monthly-total"})
        tool.call({"action": "run", "input": {"month": 3, "odd": True}})
        finish(store, run)
    page.goto("/workflows/monthly-total")
    expect(page.locator(".heading .badge")).to_have_text("demoted")
    expect(page.locator(".figures > div", has_text="Handed back").locator("dd").first).to_have_text(
        "2"
    )
    assert "Handed back: 2." in cli("workflows", "show", "monthly-total", store=store).stdout
    expect(page.get_by_role("img", name="The steps of")).to_contain_text("no-payouts")
    press(page, "Restore")
    assert barriers(page) == []
    press(page, "Put it on trial")
    says(page, "on trial again")
    assert store.workflows()[0].status == "trial"
    save_workflow(store, "wordy", monthly_total(asks))
    page.reload()
    page.get_by_text("As text").click()
    expect(page.get_by_role("listitem").filter(has_text=LONG)).to_be_visible()


def test_a_revision_that_serves_during_a_trial_says_so(store, page):
    prove_workflow(store)
    save_workflow(store, "newer", monthly_total(flows.call("added-step")))
    run = store.start_run("served")
    assert run.serve({"month": 4}, PORTS, names=["monthly-total"]).canary
    finish(store, run)
    page.goto("/workflows/monthly-total")
    expect(page.locator(".timeline .badge")).to_have_text(["trial", "still serving"])
    expect(page.locator(".figures")).to_contain_text("of 1 served, and 2 tried by agents")
    shown = json.loads(cli("workflows", "show", "monthly-total", "--json", store=store).stdout)
    assert (shown["served"], shown["tried"]) == ({"frozen": 1}, {"frozen": 2})
    expect(steps := page.get_by_role("img", name="The steps of")).to_contain_text("added-step")
    page.locator(".timeline .chip").last.click()
    expect(steps).not_to_contain_text("added-step")


def test_a_held_workflow_is_listed(store, page):
    hold_code(store)
    page.goto("/workflows")
    expect(page.get_by_role("main")).to_contain_text("waits for review because it has a code")
    page.get_by_role("link", name="monthly-total").click()
    expect(page.get_by_role("button", name="Accept on trial")).to_be_visible()
    page.goto("/workflows/monthly-total")
    expect(page.get_by_role("button", name="Accept on trial")).to_be_visible()


def test_a_hand_back_still_counts_once_its_receipt_is_gone(store, page):
    save_workflow(store, "save", monthly_total(flows.gate(flows.when("field_true", path="odd"))))
    for n in range(MAX_USES + 2):
        tool = (run := store.start_run(f"try-{n}")).workflow_tool(PORTS)
        tool.call({"action": "load", "name": "monthly-total"})
        tool.call({"action": "run", "input": {"month": 3, "odd": n == 0}})
        finish(store, run)
    [standing] = store.workflows()
    assert {use.outcome for use in standing.trial.uses} == {"frozen"}
    assert standing.tried == {"escalated": 1, "frozen": MAX_USES + 1}
    page.goto("/workflows/monthly-total")
    expect(page.locator(".figures")).to_contain_text(f"{MAX_USES + 2} tried by agents")
    assert "Handed back: 1." in cli("workflows", "show", "monthly-total", store=store).stdout
