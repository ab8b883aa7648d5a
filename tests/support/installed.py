"""A person who has installed hardwon into the real harnesses."""

import json
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from hardwon.harnesses.codex import list_hooks
from hardwon.harnesses.registry import get_harness
from tests.support.harness import SHELL_ARGS, harness_env
from tests.support.judging import approving, is_judging, judged_by

HEADLESS = {"claude": ["-p"], "codex": ["exec"], "pi": ["--print"], "gemini": [], "copilot": []}


def await_work(home):
    """Wait until the detached work of this home's hooks is over."""

    def is_ours(process):
        with suppress(psutil.Error):
            words = process.cmdline()
            return words[4:6] in (["hook", "work"], ["hook", "event"]) and words[7].startswith(
                f"{home}/"
            )
        return False

    while any(map(is_ours, psutil.process_iter())):
        time.sleep(0.05)


def trust_codex_hooks(home, project, env):
    """What typing /hooks in Codex does."""
    with (home / ".codex/config.toml").open("a") as config:
        for hook in list_hooks(get_harness("codex"), project, env):
            config.write(f"\n[hooks.state.{json.dumps(hook['key'], ensure_ascii=False)}]\n")
            config.write(f'trusted_hash = "{hook["currentHash"]}"\n')


class Person:
    def __init__(self, home, project, model):
        self.home, self.project, self.model = home, project, model
        self.env = harness_env(home, model)

    def call(self, *command, cwd=None, input=""):
        where = cwd or self.project
        return subprocess.run(
            command, cwd=where, env=self.env, input=input, capture_output=True, text=True
        )

    def hardwon(self, *arguments, status=0):
        done = self.call(sys.executable, "-m", "hardwon", *arguments)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    def install(self, harness, *options):
        self.hardwon("install", harness, "--yes", *options)
        if harness == "codex":
            trust_codex_hooks(self.home, self.project, self.env)

    def talk(
        self, harness, script, prompt="Set up the database.", *options, cwd=None, judge=approving
    ):
        """One conversation, and the work that follows it. Returns the agent's last request."""
        self.model.script = judged_by(judge, script)
        self.model.requests.clear()
        command = [harness, *HEADLESS[harness], *SHELL_ARGS[harness], *options]
        self.done = self.call(*command, cwd=cwd, input=prompt)
        await_work(self.home)
        assert self.done.returncode == 0, self.done.stdout + self.done.stderr
        return [asked for asked in self.model.requests if not is_judging(asked)][-1]
