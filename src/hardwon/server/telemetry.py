"""Write logs as JSON lines, and OpenTelemetry spans. Neither holds a task's or a note's text."""

import json
import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

from opentelemetry import propagate, trace
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hardwon.workflows.canonical import stamp

logger = logging.getLogger("hardwon.server")
_tracer = trace.get_tracer("hardwon")


def log(event: str, level: int = logging.INFO, *, error: bool = False, **fields: Any) -> None:
    logger.log(logging.ERROR if error else level, event, exc_info=error, extra={"fields": fields})


def span(
    name: str, parent: Mapping[str, str] | None = None, **attributes: str
) -> AbstractContextManager[trace.Span]:
    """Start a span. `parent` is the trace context that was saved when the run was accepted."""
    return _tracer.start_as_current_span(
        f"hardwon.{name}",
        propagate.extract(parent) if parent else None,
        attributes={f"hardwon.{key}": value for key, value in attributes.items()},
        record_exception=False,
    )


class JsonLines(logging.Formatter):
    def __init__(self, masked: Callable[[Any], Any]) -> None:
        super().__init__()
        self._masked = masked

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": stamp(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": self._masked(record.getMessage()),
            **getattr(record, "fields", {}),
        }
        if "detail" in line:
            line["detail"] = self._masked(line["detail"])
        if record.exc_info:
            line["traceback"] = self._masked(self.formatException(record.exc_info))
        if (context := trace.get_current_span().get_span_context()).is_valid:
            line["trace_id"] = trace.format_trace_id(context.trace_id)
        return json.dumps(line)


def log_as_json(masked: Callable[[Any], Any]) -> None:
    """Send every logger's lines to stderr."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines(masked))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("hardwon").setLevel(logging.INFO)
    # DBOS adds a handler of its own to a logger that has none.
    dbos = logging.getLogger("dbos")
    dbos.handlers, dbos.propagate = [handler], False


class RequestLog:
    """Middleware that gives each request an id and a line in the log."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        id = scope.setdefault("state", {})["request_id"] = f"req_{os.urandom(8).hex()}"
        began, status, failed = time.monotonic(), 500, False
        # FastAPI's span has the address, which may hold the token, a key or a note's words.
        trace.get_current_span().set_attributes({"url.path": "REDACTED", "url.query": "REDACTED"})

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], MutableHeaders(scope=message)
                headers["X-Request-Id"] = id
                headers.setdefault("X-Content-Type-Options", "nosniff")
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        try:
            await self._app(scope, receive, sending)
        except Exception:
            failed = True
            raise
        finally:
            log(
                "request",
                error=failed,
                request_id=id,
                method=scope["method"],
                # The route's pattern: a path or a query may hold a note's words, or a token.
                route=getattr(scope.get("route"), "path", None),
                status=status,
                ms=round((time.monotonic() - began) * 1000, 1),
            )
