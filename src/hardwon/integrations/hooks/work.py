"""Finish runs in a detached process that a hook starts: propose, fetch, curate, reflect."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.api import Store
from hardwon.curation.report import RunReport, explain
from hardwon.errors import HardwonError, Missing, Refused
from hardwon.files import locked
from hardwon.harnesses.registry import get_profile
from hardwon.host.destination import Origin, keep_origin
from hardwon.host.lifecycle import Lifecycle, contained
from hardwon.integrations.consent import consent_in
from hardwon.integrations.hook_state import (
    Conversation,
    HookRequest,
    Installs,
    Slot,
    read_json,
    slots,
)
from hardwon.integrations.hooks import notices
from hardwon.integrations.hooks.conversation import OpenConversation, open_personal, open_store
from hardwon.integrations.hooks.handover import recover_route
from hardwon.integrations.hooks.watchlist import is_alive
from hardwon.runs.branches import branches
from hardwon.runs.folder import ABANDONED_AFTER
from hardwon.runs.notes_copy import remove_copy
from hardwon.store.off_switch import has_records, is_off, was_off

if TYPE_CHECKING:
    from hardwon.curation.reflect import Reflection
    from hardwon.integrations.hooks.reflecting import Reflector

HOUR = 3600
# A process id can be used again, so a conversation that is silent for this long is dead too.
DEAD_AFTER = 2 * HOUR
# Sooner than the store would record a run that noted nothing as abandoned.
CLOSE_AFTER = ABANDONED_AFTER / 2
FORGET_AFTER = 30 * 24 * HOUR


def work(request: HookRequest, path: str, started: str = "") -> None:
    """Finish the runs of the store at `path`. The request's event has the conversation's facts.

    `started` is the slot of a conversation that has just begun.
    """
    if request.event and is_off(Path(request.event["cwd"]), request.data, request.env):
        return
    with _collecting_warnings() as messages:
        _Work(request, Path(path), Slot(Path(started)) if started else None, messages).run()
    for ticket in (request.data / "calls").glob("*.json"):
        with suppress(FileNotFoundError):
            if time.time() - ticket.stat().st_mtime > ABANDONED_AFTER:
                ticket.unlink()


class _Work:
    """One pass over a project's conversations and stores. `messages` are for the person."""

    def __init__(
        self, request: HookRequest, path: Path, started: Slot | None, messages: list[str]
    ) -> None:
        self._request = request
        self._started = started
        self._messages = messages
        self._own, self._route = recover_route(request.harness, request.event, request.env)
        self._origin = Origin.of(self._route, request.env)
        self._store = open_store(request, path, semantic=True)
        self._stores = self._store.layers(open_personal(request))
        # A harness may record its route only with its first answer, so later work may know it.
        records_late = get_profile(request.harness).records_route_late
        self._skipped = self._own if started and records_late and self._route.obstacle else None

    def run(self) -> None:
        project = self._store
        if self._own and not self._skipped:
            self._record_origin(self._own)
        reflector = None
        with self._step("reflect"):
            reflector = self._watch()
        project.config()  # Warms the cache.
        if self._own and has_records(self._request.data):
            with self._step("off"):
                self._keep_nothing_if_off(self._own)
        if self._started:
            with self._step("upkeep"):
                self._after_start(self._started)
        if self._started:
            project.refresh_shared(wait=False)
        for store in self._stores:
            # One process at a time, so that no run is put to the judge twice.
            with self._step("curate"), locked(store.repo.private / "work.lock", HOUR):
                if store is project:
                    self._propose_all()
                self._curate(store)
                if self._started and store is project:  # The fetch may have brought notes to embed.
                    notices.set_search_notice(store, store.prepare_search())
        with self._step("reflect"):
            for result in reflector.run() if reflector else ():
                self._report(result)
        if "cwd" in self._request.event:
            with self._step("upkeep"):
                self._check_notes(Path(self._request.event["cwd"]))
        if self._messages:
            notices.add(project, (), self._messages)

    def _step(self, name: str) -> AbstractContextManager[None]:
        """Keep a fault in one conversation or store from holding up another."""
        return contained(name, self._on_fault)

    def _on_fault(self, step: str, error: Exception) -> None:
        self._messages.append(self._request.record_fault(error))

    def _check_notes(self, cwd: Path) -> None:
        """Mark stale notes. Count their mistakes too, if the person lets transcripts be read."""
        from hardwon.integrations.hooks.upkeep import check_notes  # It loads the readers.

        request = self._request
        may_read = consent_in(request.data, request.harness, cwd, request.env).agreed
        self._messages += check_notes(self._stores, cwd, counts_mistakes=bool(may_read))

    def _record_origin(self, slot: Slot) -> None:
        state = slot.read_settled()
        if state and state.store == str(self._store.path):
            for run in [*(id for id, _ in state.finished), *filter(None, [state.run])]:
                keep_origin(self._stores, run, self._origin)

    def _watch(self) -> "Reflector | None":
        """If the install's owner has agreed, have this conversation reflected on in its time."""
        request = self._request
        consent = consent_in(request.data, request.harness, self._route.cwd, request.env)
        if not (self._own and consent.agreed) or self._skipped or self._store.is_worker:
            return None
        from hardwon.integrations.hooks.reflecting import Reflector  # It loads the judges.

        reflector = Reflector(request, self._store, self._route, self._origin)
        reflector.watch(self._own, at_start=bool(self._started))
        return reflector

    def _report(self, result: "Reflection") -> None:
        """Keep the result of reflection for the next start."""
        for store in self._stores:
            runs = result.runs.get(store.role.name, ())
            if learned := [item.id for run in runs for item in run.accepted if item.id]:
                notices.add(store, learned, ())
            self._messages += filter(None, map(_describe_refused, runs))
        self._messages += result.notices
        if result.unpushed and result.unpushed.code != "offline":
            self._messages.append(f"Notes were not pushed. {result.unpushed.message}")

    def _keep_nothing_if_off(self, slot: Slot) -> None:
        """Discard what was noted in a fork of a conversation that went on while memory was off."""
        from hardwon.reflection.off_limits import check_transcript  # Few people have been off.

        data, facts = self._request.data, self._request.event
        check_transcript(facts.get("transcript_path", ""), data, self._request.env)
        if not was_off(data, facts.get("id", "")):
            return
        with slot.lock():
            if not ((state := slot.read()) and state.finished):
                return
            slot.write(state._replace(finished=()))
        for id, _ in state.finished:
            with suppress(Missing):
                self._store.resume_run(id).discard()
        self._messages.append("Not kept: the notes of a conversation that hardwon was off for.")

    def _after_start(self, slot: Slot) -> None:
        """Update the installed files, and look for notes in the harness's own memory."""
        # Only a conversation's start needs the installer.
        from hardwon.integrations.install.claude_memory import missing_notice
        from hardwon.integrations.install.installer import renew

        data, state = self._request.data, slot.read_settled()
        try:
            renew(data, slot.harness)
            remove_old_copies(data, self._store)
            notice = state and missing_notice(data, slot.harness, self._stores, Path(state.cwd))
            if isinstance(notice, str):
                notices.set_import_notice(self._store, notice)
        except (HardwonError, OSError) as error:  # This is for `doctor`, and not worth a notice.
            self._request.record_fault(error)

    def _propose_all(self) -> None:
        for slot in slots(self._request.data):
            with self._step("propose"):
                state = slot.read()
                if state and state.store == str(self._store.path) and slot != self._skipped:
                    self._propose_finished(slot)

    def _propose_finished(self, slot: Slot) -> None:
        """Propose the runs that one conversation has finished or abandoned."""
        with slot.lock():
            if state := slot.read():
                self._close_if_dead(slot, state)
            state = slot.read()
        done = []
        for id, outcome in state.finished if state else ():
            with self._step("propose"):
                self._messages += _propose(self._store, id, outcome)
                done.append(id)
        if done:
            with slot.lock():
                if now := slot.read():
                    slot.write(now._replace(finished=[f for f in now.finished if f[0] not in done]))

    def _close_if_dead(self, slot: Slot, state: Conversation) -> None:
        """End the turn of a dead conversation. If it is alive after all, its turn is only split."""
        idle = slot.idle_seconds()
        conversation = OpenConversation(self._request, slot, state, starts_work=False)
        if not state.run:
            if idle > FORGET_AFTER and not state.finished:
                slot.remove()
        elif idle > CLOSE_AFTER:
            conversation.end("abandoned")
        elif idle > DEAD_AFTER or not is_alive(state.owner):
            conversation.next_turn("abandoned")

    def _curate(self, store: Store) -> None:
        """Curate a store's pending runs, and move the messages so far to its notices."""
        # Not the runs of a team's workers, which have a curator of their own.
        runs = [branch.run for branch in branches(store.repo) if not branch.shared]
        done, blocker = [], ""
        # A fetch or a merge may have changed what holds.
        may_change = self._started and (store.repo.remote or store.repo.view().rows_with_work())
        may_change = None if store.role.shared else may_change  # It is refreshed apart.
        if (runs or may_change) and not store.is_worker:
            from hardwon.integrations.hooks.backlog import Backlog  # It loads the judges.

            searchable = open_store(self._request, store.path, semantic=True)
            searchable.working_in(self._request.event.get("cwd"))  # Its branches are looked at.
            backlog = Backlog(self._request.data, searchable, self._route, self._origin)
            backlog.curate(runs)
            done, blocker = backlog.report.runs, backlog.blocker
        if runs or done or self._messages or blocker:
            learned = [item.id for run in done for item in run.accepted if item.id]
            refused = filter(None, map(_describe_refused, done))
            notices.add(store, learned, [*self._messages, *refused], blocker)
            self._messages.clear()


@contextmanager
def _collecting_warnings() -> Iterator[list[str]]:
    """Collect hardwon's warnings in a list, since nobody reads this process's stderr."""
    messages: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            messages.append(record.getMessage())

    logger, collector = logging.getLogger("hardwon"), Collector(logging.WARNING)
    logger.addHandler(collector)
    try:
        yield messages
    finally:
        logger.removeHandler(collector)


def _propose(store: Store, id: str, outcome: str | None) -> list[str]:
    """Propose a run, and describe what was lost. A single dropped note comes as a warning."""
    try:
        run = store.resume_run(id)
    except Missing:
        if id in store.pending() or store.repo.view().curated_in(id):
            return []
        return [f"Not kept from run {id}: its notes, since its folder in the store is gone."]
    proposal = Lifecycle(run=run).propose(outcome)
    assert proposal, "A fault is raised, so that the run is tried again."
    lost = [f"The workflow {name} was not kept: {why}" for name, why in proposal.withheld]
    if proposal.refusals:
        lost.append(f"A turn's notes were not kept. {Refused(proposal.refusals)}")
    return lost


def _describe_refused(run: RunReport) -> str:
    lost = [
        f"{item.slug or (f'note {item.position}' if item.position else 'its proposal')}, "
        f"since {explain(item.reason or '')}"
        for item in run.refused
        if item.reason != "not_active"  # That was no note, but a mark on one.
    ]
    return f"Not kept from run {run.run}: {'; '.join(lost)}." if lost else ""


def remove_old_copies(data: Path, store: Store | None = None) -> None:
    """Delete the copies of notes that an earlier release's hooks left in project folders."""
    named = [Path(path) for path in Installs.read(data).stores.values() if path]
    for root in (*data.glob("stores/*"), *named, *([store.path] if store else [])):
        listed = root / ".git" / "hardwon" / "copies.json"
        gone = [remove_copy(Path(folder)) for folder in read_json(listed)] if root.is_dir() else []
        if gone and all(gone):
            listed.unlink(missing_ok=True)
