import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import hardwon
from hardwon.store.locate import default_store
from tests.support.stores import (
    KEY,
    SECRET,
    Judge,
    assert_sound,
    commit,
    git,
    propose,
    python,
    teach,
    texts,
    use,
)


def test_a_new_store_is_a_clean_repository_on_main(store):
    assert git(store, "branch", "--show-current") == "main"
    assert git(store, "ls-files").split() == [".hardwon/config.toml", "MEMORY.md"]
    assert_sound(store)


def test_init_again_keeps_the_notes(store):
    store.add("Keep me.")
    assert texts(hardwon.Store.init(store.path)) == ["Keep me."]


def test_racing_inits_make_one_store(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: hardwon.Store.init(tmp_path / "s").add(f"Note {n}."), range(6)))
    assert len(hardwon.Store.open(tmp_path / "s").notes()) == 6


@pytest.mark.parametrize("name", ["README.md", ".hardwon.toml"])
def test_init_leaves_other_folders_alone(tmp_path, name):
    (tmp_path / name).write_text("A project.")
    with pytest.raises(hardwon.Invalid, match="already has files"):
        hardwon.Store.init(tmp_path)
    git(tmp_path, "init", "-qb", "main")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-qm", "First")
    with pytest.raises(hardwon.Invalid, match="not a store"):
        hardwon.Store.init(tmp_path)


def test_open_never_finds_a_repository_above(store):
    (store.path / "inner").mkdir()
    with pytest.raises(hardwon.Missing, match="hardwon init"):
        hardwon.Store.open(store.path / "inner")


@pytest.mark.parametrize(
    "name",
    ["", ".git", ".git/config", ".git/objects", ".git/refs/heads", ".git/hardwon", ".git/info"],
)
def test_a_link_at_or_in_git_is_refused(store, tmp_path, name):
    store.add("One.")
    place = store.path / name
    place.rename(tmp_path / "elsewhere")
    place.symlink_to(tmp_path / "elsewhere")
    for step in (
        lambda: hardwon.Store.open(store.path),
        lambda: store.start_run("r"),
        lambda: store.add("Two."),
    ):
        with pytest.raises(hardwon.Unsafe):
            step()


@pytest.mark.parametrize("name", ["MEMORY.md", "new.md", "unrelated"])
def test_a_link_in_the_working_tree_is_never_written_through(store, tmp_path, name):
    target = tmp_path / "target"
    target.write_text("")
    (store.path / name).unlink(missing_ok=True)
    (store.path / name).symlink_to(target)
    with pytest.raises(hardwon.Unsafe):
        store.add("Text.", slug="new")
    assert target.read_text() == ""
    assert store.notes() == []


def test_hooks_and_filters_never_run(tmp_path, remote):
    store = hardwon.Store.init(tmp_path / "s", remote=remote)
    commit(store, {".gitattributes": "* filter=spy\n"})
    ran = tmp_path / "ran"
    hooks = store.path / ".git/hooks"
    hooks.mkdir()
    for name in ("pre-commit", "post-commit", "pre-push", "reference-transaction", "spy"):
        (hooks / name).write_text(f"#!/bin/sh\ntouch {ran}\ncat\n")
        (hooks / name).chmod(0o755)
    for key in ("filter.spy.clean", "filter.spy.smudge", "core.fsmonitor"):
        git(store, "config", key, hooks / "spy")
    teach(store, "r", "A lesson.")
    assert git(remote, "rev-parse", "main") == store.repo.head()
    assert not ran.exists()


def test_a_dirty_path_keeps_the_run_pending_and_the_edit_whole(store):
    (store.path / "MEMORY.md").write_text("# Mine\n")
    propose(store, "r", "A lesson.")
    report = store.curate(Judge())
    assert [(p.run, p.code) for p in report.pending] == [("r", "blocked")]
    assert "MEMORY.md" in report.pending[0].message
    assert (store.path / "MEMORY.md").read_text() == "# Mine\n"
    git(store, "commit", "-qam", "Mine")
    assert store.curate(Judge()).runs[0].accepted
    assert store.read("MEMORY.md").startswith("# Mine\n- [")


def test_edits_to_other_files_survive_staged_or_not(store):
    store.add("One.", slug="one")
    store.add("Two.", slug="two")
    for name in ("one.md", "two.md"):
        (store.path / name).write_text("Mine.")
    git(store, "add", "one.md")
    teach(store, "r", "A lesson.")
    assert git(store, "status", "--porcelain").split() == ["M", "one.md", "M", "two.md"]
    assert git(store, "diff", "--cached", "--name-only") == "one.md"
    assert "Mine" not in store.start_run("next").section


@pytest.mark.parametrize("state", ["MERGE_HEAD", "rebase-merge", "branch"])
def test_unfinished_git_work_keeps_the_run_pending(store, state):
    propose(store, "r", "A lesson.")
    if state == "branch":
        git(store, "switch", "-qc", "other")
    else:
        (store.path / ".git" / state).write_text(store.repo.head())
    assert store.curate(Judge()).pending[0].code == "blocked"
    assert store.pending() == ["r"]


def test_a_lock_that_is_not_ours_is_left(store):
    lock = store.path / ".git/index.lock"
    lock.touch()
    with pytest.raises(hardwon.Blocked, match="Another git command"):
        store.add("Text.")
    assert lock.exists()


CRASH = """
import os, signal, sys, hardwon
from hardwon.git import checkout, refs
from hardwon.store import writer
owner, name, when = {
    "intent": (checkout.Checkout, "update", 0),
    "files": (checkout.Checkout, "_write_index", 0),
    "index": (checkout.Checkout, "update", 1),
    "ref lock": (refs, "_link_with_retry", 2),
    "main": (writer.Writer, "_move_rest", 0),
}[sys.argv[2]]
real = getattr(owner, name)
def dying(*args):
    if when:
        real(*args)
    if when < 2 or args[1].name == "main.lock":
        os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, dying)
hardwon.Store.open(sys.argv[1]).curate(
    lambda q, s: 0.5 if q == "general" and "doubt" in s["text"] else float(q == "general")
)
"""


@pytest.mark.parametrize("person", [False, True])
@pytest.mark.parametrize("point", ["intent", "files", "index", "ref lock", "main"])
def test_a_crash_at_any_step_loses_nothing(store, point, person):
    store.add("Old.", slug="old")
    propose(store, "r", "A lesson.", "Some doubt.")
    assert python(CRASH, store.path, point).returncode == -9
    if person:
        for lock in (store.path / ".git").rglob("*.lock"):
            lock.unlink()
        (store.path / "old.md").write_text("Old.\n")
        git(store, "commit", "-qam", "By hand")
    store.curate(Judge({("general", "doubt"): 0.5}))
    assert texts(store) == ["A lesson.", "Old."]
    assert [held.text for held in store.held()] == ["Some doubt."]
    assert store.pending() == []
    assert store.read("MEMORY.md").count("A lesson.") == 1
    assert_sound(store)


WORK = """
import sys, hardwon
store = hardwon.Store.open(sys.argv[1])
for n in range(5):
    run = store.start_run(f"{sys.argv[2]}-{n}")
    run.learn("fact", f"Fact {n} of {sys.argv[2]}.")
    run.propose()
    assert store.curate(lambda q, s: float(q == "general")).ok
"""


def test_threads_and_processes_share_a_store(store):
    def in_thread(name):
        for n in range(5):
            propose(store, f"{name}-{n}", f"Fact {n} of {name}.")
            assert store.curate(Judge()).ok

    with ThreadPoolExecutor(6) as pool:
        threads = [pool.submit(in_thread, f"t{n}") for n in range(3)]
        processes = [pool.submit(python, WORK, store.path, f"p{n}") for n in range(3)]
    assert [future.result().stderr for future in processes] == [""] * 3
    assert [future.exception() for future in threads] == [None] * 3
    assert len(store.notes()) == 30
    assert git(store, "log", "--format=%B").count("Curated-Run:") == 30
    assert_sound(store)


def test_a_slow_judge_holds_no_lock(store):
    asked, go_on = threading.Event(), threading.Event()
    propose(store, "r", "Use port 80.")
    judge = Judge({("contradicts", "80", "81"): 1}, lambda: (asked.set(), go_on.wait(60)))
    with ThreadPoolExecutor(1) as pool:
        curating = pool.submit(store.curate, judge)
        assert asked.wait(60)
        store.add("Use port 81.")
        go_on.set()
    assert curating.result().runs[0].held[0].reason == "contradicts"
    assert {question.name for question in judge.calls[1]} == {
        "duplicate",
        "supersedes",
        "contradicts",
    }


@pytest.mark.parametrize("damage", ["delete", "garbage", "truncate"])
def test_the_cache_can_be_lost(store, damage):
    teach(store, "r1", "First lesson.", "Second lesson.")
    use(store, "r2", store.notes()[1].slug)
    before = store.notes(), store.start_run("a").section
    path = store.path
    store.repo.cache.connect().execute("PRAGMA wal_checkpoint(TRUNCATE)")
    for file in list(store.repo.private.glob("cache-*")):
        data = file.read_bytes()
        file.unlink()
        if damage != "delete" and file.suffix == ".sqlite":
            file.write_bytes(b"x" * 9000 if damage == "garbage" else data[:8192])
    again = hardwon.Store.open(path)
    assert (again.notes(), again.start_run("b").section) == before
    assert store.notes() == before[0]


def test_a_warm_seed_never_loads_git(store, tmp_path):
    teach(store, "r", "A lesson about ports.")
    code = (
        "import sys, hardwon\n"
        "run = hardwon.Store.open(sys.argv[1]).start_run('a', task='ports', into=sys.argv[2])\n"
        "run.learn('fact', 'New.'); run.recall('ports')\n"
        "print('pygit2' in sys.modules, 'subprocess' in sys.modules)"
    )
    for work in (tmp_path / "new", tmp_path):  # Only in one that exists are notes checked for age.
        done = python(code.replace("'a'", repr(f"in-{len(work.parts)}")), store.path, work)
        assert done.stdout == "False False\n"


def test_main_moved_back_by_hand_is_honoured(store):
    teach(store, "r1", "First.")
    use(store, "r2", store.notes()[0].slug)
    teach(store, "r3", "Second.")
    git(store, "reset", "-q", "--hard", "HEAD~2")
    assert [(note.text, note.uses) for note in store.notes()] == [("First.", 0)]


def test_packed_refs_are_read_and_cleared(store):
    propose(store, "r", "A lesson.")
    git(store, "gc", "-q")
    assert hardwon.Store.open(store.path).curate(Judge()).runs[0].accepted
    assert git(store, "branch", "--format=%(refname:short)") == "main"
    assert_sound(store)


def test_loose_objects_are_packed(store, monkeypatch):
    monkeypatch.setattr("hardwon.store.repository._LOOSE_PER_FOLDER", -1)
    (store.path / ".git/objects/17").mkdir(exist_ok=True)
    teach(store, "r", "A lesson.")
    assert git(store, "count-objects").startswith("0 objects")
    assert teach(store, "s", "Another.").accepted


def test_a_bad_commit_reaches_no_prompt_and_is_named(store, tmp_path, caplog):
    os.symlink("/etc/hostname", store.path / "link.md")
    files = {"leak.md": f"Use {KEY}.", "odd.md": b"\xff\xfe", "good.md": "Fine."}
    index = "".join(f"- [x]({name}) — line of {name}\n" for name in [*files, "link.md"])
    commit(store, files | {"MEMORY.md": index + f"- [y](good.md) — {KEY}\n"})
    run = store.start_run("r", into=tmp_path)
    assert [line for line in run.section.splitlines() if line[:1] == "-"] == [
        "- [x](good.md) — line of good.md"
    ]
    assert all(name in caplog.text for name in ("leak.md", "odd.md", "link.md", "MEMORY.md"))
    assert (
        KEY not in caplog.text + run.recall("use") + (tmp_path / ".learning/MEMORY.md").read_text()
    )
    assert [path.name for path in (tmp_path / ".learning").glob("[a-z]*.md")] == ["good.md"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("format = 2", "Upgrade hardwon"),
        ('judge = "py:os:system"', "unknown key"),
        ("budget = 3", "from 1024"),
        ("budget = ", "not valid TOML"),
    ],
)
def test_a_bad_config_names_its_fault(store, config, message):
    commit(store, {".hardwon/config.toml": config})
    with pytest.raises(hardwon.FormatError, match=message):
        store.start_run("r")


def test_a_config_as_windows_saves_it(store):
    commit(store, {".hardwon/config.toml": "\ufeff# Ours\r\n\r\nBudget = 4096\r\n"})
    assert store.config().budget == 4096


def test_a_project_keeps_its_store_and_shares_it_with_no_other(tmp_path):
    project = tmp_path / "app"
    (project / "src").mkdir(parents=True)
    hardwon.Store.locate(cwd=project, create=True).add("From before git.")
    git(project, "init", "-q")
    git(project, "commit", "-qm", "First", "--allow-empty")
    path = default_store(project)
    assert texts(hardwon.Store.open(path)) == ["From before git."]
    git(project, "worktree", "add", "-q", tmp_path / "tree")
    assert default_store(project / "src") == default_store(tmp_path / "tree") == path
    shutil.copytree(project, tmp_path / "copy")
    git(tmp_path, "clone", "-q", project, "clone")
    assert len({path, default_store(tmp_path / "copy"), default_store(tmp_path / "clone")}) == 3
    project.rename(tmp_path / "renamed")
    assert default_store(tmp_path / "renamed") == path
    git(tmp_path, "init", "-q", "app")
    assert default_store(project) != path
    assert default_store(path) == path


def test_a_project_is_never_taken_for_a_store(tmp_path):
    git(tmp_path, "init", "-qb", "main")
    for name in ("MEMORY.md", "app.py"):
        (tmp_path / name).touch()
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-qm", "First")
    with pytest.raises(hardwon.Invalid, match="not a store"):
        hardwon.Store.locate(tmp_path, create=True)
    assert not (tmp_path / ".git/hardwon").exists()


def test_a_message_that_ends_like_a_record_hides_no_removal(store):
    store.add("Skip the cache.", slug="note")
    commit(store, {"note.md": None}, "Drop it\n\nRejected: it was wrong")
    assert teach(store, "r", "Skip the cache.").held[0].reason == "removed"


def test_notes_come_a_page_at_a_time(store):
    commit(store, {f"{name}.md": SECRET if name == "b" else name for name in "edcba"})
    told = hardwon.Store.open(store.path, secrets=[SECRET])
    pages = [told.notes(after=after, limit=2) for after in ("", "c.md", "e.md")]
    assert [[note.slug for note in page] for page in pages] == [["a", "c"], ["d", "e"], []]


def test_a_writer_that_will_not_wait_does_not_wait_for_a_proposal(store):
    with store.repo.proposing(), pytest.raises(hardwon.Contended, match="over 0 s"):
        store.repo.writing(0).__enter__()
