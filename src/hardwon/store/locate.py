"""Find the store that a folder's project uses when none is named.

Every hook loads this module, so libraries that a hook can do without are imported on use.
"""

import json
import os
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from hardwon.errors import FormatError
from hardwon.files import StrPath, locked, write_file

Env = Mapping[str, str]

# In the project's own git folder: worktrees share it, a move keeps it, and no clone carries it.
_MARKER = "hardwon-project.json"
_SETTLED_NS = 2_000_000_000
EVERYWHERE = "*"
POINTER = ".hardwon.toml"
# Outside git, a folder with one of these is a project's top.
_TOP_MARKS = (
    *(".hg", ".jj", ".svn", "pyproject.toml", "setup.py", "package.json", "Cargo.toml", "go.mod"),
    *("pom.xml", "settings.gradle", "settings.gradle.kts", "Gemfile", "composer.json", "mix.exs"),
)


def data_folder() -> Path:
    import platformdirs

    return platformdirs.user_data_path("hardwon")


def installs_file(data: Path) -> Path:
    """Return the file whose `stores` maps each installed scope to its chosen store, or to None."""
    return data / "installs.json"


def default_store(cwd: Path | None = None, data: Path | None = None, env: Env = os.environ) -> Path:
    """Return the store for a folder. A hook passes `data`, which is slow to look up.

    It is `HARDWON_STORE`, else the store that `cwd` is in, else the one that `install` was given
    for the project, else the project's own.
    """
    if named := env.get("HARDWON_STORE"):
        return expand_home(named, env).absolute()
    root, git = find_project(cwd, env)
    if git and (git / "hardwon").is_dir() and (root / ".hardwon" / "config.toml").is_file():
        return root
    data = data or data_folder()
    stores, installed = data / "stores", _installed_stores(data)
    scopes = [scope for scope in _scopes(root, git) if scope in installed]
    if named := next(filter(None, map(installed.get, scopes)), None):
        return Path(named)
    if git:
        return stores / _claimed_name(git, root, stores)
    return stores / _name_by_path(_top_outside_git(root, scopes, stores, Path(home_of(env))))


def stores_above(cwd: Path, data: Path, env: Env = os.environ) -> Iterator[tuple[Path, Path]]:
    """Outside git, yield each folder above `cwd` that has a store, and that store."""
    root, git = find_project(cwd, env)
    for folder in () if git else root.parents:
        own = _git_of(folder)
        name = (own and _read_marker(Path(own))[0]) or _name_by_path(folder)
        if (store := data / "stores" / name).is_dir():
            yield folder, store


def _top_outside_git(start: Path, scopes: list[str], stores: Path, home: Path) -> Path:
    # A folder that has a store already keeps it, whatever is installed above it later.
    if (stores / _name_by_path(start)).exists():
        return start
    # An install made below a dotfiles repository was once recorded for the whole home folder.
    if scopes and scopes[0] != EVERYWHERE and not _git_of(scopes[0]):
        return Path(scopes[0])
    below_home = takewhile(lambda each: not home.is_relative_to(each), (start, *start.parents))
    return next(filter(_is_marked, below_home), start)


def _is_marked(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in _TOP_MARKS)


def expand_home(path: str, env: Env) -> Path:
    """Replace a leading `~` with the home folder that `env` names."""
    if "HOME" in env and path.partition("/")[0] == "~":
        return Path(env["HOME"] or "/", path[1:].lstrip("/"))
    return Path(os.path.expanduser(path))


def home_of(env: Env) -> str:
    """Return the resolved home folder that `env` names."""
    return os.path.realpath(env.get("HOME") or expand_home("~", env))


def personal_store() -> Path:
    return data_folder() / "personal"


def journals_folder() -> Path:
    """Return the folder for the journals of workflows that run outside any run."""
    return data_folder() / "journals"


def worker_store(remote: str) -> Path:
    return data_folder() / "workers" / _digest(remote)


def shared_store(remote: str) -> Path:
    """Return the folder of this person's clone of a shared store, which their projects all use."""
    return data_folder() / "shared" / _digest(remote)


def find_project(cwd: Path | None = None, env: Env = os.environ) -> tuple[Path, Path | None]:
    """Return the project's top folder and, if it has one, the git folder its worktrees share."""
    top, git = project_at(os.path.realpath(cwd or os.curdir), env)
    return Path(top), Path(git) if git else None


def project_at(start: str, env: Env) -> tuple[str, str | None]:
    """Do as `find_project` for a resolved path, on strings: every search and start asks."""
    for folder in upwards(start):
        if git := _git_of(folder):
            return (start, None) if _is_under_dotfiles(start, folder, env) else (folder, git)
    return start, None


def upwards(folder: str) -> Iterator[str]:
    """Yield a resolved path, and then each folder above it."""
    yield folder
    while folder != os.sep:
        yield (folder := folder.rpartition(os.sep)[0] or os.sep)


def git_top(start: Path) -> Path | None:
    """Return the top of the repository that git finds, even if that is no project."""
    return next(filter(_git_of, (start, *start.parents)), None)


def own_git(top: StrPath) -> str:
    """Return the git folder that has a checkout's HEAD and index. A worktree has its own."""
    if _is_file(git := f"{top}/.git"):
        return os.path.join(top, _link_in(git).removeprefix("gitdir:").strip())
    return git


def is_settled(changed_ns: int) -> bool:
    """Whether a file's time stamp is old enough that its next change must get another."""
    return time.time_ns() - changed_ns > _SETTLED_NS


def _git_of(folder: StrPath) -> str | None:
    if not os.access(f"{folder}/.git", os.F_OK):
        return None
    git = own_git(folder)
    if _is_file(f"{git}/commondir"):
        git = os.path.join(git, _link_in(f"{git}/commondir").strip())
    return os.path.realpath(git) if _is_file(f"{git}/HEAD") else None


def _is_file(path: str) -> bool:
    """Unlike `os.path.isfile`, raise if it is not permitted to look."""
    try:
        return stat.S_ISREG(os.stat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False


def _link_in(file: str) -> str:
    with open(file, "rb", buffering=0) as opened:
        return os.fsdecode(opened.read())


def _is_under_dotfiles(start: str, folder: str, env: Env) -> bool:
    """Whether `folder` is only a repository of the home folder, and not the project of `start`."""
    if start == folder:
        return False
    if not (folder in upwards(home := home_of(env)) and home != start and home in upwards(start)):
        return False
    if not _is_marked(top := Path(folder)):
        return True
    from hardwon.git.command import git

    # In a container, the home folder may be the project itself.
    inner = os.path.relpath(start, top)
    return not git(top, "ls-files", "--", f":(literal){inner}", env=env).output


def project_of(cwd: Path, env: Env = os.environ) -> Path:
    """Return the folder that stands for a project, whichever worktree or sub-folder `cwd` is in."""
    return Path(scopes_of(cwd, env)[0])


def scopes_of(cwd: Path, env: Env = os.environ) -> list[str]:
    """List the install scopes that would cover a folder, nearest first."""
    return _scopes(*find_project(cwd, env))


def _scopes(top: Path, git: Path | None) -> list[str]:
    # Outside git nothing marks a project's top, so an install covers the folders below it.
    folders = [git.parent if git.name == ".git" else top] if git else [top, *top.parents]
    return [*map(str, folders), EVERYWHERE]


def _installed_stores(data: Path) -> dict[str, str | None]:
    try:
        return dict(json.loads(installs_file(data).read_bytes()).get("stores", {}))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, AttributeError, TypeError):
        raise FormatError(
            f"{installs_file(data)} is damaged. Delete it, and run 'hardwon install' again."
        ) from None


def _claimed_name(git: Path, root: Path, stores: Path) -> str:
    name, where = _read_marker(git)
    if name and where == str(git):
        return name
    stores.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(stores / ".lock"):
        name, where = _read_marker(git)
        # If the marker is still at its old place too, this project is a copy and not a move.
        # One folder may have two spellings, as in two locales.
        if name is None or (_read_marker(Path(where))[0] == name and not git.samefile(where)):
            name = f"{_label(root)}-{os.urandom(6).hex()}"
        try:
            write_file(git / _MARKER, json.dumps({"store": name, "at": str(git)}).encode())
        except OSError:
            return _name_by_path(git.parent)  # The project is read-only.
        # What it learned before `git init` stays with it.
        with suppress(OSError):
            (stores / _name_by_path(root)).rename(stores / name)
    return name


def _read_marker(git: Path) -> tuple[str | None, str]:
    try:
        marker = json.loads((git / _MARKER).read_bytes())
        return Path(marker["store"]).name.lstrip(".") or None, str(marker["at"])
    except (OSError, ValueError, KeyError, TypeError):
        return None, ""


def _name_by_path(root: Path) -> str:
    return f"{_label(root)}-{_digest(str(root))}"


def _digest(text: str) -> str:
    import hashlib

    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


def _label(root: Path) -> str:
    return (
        "".join(c if c.isalnum() and c.isascii() else "-" for c in root.name[:40]).strip("-")
        or "project"
    )


def pointer_path(cwd: Path | None = None) -> Path:
    """Return the file that a project commits to tell colleagues where its notes are shared."""
    return find_project(cwd)[0] / POINTER
