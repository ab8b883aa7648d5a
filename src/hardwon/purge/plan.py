"""Work out what a purge would remove. The other stores are fetched, and nothing is erased."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from hardwon.curation.publish import Publisher, fetch_proposals
from hardwon.curation.tidy.undo import merged_into
from hardwon.errors import Blocked, Invalid, Missing, TooLarge, Unreachable, warn
from hardwon.files import encode
from hardwon.guard.disguises import fold
from hardwon.guard.secrets import MIN_SECRET, is_matchable, spellings
from hardwon.notes.layout import WORKFLOWS_DIR
from hardwon.notes.note import Note
from hardwon.purge.requests import requests_holding
from hardwon.runs.context import Context
from hardwon.runs.layers import PERSONAL, Role, role_named
from hardwon.store.erasure.cleanup import edits, find_folders
from hardwon.store.erasure.rewrite import Step, erase_words, read_steps, versions
from hardwon.store.erasure.survey import is_syntax, read_notes, survey, survey_quotes
from hardwon.store.erasure.terms import TEXT, Eraser, Terms
from hardwon.store.locate import personal_store
from hardwon.store.places import layer_stores, places
from hardwon.store.purges import require_rewritable
from hardwon.store.repository import Repository
from hardwon.store.view import text_digest

# Room for a private key of any common size.
MAX_VALUE = 64 * 1024


class Survey(NamedTuple):
    refs: dict[str, str]
    steps: list[Step]
    notes: list[Note]
    eraser: Eraser
    quoting: list[str]


class Skipped(NamedTuple):
    """A shared store whose clone does not have the text, and what its remote showed."""

    store: str
    requests: list[str]
    unreached: str | None = None


class Target:
    """What is to be purged. It lives only in memory, and no way of printing it shows the text."""

    __slots__ = ("_last", "_salt", "_value", "folders", "id", "layers", "root", "skipped", "store")

    def __init__(self, root: Path, value: str | None, folders: Sequence[Path]) -> None:
        self.root = root
        self.store = "project"
        """The name of its store among the project's."""
        self.folders = folders
        self.layers: list[PurgePlan] = []
        """The same purge in each further store that its runs use."""
        self.skipped: list[Skipped] = []
        self._value = value
        self.id: str | None = None
        self._salt = os.urandom(16)
        self._last: Survey | None = None

    def __repr__(self) -> str:
        return "<hidden>"

    def erased(self, text: str) -> str:
        """Return a text without what the last survey found has to go."""
        return self._last.eraser.text(text) if self._last and self._value else text

    def survey(self, repo: Repository, name: str | None = None) -> Survey:
        """Survey the store as it is now, reading only the commits that are new since last time."""
        objects, refs, last = repo.objects, repo.objects.refs(), self._last
        if last and last.refs == refs:
            return last
        steps = read_steps(objects, objects.walk(refs.values()), last.steps if last else ())
        eraser = Eraser(Terms(self._salt))
        notes = read_notes(eraser, objects, steps)
        self.id = self.id if name is None else _find(repo, name, notes)
        if self.id:
            eraser.own.delete(self.id)
        for needle in spellings(self._value) if self._value else ():
            eraser.own.add(TEXT, needle)
        survey(eraser, objects, steps, notes)
        quoting = survey_quotes(eraser, objects, repo.head(), steps, notes)
        self._last = Survey(refs, steps, notes, eraser, quoting)
        return self._last


@dataclass(frozen=True)
class PurgePlan:
    """What a purge would remove. A value may be in a file's name, so the new names are given."""

    removed: list[str]
    """The slugs of the notes that are deleted, held and rejected ones included."""
    redacted: list[str]
    """The files, on any branch and at any time, that stay without the text."""
    messages: int
    """How many commits lose something from their message or their author."""
    workflows: list[str]
    """Those with a revision that holds the text. That revision will no longer load."""
    folders: list[str]
    """The runs' folders and the `.learning/` copies that hold the text."""
    remote: bool
    target: Target = field(repr=False, compare=False)
    quoting: list[str] = field(default_factory=list)
    """Other notes and files that have, or once had, a part of the note. They stay as they are."""
    stores: list[str] = field(default_factory=list)
    """The names of the stores that have the text: project, personal or a shared one."""

    @property
    def found(self) -> bool:
        """Whether the text was found. If not, it can still be in unreachable objects or a cache."""
        return bool(self.removed or self.redacted or self.messages or self.folders or self.stores)

    def summary(self) -> dict[str, Any]:
        """Return the fields that may be shown, as JSON values."""
        return {name: value for name, value in vars(self).items() if name != "target"}


def plan_purge(
    publisher: Publisher,
    note: str | None,
    value: str | None,
    folders: Sequence[Path],
    stores: Mapping[Path, Role],
) -> PurgePlan:
    """Plan a purge in the publisher's store, and in those other `stores` that need it."""
    if (note is None) == (value is None):
        raise Invalid("A purge takes a note or a value. Give one of the two.")
    repo, roles = publisher.repo, {root.resolve(): role for root, role in stores.items()}
    own = roles.pop(repo.root.resolve())
    plan = _named(_plan(publisher, note, value, folders), own)
    id = plan.target.id if note else None
    shared = [root for root, role in roles.items() if role.shared]
    for root in roles if id else dict.fromkeys([*_layers(repo), *shared]):
        other = publisher_at(publisher, root)
        role = roles.get(root) or (PERSONAL if other.repo.is_personal else role_named(root.name))
        if not role.private:
            fetch_proposals(other)
            other.catch_up()
        # A note that has moved is in the history of both stores, under one id.
        if id and not other.repo.view().rows_with_id(id):
            copies = (f"{roles[root].name}/{path}" for path in _copies(repo, id, other.repo))
            plan = replace(plan, quoting=[*plan.quoting, *map(publisher.guard.scrub, copies)])
            if role.shared:
                eraser = plan.target.survey(repo).eraser
                plan.target.skipped.append(_search_remote(other, role, eraser))
            continue
        also = _named(_plan(other, id, value, ()), role)
        is_in_runs = any(Path(folder).is_relative_to(root) for folder in also.folders)
        if role.shared and not (also.stores or is_in_runs):
            skipped = _search_remote(other, role, also.target.survey(other.repo).eraser)
            if not skipped.requests:
                plan.target.skipped.append(skipped)
                continue
            also = replace(also, stores=[skipped.store])  # The request's author must follow.
        plan.target.layers.append(also)
        plan = replace(
            plan,
            removed=[*plan.removed, *also.removed],
            redacted=[*plan.redacted, *(str(root / path) for path in also.redacted)],
            messages=plan.messages + also.messages,
            folders=list(dict.fromkeys([*plan.folders, *also.folders])),
            remote=plan.remote or also.remote,
            quoting=[*plan.quoting, *(f"{also.target.store}/{path}" for path in also.quoting)],
            stores=[*plan.stores, *also.stores],
        )
    return plan


def _search_remote(publisher: Publisher, role: Role, eraser: Eraser) -> Skipped:
    """Search the requests of a store that has just been fetched, or say that it is away."""
    name = eraser.text(role.name)
    try:
        if isinstance(publisher.unpushed, Unreachable):
            raise publisher.unpushed
        return Skipped(name, requests_holding(publisher.repo, eraser, ()))
    except Unreachable as error:
        warn(f"The remote of the {name} store is away, and may have the text.")
        return Skipped(name, [], eraser.text(str(error)))


def _copies(repo: Repository, id: str, other: Repository) -> list[str]:
    """List another store's notes with a note's text. A move joins one, and leaves its id."""
    ours, theirs = repo.view(), other.view()
    digests = {text_digest(note.text) for note in ours.notes(ours.rows_with_id(id))}
    rows = [row for each in digests for row in theirs.active_rows_with_digest(each)]
    return [note.path for note in theirs.notes(rows)]


def _named(plan: PurgePlan, role: Role) -> PurgePlan:
    """Say in a plan which store it is for."""
    name = plan.target.store = plan.target.erased(role.name)
    removed = [f"{name}/{slug}" if role.shared else slug for slug in plan.removed]
    is_in_history = plan.removed or plan.redacted or plan.messages
    return replace(plan, removed=removed, stores=[name] if is_in_history else [])


def publisher_at(publisher: Publisher, root: Path) -> Publisher:
    secrets, semantic = publisher.context.secrets, publisher.context.semantic
    return Publisher(Context(Repository(root), secrets, semantic=semantic), publisher.guard)


def _layers(repo: Repository) -> list[Path]:
    """List the further stores that this one's runs have used, and so have passed text to."""
    ours = {repo.private / "runs", *places(repo.private)}
    # An earlier release kept no list, but each personal store knows whose runs have used it.
    roots = dict.fromkeys(
        root.resolve() for root in [personal_store(), *layer_stores(repo.private)]
    )
    used = (root for root in roots if not ours.isdisjoint(places(root / ".git" / "hardwon")))
    return [root for root in used if root != repo.root.resolve()]


def _plan(
    publisher: Publisher, note: str | None, value: str | None, folders: Sequence[Path]
) -> PurgePlan:
    repo = publisher.repo
    target = Target(repo.root, None if value is None else _checked(value), folders)
    require_rewritable(repo)
    _, steps, notes, eraser, quoting = target.survey(repo, note)
    require_committed(repo, eraser)

    def shown(name: str) -> str:
        return publisher.guard.scrub(name if note else eraser.path(name))

    paths = dict.fromkeys(_redacted(repo, eraser, steps))
    saved = (re.match(rf"{re.escape(WORKFLOWS_DIR)}/([^/]+)/.*\.json", path) for path in paths)
    view = repo.view()
    gone = {each.id for each in notes if eraser.is_gone(each.id)}
    merged = [into.path for id in gone for into in merged_into(view, id)]
    outside = find_folders(repo.private, [*places(repo.private), *folders])
    return PurgePlan(
        removed=sorted({shown(each.slug) for each in notes if eraser.is_gone(each.id)}),
        redacted=sorted(map(shown, paths)),
        messages=sum(_message_changes(eraser, repo.objects.blob(step.sha)) for step in steps),
        workflows=sorted({shown(match[1]) for match in saved if match}),
        folders=[eraser.text(str(folder)) for folder in outside if any(edits(eraser, folder))],
        remote=publisher.remote is not None,
        target=target,
        quoting=sorted(map(shown, {*quoting, *merged})),
    )


def require_committed(repo: Repository, eraser: Eraser) -> None:
    """Raise if a person's uncommitted work holds the text, since that is never overwritten."""
    for path, staged in repo.objects.uncommitted():
        file = repo.root / path
        held = [staged, file.read_bytes() if file.is_file() and not file.is_symlink() else None]
        if any(
            d is not None and (eraser.file(path, d), eraser.path(path)) != (d, path) for d in held
        ):
            raise Blocked(
                f"{eraser.path(path)} in {repo.root} holds the text, and is not committed. "
                "Commit it, or discard it, and purge again."
            )


def _checked(value: str) -> str:
    if len(value) > MAX_VALUE:
        raise TooLarge(f"A value to purge may be {MAX_VALUE >> 10} KB at most. Purge it in parts.")
    if not is_matchable(value):
        raise Invalid(
            f"A value to purge needs {MIN_SECRET} or more characters, since a shorter one matches "
            "innocent text. Give it with the words around it, or purge the whole note."
        )
    if is_syntax(fold(value)):
        raise Invalid("That value is part of the store's own format. Give more of the text.")
    return value


def _find(repo: Repository, name: str, notes: Sequence[Note]) -> str:
    """Find the id of a note: on `main`, in the review queue, or anywhere in the past."""
    if found := repo.view().find(name) or repo.review().find(name):
        return found.id
    name = name.strip().removeprefix(".learning/")
    stem = name.lower().removesuffix(".md")
    named = [note for note in notes if name in (note.id, note.path)]
    named = named or [note for note in notes if note.slug.lower() == stem]
    if len({note.id for note in named}) > 1:
        raise Invalid("Several notes have had that name. Give one by its path or its id.")
    if not named:
        raise Missing(
            "No note has, or ever had, that name. Run 'hardwon list --all' to see the names, "
            "or give the text itself to 'hardwon purge --value'."
        )
    return named[-1].id


def _redacted(repo: Repository, eraser: Eraser, steps: Sequence[Step]) -> Iterator[str]:
    done = set()
    for path, entry in versions(steps):
        if path not in done:
            old = repo.objects.blob(entry.blob)
            new = eraser.file(path, old)
            if new is not None and (new, eraser.path(path)) != (old, path):
                done.add(path)
                yield path


def _message_changes(eraser: Eraser, raw: bytes) -> bool:
    return encode("\n\n".join(erase_words(eraser, raw))) != raw
