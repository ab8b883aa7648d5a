"""A power cut at every point of a store's first day."""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from hardwon import FormatError, Missing, Store
from tests.faults.checks import recover
from tests.faults.children import run, trials
from tests.faults.power import Disk, record, restore
from tests.faults.world import ACCEPTED, World, note, text
from tests.support.stores import git

ACTIONS = ["start", "learn", "propose", "curate", "add", "review", "undo"]
KEPT, ADDED = "keep_open_note", "keep_own_note"


class Day(World):
    """Starts with no store, and has one run."""

    def start(self, say):
        self.open().start_run("open")

    def learn(self, say):
        note(self.open(), "open", say, KEPT, ACCEPTED)

    def add(self, say):
        if not any(ADDED in each.text for each in self.open().notes()):
            self.open().add(text(ADDED))
        say(ADDED)

    def undo(self, say):
        self.open().undo("open")

    def expect(self, action):
        changes = {"review": {ACCEPTED: "main"}, "undo": dict.fromkeys([KEPT, ACCEPTED], "retired")}
        self.fates |= changes.get(action, {})


def first_day(root):
    """Runs under strace. What it prints is acknowledged."""

    def say(words):
        print(words, flush=True)

    world = Day(Path(root), team=False)
    store = Store.init(world.path)
    for action in ACTIONS:
        say(f"begin:{action}")
        getattr(world, action)(say)
        say(f"end:{action}:{store.repo.head()}")


class Point(NamedTuple):
    at: int
    said: list
    disk: Disk
    """Good only until the next point is taken."""


@pytest.fixture(scope="module")
def calls(template, tmp_path_factory):
    root = tmp_path_factory.mktemp("day").resolve()
    code = f"from {__name__} import first_day; first_day({str(root)!r})"
    calls = record([sys.executable, "-c", code], root, tmp_path_factory.mktemp("log") / "calls")
    *_, last = points(calls)
    modelled = {path: file and file[1] for path, file in last.disk.now().items()}
    real = {
        str(path.relative_to(root)): path.read_bytes() if path.is_file() else None
        for path in root.rglob("*")
        if not path.name.endswith("-shm")
    }
    assert modelled == real, "The recording missed a write."
    return calls


def points(calls, action=None):
    """The moment after each call of an action, or of any."""
    disk, said, under_way = Disk(), [], None
    for at, call in enumerate(calls):
        if call.name == "say":
            said = [*said, call.path]
            if call.path.startswith("begin:"):
                under_way = call.path.removeprefix("begin:")
        else:
            disk.apply(call)
        if under_way and action in (None, under_way):
            yield Point(at, said, disk)


def flushed_states(calls, action):
    """Each state of what is flushed, at the last point that has it, when the most is promised."""
    last = None
    for point in points(calls, action):
        if last and calls[point.at].name != "flush":
            last = point, last[1]
            continue
        listing = point.disk.after_cut()
        if last and listing != last[1]:
            yield last
        last = point, listing
    yield last


def faults_after(point, listing, root, by_hand=False):
    shutil.rmtree(root, ignore_errors=True)
    restore(listing, root)
    world = Day(root, False, point.said)
    if not (world.path / ".git").is_dir():
        return [f"After call {point.at}: The store is gone."]
    begun = [each.split(":")[1] for each in point.said if each.startswith("begin:")]
    ended = dict(each.split(":")[1:] for each in point.said if each.startswith("end:"))
    for action in ended:
        world.expect(action)
    under_way = None if begun[-1] in ended else begun[-1]
    faults = broken_promises(world, ended, under_way)
    if by_hand:
        commit_by_hand(world)
    if "propose" in ended and not run(lambda say: world.open().resume_run("open").closed).value():
        faults.append("A run that has ended takes notes again.")
    faults = faults or recover(world, under_way)
    if by_hand and under_way == "curate":
        # They may have committed its files. The run stays pending, and is then found to repeat.
        faults = [each for each in faults if not re.match("Before the next .*'pending']", each)]
    return [f"After call {point.at}: {each}" for each in faults]


def broken_promises(world, ended, under_way):
    """What plain git must show before hardwon has had a chance to repair anything."""
    log = git(world.path, "log", "--format=%H %(trailers:key=Curated-Run)", "main", check=False)
    faults = [f"main has lost its commit of {name}." for name in ended if ended[name] not in log]
    proposed = "Curated-Run: open" in log or git(world.path, "branch", "--list", "runs/open")
    if "propose" in ended and not proposed:
        faults.append("The proposal is gone.")
    if not under_way:
        status = git(world.path, "--no-optional-locks", "status", "--porcelain", check=False)
        faults += [f"A stale file looks like an edit: {status}"] if status else []
    return faults


def commit_by_hand(world):
    """A person comes first, deletes the locks as git tells them to, and commits every change."""
    for lock in (world.path / ".git").rglob("*.lock"):
        lock.unlink()
    git(world.path, "commit", "-qam", "By hand", "--allow-empty")


@pytest.mark.parametrize("action", ACTIONS)
def test_what_was_flushed_is_enough(calls, action, tmp_path):
    for point, listing in flushed_states(calls, action):
        assert not (faults := faults_after(point, listing, tmp_path / "cut")), "\n".join(faults)


@pytest.mark.parametrize("trial", trials(4, 200))
@pytest.mark.parametrize("action", ACTIONS)
def test_what_was_not_flushed_does_no_harm(calls, action, trial, tmp_path, chance):
    # SQLite's many writes would crowd out the rest.
    moments = [p.at for p in points(calls, action) if ".sqlite" not in calls[p.at].path]
    at = moments[-1] if trial % 4 == 0 else chance.choice(moments)
    point = next(point for point in points(calls, action) if point.at == at)
    listing = point.disk.after_cut(chance)
    faults = faults_after(point, listing, tmp_path / "cut", by_hand=trial % 8 in (3, 4))
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    ("action", "path", "finding"),
    [
        ("learn", "journal.jsonl", "keep_open_note is in no place"),
        ("learn", "learning.json", "keep_open_note is in no place"),
        ("learn", "hardwon/runs", "keep_open_note is in no place"),
        ("propose", "journal.jsonl", "takes notes again"),
        ("propose", "refs/heads/runs", "The proposal is gone"),
        ("curate", "refs/heads", "main has lost its commit"),
        ("curate", r"objects/\w\w", "main has lost its commit"),
        ("add", r"pending-checkout-\w+", "A stale file looks like an edit"),
        ("undo", "disk/store", "A stale file looks like an edit"),
    ],
)
def test_a_missing_flush_is_found(calls, action, path, finding, tmp_path):
    within = {point.at for point in points(calls, action)}
    fewer = [
        call
        for at, call in enumerate(calls)
        if not (at in within and call.name == "flush" and re.search(f"{path}$", call.path))
    ]
    *_, (point, listing) = flushed_states(fewer, action)
    assert finding in "\n".join(faults_after(point, listing, tmp_path / "cut"))


def test_blanks_after_a_note_and_locks_with_no_claim_do_no_harm(solo):
    run(solo.curate).value()
    folder = solo.path / ".git"
    with (folder / "hardwon/runs/open/journal.jsonl").open("ab") as journal:
        journal.write(bytes(40))
    for name in ("index", "refs/heads/main", "refs/heads/runs/open"):
        os.link(folder / "hardwon/our-lock", folder / f"{name}.lock")
    assert recover(solo) == []


def test_a_torn_pin_is_no_run_unless_it_has_notes(solo):
    def work(say):
        store = solo.open()
        for id in ("idle", "open"):
            (store.start_run(id).folder / "learning.json").write_bytes(b'{"version"' + bytes(90))
        with pytest.raises(FormatError, match="is damaged"):
            store.resume_run("open")
        with pytest.raises(Missing):
            store.resume_run("idle")
        return store.start_run("idle").section

    assert "keep_old_note" in run(work).value()
