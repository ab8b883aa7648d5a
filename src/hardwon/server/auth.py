"""Authenticate requests by token or cookie, and check their Host, Origin and size.

A browser sends a host's cookies to all its ports. So its cookie counts only together with a key in
the address, which no other port is ever sent.

This needs no database, so the pages of a local store use the same middleware as the API.
"""

import hmac
import ipaddress
import os
import secrets
import stat
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

import anyio
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hardwon.errors import Invalid
from hardwon.files import locked, refuse_links, write_file
from hardwon.server.problems import Problem

MIN_TOKEN = 32
MAX_BODY = 1024 * 1024
SESSION_SECONDS = 30 * 86_400
API = "/v2/"
KEY = "key"
"""The query parameter that holds a browser's key."""
_PROGRAM = "program."
_READS = ("GET", "HEAD")


def new_token() -> str:
    return secrets.token_urlsafe(32)


def stored_token(data: Path) -> str:
    """Return the token in `data/.token`, creating it on the first call."""
    path = data / ".token"
    refuse_links(path)
    with locked(data / ".token.lock"):
        if not path.exists():
            write_file(path, f"{new_token()}\n".encode(), mode=0o600)
    if stat.S_IMODE(path.stat().st_mode) & 0o077:
        os.chmod(path, 0o600)
    return path.read_text(encoding="utf-8-sig", errors="replace").strip()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Sessions(Protocol):
    """Where browser sessions are stored. An unknown key has the expiry 0. The methods may block."""

    def add(self, key: str, expires_at: float) -> None: ...
    def expiry(self, key: str) -> float: ...
    def remove(self, key: str) -> None: ...


class MemorySessions:
    """Sessions that end with the process."""

    def __init__(self) -> None:
        self._expiries: dict[str, float] = {}

    def add(self, key: str, expires_at: float) -> None:
        self._expiries[key] = expires_at

    def expiry(self, key: str) -> float:
        return self._expiries.get(key, 0)

    def remove(self, key: str) -> None:
        self._expiries.pop(key, None)


class Access:
    """The access rules of one server, which listens on `host` and is also known by `names`."""

    def __init__(
        self,
        token: str,
        host: str = "127.0.0.1",
        names: Collection[str] = (),
        sessions: Sessions | None = None,
    ) -> None:
        if len(token) < MIN_TOKEN or not all("!" <= c <= "~" for c in token):
            raise Invalid(
                f"The token must be {MIN_TOKEN} or more ASCII characters, with no spaces. "
                "Set a longer one, or remove it to have one made."
            )
        self.token = token
        self._names = {_host_name(name if "//" in name else f"//{name}") for name in names} - {""}
        self._any_host = not is_loopback(host) and not names
        self._sessions = sessions or MemorySessions()
        # Browsers send a cookie to every port of a host, so its name differs from that of a second
        # server there.
        self.cookie = f"hardwon-{self.derived('cookie')[:8]}"
        self.csrf = self.derived("csrf")
        """For a page to put in its forms, and to check with `is_csrf`."""

    def is_token(self, given: str) -> bool:
        return _same(given, self.token)

    def is_csrf(self, given: str) -> bool:
        return _same(given, self.csrf)

    def session_for(self, request: HTTPConnection) -> str:
        """Return the session of a caller that has shown the token: its own, or a new one."""
        # A program sends its cookie only where it means to, so its session needs no key.
        is_program = "text/html" not in request.headers.get("accept", "")
        session = request.cookies.get(self.cookie, "")
        if not self._is_live(session) or session.startswith(_PROGRAM) != is_program:
            session = (_PROGRAM if is_program else "") + new_token()
            self._sessions.add(self._stored(session), time.time() + SESSION_SECONDS)
        return session

    def key_of(self, session: str) -> str:
        """Return what must be in the address for a session's cookie to count, if anything."""
        is_browser = session and not session.startswith(_PROGRAM)
        return self.derived(f"key {session}")[:24] if is_browser else ""

    def sign_in(self, request: HTTPConnection, response: Response, session: str = "") -> None:
        """Set the session cookie of a caller that has shown the token."""
        session = session or self.session_for(request)
        secure = request.url.scheme == "https"
        response.set_cookie(self.cookie, session, httponly=True, samesite="strict", secure=secure)

    def sign_out(self, request: HTTPConnection, response: Response) -> None:
        """End the browser's session, so that no copy of its cookie works."""
        if session := request.cookies.get(self.cookie):
            self._sessions.remove(self._stored(session))
        response.delete_cookie(self.cookie)

    def check_origin(self, request: HTTPConnection) -> None:
        """Refuse a request whose Host or Origin shows that another site had a browser send it."""
        host = request.headers.get("host", "")
        name = _host_name(f"//{host}")
        if not (self._any_host or is_loopback(name) or name in self._names):
            raise Problem(403, "That Host is not this server's. Allow it with --allow-host.")
        origin = request.headers.get("origin")
        own = (f"http://{host.lower()}", f"https://{host.lower()}")
        if origin is None or origin.lower() in own:
            return
        # A proxy may rewrite Host to its upstream, and leave the public name in Origin alone.
        if not (is_loopback(name) and _host_name(origin) in self._names):
            raise Problem(403, "Requests from another site's pages are refused.")

    def check_caller(self, request: HTTPConnection) -> None:
        """Require the token, or a session cookie for reads and for the pages' own forms."""
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.is_token(given.strip()):
            return
        if not scheme and self._is_signed_in(request):
            if request.scope.get("method") in _READS:
                return
            # A browser sends Origin with every write, and `check_origin` has checked it.
            if "origin" in request.headers and not request.scope["path"].startswith(API):
                return
        raise Problem(401, "Send the server's token as 'Authorization: Bearer TOKEN'.")

    def _is_signed_in(self, request: HTTPConnection) -> bool:
        key = self.key_of(session := request.cookies.get(self.cookie, ""))
        return (not key or _same(request.query_params.get(KEY, ""), key)) and self._is_live(session)

    def _is_live(self, session: str) -> bool:
        return bool(session) and self._sessions.expiry(self._stored(session)) > time.time()

    def _stored(self, session: str) -> str:
        """Derive what a session is stored under.

        It is useless as a cookie, and void if the token changes.
        """
        return self.derived(f"session {session}")

    def derived(self, purpose: str) -> str:
        return hmac.new(self.token.encode(), purpose.encode(errors="replace"), "sha256").hexdigest()


class AuthMiddleware:
    """Middleware that requires sign-in on all but the `public` paths. `refuse` builds the reply."""

    def __init__(
        self,
        app: ASGIApp,
        access: Access,
        public: Callable[[str], bool],
        refuse: Callable[[Problem, Scope], Response],
    ) -> None:
        self._app = app
        self._access = access
        self._public = public
        self._refuse = refuse

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        protected = not self._public(scope["path"])
        by_cookie = protected and "authorization" not in request.headers
        try:
            self._access.check_origin(request)
            if by_cookie:
                await run_in_threadpool(self._access.check_caller, request)
            elif protected:
                self._access.check_caller(request)
        except Problem as problem:
            refusal = await run_in_threadpool(self._refuse, problem, scope)
            return await refusal(scope, receive, send)
        size = 0

        # Starlette's own limit answers in plain text, where clients expect our error shape.
        async def limited() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MAX_BODY:
                raise HTTPException(413, f"A body may be {MAX_BODY >> 20} MiB at most")
            return message

        if by_cookie and scope.get("method") in _READS:
            return await self._while_signed_in(request, limited, send)
        await self._app(scope, limited, send)

    async def _while_signed_in(self, request: HTTPConnection, receive: Receive, send: Send) -> None:
        """A stream or a long poll can outlast its session, so check again before each part."""
        scope, begun = request.scope, False
        ended: Problem | None = None

        async def checked(message: Message) -> None:
            nonlocal begun, ended
            if ended is None and (not begun or message.get("more_body")):
                try:
                    await run_in_threadpool(self._access.check_caller, request)
                except Problem as problem:
                    ended = problem
                    answering.cancel()
            if ended is None:
                begun = True
                await send(message)

        with anyio.CancelScope() as answering:
            await self._app(scope, receive, checked)
        if ended and begun:
            await send({"type": "http.response.body"})
        elif ended:
            refusal = await run_in_threadpool(self._refuse, ended, scope)
            await refusal(scope, receive, send)


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _host_name(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else parts.hostname or ""
