"""Measure hardwon beside claude-mem and agentmemory in real Claude Code, and print Markdown.

python benchmarks/peers/hook_products.py [--conversations 2] [--only NAME ...]

It needs Linux's namespaces, Node 20, uv and ../shared/conversations. Each product gets an empty
home, and no network but the scripted model. A short conversation comes first, and is left out.
A product's column has what it adds to Claude Code alone.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent), str(HERE.parents[1])]

from products import MEMORY, PRODUCTS  # noqa: E402
from reenact import Performance, Stage, Step, Turn, recorded, shape  # noqa: E402

from tests.support.harness import harness_env  # noqa: E402
from tests.support.scripted import ScriptedModel  # noqa: E402

# The shell is the namespace's first process, so all that a product leaves running ends with it.
ALONE = [
    *("unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"),
    *("sh", "-c", 'ip link set lo up && "$@"; exit', "sh"),
]
USUAL = ("hardwon", "claude-mem", "agentmemory")
PROBE = Step("shell", "echo $((6 * 7))", "Not run.")
WAITS = ("start", "prompts", "calls", "ends")
# Each row's figure, unit and aim.
ROWS = {
    "Time that the person waits, ms": ("time", 1, 5),
    "at the start": ("start", 1, None),
    "at later prompts": ("prompts", 1, None),
    "at calls": ("calls", 1, None),
    "at the ends of turns, and the exit": ("ends", 1, None),
    "CPU ms, in the background too": ("cpu", 1, None),
    "Background requests": ("requests", 1, None),
    "Background KB to a model": ("sent", 1e3, 10),
    "without what is sent again": ("new", 1e3, None),
    "Resident MB between calls": ("resting", 1e6, 2),
    "at the peak": ("peak", 1e6, None),
    "KB in the agent's last request": ("context", 1e3, None),
    "KB on disk": ("disk", 1e3, None),
}


def size_of(folder):
    paths = (Path(at, name) for at, _, names in os.walk(folder) for name in names)
    return sum(path.lstat().st_size for path in paths)


def cpu_seconds():
    """Return what all the namespace's other processes have used, those that have ended too."""
    used = (each.info["cpu_times"] for each in psutil.process_iter(["cpu_times"]))
    return sum(sum(each[:4]) for each in used) - sum(os.times()[:2])


def measure(product, scripts, folder):
    """Return a product's figures, as means over the conversations."""
    with ScriptedModel() as model:
        home = folder / "home"
        # As an editor starts it, so that no product takes the conversation for a script's.
        env = harness_env(home, model) | {"CLAUDE_CODE_ENTRYPOINT": "claude-vscode"}
        env["ANTHROPIC_AUTH_TOKEN"] = env.pop("ANTHROPIC_API_KEY")  # A key would need approving.
        os.environ.clear()
        os.environ.update(env)
        stage = Stage(folder)
        subprocess.run(["git", "init", "-q", stage.project], check=True)
        os.chdir(stage.project)
        product.set_up(home)

        def play(turns):
            last = turns[-1]._replace(steps=[*turns[-1].steps, *product.own_calls()])
            played = Performance(stage, product, model).play([*turns[:-1], last])
            product.rest()
            return played

        first = play([Turn("Look around.", [PROBE])])
        assert first.requests[-1].results[0] == PROBE.output, "Claude Code ran the real shell."
        size, cpu = size_of(home), cpu_seconds()
        plays = [play(turns) for turns in scripts]
        disk, cpu = size_of(home) - size, cpu_seconds() - cpu
        assert (MEMORY in plays[-1].requests[0].text) == product.remembers, "No memory came back."
        assert product.tool in json.dumps(plays[-1].requests[-1].body), "Its tools are missing."
        product.check([step for turns in scripts for turn in turns for step in turn.steps])
    figures = {key: statistics.mean(p.sums[key] for p in plays) for key, *_ in ROWS.values()}
    return figures | {
        "time": sum(figures[key] for key in WAITS),
        "resting": statistics.mean(statistics.median(each.resting) for each in plays),
        "peak": statistics.mean(each.peak for each in plays),
        "cpu": 1000 * cpu / len(plays),
        "disk": disk / len(plays),
    }


def measure_alone(name, count):
    PRODUCTS[name]().download()
    print(f"Measuring {name}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        inside = [__file__, "--only", name, "--conversations", str(count), "--inside", folder]
        done = subprocess.run([*ALONE, sys.executable, *inside], stdout=subprocess.PIPE)
    return json.loads(done.stdout) if done.returncode == 0 else None


def print_table(results):
    bare = results.pop("bare")
    titles = [PRODUCTS[name].title for name in results]
    print("| Per conversation | Claude Code alone |", *(f"{t} |" for t in titles), "Ratio | Aim |")
    print(f"|{' --- |' * (len(titles) + 4)}")
    for label, (key, unit, aim) in ROWS.items():
        added = {name: (each[key] - bare[key]) / unit for name, each in results.items()}
        # A peer that sends nothing only because its server is missing is no measure.
        peers = [n for name, n in added.items() if PRODUCTS[name].packages and n > 0]
        ours = added.get("hardwon", 0)
        ratio = f"{min(peers) / ours:.1f}" if aim and peers and ours > 0 else ""
        cells = [f"{n:,.0f}" for n in (bare[key] / unit, *added.values())]
        print(f"| {label} |", *(f"{cell} |" for cell in [*cells, ratio, aim or ""]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=PRODUCTS, default=USUAL)
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    scripts = recorded(options.conversations)
    if options.inside:
        print(json.dumps(measure(PRODUCTS[options.only[0]](), scripts, options.inside)))
        return
    names = dict.fromkeys(["bare", *options.only])
    results = {name: measure_alone(name, len(scripts)) for name in names}
    if results["bare"]:
        print_table({name: each for name, each in results.items() if each})
    print("\nPrompts, calls and failed commands of each conversation:", *map(shape, scripts))
    if failed := [name for name, each in results.items() if not each]:
        sys.exit(f"Left out, since they failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
