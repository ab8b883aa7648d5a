"""Accept, read and cancel runs, and store each one's timeline.

A timeline is what a run says and does, as numbered rows that a client can follow from any point.
"""

import asyncio
import json
import os
import re
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa
from opentelemetry import propagate
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool

from hardwon.errors import Missing
from hardwon.guard.display import one_line
from hardwon.harnesses.registry import get_profile
from hardwon.harnesses.stream import Text, ToolCall, ToolResult
from hardwon.host.job import Fault, JobEvent, Step
from hardwon.server.agent_records import Agents
from hardwon.server.bodies import (
    RUN_ID,
    Cancellation,
    Definition,
    Row,
    Run,
    RunInput,
    RunList,
    RunSummary,
    Task,
    TimelinePage,
    next_cursor,
)
from hardwon.server.database import (
    DELETED,
    NOT_DELETED,
    Database,
    create_once,
    digest,
    inputs,
    kept,
    runs,
    timeline,
)
from hardwon.server.known_secrets import Secrets
from hardwon.server.problems import BadField, Problem, fields_of, invalid
from hardwon.server.queues import Queues
from hardwon.server.settings import Settings
from hardwon.workflows.canonical import stamp
from hardwon.workflows.document import load_workflow, unmet_input

CANCELLED = {"code": "cancelled", "message": "The run was cancelled."}
# An input is stored unmasked, so it is deleted as soon as it is no longer needed.
FORGET_INPUT = inputs.update().where(inputs.c.run_id == sa.bindparam("run")).values(input=None)
_STATES = {"queued": "waiting", "working": "working"}
_ONE = runs.select().where(runs.c.id == sa.bindparam("id"))
_ADD, _ADD_INPUT = runs.insert(), inputs.insert()
_QUEUED = sa.select(sa.func.count()).where(runs.c.status == "queued")


class Runs:
    """The server's runs. `obstacles` returns the reasons why a definition cannot run here."""

    def __init__(
        self,
        settings: Settings,
        database: Database,
        agents: Agents,
        queues: Queues,
        secrets: Secrets,
        obstacles: Callable[[Definition], list[str]],
    ) -> None:
        self._settings = settings
        self._database = database
        self._agents = agents
        self._queues = queues
        self._secrets = secrets
        self._obstacles = obstacles
        self._waiting = 0
        self.timeline = Timeline(database, self.get)

    def start(self, agent_id: str, given: RunInput, key: str | None = None) -> Run:
        # The time comes first, so that ids sort in the order in which runs were accepted.
        id = f"run_{time.time_ns() // 1000:014x}{os.urandom(5).hex()}"
        made = create_once(
            self._database,
            (f"runs/{agent_id}", key),
            given,
            id,
            lambda: self._admit(id, agent_id, given),
        )
        if self._waiting <= 1:  # Behind others, it is left to the next poll, which takes several.
            self._queues.wake()
        return self.get(made)

    def get(self, id: str) -> Run:
        row = self.row(id)
        return Run(**_summary(row), result=row.result)

    def list(
        self,
        agent_id: str | None = None,
        limit: int = 20,
        cursor: str | None = None,
        status: str | None = None,
        revision: int | None = None,
    ) -> RunList:
        """List runs, newest first."""
        query = sa.select(*(column for column in runs.c if column is not runs.c.result))
        query = query.where(NOT_DELETED)
        if agent_id is not None:
            query = query.where(runs.c.agent_id == self._agents.row(agent_id).id)
        if cursor:
            query = query.where(runs.c.id < cursor)
        if status:
            query = query.where(runs.c.status == status)
        if revision:
            query = query.where(runs.c.revision == revision)
        rows = self._database.rows(query.order_by(runs.c.id.desc()).limit(limit + 1))
        found = [RunSummary(**_summary(row)) for row in rows[:limit]]
        return RunList(runs=found, next_cursor=next_cursor(rows, limit, "id"))

    def cancel(self, id: str) -> Cancellation:
        """Cancel a run. A queued one ends now; a working one is stopped by the node that has it."""
        self.row(id)
        now, this = time.time(), runs.update().where(runs.c.id == id)
        unstarted = this.where(runs.c.status == "queued").values(
            status="cancelled", error=CANCELLED, last_seq=2, updated_at=now, ended_at=now
        )
        with self._database.transaction() as db:
            if asked := db.execute(unstarted).rowcount:
                self.timeline.add(db, id, 2, entry("error", CANCELLED["message"]))
                db.execute(FORGET_INPUT, {"run": id})
            else:
                working = this.where(runs.c.status == "working")
                asked = db.execute(working.values(cancel_requested=True)).rowcount
        self.timeline.announce(id)
        return Cancellation(
            run_id=id,
            cancel_requested=bool(asked),
            already_terminal=not asked,
            status=self.row(id).status,
        )

    def row(self, id: str) -> Any:
        row = self._database.row(_ONE, id=id) if re.fullmatch(RUN_ID, id) else None
        if row is None:
            raise Missing("No run has that id. GET /v2/runs lists them.")
        if row.status == DELETED:
            raise Problem(410, "That run was deleted. What it taught is in its agent's notes.")
        return row

    def _admit(self, id: str, agent_id: str, given: RunInput) -> Callable[[sa.Connection], None]:
        """Validate a new run, and return the function that stores and queues it."""
        agent, longest = self._agents.row(agent_id), self._settings.run_seconds
        revision = given.revision or agent.current
        definition = self._agents.definition(agent_id, revision)
        text = self._secrets.masked(_checked_input(definition, given.input))
        if given.timeout_s and given.timeout_s > longest:
            raise invalid(BadField("timeout_s", "too_long", f"This server allows {longest:g}."))
        cap = definition.max_cost_usd if given.max_cost_usd is None else given.max_cost_usd
        if cap and (advice := why_no_cap(definition)):
            raise invalid(BadField("max_cost_usd", "unsupported", advice))
        if obstacles := self._obstacles(definition):
            raise Problem(409, " ".join(obstacles), "agent_not_runnable")
        if self._queues.closing:
            raise Problem(503, "The server is shutting down. Try again.")
        trace: dict[str, str] = {}
        propagate.inject(trace)
        now = time.time()
        row = {
            "id": id,
            "agent_id": agent_id,
            "revision": revision,
            "version": definition.version,
            "kind": definition.kind,
            "status": "queued",
            "title": headline(text),
            "seconds": given.timeout_s or longest,
            "attempt": 0,
            "begun": False,
            "cancel_requested": False,
            "last_seq": 1,
            "created_at": now,
            "updated_at": now,
        }

        def write(db: sa.Connection) -> None:
            db.execute(_ADD, row)
            self._waiting = db.execute(_QUEUED).scalar_one()
            if self._waiting > (most := self._settings.max_queued):
                raise Problem(429, f"{most} runs are waiting already. Try again shortly.")
            db.execute(_ADD_INPUT, {"run_id": id, "input": given.input, "trace": trace})
            if cap:
                db.execute(
                    kept.insert().values(run_id=id, kind="cap", key=digest(""), value=["", cap])
                )
            self.timeline.add(db, id, 1, entry("user_message", text))
            self._queues.add_run(db, agent_id, id)
            self._agents.hold(db, agent_id)  # Last, since its other new runs wait meanwhile.

        return write


def why_no_cap(definition: Definition) -> str | None:
    """Return why a spending cap cannot hold for an agent, if it cannot."""
    if (profile := get_profile(definition.harness)).reports_cost:
        return None
    return f"{profile.title} reports no cost, so no cap can hold. Set it to 0, and use timeout_s."


def _checked_input(definition: Definition, input: dict[str, Any]) -> str:
    """Validate a run's input, and return it as the text of the timeline's first row."""
    if definition.workflow is not None:
        if violations := unmet_input(load_workflow(definition.workflow), input):
            raise invalid(*(BadField("input", "input_invalid", each) for each in violations))
        return json.dumps(input, ensure_ascii=False)
    try:
        return Task.model_validate(input).content
    except ValidationError as error:
        faults = error.errors()
    raise invalid(*fields_of([{**f, "loc": ("body", "input", *f["loc"])} for f in faults]))


def _summary(row: Any) -> dict[str, Any]:
    return {
        "run_id": row.id,
        "agent_id": row.agent_id,
        "agent_version": row.version,
        "revision": row.revision,
        "kind": row.kind,
        "status": row.status,
        "state": _STATES.get(row.status, "idle"),
        "title": row.title,
        "created_at": stamp(row.created_at),
        "updated_at": stamp(row.updated_at),
        "ended_at": row.ended_at and stamp(row.ended_at),
        "error": row.error,
        "cost": row.cost or {},
        "learning": row.learning,
    }


MAX_TEXT = 32_000
MAX_ROWS = 20_000
PAGE = 100
MAX_WAIT_SECONDS = 25
# Rows that this node writes wake their readers at once. Another node's are found by polling.
_POLL_SECONDS = 0.25
_ADD_ROW = timeline.insert()

Entry = dict[str, Any]


def entry(kind: str, text: str, **more: Any) -> Entry:
    return {"kind": kind, "text": text, **more}


def entry_for(event: JobEvent) -> Entry | None:
    """Return the timeline row for a job's event, or None if it has none."""
    match event:
        case Text(text):
            return entry("text_block", text)
        case ToolCall(id, name, arguments):
            return entry(
                "tool_use", json.dumps(arguments, ensure_ascii=False), tool=name, call_id=id
            )
        case ToolResult(id, name, text, is_error):
            return entry("tool_result", text, tool=name, call_id=id, is_error=is_error)
        case Fault(step, message):
            return entry("notice", f"Learning failed at its {step} step. {message}")
        case Step("handover", why):
            return entry("notice", f"The agent takes the job over from the workflow {why}")
        case Step("reflect"):
            return entry("notice", "The agent is asked what a later run should know.")
    return None


class Timeline:
    def __init__(self, database: Database, get_run: Callable[[str], Run]) -> None:
        self._database = database
        self._get_run = get_run
        self._waiting: dict[str, set[Callable[[], object]]] = {}
        self._lock = threading.Lock()
        self._closing = False

    def read(self, run_id: str, after: int = 0) -> TimelinePage:
        # The run first: its last row is written with its end, so `final` never comes too soon.
        run = self._get_run(run_id)
        query = timeline.select().where(timeline.c.run_id == run_id, timeline.c.seq > after)
        found = self._database.rows(query.order_by(timeline.c.seq).limit(PAGE + 1))
        rows = [_row(run_id, each.seq, each.row) for each in found[:PAGE]]
        return TimelinePage(
            run_id=run_id,
            status=run.status,
            state=run.state,
            rows=rows,
            next_after=rows[-1].seq if rows else after,
            unchanged=not rows,
            has_more=len(found) > PAGE,
            final=run.ended_at is not None and len(found) <= PAGE,
            cost=run.cost,
        )

    async def wait(self, run_id: str, after: int, seconds: float) -> TimelinePage:
        """Return the rows past `after`, as soon as there are any, the run ends or time is up."""
        deadline = time.monotonic() + seconds
        with self._listening(run_id) as changed:
            while True:
                changed.clear()
                page = await run_in_threadpool(self.read, run_id, after)
                left = deadline - time.monotonic()
                if page.rows or page.final or left <= 0 or self._closing:
                    return page
                with suppress(TimeoutError):
                    pause = min(left, _POLL_SECONDS) if self._database.shared else left
                    await asyncio.wait_for(changed.wait(), pause)

    async def follow(self, run_id: str, after: int = 0) -> AsyncIterator[TimelinePage]:
        """Yield pages until the final one or a shutdown. An empty page is a keep-alive."""
        while not self._closing:
            page = await self.wait(run_id, after, MAX_WAIT_SECONDS / 2)
            yield page
            if page.final:
                return
            after = page.next_after

    def add(self, db: sa.Connection, run_id: str, seq: int, entry: Entry) -> None:
        text = entry["text"]
        row = {**entry, "text": text[:MAX_TEXT], "truncated": len(text) > MAX_TEXT}
        db.execute(_ADD_ROW, {"run_id": run_id, "seq": seq, "row": row | {"at": time.time()}})

    def announce(self, run_id: str) -> None:
        """Wake the run's readers. Call this once the change is committed."""
        with self._lock:
            for wake in self._waiting.get(run_id, ()):
                wake()

    def close(self) -> None:
        """Disconnect every reader. Each can resume from its last row, here or on another node."""
        self._closing = True
        for run_id in list(self._waiting):
            self.announce(run_id)

    @contextmanager
    def _listening(self, run_id: str) -> Iterator[asyncio.Event]:
        changed, loop = asyncio.Event(), asyncio.get_running_loop()

        def wake() -> None:
            loop.call_soon_threadsafe(changed.set)

        with self._lock:
            self._waiting.setdefault(run_id, set()).add(wake)
        try:
            yield changed
        finally:
            with self._lock:
                self._waiting[run_id].remove(wake)
                if not self._waiting[run_id]:
                    del self._waiting[run_id]


def headline(text: str) -> str:
    return one_line(text.strip()[:400].partition("\n")[0])[:120]


def _row(run_id: str, seq: int, row: Entry) -> Row:
    summary = ": ".join(filter(None, [row.get("tool"), headline(row["text"])]))
    more = {"at": stamp(row["at"]), "id": f"{run_id}:{seq}", "seq": seq, "summary": summary}
    return Row.model_validate(row | more)
