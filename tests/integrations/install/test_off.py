"""`hardwon off`, `on` and HARDWON_OFF, with the real harnesses and a scripted model."""

import json
import shutil
import sys

import pytest

from hardwon.api import Store
from hardwon.harnesses.transcripts.search import transcripts_at
from hardwon.store import off_switch
from hardwon.store.locate import data_folder
from tests.support.harness import COMMAND_HOOKS, HARNESSES, SHELL_ARGS
from tests.support.installed import Person
from tests.support.judging import is_judging
from tests.support.scripted import Answer, Call, ScriptedModel, Shell, steps
from tests.support.stores import git, texts

NOTE = "Run the migrations before the seed script."
LEARN = Call("learn", {"type": "lesson", "text": "Thumbnails need an empty cache folder."})
FAILS = steps(Shell("frobnicate --all"), "Done.")
HARDWON = f"{sys.executable} -m hardwon"


@pytest.fixture
def person(home, tmp_path):
    git(tmp_path, "init", "-q", project := tmp_path / "shop")
    with ScriptedModel() as model:
        person = Person(home, project, model)
        person.hardwon("init")
        person.hardwon("add", NOTE)
        yield person


def transcripts(person):
    folders = [person.home / name for name in (".claude", ".codex", ".pi")]
    return {each.path: each for each in transcripts_at(folders).transcripts}


def continuing(name, transcript, fork):
    list(transcript.events())
    id = transcript.conversation
    return {
        "claude": ["--resume", id, *(["--fork-session"] if fork else [])],
        "codex": ["fork" if fork else "resume", id, "-"],
        "pi": ["--fork" if fork else "--session", str(transcript.path)],
    }[name]


def repeats(person, *paths):
    """In how many conversations `mistakes` finds the failing command."""
    rows = json.loads(person.hardwon("mistakes", "--json", *paths))
    return sum(row["conversations"] for row in rows)


@pytest.mark.parametrize("name", HARNESSES)
@pytest.mark.parametrize("how", ["command", "variable"])
def test_a_conversation_held_while_off_stays_out_with_its_resumes_and_forks(person, name, how):
    person.install(name, "--user")
    if how == "command":
        person.hardwon("off")
    else:
        person.env["HARDWON_OFF"] = "1"
    assert NOTE not in person.talk(name, FAILS).text
    assert "hardwon is off" in person.hardwon("doctor")
    person.hardwon("mistakes", status=1)
    assert not (data_folder() / "conversations").exists()
    person.env.pop("HARDWON_OFF", None)
    person.hardwon("on")

    [original] = transcripts(person).values()
    # A resumed Claude Code keeps the list of tools that it began with.
    again = steps("Done.") if name == "claude" else steps("", LEARN, "Done.")
    asked = person.talk(name, again, "Go on.", *continuing(name, original, fork=False))
    assert NOTE in asked.text
    assert name == "claude" or "nothing is kept from it" in asked.results[-1]
    person.talk(name, steps("Done."), "Go on.", *continuing(name, original, fork=True))
    [fork] = transcripts(person).keys() - {original.path}
    original.path.unlink()
    assert not any(asked.schema for asked in person.model.requests)
    for _ in range(2):
        person.talk(name, lambda asked: Answer({"notes": []}) if asked.schema else FAILS(asked))
        assert "in 3 conversations" not in "".join(each.text for each in person.model.requests)
    assert repeats(person) == 2
    assert "was off" in person.call(*HARDWON.split(), "mistakes", fork).stderr
    assert texts(Store.locate(cwd=person.project)) == [NOTE]


@pytest.mark.parametrize("name", [*HARNESSES, *COMMAND_HOOKS])
def test_off_takes_effect_in_an_open_conversation(person, name):
    person.install(name)
    script = steps(Call("recall", {"query": "migrations"}), LEARN, Shell(f"{HARDWON} on"), "Done.")

    def switching_off(asked):
        if not asked.results:
            person.hardwon("off")
        return script(asked)

    allowed = ["hardwon"] if name == "copilot" else []  # Its hook is what allows the tools.
    recalled, learned, switched = person.talk(name, switching_off, "Go.", *allowed).results
    assert "switched hardwon off" in recalled
    assert "switched hardwon off" in learned
    assert "own terminal" in switched
    assert not any(map(is_judging, person.model.requests))
    assert off_switch.is_off(person.project)


def test_with_no_hooks_a_fork_of_codex_is_known_although_its_times_are_new(person):
    person.hardwon("off")
    person.talk("codex", FAILS)
    person.hardwon("on")
    [original] = transcripts(person).values()
    person.talk("codex", steps("Done."), "Go on.", *continuing("codex", original, fork=True))
    [fork] = transcripts(person).keys() - {original.path}
    assert "was off" in person.call(*HARDWON.split(), "mistakes", fork).stderr


@pytest.mark.parametrize("name", [*HARNESSES, *COMMAND_HOOKS])
def test_a_run_with_the_variable_does_its_task_without_memory(person, name):
    person.model.script = FAILS
    run = ["run", "--harness", name, "Set up.", "--", *SHELL_ARGS[name]]
    person.env["HARDWON_OFF"] = "1"
    assert person.hardwon(*run) == "Done.\n"
    assert not any(NOTE in asked.text or asked.tool("learn") for asked in person.model.requests)
    del person.env["HARDWON_OFF"]
    assert not any(asked.schema for asked in person.model.requests)
    for _ in range(2):
        person.talk(name, lambda asked: Answer({"notes": []}) if asked.schema else FAILS(asked))
        assert "in 3 conversations" not in "".join(each.text for each in person.model.requests)
    assert repeats(person) == 2


def test_a_run_that_is_switched_off_midway_keeps_nothing(person):
    def script(asked):
        if len(asked.results) == 1:
            person.hardwon("off")
        return steps(LEARN, Call("recall", {"query": "migrations"}), "Done.")(asked)

    person.model.script = script
    person.hardwon("run", "--harness", "pi", "Set up.")
    assert "switched hardwon off" in person.model.requests[-1].results[1]
    store = Store.locate(cwd=person.project)
    assert (texts(store), list(store.pending())) == ([NOTE], [])


def test_off_covers_worktrees_sub_folders_nested_repositories_and_a_move(person, tmp_path):
    project = person.project
    git(project, "commit", "--allow-empty", "-qm", "Start")
    git(project, "init", "-q", "vendor/lib")
    git(tmp_path, "init", "-q", "shop-two")
    person.hardwon("off")
    git(project, "worktree", "add", "-q", tmp_path / "later")
    for folder in (project / "vendor", project / "vendor/lib", tmp_path / "later"):
        assert off_switch.is_off(folder)
    assert not off_switch.is_off(tmp_path / "shop-two")
    nested = person.call(*HARDWON.split(), "on", cwd=project / "vendor/lib")
    assert (nested.returncode, f"off in {project}." in nested.stderr) == (1, True)
    person.hardwon("seed", "--run", "r1", status=1)

    person.project = shutil.move(project, tmp_path / "moved")
    assert off_switch.is_off(person.project)
    person.hardwon("on")
    assert not off_switch.is_off(person.project)


def test_a_damaged_record_leaves_memory_off(person):
    person.install("pi")
    person.hardwon("off")
    (data_folder() / "off/projects.json").write_text("{")
    assert NOTE not in person.talk("pi", steps("Done.")).text
    assert "is damaged" in person.hardwon("doctor", status=1)
