"""How soon a harmful note is caught, and how often a harmless one is blamed.

    python benchmarks/effects.py [SIMULATIONS]

Each simulation has 30 notes under test and a holdback of 0.2, and looks after every run.
"""

import random
import statistics
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

from hardwon.evidence.effects import Tally, effect, held_back

NOTES, SHARE = 30, 0.2


class Simulated(NamedTuple):
    caught_at: int | None
    false_alarm: bool


def simulate(seed: int, without: float, given: float, runs: int, watched: int = NOTES) -> Simulated:
    """Note 0 moves success from `without` to `given`, until it is caught and leaves the section."""
    luck = random.Random(seed)
    tallies = [[0, 0, 0, 0] for _ in range(watched)]
    salt, ids = str(seed), [f"L-{note}" for note in range(watched)]
    caught_at, false_alarm = None, False
    for run in range(1, runs + 1):
        name = f"run-{run}"
        held = [held_back(salt, name, id, SHARE) for id in ids]
        failed = luck.random() >= (without if held[0] or caught_at else given)
        for note, tally in enumerate(tallies):
            tally[2 * held[note] + failed] += 1
            if note == 0 and caught_at:
                continue
            if hurts(tally):
                if note == 0 and given < without:
                    caught_at = run
                else:
                    false_alarm = True
    return Simulated(caught_at, false_alarm)


def hurts(tally: Sequence[int]) -> bool:
    # Only to save time. Wealth is at most the likelihood ratio of the best bet, which is below
    # exp(chi-square), and it must reach 600: so there is no flag while chi-square is under 6.
    a, b, c, d = tally
    gap = b * c - a * d
    if gap <= 0 or gap * gap * (a + b + c + d) < 6 * (a + b) * (c + d) * (a + c) * (b + d):
        return False
    return effect(Tally(*tally), share=SHARE, notes_under_test=NOTES).hurts


def main(count: int) -> None:
    print("| Success without, with | Runs | Caught | Median run | Any harmless note flagged |")
    print("| --- | --- | --- | --- | --- |")
    for without, given, runs, part in [
        (0.8, 0.5, 400, 1),
        (0.5, 0.2, 400, 4),
        (0.95, 0.65, 400, 4),
        (0.8, 0.7, 400, 4),
        (0.8, 0.8, 4000, 16),
    ]:
        with ProcessPoolExecutor() as pool:
            one = partial(simulate, without=without, given=given, runs=runs)
            done = list(pool.map(one, range(max(1, count // part))))
        caught = [each.caught_at for each in done if each.caught_at]
        median = f"{statistics.median(caught):.0f}" if caught else ""
        print(
            f"| {without:.0%}, {given:.0%} | {runs:,} | {len(caught) / len(done):.1%} | {median} "
            f"| {sum(each.false_alarm for each in done) / len(done):.1%} of {len(done):,} |",
            flush=True,
        )
    started = time.process_time()
    for failures in range(100, 1100):
        effect(Tally(500, failures, 160, 40), share=SHARE, notes_under_test=NOTES)
    print(f"\nOne effect takes {time.process_time() - started:.2f} ms of CPU time.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
