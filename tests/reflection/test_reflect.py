"""`Store.reflect`: what is sent, when, and what a fault leaves behind."""

import json
import signal
import threading

import pytest

import hardwon
from hardwon.judges.harness_judge import UsageLimit
from hardwon.judges.questions import Answers
from hardwon.store.costs import read_costs
from hardwon.store.locate import data_folder, personal_store
from tests.support.judging import approving
from tests.support.reflecting import (
    ERROR,
    FAILS,
    FIXED,
    LESSON,
    Watching,
    Writer,
    cite,
    conversation,
    fixed,
)
from tests.support.stores import assert_sound, python, texts
from tests.support.transcripts import Edits, Runs, Says

LINT = [
    Says("Add it."),
    Runs("ruff check .", "app.py:3:1: E402 Module level import not at top of file", 1),
    Edits("/work/app/app.py"),
    Runs("ruff check ."),
]


@pytest.fixture
def talks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "talks").mkdir()
    return folder


@pytest.mark.parametrize("harness", ["claude", "codex", "pi"])
def test_a_fixed_failure_becomes_a_note_that_the_next_run_gets(store, talks, harness):
    conversation(talks, harness=harness)
    writer = Writer({"text": LESSON, "errors": ["schema cache is stale"]})
    judge = Watching()
    result = store.reflect([talks], judge=judge, writer=writer)
    [[episode]] = writer.batches
    assert episode.keys() == {"id", "kind", "text"}
    assert episode["kind"] == "failure"
    assert ERROR in episode["text"]
    assert dict(judge.asked)["from_content"]["episodes"] == episode["text"]
    assert (result.calls, [item.text for item in result.accepted]) == (2, [LESSON])
    [note] = store.notes()
    assert (note.untrusted, note.errors) == (True, ("schema cache is stale",))
    assert LESSON in store.start_run("next").section
    assert_sound(store)


def test_a_second_pass_sends_nothing_and_a_grown_conversation_only_what_is_new(store, talks):
    path, writer = conversation(talks, [*FIXED, *fixed("quill")]), Writer()
    whole = path.read_text().splitlines(keepends=True)
    path.write_text("".join(whole[:6]))
    store.reflect([talks], judge=approving, writer=writer)
    assert store.plan_reflection([talks]).conversations == 0
    assert store.reflect([talks], judge=approving, writer=writer).calls == 0
    path.write_text("".join(whole))
    store.reflect([talks], judge=approving, writer=writer)
    first, second = ([each["text"] for each in batch] for batch in writer.batches)
    assert [ERROR in text for text in first] == [True]
    assert ["quill" in text for text in second] == [True]


def test_a_failure_that_is_fixed_after_a_pass_is_sent_with_its_fix(store, talks):
    path, writer = conversation(talks), Writer()
    whole = path.read_text().splitlines(keepends=True)
    path.write_text("".join(whole[:3]))
    assert store.reflect([talks], judge=approving, writer=writer).calls == 0
    path.write_text("".join(whole))
    store.reflect([talks], judge=approving, writer=writer)
    assert "(worked) make build FRESH=1" in writer.text


def test_a_conversation_with_no_episode_costs_no_call_and_a_plan_writes_nothing(store, talks):
    conversation(talks, [Says("Build it."), Runs("make build"), "It builds."])
    assert store.plan_reflection([talks]).calls == 0
    assert not data_folder().exists()
    assert store.reflect([talks], judge=approving, writer=Writer(LESSON)).calls == 0


def test_a_copy_of_a_conversation_is_not_sent_again(store, talks):
    path, writer = conversation(talks, [*FIXED, Says("No, never do that again.")]), Writer()
    store.reflect([talks], judge=approving, writer=writer)
    name = json.loads(path.read_text().splitlines()[0])["sessionId"]
    (talks / "fork.jsonl").write_text(path.read_text().replace(name, "another"))
    assert store.reflect([talks], judge=approving, writer=writer).calls == 0


def test_a_small_mistake_is_sent_at_once_and_then_ever_more_seldom(store, talks):
    writer, sent_at = Writer(), []
    for number in range(1, 12):
        conversation(talks, LINT)
        if store.reflect([talks], judge=approving, writer=writer).calls:
            sent_at.append(number)
    assert sent_at == [1, 2, 4, 8]
    first, second = (batch[0]["text"] for batch in writer.batches[:2])
    assert first == f"call: (failed) {LINT[1].command}\noutput: {LINT[1].output}"
    assert second == f"seen: this error came up in 2 conversations\n{first}"


@pytest.mark.parametrize(
    "steps",
    [
        LINT,
        [Says("List them."), Runs("ls *.log", "zsh: no matches found: *.log", 1), Says("Go on.")],
    ],
)
def test_a_first_conversation_yields_the_note_and_no_later_one_is_sent(store, talks, steps):
    writer = Writer(LESSON)
    for calls in (2, 0, 0):
        conversation(talks, steps)
        assert store.reflect([talks], judge=approving, writer=writer).calls == calls
        assert texts(store) == [LESSON]


def test_a_mistake_in_44_conversations_takes_one_batch_and_is_done_once_it_has_a_note(store, talks):
    writer = Writer(LESSON)
    for _ in range(2):
        for _ in range(44 if not writer.batches else 100):
            conversation(talks)
        store.reflect([talks], judge=approving, writer=writer)
    assert [len(batch) for batch in writer.batches] == [3]
    assert "in 44 conversations" in writer.text
    assert read_costs(store.repo.private) == {store.notes()[0].id: 144}


def test_a_conversation_is_in_one_batch_and_a_twentieth_of_it_reaches_models(store, talks):
    words = [f"{a}{b}tool" for a in "bcdfghjk" for b in "aeiouy"]
    reading = [Runs("cat notes.txt", "plain words " * 1000)] * 10
    for start in range(3):
        steps = [step for word in words for step in fixed(f"{word}{'xyz'[start]}")]
        conversation(talks, reading + steps)
    plan, judge = store.plan_reflection([talks]), Watching()
    homes = [{each.conversation for each in batch.excerpts} for batch in plan.batches]
    assert sum(map(len, homes)) == len(set().union(*homes)) == 3
    store.reflect(plan, judge=judge, writer=(writer := Writer(LESSON)))
    shown = {state["episodes"] for _, state in judge.asked if "episodes" in state}
    assert 0.02 < (len(writer.text) + sum(map(len, shown))) / plan.characters <= 0.05


def test_a_preference_goes_to_the_personal_store_in_the_same_call(store, talks):
    class Counting:
        name, stable, calls = "py:counting", False, 0

        def answer(self, questions):
            self.calls += 1
            return Answers([approving(each.name, {}) for each in questions], calls=1)

    conversation(talks)
    taste = "Quote globs: the shell on this machine stops at one that matches nothing."
    writer, judge = Writer(LESSON, {"text": taste, "kind": "preference"}), Counting()
    result = store.reflect([talks], judge=judge, writer=writer)
    assert (texts(store), texts(hardwon.Store.personal())) == ([LESSON], [taste])
    assert (result.calls, judge.calls) == (2, 1)
    store.undo(result.runs["project"][0].run)
    assert texts(store) == texts(hardwon.Store.personal()) == []


def test_without_a_personal_store_a_preference_is_refused_aloud(store, talks):
    conversation(talks)
    writer = Writer({"text": "Keep answers short.", "kind": "preference"})
    result = store.reflect([talks], judge=approving, writer=writer, personal=False)
    assert [item.reason for item in result.refused] == ["not_personal"]
    assert not personal_store().exists()


def test_a_function_judge_needs_a_writer(store, talks):
    conversation(talks)
    with pytest.raises(hardwon.Invalid, match="Name a writer"):
        store.reflect([talks], judge=approving)


def test_with_no_judge_notes_are_held_with_their_episodes(store, talks):
    conversation(talks)
    assert store.reflect([talks], writer=Writer(LESSON)).calls == 1
    [held] = store.held()
    assert ERROR in store.drawn_from(held.id).episodes[0].text
    store.accept(held.id)
    store.reflect([talks], writer=Writer())
    assert store.drawn_from(held.id) is None


@pytest.mark.parametrize(
    "answer",
    [None, "no notes", [LESSON], [{"text": LESSON}], [cite([], paths="a")], [cite([])] * 99],
)
def test_a_malformed_answer_loses_nothing(store, talks, answer):
    conversation(talks)
    result = store.reflect([talks], judge=approving, writer=lambda episodes: answer)
    assert (result.left, "malformed" in str(result.failure)) == (1, True)
    store.reflect([talks], judge=approving, writer=Writer(LESSON))
    assert texts(store) == [LESSON]


def test_a_usage_limit_stops_the_pass_and_the_next_goes_on(store, talks):
    class Limited:
        name, calls = "claude", 0

        def complete(self, prompt):
            self.calls += 1
            raise UsageLimit("The limit is reached.")

    conversation(talks)
    conversation(talks, fixed("quill"), "codex")
    result = store.reflect([talks], judge=approving, writer=(limited := Limited()), anywhere=True)
    assert (limited.calls, result.left) == (1, 2)
    assert store.reflect([talks], judge=approving, writer=Writer()).calls == 2


def test_after_a_judge_fails_only_the_judge_is_asked_again(store, talks):
    conversation(talks)
    writer = Writer(LESSON)
    assert store.reflect([talks], judge=lambda question, state: 1 / 0, writer=writer).failure
    assert store.curate(approving).runs == []
    assert store.reflect([talks], judge=approving, writer=writer).calls == 1
    assert (len(writer.batches), texts(store)) == (1, [LESSON])


def test_a_cap_on_calls_leaves_whole_batches_for_later(store, talks):
    conversation(talks)
    conversation(talks, fixed("quill"), "codex")
    writer = Writer(LESSON)
    first = store.reflect([talks], judge=approving, writer=writer, max_calls=3)
    assert (first.calls, first.left, first.failure) == (2, 1, None)
    assert store.reflect([talks], judge=approving, writer=writer).left == 0
    assert [ERROR in batch[0]["text"] for batch in writer.batches].count(True) == 1
    assert len(writer.batches) == 2


KILLED = """
import os, signal, sys
import hardwon
from hardwon.curation import publish
from tests.support.judging import approving
from tests.support.reflecting import LESSON, Writer

def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)

path, talks, point = sys.argv[1:]
if point == "commit":
    real = publish.Publisher.publish
    publish.Publisher.publish = lambda *args, **options: (real(*args, **options), die())
writer = die if point == "writer" else Writer(LESSON)
judge = die if point == "judge" else approving
hardwon.Store.open(path).reflect([talks], judge=judge, writer=writer)
"""


@pytest.mark.parametrize(("point", "calls"), [("writer", 2), ("judge", 1), ("commit", 0)])
def test_a_kill_loses_nothing_and_repeats_nothing(store, talks, point, calls, request):
    conversation(talks)
    killed = python(KILLED, store.path, talks, point, cwd=request.config.rootpath)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    assert store.reflect([talks], judge=approving, writer=Writer(LESSON)).calls == calls
    assert (texts(store), store.runs().total) == ([LESSON], 1)
    assert store.plan_reflection([talks]).calls == 0
    assert_sound(store)


def test_two_passes_at_once_send_each_episode_once(store, talks):
    conversation(talks)
    writer, plans = Writer(LESSON), [store.plan_reflection([talks]) for _ in range(2)]
    options = {"judge": approving, "writer": writer}
    threads = [threading.Thread(target=store.reflect, args=[p], kwargs=options) for p in plans]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(writer.batches), texts(store)) == (1, [LESSON])


def test_a_model_gets_the_nearest_notes(store, talks):
    class Model:
        name = "claude"

        def complete(self, prompt):
            self.sent = json.loads(prompt.user)
            return {"notes": []}, 0, 0

    store.add("The schema cache is rebuilt by make.")
    store.add("Invoices are rounded half up.")
    conversation(talks, [Says("Build it."), FAILS, Runs("make build FRESH=1")])
    store.reflect([talks], judge=approving, writer=(model := Model()))
    assert model.sent["notes"] == ["The schema cache is rebuilt by make."]
