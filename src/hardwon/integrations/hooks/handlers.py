"""Answer a hook's request. Start at `handle`; `_HANDLERS` lists what each event does.

Every harness sends its events in Claude Code's shape. A hook may be a process of its own, so the
handlers import the store and the guard only when they use them.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from hardwon.harnesses.profile import CALL_ID, OWN_PREFIX, SECTION_LOST, part_of
from hardwon.harnesses.registry import get_profile
from hardwon.host.reminding import (
    Action,
    Output,
    after_compaction,
    agent_of,
    answer_for_subagent,
    folder_of,
    lost_section,
    with_changes,
)
from hardwon.integrations.hook_state import (
    Conversation,
    HookRequest,
    Installs,
    Json,
    Slot,
    install_advice,
    ticket_file,
    write_json,
)
from hardwon.integrations.hooks import gaps
from hardwon.integrations.hooks.hook import Hook
from hardwon.store.off_switch import is_off, mark_conversation

_START_SECONDS = 2.0
_MOVED = "hardwon: this project has moved. Run 'hardwon install {}' to go on learning here."


class Handler(NamedTuple):
    now: Callable[[Hook], Output | None] | None = None
    """What the harness waits for."""
    later: Callable[[Hook], None] | None = None
    """What is done before the conversation's next hook."""


def handle(
    request: HookRequest,
    defer: Callable[[Callable[[], None]], None] = lambda task: task(),
    send: Callable[[Json], None] = lambda reply: None,
) -> Json:
    """Return the reply to one hook event. It does not depend on the process that calls this.

    `defer` runs the work that the reply need not wait for, and must keep the locks that are held.
    `send` is given the reply just before that.
    """
    event, profile = request.event, get_profile(request.harness)
    name, tool = event.get("hook_event_name", ""), str(event.get("tool_name", ""))
    if (handler := _HANDLERS.get(name)) is None:
        return {}
    slot = Slot.of(request.data, request.harness, event["session_id"])
    known = slot.read()
    # The agent may have changed folder since, and its conversation stays with its project.
    begins = name == "SessionStart" and event.get("source") != "compact"
    here = Path(request.agent_folder() or request.cwd).resolve()
    cwd = (request.cwd / known.cwd).resolve() if known and not begins else here
    if any(is_off(folder, request.data, request.env) for folder in {cwd, here}):
        transcript = str(event.get("transcript_path") or "")
        mark_conversation(request.data, event["session_id"], cwd, transcript)
        if known:
            slot.mark_gap()
        return {}
    is_local_result = name.startswith("PostToolUse") and profile.is_local(tool)
    if is_local_result and (known is None or (tool.startswith(OWN_PREFIX) and not known.awaited)):
        return {}
    if not request.is_installed(cwd):
        # Such hooks run only where they were written, so a project that is not on record has moved.
        moved = begins and profile.per_project and part_of(event)[0] == 1
        return {"systemMessage": _MOVED.format(request.harness)} if moved else {}
    request = request._replace(event=(event := profile.complete_event(event, request.env)))
    # A harness may start a hook through a shell, which may be gone a moment later.
    named = "" if request.listener else request.env.get(profile.pid_variable, "")
    owner = int(named) if named.isdigit() else request.parent
    if name == "UserPromptSubmit" and profile.starts_late:
        _await_start(slot, owner)
    tells = bool(known and known.awaited) and not (begins or event.get("agent_id"))
    told = _results(request, slot) if tells and name not in ("Stop", "SessionEnd") else ""
    with _gap_on_fault(slot, bool(handler.later) and not begins), slot.lock():
        state = (slot.read() or Conversation("", ""))._replace(cwd=str(cwd), owner=owner)
        if begins or not state.store:
            state = _with_store(Hook(request, slot, state), str(request.store_for(cwd)))
        hook = _heard(Hook(request, slot, state), begins=begins)
        output = (handler.now and handler.now(hook)) or Output()
        reply = output._replace(message=f"{output.message} {told}".strip()).reply(event)
        if handler.later:
            send(reply)
            defer(partial(_run_later, hook, handler.later))
    if tells and name == "Stop":  # Not under the lock, which the work that it waits for needs.
        reply |= Output(message=_results(request, slot, wait=True)).reply(event)
    return reply


def _await_start(slot: Slot, owner: int) -> None:
    """Let a start's hook go first, or the prompt would begin a run that the start then replaces."""
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        if (state := slot.read()) and state.run and state.owner == owner:
            return
        time.sleep(0.02)


def _results(request: HookRequest, slot: Slot, *, wait: bool = False) -> str:
    """Return what came of the person's requests. A fault here must not cost the hook its work."""
    from hardwon.integrations.hooks.results import take_results

    try:
        return take_results(request, slot, wait=wait)
    except Exception as error:
        return str(fault_reply(request, error)["systemMessage"])


def fault_reply(request: HookRequest, error: Exception) -> Json:
    """Record a fault, and return the reply that tells the person."""
    from hardwon.guard.display import one_line

    message = one_line(request.record_fault(error))
    return {"systemMessage": f"hardwon: {message} Run 'hardwon doctor' if this goes on."}


@contextmanager
def _gap_on_fault(slot: Slot, records: bool) -> Iterator[None]:
    """Mark a gap if the block fails, given that it `records` something for the guard."""
    try:
        yield
    except BaseException:
        if records:
            slot.mark_gap()
        raise


def _heard(hook: Hook, *, begins: bool) -> Hook:
    """Keep track of who answers the conversation's hooks."""
    request, slot, state = hook
    if begins:
        awaited = request.listener or (
            get_profile(request.harness).process_events and _is_served(hook)
        )
        state = state._replace(started=time.time(), listeners=[] if awaited else None)
    if (state := gaps.heard(request, slot, state)) != hook.state and slot.path.exists():
        slot.write(state)
    return Hook(request, slot, state)


def _is_served(hook: Hook) -> bool:
    request, installs = hook.request, Installs.read(hook.request.data)
    scope = installs.scope(request.harness, Path(hook.state.cwd), request.env)
    return request.by_plugin or installs.is_served(request.harness, scope)


def _with_store(hook: Hook, store: str) -> Conversation:
    """Point a conversation at a store. If it had another, what it noted is proposed there."""
    state = hook.state
    if state.store == store:
        return state
    if not (state.run or state.finished):
        return state._replace(store=store, folders=())
    left = Slot.of(hook.request.data, hook.slot.harness, os.urandom(8).hex())
    with left.lock():
        left.write(state)
        hook._replace(slot=left).open().end()
        marks = (left.read() or state).case_marks
    return Conversation(store, state.cwd, owner=state.owner, case_marks=marks)


def _run_later(hook: Hook, later: Callable[[Hook], None]) -> None:
    try:
        with _gap_on_fault(hook.slot, records=True):
            if state := hook.slot.read():
                later(hook._replace(state=state._replace(owner=hook.state.owner)))
    except Exception as error:
        hook.request.record_fault(error)


def _start(hook: Hook) -> Output:
    from hardwon.integrations.hooks.briefing import shared_start

    return shared_start(hook, _whole_start)


def _whole_start(hook: Hook) -> Output:
    """Begin a run, and return what the agent needs of its section, and the person's notices."""
    from hardwon.integrations.hooks.briefing import begin_at_start, brief
    from hardwon.integrations.hooks.notices import start_message

    request, conversation = hook.request, hook.open()
    # Compaction can come in the middle of a turn, so the run stays as it is.
    if request.event.get("source") == "compact" and conversation.run:
        conversation.run.reset_reminders(agent=agent_of(request.event))
        return Output(brief(hook, conversation.run))
    attended = get_profile(request.harness).is_attended(conversation.facts, request.env)
    conversation.state = conversation.state._replace(attended=attended)
    section, message = begin_at_start(hook, conversation), start_message(conversation)
    if advice := _advice(hook, conversation.facts):
        message = f"{message or 'hardwon:'} {advice}"
    return Output(section, message)


def _advice(hook: Hook, facts: Json) -> str:
    """Say what the person could switch on, unless nobody would read it."""
    from hardwon.integrations.consent import take_invitation
    from hardwon.integrations.hooks.handover import nobody_reads

    request, cwd = hook.request, Path(hook.state.cwd)
    if nobody_reads(request.harness, facts, request.env):
        return ""
    if request.by_plugin:
        from hardwon.integrations.hooks.plugin import take_welcome

        return take_welcome(request)
    scope = Installs.read(request.data).scope(request.harness, cwd, request.env)
    older = "" if _is_served(hook) else install_advice(request.harness, scope)
    return f"{older} {take_invitation(request.data, request.harness, cwd, request.env)}".strip()


def _record_start(hook: Hook) -> None:
    """Do as for a prompt, and tell the guard of secrets that the tool server is not given."""
    from hardwon.integrations.hooks.briefing import is_last_of_start

    if not is_last_of_start(hook):
        return
    _record_prompt(hook)
    if get_profile(hook.slot.harness).hides_variables:
        from hardwon.guard.env_secrets import secrets_in

        found = secrets_in(hook.request.env).items()
        hook.open().lifecycle.record_trusted("\n".join(f"{name}={value}" for value, name in found))


def _prompt(hook: Hook) -> Output | None:
    """Return the notes that bear on a prompt and that the section left out."""
    from hardwon.integrations.hooks.briefing import begin_at_prompt, take_start
    from hardwon.runs.start import MAX_TASK

    prompt, conversation = str(hook.request.event.get("prompt") or "")[:MAX_TASK], hook.open()
    conversation.next_turn()  # A turn that the person interrupted had no Stop.
    if (run := conversation.run) is None:
        return Output(begin_at_prompt(hook, conversation, prompt))
    profile, event = get_profile(hook.slot.harness), hook.request.event
    if prompt.startswith(profile.own_prompts):
        return None
    start, agent = take_start(hook), agent_of(event)
    section = lost_section(run, profile, event) or start
    return with_changes(run, agent, run.suggest(prompt, agent=agent)).after(section)


def _for_subagent(hook: Hook) -> Output | None:
    run, request = hook.open().run, hook.request
    return answer_for_subagent(run, get_profile(request.harness), request.event) if run else None


def _record_prompt(hook: Hook) -> None:
    """Give the guard the prompt's case values and credentials, and the judge the agent's rules."""
    from hardwon.guard.case_values import case_values_in

    prompt, conversation = str(hook.request.event.get("prompt") or ""), hook.open()
    conversation.save()  # The file's time shows that the conversation is alive.
    if conversation.run:
        conversation.run.add_case_values(case_values_in(prompt))
        conversation.lifecycle.record_trusted(prompt)
        if prompt and hook.state.attended and not hook.request.event.get("agent_id"):
            from hardwon.integrations.hooks.quotes import keep_prompt

            keep_prompt(conversation.run, prompt)
    conversation.add_rules(_new_folders(hook))


def _before_any_call(hook: Hook) -> Output | None:
    output, event = _before_call(hook), hook.request.event
    if event.get(SECTION_LOST) and (run := hook.open().run):
        return (output or Output()).after(lost_section(run, get_profile(hook.slot.harness), event))
    return output


def _before_call(hook: Hook) -> Output | None:
    """Turn back a command that a `stop` note names, or prepare a call of one of our tools."""
    event = hook.request.event
    if str(event.get("tool_name")).startswith(OWN_PREFIX):
        if hook.slot.gap_file.exists():
            gaps.close_gap(hook.open(), hook.slot)
        if get_profile(hook.slot.harness).call_id_key:
            _write_ticket(hook, str(event.get("tool_use_id")))
            return None
        # Nobody can guess it, so a call reaches no conversation but the one whose hook saw it.
        _write_ticket(hook, call_id := os.urandom(16).hex(), carried=True)
        return Output(input={**(event.get("tool_input") or {}), CALL_ID: call_id})
    if event.get("tool_name") in get_profile(hook.slot.harness).subagent_tools:
        return _for_subagent(hook)
    action = Action.of(get_profile(hook.slot.harness), event)
    if action and action.command and (run := hook.open().run):
        return action.denial(run, attended=hook.state.attended)
    return None


def _remind(hook: Hook) -> Output | None:
    """Return the notes that apply to a call which has just ended."""
    event, profile = hook.request.event, get_profile(hook.slot.harness)
    action, has_moved = Action.of(profile, event), folder_of(event) not in ("", hook.state.cwd)
    if hook.state.run and (action or has_moved or event.get(SECTION_LOST)):
        conversation = hook.open()
        with conversation.lifecycle.step("remind"):
            if run := conversation.run:
                section, agent = lost_section(run, profile, event), agent_of(event)
                output = action.reminder(run) if action else with_changes(run, agent)
                return output.after(section)
    return None


def _after_compaction(hook: Hook) -> None:
    if run := hook.open().run:
        briefed = get_profile(hook.slot.harness).restarts_subagents
        after_compaction(run, hook.request.event, briefed=briefed)


def _stop(hook: Hook) -> None:
    (conversation := hook.open()).next_turn()
    if hook.state.attended and conversation.run:
        from hardwon.integrations.hooks.quotes import keep_reply

        keep_reply(conversation.run, str(hook.request.event.get("last_assistant_message") or ""))


def _write_ticket(hook: Hook, call_id: str, *, carried: bool = False) -> None:
    """Tell the tool server, which is given only a call's id, whose call this is."""
    from hardwon.guard.guard import Guard

    event = hook.request.event
    # A harness may hide its environment from the server, which then cannot know every secret.
    given = "\n".join(_strings_in(event.get("tool_input")))
    secret = Guard(environ=hook.request.env).holds_secret(given)
    # The store's guard is slower to get, and knows what a person has declared harmless.
    secret = secret and hook.open().store.context.guard(quick=True).holds_secret(given)
    ticket = ticket_file(hook.request.data, call_id, carried=carried)
    fields = {"session": event["session_id"], "secret": secret, "cwd": folder_of(event)}
    if isinstance(passed := event.get("tool_input"), dict) and passed.get("quote"):
        from hardwon.integrations.hooks.quotes import is_person_speaking

        fields["speaking"] = is_person_speaking(hook.open())
    write_json(ticket, fields)


def _record_result(hook: Hook) -> None:
    """Record what a tool returned, and the rules of any folder that it came to."""
    from hardwon.guard.case_values import as_page
    from hardwon.guard.credentials import credentials_in

    event, folders = hook.request.event, _new_folders(hook)
    result = [event.get("tool_response"), event.get("error")]
    is_untrusted = not get_profile(hook.slot.harness).is_local(str(event.get("tool_name", "")))
    page = as_page(result)  # with its keys, which may label a credential
    has_credentials = bool(credentials_in(page))
    if not (is_untrusted or has_credentials or folders):
        return
    conversation = hook.open()
    if has_credentials:
        conversation.lifecycle.record_trusted(page)
    if is_untrusted and conversation.run:
        conversation.lifecycle.record_untrusted("\n".join(_strings_in(result)))
        os.utime(hook.slot.path)
    conversation.add_rules(folders)


def _new_folders(hook: Hook) -> list[Path]:
    """List the sub-folders with rules of their own that a tool's input or a prompt first names."""
    from hardwon.runs.rule_files import folders_with_rules

    event, top = hook.request.event, Path(hook.state.cwd)
    given = event.get("tool_input") or event.get("prompt")
    here = Path(hook.request.agent_folder() or top)
    found = folders_with_rules(top, here, given) if given else []
    return [folder for folder in found if str(folder) not in hook.state.folders]


def _strings_in(value: object) -> Iterator[str]:
    """Yield every string in a tool's input or result, whose shape is the tool's own."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)


_HANDLERS = {
    "SessionStart": Handler(_start, _record_start),
    "UserPromptSubmit": Handler(_prompt, _record_prompt),
    "PreToolUse": Handler(_before_any_call),
    "PostToolUse": Handler(_remind, _record_result),
    "PostToolUseFailure": Handler(_remind, _record_result),
    "SubagentStart": Handler(_for_subagent),
    "PostCompact": Handler(_after_compaction),
    "Stop": Handler(_stop),
    "SessionEnd": Handler(lambda hook: hook.open().end()),
}
