"""What must hold after any fault. Each check returns a sentence for everything that is wrong."""

import json
import re
import subprocess
from collections import Counter, defaultdict

from tests.faults.children import run
from tests.faults.world import MARK, runs_in, text
from tests.support.stores import all_objects, git


def recover(world, action=None):
    """Check the wreck, do the action again and every other step after it, and check the result."""
    if action:
        world.expect(action)
    faults = fsck(world) + accounted_for(world)
    for step in (*([getattr(world, action)] if action else []), world.finish):
        ended = run(step)
        world.acknowledge(ended.said)
        if ended.error or ended.crash:
            return [*faults, f"The next {step.__name__} failed: {ended.error or ended.crash}"]
    return faults + fsck(world) + settled(world)


def fsck(world):
    faults = []
    for path in world.repositories():
        command = ["git", "fsck", "--strict", "--no-dangling"]
        done = subprocess.run(command, cwd=path, capture_output=True, text=True)
        if done.returncode:
            faults.append(f"git fsck fails in {path.name}: {done.stdout}{done.stderr}")
    return faults


def accounted_for(world):
    """With no write in between, hardwon shows each acknowledged note in exactly one place."""
    ended = run(lambda say: _shown(world))
    if ended.error or ended.crash:
        return [f"Reading failed: {ended.error or ended.crash}"]
    places = ended.value()
    return [
        f"Before the next write, {mark} is in {places.get(mark, 'no place')}."
        for mark, fate in world.fates.items()
        if len(places.get(mark, ())) != 1 and fate and not _is_elsewhere(world, mark, places)
    ]


def _is_elsewhere(world, mark, places):
    """Notes of other machines need not have arrived yet."""
    return world.team and mark not in places and re.search("_(far|away|their)_", mark)


def _shown(world):
    store = world.open()
    curated = git(store, "log", "--format=%(trailers:key=Curated-Run,valueonly)", "main").split()
    waiting = [each for each in runs_in(store) if each.id not in curated]
    found = {
        "main": store.notes(),
        "retired": store.notes("retired"),
        "held": store.held(),
        "refused": [entry for entry in store.held(rejected=True) if entry.reason],
        "pending": [each for started in waiting for each in started.candidates],
    }
    return _places({place: [each.text for each in notes] for place, notes in found.items()})


def _places(texts):
    """Only a note's whole text counts."""
    places = defaultdict(list)
    for place, found in texts.items():
        for each in found:
            if (mark := MARK.search(each)) and each.strip() == text(mark[0]):
                places[mark[0]].append(place)
    return dict(places)


def settled(world):
    """When all is done, plain git finds each note where it belongs, and hardwon agrees."""
    files = _files(world.path, "main")
    index = files.pop("MEMORY.md")
    notes = {path: data for path, data in files.items() if path.endswith(".md")}
    entries = map(json.loads, _files(world.path, "refs/hardwon/review", "entries").values())
    retired = [notes.pop(path) for path in [*notes] if "status: retired" in notes[path]]
    texts = {
        place: [data.rpartition("---\n")[2] for data in found]
        for place, found in (("main", notes.values()), ("retired", retired))
    }
    for entry in entries:
        place = "held" if entry["status"] == "held" else "refused"
        texts.setdefault(place, []).extend([entry["text"]] if entry["reason"] else [])
    places = _places(texts)
    faults = [
        f"In the end, {mark} is in {places.get(mark, 'no place')}, and belongs in {fate}."
        for mark, fate in world.fates.items()
        if places.get(mark) != ([fate] if fate else None)
    ]
    if sorted(re.findall(r"\]\((.+?)\)", index)) != sorted(notes):
        faults.append("The index does not have one line for each note.")
    shown = run(lambda say: _shown(world))
    if shown.error or shown.crash or shown.value() != places:
        faults.append(f"hardwon and git disagree. {shown.error or shown.crash or ''}")
    return faults + _left_over(world) + _not_purged(world)


def _left_over(world):
    log = git(world.path, "log", "--format=%(trailers:key=Curated-Run,valueonly)", "main")
    found = {
        "Runs were curated twice": [id for id, n in Counter(log.split()).items() if n > 1],
        "The working tree is not clean": git(world.path, "status", "--porcelain"),
        "Run branches are left": git(world.path, "for-each-ref", "refs/heads/runs"),
        "Git's locks are left": [
            str(lock.relative_to(world.path))
            for lock in (world.path / ".git").rglob("*.lock")
            if ".git/hardwon/" not in str(lock)
        ],
    }
    if world.team:
        ours = git(world.path, "rev-parse", "main")
        theirs = git(world.remote, "for-each-ref", "--format=%(objectname)", "refs/heads")
        found["The remote is not in step"] = theirs != ours and theirs
    return [f"{what}: {value}" for what, value in found.items() if value]


def _not_purged(world):
    if not (gone := [mark.encode() for mark, fate in world.fates.items() if fate is None]):
        return []
    kept = {path.name: path.read_bytes() for path in world.path.rglob("*") if path.is_file()}
    kept["git's objects"] = all_objects(world.path)
    if world.team:
        kept["the remote's history"] = git(world.remote, "log", "-p", "--all").encode()
    return [f"The purged text is in {name}." for name in kept if any(m in kept[name] for m in gone)]


def _files(repository, ref, folder="."):
    """Every file of a commit, from one git command."""
    lines = git(repository, "grep", "-z", "", ref, "--", folder, check=False).split("\n")
    files = defaultdict(str)
    for name, _, line in (each.partition("\0") for each in filter(None, lines)):
        files[name.removeprefix(f"{ref}:")] += f"{line}\n"
    return files
