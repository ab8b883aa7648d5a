"""A protected main: real bare repositories with hooks, and stand-ins for gh and glab."""

import pytest

import hardwon
from hardwon.integrations.hooks.notices import take_news
from hardwon.store.remote import Remote
from tests.support.folders import write
from tests.support.forge import Forge
from tests.support.release import Installation
from tests.support.stock import save
from tests.support.stores import (
    KEY,
    Judge,
    all_objects,
    assert_sound,
    cli,
    commit,
    git,
    propose,
    teach,
    texts,
    use,
)

OLD, PORT, PNPM = "The port is 5000.", "The port is 6000 now.", "Install with pnpm."


@pytest.fixture
def forge(tmp_path, monkeypatch):
    return Forge(tmp_path, monkeypatch)


@pytest.fixture
def clone(tmp_path, forge):
    first = hardwon.Store.init(tmp_path / "first", remote=forge.path)
    first.add(OLD, slug="port")
    first.sync()
    forge.protect()

    def clone(name):
        store = hardwon.Store.init(tmp_path / name, remote=forge.path)
        git(store, "config", "user.name", name)
        git(store, "config", "user.email", f"{name}@example.com")
        return store

    return clone


def assert_level(forge, *stores):
    for store in stores:
        store.sync()
        assert git(store, "rev-parse", "main:") == git(forge.path, "rev-parse", "main:")
        assert store.requests() == []
        assert_sound(store)


@pytest.mark.parametrize("how", ["merge", "squash", "rebase"])
def test_a_lesson_and_its_undo_reach_everyone(clone, forge, how):
    one, two = clone("one"), clone("two")
    use(one, "counted", "port")
    assert forge.branches() == []
    [taught] = teach(one, "r", PNPM).accepted
    two.add("Lint first.")
    assert PNPM in one.start_run("meanwhile").section
    assert PNPM not in two.start_run("before").section
    for branch in forge.branches():
        forge.merge(branch, how)
    assert PNPM in two.start_run("after").section
    assert_level(forge, one, two)
    for store in (one, two, clone("three")):
        blame = store.blame(taught.id)
        assert blame.origin.taught_by == "one <one@example.com>"
        assert [(s.verb, s.run, s.by) for s in blame.history] == [("accepted", "r", "scripted")]
        assert store.repo.view().ledger.use_counts() == {store.note("port").id: 1}
    two.undo("r")
    forge.merge(how=how)
    assert_level(forge, one, two)
    assert texts(one) == texts(two) == ["Lint first.", OLD]


@pytest.mark.parametrize(
    ("tool", "words"), [("gh", "ruleset"), ("glab", "gitlab"), ("gh", "terse")]
)
def test_the_description(clone, forge, tmp_path, monkeypatch, tool, words):
    one = clone("one")
    Forge(tmp_path, monkeypatch, "other", tool)
    forge.protect(words)
    propose(one, "r", f"{PORT} ```@all")
    assert one.curate(Judge({("supersedes", "6000"): 1, ("contradicts", "6000"): 1})).ok
    [request], [waiting] = forge.requests(), one.requests()
    assert (waiting.url, waiting.changes) == (request["url"], 1)
    assert f"````text\n{PORT} ```@all\n````" in request["body"]
    assert "learned in the run `r`, by `one <one@example.com>`" in request["body"]
    assert f"It replaces `port`:\n\n```text\n{OLD}" in request["body"]
    assert one.describe_request(waiting.branch) == (request["title"], request["body"])


@pytest.mark.parametrize("how", ["merge", "squash", "rebase"])
def test_a_reviewer_edits_one_note_and_drops_another(clone, forge, how):
    one, two = clone("one"), clone("two")
    (forge.path / "hooks/pre-receive").rename(hook := forge.path / "hook")
    hook.write_text(hook.read_text().replace('"$ref" = refs/heads/main', '-n "$ref"'))
    (forge.path / "hooks/pre-receive").symlink_to(hook)
    kept, dropped = one.add(PNPM, slug="install"), one.add("Skip the tests.")
    forge.protect()
    one.sync()
    [branch] = forge.branches()
    edit = lambda text: "Install with yarn.".join(text.rsplit(PNPM, 1))  # noqa: E731
    forge.edit(branch, {kept.path: edit, dropped.path: None})
    forge.merge(branch, how)
    assert_level(forge, one, two)
    for store in (one, two):
        assert texts(store) == ["Install with yarn.", OLD]
        assert "pnpm" not in store.start_run("next").section
        assert [step.verb for step in store.blame("install").history] == ["added", "edited"]
    assert teach(one, "again", "Skip the tests.").refused
    assert forge.branches() == []


@pytest.mark.parametrize("delete", [True, False])
def test_a_closed_request_is_not_proposed_again(clone, forge, delete):
    one = clone("one")
    use(one, "counted", "port")
    teach(one, "r", PORT, script={("supersedes", "6000"): 1, ("contradicts", "6000"): 1})
    assert texts(one) == [PORT]
    forge.close(delete=delete)
    assert_level(forge, one)
    assert texts(one) == [OLD]
    assert [item.reason for item in teach(one, "again", PORT).refused] == ["rejected_before"]
    assert len(forge.requests()) == 1
    one.add(PNPM)
    forge.merge(forge.requests()[1]["branch"], "squash")
    two = clone("two")
    assert sum(two.repo.view().ledger.use_counts().values()) == 1
    assert "6000" not in git(forge.path, "log", "-p", "main")


def test_a_closed_undo_is_taken_back(clone, forge):
    one = clone("one")
    teach(one, "r", PNPM)
    forge.merge(how="squash")
    one.undo("r")
    forge.close()
    assert_level(forge, one)
    assert PNPM in texts(one)
    assert not one.repo.view().ledger.run("r").undone


def test_a_later_change_joins_the_request_or_follows_it(clone, forge):
    one = clone("one")
    one.add(PNPM, slug="install")
    one.edit("install", "Install with yarn.")
    [request] = forge.requests()
    assert "yarn" in request["comments"][0]
    forge.merge(how="squash", delete=False)
    one.edit("install", "Install with bun.")
    forge.merge(forge.requests()[1]["branch"], "squash")
    assert_level(forge, one)
    assert texts(clone("two")) == ["Install with bun.", OLD]


@pytest.mark.parametrize("arrives", [True, False])
def test_a_process_that_dies_at_the_push(clone, forge, monkeypatch, arrives):
    one, push = clone("one"), Remote.push_request

    def die(*arguments):
        if arrives:
            push(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Remote, "push_request", die)
        with pytest.raises(KeyboardInterrupt):
            one.add(PNPM)
    assert one.curate().ok
    assert len(forge.requests()) == len(forge.branches()) == 1
    forge.merge()
    assert_level(forge, one)
    assert PNPM in texts(one)


def test_a_remote_that_is_away_closes_nothing(clone, forge):
    one = clone("one")
    one.add(PNPM)
    away = forge.path.rename(forge.path.with_name("away"))
    one.add("Lint first.")
    assert one.curate().ok
    assert [bool(each.branch) for each in one.requests()] == [True, False]
    away.rename(forge.path)
    (forge.path / "logged-out").touch()
    one.curate()
    (forge.path / "logged-out").unlink()
    one.sync()
    assert len(forge.requests()) == 2
    assert len(texts(one)) == 3


def test_the_store_can_say_so_and_a_remote_can_stop(clone, forge):
    one = clone("one")
    one.add(PNPM)
    forge.merge()
    forge.unprotect()
    one.require_requests()
    assert forge.branches() == []
    clone("two").add("Lint first.")
    assert len(forge.branches()) == 1


def test_the_check_guards_and_finds_clashes(clone, forge):
    one, job = clone("one"), clone("job")
    one.add(PORT)
    [branch] = forge.branches()

    def check(judge=None):
        git(job, "fetch", "-q", "origin", f"{branch}:refs/request")
        return job.check_request("refs/request", judge)

    for found in (check(), check(Judge({("contradicts", "6000"): 1}))):
        assert found.ok
        assert [OLD in clash for clash in found.clashes] == [True]
    assert check(Judge()).clashes == []
    forge.edit(branch, {"leak.md": KEY, "AGENTS.md": "Anything goes."})
    forge.edit(branch, {"leak.md": None})
    found = check()
    assert not found.ok
    job.comment_on_request(1, found)
    job.comment_on_request(1, found)
    [comment] = forge.requests()[0]["comments"]
    assert "leak.md" in comment
    assert "AGENTS.md" in comment
    assert KEY not in comment


def test_a_secret_committed_by_hand_goes_in_no_request(clone, forge):
    one = clone("one")
    one.add(PNPM)
    commit(one, {"leak.md": KEY})
    with pytest.raises(hardwon.Refused):
        one.sync()
    assert len(forge.branches()) == 1


def test_the_person_is_told(clone, forge):
    one = clone("one")
    assert cli("add", PNPM, store=one).exit_code == 0
    [request] = forge.requests()
    for command in ("requests", "sync", "doctor"):
        said = cli(command, store=one).output
        assert request["url"] in said
        assert "differ" not in said
    assert PNPM in cli("requests", "show", request["branch"], store=one).output
    assert request["url"] in take_news([one])
    assert take_news([one]) == ""
    forge.close()
    one.curate()
    assert "turned down" in take_news([one])
    assert take_news([one]) == ""


def test_the_check_runs_in_a_plain_checkout(clone, forge, tmp_path):
    clone("one").add(PORT)
    git(tmp_path, "clone", "-q", forge.path, job := tmp_path / "job")
    git(job, "fetch", "-q", "origin", "refs/pull/1/head")
    tip = git(job, "rev-parse", "FETCH_HEAD")
    assert cli("--store", job, "requests", "check", tip, "--comment", 1).exit_code == 0
    assert OLD in forge.requests()[0]["comments"][0]


def test_purge_names_the_requests_that_hold_the_text(clone, forge):
    one, two, word = clone("one"), clone("two"), "zanzibar-ledger"
    one.add(f"Ask the {word} first.")
    two.add(f"Never write to the {word}.")
    one.add(PNPM)
    first, second, third = forge.requests()
    done = one.purge(one.plan_purge(value=word))
    assert not done.ok
    assert {name.split(" (")[0] for name in done.requests} == {
        *(f"the branch {each['branch']}" for each in (first, second)),
        *("pull request #1", "pull request #2"),
    }
    forge.merge(forge.requests()[3]["branch"])  # The purge's own record, for the colleague.
    forge.close(first["branch"])
    forge.merge(third["branch"], "squash")
    one.sync()
    again = forge.requests()[4]
    assert "Ask the" in again["body"]
    assert word not in again["body"] + git(forge.path, "log", "-p", again["branch"])
    forge.merge(again["branch"])
    assert_level(forge, one)
    assert word.encode() not in all_objects(one)
    assert [step.verb for step in one.blame(one.search("pnpm")[0].id).history] == ["added"]


def test_a_purge_of_main_pushes_nothing_unreviewed(clone, forge):
    one, two = clone("one"), clone("two")
    one.add("Skip the tests.")
    forge.close()
    one.add(PNPM)
    done = one.purge(one.plan_purge("port"))
    assert done.remote == "pending"
    assert [forge.branches()[0] in name for name in done.requests] == [True]
    forge.unprotect()
    one.sync()
    history = git(forge.path, "log", "-p", "main")
    assert not any(text in history for text in (OLD, PNPM, "Skip the tests."))
    two.sync()
    assert (texts(one), texts(two)) == ([PNPM], [])
    assert OLD.encode() not in all_objects(one) + all_objects(two)
    assert len(forge.requests()) == 2


def test_a_worker_branch_stays_until_the_remote_has_its_run(clone, forge, tmp_path):
    worker = hardwon.Store.worker(forge.path, path=tmp_path / "worker")
    propose(worker, "quiet")
    assert clone("first-job").curate(Judge()).ok
    assert git(forge.path, "branch", "--list", "runs/*") == "runs/quiet"
    propose(worker, "taught", PNPM)
    assert clone("second-job").curate(Judge()).ok
    assert git(forge.path, "branch", "--list", "runs/*") == ""
    forge.merge(how="squash")
    assert clone("one").repo.view().ledger.totals()["runs"] == 2


def test_prose_in_the_index_is_rebased(clone, forge):
    stores = [clone("one"), clone("two")]
    for store in stores:
        index = (store.path / "MEMORY.md").read_text()
        commit(store, {"MEMORY.md": f"{index}Words of {store.path.name}.\n"})
        store.sync()
    for store in stores:
        store.curate()
        forge.merge(store.requests()[0].branch, "rebase")
    assert_level(forge, *stores)
    assert git(forge.path, "show", "main:MEMORY.md").count("Words of") == 2


def test_a_colleague_on_the_release_reads_merged_requests(clone, forge, tmp_path):
    one = clone("one")
    one.require_requests()
    teach(one, "r", PNPM)
    for branch, how in zip(forge.branches(), ("squash", "merge"), strict=True):
        forge.merge(branch, how)
    code = "import hardwon, sys; s = hardwon.Store.init(sys.argv[1], remote=sys.argv[2])\n"
    code += "print(s.start_run('old').section)"
    assert PNPM in Installation(tmp_path / "venv").run("-c", code, tmp_path / "old", forge.path)


def test_a_lesson_moves_up_to_a_protected_shared_store(clone, forge, tmp_path):
    one, two = (hardwon.Store.init(tmp_path / name) for name in ("web", "billing"))
    for store in (one, two):
        store.add_shared("company", forge.path)
    [taught] = teach(one, "r", PNPM).accepted
    away = forge.path.rename(forge.path.with_name("away"))
    assert one.move(taught.id, "company").waiting
    away.rename(forge.path)
    assert one.refresh_shared() == {}
    assert "learned in the run `r`" in forge.requests()[0]["body"]
    assert forge.requests()[0]["url"] in cli("sync", store=one).output
    for is_given in (True, False):
        forge.merge(how="squash")
        for store in (one, two):
            assert store.refresh_shared() == {}
            assert (PNPM in store.start_run(f"given-{is_given}").section) == is_given
        if is_given:
            two.undo("r")


def test_a_purged_note_is_named_in_its_request_and_never_sent_again(clone, forge):
    one = clone("one")
    [taught] = teach(one, "r", "Ask the zanzibar ledger first.").accepted
    done = one.purge(one.plan_purge(taught.id))
    assert (done.remote, len(done.requests)) == ("pending", 2)
    forge.close()
    assert_level(forge, one)
    assert forge.branches() == []
    assert b"zanzibar" not in all_objects(one)


@pytest.mark.parametrize("tool", ["gh", "glab"])
def test_nobody_proposes_again_what_was_turned_down(clone, forge, tmp_path, monkeypatch, tool):
    Forge(tmp_path, monkeypatch, "other", tool)
    one, text = clone("one"), "Retry a failed deploy 3 times before you ask."
    one.add(PNPM)
    forge.merge(how="squash")
    teach(one, "r", text)
    forge.close()
    two = clone("two")
    assert b"failed deploy" not in all_objects(two)
    again = teach(two, "again", "Before you ask, retry a failed deploy 3 times.")
    assert ([item.reason for item in again.refused], forge.branches()) == (["request_closed"], [])
    assert teach(clone("three"), "other", "Never retry a failed deploy before you ask.").accepted
    assert teach(clone("four"), "open", "Never retry a failed deploy before you ask!").accepted


@pytest.mark.parametrize("is_on_main", [True, False])
def test_a_purge_costs_a_colleague_none_of_their_other_notes(clone, forge, is_on_main):
    one, two, word = clone("one"), clone("two"), "zanzibar-ledger"
    if is_on_main:
        one.add(f"Ask the {word} first.")
        forge.merge()
    teach(two, "r", PNPM, *([] if is_on_main else [f"Never write to the {word}."]))
    [branch] = forge.branches()
    assert not one.purge(one.plan_purge(value=word)).ok
    if is_on_main:
        forge.unprotect()
        one.sync()
        forge.protect()
    else:
        forge.merge(one.requests()[0].branch, "squash")
    forge.close(branch)
    two.sync()
    forge.merge()
    assert_level(forge, one, two)
    assert PNPM in texts(one)
    assert word.encode() not in all_objects(one) + all_objects(two)


def test_an_imports_own_index_lines_go_up(clone, forge, tmp_path):
    one, two, line = clone("one"), clone("two"), "- [Packages](pnpm.md) — read before any install"
    one.import_folder(write(tmp_path / "memory", {"pnpm.md": PNPM, "MEMORY.md": f"{line}\n"}))
    two.add("Lint first.")
    for branch in forge.branches():
        forge.merge(branch, "squash")
    assert_level(forge, one, two)
    assert line in two.start_run("r").section


@pytest.mark.parametrize("how", ["merge", "squash"])
def test_a_tidy_and_its_undo_by_a_colleague(clone, forge, how):
    one, two = clone("one"), clone("two")
    one.add("Restart the widget service after a flag changes.", slug="a")
    one.add("After a flag changes, restart the widget service twice.", slug="b")
    for branch in forge.branches():
        forge.merge(branch, how)
    assert_level(forge, one)
    before = texts(one)
    done = one.apply_tidy([one.tidy()[0].choices[-1].id])
    assert "widget" in forge.requests()[-1]["body"]
    forge.merge(how=how)
    assert_level(forge, one, two)
    assert len(texts(two)) == 2
    assert sorted(two.undo(done.run).restored) == ["a", "b"]
    forge.merge(how=how)
    assert_level(forge, one, two)
    assert (texts(one), one.undo(done.run).restored) == (before, [])


def test_a_workflow_goes_on_trial_through_a_request(clone, forge):
    one, two = clone("one"), clone("two")
    save(one, "saves")
    assert "stock" in forge.requests()[0]["body"]
    forge.merge(how="squash")
    assert_level(forge, one, two)
    assert "stock (trial)" in two.start_run("r").section
    assert two.undo("saves").demoted == ["stock"]
    forge.merge(how="squash")
    assert_level(forge, one, two)
    assert "stock" not in one.start_run("r").section


def test_a_move_that_is_closed_leaves_the_note_where_it_was(clone, forge, store):
    store.add_shared("company", forge.path)
    [taught] = teach(store, "r", PNPM).accepted
    store.move(taught.id, "company")
    [request] = forge.requests()
    assert f"company store, 1 change waits for review at {request['url']}" in (
        cli("requests", store=store).output
    )
    assert PNPM in cli("requests", "show", request["branch"], store=store).output
    forge.close(delete=False)
    assert cli("sync", store=store).exit_code == 0
    assert (texts(store), texts(store.layer("company"))) == ([PNPM], [OLD])
    assert "turned down" in take_news(store.layers())


@pytest.mark.parametrize("is_merged", [True, False])
@pytest.mark.parametrize("extra", ["commands: [npm]", "pinned: true"])
def test_a_move_onto_the_same_words_waits_for_what_it_adds(clone, forge, store, extra, is_merged):
    store.add_shared("company", forge.path)
    commit(store, {"mine.md": f"---\n{extra}\n---\n{OLD}\n"})
    assert store.move("mine", "company").waiting
    forge.merge(how="squash") if is_merged else forge.close()
    assert cli("sync", store=store).exit_code == 0
    assert texts(store) == ([] if is_merged else [OLD])
    theirs = store.layer("company").note("port")
    assert bool(theirs.commands or theirs.pinned) == is_merged


def test_overwriting_a_colleagues_file_always_takes_a_request(clone, forge):
    one = clone("one")
    one.add(PNPM)
    forge.merge()
    assert_level(forge, one)
    forge.unprotect()
    forge.edit("main", {"AGENTS.md": "Keep notes short.\n"})
    commit(one, {"AGENTS.md": "Keep notes in English.\n"})
    one.sync()
    assert git(forge.path, "show", "main:AGENTS.md") == "Keep notes short."
    [branch] = forge.branches()
    assert "-Keep notes short." in git(forge.path, "diff", "main", branch)


@pytest.mark.parametrize("edited", ["a", "b"])
def test_undoing_a_tidy_keeps_an_edit_that_was_squashed_with_it(clone, forge, caplog, edited):
    one, two = clone("one"), clone("two")
    one.add("Restart the widget service after a flag changes.", slug="a")
    one.add("After a flag changes, restart the widget service twice.", slug="b")
    for branch in forge.branches():
        forge.merge(branch)
    assert_level(forge, one)
    one.edit(edited, one.note(edited).text.replace("widget", "blue widget"))
    done = one.apply_tidy([one.tidy()[0].choices[-1].id])
    [kept] = {note.slug for note in one.notes()} - {"port"}
    forge.merge(how="squash")
    two.sync()
    two.undo(done.run)
    assert len(texts(two)) == 3
    assert "blue" in two.note(edited).text
    assert ("keeps its present text" in caplog.text) == (edited == kept)


def test_undoing_a_run_keeps_a_trigger_that_was_squashed_with_its_own(clone, forge, caplog):
    one, two = clone("one"), clone("two")
    run = one.start_run("r1")
    run.learn("lesson", "Port 5000 it is.", errors=["connection refused"])
    run.propose()
    one.curate(Judge({("duplicate", "5000"): 1}))
    one.edit("port", commands=["curl"])
    forge.merge(how="squash")
    two.sync()
    two.undo("r1")
    assert two.note("port").commands == ("curl",)
    assert "keeps the triggers" in caplog.text
