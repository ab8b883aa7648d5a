"""Give an installed harness the agent's tools. Each call goes to its conversation's open run."""

import tempfile
from collections.abc import Mapping
from functools import lru_cache, partial
from pathlib import Path

from hardwon.errors import HardwonError, Missing, Refusal, Refused
from hardwon.harnesses.registry import get_profile
from hardwon.host.agent_tools import Arguments, Reply, Tool, agent_tools, with_quote
from hardwon.host.off import OFF
from hardwon.integrations.hook_state import GAP, HookRequest, Json, Slot, read_json, ticket_file
from hardwon.integrations.hooks.conversation import OpenConversation, open_personal, open_store
from hardwon.runs.folder import new_run_id
from hardwon.store.off_switch import is_off, was_off

_NO_HOOKS = Reply(
    "hardwon's hooks have not run in this conversation, so its tools are off. "
    "Go on without them, and ask the person to run 'hardwon doctor'.",
    is_error=True,
)
_WAS_OFF = Reply(
    "hardwon was off for a part of this conversation, so nothing is kept from it. "
    "Only recall works until the person starts a new one.",
    is_error=True,
)
_SECRET = Refusal("secret_value", "The call holds a secret from the environment. Leave it out.")


def answer_call(request: HookRequest) -> Json:
    """List the tools or, given a `tool_name`, call one. This is for a harness without MCP."""
    event, calls = request.event, ToolCalls(request)
    if "tool_name" not in event:
        tools = calls.offered(request.cwd / event["cwd"])
        return {"tools": [[tool.name, tool.description, tool.schema] for tool in tools]}
    call = event["session_id"], event["tool_name"], event["tool_input"], event["tool_use_id"]
    return calls.call(*call, folder=event.get("cwd") or "")._asdict()


class ToolCalls:
    """Answers tool calls. It can outlive a conversation or serve several, so it belongs to none."""

    def __init__(self, request: HookRequest) -> None:
        self._request = request
        self._store = lru_cache(4)(partial(open_store, request, semantic=True))
        self._tools = lru_cache(16)(self._load_tools)

    def offered(self, cwd: Path) -> list[Tool]:
        """List a folder's tools. No conversation has begun yet, so a throw-away run gives them."""
        request = self._request
        try:
            if not request.is_installed(cwd) or self._is_off(cwd):
                return []
            store = open_store(request, request.store_for(cwd))
            with tempfile.TemporaryDirectory(prefix="hardwon-") as folder:
                id, personal = new_run_id(request.harness), open_personal(request)
                run = store.start_run(id, personal=personal, folder=folder, fetch=False)
                learn, *others = agent_tools(run)
                return [with_quote(learn, lambda *_: _NO_HOOKS.text), *others]
        except (HardwonError, OSError) as error:
            request.record_fault(error)
            return []

    def by_ticket(self, name: str, given: Arguments, call_id: str | None) -> Reply:
        """Call a tool for the conversation that a hook recorded under this call's id."""
        carried = not get_profile(self._request.harness).call_id_key
        path = ticket_file(self._request.data, call_id or "", carried=carried)
        if not (ticket := read_json(path)):
            return OFF if self._is_off(self._request.cwd) else _NO_HOOKS
        path.unlink(missing_ok=True)
        if ticket["secret"]:
            return Reply(str(Refused([_SECRET])), is_error=True)
        speaking, folder = ticket.get("speaking", False), ticket.get("cwd", "")
        return self.call(
            ticket["session"], name, given, None if carried else call_id, speaking, folder
        )

    def call(
        self,
        session: str,
        name: str,
        given: Arguments,
        call_id: str | None,
        speaking: bool | None = None,
        folder: str = "",
    ) -> Reply:
        """Call a tool in a conversation's open run, for an agent that is in `folder`.

        `speaking` is whether a hook found that a person began this turn. With None, the request's
        own event is the call, and decides.
        """
        slot = Slot.of(self._request.data, self._request.harness, session)
        state = slot.read_settled()
        if self._is_off(Path(state.cwd) if state else self._request.cwd):
            return OFF
        if name != "recall" and was_off(self._request.data, session):
            return _WAS_OFF
        if state is None or not state.run:
            return _NO_HOOKS
        if name != "recall" and slot.gap_file.exists():
            return Reply(GAP, is_error=True)
        try:
            tools = self._tools(state.store, state.run, folder)
        except (HardwonError, OSError) as error:
            return Reply(str(error), is_error=True)
        if name not in tools:
            return Reply(f"This turn's only tools are {', '.join(tools)}.", is_error=True)
        if name == "learn":
            quoted = partial(self._learn_quoted, slot, speaking, folder)
            return with_quote(tools[name], quoted).handler(given, call_id)
        return tools[name].handler(given, call_id)

    def _learn_quoted(
        self, slot: Slot, speaking: bool | None, folder: str, given: Arguments, call_id: str | None
    ) -> str:
        from hardwon.integrations.hooks import quotes  # Few calls have one.

        with slot.lock():  # Held to the end, so that two calls cannot spend one quote.
            if (state := slot.read()) is None:
                raise Missing(_NO_HOOKS.text)
            request = self._request._replace(event=self._request.event | {"cwd": folder})
            conversation = OpenConversation(request, slot, state)
            if speaking is None:
                speaking = quotes.is_person_speaking(conversation)
            return quotes.take_quote(conversation, given, call_id, speaking=speaking)

    def _is_off(self, folder: Path) -> bool:
        return is_off(folder, self._request.data, self._request.env)

    def _load_tools(self, store: str, run: str, folder: str) -> Mapping[str, Tool]:
        resumed = self._store(Path(store)).resume_run(run)
        resumed = resumed.working_in(self._request.agent_folder(folder))
        return {tool.name: tool for tool in agent_tools(resumed)}
