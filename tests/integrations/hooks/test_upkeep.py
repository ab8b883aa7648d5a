"""What the agent and the person hear about notes that need care, without running `review`."""

import os
import time

import pytest

import hardwon
from hardwon.errors import Unreachable
from hardwon.evidence.stale import MANY_RUNS
from hardwon.integrations.hooks.notices import take_news
from hardwon.integrations.hooks.upkeep import check_notes
from tests.support.histories import days_later
from tests.support.stores import cli, git

GONE = "(may be out of date: the project no longer has scripts/deploy.sh)"


@pytest.fixture
def project(tmp_path, store):
    (folder := tmp_path / "app" / "scripts").mkdir(parents=True)
    (folder / "deploy.sh").touch()
    git(folder.parent, "init", "-q")
    store.working_in(folder.parent)
    store.add("Deploy with scripts/deploy.sh.", slug="deploy", commands="kubectl apply")
    return folder.parent


def check(store, project):
    return check_notes([store], project, counts_mistakes=False)


def heard(store, project):
    """Whether the caveat is in the section, a search, an opened note and a reminder."""
    run = store.start_run(os.urandom(4).hex(), project=project)
    texts = run.section, run.recall("deploy"), run.read("deploy"), run.remind("kubectl apply")
    assert all("scripts/deploy.sh" in text for text in texts)
    return {GONE in text for text in texts}


def test_a_missing_file_is_told_to_the_agent_and_once_to_the_person(store, project):
    assert (check(store, project), heard(store, project)) == ([], {False})
    (project / "scripts/deploy.sh").unlink()
    [message] = check(store, project)
    assert "deploy may need a change: it names scripts/deploy.sh" in message
    assert (check(store, project), heard(store, project)) == ([], {True})
    assert "deploy" not in (store.repo.private / "stale-marks.json").read_text()


@pytest.mark.parametrize("cure", ["file", "edit", "keep"])
def test_the_caveat_ends_at_once(store, project, cure):
    (project / "scripts/deploy.sh").unlink()
    check(store, project)
    if cure == "file":
        (project / "scripts/deploy.sh").touch()
    elif cure == "edit":
        store.edit("deploy", "Deploy by hand, since scripts/deploy.sh was removed.")
    else:
        store.keep("deploy", project=project)
    assert heard(store, project) == {False}
    assert check(store, project) == []


def test_an_unused_note_says_so(store, project, monkeypatch):
    for number in range(MANY_RUNS):
        store.start_run(f"r{number}").propose("success")
    store.curate(None)
    assert check(store, project) == []
    days_later(monkeypatch, 30)
    assert "none used it" in check(store, project)[0]
    assert "may be out of date: it is old" in store.start_run("last").section
    assert "no run has used it" in cli("show", "deploy", store=store).stdout


def test_the_age_of_the_oldest_held_note_is_told(store, monkeypatch):
    now = time.time()
    for days, text in ((9, "Install with uv."), (2, "Tabs are four wide.")):
        monkeypatch.setattr("time.time", lambda days=days: now - days * 86_400 - 60)
        run = store.start_run(f"r{days}")
        run.learn("lesson", text)
        run.propose()
        store.curate(None)
    monkeypatch.setattr("time.time", lambda: now)
    assert "2 notes wait for 'hardwon review'. The oldest has waited 9 days." in take_news([store])
    assert "The oldest held note has waited 9 days." in cli("review", "--list", store=store).stdout


def test_a_silent_remote_is_told_after_a_day(tmp_path, remote, monkeypatch):
    store = hardwon.Store.init(tmp_path / "shared", remote=str(remote))
    away, now = remote.rename(tmp_path / "away"), time.time()
    with pytest.raises(Unreachable):
        store.repo.remote.fetch_main()
    assert take_news([store]) == ""
    monkeypatch.setattr("time.time", lambda: now + 3.5 * 86_400)
    assert "remote has not answered for 3 days" in take_news([store])
    assert take_news([store]) == ""
    away.rename(remote)
    store.repo.remote.fetch_main()
    assert store.repo.remote.silent_since() is None
