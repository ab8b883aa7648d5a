"""Give the judge the rules that an agent works under, and keep the private ones out of git."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from hardwon.errors import Missing, TooLarge, warn
from hardwon.git.command import git
from hardwon.harnesses.registry import profiles
from hardwon.harnesses.user_files import read_rule_file
from hardwon.runs.rule_files import Agent, rule_files, rule_marks, settings_rules
from hardwon.runs.run import Run
from hardwon.store.locate import Env, find_project

_PROMPT_FLAGS = ("--system-prompt", "--append-system-prompt")
_GIT_SECONDS = 10


class RuleText(NamedTuple):
    """The rules in one file or setting. They are `private` unless they are committed."""

    name: str
    text: str
    private: bool


def give_rules(
    run: Run,
    agent: Agent,
    below: Iterable[Path] = (),
    *,
    given: Collection[str] = (),
    arguments: Sequence[str] = (),
    tell: Callable[[str], object] = warn,
) -> list[str]:
    """Add the agent's rules to a run, and return the files that they came from.

    `below` are the sub-folders that it has worked in, `given` the files that the run has already,
    and `arguments` the harness's own. `tell` is called for rules that are too long to keep.
    """
    files, parts = _read_rules(agent, below, given, arguments)
    for private in (False, True):
        _add(run, [part[:2] for part in parts if part.private == private], private, tell)
    return [str(file) for file in files]


def all_rules(agent: Agent) -> list[RuleText]:
    """Return the rules that an agent may load in its folder or anywhere below it."""
    return _read_rules(agent, _folders_in_git(agent.cwd.resolve()), (), ())[1]


def _read_rules(
    agent: Agent, below: Iterable[Path], given: Collection[str], arguments: Sequence[str]
) -> tuple[list[Path], list[RuleText]]:
    agent = agent._replace(cwd=agent.cwd.resolve())
    top, _ = find_project(agent.cwd, agent.env)
    files = [file for file in rule_files(agent, below) if str(file) not in given]
    texts = {file: text for file in files if (text := _normalised(read_rule_file(file)))}
    committed = _committed(top, agent, texts)
    parts = [
        RuleText(str(file), _labelled(file, text, agent.cwd), file not in committed)
        for file, text in texts.items()
    ]
    others = [] if given else [*settings_rules(agent), *_in_arguments(agent.cwd, arguments)]
    return files, parts + [RuleText("the harness's settings", text, True) for text in others]


def give_all_rules(run: Run, cwd: Path | str | None = None) -> None:
    """Add what any harness may load in `cwd` or below it, for a host that cannot see its agent."""
    if not run.closed:
        here = Path(cwd or ".").resolve()
        give_rules(run, Agent(here), _folders_in_git(here))


def _folders_in_git(cwd: Path) -> list[Path]:
    """Return the folders below `cwd` in which git knows of a rules file."""
    top, in_git = find_project(cwd)
    if not in_git:
        return []
    marks = rule_marks()
    globs = [f":(glob)**/{mark}**" if mark.endswith("/") else f":(glob)**/{mark}" for mark in marks]
    listed = _git(top, "ls-files", "-z", "-co", "--exclude-standard", "--", *globs)
    folders = set()
    for path in (f"{top}/{name}" for name in listed.split("\0") if name):
        mark = next((f"/{m}" for m in marks if m.endswith("/") and f"/{m}" in path), None)
        folders.add(Path(path.partition(mark)[0]) if mark else Path(path).parent)
    return sorted(folder for folder in folders if cwd in folder.parents)


def _add(
    run: Run, parts: Sequence[tuple[str, str]], private: bool, tell: Callable[[str], object]
) -> None:
    """Add rules to a run. Those that are too long for a proposal become private rules."""
    if not parts:
        return
    try:
        run.add_rules("\n\n".join(dict.fromkeys(text for _, text in parts)), private=private)
    except TooLarge as error:
        if len(parts) > 1:
            for part in sorted(parts, key=lambda part: len(part[1])):
                _add(run, [part], private, tell)
        elif not private:
            _add(run, parts, True, tell)
        else:
            tell(f"The judge was not given the rules in {parts[0][0]}. {error} Shorten them.")


def _committed(top: Path, agent: Agent, texts: dict[Path, str]) -> set[Path]:
    """Return the files whose present text the project has committed."""
    homes = [profile.home(agent.env).resolve() for profile in profiles()]
    names = {
        file: real.relative_to(top).as_posix()
        for file in texts
        if (real := file.resolve()).is_relative_to(top)
        and not any(real.is_relative_to(home) and not top.is_relative_to(home) for home in homes)
    }
    if not names or not os.path.exists(top / ".git"):
        return set()
    return {
        file
        for file, name in names.items()
        if _normalised(_git(top, "cat-file", "blob", f"HEAD:{name}", env=agent.env)) == texts[file]
    }


def _git(top: Path, *arguments: str, env: Env = os.environ) -> str:
    try:
        return git(top, *arguments, seconds=_GIT_SECONDS, env=env).output
    except Missing:  # With no git command, nothing is known to be shared.
        return ""


def _normalised(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").strip()


def _labelled(file: Path, text: str, cwd: Path) -> str:
    """Add the file's name to a sub-folder's rules, which seldom say where they apply."""
    name = file.relative_to(cwd).as_posix() if cwd in file.parents else ""
    is_below = "/" in name and not name.startswith(".")
    return f"From {name}:\n{text}" if is_below else text


def _in_arguments(cwd: Path, arguments: Sequence[str]) -> Iterable[str]:
    """Yield the system prompts that a harness's arguments set."""
    words: list[str] = []
    for argument in arguments:
        words += argument.split("=", 1) if argument.startswith("--") else [argument]
    for flag, value in pairwise(words):
        if flag.removesuffix("-file") in _PROMPT_FLAGS:
            yield read_rule_file(cwd / value) if os.path.isfile(cwd / value) else value
