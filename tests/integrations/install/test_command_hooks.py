"""What is particular to an installed Gemini CLI or Copilot CLI, with the real binaries."""

import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hardwon.api import Store
from hardwon.harnesses.profile import CALL_ID
from hardwon.integrations.hook_state import HookRequest, fault_file, slots
from hardwon.integrations.hooks.tool_calls import ToolCalls
from hardwon.reflection import tally
from hardwon.reflection.history import find_transcripts
from hardwon.runs.quotes import read_exchange
from hardwon.store.locate import data_folder
from tests.support.harness import COMMAND_HOOKS, KEY
from tests.support.installed import Person, await_work
from tests.support.judging import is_judging, judged_by, questions_in
from tests.support.scripted import Call, ScriptedModel, Shell, steps
from tests.support.stores import SECRET, git, texts
from tests.support.terminal import at_terminal

each_harness = pytest.mark.parametrize("name", COMMAND_HOOKS)
NOTE = "Types come from @private.txt, which the build writes."
BODY = "The quota is renewed each night."
LESSON = "Run the migrations before the seed script, or it fails silently."
FAIL = Shell("printf 'error: quota %s' exhausted; exit 3")
RESUME = {"gemini": ["--resume", "latest"], "copilot": ["--continue"]}
ESCAPE = "\x1b"
HARDWON = f"{sys.executable} -m hardwon"


def learn(text, **more):
    return Call("learn", {"type": "lesson", "text": text, **more})


@pytest.fixture
def home(home, monkeypatch):
    monkeypatch.setenv("HOME", str(path := home / "Zoë's home"))
    path.mkdir()
    (home / ".gitconfig").rename(path / ".gitconfig")
    return path


@pytest.fixture
def person(home, tmp_path):
    git(tmp_path, "init", "-q", project := tmp_path / "my café (2)")
    (project / "private.txt").write_text("what the file holds")
    store = Store.locate(cwd=project, create=True, semantic=False)
    store.add(NOTE)
    store.add(BODY, slug="quota", description="About limits.", errors=["quota exhausted"])
    with ScriptedModel() as model:
        yield Person(home, project, model)
        await_work(home)
    assert not [name for name in COMMAND_HOOKS if fault_file(data_folder(), name).exists()]


def store_of(person):
    return Store.locate(cwd=person.project, semantic=False)


def change_settings(person, file, **settings):
    path = person.home / file
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@each_harness
def test_from_install_to_uninstall(person, name):
    settings = person.home / f".{name}/settings.json"
    settings.write_text(f"// Mine.\n{settings.read_text()}")
    before = {path: path.read_bytes() for path in settings.parent.rglob("*")}
    (person.project / "GEMINI.md").write_text("See @more.md\n")
    (person.project / "more.md").write_text("Never deploy on a Friday.\n")
    person.install(name, "--no-reflect")
    assert "already on" in person.hardwon("install", name, "--yes")
    person.env["ADDED_LATER_TOKEN"] = SECRET
    script = steps(
        Shell(f"{HARDWON} retire quota"),
        learn(f"Log in with {SECRET} first."),
        learn(LESSON),
        Call("recall", {"query": "types"}),
        "Done.",
    )

    asked = person.talk(name, script)

    assert (asked.text.count("# Learned"), "what the file holds" in asked.text) == (1, False)
    expected = ("This command is for people", "secret", "[noted 1]", NOTE)
    for text, result in zip(expected, asked.results, strict=True):
        assert text in result
    [judging] = filter(is_judging, person.model.requests)
    assert any("Friday" in (question.rules or "") for question in questions_in(judging))
    assert not judging.tools
    assert "# Learned" not in judging.text

    script = steps(*[""] * 4, Call("workflow", {"action": "list"}), "Done.")
    asked = person.talk(name, script, "Go on.", "--yolo", *RESUME[name])
    assert [asked.prompt.count(text) for text in ("# Learned", NOTE)] == [1, 1]
    assert LESSON in asked.prompt
    assert '"workflows"' in asked.results[-1]
    assert f"{name}: on in" in person.hardwon("doctor")
    person.hardwon("uninstall", name, "--yes")
    assert {path: path.read_bytes() for path in before} == before
    assert not list(settings.parent.glob("*/hardwon.*"))


@each_harness
def test_two_conversations_at_once_keep_their_notes_and_case_values_apart(person, name):
    """Both make the same calls at the same moments. Only its own ticket is a case value to each."""
    person.install(name, "--judge", "none")
    tickets, together, results = ("OPS-48213", "OPS-90577"), threading.Barrier(2, timeout=60), {}
    notes = [f"Exports like the one in {ticket} need a limit." for ticket in tickets]
    script = steps(*(learn(text, **{CALL_ID: "made-up"}) for text in notes), "Done.")

    def in_step(asked):
        together.wait()
        results[next(each for each in tickets if each in asked.prompt)] = asked.results
        return script(asked)

    person.model.script = in_step
    options = {"cwd": person.project, "env": person.env, "stdin": subprocess.DEVNULL}
    running = [subprocess.Popen([name, "-p", f"Look into {each}."], **options) for each in tickets]
    assert [each.wait() for each in running] == [0, 0]
    await_work(person.home)

    noted = [["[noted 1]" in result for result in results[each]] for each in tickets]
    assert noted == [[False, True], [True, False]]
    assert sorted(each.text for each in store_of(person).held()) == notes


@each_harness
def test_a_subagent_has_the_section_and_reminders_and_belongs_to_its_parent(person, name):
    def delegating(task):
        if name == "gemini":
            return Call("invoke_agent", {"agent_name": "generalist", "prompt": task})
        fields = {"agent_type": "general-purpose", "name": task[-7:-1], "description": "Look"}
        return Call("task", {**fields, "prompt": task})

    done = Call("complete_task", {"result": {"response": "Seen."}}) if name == "gemini" else "Seen."
    scripts = {
        "Go.": steps(FAIL, delegating("Be the helper."), "Done."),
        "Be the helper.": steps(FAIL, FAIL, learn(LESSON), done),
    }
    if name == "copilot":  # Its subagents can start their own.
        scripts["Be the middle."] = steps(delegating("Be the helper."), done)
        scripts["Go."] = steps(FAIL, delegating("Be the middle."), "Done.")
    last = {}

    def script(asked):
        last[task := next(task for task in scripts if task in asked.prompt)] = asked
        return scripts[task](asked)

    person.install(name, "--judge", "none")
    person.talk(name, script, "Go.")

    for asked in (last["Go."], last["Be the helper."]):
        assert [asked.text.count(text) for text in ("# Learned", BODY)] == [1, 1]
    assert [each.text for each in store_of(person).held()] == [LESSON]
    assert len(slots(data_folder())) == 1
    found = find_transcripts(project=person.project).transcripts
    events = [event for transcript in found for event in transcript.events()]
    assert [event.text for event in events if event.kind == "prompt"] == ["Go."]
    failed = [event.context for event in events if event.failed]
    assert sorted(bool(each.subagent) for each in failed) == [False, True, True]
    assert len({each.conversation for each in failed}) == 1
    assert not any(BODY in event.text or "Learned" in event.text for event in events)
    assert not any(transcript.unknown for transcript in found)


def test_gemini_gets_the_section_again_after_a_compaction_whose_copies_are_no_prompts(person):
    person.install("gemini", "--judge", "none")
    person.talk("gemini", steps(FAIL, Shell("seq 3000"), "Done."), "First.")
    person.talk("gemini", steps("Done."), "Second.", *RESUME["gemini"])
    model = {"name": "scripted", "compressionThreshold": 0.0001}
    change_settings(person, ".gemini/settings.json", model=model)

    def script(asked):
        if not asked.tools:
            return "<state_snapshot>We began.</state_snapshot>"
        return "Done." if asked.results else FAIL

    asked = person.talk("gemini", script, "Third.", *RESUME["gemini"])
    assert "First." not in asked.text
    assert [asked.text.count(text) for text in ("# Learned", BODY)] == [1, 1]
    [transcript] = find_transcripts(project=person.project).transcripts
    prompts = [event.text for event in transcript.events() if event.kind == "prompt"]
    assert prompts == ["First.", "Second.", "Third."]
    assert "quota.md" in tally._notes_given(transcript.path)


def test_copilot_at_a_terminal_takes_the_persons_word_and_keeps_the_section(person):
    """Its screen draws a reply in pieces, so this waits on what the model is asked."""
    words, fact = "remember that staging is on port 5000", "Staging listens on port 5000."
    person.install("copilot")

    def agent(asked):
        is_due = words in asked.prompt and not asked.results and "next?" not in asked.prompt
        return learn(fact, quote=words) if is_due else "A reply."

    person.model.script = judged_by(lambda name, _: 0.99 if name == "requested" else 0.01, agent)
    with at_terminal(person, "copilot") as terminal:
        terminal.say(f"Please {words}.")
        terminal.wait_for("Remembered")
        terminal.say("/compact")
        terminal.wait_for("Compaction completed")
        terminal.say("What is next?")
        terminal.wait_until(lambda: "What is next?" in person.model.requests[-1].prompt)
        runs = store_of(person).repo.private / "runs"
        await_work(person.home)
        terminal.wait_until(lambda: any(not read_exchange(f).time for f in runs.iterdir()))
        assert "A reply." in [read_exchange(folder).reply for folder in runs.iterdir()]
    first, *_, last = person.model.requests
    assert [asked.text.count("# Learned") for asked in (first, last)] == [1, 1]
    assert fact in texts(store_of(person))


def test_copilots_prompt_waits_for_its_start_and_a_command_brings_back_a_lost_section(person):
    """At a terminal, it runs the first two hooks at once. Here the prompt's has a head start."""
    person.install("copilot", "--judge", "none")
    hooks = json.loads((person.home / ".copilot/hooks/hardwon.json").read_text())["hooks"]

    def send(name, **fields):
        event = json.dumps({"sessionId": "one", "cwd": str(person.project), **fields})
        return person.call("bash", "-c", hooks[name][0]["bash"], input=event).stdout

    with ThreadPoolExecutor() as pool:
        prompt = pool.submit(send, "userPromptSubmitted", prompt="Go.")
        time.sleep(0.5)
        assert "# Learned" in send("sessionStart", source="new")
        assert "# Learned" not in prompt.result()
    (folder := person.home / ".copilot/session-state/one").mkdir(parents=True)
    compaction = '{"type":"session.compaction_complete","data":{"success":true}}'
    (folder / "events.jsonl").write_text(f"{{}}\n{compaction}\n")
    call = {"toolName": "bash", "toolArgs": {"command": "ls"}}
    assert ["# Learned" in send("preToolUse", **call) for _ in range(2)] == [True, False]


def test_copilot_runs_claude_codes_hooks_to_no_effect(person):
    person.install("claude", "--judge", "none")
    person.install("copilot", "--judge", "none")
    # It skips a file that has hooks of a type which it does not know, and a later version may not.
    path = person.project / ".claude/settings.local.json"
    hooks = json.loads(path.read_text())["hooks"]
    hooks = {event: hooks[event] for event in ("SessionStart", "SessionEnd")}
    hooks["SessionStart"].append({"hooks": [{"type": "command", "command": "touch ran"}]})
    path.write_text(json.dumps({"hooks": hooks}))

    asked = person.talk("copilot", steps(learn(LESSON), "Done."), "Go.", "--trust-folder")

    assert (person.project / "ran").exists()
    assert asked.text.count("# Learned") == 1
    assert [slot.harness for slot in slots(data_folder())] == ["copilot"]
    assert store_of(person).held_count() == 1


@each_harness
def test_the_judge_goes_where_the_conversation_went(person, name):
    usual = person.model
    person.install(name)
    with ScriptedModel() as person.model:
        url = person.model.url
        (person.project / ".env").write_text(f"GOOGLE_GEMINI_BASE_URL={url}\nGEMINI_API_KEY=work")
        registry = json.loads((person.home / ".copilot/providers.json").read_text())
        registry["providers"].append({**registry["providers"][0], "name": "work", "baseUrl": url})
        registry["models"].append({"id": "large", "provider": "work"})
        change_settings(person, ".copilot/providers.json", **registry)
        options = ["--model", "work/large"] if name == "copilot" else []
        person.talk(name, steps(learn(LESSON), "Done."), "Go.", *options)
    assert any(map(is_judging, person.model.requests))
    assert usual.requests == []


def test_copilots_judge_is_not_asked_without_the_provider_that_hooks_are_not_told(person):
    person.install("copilot")
    with ScriptedModel() as other:
        provider = {"TYPE": "anthropic", "BASE_URL": other.url, "API_KEY": KEY}
        person.env |= {f"COPILOT_PROVIDER_{name}": value for name, value in provider.items()}
        (person.home / ".copilot/providers.json").unlink()
        person.model = other
        person.talk("copilot", steps(learn(LESSON), "Done."), "Go.", "--model", "scripted")
        assert not any(map(is_judging, other.requests))
        assert "keeps COPILOT_PROVIDER_BASE_URL" in person.hardwon("doctor", status=1)
        person.hardwon("curate", "--judge", "copilot:scripted")
    assert LESSON in texts(store_of(person))


def test_a_hook_that_cannot_start_does_not_cost_copilot_its_tools(person):
    person.install("copilot")
    path = person.home / ".copilot/hooks/hardwon.json"
    path.write_text(path.read_text().replace(sys.executable, "/moved/python"))
    person.talk("copilot", steps(Shell("touch ran"), "Done."))
    assert (person.project / "ran").exists()


def test_doctor_names_what_keeps_the_hooks_from_running(person):
    for name in COMMAND_HOOKS:
        person.install(name, "--judge", "none")
    change_settings(person, ".copilot/settings.json", disableAllHooks=True)
    off = {"hooksConfig": {"enabled": False}, "mcp": {"allowed": ["mine"]}, "security": {}}
    change_settings(person, ".gemini/settings.json", **off)
    report = person.hardwon("doctor", status=1)
    causes = ("disableAllHooks", "does not trust", "hooksConfig", "mcp.allowed")
    assert [cause for cause in causes if cause not in report] == []


@each_harness
def test_a_call_id_that_the_model_makes_up_loses_no_note_and_is_not_kept(person, name):
    made_up = {CALL_ID: "made-up"}
    person.model.script = steps(learn(LESSON, **made_up), learn("Lint first.", **made_up), "Done.")
    person.hardwon("run", "--harness", name, "--judge", "none", "--no-reflect", "Go.")
    assert store_of(person).held_count() == 2
    assert "made-up" not in git(store_of(person).path, "log", "--all", "-p")


def test_a_call_id_works_once_and_cannot_be_read_off_the_tickets(person):
    person.install("gemini", "--judge", "none")
    hooks = json.loads((person.home / ".gemini/settings.json").read_text())["hooks"]

    def send(name, **fields):
        event = {"hook_event_name": name, "session_id": "one", "cwd": str(person.project), **fields}
        command = hooks[name][0]["hooks"][0]["command"]
        return json.loads(
            person.call("bash", "-c", command, input=json.dumps(event)).stdout or "{}"
        )

    send("SessionStart", source="startup")
    await_work(person.home)
    given = {"type": "lesson", "text": LESSON}
    reply = send("BeforeTool", tool_name="mcp_hardwon_learn", tool_input={**given, CALL_ID: "mine"})
    id = reply["hookSpecificOutput"]["tool_input"][CALL_ID]
    [ticket] = (data_folder() / "calls").iterdir()
    assert id not in ticket.read_text()
    calls = ToolCalls(HookRequest(data_folder(), "gemini", {}, person.env, person.project, 1))
    tried = [calls.by_ticket("learn", given, each) for each in (None, "mine", ticket.stem, id, id)]
    assert [each.is_error for each in tried] == [True, True, True, False, True]
    send("SessionEnd")
    await_work(person.home)
    assert store_of(person).held_count() == 1
    assert id not in git(store_of(person).path, "log", "--all", "-p")


@each_harness
def test_a_denial_and_an_interruption_are_read_from_the_transcript(person, name):
    def stops():
        found = find_transcripts(project=person.project).transcripts
        events = (event for transcript in found for event in transcript.events())
        return [(e.kind, e.text) for e in events if e.kind in ("denial", "interruption", "result")]

    def ask_for(terminal, prompt, command):
        person.model.script = lambda asked: Shell(command)
        terminal.say(prompt)
        terminal.wait_for("1. Yes" if name == "copilot" else "1. Allow")

    expected = [("denial", ""), ("interruption", "")]
    with at_terminal(person, name) as terminal:
        ask_for(terminal, "Tidy the folder.", "rm -r web")
        terminal.press(ESCAPE)
        terminal.wait_until(lambda: stops() == expected)
        if name == "copilot":  # Only it takes a reason.
            ask_for(terminal, "Tidy it now.", "rm -r web")
            person.model.script = lambda asked: "It stays."
            for keys in ("3", "Keep web.", "\r"):
                terminal.press(keys)
            expected.append(("denial", "Keep web."))
            terminal.wait_until(lambda: "Keep web." in person.model.requests[-1].text)
            [file] = person.home.rglob("events.jsonl")
            terminal.wait_until(lambda: "turn_end" in file.read_text().partition("It stays.")[2])
        ask_for(terminal, "Wait a while.", "touch started; sleep 20")
        terminal.press("\r")
        terminal.wait_until((person.project / "started").exists)
        terminal.press(ESCAPE, times=2 if name == "copilot" else 1)
        terminal.wait_until(lambda: len(stops()) > len(expected))
    assert stops() == [*expected, ("interruption", "")]
