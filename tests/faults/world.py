"""A store with work at every stage, what can be done to it, and where its notes must end up.

Each note has a mark of its own, whose first word tells the judge what to say of it.
"""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from hardwon import Missing, Store
from tests.faults.children import run
from tests.support.stores import Judge, git

MARK = re.compile(r"\b(?:keep|hold|deny)_[a-z]+_[a-z]+\b")
FATES = {"keep": "main", "hold": "held", "deny": "refused"}
ACCEPTED, REJECTED, PURGED = "hold_old_accepted", "hold_old_rejected", "keep_old_purged"


def text(mark):
    return f"The {mark} table is slow, so read it in pages."


def judge():
    return Judge({("general", "hold_"): 0.5, ("general", "deny_"): 0.0})


def note(store, id, say, *marks):
    """Start a run, and say each mark once `learn` has acknowledged it."""
    started = store.start_run(id)
    for mark in marks or (f"{fate}_{id}_note" for fate in FATES):
        started.learn("lesson", text(mark))
        say(mark)
    return started


def runs_in(store):
    """The runs that have a folder. A power cut may leave one that noted nothing with no pin."""
    for pin in sorted((store.repo.private / "runs").glob("*/learning.json")):
        with suppress(Missing):
            yield store.resume_run(pin.parent.name)


class World:
    """`team` adds a remote, a colleague's clone that has diverged, and a worker."""

    def __init__(self, root, team, acknowledged=()):
        self.root, self.team = root, team
        self.path = root / "disk" / "store"
        self.remote = root / "remote.git"
        self.fates = {}
        """Where each acknowledged note belongs once all is done."""
        self.acknowledge(acknowledged)

    @classmethod
    def build(cls, root, team):
        world = cls(root, team)
        built = run(world._fill)
        built.value()
        world.acknowledge(built.said)
        return world

    def copy(self, root):
        shutil.copytree(self.root, root, dirs_exist_ok=True)
        for config in root.glob("**/.git/config"):
            config.write_text(config.read_text().replace(str(self.root), str(root)))
        return World(root, self.team, self.fates)

    def acknowledge(self, said):
        marks = [each for each in said if isinstance(each, str) and MARK.fullmatch(each)]
        self.fates |= {mark: FATES[mark[:4]] for mark in marks if mark not in self.fates}

    def open(self):
        return Store.open(self.path)

    def worker(self):
        return Store.worker(self.remote, self.root / "disk" / "worker")

    def repositories(self) -> list[Path]:
        return [self.path, *([self.remote, self.root / "disk" / "worker"] if self.team else [])]

    def _fill(self, say):
        if self.team:
            git(self.root, "init", "-q", "--bare", "--template=", "-b", "main", self.remote)
        store = Store.init(self.path, remote=self.remote if self.team else None)
        note(
            store, "old", say, "keep_old_note", "deny_old_note", ACCEPTED, REJECTED, PURGED
        ).propose()
        store.curate(judge())
        note(store, "first", say).propose("success")
        note(store, "second", say).propose("failure")
        note(store, "open", say)
        if self.team:
            note(self.worker(), "far", say).propose()
            note(self.worker(), "away", say)
            colleague = Store.init(self.root / "colleague", remote=self.remote)
            away = self.remote.rename(self.root / "away")
            store.add(text("keep_our_note"))
            away.rename(self.remote)
            colleague.add(text("keep_their_note"))
            shutil.rmtree(colleague.path)
            say("keep_our_note")
            say("keep_their_note")

    # What a fault interrupts. Each can be done again, as a person would after an error.

    def learn(self, say):
        note(self.open(), "new", say)

    def propose(self, say):
        self.open().resume_run("open").propose("success")
        if self.team:
            self.worker().resume_run("away").propose("success")

    def curate(self, say):
        return self.open().curate(judge())

    def review(self, say):
        store = self.open()
        for entry in store.held():
            if ACCEPTED in entry.text:
                store.accept(entry.id)
            elif REJECTED in entry.text:
                store.reject(entry.id)

    def sync(self, say):
        self.open().sync(judge())

    def purge(self, say):
        store = self.open()
        for found in store.notes():
            if PURGED in found.text:
                store.purge(store.plan_purge(found.id))

    def expect(self, action):
        """Take note of what an action, once done, does to notes that were already there."""
        changes = {"review": {ACCEPTED: "main", REJECTED: "refused"}, "purge": {PURGED: None}}
        self.fates |= changes.get(action, {})

    def finish(self, say):
        """Ordinary commands, which take every run to its end and start another."""
        store = self.open()
        note(store, "last", say, "keep_last_note")
        for each in (store, self.worker()) if self.team else (store,):
            for started in runs_in(each):
                proposal = started.propose()
                assert proposal.status != "refused", proposal
        report = store.curate(judge())
        assert not report.pending, report.pending
        assert not report.unpushed, report.unpushed
        assert "keep_last_note" in store.search("keep_last_note")[0].text
