"""Have real Claude Code go through a recorded conversation, and measure what goes on beside it.

No recorded command is run. Claude Code's shell is a stand-in that prints the recorded output.
This must run in a process namespace of its own, where every other process is the product's.
"""

import json
import os
import statistics
import subprocess
import time
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import conversations
import psutil
from hook_overhead import STREAM

from hardwon.harnesses.transcripts.search import transcripts_at
from tests.support.scripted import Call, Shell

PROJECT = "entireio-cli"
SHELL = '#!/bin/sh\ncat "$0.output"\nexit "$(cat "$0.status")"\n'
POLL_SECONDS = 0.025


class Step(NamedTuple):
    """A call, and what came of it."""

    action: str
    target: str
    output: str = ""
    failed: bool = False


class Turn(NamedTuple):
    prompt: str
    steps: list[Step]


def recorded(count):
    """Return the conversations nearest a project's median in prompts, calls and failed commands."""
    folder = next(at for name, at in conversations.projects("untuned") if name == PROJECT)
    found = sorted(transcripts_at([folder]).transcripts, key=lambda each: each.path.name)
    scripts = [turns for each in found if (turns := _turns(list(each.events())))]
    medians = [statistics.median(each) for each in zip(*map(shape, scripts), strict=True)]

    def distance(turns):
        return sum(abs(n - usual) / usual for n, usual in zip(shape(turns), medians, strict=True))

    return sorted(scripts, key=distance)[:count]


def shape(turns):
    steps = [step for turn in turns for step in turn.steps]
    return len(turns), len(steps), sum(step.failed and step.action == "shell" for step in steps)


def _turns(events):
    """Keep the prompts, and the commands, reads and edits that have a result."""
    results, turns = {each.id: each for each in events if each.kind == "result"}, []
    for each in events:
        if each.kind == "prompt":
            turns.append(Turn(each.text.lstrip("/!") or "Go on.", []))
        elif turns and each.kind == "call" and each.action != "other" and each.id in results:
            result = results[each.id]
            turns[-1].steps.append(Step(each.action, each.text, result.text, result.failed))
    return turns


class Stage:
    """A project, and the shell that Claude Code is given there."""

    def __init__(self, folder):
        self.project, self._shell = folder / "project", folder / "bash"
        self._shell.write_text(SHELL)
        self._shell.chmod(0o755)
        self.prepare(Step("shell", ""))
        os.environ["CLAUDE_CODE_SHELL"] = str(self._shell)

    def prepare(self, step):
        """Arrange for a call to go as it did, and return it."""
        if isinstance(step, Call):
            return step
        if step.action == "shell":
            self._shell.with_suffix(".output").write_text(step.output)
            self._shell.with_suffix(".status").write_text(str(int(step.failed)))
            return Shell(step.target)
        # Claude Code treats a file that it has seen before in other ways.
        path = self.project / f"{uuid.uuid4().hex[:6]}-{Path(step.target).stem[:40]}.txt"
        if step.action == "edit":
            return Call("Write", {"file_path": str(path), "content": step.output})
        if not step.failed:
            path.write_text(step.output)
        return Call("Read", {"file_path": str(path)})


class Performance:
    """One conversation, and what it cost. `requests` has the agent's first and last.

    The model answers once the product's background work is done, as a real one mostly would, and
    its time is left out.
    """

    def __init__(self, stage, product, model):
        self._stage, self._product, self._model = stage, product, model
        self._id, self._harness = str(uuid.uuid4()), None
        self._seen = set()
        self.sums, self.resting, self.peak = Counter(), [], 0
        self.requests = []

    def play(self, turns):
        self._model.script = self._answer
        allowed = ["--permission-mode", "acceptEdits", "--allowedTools", "Bash"]
        command = ["claude", *STREAM, "--session-id", self._id, *self._product.options, *allowed]
        self._begin("start")
        pipe = subprocess.PIPE
        self._harness = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        for turn in turns:
            self._steps = list(turn.steps)
            message = {"type": "user", "message": {"role": "user", "content": turn.prompt}}
            print(json.dumps(message), file=self._harness.stdin, flush=True)
            events = map(json.loads, self._harness.stdout)
            result = next(each for each in events if each["type"] == "result")
            self._end()
            assert (result["is_error"], self._steps) == (False, []), result
            self._settle(0.2)
            self._begin("prompts")
        self._begin("ends")
        self._harness.communicate()
        self._end()
        self._settle(1)
        self.sums["context"] = len(json.dumps(self.requests[-1].body))
        return self

    def _begin(self, label):
        self._label, self._began = label, time.perf_counter()

    def _end(self):
        self.sums[self._label] += 1000 * (time.perf_counter() - self._began)

    def _answer(self, asked):
        self._model.requests.clear()
        if self._id not in json.dumps(asked.body.get("metadata")) or not asked.tool("Bash"):
            return self._answer_background(asked)
        self._end()
        self.requests[1:] = [asked]
        self.resting.append(self._settle(2 * POLL_SECONDS))
        reply = self._stage.prepare(self._steps.pop(0)) if self._steps else "Done."
        self._begin("ends" if reply == "Done." else "calls")
        return reply

    def _answer_background(self, asked):
        parts = {json.dumps(each) for each in [*asked.messages, asked.tools, asked.format]}
        self.sums["requests"] += 1
        self.sums["sent"] += len(json.dumps(asked.body))
        self.sums["new"] += sum(map(len, parts - self._seen))
        self._seen |= parts
        self._sample()
        return self._product.answer(asked)

    def _settle(self, seconds):
        """Wait until the product has done nothing for so long. Return its resident bytes."""
        deadline, since, before = time.monotonic() + 60, time.monotonic(), None
        while time.monotonic() < deadline:
            used, is_busy, resident = self._sample()
            if is_busy or used != before:
                since, before = time.monotonic(), used
            elif time.monotonic() - since >= seconds:
                return resident
            time.sleep(POLL_SECONDS)
        raise TimeoutError("The product's background work did not end.")

    def _sample(self):
        used, is_busy, resident = {}, False, 0
        for each in psutil.process_iter():
            with suppress(psutil.NoSuchProcess), each.oneshot():
                if each.pid not in (1, os.getpid(), self._harness.pid):
                    used[each.pid] = sum(each.cpu_times()[:2])
                    is_busy |= each.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
                    resident += each.memory_info().rss
        self.peak = max(self.peak, resident)
        return used, is_busy, resident
