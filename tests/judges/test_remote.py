"""Model and harness judges, with their real clients against a scripted model."""

import asyncio
import json
import os
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic_ai.models.anthropic import AnthropicModel

from hardwon.errors import JudgeFailed
from hardwon.integrations.hooks.backlog import LimitedJudge
from hardwon.judges.questions import Question
from hardwon.judges.resolve import resolve_judge
from tests.support.harness import HARNESSES, KEY, harness_env
from tests.support.judging import as_read, judged_by, questions_in, reply_to, same_start
from tests.support.scripted import Answer, Fail, ScriptedModel
from tests.support.stores import cli, propose

MODELS = ("anthropic:claude-haiku-4-5", "openai:gpt-6-luna")
ONE = [Question("general", "zebra")]


def opinion(name, state):
    return zlib.crc32(json.dumps([name, state]).encode()) % 101 / 100


def opinions(questions):
    return [opinion(question.name, question.state()) for question in questions]


@pytest.fixture
def model():
    with ScriptedModel(judged_by(opinion)) as model:
        yield model


@pytest.fixture
def judge(model, home, monkeypatch):
    def resolve(spec, **options):
        env = {"OPENAI_BASE_URL": f"{model.url}/v1", "OPENAI_API_KEY": KEY}
        env |= {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": KEY}
        if spec.partition(":")[0] in HARNESSES:
            env = harness_env(home, model)
            for name in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
                monkeypatch.delenv(name)
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        return resolve_judge(spec, **options)

    return resolve


@pytest.mark.parametrize("spec", [*MODELS, *HARNESSES])
def test_one_call_answers_the_largest_run(spec, judge, model, run_of):
    questions = run_of(8)
    answers = judge(spec).answer(questions)
    [request] = model.requests
    assert answers.probabilities == opinions(questions)
    assert (answers.calls, answers.input_tokens, answers.output_tokens) == (1, 100, 10)
    assert set(questions_in(request)) == set(questions)
    assert "zebra" not in request.system
    assert set(request.tools) <= {"answer", "StructuredOutput"}


@pytest.mark.parametrize("spec", MODELS)
def test_one_short_note_with_eight_neighbours_takes_under_4_kb(spec, judge, model, run_of):
    answers = judge(spec).answer(run_of(1))
    assert 3000 < answers.sent_bytes < len(as_read(model.requests[0])) < 4096


@pytest.mark.parametrize("spec", [*MODELS, *HARNESSES])
def test_successive_requests_start_the_same_through_the_rules(spec, judge, model, run_of):
    rules = "Run every test before a commit. " * 4000 + "The last rule."
    runs = [Question("narrows_rules", "Warm the cache.", "fact")], run_of(2)
    for run in runs:
        judge(spec).answer([question._replace(rules=rules) for question in run])
    first, second = model.requests
    assert rules in same_start(as_read(first), as_read(second))
    if "messages" in first.body:
        # Anthropic looks for a prefix only at the end of a marked block.
        assert first.body["tools"] == second.body["tools"]
        blocks = [
            [b for b in each.body["system"] if rules in b["text"]] for each in (first, second)
        ]
        assert blocks[0] == blocks[1]
        assert "cache_control" in blocks[0][0]
    elif spec in MODELS:
        assert first.body["prompt_cache_key"] == second.body["prompt_cache_key"]
        assert "prompt_cache_breakpoint" in first.body["input"][0]["content"][0]
    if spec in MODELS:  # To cache the notes would cost extra, and gain nothing.
        assert "cache_" not in json.dumps(first.body.get("messages") or first.body["input"][1:])


def test_a_model_object_may_switch_the_cache_off(judge, model):
    judge(MODELS[0])
    resolve_judge(AnthropicModel("claude-haiku-4-5", settings={"cache": False})).answer(ONE)
    assert "cache_control" not in json.dumps(model.requests[0].body)


@pytest.mark.parametrize("spec", [MODELS[1], "claude"])
def test_a_model_that_skips_an_answer_gets_a_schema_that_names_each(spec, judge, model, run_of):
    answer, found, questions = model.script, judge(spec), run_of(1)
    skipping = Answer({"answers": ["lesson1: general yes 99"]})
    model.script = lambda asked: (
        skipping if "answers" in asked.schema["required"] else answer(asked)
    )
    answers = found.answer(questions)
    assert (answers.probabilities, answers.calls) == (opinions(questions), 2)
    assert answers.input_tokens == 200
    assert found.answer(questions).calls == 1


@pytest.mark.parametrize("spec", [*MODELS, *HARNESSES])
def test_free_form_questions_get_jevs_shapes(spec, judge, model, typed):
    size, risk = {"option": "l", "confidence": 75}, {"option": "2", "confidence": 50}
    model.script = lambda asked: Answer({"q1": "no 90", "q2": size, "q3": risk})
    decided = judge(spec).decide({"a": "zebra"}, typed)
    assert '"state":{"a":"zebra"}' in model.requests[0].prompt
    assert decided["usage"] == {"input_tokens": 100, "output_tokens": 10}
    assert decided["answers"] == {
        "is it odd?": {"type": "noul", "noul": 0.1},
        "size": {
            "type": "choice",
            "choice": "l",
            "confidence": 0.75,
            "probabilities": {"l": 0.75, "s": 0.25},
        },
        "risk": {
            "type": "score",
            "score": 2,
            "confidence": 0.5,
            "legend": {"0": "low", "1": "some", "2": "high"},
            "probabilities": {"0": 0.25, "1": 0.25, "2": 0.5},
        },
    }


@pytest.mark.parametrize("spec", [*MODELS, *HARNESSES])
def test_a_skipped_answer_fails_the_call(spec, judge, model):
    model.script = lambda asked: "I am done." if asked.results else Answer({"lesson1": {}})
    with pytest.raises(JudgeFailed, match="malformed answer"):
        judge(spec).answer(ONE)


@pytest.mark.parametrize("spec", [*MODELS, *HARNESSES])
def test_an_error_repeats_neither_text_nor_key(spec, judge, model):
    model.script = lambda asked: Fail(400, f"Cannot do zebra with {KEY}")
    with pytest.raises(JudgeFailed) as caught:
        judge(spec).answer(ONE)
    assert "zebra" not in str(caught.value)
    assert KEY not in str(caught.value)
    assert caught.value.__suppress_context__


@pytest.mark.parametrize("spec", [*MODELS, *HARNESSES])
def test_a_stalled_model_times_out(spec, judge, model):
    model.script = lambda asked: model.closing.wait() and "Late."
    with pytest.raises(JudgeFailed, match="timed out after 1 s"):
        judge(spec, timeout=1).answer(ONE)


@pytest.mark.parametrize("spec", [*MODELS, "pi"])
def test_a_bad_key_is_named_as_the_cause(spec, judge, model):
    model.script = lambda asked: Fail(401, "invalid x-api-key")
    with pytest.raises(JudgeFailed, match=r"API key|log in"):
        judge(spec).answer(ONE)


@pytest.mark.parametrize(
    ("spec", "sent"), [("claude", "haiku"), ("codex", "luna"), ("pi:other", "other")]
)
def test_a_harness_uses_its_cheap_model_or_the_one_named(spec, sent, judge, model):
    judge(spec).answer(ONE)
    assert sent in model.requests[0].body["model"]


@pytest.mark.parametrize(("spec", "cheap"), [("claude", "haiku"), ("codex", "luna")])
def test_a_provider_without_the_cheap_model_still_judges(spec, cheap, judge, model, caplog):
    answer, absent = model.script, Fail(404, "The model does not exist")
    model.script = lambda asked: absent if cheap in asked.body["model"] else answer(asked)
    found = judge(spec)
    assert found.answer(ONE).probabilities == opinions(ONE)
    assert (found.name, found.stable) == (spec, False)
    assert "own model judges" in caplog.text


def test_a_model_that_the_user_named_is_never_swapped(judge, model):
    model.script = lambda asked: Fail(404, "The model does not exist")
    with pytest.raises(JudgeFailed, match="no such model"):
        judge("pi:other").answer(ONE)


def test_a_missing_harness_says_how_to_install_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(JudgeFailed, match="Install it with"):
        resolve_judge("codex").answer(ONE)


def test_no_question_makes_no_call(judge, model):
    assert judge(MODELS[0]).answer([]) == ([], 0, 0, 0, 0)
    assert model.requests == []


def test_more_than_a_run_can_ask_is_split(judge, run_of):
    questions = run_of(1, neighbours=120)
    assert judge(MODELS[1]).answer(questions)[:2] == (opinions(questions), 2)


@pytest.mark.parametrize("spec", [MODELS[0], "claude", "pi"])
def test_a_request_beyond_the_models_context_is_halved(spec, judge, model, run_of):
    answer, full = model.script, Fail(400, "prompt is too long: 210000 tokens > 200000 maximum")
    model.script = lambda asked: full if len(questions_in(asked)) > 18 else answer(asked)
    assert judge(spec).answer(run_of(1))[:2] == (opinions(run_of(1)), 3)


def test_a_text_too_long_to_send_is_refused_unsent(judge, model):
    with pytest.raises(JudgeFailed, match="that long"):
        judge(MODELS[0]).answer([Question("general", "x" * 500_000)])
    assert model.requests == []


@pytest.mark.parametrize("spec", MODELS)
def test_json_in_a_code_fence_is_read(spec, judge, model):
    model.script = lambda asked: f"```json\n{json.dumps(reply_to(asked.prompt))}\n```\n"
    assert judge(spec).answer(ONE).probabilities == [0.99]


@pytest.mark.parametrize(
    "reply",
    ["Yes!", '{"lesson1": {"general": "no 99", "general": "yes 99"}}', "[" * 100_000],
    ids=["talk", "two answers", "nesting"],
)
def test_a_reply_that_is_not_one_answer_fails(reply, judge, model):
    model.script = lambda asked: reply
    with pytest.raises(JudgeFailed, match="malformed answer"):
        judge(MODELS[1]).answer(ONE)


def test_a_model_object_serves_many_threads_and_a_running_loop(judge):
    judge(MODELS[0])
    found = resolve_judge(AnthropicModel("claude-haiku-4-5"))

    async def inside_a_loop():
        return found.answer(ONE)

    with ThreadPoolExecutor(4) as pool:
        answers = [*pool.map(found.answer, [ONE] * 6), asyncio.run(inside_a_loop())]
    assert [each.probabilities for each in answers] == [opinions(ONE)] * 7
    assert (found.name, found.stable) == (MODELS[0], False)


@pytest.mark.parametrize("spec", [MODELS[0], *HARNESSES])
def test_a_models_doubt_about_generality_only_lowers_a_notes_rank(spec, judge, model, store, home):
    model.script = judged_by(lambda name, state: 0.6 if name == "general" else 0.01)
    store.add("Pin the version.")
    propose(store, "by-hand", "Warm the cache.")
    judge(spec)
    assert "at a low rank" in cli("curate", "--judge", spec, store=store).stdout
    propose(store, "by-a-hook", "Read the log.")
    [run] = store.curate(LimitedJudge(judge(spec), home, 5, "account")).runs
    assert [item.reason for item in run.accepted] == ["unsure_general"]
    assert "other_subject" in {question.name for question in questions_in(model.requests[-1])}
