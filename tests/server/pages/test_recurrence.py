"""The pages count a note's mistake before and after it."""

import re

from playwright.sync_api import expect

from tests.support.pages import barriers
from tests.support.transcripts import Runs, write

PIP = [Runs("pip install x", "error: externally-managed-environment", 1), Runs("uv pip install x")]


def test_the_overview_and_the_note_have_the_counts(store, page, home, tmp_path):
    (project := tmp_path / "app").mkdir()
    for number in range(2):
        write("codex", home / ".codex" / "sessions" / f"rollout-{number}.jsonl", PIP, project)
    note = store.add("Install with uv.", errors="externally-managed")
    store.working_in(project).mistakes()
    for path in ("/", f"/notes/{note.path}"):
        page.goto(path)
        expect(page.get_by_role("main")).to_contain_text("2 of 2 conversations before the note")
        expect(page.get_by_role("main")).to_contain_text("this machine's conversations only")
        assert barriers(page) == []


def test_mistakes_are_listed_as_the_command_has_them_with_their_trend(store, page, home, tmp_path):
    (project := tmp_path / "app").mkdir()
    make = [Runs("make <b>", "error: connection to localhost:5432 refused", 2), Runs("make db")]
    folder = home / ".codex" / "sessions"
    for number in range(3):
        write("codex", folder / f"rollout-{number}.jsonl", PIP + make * (number > 0), project)
    note = store.add("Install with uv.", errors="externally-managed")
    write("codex", later := folder / "rollout-later.jsonl", [Runs("ls")], project)
    later.write_text(re.sub(r'("timestamp": ?")\d{4}', r"\g<1>2999", later.read_text()))
    found = store.working_in(project).mistakes().mistakes
    page.goto("/")
    page.get_by_role("link", name="Mistakes", exact=True).click()
    cards = page.get_by_role("article")
    expect(cards.get_by_role("heading")).to_have_text([each.error for each in found])
    expect(cards.filter(has_text="make <b>")).to_contain_text("None yet")
    covered = cards.filter(has_text="uv pip install x")
    expect(covered).to_contain_text("3 of 3 conversations before the note, 0 of 1 since")
    expect(covered.locator(".badge")).to_have_text("less than half as common")
    assert barriers(page) == []
    covered.get_by_role("link", name=note.slug).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(note.name)
