"""The profile of Claude Code. Its rules files were checked against version 2.1."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hardwon.errors import HarnessError
from hardwon.harnesses import profile
from hardwon.harnesses.hook_tool import HOOK_SECONDS, hook_group, parsed
from hardwon.harnesses.launching import Launch, flag, http_server, save, without
from hardwon.harnesses.profile import Profile
from hardwon.harnesses.route import Route
from hardwon.harnesses.rule_imports import imports_in
from hardwon.harnesses.user_files import down_to, expand_home, files_inside, read_settings
from hardwon.harnesses.values import Env, Json, json_object, matching, strings, table
from hardwon.store.locate import find_project, git_top

if TYPE_CHECKING:
    from hardwon.harnesses.base import Binary, Request
    from hardwon.harnesses.stream import Reader, Usage
    from hardwon.harnesses.wiring import Wiring

HEADLESS = ["-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
APPEND = "--append-system-prompt-file"
NO_TOOLS = ["--tools", "", "--strict-mcp-config"]
NO_MEMORY = {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}
_NO_TEXT_IN_TELEMETRY = {
    f"OTEL_LOG_{part}": "0"
    for part in (
        *("USER_PROMPTS", "SYSTEM_PROMPTS", "ASSISTANT_RESPONSES"),
        *("TOOL_CONTENT", "TOOL_DETAILS", "RAW_API_BODIES"),
    )
}
NO_EXTRAS = {
    **NO_MEMORY,
    **_NO_TEXT_IN_TELEMETRY,
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
    "CLAUDE_CODE_SAFE_MODE": "1",
}
SETTINGS_OPTIONS = ("--settings", "--setting-sources", "--managed-settings")
SUBSCRIPTIONS = ("claude.ai", "oauth_token")
MEMORY_SWITCH = "autoMemoryEnabled"
SHARED_SETTINGS, LOCAL_SETTINGS = ".claude/settings.json", ".claude/settings.local.json"

_RUN_EVENTS = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "SubagentStart", "PostCompact")
_HOOK_FIELDS = ("agent_id", "prompt_id", "model", "effort")

_MANAGED_FOLDERS = ("/etc/claude-code", "/Library/Application Support/ClaudeCode")
_FALLBACK_RULES = ("AGENTS.md", ".claude/AGENTS.md")
_IMPORT_HOPS = 4

_ACCOUNT_VARIABLES = (
    r"ANTHROPIC_(?!.*(MODEL|LOG|BETAS)).*|CLAUDE_CONFIG_DIR|CLAUDE_CODE_OAUTH_TOKEN"
    r"|CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|GATEWAY|MANTLE|ANTHROPIC_.*)"
)
# Not the keys of a cloud's session, which change by the hour for one account.
_CLOUD_VARIABLES = (
    r"AWS_(PROFILE|REGION|BEARER_TOKEN_BEDROCK)|CLOUD_ML_REGION|GOOGLE_APPLICATION_CREDENTIALS"
)
_CLOUD_SWITCHES = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_OWN_URL = "https://api.anthropic.com"
_LOGIN_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "forceLoginOrgUUID")
# In the order in which Claude Code prefers them. An apiKeyHelper comes before the last two.
_API_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR")
SUBSCRIPTION_TOKENS = ("CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR")
CLOUD_KEYS = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "ANTHROPIC_FOUNDRY_API_KEY",
)
KEYS = (*_API_KEYS, *CLOUD_KEYS, "ANTHROPIC_CUSTOM_HEADERS")


class Claude(Profile):
    name = "claude"
    title = "Claude Code"
    oldest = "2.1.248"  # the first to honour client_composed
    install = "npm install -g @anthropic-ai/claude-code@latest"
    home_variable, home_folder = "CLAUDE_CONFIG_DIR", ".claude"
    transcripts = "hardwon.harnesses.transcripts.claude"

    session_flags = ("-c", "--continue", "-r", "--resume", "--session-id", "--fork-session")
    editing_tools = ("Write", "Edit", "MultiEdit", "NotebookEdit")
    local_tools = (
        *editing_tools,
        *("Read", "Glob", "Grep", "LS", "Skill", "ToolSearch", "TodoWrite", "StructuredOutput"),
        *("TaskCreate", "TaskGet", "TaskList", "TaskUpdate"),
        *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode"),
    )
    shell_tools = ("Bash", "PowerShell")
    call_id_key = "claudecode/toolUseId"

    subagent_tools, task_field = ("Agent", "Task"), "prompt"
    restarts_subagents = True

    context_limit = served_limit = 10_000
    memory_characters = 25_000
    own_prompts = ("<task-notification>",)
    session_variable = "CLAUDE_CODE_SESSION_ID"
    pid_variable = "CLAUDE_PID"  # It starts a hook through a shell, which may be gone at once.
    conversation_variables = (
        *(session_variable, pid_variable, "CLAUDECODE", "CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE"),
        *("CLAUDE_EFFORT", "CLAUDE_CODE_CHILD_", "CLAUDE_CODE_MESSAGING_"),
        "CLAUDE_CODE_ENTRYPOINT",
    )
    project_settings = LOCAL_SETTINGS
    process_events = ("SessionStart", "SessionEnd")  # Its servers are not yet there, or gone.

    project_rules = ("CLAUDE.md", ".claude/CLAUDE.md")
    rule_marks = ("CLAUDE.md", "CLAUDE.local.md", ".claude/")
    rule_switches = (
        *("--bare", "--restricted", "--safe-mode", "--setting-sources", "--disable-slash-commands"),
        *("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "CLAUDE_CODE_SIMPLE"),
    )
    skill_folders = (".claude/skills",)

    route_values = (*SETTINGS_OPTIONS, "--model", "--effort")
    route_switches = ("--bare", "--restricted")
    headless_arguments = ("-p", "--print", "--output-format")
    address_variables = _CLOUD_SWITCHES
    withholds_variables = True
    provider = "anthropic"

    api_alias = "claude-agent"
    variables = (
        "ANTHROPIC_* CLAUDE_CODE_* CLAUDE_CONFIG_DIR DISABLE_* MAX_THINKING_TOKENS "
        "API_TIMEOUT_MS BASH_*_TIMEOUT_MS MCP_TIMEOUT MCP_TOOL_TIMEOUT"
    )
    settings_files, login_file = ("settings.json", "CLAUDE.md"), ".credentials.json"
    sandboxed_args = (
        *("--permission-mode", "acceptEdits"),
        *("--allowedTools", "Bash", "WebFetch", "WebSearch"),
    )

    def reader(self, spent: Usage) -> Reader:
        from hardwon.harnesses.claude_stream import ClaudeReader

        return ClaudeReader(spent)

    def launch(self, request: Request, folder: Path, binary: Binary) -> Launch:
        args = [*HEADLESS, *flag("--model", request.model), *flag("--resume", request.resume)]
        if request.max_cost_usd:  # It reports its cost only at the end, so it must stop itself.
            args += ["--max-budget-usd", str(request.max_cost_usd)]
        extra = list(request.extra_args)
        if request.instructions:
            # Of two such files only the last would count, so the user's goes into ours.
            text = "\n\n".join([*_appended(request), request.instructions])
            args += [APPEND, save(folder, "instructions.md", text)]
            extra = without(extra, APPEND)
            if self.continues(request) and not request.resume:
                args += ["--system-prompt-snapshot", "off"]  # or the old prompt is replayed
        if request.tools:
            # Or the tools hide behind a search.
            server = http_server(request.tools) | {"alwaysLoad": True}
            args += [
                "--mcp-config",
                save(folder, "mcp.json", {"mcpServers": {profile.SERVER: server}}),
            ]
            args += ["--allowedTools", f"mcp__{profile.SERVER}"]
            if request.tools.hooks:
                args += ["--plugin-dir", self._hooks_plugin(folder / "plugin")]
        if request.hands_off:
            extra = [*without(extra, "--tools", "--mcp-config"), *NO_TOOLS]
        env = {} if request.own_memory else NO_MEMORY
        return Launch([*args, *extra], _message(request.prompt), env)

    def _hooks_plugin(self, folder: Path) -> str:
        """Write a run's hooks as a plugin, since our --settings would replace the user's."""
        hooks = {event: [self._hook_group(event)] for event in _RUN_EVENTS}
        hooks["PreToolUse"].append(self._own_calls_group())
        (folder / ".claude-plugin").mkdir(parents=True)
        save(folder, ".claude-plugin/plugin.json", {"name": "hardwon-run", "hooks": hooks})
        return str(folder)

    def launch_question(
        self, request: Request, schema: Json, folder: Path, binary: Binary
    ) -> Launch:
        route = binary.route
        followed = [*SETTINGS_OPTIONS, "--effort", *self.route_switches]
        # Of two `--settings` only the last counts. One that cannot be read is passed on, to fail.
        if theirs := (_given_settings(route) if route else {}):
            followed.remove("--settings")
        env = table(theirs, "env") | _NO_TEXT_IN_TELEMETRY
        settings = theirs | {"disableAllHooks": True, "env": env}
        args = [
            *HEADLESS,
            *flag("--model", request.model or (route and route.value("--model"))),
            *NO_TOOLS,
            "--no-session-persistence",
            *("--settings", save(folder, "settings.json", settings)),
            # Settings can hold the login (apiKeyHelper, a cloud provider).
            *(route.args(*followed) if route else ("--setting-sources", "user")),
            *("--system-prompt-file", save(folder, "system.md", request.instructions)),
            *("--json-schema", json.dumps(schema)),
        ]
        # In the conversation's folder, Claude Code itself finds the settings that it had there.
        return Launch(args, _message(request.prompt), NO_EXTRAS, route.cwd if route else None)

    def wire(self, wiring: Wiring) -> None:
        file, servers = self.home() / "settings.json", ["mcpServers"]
        if project := wiring.project:
            # Claude Code files a folder under the repository that it is in, even one of dotfiles.
            top = git_top(project) or project
            file, servers = project / LOCAL_SETTINGS, ["projects", str(top), *servers]
        for event in self.process_events:
            for part in profile.PARTS if event == "SessionStart" else [""]:
                wiring.add_hook(file, event, part)
        wiring.add_served_hook(file, "PreToolUse", self._own_calls_group())
        for event in ("UserPromptSubmit", *_RUN_EVENTS, "Stop"):
            wiring.add_served_hook(file, event, self._hook_group(event))
        for tool in profile.ALLOWED_TOOLS:
            wiring.append(file, ("permissions", "allow"), profile.OWN_PREFIX + tool)
        wiring.set(file, (MEMORY_SWITCH,), False)
        program, *args = wiring.command("serve")
        server = {"type": "stdio", "command": program, "args": args, "alwaysLoad": True}
        wiring.set(state_file(), (*servers, profile.SERVER), server)

    def _own_calls_group(self) -> Json:
        """Return the hook that tells the server who calls one of our tools, and from where."""
        own = hook_group("PreToolUse", _HOOK_FIELDS, [f"{profile.OWN_PREFIX}.*"])
        own["hooks"][0]["timeout"] = HOOK_SECONDS  # An installed tool refuses a call without it.
        return own

    def _hook_group(self, event: str) -> Json:
        tools = (*self.shell_tools, *self.subagent_tools) if event == "PreToolUse" else ()
        return hook_group(event, _HOOK_FIELDS, tools)

    def subagent_of(self, event: Json) -> tuple[str, bool]:
        return "", event.get("agent_type") == "fork"

    def usual_event(self, sent: Json, env: Env) -> Json:
        # Copilot CLI runs these hooks too, beside its own. Only its hooks get this variable.
        return {} if "COPILOT_PROJECT_DIR" in env and "timestamp" in sent else sent

    def hook_event(self, arguments: Mapping[str, Any], meta: Json) -> Json:
        return parsed(arguments, "tool_input", "tool_response", "effort")

    def obstacles(self, wiring: Wiring, cwd: Path, binary: Binary) -> Iterator[str]:
        project = wiring.project or cwd
        files = (project / LOCAL_SETTINGS, project / SHARED_SETTINGS, self.home() / "settings.json")
        layers = {file: wiring.read(file) for file in files}
        for key, effect in (
            ("disableAllHooks", "switches every hook off"),
            (MEMORY_SWITCH, "loads Claude Code's own memory as well"),
        ):
            file = next((file for file in files if key in layers[file]), None)
            if file and layers[file][key] is True:
                yield f"{key} in {file} {effect}. Set it to false."

    def is_unattended(self, headless: bool, env: Env) -> bool:
        return env.get("CLAUDE_CODE_SESSION_ATTENDED") == "0"  # An editor drives it headless.

    def is_attended(self, facts: Json, env: Env) -> bool:
        return env.get("CLAUDE_CODE_SESSION_ATTENDED") == "1"

    def rule_files(self, cwd: Path, below: Sequence[Path], env: Env) -> Iterator[Path]:
        home, (top, _) = self.home(env), find_project(cwd, env)
        settings = [at / name for at in (top, cwd) for name in (SHARED_SETTINGS, LOCAL_SETTINGS)]
        globs = (
            read_settings(f).get("claudeMdExcludes") for f in (home / "settings.json", *settings)
        )
        excluded = "|".join(_glob_pattern(glob) for each in globs for glob in strings(each))
        seen: set[Path] = set()

        def loaded(files: Iterable[Path], within: Path | None, hops: int = 0) -> Iterator[Path]:
            for file in filter(os.path.isfile, files):
                if (real := file.resolve()) not in seen and not re.fullmatch(excluded, str(file)):
                    seen.add(real)
                    yield file
                    if hops < _IMPORT_HOPS:
                        imported = files_inside(within, imports_in(real, env))
                        yield from loaded(imported, within, hops + 1)

        for folder in (*map(Path, _MANAGED_FOLDERS), home):
            yield from loaded([folder / "CLAUDE.md", *_markdown_in(folder / "rules")], None)
        # A clone must not choose which files outside it are read, unless the user has agreed.
        projects = table(read_settings(state_file(env)), "projects")
        known = (table(projects, str(folder)) for folder in (top, cwd))
        agreed = any(each.get("hasClaudeMdExternalIncludesApproved") for each in known)
        within = None if agreed else top
        for folder in (*down_to(cwd), *below):
            bound = within and (within if folder.is_relative_to(within) else folder)
            rules = files_inside(bound, _markdown_in(folder / ".claude" / "rules"))
            has_own = any(os.path.isfile(folder / name) for name in self.project_rules)
            names = [*self.project_rules, "CLAUDE.local.md", *(() if has_own else _FALLBACK_RULES)]
            yield from loaded([*(folder / name for name in names), *rules], within)

    def complete_route(self, route: Route, facts: Json, env: Env) -> Route:
        # Without the conversation's login, Claude Code would take any other that it has.
        route = route._replace(unused=() if facts["headless"] else declined_keys(env))
        return route._replace(obstacle=_withheld_login(route, env, facts["withheld"]))

    def default_provider(self, env: Env) -> str:
        own = table(read_settings(self.home(env) / "settings.json"), "env")
        env = {**env, **{name: str(value) for name, value in own.items()}}
        clouds = [name.rpartition("_")[2].lower() for name in _CLOUD_SWITCHES if _is_on(env, name)]
        is_custom = env.get("ANTHROPIC_BASE_URL", "").rstrip("/") not in ("", _OWN_URL)
        return clouds[0] if clouds else "customEndpoint" if is_custom else self.provider

    def account(self, route: Route, env: Env) -> object:
        settings = _merged_settings(route, env)
        env = {**env, **settings["env"]}
        account = table(read_settings(state_file(env)), "oauthAccount")
        return [
            matching(env, _ACCOUNT_VARIABLES),
            matching(env, _CLOUD_VARIABLES) if _is_on(env, *_CLOUD_SWITCHES) else {},
            [settings.get(name) for name in _LOGIN_SETTINGS],
            [account.get("accountUuid"), account.get("organizationUuid")],
            route.args("--bare", "--restricted", "--managed-settings"),
        ]

    def judge_model(self, route: Route | None) -> str:
        return "haiku"

    def login_problem(self, judge: str, reported: str, binary: Binary) -> str | None:
        # It uses other words for a login that has expired, or that the provider turns down.
        if not reported.startswith("Not logged in"):
            return None
        route = binary.route or Route(self.name, Path("/"))
        # Bare mode would hide the very login that is asked about.
        env = {name: value for name, value in os.environ.items() if name != "CLAUDE_CODE_SIMPLE"}
        args = [*route.args("--settings", "--setting-sources"), "auth", "status"]
        status = json_object(binary.query(*args, env=env, cwd=route.cwd, may_fail=True)) or {}
        if status.get("authMethod") not in SUBSCRIPTIONS:
            return None
        return (
            f"The judge {judge} cannot use your subscription: Claude Code runs it in bare "
            "mode, which takes only an API key or an apiKeyHelper. Give it one, upgrade "
            "hardwon, or choose another judge."
        )

    def hook_login_problem(self, cwd: Path, env: Env) -> str:
        route = Route(self.name, cwd, unused=declined_keys(env))
        merged = {**env, **_merged_settings(route, env)["env"]}
        scrubbed = KEYS if _is_on(merged, "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB") else ()
        withheld = [name for name in (*SUBSCRIPTION_TOKENS, *scrubbed) if env.get(name)]
        return _withheld_login(route, env, withheld)

    def confining_args(self, work: Path, private: Sequence[Path]) -> list[str]:
        return ["--permission-mode", "acceptEdits", "--disallowedTools", "Bash"]


PROFILE = Claude()


def state_file(env: Env = os.environ) -> Path:
    """Return the file with Claude Code's account, private MCP servers and list of projects."""
    folder = env.get(Claude.home_variable) or "~"
    return expand_home(folder, env).absolute() / ".claude.json"


def missing_logins(route: Route, env: Env, withheld: Iterable[str]) -> list[str]:
    """Return the `withheld` variables that Claude Code logs in with, and no setting restores."""
    settings = _merged_settings(route, env)
    env = {**env, **settings["env"]}
    lost = [name for name in withheld if name not in settings["env"]]
    if _is_on(env, *_CLOUD_SWITCHES):
        return [name for name in lost if name in CLOUD_KEYS]
    keys = [name for name in lost if name in KEYS and name not in CLOUD_KEYS]
    if keys or settings.get("apiKeyHelper"):
        return keys
    if any(env.get(name) for name in _API_KEYS if name not in route.unused):
        return []
    return [name for name in lost if name in SUBSCRIPTION_TOKENS]


def declined_keys(env: Env) -> list[str]:
    """Return the keys that the person declined at a terminal. With -p, it would use them."""
    answers = table(read_settings(state_file(env)), "customApiKeyResponses")
    tail = env.get("ANTHROPIC_API_KEY", "").strip()[-20:]
    return ["ANTHROPIC_API_KEY"] if tail and tail in (answers.get("rejected") or ()) else []


def _withheld_login(route: Route, env: Env, withheld: Iterable[str]) -> str:
    if not (names := missing_logins(route, env, withheld)):
        return ""
    return (
        f"Claude Code keeps {' and '.join(names)} from hooks, so the judge lacks its login. "
        "Run 'hardwon curate --judge claude' in your terminal. For good, log in by 'claude auth "
        "login' or an apiKeyHelper in place of the variable, or choose another judge with "
        "'hardwon install claude --judge JUDGE'."
    )


def _is_on(env: Env, *names: str) -> bool:
    return any(env.get(name, "").lower() in ("1", "true", "yes", "on") for name in names)


def _merged_settings(route: Route, env: Env) -> Json:
    """Merge the user's, the project's, the local and the given settings, each over those before."""
    files = {
        "user": [PROFILE.home(env) / "settings.json"],
        "project": [route.cwd / SHARED_SETTINGS],
        "local": [at / LOCAL_SETTINGS for at in (route.cwd, find_project(route.cwd)[0])],
    }
    sources = route.value("--setting-sources")
    chosen = [source for source in files if sources is None or source in sources]
    layers = [read_settings(path) for source in chosen for path in files[source]]
    if given := route.value("--settings"):
        # What cannot be read equals only itself.
        layers.append(_given_settings(route) or {"apiKeyHelper": given})
    merged = {name: value for layer in layers for name, value in layer.items()}
    variables = {k: str(v) for layer in layers for k, v in table(layer, "env").items()}
    return merged | {"env": variables}


def _given_settings(route: Route) -> Json:
    """Return what a conversation's `--settings` holds or names, or {} if that cannot be read."""
    given = route.value("--settings") or "{}"
    is_inline = given.lstrip().startswith("{")
    return (json_object(given) if is_inline else read_settings(route.cwd / given)) or {}


def _markdown_in(folder: Path) -> Iterator[Path]:
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        yield from (Path(parent, name) for name in sorted(names) if name.endswith(".md"))


def _glob_pattern(glob: str) -> str:
    wild = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", glob)
    return "".join(wild.get(part) or re.escape(part) for part in parts)


def _appended(request: Request) -> list[str]:
    """Return the text of the files that the extra arguments add to the system prompt."""
    words = [word for arg in request.extra_args for word in arg.split("=", arg.startswith("-"))]
    paths = [request.cwd / value for option, value in pairwise(words) if option == APPEND]
    try:
        return [path.read_text(encoding="utf-8-sig", errors="replace") for path in paths]
    except OSError as error:
        raise HarnessError(f"{error.filename} cannot be read. Check {APPEND}.") from error


def _message(prompt: str) -> str:
    # Without client_composed, "@path" in a prompt pulls in that file and "/name" runs a command.
    message = {"role": "user", "content": prompt}
    return json.dumps({"type": "user", "message": message, "client_composed": True}) + "\n"
