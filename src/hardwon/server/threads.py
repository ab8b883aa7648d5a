"""Threads for jobs, each of which stays with one agent.

A store keeps a connection for each thread that has used it. A new thread for each job would open
its store anew, and a shared pool would end up with a connection from every thread to every store.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

MAX_IDLE = 32


class AgentThreads:
    def __init__(self) -> None:
        self._idle: dict[ThreadPoolExecutor, str] = {}  # the longest idle first
        self._lock = threading.Lock()

    def call(self, work: Callable[..., None], agent_id: str, *more: Any) -> None:
        """Call `work(agent_id, *more)` in one of the agent's threads, and wait for it."""
        with self._lock:
            own = (thread for thread in reversed(self._idle) if self._idle[thread] == agent_id)
            thread = next(own, None) or ThreadPoolExecutor(1, "hardwon-job")
            self._idle.pop(thread, None)
        try:
            thread.submit(work, agent_id, *more).result()
        finally:
            with self._lock:
                self._idle[thread] = agent_id
            self.release(keep=MAX_IDLE)

    def release(self, keep: int = 0) -> None:
        """End idle threads, which closes their connections."""
        with self._lock:
            for thread in list(self._idle)[: max(len(self._idle) - keep, 0)]:
                del self._idle[thread]
                thread.shutdown(wait=False)
