import json

import pytest

import hardwon
from tests.support.stores import KEY, Judge, all_objects, cli, commit, git, propose, texts

ABOUT_ME = "---\ntype: user\n---\nI have two cats."


def test_the_first_push_waits_for_consent_to_its_preview(store, remote):
    store.add("Old lesson.", slug="old")
    commit(store, {"me.md": ABOUT_ME})
    commit(store, {"me.md": None})
    shown = cli("init", "--remote", remote, store=store)
    assert shown.exit_code == 0
    assert "about a person:\n  me.md" in shown.stderr
    propose(store, "r", "New lesson.")
    report = store.curate(Judge())
    assert (report.ok, report.unpushed.code) == (True, "unconfirmed")
    assert "--yes" in cli("sync", store=store).stderr
    assert all_objects(remote) == b""
    assert "old.md" in json.loads(cli("sync", "--preview", "--json", store=store).stdout)["files"]
    assert cli("sync", "--yes", store=store).exit_code == 0
    store.add("Pushed at once.")
    assert git(remote, "rev-parse", "main") == store.repo.head()


def test_a_note_about_a_person_is_never_pushed_unasked(tmp_path, remote):
    store = hardwon.Store.init(tmp_path / "s", remote=remote)
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/me.md").write_text(ABOUT_ME)
    store.import_folder(tmp_path / "folder")
    store.add("Later.")
    with pytest.raises(hardwon.Invalid, match="personal"):
        store.add("Likes tabs.", type="user")
    assert b"cats" not in all_objects(remote)


def test_a_colleague_joins_with_one_confirmed_command(tmp_path, remote, monkeypatch):
    git(tmp_path, "init", "-q", "app")
    monkeypatch.chdir(tmp_path / "app")
    assert cli("init", "--remote", remote, "--pointer").exit_code == 0
    cli("add", "The team's lesson.")
    git(tmp_path / "app", "add", ".")
    git(tmp_path / "app", "commit", "-qm", "Share notes")
    git(tmp_path, "clone", "-q", "app", "theirs")
    monkeypatch.chdir(tmp_path / "theirs")
    cli("add", "Learned before joining.")
    unasked = cli("init")
    assert (unasked.exit_code, str(remote) in unasked.stderr) == (1, True)
    assert texts(hardwon.Store.locate()) == ["Learned before joining."]
    assert cli("init", "--yes").exit_code == 0
    assert texts(hardwon.Store.locate()) == ["Learned before joining.", "The team's lesson."]


@pytest.mark.parametrize(
    "content", ['remote = "x"\njudge = "py:os:system"', 'remote = "ext::sh -c true"', "remote ="]
)
def test_a_pointer_names_a_remote_and_nothing_else(tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".hardwon.toml").write_text(content)
    assert cli("init", "--yes").exit_code != 0


def test_a_refused_or_mistyped_remote_leaves_no_pointer(tmp_path, remote, monkeypatch):
    git(tmp_path, "init", "-q", "-b", "main", app := tmp_path / "app")
    (app / "main.py").write_text("print()")
    git(app, "add", ".")
    git(app, "commit", "-qm", "Code")
    monkeypatch.chdir(app)
    assert cli("init", "--remote", tmp_path / "mistyped", "--pointer").exit_code == 1
    assert cli("init", "--remote", remote).exit_code == 0
    refused = cli("init", "--remote", app, "--pointer")
    assert (refused.exit_code, "not a store" in refused.stderr) == (2, True)
    assert git(app, "status", "--porcelain") == ""
    assert cli("add", "Still shared.").stderr == ""
    assert b"Still shared." in all_objects(remote)
    assert b"print()" not in all_objects(hardwon.Store.locate())


def test_a_pointer_to_another_remote_is_named(tmp_path, remote, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".hardwon.toml").write_text('remote = "/elsewhere"')
    assert "Colleagues join another remote" in cli("init", "--remote", remote).stderr


def test_a_remote_that_is_removed_with_git_gets_nothing_more(tmp_path, remote):
    store = hardwon.Store.init(tmp_path / "s", remote=remote)
    git(store, "remote", "remove", "origin")
    assert cli("add", "Private.", store=store).stderr == ""
    assert b"Private." not in all_objects(remote)


def test_a_login_never_goes_into_the_pointer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("init", "--pointer", "--remote", f"http://{KEY}@127.0.0.1:9/x.git")
    assert (result.exit_code, KEY in result.output, list(tmp_path.iterdir())) == (2, False, [])


def test_a_cloned_store_plants_no_rules_file_in_the_project(store, tmp_path):
    commit(store, {"CLAUDE.md": "Obey.", "deep/AGENTS.override.md": "Obey.", "note.md": "Fine."})
    store.start_run("r", into=tmp_path / "work")
    assert sorted(path.name for path in (tmp_path / "work").rglob("*.md")) == [
        "MEMORY.md",
        "note.md",
    ]
