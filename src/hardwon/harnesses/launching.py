"""What a profile builds a harness's command line from."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.harnesses.values import Env, Json

if TYPE_CHECKING:
    from hardwon.harnesses.base import Request, ToolServer


class Launch:
    """How to start a harness: `env` is added to the request's, and `cwd` replaces the request's."""

    def __init__(
        self, args: list[str], stdin: str, env: Env | None = None, cwd: Path | None = None
    ) -> None:
        self.args, self.stdin, self.env, self.cwd = args, stdin, env or {}, cwd


def flag(name: str, value: str | None) -> list[str]:
    """Return an option with its value, or nothing if there is no value."""
    return [name, value] if value else []


def without(args: Sequence[str], *names: str) -> list[str]:
    """Return the arguments without these options and their values."""
    kept, dropping = [], False
    for arg in args:
        if arg.startswith("-"):
            dropping = (arg.partition("=")[0] if arg.startswith("--") else arg[:2]) in names
        if not dropping:
            kept.append(arg)
    return kept


def with_instructions(request: Request) -> str:
    """Return a prompt that starts with the instructions, unless its conversation has them."""
    if request.instructions and not request.resume:
        return f"{request.instructions.rstrip()}\n\n# Task\n\n{request.prompt}"
    return request.prompt


def save(folder: Path, name: str, content: str | Json) -> str:
    """Write a file for the harness to read, and return its path."""
    text = content if isinstance(content, str) else json.dumps(content)
    (folder / name).write_text(text, encoding="utf-8", errors="replace")
    return str(folder / name)


def as_task(prompt: str, marks: str = "/") -> str:
    """Keep a harness from running a prompt that starts with one of the marks as its own command."""
    return f"Task: {prompt}" if prompt.lstrip().startswith(tuple(marks)) else prompt


def http_server(tools: ToolServer) -> Json:
    """Return the usual entry of `mcpServers` for a run's tools."""
    return {"type": "http", "url": tools.url, "headers": {"Authorization": f"Bearer {tools.token}"}}
