"""The server's application with the pages on it, behind the same gate as its API."""

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Scope

from hardwon.server.access import API
from hardwon.server.app import create_app
from hardwon.server.pages.agents import AgentPages
from hardwon.server.pages.door import Door, is_public
from hardwon.server.pages.render import compile_templates
from hardwon.server.pages.sitemap import PAGES
from hardwon.server.pages.visit import Home, Page, route
from hardwon.server.problems import Problem, reply
from hardwon.server.service import Service

_HINT = "The token is HARDWON_TOKEN, or else the file .token in the server's data folder."


def served_app(service: Service) -> FastAPI:
    compile_templates()
    door, pages = Door(service.access, _HINT), AgentPages(service)

    def refuse(problem: Problem, scope: Scope) -> Response:
        return (reply if scope["path"].startswith(API) else door.refuse)(problem, scope)

    def find_home(request: Request) -> Home:
        return pages.home(request.path_params["agent"])

    own = (
        Page("/runs", "runs", pages.show_runs, pages.start),
        Page("/runs/{name}", "runs", pages.show_run, pages.act_on_run),
        Page("/runs/{name}/events", "runs", pages.stream),
    )
    shared = (page for page in PAGES if page.section != "runs")
    app = create_app(service, is_public, refuse)
    app.router.routes += [
        *door.routes(),
        route(Page("/", "agents", pages.show_agents), door, lambda request: None),
        *(
            route(page._replace(path=f"/agents/{{agent}}{page.path}".rstrip("/")), door, find_home)
            for page in (*own, *shared)
        ),
    ]
    return app
