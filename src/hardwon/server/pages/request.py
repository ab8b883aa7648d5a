"""Route a request to a page's handler, and give the handler its store, form and replies."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from hardwon.api import Store
from hardwon.errors import Blocked, HardwonError, Invalid, Missing, TooLarge
from hardwon.evidence.decline import Decline
from hardwon.guard.guard import Guard
from hardwon.server.auth import KEY
from hardwon.server.pages.flash import Flash
from hardwon.server.pages.render import html, redirect
from hardwon.server.pages.sign_in import SignIn, read_form
from hardwon.server.problems import NoStore, Problem, as_problem
from hardwon.store.follow import refresh

_Item = TypeVar("_Item")
_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


class Outdated(Blocked):
    """What a person acted on has changed since their page showed it."""


@dataclass(frozen=True)
class Site:
    """The store that a set of pages shows. `agent` is the id of a server's agent."""

    name: str
    reading: Callable[[], Store]
    changing: Callable[[], AbstractContextManager[Store]]
    agent: str | None = None
    project: Path | None = None
    """The project folder, in which the files that notes mention should exist."""
    decline: Callable[[], Decline | None] = lambda: None
    """Looks for failing runs in a server's own records, for an agent whose store has none."""
    home: Store | None = None
    """The store that `hardwon ui` was opened on, whose other layers can be shown too."""
    layer: str = ""
    """The name of the layer that is shown, unless that is `home` itself."""

    @property
    def base(self) -> str:
        return f"/agents/{self.agent}" if self.agent else ""


class Pager(NamedTuple):
    """One page of a list."""

    number: int
    size: int
    total: int = 0

    @property
    def offset(self) -> int:
        return (self.number - 1) * self.size


def fingerprint(*shown: object) -> str:
    """Hash what a page shows. Its form sends that back, so an action can detect a change."""
    return hashlib.sha256(json.dumps(shown).encode()).hexdigest()[:24]


class PageRequest:
    """One request for a page: its store, what was sent, and the ways to reply."""

    def __init__(self, http: Request, sign_in: SignIn, section: str) -> None:
        self.http = http
        self.query = http.query_params
        self.form: Mapping[str, str] = {}
        self.section = section
        self.csrf = sign_in.access.csrf
        self.site: Site | None = None
        self.store_if_any: Store | None = None
        self._store_error: HardwonError = Missing("There is no page at this address.")
        self.key = sign_in.access.key_of(http.cookies.get(sign_in.access.cookie, ""))
        self._flash = sign_in.flash
        self._changes: list[str] = []
        self._warned: list[str] = []

    def open_site(self, site: Site) -> None:
        """Open the site's store. If that fails, only the pages that need the store fail."""
        self.site = site
        try:
            self.store_if_any = site.reading()
        except HardwonError as error:
            self._store_error = error

    @property
    def store(self) -> Store:
        if self.store_if_any is None:
            raise self._store_error
        return self.store_if_any

    @property
    def project(self) -> Path | None:
        return self.site.project if self.site else None

    @property
    def name(self) -> str:
        return str(self.http.path_params["name"])

    @property
    def agent(self) -> str:
        return str(self.http.path_params["agent"])

    @property
    def cursor(self) -> str | None:
        cursor = self.query.get("cursor", "")
        return cursor if cursor.isascii() and cursor.isprintable() else None

    @property
    def kept(self) -> dict[str, str]:
        """The query that every link and form of this site has to carry."""
        kept = {KEY: self.key, "store": self.site.layer if self.site else ""}
        return {name: value for name, value in kept.items() if value}

    @cached_property
    def layers(self) -> dict[str, Store]:
        """The stores to choose among, by their name in an address, which for the first is empty."""
        if self.site is None or (home := self.site.home) is None:
            return {}
        others: list[Store] = []
        with suppress(HardwonError):  # Even the page that reports the fault has this menu.
            others = home.layers()[1:]
        return {"": home} | {each.role.name: each for each in others}

    @contextmanager
    def changing(self) -> Iterator[Store]:
        """Yield the store for a change. Warnings meanwhile, such as a failed push, are shown."""
        assert self.site
        token = _warnings.set(self._warned)
        try:
            with self.site.changing() as store, store.recording() as self._changes:
                # Fetch teammates' changes first. If the remote is down, the push will report it.
                refresh(store.repo, say=lambda _: None)
                yield store
        finally:
            _warnings.reset(token)

    def all_changes(self) -> str:
        """Return the changes that the request made, one in each store, for a single Undo."""
        return ",".join(self._changes)

    def action(self, choices: Mapping[str, _Item]) -> _Item:
        """Return the choice that the form's `do` field names."""
        if (choice := choices.get(self.form.get("do", ""))) is None:
            raise Invalid("This page has no such action. Load it again.")
        return choice

    def number(self, name: str) -> int:
        given = self.query.get(name, "")
        return int(given) if given.isdecimal() and len(given) < 8 else 0

    def paged(
        self, size: int, read: Callable[[int], tuple[Sequence[_Item], int]], more: int = 0
    ) -> tuple[Sequence[_Item], Pager]:
        """Read the requested page of a list. `read(offset)` returns the items and their total.

        A page past the end gives the last one, since a queue shrinks as it is worked through.
        `more` items of the next page are included.
        """
        pager = Pager(self.number("page") or 1, size)
        items, total = read(pager.offset)
        if total and not items:
            pager = Pager(-(-total // size), size)
            items, total = read(pager.offset)
        return items[: size + more], pager._replace(total=total)

    def url(self, *parts: str, **query: object) -> str:
        path = "/".join([self.site.base if self.site else "", *map(quote, parts)])
        return _address(path, {**self.kept, **query})

    def root(self, *parts: str) -> str:
        """Return an address on the server, outside this site."""
        return _address("/".join(["", *map(quote, parts)]), {KEY: self.key})

    def here(self, **changes: object) -> str:
        """Return this page's address, with some of its query changed."""
        return _address(quote(self.http.scope["path"]), {**self.query, **changes})

    def at_card(self, id: str) -> str:
        """Return this list's address with the focus on a card or, with no id, on none.

        After the last card, the focus must not return to a skipped one, which a key would decide.
        """
        return f"{self.here(id=None)}#{quote(id, safe='') or 'end'}"

    def typed(self, field: str = "text") -> str:
        """Return what the person typed, scrubbed by the guard, to show again after a failure."""
        store = self.store_if_any
        return (store.context.guard() if store else Guard()).scrub(self.form.get(field, ""))

    def has_seen(self, now: str) -> bool:
        """Whether the form's fingerprint is still current, or the person chose to go on anyway."""
        return now in (self.form.get("seen"), self.form.get("anyway"))

    def render(self, template: str, error: HardwonError | None = None, **values: Any) -> Response:
        flash = self._flash.read(self.http)
        waiting, requests = 0, []
        with suppress(HardwonError):
            waiting = self.store.held_count()
            requests = self.store.requests()
        frame = {
            "request": self,
            "flash": flash,
            "error": error and str(error),
            "waiting": waiting,
            "requests": requests,
        }
        response = html(template, frame | values, as_problem(error).status if error else 200)
        if flash is not None:
            self._flash.clear(response)
        return response

    def failed(self, error: HardwonError) -> Response:
        return self.render("error", error, status=as_problem(error).status)

    def redirect_with(
        self, message: str, to: str, card: str = "", *, change: str | None = None
    ) -> Response:
        """Redirect to a page that shows `message` once, so that a reload repeats nothing.

        The page offers to undo `change`, and then to return to `card`. By default that is the
        change which the request made, if it made just one.
        """
        response = redirect(to)
        said = " ".join([message, *dict.fromkeys(self._warned)])
        if change is None:
            change = self._changes[0] if len(self._changes) == 1 else ""
        self._flash.put(response, Flash(said, change, card))
        return response


def _address(path: str, query: Mapping[str, object]) -> str:
    given = urlencode({key: value for key, value in query.items() if value})
    return (path or "/") + (given and f"?{given}")


Handler = Callable[[PageRequest], Response]


class Page(NamedTuple):
    """A page's route. `show` handles GET, and `act` the forms that it posts to itself."""

    path: str
    section: str
    show: Handler
    act: Handler | None = None


def route(page: Page, sign_in: SignIn, find_site: Callable[[Request], Site | None]) -> Route:
    """Build the route for a page, with sign-in, the CSRF check and error pages."""

    def answer(request: PageRequest, handler: Handler) -> Response:
        try:
            if site := find_site(request.http):
                request.open_site(site)
            if handler is page.act and not sign_in.access.is_csrf(request.form.get("csrf", "")):
                raise Problem(403, "That form is out of date. Load its page again.")
            return handler(request)
        except HardwonError as error:
            if isinstance(error, NoStore) and handler is page.show and "{name" not in page.path:
                return request.render("getting-started")
            return request.failed(error)

    async def endpoint(http: Request) -> Response:
        has_token = "token" in http.query_params
        if has_token and (signed_in := await run_in_threadpool(sign_in.from_link, http)):
            return signed_in
        request, handler = PageRequest(http, sign_in, page.section), page.show
        if page.act and http.method == "POST":
            try:
                request.form, handler = await read_form(http), page.act
            except HTTPException as error:
                handler = partial(PageRequest.failed, error=TooLarge(f"{error.detail}."))
        return await run_in_threadpool(answer, request, handler)

    return Route(page.path, endpoint, methods=["GET", "POST"] if page.act else ["GET"])


def not_found(request: PageRequest) -> Response:
    if request.http.scope["path"].endswith("/"):
        return redirect(request.url(*filter(None, request.name.split("/"))))
    raise Missing("There is no page at this address.")


def _collect_warning(record: logging.LogRecord) -> bool:
    if (collected := _warnings.get()) is not None and record.levelno >= logging.WARNING:
        collected.append(record.getMessage())
    return True


logging.getLogger("hardwon").addFilter(_collect_warning)
