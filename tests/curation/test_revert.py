"""A person's change is taken back whole: files, review queue and counts."""

import shutil

import pytest

import hardwon
from tests.support.stores import Judge, all_objects, assert_sound, git, propose, teach, texts, use

OLD, NEW = "The limit is 60 calls a minute.", "The limit is 25 calls a minute."
CLASH = {("contradicts", "25 calls", "60 calls"): 0.91}


@pytest.fixture
def store(tmp_path):
    store = hardwon.Store.init(tmp_path / "memory", semantic=False)
    store.add(OLD, slug="old")
    propose(store, "r", NEW)
    store.curate(Judge(CLASH))
    return store


def state(store):
    trees = git(store, "rev-parse", "main^{tree}", f"{store.repo.review().sha}^{{tree}}")
    stats = store.stats()._replace(commit="")
    return trees, stats, store.fates(), store.past_run("r"), store.held(rejected=True)


def recorded(store, change):
    with store.recording() as changes:
        change()
    [id] = changes
    return id


@pytest.mark.parametrize(
    "decide",
    [
        lambda store, id: store.accept(id),
        lambda store, id: store.accept(id, replace=True, text="The limit is 20 calls."),
        lambda store, id: store.accept(id, text=OLD),
        lambda store, id: store.accept_all([id]),
        lambda store, id: store.reject(id),
        lambda store, id: store.retire("old"),
        lambda store, id: store.edit("old", "There is no limit."),
        lambda store, id: store.pin("old"),
        lambda store, id: store.keep("old"),
    ],
)
def test_all_is_as_it_was_even_in_a_rebuilt_cache(store, decide):
    before, [held] = state(store), store.held()
    change = recorded(store, lambda: decide(store, held.id))
    store.revert(change)
    assert state(store) == before
    with pytest.raises(hardwon.Blocked, match="changed again"):
        store.revert(change)
    copy = shutil.copytree(
        store.path, store.path.with_name("copy"), ignore=shutil.ignore_patterns("*.sqlite*")
    )
    assert state(hardwon.Store.open(copy, semantic=False)) == before
    assert_sound(store)


def test_other_changes_stay_and_a_later_one_to_the_same_note_blocks(store):
    [held] = store.held()
    change = recorded(store, lambda: store.accept(held.id, replace=True))
    teach(store, "later", "Totals are in cents.")
    store.revert(change)
    assert texts(store) == sorted([OLD, "Totals are in cents."])
    assert len([line for line in store.read("MEMORY.md").splitlines() if ".md" in line]) == 2
    change = recorded(store, lambda: store.accept(held.id, replace=True))
    store.edit(held.id, "The limit is 30 calls.")
    with pytest.raises(hardwon.Blocked, match="changed again"):
        store.revert(change)
    for odd in ("", "main", f"{store.past_run('later').sha}.", "\0.\0"):
        with pytest.raises(hardwon.Missing):
            store.revert(odd)


def test_a_note_that_was_on_main_for_a_moment_is_purged_from_there_too(store):
    [held] = store.held()
    store.revert(recorded(store, lambda: store.accept(held.id)))
    store.purge(store.plan_purge(held.id))
    assert b"25 calls" not in all_objects(store)


def test_a_note_sent_back_and_rejected_is_listed_last_and_can_be_accepted(store):
    use(store, "reader", store.note("old").id)
    teach(store, "first", "Totals are in cents.")
    [child] = teach(store, "second", "Refunds are negative.").accepted
    store.undo("first", spread=True)
    [clash] = [each for each in store.held() if each.text == NEW]
    store.reject(child.id)
    store.reject(clash.id)
    assert [each.id for each in store.held(rejected=True)] == [child.id, clash.id]
    assert store.accept_all([child.slug]).notes[0].status == "active"
    assert [each.id for each in store.held(rejected=True)] == [clash.id]
