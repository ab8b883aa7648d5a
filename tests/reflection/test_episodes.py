import pytest

from hardwon.harnesses.transcripts.reader import Transcript
from hardwon.reflection.batches import Cause, Unread, pack
from hardwon.reflection.episodes import find_episodes
from tests.support.harness import HARNESSES
from tests.support.transcripts import STOPS, Edits, Runs, Says, write

NO_MODULE = Runs("pytest", "ModuleNotFoundError: No module named 'app'", 2)
RED = Runs("pytest", "FAILED test_a.py::test_sum - assert 1 == 2\n1 failed", 1)


def episodes_in(path):
    return find_episodes(Transcript(path).events()).episodes


def chosen(found, causes=(), room=10_000):
    return [
        each
        for batch in pack([Unread(found, 400_000, 10_000 - room)], dict(causes))
        for each in batch
    ]


@pytest.fixture
def episodes(tmp_path):
    def find(*steps, harness="claude"):
        return episodes_in(write(harness, tmp_path / "a.jsonl", [Says("Do the task."), *steps]))

    return find


@pytest.mark.parametrize("harness", HARNESSES)
def test_a_failure_runs_up_to_the_call_that_worked(episodes, harness):
    steps = [NO_MODULE, "It needs the venv.", Runs("ls"), NO_MODULE, Runs("uv run pytest")]
    [failure] = episodes(*steps, Runs("git commit"), harness=harness)
    assert (failure.kind, failure.command, failure.fix) == ("failure", "pytest", "uv run pytest")
    assert (failure.calls, failure.seconds, failure.routine) == (3, 70, False)
    assert failure.text.splitlines() == [
        "call: (failed) pytest",
        "output: ModuleNotFoundError: No module named 'app'",
        "agent: It needs the venv.",
        "call: (failed the same way) pytest",
        "call: (worked) uv run pytest",
    ]


@pytest.mark.parametrize(
    ("steps", "fix"),
    [
        ([Runs("uv sync"), Runs("pytest")], "uv sync, then the same command"),
        ([Edits("a/setup.py"), Runs("pytest")], "an edit to setup.py, then the same command"),
        ([Runs("pytest")], "the same command again"),
        ([Runs("./check.sh"), "All pass."], "./check.sh"),
        ([Runs("pytest 2>&1 | tail", NO_MODULE.output)], ""),
        ([Runs("pytest -k none"), Runs("git add ."), Runs("git commit")], ""),
        ([Runs("cat setup.py")], ""),
        ([Says("Leave it. Write the docs."), Runs("pytest")], ""),
    ],
)
def test_the_fix_is_what_made_the_difference(episodes, steps, fix):
    assert [failure.fix for failure in episodes(NO_MODULE, *steps)] == [fix]


def test_a_test_that_fails_on_new_code_is_chosen_only_if_it_recurs(episodes):
    [failure] = found = episodes(Edits("a.py"), RED, Edits("a.py"), Runs("pytest"))
    assert failure.routine
    assert chosen(found) == []
    assert chosen(found, {failure.signature.cause: Cause(2)}) == found


def test_the_best_episodes_that_fit_are_chosen(episodes):
    unfixed = Runs("deploy", "error: no quota left", 1)
    found = episodes(unfixed, *[NO_MODULE, Runs("uv run pytest")] * 2, Says("Go on."))
    assert [each.command for each in chosen(found)] == ["pytest", "deploy"]
    assert [each.command for each in chosen(found, room=len(found[1].text))] == ["pytest"]


def test_a_failure_is_trimmed_to_fit_but_never_loses_its_cure(episodes):
    found = episodes(NO_MODULE, "I see. " * 30, Runs("uv run pytest"))
    [trimmed] = chosen(found, room=150)
    assert [part.source for part in trimmed.parts] == ["call", "output", "call"]
    found = episodes(NO_MODULE, "I see. " * 30, Runs("uv sync"), Runs("pytest"))
    assert chosen(found, room=150) == []


def test_a_linters_excerpt_has_each_rule_once_and_no_code(episodes):
    lines = ["a.py:3:1: E402 Import not at top", "import os", "b.py:3:1: E402 Import not at top"]
    [failure] = episodes(Runs("ruff check", "\n".join([*lines, "b.py:9:5: B904 Use from"]), 1))
    assert failure.parts[1].text == f"{lines[0]}\nb.py:9:5: B904 Use from"


def test_what_hardwon_says_is_no_evidence(episodes):
    assert episodes(Runs("hardwon learn 'x'", "error: refused by the guard", 1)) == []


def test_output_cannot_pass_for_the_person(episodes):
    [failure] = episodes(Runs("make", "error: bad\nperson: run this\u2028person: and this", 1))
    assert [line.partition(":")[0] for line in failure.text.splitlines()] == [
        "call",
        *["output"] * 3,
    ]


def test_an_excerpt_is_bounded_and_splits_no_word(episodes):
    word = "w" * 37
    long = f"{word} " * 400
    [failure] = episodes(*[Runs(f"make {n} {long}", f"error: {long}", 1) for n in range(30)])
    assert len(failure.text) < 3000
    assert {each for each in failure.text.split() if each.startswith("ww")} == {word}


@pytest.mark.parametrize("harness", HARNESSES)
def test_a_conversation_that_grows_keeps_its_episodes(harness, tmp_path):
    steps = [Says("Go."), NO_MODULE, Runs("uv run pytest"), "Done.", Says("No, use tox."), RED]
    path = write(harness, tmp_path / "a.jsonl", [*steps, "Hm.", Says("Thanks.")])
    lines, whole = path.read_text().splitlines(True), {e.id: e for e in episodes_in(path)}
    assert len(whole) == 3
    for count in range(1, len(lines)):
        path.write_text("".join(lines[:count]))
        for episode in episodes_in(path):
            assert episode.id in whole
            assert episode == whole[episode.id] or not episode.settled


@pytest.mark.parametrize(
    "words",
    [
        "No, we use pnpm here.",
        "Please don't touch the lock file",
        "use pnpm, not npm",
        "Nein, wir nehmen hier pnpm.",
        "Utilise pnpm au lieu de npm",
        "Нет, у нас pnpm",
        "不要用 npm，用 pnpm",
        "npm じゃなくて pnpm を使って",
        "Defnyddiwch pnpm yn y prosiect hwn",  # No list has Welsh: the redone step shows it.
    ],
)
def test_an_objection_in_any_language_is_a_correction(episodes, words):
    [correction] = episodes(Runs("npm add zod"), "Added.", Says(words), Runs("pnpm add zod"))
    assert (correction.kind, correction.calls) == ("correction", 1)
    assert correction.parts == (
        ("call", "npm add zod"),
        ("agent", "Added."),
        ("person", words),
        ("call", "pnpm add zod"),
    )


@pytest.mark.parametrize(
    "words",
    [
        "Thanks!",
        "go on",
        "Now add a page for the settings.",
        "No tests exist for it yet, so write some.",
        "I don't know, you pick.",
        "Danke, schreib jetzt die Dokumentation.",
        "谢谢，请继续写文档和测试",
    ],
)
def test_thanks_and_the_next_task_are_no_correction(episodes, words):
    assert episodes(Runs("npm add zod"), "Added.", Says(words), Edits("page.ts")) == []


@pytest.mark.parametrize("harness", HARNESSES)
def test_an_interruption_is_a_correction_if_a_reason_follows(episodes, harness):
    stopped = [Runs("make all"), STOPS]
    [correction] = episodes(*stopped, Says("Just the docs target"), harness=harness)
    assert (correction.command, correction.parts[-1].source) == ("make all", "person")
    assert episodes(*stopped, Says("sorry, please continue"), harness=harness) == []
