"""Notice that runs have begun to fail, from their outcomes alone."""

from collections.abc import Sequence
from itertools import accumulate
from math import log
from typing import NamedTuple

WINDOW = 1000
"""How many of the newest outcomes are looked at."""
# The least likelihood ratio (G) that counts as a change. It is high, since every split is tried.
_CHANGE = 18
_LEAST_DROP = 0.1
_FEWEST = 3
_ALL_FAILING = 10


class Decline(NamedTuple):
    """The newest runs, which do worse than those before them or have all failed.

    A run with no outcome counts as a success here.
    """

    success: int
    runs: int
    earlier_success: int
    earlier_runs: int

    @property
    def summary(self) -> str:
        text = f"{self.runs - self.success:,} of the last {self.runs:,} runs failed"
        failed = self.earlier_runs - self.earlier_success
        before = f", against {failed:,} of the {self.earlier_runs:,} before them"
        return text + (before if self.earlier_runs else "")


def find_decline(succeeded: Sequence[bool]) -> Decline | None:
    """Compare the runs since the last change with those before it. The oldest comes first."""
    sums, end = [0, *accumulate(succeeded)], len(succeeded)

    def split(start: int, at: int) -> Decline:
        return Decline(sums[end] - sums[at], end - at, sums[at] - sums[start], at - start)

    # Binary segmentation, which only ever needs to follow the newer part.
    changes = [0]
    while places := range(changes[-1] + _FEWEST, end - _FEWEST + 1):
        ratio, at = max((_ratio(split(changes[-1], at)), at) for at in places)
        if ratio < _CHANGE:
            break
        changes.append(at)
    for start in changes[:-1]:
        found = split(start, changes[-1])
        drop = found.earlier_success / found.earlier_runs - found.success / found.runs
        if drop >= _LEAST_DROP and _ratio(found) >= _CHANGE:
            return found
    failing = split(0, sums.index(sums[end]))
    is_usual = failing.earlier_success and (1 - sums[end] / end) ** failing.runs > 0.001
    return failing if failing.runs >= _ALL_FAILING and not is_usual else None


def _ratio(split: Decline) -> float:
    both = _likelihood(split.success + split.earlier_success, split.runs + split.earlier_runs)
    return 2 * (_likelihood(*split[:2]) + _likelihood(*split[2:]) - both)


def _likelihood(success: int, runs: int) -> float:
    return sum(count * log(count / runs) for count in (success, runs - success) if count)
