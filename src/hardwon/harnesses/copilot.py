"""The profile of GitHub Copilot CLI. Its hooks and rules files were checked against version 1.0."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.harnesses import profile
from hardwon.harnesses.command_hooks import (
    OWNER_VARIABLE,
    CommandHooksProfile,
    asking_for,
    last_records,
    link_files,
    reads_terminal,
    shell_line,
    unanswered_compaction,
    withheld_obstacle,
)
from hardwon.harnesses.hook_tool import HOOK_SECONDS
from hardwon.harnesses.launching import Launch, as_task, flag, http_server, save, without
from hardwon.harnesses.profile import SERVER
from hardwon.harnesses.route import Route
from hardwon.harnesses.rule_imports import with_imports
from hardwon.harnesses.user_files import down_to, read_with_comments
from hardwon.harnesses.values import (
    Env,
    Json,
    matching,
    strings,
    table,
    without_comments,
    without_last_commas,
)
from hardwon.store.locate import find_project

if TYPE_CHECKING:
    from hardwon.harnesses.base import Binary, Request
    from hardwon.harnesses.stream import Reader, Usage
    from hardwon.harnesses.wiring import Wiring

HEADLESS = ["--output-format", "json"]
# A command that fails is a call that succeeds, and says so last. Older versions say "exited".
_EXIT_CODE = r"<(?:shellId: \S+ completed|exited) with exit code (-?\d+)>\s*\Z"
OWN_PROVIDER = "customEndpoint"
# An event does not say which it is, so its hook's command does.
_EVENT_VARIABLE = "HARDWON_HOOK_EVENT"
# In an event: a subagent's own subagent has started, and needs its mark.
_NESTED = "hardwon_nested"
_HOOK_TEXT = r'(?s)\n\nTool "[^"\n]*" succeeded\. Additional guidance from .*'
_EVENTS = {
    "sessionStart": "SessionStart",
    "userPromptSubmitted": "UserPromptSubmit",
    "preToolUse": "PreToolUse",
    "postToolUse": "PostToolUse",
    "postToolUseFailure": "PostToolUseFailure",
    "subagentStart": "SubagentStart",
    "preCompact": "PostCompact",
    "agentStop": "Stop",
    "sessionEnd": "SessionEnd",
}
_RUN_EVENTS = ("preToolUse", "postToolUse", "postToolUseFailure", "subagentStart", "preCompact")
_COMPACTION = b'{"type":"session.compaction_complete","data":{"success":true'
_RESUME = b'{"type":"session.resume"'
_RECORDING_SECONDS = 1.0
_RULES_VARIABLE = "COPILOT_CUSTOM_INSTRUCTIONS_DIRS"
_RULE_NAMES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md")
_WITHHELD = r"COPILOT_PROVIDER_(BASE_URL|API_KEY.*|BEARER_TOKEN|HEADERS)|COPILOT_GITHUB_TOKEN"
_ACCOUNT_VARIABLES = rf"{_WITHHELD}|GH_TOKEN|GITHUB_TOKEN|(COPILOT_)?GH_HOST"


class Copilot(CommandHooksProfile):
    name = "copilot"
    title = "Copilot CLI"
    oldest = "1.0.102"
    install = "npm install -g @github/copilot@latest"
    home_variable, home_folder = "COPILOT_HOME", ".copilot"
    transcripts = "hardwon.harnesses.transcripts.copilot"

    session_flags = ("-r", "--resume", "--continue", "--session-id")
    editing_tools = ("create", "edit", "apply_patch")
    local_tools = (
        *editing_tools,
        *("view", "grep", "rg", "glob", "skill", "sql"),
        *("ask_user", "report_intent", "task_complete", "exit_plan_mode"),
    )
    shell_tools = ("bash", "powershell")
    tool_prefix = f"{SERVER}-"

    subagent_tools, task_field = ("task",), "prompt"
    briefs_subagents = "start"

    served_limit = 10_000
    replaces_section = True  # It does not save a start's text with the conversation.
    own_prompts = ("<system_notification>",)
    session_variable = "COPILOT_AGENT_SESSION_ID"
    conversation_variables = (
        *(session_variable, OWNER_VARIABLE, _EVENT_VARIABLE),
        *("COPILOT_PROJECT_DIR", "COPILOT_HOOK_DIR", "COPILOT_LOADER_PID"),
    )

    project_rules = (".github/copilot-instructions.md",)
    rule_marks = _RULE_NAMES
    rule_switches = ("--no-custom-instructions",)
    skill_folders = (".github/skills", ".claude/skills", ".agents/skills")

    headless_arguments = ("-p", "--prompt", "--acp", "--server", "--headless")
    address_variables = ("GH_HOST", "COPILOT_GH_HOST", "COPILOT_PROVIDERS_CONFIG")
    provider = "github"

    def reader(self, spent: Usage) -> Reader:
        from hardwon.harnesses.copilot_stream import CopilotReader

        return CopilotReader(spent, self, result_of)

    def launch(self, request: Request, folder: Path, binary: Binary) -> Launch:
        args, extra, env = [*HEADLESS, *flag("--model", request.model)], request.extra_args, {}
        if request.resume:
            args.append(f"--resume={request.resume}")
        if request.instructions:
            (rules := folder / "rules").mkdir()
            save(rules, "hardwon.instructions.md", request.instructions)
            theirs = (request.env or os.environ).get(_RULES_VARIABLE)
            env[_RULES_VARIABLE] = ",".join(filter(None, [theirs, str(rules)]))
        if tools := request.tools:
            server = http_server(tools) | {"tools": ["*"]}
            file = save(folder, "mcp.json", {"mcpServers": {SERVER: server}})
            args += ["--additional-mcp-config", f"@{file}", f"--allow-tool={SERVER}"]
            if tools.hooks:
                command, plugin = self.relay_command(folder, tools), folder / "plugin"
                plugin.mkdir()
                hooks = {event: [self._hook(event, command)] for event in _RUN_EVENTS}
                save(plugin, "hooks.json", {"version": 1, "hooks": hooks})
                save(plugin, "plugin.json", {"name": "hardwon-run", "hooks": "hooks.json"})
                args += ["--plugin-dir", str(plugin)]
        if request.hands_off:
            extra = [*without(extra, "--available-tools"), f"--available-tools={SERVER}"]
        if not request.own_memory:
            extra = without(extra, "--enable-memory")
        return Launch([*args, *extra], as_task(request.prompt), env)

    def launch_question(
        self, request: Request, schema: Json, folder: Path, binary: Binary
    ) -> Launch:
        # A home of its own has no hooks, servers or rules, and `--continue` does not find it.
        env, route = request.env or os.environ, binary.route or Route(self.name, folder)
        home, work = folder / "home", folder / "work"
        link_files(self.home(env), home, ["providers.json"])
        state = self._settings("config.json", env)
        save(home, "config.json", matching(state, r"(?i).*(user|token|login).*"))
        settings = matching(self._settings("settings.json", env), "model|proxy.*")
        save(home, "settings.json", settings | {"disableAllHooks": True})
        save(home, "copilot-instructions.md", asking_for(request, schema))
        work.mkdir()
        args = [
            *HEADLESS,
            *flag("--model", request.model or route.value("--model")),
            *("--available-tools=none", "--disable-builtin-mcps"),
            *("--no-auto-update", "--no-remote-export"),
        ]
        own = {self.home_variable: str(home), _RULES_VARIABLE: ""}
        # No folder above may count as its repository, whose rules it would load.
        own["GIT_CEILING_DIRECTORIES"] = str(folder)
        own["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "false"
        if route.value("offline"):
            own["COPILOT_OFFLINE"] = "true"
        return Launch(args, as_task(request.prompt), own, work)

    def wire(self, wiring: Wiring) -> None:
        # The hooks run in all projects, and look up whether a project is on.
        file, command = self.home() / "hooks" / "hardwon.json", wiring.command_line("event")
        for event in _EVENTS:
            wiring.add_hook_entry(file, event, self._hook(event, command), command)
        wiring.set(file, ("version",), 1)
        program, *args = wiring.command("serve")
        server = {"type": "local", "command": program, "args": args, "tools": ["*"]}
        wiring.set(self.home() / "mcp-config.json", ("mcpServers", SERVER), server)

    def strict_json(self, text: str) -> str:
        return without_last_commas(without_comments(super().strict_json(text)))

    def _hook(self, event: str, command: str) -> Json:
        line = shell_line(command, f"{_EVENT_VARIABLE}={event}")
        matcher = {"matcher": self.watched_tools()} if event == "preToolUse" else {}
        return {"type": "command", **matcher, "bash": line, "timeoutSec": HOOK_SECONDS}

    def usual_event(self, sent: Json, env: Env) -> Json:
        name, agent = _EVENTS.get(env.get(_EVENT_VARIABLE, ""), ""), sent.get("agentId")
        if not name:
            return sent
        if agent and name in ("UserPromptSubmit", "Stop"):  # No person began or ends that turn.
            return {}
        sessions = self.home(env) / "session-state"
        session = _conversation_of(sent, sessions)
        path = sent.get("transcriptPath") or str(sessions / session / "events.jsonl")
        event = {"hook_event_name": name, "session_id": session, "transcript_path": path}
        event |= {key: sent[key] for key in ("cwd", "source", "prompt", "error") if key in sent}
        event["agent_id"] = agent
        if agent and sent.get("transcriptPath") and session != _parent_of(sent):
            event[_NESTED] = True
        if tool := sent.get("toolName"):
            given = sent.get("toolArgs")
            event["tool_name"] = self.usual_tool(tool)
            event["tool_input"] = given if isinstance(given, dict) else {"input": given}
            text = table(sent, "toolResult").get("textResultForLlm") or ""
            event["error" if self.has_failed(tool, text) else "tool_response"] = text
        elif name == "Stop":
            event["timestamp"] = sent.get("timestamp")
        return event

    def complete_event(self, event: Json, env: Env) -> Json:
        if env.get(_EVENT_VARIABLE) not in _EVENTS:
            return event
        event = dict(event)
        name, agent, path = event["hook_event_name"], event["agent_id"], event["transcript_path"]
        if event.pop(_NESTED, False):
            with suppress(OSError):
                Path(path).with_name(_mark_of(agent)).touch()
        # Only these have room for a section. A run's is in the system prompt, and stays.
        if name in ("UserPromptSubmit", "PreToolUse") and not (agent or env.get("HARDWON_MANAGED")):
            event[profile.SECTION_LOST] = unanswered_compaction(path, _COMPACTION, _RESUME)
        elif name == "Stop" and reads_terminal(int(env[OWNER_VARIABLE])):
            event["last_assistant_message"] = _last_reply(path, event["timestamp"])
        return event

    def has_failed(self, tool: str, output: str) -> bool:
        """Return whether a tool's output is that of a command which failed."""
        is_shell = tool.removeprefix("read_") in self.shell_tools
        return bool(is_shell and (found := re.search(_EXIT_CODE, output[-200:])) and int(found[1]))

    def hook_output(self, reply: Json, event: Json) -> str:
        output = dict(reply.get("hookSpecificOutput", {}))
        if given := output.pop("updatedInput", None):
            output["modifiedArgs"] = given
            # It has no setting that allows a tool in every project.
            if event["tool_name"].removeprefix(profile.OWN_PREFIX) in profile.ALLOWED_TOOLS:
                output["permissionDecision"] = "allow"
        message = reply.get("systemMessage")
        shown = [{"type": "progress", "message": message}] if message else []
        return "\n".join(map(json.dumps, [*shown, output]))

    def paths_in(self, tool: str, given: Json) -> list[str]:
        if tool == "apply_patch":
            return profile.patched_files("\n".join(strings(list(given.values()))))
        return super().paths_in(tool, given)

    def obstacles(self, wiring: Wiring, cwd: Path, binary: Binary) -> Iterator[str]:
        project = find_project(cwd)[0] / ".github" / "copilot"
        names = ("settings.local.json", "settings.json")
        for file in (*(project / name for name in names), self.home() / "settings.json"):
            settings = read_with_comments(file) or {}
            if settings.get("disableAllHooks") is True:
                yield f"disableAllHooks in {file} switches every hook off. Set it to false."
            if SERVER in strings(settings.get("disabledMcpServers")):
                yield f"disabledMcpServers in {file} switches the tools off. Take {SERVER} out."

    def rule_files(self, cwd: Path, below: Sequence[Path], env: Env) -> Iterator[Path]:
        home, top = self.home(env), find_project(cwd, env)[0]
        yield from with_imports([home / "copilot-instructions.md"], None, env)
        others = filter(None, env.get(_RULES_VARIABLE, "").split(","))
        for folder in (home / "instructions", *(cwd / name for name in others)):
            yield from sorted(folder.glob("**/*.instructions.md"))
        for folder in (*down_to(cwd), *below):
            if folder.is_relative_to(top):
                files = [folder / name for name in _RULE_NAMES]
                files += sorted(folder.glob(".github/instructions/**/*.instructions.md"))
                files += sorted(folder.glob(".claude/rules/**/*.md"))
                yield from with_imports(files, top, env)

    def route_facts(self, event: Json, args: Sequence[str]) -> Json:
        # A model's name chooses its provider, and the person may have changed it since the start.
        for record in last_records(event.get("transcript_path"), b'Model":'):
            data = table(record, "data")
            model = data.get("newModel") or data.get("selectedModel")
            if isinstance(model, str) and "agentId" not in record:
                return {"model": model}
        return {}

    def complete_route(self, route: Route, facts: Json, env: Env) -> Route:
        options = [*route.options, *([("--model", facts["model"])] if "model" in facts else [])]
        if "COPILOT_OFFLINE" in facts["withheld"]:
            options.append(("offline",))
        lost = [name for name in facts["withheld"] if re.fullmatch(_WITHHELD, name)]
        return route._replace(options=options, obstacle=withheld_obstacle(self, lost))

    def hook_login_problem(self, cwd: Path, env: Env) -> str:
        return withheld_obstacle(self, list(matching(env, _WITHHELD)))

    def default_provider(self, env: Env) -> str:
        is_own = env.get("COPILOT_PROVIDER_BASE_URL") or self._providers(None, env)
        return OWN_PROVIDER if is_own else self.provider

    def account(self, route: Route, env: Env) -> object:
        return [
            str(self.home(env)),
            matching(env, _ACCOUNT_VARIABLES),
            self._settings("config.json", env).get("lastLoggedInUser"),
            self._providers(route.value("--model"), env),
        ]

    def judge_model(self, route: Route | None) -> str | None:
        # GitHub's cheap model would take a question away from a provider of the user's own.
        is_own = os.environ.get("COPILOT_PROVIDER_BASE_URL") or self._registry(os.environ)
        return None if is_own else "claude-haiku-4.5"

    def _providers(self, model: str | None, env: Env) -> list[Json]:
        """Return the user's own providers that may serve a model, by default the saved one."""
        saved = env.get("COPILOT_MODEL") or self._settings("settings.json", env).get("model")
        registry, model = self._registry(env), model or saved
        names = [
            each.get("provider")
            for each in registry.get("models", ())
            if model in (None, each.get("id"), f"{each.get('provider')}/{each.get('id')}")
        ]
        return [each for each in registry.get("providers", ()) if each.get("name") in names]

    def _registry(self, env: Env) -> Json:
        return self._settings(env.get("COPILOT_PROVIDERS_CONFIG") or "providers.json", env)

    def _settings(self, name: str, env: Env) -> Json:
        return read_with_comments(self.home(env) / name) or {}


PROFILE = Copilot()


def result_of(tool: str, data: Json) -> tuple[str, bool]:
    """Return the whole text of a call's result without what hooks added, and whether it failed."""
    if not data["success"]:
        return str((data.get("error") or {}).get("message", "")), True
    text = re.sub(_HOOK_TEXT, "", (data.get("result") or {}).get("content", ""))
    code = (data.get("shellExecution") or {}).get("exitCode")
    return text, bool(code) or PROFILE.has_failed(tool, text)


def _conversation_of(sent: Json, sessions: Path) -> str:
    """Return an event's conversation. A subagent's events name only its parent, which may be one.

    Its start also names the transcript, and so a mark beside that serves the events that follow.
    """
    parent = _parent_of(sent)
    if "agentId" not in sent or (sessions / parent / "workspace.yaml").exists():
        return parent
    if path := sent.get("transcriptPath"):
        return Path(path).parent.name
    marks = sessions.glob(f"*/{_mark_of(sent['agentId'])}")
    return next((each.parent.name for each in marks), parent)


def _parent_of(sent: Json) -> str:
    return Path(str(sent.get("parentAgentId") or sent["sessionId"])).name


def _mark_of(agent: str) -> str:
    return f"hardwon-{Path(agent).name}"


def _last_reply(transcript: str, timestamp: int) -> str:
    """Return the agent's last message, once the transcript has come as far as this hook."""
    mark, deadline = f'"timestamp":{timestamp}'.encode(), time.monotonic() + _RECORDING_SECONDS
    while not any(last_records(transcript, mark)) and time.monotonic() < deadline:
        time.sleep(0.02)
    said = last_records(transcript, b'"type":"assistant.message"')
    return next((each["data"]["content"] for each in said if "agentId" not in each), "")
