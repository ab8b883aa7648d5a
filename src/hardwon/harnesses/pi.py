"""The profile of pi. Its rules files were checked against version 1.11.

pi has no hooks of its own, so an extension sends its events in the form of the others'.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.harnesses import extension
from hardwon.harnesses.extension import ANSWER_TOOL, OTHER_PROVIDER
from hardwon.harnesses.launching import Launch, as_task, flag, save
from hardwon.harnesses.route import Route
from hardwon.harnesses.user_files import down_to, expand_home, first_file, read_settings
from hardwon.harnesses.values import Env, Json, json_object, named_variables, table

if TYPE_CHECKING:
    from hardwon.harnesses.base import Binary, Request
    from hardwon.harnesses.stream import Reader, Usage
    from hardwon.harnesses.wiring import Wiring

# The extensions beside this file: one for a turn that hardwon starts, one for `hardwon install`.
RUN_EXTENSION, INSTALLED_EXTENSION = "pi.mjs", "pi_installed.js"
RULE_NAMES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")
SYSTEM_FILES = ("SYSTEM.md", "APPEND_SYSTEM.md")
_PROVIDERS = (
    "AI_GATEWAY CEREBRAS DEEPSEEK FIREWORKS GEMINI GROQ KIMI MINIMAX MISTRAL MOONSHOT NVIDIA "
    "OPENCODE OPENROUTER TOGETHER XAI ZAI"
)


class Pi(extension.ExtensionProfile):
    name = "pi"
    title = "pi"
    oldest = "1.11.0"
    install = "npm install -g @earendil-works/pi-coding-agent@latest (on Node 22.19 or newer)"
    home_variable, home_folder = "PI_CODING_AGENT_DIR", ".pi/agent"
    transcripts = "hardwon.harnesses.transcripts.pi"

    session_flags = ("-c", "--continue", "--session", "--session-id", "--fork")
    editing_tools = ("write", "edit")
    local_tools = (*editing_tools, "read", "grep", "find", "ls")
    shell_tools = ("bash", "powershell")

    session_variable = "PI_SESSION_ID"
    conversation_variables = (session_variable,)
    rule_marks = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")
    rule_switches = ("--no-context-files", "-nc")

    route_values = (
        *("--provider", "--model", "--thinking"),
        *("--api-key", "--agent-dir", "--extension"),
    )
    route_switches = ("--no-extensions", "--offline")
    short_options = {"-e": "--extension", "-ne": "--no-extensions"}  # noqa: RUF012
    headless_arguments = ("-p", "--print", "--mode")
    address_variables = ("AZURE_OPENAI_ENDPOINT",)
    sends_arguments = True  # It blanks its own command line.
    records_route_late = True  # It writes its session file with the first answer.
    missing_provider = (
        "The judge pi does not find the conversation's provider outside the project, so "
        "nothing was sent. Move its extension among your own, or choose a judge."
    )

    variables = "PI_* ANTHROPIC_* OPENAI_* AZURE_OPENAI_* " + " ".join(
        f"{provider}_API_KEY" for provider in _PROVIDERS.split()
    )
    settings_files = ("settings.json", "models.json", "AGENTS.md", *SYSTEM_FILES)
    login_file = "auth.json"

    def reader(self, spent: Usage) -> Reader:
        from hardwon.harnesses.pi_stream import PiReader

        return PiReader(spent, ANSWER_TOOL)

    def launch(self, request: Request, folder: Path, binary: Binary) -> Launch:
        # Not --append-system-prompt, which would replace the user's APPEND_SYSTEM.md.
        setup = extension.run_setup(request)
        args = [*_base(request, setup, folder), *flag("--session", request.resume)]
        return Launch([*args, *request.extra_args], as_task(request.prompt))

    def launch_question(
        self, request: Request, schema: Json, folder: Path, binary: Binary
    ) -> Launch:
        route = binary.route or Route(self.name, folder)
        setup: Json = {"answer": {"name": ANSWER_TOOL, "parameters": schema}}
        if endpoint := route.endpoint:
            setup["only"] = [endpoint.provider, endpoint.url, OTHER_PROVIDER]
        args = [
            *_base(request, setup, folder),
            *_route_args(route),
            *("--no-session", "--tools", ANSWER_TOOL, "--no-mcp", "--no-skills"),
            *("--no-context-files", "--no-prompt-templates", "--no-approve"),
            *("--system-prompt", save(folder, "system.md", request.instructions)),
            *("--append-system-prompt", f"Give your answer by calling the {ANSWER_TOOL} tool."),
        ]
        return Launch(args, as_task(request.prompt))

    def wire(self, wiring: Wiring) -> None:
        # pi has no private project settings, so the hooks look up whether a project is on.
        extension.install(wiring, self.home() / "extensions" / "hardwon.js", INSTALLED_EXTENSION)

    def rule_files(self, cwd: Path, below: Sequence[Path], env: Env) -> Iterator[Path]:
        home = self.home(env)
        for folder in (home, *down_to(cwd), *below):
            yield from first_file(folder, RULE_NAMES)
        for folder in (home, cwd / ".pi"):
            yield from filter(os.path.isfile, (folder / name for name in SYSTEM_FILES))

    def route_facts(self, event: Json, args: Sequence[str]) -> Json:
        own = {"session": event.get("session_id"), "mode": event.get("mode")}
        return super().route_facts(event, args) | own

    def is_attended(self, facts: Json, env: Env) -> bool:
        return facts.get("mode") == "tui"

    def recorded_options(self, facts: Json, cwd: Path, env: Env) -> list[tuple[str, str]]:
        # An older extension sends no command line. The model that answered last is on record.
        if not facts.get("session") or _may_redirect(cwd / ".pi"):
            return []
        chosen: dict[str, str] = {}
        for entry in _session_entries(facts["session"], env):
            match entry:
                case {"message": {"role": "assistant", "provider": str(name), "model": str(model)}}:
                    chosen |= {"--provider": name, "--model": model}
                case {"type": "thinking_level_change", "thinkingLevel": str(level)}:
                    chosen["--thinking"] = level
        return list(chosen.items()) if "--provider" in chosen else []

    def options_to_reach(self, provider: str, model: str) -> list[tuple[str, str]]:
        return [("--provider", provider), ("--model", model)] if model else []

    def account(self, route: Route, env: Env) -> object:
        home = route.value("--agent-dir") or self.home(env)
        if route.endpoint is None:
            return [str(home), route.options]
        provider = route.endpoint.provider
        entry = table(table(read_settings(route.cwd / home / "models.json"), "providers"), provider)
        usual = f"{provider.upper().replace('-', '_')}_API_KEY"
        keys = named_variables(str(entry.get("apiKey")), env, usual)
        return [str(home), provider, route.endpoint.url, keys, route.value("--api-key")]

    def confining_args(self, work: Path, private: Sequence[Path]) -> list[str]:
        return ["--no-builtin-tools"]  # pi has no sandbox, and its file tools take any path.


PROFILE = Pi()


def _route_args(route: Route) -> list[str]:
    """Return a route's arguments. Extensions load unless they are known to play no part in it."""
    args = route.args("--api-key", "--offline", "--no-extensions")
    args += _paths(route, "--agent-dir")
    if (endpoint := route.endpoint) is None:
        return (
            args + route.args("--provider", "--model", "--thinking") + _paths(route, "--extension")
        )
    args += ["--provider", endpoint.provider, "--model", endpoint.model]
    args += flag("--thinking", endpoint.effort)
    return args + (_paths(route, "--extension") if endpoint.by_extension else ["--no-extensions"])


def _paths(route: Route, option: str) -> list[str]:
    """Return each use of an option, with a path that also holds in another folder."""
    given = [each[1] for each in route.options if each[0] == option]
    found = [str(route.cwd / value) if (route.cwd / value).exists() else value for value in given]
    return [word for value in found for word in (option, value)]


def _base(request: Request, setup: Json, folder: Path) -> list[str]:
    file = extension.for_run(folder, setup, RUN_EXTENSION)
    return ["--mode", "json", "--extension", file, *flag("--model", request.model)]


def _may_redirect(project: Path) -> bool:
    """Return whether a project has extensions, which can move a provider. No judge loads them."""
    settings = b""
    with suppress(OSError):
        settings = (project / "settings.json").read_bytes()
    names_some = b'"extensions"' in settings or b'"packages"' in settings
    return names_some or any(project.glob("extensions/*"))


def _session_entries(session: str, env: Env) -> Iterator[Json | None]:
    files = [*PROFILE.home(env).glob("sessions/*/*.jsonl")]
    if other := env.get("PI_CODING_AGENT_SESSION_DIR"):
        files += expand_home(other, env).glob("*.jsonl")
    own = [file for file in files if file.name.endswith(f"_{session}.jsonl")]
    if len(own) == 1:
        with suppress(OSError), own[0].open("rb") as lines:
            yield from (json_object(line.decode(errors="replace")) for line in lines)
