import asyncio
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import openai
import pytest
from pydantic_ai import Agent, ModelRetry
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

import hardwon
from hardwon.integrations.pydantic_ai import Learning
from tests.support.judging import judged_by
from tests.support.needs import ROOT
from tests.support.scripted import Call, Fail, ScriptedModel, steps
from tests.support.stores import KEY, Judge, git, texts

LESSON = "Reflog entries expire after ninety days."
LEARN = Call("learn", {"type": "fact", "text": LESSON})


def lenient(question, state):
    return float(question == "general")


def agent_and_judge(*replies):
    return judged_by(lenient, steps(*replies))


def run_agent(model, prompt, learning, tools=(), history=None):
    async def run():
        provider = AnthropicProvider(base_url=model.url, api_key="dummy")
        async with provider.client:
            wire = AnthropicModel("claude-haiku-4-5", provider=provider)
            agent = Agent(wire, instructions="Be brief.", tools=tools, capabilities=[learning])
            agent.instructions(lambda: "Never refund.")
            return await agent.run(prompt, message_history=history)

    return asyncio.run(run())


def test_a_pydantic_ai_agent_learns_and_its_next_run_knows(tmp_path):
    learning = Learning(tmp_path / "memory")
    leak = Call("learn", {"type": "fact", "text": KEY})
    with ScriptedModel(agent_and_judge(leak, leak, leak, LEARN, "Done.")) as model:
        first = run_agent(model, "Recover my commit.", learning)
        assert "secret_shape" in model.requests[1].results[0]
        assert all(rule in model.requests[-1].text for rule in ("Be brief.", "Never refund."))
        assert "<learned>" not in model.requests[-1].prompt
        model.script = steps("Known.")
        run_agent(model, "Again.", learning)
    assert (first.output, LESSON in model.requests[-1].system) == ("Done.", True)
    [note] = hardwon.Store.open(tmp_path / "memory").notes()
    assert (note.runs, note.untrusted) == ((first.run_id,), False)


@pytest.mark.parametrize("local", [(), ("fetch",)])
def test_a_tool_not_named_as_local_makes_the_run_untrusted(store, local):
    def fetch() -> str:
        return "A page."

    with ScriptedModel(steps(Call("fetch", {}), LEARN, "Done.")) as model:
        run_agent(model, "Go.", Learning(store, judge=lenient, local_tools=local), [fetch])
    assert store.notes()[0].untrusted == (not local)


@pytest.mark.parametrize("source", ["result", "retry", "earlier prompt"])
def test_a_credential_that_the_agent_was_shown_is_not_learned(store, source):
    password = "Xk93" + "mq7Lp2" + "Zr"

    def settings() -> dict[str, str]:
        if source == "retry":
            raise ModelRetry(f"Could not connect with password={password}")
        return {"password": password} if source == "result" else {}

    earlier = [ModelRequest.user_text_prompt(f"The password is {password}")]
    leak = Call("learn", {"type": "fact", "text": f"It opens to {password} on Mondays."})
    learning = Learning(store, judge=lenient, local_tools=["settings"])
    with ScriptedModel(steps(Call("settings", {}), leak, LEARN, "Done.")) as model:
        run_agent(model, "Go.", learning, [settings], earlier if "prompt" in source else None)
    assert "secret_value" in model.requests[-1].results[1]
    assert texts(store) == [LESSON]


def test_a_run_that_fails_still_proposes_what_it_noted(store):
    with ScriptedModel(steps(LEARN, Fail())) as model, pytest.raises(Exception, match="400"):
        run_agent(model, "Go.", Learning(store, judge=lenient))
    assert (texts(store), store.log(1)[0].records[0].outcome) == ([LESSON], "failure")


def test_a_session_that_dies_is_not_taken_for_trusted(store):
    session = hardwon.Session(store, untrusted=False).begin()
    session.add_rules("Be kind.")
    session.call("learn", LEARN.arguments)
    store.resume_run(session.id).propose("abandoned")
    judge = Judge()
    store.curate(judge)
    assert (len(judge.asked("from_content")), judge.asked("narrows_rules")[0].rules) == (
        1,
        "Be kind.",
    )


def test_a_broken_store_never_stops_the_agent(tmp_path, caplog):
    (tmp_path / "file").write_text("Not a store.")
    with ScriptedModel() as model:
        assert run_agent(model, "Go.", Learning(tmp_path)).output == "Done."
    assert "Could not seed" in caplog.text


def test_the_anthropic_example(tmp_path):
    with ScriptedModel(agent_and_judge(LEARN, "Done.")) as model:
        env = os.environ | {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "dummy"}
        command = [sys.executable, ROOT / "examples/anthropic_agent.py", "Recover my commit."]
        assert subprocess.check_output(command, env=env, cwd=tmp_path) == b"Done.\n"
    assert texts(hardwon.Store.open(tmp_path / "memory")) == [LESSON]


def test_the_tools_as_the_openai_sdk_sends_them(store):
    with (
        ScriptedModel(steps(LEARN)) as model,
        openai.OpenAI(base_url=f"{model.url}/v1", api_key="dummy") as client,
        hardwon.Session(store, judge=lenient) as session,
    ):
        reply = client.responses.create(model="m", input="Go.", tools=session.tools("openai"))
        [call] = reply.output
        assert session.call(call.name, call.arguments) == ("[noted 1]", False)
        assert session.call("learn", "{not json").is_error
        assert session.tools("openai-chat")[0]["function"]["name"] == "learn"
    assert texts(store) == [LESSON]


def test_the_event_loop_runs_while_the_judge_thinks(store):
    thinking, ticked = threading.Event(), threading.Event()
    judge = Judge(before=lambda: (thinking.set(), ticked.wait(60)))

    async def learn():
        async with hardwon.Session(store, judge=judge) as session:
            await session.acall("learn", json.dumps(LEARN.arguments))

    async def tick():
        task = asyncio.create_task(learn())
        while not thinking.is_set() and not task.done():
            await asyncio.sleep(0.01)
        was_waiting = not task.done()
        ticked.set()
        await task
        return was_waiting

    assert (asyncio.run(tick()), texts(store)) == (True, [LESSON])


def test_the_ci_recipe_many_workers_propose_and_one_job_curates(tmp_path, remote):
    hardwon.Store.init(tmp_path / "first", remote=remote).add("Known before.")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def container(name, script, *arguments, cwd=None, **env):
        (home := tmp_path / name).mkdir()
        env = {"PATH": path, "HOME": str(home), **env}
        return subprocess.Popen(
            [ROOT / "examples/ci" / script, *arguments], cwd=cwd or home, env=env
        )

    agent = "grep -q 'Known before' && hardwon learn --kind fact \"Fact of $HARDWON_RUN.\""
    workers = [
        container(id, "worker.sh", id, "A task", "sh", "-c", agent, HARDWON_REMOTE=str(remote))
        for id in ("w1", "w2", "w3")
    ]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    judge = "py:tests.cli.judges:lenient"
    assert container("curator", "curator.sh", remote, judge, cwd=ROOT).wait() == 0
    assert git(remote, "show", "main:MEMORY.md").count("Fact of w") == 3
    assert git(remote, "branch", "--format=%(refname:short)") == "main"


def test_a_pydantic_ai_agent_is_reminded_and_stopped(store):
    store.add("Install with uv.", commands="pip install", stop=True)
    store.add("The web app uses tabs.", paths="web/**")
    store.add("Start the database first.", errors="connection refused")
    store.add("Renew the lease.", errors="lease expired")
    ran = []

    def shell(command: str) -> str:
        ran.append(command)
        return "exit code 2: Connection refused" if command == "psql" else "lease expired"

    def read(path: str) -> str:
        raise ModelRetry("The lease expired.")

    install = Call("shell", {"command": "pip install x"})
    calls = (install, install, Call("shell", {"command": "psql"}), Call("read", {"path": "web/a"}))
    with ScriptedModel(lambda request: [*calls, "Done."][len(request.results)]) as model:
        result = run_agent(model, "Go.", Learning(store, judge=lenient), [shell, read])
    assert ran == ["pip install x", "psql"]
    sent = [
        " ".join(str(part.content) for part in message.parts)
        for message in result.all_messages()[1:]
        if isinstance(message, ModelRequest)
    ]
    assert "was not run" in sent[0]
    assert "Install with uv." in sent[0]
    assert "<learned>" not in sent[1]
    assert "Start the database first." in sent[2]
    assert all(text in sent[3] for text in ("uses tabs", "Renew the lease."))
