"""What AgentRun's documents use, and what its readers must be able to take from us."""

import asyncio

import pytest

from hardwon import FormatError, Invalid, toolkit
from hardwon.workflows.document import WorkflowInvalid, load_workflow
from hardwon.workflows.drawing import draw
from tests.support.flows import failure, flow, gate, in_turn, node, put, run, shell, when
from tests.support.saved import Main

SPAM = {"properties": {"spam": {"type": "boolean", "description": "Is it spam?"}}}


def juror(to, **fields):
    return node("judge", to, state={"text": "Hello"}, out="Q", **fields)


def saying(probability):
    return in_turn({"answers": {"spam": {"type": "noul", "noul": probability}}})


@pytest.mark.parametrize(
    ("input", "value"), [({"a": {"b": [1]}}, [1]), ({"a": {}}, None), ({}, None)]
)
def test_an_optional_placeholder_is_its_value_or_null(input, value):
    assert run(flow(put("got", "{a.b?}"), path="got"), input).output == value


def test_an_optional_placeholder_cannot_fill_a_variable_that_a_shell_runs():
    document = flow(shell("out", "true", env={"BASH_ENV": "{a?}"}))
    assert failure(document, {"a": "x"}, allow_code=True).code == "not_runnable"


def test_each_juror_gets_the_judge_that_it_names():
    jury = [
        juror("a", provider="one", model="x"),
        juror("b", provider="two", model="y/z"),
        juror("c"),
    ]
    judges = {"one/x": saying(1), "two:y/z": saying(0)}
    output = run(flow(*jury, Q=SPAM), judges=judges, judge=(own := saying(0.9))).output
    assert [output[key]["spam"] for key in "abc"] == [True, False, True]
    assert [len(judge.calls) for judge in (*judges.values(), own)] == [1, 1, 1]


@pytest.mark.parametrize(
    "step",
    [juror("b", provider="one", model="y"), gate(when("ask", instructions="Odd?", model="y"))],
)
def test_a_judge_that_is_not_lent_is_refused_before_any_step(step):
    judge = saying(1)
    error = failure(flow(juror("a"), step, Q=SPAM), judge=judge, judges={"one/x": judge})
    assert (error.code, judge.calls) == ("not_runnable", [])
    assert "y', which this host has not lent" in str(error)


def test_a_judge_gets_no_longer_than_its_timeout():
    async def never(state, questions):
        await asyncio.Event().wait()

    assert failure(flow(juror("a", timeoutMs=10), Q=SPAM), judge=never).code == "judge_failed"


@pytest.mark.parametrize(
    ("quotes", "is_missing"),
    [
        (["THE  quick, brown fox!"], False),
        (["The quick brown fox", "jumps over a dog"], True),
        (["brown fox sleeps well"], True),  # It spans two strings.
        (["absent"], False),
        ([], False),
    ],
)
def test_quote_missing(quotes, is_missing):
    test = when("quote_missing", path="claims", field="quote", pages=["read", "more"])
    input = {
        "claims": [{"quote": quote, "note": "in no page at all"} for quote in quotes],
        "read": [{"text": "The quick brown fox"}, {"text": "sleeps well"}],
        "more": "Nothing.",
    }
    assert (run(flow(gate(test)), input).status == "escalated") == is_missing
    assert "a quote in claims" in draw(load_workflow(flow(gate(test))))


def test_code_that_throws_in_a_collecting_map_has_agentruns_code():
    body = node("code", "x", code="() => { throw new Error('no') }")
    each = node("map", "all", itemsPath="items", body=body, onItemFailure="collect", failedAs="bad")
    output = run(flow(each, path="bad"), {"items": [1]}, allow_code=True).output
    assert output[0]["code"] == "code_transform_failed"


@pytest.mark.parametrize(
    ("step", "name"), [(node("dispatch"), "dispatch node"), (juror("a", images=[]), "images")]
)
def test_what_is_not_supported_is_refused_by_name(step, name):
    with pytest.raises(WorkflowInvalid, match=f"does not support .*{name}"):
        load_workflow(flow(step, Q=SPAM))


def test_fields_with_no_effect_are_named():
    decide = node("decide", "d", instructions="Choose.", out="Any", samples=3)
    unused = load_workflow(flow(decide, juror("a", evidence={}), Q=SPAM)).unused_fields()
    assert [each.message for each in unused] == [
        "hardwon ignores samples.",
        "hardwon ignores evidence.",
    ]


@pytest.mark.parametrize("value", [[0] * 65, [[[[[[[[[0]]]]]]]]]])
def test_a_check_that_their_reader_refuses_is_not_admitted(value):
    checks = [{"pointer": "/sku", "op": "eq", "value": value}]
    assert Main().save(0, when=lambda _: checks).reason == "bad_checks"
    checks[0]["value"] = value[0] if len(value) == 1 else value[1:]
    assert Main().save(0, when=lambda _: checks).status == "admitted"


def test_no_learning_is_written_that_their_reader_skips():
    learning = toolkit.Learning("L-00000000000a", "fact", "x" * 4096, ("r",), "0" * 40)
    with pytest.raises(FormatError, match="4,096"):
        toolkit.render_learning(learning)


@pytest.mark.parametrize("arguments", [(" ", "Text."), ("run-1", "\n")])
def test_a_learnings_id_needs_a_run_and_a_text(arguments):
    with pytest.raises(Invalid):
        toolkit.learning_id(*arguments)


@pytest.mark.parametrize(
    ("field", "value"), [("effort", "high"), ("thinking", "low"), ("tier", "strong")]
)
def test_a_field_that_an_adapter_may_ignore_is_named(field, value):
    decide = node("decide", "d", instructions="Choose.", out="Any", **{field: value})
    [caveat] = load_workflow(flow(decide)).unused_fields()
    assert caveat.message.startswith(field)


def looping(times):
    until = when("empty", path="a")
    return {"node": "loop", "label": "l", "body": put("a", 1), "until": until, "maxIters": times}


def calling(**fields):
    return node("call", "c", via="tool", tool="t", out="Any", **{"deadline_s": 5} | fields)


def polling(**fields):
    poll = {"until": when("empty", path="b"), "interval_s": 1, "deadline_s": 5}
    return calling(poll=poll | fields)


@pytest.mark.parametrize(
    ("within", "beyond"),
    [
        (looping(20), looping(21)),
        (calling(deadline_s=3600), calling(deadline_s=3601)),
        (calling(retry={"attempts": 5}), calling(retry={"attempts": 6})),
        (calling(), calling(retry={"attempts": 2, "backoff_s": 61})),
        (calling(), calling(retry={"attempts": 2, "on": ["output_invalid"]})),
        (polling(interval_s=300), polling(interval_s=301)),
        (polling(deadline_s=7200), polling(deadline_s=7201)),
        (calling(), {"node": "chain", "label": "all", "steps": [calling()]}),
    ],
)
def test_an_agent_drafts_only_what_agentrun_can_read(tmp_path, within, beyond):
    tool = toolkit.WorkflowTool(tmp_path, toolkit.Ports(tools={"t": dict}))
    assert "error" not in tool.call({"action": "inspect", "workflow": flow(within)})
    refusal = tool.call({"action": "inspect", "workflow": flow(beyond)})["error"]
    [caveat] = load_workflow(flow(beyond)).unused_fields()
    assert caveat.message.startswith("AgentRun")
    assert caveat.message in refusal["message"]
