"""Run one turn of an agent in a harness, and record its events in the run's lifecycle."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hardwon.harnesses.base import Harness, Request, ToolServer
from hardwon.harnesses.profile import OWN_PREFIX
from hardwon.harnesses.registry import find_profile
from hardwon.harnesses.stream import End, Event, ToolCall, ToolResult, Usage
from hardwon.harnesses.values import Json
from hardwon.host.lifecycle import Lifecycle
from hardwon.host.reminding import answer_in_run, folder_of
from hardwon.runs.rule_files import Agent, folders_with_rules

if TYPE_CHECKING:
    from hardwon.host.mcp_tools import Hook


class Turn(NamedTuple):
    """How an agent's turn ended."""

    end: End
    usage: Usage
    errors: int  # tool calls that failed
    untrusted: bool  # it may have read text from outside


def run_turn(
    harness: Harness,
    request: Request,
    lifecycle: Lifecycle,
    emit: Callable[[Event], None],
    *,
    untrusted: bool,
) -> Turn:
    """Run the agent until it ends. Each event is recorded, and then passed to `emit`."""
    end, usage, errors = End("failed"), Usage(), 0
    profile = find_profile(harness.name)  # With none, no tool is known to be local.
    editors = profile.editing_tools if profile else ()
    with closing(harness.run(request)) as events:
        for event in events:
            if isinstance(event, ToolCall | ToolResult):
                local = profile is not None and profile.is_local(event.name)
                untrusted = untrusted or not local
                _record_tool(lifecycle, event, local=local, edits=event.name in editors)
            match event:
                case ToolResult(is_error=True):
                    errors += 1
                case Usage():
                    usage = usage.plus(event)
                case End():
                    end = event
            emit(event)
    return Turn(end, usage, errors, untrusted)


def _record_tool(
    lifecycle: Lifecycle, event: ToolCall | ToolResult, *, local: bool, edits: bool
) -> None:
    if isinstance(event, ToolCall):
        if edits or not local:
            lifecycle.record_own_work()
    elif not local:
        lifecycle.record_untrusted(event.text)
    elif not event.name.startswith(OWN_PREFIX):
        lifecycle.record_trusted(event.text)


def with_learning(
    harness: Harness, request: Request, id: str, lifecycle: Lifecycle, tools: ToolServer | None
) -> Request:
    """Add a run's section, tools and variables to a request."""
    env = {**(os.environ if request.env is None else request.env), "HARDWON_MANAGED": "1"}
    # Set even without a run: the agent's shell is never a person's, who may grant trust.
    env["HARDWON_RUN"] = id
    if lifecycle.run is None:
        return replace(request, env=env)
    profile = find_profile(harness.name)
    by_hook = profile and profile.section_in_prompt and tools and harness.continues(request)
    section = "" if by_hook else lifecycle.run.section
    return replace(
        request,
        instructions="\n\n".join(filter(None, [request.instructions, section])),
        tools=tools,
        env={**env, "HARDWON_STORE": str(lifecycle.stores[0].path)},
        own_memory=False,
    )


@contextmanager
def answering_hooks(
    harness: Harness,
    request: Request,
    lifecycle: Lifecycle,
    is_off: Callable[[], bool],
    folders: dict[str, str],
) -> Iterator["Hook | None"]:
    """Yield what answers the run's hooks with reminders, or None for a harness with no profile.

    It adds to `folders` where each call of one of our tools is made, by the call's id.
    """
    from hardwon.host.hook_queue import HookQueue, Send  # It loads asyncio.
    from hardwon.host.resuming import Opening

    profile, run = find_profile(harness.name), lifecycle.run
    if not (profile and run):
        yield None
        return

    opening = Opening(run, profile, resumed=harness.continues(request))

    def answer(event: Json, send: Send) -> None:
        if str(event.get("tool_name")).startswith(OWN_PREFIX):
            folders[str(event.get("tool_use_id"))] = folder_of(event)
        with lifecycle.step("remind"):
            if not is_off():
                send(opening.added_to(answer_in_run(run, profile, event), event).reply(event))

    with closing(HookQueue(answer, lambda _: is_off())) as hooks:
        yield lambda *call: hooks.reply(profile.hook_event(*call))


def watch_rules(
    harness: Harness, request: Request, lifecycle: Lifecycle, emit: Callable[[Event], None]
) -> Callable[[Event], None]:
    """Give the judge the rules of the agent's folder.

    Return `emit`, wrapped so that it adds the rules of each sub-folder that a tool call names.
    """
    agent = Agent(request.cwd.resolve(), harness.name, request.env or os.environ)
    folders: list[Path] = []
    given: list[str] = []

    def add_rules() -> None:
        given.extend(lifecycle.add_rule_files(agent, folders, given, request.extra_args) or ())

    def watching(event: Event) -> None:
        if isinstance(event, ToolCall):
            with lifecycle.step("rules"):
                found = folders_with_rules(agent.cwd, agent.cwd, event.arguments)
                if new := [folder for folder in found if folder not in folders]:
                    folders.extend(new)
                    add_rules()
        emit(event)

    add_rules()
    return watching
