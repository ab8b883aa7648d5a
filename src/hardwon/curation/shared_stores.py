"""Add, remove and refresh the shared stores of a project."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hardwon.curation import requests
from hardwon.curation.publish import Publisher, finish_sharing
from hardwon.errors import HardwonError, Invalid, Missing, Unreachable
from hardwon.runs.context import Context
from hardwon.store import pointer, shared
from hardwon.store.create import create_store
from hardwon.store.locate import find_project, shared_store
from hardwon.store.places import remember_places
from hardwon.store.refreshing import mark
from hardwon.store.remote import ORIGIN_MAIN, SECONDS, checked_url, require_store_at
from hardwon.store.repository import resilient
from hardwon.store.shared import SharedStore

# Git hands any other scheme to a program named after it.
_URL = r"(?i)(https?|ssh|git)://[\w\[]|file:///|(\w[\w.-]*@)?(\w[\w.-]*|\[[\w:]+\]):(?!//|:|-)|/"


def add(context: Context, name: str, url: str, *, listed: bool) -> SharedStore:
    """Clone a shared store and have the project's runs read it. `listed` also tells colleagues."""
    name, folder = pointer.checked_name(name), Path(context.project)
    if context.repo.is_personal:
        raise Invalid("Shared stores belong to a project. Leave out --personal.")
    named = pointer.read_shared(folder) if listed else {}
    is_named = named.get(name) == url
    url = url if is_named else checked_url(url)
    others = [each for each in _every(context) if (each.name, each.url) != (name, url)]
    if taken := next((each for each in others if name == each.name or url == each.url), None):
        what = "that name" if taken.name == name else "that URL"
        raise Invalid(f"The shared store {taken.name} has {what}. Remove it first.")
    if len(others) >= pointer.MAX_STORES:
        raise Invalid(f"A project may have {pointer.MAX_STORES} shared stores at most.")
    added = _clone(context, SharedStore(name, url, None, listed), must_answer=not is_named)
    if listed and not is_named:
        pointer.write_shared(named | {name: url}, folder)
    return added


def join(context: Context) -> list[SharedStore]:
    """Add the stores that the pointer names and that wait for this person's yes."""
    waiting = [each for each in _every(context) if not each.is_cloned]
    for each in waiting:
        _require_safe(context, each)
    return [_clone(context, each, must_answer=False) for each in waiting]


def remove(context: Context, name: str) -> SharedStore:
    """Stop reading a shared store. Its clone stays, since other projects may use it."""
    found = [each for each in _every(context) if each.name == name.lower()]
    if not found:
        raise Missing("No shared store has that name. Run 'hardwon stores list' to see the names.")
    gone = found[-1]
    named = pointer.read_shared(Path(context.project)) if gone.listed and context.in_project else {}
    if named.pop(gone.name, None):
        pointer.write_shared(named, Path(context.project))
    shared.put(context.repo.private, gone._replace(path=None))
    return gone


def refresh(
    stores: Mapping[str, Context], seconds: float | None, *, ask_host: bool = False
) -> dict[str, HardwonError]:
    """Bring the clones in step with their remotes, all at once. Return why any is not."""

    def attempt(context: Context) -> HardwonError | None:
        try:
            return _refresh(context, seconds or SECONDS, ask_host)
        except HardwonError as error:
            return error

    with ThreadPoolExecutor(max(len(stores), 1)) as pool:
        faults = dict(zip(stores, pool.map(attempt, stores.values()), strict=True))
    return {name: error for name, error in faults.items() if error}


@resilient
def _refresh(context: Context, seconds: float, ask_host: bool) -> HardwonError | None:
    repo, publisher = context.repo, Publisher(context, context.guard())
    if publisher.remote is None:
        return None
    mark(repo.root, "refresh-began")
    try:
        publisher.remote.fetch_main(seconds)
        if ask_host:
            requests.ask_host(publisher)
        if repo.refs.read(ORIGIN_MAIN) != repo.head():
            publisher.catch_up()
            if any(repo.view().mask):  # One who only reads pushes nothing to a blank remote.
                publisher.push()
                finish_sharing(publisher)
        repo.warm()
    finally:
        mark(repo.root, "refresh-ended")
    if context.by_meaning:
        context.searcher.prepare(repo.view().db)
    return publisher.unpushed


def _every(context: Context) -> list[SharedStore]:
    return shared.every(context.repo.private, context.pointing_project, context.environ)


def _require_safe(context: Context, store: SharedStore) -> None:
    """Refuse a URL that could run a command, or that would carry a password to colleagues."""
    if not re.match(_URL, store.url) or checked_url(store.url) != store.url:
        raise Invalid(
            f"The URL of {store.name} must be an https, ssh, git or file URL, or an absolute path."
        )
    pointer.require_no_login(store.url)
    if store.listed:
        pointer.require_outside(store.url, find_project(Path(context.project))[0])


def _clone(context: Context, store: SharedStore, *, must_answer: bool) -> SharedStore:
    _require_safe(context, store)
    root = shared_store(store.url)
    if must_answer and not root.exists() and not require_store_at(root, store.url):
        raise Unreachable("That URL did not answer. Check it with 'git ls-remote', and try again.")
    is_new = not root.exists()
    repo = create_store(root, store.url)
    if is_new:
        repo.warm()
        for moment in ("refresh-began", "refresh-ended"):
            mark(root, moment)
    else:
        refresh({store.name: context.beside(root)}, None)
    remember_places(repo.private / "projects", [context.repo.root])
    added = store._replace(path=root)
    shared.put(context.repo.private, added)
    if added.listed:
        shared.confirm(added)
    return added
