"""Thirty issues go through `hardwon run`, with Claude Code and a scripted model on loopback.

It needs `claude` on PATH and the `models` extra. It uses no key, no network and none of your files.

Run, in a clone: python examples/triage/run.py [STORE]

The store stays in that new folder, by default a temporary one, for you to look at.
"""

import json
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import mean

from click.testing import CliRunner

from hardwon.cli.main import cli

HERE = Path(__file__).resolve().parent
RUN = shlex.split(
    "run --harness claude --tools py:tracker --workflow-model anthropic:claude-haiku-4-5 "
    "--check 'grep -q team' 'Triage this issue.' --json --input"
)
PARTS = [
    "export",
    "search",
    "login",
    "sync",
    "upload",
    "billing",
    "print",
    "undo",
    "import",
    "help",
]
FORMS = ["Crash in {}", "Please add a shortcut for {}", "How do I set up {}?"]
ODD = {12: "???", 18: "See the screenshot", 24: "Same as last time"}


def issues():
    titles = (form.format(part) for part in PARTS for form in FORMS)
    return [{"number": 4100 + n, "title": ODD.get(n, title)} for n, title in enumerate(titles, 1)]


def hardwon(*arguments):
    """The command line, in this process, which saves loading Python thirty times."""
    done = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    if done.exit_code:
        sys.exit(done.stderr)
    return done.stdout


def move_into(home, claude, url, store):
    """Take a throw-away home, where `claude` leaves a mark each time that it is started."""
    (wrapper := home / "claude").write_text(
        f'#!/bin/sh\nprintf . >> "$HOME/starts"\nexec {shlex.quote(claude)} "$@"\n'
    )
    wrapper.chmod(0o755)
    (home / "starts").touch()
    path = f"{home}{os.pathsep}{os.environ['PATH']}"
    os.environ.clear()
    os.environ.update(HOME=str(home), PATH=path, LANG="C.UTF-8", CI="1", HARDWON_STORE=str(store))
    os.environ.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="dummy-key")
    os.environ.update(DISABLE_AUTOUPDATER="1", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1")
    (home / "project").mkdir()
    os.chdir(home / "project")


def story(result):
    served, [curated] = result["served"], result["report"]["runs"]
    if served and served["status"] == "complete":
        said = ["served by the canary" if served["canary"] else "served"]
    else:
        said = [f"{served['status']} to the agent" if served else "agent"]
    said += [f"saved {item['slug']}" for item in curated["workflows"]]
    moves = {"promote": "promoted", "demote": "revision demoted"}
    return said + [moves[item["reason"]] for item in curated["settled"] if item["reason"] in moves]


def triage(model, starts):
    calls = {False: [], True: []}
    print("job  model calls  harness  label       what happened")
    for number, issue in enumerate(issues(), 1):
        model.requests.clear()
        starts.write_text("")
        result = json.loads(hardwon(*RUN, json.dumps(issue)))
        started, label = bool(starts.read_text()), json.loads(result["answer"])["label"]
        calls[started].append(len(model.requests))
        row = (
            f"{number:>3}  {len(model.requests):>11}  {'yes' if started else 'no':<7}  {label:<10}"
        )
        print(row, "", ", ".join(story(result)), flush=True)
    print(f"\nModel calls per job before promotion: {mean(calls[True][:3]):.1f}")
    print(f"After: {mean(calls[True][3:] + calls[False]):.1f}, escalations included")
    print(f"Served with no harness: {len(calls[False])} jobs, at {mean(calls[False]):.1f} calls\n")
    print(hardwon("workflows", "show", "triage"))


def main():
    sys.path.append(str(HERE.parents[1]))  # the scripted model is that of the tests
    from script import reply

    from tests.support.scripted import ScriptedModel

    claude = shutil.which("claude") or sys.exit("Install Claude Code first. No login is needed.")
    store = Path(sys.argv[1] if sys.argv[1:] else tempfile.mkdtemp(prefix="triage-")).resolve()
    if store.exists() and (store.is_file() or any(store.iterdir())):
        sys.exit(f"The example needs a new store, and {store} is not empty. Name another folder.")
    with tempfile.TemporaryDirectory() as home, ScriptedModel(reply) as model:
        move_into(Path(home), os.path.abspath(claude), model.url, store)
        triage(model, Path(home, "starts"))
    print(f"See its runs and its workflow: hardwon --store {shlex.quote(str(store))} ui")


if __name__ == "__main__":
    main()
