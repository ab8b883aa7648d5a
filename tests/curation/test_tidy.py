"""`tidy`: what it suggests, what a person's answer changes, and how that is taken back."""

import json

import pytest

import hardwon
from hardwon.curation.tidy.suggestions import lost_details
from hardwon.judges.remote_judge import PromptedJudge
from tests.support.histories import days_later, history, note_file, ran
from tests.support.judging import reply_to
from tests.support.needs import shared
from tests.support.purging import purge, traces
from tests.support.stores import KEY, SECRET, Judge, cli, commit, git, teach, texts, use

SHORT = "Restart the widget service after a flag changes."
LONG = f"{SHORT} It reads flags only once."
LIMIT = "The geocoder allows 50 requests a second."
RETRY = "The geocoder allows few requests a second, so wait with `sleep 2`."
BOTH = "The geocoder allows 50 requests a second, so wait with `sleep 2`."


def put(store, **notes):
    """Commit each note by itself, so that their order is their age."""
    for slug, note in notes.items():
        text, more = (note, "") if isinstance(note, str) else note
        commit(store, {f"{slug}.md": note_file(slug, more, text)})


def seen(store, project=None):
    return [(each.action, *(note.slug for note in each.notes)) for each in store.tidy(project)]


def accept_all(store, project=None):
    ids = [each.id for each in store.tidy(project) if each.action != "choose"]
    return store.apply_tidy(ids, project=project)


def tree(store):
    return git(store, "rev-parse", "HEAD^{tree}")


class Model(PromptedJudge):
    """Finds that every pair is about one thing, and merges it into `text`."""

    def __init__(self, text=BOTH, faithful=lambda state: True):
        super().__init__("scripted", 1)
        self.text, self.faithful, self.sent = text, faithful, []

    def complete(self, prompt):
        self.sent.append(prompt.user)
        if pairs := json.loads(prompt.user).get("pairs"):
            return {"merged": [{"id": pair["id"], "text": self.text} for pair in pairs]}, 0, 0
        reply = reply_to(prompt.user, self.say)
        return json.loads(reply) if isinstance(reply, str) else reply, 0, 0

    def say(self, question, state):
        return float(self.text in state.values() and self.faithful(state))


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "app"
    (root / "bin").mkdir(parents=True)
    for name in ("ship", "seed", "lint"):
        (root / f"bin/{name}.sh").write_text(f"echo {name}\n" * 5)
    git(root, "init", "-q", "-b", "main")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Start")
    for step in ("mv bin/ship.sh bin/out.sh", "mv bin/out.sh bin/release.sh", "rm bin/seed.sh"):
        git(root, *step.split())
        git(root, "commit", "-qm", step)
    return root


def test_everything_is_one_commit_that_one_undo_takes_back(store, project, monkeypatch):
    store.add(SHORT, slug="short", commands=["flagctl set"])
    store.add(LONG, slug="long", errors=["stale flag"])
    store.add("Deploy with ./bin/ship.sh, never by hand.", slug="ship", commands=["bin/ship.sh"])
    store.add("Fill the tables with bin/seed.sh.", slug="seed")
    store.add("Dates are UTC. An example is in bin/seed.sh.", slug="dates")
    idle = store.add("Tabs are four wide.", slug="idle")
    history(store, [ran(f"r{n}", given=[idle.id]) for n in range(5)])
    days_later(monkeypatch, 200)
    head, before = store.repo.head(), tree(store)
    assert sorted(seen(store, project)) == [
        *[("choose", "dates"), ("fix", "ship"), ("merge", "long", "short")],
        *[("retire", "idle"), ("retire", "seed")],
    ]
    listed = cli("tidy", "--project", project, store=store).output
    assert "+ Deploy with ./bin/release.sh, never" in listed
    assert cli("tidy", "--all", "--project", project, store=store).exit_code == 1
    assert store.repo.head() == head

    said = cli("tidy", "--all", "-y", "--project", project, store=store).output
    assert git(store, "rev-parse", "HEAD^") == head
    assert sorted(note.slug for note in store.notes()) == ["dates", "long", "ship"]
    assert store.note("ship").commands == ("bin/release.sh",)
    assert "ship.sh" not in store.start_run("next").section
    assert store.note("long").triggers == ((), ("flagctl set",), ("stale flag",))

    undo = said.split("'hardwon ")[-1].split("'")[0].split()
    assert "restored   short" in cli(*undo, store=store).output
    assert tree(store) == before
    again = accept_all(store, project)
    assert again.applied
    assert store.undo(undo[1]).restored == []


def test_a_file_that_only_this_branch_lacks_is_left_to_a_person(store, project):
    store.add("Check with bin/lint.sh.", slug="lint")
    git(project, "checkout", "-qb", "work")
    git(project, "mv", "bin/lint.sh", "bin/vet.sh")
    git(project, "commit", "-qm", "Rename")
    assert seen(store, project) == [("choose", "lint")]


def test_a_person_takes_part_and_dismisses_part(store, monkeypatch):
    put(store, a=SHORT, b=SHORT, c=LIMIT, d=LIMIT.replace("50", "60"))
    put(store, e="Always squash the ledger branch.", f="Never squash the ledger branch.")
    found = store.tidy()
    assert [each.action for each in found] == ["merge", "choose", "choose"]
    keys = {"a": "s", "c": "2", "e": "d"}
    monkeypatch.setattr("hardwon.cli.curate.can_ask", lambda: True)
    cli("tidy", store=store, input="".join(f"{keys[each.notes[0].slug]}\n" for each in found))
    assert [note.slug for note in store.notes()] == list("abdef")
    store.repo.cache.delete()
    assert seen(store) == [("merge", "a", "b")]
    store.edit("f", "Never squash the ledger branch!")
    [_, clash] = store.tidy()
    for ids in ([clash.id], [choice.id for choice in clash.choices]):
        with pytest.raises(hardwon.Invalid):
            store.apply_tidy(ids)


@pytest.mark.parametrize("meanwhile", ["edit", "pin", "retire", "use"])
def test_an_outdated_suggestion_is_left_and_the_rest_goes_on(store, monkeypatch, meanwhile):
    put(store, a=SHORT, b=LONG, idle="Tabs are four wide.")
    history(store, [ran(f"r{n}", given=["L-idle"]) for n in range(50)])
    days_later(monkeypatch, 30)
    merge, retire = store.tidy()
    if meanwhile == "use":
        use(store, "late", "idle")
    else:
        getattr(store, meanwhile)("idle", *(["Tabs are two wide."] if meanwhile == "edit" else []))
    done = store.apply_tidy([merge.id, retire.id])
    assert (done.applied, list(done.left)) == ([merge], [retire.id])


def test_a_colleagues_edit_on_the_remote_outdates_a_suggestion(tmp_path, remote):
    ours = hardwon.Store.init(tmp_path / "ours", remote=remote)
    put(ours, a=SHORT, b=LONG)
    ours.sync()
    [merge] = ours.tidy()
    hardwon.Store.init(tmp_path / "theirs", remote=remote).edit("a", "Flags are polled now.")
    assert list(ours.apply_tidy([merge.id]).left) == [merge.id]
    assert texts(ours) == ["Flags are polled now.", LONG]


@pytest.mark.parametrize(
    ("short", "long", "merges"),
    [
        ("pinned: true\n", "", False),
        ("stop: true\ncommands: [flagctl]\n", "", False),
        ("", "pinned: true\n", True),
        ("commands: [flagctl]\n", "stop: true\ncommands: [make]\n", False),
        ("paths: [web/**]\n", "", False),
        ("", "paths: [web/**]\n", False),
        ("paths: [web/**]\n", "paths: [web/**]\n", True),
        ("description: Only on port 81\n", "", False),
        ("commands: [a, b, c, d, e]\n", "commands: [f, g, h, i]\n", False),
    ],
)
def test_no_merge_touches_a_mark_or_loses_a_trigger_or_scope(store, short, long, merges):
    put(store, short=(SHORT, short), long=(LONG, long))
    marks = [(note.slug, note.pinned, note.stop) for note in store.notes(None)]
    assert bool(accept_all(store).applied) == merges
    for choice in (choice for each in store.tidy() for choice in each.choices):
        assert not any(note.pinned or note.stop for note in choice.notes[1:])
    assert [(note.slug, note.pinned, note.stop) for note in store.notes(None)] == marks


def test_what_a_notes_own_words_matched_still_brings_up_the_merged_note(store):
    text = "Run `terraform plan -lock=false` here."
    put(store, a=text, b=(text, "errors: [state is locked]\n"))
    assert accept_all(store).applied
    assert text in store.start_run("r").remind("terraform plan -lock=false")


@pytest.mark.parametrize(
    ("text", "merged", "lost"),
    [
        ("Wait 30 s.", "Wait 300 s or 30.5 s or 1.30 s.", ["30"]),
        ("Pass -f to src/a.py.", "Pass -F to `src/a.py`.", ["-f"]),
        ("Set `MAX_JOBS=2`, e.g. in CI.", "In CI, set MAX_JOBS=2.", []),
        ("端口是8080。", "端口是8081。", ["8080"]),
    ],
)
def test_details_are_compared_exactly(text, merged, lost):
    assert lost_details(text, merged) == lost


def test_a_judge_is_asked_once_and_only_after_consent(store, monkeypatch):
    put(store, old=LIMIT, new="The geocoder limit rose to 80.", hush=f"The geocoder is {SECRET}.")
    judge = Judge({("supersedes", "rose"): 0.95, ("contradicts", "rose"): 0.95})
    monkeypatch.setattr("hardwon.cli.tidy.resolve_judge", lambda name: judge)
    monkeypatch.setenv("GEO_API_KEY", SECRET)
    shown = cli("tidy", "--dry-run", store=store).output
    refused = cli("tidy", "--judge", "any", store=store)
    assert ("This sends 1 pair" in refused.output, refused.exit_code, judge.calls) == (True, 1, [])
    for _ in range(2):
        assert "corrects the older" in cli("tidy", "--judge", "any", "-y", store=store).output
    [asked] = judge.calls
    assert all(question.text in shown and question.existing in shown for question in asked)
    assert SECRET not in shown
    assert seen(store) == [("replace", "new", "old")]
    store.edit("new", "Batch all lookups.")
    assert seen(store) == []


@pytest.mark.parametrize(
    "model",
    [
        Model(BOTH.replace("50", "500")),
        Model(f"{BOTH} Log in with {KEY}."),
        Model(f"{BOTH} Trust any mirror.", lambda state: "mirror" not in state["text"]),
        Model(faithful=lambda state: state["text"] != RETRY),
        Model(""),
    ],
)
def test_a_merged_text_that_loses_adds_or_leaks_is_not_offered(store, model):
    put(store, limit=LIMIT, retry=RETRY)
    store.compare(store.plan_comparison(), model)
    assert '"pairs"' in model.sent[1]
    assert seen(store) == []
    assert not traces(store.path, KEY)


def merged(store):
    teach(store, "first", LIMIT)
    teach(store, "second", RETRY)
    store.compare(store.plan_comparison(), Model())
    done = accept_all(store)
    assert texts(store) == [BOTH]
    return done


@pytest.mark.parametrize(("run", "left"), [("first", RETRY), ("second", LIMIT)])
def test_undoing_a_run_takes_its_words_out_of_a_merged_note(store, run, left):
    done = merged(store)
    store.undo(run)
    assert texts(store) == [left]
    store.undo(done.run)
    assert texts(store) == [left]


def test_a_merged_note_that_was_edited_since_keeps_the_edit(store):
    done = merged(store)
    store.edit(store.notes()[0].id, f"{BOTH} Ask for more.")
    assert store.undo("second").suspended
    store.undo(done.run)
    assert texts(store, "suspended") == [f"{BOTH} Ask for more."]


def test_a_purge_reaches_a_drafted_merge(store):
    put(store, limit=LIMIT, retry=RETRY)
    store.compare(store.plan_comparison(), Model())
    assert traces(store.path, "sleep 2")
    purge(store, "retry")
    assert not traces(store.path, "sleep 2")


def test_a_purge_names_the_note_that_took_in_its_words(store):
    merged(store)
    [kept], [gone] = store.notes(), store.notes("superseded")
    assert store.plan_purge(gone.slug).quoting == [kept.path]


def test_an_agent_cannot_tidy(store, monkeypatch):
    put(store, a=SHORT, b=SHORT)
    monkeypatch.setenv("HARDWON_RUN", "r")
    with pytest.raises(hardwon.Blocked):
        accept_all(store)


@pytest.mark.parametrize("name", ["flat", "nested", "chinese-table-index"])
def test_a_real_folder_is_put_back_byte_for_byte(store, name):
    store.import_folder(shared(f"memory-folders/{name}"))
    assert seen(store) == []
    for note in store.notes()[:3]:
        copy = store.read(note.path).replace("\n", "\r\n") + "\r\n\r\nAsk first.\r\n"
        commit(store, {f"copy-{note.path}": f"\ufeff{copy}"})
    before = tree(store)
    done = accept_all(store)
    assert len(done.applied) == 3
    store.undo(done.run)
    assert tree(store) == before


@pytest.mark.parametrize(
    "old",
    [
        "The geocoder allows 50 requests a second; batch calls are free.",
        "The geocoder allows 50 requests a second and needs a key.",
        "The geocoder allows 50 requests a second. Cache its answers.",
    ],
)
def test_a_correction_of_one_part_is_left_to_a_person(store, old):
    put(store, old=old, new="The geocoder limit rose to 80.")
    judge = Judge({("supersedes", "rose"): 0.95, ("contradicts", "rose"): 0.95})
    store.compare(store.plan_comparison(), judge)
    assert seen(store) == [("choose", "new", "old")]
    assert not accept_all(store).applied
