"""An index that is read only where it grew shows a run what a fresh reading would."""

import random

import pytest

from hardwon.git.refs import MAIN
from hardwon.guard.guard import Guard
from hardwon.store.writer import Move

KEY = "AKIA" + "Q7W3E9R2T6Y4U8P1"
RETIRED = b"---\nstatus: retired\n---\nGone.\n"
ODD = [
    *("", "# Title\n", "\n", "```\n", "<!--\n", "---\n", "See {next}.md for more.\n"),
    *("- [x]({next}.md) — Not there yet.\n", "- [x]({slug}.md) — Closed -->\n"),
    *(f"- [x]({{slug}}.md) — Use {KEY}.\n", "- [x]({slug}.md) — The password is:\n"),
    *("- [x]({slug}.md) — Hid\u200bden.\n", "- [x]({slug}.md) — No end.", "- [x]({slug}.md)\r\n"),
    *("- [x]({slug}.md) — One\rtwo.\n", "- [x]({slug}.md) — Like {next}.md\n"),
]


def commit(store, files):
    repo = store.repo
    with repo.writing() as writer:
        writer.land(Move(MAIN, repo.head(), repo.objects.write([repo.head()], files, "Edit\n")))


def listing(store):
    view = store.repo.view()
    paths = dict(view.db.execute("SELECT id, path FROM docs"))
    lines = [(text, [*map(paths.get, rows)]) for text, rows in view.listing.lines]
    return lines, view.listing.intact, view.listing.problems, view.index_data


@pytest.mark.parametrize("odd", ODD)
def test_it_equals_a_fresh_reading(store, odd):
    chance, index = random.Random(odd), ""
    for n in range(6):
        slug = f"note-{n}"
        index += f"- [{slug}]({slug}.md) — Note {n}.\n"
        if n in (1, 3):
            index += odd.format(slug=slug, next=f"note-{n + 1}")
        files = {"MEMORY.md": index.encode(), f"{slug}.md": b"Note %d.\n" % n}
        if n == 4:
            files[chance.choice([f"{slug}.md", "note-0.md"])] = RETIRED
        commit(store, files)
        grown = listing(store)
        store.repo.cache.delete()
        assert grown == listing(store)


def test_a_new_note_costs_only_its_own_line(store, monkeypatch):
    store.add("The first note.")
    guarded, check = [], Guard.check_files

    def watched(guard, role, files, *rest):
        guarded.extend(data for path, data in files.items() if path == "MEMORY.md")
        return check(guard, role, files, *rest)

    monkeypatch.setattr(Guard, "check_files", watched)
    store.add("The second note.", slug="second")
    assert guarded == ["- [second](second.md) — The second note.\n".encode()]
