"""A cache with bytes flipped, pages lost or its end cut off. None of that may show."""

import os
import re

import pytest

from tests.faults.checks import recover
from tests.faults.children import run, trials
from tests.support.stores import commit

PAGE = 4096


def flip(data, chance, count):
    # A young cache is mostly empty room, so aim at the bytes that hold something.
    used = [found.start() for found in re.finditer(b"[^\0]", data)]
    for at in chance.sample(used, count):
        data[at] ^= 1 << chance.randrange(8)


def cut(data, chance):
    del data[chance.randrange(len(data)) :]


def replace_page(data, chance, content):
    at = chance.randrange(len(data) // PAGE) * PAGE
    data[at : at + PAGE] = content


DAMAGE = {
    "one bit": lambda data, chance: flip(data, chance, 1),
    "ten bits": lambda data, chance: flip(data, chance, 10),
    "cut": cut,
    "blank page": lambda data, chance: replace_page(data, chance, bytes(PAGE)),
    "random page": lambda data, chance: replace_page(data, chance, chance.randbytes(PAGE)),
}


def cache_of(world):
    [path] = (world.path / ".git" / "hardwon").glob("cache-*.sqlite")
    return path


def checkpoint(world):
    """Bring all that the log holds into the file itself."""
    query = "PRAGMA wal_checkpoint(TRUNCATE)"
    run(lambda say: world.open().repo.cache.connect().execute(query).fetchall()).value()


@pytest.mark.parametrize("trial", trials(3, 60))
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_changes_nothing(solo, damage, trial, chance):
    checkpoint(solo)
    data = bytearray(cache_of(solo).read_bytes())
    DAMAGE[damage](data, chance)
    cache_of(solo).write_bytes(data)
    assert not (faults := recover(solo, "review")), "\n".join(faults)


@pytest.mark.parametrize("trial", trials(1, 20))
@pytest.mark.parametrize("damage", ["ten bits", "cut"])
@pytest.mark.parametrize("suffix", ["-wal", "-shm"])
def test_a_damaged_log_changes_nothing(solo, suffix, damage, trial, chance):
    def die_with_the_cache_open(say):
        store = solo.open()
        store.notes()
        solo.curate(say)
        os._exit(0)

    run(die_with_the_cache_open)
    path = cache_of(solo).with_name(cache_of(solo).name + suffix)
    data = bytearray(path.read_bytes())
    DAMAGE[damage](data, chance)
    path.write_bytes(data)
    assert not (faults := recover(solo, "review")), "\n".join(faults)


@pytest.mark.parametrize(
    ("sound", "damaged"),
    [(b"config, mask", b"confif, mask"), (b"CREATE TABLE meta", b"CREATE TAB\xcdE meta")],
)
def test_a_flipped_bit_in_the_schema_changes_nothing(solo, sound, damaged):
    checkpoint(solo)
    data = cache_of(solo).read_bytes()
    assert sound in data
    cache_of(solo).write_bytes(data.replace(sound, damaged))
    assert not (faults := recover(solo)), "\n".join(faults)


def test_damage_that_is_met_after_a_commit_does_not_undo_its_success(solo):
    """Accepting a note reads this index only to add the new commit to it."""
    query = "SELECT rootpage FROM sqlite_master WHERE name = 'ranks_born'"
    page = run(lambda say: solo.open().repo.view().db.execute(query).fetchone()[0]).value()
    checkpoint(solo)
    with cache_of(solo).open("r+b") as file:
        file.seek((page - 1) * PAGE)
        file.write(bytes(PAGE))
    assert not (faults := recover(solo, "review")), "\n".join(faults)


def test_a_flipped_letter_reaches_no_prompt(solo):
    """SQLite has no checksums, so it reads such a file without complaint."""
    checkpoint(solo)
    cache_of(solo).write_bytes(cache_of(solo).read_bytes().replace(b"is slow", b"is slog"))

    def prompt(say):
        started = solo.open().start_run("next")
        return started.section + started.recall("keep_old_note")

    shown = run(prompt).value()
    assert "keep_old_note" in shown
    assert "slog" not in shown


@pytest.mark.parametrize(
    "damage",
    [
        "snapshots SET mask = CAST(replace(mask, char(2), char(1)) AS BLOB)",
        "snapshots SET config = replace(config, '200', '1')",
        "listings SET data = CAST('Damaged' AS BLOB)",
        "docs SET data = CAST('Damaged' AS BLOB)",
        *(f"docs SET {name} = 'Damaged'" for name in ("line", "description", "path", "note_id")),
    ],
)
def test_nothing_that_a_run_is_shown_follows_a_damaged_value(store, tmp_path, damage):
    store.add("Listed, on ports.")
    store.retire(store.add("Retired, on ports.").slug)
    commit(store, {"unlisted.md": "Unlisted, on ports."})

    def shown(name):
        started = store.start_run(name, into=tmp_path / name)
        copy = {path.name: path.read_bytes() for path in (tmp_path / name).glob(".learning/*")}
        return started.section, started.given, copy, started.recall("unlisted ports")

    before = shown("before")
    assert store.repo.view().db.execute(f"UPDATE {damage}").rowcount
    assert shown("after") == before
