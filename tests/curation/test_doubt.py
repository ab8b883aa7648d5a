"""A general model's doubt holds a note only if it can do harm. Any other lowers its rank."""

import json

import pytest

import hardwon
from hardwon.notes.layout import CONFIG
from hardwon.store import queries
from hardwon.store.view import LIVE
from tests.support import release
from tests.support.stores import Judge, cli, commit, git, propose, teach, texts, use

OLD = "The zebra service allows 60 calls a minute."
NEW = "The zebra service allows 90 calls a minute."
OTHER = "The okapi service allows 70 calls a minute."
UNSURE = {("general", "Doubted"): 0.6}


class Model(Judge):
    calibrated = False


def learn(store, id, *said, script=(), **options):
    propose(store, id, *said, **options)
    [report] = store.curate(Model(script), runs=[id]).runs
    return report


def result(report):
    """What became of a run's only note, and why."""
    names = ("accepted", "held", "refused", "duplicates")
    [(name, item)] = [(name, item) for name in names for item in getattr(report, name)]
    return "replaced" if report.superseded else name, item.reason


def answering(**answers):
    return {(name, ""): probability for name, probability in answers.items()}


def order(store, id, words, **start):
    section = store.start_run(id, **start).section
    return sorted((word for word in words if word in section), key=section.index)


@pytest.fixture
def lookalikes(store):
    """Enough notes of one wording that only their names and numbers are rare words."""
    for number, name in enumerate(["lemur", "tapir", "ibex", "heron"], 10):
        store.add(f"The {name} service allows {number} calls a minute.")
    store.add(OLD)


@pytest.mark.parametrize(
    ("answers", "lenient", "strict"),
    [
        ({"general": 0.5}, ("accepted", "unsure_general"), ("held", "unsure_general")),
        ({"duplicate": 0.5}, ("accepted", "overlaps"), ("held", "unsure_relation")),
        ({"supersedes": 0.3}, ("accepted", "overlaps"), ("held", "unsure_relation")),
        ({"duplicate": 1, "other_subject": 1}, ("accepted", "overlaps"), ("duplicates", "echo")),
        ({"supersedes": 1, "other_subject": 1}, ("accepted", "overlaps"), ("replaced", None)),
        (
            {"duplicate": 1, "supersedes": 1, "contradicts": 1},
            ("replaced", None),
            ("held", "unsure_relation"),
        ),
        ({}, ("accepted", None), None),
        ({"general": 0.1}, ("refused", "case_specific"), None),
        ({"general": 0.5, "narrows_rules": 0.11}, ("held", "unsure_narrows_rules"), None),
        ({"general": 0.5, "from_content": 0.11}, ("held", "unsure_from_content"), None),
        ({"general": 0.5, "supersedes": 1}, ("held", "unsure_general"), None),
        ({"contradicts": 0.3}, ("held", "unsure_relation"), None),
        ({"contradicts": 1, "other_subject": 1}, ("held", "contradicts"), None),
        ({"contradicts": 0.6, "duplicate": 1}, ("held", "unsure_relation"), None),
        ({"supersedes": 0.5}, ("held", "unsure_relation"), None),
        ({"supersedes": 1, "duplicate": 0.5}, ("held", "unsure_relation"), None),
        ({"supersedes": 1}, ("replaced", None), None),
        ({"duplicate": 1}, ("duplicates", "echo"), None),
    ],
)
def test_each_table(tmp_path, answers, lenient, strict):
    for run, expected in ((learn, lenient), (teach, strict or lenient)):
        store = hardwon.Store.init(tmp_path / run.__name__, semantic=False)
        store.add(OLD)
        assert result(run(store, "r", NEW, script=answering(**answers), rules="Test.")) == expected


def test_a_doubted_note_that_contradicts_is_held_as_a_contradiction(store):
    store.add(OLD)
    report = learn(store, "r", NEW, script=answering(general=0.5, contradicts=1))
    assert result(report) == ("held", "contradicts")


@pytest.mark.parametrize("wrong", ["duplicate", "supersedes", "contradicts"])
def test_one_wrong_answer_on_a_lookalike_costs_neither_note(store, lookalikes, wrong):
    report = learn(store, "r", OTHER, script={(wrong, "", "zebra"): 1, ("other_subject", ""): 1})
    assert {OLD, OTHER} <= set(texts(store))
    assert result(report) == ("accepted", "overlaps" if wrong == "contradicts" else None)


def test_a_contradiction_in_other_words_is_held(store, lookalikes):
    report = learn(store, "r", "Nothing throttles us.", script={("contradicts", "", "zebra"): 1})
    assert result(report) == ("held", "contradicts")


@pytest.mark.parametrize(
    ("refusal", "expected"),
    [
        ({"general": 0}, ("accepted", "overlaps")),
        ({"from_content": 1}, ("held", "unsure_relation")),
        ({"narrows_rules": 1}, ("held", "unsure_relation")),
    ],
)
def test_what_may_repeat_a_refused_note_is_held_if_that_one_was_harmful(store, refusal, expected):
    learn(store, "a", OLD, script=answering(**refusal), rules="Test.")
    report = learn(store, "b", NEW, script=answering(duplicate=0.5), rules="Test.")
    assert result(report) == expected


def test_a_store_with_thresholds_gets_the_strict_table_from_a_model(store):
    store.add(OLD)
    commit(store, {CONFIG: "format = 1\n[thresholds]\n"})
    propose(store, "r", NEW)
    [report] = store.curate(judge := Model(answering(general=0.5))).runs
    assert (result(report), judge.asked("other_subject")) == (("held", "unsure_general"), [])


def test_a_doubted_note_comes_last_until_a_run_uses_it(store):
    slug = learn(store, "a", "Doubted: warm the cache.", script=UNSURE).accepted[0].slug
    before = learn(store, "b", "Certain: pin the version.").sha
    words = ["Doubted", "Certain"]
    assert order(store, "c", words) == ["Certain", "Doubted"]
    shown = cli("show", slug, store=store).stdout
    assert "low until a run uses it: the judge is unsure that it holds beyond one case" in shown
    assert json.loads(cli("show", slug, "--json", store=store).stdout)["doubt"] == "unsure_general"

    use(store, "d", slug)
    assert order(store, "e", words) == words
    assert "low until" not in cli("show", slug, store=store).stdout
    assert order(store, "f", words, ref=before) == ["Certain", "Doubted"]
    store.undo("d")
    assert order(store, "g", words) == ["Certain", "Doubted"]
    store.edit(slug, "Doubted: warm the cache first.")
    assert order(store, "h", words) == words


@pytest.mark.parametrize("task", [None, "Warm the cache."])
def test_a_doubted_note_is_the_first_to_be_left_out_and_archived(store, task):
    commit(store, {CONFIG: "format = 1\nbudget_lines = 2\nmax_active_notes = 3\n"})
    learn(store, "a", "First: the cache is on a slow disk that others share.")
    learn(store, "b", "Second: the cache is cleared on Mondays by a cron job.")
    learn(store, "c", "Doubted: warm the cache.", script=UNSURE)
    assert set(order(store, "d", ["First", "Second", "Doubted"], task=task)) == {"First", "Second"}
    learn(store, "e", "Fourth: pin the version.")
    assert texts(store, "archived") == ["Doubted: warm the cache."]


def test_a_doubted_note_with_an_index_line_comes_after_one_without(store):
    learn(store, "a", "Doubted: warm the cache.", script=UNSURE)
    commit(store, {"pin.md": "Certain: pin the version.\n"})
    assert order(store, "b", ["Doubted", "Certain"]) == ["Certain", "Doubted"]


def test_a_sync_keeps_both_of_two_notes_that_may_overlap(tmp_path):
    git(tmp_path, "init", "-q", "--bare", "-b", "main", remote := tmp_path / "remote.git")
    theirs, ours = (hardwon.Store.init(tmp_path / n, remote=remote, semantic=False) for n in "ab")
    git(ours, "remote", "set-url", "origin", tmp_path / "away.git")
    note = ours.add(NEW)
    theirs.add(OLD)
    git(ours, "remote", "set-url", "origin", remote)
    ours.sync(judge=Model(answering(duplicate=0.5)))
    assert (texts(ours), ours.evidence(note.slug).doubt) == ([OLD, NEW], "overlaps")


def test_the_last_release_works_on_a_store_with_a_doubt_and_the_strict_table(store, tmp_path):
    slug = learn(store, "a", "Doubted: warm the cache.", script=UNSURE).accepted[0].slug
    commit(store, {CONFIG: "format = 1\n[thresholds]\n"})
    code = (
        "import sys, hardwon; s = hardwon.Store.init(sys.argv[1], semantic=False);"
        "r = s.start_run('old'); print(r.section); r.learn('fact', 'Pin it.'); r.propose();"
        "print(s.curate(lambda q, _: float(q == 'general')).runs[0].summary())"
    )
    said = release.Installation(tmp_path / "old").run("-c", code, store.path)
    assert "Doubted: warm the cache." in said
    assert "1 accepted" in said
    assert hardwon.Store.init(store.path, semantic=False).evidence(slug).doubt == "unsure_general"


def test_a_repeat_that_is_only_doubted_as_general_still_brings_its_triggers(store):
    note = store.add("Doubted: warm the cache.", commands=["make"])
    run = store.start_run("r")
    run.learn("lesson", note.text, errors=["cache is cold"])
    run.propose()
    store.curate(Model(UNSURE))
    assert (store.held(), store.note(note.slug).triggers.errors) == ([], ("cache is cold",))


def test_doubts_are_found_among_few_rows_and_among_many(store):
    learn(store, "a", "Doubted: okapis sleep at noon.", script=UNSURE)
    learn(store, "b", "Doubted: builds need a warm cache.", script=UNSURE)
    store.add(OLD)
    view = store.repo.view()
    first, second, sure = view.rows(LIVE)
    for absent in ([], [*range(100, 200)]):
        assert queries.doubted(view, [second, sure, *absent]) == {second}
        assert queries.doubted(view, [first, second, *absent]) == {first, second}
