"""A person's change is taken back whole: files, review queue and counts."""

import shutil

import pytest

import hardwon
from tests.support.forge import Forge
from tests.support.stock import prove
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
        lambda store, id: store.undo("r"),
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


@pytest.mark.parametrize(
    "change", [lambda store: store.stop("old", False), lambda store: store.edit("old", "No limit.")]
)
def test_a_persons_stop_acts_again_and_a_colleagues_still_does_not(store, change):
    store.edit("old", commands=["curl"])
    store.stop("old")
    store.revert(recorded(store, lambda: change(store)))
    assert (store.note("old").stop, store.unconfirmed_stops()) == (True, [])
    shutil.rmtree(store.repo.private / "stops")  # As on another machine.
    store.revert(recorded(store, lambda: change(store)))
    assert [note.slug for note in store.unconfirmed_stops()] == ["old"]


def test_after_a_purge_nothing_brings_its_text_back(store):
    change = recorded(store, lambda: store.edit("old", "There is no limit."))
    store.purge(store.plan_purge(value="60 calls a minute"))
    with pytest.raises(hardwon.Missing, match="purge"):
        store.revert(change)
    assert b"60 calls" not in all_objects(store)


@pytest.fixture
def forge(tmp_path, monkeypatch):
    return Forge(tmp_path, monkeypatch)


@pytest.fixture
def pair(tmp_path, forge):
    """Two people's clones. The first has a held note that clashes with one that both have."""
    mine = hardwon.Store.init(tmp_path / "mine", remote=forge.path, semantic=False)
    mine.add(OLD, slug="old")
    propose(mine, "r", NEW)
    mine.curate(Judge(CLASH))
    return mine, hardwon.Store.init(tmp_path / "theirs", remote=forge.path, semantic=False)


def test_it_reaches_a_colleague_and_never_overwrites_their_unfetched_edit(pair):
    mine, theirs = pair
    [held] = mine.held()
    mine.revert(recorded(mine, lambda: mine.accept(held.id, replace=True)))
    theirs.sync()
    assert (texts(theirs), mine.held()) == ([OLD], [held])
    change = recorded(mine, lambda: mine.accept(held.id, replace=True))
    theirs.sync()
    theirs.edit(held.id, "The limit is 30 calls.")
    with pytest.raises(hardwon.Blocked, match="changed again"):
        mine.revert(change)
    assert texts(mine) == ["The limit is 30 calls."]


@pytest.mark.parametrize("merged_first", [None, "merge", "squash"])
def test_on_a_protected_main_it_goes_by_request(pair, forge, merged_first):
    mine, theirs = pair
    forge.protect()
    [held] = mine.held()
    change = recorded(mine, lambda: mine.accept(held.id, replace=True))
    if merged_first:
        forge.merge(how=merged_first)
        mine.sync()
    mine.revert(change)
    for branch in forge.branches():
        forge.merge(branch, how="squash")
    for each in pair:
        each.sync()
        assert texts(each) == [OLD]
        assert_sound(each)
    assert (mine.held(), mine.requests()) == ([held], [])
    assert (mine.fates()[:3], theirs.fates()[:3]) == ((0, 1, 0), (0, 0, 0))


def test_a_held_note_counts_as_accepted_only_once_it_is(pair):
    mine, theirs = pair
    assert (mine.fates()[:3], theirs.fates()[:3]) == ((0, 1, 0), (0, 0, 0))
    mine.accept(mine.held()[0].id, text=OLD)  # It repeats a note, so it gets no file.
    theirs.sync()
    assert mine.fates()[:3] == theirs.fates()[:3] == (1, 0, 0)


@pytest.mark.parametrize("run", ["author", "first", "user"])
def test_an_undone_runs_workflow_proof_and_uses_come_back(store, run):
    prove(store)
    teach(store, "user", OLD)
    assert store.repo.view().ledger.use_counts()
    before = (
        state(store),
        store.workflows(),
        store.past_run(run),
        store.repo.view().ledger.use_counts(),
    )
    change = recorded(store, lambda: store.undo(run))
    store.revert(change)
    assert (
        state(store),
        store.workflows(),
        store.past_run(run),
        store.repo.view().ledger.use_counts(),
    ) == before
    with pytest.raises(hardwon.Blocked):
        store.revert(change)


def test_taking_back_a_second_undo_leaves_the_first(store):
    teach(store, "first", "Totals are in cents.")
    teach(store, "second", "Exports need a header row.")
    store.undo("first")
    store.revert(recorded(store, lambda: store.undo("first", spread=True)))
    assert store.past_run("first").undone
    assert sorted(texts(store)) == ["Exports need a header row.", OLD]


def test_an_undo_in_two_stores_is_taken_back_in_both_or_neither(store):
    personal = hardwon.Store.personal(semantic=False)
    moved, _ = teach(store, "two", "Answer briefly.", "Totals are in cents.").accepted
    store.move(moved.id, "personal")
    before = texts(store), texts(personal)
    with store.recording() as changes:
        store.undo("two")
    assert (len(changes), texts(personal)) == (2, [])
    store.revert_all(changes)
    assert (texts(store), texts(personal)) == before
    with store.recording() as changes:
        store.undo("two")
    personal.restore(moved.id)
    with pytest.raises(hardwon.Blocked):
        store.revert_all(changes)
    assert store.past_run("two").undone


@pytest.mark.parametrize("how", ["pushed", "requested", "merged"])
@pytest.mark.parametrize("run", ["taught", "author"])
def test_an_undo_that_is_taken_back_is_so_for_a_colleague_too(pair, forge, run, how):
    mine, theirs = pair
    teach(prove(mine), "taught", "Totals are in cents.")
    if how != "pushed":
        forge.protect()
    change = recorded(mine, lambda: mine.undo(run))
    if how == "merged":
        forge.merge(how="squash")
        mine.sync()
    elif how == "pushed":
        theirs.add("Exports need a header row.")
    mine.revert(change)
    for branch in forge.branches() if how != "pushed" else ():
        forge.merge(branch, how="squash")
    for each in pair:
        each.sync()
        assert not each.past_run(run).undone
        assert "Totals are in cents." in texts(each)
        assert each.workflows()[0].status == "active"
