"""A decision can be taken back on the spot, and a rejected note found again."""

import pytest
from playwright.sync_api import expect

from tests.support.histories import note_file
from tests.support.pages import (
    NEW,
    OLD,
    barriers,
    hold_clash,
    hold_code,
    hold_unsure,
    key,
    press,
    says,
    showing,
    warns,
)
from tests.support.stores import assert_sound, commit, propose, teach, texts


def undo(page):
    press(page.locator(".toast"), "Undo")
    says(page, "Undone.")


@pytest.fixture
def in_project(store, visit, tmp_path):
    (tmp_path / "project/src").mkdir(parents=True)
    with showing(store, project=tmp_path / "project") as (url, access):
        yield visit(url, access.token)


def test_each_decision_in_review_is_undone_and_its_card_has_the_focus_again(store, page):
    store.add(OLD, slug="limit")
    hold_unsure(store, "a", "Alpha needs a key.")
    hold_unsure(store, "b", "Bravo needs a lock.")
    [clash], [workflow] = hold_clash(store).held, hold_code(store).held
    before = store.held()
    page.goto("/review")
    for id, button in [
        (clash.id, "Replace the old note"),
        (clash.id, "Accept, keep both"),
        (clash.id, "Reject"),
        (workflow.id, "Accept on trial"),
    ]:
        press(page.locator(f"#{id}"), button)
        expect(page.locator(f"#{id}")).to_have_count(0)
        undo(page)
        expect(page.locator(f"#{id}")).to_be_focused()
        assert (store.held(), texts(store), store.workflows()) == (before, [OLD], [])
    press(page, "Accept several")
    press(page, "Accept these 2")
    says(page, "Accepted 2")
    assert barriers(page) == []
    key(page, "u")
    says(page, "Undone.")
    assert store.held() == before
    press(page.locator(f"#{clash.id}"), "Replace the old note")
    says(page, "in place of limit")
    store.edit(clash.id, f"{NEW} Really.")
    press(page.locator(".toast"), "Undo")
    warns(page, "changed again since")
    assert texts(store) == [f"{NEW} Really."]
    assert_sound(store)


def test_turned_down_has_the_last_rejection_first_a_search_and_notes_sent_back(store, page):
    teach(store, "first", OLD)
    [sent_back] = teach(store, "second", "Totals are in cents.").accepted
    for name in ("Alpha", "Bravo"):
        hold_unsure(store, name, f"{name} needs a key.")
    store.undo("first", spread=True)
    page.goto("/review")
    for name in ("bravo", "totals", "alpha"):
        press(page.get_by_role("article", name=name), "Reject")
        says(page, f"Rejected {name}")
    page.get_by_role("link", name="Turned down").click()
    names = page.get_by_role("article").get_by_role("heading", level=2)
    expect(names).to_contain_text(["alpha", "totals", "bravo"])
    page.get_by_role("searchbox").fill("CENTS totals")
    page.keyboard.press("Enter")
    expect(names).to_have_text([sent_back.slug])
    assert barriers(page) == []
    press(page, "Accept anyway")
    expect(page.get_by_text("No note matches")).to_be_visible()
    assert texts(store) == ["Totals are in cents."]


def test_on_the_stale_list_a_key_never_lands_on_a_note_that_was_skipped(store, in_project):
    page = in_project
    for name in "abcd":
        store.add(f"The retry limit is set in src/{name}.py.", slug=name)
    page.goto("/review/stale")
    order = page.get_by_role("article").get_by_role("heading").all_inner_texts()
    skipped, second, third, last = (page.get_by_role("article", name=n, exact=True) for n in order)
    expect(skipped).to_be_focused()
    page.keyboard.press("j")
    for letter, said in (("a", "Kept"), ("r", "Retired")):
        key(page, letter)
        says(page, f"{said} {order[1]}.")
        expect(third).to_be_focused()
        undo(page)
        expect(second).to_be_focused()
    for card in (second, third, last):
        expect(card).to_be_focused()
        key(page, "r")
        expect(card).to_have_count(0)
    page.wait_for_load_state()
    key(page, "r")
    expect(skipped).not_to_be_focused()
    assert [note.slug for note in store.notes()] == order[:1]


@pytest.mark.parametrize("rejected", [False, True])
def test_in_review_a_key_never_lands_on_a_note_that_was_skipped(store, page, rejected):
    for name in ("Alpha", "Bravo", "Delta"):
        hold_unsure(store, name, f"{name} needs a key.")
    if rejected:
        store.reject(*(each.id for each in store.held()))
    page.goto("/review?show=rejected" if rejected else "/review")
    cards = page.get_by_role("article")
    expect(cards.first).to_be_focused()
    page.keyboard.press("j")
    for left in (2, 1):
        expect(cards.nth(1)).to_be_focused()
        key(page, "a")
        expect(cards).to_have_count(left)
    page.wait_for_load_state()
    key(page, "a")
    expect(cards).not_to_be_focused()
    assert len(store.held(rejected=rejected)) == 1


def test_undoing_a_run_is_undone(store, page):
    teach(store, "first", OLD)
    teach(store, "second", "Totals are in cents.")
    before = texts(store), store.held(), store.past_run("first")
    page.goto("/runs/first")
    for _ in range(2):
        press(page, "Undo")
        page.get_by_role("checkbox").check()
        press(page, "Undo this run")
        says(page, "1 retired, 1 suspended")
        undo(page)
        expect(page.locator(".badge", has_text="undone")).to_have_count(0)
        assert (texts(store), store.held(), store.past_run("first")) == before
    assert_sound(store)


def test_a_run_that_is_undone_before_it_is_curated_says_just_that(store, page):
    propose(store, "waiting", OLD, NEW, "Totals are in cents.")
    page.goto("/runs/waiting")
    press(page, "Undo")
    press(page, "Undo this run")
    says(page, "its proposal is dropped")
    main = page.get_by_role("main")
    expect(main).to_contain_text("undone before it was curated")
    expect(main.locator(".button", has_text="Undo")).to_have_count(0)
    for path in ("/runs/waiting", "/runs"):
        page.goto(path)
        expect(main.locator(".badge", has_text="undone")).to_be_visible()
        expect(main).not_to_contain_text("Refused")
    assert store.stats().decisions["refused"] == 0


def test_tidys_suggestions_are_read_accepted_dismissed_and_undone(store, in_project):
    page, short = in_project, "Restart the <b>widget</b> service after a flag changes."
    notes = {"short": short, "long": f"{short} It reads flags only once.", "a": OLD, "b": OLD}
    for slug, text in notes.items():
        commit(store, {f"{slug}.md": note_file(slug, "", text)})
    before = store.tidy()
    page.goto("/review")
    page.get_by_role("link", name="Tidy").click()
    cards = page.get_by_role("article")
    expect(cards).to_contain_text([each.why for each in before])
    expect(cards.filter(has_text=short).locator("ins")).to_have_text("It reads flags only once.")
    assert barriers(page) == []
    for button in ("Accept", "Dismiss"):
        press(cards.first, button)
        expect(cards).to_have_count(1)
        expect(cards).to_be_focused()
        undo(page)
        assert store.tidy() == before
    store.edit("short", "Now about something else.")
    press(cards.filter(has_text=short), "Accept")
    warns(page, "Nothing was done")
    press(cards, "Accept")
    says(page, "Made 1 change")
    assert texts(store).count(OLD) == 1
