"""Sign a browser in and out, and show it why a request was refused."""

from collections.abc import Collection
from urllib.parse import parse_qsl, quote, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Scope

from hardwon.server.auth import KEY, Access
from hardwon.server.pages.flash import FlashCookie
from hardwon.server.pages.render import html, redirect, static_file
from hardwon.server.problems import Problem

_WRONG = "That is not this server's token."


async def read_form(request: Request) -> dict[str, str]:
    """Read a form, with LF line endings. Browsers send a text area's lines with CRLF."""
    pairs = parse_qsl((await request.body()).decode(errors="replace"), keep_blank_values=True)
    return {name: value.replace("\r\n", "\n") for name, value in pairs}


def is_public(path: str) -> bool:
    return path == "/sign-in" or path.startswith("/static/")


class SignIn:
    """The sign-in page. `hint` says where the token is; each ticket is a one-time token."""

    def __init__(self, access: Access, hint: str, tickets: Collection[str] = ()) -> None:
        self.access = access
        self.flash = FlashCookie(access)
        self._hint = hint
        self._tickets = dict.fromkeys(tickets, True)

    def routes(self) -> list[Route]:
        return [
            Route("/static/{name}", static_file),
            Route("/sign-in", self._sign_in, methods=["GET", "POST"]),
        ]

    def refuse(self, problem: Problem, scope: Scope) -> Response:
        request = HTTPConnection(scope)
        if problem.status != 401:
            return html("refused", {"message": str(problem)}, problem.status)
        if scope["method"] == "POST":
            return self._form(_address(request), "You were signed out, so nothing was done.")
        # The page asks again with this browser's key. From another site, the cookie was missing.
        retry = request.headers.get("sec-fetch-site", "none")
        return self.from_link(request) or self._form(_address(request), retry=retry)

    def from_link(self, request: HTTPConnection) -> Response | None:
        """Exchange a token in the address for the cookie, and redirect to remove it."""
        given = request.query_params.get("token")
        if given is None or request.scope["method"] != "GET":
            return None
        if not (self._tickets.pop(given, False) or self.access.is_token(given)):
            return self._form(_address(request), _WRONG)
        return self._start_session(request, _address(request))

    async def _sign_in(self, request: Request) -> Response:
        if request.method != "POST":
            return self._form("/", status=200)
        return await run_in_threadpool(self._submit, request, await read_form(request))

    def _submit(self, request: Request, form: dict[str, str]) -> Response:
        if self.access.is_csrf(form.get("csrf", "")):  # Only the form that signs out has it.
            response = redirect("/sign-in")
            self.access.sign_out(request, response)
            return response
        to = local_address(form.get("next", "/"))
        # People paste the whole address that was printed, too.
        if not self.access.is_token(form.get("token", "").rpartition("?token=")[2].strip()):
            return self._form(to, _WRONG)
        return self._start_session(request, to)

    def _start_session(self, request: HTTPConnection, to: str) -> Response:
        session = self.access.session_for(request)
        path, _, query = to.partition("?")
        pairs = [pair for pair in parse_qsl(query) if pair[0] != KEY]
        pairs += [(KEY, key)] if (key := self.access.key_of(session)) else []
        to = f"{path}?{urlencode(pairs)}" if pairs else path
        # After a link from another site, a redirect would still travel without the strict cookie.
        cross_site = request.headers.get("sec-fetch-site") == "cross-site"
        response = html("signed-in", {"to": to}) if cross_site else redirect(to)
        self.access.sign_in(request, response, session)
        return response

    def _form(self, to: str, problem: str = "", *, retry: str = "", status: int = 401) -> Response:
        values = {"to": to, "problem": problem, "hint": self._hint, "retry": retry}
        return html("sign-in", values, status)


def _address(request: HTTPConnection) -> str:
    query = urlencode([pair for pair in request.query_params.multi_items() if pair[0] != "token"])
    return local_address(quote(request.scope["path"]) + (query and f"?{query}"))


def local_address(address: str) -> str:
    """Return the address if it can only lead to this server, or else the first page."""
    address = quote(address, safe="/?&=%+")
    return address if address.startswith("/") and not address.startswith("//") else "/"
