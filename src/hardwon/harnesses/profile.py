"""The base class of a harness's profile, and the names that all harnesses know hardwon by.

Every hook loads this module and one profile. So they and their helpers may not import anything
slow, such as `subprocess` or `dataclasses`, or compile a pattern at the top.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from hardwon.harnesses.launching import Launch, without
from hardwon.harnesses.user_files import down_to, expand_home, first_file
from hardwon.harnesses.values import Env, Json, strings

if TYPE_CHECKING:
    from hardwon.harnesses.base import Binary, Request
    from hardwon.harnesses.route import Route
    from hardwon.harnesses.stream import Reader, Usage
    from hardwon.harnesses.wiring import Wiring


# The name of hardwon's MCP server, and so the prefix of its tools.
SERVER = "hardwon"
OWN_PREFIX = f"mcp__{SERVER}__"
# Our other tools may act, so the harness asks before it calls them, as it would for anyone's.
ALLOWED_TOOLS = ("learn", "recall")
# The workflow tools repeat the agent's own document, and record what their calls return.
OWN_TOOLS = (*ALLOWED_TOOLS, "workflow", "agentrun")
_OWN_LOCAL_TOOLS = tuple(OWN_PREFIX + name for name in OWN_TOOLS)
# The argument in which a hook gives a call an id, where the harness gives it none.
CALL_ID = "hardwon_call"
# The field of an event with a number for the compaction that has taken the section, if one has.
SECTION_LOST = "hardwon_section_lost"
# The server does not list it, so no model can call it.
HOOK_TOOL = "hardwon_hook"
HOOK_EVENTS = (
    *("SessionStart", "UserPromptSubmit", "PreToolUse"),
    *("PostToolUse", "Stop", "SessionEnd"),
)
# The field in which one of several hooks for an event says which it is, such as "2/3".
PART = "hardwon_part"
PARTS = ("1/3", "2/3", "3/3")


class Profile:
    """Everything that is particular to one harness. What has no default must be given."""

    name: str
    """Its name on hardwon's command line, which is also its program's."""
    title: str
    """Its name in messages."""
    oldest: str
    """The oldest version known to have the options that we pass."""
    install: str
    """The command that installs or updates it."""
    home_variable: str
    home_folder: str
    """Its settings are in this folder under the user's home, unless the variable moves them."""
    transcripts = ""
    """The module that finds and reads its transcripts. It is named, so that no hook loads it."""

    def home(self, env: Env = os.environ) -> Path:
        """Return the folder of the user's settings."""
        return expand_home(env.get(self.home_variable) or f"~/{self.home_folder}", env).absolute()

    def transcripts_beside(self, path: Path, session: str) -> Iterable[Path]:
        """Return a conversation's transcripts, its subagents' too, given the one a hook names."""
        return [path, *path.with_suffix("").rglob("*.jsonl")]

    # Running it.

    session_flags: Sequence[str] = ()
    session_commands: Sequence[str] = ()
    """The options, and the subcommands, that resume a conversation."""
    section_in_prompt = False
    """Whether a run's section is part of its prompt, and so stays in a resumed conversation."""
    local_tools: Sequence[str] = ()
    """Those known to read nothing from outside. Never a shell, or a tool that starts a subagent."""
    editing_tools: Sequence[str] = ()
    """The local tools that change files."""
    shell_tools: Sequence[str] = ()
    """Those that run the `command` in their input, by the names that hooks are given."""
    reports_failures = True
    """Whether a hook is told that a command failed, and not only what it printed."""
    reports_cost = True
    """Whether its usage has a price. Without one, no spending cap can be enforced."""
    call_id_key = "callId"
    """Where an MCP request's `_meta` has the model's id for the call. If nowhere, see `CALL_ID`."""

    def reader(self, spent: Usage) -> Reader:
        """Return a reader of what it prints. Import that here, so that no hook loads it."""
        raise NotImplementedError

    def launch(self, request: Request, folder: Path, binary: Binary) -> Launch:
        """Return how to run a turn. `folder` is private, and is deleted when the turn ends."""
        raise NotImplementedError

    def launch_question(
        self, request: Request, schema: Json, folder: Path, binary: Binary
    ) -> Launch:
        """Return how to ask one question, with `request.instructions` as the system prompt."""
        raise NotImplementedError

    def continues(self, request: Request) -> bool:
        """Return whether the request resumes a conversation, even by its extra arguments."""
        extra = list(request.extra_args)
        by_command = any(command in extra for command in self.session_commands)
        return bool(request.resume) or by_command or without(extra, *self.session_flags) != extra

    def is_local(self, tool: str) -> bool:
        """Return whether a tool is known to read nothing from outside this machine."""
        return tool in self.local_tools or tool in _OWN_LOCAL_TOOLS

    def paths_in(self, tool: str, given: Json) -> list[str]:
        """Return the files that a call reads or edits, given its input."""
        names = ("file_path", "notebook_path", "path") if tool in self.local_tools else ()
        return strings([given.get(name) for name in names])

    # Its subagents.

    restarts_subagents = False
    """Whether a subagent that was compacted gets a `SessionStart`."""
    briefs_subagents: Literal["parts", "start", "task"] = "parts"
    """Where one gets the section: from several hooks of its start, from one, or in its task."""
    subagent_tools: Sequence[str] = ()
    """The tools that start one."""
    task_field = ""
    """The field of their input that has the task, if a hook may add to it."""

    def task_in(self, given: Json) -> str:
        """Return the task in the input of one of the `subagent_tools`."""
        return str(given.get(self.task_field) or "")

    def subagent_named(self, given: Json) -> str:
        """Return the name that this input gives its subagent. Needed without a `task_field`."""
        return ""

    def subagent_of(self, event: Json) -> tuple[str, bool]:
        """Return a starting subagent's name, and whether it has its parent's context."""
        return "", False

    # Installing it, and its hooks.

    context_limit = 50_000
    served_limit = 50_000
    """The most bytes of context that a start's hook, and that any other hook, may add."""
    memory_characters = 0
    """How much its own memory loads. With this, its limits too are counted in characters."""
    replaces_section = False
    """Whether the latest section stands in its system prompt, and none in its history."""
    starts_late = False
    """Whether it may send the first prompt's hook before the start's has ended."""
    starts_at_prompt = False
    """Whether what a start has for the agent must wait for the first prompt."""
    own_prompts: tuple[str, ...] = ()
    """The starts of prompts that it sends by itself."""
    session_variable = ""
    """Tells the agent's shell which conversation it is in."""
    shell_mark = ""
    """Without that, a variable that it sets in the agent's shell. Its process then tells."""
    pid_variable = ""
    """Gives a hook the harness's process id, if that is not the hook's parent."""
    conversation_variables: Sequence[str] = ()
    """The prefixes of all variables that tie a process to a conversation. A judge gets none."""
    project_settings = ""
    """Its private settings file in a project. Without one, all installs share the user's."""
    copies_code = False
    """Whether its settings hold a copy of our code, which must be renewed after an upgrade."""
    process_events: Sequence[str] = ()
    """The events whose hook is a process, although a server answers the others."""
    hides_variables = False
    """Whether its tool server gets only some of its variables, and so cannot start a judge."""
    after_install = ""
    """What the person must still do once hooks have been added."""

    @property
    def per_project(self) -> bool:
        """Whether a project's hooks are written into that project, and run only there."""
        return bool(self.project_settings)

    def wire(self, wiring: Wiring) -> None:
        """Add the settings that switch hardwon on. None may go in a file that a project shares."""
        raise NotImplementedError

    def strict_json(self, text: str) -> str:
        """Return a settings file's text without what it allows beyond strict JSON."""
        return text.removeprefix("\ufeff")

    def usual_event(self, sent: Json, env: Env) -> Json:
        """Return what it sent to a hook's process in the usual shape, or {} to ignore that.

        Memory may be off, so this reads no transcript and writes nothing.
        """
        return sent

    def complete_event(self, event: Json, env: Env) -> Json:
        """Return a usual event with what only the transcript tells. Memory is known to be on."""
        return event

    def hook_output(self, reply: Json, event: Json) -> str:
        """Return what a hook's process prints, given the reply and event in the usual shape."""
        return json.dumps(reply)

    def hook_event(self, arguments: Mapping[str, Any], meta: Json) -> Json:
        """Return the event that a call of the hook tool stands for. `meta` is its `_meta`."""
        return dict(arguments)

    def obstacles(self, wiring: Wiring, cwd: Path, binary: Binary) -> Iterable[str]:
        """Say, for `doctor`, what keeps the hooks from working although they are installed."""
        return ()

    def is_unattended(self, headless: bool, env: Env) -> bool:
        """Return whether a conversation may have nobody to read a message."""
        return headless

    def is_attended(self, facts: Json, env: Env) -> bool:
        """Return whether a person is known to be there, given a conversation's facts."""
        return facts.get("headless") is False

    # Its rules files.

    project_rules: Sequence[str] = ("AGENTS.md",)
    """Where a project writes rules for it. Other harnesses' notes must respect those too."""
    rule_marks: Sequence[str] = ("AGENTS.md",)
    """A sub-folder with none of these has no rules of its own. A folder's name ends in a slash."""

    rule_switches: Sequence[str] | None = None
    """The options and variables with which it may skip a project's rules or skills. With None it
    is not known what it loads, so a note that was moved there stays in its section."""
    skill_folders: Sequence[str] = ()
    """Where in a project it always finds skills."""

    def rules_limit(self, top: Path, env: Env) -> int | None:
        """Return how many bytes it loads of the rules file at the top of a project, if not all."""
        return None

    def rule_files(self, cwd: Path, below: Sequence[Path], env: Env) -> Iterable[Path]:
        """Return the files that it loads in `cwd`, and in the folders `below` that it worked in."""
        for folder in (self.home(env), *down_to(cwd), *below):
            yield from first_file(folder, self.project_rules)

    def rules_in_settings(self, env: Env) -> Iterable[str]:
        """Return the rules that are written in its settings, not in a file of their own."""
        return ()

    # Its route: which provider and account a conversation used.

    route_values: Sequence[str] = ("--model",)
    route_switches: Sequence[str] = ()
    """The options, with a value and without, that choose a provider, account, model or effort."""
    short_options: Mapping[str, str] = {}
    joins_short_options = False
    """Whether a short option's value may follow it with no space, as in `-pwork`."""
    headless_arguments: Sequence[str] = ()
    address_variables: Sequence[str] = ()
    """Those that send its requests elsewhere, beside its home variable and any `*_BASE_URL`."""
    sends_arguments = False
    """Whether its events carry its command line as `argv`. If not, its process is looked at."""
    withholds_variables = False
    """Whether it keeps some of its own variables, such as logins, from hooks."""
    records_route_late = False
    """Whether a route that is unknown at the start may be known after the first answer."""

    def is_headless(self, args: Sequence[str], pid: int) -> bool:
        """Return whether its process, which has these arguments, runs with no screen of its own."""
        return any(arg.partition("=")[0] in self.headless_arguments for arg in args)

    def route_options(self, args: Iterable[str]) -> list[tuple[str, ...]]:
        """Pick from its command line the options that belong to its route, by their long names."""
        options: list[tuple[str, ...]] = []
        words = iter(args)
        while (word := next(words, "--")) != "--":
            name, joined, value = word.partition("=")
            if self.joins_short_options and word[:2] in self.short_options and word[2:]:
                name, joined, value = word[:2], "=", word[2:].removeprefix("=")
            name = self.short_options.get(name, name)
            if name in self.route_switches:
                options.append((name,))
            elif name in self.route_values:
                options.append((name, value if joined else next(words, "")))
        return options

    def route_facts(self, event: Json, args: Sequence[str]) -> Json:
        """Return what the next two methods will need of a hook's event, once the hook has ended."""
        return {}

    def complete_route(self, route: Route, facts: Json, env: Env) -> Route:
        """Add to a route what its command line does not say."""
        return route

    def recorded_options(self, facts: Json, cwd: Path, env: Env) -> Sequence[Sequence[str]]:
        """Return a route's options from the harness's records, when its command line is unknown."""
        return ()

    def default_provider(self, env: Env) -> str:
        """Return the provider that it would use now with no options, as its transcripts name it."""
        return self.provider

    def options_to_reach(self, provider: str, model: str) -> Sequence[Sequence[str]]:
        """Return the options that choose a provider which a transcript names, if there are any."""
        return ()

    def account(self, route: Route, env: Env) -> object:
        """Return JSON values that are equal only for routes to one provider and account."""
        raise NotImplementedError

    # Judging with it.

    provider = ""
    """The one provider that it serves. Empty if a model's name chooses the provider."""

    def judge_model(self, route: Route | None) -> str | None:
        """Return the cheap model that judges by default, or None for the user's own choice."""
        return None

    def login_problem(self, judge: str, reported: str, binary: Binary) -> str | None:
        """Explain a failed question, if `reported` shows a login problem peculiar to it."""
        return None

    def hook_login_problem(self, cwd: Path, env: Env) -> str | None:
        """Say, for `doctor`, why hooks would lack the login of a conversation started here."""
        return None

    # Running it on the server.

    on_server = True
    """Whether the server offers it, which takes all that follows."""
    api_alias = ""
    """Its name in the server's API, if that differs."""
    variables = ""
    """The patterns of the variables that a run inherits, separated by spaces."""
    settings_files: Sequence[str] = ()
    login_file = ""
    """The files of its home that a sandboxed run gets a copy of."""
    sandboxed_args: Sequence[str] = ()
    """The arguments that give it all its tools, for use inside our sandbox."""

    @property
    def api_name(self) -> str:
        return self.api_alias or self.name

    def prepare_home(self, copy: Path) -> None:
        """Add what a sandboxed run's new home needs, beside the copied files."""

    def confining_args(self, work: Path, private: Sequence[Path]) -> list[str]:
        """Return the arguments that keep it out of the `private` folders without our sandbox."""
        raise NotImplementedError


def part_of(event: Json) -> tuple[int, int]:
    """Return which of its event's hooks this is, from 1, and how many there are."""
    return (PARTS.index(event[PART]) + 1, len(PARTS)) if event.get(PART) in PARTS else (1, 1)


def patched_files(patch: str) -> list[str]:
    """Return the files that the input of OpenAI's `apply_patch` tool names."""
    return [path.strip() for path in re.findall(r"(?m)^\*\*\* (?:\w+ File|Move to): (.+)", patch)]
