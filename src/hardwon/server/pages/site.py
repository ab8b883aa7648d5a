"""List the pages that every store has, and serve them for one local store.

The overview page is here too. Nothing here needs the server's database.
"""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response

from hardwon.api import Store
from hardwon.evidence.counts import Fates, Trend
from hardwon.server.auth import Access, AuthMiddleware
from hardwon.server.pages import (
    mistake_pages,
    note_pages,
    review_pages,
    run_pages,
    tidy_pages,
    workflow_pages,
)
from hardwon.server.pages.figures import Plot, bars, lines
from hardwon.server.pages.render import redirect
from hardwon.server.pages.request import Page, PageRequest, Site, not_found, route
from hardwon.server.pages.sign_in import SignIn, is_public, local_address


def show_overview(request: PageRequest) -> Response:
    """Show the first page: how the runs are going, and what needs a person."""
    store = request.store
    stats, attention = store.stats(limit=0), store.attention(request.project)
    if not (stats.runs or any(stats.statuses.values()) or any(attention)):
        return request.render("getting-started")
    fates = store.fates()
    return request.render(
        "overview",
        stats=stats,
        attention=attention,
        shares=_shares_plot(store.trend()) if stats.runs else None,
        fates=fates,
        decisions=_fates_plot(fates),
        newest=store.browse(order="newest", limit=5).items,
    )


def undo(request: PageRequest) -> Response:
    """Take back the change that a page has just reported, and return to that page."""
    if (change := request.form.get("change", "")).startswith(note_pages.MOVED):
        return note_pages.move_back(request, change)
    with request.changing() as store:
        store.revert_all(change.split(","))
    card = quote(request.form.get("card", ""), safe="")
    to = local_address(request.form.get("next", "")) + (card and f"#{card}")
    return request.redirect_with("Undone.", to)


PAGES = (
    Page("/", "overview", show_overview),
    Page("/review", "review", review_pages.show, review_pages.act),
    Page("/review/stale", "review", note_pages.show_stale, note_pages.act_on_stale),
    Page("/review/tidy", "review", tidy_pages.show, tidy_pages.act),
    Page("/notes", "notes", note_pages.show_all, note_pages.add),
    Page("/notes/{name:path}", "notes", note_pages.show, note_pages.act),
    Page("/runs", "runs", run_pages.show_all),
    Page("/runs/{name}", "runs", run_pages.show, run_pages.act),
    Page("/workflows", "workflows", workflow_pages.show_all),
    Page("/workflows/{name}", "workflows", workflow_pages.show, workflow_pages.act),
    Page("/undo", "", lambda request: redirect(request.url()), undo),
    Page("/{name:path}", "", not_found),
)
# These read the project, and the conversations on this machine.
LOCAL_PAGES = (Page("/mistakes", "mistakes", mistake_pages.show),)


_HINT = "Open the address that hardwon ui printed in your terminal, or paste it here."


def local_app(
    store: Store, access: Access, tickets: Collection[str] = (), project: Path | None = None
) -> Starlette:
    """Build the application for `hardwon ui`."""
    sign_in = SignIn(access, _HINT, tickets)
    name = store.role.name.title() if store.role.private else store.path.name

    def find_site(http: Request) -> Site:
        layer = store.layer(asked) if (asked := http.query_params.get("store")) else store
        site = Site(name, lambda: layer, lambda: nullcontext(layer), project=project, home=store)
        if layer is store:
            return site
        # Its notes are not about this project's files alone.
        return replace(site, name=layer.role.name, layer=layer.role.name, project=None)

    routes = [*sign_in.routes(), *(route(page, sign_in, find_site) for page in LOCAL_PAGES + PAGES)]
    return Starlette(
        routes=routes, middleware=[Middleware(AuthMiddleware, access, is_public, sign_in.refuse)]
    )


def _shares_plot(trend: Trend) -> Plot:
    step, periods = trend
    if all(p.success + p.failure == p.runs for p in periods):
        shares = {("Succeeded", "good"): [(p.success, p.runs) for p in periods]}
    else:  # Many hosts report only failures.
        shares = {("Failed", "bad"): [(p.failure, p.runs) for p in periods]}
    shares["Served by a workflow", "info"] = [(p.served, p.runs) for p in periods]
    return lines(step, [p.start for p in periods], shares)


def _fates_plot(fates: Fates) -> Plot | None:
    if not fates.periods:
        return None
    starts, *counts = zip(*fates.periods, strict=True)
    names = (("Accepted", "good"), ("Held", "warn"), ("Turned down", "bad"))
    return bars(fates.step, starts, dict(zip(names, counts, strict=True)))
