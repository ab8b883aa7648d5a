"""The pages show a project's other stores, and changes that wait in a pull request."""

import pytest
from playwright.sync_api import expect

import hardwon
from hardwon.curation.moves import settle_moves
from tests.support.forge import Forge
from tests.support.pages import OLD, barriers, press, says, showing
from tests.support.stores import texts

PROXY = "The proxy listens on port 3128."


def test_a_note_moves_to_a_shared_store_whose_main_is_protected(store, page, tmp_path, monkeypatch):
    forge = Forge(tmp_path, monkeypatch)
    company = hardwon.Store.init(tmp_path / "company", remote=forge.path, semantic=False)
    company.add(PROXY, slug="proxy")
    forge.protect()
    store.add_shared("company", forge.path)
    store.add(OLD, slug="limit")
    store.add("Our proxy listens on port 8080.", slug="proxy")
    hardwon.Store.personal(semantic=False).add("Answer briefly.", kind="preference")
    page.set_viewport_size({"width": 320, "height": 640})
    main, stores = page.get_by_role("main"), page.get_by_role("navigation", name="Stores")

    page.goto("/notes")
    expect(stores.get_by_role("link")).to_have_text(["project", "personal", "company"])
    stores.get_by_role("link", name="personal").click()
    expect(main).to_contain_text("Answer briefly.")
    stores.get_by_role("link", name="company").click()
    page.get_by_role("searchbox").fill("proxy")
    page.keyboard.press("Enter")
    page.wait_for_url("**q=proxy*")
    assert barriers(page) == []
    page.get_by_role("link", name=PROXY).click()
    expect(main).to_contain_text("company, which other projects share")
    expect(main).to_contain_text("This project's runs do not see this")

    page.goto("/notes/limit")
    move(page, "company")
    says(page, "Moved limit to the company store. It stays in the project store too")
    [request] = forge.requests()
    expect(main.locator(".callout.info")).to_contain_text("1 change waits for review")
    expect(main.get_by_role("link", name=request["url"])).to_have_attribute("href", request["url"])
    assert barriers(page) == []
    press(page, "Pin")
    says(page, "Pinned limit")
    press(page.locator(".toast"), "Undo")
    says(page, "Undone.")
    forge.merge()
    (shared := store.layer("company")).sync()
    page.reload()
    expect(main.locator(".callout.info")).to_have_count(0)
    assert (texts(shared), shared.note("limit").pinned) == (sorted([OLD, PROXY]), False)
    assert page.goto("/notes?store=nowhere").status == 404


def move(page, to):
    press(page, "Move")
    page.get_by_label("To the store").select_option(to)
    press(page, "Move this note")


@pytest.mark.parametrize("case", ["open", "protected", "has it already"])
def test_a_move_is_undone(store, page, tmp_path, monkeypatch, case):
    forge = Forge(tmp_path, monkeypatch)
    company = hardwon.Store.init(tmp_path / "company", remote=forge.path, semantic=False)
    company.add(own := OLD if case == "has it already" else PROXY)
    if case == "protected":
        forge.protect()
    store.add_shared("company", forge.path)
    store.add(OLD, slug="limit")
    page.goto("/notes/limit")
    move(page, "company")
    says(page, "company store")
    assert "store=" not in page.get_by_role("link", name="Mistakes").get_attribute("href")
    press(page.locator(".toast"), "Undo")
    says(page, "Undone.")
    assert "store=" not in page.url
    for branch in forge.branches():
        forge.merge(branch)
    (shared := store.layer("company")).sync()
    settle_moves([each._side() for each in store.layers()])
    assert (texts(store), texts(shared)) == ([OLD], [own])


def test_a_shared_store_does_not_override_itself(store, visit, remote):
    store.add_shared("company", remote)
    (company := store.layer("company")).add(PROXY, slug="proxy")
    with showing(company) as (url, access):
        (page := visit(url, access.token)).goto("/notes/proxy")
        expect(page.get_by_role("main")).to_contain_text(PROXY)
        expect(page.get_by_role("main")).not_to_contain_text("do not see this")
