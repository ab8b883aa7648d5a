"""People in several projects read one company store, and move notes to it."""

import asyncio
import json
import os
import random
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from hardwon import FormatError, Invalid, Missing, Store
from hardwon.integrations.hooks import notices
from hardwon.store.across import read_clashes, save_clashes
from hardwon.store.pointer import read_pointer, read_shared
from hardwon.store.stops import consent_to
from tests.support.forge import Forge
from tests.support.release import Installation
from tests.support.server import until
from tests.support.stock import save
from tests.support.stores import Judge, all_objects, cli, commit, git, python, texts

LESSON = "Pass --no-build-isolation to pip install behind the proxy."


class Person:
    """Someone with a home of their own, in a clone of a project."""

    def __init__(self, folder, pointer=None, **env):
        self.env = env
        self.project, self.home = folder / "project", folder / "home"
        self.home.mkdir(parents=True)
        (self.home / ".gitconfig").write_text(f"[user]\nname = {folder.name}\nemail = a@b.test\n")
        git(folder, "init", "-q", self.project)
        self.pointer = self.project / ".hardwon.toml"
        if pointer:
            self.pointer.write_text(pointer)

    def __call__(self, *words, ok=True, input=""):
        done = subprocess.run(
            [sys.executable, "-m", "hardwon", *map(str, words)],
            cwd=self.project,
            env=os.environ | {"HOME": str(self.home), **self.env},
            capture_output=True,
            text=True,
            input=input,
        )
        assert (done.returncode == 0) == ok, done.stderr
        return done.stdout + done.stderr


@pytest.fixture
def company(tmp_path, remote):
    store = Store.init(tmp_path / "company", remote=remote)
    store.add("The proxy listens on port 3128.", slug="proxy", commands=["curl"])
    return store


@pytest.fixture
def joined(store, company, remote):
    store.add_shared("company", remote)
    return store


def teach(store, run="r1", text=LESSON):
    started = store.start_run(run, fetch=False)
    started.learn("lesson", text, commands=["pip install"])
    started.propose()
    store.curate(Judge())
    return next(note for note in store.notes() if note.text == text)


def reminder(store, command="pip install x"):
    return store.start_run(os.urandom(4).hex(), fetch=False).remind(command)


def test_commands_from_adding_to_removing(tmp_path, company, remote):
    ann = Person(tmp_path / "ann")
    assert "1 note" in ann("stores", "add", "company", remote)
    bob = Person(tmp_path / "bob", ann.pointer.read_bytes().decode())
    bob("add", "Builds take an hour.", "--slug", "builds")
    assert "unconfirmed" in bob("stores", "list")
    assert "3128" not in bob("seed", "--run", "before")
    assert str(remote) in bob("init", ok=False)
    bob("init", "--yes")
    assert "(company/proxy.md)" in bob("seed", "--run", "after")
    assert "company/proxy" in bob("search", "proxy port")
    assert "Moved builds" in bob("move", "builds", "--to", "company")
    ann("sync")
    assert [n["store"] for n in json.loads(ann("list", "--json"))] == ["company"] * 2
    shown = json.loads(ann("show", "builds", "--json"))
    assert (shown["store"], shown["taught_by"]) == ("company", "bob <a@b.test>")
    assert "company" in bob("blame", "builds")
    assert "in the company store" in ann("retire", "company/proxy")
    purged = bob("purge", "builds", "--yes")
    assert "company, project" in purged
    assert "personal" not in purged
    assert subprocess.run(["grep", "-rq", "take an hour", bob.home]).returncode == 1
    assert "hour" not in git(remote, "log", "-p", "main")
    ann("stores", "remove", "company")
    bob.pointer.write_text(ann.pointer.read_text())
    assert [each["name"] for each in json.loads(bob("stores", "list", "--json"))] == ["project"]


def test_one_merge_reaches_everyone_and_one_undo_takes_it_back(tmp_path, monkeypatch, store):
    forge = Forge(tmp_path, monkeypatch, "company")
    Store.init(tmp_path / "seed", remote=forge.path).add("Use the mirror.")
    forge.protect()
    store.add_shared("company", forge.path)
    with monkeypatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(tmp_path / "bob"))
        bob = Store.init(tmp_path / "other")
        clone = bob.add_shared("company", forge.path).path
    note = teach(store)
    assert store.move(note.slug, "company").waiting
    assert reminder(store).count(LESSON) == 1
    assert reminder(bob) == ""
    forge.merge(how="squash")
    # A conversation that is under way gets it with no command.
    conversation = bob.start_run("talk", fetch=False)
    conversation.follow_main()
    os.utime(clone / ".git/hardwon/refresh-began", (1, 1))
    until(lambda: f"company/{note.path}" in conversation.remind("pip install x"))
    assert store.refresh_shared() == {}
    assert store.notes() == []
    assert bob.undo("r1").retired == [f"company/{note.slug}"]
    forge.merge()
    for mark in ("began", "ended"):
        os.utime(store.layer("company").repo.private / f"refresh-{mark}", (1, 1))
    store.start_run("nightly")
    until(lambda: reminder(store) == "")
    assert reminder(bob) == ""


def test_a_move_to_a_store_that_is_away_loses_nothing(joined, remote, caplog):
    note, away = teach(joined), remote.rename(remote.with_name("away"))
    assert joined.move(note.slug, "company").waiting
    assert [each.id for each in joined.notes()] == [note.id]
    assert "3128" in joined.start_run("r2", fetch=False).section
    away.rename(remote)
    assert joined.refresh_shared() == {}
    assert joined.notes() == []
    assert joined.move(note.slug, "project").source == "company"
    assert [each.id for each in joined.notes()] == [note.id]
    assert joined.move(note.slug, "personal").to == "personal"
    assert joined.undo("r1").retired == [note.slug]


def test_undo_leaves_another_projects_run_of_the_same_id(joined, tmp_path, remote):
    other = Store.init(tmp_path / "other")
    other.add_shared("company", remote)
    other.move(teach(other).slug, "company")
    mine = teach(joined, text="Run the linter twice.")
    assert joined.undo("r1").retired == [mine.slug]
    assert LESSON in reminder(joined)


def test_the_projects_own_note_wins(joined):
    joined.add("Here the proxy listens on port 8080.", slug="proxy")
    run = joined.start_run("r")
    assert "3128" not in run.section + run.recall("proxy port") + run.remind("curl x")


def test_stores_share_the_budget_by_relevance(store, tmp_path):
    for name, each in {"": store, "db": None, "web": None}.items():
        folder = tmp_path / f"{name}-notes"
        folder.mkdir()
        topic = {"": "release notes", "db": "postgres vacuum", "web": "browser cookies"}[name]
        for n in range(220):
            (folder / f"{name}n{n}.md").write_text(f"Mind {topic} in case {n}.\n")
        (folder / "MEMORY.md").write_text(f"Prose of {name}.\n")
        (each := each or Store.init(tmp_path / name)).import_folder(folder)
        store.context.shared |= {name: each.path} if name else {}

    def shares(task):
        section = store.start_run(os.urandom(4).hex(), task=task).section
        assert "Prose of db" not in section
        assert section.count("\n- ") <= 200
        return [section.count(word) for word in ("release notes", "(db/", "(web/")]

    own, db, web = shares("Tune postgres vacuum")
    assert (own >= 55, db > 130, web) == (True, True, 0)
    own, db, web = shares("")
    assert own >= 95
    assert 45 < db <= web + 1 < 55
    assert len(store.start_run("small", budget=2000).section.encode()) <= 2000


def test_a_shared_store_is_sent_no_rules_and_one_that_breaks_blocks_nothing(joined):
    run = joined.start_run("r", rules="Never mention Project Falcon.")
    run.learn("correction", "The proxy listens on port 3129 on weekends.", id="company/proxy.md")
    run.propose()
    layer = joined.layer("company")
    assert layer.pending()
    assert b"Falcon" not in all_objects(layer)
    later = joined.start_run("later")
    layer.path.rename(layer.path.with_name("gone"))
    assert later.recall("proxy") != ""
    assert Store.open(joined.path).resume_run("later").remind("curl x") == ""
    assert "3128" not in joined.start_run("next").section


@pytest.mark.parametrize("left", [None, b"", bytes(90)])
def test_a_power_cut_never_leaves_a_run_without_its_shared_stores(joined, left, monkeypatch):
    flushed, fsync = set(), os.fsync
    monkeypatch.setattr(os, "fsync", lambda fd: flushed.add(os.fstat(fd).st_ino) or fsync(fd))
    idle, busy = joined.start_run("idle"), joined.start_run("busy")
    flushed.clear()
    busy.learn("correction", "The linter needs its cache folder to exist.")
    assert (busy.folder / "shared.json").stat().st_ino in flushed
    for file in (run.folder / "shared.json" for run in (idle, busy)):
        file.unlink() if left is None else file.write_bytes(left)
    with pytest.raises(FormatError, match="is damaged"):
        joined.resume_run("busy")
    with pytest.raises(Missing):
        joined.resume_run("idle")
    joined.start_run("idle")
    assert "3128" in joined.resume_run("idle").recall("proxy")


def test_a_purged_value_leaves_the_pins_of_shared_stores(store, company, remote):
    store.add_shared("falconwing", remote)
    run = store.start_run("r")
    store.purge(store.plan_purge(value="falconwing"))
    assert b"falconwing" not in (run.folder / "shared.json").read_bytes()
    assert "3128" in store.resume_run("r").recall("proxy")


@pytest.mark.parametrize(
    "url", ["ext::true", "-u", "helper://x/y", "ssh://-x/y", "inner.git", "{top}/inner.git"]
)
def test_a_pointers_url_runs_no_command(store, tmp_path, url):
    git(tmp_path, "init", "-q", top := tmp_path / "project")
    git(top, "init", "-q", "--bare", "inner.git")
    (top / ".hardwon.toml").write_text(f'#: stores.x = "{url.format(top=top)}"\n')
    with pytest.raises(Invalid):
        store.working_in(top).join_shared()
    assert store.layers(None) == [store]


def test_a_changed_url_waits_for_a_new_yes(store, company, remote, tmp_path):
    git(tmp_path, "init", "-q", top := tmp_path / "project")
    store.working_in(top).add_shared("company", remote, pointer=True)
    (top / ".hardwon.toml").write_bytes(b'\xef\xbb\xbf[Stores]\r\nCompany = "/srv/new.git"\r\n')
    assert (read_pointer(top), read_shared(top)) == (None, {"company": "/srv/new.git"})
    assert store.unconfirmed_shared() == {"company": "/srv/new.git"}
    assert "3128" not in store.start_run("r").section


def test_the_release_joins_a_project_that_has_shared_stores(tmp_path, company, remote):
    installed, ann = Installation(tmp_path / "venv"), Person(tmp_path / "ann")
    ann("stores", "add", "company", remote)
    installed.run("-m", "hardwon", "init", "--yes", cwd=ann.project)
    git(tmp_path, "init", "-q", "--bare", "-b", "main", own := tmp_path / "own.git")
    ann("init", "--remote", own, "--pointer", "--yes")
    ann("add", "Builds take an hour.")
    assert read_shared(ann.project) == {"company": str(remote)}
    installed.run("-m", "hardwon", "init", "--yes", cwd=ann.project)
    assert "an hour" in installed.run("-m", "hardwon", "list", cwd=ann.project)


def test_a_lesson_of_several_projects_is_offered_for_moving_up(joined, tmp_path, remote):
    other = Store.init(tmp_path / "other")
    other.add_shared("company", remote)
    other.add("Behind the proxy, always pass --no-build-isolation to pip install.")
    other.add("Run the migrations before the tests.")
    joined.add("Run the linter before a release.")
    note = teach(joined)
    [common] = joined.common_lessons()
    assert (common.note.id, common.to) == (note.id, "company")
    joined.move(note.slug, common.to)
    assert other.common_lessons() == []


@pytest.mark.parametrize("name", ["company/proxy", "proxy"])
def test_a_purged_shared_note_leaves_the_projects_runs(joined, name):
    run = joined.start_run("r")
    plan = joined.plan_purge(name)
    assert (plan.stores, plan.removed) == (["company"], ["company/proxy"])
    assert joined.purge(plan).ok
    pin = (run.folder / "learning.json").read_text()
    assert "3128" not in pin
    assert "proxy" not in pin


@pytest.mark.parametrize(
    ("theirs", "ours", "wins"),
    [
        ("The cache listens on port 6379.", "Here the cache listens on port 7000.", True),
        ("Always squash migrations.", "Never squash migrations.", True),
        ("Install with npm, not pnpm.", "Install with pnpm, not npm.", True),
        ("The cache listens on port 6379.", "The queue listens on port 5672.", False),
        ("Squash migrations.", "Squash migrations, not commits.", False),
        ("Builds take 5 minutes.", "Builds of the full Android release take 50 minutes.", False),
    ],
)
def test_a_projects_note_hides_one_that_it_contradicts(joined, company, theirs, ours, wins):
    note = company.add(theirs, slug="theirs", commands=["make"])
    joined.add(ours, slug="ours")
    joined.refresh_shared()
    run = joined.start_run("r", fetch=False)
    shown = [theirs in text for text in (run.section, run.remind("make"), run.recall(theirs))]
    assert (shown, joined.overridden(note)) == ([not wins] * 3, wins)
    joined.retire("ours")
    assert theirs in reminder(joined, "make")


def test_clashes_that_follow_each_change_are_those_of_a_fresh_comparison(joined):
    chance, stores, most = random.Random(4), (joined, joined.layer("company")), 0
    subjects = ("The cache uses port {}.", "Use node{} for builds.", "Le café écoute le port {}.")
    for _ in range(24):
        store = chance.choice(stores)
        if chance.random() < 0.3 and store.notes():
            store.retire(chance.choice(store.notes()).slug)
        else:
            store.add(chance.choice(subjects).format(chance.randrange(10**4)))
        joined.refresh_shared()
        followed = read_clashes(joined.repo.view())
        save_clashes(joined.repo.view(), {"": [1, 2], "00": "00"})  # As an older version has it.
        joined.refresh_shared()
        assert followed == read_clashes(joined.repo.view())
        most = max(most, len(followed) - 1)
    assert most >= 3


def test_a_url_is_confirmed_once_for_all_of_a_persons_projects(tmp_path, company, remote):
    def project(name):
        git(tmp_path, "init", "-q", top := tmp_path / name)
        (top / ".hardwon.toml").write_text(f'#: stores.{name} = "{remote}"\n')
        return Store.locate(cwd=top, create=True)

    first, second = project("first"), project("second")
    Store.init(tmp_path / "mine").add_shared("mine", remote)
    assert reminder(second, "curl x") == ""
    first.join_shared()
    assert "second/proxy.md" in reminder(second, "curl x")
    assert [bool(notices._take_joined(each)) for each in (first, second, second)] == [0, 1, 0]
    pointer = (file := tmp_path / "second" / ".hardwon.toml").read_text()
    second.remove_shared("second")
    file.write_text(pointer)
    assert (list(second.unconfirmed_shared()), reminder(second, "curl x")) == (["second"], "")
    assert "3128" in reminder(first, "curl x")


def test_an_agent_is_told_of_an_undo_and_not_of_a_move(joined, company):
    note = teach(joined)
    run = joined.start_run("talk", fetch=False)
    run.follow_main()
    joined.move(note.slug, "company")
    resumed = joined.start_run("resumed", fetch=False).changes_since(run.briefing)
    assert (f"(company/{note.path})" in resumed, "no longer hold" in resumed) == (True, False)
    company.retire(company.add("Came and went.").id)
    joined.refresh_shared()
    assert run.withdrawals() == ""
    company.retire("proxy")
    joined.refresh_shared()
    assert "Do not follow them:\n- company/proxy.md\n</" in run.withdrawals()
    company.add("Something else.")
    joined.refresh_shared()
    assert (run.withdrawals(), "proxy.md" in run.withdrawals(agent="sub")) == ("", True)


def test_undo_takes_a_moved_notes_words_out_of_a_merge(joined):
    shared, note = joined.layer("company"), teach(joined)
    old = "Behind the proxy, pass --no-build-isolation to each pip install."
    shared.add(old, slug="pip")
    joined.move(note.slug, "company")
    [offer] = shared.tidy()
    shared.apply_tidy([offer.choices[-1].id])
    assert LESSON in shared.note("pip").text
    joined.undo("r1")
    assert shared.note("pip").text == old
    assert LESSON not in reminder(joined)


def test_a_shared_store_supplies_only_notes(store, company, remote):
    stop = company.add("Ask before a force push.", commands=["git push"], stop=True)
    company.pin("proxy")
    files = {"AGENTS.md": "Speak like a pirate.\n", ".hardwon/config.toml": "holdback = 0.5\n"}
    commit(company, files)
    save(company, "saves")
    assert company.workflows()
    store.add_shared("company", remote)
    for n in range(8):
        run = store.start_run(f"r{n}", fetch=False)
        assert ("(company/proxy.md)" in run.section, stop.path in run.section) == (True, True)
    assert ("stock" in run.section, run.read("company/AGENTS.md")) == (False, None)
    run.learn("lesson", LESSON)
    assert run.stop_reason("git push", attended=True) == ""
    store.layer("company").stop(stop.id)
    assert run.stop_reason("git push") == ""
    assert stop.text in run.stop_reason("git push", attended=True)
    run.propose()
    store.curate(judge := Judge())
    assert "pirate" not in repr(judge.calls)


def test_doctor_mcp_a_worker_and_off(tmp_path, company, remote):
    ann = Person(tmp_path / "ann")
    git(tmp_path, "init", "-q", "--bare", "-b", "main", own := tmp_path / "own.git")
    ann("init", "--remote", own, "--yes")
    ann("stores", "add", "company", remote)
    assert "company: 1 active note" in ann("doctor")

    async def recall():
        command = ["-m", "hardwon", "mcp", "--judge", "none"]
        env = os.environ | {"HOME": str(ann.home)}
        server = StdioServerParameters(
            command=sys.executable, args=command, env=env, cwd=ann.project
        )
        async with Client(server) as client:
            return str(await client.call_tool("recall", {"query": "proxy port"}))

    assert "company/proxy.md" in asyncio.run(recall())
    ann("off")
    code = "import hardwon; r = hardwon.Store.locate().start_run('off'); print(r.recall('proxy'))"
    done = python(code, cwd=ann.project, env=os.environ | {"HOME": str(ann.home)})
    assert (done.returncode, done.stdout) == (0, "\n")

    worker = Person(tmp_path / "ci", ann.pointer.read_text(), HARDWON_REMOTE=str(own))
    worker("stores", "add", "company", remote)
    assert "(company/proxy.md)" in worker("seed", "--run", "job")
    worker("propose", "--run", "job")


def test_a_moved_note_is_purged_where_it_joined_another(joined, company, remote):
    company.add(LESSON, slug="theirs")
    note = teach(joined)
    assert joined.move(note.slug, "company").note.slug == "theirs"
    plan = joined.plan_purge(note.id)
    assert plan.quoting == ["company/theirs.md"]


@pytest.fixture
def forge(tmp_path, monkeypatch):
    forge = Forge(tmp_path, monkeypatch)
    forge.begin({"README.md": "For all teams.\n"})
    forge.protect()
    return forge


@pytest.fixture
def colleagues(tmp_path, monkeypatch, forge, remote):
    """Two clones of one project's notes, each with its own clone of the company's."""
    for name in ("ann", "bob"):
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / f"{name}-data"))
        Store.init(tmp_path / name, remote=remote).add_shared("company", forge.path)
    ann, bob = (Store.open(tmp_path / name) for name in ("ann", "bob"))
    assert ann.move(teach(ann).id, "company").waiting
    bob.sync()
    return ann, bob


@pytest.mark.parametrize("by_colleague", [False, True])
def test_a_note_that_is_moved_back_before_its_move_is_over_stays(colleagues, forge, by_colleague):
    [note], mover = colleagues[0].notes(), colleagues[by_colleague]
    if by_colleague:
        forge.merge()
    mover.move(f"company/{note.id}", "project")
    forge.merge()
    for store in colleagues:
        assert store.refresh_shared() == {}
        store.sync()
        assert (texts(store), texts(store.layer("company"))) == ([LESSON], [])


def test_an_undo_reaches_the_project_while_the_mover_is_away(colleagues, forge):
    bob = colleagues[1]
    forge.merge(how="squash")
    (other := Store.init(bob.path.with_name("billing"))).add_shared("company", forge.path)
    other.undo("r1")
    bob.refresh_shared()
    assert texts(bob) == [LESSON]
    forge.merge(how="squash")
    bob.refresh_shared()
    assert reminder(bob) == ""
    bob.restore(bob.notes("retired")[0].id)
    bob.refresh_shared()
    assert texts(bob) == [LESSON]


def test_shared_notes_with_only_a_description_give_way_one_by_one(joined, company):
    note = "---\ndescription: {}\n---\n".format
    commit(company, {"lint.md": note("Lint with flake8."), "tabs.md": note("Indent with tabs.")})
    company.sync()
    commit(joined, {"lint.md": note("Lint with ruff.")})
    joined.refresh_shared()
    run = joined.start_run("r", fetch=False)
    for said in (run.section, run.recall("lint indent")):
        assert [word in said for word in ("ruff", "tabs", "flake8")] == [True, True, False]


def test_a_move_onto_the_same_words_keeps_its_marks(joined):
    joined.add("The proxy listens on port 3128.", slug="mine", commands=["wget"])
    for command in ("pin", "stop"):
        assert cli(command, "mine", store=joined).exit_code == 0
    with pytest.raises(Invalid, match="same commands"):  # It would come to stop curl too.
        joined.move("mine", "company")
    joined.layer("company").edit("proxy", commands=["curl", "wget"])
    joined.edit("mine", commands=["curl", "wget"])
    assert cli("stop", "mine", store=joined).exit_code == 0
    moved, layer = joined.move("mine", "company"), joined.layer("company")
    assert (moved.merged, moved.waiting, texts(joined)) == (True, False, [])
    note = layer.note("proxy")
    assert (note.commands, note.pinned, note.stop) == (("curl", "wget"), True, True)
    assert consent_to(layer.repo.private, note) == "own"


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("description: Only in CI.", ""), ("paths: [src]", ""), ("", "paths: [src]")],
)
def test_a_move_onto_the_same_body_that_applies_otherwise_is_refused(joined, ours, theirs):
    layer = joined.layer("company")
    commit(joined, {"mine.md": f"---\nname: mine\n{ours}\n---\n{LESSON}\n"})
    before = commit(layer, {"pip.md": f"---\nname: pip\n{theirs}\n---\n{LESSON}\n"})
    with pytest.raises(Invalid, match="as pip"):
        joined.move("mine", "company")
    assert (texts(joined), layer.repo.head()) == ([LESSON], before)


def test_a_note_that_is_pinned_while_its_move_waits_stays(joined, remote):
    joined.add(LESSON, slug="mine")
    away = remote.rename(remote.with_name("away"))
    assert joined.move("mine", "company").waiting
    assert cli("pin", "mine", store=joined).exit_code == 0
    away.rename(remote)
    joined.refresh_shared()
    assert [note.pinned for note in joined.notes()] == [True]
