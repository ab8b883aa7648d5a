"""The installed hooks, with the real harnesses and a scripted model."""

import json
import re
import sys

import pytest

from hardwon.api import Store
from hardwon.integrations.install.claude_memory import memory_folder
from tests.support.harness import HARNESSES
from tests.support.installed import Person, trust_codex_hooks
from tests.support.judging import is_judging, questions_in
from tests.support.scripted import Call, ScriptedModel, Shell, steps
from tests.support.stores import SECRET, commit, git

LESSONS = {
    "claude": "Run the migrations before the seed script, or it fails silently.",
    "codex": "The invoice export drops its last page unless a limit is given.",
    "pi": "Thumbnails are rebuilt only after the cache folder is emptied.",
}
HARDWON = f"{sys.executable} -m hardwon"


def learn(text, kind="lesson"):
    return Call("learn", {"type": kind, "text": text})


@pytest.fixture
def home(home, monkeypatch):
    """Paths go through a shell, JSON, TOML and JavaScript, so these are awkward in each."""
    monkeypatch.setenv("HOME", str(path := home / "Zoë's home 😀"))
    path.mkdir()
    (home / ".gitconfig").rename(path / ".gitconfig")
    return path


@pytest.fixture
def person(home, tmp_path):
    git(tmp_path, "init", "-q", project := tmp_path / "my café (2)")
    with ScriptedModel() as model:
        yield Person(home, project, model)


def test_a_note_learned_in_each_harness_reaches_the_other_two(person):
    (person.project / "AGENTS.md").write_text("Never deploy on a Friday.\n")
    (person.project / "src").mkdir()
    for name in HARNESSES:
        person.install(name)
    for name in HARNESSES:
        asked = person.talk(name, steps(learn(LESSONS[name]), "Done."), cwd=person.project / "src")
        assert "[noted 1]" in asked.results[0]
        [judging] = filter(is_judging, person.model.requests)
        assert "<learned>" not in judging.text
        assert any("Friday" in (question.rules or "") for question in questions_in(judging))
    for name in HARNESSES:
        asked = person.talk(name, steps(Call("recall", {"query": "invoice export"}), "Done."))
        assert all(text in asked.system for text in LESSONS.values())
        assert asked.text.count("# Learned") == 1
        assert LESSONS["codex"] in asked.results[0]
        assert asked.tool("workflow")
    store = Store.locate(cwd=person.project)
    assert [change.records[0].usage[0] for change in store.log(3)] == ["1", "1", "1"]
    assert list(person.project.rglob(".learning")) == []
    assert git(person.project, "status", "--porcelain") == "?? AGENTS.md"
    report = json.loads(person.hardwon("doctor", "--json"))
    assert {check["status"] for check in report["checks"]} == {"ok"}, report


@pytest.mark.parametrize("name", HARNESSES)
def test_a_large_store_and_the_agents_shell(person, name):
    person.env["DEPLOY_TOKEN"] = "set-later"
    person.install(name, "--judge", "none")
    person.env["ADDED_LATER_TOKEN"] = SECRET
    store = Store.locate(cwd=person.project)
    filler = "is kept in the ledger of its own region, " * 3
    notes = {f"n{n}.md": f"Account class {n} {filler}and nowhere else.\n" for n in range(300)}
    notes["zebra.md"] = "The zebra importer needs a sorted manifest.\n"
    index = "".join(f"- [{path}]({path}) — {text}" for path, text in list(notes.items())[:300])
    commit(store, notes | {"MEMORY.md": index})
    script = steps(
        Shell(f"{HARDWON} retire n1"),
        learn(f"Log in with {SECRET} first."),
        Shell(f"cd / && {HARDWON} add 'Sort the manifest by region first.'"),
        "Done.",
    )
    # Codex's sandbox keeps a shell out of the store, unless it is opened.
    opened = ["--add-dir", str(store.path / ".git")] if name == "codex" else []
    asked = person.talk(name, script, "Fix the zebra importer.", *opened)

    section = "".join(re.findall(r"(?s)<learned>.*?</learned>", asked.system))
    lines = [line for line in section.splitlines() if line.startswith("- [n")]
    assert set(lines) <= set(index.splitlines())
    assert len(lines) >= 120
    assert "Left out of this list" in section
    assert "The zebra importer needs a sorted manifest." in asked.text
    assert "This command is for people" in asked.results[0]
    assert "secret" in asked.results[1]
    assert [held.text for held in store.held()] == ["Sort the manifest by region first."]
    person.hardwon("retire", "n1")


@pytest.mark.parametrize("name", HARNESSES)
def test_another_project_is_left_alone(person, tmp_path, name):
    person.install(name)
    git(tmp_path, "init", "-q", "other")
    asked = person.talk(name, steps("Done."), cwd=tmp_path / "other")
    assert "<learned>" not in asked.text
    assert not asked.tool("learn")
    assert not list((tmp_path / "other/.git").glob("hardwon*"))


@pytest.mark.parametrize("name", HARNESSES)
def test_hardwon_run_gives_one_section_beside_an_install(person, name):
    person.install(name, "--user")
    person.model.script = steps(learn(LESSONS[name]), "Done.")
    person.hardwon("run", "--harness", name, "--judge", "none", "Set up the database.")
    assert person.model.requests[-1].text.count("# Learned") == 1
    assert len(Store.locate(cwd=person.project).held()) == 1
    assert not list(person.home.rglob("conversations/*"))


def test_claude_in_a_worktree_after_resume_and_compaction(person, tmp_path):
    git(person.project, "commit", "-q", "--allow-empty", "-m", "Start")
    git(person.project, "worktree", "add", "-q", tmp_path / "tree")
    person.install("claude")
    person.install("claude", "--user")
    tree = tmp_path / "tree"
    script = steps(learn(LESSONS["claude"]), learn("Answer in short lists.", "preference"), "Done.")
    asked = person.talk("claude", script, cwd=tree)
    assert asked.text.count("# Learned") == 1
    assert [note.text for note in Store.personal().notes()] == ["Answer in short lists."]
    person.hardwon("uninstall", "claude", "--user", "--yes", "--no-export")

    stream = ("--continue", "--output-format", "stream-json", "--verbose")
    asked = person.talk("claude", steps("Done."), "Go on.", *stream, cwd=tree)
    assert "Answer in short lists." in asked.system
    assert "hardwon: Learned 2 notes" in person.done.stdout
    person.talk("claude", steps("A summary."), "/compact", *stream, cwd=tree)
    assert "SessionStart:compact" in person.done.stdout
    assert LESSONS["claude"] in person.done.stdout


def test_the_folder_that_claude_keeps_its_memory_in_is_the_one_imported(person):
    folder = memory_folder(person.project)
    folder.mkdir(parents=True)
    (folder / "MEMORY.md").write_text("- Thumbnails live in the cache folder.\n")
    assert "Thumbnails live" in person.talk("claude", steps("Done.")).text
    person.install("claude")
    assert person.talk("claude", steps("Done.")).text.count("Thumbnails live") == 1


def test_codex_started_elsewhere_finds_its_project(person, home):
    person.install("codex", "--judge", "none")
    script = steps(learn(LESSONS["codex"]), "Done.")
    person.talk("codex", script, "Go.", "--cd", str(person.project), cwd=home)
    assert Store.locate(cwd=person.project).held_count() == 1


def test_doctor_sees_that_codex_does_not_trust_the_hooks(person):
    person.hardwon("install", "codex", "--yes")
    assert "type /hooks" in person.hardwon("doctor", status=1)
    asked = person.talk("codex", steps(learn(LESSONS["codex"]), "Done."))
    assert "hardwon doctor" in asked.results[0]
    trust_codex_hooks(person.home, person.project, person.env)
    assert "codex: on in" in person.hardwon("doctor")


def test_pis_guard_hears_of_results_after_a_start_that_came_too_late(person):
    person.install("pi", "--judge", "none")
    Store.locate(cwd=person.project).add(LESSONS["pi"])
    path, wait = person.home / ".pi/agent/extensions/hardwon.js", "CALL_MILLISECONDS : undefined"
    impatient = 'CALL_MILLISECONDS : event.hook_event_name === "SessionStart" ? 1 : undefined'
    path.write_text(path.read_text().replace(wait, impatient))
    password = "-".join(["Plum", "4821", "xQ7", "fig", "93Kd"])
    (person.project / "access.txt").write_text(f"password: {password}\n")
    notes = (f"The mirror takes {password} today.", LESSONS["claude"])
    asked = person.talk("pi", steps(Shell("cat access.txt"), *map(learn, notes), "Done."))
    assert "# Learned" not in asked.system
    assert ["[noted" in result for result in asked.results[1:]] == [False, True]
