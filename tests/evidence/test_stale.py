"""Notes that name files which are gone, or that no run uses."""

import json

import pytest

from hardwon.evidence.stale import MANY_RUNS, missing_files
from hardwon.store import locate
from tests.support.histories import days_later, history, note_file, ran, without_cache
from tests.support.stores import cli, commit, git


def make_project(root, *, tracked=True):
    kept = ["src/app/main.py", "src/app/util.py", "docs/Guide.md", "web/package.json"]
    lost = ["scripts/deploy.sh", "setup.py", "src/util.py", "src/café.py", "local.env"]
    for name in kept + lost:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    if tracked:
        git(root, "init", "-q")
        git(root, "add", ".")
        git(root, "commit", "-qm", "Start")
    (root / ".gitignore").write_text("*.env\nsrc/gen/\n")
    for name in lost:
        (root / name).unlink()
    (root / "scripts").rmdir()
    if tracked:
        git(root, "commit", "-qam", "Tidy")
    return root


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path / "project")


GONE = {
    "Run `./scripts/deploy.sh --dry-run` first.": "scripts/deploy.sh",
    "The version is in setup.py.": "setup.py",
    "Add helpers to **src/util.py**, not to src/app/main.py.": "src/util.py",
    "See [the retry loop](src/util.py#L10).": "src/util.py",
    "It fails at src/util.py:42.\r\n": "src/util.py",
    "设置在src/café.py里。": "src/café.py",
    "The parser lives in src/app/parser.py.": "src/app/parser.py",
    "Nothing was removed. Run deploy.sh after a merge.": "deploy.sh",
}
FINE = [
    "Start in src/app/main.py, app/main.py or main.py.",
    "Read docs/guide.md and package.json.",
    "setup.py was removed, so use the other build.",
    "We no longer have scripts/deploy.sh.",
    "Keys go in local.env, and the client is src/gen/client.py.",
    "Create src/app/settings.py on first use.",
    "Name a module after its job, e.g. src/app/billing.py.",
    "A test for src/foo.py or src/my_module.py goes beside it.",
    "The page is docs/<name>.md, docs/*.md, docs/{name}.md or $ROOT/src/x1.py.",
    "See https://example.com/src/old.py, example.com/docs/a.html and /etc/src/app.conf.",
    "Look in ~/src/tool.py or ../src/other.py.",
    "Node.js and/or Next.js 14.2 call os.path.join, i.e. no I/O.",
    "The bug is in django/db/models.py.",
    "The bundle is web/dist/main.js.",
]


def test_only_files_that_the_project_lost_are_named(project):
    found = missing_files({text: text for text in [*GONE, *FINE]}, project)
    assert found == {text: [path] for text, path in GONE.items()}


def test_a_deletion_counts_before_it_is_committed_and_in_a_worktree(project, tmp_path):
    git(project, "worktree", "add", "-q", tmp_path / "tree")
    (tmp_path / "tree/web/package.json").unlink()
    texts = {1: "Edit package.json and setup.py."}
    assert missing_files(texts, tmp_path / "tree") == {1: ["package.json", "setup.py"]}


def test_git_is_asked_again_only_once_it_has_changed(project, monkeypatch):
    monkeypatch.setattr(locate, "_SETTLED_NS", 0)
    texts = {1: "Edit main.py and package.json with Node.js."}
    assert missing_files(texts, project) == {}
    with monkeypatch.context() as without_git:
        without_git.setenv("PATH", "")
        assert missing_files(texts, project) == {}
    (project / "src/app/main.py").rename(project / "web/main.py")
    assert missing_files(texts, project) == {}
    (project / "web/main.py").unlink()
    assert missing_files(texts, project) == {1: ["main.py"]}
    (project / "web/node.js").write_text("")
    git(project, "add", "web")
    git(project, "commit", "-qm", "Add")
    git(project, "rm", "-q", "web/node.js")
    assert missing_files(texts, project) == {1: ["main.py", "Node.js"]}


def test_a_file_outside_a_sparse_checkout_is_not_missing(project):
    git(project, "sparse-checkout", "set", "docs")
    assert not (project / "web").exists()
    assert missing_files({1: "Edit web/package.json."}, project) == {}


def test_without_git_a_file_is_missed_only_from_a_folder_that_is_there(tmp_path):
    project = make_project(tmp_path / "plain", tracked=False)
    texts = {1: "See src/util.py, app/main.py, setup.py and lib/other.py."}
    assert missing_files(texts, project) == {1: ["src/util.py"]}


def test_notes_about_another_project_raise_no_alarm(project):
    assert missing_files({n: f"See src/part{n}.py." for n in range(6)}, project) == {}


def test_review_lists_a_stale_note_until_it_is_kept_and_never_removes_it(
    store, project, monkeypatch
):
    store.add("Run scripts/deploy.sh, then src/app/main.py.", slug="deploy")
    monkeypatch.chdir(project / "docs")
    assert "deploy: it names scripts/deploy.sh," in cli("review", store=store).output
    [entry] = json.loads(cli("review", "--json", store=store).output)
    assert (entry["slug"], entry["status"], entry["reason"]) == ("deploy", "stale", "missing_file")
    cli("review", "--reject", "--all", "--yes", store=store)
    assert "deploy.md" in store.start_run("r").section
    assert cli("review", "--keep", "deploy", store=store).output == "Kept deploy.\n"
    assert "scripts" not in git(store, "log", "--format=%B")
    assert without_cache(store).stale(project).total == 0
    (project / "src/app/main.py").unlink()
    assert store.stale(project).items[0].files == ["src/app/main.py"]
    git(project, "rm", "-q", "src/app/main.py")
    assert missing_files({"note": "See main.py."}, project) == {"note": ["main.py"]}


@pytest.mark.parametrize(
    ("runs", "days", "is_stale"),
    [
        (500, 1, False),
        (50, 29, False),
        (50, 30, True),
        (5, 179, False),
        (5, 180, True),
        (4, 900, False),
    ],
)
def test_a_note_is_old_only_by_runs_and_days_together(store, monkeypatch, runs, days, is_stale):
    given = [store.add("Tabs are four wide.", slug="tabs").id]
    history(store, [ran(f"r{n}", given=given) for n in range(runs)])
    days_later(monkeypatch, days)
    assert bool(store.mark_stale()) == bool(store.caveat("tabs")) == is_stale
    store.edit("tabs", "Tabs are two wide.")
    assert store.stale().total == 0


def test_a_note_is_unused_once_many_runs_had_it_and_none_used_it(store, monkeypatch):
    commit(store, {f"{slug}.md": note_file(slug) for slug in ("idle", "used", "rare", "out")})
    given = ["L-idle", "L-used", "L-out"]
    history(store, [ran(f"r{n}", given=given) for n in range(MANY_RUNS - 1)])
    store.retire("out")
    days_later(monkeypatch, 40)
    assert store.stale().total == 0
    history(store, [ran("last", "success", ["L-used"], given=[*given, "L-rare"], holdback=["0.2"])])
    [stale] = store.stale().items
    assert stale.note.slug == "idle"
    assert stale.why == "50 runs were given it, and none used it in 40 days"
    assert store.attention().stale == 1
    store.keep("idle")
    assert store.stale().total == 0
    assert store.evidence("idle").effect.given_success == 1


def test_a_person_goes_through_stale_notes_by_key(store, project, monkeypatch):
    for slug in "abc":
        store.add(f"Step {slug} is in setup.py.", slug=slug)
    monkeypatch.setattr("hardwon.cli.curate.can_ask", lambda: True)
    cli("review", "--project", project, store=store, input="k\nr\ns\n")
    assert [note.status for note in store.notes(None)] == ["active", "retired", "active"]
    assert [each.note.slug for each in store.stale(project).items] == ["c"]
