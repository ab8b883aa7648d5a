"""Give a client of `hardwon mcp`, which tells of no turns, a new run after each pause."""

import threading
import time
from collections.abc import Callable
from functools import partial

from hardwon.api import Run
from hardwon.host.agent_tools import Arguments, Reply, Tool
from hardwon.host.lifecycle import Lifecycle
from hardwon.runs.folder import new_run_id

# A pause this long ends a turn, so that its notes can be curated and the caps start afresh.
IDLE_SECONDS = 300.0


class ClientTurns:
    """Splits the calls of a client that stays connected for days into turns, each with a run."""

    def __init__(self, lifecycle: Lifecycle, make_tools: Callable[[Run], list[Tool]]) -> None:
        self.lifecycle = lifecycle
        self._make_tools = make_tools
        self._tools = {tool.name: tool for tool in make_tools(self.run)}
        self._lock = threading.Lock()
        self._open_calls = 0
        self._last_call: float | None = None

    @property
    def run(self) -> Run:
        assert self.lifecycle.run
        return self.lifecycle.run

    def tools(self) -> list[Tool]:
        """Return tools that always call the current turn's run."""
        return [tool._replace(handler=partial(self._call, n)) for n, tool in self._tools.items()]

    def finished(self) -> Lifecycle | None:
        """If the client has paused since its last call, start a new turn and return the old one."""
        with self._lock:
            if self._open_calls or self._last_call is None:
                return None
            return self._next_turn() if time.monotonic() - self._last_call >= IDLE_SECONDS else None

    def _next_turn(self) -> Lifecycle:
        ended = self.lifecycle.next_turn(new_run_id("mcp"))
        self._tools = {tool.name: tool for tool in self._make_tools(self.run)}
        self._last_call = None
        return ended

    def _call(self, name: str, arguments: Arguments, call_id: str | None) -> Reply:
        with self._lock:
            if self.run.closed:  # A curator took it to be abandoned.
                self._next_turn()
            self._open_calls += 1
        try:
            return self._tools[name].handler(arguments, call_id)
        finally:
            with self._lock:
                self._open_calls -= 1
                self._last_call = time.monotonic()
