"""The profile of Codex. Its rules files were checked against version 0.173."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hardwon.errors import HarnessError, warn
from hardwon.harnesses import profile
from hardwon.harnesses.hook_tool import hook_group
from hardwon.harnesses.launching import Launch, flag, save, with_instructions, without
from hardwon.harnesses.profile import SERVER, Profile
from hardwon.harnesses.route import Route
from hardwon.harnesses.user_files import down_to, expand_home, first_file, read_settings
from hardwon.harnesses.values import (
    Env,
    Json,
    json_object,
    matching,
    named_variables,
    strings,
    table,
)

if TYPE_CHECKING:
    from hardwon.harnesses.base import Binary, Request
    from hardwon.harnesses.stream import Reader, Usage
    from hardwon.harnesses.wiring import Wiring

HEADLESS = ["exec", "--skip-git-repo-check"]
SESSION_COMMANDS = ("resume", "fork")
TOKEN_VARIABLE = "HARDWON_MCP_TOKEN"
# Codex merges tables, so ours cannot take the name of a server in the user's configuration.
SPARE_NAME = f"{SERVER}_run"
READ_ONLY = ["--sandbox", "read-only"]
SANDBOX_FLAGS = (
    *("-s", "--sandbox", "--approve-for-me"),
    *("--dangerously-bypass-approvals-and-sandbox", "--yolo"),
)
TOOL_FEATURES = (
    "apps browser_use computer_use goals hooks image_generation memories plugins shell_tool "
    "sleep_tool tool_suggest view_image"
)
# Without this, the model is not shown a server's tools.
SHOW_TOOLS = {"omit_tools_from": ["deferred", "code_mode"]}
RULE_NAMES = ("AGENTS.override.md", "AGENTS.md")
_RUN_EVENTS = ("PreToolUse", "PostToolUse", "SubagentStart", "PostCompact")
_INTERACTIVE_CLIENTS = ("codex-tui", "codex_cli_rs", "codex_vscode", "Codex Desktop")
_STAMP_END = len("rollout-YYYY-MM-DDThh-mm-ss")
_BYTES_PER_TOKEN = 4
_RULE_BYTES = 32 * 1024
_ACCOUNT_SETTINGS = r".*(provider|base_url|login|auth|workspace_id).*"


class Codex(Profile):
    name = "codex"
    title = "Codex"
    oldest = "0.173.0"
    install = "npm install -g @openai/codex@latest"
    home_variable, home_folder = "CODEX_HOME", ".codex"
    transcripts = "hardwon.harnesses.transcripts.codex"

    reports_cost = False
    session_commands = SESSION_COMMANDS
    section_in_prompt = True
    editing_tools = ("apply_patch",)
    local_tools = (*editing_tools, "view_image", "update_plan", "request_user_input")
    shell_tools = ("Bash",)  # Also for a command in code mode.
    reports_failures = False

    session_variable = "CODEX_SESSION_ID"
    conversation_variables = (session_variable,)
    # These need its whole environment: to start the judge, or to know every secret.
    process_events = ("SessionStart", "PreToolUse", "Stop", "SessionEnd")
    hides_variables = True
    served_limit = 2_400 * _BYTES_PER_TOKEN  # Only a process's hook can raise its 2,500 tokens.
    subagent_tools = ("spawn_agent", "collaborationspawn_agent")
    after_install = "One step is left: start codex, type /hooks, and trust these hooks."
    rule_marks = RULE_NAMES
    rule_switches = ("project_doc_max_bytes", "project_root_markers", "--profile", "-p")
    skill_folders = (".agents/skills",)

    route_values = ("--config", "--profile", "--local-provider", "--model")
    route_switches = ("--oss", "--ignore-user-config")
    short_options = {"-c": "--config", "-p": "--profile", "-m": "--model"}  # noqa: RUF012
    joins_short_options = True
    headless_arguments = ("exec", "e")
    provider = "openai"

    variables = "OPENAI_* CODEX_*"
    settings_files, login_file = ("config.toml", "AGENTS.md"), "auth.json"
    sandboxed_args = ("--sandbox", "danger-full-access")

    def reader(self, spent: Usage) -> Reader:
        from hardwon.harnesses.codex_stream import CodexReader

        return CodexReader(spent, self, SPARE_NAME)

    def launch(self, request: Request, folder: Path, binary: Binary) -> Launch:
        settings: Json = {} if request.own_memory else {"features.memories": False}
        env = {}
        if request.tools:
            name = SERVER
            if SERVER in _servers(binary, request):
                name, settings["mcp_servers"] = SPARE_NAME, {SERVER: {"enabled": False}}
            settings[f"mcp_servers.{name}"] = {
                "url": request.tools.url,
                "bearer_token_env_var": TOKEN_VARIABLE,
                "default_tools_approval_mode": "approve",
                **SHOW_TOOLS,
            }
            # Wait for a slow server. `required` would too, but fails the run when it is dead.
            settings["mcp_optional_startup_grace_ms"] = 10_000
            env[TOKEN_VARIABLE] = request.tools.token
            if request.tools.hooks and not request.hands_off:
                settings |= self._trusted_hooks(name, request, binary)
        args = [*HEADLESS, *_overrides(settings), *flag("--model", request.model)]
        extra = request.extra_args
        if request.resume:
            extra = list(takewhile(lambda arg: arg not in SESSION_COMMANDS, extra))
        if request.hands_off:
            extra = [*without(extra, *SANDBOX_FLAGS), *READ_ONLY, "-c", "features.shell_tool=false"]
        # --json comes here to end any list of values in the extra arguments.
        args += [*extra, "--json", *flag("resume", request.resume), "-"]
        # developer_instructions would replace the user's own, and has no file form: it would have
        # to go in argv or in their configuration. A resumed thread has the instructions already.
        return Launch(args, with_instructions(request), env)

    def _trusted_hooks(self, server: str, request: Request, binary: Binary) -> Json:
        """Return the settings that add a run's hooks, and that trust those and no others."""
        added = {f"hooks.{event}": [self._hook_group(event, server)] for event in _RUN_EVENTS}
        added["hooks.UserPromptSubmit"] = [self._hook_group("UserPromptSubmit", server, True)]
        try:
            listed = list_hooks(binary, request.cwd, request.env, _overrides(added))
        except HarnessError:
            warn(
                "Codex did not list its hooks, so it gets no reminders, and no section on a resume."
            )
            return {}
        trust = {
            hook["key"]: {"trusted_hash": hook["currentHash"]}
            for hook in listed
            if hook.get("tool") == profile.HOOK_TOOL and hook["source"] == "sessionFlags"
        }
        return {**added, "hooks.state": trust}

    def launch_question(
        self, request: Request, schema: Json, folder: Path, binary: Binary
    ) -> Launch:
        # No switch removes the `exec` tool: only a model's entry in the catalog does.
        catalog = json.loads(binary.query("debug", "models", env=request.env, cwd=request.cwd))
        for model in catalog["models"]:
            model.update(
                tool_mode=None, apply_patch_tool_type=None, experimental_supported_tools=[]
            )
        route = binary.route or Route(self.name, folder)
        own_config = not route.value("--ignore-user-config")
        servers = _servers(binary, request, *route.args("--profile")) if own_config else []
        settings = {
            "model_instructions_file": save(folder, "system.md", request.instructions),
            "model_catalog_json": save(folder, "catalog.json", catalog),
            "developer_instructions": "",
            "project_doc_max_bytes": 0,
            "notify": [],
            "otel.exporter": "none",
            "otel.trace_exporter": "none",
            "web_search": "disabled",
            "agents.enabled": False,
            "skills.include_instructions": False,
            "tools.experimental_request_user_input.enabled": False,
            "features": dict.fromkeys(TOOL_FEATURES.split(), False),
            "features.incremental_tools": False,  # it would send the system prompt twice
            "mcp_servers": {name: {"enabled": False} for name in servers},
        }
        args = [*HEADLESS, *_route_args(route), *_overrides(settings), "--ephemeral"]
        args += flag("--model", request.model or route.value("--model"))
        args += [*READ_ONLY, "--output-schema", save(folder, "schema.json", schema)]
        return Launch([*args, "--json", "-"], request.prompt)

    def wire(self, wiring: Wiring) -> None:
        # Codex has no private project settings, so the hooks look up whether a project is on.
        hooks, config = self.home() / "hooks.json", self.home() / "config.toml"
        limit = {"additionalContextLimit": self.context_limit // _BYTES_PER_TOKEN}
        for event in self.process_events:
            wiring.add_hook(hooks, event, "", **(limit if event == "SessionStart" else {}))
        for event in ("UserPromptSubmit", *_RUN_EVENTS):
            wiring.add_served_hook(hooks, event, self._hook_group(event))
        # Or a first turn can start without the tools. `required` would stop Codex if they failed.
        wiring.set_default(config, ("mcp_optional_startup_grace_ms",), 5_000)
        # What the user, or Codex for them, has added to our server stays.
        before = table(table(wiring.read(config), "mcp_servers"), SERVER)
        before = before if wiring.is_ours(before) else {}
        program, *args = wiring.command("serve")
        approved = {name: {"approval_mode": "approve"} for name in profile.ALLOWED_TOOLS}
        server = before | {
            "command": program,
            "args": args,
            # Codex passes a server only the variables that are named.
            "env_vars": sorted(
                {*wiring.variables, self.home_variable, *before.get("env_vars", ())}
            ),
            **SHOW_TOOLS,
            "tools": approved | before.get("tools", {}),
        }
        wiring.set(config, ("mcp_servers", SERVER), server)

    def _hook_group(self, event: str, server: str = SERVER, in_parts: bool = False) -> Json:
        # A field that the event lacks would fail the hook, so `agent_id` cannot be asked for.
        tools = (*self.shell_tools, *self.subagent_tools) if event == "PreToolUse" else ()
        return hook_group(event, ("turn_id", "model"), tools, server, in_parts)

    def hook_event(self, arguments: Mapping[str, Any], meta: Json) -> Json:
        is_main = meta.get("threadId") in (None, arguments.get("session_id"))
        return {**arguments, **({} if is_main else {"agent_id": meta["threadId"]})}

    def task_in(self, given: Json) -> str:
        # A provider may encrypt the message, and then the name is all that there is to go by.
        message = str(given.get("message") or "")
        is_plain = len(message.split()) > 1 or not message.isascii()
        return f"{self.subagent_named(given).replace('_', ' ')}\n{message if is_plain else ''}"

    def subagent_named(self, given: Json) -> str:
        return str(given.get("task_name") or "")

    def subagent_of(self, event: Json) -> tuple[str, bool]:
        with suppress(OSError), open(str(event.get("transcript_path")), "rb") as file:
            first = json_object(file.readline().decode(errors="replace")) or {}
            meta = table(first, "payload")
            return str(meta.get("agent_path") or "").rpartition("/")[2], "forked_from_id" in meta
        return "", False

    def paths_in(self, tool: str, given: Json) -> list[str]:
        if tool == "apply_patch":
            return profile.patched_files(str(given.get("command")))
        return super().paths_in(tool, given)

    def obstacles(self, wiring: Wiring, cwd: Path, binary: Binary) -> Iterator[str]:
        ours = wiring.command_line("event")
        hooks = [
            hook
            for hook in list_hooks(binary, cwd)
            if hook.get("command") == ours or hook.get("tool") == profile.HOOK_TOOL
        ]
        if not hooks:
            yield (
                "Codex does not load the hooks. See /hooks in it, and features.hooks in its config."
            )
        elif not all(hook["enabled"] and hook["trustStatus"] == "trusted" for hook in hooks):
            yield "Codex skips hooks that you have not trusted. Start codex, and type /hooks."

    def rule_files(self, cwd: Path, below: Sequence[Path], env: Env) -> Iterator[Path]:
        home, above = self.home(env), down_to(cwd)
        config = read_settings(home / "config.toml")
        yield from first_file(home, RULE_NAMES)
        if isinstance(name := config.get("model_instructions_file"), str):
            yield from first_file(home, [str(expand_home(name, env))])
        marks = strings(config.get("project_root_markers", [".git"]))
        roots = [at for at in above if any(os.path.exists(at / mark) for mark in marks)]
        names = [*RULE_NAMES, *strings(config.get("project_doc_fallback_filenames"))]
        # It loads none below its own folder, but tells the agent to look for them there.
        for folder in (*above, *below):
            if folder.is_relative_to(roots[-1] if roots else cwd):
                yield from first_file(folder, names)

    def rules_limit(self, top: Path, env: Env) -> int:
        configs = [read_settings(at / "config.toml") for at in (self.home(env), top / ".codex")]
        projects = table(configs[0], "projects")
        if table(projects, str(top)).get("trust_level") == "untrusted":
            return 0
        user, project = (each.get("project_doc_max_bytes") for each in configs)
        limit = user if isinstance(user, int) else _RULE_BYTES
        # The project's setting counts only once the project is trusted.
        return max(min(limit, project) if isinstance(project, int) else limit, 0)

    def rules_in_settings(self, env: Env) -> list[str]:
        given = read_settings(self.home(env) / "config.toml").get("developer_instructions")
        return [given] if isinstance(given, str) else []

    def transcripts_beside(self, path: Path, session: str) -> Iterable[Path]:
        # They sort by the time of their start, and a subagent's first line names its conversation.
        files = sorted(path.parent.glob("../../../*/*/*/rollout-*.jsonl"))
        started = next((file.name[:_STAMP_END] for file in files if session in file.name), "~")
        later = (file.resolve() for file in files if file.name >= started)
        related = (file for file in later if session in str(_about_session({"transcript": file})))
        return {path.resolve(), *related}

    def route_facts(self, event: Json, args: Sequence[str]) -> Json:
        # An app server holds many conversations, each with its own settings.
        return {"transcript": event.get("transcript_path")} if "app-server" in args else {}

    def complete_route(self, route: Route, facts: Json, env: Env) -> Route:
        if provider := _about_session(facts).get("model_provider"):
            return route._replace(options=[*route.options, *self.options_to_reach(provider, "")])
        return route

    def is_attended(self, facts: Json, env: Env) -> bool:
        if "transcript" in facts:  # Any program can drive an app server.
            return _about_session(facts).get("originator") in _INTERACTIVE_CLIENTS
        return super().is_attended(facts, env)

    def default_provider(self, env: Env) -> str:
        settings = read_settings(self.home(env) / "config.toml")
        return str(settings.get("model_provider") or self.provider)

    def options_to_reach(self, provider: str, model: str) -> list[tuple[str, str]]:
        return [("--config", f"model_provider={json.dumps(provider)}")]

    def account(self, route: Route, env: Env) -> object:
        home = self.home(env)
        names = [] if route.value("--ignore-user-config") else ["config.toml"]
        if chosen := route.value("--profile"):
            names.append(f"{chosen}.config.toml")
        layers = [matching(read_settings(home / name), _ACCOUNT_SETTINGS) for name in names]
        overrides = [
            each[1]
            for each in route.options
            if each[0] == "--config" and re.fullmatch(_ACCOUNT_SETTINGS, each[1].partition("=")[0])
        ]
        settings = json.dumps([layers, overrides], default=str, sort_keys=True)
        return [
            str(home),
            settings,
            # A provider names the variables that hold its key.
            named_variables(settings, env, "CODEX_API_KEY", "OPENAI_BASE_URL"),
            table(read_settings(home / "auth.json"), "tokens").get("account_id"),
            route.args("--oss", "--local-provider"),
        ]

    def judge_model(self, route: Route | None) -> str | None:
        # Codex would start to download a model that a local provider lacks.
        return None if route and route.value("--oss") else "gpt-6-luna"

    def confining_args(self, work: Path, private: Sequence[Path]) -> list[str]:
        # Its plain sandbox modes let a shell read everything, the token and stores too.
        rules = {":root": "read", ":tmpdir": "write"}
        rules |= dict.fromkeys(map(str, private), "deny") | {str(work): "write"}
        files = ", ".join(f"{_toml(path)}={_toml(access)}" for path, access in rules.items())
        limits = f"permissions.hardwon={{filesystem={{{files}}}, network={{enabled=false}}}}"
        return ["-c", 'default_permissions="hardwon"', "-c", limits]


PROFILE = Codex()


def list_hooks(
    binary: Binary, cwd: Path, env: Env | None = None, options: Sequence[str] = ()
) -> list[Json]:
    """Ask Codex which hooks it finds. Only it knows which of them it trusts."""
    client = {"name": "hardwon", "version": "1"}
    messages: list[Json] = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": client}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [str(cwd)]}},
    ]
    match binary.exchange(
        *options, "app-server", messages=messages, until=lambda reply: reply.get("id") == 2, env=env
    ):
        case {"result": {"data": [{"hooks": list(hooks)}]}}:
            return hooks
    raise HarnessError("Codex did not list its hooks. Start codex, and look at /hooks yourself.")


def _about_session(facts: Json) -> Json:
    """Return what the first line of a conversation's transcript says, if the facts name one."""
    with suppress(OSError, TypeError), open(facts.get("transcript") or "", "rb") as lines:
        return table(json_object(lines.readline().decode(errors="replace")) or {}, "payload")
    return {}


def _servers(binary: Binary, request: Request, *options: str) -> list[str]:
    """Return the MCP servers in the user's and the project's configuration."""
    listed = binary.query(*options, "mcp", "list", "--json", env=request.env, cwd=request.cwd)
    return [each["name"] for each in json.loads(listed)]


def _route_args(route: Route) -> list[str]:
    """Return every override but a tool server's, since any might choose the provider."""
    return [
        word
        for option in route.options
        if option[0] != "--model" and not option[-1].startswith("mcp_servers")
        for word in option
    ]


def _overrides(settings: Json) -> list[str]:
    return [arg for key, value in settings.items() for arg in ("-c", f"{key}={_toml(value)}")]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)  # TOML has no surrogate escapes
