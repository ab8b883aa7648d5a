"""Join the notes that a project's pointer file names. `init` and `install` share these steps."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hardwon.api import Store
from hardwon.cli.common import confirm, open_store, print_first, say
from hardwon.errors import Missing, Refused
from hardwon.guard.display import one_line
from hardwon.progress import doing
from hardwon.store.locate import POINTER, default_store, pointer_path
from hardwon.store.pointer import read_pointer, read_shared

if TYPE_CHECKING:
    from hardwon.curation.outgoing import Preview

JOINING = "Your agents will read those notes, and push theirs there."


class Unconfirmed(NamedTuple):
    """The URLs in a pointer that are new to this person: its remote, and shared stores by name."""

    remote: str | None
    shared: dict[str, str]

    @property
    def is_open(self) -> bool:
        return bool(self.remote or self.shared)

    def show(self) -> None:
        if self.remote:
            say(f"This project's {POINTER} shares its agents' notes through:", err=True)
            say(f"  {one_line(self.remote)}", err=True)
        if self.shared:
            say(f"This project's {POINTER} names these shared stores:", err=True)
        for name, url in self.shared.items():
            say(f"  {name}  {one_line(url)}", err=True)


def new_in_pointer(*, keeps_remote: bool = False) -> Unconfirmed:
    """Return what is left to confirm. With `keeps_remote`, a store that has a remote keeps it."""
    from hardwon.store.create import has_remote  # It loads pygit2, which `--help` must not.

    if not pointer_path().is_file():
        return Unconfirmed(None, {})
    remote = read_pointer()
    try:
        store = open_store()
    except Missing:
        return Unconfirmed(remote, read_shared())
    if remote and (
        has_remote(default_store(), "origin", remote) or (keeps_remote and store.repo.remote)
    ):
        remote = None
    return Unconfirmed(remote, store.unconfirmed_shared())


def make_store(
    path: str | Path, remote: str | None, proposals: str | None = None, *, joins: bool, yes: bool
) -> Store:
    """Make or open a store, and sync it with a remote. If it `joins`, add the pointer's stores."""
    with doing("Making the store"):
        store = Store.init(path, remote=remote, proposals=proposals)
        if joins:
            store.working_in(None).join_shared()
    if remote and (yes or sys.stdin.isatty() or not store.preview().needs_consent):
        sync_with_consent(store, None, yes)
    elif remote:
        show_preview(store.preview())
        say("Nothing is pushed until you run 'hardwon sync'.", err=True)
    return store


def sync_with_consent(store: Store, judge: str | None, yes: bool) -> str:
    preview = store.preview()
    if preview.needs_consent:
        show_preview(preview)
        if preview.refusals:
            raise Refused(preview.refusals)
        confirm("Push all this to the remote?", yes)
    with doing("Syncing"):
        return store.sync(judge)


def show_preview(preview: "Preview", *, err: bool = True) -> None:
    title = f"Commits to push: {preview.commits}. Files in them: {len(preview.files)}."
    print_first(title, preview.files, "; 'hardwon sync --preview --json' lists all.", err=err)
    if preview.personal:
        say("History would carry these notes about a person:", err=err, fg="yellow")
        say("\n".join(f"  {path}" for path in preview.personal), err=err, fg="yellow")
        say("To keep one private, add it with --personal and 'hardwon purge' it here.", err=err)
    if not err:
        for refusal in preview.refusals:
            say(refusal.message, fg="red")
