"""Route a run's notes and lookups among the stores that it reads, which are called layers.

The first layer is the project's store. The user's personal store and any shared stores follow.
A `Role` holds all that differs between them, so other code only loops over the layers.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from heapq import merge
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from hardwon.errors import HardwonError, Invalid, warn
from hardwon.guard.guard import Guard
from hardwon.notes.note import KINDS, Note
from hardwon.runs.context import Context
from hardwon.runs.folder import Pin, RunFolder, run_folder
from hardwon.runs.moved import with_moved, without_moved
from hardwon.runs.visible_notes import Line, VisibleNotes, Wanted
from hardwon.store import shared
from hardwon.store.refreshing import WHILE_RUNNING, keep_fresh
from hardwon.store.repository import Repository
from hardwon.store.view import LIVE, View

# The share of a section's budget that the personal store may take.
_PERSONAL_SHARE = 0.2
# How many notes it adds to the result of a search.
_PERSONAL_FOUND = 2
# How many of a shared store's best notes a run may have had already.
_SPARE = 200

_Item = TypeVar("_Item")
Follows = Callable[[], bool]
"""Returns whether the run reads each store's latest commit, and not the one that it pinned."""


class Role(NamedTuple):
    """What a store is for."""

    name: str
    """A run sees this layer's notes as `NAME/PATH`."""
    heading: str = ""
    """The line above its notes in a section."""
    owns: tuple[str, ...] = ()
    """The kinds of note that go to this store and to no other."""
    private: bool = False
    """Whether it belongs to one user, and not to a project or a team."""
    flag: str = ""
    """What to append to a command so that it uses this store."""
    shared: bool = False
    """Whether other projects read it too. It supplies notes, and nothing else."""

    def takes(self, kind: str) -> bool:
        """Return whether a note of this kind may be kept in such a store."""
        return kind in self.owns or not any(kind in role.owns for role in _ROLES.values())


PROJECT = Role("project")
PERSONAL = Role("personal", "About the person you work with:", ("preference",), True, " --personal")
_ROLES = {role.name: role for role in (PROJECT, PERSONAL)}


def role_of(repo: Repository) -> Role:
    """Return the role of a store that was opened by itself, outside any run."""
    return PERSONAL if repo.is_personal else PROJECT


def role_named(name: str) -> Role:
    heading = f"From the shared store {name}. Where they differ, the project's own notes win:"
    return _ROLES.get(name) or Role(name, heading, flag=f" --store {name}", shared=True)


def further_layers(project: Context, personal: Path | None) -> dict[str, Path]:
    """Return the name and folder of each store that goes with the project's, in lookup order."""
    joined = shared.in_use(project.repo.private, project.pointing_project, project.environ)
    roots = {PERSONAL.name: personal, **{each.name: each.path for each in joined}, **project.shared}
    return {name: root for name, root in roots.items() if root and root != project.repo.root}


@contextmanager
def going_on_without(name: str) -> Iterator[None]:
    """Turn a further layer's fault into a warning."""
    try:
        yield
    except (HardwonError, OSError) as error:
        warn(f"Going on without your {name} notes. {error}")


def by_relevance(found: Iterable[Iterable[tuple[float, _Item]]]) -> Iterator[_Item]:
    """Merge each store's scored results, and keep their order. The earlier store wins a tie."""
    return (item for _, item in merge(*found, key=lambda scored: -scored[0]))


def run_id_in(layer: Repository, project: Repository, id: str) -> str:
    """Return a run's id in one of its layers. Projects that share a layer may use the same ids."""
    if layer.root == project.root:
        return id
    import zlib  # Most hooks never get here.

    return f"{id[:110]}-{zlib.crc32(os.fsencode(f'{project.root} {id}')):08x}"


class Block(NamedTuple):
    """What one further layer adds to a section, and the commit that it was read from."""

    role: Role
    root: str
    seed: str
    lines: list[str]


def choose_blocks(
    layers: Mapping[str, Context],
    guard: Guard,
    own: VisibleNotes,
    wanted: Wanted,
    moved: Collection[str] = (),
) -> list[Block]:
    """Choose each further layer's lines. A layer that cannot be read is left out, with a warning.

    `own` is what the run sees of the project's store, and `wanted` is the whole section.
    """
    seen: dict[str, VisibleNotes] = {}
    chosen: dict[str, list[Line]] = {}
    for name, context in layers.items():
        with going_on_without(name):
            view = without_moved(context.repo.view(), moved)
            if role_named(name).shared:
                seen[name] = VisibleNotes(view, context, guard, under=with_moved(own.view))
            else:
                visible = VisibleNotes(view, context, guard)
                size, count = (int(most * _PERSONAL_SHARE) for most in (wanted.size, wanted.lines))
                chosen[name], seen[name] = visible.choose(wanted.task, size, count).lines, visible
    if sharing := {name: each for name, each in seen.items() if name not in chosen}:
        from hardwon.runs.shared_lines import choose_shared  # Most projects have no shared store.

        chosen |= choose_shared(own, sharing, wanted.after(chain(*chosen.values())))
    blocks = []
    for name, visible in seen.items():
        role, lines = role_named(name), [line.text for line in chosen[name]]
        more = visible.view.count(LIVE) - len({row for line in chosen[name] for row in line.rows})
        if more and (lines or not role.shared):
            lines.append(f"({more} more, which `recall` finds.)")
        blocks.append(Block(role, str(layers[name].repo.root), visible.view.sha, lines))
    return blocks


def pin_layers(pin: Pin, blocks: Sequence[Block]) -> Pin:
    """Return the pin with the further layers' commits. The stored format sets one of them apart."""
    pinned = {block.role.name: (block.root, block.seed) for block in blocks}
    personal = pinned.pop(PERSONAL.name, ())
    return pin._replace(personal=personal, shared=[(name, *at) for name, at in pinned.items()])


class Layer:
    """A further store at the commit that a run is pinned to.

    What the run notes there is kept as a run of that store, and is proposed and curated there.
    """

    def __init__(
        self, project: Context, run: str, follows: Follows, name: str, root: str, seed: str
    ) -> None:
        self.role = role_named(name)
        self._follows = follows
        self._project, self._run, self._seed = project, run, seed
        self.context = project.beside(Path(root))

    @property
    def folder(self) -> RunFolder:
        return run_folder(self.context.repo, self._id)

    def pin(self, of_run: Pin) -> Pin:
        """Return the run's pin in this store, with the rules that `of_run` has now."""
        pin = Pin(self._id, self._seed, "", started=of_run.started)
        if self.role.shared:  # Others read its git, so the judge gets all rules from this machine.
            rules = "\n\n".join(filter(None, [of_run.rules, of_run.private_rules]))
            return pin._replace(private_rules=rules)
        return pin._replace(rules=of_run.rules, private_rules=of_run.private_rules)

    def visible(self, guard: Guard, own: View | None = None) -> VisibleNotes:
        """Return what the run may see here. The project's `own` notes override a shared store's."""
        view = _view(self.context, self._seed, self._follows)
        return VisibleNotes(view, self.context, guard, under=own if self.role.shared else None)

    def views(self) -> tuple[View, View]:
        """Return the commit that the run pinned, and the one that it reads now."""
        return self.context.pinned_view(self._seed), _view(self.context, self._seed, self._follows)

    def shown(self, note: Note) -> Note:
        """Return the note with the path by which a run knows it."""
        return note._replace(path=f"{self.role.name}/{note.path}")

    def own_name(self, name: str) -> str:
        """Return a note's name in this store, given the name by which a run knows it."""
        return name.strip().removeprefix(f"{self.role.name}/")

    @property
    def _id(self) -> str:
        return run_id_in(self.context.repo, self._project.repo, self._run)


class Router:
    """Decides which of a run's layers a note goes to or comes from. None means the project's."""

    def __init__(
        self, project: Context, pin: Pin, follows: Follows = bool, worktree: str = ""
    ) -> None:
        self._worktree = worktree or pin.project
        self._project, self._pin, self._follows = project, pin, follows
        self._on_branch: dict[tuple[str, ...], set[str]] = {}

    @cached_property
    def layers(self) -> list[Layer]:
        """The further layers. One that no longer opens is left out."""
        pin, layers = self._pin, []
        pinned = [(PERSONAL.name, *pin.personal[:2])] if pin.personal else []
        for each in (*pinned, *pin.shared):
            with going_on_without(each[0]):
                layers.append(Layer(self._project, pin.run, self._follows, *each))
        return layers

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of note that one of the layers takes."""
        roles = [PROJECT, *(layer.role for layer in self.layers)]
        return tuple(kind for kind in KINDS if any(role.takes(kind) for role in roles))

    def whole_view(self) -> View:
        """Return the commit that the run reads in the project's store, with no branch's facts."""
        return _view(self._project, self._pin.seed, self._follows)

    def visible(self, guard: Guard) -> VisibleNotes:
        """Return what the run may see of the project's store."""
        view, pin = self.whole_view(), self._pin
        view = self._project.on_branch(view, self._worktree, self._on_branch)
        return VisibleNotes(view, self._project, guard, pin.draw, pin.holdback)

    def destination(self, kind: str, name: str | None, guard: Guard) -> Layer | None:
        """Return the layer for a new note: the one that owns its kind, or has the note it names."""
        if owner := next((layer for layer in self.layers if kind in layer.role.owns), None):
            return owner
        if not (self.layers and name) or kind == "workflow" or self.visible(guard).find(name):
            return None
        having = (layer for layer in self.layers if layer.visible(guard).find(layer.own_name(name)))
        layer = next(having, None)
        # A worker's machine may be gone before anyone curates its clone of a shared store.
        return None if self._project.repo.is_worker and kind != "used" else layer

    def find(self, name: str, guard: Guard) -> tuple[Note, Layer | None] | None:
        """Return the note that the run may read under this name, and the layer that has it."""
        if note := _readable(self.visible(guard), name):
            return note, None
        for layer in self.layers:
            if note := _readable(layer.visible(guard), layer.own_name(name)):
                return layer.shown(note), layer
        return None

    def each_visible(self, guard: Guard) -> list[tuple[Layer | None, VisibleNotes]]:
        """Return what the run may see of each layer, the project's first."""
        found: list[tuple[Layer | None, VisibleNotes]] = [(None, own := self.visible(guard))]
        for layer in self.layers:
            with going_on_without(layer.role.name):
                found.append((layer, layer.visible(guard, own.view)))
        clones = [each.context.repo.root for each in self.layers if each.role.shared]
        if clones and self._follows():
            project = self._project
            keep_fresh(project.repo.root, clones, self._worktree, project.environ, WHILE_RUNNING)
        return found

    def search(
        self,
        query: str,
        limit: int,
        guard: Guard,
        without: Sequence[str] = (),
        is_new: Callable[[Layer, Note], bool] | None = None,
    ) -> list[tuple[Note, Layer | None, str]]:
        """Return the best notes of the project's and the shared stores, then a few personal ones.

        Each comes with its layer and commit. `without` has ids of the project's notes to leave out.
        With `is_new`, only the shared notes that pass it count, and no personal one does.
        """
        ranked, personal = [], list[tuple[Note, Layer | None, str]]()
        for layer, visible in self.each_visible(guard):
            sha = visible.view.sha
            if layer and layer.role.private:
                notes = [] if is_new else visible.search(query, _PERSONAL_FOUND)
                personal += ((note, layer, sha) for note in notes)
                continue
            if layer and is_new:
                notes = [n for n in visible.search(query, limit + _SPARE) if is_new(layer, n)]
            else:
                notes = visible.search(query, limit, () if layer else without)
            ranked.append([(visible.score(note), (note, layer, sha)) for note in notes])
        return [*islice(by_relevance(ranked), limit), *personal]


def _view(context: Context, seed: str, follows: Follows) -> View:
    return context.repo.view() if follows() else context.pinned_view(seed)


def _readable(visible: VisibleNotes, name: str) -> Note | None:
    try:
        note = visible.find(name)
    except Invalid:  # Several notes have that name. A search shows their paths.
        return None
    return note if note and visible.without_secrets([note]) else None
