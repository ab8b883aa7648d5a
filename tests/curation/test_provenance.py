"""A note says whether its commit is its run's seed, or only the base of the run's branch."""

import pytest

from hardwon import Store
from tests.support.judging import approving
from tests.support.stores import git, propose

TEXT = "Run the migrations before the tests."


def exported(store, folder):
    store.export(folder, format="pi-agent-learn")
    [file] = (folder / "learnings").glob("L-*.md")
    return file.read_text()


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize("seed_is_gone", [False, True])
def test_a_branchs_base_is_marked_as_such(tmp_path, seed_is_gone, held):
    store = Store.init(tmp_path / "store")
    base = git(store.path, "rev-parse", "main")
    store.add("The office closes at six.", slug="office")
    seed = git(store.path, "rev-parse", "main")
    propose(store, "r1", TEXT)
    git(store.path, "reset", "--hard", base if seed_is_gone else seed)
    store.curate(judge=None if held else approving)
    if held:
        [entry] = store.held()
        assert not entry.evidence
        store.accept(entry.id)
    if not seed_is_gone:
        git(store.path, "rm", "office.md")
        git(store.path, "commit", "-m", "Drop a note")
    text = exported(store, tmp_path / "out")
    assert f"  sha: {base if seed_is_gone else seed}\n" in text
    assert ("  shaFrom: branch-base\n" in text) == seed_is_gone
