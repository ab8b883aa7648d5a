"""The pages are as closed as the API, and other people's text stays text."""

import os
import re
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect

import hardwon
from hardwon.server.pages.render import POLICY
from hardwon.server.pages.site import LOCAL_PAGES, PAGES
from tests.support import flows
from tests.support.pages import OLD, finish, monthly_total, press, save_workflow, showing, warns
from tests.support.stores import SECRET, cli, commit, git, teach

MARKUP = (
    '</textarea><img src="/static/seen.png"><script>document.title = "ran"</script> ![a](/b.png)'
)


def outsider(site, **options):
    return httpx.Client(base_url=site[0], trust_env=False, **options)


def test_every_page_and_action_needs_the_token(store, site):
    store.add(OLD, slug="x")
    with outsider(site, headers={"Origin": site[0]}) as client:
        for page in (*PAGES, *LOCAL_PAGES):
            path = re.sub(r"\{.*\}", "x", page.path)
            form = {"csrf": site[1].csrf, "do": "retire", "text": "New."}
            for reply in (
                client.get(path),
                client.post(path, data=form),
                client.get(f"{path}?token=a"),
            ):
                assert (reply.status_code, "payouts" in reply.text) == (401, False)
                assert reply.headers["content-security-policy"] == POLICY
    assert len(store.log()) == 2


def test_a_link_is_traded_for_a_strict_cookie_and_a_ticket_works_once(store):
    with showing(store, tickets=["once"]) as site, outsider(site) as client:
        reply = client.get("/notes", params={"q": "a b", "token": site[1].token})
        assert (reply.status_code, reply.headers["location"]) == (303, "/notes?q=a+b")
        cookie = reply.headers["set-cookie"]
        assert ("HttpOnly" in cookie, "SameSite=strict" in cookie) == (True, True)
        assert site[1].token not in cookie + client.get("/notes").text
        for status in (303, 401):
            client.cookies.clear()
            assert client.get("/?token=once").status_code == status


@pytest.mark.parametrize("to", ["//other.example", "/\\other.example", "https://other.example"])
def test_signing_in_leads_only_to_this_server(site, to):
    with outsider(site) as client:
        reply = client.post("/sign-in", data={"token": site[1].token, "next": to})
    assert reply.headers["location"] in ("/", "/%5Cother.example")


def test_a_write_needs_this_host_this_origin_and_the_forms_token(store, client):
    form = {"csrf": client.csrf, "text": "A note."}
    for change in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Host": "other.example"}):
        assert client.post("/notes", data=form, headers=change).status_code == 403
    assert client.post("/notes", data=form | {"csrf": "old"}).status_code == 403
    assert client.post("/notes", data={"text": "A note."}).status_code == 403
    assert client.post("/notes", data=form | {"text": "a" * 2**20}).status_code == 413
    assert client.get("/notes", params=form).status_code == 200
    assert store.notes() == []
    assert client.post("/notes", data=form).status_code == 303


def test_odd_addresses_and_forms_get_a_page_and_change_nothing(store, client):
    teach(store, "r", OLD)
    head = git(store, "rev-parse", "main")
    for odd in ("%00", "%ff%fe", "-1", "9" * 30, "%C2%B2", "%22'*", "..%2F..%2Fconfig", "%0D%0Aa"):
        keys = ("page", "q", "status", "kind", "order", "given", "outcome", "id")
        paths = [f"/{part}?{key}={odd}" for part in ("notes", "runs", "review") for key in keys]
        paths += [f"/{part}/{odd}" for part in ("notes", "runs", "workflows", "static")]
        for path in paths:
            assert client.get(path).status_code in (200, 303, 404, 422), path
        lists = ("/review", "/review/stale", "/review/tidy")
        for path in (*lists, "/runs/r", "/notes/x", "/workflows/x", "/undo"):
            for do in (odd, "accept", "retire", "outcome", "undo", "demote"):
                names = ("id", "ids", "path", "outcome", "seen", "change")
                form = f"csrf={client.csrf}&do={do}" + "".join(f"&{n}={odd}" for n in names)
                assert client.post(path, content=form).status_code in (404, 409, 422), (path, do)
    assert git(store, "rev-parse", "main") == head
    assert client.get("/review/").headers["location"] == "/review"


def test_signing_in_by_form_returns_to_the_page(site, visit):
    url, access = site
    page = visit(url, None)
    page.goto("/review")
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    warns(page, "not this server's token")
    page.get_by_label("Token").fill(f"{url}/?token={access.token} ")
    press(page, "Sign in")
    expect(page.get_by_role("heading", level=1)).to_have_text("Review")


def test_a_link_on_another_site_signs_in(site, browser):
    url, access = site
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f'data:text/html,<a href="{url}/runs?token={access.token}">Open</a>')
        page.get_by_role("link").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Runs")
        assert re.fullmatch(rf"{url}/runs\?key=\w+", page.url)


def test_markup_stays_text_on_every_page(store, page):
    commit(store, {"<b>.md": f"---\nname: <i>x</i>\ndescription: {MARKUP}\n---\n{MARKUP} Old.\n"})
    run = store.start_run("r")
    run.learn("fact", f"{MARKUP} New.", evidence=[MARKUP])
    [held] = finish(store, run, {("contradicts", "New", "Old"): 0.9}).held
    save_workflow(store, "w", monthly_total(flows.call("last") | {"label": MARKUP}))
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    for path in ("/", "/notes", "/notes/<b>", "/review", "/workflows/monthly-total"):
        page.goto(path)
        assert '<img src="/static/seen.png">' in page.locator("main").text_content(), path
        assert page.locator("main :is(img, script, i), [style]").count() == 0
    page.goto("/review")
    assert page.locator(f"#{held.id} textarea").input_value() == f"{MARKUP} New."
    page.goto(f"/notes?q={MARKUP}")
    expect(page.get_by_role("searchbox")).to_have_value(MARKUP)
    assert [url for url in asked if url.endswith(".png")] == []


def test_neither_unseen_characters_nor_a_secret_known_since_reach_a_page(store, client):
    git(store, "config", "user.name", "A\u202eB")
    commit(store, {"login.md": f"The word is {SECRET}.\n"})
    shown = client.get("/notes/login").text
    assert ("by AB" in shown, "\u202e" in shown) == (True, False)
    knowing = hardwon.Store.open(store.path, secrets=[SECRET], semantic=False)
    with showing(knowing) as site, outsider(site, follow_redirects=True) as other:
        for path in ("/", "/notes", "/notes/login"):
            text = other.get(path, params={"token": site[1].token}).text
            assert ("The word is" in text, SECRET in text) == (True, False)


def test_the_command_prints_its_address_opens_a_browser_and_loads_no_database(store, tmp_path):
    opener = tmp_path / "opener"
    opener.write_text('#!/bin/sh\necho "$1"\n')
    opener.chmod(0o755)
    command = [sys.executable, "-X", "importtime", "-m", "hardwon", "ui", "--store", store.path]
    env = os.environ | {"BROWSER": str(opener)}
    with (
        (tmp_path / "log").open("w") as log,
        subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=log, text=True) as ui,
    ):
        try:
            printed, opened = ui.stdout.readline().strip(), ui.stdout.readline().strip()
            for url, status in [(printed, 200), (printed, 200), (opened, 200), (opened, 401)]:
                assert httpx.get(url, follow_redirects=True, trust_env=False).status_code == status
            ui.send_signal(signal.SIGINT)
            assert ui.wait(30) == 0
        finally:
            ui.kill()
    assert printed.startswith("http://127.0.0.1:")
    loaded = set(re.findall(r"\| +(\w+)$", (tmp_path / "log").read_text(), re.MULTILINE))
    assert loaded & {"jinja2", "dbos", "sqlalchemy"} == {"jinja2"}


def test_the_command_refuses_inside_a_run_and_a_port_in_use(store, site):
    refused = cli("ui", "--no-browser", store=store, env={"HARDWON_RUN": "r"})
    assert (refused.exit_code, refused.stdout, "for people" in refused.stderr) == (1, "", True)
    taken = cli("ui", "--no-browser", "--port", site[0].rpartition(":")[2], store=store)
    assert (taken.exit_code, "Try another --port" in taken.stderr) == (2, True)


def test_what_another_port_receives_opens_nothing(store, site, browser):
    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(self.headers)
            self.send_response(200)
            self.end_headers()

    (url, access), received = site, []
    store.add(OLD, slug="limit")
    with ThreadingHTTPServer(("127.0.0.1", 0), Other) as other, browser.new_context() as context:
        threading.Thread(target=other.serve_forever, args=[0.01], daemon=True).start()
        page = context.new_page()
        page.goto(f"{url}/notes/limit?token={access.token}")
        key = page.url.partition("key=")[2]
        with page.expect_response(lambda reply: reply.request.method == "POST") as pinned:
            press(page, "Pin")
        said = pinned.value.header_value("set-cookie").partition(";")[0]
        expect(page.locator(".toast")).to_contain_text("Pinned limit")
        with page.expect_navigation():
            page.evaluate(f"location = 'http://127.0.0.1:{other.server_port}/'")
        assert page.evaluate("localStorage.length") == 0
        other.shutdown()
        cookie = received[0]["Cookie"]
        assert (key in str(received[0]), "limit" in said) == (False, False)
        with outsider(site, headers={"Cookie": cookie, "Origin": url}) as client:
            form = {"csrf": access.csrf, "text": "A note."}
            replies = [client.get("/notes"), client.post("/notes", data=form)]
            assert [(each.status_code, key in each.text) for each in replies] == [(401, False)] * 2
            assert client.get(f"/notes?key={key}").status_code == 200
        with outsider(site, headers={"Cookie": cookie.replace("=", "=program.", 1)}) as client:
            assert client.get("/notes").status_code == 401
        with outsider(site) as client:
            assert client.get(f"/notes?key={key}").status_code == 401
        # The person's own typed address still opens, and so does a colleague's link.
        for typed in ("/notes?q=payouts", "/notes?q=payouts&key=theirs"):
            page.goto(url + typed)
            expect(page.get_by_role("link", name=OLD)).to_be_visible()
        press(page, "Sign out")
        expect(page.get_by_label("Token")).to_be_visible()
        page.evaluate("history.back()")
        page.wait_for_url("**/notes?*")
        expect(page.get_by_label("Token")).to_be_visible()


def test_bookmarks_links_and_a_second_tab_work_with_any_key_and_lose_nothing(store, site, browser):
    url, access = site
    store.add(OLD, slug="limit")
    with browser.new_context(base_url=url) as context:
        first, second = context.new_page(), context.new_page()
        first.goto(f"/notes/limit?token={access.token}")
        bookmark = first.url
        press(first, "Edit")
        first.get_by_role("textbox").fill("Mine.")

        second.goto("data:text/html,")  # Another site has a link that was copied from here.
        second.set_content(f'<a href="{bookmark}#main">there</a>')
        second.get_by_role("link").click()
        expect(second.get_by_role("main")).to_contain_text(OLD)

        press(second, "Sign out")
        second.get_by_label("Token").fill(access.token)
        press(second, "Sign in")
        expect(second.get_by_role("heading", name="Overview")).to_be_visible()
        second.goto(bookmark)
        expect(second.get_by_role("main")).to_contain_text(OLD)
        assert second.url != bookmark
        second.evaluate("history.back()")
        expect(second.get_by_role("heading", name="Overview")).to_be_visible()

        press(first, "Save")
        expect(first.locator(".toast")).to_contain_text("Saved")
        assert store.note("limit").text == "Mine."
        press(second, "Sign out")
        expect(second.get_by_label("Token")).to_be_visible()
        press(first, "Pin")
        expect(first.get_by_role("alert")).to_contain_text("nothing was done")
