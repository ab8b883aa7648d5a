"""What a person saves is what the next run gets, and no edit overwrites another unseen."""

import re
import sys

import click
import pytest

import hardwon
from hardwon.exchange.note_folder import FORMATS
from tests.support.stores import KEY, assert_sound, cli, commit, git, teach

OLD, NEW = "Never deploy on Fridays.", "Deploy on any weekday."
IMPORTED = f"---\nname: No Fridays\ndescription: Hold releases before the weekend\n---\n{OLD}\n"


def learned(store):
    return teach(store, "r", OLD).accepted[0].id


def added(store):
    return store.add(OLD, slug="release").id


def described(store):
    return store.add(OLD, name="No Fridays", description="Hold releases before the weekend").id


def listed(line):
    def make(store):
        commit(store, {"release.md": IMPORTED, "MEMORY.md": f"# Team\n{line}\n"})
        return "release"

    return make


def source_of(store, id):
    head, _, _ = store.read(store.note(id).path).rpartition(OLD)
    return f"{head}{NEW}\n"


def in_editor(store, id):
    script = f"import sys; s = open(sys.argv[1]).read().rpartition('{OLD}')[0]; "
    script += f"open(sys.argv[1], 'w').write(s + '{NEW}')"
    cli("edit", id, store=store, env={"VISUAL": f'{sys.executable} -c "{script}"'})


def with_git(store, id):
    commit(store, {store.note(id).path: source_of(store, id)})


def on_accepting(store, id):
    teach(store, "x", "Unrelated.")
    store._change(lambda draft: suspended(draft, store.note(id)))
    store.accept(store.note(id).id, text=NEW)


def suspended(draft, note):
    draft.subject = "Suspend"
    draft.suspend(note, "hurts")


def assert_new(store, run):
    section = store.start_run(run).section
    assert NEW in section
    assert not any(word in section.lower() for word in ("never", "friday", "weekend"))


@pytest.mark.parametrize(
    "make",
    [
        learned,
        added,
        described,
        listed("- [No Fridays](release.md) — wait out the weekend"),
        listed("| release.md | wait out the weekend | Fridays |"),
    ],
)
@pytest.mark.parametrize(
    "edit",
    [
        lambda store, id: store.edit(id, NEW),
        lambda store, id: store.edit(id, source=source_of(store, id)),
        in_editor,
        with_git,
        on_accepting,
    ],
)
def test_the_next_run_gets_what_was_saved(store, make, edit):
    id = make(store)
    store.start_run("before")
    edit(store, id)
    assert_new(store, "after")
    store.retire(id)
    store.restore(id)
    store.repo.cache.delete()
    assert_new(store, "rebuilt")
    assert store.start_run("given").given.count(store.note(id).id) == 1
    assert_sound(store)


@pytest.mark.parametrize(
    "make", [learned, added, described, listed("- [No Fridays](release.md) — wait out the weekend")]
)
def test_exports_and_copies_follow_an_edit_with_git(store, make, tmp_path):
    with_git(store, make(store))
    out = tmp_path / "out"
    for format in FORMATS:
        assert store.export(out / format, format=format).ok
    store.start_run("next", into=out / "copy")
    for folder in out.iterdir():
        text = "".join(file.read_text() for file in folder.rglob("*") if file.is_file())
        assert NEW in text
        assert not any(words in text for words in (OLD, "No Fridays", "weekend")), folder.name


def test_recall_and_reminders_do_not_bring_the_old_words_back_in_a_file_name(store):
    id = learned(store)
    store.edit(id, NEW, commands=["make deploy"])
    run = store.start_run("next")
    for shown in (run.recall("deploy"), run.read(id), run.remind("make deploy")):
        assert f"Note {id}:\n> {NEW}" in shown
        assert "friday" not in shown.lower()


def test_the_recall_tool_opens_a_note_by_the_id_that_stands_for_its_file_name(store):
    id = learned(store)
    store.edit(id, NEW)
    with hardwon.Session(store, "Release", judge=None) as session:
        assert NEW in session.call("recall", {"query": id}).text


def test_a_second_edit_with_git_leaves_the_first_summary_outdated(store):
    id = listed("- [Releases](release.md) — wait out the weekend")(store)
    commit(store, {"release.md": IMPORTED.replace(OLD, "Deploy early.")})
    commit(store, {"release.md": IMPORTED.replace(OLD, NEW)})
    assert_new(store, "r")
    assert store.note(id).description == NEW


@pytest.mark.parametrize(
    "make", [learned, added, described, listed("- [Release](release.md) — wait out the weekend")]
)
@pytest.mark.parametrize("describes", [False, True])
def test_a_new_worker_gets_the_new_words(store, tmp_path, make, describes):
    with_git(store, id := make(store))
    if describes:
        path = store.note(id).path
        source = re.sub("(?m)^description:.*", f"description: {NEW}", store.read(path))
        commit(store, {path: source})
    store.add("Tag first.")
    git(tmp_path, "clone", "-q", "--bare", store.path, "remote.git")
    assert_new(hardwon.Store.worker(tmp_path / "remote.git", tmp_path / "worker"), "w")


def test_a_line_that_two_notes_share_goes_when_it_has_removed_words(store):
    line = "- Never on Fridays: [one](release.md), [two](other.md)\n"
    commit(store, {"release.md": OLD, "other.md": "Tag first.", "MEMORY.md": line})
    store.edit("release", NEW)
    assert_new(store, "r")
    assert len(store.start_run("s").given) == 2


@pytest.mark.parametrize("by_git", [False, True])
def test_a_new_description_reaches_the_section_and_is_kept(store, by_git):
    note = store.note(added(store))
    source = store.read(note.path).replace(OLD, "When to ship", 1).replace(OLD, NEW)
    commit(store, {note.path: source}) if by_git else store.edit(note.id, source=source)
    assert "- [release](release.md) — When to ship\n" in store.start_run("r").section


def test_a_small_edit_of_a_long_note_keeps_its_summaries(store):
    body = " ".join(f"Step {n} comes next." for n in range(100))
    line = "- [Runbook](run.md) — read before a release\n"
    commit(store, {"run.md": f"---\ndescription: How to ship\n---\n{body}\n", "MEMORY.md": line})
    assert store.edit("run", body.replace("Step 7 ", "Stage 7 ")).description == "How to ship"
    assert line in store.start_run("r").section


def test_the_old_text_will_do_for_expect(store):
    store.add("One.", slug="note")
    store.edit("note", "Two.", expect="One.")
    for change in (store.edit, store.retire):
        with pytest.raises(hardwon.Blocked):
            change("note", "Three.", expect="One.")
    assert store.note("note").text == "Two."


@pytest.fixture
def at_terminal(monkeypatch):
    """Each visit to the editor is the next function, from the file's text to what is saved."""

    def use(*visits):
        waiting = list(visits)
        monkeypatch.setattr(click, "edit", lambda text, **_: waiting.pop(0)(text))
        monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda _: True)

    return use


def test_the_editor_gets_both_changes_after_a_conflict(store, at_terminal):
    store.add("Top.\n\nMiddle.\n\nBottom.", slug="note", description="Parts")

    def first(text):
        store.edit("note", "Top.\n\nMiddle.\n\nTheirs.")
        return text.replace("\nTop.", "\nMine.")

    at_terminal(first, lambda text: text)
    result = cli("edit", "note", store=store, input="y\n")
    assert "+ Theirs." in result.stderr
    assert store.note("note").text == "Mine.\n\nMiddle.\n\nTheirs."


def test_changes_to_one_line_must_be_settled_before_saving(store, at_terminal):
    commit(store, {"note.md": "Old.\n"})
    shown = []

    def first(text):
        commit(store, {"note.md": "Theirs.\n"})
        return "Mine.\n"

    at_terminal(first, lambda text: shown.append(text) or text, lambda text: "Both.\n")
    result = cli("edit", "note", store=store, input="y\ny\n")
    assert shown == ["<<<<<<< your edit\nMine.\n=======\nTheirs.\n>>>>>>> saved meanwhile\n"]
    assert ("marker" in result.stderr, store.note("note").text) == (True, "Both.")


def test_blame_shows_the_words_that_an_edit_replaced(store):
    commit(store, {"note.md": f"Use {KEY}."})
    commit(store, {"note.md": "First."})
    store.edit("note", "Second.")
    shown = cli("blame", "note", store=store).stdout
    assert ("- First." in shown, "+ Second." in shown, KEY in shown) == (True, True, False)
