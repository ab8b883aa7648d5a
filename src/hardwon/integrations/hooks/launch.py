"""The entry point of all that an installed harness runs: `hook MODE HARNESS DATA`.

`event` answers one hook, and `call` one tool call of a harness that has no MCP client, both as
JSON on stdin and stdout. `serve` is the MCP server, which answers hooks too, and `lines` does the
same in JSON lines. `work` proposes and curates, detached.
This is the only module of the hooks that reads the process's environment, folder and parent.
"""

import json
import os
import signal
import sys
from pathlib import Path

from hardwon.errors import Contended, TooLarge
from hardwon.harnesses.profile import PART
from hardwon.harnesses.registry import NAMES, get_profile
from hardwon.integrations.hook_state import FACTS_VARIABLE, HookRequest, Json, parse_event
from hardwon.platform.garbage import collect_rarely
from hardwon.store.locate import data_folder

MODES = ("event", "call", "serve", "lines", "work")
# In place of DATA, which a plugin cannot know.
PLUGIN = "plugin"
SECONDS = 5
MAX_INPUT = 32 * 1024 * 1024


class _TimeUp(BaseException):
    """Ends a hook. It is no `Exception`, so no step of learning goes on after it."""


def main() -> None:
    """Run one mode. Never exit with 2, which tells a harness to block the prompt or the tool."""
    argv = sys.argv[2:]
    if len(argv) < 3 or argv[0] not in MODES or argv[1] not in NAMES:
        raise SystemExit("This command is for a harness's hooks. Run 'hardwon install'.")
    if (mode := argv[0]) != "event":  # Its command turns the collector off.
        collect_rarely()
    request = HookRequest(Path(argv[2]), argv[1], {}, os.environ, _working_folder(), os.getppid())
    try:
        if argv[2] == PLUGIN:
            from hardwon.integrations.hooks.plugin import from_plugin

            request = request._replace(data=data_folder())  # First, for a fault's record.
            request = from_plugin(request)
        _run(mode, request, argv[3:5])
    except _TimeUp:
        _report(request, Contended("A hook took too long, and was stopped."))
    except Exception as error:
        _report(request, error)
    if mode == "event":
        os._exit(0)  # Shutting the interpreter down would add a tenth to a hook's time.


def _run(mode: str, request: HookRequest, arguments: list[str]) -> None:
    # Each mode imports only its own code, since a hook's imports are most of its time.
    if mode in ("serve", "lines"):
        from hardwon.integrations.hooks.hook_server import serve_lines, serve_mcp

        (serve_mcp if mode == "serve" else serve_lines)(request)
    elif mode == "work":
        from hardwon.integrations.hooks.work import work

        os.chdir(request.data)  # A function judge is looked for here too, and never in a project.
        facts = json.loads(os.environ.pop(FACTS_VARIABLE, "{}"))  # No judge may inherit it.
        work(request._replace(event=facts, cwd=request.data), *arguments)
    elif request.is_off:
        sys.stdin.buffer.read(MAX_INPUT)  # A closed pipe would be an error to the harness.
    elif mode == "call":
        from hardwon.integrations.hooks.tool_calls import answer_call

        print(json.dumps(answer_call(request._replace(event=parse_event(_read_event())))))
    else:
        _limit_time(request)
        from hardwon.integrations.hooks.handlers import handle
        from hardwon.platform.detached import afterwards

        event = _read_event()
        if event and not (event := get_profile(request.harness).usual_event(event, request.env)):
            return
        part = {PART: arguments[0]} if arguments else {}
        request = request._replace(event=parse_event(event) | part)
        _reply(request, handle(request, defer=afterwards))


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except OSError:  # It was deleted. The event still names the conversation's folder.
        return Path(os.sep)


def _read_event() -> Json:
    given = sys.stdin.buffer.read(MAX_INPUT + 1)
    if len(given) > MAX_INPUT:
        raise TooLarge(f"An event was over {MAX_INPUT >> 20} MB, and was skipped.")
    try:
        event = json.loads(given.decode("utf-8-sig", errors="replace"))
    except (ValueError, RecursionError):
        event = None
    return event if isinstance(event, dict) else {}


def _limit_time(request: HookRequest) -> None:
    def give_up(*_: object) -> None:
        signal.signal(signal.SIGALRM, lambda *_: os._exit(0))  # Our writes survive a crash.
        signal.alarm(1)
        raise _TimeUp

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(SECONDS)


def _report(request: HookRequest, error: Exception) -> None:
    from hardwon.integrations.hooks.handlers import fault_reply

    _reply(request, fault_reply(request, error))


def _reply(request: HookRequest, output: Json) -> None:
    if output:
        print(get_profile(request.harness).hook_output(output, request.event), flush=True)
