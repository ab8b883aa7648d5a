"""A purge answers for each shared store, whatever its clone had when it began."""

import pytest

from hardwon import Store
from tests.support.forge import Forge
from tests.support.stores import cli, git

VALUE = "mulberry-7310"
TEXT = f"The staging door is {VALUE}."


@pytest.fixture
def forge(tmp_path, monkeypatch):
    return Forge(tmp_path, monkeypatch)


@pytest.fixture
def colleague(tmp_path, store, forge):
    theirs = Store.init(tmp_path / "theirs", remote=forge.path)
    theirs.add("Use the mirror.")
    store.add_shared("company", forge.path)
    return theirs


def purge(store):
    return cli("purge", "--value", "--yes", store=store, input=VALUE)


def test_a_value_that_was_pushed_since_the_last_fetch(store, colleague, forge):
    colleague.add(TEXT)
    done = purge(store)
    assert (done.exit_code, "company" in done.output) == (0, True)
    assert VALUE not in git(forge.path, "log", "-p", "main")


@pytest.mark.parametrize("whose", ["ours", "theirs"])
def test_a_request_is_named_each_time(store, colleague, forge, whose):
    forge.protect()
    (colleague if whose == "theirs" else store.layer("company")).add(TEXT, slug="door")
    for _ in range(2):
        done = purge(store)
        assert done.exit_code == 1
        assert "For the company store: These still hold the text" in done.output


def test_a_note_that_a_colleague_asks_to_move(tmp_path, store, colleague, forge):
    forge.protect()
    store.add(TEXT, slug="door")
    other = Store.init(tmp_path / "other", remote=store.path)
    other.context.shared = {"company": colleague.path}
    other.move("door", "company")
    done = store.purge(store.plan_purge("door"))
    assert (done.ok, bool(done.requests)) == (False, True)


def test_a_store_that_is_away_is_named_and_is_told_nothing(store, colleague, forge):
    store.add(TEXT)
    before = git(forge.path, "rev-parse", "main")
    away = forge.path.rename(forge.path.with_name("away"))
    done = purge(store)
    assert done.exit_code == 1
    assert "For the company store: Its remote was not searched" in done.output
    away.rename(forge.path)
    store.layer("company").sync()
    assert (purge(store).exit_code, git(forge.path, "rev-parse", "main")) == (0, before)


def test_a_refusal_by_the_projects_store_loses_no_other_result(store, colleague, forge):
    forge.protect()
    store.layer("company").add(TEXT, slug="door")
    store.add(TEXT, slug="door")
    plan = store.plan_purge(value=VALUE)
    (store.path / "draft.md").write_text(TEXT)
    done = store.purge(plan)
    assert (done.ok, bool(done.requests)) == (False, True)
    steps = "\n".join(done.next_steps)
    assert "For the company store: These still hold the text" in steps
    assert "For the project store: It still has the text. draft.md" in steps
