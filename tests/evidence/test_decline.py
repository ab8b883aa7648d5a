"""A run of failures is noticed, and ordinary luck is not."""

import random

import pytest

from hardwon.evidence.decline import WINDOW, find_decline

GOOD, BAD = [True], [False]


@pytest.mark.parametrize(
    ("outcomes", "found"),
    [
        (GOOD * 660 + BAD * 140, (0, 140, 660, 660)),
        (GOOD * 40 + BAD * 3, (0, 3, 40, 40)),
        (BAD * 10, (0, 10, 0, 0)),
        (GOOD * 660 + BAD * 140 + GOOD * 5, None),
        (GOOD * 660 + BAD * 140 + (GOOD + BAD) * 20, (20, 40, 660, 800)),
        (GOOD * 660 + BAD, None),
        (BAD * 140 + GOOD * 660, None),
        ((GOOD + BAD * 9) * 20 + BAD * 3, None),
        ([], None),
    ],
)
def test_the_newest_change_decides(outcomes, found):
    assert find_decline(outcomes) == found


def test_false_alarms_are_rare_and_a_real_drop_is_found():
    luck = random.Random(1)

    def runs(share, count):
        return [luck.random() < share for _ in range(count)]

    steady = [find_decline(runs(share, WINDOW)) for share in (0.5, 0.8, 0.95) * 100]
    dropped = [find_decline(runs(0.9, WINDOW - 30) + runs(0.4, 30)) for _ in range(100)]
    false, true = (sum(map(bool, each)) for each in (steady, dropped))
    print(f"false alarms: {false} of 300; drops found: {true} of 100")
    assert (false <= 3, true >= 95) == (True, True)
