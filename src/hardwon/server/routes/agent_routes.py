"""The endpoints for agents and their revisions, and for runs and their timelines."""

import json
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.sse import EventSourceResponse, format_sse_event

from hardwon.server.bodies import (
    AGENT_ID,
    RUN_ID,
    Agent,
    AgentInput,
    AgentList,
    Cancellation,
    CurrentInput,
    EditInput,
    RevisionList,
    Run,
    RunInput,
    RunList,
    Status,
    TimelinePage,
)
from hardwon.server.routes import IfMatch, Key, Limit, ServiceDep
from hardwon.server.run_records import MAX_WAIT_SECONDS

agent_router = APIRouter(prefix="/agents", tags=["agents"])
run_router = APIRouter(tags=["runs"])
ROUTERS = (agent_router, run_router)

Cursor = Annotated[str | None, Query(pattern=RUN_ID)]
Archived = Annotated[Literal["false"], Query(description="This server archives nothing.")]
STREAM = "text/event-stream"
_RECONNECT_MS = 1000


def _with_etag(agent: Agent, response: Response) -> Agent:
    response.headers["ETag"] = f'"{agent.revision}"'
    return agent


def _warnings(service: ServiceDep, agent: Agent, body: AgentInput) -> list[str]:
    found = service.warnings(agent.definition)
    if body.definition.tools is not None:
        found.append("An empty list of tools takes none away. Runs keep their harness's own.")
    return found


@agent_router.post("", status_code=201)
def create_agent(
    service: ServiceDep, body: AgentInput, response: Response, key: Key = None
) -> Agent:
    agent = service.agents.create(body, key)
    agent.warnings = _warnings(service, agent, body)
    response.headers["Location"] = f"/v2/agents/{agent.agent_id}"
    return _with_etag(agent, response)


@agent_router.get("")
def list_agents(
    service: ServiceDep,
    limit: Limit = 20,
    cursor: Annotated[str | None, Query(pattern=AGENT_ID)] = None,
    archived: Archived = "false",
) -> AgentList:
    return service.agents.list(limit, cursor)


@agent_router.get("/{agent_id}")
def get_agent(service: ServiceDep, agent_id: str, response: Response) -> Agent:
    return _with_etag(service.agents.get(agent_id), response)


@agent_router.delete("/{agent_id}", status_code=204)
def remove_agent(service: ServiceDep, agent_id: str) -> None:
    """Remove an agent and delete its runs. Its notes stay, for a new agent with the same id."""
    service.deletion.remove_agent(agent_id)


@agent_router.put("/{agent_id}/definition")
def edit_agent(
    service: ServiceDep,
    agent_id: str,
    body: EditInput,
    response: Response,
    if_match: IfMatch = None,
) -> Agent:
    """Add a revision, unless nothing changes."""
    agent = service.agents.edit(agent_id, body, if_match)
    agent.warnings = _warnings(service, agent, body)
    return _with_etag(agent, response)


@agent_router.get("/{agent_id}/revisions")
def list_revisions(
    service: ServiceDep,
    agent_id: str,
    limit: Limit = 20,
    cursor: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
) -> RevisionList:
    return service.agents.revisions(agent_id, limit, cursor)


@agent_router.post("/{agent_id}/current")
def make_current(
    service: ServiceDep,
    agent_id: str,
    body: CurrentInput,
    response: Response,
    if_match: IfMatch = None,
) -> Agent:
    """Choose the revision that new runs use."""
    return _with_etag(service.agents.make_current(agent_id, body.revision, if_match), response)


@run_router.post("/agents/{agent_id}/runs", status_code=202)
def start_run(
    service: ServiceDep, agent_id: str, body: RunInput, response: Response, key: Key = None
) -> Run:
    run = service.runs.start(agent_id, body, key)
    response.headers["Location"] = f"/v2/runs/{run.run_id}"
    return run


@run_router.get("/agents/{agent_id}/runs")
def list_agent_runs(
    service: ServiceDep,
    agent_id: str,
    limit: Limit = 20,
    cursor: Cursor = None,
    status: Status | None = None,
) -> RunList:
    return service.runs.list(agent_id, limit, cursor, status)


@run_router.get("/runs")
def list_runs(
    service: ServiceDep,
    limit: Limit = 20,
    cursor: Cursor = None,
    status: Status | None = None,
    agent: str | None = None,
    revision: Annotated[int | None, Query(ge=1, lt=2**31)] = None,
    archived: Archived = "false",
) -> RunList:
    return service.runs.list(agent, limit, cursor, status, revision)


@run_router.get("/runs/{run_id}")
def get_run(service: ServiceDep, run_id: str) -> Run:
    return service.runs.get(run_id)


@run_router.delete("/runs/{run_id}", status_code=204)
def delete_run(service: ServiceDep, run_id: str) -> None:
    """Delete a run that has ended. Its notes and their evidence stay."""
    service.deletion.delete_run(run_id)


@run_router.post("/runs/{run_id}/cancel", status_code=202)
def cancel_run(service: ServiceDep, run_id: str) -> Cancellation:
    return service.runs.cancel(run_id)


@run_router.get(
    "/runs/{run_id}/timeline",
    response_model=TimelinePage,
    responses={200: {"content": {STREAM: {}}}},
)
async def read_timeline(
    service: ServiceDep,
    request: Request,
    run_id: str,
    after: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    wait_ms: Annotated[int, Query(ge=0, le=MAX_WAIT_SECONDS * 1000)] = 0,
    last_event: Annotated[int | None, Header(alias="Last-Event-ID", ge=0, lt=2**31)] = None,
) -> Any:
    """A long poll; or with `Accept: text/event-stream`, `rows` events and then `end`."""
    if STREAM not in request.headers.get("accept", ""):
        return await service.timeline.wait(run_id, after, wait_ms / 1000)
    after = after if last_event is None else last_event
    await service.timeline.wait(run_id, after, 0)  # A 404 must come before the stream does.
    pages = service.timeline.follow(run_id, after)
    return EventSourceResponse(_events(pages), headers={"X-Accel-Buffering": "no"})


async def _events(pages: AsyncIterator[TimelinePage]) -> AsyncIterator[bytes]:
    yield format_sse_event(retry=_RECONNECT_MS)
    async for page in pages:
        if page.rows:
            yield format_sse_event(
                data_str=page.model_dump_json(), event="rows", id=str(page.next_after)
            )
        if page.final:
            end = page.model_dump(mode="json", exclude={"rows"}) | {"reason": "terminal"}
            yield format_sse_event(data_str=json.dumps(end), event="end")
        elif not page.rows:
            yield format_sse_event(comment="waiting")
