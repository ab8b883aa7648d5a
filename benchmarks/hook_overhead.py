"""Time what hooks add in real Claude Code: python benchmarks/hook_overhead.py [NOTES] [--semantic]

Three conversations of one install take turns. One has every hook switched off, and one has them
answered by a server that does nothing. The model is scripted, and its own time is left out. With
--semantic, the notes are embedded first.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import corpus
import psutil
from hooks import await_detached, fill

from hardwon import Store

sys.path.append(str(Path(__file__).parents[1]))

from tests.support.embedding import model_folder
from tests.support.harness import harness_env
from tests.support.scripted import Call, ScriptedModel, Shell

TURNS, WARM_UP, CALLS = 24, 2, 3
STREAM = ["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
REMINDER = "Pack the repository only at night."
EMPTY = {
    "command": sys.executable,
    "args": [str(Path(__file__).resolve().with_name("empty_server.py"))],
}


class Conversation:
    """A running Claude Code, and the milliseconds that it took over each kind of step."""

    def __init__(self, model, *options):
        self.model, self.times = model, defaultdict(list)
        command = ["claude", *STREAM, "--allowedTools", "Bash", *options]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)

    def turn(self, prompt, calls):
        """Time a prompt up to the first request, each call up to the next, and the turn's end."""
        labels, replies = ["A prompt", *(label for label, _ in calls)], [c for _, c in calls]
        started = time.perf_counter()

        def script(asked):
            nonlocal started
            self.times[labels.pop(0)].append(1000 * (time.perf_counter() - started))
            started, self.asked = time.perf_counter(), asked
            return replies.pop(0) if replies else "Done."

        self.model.script = script
        message = {"type": "user", "message": {"role": "user", "content": prompt}}
        print(json.dumps(message), file=self.process.stdin, flush=True)
        next(line for line in self.process.stdout if json.loads(line)["type"] == "result")
        self.times["A turn's end"].append(1000 * (time.perf_counter() - started))
        self.model.requests.clear()

    def cpu(self):
        """Seconds used so far by Claude Code, and by its tool server."""
        harness = psutil.Process(self.process.pid)
        server = sum(sum(each.cpu_times()[:2]) for each in harness.children())
        return {"Claude Code": sum(harness.cpu_times()[:4]), "the tool server": server}

    def close(self):
        self.process.communicate()


def set_up(home, model, count, semantic):
    env = harness_env(home, model) | {"SERVICE_TOKEN": os.urandom(16).hex()}
    if semantic:
        env |= {"HARDWON_SEMANTIC": "on", "HARDWON_MODEL_DIR": str(model_folder())}
    os.environ.clear()
    os.environ.update(env)
    subprocess.run(["git", "init", "-q", project := Path(home, "project")], check=True)
    os.chdir(project)
    install = [sys.executable, "-m", "hardwon", "install", "claude", "--judge", "none", "-y"]
    subprocess.run(install, check=True, capture_output=True)
    fill(store := Store.locate(), count)
    store.add(REMINDER, description="About packing.", commands=["git gc"])
    store.prepare_search()
    return project


def main(count, semantic):
    with tempfile.TemporaryDirectory() as home, ScriptedModel() as model:
        project = set_up(home, model, count, semantic)
        bare = Conversation(model, "--settings", '{"disableAllHooks": true}')
        servers = json.dumps({"mcpServers": {"hardwon": EMPTY}})
        empty = Conversation(model, "--strict-mcp-config", "--mcp-config", servers)
        conversations = [bare, empty, Conversation(model)]
        for number, task in enumerate(corpus.tasks(TURNS)):
            if number == WARM_UP:
                used = {each: each.cpu() for each in conversations}
                for each in conversations:
                    each.times.clear()
            calls = []
            for n in range(CALLS):
                (file := project / f"{number}-{n}.txt").write_text("Hello.\n")
                calls.append(("A shell command", Shell(f"echo {number} {n}")))
                calls.append(("A file read", Call("Read", {"file_path": str(file)})))
            for each in conversations if number % 2 else reversed(conversations):
                each.turn(task, calls)
        medians = [
            {k: statistics.median(v) for k, v in each.times.items()} for each in conversations
        ]
        for each, row in zip(conversations, medians, strict=True):
            for who, seconds in each.cpu().items():
                label = f"CPU of {who}, a turn of {2 * CALLS} calls"
                row[label] = 1000 * (seconds - used[each][who]) / (TURNS - WARM_UP)
            each.turn("Tidy up.", [("", Shell("git gc -h"))])
            each.close()
        assert [REMINDER in each.asked.text for each in conversations] == [False, False, True]
        await_detached()
    print(f"| Ms, at {count:,} notes | No hooks | Empty hooks | hardwon |\n|{' --- |' * 4}")
    for label in medians[0]:
        print(f"| {label} |", *(f"{each[label]:.1f} |" for each in medians))


if __name__ == "__main__":
    numbers = [int(word) for word in sys.argv[1:] if word.isdigit()]
    main(numbers[0] if numbers else 10_000, "--semantic" in sys.argv)
