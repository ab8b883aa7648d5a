"""The real OpenCode with a scripted model: installed, under `hardwon run`, and as the judge."""

import json
import re
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from hardwon.api import Store
from hardwon.harnesses.opencode import OpenCode
from hardwon.integrations.hook_state import fault_file
from hardwon.store.locate import data_folder
from tests.integrations.install.test_quotes import OLD, REMEMBER, WORDS, credulous
from tests.integrations.install.test_reflection import BUILD, ERROR, FIXES, LESSON, Learner
from tests.support import terminal
from tests.support.installed import await_work
from tests.support.judging import approving, is_judging, judged_by, questions_in
from tests.support.opencode import talk, with_opencode
from tests.support.scripted import Call, ScriptedModel, Shell, steps
from tests.support.stores import git, texts

TRIGGERS = {
    "read": {"paths": ["web/**"]},
    "command": {"commands": ["git gc"]},
    "error": {"errors": ["quota exhausted"]},
    "missing": {"errors": ["File not found"]},
    "stop": {"commands": ["touch released"], "stop": True},
    "subagent": {"commands": ["git fsck"]},
}
NOTE = "Run the migrations before the seed script, or it fails silently."
WORKS = steps(
    Call("read", {"filePath": "web/page.txt"}),
    Shell("git gc; echo 'quota' 'exhausted'"),
    Shell("printf 'quota %s' exhausted; exit 3"),
    Call("read", {"filePath": "absent.txt"}),
    Shell("touch released"),
    Call("task", {"description": "Check", "prompt": "You check.", "subagent_type": "general"}),
    Call("learn", {"type": "lesson", "text": NOTE}),
    Shell(f"{sys.executable} -m hardwon retire read"),
    "Done.",
)


def learn(text):
    return Call("learn", {"type": "lesson", "text": text})


@pytest.fixture
def person(home, tmp_path):
    git(tmp_path, "init", "-q", project := tmp_path / "my café (2)")
    (project / "build.sh").write_text(BUILD)
    with ScriptedModel() as model:
        yield with_opencode(Learner(home, project, model))
        await_work(home)
    assert not fault_file(data_folder(), "opencode").exists()


def given(text):
    return re.findall(r"Body of the (\w+) note", text)


@pytest.mark.parametrize("how", ["installed", "run beside an install"])
def test_notes_reach_the_agent_and_its_subagent_and_one_is_learned(person, how, tmp_path):
    (person.project / "web").mkdir()
    (person.project / "web/page.txt").write_text("Hello.\n")
    (person.project / "AGENTS.md").write_text("Never deploy on a Friday.\n")
    (person.project / "style.txt").write_text("Indent with tabs.\n")
    for folder in OpenCode.skill_folders:
        (skill := person.project / folder / folder[1:7]).mkdir(parents=True)
        (skill / "SKILL.md").write_text(f"---\nname: {skill.name}\ndescription: In {folder}\n---\n")
    started = tmp_path / "started"
    server = {"type": "local", "command": ["sh", "-c", f"echo server >> {started}"]}
    settings = {"instructions": ["style.*"], "mcp": {"mine": server}}
    (person.project / "opencode.json").write_text(json.dumps(settings))
    person.install("opencode", "--no-reflect")
    (person.home / ".config/opencode/plugins/mine.js").write_text(
        'import { appendFileSync } from "node:fs";\n'
        f'export default async () => (appendFileSync("{started}", "plugin\\n"), {{}});\n'
    )
    for name, triggers in TRIGGERS.items():
        person.store.add(f"Body of the {name} note.", slug=name, description="See it.", **triggers)

    def agent(asked):
        return (steps(Shell("git fsck"), "Fine.") if "You check." in asked.prompt else WORKS)(asked)

    if how == "installed":
        talk(person, agent)
    else:
        person.model.script = judged_by(approving, agent)
        report = json.loads(person.hardwon("run", "--harness", "opencode", "--json", "Go."))
        assert (report["answer"], report["usage"]["output_tokens"]) == ("Done.", 110)
    *turns, judging = person.model.requests
    assert all(asked.system.count("# Learned") == 1 for asked in turns)
    loaded = ("Friday", "tabs", *(f"In {folder}" for folder in OpenCode.skill_folders))
    assert all(text in turns[0].system for text in loaded)
    reminded = [given(result) for result in turns[-1].results[:5]]
    assert reminded == [["read"], ["command"], ["error"], ["missing"], ["stop"]]
    assert not (person.project / "released").exists()
    assert given([each for each in turns if "You check." in each.prompt][-1].text) == ["subagent"]
    assert "This command is for people" in turns[-1].results[-1]
    assert turns[0].tools["mcp__hardwon__learn"]["required"] == ["type"]
    assert NOTE in texts(person.store)

    assert list(judging.tools) == ["answer"]
    instructions = re.sub(r'(?m)^\{"rules":.*', "", judging.system)
    assert not re.search("Friday|tabs|<learned>|<env>", instructions)
    rules = "".join(question.rules or "" for question in questions_in(judging))
    assert "Friday" in rules
    assert "tabs" in rules
    assert sorted(started.read_text().split()) == ["plugin", "server"]  # Not again for the judge.
    if how == "installed":
        resumed = talk(person, lambda asked: "Done.", "Go on.", "--continue")
        assert [given(result) for result in resumed.results[:5]] == reminded


@pytest.mark.parametrize("how", ["installed", "run"])
def test_a_fresh_opencode_asks_a_broken_npm_registry_only_once(person, how):
    asked = []

    class Broken(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(503)

    (person.home / ".config/opencode/package-lock.json").unlink()
    with ThreadingHTTPServer(("127.0.0.1", 0), Broken) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        del person.env["npm_config_offline"]
        person.env["npm_config_registry"] = f"http://127.0.0.1:{registry.server_port}"
        person.model.script = script = steps(Shell("echo [$npm_config_fetch_retries]"), "Done.")
        if how == "installed":
            person.install("opencode", "--judge", "none", "--no-reflect")
            talk(person, script)
            person.hardwon("uninstall", "--yes")
        else:
            person.hardwon("run", "--harness", "opencode", "--judge", "none", "Go.")
        registry.shutdown()
    assert len(asked) == 1
    assert "[]" in person.model.requests[-1].results[0]
    assert not (person.home / ".config/opencode/.npmrc").exists()


def test_a_subagents_fix_is_learned_where_the_project_sent_the_conversation(person):
    task = {"description": "Build", "prompt": "You are the builder.", "subagent_type": "general"}
    delegates = steps(Call("task", task), "Done.")
    person.install("opencode")
    with ScriptedModel() as gateway:
        options = {"baseURL": f"{gateway.url}/v1", "apiKey": "{file:key.txt}"}
        settings = {"provider": {"anthropic": {"options": options}}}
        (person.project / "opencode.json").write_text(json.dumps(settings))
        (person.project / "key.txt").write_text("the-projects-key")
        usual, person.model = person.model, gateway
        talk(person, person.scripted(lambda a: (FIXES if "builder" in a.prompt else delegates)(a)))
        writer, judge = person.sent
        assert ERROR in writer.prompt
        assert {asked.headers["x-api-key"] for asked in (writer, judge)} == {"the-projects-key"}
        assert texts(person.store) == [LESSON]

        assert LESSON in talk(person, FIXES, "Again.", "--continue").system
        person.hardwon("uninstall", "--yes")
        assert not (person.home / ".config/opencode/plugins").exists()
        assert "<learned>" not in talk(person, FIXES).text
        [mistake] = json.loads(person.hardwon("mistakes", "--json"))
        assert (mistake["conversations"], mistake["fix"]) == (2, "sh build.sh --region=eu")
    assert usual.requests == []


def test_nothing_comes_of_a_conversation_that_was_off_or_of_its_fork(person):
    person.install("opencode")
    person.store.add(NOTE)
    person.env["HARDWON_OFF"] = "1"
    asked = talk(person, FIXES)
    assert NOTE not in asked.text
    assert not asked.tool("learn")
    del person.env["HARDWON_OFF"]
    script = steps("", "", learn("Thumbnails are rebuilt after the cache is emptied."), "Done.")
    assert NOTE in talk(person, script, "Go on.", "--continue", "--fork").system
    assert (person.sent, texts(person.store), person.store.held()) == ([], [NOTE], [])
    assert "opencode: on in" in person.hardwon("doctor")
    person.env["OPENCODE_PURE"] = "1"
    assert "OPENCODE_PURE keeps" in person.hardwon("doctor", status=1)


@contextmanager
def serving(person):
    """Yield the process of `opencode serve`, and a function that posts to it."""
    command = ["opencode", "serve", "--hostname", "127.0.0.1", "--port", "0"]
    with subprocess.Popen(
        command, cwd=person.project, env=person.env, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = next(found for line in server.stdout if (found := re.search(r"http\S+", line)))[0]

            def post(path, **body):
                headers = {"content-type": "application/json"}
                request = urllib.request.Request(url + path, json.dumps(body).encode(), headers)
                with urllib.request.urlopen(request, timeout=120) as response:
                    return json.load(response)

            yield psutil.Process(server.pid), post
        finally:
            server.terminate()


def test_two_conversations_in_one_process_keep_their_own_notes_and_case_values(person):
    person.install("opencode", "--judge", "none", "--no-reflect")
    person.store.add("Body of the command note.", description="See it.", commands=["git gc"])
    mine, theirs = "ann@shop-one.net", "bob@shop-two.net"
    together = threading.Barrier(2, timeout=60)
    script = steps(Shell("git gc"), learn(f"Ask {mine} first."), "Done.")

    def in_step(asked):
        together.wait()
        return script(asked)

    def last(word):
        return [asked for asked in person.model.requests if word in asked.prompt][-1]

    with serving(person) as (server, post), ThreadPoolExecutor() as pool:

        def say(session, text):
            post(f"/session/{session}/message", parts=[{"type": "text", "text": text}])

        person.model.script = in_step
        sessions = [post("/session", title="Refunds")["id"] for _ in range(2)]
        list(pool.map(say, sessions, [f"Refund {mine}.", f"Refund {theirs}."]))
        assert [given(last(each).text) for each in (mine, theirs)] == [["command"]] * 2
        assert "[noted" not in last(mine).results[1]
        assert "[noted 1]" in last(theirs).results[1]

        # A compaction lets a reminder come again, and its own request has no section.
        person.model.script = lambda asked: "A summary."
        post(
            f"/session/{sessions[0]}/summarize", providerID="anthropic", modelID="claude-haiku-4-5"
        )
        assert "# Learned" not in person.model.requests[-1].system
        person.model.script = steps(Shell("git gc"), "Done.")
        say(sessions[0], "Once more.")
        assert "# Learned" in last("Once more.").system
        assert given(last("Once more.").results[-1]) == ["command"]

        # What the hooks' child had no time to record is read from the database.
        [child] = [each for each in server.children() if "lines" in each.cmdline()]
        child.suspend()
        person.model.script = lambda asked: "Noted."
        threading.Timer(1, child.kill).start()
        say(sessions[1], "And refund eve@shop-three.net.")
        person.model.script = steps("", "", learn("Ask eve@shop-three.net."), learn(NOTE), "Done.")
        say(sessions[1], "What now?")
        refused, noted = last("What now?").results[2:]
        assert "[noted" not in refused
        assert "[noted" in noted
    await_work(person.home)
    assert sorted(held.text for held in person.store.held()) == [f"Ask {mine} first.", NOTE]


def test_the_persons_word_counts_at_a_terminal(person, monkeypatch):
    monkeypatch.setitem(terminal.READY, "opencode", "Ask anything")
    person.install("opencode", "--no-reflect")

    def agent(asked):
        if asked.results:
            await_work(person.home)
        return steps(REMEMBER, "It is on 5000, then.")(asked) if asked.tools else "A title"

    person.model.script = judged_by(credulous, agent)
    with terminal.at_terminal(person, "opencode") as screen:
        screen.say(f"Please {WORDS}, thanks.")
        screen.wait_for("Remembered")
    assert texts(Store.locate(cwd=person.project)) == [OLD]
    [title] = [each for each in person.model.requests if not (each.tools or is_judging(each))]
    assert "<learned>" not in title.system
