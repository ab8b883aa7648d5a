"""Holding notes back in a real store, and what becomes of one that hurts."""

import json
import random

import pytest

import hardwon
from benchmarks.effects import hurts
from hardwon.evidence.effects import Tally
from hardwon.evidence.experiment import with_verdict
from tests.support.histories import days_later, history, note_file, ran, without_cache
from tests.support.stores import SECRET, assert_sound, cli, commit, git, use

CONFIG = ".hardwon/config.toml"


@pytest.fixture
def store(tmp_path):
    store = hardwon.Store.init(tmp_path / "memory", semantic=False)
    notes = {f"{slug}.md": note_file(slug) for slug in ("bad", "fine")}
    commit(store, notes | {CONFIG: "holdback = 0.5"})
    return store


def trial(name, given, outcome, share="0.5"):
    """A run in which `bad` was given or held back, and `fine` was given."""
    sides = {"given": ["L-fine", *["L-bad"] * given], "held_back": ["L-bad"] * (not given)}
    return ran(name, outcome, holdback=[share], **sides)


def damning(store, pairs, prefix="t"):
    runs = [(f"{prefix}{n}", n % 2) for n in range(2 * pairs)]
    history(store, [trial(id, given, "failure" if given else "success") for id, given in runs])


def run_given(store, prefix, outcome):
    """A real run whose coin gives it the bad note. It is proposed, and not curated."""
    runs = (store.start_run(f"{prefix}-{n}") for n in range(99))
    run = next(run for run in runs if "L-bad" in run.given)
    run.propose(outcome)
    return run.id


def test_among_30_notes_the_harmful_one_is_suspended_as_soon_as_the_counts_show_it(store):
    notes = {f"note-{n}.md": note_file(f"note-{n}") for n in range(28)}
    commit(store, notes | {CONFIG: "holdback = 0.2"})
    luck, tally = random.Random(0), [0, 0, 0, 0]
    for number in range(400):
        run = store.start_run(f"run-{number}")
        given = "L-bad" in run.given
        failed = luck.random() >= (0.5 if given else 0.8)
        tally[2 * (not given) + failed] += 1
        run.propose("failure" if failed else "success")
        [report] = store.curate().runs
        assert bool(report.held) == hurts(Tally(*tally))
        if report.held:
            break
    assert [(entry.slug, entry.reason) for entry in store.held()] == [("bad", "hurts")]
    assert len(store.notes()) == 29
    assert "bad.md" not in store.start_run("next").section
    first, *others = store.stats().notes
    assert (first.slug, first.effect.verdict, first.effect[-4:]) == ("bad", "hurts", tuple(tally))
    assert first.effect.low < -0.3 < first.effect.high < 0
    assert {note.effect.verdict for note in others} == {"unknown"}
    assert store.attention().hurting == 1
    assert "Effect: it hurts: -" in cli("review", store=store).output
    assert_sound(store)


def test_counts_alone_suspend_nothing_and_claim_no_effect(store):
    commit(store, {CONFIG: ""})
    history(store, [ran(f"f{n}", "failure", given=["L-bad"]) for n in range(60)])
    history(store, [ran(f"s{n}", "success", given=["L-fine"]) for n in range(60)])
    use(store, "last", outcome="failure")
    counts = store.evidence("bad")
    assert (counts.status, counts.given, counts.effect) == ("active", (61, 0, 61), None)
    assert "not measured: not under test" in cli("show", "bad", store=store).output
    assert "Counts cannot show an effect" in cli("stats", store=store).output


def test_a_late_outcome_can_complete_the_case(store, caplog):
    damning(store, 20)
    run = run_given(store, "r", None)
    assert store.curate().runs[0].held == []
    store.outcome(run, "failure")
    assert store.note("bad").status == "suspended"
    assert "worse with bad" in caplog.text


def test_an_outcome_that_came_before_curation_counts(store):
    damning(store, 20)
    store.outcome(run_given(store, "r", None), "failure")
    assert [item.reason for item in store.curate().runs[0].held] == ["hurts"]


@pytest.mark.parametrize("how", ["restore", "accept", "revert", "edit"])
def test_a_person_overrules_it_until_fresh_runs_show_harm_again(store, how):
    damning(store, 20)
    run_given(store, "first", "failure")
    store.curate()
    if how == "revert":
        git(store, "revert", "--no-edit", "HEAD")
    elif how == "edit":
        store.accept("bad", text="Better words.")
    else:
        getattr(store, how)("bad")
    assert store.evidence("bad").effect is None
    store.outcome("t0", "failure")  # A run from before belongs to the test that has ended.
    run_given(store, "second", "failure")
    store.curate()
    assert store.note("bad").status == "active"
    assert store.evidence("bad").effect[-4:] == (0, 1, 0, 0)
    damning(store, 20, "again")
    run_given(store, "third", "failure")
    store.curate()
    assert store.note("bad").status == "suspended"
    assert store.stats() == without_cache(store).stats()


def test_a_secret_in_a_harmful_note_does_not_keep_it_in_use(store):
    commit(store, {"bad.md": note_file("bad", text=f"Log in with {SECRET}.")})
    damning(store, 20)
    run_given(store, "r", "failure")
    assert store.curate(secrets=[SECRET]).ok
    [entry] = store.held()
    assert (entry.reason, SECRET in entry.text) == ("hurts", False)


def test_rejecting_retires_a_note_that_git_brought_back(store):
    damning(store, 20)
    run_given(store, "r", "failure")
    store.curate()
    git(store, "revert", "--no-edit", "HEAD")
    store.reject("bad")
    assert (store.note("bad").status, store.held()) == ("retired", [])


def test_what_a_curator_elsewhere_suspends_reaches_every_review_queue(store, remote, tmp_path):
    damning(store, 20)
    hardwon.Store.init(store.path, remote=remote).sync()
    run_given(hardwon.Store.worker(remote, tmp_path / "worker", semantic=False), "r", "failure")
    hardwon.Store.init(tmp_path / "curator", remote=remote).curate()
    store.sync()
    assert [(entry.slug, entry.reason) for entry in store.held()] == [("bad", "hurts")]


def test_a_broken_config_does_not_stop_a_note_being_read(store):
    commit(store, {CONFIG: "holdback = lots"})
    assert "Advice on bad." in cli("show", "bad", store=store).output


def test_a_run_that_could_not_recall_a_note_has_relearned_it(store):
    commit(store, {CONFIG: "holdback = 0.5\nbudget_lines = 1", "MEMORY.md": "- [fine](fine.md)\n"})
    runs = (store.start_run(f"r{n}") for n in range(99))
    run = next(run for run in runs if "bad.md" not in run.recall("bad"))
    assert store.seen(run.id).left_out == 1
    run.learn("lesson", "Advice on bad.")
    run.propose()
    store.curate()
    counts = store.evidence("bad")
    assert (counts.given.runs, counts.relearned) == (0, 1)


def test_a_corrected_outcome_moves_and_a_stopped_run_does_not_count(store):
    history(store, [trial("a", True, "success"), trial("b", False, "success")])
    history(store, [trial("c", True, "cancelled"), trial("d", True, None)])
    store.outcome("a", "failure")
    store.outcome("b", "abandoned")
    counts = store.evidence("bad")
    assert (counts.given, counts.effect[-4:]) == ((3, 0, 1), (0, 1, 0, 0))
    assert store.stats().outcomes == {"success": 0, "failure": 1, "cancelled": 1, "abandoned": 1}


def test_runs_at_different_shares_are_not_pooled(store):
    """The note does nothing, but success rose as the share did."""
    before = [trial(f"a{n}", n % 10 > 0, "failure", "0.1") for n in range(200)]
    history(store, before + [trial(f"b{n}", n % 2, "success") for n in range(300)])
    effect = store.evidence("bad").effect
    assert (effect.estimate, effect.verdict, effect.share) == (0, "unknown", 0.5)


@pytest.mark.parametrize("share", ["nan", "much", "0", "1", "-1"])
def test_a_share_that_is_none_is_no_experiment(store, share):
    history(store, [trial("a", True, "success", share)])
    assert store.evidence("bad").effect is None


def test_a_note_that_helps_is_said_to(store, monkeypatch):
    days_later(monkeypatch, 30)
    history(store, [trial(f"t{n}", n % 2, ("failure", "success")[n % 2]) for n in range(120)])
    assert (
        json.loads(cli("show", "bad", "--json", store=store).output)["effect"]["verdict"] == "helps"
    )
    assert [each.note.slug for each in store.stale().items] == ["fine"]


@pytest.mark.parametrize(
    "files",
    [
        {"bad.md": note_file("bad", "holdback: false\n")},
        {"bad.md": "\ufeff" + note_file("bad", "Holdback: No\n").replace("\n", "\r\n")},
        {"bad.md": note_file("bad", "metadata:\n  holdback: 'false'\n")},
        {"MEMORY.md": "- [bad](bad.md) and [other](other.md)\n", "other.md": note_file("other")},
    ],
)
def test_a_note_that_is_not_under_test_is_always_given_and_never_counted(store, tmp_path, files):
    commit(store, files | {"fine.md": note_file("fine", text="holdback: false")})
    for number in range(6):
        (work := tmp_path / str(number)).mkdir()
        run = store.start_run(f"r{number}", into=work)
        assert "L-bad" in run.given
        assert (work / ".learning/bad.md").exists()
        assert "bad.md" in run.recall("bad")
        run.propose("success")
    store.curate()
    bad, fine = store.evidence("bad"), store.evidence("fine")
    assert (bad.under_test, bad.effect, bad.given.runs) == (False, None, 6)
    assert fine.under_test
    assert 0 < fine.effect.held_success == 6 - fine.effect.given_success


def test_the_quick_look_for_verdicts_misses_none_at_the_edge(store):
    db = store.repo.view().db
    db.execute("INSERT INTO trials VALUES ('L-bad', 0.5, 85, 44, 30, 3)")  # A chi-square of 7.99
    assert [(id, each.verdict) for id, each in with_verdict(db).items()] == [("L-bad", "hurts")]
