"""Long work says how far it is. Only a command at a terminal listens."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

_Item = TypeVar("_Item")


class Work:
    def __init__(self, label: str, total: int | None) -> None:
        self.label = label
        self.total = total
        self.done = 0
        self.started = time.monotonic()


Watcher = Callable[[Work], AbstractContextManager[object]]
watcher: ContextVar[Watcher] = ContextVar("watcher", default=nullcontext)


@contextmanager
def doing(label: str, total: int | None = None) -> Iterator[Work]:
    work = Work(label, total)
    with watcher.get()(work):
        yield work


def tracked(items: Collection[_Item], label: str) -> Iterator[_Item]:
    with doing(label, len(items)) as work:
        for item in items:
            yield item
            work.done += 1
