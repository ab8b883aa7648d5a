"""The server without its HTTP: agents, runs, their timelines, and each agent's store.

    with Service(Settings(data)) as service:
        agent = service.agents.create(AgentInput(...))
        run = service.runs.start(agent.agent_id, RunInput(input={"content": "..."}))
        service.timeline.read(run.run_id)
        service.stores.reading(agent.agent_id).notes()

Methods block, except for the timeline's `wait` and `follow`. They raise `HardwonError`.
"""

import ctypes
import logging
import os
import re
import resource
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from hardwon.errors import Blocked, Contended
from hardwon.files import locked
from hardwon.harnesses.base import Harness
from hardwon.harnesses.registry import get_harness
from hardwon.host.mcp_server import ToolHost
from hardwon.server.agent_records import Agents
from hardwon.server.agent_stores import AgentStores, Purger
from hardwon.server.attempts import Attempts
from hardwon.server.auth import Access, stored_token
from hardwon.server.bodies import Definition
from hardwon.server.curator import Curator
from hardwon.server.database import Database, StoredSessions, digest
from hardwon.server.deletion import Deletion
from hardwon.server.known_secrets import Secrets
from hardwon.server.queues import CURATION, Nodes, Queues
from hardwon.server.run_records import Runs, why_no_cap
from hardwon.server.runner import Runner
from hardwon.server.sandbox import check_pass_env
from hardwon.server.settings import Settings
from hardwon.server.telemetry import log

_WATCH_SECONDS = 0.1
# Time after the grace period, for harnesses to end and their notes to be proposed.
_WIND_DOWN_SECONDS = 10
_M_ARENA_MAX = -8


class Service:
    """Everything but HTTP. Use it in a `with` block, which runs the workers; one to a process."""

    def __init__(self, settings: Settings, harnesses: Callable[[str], Harness] = get_harness):
        _make_data_folder(settings.data)
        self.settings = settings = replace(settings, data=settings.data.resolve())
        check_pass_env(settings.pass_env, os.environ)
        token = settings.token or stored_token(settings.data)
        self.secrets = secrets = Secrets(settings, token)
        self.database = database = Database(settings.data, settings.database)
        self.access = Access(token, settings.host, settings.allowed_hosts, StoredSessions(database))
        self._queues = queues = Queues(settings, database)
        self.agents = Agents(database)
        self.runs = Runs(settings, database, self.agents, queues, secrets, self.obstacles)
        self.timeline = self.runs.timeline
        self.stores = AgentStores(settings, database, self.agents, secrets)
        self.deletion = Deletion(settings, database, self.agents, self.runs)
        self.purger = Purger(settings, database, self.stores, token)
        self._curator = Curator(settings, database, self.stores, queues, secrets)
        self.judge = self._curator.judge
        self._attempts = Attempts(database, self.timeline, queues, secrets)
        self._runner = Runner(
            settings, self.agents, self.stores, self._attempts, harnesses, self.judge
        )
        self.sandbox = self._runner.sandbox.kind
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        settings, database = self.settings, self.database
        _tune_process()
        with ExitStack() as stack:
            stack.callback(database.close)
            if not database.shared:
                _lock_data_folder(stack, settings.data)
            (settings.data / "runs").mkdir(mode=0o700, exist_ok=True)
            nodes = Nodes(
                database, self._queues, settings.lease_seconds, self._stores_fingerprint()
            )
            with database.setting_up() as db:
                if database.shared:
                    nodes.join(db)
            self._runner.host = stack.enter_context(ToolHost())
            if database.shared:
                stack.callback(_logging_errors, nodes.leave)
            timers = stack.enter_context(ExitStack())
            stack.callback(self._drain)
            self._queues.start(self._runner.run, self._curate)
            _every(timers, _WATCH_SECONDS, self._attempts.watch)
            _every(timers, settings.sweep_seconds, self.deletion.sweep)
            if database.shared:
                _every(timers, settings.lease_seconds / 5, nodes.beat)
            if settings.remote:
                _every(timers, settings.lease_seconds / 5, self.purger.apply_remote_purges)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def begin_closing(self) -> None:
        """Stop accepting and starting runs, and disconnect the timeline's readers."""
        self._queues.closing = True
        self.timeline.close()

    def is_ready(self) -> bool:
        with suppress(sa.exc.SQLAlchemyError):
            return not self._queues.closing and bool(self.database.row(sa.select(1)))
        return False

    def obstacles(self, definition: Definition) -> list[str]:
        """Return the reasons why the definition cannot run on this server, if any."""
        return self._runner.obstacles(definition)

    def warnings(self, definition: Definition) -> list[str]:
        found = self.obstacles(definition)
        if definition.max_cost_usd and (advice := why_no_cap(definition)):
            found.append(f"Its max_cost_usd will refuse its runs. {advice}")
        if definition.learning and not self.settings.learning:
            found.append("Learning is off on this server, so runs will not learn.")
        elif definition.learning and self.judge is None:
            found.append("This server has no judge, so every new note waits for review.")
        return found

    def learner(self, run_id: str) -> str:
        """Return the id of the agent whose store has this run's record, or raise Blocked."""
        run = self.runs.get(run_id)
        if run.ended_at is None:
            raise Blocked("The run has not ended. Try again once it has.")
        if run.learning is None or not run.learning.is_recorded:
            raise Blocked("The run proposed nothing, so no store has a record of it.")
        return run.agent_id

    def _curate(self, *job: Any) -> None:
        if self._curator.curate(*job) or self._attempts.is_idle():
            self._queues.wake_after_job(CURATION)

    def _drain(self) -> None:
        self.begin_closing()
        grace = self.settings.grace_seconds
        timer = threading.Timer(grace, self._attempts.interrupt)
        timer.start()
        self._queues.stop(grace + _WIND_DOWN_SECONDS)
        timer.cancel()

    def _stores_fingerprint(self) -> str:
        """Return a hash that two nodes share only if both see the same stores."""
        if remote := self.settings.remote:
            return digest(re.sub("//[^/]*@", "//", remote))
        return digest([socket.gethostname(), str(self.settings.data)])


def _lock_data_folder(stack: ExitStack, data: Path) -> None:
    try:
        stack.enter_context(locked(data / "serve.lock", seconds=2))
    except Contended:
        raise Blocked(f"Another server is using {data}. Stop it, or give another --data.") from None


def _every(stack: ExitStack, seconds: float, work: Callable[[], None]) -> None:
    stopped = threading.Event()

    def repeat() -> None:
        while not stopped.wait(seconds):
            if not _logging_errors(work):
                stopped.wait(1)

    thread = threading.Thread(target=repeat, name=f"hardwon-{work.__name__}", daemon=True)
    thread.start()
    stack.callback(thread.join)
    stack.callback(stopped.set)


def _logging_errors(work: Callable[[], None]) -> bool:
    try:
        work()
    except Exception as error:
        log(f"{work.__name__} failed", logging.WARNING, detail=str(error))
        return False
    return True


def _tune_process() -> None:
    # glibc would give each thread its own heap, and rarely return the memory.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_ARENA_MAX, 2)
    # Each thread keeps its own connection to each store's cache.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def _make_data_folder(data: Path) -> None:
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(data.iterdir()):
        # It holds the token, and may be inside a project. A bare * would also hide files from a
        # run's own search tools.
        (data / ".gitignore").write_text("/*\n")
