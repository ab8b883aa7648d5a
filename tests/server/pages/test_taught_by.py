from playwright.sync_api import expect

from tests.support.pages import hold_unsure
from tests.support.stores import teach


def test_a_notes_page_names_its_teacher_as_text(store, page, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Teacher &amp; co")
    monkeypatch.setenv("GIT_AUTHOR_EMAIL", "script")
    [note] = teach(store, "r1", "The tests need Redis.").accepted
    page.goto(f"/notes/{note.id}")
    expect(page.get_by_role("main")).to_contain_text("Teacher &amp; co <script>")
    hold_unsure(store)
    page.goto("/review")
    expect(page.get_by_role("article")).to_contain_text("Taught by Teacher &amp; co <script>")
