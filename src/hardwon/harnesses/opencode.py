"""The profile of OpenCode. Its settings and rules files were checked against version 1.19.

OpenCode has no hooks of its own, so a plugin sends its events in the form of the others'. The
plugin also adds our tools, and so knows the conversation of each call.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.errors import HarnessError
from hardwon.harnesses import extension, profile
from hardwon.harnesses.extension import ANSWER_TOOL, OTHER_PROVIDER
from hardwon.harnesses.launching import Launch, flag, save, without
from hardwon.harnesses.opencode_settings import (
    INLINE,
    NAMES,
    config_folder,
    inline,
    logins,
    parse,
    project_folders,
    settings,
)
from hardwon.harnesses.route import Route
from hardwon.harnesses.user_files import expand_home, files_inside, first_file
from hardwon.harnesses.values import Env, Json, matching, named_variables, strings, table

if TYPE_CHECKING:
    from hardwon.harnesses.base import Binary, Request
    from hardwon.harnesses.stream import Reader, Usage
    from hardwon.harnesses.wiring import Wiring

RULE_NAMES = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md")
# With a title, it makes no request for one.
_HEADLESS = ("run", "--format", "json", "--title", "")
_PURE = "OPENCODE_PURE"
# With any plugin, it waits for a package from npm that ours do not need. Where there is no
# registry, npm's retries would take 70 s at each start.
_RETRIES = "npm_config_fetch_retries"
# Ours, among a request's extra arguments: the turn has no tools but hardwon's.
_HANDS_OFF = "--hardwon-tools-only"
# The providers that it logs in to by OAuth without a plugin of the user's.
_OWN_LOGINS = ("openai", "github-copilot", "gitlab", "poe", "xai", "digitalocean")
_PROVIDER_SETTINGS = ("provider", "model", "enabled_providers", "disabled_providers")
_ACCOUNT_VARIABLES = r"(API_KEY|TOKEN|URL|NAME|PROJECT|LOCATION|CREDENTIALS|PROFILE|REGION)"
_VARIABLE_PREFIXES = {"amazon": "AWS(?!_SESSION)", "google": "(GOOGLE|GEMINI|VERTEX)"}


class OpenCode(extension.ExtensionProfile):
    name = "opencode"
    title = "OpenCode"
    oldest = "1.19.5"
    install = "npm install -g opencode-ai@latest"
    home_variable, home_folder = "OPENCODE_CONFIG_DIR", ".config/opencode"
    transcripts = "hardwon.harnesses.transcripts.opencode"

    session_flags = ("-c", "--continue", "-s", "--session", "--fork")
    editing_tools = ("write", "edit", "apply_patch")
    local_tools = (*editing_tools, "read", "grep", "glob", "lsp", "todowrite", "question")
    shell_tools = ("bash",)

    subagent_tools, task_field = ("task",), "prompt"
    restarts_subagents = True  # They never lose the section.

    session_variable = "OPENCODE_SESSION_ID"  # Our plugin sets it.
    conversation_variables = (session_variable, "OPENCODE_PID")
    rule_marks = RULE_NAMES
    rule_switches = tuple(
        f"OPENCODE_DISABLE_{part}"
        for part in (
            *("PROJECT_CONFIG", "EXTERNAL_SKILLS", "CLAUDE_CODE"),
            *("CLAUDE_CODE_PROMPT", "CLAUDE_CODE_SKILLS"),
        )
    )
    skill_folders = (".claude/skills", ".agents/skills")

    route_values = ("--model", "--variant")
    short_options = {"-m": "--model"}  # noqa: RUF012
    headless_arguments = ("run", "serve", "web", "acp", "github")
    address_variables = ("OPENCODE_CONFIG", INLINE)
    missing_provider = (
        "The judge opencode does not find the conversation's endpoint in its settings, so "
        "nothing was sent. If a plugin sets it, put it in opencode.json, or choose a judge."
    )

    variables = "OPENCODE_API_KEY OPENCODE_DISABLE_* ANTHROPIC_* OPENAI_* OPENROUTER_API_KEY"
    settings_files = (*NAMES, "AGENTS.md")
    login_file = "../../.local/share/opencode/auth.json"
    sandboxed_args = ("--auto",)

    def home(self, env: Env = os.environ) -> Path:
        return config_folder(env)  # The variable only adds a folder to this one.

    def transcripts_beside(self, path: Path, session: str) -> Iterable[Path]:
        from hardwon.harnesses.transcripts.opencode import with_subagents

        return with_subagents(path)

    def reader(self, spent: Usage) -> Reader:
        from hardwon.harnesses.opencode_stream import OpenCodeReader

        return OpenCodeReader(spent)

    def launch(self, request: Request, folder: Path, binary: Binary) -> Launch:
        env = os.environ if request.env is None else request.env
        extra = [arg for arg in request.extra_args if arg != _HANDS_OFF]
        setup = extension.run_setup(request) | {"prefix": profile.OWN_PREFIX}
        setup["handsOff"] = request.hands_off or _HANDS_OFF in request.extra_args
        setup["restored"] = {name: env.get(name, "") for name in (INLINE, _RETRIES)}
        if request.max_cost_usd is not None:  # It reports a request's cost after its calls.
            setup["budget"] = request.max_cost_usd - (request.spent.cost_usd or 0)
        if setup["handsOff"] and (_is_pure(env) or without(extra, "--pure", "--attach") != extra):
            raise HarnessError("OpenCode's tools cannot be switched off while its plugins are.")
        config = parse(env.get(INLINE, ""), request.cwd)
        config["plugin"] = [*config.get("plugin", ()), _plugin(folder, setup)]
        # Or a call that nobody is there to allow would end the turn.
        config["experimental"] = {"continue_loop_on_deny": True} | table(config, "experimental")
        args = [*_HEADLESS, *flag("--model", request.model), *flag("--session", request.resume)]
        # It takes its folder from PWD.
        added = {INLINE: inline(config), "PWD": str(request.cwd.absolute()), _RETRIES: "0"}
        return Launch([*args, *extra], request.prompt, added)

    def launch_question(
        self, request: Request, schema: Json, folder: Path, binary: Binary
    ) -> Launch:
        env, route = request.env or os.environ, binary.route
        system = f"{request.instructions}\n\nGive your answer by calling the {ANSWER_TOOL} tool."
        setup: Json = {"instructions": system}
        setup["answer"] = {"name": ANSWER_TOOL, "parameters": schema}
        model, variant = (route.value(name) if route else None for name in self.route_values)
        if route and (to := route.endpoint):
            model, variant = f"{to.provider}/{to.model}", to.effort
            setup["only"] = [to.provider, to.url, to.by_extension, OTHER_PROVIDER]
        # Of the conversation's settings, only those that choose a provider and a model.
        theirs = settings(route.cwd if route else None, env)
        config = {name: theirs[name] for name in _PROVIDER_SETTINGS if name in theirs}
        config["agent"] = {"hardwon": {"permission": {"*": "deny", ANSWER_TOOL: "allow"}}}
        config |= {"plugin": [_plugin(folder, setup)], "snapshot": False, "share": "disabled"}
        config["experimental"] = {"openTelemetry": False}
        added = {INLINE: inline(config), "PWD": str(folder), _PURE: "0", _RETRIES: "0"}
        added |= {"OPENCODE_DB": ":memory:", "OPENCODE_CONFIG": "", "OPENCODE_PERMISSION": ""}
        added |= {"OPENCODE_AUTO_SHARE": "0", "OTEL_EXPORTER_OTLP_ENDPOINT": ""}
        for part in ("PROJECT_CONFIG", "EXTERNAL_SKILLS", "CLAUDE_CODE", "AUTOCOMPACT"):
            added[f"OPENCODE_DISABLE_{part}"] = "1"
        model = request.model or model
        if not _logs_in_by_plugin(str(model or config.get("model") or ""), env):
            added |= _empty_home(folder)
        args = [*_HEADLESS, "--agent", "hardwon", *flag("--model", model)]
        return Launch([*args, *flag("--variant", variant)], request.prompt, added)

    def paths_in(self, tool: str, given: Json) -> list[str]:
        if tool == "apply_patch":
            return profile.patched_files(str(given.get("patchText")))
        own = [given.get("filePath")] if tool in self.local_tools else []
        return strings(own) + super().paths_in(tool, given)

    def wire(self, wiring: Wiring) -> None:
        # It has no private project settings, so the hooks look up whether a project is on.
        file = self.home() / "plugins" / "hardwon.js"
        extension.install(wiring, file, "opencode.js", "opencode_installed.js")
        wiring.append(self.home() / ".npmrc", ("lines",), "fetch-retries=0")

    def obstacles(self, wiring: Wiring, cwd: Path, binary: Binary) -> Iterator[str]:
        if _is_pure(os.environ):
            yield f"{_PURE} keeps OpenCode from loading plugins, hardwon's included. Unset it."

    def rule_files(self, cwd: Path, below: Sequence[Path], env: Env) -> Iterator[Path]:
        home = Path(env.get(self.home_variable) or self.home(env))
        fallback = expand_home("~/.claude/CLAUDE.md", env)
        yield from first_file(home, ["AGENTS.md", str(fallback)])
        folders = project_folders(cwd)
        # Only the first of the names that any folder up to the top has.
        found = ([at / name for at in folders if (at / name).is_file()] for name in RULE_NAMES)
        yield from next(filter(None, found), ())
        for folder in below:
            yield from first_file(folder, RULE_NAMES)
        # A clone must not choose which files outside it are read.
        own = strings(settings(None, env).get("instructions"))
        for pattern in strings(settings(cwd, env).get("instructions")):
            top = None if pattern in own else folders[0]
            yield from files_inside(top, _matches(pattern, folders, env))

    def options_to_reach(self, provider: str, model: str) -> list[tuple[str, str]]:
        return [("--model", f"{provider}/{model}")] if model else []

    def account(self, route: Route, env: Env) -> object:
        config = settings(route.cwd, env)
        model = route.value("--model") or str(config.get("model", ""))
        provider = route.endpoint.provider if route.endpoint else model.partition("/")[0]
        entry = table(table(config, "provider"), provider)
        entry = {name: entry.get(name) for name in ("options", "api", "npm", "env")}
        login = table(logins(env), provider)
        word = re.split("[^a-z0-9]", provider)[0]
        prefix = _VARIABLE_PREFIXES.get(word, word.upper())
        return [
            [provider, route.endpoint and route.endpoint.url, entry],
            # Not an OAuth login's tokens, which change by the hour for one account.
            [login.get(name) for name in ("type", "key", "accountId", "enterpriseUrl")],
            named_variables(json.dumps(entry), env),
            # Not every provider's key is named after it.
            matching(env, rf"{prefix}\w*_{_ACCOUNT_VARIABLES}\w*")
            or matching(env, ".*_API_KEY|HF_TOKEN"),
        ]

    def prepare_home(self, copy: Path) -> None:
        mark_installed(copy)

    def confining_args(self, work: Path, private: Sequence[Path]) -> list[str]:
        return [_HANDS_OFF]  # OpenCode has no sandbox.


PROFILE = OpenCode()


def _is_pure(env: Env) -> bool:
    return env.get(_PURE, "").lower() in ("1", "true")


def _plugin(folder: Path, setup: Json) -> str:
    return Path(extension.for_run(folder, setup, "opencode.js", "opencode.mjs")).as_uri()


def _logs_in_by_plugin(model: str, env: Env) -> bool:
    """Return whether the user's plugins must load, or a question could go to another account."""
    saved, provider = logins(env), model.partition("/")[0]
    names = [provider] if provider else saved
    return any(table(saved, n).get("type") == "oauth" for n in names if n not in _OWN_LOGINS)


def _empty_home(folder: Path) -> dict[str, str]:
    """Return the variables that keep the user's plugins, tools and MCP servers from loading."""
    home = folder / "opencode"
    mark_installed(home)
    # The last one hides ~/.opencode, and leaves HOME to the providers' own logins.
    names = ("XDG_CONFIG_HOME", "OPENCODE_TEST_HOME")
    return dict.fromkeys(names, str(folder)) | {OpenCode.home_variable: str(home)}


def mark_installed(home: Path) -> None:
    """Keep OpenCode from downloading its package for plugins, which ours do not import."""
    (home / "node_modules").mkdir(parents=True, exist_ok=True)
    needed = {"dependencies": {"@opencode-ai/plugin": "*"}}
    save(home, "package-lock.json", {"packages": {"": needed}})


def _matches(pattern: str, folders: Sequence[Path], env: Env) -> Iterator[Path]:
    """Yield the files of one of the `instructions`. A URL has none."""
    import glob  # Few projects have any.

    pattern = str(expand_home(pattern, env))
    for folder in folders[:1] if os.path.isabs(pattern) else folders:
        names = glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True)
        yield from (folder / name for name in sorted(names))
