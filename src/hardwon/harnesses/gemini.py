"""The profile of Gemini CLI. Its hooks and rules files were checked against version 0.72.

No option adds a tool server or a hook. So a run and a question each get a home of their own, with
their settings and with links to what they need of the user's.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.harnesses import gemini_settings as config
from hardwon.harnesses import profile
from hardwon.harnesses.command_hooks import (
    OWNER_VARIABLE,
    CommandHooksProfile,
    asking_for,
    last_records,
    link_files,
    shell_line,
    unanswered_compaction,
    withheld_obstacle,
)
from hardwon.harnesses.hook_tool import HOOK_SECONDS
from hardwon.harnesses.launching import (
    Launch,
    as_task,
    flag,
    http_server,
    save,
    with_instructions,
    without,
)
from hardwon.harnesses.profile import SERVER
from hardwon.harnesses.route import Route
from hardwon.harnesses.rule_imports import with_imports
from hardwon.harnesses.user_files import down_to, read_settings
from hardwon.harnesses.values import Env, Json, matching, strings, table, without_comments
from hardwon.store.locate import find_project

if TYPE_CHECKING:
    from hardwon.harnesses.base import Binary, Request
    from hardwon.harnesses.stream import Reader, Usage
    from hardwon.harnesses.wiring import Wiring

HEADLESS = ["--output-format", "stream-json"]
# It says this to itself after the summary of a compaction.
AFTER_SUMMARY = "Got it. Thanks for the additional context!"
_COMPACTION = f'"content":[{{"text":"{AFTER_SUMMARY}"}}]'.encode()
_EXIT_CODE = r"\nExit Code: -?\d+(?:\n(?:Signal|Background PIDs|Process Group PGID): .*)*\s*\Z"
_HOOK_TEXT = r"\s*<hook_context>[^<]*</hook_context>"
_SHELL_FRAME = r"\AOutput: |\n(?:Background PIDs|Process Group PGID): .*"
_EVENTS = {
    "SessionStart": "SessionStart",
    "BeforeAgent": "UserPromptSubmit",
    "BeforeTool": "PreToolUse",
    "AfterTool": "PostToolUse",
    "AfterAgent": "Stop",
    "SessionEnd": "SessionEnd",
}
_RUN_EVENTS = ("BeforeAgent", "BeforeTool", "AfterTool")
_LOGIN_FILES = ["oauth_creds.json", "google_accounts.json", "gemini-credentials.json"]
_LOGIN_SETTINGS = ("security", "model", "modelConfigs", "privacy", "billing", "admin")
_ACCOUNT_VARIABLES = (
    r"GEMINI_(API_KEY.*|CLI_CUSTOM_HEADERS|CLI_USE_COMPUTE_ADC)|CODE_ASSIST_ENDPOINT"
    r"|GOOGLE_(API_KEY|APPLICATION_CREDENTIALS|(CLOUD|GENAI)_.*|.*_BASE_URL)"
)
_DENY_ALL = '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 998\n'
_ALLOW_OURS = f'[[rule]]\nmcpName = "{SERVER}"\ntoolName = "*"\ndecision = "allow"\npriority = 999'


class Gemini(CommandHooksProfile):
    name = "gemini"
    title = "Gemini CLI"
    oldest = "0.72.0"
    install = "npm install -g @google/gemini-cli@latest"
    home_variable, home_folder = config.HOME_VARIABLE, config.FOLDER
    transcripts = "hardwon.harnesses.transcripts.gemini"

    session_flags = ("-r", "--resume", "--session-id", "--session-file")
    section_in_prompt = True
    editing_tools = ("write_file", "replace")
    local_tools = (
        *editing_tools,
        *("read_file", "read_many_files", "list_directory", "glob", "grep_search"),
        *("write_todos", "update_topic", "activate_skill", "get_internal_docs", "complete_task"),
        *("ask_user", "enter_plan_mode", "exit_plan_mode"),
    )
    shell_tools = ("run_shell_command",)
    tool_prefix = f"mcp_{SERVER}_"

    subagent_tools, task_field = ("invoke_agent",), "prompt"
    briefs_subagents = "task"

    # Headless, a start's text is read as the person's: an @ in a note would attach a file, and a
    # resume would drop the text together with the first prompt.
    starts_at_prompt = True
    hides_variables = True
    shell_mark = "GEMINI_CLI"
    conversation_variables = (
        *(OWNER_VARIABLE, "GEMINI_SESSION_ID", "GEMINI_PROJECT_DIR"),
        *("GEMINI_PLANS_DIR", "GEMINI_CWD"),
    )

    project_rules = rule_marks = ("GEMINI.md",)
    rule_switches = ()
    skill_folders = (".gemini/skills", ".agents/skills")

    short_options = {"-m": "--model"}  # noqa: RUF012
    headless_arguments = ("-p", "--prompt", "--acp", "--experimental-acp")
    address_variables = ("GOOGLE_GENAI_USE_VERTEXAI", "CODE_ASSIST_ENDPOINT")
    provider = "google"

    def home(self, env: Env = os.environ) -> Path:
        return config.home(env)

    def transcripts_beside(self, path: Path, session: str) -> Iterable[Path]:
        return [path, *(path.parent / Path(session).name).glob("*.jsonl")]

    def reader(self, spent: Usage) -> Reader:
        from hardwon.harnesses.gemini_stream import GeminiReader

        return GeminiReader(spent, self, result_of)

    def launch(self, request: Request, folder: Path, binary: Binary) -> Launch:
        home, own = self.home(request.env or os.environ), folder / config.FOLDER
        settings = config.user_settings(home)
        (home / "tmp").mkdir(parents=True, exist_ok=True)  # Its transcripts outlast the run.
        link_files(home, own, [name for name in os.listdir(home) if name != config.SETTINGS])
        link_files(home.parent, folder, [".agents", ".env"])
        # Or `@name` in the task would attach any file that has the name in its own.
        config.nested(settings, "context", "fileFiltering")["enableRecursiveFileSearch"] = False
        args = [*HEADLESS, *flag("--model", request.model), *flag("--resume", request.resume)]
        extra = list(request.extra_args)
        if tools := request.tools:
            config.nested(settings, "mcpServers")[SERVER] = http_server(tools) | {"trust": True}
            if allowed := table(settings, "mcp").get("allowed"):
                settings["mcp"]["allowed"] = [*strings(allowed), SERVER]
            if without(extra, "--allowed-mcp-server-names") != extra:
                extra += ["--allowed-mcp-server-names", SERVER]
            hooks, command = config.nested(settings, "hooks"), self.relay_command(folder, tools)
            for event in _RUN_EVENTS if tools.hooks else ():
                hooks[event] = [*hooks.get(event, ()), self._hook_group(event, command)]
        if request.hands_off:
            policy = save(folder, "policy.toml", _DENY_ALL + _ALLOW_OURS)
            extra = [*without(extra, "--policy"), "--policy", policy]
        save(own, config.SETTINGS, settings)
        prompt = _as_text(with_instructions(request), request.cwd)
        return Launch([*args, *extra], prompt, {self.home_variable: str(folder)})

    def launch_question(
        self, request: Request, schema: Json, folder: Path, binary: Binary
    ) -> Launch:
        env, route = request.env or os.environ, binary.route
        home, work = self.home(env), folder / "work"
        theirs = config.merged_settings(env, route.cwd if route else None)
        settings = {name: theirs[name] for name in _LOGIN_SETTINGS if name in theirs} | {
            "hooksConfig": {"enabled": False},
            "skills": {"enabled": False},
            "experimental": {"enableAgents": False},
            "tools": {"core": []},
            "context": {"includeDirectoryTree": False},
        }
        link_files(home, folder / config.FOLDER, _LOGIN_FILES)
        save(folder / config.FOLDER, config.SETTINGS, settings)
        # These end its searches for rules and variables, which would go on into a shared folder.
        (work / ".git").mkdir(parents=True)
        save(work, ".env", "")
        own = {
            **_login_variables(route.cwd if route else home.parent, env),
            self.home_variable: str(folder),
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_TELEMETRY_ENABLED": "false",
            "GEMINI_SYSTEM_MD": save(folder, "system.md", asking_for(request, schema)),
        }
        args = [
            *HEADLESS,
            *flag("--model", request.model or (route and route.value("--model"))),
            *("--extensions", "none", "--allowed-mcp-server-names", "none"),
            *("--policy", save(folder, "policy.toml", _DENY_ALL)),
        ]
        return Launch(args, _as_text(request.prompt, work), own, work)

    def wire(self, wiring: Wiring) -> None:
        # It has no private project settings, so the hooks look up whether a project is on.
        file, command = self.home() / config.SETTINGS, wiring.command_line("event")
        for event in _EVENTS:
            wiring.add_hook_entry(file, event, self._hook_group(event, command), command)
        program, *args = wiring.command("serve")
        wiring.set(file, ("mcpServers", SERVER), {"command": program, "args": args})
        rule = {"mcpName": SERVER, "toolName": list(profile.ALLOWED_TOOLS), "decision": "allow"}
        wiring.set(self.home() / "policies" / "hardwon.toml", ("rule",), [rule | {"priority": 0}])

    def strict_json(self, text: str) -> str:
        return without_comments(text)

    def _hook_group(self, event: str, command: str) -> Json:
        hook = {"name": SERVER, "type": "command", "command": shell_line(command)}
        matcher = {"matcher": f"^({self.watched_tools()})$"} if event == "BeforeTool" else {}
        return {**matcher, "hooks": [hook | {"timeout": HOOK_SECONDS * 1000}]}

    def usual_event(self, sent: Json, env: Env) -> Json:
        name = _EVENTS.get(sent.get("hook_event_name", ""), "")
        event = sent | {"hook_event_name": name}
        if path := sent.get("transcript_path"):
            event["transcript_path"] = os.path.realpath(path)
        if tool := sent.get("tool_name"):
            event["tool_name"] = self.usual_tool(tool)
        if name == "UserPromptSubmit":  # Other hooks' text is not the person's.
            added = r"(?s)\A<hook_context>.*?</hook_context>\s*"
            event["prompt"] = re.sub(added, "", str(sent.get("prompt") or ""))
        elif name == "Stop":
            event["last_assistant_message"] = sent.get("prompt_response")
        elif name == "PostToolUse":
            event |= self._result(sent)
        return event

    def complete_event(self, event: Json, env: Env) -> Json:
        name, path = event["hook_event_name"], event.get("transcript_path")
        if event.get("tool_name"):
            event = event | {"agent_id": self._subagent(event)}
        if name in ("UserPromptSubmit", "PostToolUse") and not event.get("agent_id"):
            return event | {profile.SECTION_LOST: unanswered_compaction(path, _COMPACTION)}
        return event

    def _result(self, sent: Json) -> Json:
        from hardwon.harnesses.stream import text_of

        response = table(sent, "tool_response")
        content = response.get("llmContent")
        parts = content if isinstance(content, list) else [content or ""]
        text = _unwrapped(text_of([{"text": p} if isinstance(p, str) else p for p in parts]))
        failed = sent["tool_name"] in self.shell_tools and re.search(_EXIT_CODE, text)
        error = text if failed else table(response, "error").get("message")
        return {"tool_response": "" if failed else text, "error": error}

    def _subagent(self, event: Json) -> str:
        """Return an id if a call is a subagent's. Only the main agent's are in the transcript."""
        last = next(last_records(event.get("transcript_path"), b'"type":"gemini"'), {})
        calls = [call for call in last.get("toolCalls", ()) if not call.get("result")]
        own = (event["tool_name"], event.get("tool_input"))
        is_own = any((self.usual_tool(call["name"]), call["args"]) == own for call in calls)
        if is_own or own[0] in self.subagent_tools:
            return ""
        return next((call["id"] for call in calls if call["name"] in self.subagent_tools), "")

    def hook_output(self, reply: Json, event: Json) -> str:
        specific = dict(reply.get("hookSpecificOutput", {}))
        if reason := specific.get("permissionDecisionReason"):
            return json.dumps(reply | {"decision": "deny", "reason": reason})
        if "updatedInput" in specific:
            specific["tool_input"] = specific.pop("updatedInput")
        return json.dumps(reply | {"hookSpecificOutput": specific})

    def working_folder(self, event: Json) -> str:
        return str(table(event, "tool_input").get("dir_path") or "")

    def paths_in(self, tool: str, given: Json) -> list[str]:
        many = strings(given.get("include")) if tool == "read_many_files" else []
        return [*super().paths_in(tool, given), *many]

    def obstacles(self, wiring: Wiring, cwd: Path, binary: Binary) -> Iterator[str]:
        settings = config.merged_settings(os.environ, cwd)
        hooks, servers = table(settings, "hooksConfig"), table(settings, "mcp")
        if not config.is_trusted(cwd, os.environ):
            yield "Gemini CLI runs no hooks in a folder that it does not trust. Trust it in gemini."
        if hooks.get("enabled") is False or SERVER in strings(hooks.get("disabled")):
            yield "hooksConfig in Gemini CLI's settings switches the hooks off. Change it."
        allowed = strings(servers.get("allowed")) or [SERVER]
        if SERVER not in allowed or SERVER in strings(servers.get("excluded")):
            yield f"mcp.allowed or mcp.excluded in Gemini CLI's settings shuts {SERVER} out."

    def rule_files(self, cwd: Path, below: Sequence[Path], env: Env) -> Iterator[Path]:
        chosen = table(config.merged_settings(env, cwd), "context").get("fileName")
        names = [*strings(chosen if isinstance(chosen, list) else [chosen]), *self.project_rules]
        top = find_project(cwd, env)[0]
        for folder in (home := self.home(env), *down_to(cwd), *below):
            if folder == home or folder.is_relative_to(top):
                within = None if folder == home else top
                yield from with_imports((folder / name for name in names), within, env)

    def complete_route(self, route: Route, facts: Json, env: Env) -> Route:
        lost = [name for name in facts["withheld"] if re.fullmatch(_ACCOUNT_VARIABLES, name)]
        return route._replace(obstacle=withheld_obstacle(self, lost))

    def hook_login_problem(self, cwd: Path, env: Env) -> str:
        security = table(config.merged_settings(env, cwd), "security")
        redacts = table(security, "environmentVariableRedaction").get("enabled")
        keys = [name for name in ("GEMINI_API_KEY", "GOOGLE_API_KEY") if env.get(name)]
        return withheld_obstacle(self, keys if redacts else [])

    def account(self, route: Route, env: Env) -> object:
        home, settings = self.home(env), config.merged_settings(env, route.cwd)
        variables = {**_login_variables(route.cwd, env), **env}
        return [
            str(home),
            table(table(settings, "security"), "auth"),
            matching(variables, _ACCOUNT_VARIABLES),
            read_settings(home / "google_accounts.json").get("active"),
        ]

    def judge_model(self, route: Route | None) -> str:
        return "flash"


PROFILE = Gemini()


def result_of(call: Json) -> tuple[str, bool]:
    """Return the whole text that a recorded call gave the model, and whether the call failed."""
    # A record may hold the results of all calls that were made together.
    answers = (part.get("functionResponse", {}) for part in call["result"])
    response: Json = next(
        (each["response"] for each in answers if each.get("id") == call["id"]), {}
    )
    text = _unwrapped(
        re.sub(_HOOK_TEXT, "", str(response.get("error") or response.get("output") or ""))
    )
    is_shell = call["name"] in PROFILE.shell_tools
    failed = call["status"] != "success" or bool(is_shell and re.search(_EXIT_CODE, text))
    return (re.sub(_SHELL_FRAME, "", text) if is_shell else text).strip(), failed


def _unwrapped(text: str) -> str:
    """Return a tool's result without the frame that Gemini CLI puts around outside text."""
    return re.sub(r"<untrusted_context(?: [^>\n]{0,200})?>\n|\n</untrusted_context>", "", text)


def _login_variables(cwd: Path, env: Env) -> Json:
    """Return the variables of a login that Gemini CLI would take from a `.env` file in `cwd`."""
    found = matching(config.dotenv(cwd, env), f"{_ACCOUNT_VARIABLES}|(?i:.*_proxy)")
    return {name: value for name, value in found.items() if name not in env}


def _as_text(prompt: str, cwd: Path) -> str:
    """Keep Gemini CLI from running a prompt as a command, or attaching a file that it names."""

    def escaped(found: re.Match[str]) -> str:
        name = re.sub(r"\\(.)", r"\1", found[1] or found[2])
        spellings = (name, re.sub(r"[:#]L?\d.*|\.$", "", name))
        return f"\\{found[0]}" if any(os.path.lexists(cwd / n) for n in spellings) else found[0]

    mention = r"""(?<!\\)@(?:"([^"\r\n]+)"|((?:\\.|[^\s,;!?()\[\]{}"'`])+))"""
    return as_task(re.sub(mention, escaped, prompt), "/?<")
