"""Run any profile's harness: a program that takes a prompt and prints JSON lines."""

import functools
import json
import os
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from hardwon.errors import HarnessError, warn
from hardwon.harnesses.base import Installed, Request
from hardwon.harnesses.launching import Launch, without
from hardwon.harnesses.profile import Profile
from hardwon.harnesses.route import Route
from hardwon.harnesses.stream import (
    UNKNOWN_CALL,
    End,
    Event,
    Reader,
    ToolCall,
    Usage,
)
from hardwon.harnesses.values import Env, Json, json_object
from hardwon.platform.process import Child, started

_QUERY_SECONDS = 60
# The time for a subcommand whose answer hardwon can do without.
_OPTIONAL_SECONDS = 20
# By a program's path and the time at which it last changed.
_versions: dict[tuple[str, int], str] = {}


class HarnessTimeout(HarnessError):
    """The harness did not answer a question in time."""


class MalformedAnswer(HarnessError):
    """The harness's answer to a question was not a JSON object."""


class QuestionFailed(HarnessError):
    """The harness ended without an answer. `reported` is the reason in its own words."""

    def __init__(self, message: str, reported: str = "") -> None:
        super().__init__(message)
        self.reported = reported


class Program:
    """A `Harness`, and its profile's `Binary`. Those protocols document the methods."""

    def __init__(self, profile: Profile, route: Route | None = None) -> None:
        self.profile, self.route = profile, route
        self.name, self.title = profile.name, profile.title

    def run(self, request: Request) -> Generator[Event, None, None]:
        with tempfile.TemporaryDirectory(prefix="hardwon-", dir=request.scratch) as folder:
            if request.resume:
                extra = without(request.extra_args, *self.profile.session_flags)
                request = replace(request, extra_args=extra)
            launch = self.profile.launch(request, Path(folder), self)
            yield from self._events(request, launch, self.profile.reader(request.spent))

    def continues(self, request: Request) -> bool:
        return self.profile.continues(request)

    def ask(
        self,
        system: str,
        prompt: str,
        schema: Json,
        *,
        model: str | None = None,
        timeout: float = 120,
        env: Env | None = None,
        cancel: threading.Event | None = None,
    ) -> tuple[Json, Usage]:
        env = {**(os.environ if env is None else env), "HARDWON_JUDGING": "1"}
        for unused in self.route.unused if self.route else ():
            env.pop(unused, None)
        reader = self.profile.reader(Usage())
        with tempfile.TemporaryDirectory(prefix="hardwon-") as name:
            folder = Path(name)
            request = Request(prompt, folder, system, model=model, env=env, timeout=timeout)
            request = replace(request, cancel=cancel) if cancel else request
            launch = self.profile.launch_question(request, schema, folder, self)
            *_, end = self._events(request, launch, reader)
        assert isinstance(end, End)
        if end.status == "timed_out":
            raise HarnessTimeout(end.error)
        if end.status != "completed":
            raise QuestionFailed(end.error or "", reader.error or "")
        answer = reader.structured or json_object(_unfenced(reader.answer))
        if not isinstance(answer, dict):
            raise MalformedAnswer(
                f"{self.title} did not answer in the form asked for. Try again, or another model."
            )
        return answer, reader.usage

    def check(self, env: Env | None = None) -> Installed:
        env = os.environ if env is None else env
        install, oldest = self.profile.install, self.profile.oldest
        path = shutil.which(self.name, path=env.get("PATH", os.defpath))
        if path is None:
            raise HarnessError(f"{self.title} is not on PATH. Install it with: {install}")
        path = os.path.abspath(path)
        key = (path, os.stat(path).st_mtime_ns)
        if key not in _versions:
            found = re.search(r"\d+\.\d+\.\d+", self._output([path, "--version"], env))
            if not found:
                raise HarnessError(f"{path} is not {self.title}. Install it with: {install}")
            _versions[key] = found[0]
        if _numbers(_versions[key]) < _numbers(oldest):
            raise HarnessError(
                f"{self.title} {_versions[key]} is too old: hardwon needs {oldest} or newer. "
                f"Update it with: {install}"
            )
        return Installed(path, _versions[key])

    def query(
        self, *args: str, env: Env | None = None, cwd: Path = Path("/"), may_fail: bool = False
    ) -> str:
        return self._output([self.check(env).path, *args], env, cwd, may_fail)

    def exchange(
        self, *args: str, messages: Sequence[Json], until: Callable[[Json], bool], env: Env | None
    ) -> Json:
        command, pipe = [self.check(env).path, *args], subprocess.PIPE
        # A server stops at the end of its input, so that stays open until the reply has come.
        with subprocess.Popen(
            command, env=env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        ) as server:
            assert server.stdin
            assert server.stdout
            limit = threading.Timer(_OPTIONAL_SECONDS, server.terminate)
            limit.start()
            try:
                server.stdin.write("".join(f"{json.dumps(each)}\n" for each in messages).encode())
                server.stdin.flush()
                lines = (json_object(line.decode(errors="replace")) for line in server.stdout)
                return next((line for line in lines if line and until(line)), {})
            finally:
                limit.cancel()
                server.terminate()

    def _output(
        self, command: list[str], env: Env | None, cwd: Path = Path("/"), may_fail: bool = False
    ) -> str:
        seconds = _OPTIONAL_SECONDS if may_fail else _QUERY_SECONDS
        with started(command, cwd=cwd, env=env, timeout=seconds) as child:
            printed = child.stdout.read().decode(errors="replace")
        if child.code and not may_fail:
            raise HarnessError(
                f"'{' '.join(command)}' failed: {child.stderr or 'it gave no reason.'}\n"
                f"Fix that, or install {self.title} again with: {self.profile.install}"
            )
        return printed

    def _events(self, request: Request, launch: Launch, reader: Reader) -> Iterator[Event]:
        env = {**(os.environ if request.env is None else request.env), **launch.env}
        if request.tools:
            env |= _bypass_proxies(env)
        command, reader.env = [self.check(env).path, *launch.args], env
        with started(
            request.wrap(command) if request.wrap else command,
            cwd=launch.cwd or request.cwd,
            env=env,
            stdin=launch.stdin.encode(errors="replace"),
            timeout=request.timeout,
            cancel=request.cancel,
        ) as child:
            told = None
            for raw in child.stdout:  # bytes, since text would also split at U+2028
                if line := json_object(raw.decode(errors="replace")):
                    for event in self._readable(reader.read(line)):
                        # A tool call means that another call of the model is to come.
                        if isinstance(event, ToolCall) and request.is_over_budget(reader.usage):
                            request.cancel.set()
                        yield event
                if reader.session and reader.session != told and request.on_session:
                    request.on_session(told := reader.session)
                if reader.endpoint and request.on_endpoint:
                    request.on_endpoint(reader.endpoint)
                    reader.endpoint = None
        yield from self._readable(reader.unreported(env))
        yield reader.usage
        yield self._end(request, reader, child)

    def _readable(self, events: Iterator[Event]) -> list[Event]:
        try:
            return list(events)
        except (LookupError, TypeError, AttributeError, OSError):
            # A newer version may change an event. It could have been any tool's call.
            warn(f"{self.title} sent an event that hardwon cannot read. Try a newer hardwon.")
            return [UNKNOWN_CALL]

    def _end(self, request: Request, reader: Reader, child: Child) -> End:
        end = functools.partial(End, answer=reader.answer, session=reader.session)
        if child.stopped == "cancelled":
            return end("cancelled", error="The run was cancelled.")
        if child.stopped == "timed_out":
            return end("timed_out", error=f"{self.title} was stopped after {request.timeout:g} s.")
        if reader.finished and not reader.error and not child.code:
            return end("completed")
        reader.error = reader.error or child.stderr or f"it ended early, with status {child.code}."
        return end("failed", error=f"{self.title} failed: {reader.error}")


def _bypass_proxies(env: Env) -> dict[str, str]:
    """Exempt our loopback tools from any proxy, which must not see their token."""
    listed = env.get("no_proxy") or env.get("NO_PROXY")
    if listed == "*" or not {"http_proxy", "https_proxy", "all_proxy"} & set(map(str.lower, env)):
        return {}
    return dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, [listed, "127.0.0.1"])))


def _unfenced(answer: str) -> str:
    """Return an answer without the code fence that a model may put around JSON."""
    fenced = re.fullmatch(r"(?s)```\w*\n(.*)```", answer.strip())
    return fenced[1] if fenced else answer


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
