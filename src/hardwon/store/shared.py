"""Keep the list of the shared stores that this person has agreed to read in one project.

The list is in the private folder of the project's store, so no clone and no remote can add to it.
A URL that they have confirmed in one project's pointer file joins it in any other that names it.
"""

import json
from pathlib import Path
from typing import NamedTuple

from hardwon.errors import FormatError, warn
from hardwon.files import locked, write_file
from hardwon.store.locate import POINTER, Env, find_project, shared_store

# A purge rewrites the `.json` files beside it, and where the stores are must stay true.
_LIST = "shared-stores"
UNANNOUNCED = "shared-stores-new"
"""This file is there until the person is told that a project reads a store without a new yes."""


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
    return [each for each in _read(private) if each.path]


def _read(private: Path) -> list[SharedStore]:
    """Read the list. A store with no path was removed, and needs a new yes in this project."""
    try:
        rows = json.loads((private / _LIST).read_bytes())
        return [SharedStore(name, url, at and Path(at), listed) for name, url, at, listed in rows]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError):
        warn("The list of shared stores is damaged. Add them again with 'hardwon stores add'.")
        return []


def put(private: Path, store: SharedStore) -> None:
    with locked(private / f"{_LIST}.lock"):
        stores = [*(each for each in _read(private) if each.url != store.url), store]
        write_file(private / _LIST, json.dumps(stores, default=str).encode())


def confirm(store: SharedStore) -> None:
    """Record this person's yes to a URL in a pointer file, for all their projects."""
    put(shared_store(store.url).parent, store)


def _join_if_confirmed(private: Path, name: str, url: str) -> Path | None:
    for each in joined(shared_store(url).parent):
        if each.url == url and each.is_cloned:
            put(private, each._replace(name=name))
            (private / UNANNOUNCED).touch()
            return each.path
    return None


def every(private: Path, project: str, env: Env) -> list[SharedStore]:
    """List the stores that the pointer of a `project` folder names, then this person's others."""
    if not (project and (file := find_project(Path(project), env)[0] / POINTER).exists()):
        return joined(private)
    from hardwon.store.pointer import shared_in  # Most projects have no pointer.

    named, known = shared_in(file) or {}, _read(private)
    paths = {each.url: each.path for each in known}
    paths |= {u: _join_if_confirmed(private, n, u) for n, u in named.items() if u not in paths}
    listed = [SharedStore(name, url, paths[url], True) for name, url in named.items()]
    others = [e for e in known if e.path and not e.listed and e.url not in named.values()]
    return [*listed, *others]


def in_use(private: Path, project: str, env: Env) -> list[SharedStore]:
    """List the stores that runs read. A pointer that cannot be read changes nothing."""
    try:
        return [each for each in every(private, project, env) if each.path]
    except (FormatError, OSError) as error:
        if own := joined(private):
            warn(f"Reading the shared stores as they were last confirmed. {error}")
        return own
