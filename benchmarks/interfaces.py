"""Each everyday operation through the library, the command line and MCP, with peak memory.

python benchmarks/interfaces.py [NOTES ...]

It needs Linux, for the clocks and the peaks. The judge is instant and search goes by words. Stores
are grown once and kept in .tools/grown, so the first run takes longer.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from typing import NamedTuple

import corpus

GROWN = Path(__file__).resolve().parents[1] / ".tools" / "grown"
HARDWON = [str(Path(sys.executable).with_name("hardwon"))]
JUDGE = "py:instant:approve"
# The first round warms up, and is not counted.
ROUNDS = 6


class Cost(NamedTuple):
    elapsed: float
    cpu: float
    peak: float


class Round(NamedTuple):
    """What one round works on. No two share a task or a text."""

    run: str
    task: str
    learned: str
    added: str
    theirs: str
    held: str


Costs = Iterator[tuple[str, Cost]]


def library(rounds: list[Round]) -> Costs:
    from hardwon import Store
    from hardwon.integrations.diagnosis import examine
    from hardwon.store.locate import data_folder

    store, timed = Store.open("store"), partial(watched, os.getpid())
    for each in rounds:
        yield "seed", timed(store.start_run, each.run, task=each.task)
        run = store.resume_run(each.run)
        yield "recall", timed(run.recall, each.learned)
        yield "learn", timed(run.learn, "lesson", each.learned)
        yield "propose", timed(run.propose, "success")
        yield "curate", timed(store.curate, JUDGE)
        yield "undo", timed(store.undo, each.run)
        yield "add", timed(store.add, each.added, slug=each.run)
        yield "show", timed(lambda name: (store.note(name), store.evidence(name)), each.run)
        yield "blame", timed(store.blame, each.run, 20)
        yield "retire", timed(store.retire, each.run)
        yield "restore", timed(store.restore, each.run)
        yield "list", timed(store.notes)
        yield "search", timed(store.search, each.theirs)
        yield "log", timed(store.log)
        yield "stats", timed(store.stats)
        yield "review, listing", timed(lambda: (store.held(), store.stale(".")))
        yield "review, accepting", timed(store.accept, each.held)
        yield "what needs attention", timed(store.attention, ".")
        yield "doctor", timed(list, examine(data_folder(), Path.cwd(), lambda: store, print))


def command_line(rounds: list[Round]) -> Costs:
    for each in rounds:
        yield "seed", command("seed", "--run", each.run, "--task", each.task)
        yield "recall", command("recall", "--run", each.run, each.learned)
        yield "learn", command("learn", "--run", each.run, each.learned)
        yield "propose", command("propose", "--run", each.run, "--outcome", "success")
        yield "curate", command("curate", "--judge", JUDGE)
        yield "undo", command("undo", each.run)
        yield "add", command("add", "--slug", each.run, each.added)
        for name in ("show", "blame", "retire", "restore"):
            yield name, command(name, each.run)
        yield "search", command("search", each.theirs)
        for name in ("list", "log", "stats", "doctor"):
            yield name, command(name)
        yield "review, listing", command("review", "--list")
        yield "review, accepting", command("review", "--accept", each.held)


def mcp(rounds: list[Round]) -> Costs:
    for _ in range(4):
        started = time.perf_counter()
        with mcp_server() as server:
            greet(partial(over_stdio, server))
            cost = Cost(time.perf_counter() - started, cpu_time(server.pid), peak(server.pid))
            yield "start the server and list its tools", cost
    with mcp_server() as server:
        yield from tool_calls(server.pid, partial(over_stdio, server), rounds, "")
    with mcp_server("--http") as server:
        send = over_http(**json.loads(server.stdout.readline()))
        yield from tool_calls(server.pid, send, rounds, ", over HTTP")


def library_sync(rounds: list[Round]) -> Costs:
    from hardwon import Store

    store = Store.open("store")
    for each in rounds:
        command("add", each.theirs, store="colleague")
        yield "sync, with one note to fetch", watched(os.getpid(), store.sync)


def command_line_sync(rounds: list[Round]) -> Costs:
    for each in rounds:
        command("add", each.theirs, store="colleague")
        yield "sync, with one note to fetch", command("sync")


# Clocks


def cpu_time(pid: int) -> float:
    """A process's own, and that of our children which have ended, such as git."""
    children = getrusage(RUSAGE_CHILDREN) if pid == os.getpid() else (0, 0)
    return time.clock_gettime(~pid << 3 | 2) + sum(children[:2])  # as clock_getcpuclockid does


def peak(pid: int) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def watched(pid: int, step: Callable, *arguments: object, **options: object) -> Cost:
    """What a step costs the process that does its work."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # Starts the peak afresh.
    started, cpu = time.perf_counter(), cpu_time(pid)
    step(*arguments, **options)
    return Cost(time.perf_counter() - started, cpu_time(pid) - cpu, peak(pid))


def command(*arguments: str, store: str = "store") -> Cost:
    return whole_process([*HARDWON, "--store", store, *arguments])


def whole_process(line: list[str], given: str = "") -> Cost:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    started = time.perf_counter()
    with subprocess.Popen(line, **pipes) as process:
        with process.stdin:
            process.stdin.write(given.encode())
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, printed
    return Cost(time.perf_counter() - started, sum(usage[:2]), usage.ru_maxrss * 1024)


# An MCP client, so small that none of the time is its own


@contextmanager
def mcp_server(*options: str) -> Iterator[subprocess.Popen]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*HARDWON, "--store", "store", "mcp", *options], **pipes) as server:
        try:
            yield server
        finally:
            server.terminate()


def over_stdio(server: subprocess.Popen, message: dict) -> bytes:
    server.stdin.write(json.dumps(message).encode() + b"\n")
    server.stdin.flush()
    return server.stdout.readline() if "id" in message else b""


def over_http(url: str, token: str, run: str) -> Callable[[dict], bytes]:
    from http.client import HTTPConnection

    connection = HTTPConnection(url.split("/")[2])
    headers = {
        "Authorization": f"Bearer {token}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }

    def send(message: dict) -> bytes:
        connection.request("POST", "/mcp", json.dumps(message).encode(), headers)
        return connection.getresponse().read()

    return send


def ask(send: Callable[[dict], bytes], method: str, **params: object) -> None:
    reply = json.loads(send({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    assert not reply["result"].get("isError"), reply


def greet(send: Callable[[dict], bytes]) -> None:
    client = {"name": "benchmark", "version": "1"}
    ask(send, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
    send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    ask(send, "tools/list")


def tool_calls(pid: int, send: Callable[[dict], bytes], rounds: list[Round], how: str) -> Costs:
    greet(send)
    for each in rounds:
        calls = {"recall": {"query": each.task}, "learn": {"type": "lesson", "text": each.learned}}
        for name, given in calls.items():
            yield name + how, watched(pid, ask, send, "tools/call", name=name, arguments=given)


# Setting up


def grow(count: int) -> None:
    from loop import grown_store

    GROWN.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=GROWN) as folder:
        grown_store(Path(folder, "store"), count)
        Path(folder, "store").rename(GROWN / str(count))


def copy_store(source: Path | str, target: str) -> None:
    shutil.copytree(source, target)
    # To git, a file that was copied may have changed.
    subprocess.run(["git", "-C", target, "update-index", "-q", "--refresh"], check=True)


def prepare(count: int, names: list[str]) -> list[list[Round]]:
    """Copy a grown store to here, and return the rounds for each name, each with a held note."""
    from hardwon import Store

    copy_store(GROWN / str(count), "store")
    Path("instant.py").write_text("def approve(question, state):\n  return question == 'general'\n")
    store, total = Store.open("store"), len(names) * ROUNDS
    tasks, texts = iter(corpus.tasks(total, seed=3)), iter(corpus.notes(4 * total, seed=3))

    def make_round(id: str) -> Round:
        run = store.start_run(f"held-{id}")
        run.learn("lesson", next(texts))
        run.propose()
        [held] = store.curate().runs[0].held
        return Round(id, next(tasks), next(texts), next(texts), next(texts), held.id)

    return [[make_round(f"{name}-{number}") for number in range(ROUNDS)] for name in names]


def share() -> None:
    """Last of all, since from here on each change is pushed."""
    subprocess.run(["git", "init", "-q", "--bare", "-b", "main", "remote.git"], check=True)
    command("init", "--remote", os.path.abspath("remote.git"), "--yes")
    copy_store("store", "colleague")


def cells(interface: Callable[[list[Round]], Costs], rounds: list[Round]) -> dict[str, str]:
    costs = defaultdict(list)
    for name, cost in interface(rounds):
        costs[name].append(cost)
    return {name: cell(found[1:]) for name, found in costs.items()}


def cell(costs: list[Cost]) -> str:
    elapsed, cpu, peaks = zip(*costs, strict=True)
    medians = (1000 * statistics.median(times) for times in (elapsed, cpu))
    return " / ".join(f"{ms:,.{int(ms < 10)}f}" for ms in medians) + f" ({max(peaks) / 1e6:.0f})"


def apart(function: Callable, *arguments: object) -> object:
    """In a new process. A command's peak starts from that of the process which started it."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(count: int) -> dict[str, dict[str, str]]:
    """Each interface's cells, by operation."""
    if not (GROWN / str(count)).exists():
        apart(grow, count)
    first, second = apart(prepare, count, ["library", "command"])
    found = {"Library": apart(cells, library, first), "CLI": apart(cells, command_line, second)}
    found["MCP"] = apart(cells, mcp, first)
    share()
    found["Library"] |= apart(cells, library_sync, first)
    found["CLI"] |= apart(cells, command_line_sync, second)
    return found


def main(counts: list[int]) -> None:
    found, git = {}, os.path.realpath(shutil.which("git"))
    for count in counts:
        with tempfile.TemporaryDirectory() as home, chdir(home):
            # With git alone on the path, `doctor` starts no harness.
            Path("git").symlink_to(git)
            os.environ.clear()
            os.environ.update(HOME=home, PATH=home, HARDWON_SEMANTIC="off")
            os.environ["SERVICE_TOKEN"] = os.urandom(16).hex()
            found[count] = measure(count)
    print_table(found)


def print_table(found: dict[int, dict[str, dict[str, str]]]) -> None:
    """Print the cells, which are by number of notes, interface and operation."""
    columns = {f"{name}, {n:,}": found[n][name] for name in found[min(found)] for n in found}
    print("| Elapsed / CPU ms (peak MB) |", *(f"{title} |" for title in columns))
    print("| --- |", *("--- |" for _ in columns))
    for row in dict.fromkeys(row for column in columns.values() for row in column):
        print(f"| {row} |", *(f"{column.get(row, '')} |" for column in columns.values()))


if __name__ == "__main__":
    main([*map(int, sys.argv[1:])] or [100, 10_000])
