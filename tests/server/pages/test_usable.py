"""Every page, for a screen reader, a keyboard and a phone, in light and dark."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

import hardwon.server.pages
from tests.support.pages import LESSONS, barriers, lived_in

LISTS = ["/", "/review", "/review/stale", "/review/tidy", "/notes", "/runs", "/workflows"]
PHONE = {"viewport": {"width": 320, "height": 640}, "has_touch": True, "color_scheme": "dark"}
TONES = ("good", "warn", "bad", "info")


def test_a_full_store_has_no_barriers(store, site, visit):
    assert lived_in(store).attention().stale
    [note] = [note for note in store.notes() if note.text == LESSONS[0]]
    single = ["/runs/first-close", "/workflows/monthly-total", f"/notes/{note.slug}"]
    for options, paths in (({}, ["/review", *single]), (PHONE, [*LISTS, *single])):
        page = visit(site[0], site[1].token, **options)
        for path in paths:
            assert page.goto(path).status == 200
            if options:
                page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
            assert barriers(page) == [], path
    effect = store.evidence(note.id).effect
    drawn = page.get_by_role("img", name="Effect on success").locator(".span")
    assert drawn.get_attribute("x2") == f"{50 + 50 * effect.high:.1f}%"
    uses = page.get_by_role("table", name="Uses of this note").get_by_role("cell")
    assert sum(map(int, uses.all_inner_texts())) == note.uses > 0
    page.goto("/")
    stats = store.stats()
    expect(page.locator(".figures")).to_contain_text(f"{stats.served} agent turns saved")
    expect(page.locator(".figures")).to_contain_text(
        f"{stats.outcomes['success'] / stats.runs:.0%} of all"
    )


def test_an_empty_store_has_no_barriers(page):
    for path in ("/", "/review", "/notes", "/nowhere", "/sign-in"):
        page.goto(path)
        assert barriers(page) == [], path


def test_the_first_tab_stop_skips_the_navigation(page):
    page.goto("/notes")
    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_label("New note")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("summary")).to_be_focused()
    expect(page.get_by_label("New note")).to_be_hidden()


def luminance(colour):
    shares = [byte / 255 for byte in bytes.fromhex(colour)]
    linear = [s / 12.92 if s <= 0.04045 else ((s + 0.055) / 1.055) ** 2.4 for s in shares]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_contrast(scheme):
    """axe-core cannot judge what is drawn in SVG, or the edges of fields."""
    css = (Path(hardwon.server.pages.__file__).parent / "static/pages.css").read_text()
    pairs = re.findall(r"--([\w-]+): light-dark\(#(\w{6}), #(\w{6})\)", css)
    light = {name: luminance(both[scheme == "dark"]) + 0.05 for name, *both in pairs}

    def least(pairs):
        return min(max(light[a] / light[b], light[b] / light[a]) for a, b in pairs)

    grounds = ("page", "surface", "sunk")
    text = [(ink, ground) for ink in ("ink", "muted", *TONES) for ground in grounds]
    text += [(ink, f"{tone}-wash") for tone in TONES for ink in (tone, "ink")]
    marks = [(mark, g) for mark in ("edge", *(f"{t}-plot" for t in TONES)) for g in grounds[:2]]
    of_text, of_marks = least([*text, ("on-good", "good")]), least(marks)
    print(f"{scheme}: text {of_text:.1f}, marks {of_marks:.1f}")
    assert (of_text >= 4.5, of_marks >= 3) == (True, True)
