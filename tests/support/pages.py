"""The web pages in tests: a server for a store, and a store that has been lived in."""

import random
import re
import threading
import time
from contextlib import contextmanager
from unittest import mock

from playwright.sync_api import expect

from hardwon.server.auth import Access, new_token
from hardwon.server.listener import Listener
from hardwon.server.pages.site import local_app
from hardwon.workflows.ports import Ports
from tests.support import flows, needs
from tests.support.stores import Judge, commit, git

OLD = "The payouts API allows 60 requests a minute, so pause for one second between calls."
NEW = "The payouts API allows 25 requests a minute, so pause for three seconds between calls."
UNSURE = "The bank feed seems to lag on Mondays, so reconcile after 10:00 UTC."
LESSONS = [
    "The payouts feed gives amounts in cents, so divide by 100 before reporting.",
    OLD,
    "Refunds arrive as negative payouts with the original reference, so match on that first.",
    "Registries index a company without its Inc or LLC suffix, so search both forms.",
    "The ledger export is paged by 500 rows, and its last page has no cursor.",
    "Close the month only after the currency rates job has finished.",
]
PORTS = Ports(tools={"payouts": lambda month: {"rows": [1, 2], "currency": "EUR"}, "echo": dict})


@contextmanager
def showing(store, **options):
    """The store's pages on a real port. Yields their address, and the rules of access."""
    access = Access(new_token())
    listener = Listener(local_app(store, access, **options), "127.0.0.1", 0, lambda: None)
    thread = threading.Thread(target=listener.listen)
    thread.start()
    try:
        yield listener.url, access
    finally:
        listener.should_exit = True
        thread.join()


def monthly_total(*more):
    """A workflow with a step of each layout."""
    branches = {
        "EUR": {"body": flows.call("as-is")},
        "other": {"body": flows.chain(flows.call("rates"), flows.call("convert"))},
    }
    steps = [
        flows.call("feed", "payouts", args={"month": "{month}"}),
        flows.gate(flows.when("empty", path="feed.rows")) | {"label": "no-payouts"},
        flows.node("map", "checked", itemsPath="feed.rows", body=flows.call("match")),
        flows.node("route", valuePath="feed.currency", branches=branches, otherwise="other")
        | {"label": "currency"},
    ]
    schemas = {
        "In": {"type": "object", "required": ["month"]},
        "Out": {"type": "object", "required": ["rows"]},
    }
    return flows.flow(*steps, *more, path="feed", **schemas) | {"name": "monthly-total"}


def finish(store, run, script=(), outcome="success"):
    run.propose(outcome)
    report = store.curate(Judge(script), runs=[run.id])
    assert report.ok, report
    return report.runs[0]


def save_workflow(store, id, document):
    run = store.start_run(id)
    tool = run.workflow_tool(PORTS)
    for call in ({"action": "inspect", "workflow": document}, {"action": "save"}):
        answer = tool.call(call | {"name": document["name"]} if len(call) == 1 else call)
        assert "error" not in answer, answer
    return finish(store, run)


def prove_workflow(store):
    save_workflow(store, "save-total", monthly_total())
    for n in (1, 2):
        run = store.start_run(f"try-total-{n}")
        tool = run.workflow_tool(PORTS)
        tool.call({"action": "load", "name": "monthly-total"})
        assert "error" not in (said := tool.call({"action": "run", "input": {"month": 3}})), said
        finish(store, run)


def hold_code(store):
    """A new revision with a code step, which only a person may admit."""
    code = flows.node("code", "sum", code="(s) => s.feed.rows.reduce((a, b) => a + b, 0)")
    return save_workflow(store, "save-code", monthly_total(code))


def hold_clash(store, id="reconcile-april"):
    run = store.start_run(id)
    run.learn("correction", NEW, evidence=["The 26th call in a minute came back with HTTP 429."])
    script = {
        ("contradicts", "25 requests", "60 requests"): 0.91,
        ("supersedes", "25 requests", "60 requests"): 0.62,
        ("duplicate", "25 requests", "60 requests"): 0.08,
        ("general", "25 requests"): 0.94,
        ("from_content", "25 requests"): 0.03,
    }
    return finish(store, run, script)


def hold_unsure(store, id="reconcile-may", text=UNSURE):
    run = store.start_run(id)
    run.learn("fact", text)
    return finish(store, run, {("general", text[:12]): 0.55})


def lived_in(store, runs=80, before_run=lambda share_done: None):
    """Something for every part of every page. The first lesson is the one that helps."""
    luck = random.Random(3)
    before_run(0)
    commit(store, {".hardwon/config.toml": "holdback = 0.15\n"}, "Measure what notes do")
    first = store.start_run("first-close")
    for text in LESSONS[:4]:
        first.learn("lesson", text, evidence=["The March total was off until this was done."])
    with mock.patch("hardwon.git.objects.now", return_value=time.time() - 40 * 86_400):
        cents, *others = [item.id for item in finish(store, first, outcome="failure").accepted]
    later = dict(zip((runs // 4, runs // 2), LESSONS[4:], strict=True))
    for n in range(runs):
        before_run(n / runs)
        if n == runs // 2:
            prove_workflow(store)
        run, script = store.start_run(f"daily-{n + 1}", input={"month": 4}), {}
        if n > runs * 0.7 and luck.random() < n / runs:
            run.serve({"month": 4}, PORTS, names=["monthly-total"])
            finish(store, run)
            continue
        for id in set(run.given) & {cents, luck.choice(others[:2])}:
            run.learn("used", id=id)
        if n in later:
            run.learn("fact", later[n])
        if n % 20 == 7:
            run.learn("fact", f"One supplier paid {'very ' * (n // 20)}late this time.")
            script = {("general", "supplier"): 0.05}
        chance = 0.7 + 0.3 * n / runs if cents in run.given else 0.3
        finish(store, run, script, "success" if luck.random() < chance else "failure")
    before_run(1)
    hold_clash(store)
    hold_unsure(store)
    hold_code(store)
    store.start_run("still-pending").propose("success")
    return store


def press(within, name):
    """A button, or the summary that looks like one."""
    within.locator(".button:visible").filter(
        has_text=re.compile(rf"^{name}[A-Z]?(Cancel)?$")
    ).click()


def key(page, letter):
    """Decide by key, later than the second half of a double press could come."""
    page.evaluate("() => new Promise((go) => setTimeout(go, 520 - performance.now()))")
    page.keyboard.press(letter)


def says(page, words):
    expect(page.locator(".toast")).to_contain_text(words)


def warns(page, words):
    expect(page.get_by_role("alert")).to_contain_text(words)


def last_commit(store):
    return git(store, "log", "-1", "--format=%B", "main")


def barriers(page):
    """What axe-core finds against WCAG 2.2 AA and its own best practice, and sideways scrolling."""
    axe = needs.ROOT / ".tools/axe/node_modules/axe-core/axe.min.js"
    if not axe.exists():
        needs.absent("axe-core is not installed; run .ci/install-tools")
    if not page.evaluate("'axe' in window"):
        page.evaluate(axe.read_text())
    options = {"rules": {"target-size": {"enabled": True}}, "resultTypes": ["violations"]}
    violations = page.evaluate("async (o) => (await axe.run(o)).violations", options)
    found = [(each["id"], node["html"]) for each in violations for node in each["nodes"]]
    wide = "document.documentElement.scrollWidth > document.documentElement.clientWidth"
    return found + [("too wide", page.url)] * page.evaluate(wide)
