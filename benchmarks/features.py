"""Mistakes, reflect, reminders, tidy, imports, shared stores and requests, by each interface.

python benchmarks/features.py [--seed N] [NOTES ...]

Each run draws new notes and another sample of the real conversations. Every store has NOTES notes,
and each import brings a tenth as many. Models are instant and search goes by words. It needs Linux.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path

from interfaces import HARDWON, JUDGE, apart, cell, over_stdio, print_table, watched, whole_process

WRITER = "py:instant:write"
TITLES = {"gemini": "Gemini CLI", "copilot": "Copilot CLI", "opencode": "OpenCode"}
IMPORTS = {"Codex": "../.codex/memories", "Cursor": ".cursor/rules", "Markdown": "lessons.md"}


def library():
    from hardwon import Store

    store, timed = Store.locate(), partial(watched, os.getpid())
    for again in ("", ", again"):
        yield f"mistakes{again}", timed(store.mistakes)
    for harness, title in TITLES.items():
        yield f"mistakes, from {title}", timed(store.mistakes, [f"../{harness}"])
    for again in ("", ", again"):
        yield f"reflect{again}", timed(store.reflect, judge=JUDGE, writer=WRITER, anywhere=True)
    assert not store.plan_reflection().calls
    run = store.start_run("reminded")
    for command, output, failed in real_calls():
        yield "A shell call's reminder", timed(run.remind, command, error=output * failed or None)
    yield "tidy, listing", timed(store.tidy)
    merges = [each.id for each in store.tidy() if each.action == "merge"]
    assert merges
    yield "tidy, accepting all", timed(store.apply_tidy, merges)
    yield "tidy, with a judge", timed(lambda: store.compare(store.plan_comparison(), JUDGE))
    for title, path in IMPORTS.items():
        yield f"import, from {title}", timed(store.import_folder, path)
        assert store.import_folder(path, dry_run=True).unchanged
    first, second, third = (note.slug for note in store.search("build the test", 3))
    yield "stores add", timed(store.add_shared, "company", os.path.abspath("../company.git"))
    yield "stores list", timed(lambda: (store.shared_stores(), store.common_lessons()))
    yield "search, with a shared store", timed(store.search_all, "the report times out")
    yield "move, to rules", timed(store.move_to_files, first, "rules")
    yield "move, to a shared store", timed(store.move, second, "company")
    protect()
    yield "move, as a request", timed(store.move, third, "company")
    company = store.layer("company")
    yield "requests", timed(company.requests)
    assert company.requests()
    yield "requests check", timed(Store.open("../company").check_request, fetch_request())
    merge_request()
    yield "sync, after its merge", timed(store.refresh_shared)
    assert not company.requests()


def command_line():
    def command(*arguments):
        return whole_process([*HARDWON, *arguments])

    for again in ("", ", again"):
        yield f"mistakes{again}", command("mistakes")
    for harness, title in TITLES.items():
        yield f"mistakes, from {title}", command("mistakes", f"../{harness}")
    for again in ("", ", again"):
        models = ("--judge", JUDGE, "--writer", WRITER)
        yield f"reflect{again}", command("reflect", *models, "--anywhere", "--yes")
    yield "tidy, listing", command("tidy", "--list")
    yield "tidy, accepting all", command("tidy", "--all", "--yes")
    yield "tidy, with a judge", command("tidy", "--judge", JUDGE, "--yes")
    for title, path in IMPORTS.items():
        yield f"import, from {title}", command("import", path, "--yes")
    found = json.loads(subprocess.check_output([*HARDWON, "search", "build the test", "--json"]))
    first, second, third = (note["slug"] for note in found[:3])
    yield "stores add", command("stores", "add", "company", os.path.abspath("../company.git"))
    yield "stores list", command("stores", "list")
    yield "search, with a shared store", command("search", "the report times out")
    yield "move, to rules", command("move", first, "--to", "rules")
    yield "move, to a shared store", command("move", second, "--to", "company")
    protect()
    yield "move, as a request", command("move", third, "--to", "company")
    yield "requests", command("--store", "company", "requests")
    yield "requests check", command("--store", "../company", "requests", "check", fetch_request())
    merge_request()
    yield "sync, after its merge", command("sync")


def pages():
    import httpx

    whole_process([*HARDWON, "stores", "add", "company", os.path.abspath("../company.git")])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        running([*HARDWON, "ui", "--no-browser"], **pipes) as server,
        httpx.Client(trust_env=False, timeout=120) as client,
    ):
        client.get(address := server.stdout.readline().decode().strip())
        client.base_url = address.partition("?")[0]
        for name, path in (
            ("mistakes", "/mistakes"),
            ("mistakes, again", "/mistakes"),
            ("tidy, listing", "/review/tidy"),
            ("search, with a shared store", "/notes?store=company&q=the+report+times+out"),
        ):
            yield name, watched(server.pid, lambda at: client.get(at).raise_for_status(), path)


def hooks():
    """Gemini CLI and Copilot CLI start a process for each hook. OpenCode keeps one running."""
    from hardwon.integrations.hook_state import hook_command
    from hardwon.store.locate import data_folder

    # The first start in a home has work that no later one has.
    first = {"hook_event_name": "SessionStart", "session_id": "first", "cwd": os.getcwd()}
    whole_process(hook_command(data_folder(), "gemini", "event"), json.dumps(first))
    for harness in ("gemini", "copilot"):
        line = hook_command(data_folder(), harness, "event")
        for step, name, event in conversation(harness):
            os.environ.update(HARDWON_HOOK_EVENT=name, HARDWON_HOOK_OWNER=str(os.getpid()))
            yield f"{TITLES[harness]}, {step}", whole_process(line, json.dumps(event))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with running(hook_command(data_folder(), "opencode", "lines"), **pipes) as server:
        for step, _, event in conversation("opencode"):
            asked = {"id": 1, "event": event}
            yield f"OpenCode, {step}", watched(server.pid, over_stdio, server, asked)
    assert not list(data_folder().glob("*-fault.json"))


def conversation(harness):
    """Yield a step's label, and its event's name and fields in the harness's own words."""
    start, prompt, before, after, shell = {
        "gemini": "SessionStart BeforeAgent BeforeTool AfterTool run_shell_command",
        "copilot": "sessionStart userPromptSubmitted preToolUse postToolUse bash",
        "opencode": "SessionStart UserPromptSubmit PreToolUse PostToolUse bash",
    }[harness].split()
    steps = [("start", start, {"source": "startup"})]
    steps.append(("first prompt", prompt, {"prompt": "Find out why the report times out."}))
    for command, output, _ in real_calls()[:5]:
        call = {"tool_name": shell, "tool_input": {"command": command}}
        call |= {"toolName": shell, "toolArgs": {"command": command}}
        result = {"tool_response": {"llmContent": output}}
        result["toolResult"] = {"textResultForLlm": output}
        steps.append(("prompt", prompt, {"prompt": f"Why does the report fail? {output[:200]}"}))
        steps += [("before a call", before, call), ("after a call", after, call | result)]
    place = {"session_id": "live", "sessionId": "live", "cwd": os.getcwd()}
    place["transcript_path"] = os.path.abspath("../live/chats/session-live.jsonl")
    for step, name, fields in steps:
        yield step, name, {"hook_event_name": name, **place, **fields}


def real_calls():
    return json.loads(Path("../calls.json").read_text())


@contextmanager
def running(line, **pipes):
    with subprocess.Popen(line, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


# The shared store's host


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], text=True).strip()


def protect():
    (hook := Path("../company.git/hooks/pre-receive")).parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nread old new ref\n[ $ref != refs/heads/main ]\n")
    hook.chmod(0o755)


def request():
    return git("../company.git", "for-each-ref", "--format=%(refname)", "refs/heads/hardwon")


def fetch_request():
    git("../company", "pull", "-q", "--ff-only", "../company.git", "main")
    git("../company", "fetch", "-q", "../company.git", request())
    return git("../company", "rev-parse", "FETCH_HEAD")


def merge_request():
    git("../company.git", "update-ref", "refs/heads/main", request())
    git("../company.git", "update-ref", "-d", request())


# Setting up


def prepare(*arguments):
    import feature_inputs

    feature_inputs.prepare(*arguments)


def cells(interface):
    costs = defaultdict(list)
    for name, cost in interface():
        costs[name].append(cost)
    return {name: cell(found) for name, found in costs.items()}


def restore(saved, home):
    shutil.rmtree(home)
    shutil.copytree(saved, home, symlinks=True)
    for index in home.rglob(".git/index"):  # To git, a file that was copied may have changed.
        git(index.parents[1], "update-index", "-q", "--refresh")


def measure(home, notes, seed):
    """Return each column's cells. Each interface starts from the same files."""
    (project := home / "project").mkdir(parents=True)
    with chdir(project):
        apart(prepare, notes, min(max(notes // 30, 30), 300), seed)
    shutil.copytree(home, saved := home.with_name("saved"), symlinks=True)
    found = defaultdict(dict)
    for column, interfaces in (
        ("Library", [library]),
        ("Command", [command_line]),
        ("Page or hook", [hooks, pages]),
    ):
        if found:
            restore(saved, home)
        with chdir(project):
            for interface in interfaces:
                found[column] |= apart(cells, interface)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("notes", type=int, nargs="*", default=[100, 10_000])
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    asked, found, real_git = parser.parse_args(), {}, os.path.realpath(shutil.which("git"))
    print(f"Seed {asked.seed}\n", file=sys.stderr)
    for count in asked.notes:
        with tempfile.TemporaryDirectory() as root:
            Path(root, "git").symlink_to(real_git)  # No harness, gh or glab is found.
            os.environ.clear()
            os.environ.update(HOME=f"{root}/home", PATH=root, HARDWON_SEMANTIC="off")
            os.environ["SERVICE_TOKEN"] = os.urandom(16).hex()
            found[count] = measure(Path(root, "home"), count, asked.seed)
    print_table(found)


if __name__ == "__main__":
    main()
