"""The server's application with its pages, including those that only a server has.

The pages that start, watch, cancel and delete runs are here.
"""

import secrets
from collections.abc import Mapping
from functools import partial
from typing import Any

from fastapi import FastAPI
from fastapi.sse import format_sse_event
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from hardwon.errors import HardwonError, Missing
from hardwon.evidence.decline import Decline, find_decline
from hardwon.server.app import create_app
from hardwon.server.auth import API
from hardwon.server.bodies import Run, RunInput
from hardwon.server.pages import run_pages
from hardwon.server.pages.definition_pages import DefinitionPages, as_invalid, dollars, json_object
from hardwon.server.pages.render import HEADERS, compile_templates, fragment
from hardwon.server.pages.request import Page, PageRequest, Site, fingerprint, route
from hardwon.server.pages.sign_in import SignIn, is_public
from hardwon.server.pages.site import PAGES
from hardwon.server.problems import Problem, as_problem, reply
from hardwon.server.service import Service

_POLL_MS = 700
_RUNS_COMPARED = 200

_HINT = "The token is HARDWON_TOKEN, or else the file .token in the server's data folder."


def served_app(service: Service) -> FastAPI:
    """Build the API with the pages added, behind the same authentication."""
    compile_templates()
    sign_in, pages = SignIn(service.access, _HINT), AgentPages(service)
    definitions = DefinitionPages(service)

    def refuse(problem: Problem, scope: Scope) -> Response:
        return (reply if scope["path"].startswith(API) else sign_in.refuse)(problem, scope)

    def find_site(http: Request) -> Site:
        return pages.site(http.path_params["agent"])

    own = (
        Page("/runs", "runs", pages.show_runs, pages.start),
        Page("/runs/{name}", "runs", pages.show_run, pages.act_on_run),
        Page("/runs/{name}/events", "runs", pages.poll),
        Page("/definition", "definition", definitions.show, definitions.act),
    )
    shared = (page for page in PAGES if page.section != "runs")
    app = create_app(service, is_public, refuse)
    app.router.routes += [
        *sign_in.routes(),
        route(
            Page("/", "agents", definitions.show_all, definitions.create),
            sign_in,
            lambda http: None,
        ),
        *(
            route(
                page._replace(path=f"/agents/{{agent}}{page.path}".rstrip("/")), sign_in, find_site
            )
            for page in (*own, *shared)
        ),
    ]
    return app


class AgentPages:
    """The handlers of the pages that need the service."""

    def __init__(self, service: Service) -> None:
        self._service = service

    def site(self, agent: str) -> Site:
        agents, stores = self._service.agents, self._service.stores
        try:
            name = agents.definition(agent, agents.row(agent).current).name
        except Missing:
            raise Missing("No agent has that id.") from None
        changing = partial(stores.changing, agent, create=True)
        decline = partial(self._decline, agent)
        return Site(name, partial(stores.reading, agent), changing, agent, None, decline)

    def _decline(self, agent: str) -> Decline | None:
        runs = reversed(self._service.runs.list(agent, _RUNS_COMPARED).runs)
        ended = (run.status for run in runs if run.status in ("completed", "failed"))
        return find_decline([status == "completed" for status in ended])

    def show_runs(self, request: PageRequest, error: HardwonError | None = None) -> Response:
        if request.query.keys() & {"given", "outcome"}:
            return run_pages.show_all(request)
        agent = self._service.agents.get(request.agent)
        listed = self._service.runs.list(agent.agent_id, run_pages.PAGE, request.cursor)
        return request.render(
            "agent-runs",
            error,
            agent=agent,
            warnings=self._service.warnings(agent.definition),
            found=[(run, run_pages.find(request.store_if_any, run.run_id)) for run in listed.runs],
            cursor=listed.next_cursor,
            nonce=secrets.token_hex(12),
        )

    def start(self, request: PageRequest) -> Response:
        agent = self._service.agents.get(request.agent)
        try:
            # A form that is sent twice starts one run.
            key = fingerprint(dict(request.form)) if request.form.get("nonce") else None
            run = self._service.runs.start(agent.agent_id, _input(agent.kind, request.form), key)
        except HardwonError as error:
            return self.show_runs(request, error)
        return request.redirect_with("The run has started.", request.url("runs", run.run_id))

    def show_run(self, request: PageRequest, error: HardwonError | None = None) -> Response:
        if (run := self._find(request)) is None:
            return run_pages.show(request, error)  # The run was recorded by another host.
        events = self._service.timeline.read(run.run_id, request.number("after"))
        return request.render("agent-run", error, events=events, **self._state(request, run))

    def act_on_run(self, request: PageRequest) -> Response:
        if request.form.get("do") not in ("cancel", "delete") or self._find(request) is None:
            return run_pages.act(request, self.show_run)
        if request.form["do"] == "delete":
            self._service.deletion.delete_run(request.name)
            return request.redirect_with("The run is deleted. Its notes stay.", request.url("runs"))
        asked = self._service.runs.cancel(request.name).cancel_requested
        return request.redirect_with(
            "The run was asked to stop." if asked else "It had ended already.", request.here()
        )

    def poll(self, request: PageRequest) -> Response:
        """Send what is new as server-sent events, and close. The browser then asks again.

        It has only six connections to a host, so a page that held one could freeze the others.
        """
        if (run := self._find(request)) is None:
            raise Missing("This agent has no run with that id.")
        row, _, shown = request.http.headers.get("last-event-id", "").partition(".")
        after = int(row) if row.isdecimal() and len(row) < 8 else request.number("after")
        page = self._service.timeline.read(run.run_id, after)
        state = fingerprint(run.model_dump(mode="json", exclude={"updated_at"}))
        pause = 0 if page.has_more else _POLL_MS
        events = [format_sse_event(retry=pause)]
        if page.rows:
            rows = fragment("events", {"events": page})
            events.append(format_sse_event(data_str=rows, event="rows", id=f"{page.next_after}."))
        if page.rows or state != shown:
            parts = fragment("agent-run-state", {"request": request, **self._state(request, run)})
            id = f"{page.next_after}.{state}"
            events.append(format_sse_event(data_str=parts, event="state", id=id))
        if page.final and not _is_live(run):
            events.append(format_sse_event(data_str=run.status, event="end"))
        return Response(b"".join(events), headers=HEADERS, media_type="text/event-stream")

    def _state(self, request: PageRequest, run: Run) -> dict[str, Any]:
        return run_pages.record(request.store_if_any, run.run_id) | {
            "run": run,
            "live": _is_live(run),
        }

    def _find(self, request: PageRequest) -> Run | None:
        try:
            run = self._service.runs.get(request.name)
        except HardwonError as error:
            if as_problem(error).status not in (404, 410):  # The store outlives a deleted run.
                raise
            return None
        return run if run.agent_id == request.agent else None


def _is_live(run: Run) -> bool:
    return run.ended_at is None or bool(run.learning and run.learning.pending)


def _input(kind: str, form: Mapping[str, str]) -> RunInput:
    text, data = form.get("text", ""), form.get("data", "")
    given: dict[str, Any] = {"content": text}
    if kind == "workflow":
        given = json_object(text, "A workflow's input")
    elif data.strip():
        given["data"] = json_object(data, "The data")
    try:
        return RunInput(input=given, max_cost_usd=dollars(form.get("max_cost_usd", "")))
    except ValidationError as error:
        raise as_invalid(error) from None
