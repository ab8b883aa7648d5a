"""Find the files that an agent's harness loads as standing instructions.

Where that depends on what the agent does, as with a rule for certain paths, the file counts.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from hardwon.harnesses.profile import Profile
from hardwon.harnesses.registry import NAMES, get_profile, profiles
from hardwon.harnesses.user_files import down_to, files_inside
from hardwon.store.locate import find_project

_MAX_WORDS = 200


class Agent(NamedTuple):
    """Where an agent was started. With no known `harness`, it may be any of them."""

    cwd: Path
    harness: str = ""
    env: Mapping[str, str] = os.environ

    @property
    def profiles(self) -> list[Profile]:
        return [get_profile(self.harness)] if self.harness in NAMES else profiles()


def rule_files(agent: Agent, below: Iterable[Path] = ()) -> list[Path]:
    """Return the files for the agent's folder, and for those `below` it that it has worked in."""
    below, own = list(below), agent.profiles
    found = [file for each in own for file in each.rule_files(agent.cwd, below, agent.env)]
    # A note reaches every harness, so it must also respect what the project tells the others.
    own_names = {name for each in own for name in each.project_rules}
    names = [name for each in profiles() for name in each.project_rules if name not in own_names]
    top, _ = find_project(agent.cwd, agent.env)
    for folder in (*down_to(agent.cwd), *below):
        if folder.is_relative_to(top):
            found += files_inside(top, (folder / name for name in names))
    # A file that is reached twice, perhaps by a link, has its first name and its last position.
    return list({path.resolve(): path for path in reversed(found)}.values())[::-1]


def settings_rules(agent: Agent) -> list[str]:
    """Return the rules that are written in the harness's settings."""
    return [text for each in agent.profiles for text in each.rules_in_settings(agent.env)]


def rule_marks() -> list[str]:
    """Return the names that give a folder rules of its own. A folder's name ends in a slash."""
    return list(dict.fromkeys(mark for each in profiles() for mark in each.rule_marks))


def folders_with_rules(top: Path, cwd: Path, given: object) -> list[Path]:
    """Return the folders under `top` that have rules, on the way to a path in a tool's input."""
    values = given.values() if isinstance(given, Mapping) else [given]
    texts = [value[:10_000] for value in values if isinstance(value, str)]
    words = (word for text in texts for word in (text, *re.split(r"[\s\"'`=@;:,()\\]+", text)))
    paths = [word for word in dict.fromkeys(words) if 0 < len(word) < 1000 and "\0" not in word]
    folders: dict[str, None] = {}
    inside = os.path.join(top, "")
    for word in sorted(paths, key=lambda word: "/" not in word)[:_MAX_WORDS]:
        path = os.path.normpath(os.path.join(cwd, word))
        if not path.startswith(inside) and os.path.isabs(word):
            path = os.path.realpath(path)
        while path.startswith(inside) and path != inside and path not in folders:
            folders[path] = None
            path = os.path.dirname(path)
    return [
        Path(folder)
        for folder in sorted(filter(os.path.isdir, folders))
        if any(os.path.exists(f"{folder}/{name}") for name in rule_marks())
    ]
