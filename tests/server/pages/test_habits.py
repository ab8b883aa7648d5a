"""Back, a second Save and a double press lose nobody's words and decide nothing unseen."""

import time

import pytest
from playwright.sync_api import expect

from tests.support import needs
from tests.support.pages import OLD, barriers, hold_unsure, last_commit, press, says, warns
from tests.support.stores import git, texts

DOUBTS = ["Alpha needs a key.", "Bravo needs a lock.", "Delta needs a door."]


@pytest.fixture
def held(store):
    for n, text in enumerate(DOUBTS):
        hold_unsure(store, f"r{n}", text)


@pytest.fixture(params=["back/forward cache", "no cache"])
def tab(request, browser, site):
    """A browser of its own, signed in as a person's is, in which addresses are typed."""
    kept = ["--disable-back-forward-cache"] if request.param != "no cache" else []
    chromium = needs.program("chromium")
    with browser.browser_type.launch(executable_path=chromium, ignore_default_args=kept) as own:
        page = own.new_page(base_url=site[0])
        page.goto(f"/?token={site[1].token}")
        yield page


def go_back(page):
    page.evaluate("history.back()")
    expect(page.locator(".toast")).to_have_count(0)
    page.wait_for_load_state()


def test_after_back_an_editor_holds_its_own_note(store, held, tab):
    tab.goto("/review")
    press(alpha := tab.get_by_role("article").first, "Edit")
    alpha.get_by_role("textbox").fill("Alpha needs a red key.")
    press(alpha, "Save and accept")
    says(tab, "Accepted")
    go_back(tab)
    press(bravo := tab.get_by_role("article", name="bravo"), "Edit")
    expect(bravo.get_by_role("textbox")).to_have_value(DOUBTS[1])
    press(bravo, "Save and accept")
    says(tab, "Accepted bravo")
    assert texts(store) == ["Alpha needs a red key.", DOUBTS[1]]


def test_after_back_an_old_draft_does_not_overwrite_a_later_edit(store, tab):
    store.add(OLD, slug="limit")
    tab.goto("/notes/limit?from=list")
    press(tab, "Edit")
    tab.get_by_role("textbox").fill("Mine.")
    press(tab, "Save")
    says(tab, "Saved")
    store.edit("limit", "Theirs.")
    go_back(tab)
    if not tab.get_by_role("textbox").count():
        press(tab, "Edit")
    press(tab, "Save")
    expect(tab.locator(".answered")).to_be_visible()
    assert texts(store) == ["Theirs."]


def test_a_second_save_takes_a_choice_and_history_keeps_the_other_words(store, page):
    store.add(OLD, slug="limit")
    page.goto("/notes/limit")
    press(page, "Edit")
    page.get_by_role("textbox").fill("Mine.")
    store.edit("limit", "Theirs.")
    press(page, "Save")
    warns(page, "changed meanwhile")
    assert barriers(page) == []
    with page.expect_navigation():  # The server refuses too, whatever the browser lets through.
        page.get_by_role("textbox").evaluate("(area) => area.form.submit()")
    assert texts(store) == ["Theirs."]
    page.get_by_label("Replace it with my wording").check()
    store.edit("limit", "Theirs again.")
    press(page, "Save")
    expect(page.locator(".pane .text")).to_have_text("Theirs again.")
    page.get_by_label("Replace it with my wording").check()
    press(page, "Save")
    says(page, "Saved")
    assert texts(store) == ["Mine."]
    expect(page.locator(".timeline ins")).to_have_text(["Mine.", "Theirs again.", "Theirs."])
    assert barriers(page) == []


def test_a_key_pressed_twice_decides_one_card(store, held, page):
    page.goto("/review")
    expect(page.get_by_role("article").first).to_be_focused()
    page.keyboard.press("r")
    says(page, "Rejected alpha")
    expect(page.get_by_role("article").first).to_be_focused()
    # Stamped 400 ms after the first press, however long the page took to come.
    second = page.evaluate("performance.timeOrigin + 400") / 1000
    keys = page.context.new_cdp_session(page)
    keys.send("Input.dispatchKeyEvent", {"type": "keyDown", "key": "r", "timestamp": second})
    page.keyboard.press("j")
    keys.send(
        "Input.dispatchKeyEvent", {"type": "keyDown", "key": "a", "timestamp": time.time() + 1}
    )
    says(page, "Accepted delta")
    assert [entry.text for entry in store.held()] == [DOUBTS[1]]


@pytest.mark.parametrize("script", [True, False])
def test_a_double_click_decides_one_card(store, held, site, visit, script):
    page = visit(site[0], site[1].token, java_script_enabled=script)
    stopped = page.context.new_cdp_session(page)  # so that the second click is always soon enough
    stopped.send("Animation.enable")
    stopped.send("Animation.setPlaybackRate", {"playbackRate": 0})
    page.goto("/review")
    page.get_by_role("button", name="Reject").first.click()
    says(page, "Rejected alpha")
    box = page.get_by_role("button", name="Reject").first.bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    page.get_by_role("link", name="Turned down").click()
    expect(page.get_by_role("heading", level=2)).to_contain_text(["alpha"])
    assert store.held_count() == 2


def test_several_are_accepted_in_one_commit_but_none_unseen(store, held, page):
    page.goto("/review")
    press(page, "Accept several")
    assert barriers(page) == []
    store.reject(store.held()[1].id)
    hold_unsure(store, "late", "Hotel came late.")
    before = git(store, "rev-parse", "main").strip()
    press(page, "Accept these 3")
    says(page, "Accepted 2 notes. Skipped 1")
    assert texts(store) == [DOUBTS[0], DOUBTS[2]]
    assert git(store, "rev-parse", "main~").strip() == before, last_commit(store)
