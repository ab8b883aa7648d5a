"""Blame, counts, pages of runs and notes, and what a past run saw."""

import json
from datetime import UTC, datetime

import pytest

import hardwon
from hardwon.errors import Invalid, Missing
from tests.support.histories import history, note_file, ran, without_cache
from tests.support.stores import KEY, SECRET, Judge, cli, commit, git, propose, teach, use

FORMS = "Search both name forms."
LIMIT = "The registry allows one request a second."


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("HARDWON_SEMANTIC", "off")
    return hardwon.Store.init(tmp_path / "memory")


def printed(store, *arguments, **options):
    return json.loads(cli(*arguments, "--json", store=store, **options).stdout)


def slugs(notes):
    return [note.slug for note in notes]


def test_blame_follows_a_note_from_its_evidence_to_the_notes_that_came_of_it(store):
    teach(store, "before", "Quote every path.")
    run = store.start_run("origin")
    run.learn("lesson", FORMS, evidence=["The second search found it."])
    run.propose()
    slug = store.curate(Judge({("general", "forms"): 0.9})).runs[0].accepted[0].slug
    child = teach(store, "reader", LIMIT, outcome="failure").accepted[0].slug
    use(store, "user", slug, outcome="success")
    found = store.blame(slug)
    assert (found.origin.runs, found.origin.evidence) == (
        ["origin"],
        ["The second search found it."],
    )
    assert (found.origin.step.by, found.origin.step.judged) == ("scripted", True)
    assert found.origin.answers == {"from_content": 0, "general": 0.9}
    readers = [(reader.run, reader.outcome) for reader in found.given_to.items]
    assert readers == [("user", "success"), ("reader", "failure")]
    assert [(each.run, each.slug) for each in found.wrote.items] == [("reader", child)]
    assert (found.counts.given, found.counts.used) == ((2, 1, 1), (1, 1, 0))
    assert found == without_cache(store).blame(slug)
    output = cli("blame", slug, "-n", 1, store=store).output
    for words in ("the judge scripted", "second search", "general 0.90", child, "1 more."):
        assert words in output
    assert len(printed(store, "blame", slug)["given_to"]["items"]) == 2
    assert "second search" not in cli("blame", slug, store=store, env={"HARDWON_RUN": "r"}).output


def test_blame_names_the_person_who_accepted_a_held_note(store):
    parent = store.add(LIMIT)
    slug = teach(store, "r", FORMS, script={("general", "forms"): 0.5}).held[0].slug
    store.accept(slug)
    found = store.blame(slug)
    assert [(step.verb, step.judged) for step in found.history] == [
        ("held", True),
        ("accepted", False),
    ]
    assert found.origin.step.by == git(store, "log", "-1", "--format=%an")
    assert found.origin.answers["general"] == 0.5
    assert (
        slugs(store.blame(parent.slug).wrote.items) == slugs(store.past_run("r").taught) == [slug]
    )


def test_a_note_that_was_deleted_with_git_can_still_be_blamed(store):
    commit(store, {"bad.md": note_file("bad")})
    use(store, "r")
    commit(store, {"bad.md": None})
    found = store.blame("bad")
    assert (found.note.status, found.given_to.total) == ("removed", 1)
    assert [step.verb for step in found.history] == ["added", "removed"]
    assert store.past_run("r").given == [("L-bad", "bad", "gone")]
    with pytest.raises(Missing):
        store.blame("never")


def test_a_note_that_was_used_from_the_copy_has_spread_too(store):
    slug = teach(store, "origin", FORMS).accepted[0].slug
    commit(store, {".hardwon/config.toml": "budget_lines = 1"})
    store.add("Quote every path.", kind="correction")
    run = store.start_run("reader", task="quote a path")
    assert store.note(slug).id not in run.given
    run.learn("used", id=slug)
    run.learn("fact", LIMIT)
    run.propose()
    child = store.curate(Judge()).runs[0].accepted[0].slug
    assert slugs(store.seen("reader").recalled) == [slug]
    assert store.undo("origin", spread=True).suspended == [child]


@pytest.mark.parametrize("stage", ["going", "proposed", "curated"])
def test_list_and_log_show_what_a_run_saw_in_the_words_of_then(store, stage):
    names = [f"topic{letter}" for letter in "abcdefghijkl"]
    config = {".hardwon/config.toml": "holdback = 0.3\nbudget_lines = 8"}
    commit(store, {f"{name}.md": note_file(name) for name in names} | config)
    run = store.start_run("r")
    given = [id.removeprefix("L-") for id in run.given]
    recalled = next(n for n in reversed(names) if n not in given and f"{n}.md" in run.recall(n, 1))
    if stage != "going":
        run.propose()
    if stage == "curated":
        store.curate()
    store.edit(given[0], "New words.")
    store.retire(given[1])
    store.add("A later note.")
    listed = printed(store, "list", "--at", "r")
    assert [(note["slug"], note["seen"]) for note in listed] == [
        *((slug, "given") for slug in given),
        (recalled, "recalled"),
    ]
    assert listed[0]["text"] == printed(store, "show", given[0], "--at", "r")["text"]
    assert listed[0]["text"] == f"Advice on {given[0]}."
    held = [
        n["slug"] for n in printed(store, "list", "--at", "r", "--all") if n["seen"] == "held_back"
    ]
    assert len(held) == 8 - len(given) > 0
    assert f"Held back: {', '.join(held)}" in cli("list", "--at", "r", store=store).stderr
    assert f"held back  {held[0]}" in cli("log", "--run", "r", store=store).output
    assert printed(store, "log", "--at", "r")[0]["sha"] == run.sha
    assert [change.sha for change in store.log(note=given[0], at="r")] == [run.sha]
    assert len(printed(store, "list", "--at", run.sha[:10])) == 12


def test_an_unknown_run_is_named_as_such(store):
    assert cli("list", "--at", "never", store=store).exit_code == 1
    for read in (store.seen, store.past_run):
        with pytest.raises(Missing):
            read("never")


def test_stats_counts_decisions_and_every_call_of_a_judge(store):
    script = {("general", "Acme"): 0.0, ("general", "second"): 0.5}
    teach(store, "r1", FORMS, LIMIT, "Acme paid late.", script=script, outcome="success")
    use(store, "r2")
    store.rejudge(Judge())
    found = printed(store, "stats")
    assert (found["runs"], found["statuses"]) == (2, {"active": 2})
    assert [found["decisions"][verb] for verb in ("accepted", "held", "refused")] == [2, 1, 1]
    assert [(use["judge"], use["calls"]) for use in found["judges"]] == [("scripted", 2)]
    assert [note["given"]["runs"] for note in found["notes"]] == [1, 0]
    assert "1 more." in cli("stats", "-n", 1, store=store).output


def test_an_empty_store_has_empty_reports(store):
    assert store.runs() == store.browse() == store.browse("words") == store.stale() == ([], 0)
    assert store.trend().periods == store.stats().notes == []
    assert store.attention() == (0, 0, 0, [], [])
    assert cli("stats", store=store).exit_code == 0


def test_counts_follow_main_when_it_is_moved_back(store):
    store.add(FORMS, slug="forms")
    use(store, "r1", "forms", outcome="success")
    before = store.stats(), store.trend(), store.blame("forms")
    teach(store, "r2", LIMIT, outcome="failure")
    git(store, "reset", "-q", "--hard", "HEAD~")
    assert (store.stats(), store.trend(), store.blame("forms")) == before


def test_runs_come_in_pages_and_can_be_filtered(store):
    commit(store, {"a.md": note_file("a")})
    outcomes = ["success", "success", "failure"]
    history(store, [ran(f"r{n}", outcomes[n % 3], given=["L-a"] * (n % 2)) for n in range(12)])

    def page(**wanted):
        found = store.runs(**wanted)
        return [run.run for run in found.items], found.total

    assert page(limit=2, offset=1) == (["r10", "r9"], 12)
    assert page(given="a", limit=2) == (["r11", "r9"], 6)
    assert page(given="a", outcome="failure") == (["r11", "r5"], 2)
    assert page(outcome="failure", offset=3) == (["r2"], 4)
    for wrong in ({"limit": -1}, {"offset": 10**30}, {"outcome": "won"}):
        with pytest.raises(Invalid):
            store.runs(**wrong)


def test_a_run_is_described_by_what_it_was_given_used_and_taught(store):
    store.add(FORMS, slug="forms")
    run = store.start_run("r")
    run.learn("used", id="forms")
    for text in (LIMIT, "Acme paid late.", "Quote every path."):
        run.learn("fact", text)
    run.propose("success")
    store.curate(Judge({("general", "Acme"): 0.0, ("general", "Quote"): 0.5}))
    store.undo("r")
    past = store.past_run("r")
    assert slugs(past.given) == slugs(past.used) == ["forms"]
    assert [note.status for note in (*past.taught, *past.held)] == ["retired", "rejected"]
    assert (past.refused, past.undone, past.judge) == (["case_specific"], True, "scripted")


def test_trends_have_no_gaps_and_choose_a_step_that_fits(store):
    commit(store, {"a.md": note_file("a")})
    served = [("served", "flow", "frozen")]
    history(store, [ran("a", "success", ["L-a"], served), ran("b")], "2026-03-04T10:30:00Z")
    history(store, [ran("c", "failure", ["L-a"])], "2026-03-06T23:59:00Z")
    store.outcome("b", "failure")

    def start(day):
        return datetime(2026, 3, day, tzinfo=UTC).timestamp()

    assert [period[:5] for period in store.trend("day").periods] == [
        (start(4), 2, 1, 1, 1),
        (start(5), 0, 0, 0, 0),
        (start(6), 1, 0, 1, 0),
    ]
    assert [store.trend(points=n).step for n in (62, 61, 2)] == ["hour", "day", "week"]
    assert store.uses("a", "week").periods == [(start(2), 2)]
    assert store.uses("a", "day", 2).periods == [(start(5), 0), (start(6), 1)]
    with pytest.raises(Invalid):
        store.trend("month")


def test_notes_can_be_filtered_ordered_and_searched(store):
    store.add(LIMIT, slug="b", kind="fact")
    store.add(FORMS, slug="c")
    store.add("The registry is down on Sundays.", slug="a", kind="fact")
    use(store, "r", "c")
    store.retire("a")

    def page(*query, **wanted):
        found = store.browse(*query, **wanted)
        return "".join(item.note.slug for item in found.items), found.total

    assert page() == ("bc", 2)
    assert page(status=None, limit=1, offset=1) == ("b", 3)
    assert page(status=None, order="newest") == ("acb", 3)
    assert page(order="uses") == ("cb", 2)
    assert page(kind="fact") == page(type="project") == page("registry") == ("b", 1)
    assert page("registry", status="retired") == ("a", 1)
    assert store.browse(kind="lesson").items[0].counts.used.runs == 1
    with pytest.raises(Invalid):
        store.browse(order="id; DROP TABLE docs")


def test_no_report_repeats_a_secret_that_became_known_later(store):
    commit(store, {f"{SECRET}.md": note_file("a", text=f"Log in with {SECRET}.")})
    run = store.start_run("r")
    run.learn("lesson", FORMS, evidence=[f"It took {SECRET}."])
    run.propose()
    child = store.curate(Judge()).runs[0].accepted[0].slug
    history(store, [ran(f"r{n}", given=["L-a"]) for n in range(50)])
    wary = hardwon.Store.open(store.path, secrets=[SECRET])
    reports = [wary.blame("L-a"), wary.blame(child), wary.stats(), wary.runs(), wary.seen("r")]
    assert SECRET not in repr([*reports, wary.browse(), wary.stale(), wary.evidence("L-a")])


def test_attention_counts_what_waits(store):
    teach(store, "r1", FORMS, script={("general", "forms"): 0.5})
    propose(store, "r2", LIMIT)
    assert store.attention() == (1, 0, 0, ["r2"], [])


def test_search_says_when_it_has_only_words(store, monkeypatch):
    pytest.importorskip("onnxruntime")
    store.add(LIMIT, slug="limit")
    offline = {"HARDWON_SEMANTIC": None, "HF_HUB_OFFLINE": "1", "HARDWON_MODEL_DIR": None}
    result = cli("search", "registry", "--json", store=store, env=offline)
    assert [note["slug"] for note in json.loads(result.stdout)] == ["limit"]
    assert result.stderr.count("Searching by words only") == 1


def test_the_log_does_not_repeat_a_secret_from_a_message(store):
    commit(store, {"a.md": FORMS}, f"Try {KEY} or {SECRET}")
    told = hardwon.Store.open(store.path, secrets=[SECRET])
    assert told.log(1)[0].subject == "Try [removed] or [removed]"
