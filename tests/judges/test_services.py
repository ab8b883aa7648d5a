"""Jev and Ollama, each through its real client against a loopback stand-in."""

import json
import re

import pytest

from hardwon.errors import JudgeFailed
from hardwon.judges.questions import Question
from hardwon.judges.resolve import resolve_judge
from tests.support.judging import reply_to
from tests.support.services import jev, json_service

ONE = [Question("general", "zebra")]


@pytest.fixture
def service(monkeypatch):
    with json_service() as server:
        monkeypatch.setenv("TYPESAFE_BASE_URL", server.url)
        monkeypatch.setenv("TYPESAFE_API_KEY", "dummy-key")
        monkeypatch.setenv("OLLAMA_BASE_URL", f"{server.url}/v1")
        yield server


def all_noul(body, value=0.9):
    return jev({name: {"type": "noul", "noul": value} for name in body["questions"]})


def test_jev_answers_the_largest_run_in_one_request(service, run_of):
    def script(body):
        def noul(question):
            about = [body["state"][key] for key in re.findall(r"`(\w+)`", question["instructions"])]
            return {"type": "noul", "noul": float(any("old 3 5" in text for text in about))}

        return jev({name: noul(question) for name, question in body["questions"].items()})

    service.script, questions = script, run_of(8)
    answers = resolve_judge("jev").answer(questions)
    [(path, key, body)] = service.requests
    assert (path, key, body["model"]) == ("/v1/systemone", "Bearer dummy-key", "jev-latest")
    assert answers.probabilities == ["old 3 5" in (each.existing or "") for each in questions]
    assert (answers.calls, answers.input_tokens, answers.output_tokens) == (1, 70, 7)
    assert json.dumps(body).count("zebra") == 8 + 64


def test_jev_is_asked_in_halves_past_its_token_limit(service, run_of):
    full = 400, {"detail": {"error_type": "max_tokens_exceeded"}}
    service.script = lambda body: full if len(body["questions"]) > 18 else all_noul(body)
    assert resolve_judge("jev").answer(run_of(1))[:2] == ([0.9] * 35, 3)
    service.script = lambda body: full
    with pytest.raises(JudgeFailed, match="that long"):
        resolve_judge("jev").answer(run_of(1))


@pytest.mark.parametrize(
    "script",
    [
        lambda body: jev({}),
        lambda body: (200, ["zebra"]),
        *(lambda body, v=value: all_noul(body, v) for value in (1.7, float("nan"), "zebra", None)),
    ],
)
def test_jev_out_of_shape_fails(service, script):
    service.script = script
    with pytest.raises(JudgeFailed, match="malformed answer"):
        resolve_judge("jev").answer(ONE)


@pytest.mark.parametrize(
    ("status", "headers", "requests"),
    [(401, [], 1), (500, [], 1), (429, [], 1), (429, [("retry-after-ms", "1")], 3)],
)
def test_jev_is_asked_again_only_when_nothing_was_billed(service, status, headers, requests):
    service.script = lambda body: (status, {"detail": "zebra dummy-key"}, *headers)
    with pytest.raises(JudgeFailed, match=f"HTTP {status}") as caught:
        resolve_judge("jev").answer(ONE)
    assert len(service.requests) == requests
    assert not re.search("zebra|dummy-key", str(caught.value))


def test_jev_is_tried_again_when_it_cannot_be_reached(service, caplog):
    service.shutdown()
    service.server_close()
    with caplog.at_level("INFO"), pytest.raises(JudgeFailed, match="could not be reached"):
        resolve_judge("jev").answer(ONE)
    assert "retry 2" in caplog.text


def test_a_stalled_jev_times_out(service):
    service.script = lambda body: service.closing.wait() and all_noul(body)
    with pytest.raises(JudgeFailed, match="timed out"):
        resolve_judge("jev", timeout=0.3).answer(ONE)


def test_jev_takes_free_form_questions_as_they_are(service, typed):
    sure = {"confidence": 0.8, "probabilities": {"0": 0.2, "1": 0.8}}
    answers = {
        "is it odd?": {"type": "noul", "noul": 0.3},
        "size": {"type": "choice", "choice": "l", **sure, "probabilities": {"l": 0.8}},
        "risk": {"type": "score", "score": 0.8, "legend": {"0": "low"}, **sure},
    }
    service.script = lambda body: jev(answers)
    assert resolve_judge("jev").decide({"a": 1}, typed)["answers"] == answers
    assert service.requests[0][2] == {"model": "jev-latest", "state": {"a": 1}, "questions": typed}
    good = dict(answers)
    for wrong in (
        {"size": good["size"] | {"choice": "xl"}},
        {"risk": good["risk"] | {"score": 2.5}},
        {"is it odd?": good["size"]},
    ):
        answers = good | wrong
        with pytest.raises(JudgeFailed, match="malformed answer"):
            resolve_judge("jev").decide({"a": 1}, typed)


def ollama(body, finish="stop"):
    """Answers even when it read only part of the prompt, as the real one can."""
    tokens = sum(len(message["content"]) for message in body["messages"]) // 4
    text = json.dumps(reply_to(body["messages"][-1]["content"]))
    message = {"role": "assistant", "content": text if finish == "stop" else text[:-3]}
    read = tokens if tokens < 4096 else 2050
    return 200, {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": read, "completion_tokens": 1, "total_tokens": read + 1},
    }


@pytest.mark.parametrize("spec", ["ollama:smollm2", "openai-chat:smollm2"])
def test_a_local_model_is_made_to_keep_to_the_form(spec, service, monkeypatch):
    service.script = ollama
    monkeypatch.setenv("OPENAI_BASE_URL", f"{service.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    assert resolve_judge(spec).answer(ONE).probabilities == [0.99]
    assert not any("cache" in key for key in service.requests[0][2])
    schema = service.requests[0][2]["response_format"]["json_schema"]["schema"]
    assert schema["required"] == ["lesson1"]


def test_answers_to_a_prompt_that_ollama_cut_are_thrown_away(service):
    service.script = ollama
    long = [Question("general", letter * 9000) for letter in "ab"]
    assert resolve_judge("ollama:smollm2").answer(long)[:2] == ([0.99, 0.99], 3)


def test_a_reply_that_was_cut_off_says_so(service):
    service.script = lambda body: ollama(body, "length")
    with pytest.raises(JudgeFailed, match="cut off"):
        resolve_judge("ollama:smollm2").answer(ONE)
