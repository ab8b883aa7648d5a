"""Helpers for all commands: shared options, opening the store, safe output and shell completion.

Every command imports this module, so a module that only some of them need is imported where it is
used.
"""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

import click

from hardwon.errors import Blocked, HardwonError, Invalid, Missing, TooLarge
from hardwon.guard.display import WAY_OUT, can_be_allowed, fitted, one_line, printable
from hardwon.host.json_values import plain
from hardwon.notes.layout import CAPS

if TYPE_CHECKING:
    from hardwon.api import Store
    from hardwon.exchange.note_folder import LeftOut
    from hardwon.runs.propose import Proposal

Decorated = TypeVar("Decorated", bound=Callable[..., Any])
Completer = Callable[[click.Context, click.Parameter, str], list[Any]]

_COMPLETED_RUNS = 200
_LISTED = 20


def _remember(ctx: click.Context, option: click.Parameter, value: object) -> None:
    if value:
        ctx.meta[f"hardwon.{option.name}"] = value
        if {"hardwon.store", "hardwon.personal"} <= ctx.meta.keys():
            raise click.UsageError("--store and --personal each name a store. Give only one.")


def store_option(command: Decorated) -> Decorated:
    """Add `--store` and `--personal`, which `open_store` reads. Both may precede the command."""
    shared: dict[str, Any] = {"expose_value": False, "callback": _remember}
    personal = click.option(
        "--personal", is_flag=True, help="Use your private store of notes about you.", **shared
    )
    store = click.option(
        "--store",
        type=click.Path(file_okay=False, readable=False),
        help="A store's folder, or a shared store's name. Default: HARDWON_STORE, or this "
        "project's store.",
        **shared,
    )
    return store(personal(command))


def trigger_options(command: Decorated) -> Decorated:
    """Add --path, --command and --error, which say when a note applies."""
    for flag, name, metavar, help in (
        ("--error", "errors", "TEXT", "Show it when a call fails with this text. Repeatable."),
        ("--command", "commands", "TEXT", "Show it when this command runs. Repeatable."),
        ("--path", "paths", "GLOB", "It is about these files, and shown with them. Repeatable."),
    ):
        command = click.option(flag, name, metavar=metavar, multiple=True, help=help)(command)
    return command


def kind_option(kinds: Sequence[str]) -> Callable[[Decorated], Decorated]:
    return click.option(
        "--kind",
        type=click.Choice(kinds, case_sensitive=False),
        default="lesson",
        show_default=True,
        help="The kind of note.",
    )


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
secret_option = click.option(
    "--secret-env",
    "secret_names",
    metavar="NAME",
    multiple=True,
    help="Treat this variable's value as a secret. Names like API_KEY always count.",
)


def named_store() -> str | None:
    """Return the folder given with `--store`, if any."""
    path: str | None = click.get_current_context().meta.get("hardwon.store")
    return path


def names_personal() -> bool:
    """Return whether `--personal` was given."""
    return "hardwon.personal" in click.get_current_context().meta


def works_for_person() -> bool:
    """Return whether a run that starts now should use the personal store too."""
    from hardwon.store.locate import personal_store

    return personal_store().exists() or (os.isatty(0) and not os.environ.get("CI"))


def named_secrets(names: Sequence[str]) -> dict[str, str]:
    """Return the values of the variables that `--secret-env` names."""
    if unset := [name for name in names if not os.environ.get(name)]:
        raise Invalid(
            f"--secret-env takes the name of a variable, and {len(unset)} given is not set."
        )
    return {name: os.environ[name] for name in names}


def open_store(
    *,
    create: bool = False,
    personal: bool = False,
    secret_names: Sequence[str] = (),
    **options: Any,
) -> "Store":
    from hardwon.api import Store

    options["secrets"] = named_secrets(secret_names)
    if personal or names_personal():
        return Store.personal(**options)
    named = named_store()
    if named and os.sep not in named and not os.path.exists(os.path.join(named, ".git")):
        with suppress(Missing):
            if (layer := Store.locate(**options).layer(named)).role.shared:
                return layer
    return Store.locate(named, create=create, **options)


def open_holder(note: str) -> tuple["Store", str]:
    """Open whichever of the project's stores has a note, and return it with the note's name."""
    return open_store().holder(note)


def ready_search(store: "Store") -> None:
    """Prepare search by meaning and report the result. Keyword search works even if this fails."""
    from hardwon.search.finder import semantic_is_on

    if not semantic_is_on():
        return
    try:
        notice = store.prepare_search(lambda step: say(step, err=True))
    except Exception as error:  # The model's libraries raise classes of their own.
        notice = f"Search by meaning is not ready ({type(error).__name__}). Run 'hardwon doctor'."
    say(notice or "Search by meaning is ready.", err=True)


def current_run(*, noting: bool = False) -> str | None:
    """Return the id of the run whose agent called this command from its shell, if any."""
    if run := os.environ.get("HARDWON_RUN"):
        return run
    from hardwon.integrations.hook_state import calling_conversation

    if (conversation := calling_conversation(noting=noting)) is None:
        return None
    # The run is in its conversation's store, whichever folder the agent has gone to.
    if ctx := click.get_current_context(silent=True):
        ctx.meta.setdefault("hardwon.store", conversation.store)
    return conversation.run


def refuse_inside_run() -> None:
    """Refuse if an agent called this command. It prevents accidents; only a sandbox stops more."""
    if current_run():
        raise Blocked(
            "This command is for people, and an agent's run is calling it. "
            "Use the learn tool, or run the command in your own terminal."
        )
    refuse_agent_while_off()


def refuse_agent_while_off() -> None:
    """Refuse if an agent called this command from a conversation that memory has been off for."""
    from hardwon.harnesses.registry import profiles
    from hardwon.integrations.hook_state import calling_sessions
    from hardwon.store.locate import data_folder
    from hardwon.store.off_switch import was_off

    sessions = (session for each in profiles() for session in calling_sessions(each))
    if any(was_off(data_folder(), session) for session in sessions):
        raise Blocked(
            "hardwon has been off in the conversation that is calling this command. "
            "Run it in your own terminal."
        )


def confirm(question: str, yes: bool) -> None:
    if not yes and not sys.stdin.isatty():
        raise Blocked(f"{question} There is no terminal to ask at, so pass --yes.")
    if not yes:
        click.confirm(question, abort=True, err=True)


def read_text(source: str, *, is_path: bool = False) -> str:
    """Return the argument itself, the file's text with `is_path`, or standard input for `-`."""
    try:
        if source != "-" and not is_path:
            return source.encode().decode()
        with click.open_file(source, encoding="utf-8-sig") as file:
            text: str = file.read(CAPS.person_file + 1)
    except UnicodeError:
        raise Invalid(
            "That text is not UTF-8. Save it as UTF-8, or set your terminal to it, and try again."
        ) from None
    if len(text) > CAPS.person_file:
        raise TooLarge(f"That text is over {CAPS.person_file >> 20} MB.")
    return text


def say(text: str = "", *, err: bool = False, **style: Any) -> None:
    """Print untrusted text, with control characters escaped. NO_COLOR turns the style off."""
    shown = printable(text)
    click.echo(
        click.style(shown, **style) if style and not os.environ.get("NO_COLOR") else shown, err=err
    )


def print_left_out(files: Iterable["LeftOut"]) -> None:
    reasons = set()
    for path, reason, message in files:
        say(one_line(f"Left out {path}: {message} ({reason})"), err=True)
        reasons.add(reason)
    if can_be_allowed(reasons) and not current_run():
        say(WAY_OUT, err=True)


def print_withheld(proposal: "Proposal") -> None:
    for name, reason in proposal.withheld:
        say(f"The workflow {name} was not kept. {reason}", err=True, fg="yellow")


def print_first(title: str, names: Sequence[str], more: str = "", *, err: bool) -> None:
    """Print a title, the first few names, and how many others there are, followed by `more`."""
    lines = [title, *names[:_LISTED]]
    if len(names) > _LISTED:
        lines.append(f"and {len(names) - _LISTED} more{more}")
    say("\n  ".join(lines), err=err)


def print_json(value: object) -> None:
    click.echo(json.dumps(plain(value), default=str))


def print_rows(rows: Iterable[Sequence[str]]) -> None:
    """Print aligned columns. At a terminal, each line is cut to its width."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 48) for column in zip(*cells, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    if sys.stdout.isatty():
        import shutil

        room = shutil.get_terminal_size().columns
        lines = [fitted(line, room) for line in lines]
    if lines:
        click.echo("\n".join(lines))


def _matching(names: Iterable[str], typed: str) -> list[str]:
    # The shell puts a name on the command line as it is, with no quotes.
    return [name for name in names if name.startswith(typed) and re.fullmatch(r"\w[\w.-]*", name)]


def _from_store(names: Callable[["Store"], Iterable[str]]) -> Completer:
    def complete(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
        with ctx.scope(cleanup=False), suppress(HardwonError, OSError):
            return _matching(names(open_store(semantic=False)), typed)
        return []

    return complete


def notes(*, active: bool | None = None) -> Completer:
    """Complete the names of all notes, or only of those that are or are not active."""
    return _from_store(
        lambda store: (n.slug for n in store.notes(None) if active in (None, n.status == "active"))
    )


# A slug has a note's first words, and an agent may not read what is held.
held = _from_store(lambda store: () if current_run() else (entry.slug for entry in store.held()))
runs = _from_store(
    lambda store: [
        *store.pending(),
        *(past.run for past in store.runs(limit=_COMPLETED_RUNS).items),
    ]
)
workflows = _from_store(lambda store: store.repo.view().files.trials())


def files(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
    return click.Path().shell_complete(ctx, parameter, typed)


def workflows_or_files(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
    return (typed and workflows(ctx, parameter, typed)) or files(ctx, parameter, typed)


def harnesses(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    from hardwon.harnesses.registry import NAMES

    return _matching(NAMES, typed)


def judges(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    return harnesses(ctx, parameter, typed) + _matching(("jev", "none"), typed)


judge_option = click.option(
    "--judge",
    metavar="JUDGE",
    shell_complete=judges,
    envvar="HARDWON_JUDGE",
    help="The judge: a harness, jev, a model such as anthropic:NAME, py:module:function, or none.",
)


def note_argument(
    *, active: bool | None = None, **options: Any
) -> Callable[[Decorated], Decorated]:
    return click.argument("note", shell_complete=notes(active=active), **options)
