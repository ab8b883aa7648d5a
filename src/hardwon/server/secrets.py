"""The values that no note, timeline or log may hold."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hardwon.guard.environment import secrets_in
from hardwon.guard.guard import Guard
from hardwon.guard.secrets import is_matchable
from hardwon.server.sandbox import keys_in_settings
from hardwon.server.settings import Settings


class Secrets:
    """The server's own, and the tool token of each run under way. Call it for their values."""

    def __init__(self, settings: Settings, token: str) -> None:
        urls = {"DATABASE": settings.database or "", "REMOTE": settings.remote or ""}
        values = [token, urls["DATABASE"], *secrets_in(urls), *settings.secrets.values()]
        self._own = [value for value in [*values, *keys_in_settings()] if is_matchable(value)]
        self._passing: set[str] = set()
        self._guard = Guard(self, environ=os.environ)

    def __call__(self) -> list[str]:
        return [*self._own, *self._passing.copy()]

    @contextmanager
    def including(self, value: str) -> Iterator[None]:
        self._passing.add(value)
        try:
            yield
        finally:
            self._passing.discard(value)

    def masked(self, value: Any) -> Any:
        """A text, or JSON, that is safe to keep and to send."""
        # Not as JSON, whose escapes would hide the spacing that a secret is broken by.
        texts = "\0".join(_texts(value))
        return value if self._masked_text(texts) == texts else self._scrubbed(value)

    def _scrubbed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._scrubbed(key): self._scrubbed(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._scrubbed(item) for item in value]
        if isinstance(value, str | int) and (text := self._masked_text(str(value))) != str(value):
            return text
        return value

    def _masked_text(self, text: str) -> str:
        # Half a surrogate pair could be stored, but never sent.
        text = text.encode(errors="replace").decode()
        return self._guard.scrub(text) if self._guard.holds_secret(text) else text


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | int):
        yield str(value)
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from _texts(item)
