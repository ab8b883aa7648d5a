import pytest
from playwright.sync_api import expect

from tests.support.pages import (
    NEW,
    OLD,
    UNSURE,
    hold_clash,
    hold_code,
    hold_unsure,
    key,
    last_commit,
    press,
    prove_workflow,
    says,
    showing,
    warns,
)
from tests.support.stores import KEY, all_objects, assert_sound, commit, git, texts


@pytest.fixture
def clash(store, page):
    """A note in use and a held one that contradicts it, with the review page open."""
    old = store.add(OLD, slug="rate-limit")
    [held] = hold_clash(store).held
    page.goto("/review")
    return old, held


def test_a_clash_is_shown_side_by_side_and_replaces_the_old_note(store, page, clash):
    old, held = clash
    card = page.get_by_role("article")
    for words in ("it contradicts another note", "HTTP 429", "reconcile-april"):
        expect(card).to_contain_text(words)
    expect(card.get_by_role("listitem").filter(has_text="Contradicts")).to_contain_text("91% yes")
    assert card.locator("ins").all_inner_texts() == ["25", "three seconds"]
    assert card.locator("del").all_inner_texts() == ["60", "one second"]
    press(card, "Replace the old note")
    says(page, f"Accepted {held.slug}, in place of rate-limit.")
    assert last_commit(store).startswith(f"review: accept {held.id}")
    assert f"Superseded: {old.id} by {held.id}" in last_commit(store)
    assert texts(store) == [NEW]
    expect(page.get_by_text("Nothing waits for review")).to_be_visible()
    assert_sound(store)


def test_accepting_keeps_both(store, page, clash):
    press(page, "Accept, keep both")
    says(page, "Accepted")
    assert f"Accepted: {clash[1].id}" in last_commit(store)
    assert texts(store) == sorted([OLD, NEW])


def test_a_rejected_note_can_still_be_accepted(store, page, clash):
    press(page, "Reject")
    says(page, "Rejected")
    assert f"Rejected: {clash[1].id} rejected" in last_commit(store)
    assert texts(store) == [OLD]
    page.get_by_role("link", name="Turned down").click()
    press(page, "Replace the old note")
    says(page, "Accepted")
    assert (texts(store), store.held(rejected=True)) == ([NEW], [])


def test_a_whole_queue_by_keyboard(store, page):
    store.add(OLD)
    for n, text in enumerate(["Alpha needs a key.", "Beta needs a lock.", "Gamma needs a door."]):
        hold_unsure(store, f"r{n}", text)
    hold_clash(store, "r3")
    alpha, beta, gamma, new = (page.locator(f"#{entry.id}") for entry in store.held())
    page.goto("/review")
    expect(alpha).to_be_focused()
    for letter in "jjk":
        page.keyboard.press(letter)
    page.keyboard.down("r")
    says(page, "Rejected beta")
    expect(gamma).to_be_focused()
    page.keyboard.down("r")  # Still held down, which must not reject the next one.
    page.keyboard.up("r")
    page.keyboard.press("e")
    expect(gamma.get_by_role("textbox")).to_be_focused()
    page.keyboard.press("Control+a")
    page.keyboard.type("Gamma needs a red door.\nOr a gate.")
    page.keyboard.press("Control+Enter")
    says(page, "Accepted gamma")
    expect(new).to_be_focused()
    key(page, "o")
    says(page, "in place of")
    key(page, "j")
    expect(alpha).to_be_focused()
    key(page, "a")
    says(page, "Accepted alpha")
    assert texts(store) == ["Alpha needs a key.", "Gamma needs a red door.\nOr a gate.", NEW]
    subjects = git(store, "log", "-4", "--format=%s").splitlines()
    assert [subject.split()[1] for subject in subjects] == ["accept"] * 3 + ["reject"]
    expect(beta).to_have_count(0)


def test_a_key_decides_nothing_that_is_out_of_view(store, page):
    for n in range(5):
        hold_unsure(store, f"r{n}", f"Doubt number {n} stays.")
    page.goto("/review")
    first = page.get_by_role("article").first
    expect(first).to_be_focused()
    page.get_by_role("article").last.scroll_into_view_if_needed()
    page.keyboard.press("a")
    expect(first).to_be_in_viewport()
    page.keyboard.press("r")
    says(page, "Rejected")
    assert (texts(store), store.held_count()) == ([], 4)


def test_an_edit_survives_a_change_to_the_clashing_note(store, page, clash):
    press(page, "Edit")
    expect(page.get_by_role("button", name="Accept, keep both")).to_be_hidden()
    page.get_by_role("textbox").fill("My own words.")
    store.edit("rate-limit", "The payouts API now has no limit.")
    before = last_commit(store)
    press(page, "Save and replace the old note")
    warns(page, "changed meanwhile, so nothing was done")
    assert last_commit(store) == before
    expect(page.get_by_role("article")).to_contain_text("now has no limit")
    expect(page.get_by_role("textbox")).to_have_value("My own words.")
    page.get_by_role("checkbox").check()
    press(page, "Save and replace the old note")
    says(page, "Accepted")
    assert texts(store) == ["My own words."]


@pytest.mark.parametrize(
    ("decision", "words"), [("accept", "decided on meanwhile"), ("reject", "turned down meanwhile")]
)
def test_an_edit_survives_another_persons_decision(store, page, clash, decision, words):
    press(page, "Edit")
    page.get_by_role("textbox").fill("My own words.")
    getattr(store, decision)(clash[1].id)
    before = last_commit(store)
    press(page, "Save and accept")
    warns(page, words)
    expect(page.get_by_role("textbox")).to_have_value("My own words.")
    assert last_commit(store) == before


def test_deciding_on_one_note_asks_before_it_drops_an_edit_of_another(store, page, clash):
    hold_unsure(store)
    page.reload()
    first, second = page.get_by_role("article").all()
    press(first, "Edit")
    first.get_by_role("textbox").fill("Half a thought")
    with page.expect_event("dialog") as asked:
        page.once("dialog", lambda dialog: dialog.dismiss())
        second.get_by_role("button", name="Reject").click(no_wait_after=True)
    assert (asked.value.type, store.held_count()) == ("beforeunload", 2)


def test_a_refused_edit_comes_back_without_the_secret(store, page, clash):
    press(page, "Edit")
    page.get_by_role("textbox").fill(f"Sign in with {KEY} before you call.")
    press(page, "Save and accept")
    expect(page.get_by_role("alert")).to_be_focused()
    assert page.get_by_role("textbox").input_value().endswith("before you call.")
    assert KEY not in page.content()
    assert KEY.encode() not in all_objects(store)
    assert store.held_count() == 1


def test_a_held_workflow_shows_all_its_code_and_goes_on_trial(store, page):
    prove_workflow(store)
    hold_code(store)
    page.goto("/review")
    expect(page.locator("pre")).to_have_text("(s) => s.feed.rows.reduce((a, b) => a + b, 0)")
    expect(page.get_by_role("img", name="The steps of")).to_contain_text("code sum")
    assert '"label": "sum"' in "".join(page.locator("ins").all_text_contents())
    press(page, "Edit")
    page.get_by_role("textbox").fill('{"v": 2,')
    press(page, "Save and accept")
    warns(page, "JSON")
    page.get_by_text("Cancel").click()
    press(page, "Accept on trial")
    says(page, "Accepted monthly-total")
    assert "Workflow: monthly-total admitted" in last_commit(store)
    [standing] = store.workflows()
    assert (standing.status, standing.workflow.executable) == ("trial", True)


def test_stale_notes_are_kept_or_retired(store, visit, tmp_path):
    (tmp_path / "project/src").mkdir(parents=True)
    for name in ("first", "second"):
        store.add(f"The retry limit is set in src/{name}.py.", slug=name)
    with showing(store, project=tmp_path / "project") as (url, access):
        page = visit(url, access.token)
        page.goto("/")
        page.get_by_role("link", name="Keep or retire").click()
        press(page.get_by_role("article", name="first"), "Keep")
        says(page, "Kept first.")
        assert last_commit(store).startswith(f"review: keep {store.note('first').id}")
        press(page, "Retire")
        says(page, "Retired second.")
        assert last_commit(store).startswith(f"retire {store.note('second').id}: stale")
        expect(page.get_by_text("No note looks stale")).to_be_visible()


def test_it_works_with_no_script(store, site, visit):
    hold_unsure(store)
    page = visit(site[0], site[1].token, java_script_enabled=False)
    page.goto("/review")
    press(page, "Edit")
    press(page, "Save and accept")
    says(page, "Accepted")
    assert texts(store) == [UNSURE]


def test_an_uncommitted_edit_in_the_way_is_named_and_kept(store, page, clash):
    commit(store, {"AGENTS.md": "Be exact.\n"})
    (store.path / "rate-limit.md").write_text("Unfinished.")
    press(page, "Replace the old note")
    warns(page, "rate-limit.md")
    assert ((store.path / "rate-limit.md").read_text(), store.held_count()) == ("Unfinished.", 1)
