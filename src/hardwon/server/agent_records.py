"""Create, edit and read agents in the database. Each edit adds an immutable revision."""

import os
import re
import time
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import sqlalchemy as sa

from hardwon.errors import Contended, Missing
from hardwon.notes.layout import CAPS
from hardwon.server.bodies import (
    AGENT_ID,
    Agent,
    AgentInput,
    AgentList,
    Definition,
    DefinitionInput,
    Revision,
    RevisionList,
    RunCounts,
    next_cursor,
)
from hardwon.server.database import (
    NOT_DELETED,
    Database,
    agents,
    create_once,
    digest,
    revisions,
    runs,
)
from hardwon.server.problems import BadField, Problem, invalid
from hardwon.workflows.canonical import stamp
from hardwon.workflows.document import WorkflowInvalid, load_workflow

# An attempt fails only when a concurrent edit succeeds.
_TRIES = 100
_KEPT_BY_AN_EDIT = {"name", "description", "harness", "learning", "max_cost_usd"}
# A removed agent keeps its row, with no current revision, so that revision numbers never repeat.
_REMOVED = 0
_PRESENT = agents.select().where(agents.c.current != _REMOVED)
_ONE = _PRESENT.where(agents.c.id == sa.bindparam("id"))
_RUNS = sa.select(sa.func.count()).where(runs.c.agent_id == sa.bindparam("id"), NOT_DELETED)
_LIVE = _RUNS.where(runs.c.status.in_(["queued", "working"]))
_COUNTS = sa.select(_RUNS.scalar_subquery(), _LIVE.scalar_subquery())


class Agents:
    """The server's agents and their revisions."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.definition = lru_cache(maxsize=128)(self._definition)

    def create(self, given: AgentInput, key: str | None = None) -> Agent:
        id = new_agent_id(given.definition)

        def prepare() -> Callable[[sa.Connection], None]:
            definition, now = next_definition(id, given.definition, None), time.time()
            first = {"current": 1, "revisions": 1, "uncurated": 0, "store_changes": 0, "purges": 0}

            # Ids name folders and repositories, where letter case may make no difference.
            twin = self._database.row(
                agents.select().where(sa.func.lower(agents.c.id) == id.lower())
            )
            if twin and (twin.id != id or twin.current != _REMOVED):
                raise _id_taken()

            def write(db: sa.Connection) -> None:
                number = twin.revisions + 1 if twin else 1
                if twin:
                    back = {"current": number, "revisions": number, "updated_at": now}
                    db.execute(agents.update().filter_by(id=id).values(back))
                else:
                    db.execute(
                        agents.insert().values(id=id, created_at=now, updated_at=now, **first)
                    )
                db.execute(_new_revision(number, None, definition, given.note))

            return write

        try:
            return self.get(create_once(self._database, ("agents", key), given, id, prepare))
        except sa.exc.IntegrityError:
            raise _id_taken() from None

    def remove(self, db: sa.Connection, id: str) -> None:
        """Remove an agent within a transaction. Its store and its past revisions stay."""
        db.execute(
            agents.update().filter_by(id=id).values(current=_REMOVED, updated_at=time.time())
        )

    def hold(self, db: sa.Connection, id: str) -> None:
        """Keep an agent from being removed until a transaction that has written something ends."""
        if db.execute(_ONE.with_for_update(), {"id": id}).first() is None:
            raise Missing("That agent has just been removed.")

    def edit(self, id: str, given: AgentInput, if_match: str | None = None) -> Agent:
        for _ in range(_TRIES):
            # Rebuilt on each attempt, so that omitted fields come from the latest revision.
            row = self._row_if_match(id, if_match)
            before = self.definition(id, row.current)
            definition = next_definition(id, given.definition, before)
            if definition == before or self._add_revision(row, definition, given.note):
                return self.get(id)
        raise Contended("Other edits kept conflicting with this one. Try again.")

    def make_current(self, id: str, revision: int, if_match: str | None = None) -> Agent:
        row = self._row_if_match(id, if_match)
        self.definition(id, revision)
        move = agents.update().where(agents.c.id == id, agents.c.current != _REMOVED)
        if if_match and if_match.strip() != "*":
            move = move.where(agents.c.current == row.current)
        if not self._database.write(move.values(current=revision, updated_at=time.time())):
            raise _etag_mismatch()
        return self.get(id)

    def get(self, id: str) -> Agent:
        return self._agent(self.row(id))

    def list(self, limit: int = 20, cursor: str | None = None) -> AgentList:
        query = _PRESENT.where(agents.c.id > (cursor or "")).order_by(agents.c.id)
        rows = self._database.rows(query.limit(limit + 1))
        found = [self._agent(row) for row in rows[:limit]]
        return AgentList(agents=found, next_cursor=next_cursor(rows, limit, "id"))

    def revisions(self, id: str, limit: int = 20, cursor: int | None = None) -> RevisionList:
        """List an agent's revisions, newest first."""
        agent = self.row(id)
        query = revisions.select().where(
            revisions.c.agent_id == id, revisions.c.revision < (cursor or agent.revisions + 1)
        )
        rows = self._database.rows(query.order_by(revisions.c.revision.desc()).limit(limit + 1))
        found = [
            Revision(
                revision=row.revision,
                version=row.version,
                parent=row.parent,
                kind=(definition := Definition(**row.definition)).kind,
                current=row.revision == agent.current,
                note=row.note,
                created_at=stamp(row.created_at),
                definition=definition,
            )
            for row in rows[:limit]
        ]
        return RevisionList(revisions=found, next_cursor=next_cursor(rows, limit, "revision"))

    def row(self, id: str) -> Any:
        row = self._database.row(_ONE, id=id) if re.fullmatch(AGENT_ID, id) else None
        if row is None:
            raise Missing("No agent has that id. GET /v2/agents lists them.")
        return row

    def _definition(self, id: str, revision: int) -> Definition:
        query = revisions.select().where(
            revisions.c.agent_id == id, revisions.c.revision == revision
        )
        if (row := self._database.row(query)) is None:
            raise invalid(BadField("revision", "unknown", "The agent has no such revision."))
        return Definition(**row.definition)

    def _row_if_match(self, id: str, if_match: str | None) -> Any:
        row = self.row(id)
        tags = {tag.strip().strip('"') for tag in (if_match or "*").split(",")}
        if not tags & {"*", str(row.current)}:
            raise _etag_mismatch()
        return row

    def _add_revision(self, row: Any, definition: Definition, note: str | None) -> bool:
        """Add the revision, unless the agent has changed since `row` was read."""
        number = row.revisions + 1
        move = agents.update().where(
            agents.c.id == row.id,
            agents.c.current == row.current,
            agents.c.revisions == row.revisions,
        )
        with self._database.transaction() as db:
            values = {"current": number, "revisions": number, "updated_at": time.time()}
            if moved := bool(db.execute(move.values(values)).rowcount):
                db.execute(_new_revision(number, row.current, definition, note))
        return moved

    def _agent(self, row: Any) -> Agent:
        count, live = self._database.row(_COUNTS, id=row.id)
        definition = self.definition(row.id, row.current)
        return Agent(
            agent_id=row.id,
            definition=definition,
            kind=definition.kind,
            revision=row.current,
            revisions=row.revisions,
            runs=RunCounts(count=count, live=live),
            created_at=stamp(row.created_at),
            updated_at=stamp(row.updated_at),
        )


def _new_revision(
    number: int, parent: int | None, definition: Definition, note: str | None
) -> sa.Executable:
    return revisions.insert().values(
        agent_id=definition.id,
        revision=number,
        parent=parent,
        version=definition.version,
        note=note,
        definition=definition.model_dump(),
        created_at=time.time(),
    )


def _id_taken() -> Problem:
    message = "An agent has that id already, in some letter case. Edit it, or choose another id."
    return Problem(409, message, "agent_exists")


def _etag_mismatch() -> Problem:
    return Problem(412, "The agent has changed since that ETag. Read it again.")


def new_agent_id(given: DefinitionInput) -> str:
    words = "-".join(re.findall("[a-z0-9]+", (given.name or "").lower()))[:40].rstrip("-")
    return given.id or f"{words or 'agent'}-{os.urandom(4).hex()}"


def next_definition(id: str, given: DefinitionInput, before: Definition | None) -> Definition:
    """Build the next definition from what a client sent and the revision before it."""
    if faults := list(_faults(given, before)):
        raise invalid(*(f._replace(field=f"definition.{f.field}") for f in faults))
    kept = before.model_dump(include=_KEPT_BY_AN_EDIT) if before else {}
    fields = {"learning": False, **kept, **given.model_dump(exclude_none=True), "id": id}
    if given.workflow is not None:
        del fields["learning"]
    definition = Definition(**fields)
    definition.max_cost_usd = definition.max_cost_usd or None
    definition.version = digest(definition.model_dump())[:16]
    return definition


def _faults(given: DefinitionInput, before: Definition | None) -> Iterator[BadField]:
    if before is None and given.name is None:
        yield BadField("name", "missing", "A new agent needs a name.")
    if given.id and given.id.lower().endswith((".", ".git", ".lock")):
        yield BadField(
            "id", "invalid", "It names a repository, so it cannot end in ., .git or .lock."
        )
    for name in ("id", "name", "description") if before else ():
        if getattr(given, name) not in (None, getattr(before, name)):
            yield BadField(name, "immutable", "An edit cannot change it. Leave it out.")
    if (given.instructions is None) == (given.workflow is None):
        yield BadField("instructions", "one_of", "Give instructions or a workflow, and not both.")
    if given.instructions and len(given.instructions.encode()) > CAPS.rules:
        yield BadField("instructions", "too_long", f"They may be {CAPS.rules >> 10} KB at most.")
    if given.workflow is None:
        return
    if given.learning is not None:
        yield BadField("learning", "not_allowed", "A workflow does not learn. Leave it out.")
    try:
        load_workflow(given.workflow)
    except WorkflowInvalid as error:
        for problem in error.problems:
            where = problem.pointer.replace("/", ".")
            yield BadField(f"workflow{where}", error.code, problem.message)
