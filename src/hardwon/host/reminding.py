"""Answer a harness's tool events with reminders, for an installed hook or for `hardwon run`."""

import os
from typing import TYPE_CHECKING, NamedTuple

from hardwon.harnesses.profile import PART, SECTION_LOST, Profile
from hardwon.harnesses.values import Json

if TYPE_CHECKING:
    from hardwon.api import Run


class Output(NamedTuple):
    """What a hook has to say."""

    context: str = ""
    """For the model."""
    message: str = ""
    """For the person."""
    denial: str = ""
    """Why the tool call is turned back."""
    input: Json | None = None
    """What the tool is to be called with instead."""

    def after(self, text: str) -> "Output":
        """Return this with more for the model, ahead of what it has."""
        joined = "\n\n".join(filter(None, [text, self.denial or self.context]))
        return self._replace(denial=joined) if self.denial else self._replace(context=joined)

    def reply(self, event: Json) -> Json:
        """Return this as the reply to a hook's event."""
        output: Json = {"systemMessage": self.message} if self.message else {}
        specific: Json = {"additionalContext": self.context} if self.context else {}
        if self.denial:
            specific |= {"permissionDecision": "deny", "permissionDecisionReason": self.denial}
        if self.input:
            specific["updatedInput"] = self.input
        if specific:
            output["hookSpecificOutput"] = {"hookEventName": event["hook_event_name"], **specific}
        return output


class Action(NamedTuple):
    """The part of a tool event that notes can apply to. `agent` is empty for the main one."""

    command: str
    paths: list[str]
    error: str
    agent: str
    profile: Profile
    folder: str

    @classmethod
    def of(cls, profile: Profile, event: Json) -> "Action | None":
        """Return what a tool event did, or None if no note can apply to it."""
        tool, given = str(event.get("tool_name")), event.get("tool_input")
        given = given if isinstance(given, dict) else {}
        command = str(given.get("command") or "") if tool in profile.shell_tools else ""
        paths = [os.path.join(folder_of(event), path) for path in profile.paths_in(tool, given)]
        error = str(event.get("error") or "")
        if command and not profile.reports_failures and (output := event.get("tool_response")):
            from hardwon.reflection.commands import only_looks

            # A file or a log may quote an error, which has then not just happened.
            error = "" if only_looks(command) else str(output)
        action = cls(command, paths, error, agent_of(event), profile, folder_of(event))
        return action if command or paths or error else None

    def reminder(self, run: "Run") -> Output:
        notes = run.remind(
            self.command, self.paths, self.error, agent=self.agent, folder=self.folder
        )
        output = with_changes(run, self.agent, notes)
        if output.context or not self.agent:  # One reply has no room for a part of the section too.
            return output
        from hardwon.host.subagents import owed_part

        return Output(owed_part(run, self.profile, self.agent))

    def denial(self, run: "Run", *, attended: bool) -> Output:
        return Output(denial=run.stop_reason(self.command, attended=attended, agent=self.agent))


def with_changes(run: "Run", agent: str, text: str = "") -> Output:
    """Return text for an agent, after what it must know of another branch or of an undo."""
    changes = run.branch_changes(agent=agent), run.withdrawals(agent=agent)
    return Output("\n\n".join(filter(None, [*changes, text])))


def folder_of(event: Json) -> str:
    """Return the folder that an event's agent is in, or ""."""
    return str(event.get("cwd") or "")


def agent_of(event: Json) -> str:
    """Return the id of the subagent that an event is of, or "" for the main agent."""
    return str(event.get("agent_id") or "")


def answer_for_subagent(run: "Run", profile: Profile, event: Json) -> Output | None:
    """Answer a subagent's start, or the call that asks for it. Any other event gives None."""
    from hardwon.host.subagents import prepare_task, subagent_context

    name = event.get("hook_event_name")
    if name == "SubagentStart":
        context = subagent_context(run, profile, event)
        if PART in event:
            return Output(context)
        return with_changes(run, agent_of(event), context)
    if name == "PreToolUse" and event.get("tool_name") in profile.subagent_tools:
        return Output(input=prepare_task(run, profile, event))
    return None


def after_compaction(run: "Run", event: Json, *, briefed: bool = False) -> None:
    """Let an agent's notes come again, and a subagent's section, unless it was `briefed` anew."""
    from hardwon.host.subagents import owe_section

    run.reset_reminders(agent=(agent := agent_of(event)))
    if agent and not briefed:
        owe_section(run, agent)


def lost_section(run: "Run", profile: Profile, event: Json) -> str:
    """Return the section if the event says that it was lost, and let the notes come again."""
    # The hooks of calls that are made together all say so.
    given = run.folder / f"section-after-{int(event.get(SECTION_LOST) or 0)}"
    if not event.get(SECTION_LOST) or given.exists():
        return ""
    from hardwon.host.subagents import whole_section

    given.touch(0o600)
    run.reset_reminders(agent="")
    return whole_section(run, profile)


def answer_in_run(run: "Run", profile: Profile, event: Json) -> Output:
    """Answer a hook of an unattended run. Nothing is recorded: the host reads the events itself."""
    name, action = event.get("hook_event_name"), Action.of(profile, event)
    run = run.working_in(folder_of(event))
    if about := answer_for_subagent(run, profile, event):
        return about
    if name == "PostCompact":
        # A section that came with a subagent's task is compacted along with it.
        keeps_section = profile.replaces_section and profile.briefs_subagents == "parts"
        after_compaction(run, event, briefed=keeps_section)
    elif action and name == "PreToolUse":
        return action.denial(run, attended=False) if action.command else Output()
    elif name != "UserPromptSubmit":
        section = lost_section(run, profile, event)
        return (action.reminder(run) if action else Output()).after(section)
    return Output()
