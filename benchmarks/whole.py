"""What one command costs as a whole process, the git processes that it starts included."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

# A process starts out with its parent's peak memory, so a small one stands in between.
GO_BETWEEN = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    cpu: float
    elapsed: float
    megabytes: float
    """The peak of the largest process."""

    def __str__(self) -> str:
        return f"{self.cpu:.1f} | {self.elapsed:.1f} | {self.megabytes:.0f}"


def command(*arguments: object, **environment: str) -> Cost:
    return process([sys.executable, "-m", "hardwon", *map(str, arguments)], "", **environment)


def process(line: list[str], stdin: str, **environment: str) -> Cost:
    line, env = [sys.executable, "-c", GO_BETWEEN, *line], os.environ | environment
    started = time.perf_counter()
    done = subprocess.run(line, input=stdin, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    cpu, peak = map(float, done.stdout.split())
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(cpu, time.perf_counter() - started, peak * unit / 2**20)
