"""Create a store: empty, from a remote, or as a worker's shallow clone."""

import os
import shutil
import tempfile
from pathlib import Path

import pygit2

from hardwon.errors import Invalid, RemoteError, Unreachable, warn
from hardwon.files import StrPath, make_folder, refuse_links, sync, write_file
from hardwon.git.command import without_login
from hardwon.git.refs import MAIN
from hardwon.notes.layout import CONFIG, INDEX
from hardwon.store.cache import require_sqlite
from hardwon.store.config import TEMPLATE
from hardwon.store.outdated import needs_history
from hardwon.store.remote import ORIGIN_MAIN, Leases, checked_url, require_store, require_store_at
from hardwon.store.repository import Repository
from hardwon.store.requests import state_file
from hardwon.store.writer import Move

# Every store starts with the very same commit, so any two of them can be merged.
_FIRST_COMMIT_TIME = 1_767_225_600


def create_store(
    root: Path, remote: StrPath | None = None, proposals: StrPath | None = None, kind: str = ""
) -> Repository:
    """Make the store if it is not there, and set its remotes. Safe to repeat, and to race."""
    require_sqlite()
    for name, given in (("origin", remote), ("proposals", proposals)):
        if given and not has_remote(root, name, url := checked_url(os.fspath(given))):
            require_store_at(root, url)  # One that does not answer is checked before a push.
    repo = _open_or_make(root, kind)
    _set_remotes(repo, remote, proposals)
    if repo.refs.read(MAIN) is None:
        _start_main(repo, shallow=False)
    return repo


def create_worker(root: Path, remote: StrPath, proposals: StrPath | None = None) -> Repository:
    """Make a shallow clone with no working tree. It fails if its first fetch does."""
    repo = _open_or_make(root, "worker")
    if not repo.is_worker:
        raise Invalid(f"{root} is a full store. Give the worker a folder of its own.")
    _set_remotes(repo, remote, proposals)
    if repo.refs.read(MAIN) is None:
        _start_main(repo, shallow=True)
    return repo


def has_remote(root: Path, name: str, url: str) -> bool:
    path = root / ".git" / "config"
    return path.is_file() and url in pygit2.Config(str(path)).get_multivar(f"remote.{name}.url")


def _open_or_make(root: Path, kind: str) -> Repository:
    refuse_links(root, ".git")
    make_folder(root, 0o700)
    names = [name for name in os.listdir(root) if not name.startswith((".new-", ".DS_Store"))]
    if names and not (root / ".git").exists():
        raise Invalid(
            f"{root} already has files. Make the store in a new folder, "
            "and bring notes in with 'hardwon import'."
        )
    if not names:
        _make_git(root, kind)
    return Repository(root)


def _make_git(root: Path, kind: str) -> None:
    staging = Path(tempfile.mkdtemp(prefix=".new-", dir=root))
    try:
        made = pygit2.init_repository(staging, initial_head="main")
        made.config["core.autocrlf"] = False
        folder = staging / ".git"
        shutil.rmtree(folder / "hooks", ignore_errors=True)
        (folder / "hardwon").mkdir()
        if kind:
            (folder / "hardwon" / kind).touch()
        sync(*folder.rglob("*"), folder)
        try:
            folder.rename(root / ".git")
        except OSError:
            if not (root / ".git").is_dir():
                raise
        sync(root)
        sync(root.parent)
    finally:
        shutil.rmtree(staging)


def _set_remotes(repo: Repository, remote: StrPath | None, proposals: StrPath | None) -> None:
    wanted = {name: url for name, url in (("origin", remote), ("proposals", proposals)) if url}
    if not wanted:
        return
    with repo.writing():
        config = pygit2.Config(str(repo.root / ".git" / "config"))
        for name, given in wanted.items():
            url = checked_url(os.fspath(given))
            key = f"remote.{name}.url"
            if key not in config or config[key] != url:
                new = without_login(url)
                if key in config and (old := without_login(config[key] or "")) != new:
                    warn(f"The remote '{name}' was {old}, and is now {new}.")
                if name == "origin":
                    _forget_origin(repo)
                config[key] = url
                config[f"remote.{name}.fetch"] = f"+{MAIN}:refs/remotes/{name}/main"
                sync(repo.root / ".git" / "config", repo.root / ".git")


def _forget_origin(repo: Repository) -> None:
    repo.agreed.unlink(missing_ok=True)
    state_file(repo).unlink(missing_ok=True)
    Leases(repo.private).drop(ORIGIN_MAIN)
    if known := repo.refs.read(ORIGIN_MAIN):
        repo.refs.move(ORIGIN_MAIN, known, None)
    if repo.refs.read(MAIN) and repo.objects.commit(repo.head()).time != _FIRST_COMMIT_TIME:
        write_file(repo.unconfirmed, b"")


def _lacks_needed_history(repo: Repository) -> bool:
    """Return whether a worker's first fetch is too little to tell which summaries are outdated."""
    repo.reload()
    sha = repo.refs.read(ORIGIN_MAIN)
    is_shallow = (repo.root / ".git" / "shallow").exists()
    return bool(sha and is_shallow and needs_history(repo.objects.files(sha)))


def _start_main(repo: Repository, *, shallow: bool) -> None:
    if remote := repo.remote:
        try:
            remote.fetch_main(shallow=shallow)
            if shallow and _lacks_needed_history(repo):
                remote.fetch_history()
        except Unreachable as error:
            if shallow:
                raise
            warn(f"Starting an empty store, to be merged with the remote's later. {error}")
        repo.reload()
    with repo.writing() as writer:
        if repo.refs.read(MAIN):
            return
        sha = repo.refs.read(ORIGIN_MAIN)
        if sha is None and shallow:
            raise RemoteError("The remote has no main yet. Run 'hardwon init --remote' with it.")
        if sha and shallow:
            require_store(repo.objects.files(sha).names(), "The remote", may_be_blank=True)
        if sha and not shallow and ".hardwon" not in repo.objects.files(sha).names():
            sha = None  # It is not ours, so it is checked and merged as any other history would be.
        if sha:
            repo.mark_agreed(sha)
        for record in repo.purges.unapplied(sha):
            repo.purges.mark_applied(record)  # A new clone has nothing to remove.
            repo.purges.mark_checked(str(sha))
        files = {INDEX: b"", CONFIG: TEMPLATE}
        sha = sha or repo.objects.write([], files, "Start the store\n", time=_FIRST_COMMIT_TIME)
        writer.land(Move(MAIN, None, sha))
