"""Carry a message across a redirect, in a cookie that no other port can read or forge."""

import json
from base64 import urlsafe_b64encode
from typing import NamedTuple

from cryptography.fernet import Fernet, InvalidToken
from starlette.requests import Request
from starlette.responses import Response

from hardwon.server.auth import Access

_MAX_MESSAGE = 600
_SECONDS = 60


class Flash(NamedTuple):
    """What was just done. `change` is for undoing it, and `card` is where to return to then."""

    message: str
    change: str = ""
    card: str = ""


class FlashCookie:
    def __init__(self, access: Access) -> None:
        self._name = f"{access.cookie}-said"
        self._cipher = Fernet(urlsafe_b64encode(bytes.fromhex(access.derived("flash"))))

    def put(self, response: Response, flash: Flash) -> None:
        fields = (flash.message[:_MAX_MESSAGE], flash.change, flash.card[:100])
        sealed = self._cipher.encrypt(
            json.dumps(fields, ensure_ascii=False).encode(errors="replace")
        )
        response.set_cookie(self._name, sealed.decode(), _SECONDS, httponly=True, samesite="strict")

    def read(self, request: Request) -> Flash | None:
        try:
            sealed = request.cookies[self._name].encode(errors="replace")
            return Flash(*json.loads(self._cipher.decrypt(sealed, _SECONDS)))
        except (KeyError, InvalidToken):
            return None

    def clear(self, response: Response) -> None:
        response.delete_cookie(self._name)
