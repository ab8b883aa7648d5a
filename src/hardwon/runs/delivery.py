"""Give a run's agent its notes after the start, and record which it has had."""

import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hardwon.files import StrPath
from hardwon.harnesses.profile import Profile
from hardwon.lazy import LazyModule
from hardwon.notes.layout import COPY_FOLDER, INDEX
from hardwon.notes.note import Note, words_of
from hardwon.runs.folder import FOLLOWS_MAIN
from hardwon.runs.layers import Layer, by_relevance, going_on_without
from hardwon.runs.moved import loaded_marks, rows_marked
from hardwon.runs.run_base import RunBase
from hardwon.runs.section import (
    HEAD,
    REMINDER_HEAD,
    STOP_HEAD,
    TASK_HEAD,
    render_page,
    render_recall,
    title_of,
    whole_text,
)
from hardwon.store.repository import resilient
from hardwon.store.stale_marks import caveat, read_marks
from hardwon.store.view import View

# Most hooks and quick commands need none of these, so each loads on first use.
if TYPE_CHECKING:
    from hardwon.notes import index as index_lines
    from hardwon.runs import changes, reminders
    from hardwon.store import stops
else:
    index_lines = LazyModule("hardwon.notes.index")
    changes = LazyModule("hardwon.runs.changes")
    reminders = LazyModule("hardwon.runs.reminders")
    stops = LazyModule("hardwon.store.stops")

RECALL_BYTES = 12_000
REMINDER_BYTES = 4_000
MAX_REMINDED = 3
# More of a call than this adds nothing to the choice of a long note's passages.
MAX_QUERY = 4_000
_OWN_WINS = "shared, so the project's own notes win over it"
# In place of an agent's name, for a further layer's note that `recall` or `read` has shown.
_RECALL = "(recall)"


class Delivery(RunBase):
    """The methods of a `Run` that look notes up, or remind of them."""

    @resilient
    def recall(
        self, query: str, limit: int = 5, *, unseen: bool = False, budget: int = RECALL_BYTES
    ) -> str:
        """Search every note that the run may see, and return the best as text for a prompt.

        With `unseen`, notes that the run was shown before are left out, and none gives "".
        """
        limit = max(min(limit, 20, budget // 300), 1)
        journal = self._folder.read_journal()
        seen = [*self._pin.given, *journal.recalled]

        def is_new(layer: Layer, note: Note) -> bool:
            was_given = f"{_Found(note, layer, '').key} {_RECALL}" in journal.reminded
            return not (was_given or self._is_listed(note, layer, ""))

        only = (seen, is_new) if unseen else ((), None)
        found = [
            _Found(*e) for e in self._router.search(query, limit, self._reading_guard(), *only)
        ]
        if not found:
            return "" if unseen else "No note matches that."
        if own := [each for each in found if each.layer is None]:
            self._record_given([each.note for each in own], own[0].sha, seen)
        self._record_further(found)
        return self._render(found, query, budget)

    @resilient
    def read(self, name: str, page: int = 1) -> str | None:
        """Return one page of a note or of the index, by its file name, as text for a prompt.

        Return None if the run can see no such file.
        """

        name, guard = name.strip().removeprefix(f"{COPY_FOLDER}/"), self._reading_guard()
        if name == INDEX:
            index = self._router.visible(guard).whole_index().decode("utf-8-sig", errors="replace")
            return render_page(INDEX, index, page, RECALL_BYTES)
        if (found := self._router.find(name, guard)) is None:
            return None
        note, layer = found
        title = title_of(note, self._caveats([note]).get(note.path, ""))
        text = render_page(title, whole_text(note), page, RECALL_BYTES)
        if layer is None:
            self._record_given([note], self._router.visible(guard).view.sha)
        else:
            self._record_further([_Found(note._replace(path=layer.own_name(note.path)), layer, "")])
        return text

    @resilient
    def remind(
        self,
        command: str | None = None,
        paths: StrPath | Iterable[StrPath] = (),
        error: str | None = None,
        *,
        agent: str = "",
        folder: StrPath = "",
    ) -> str:
        """Return the notes that apply to a tool call, as text for the agent. Mostly that is "".

        Give the shell `command`, the `paths` that it reads or edits, and a failed call's output as
        `error`. At most three notes come, and each only once until `reset_reminders`.
        A subagent has a context of its own, so name it as `agent`. Give a command's working
        `folder` if that may be another worktree, so that facts from there wait for its branch.
        """
        if not (command or paths or error):
            return ""
        files = reminders.files_of(paths)
        call = reminders.describe_call(self._worktree, command, files, error)
        folders = reminders.folders_of(command, files, str(folder))
        self._record_visits(folders, is_command=bool(command))
        layers = self._router.each_visible(self._reading_guard())
        ranked = (
            _Found(note, layers[at][0], layers[at][1].view.sha)
            for at, note in reminders.applying([visible for _, visible in layers], call)
        )
        return self._give_once(ranked, agent, error or command or "")

    @resilient
    def suggest(self, prompt: str, *, agent: str | None = "") -> str:
        """Return the notes that bear on a prompt, unless the section has them as they are, or "".

        Small talk brings none. They come as with `remind`. For the task of a subagent that has
        no name yet, pass `agent=None`.
        """
        ranked = by_relevance(
            [
                (visible.score(note), _Found(note, layer, visible.view.sha))
                for note in visible.bearing_on(prompt)
                if not self._is_listed(note, layer, visible.view.sha)
            ]
            for layer, visible in self._router.each_visible(self._reading_guard())
            if layer or self.left_out or visible.view.sha != self.sha
        )
        agent = f"new-{time.time_ns()}" if agent is None else agent
        return self._give_once(ranked, agent, prompt, head=TASK_HEAD)

    @resilient
    def stop_reason(self, command: str, *, attended: bool = False, agent: str = "") -> str:
        """Return why a command is turned back, as text for the agent, or "" to let it run.

        A note that a person marked `stop` does so once in a conversation. If it came from a
        remote, this person must have confirmed it, and must be there: say so with `attended`.
        """
        call = reminders.describe_call(self._worktree, command, (), None)
        acting = ("own", "confirmed") if attended else ("own",)
        found = [
            _Found(note, layer, visible.view.sha)
            for layer, visible in self._router.each_visible(self._reading_guard())
            for note in reminders.stopping(visible, call)
            if stops.consent_to((layer.context if layer else self).repo.private, note) in acting
        ]
        return self._give_once(found, agent, command, stop=True)

    @resilient
    def branch_changes(self, *, agent: str = "") -> str:
        """Return what an agent must be told now that it is on another branch. Mostly that is ""."""
        if not (whole := self._router.whole_view()).waiting_rows() or self.closed:
            return ""
        visible, rows = self._router.visible(self._reading_guard()), whole.waiting_rows()
        holding = [note.id for note in visible.view.notes(rows) if note.status == "active"]
        with self._folder.lock():
            first = [note.id for note in whole.notes(rows) if note.id in self._pin.given]
            told = self._folder.read_journal().facts.get(agent, first)
            if set(told) == set(holding):
                return ""
            self._folder.append("facts", [agent, *holding], durable=False)
        differences, new = changes.between_checkouts(whole, told, visible)
        self._record_given(new, whole.sha)
        return differences.render(REMINDER_BYTES)

    @resilient
    def withdrawals(self, *, agent: str = "") -> str:
        """Name, once, the notes that an agent has and that have since been taken back.

        A conversation starts without waiting for a remote, so its section may be behind.
        """
        stores: list[tuple[Layer | None, View, View]] = []
        for layer in self._router.layers:
            with going_on_without(layer.role.name):
                stores.append((layer, *layer.views()))
        if self.repo.remote or any(layer.role.shared for layer in self._router.layers):
            stores.append((None, self._context.pinned_view(self.sha), self._router.whole_view()))
        changed = [each for each in stores if each[1].mask != each[2].mask]
        if not changed or self.closed:
            return ""
        seen = f"{zlib.crc32(b''.join(now.mask for _, _, now in changed)):08x} {agent}"
        with self._folder.lock():
            journal = self._folder.read_journal()
            if seen in (before := journal.reminded):
                return ""

            def has(found: _Found, now: View) -> bool:
                versions = [found.note, *now.notes(now.rows_with_id(found.note.id))]
                keys = [found._replace(note=each).key for each in versions]
                return (
                    self._is_listed(*found)
                    or (found.layer is None and found.note.id in journal.recalled)
                    or any(f"{key} {to}" in before for key in keys for to in (agent, _RECALL))
                )

            layers = [self._router.whole_view(), *(now for layer, _, now in stores if layer)]
            had = {
                key: layer.shown(note) if layer else note
                for layer, then, now in changed
                for note in changes.withdrawn(then, now, layers)
                if (key := f"gone-{(found := _Found(note, layer, self.sha)).key} {agent}")
                not in before
                and has(found, now)
            }
            self._folder.append("reminded", [seen, *had], durable=False)
        return changes.naming_withdrawn(had.values(), self._reading_guard())

    @resilient
    def moved_notes(self, profile: Profile) -> str:
        """Return the notes that the section leaves to a harness's rules and skills, as text."""
        if not (marks := loaded_marks(profile, Path(self._pin.project), self._context.environ)):
            return ""
        found = [
            _Found(note, layer, visible.view.sha)
            for layer, visible in self._router.each_visible(self._reading_guard())
            for note in visible.among(rows_marked(visible.view, marks)).values()
            if not self._is_listed(note, layer, self.sha)
        ]
        return self._render(found, "", RECALL_BYTES) if found else ""

    @property
    def briefing(self) -> dict[str, Any]:
        """What the section tells an agent, as JSON values, for a later run's `changes_since`."""
        return changes.briefing_of(self._context, self._pin)._asdict()

    @resilient
    def changes_since(self, earlier: Mapping[str, Any], budget: int = RECALL_BYTES) -> str:
        """Return what an agent that has an earlier section needs in place of this one, or ""."""
        guard, briefing = self._reading_guard(), changes.Briefing(**earlier)
        found = changes.changes_since(self._context, self._pin, guard, briefing, self._worktree)
        return found.render(budget)

    @resilient
    def reset_reminders(self, *, agent: str = "") -> None:
        """Let each note come again. Call it when the agent's context has been compacted."""
        if not self.closed:
            with self._folder.lock():
                self._folder.append("compacted", agent, durable=False)

    @property
    def delivered(self) -> dict[str, list[str]]:
        """Which notes have come as reminders or stops, as JSON values for `add_delivered`."""
        journal = self._folder.read_journal()
        facts = {"facts": ["", *journal.facts[""]]} if "" in journal.facts else {}
        return {"reminded": journal.reminded, "stopped": journal.stopped, **facts}

    @resilient
    def add_delivered(self, delivered: Mapping[str, Sequence[str]]) -> None:
        """Give no reminder or stop again that an earlier run of this conversation gave."""
        with self._open():
            for kind in ("reminded", "stopped", "facts"):
                if keys := delivered.get(kind):
                    self._folder.append(kind, keys, durable=False)

    @resilient
    def follow_main(self) -> None:
        """Have reminders and `recall` read the latest notes from now on, as a conversation should.

        That holds in every process that has this run, and in its later turns.
        """
        with self._open() as journal:
            if FOLLOWS_MAIN not in journal.marks:
                self._folder.append("mark", FOLLOWS_MAIN, durable=False)

    def _give_once(
        self,
        found: Iterable["_Found"],
        agent: str,
        query: str,
        *,
        stop: bool = False,
        head: str = REMINDER_HEAD,
    ) -> str:
        """Render and record the first few notes that have not come yet in this way."""
        found = iter(found)
        if (first := next(found, None)) is None or self.closed:
            return ""
        with self._folder.lock():  # A harness may run several calls at once.
            journal = self._folder.read_journal()
            before, suffix = (journal.stopped, "") if stop else (journal.reminded, f" {agent}")
            unseen = (each for each in chain([first], found) if each.key + suffix not in before)
            new = list(islice(unseen, None if stop else MAX_REMINDED))
            if not (shown := new[:MAX_REMINDED]):
                return ""
            self._folder.append("reminded", [f"{n.key} {agent}" for n in shown], durable=False)
            if stop:  # All of them, so that the same call then goes through.
                self._folder.append("stopped", [each.key for each in new], durable=False)
        if own := [each for each in shown if each.layer is None]:
            self._record_given([each.note for each in own], own[0].sha)
        return self._render(shown, query[:MAX_QUERY], REMINDER_BYTES, STOP_HEAD if stop else head)

    def _render(self, found: Sequence["_Found"], query: str, budget: int, head: str = HEAD) -> str:
        notes = [each.layer.shown(each.note) if each.layer else each.note for each in found]
        caveats = self._caveats(notes)
        for each, note in zip(found, notes, strict=True):
            if each.is_shared and any(other.layer is None for other in found):
                caveats[note.path] = _OWN_WINS
        return render_recall(notes, query, budget, head, caveats)

    def _is_listed(self, note: Note, layer: Layer | None, sha: str) -> bool:
        """Return whether the section has a note that was read at a commit, in those words."""
        if layer:
            path = (layer.shown(note) if layer.role.shared else note).path
            links = (f"({each})" for each in (path, f"<{path}>", index_lines.link_to(path)))
            is_named = any(form in self.section for form in (*links, f"\n- {note.id} — "))
            return is_named and not _not_in(layer.views()[0], [note])
        return note.id in self._pin.given and not self._newer([note], sha)

    def _newer(self, notes: Sequence[Note], sha: str) -> list[Note]:
        """Return those of a commit's notes that read otherwise at the pin, or are not there."""
        return [] if sha == self.sha else _not_in(self._context.pinned_view(self.sha), notes)

    def _caveats(self, notes: Sequence[Note]) -> dict[str, str]:
        """Return, by path, why each of these notes may be out of date."""
        marks = read_marks(self.repo.private)
        return {note.path: caveat(note, marks, self._worktree) for note in notes}

    def _record_given(self, notes: Sequence[Note], sha: str, seen: Sequence[str] = ()) -> None:
        """Record notes that were read at a commit, and that commit for any that the pin lacks."""
        if not notes or self.closed:
            return
        later = [word for note in self._newer(notes, sha) for word in (note.id, sha)]
        with self._folder.lock():
            if ids := [note.id for note in notes if note.id not in seen]:
                self._folder.append("recalled", ids, durable=False)
            if later:
                self._folder.append("given_at", later, durable=False)

    def _record_further(self, found: Sequence["_Found"]) -> None:
        if (keys := [f"{e.key} {_RECALL}" for e in found if e.layer]) and not self.closed:
            with self._folder.lock():
                self._folder.append("reminded", keys, durable=False)


def _not_in(view: View, notes: Sequence[Note]) -> list[Note]:
    """Return the notes that are not active at a commit, or read otherwise there."""
    rows = [row for note in notes for row in view.active_rows_with_id(note.id)]
    same = set(map(words_of, view.notes(rows)))
    return [note for note in notes if words_of(note) not in same]


class _Found(NamedTuple):
    """A note that applies to a call, with its layer and the commit that it was read from."""

    note: Note
    layer: Layer | None
    sha: str

    @property
    def is_shared(self) -> bool:
        return bool(self.layer and self.layer.role.shared)

    @property
    def key(self) -> str:
        """What tells this version of the note from others."""
        return f"{zlib.crc32(words_of(self.note).encode(errors='replace')):08x}"
