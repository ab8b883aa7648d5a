"""Keep the list of the shared stores that this person has agreed to read in one project.

The list is in the private folder of the project's store, so no clone and no remote can add to it.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hardwon.errors import FormatError, warn
from hardwon.files import locked, write_file
from hardwon.store.locate import POINTER, Env, find_project

# A purge rewrites the `.json` files beside it, and where the stores are must stay true.
_LIST = "shared-stores"


class SharedStore(NamedTuple):
    """A store that a project's runs read beside its own."""

    name: str
    url: str
    path: Path | None = None
    """This person's clone, or None if they have yet to confirm the URL."""
    listed: bool = False
    """Whether it is in the project's pointer file. It is then read only while that names it."""

    @property
    def is_cloned(self) -> bool:
        return bool(self.path and self.path.is_dir())


def joined(private: Path) -> list[SharedStore]:
    try:
        rows = json.loads((private / _LIST).read_bytes())
        return [SharedStore(name, url, Path(path), listed) for name, url, path, listed in rows]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError):
        warn("The list of shared stores is damaged. Add them again with 'hardwon stores add'.")
        return []


def update(private: Path, change: Callable[[list[SharedStore]], list[SharedStore]]) -> None:
    with locked(private / f"{_LIST}.lock"):
        write_file(private / _LIST, json.dumps(change(joined(private)), default=str).encode())


def every(private: Path, project: str, env: Env) -> list[SharedStore]:
    """List the stores that the pointer of a `project` folder names, then this person's others."""
    from hardwon.store.pointer import shared_in  # Most runs read no shared store.

    own = joined(private)
    named = shared_in(find_project(Path(project), env)[0] / POINTER) if project else None
    if named is None:
        return own
    paths = {each.url: each.path for each in own}
    listed = [SharedStore(name, url, paths.get(url), True) for name, url in named.items()]
    others = [each for each in own if not each.listed and each.url not in named.values()]
    return [*listed, *others]


def in_use(private: Path, project: str, env: Env) -> list[SharedStore]:
    """List the stores that runs read. A pointer that cannot be read changes nothing."""
    if not (private / _LIST).exists():
        return []
    try:
        return [each for each in every(private, project, env) if each.path]
    except (FormatError, OSError) as error:
        warn(f"Reading the shared stores as they were last confirmed. {error}")
        return joined(private)
