from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

import hardwon
from tests.support import needs
from tests.support.pages import showing
from tests.support.server import serving
from tests.support.stores import Judge

_shared = {}
_closing = ExitStack()
expect.set_options(timeout=30_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(nextitem):
    """Playwright keeps an event loop running in this thread, so it goes before other tests come."""
    try:
        return (yield)
    finally:
        if nextitem is None or nextitem.path.parent != Path(__file__).parent:
            _shared.clear()
            _closing.close()


@pytest.fixture
def browser():
    if not _shared:
        chromium = needs.program("chromium")
        playwright = _closing.enter_context(sync_playwright())
        _shared["browser"] = playwright.chromium.launch(
            executable_path=chromium,
            ignore_default_args=["--disable-back-forward-cache"],  # People's browsers have it on.
        )
        _closing.callback(_shared["browser"].close)
    return _shared["browser"]


@pytest.fixture
def visit(browser):
    """Open a signed-in tab. A script error, a breach of the policy or a call outside fails.

    Its `goto` adds the browser's key, as a link on one of the pages would.
    """
    faults, contexts = [], []

    def open_tab(url, token, **options):
        contexts.append(context := browser.new_context(base_url=url, **options))
        context.on("request", lambda call: call.url.startswith(url) or faults.append(call.url))
        context.on("weberror", lambda event: faults.append(event.error))
        context.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page = context.new_page()
        if token:
            as_browser = {"Accept": "text/html"}
            reply = context.request.get(f"/?token={token}", max_redirects=0, headers=as_browser)
            key, goto = reply.headers["location"].partition("?")[2], page.goto
            page.goto = lambda path: goto(f"{path}{'&' if '?' in path else '?'}{key}")
        return page

    yield open_tab
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    """DBOS does not start in a thread with a running event loop, and Playwright has one here."""
    server = serving(tmp_path_factory.mktemp("data"), judge=Judge({("general", "Perhaps"): 0.5}))
    with ThreadPoolExecutor(1) as apart, ExitStack() as stack:
        yield apart.submit(stack.enter_context, server).result()
        apart.submit(stack.close).result()


@pytest.fixture
def store(tmp_path):
    return hardwon.Store.init(tmp_path / "memory", semantic=False)


@pytest.fixture
def site(store):
    with showing(store) as site:
        yield site


@pytest.fixture
def page(site, visit):
    url, access = site
    return visit(url, access.token)


@pytest.fixture
def client(site):
    """What a signed-in browser sends, with no browser."""
    url, access = site
    with httpx.Client(base_url=url, headers={"Origin": url}, trust_env=False) as client:
        client.get("/", params={"token": access.token})
        client.csrf = access.csrf
        yield client
