"""Who may call: the token, the cookie, and the Host, Origin and size checks.

It needs no database, so the pages of a local store stand behind the same gate as the API.
"""

import hmac
import ipaddress
import os
import secrets
import stat
from collections.abc import Callable, Collection
from pathlib import Path
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hardwon.errors import Invalid
from hardwon.files import locked, refuse_links, write_file
from hardwon.server.problems import Problem

MIN_TOKEN = 32
MAX_BODY = 1024 * 1024
API = "/v2/"
_READS = ("GET", "HEAD")


def new_token() -> str:
    return secrets.token_urlsafe(32)


def stored_token(data: Path) -> str:
    """The token in `data/.token`, which the first call makes."""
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


class Access:
    """The rules of one server, which listens on `host` and is also known by `names`."""

    def __init__(self, token: str, host: str = "127.0.0.1", names: Collection[str] = ()) -> None:
        if len(token) < MIN_TOKEN or not all("!" <= c <= "~" for c in token):
            raise Invalid(
                f"The token must be {MIN_TOKEN} or more ASCII characters, with no spaces. "
                "Set a longer one, or remove it to have one made."
            )
        self.token = token
        self._names = {_host_name(name if "//" in name else f"//{name}") for name in names} - {""}
        self._any_host = not is_loopback(host) and not names
        # Browsers send a cookie to every port of a host, so it is not the token itself, and its
        # name differs from that of a second server there.
        self._session = self._derived("session")
        self.cookie = f"hardwon-{self._derived('cookie')[:8]}"
        self.csrf = self._derived("csrf")
        """For a page to put in its forms, and to check with `is_csrf`."""

    def is_token(self, given: str) -> bool:
        return _same(given, self.token)

    def is_csrf(self, given: str) -> bool:
        return _same(given, self.csrf)

    def sign_in(self, request: HTTPConnection, response: Response) -> None:
        """Give the cookie to a browser that has shown the token."""
        secure = request.url.scheme == "https"
        response.set_cookie(
            self.cookie, self._session, httponly=True, samesite="strict", secure=secure
        )

    def check_place(self, request: HTTPConnection) -> None:
        """Refuse a request that another site had a browser send."""
        host = request.headers.get("host", "")
        name = _host_name(f"//{host}")
        if not (self._any_host or is_loopback(name) or name in self._names):
            raise Problem(403, "That Host is not this server's. Allow it with --allow-host.")
        origin = request.headers.get("origin")
        if origin is None or origin.lower() in (
            f"http://{host.lower()}",
            f"https://{host.lower()}",
        ):
            return
        # A proxy may rewrite Host to its upstream, and leave the public name in Origin alone.
        if not (is_loopback(name) and _host_name(origin) in self._names):
            raise Problem(403, "Requests from another site's pages are refused.")

    def check_caller(self, request: HTTPConnection) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self.is_token(given.strip()):
            return
        if not scheme and _same(request.cookies.get(self.cookie, ""), self._session):
            if request.scope.get("method") in _READS:
                return
            # A browser names its page on every write, and `check_place` has checked that name.
            if "origin" in request.headers and not request.scope["path"].startswith(API):
                return
        raise Problem(401, "Send the server's token as 'Authorization: Bearer TOKEN'.")

    def _derived(self, purpose: str) -> str:
        return hmac.new(self.token.encode(), purpose.encode(), "sha256").hexdigest()


class Gate:
    """Middleware that closes every path but the `public` ones. `refuse` words a refusal."""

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
        try:
            self._access.check_place(request)
            if not self._public(scope["path"]):
                self._access.check_caller(request)
        except Problem as problem:
            return await self._refuse(problem, scope)(scope, receive, send)
        size = 0

        # Starlette's own limit answers in plain text, where clients expect our error shape.
        async def limited() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MAX_BODY:
                raise HTTPException(413, f"A body may be {MAX_BODY >> 20} MiB at most")
            return message

        await self._app(scope, limited, send)


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _host_name(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else parts.hostname or ""
