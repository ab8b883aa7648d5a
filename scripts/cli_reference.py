"""Write docs/cli.md from the commands themselves.

Run, in a clone: python scripts/cli_reference.py
"""

import inspect
from pathlib import Path

import click

from hardwon.cli.main import GROUPS, cli

PAGE = Path(__file__).parents[1] / "docs" / "cli.md"
SHARED = ("store", "personal", "as_json")

# Those that no option declares. A test holds this list against the source.
VARIABLES = {
    "HARDWON_STORE": "The [store's folder](store.md#where-it-is), where `--store` is not given",
    "HARDWON_RUN": "The run that a command is part of. `hardwon run` sets it for its agent.",
    "HARDWON_REMOTE": "Makes the store a [worker](teams.md) of this remote",
    "HARDWON_PROPOSALS": "A second remote, for a worker's proposals",
    "HARDWON_JUDGE": "The default of `--judge`, where that option's row says so",
    "HARDWON_JUDGE_TIMEOUT": "Seconds that a [judge](judges.md) has for one request. Default: 120.",
    "HARDWON_SEMANTIC": "With `off`, [search](recall.md) goes by words alone",
    "HARDWON_MODEL_DIR": "The folder of the embedding model",
    "HARDWON_TOKEN": "The [server's](server.md) token. `AGENTRUN_TOKEN` works too.",
    "HARDWON_MANAGED": "hardwon sets it to 1 for an agent that it starts, which silences the hooks",
    "HARDWON_JUDGING": "The same, for a harness that it starts as the judge",
    "HARDWON_MCP_TOKEN": "hardwon sets it for Codex, to reach the run's tools",
    "XDG_DATA_HOME": "Holds `hardwon/`, the data folder. Default: `~/.local/share`, or on macOS "
    "`~/Library/Application Support`.",
    "XDG_CACHE_HOME": "Holds the model's default folder. Default: `~/.cache`.",
    "HF_HUB_OFFLINE": "With 1, the model is never downloaded",
    "HF_ENDPOINT": "A mirror to download the model from",
    "CLAUDE_CONFIG_DIR": "Where Claude Code keeps its settings and memory",
    "CODEX_HOME": "Where Codex keeps its settings",
    "PI_CODING_AGENT_DIR": "Where pi keeps its settings",
    "VISUAL": "The editor for `edit` and `review`. `EDITOR` is the second choice.",
    "NO_COLOR": "With any text, nothing is coloured",
}

HEAD = """\
# Commands

<!-- Written by scripts/cli_reference.py. Change the code or that script, and run it. -->

`hardwon COMMAND --help` prints the same, and `hardwon --version` the version.

{contents}

These options are shared. A command takes those that its usage line shows.

{shared}

## Output

| | |
| --- | --- |
| Exit status | 0 is done, 1 refused or failed, and 2 a wrong call. `run` exits 130 if interrupted, and `workflows run` 3 on an escalation. |
| Streams | Results go to stdout. Errors, warnings, questions and progress go to stderr. A closed pipe, as after `head`, ends the command quietly. |
| Colour | Only at a terminal, and never with `NO_COLOR` |
| Progress | At a terminal, work that takes over half a second shows one line that counts. While an agent works, `run` prints its steps instead. |
| Encoding | Text and file names are UTF-8, whatever the locale. |

## Shell completion

Commands, options, their choices, and the names of notes, runs and workflows complete. For bash 4.4 or later (macOS ships an
older one), put this in `~/.bashrc`:

```sh
eval "$(_HARDWON_COMPLETE=bash_source hardwon)"
```

| Shell | File | Line |
| --- | --- | --- |
| zsh | `~/.zshrc`, after `compinit` | `eval "$(_HARDWON_COMPLETE=zsh_source hardwon)"` |
| fish | `~/.config/fish/completions/hardwon.fish` | `_HARDWON_COMPLETE=fish_source hardwon \\| source` |

Only bash is tested.

## Environment variables

{variables}

A variable that stands for one option is in that option's row. Judges and harnesses read their providers'
own, such as `ANTHROPIC_API_KEY`.
"""  # noqa: E501


def table(titles, rows):
    lines = [titles, ["---"] * len(titles), *rows]
    return "\n".join(
        "| " + " | ".join(c.replace("|", r"\|") for c in line) + " |" for line in lines
    )


def variables_of(option):
    return [option.envvar] if isinstance(option.envvar, str) else list(option.envvar or ())


def option_row(option, ctx):
    spelling, extra = option.get_help_record(ctx)[0], option.get_help_extra(ctx)
    facts = [
        option.help,
        option.required and "Required.",
        "default" in extra and f"Default: `{extra['default']}`.",
        "range" in extra and f"Range: `{extra['range']}`.",
        option.multiple and "May be repeated.",
        option.envvar and f"Variable: {' or '.join(f'`{n}`' for n in variables_of(option))}.",
    ]
    return [f"`{spelling.removesuffix(' RANGE')}`", " ".join(filter(None, facts))]


def options_of(command):
    return [p for p in command.params if isinstance(p, click.Option) and not p.hidden]


def commands(names, parent):
    """The context of each command, followed by those of its sub-commands."""
    for name in names:
        ctx = click.Context(parent.command.get_command(parent, name), parent, name)
        yield ctx
        if isinstance(ctx.command, click.Group):
            yield from commands(ctx.command.list_commands(ctx), ctx)


def section(ctx):
    options = options_of(ctx.command)
    shared = [
        f"[{option.opts[0]}{'' if option.is_flag else ' DIRECTORY'}]"
        for option in options
        if option.name in SHARED
    ]
    rows = [option_row(option, ctx) for option in options if option.name not in SHARED]
    own, *arguments = ctx.command.collect_usage_pieces(ctx)
    usage = " ".join([ctx.command_path, *[own] * bool(rows), *shared, *arguments])
    parts = [
        f"### {ctx.command_path}",
        f"```text\n{usage}\n```",
        inspect.cleandoc(ctx.command.help),
    ]
    return "\n\n".join([*parts, table(["Option", ""], rows)] if rows else parts)


def render():
    root = click.Context(cli, info_name="hardwon")
    [listing] = commands(["list"], root)
    links = (
        [title, ", ".join(f"[{n}](#hardwon-{n})" for n in names)] for title, names in GROUPS.items()
    )
    shared = [option_row(o, listing) for o in options_of(listing.command) if o.name in SHARED]
    head = HEAD.format(
        contents=table(["", "Commands"], links),
        shared=table(["Option", ""], shared),
        variables=table(["Variable", ""], ([f"`{n}`", text] for n, text in VARIABLES.items())),
    )
    parts = [head.rstrip()]
    for title, names in GROUPS.items():
        parts += [f"## {title}", *map(section, commands(names, root))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
