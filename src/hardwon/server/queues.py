"""Queue runs and each agent's curation durably, on DBOS, and recover the jobs of dead nodes.

A job carries only ids, with its agent's first. It may be delivered again after a crash, and the
runs' rows then say what is left to do.
"""

import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, error

from hardwon.errors import Invalid
from hardwon.server.database import Database, agents, nodes
from hardwon.server.settings import Settings
from hardwon.server.telemetry import log
from hardwon.store.cache import release_memory

RUNS, CURATION = "runs", "curation"
_APP = "hardwon"
# By default DBOS hashes the code, and would leave the jobs of an older release undone.
_VERSION = "1"
_CURATORS = 4

MAX_IDLE = 32

_ONE_MORE = (
    agents.update()
    .where(agents.c.id == sa.bindparam("agent"))
    .values(uncurated=agents.c.uncurated + 1)
    .returning(agents.c.uncurated)
)


# The database's clock, since those of the nodes may differ.
_NOW = sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)
# A dead node's row stays this many leases, in case it was only paused and took one more job.
_REMEMBERED = 20


class Queues:
    """The two queues: runs and curation. DBOS allows one instance in a process at a time."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        # A lone node always has the same name, so DBOS recovers its jobs when it starts.
        self.node = f"node-{os.urandom(6).hex()}" if database.shared else "local"
        self.closing = False
        self._threads = AgentThreads()
        self._client = DBOSClient(
            system_database_engine=database.engine,
            serializer=DBOSPortableJSONSerializer(),
            application_name=_APP,
            lazy=True,
        )

    def start(self, run: Callable[[str, str], None], curate: Callable[..., None]) -> None:
        # Before the launch, or the first poll would go by the limits of the last start.
        DBOS.migrate(self._database.engine.url.render_as_string(hide_password=False))
        register = self._client.register_queue
        register(RUNS, worker_concurrency=self._settings.max_runs, polling_interval_sec=0.1)
        # Poll rarely, since one large batch is cheaper than several. An idle node is woken anyway.
        register(
            CURATION,
            worker_concurrency=_CURATORS,
            partition_concurrency=1,
            polling_interval_sec=2,
        )
        DBOS(
            config={
                "name": _APP,
                "system_database_engine": self._database.engine,
                "application_version": _VERSION,
                "executor_id": self.node,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "log_level": "WARNING",
            }
        )
        _register(RUNS, partial(self._threads.call, run))
        _register(CURATION, partial(self._threads.call, curate))
        # With learning off, proposals wait until it is on again.
        DBOS.listen_queues([RUNS, CURATION] if self._settings.learning else [RUNS])
        DBOS.launch()

    def add_run(self, db: sa.Connection, agent_id: str, run_id: str, attempt: int = 0) -> None:
        self._add(db, RUNS, f"{run_id}-{attempt}", {}, agent_id, run_id)

    def add_curation(self, db: sa.Connection, agent_id: str) -> None:
        """Queue curation, unless a job is waiting already: that one takes all the ended runs."""
        if db.execute(_ONE_MORE, {"agent": agent_id}).scalar_one() == 1:
            self._add_curation(db, agent_id, {})

    def retry_curation(
        self, db: sa.Connection, agent_id: str, run_ids: list[str], tried: int, delay: float
    ) -> None:
        self._add_curation(db, agent_id, {"delay_seconds": delay}, run_ids, tried)

    def wake(self, queue: str = RUNS) -> None:
        """Look for jobs now, and not at the next poll."""
        with suppress(error.DBOSException):  # It is stopping, or learning is off.
            DBOS.wake_queue(queue)

    def wake_after_job(self, queue: str) -> None:
        """Wake a queue in a moment, once DBOS has recorded the calling job's end and freed its
        slot.
        """
        timer = threading.Timer(0.05, self.wake, [queue])
        timer.daemon = True
        timer.start()

    def recover(self, nodes: list[str]) -> int:
        """Put the jobs of dead nodes back in their queues."""
        return len(DBOS.recover_workflows(nodes))

    def stop(self, seconds: float) -> None:
        """Take no more jobs, and wait this long at most for those under way."""
        self.closing = True
        DBOS.destroy(destroy_registry=True, workflow_completion_timeout_sec=math.ceil(seconds))
        self._threads.release()

    def _add_curation(self, db: sa.Connection, agent_id: str, more: Any, *arguments: Any) -> None:
        id, options = f"curate-{time.time_ns():x}-{agent_id}", {"queue_partition_key": agent_id}
        self._add(db, CURATION, id, options | more, agent_id, *arguments)

    def _add(self, db: sa.Connection, queue: str, id: str, more: Any, *arguments: Any) -> None:
        options: EnqueueOptions = {
            "workflow_name": queue,
            "queue_name": queue,
            "workflow_id": id,
            "app_version": _VERSION,
        }
        self._client.enqueue_in_transaction(db, options | more, *arguments)


def _register(name: str, work: Callable[..., None]) -> None:
    @DBOS.step(
        name=f"{name}-step", retries_allowed=True, max_attempts=1000, max_interval_seconds=30
    )
    def keep_trying(*arguments: Any) -> None:
        work(*arguments)

    @DBOS.workflow(name=name, max_recovery_attempts=None)
    def workflow(*arguments: Any) -> None:
        try:
            work(*arguments)  # As a step it would cost two more transactions.
        except Exception:
            # A job handles its own errors, so this one means that the database is unavailable.
            log("job put off", error=True, queue=name)
            keep_trying(*arguments)


class AgentThreads:
    """Threads for jobs, each of which only ever works for one agent.

    A store keeps a connection for each thread that has used it. A new thread for each job would
    open its store again, and a shared pool would connect every thread to every store.
    """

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
            thread.submit(release_memory)
            with self._lock:
                self._idle[thread] = agent_id
            self.release(keep=MAX_IDLE)

    def release(self, keep: int = 0) -> None:
        """End idle threads, which closes their connections."""
        with self._lock:
            for thread in list(self._idle)[: max(len(self._idle) - keep, 0)]:
                del self._idle[thread]
                thread.shutdown(wait=False)


class Nodes:
    """Heartbeats of the nodes that share a database, since DBOS does not notice a dead one.

    `stores` identifies where the agents' stores are. A node that differs in it cannot join.
    """

    def __init__(self, database: Database, queues: Queues, lease: float, stores: str) -> None:
        self._database = database
        self._queues = queues
        self._lease = lease
        self._stores = stores
        self._last_beat = self._connected_since = time.monotonic()

    def join(self, db: sa.Connection) -> None:
        alive = nodes.select().where(nodes.c.beat > _NOW - self._lease)
        if db.execute(alive.where(nodes.c.stores != self._stores)).first():
            raise Invalid(
                "Another node on this database keeps the agents' stores somewhere else. "
                "Give every node the same --remote."
            )
        db.execute(self._heartbeat(_NOW))

    def beat(self) -> None:
        """Record this node's heartbeat, and recover the jobs of dead nodes."""
        self._database.write(self._heartbeat(_NOW))
        now = time.monotonic()
        if now - self._last_beat > self._lease / 2:
            self._connected_since = now
        self._last_beat = now
        if self._queues.closing:
            return
        # After a database outage every node looks dead, so give each one lease to report in.
        settled = now - self._connected_since > self._lease
        dead = nodes.c.beat < _NOW - self._lease if settled else nodes.c.beat == 0
        for node in self._database.rows(nodes.select().where(dead)):
            if jobs := self._queues.recover([node.id]):
                log("node taken over", node=node.id, jobs=jobs)
            forgotten = nodes.c.beat < _NOW - _REMEMBERED * self._lease
            self._database.write(nodes.delete().where(nodes.c.id == node.id, forgotten))

    def leave(self) -> None:
        """Mark this node as gone, so that the others take over its jobs at once."""
        self._database.write(self._heartbeat(0))

    def _heartbeat(self, at: object) -> sa.Executable:
        return self._database.upsert(nodes, id=self._queues.node, stores=self._stores, beat=at)
