"""Write docs/cli.md from the commands themselves.

Run, in a clone: python scripts/cli_reference.py
"""

from pathlib import Path

import click

from hardwon.cli.main import GROUPS, cli

PAGE = Path(__file__).parents[1] / "docs" / "cli.md"
SHARED = ("store", "personal", "as_json")

# All variables but those of `serve`'s options. A test holds this list against the source.
VARIABLES = {
    "HARDWON_STORE": "The [store's folder](store.md#where-it-is), where `--store` is not given",
    "HARDWON_RUN": "The run that a command is part of. `hardwon run` sets it for its agent.",
    "HARDWON_REMOTE": "Makes the store a [worker](teams.md) of this remote",
    "HARDWON_PROPOSALS": "A second remote, for a worker's proposals",
    "HARDWON_JUDGE": "The default of `--judge`, except for `review`, `audit` and `doctor`",
    "HARDWON_JUDGE_TIMEOUT": "Seconds that a [judge](judges.md) has for one request. Default: 120.",
    "HARDWON_OFF": "With `1`, a conversation or command has [no memory](install.md)",
    "HARDWON_SEMANTIC": "With `off`, [search](recall.md) uses keywords only",
    "HARDWON_MODEL_DIR": "The embedding model's folder. Copy it to a machine that is offline.",
    "HARDWON_TOKEN": "The [server's](server.md) token. `AGENTRUN_TOKEN` works too.",
    "HARDWON_MANAGED": "hardwon sets it to 1 for an agent that it starts, which silences the hooks",
    "HARDWON_JUDGING": "The same, for a harness that it starts as the judge",
    "HARDWON_CONVERSATION": "A hook sets it for its own background process",
    "HARDWON_HOOK_OWNER": "A hook's command sets it to the process id of its harness",
    "HARDWON_HOOK_EVENT": "A hook's command sets it to its event, which Copilot CLI does not name",
    "HARDWON_MCP_TOKEN": "hardwon sets it for Codex, to reach the run's tools",
    "XDG_DATA_HOME": "Holds `hardwon/`, the data folder. Default: `~/.local/share`, or on macOS "
    "`~/Library/Application Support`.",
    "XDG_CACHE_HOME": "Holds the model, in `hardwon/all-MiniLM-L6-v2`. Default: `~/.cache`.",
    "HF_HUB_OFFLINE": "With 1, the model is never downloaded",
    "HF_ENDPOINT": "A mirror to download the model from",
    "CLAUDE_CONFIG_DIR": "Where Claude Code keeps its settings and memory",
    "CODEX_HOME": "Where Codex keeps its settings",
    "COPILOT_HOME": "Where Copilot CLI keeps its settings",
    "GEMINI_CLI_HOME": "The folder that holds Gemini CLI's `.gemini`",
    "OPENCODE_SESSION_ID": "hardwon's plugin sets it in OpenCode's shell, to name the conversation",
    "PI_CODING_AGENT_DIR": "Where pi keeps its settings",
    "VISUAL": "The editor for `edit` and `review`. `EDITOR` is the second choice.",
    "NO_COLOR": "With any text, nothing is coloured",
}

TEMPLATE = """\
# Commands

<!-- Written by scripts/cli_reference.py. Change the code or that script, and run it. -->

`hardwon --help` shows the everyday commands, `hardwon --help-all` all of them, and `hardwon --version` the
version. `hardwon COMMAND --help` explains each option and gives its default.

Most commands also take `--json` to print JSON, and `--store DIR` or `--personal` to
[choose a store](store.md#where-it-is).

{commands}

## Output

The exit status is 0 for success, 1 for a refusal or failure, and 2 for a usage error. `run` exits 130 if
interrupted, and `workflows run` exits 3 if the workflow escalates.

Results go to stdout, and everything else to stderr. A closed pipe ends the command quietly. Colour and
progress appear only at a terminal. Text and file names are UTF-8 in every locale.

## Shell completion

Commands, options and the names of notes, runs and workflows complete. For bash 4.4 or later (macOS ships an
older one), put this in `~/.bashrc`:

```sh
eval "$(_HARDWON_COMPLETE=bash_source hardwon)"
```

For zsh, put it in `~/.zshrc` after `compinit`, with `zsh_source`. For fish, put
`_HARDWON_COMPLETE=fish_source hardwon | source` in `~/.config/fish/completions/hardwon.fish`. Only bash is tested.

## Environment variables

{variables}

These set the `serve` option of the same name: {serve_variables}.

Judges and harnesses also read their providers' variables, such as `ANTHROPIC_API_KEY`.
"""  # noqa: E501


def table(titles, rows):
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join(
        "| " + " | ".join(c.replace("|", r"\|") for c in line) + " |" for line in lines
    )


def variables_of(option):
    return [option.envvar] if isinstance(option.envvar, str) else list(option.envvar or ())


def options_of(command):
    return [p for p in command.params if isinstance(p, click.Option) and not p.hidden]


def commands(names, parent):
    """Yield the context of each command, followed by those of its sub-commands."""
    for name in names:
        ctx = click.Context(parent.command.get_command(parent, name), parent, name)
        yield ctx
        if isinstance(ctx.command, click.Group):
            yield from commands(ctx.command.list_commands(ctx), ctx)


def command_row(ctx):
    arguments = ctx.command.collect_usage_pieces(ctx)[1:]
    usage = " ".join([ctx.command_path.removeprefix("hardwon "), *arguments])
    own = (option for option in options_of(ctx.command) if option.name not in SHARED)
    flags = (f"`{flag}`" for option in own for flag in (*option.opts, *option.secondary_opts))
    return [f"`{usage}`", ctx.command.get_short_help_str(200), " ".join(flags)]


def render():
    root = click.Context(cli, info_name="hardwon")
    groups = (
        f"## {title}\n\n"
        + table(["Command", "What it does", "Options"], map(command_row, commands(names, root)))
        for title, names in GROUPS.items()
    )
    serve = (n for o in options_of(cli.get_command(root, "serve")) for n in variables_of(o))
    return TEMPLATE.format(
        commands="\n\n".join(groups),
        variables=table(["Variable", "Meaning"], ([f"`{n}`", t] for n, t in VARIABLES.items())),
        serve_variables=", ".join(f"`{name}`" for name in serve if name not in VARIABLES),
    )


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
