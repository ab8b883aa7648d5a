"""Replay a clone's waiting changes on the remote's files: for its own `main`, or for a request."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import NamedTuple

from hardwon.git.objects import Commit, Files, Objects
from hardwon.notes.index import index_line, merge_index, parse_index, remove_links
from hardwon.notes.layout import INDEX, SKILLS_DIR, is_note_path
from hardwon.notes.merging import surviving
from hardwon.store.erasure.records import translate
from hardwon.store.remote import require_store
from hardwon.store.repository import Repository
from hardwon.store.request_records import note_in, record_path
from hardwon.store.requests import Commits, Kind, Push, State, read_state
from hardwon.store.trailers import parse_message

TAKE_IN = "sync: take in what became of the requests"


class Changed(NamedTuple):
    path: str
    old: bytes | None
    new: bytes | None


class Replayed(NamedTuple):
    files: dict[str, bytes | None]
    """What differs from the base."""
    clashes: list[tuple[Changed, bytes | None]]
    """Each change to a note that the base has changed too, with the base's version."""
    overwrites: bool
    """Whether it replaces the base's own change to a file that cannot be merged."""


def current_state(repo: Repository, ours: str, theirs: str) -> State:
    """Read the state, with the ids that purges have left, and add the commits that are new."""
    state, objects, view = read_state(repo), repo.objects, repo.view()
    now = partial(translate, repo.purges.applied())

    def still_here(commits: Commits) -> Commits:
        return {now(sha): kind for sha, kind in commits.items() if view.has_commit(now(sha))}

    state.unsent = still_here(state.unsent)
    for request in state.requests:
        # Whoever made that purge was told to have this request closed.
        request.purged |= any(now(sha) != sha for sha in request.commits)
        for push in request.pushes:
            push.commits = still_here(push.commits)
    seen = [now(state.seen)] if state.seen and objects.resolve(now(state.seen)) else []
    for commit in map(objects.commit, objects.walk([ours], [theirs, *seen])):
        if len(commit.parents) < 2 and not commit.message.startswith(TAKE_IN):
            state.unsent[commit.sha] = _kind(objects, commit)
    state.seen = ours
    return state


def _kind(objects: Objects, commit: Commit) -> Kind:
    paths = [delta.path for delta in objects.diff(_parent(commit), commit.sha)]
    if not paths:
        return "counts"
    is_run = any(record.act == "curated" for record in parse_message(commit.message))
    only_trials = all(p.startswith(SKILLS_DIR) and p.endswith("/trial.json") for p in paths)
    return "receipt" if is_run and only_trials else "change"


def _parent(commit: Commit) -> str | None:
    return next(iter(commit.parents), None)


def has_push(objects: Objects, sha: str, push: Push) -> bool:
    return record_path(push.id) in objects.files(sha)


def changed_by(objects: Objects, sha: str, kind: Kind = "change") -> Iterator[Changed]:
    """Yield what a commit changed, but for its notes' index lines.

    Any two requests would conflict over those, and a note that has no line is given one when read.
    A new note's line stays if it has wording of its own.
    """
    if kind in ("counts", "closed"):
        return
    parent = _parent(objects.commit(sha))
    before, after = objects.files(parent), objects.files(sha)
    paths = [delta.path for delta in objects.diff(parent, sha)]
    for path in paths:
        old, new = before.get(path), after.get(path)
        if path == INDEX:
            worded = _worded(new or b"", after, [each for each in paths if each not in before])
            linked = [each for each in paths if each not in worded]
            old, new = (data and remove_links(data, linked) for data in (old, new))
        if old != new:
            yield Changed(path, old, new)


def _worded(index: bytes, files: Files, added: Collection[str]) -> set[str]:
    """Return the paths of those new notes whose line is not the one that they would be given."""
    notes = (note_in(files, path) for path in added if is_note_path(path))
    made = {note.path: index_line(note) for note in notes if note}
    lines = parse_index(index) if made else ()
    return {path for line in lines for path in line.links if made.get(path, line.text) != line.text}


def replay(objects: Objects, base: str, commits: Commits) -> Replayed:
    files, theirs = dict[str, bytes | None](), objects.files(base)
    clashes, overwrites = [], False
    for sha, kind in commits.items():
        for change in changed_by(objects, sha, kind):
            path, old, new = change
            now = files[path] if path in files else theirs.get(path)
            if now in (old, new):
                files[path] = new
            elif path == INDEX:
                files[path] = merge_index(old or b"", now or b"", new or b"")
            elif is_note_path(path):
                files[path] = surviving(path, old, new, now)
                clashes.append((change, now))
            elif kind == "change" and objects.commit(sha).parents:
                files[path], overwrites = new, True
    changed = {path: data for path, data in files.items() if data != theirs.get(path)}
    return Replayed(changed, clashes, overwrites)


def wanted_files(repo: Repository, ours: str, theirs: str) -> dict[str, bytes | None]:
    """Return the changes that make `ours` the remote's files, with all that waits on top."""
    objects, state = repo.objects, current_state(repo, ours, theirs)
    waiting: Commits = {}
    for request in (request for request in state.requests if not request.ended):
        for push in (push for push in request.pushes if not has_push(objects, theirs, push)):
            waiting |= push.commits
    waiting |= {sha: kind for sha, kind in state.unsent.items() if kind in ("change", "receipt")}
    # A person who may push can have done so with git.
    waiting = {s: k for s, k in waiting.items() if k == "counts" or not repo.contains(theirs, s)}
    our_files, their_files = objects.files(ours), objects.files(theirs)
    files = {delta.path: their_files.get(delta.path) for delta in objects.diff(ours, theirs)}
    files |= replay(objects, theirs, waiting).files
    return {path: data for path, data in files.items() if data != our_files.get(path)}


def take_in(repo: Repository, ours: str, theirs: str) -> str:
    """Make the commit that merges a protected `main`. The caller holds the store's lock."""
    if repo.objects.merge_base(ours, theirs) is None:
        require_store(repo.objects.files(theirs).names(), "The remote", may_be_blank=True)
    return repo.objects.write([ours, theirs], wanted_files(repo, ours, theirs), f"{TAKE_IN}\n")
