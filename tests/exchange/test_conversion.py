import json

import pytest
from click.testing import CliRunner

import hardwon
from hardwon.cli.exchange import import_
from hardwon.errors import Invalid, TooLarge
from hardwon.notes.layout import is_note_path
from hardwon.notes.note import parse_note
from hardwon.store.locate import data_folder
from tests.support.folders import AWS_KEY, write
from tests.support.stores import cli, commit, git

BULLETS = """\
# Lessons

## Never
- Push to main.
- Edit the lock file
  by hand.
  - Not even for one line.

## Builds
On a Mac:
- Install `gnu-sed`.

To release:
1. Tag it.
2. Push the tag.

```sh
# not a heading
- not a bullet
```
"""
SECTIONS = """\
# Lessons learned

## Slow tests
### Cause
Each one starts Redis.
### Fix
Share it.

---

## Lost logs
### Cause
They rotate.
### Fix
Copy them.
"""
MEMORIES = """\
# Task Group: Shop builds

scope: Building the shop.
applies_to: cwd={project}/web; reuse_rule=safe here

## Task 1: Fix the build, success

### rollout_summary_files

- rollout_summaries/one.md (cwd={project})

### keywords

- build, make

## User preferences

- Keep answers short [Task 1]

## Reusable knowledge

- The build needs Node 22 [Task 1][Task 2]

## Failures and how to do differently

- Clean before building [Task 1, Task 2] [ad-hoc note]
- Related skill: skills/clean/SKILL.md [Task 1]

# Task Group: Another shop

scope: Other work.
applies_to: cwd={project}-two; reuse_rule=not for {project}

## Reusable knowledge

- It uses Maven [Task 1]
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    git(tmp_path, "init", "-q", "shop")
    monkeypatch.chdir(tmp_path / "shop")
    return tmp_path / "shop"


@pytest.fixture
def store(project, tmp_path):
    return hardwon.Store.init(tmp_path / "store")


def saved(folder, name, text):
    return write(folder, {name: text.encode()}) / name


def notes(plan):
    return [parse_note(path, data) for path, data in plan.files.items() if is_note_path(path)]


def texts(plan):
    return [note.text for note in notes(plan)]


def reasons(plan):
    return {item.path: item.reason for item in plan.left_out}


def rule(globs="", always="false", description=""):
    return f"---\ndescription: {description}\nglobs: {globs}\nalwaysApply: {always}\n---\nUse tabs."


@pytest.mark.parametrize(
    "text",
    [BULLETS, BULLETS.replace("- Push", "-\xa0Push"), "\ufeff" + BULLETS.replace("\n", "\r\n")],
)
def test_a_bullet_keeps_its_heading_lead_in_and_what_belongs_to_it(store, project, text):
    plan = store.import_folder(saved(project, "lessons.md", text), split="bullet")
    assert texts(plan) == [
        "Never: Push to main.",
        "Never:\n\nEdit the lock file\nby hand.\n- Not even for one line.",
        "Builds / On a Mac: Install `gnu-sed`.",
        "Builds:\n\n" + BULLETS[BULLETS.index("To release") :].strip(),
    ]
    assert (plan.imported[0], plan.left_out) == ("lessons.md:4", [])


def test_repeated_sub_headings_and_labels_stay_with_their_lesson(store, project):
    assert texts(store.import_folder(saved(project, "a.md", SECTIONS))) == [
        "Slow tests:\n\n### Cause\nEach one starts Redis.\n### Fix\nShare it.",
        "Lost logs:\n\n### Cause\nThey rotate.\n### Fix\nCopy them.",
    ]
    fields = "## A\n- **Cause:** one\n- **Fix:** two\n## B\n- **Cause:** three\n- **Fix:** four\n"
    assert len(store.import_folder(saved(project, "b.md", fields)).imported) == 2


def test_a_second_import_adds_only_what_is_new(store, project):
    text = "## A\n- One.\n- Two.\n## B\n- Three.\n"
    file = saved(project, "lessons.md", text)
    store.retire(notes(store.import_folder(file))[0].id)
    assert store.import_folder(file).files == {}
    assert store.import_folder(saved(project, "copy.md", text)).files == {}
    file.write_text(text + "## C\n" + "Prose that would have it split by heading. " * 3)
    assert store.import_folder(file).imported == ["lessons.md:7"]


def test_what_is_no_lesson_is_named(store, project):
    text = "---\ntitle: x\n---\n<!-- hidden -->\n\n## A\n- One.\n## B\n"
    plan = store.import_folder(saved(project, "a.md", text))
    assert texts(plan) == ["A: One."]
    assert reasons(plan) == {"a.md:1": "front_matter", "a.md:4": "empty", "a.md:8": "empty"}


def test_a_secret_costs_only_the_lessons_that_hold_it(project, tmp_path):
    store = hardwon.Store.init(tmp_path / "guarded", secrets={"WORD": "plum-4821-damson"})
    text = f"- Fine.\n- Use {AWS_KEY}\n\nplum-4821-\n\ndamson\n\n# {AWS_KEY}\n- Below it.\n"
    plan = store.import_folder(saved(project, "a.md", text))
    assert texts(plan) == ["Fine."]
    assert list(reasons(plan)) == ["a.md:2", "a.md:4", "a.md:6", "a.md:9"]
    assert AWS_KEY not in str(plan)


@pytest.mark.parametrize(
    ("globs", "paths"),
    [
        ("*.ts,*.tsx", ("*.ts", "*.tsx")),
        ("src/**/*.{js,ts}, docs/** # both", ("src/**/*.{js,ts}", "docs/**")),
        ('"a/*.py, b/*.py"', ("a/*.py", "b/*.py")),
        ('"a/*.py", "b/*.py"', ("a/*.py", "b/*.py")),
        ("[\"a/*.py\", '*.md']", ("a/*.py", "*.md")),
        ("\n  - a/*.py\n  - '*.md'", ("a/*.py", "*.md")),
        (",".join(f"*.{end}" for end in "abcdefghi"), ("{*.a,*.b,*.c,*.d,*.e,*.f,*.g,*.h,*.i}",)),
        ("**/*", ()),
    ],
)
def test_a_rules_globs_become_paths(store, project, globs, paths):
    plan = store.import_folder(saved(project, ".cursor/rules/a.mdc", rule(globs)).parent)
    assert [(note.text, note.paths) for note in notes(plan)] == [("Use tabs.", paths)]


def test_no_rule_is_pinned_and_what_cannot_be_kept_is_named(store, project):
    files = {
        "always.mdc": rule("*.py", "true").replace("---\n", "---\npinned: true\n", 1),
        "manual.mdc": rule(),
        "but.mdc": rule("*.go,!*_test.go"),
        "many.mdc": rule(",".join(f"{name}/*.{{c,h}}" for name in "abcdefghi")),
        "notes.txt": "x",
    }
    folder = write(project / ".cursor/rules", {name: text.encode() for name, text in files.items()})
    plan = store.import_folder(folder.parent)
    assert [(note.paths, note.pinned) for note in notes(plan)] == [((), False), (("*.go",), False)]
    assert list(reasons(plan).values()) == ["marks", "triggers", "manual", "too_many", "not_a_note"]
    assert store.import_folder(folder).files == {}
    (folder / "but.mdc").write_text(rule("*.go") + " Always.")
    assert reasons(store.import_folder(folder))["but.mdc:1"] == "clash"


def test_the_rules_of_a_sub_folder_are_about_that_folder(store, project):
    file = saved(project, "web/.cursor/rules/a.mdc", rule("*.ts,src/**"))
    assert notes(store.import_folder(file))[0].paths == ("web/**/*.ts", "web/src/**")


def test_codex_memories_go_to_the_project_and_store_that_they_are_about(store, project, tmp_path):
    folder = saved(tmp_path / "memories", "MEMORY.md", MEMORIES.format(project=project)).parent
    write(folder, {"rollout_summaries/one.md": b"1", "rollout_summaries/two.md": b"2"})
    plan = store.import_folder(folder)
    assert [(note.name, note.kind, note.text) for note in notes(plan)] == [
        ("Shop builds", "fact", "The build needs Node 22"),
        ("Shop builds", "lesson", "Clean before building"),
    ]
    assert reasons(plan) == {
        "MEMORY.md:18": "other_store",
        "MEMORY.md:29": "other_project",
        "MEMORY.md": "not_a_note",
        "rollout_summaries/": "not_a_note",
    }
    assert texts(store.import_folder(folder, all_projects=True)) == ["It uses Maven"]
    assert texts(hardwon.Store.personal().import_folder(folder)) == ["Keep answers short"]


def test_a_dry_run_shows_the_notes_and_commits_nothing(store, project):
    file, before = saved(project, "a.mdc", rule("*.py")), store.repo.head()
    arguments = [str(file), "--dry-run", "--store", str(store.repo.root)]
    assert "(only for *.py)\n  Use tabs." in CliRunner().invoke(import_, arguments).stdout
    shown = json.loads(CliRunner().invoke(import_, [*arguments, "--json"]).stdout)
    assert [note["paths"] for note in shown["notes"]] == [["*.py"]]
    assert store.repo.head() == before


@pytest.mark.parametrize("options", [{"format": "x"}, {"split": "x"}, {"format": "markdown"}])
def test_options_that_do_not_fit_are_refused(store, project, options):
    with pytest.raises(Invalid):
        store.import_folder(project, **options)


def test_a_codex_group_belongs_to_the_repository_that_its_folder_is_in(store, project, tmp_path):
    git(project, "commit", "-q", "--allow-empty", "-m", "Start")
    git(project, "worktree", "add", "-q", tree := tmp_path / "work trees/46ec/shop")
    git(project, "init", "-q", "vendor/lib")
    (tmp_path / "link").symlink_to(project)
    for name in ("shop old", "shop+"):
        (tmp_path / name).mkdir()
    own = [tree, tmp_path / "link", f"{project}/gone/web", f"/x, `{project}` and related work"]
    others = [f"{project}/vendor/lib", f"{project} old", f"{project}+", "C:/shop", "/" + "x" * 300]
    group = "# Task Group: Work\napplies_to: cwd={1}; reuse_rule=safe\n\n- Lesson {0}\n\n"
    text = "".join(group.format(*each) for each in enumerate([*own, *others]))
    plan = store.import_folder(saved(tmp_path, "MEMORY.md", text))
    assert texts(plan) == [f"Lesson {n}" for n in range(len(own))]
    assert list(reasons(plan).values()) == ["other_project"] * len(others)


@pytest.mark.parametrize("title", ["Entry template", "[YYYY-MM-DD] Short title"])
def test_a_form_for_entries_is_no_lesson(store, project, title):
    text = f"## {title}\n- Date:\n- Rule:\n\n## Templates\n- Escape every value.\n"
    plan = store.import_folder(saved(project, "lessons.md", text))
    assert texts(plan) == ["Templates: Escape every value."]
    assert reasons(plan) == {"lessons.md:1": "empty"}


@pytest.mark.parametrize(("flags", "text"), [([], "Node 22"), (["--personal"], "answers short")])
def test_a_dry_run_makes_no_store(project, flags, text):
    file = saved(project, "MEMORY.md", MEMORIES.format(project=project))
    assert text in cli("import", file, "--dry-run", *flags).stdout
    assert not list(data_folder().rglob("HEAD"))


def test_a_file_that_cannot_fit_is_refused_before_its_lessons_are_checked(store, tmp_path):
    commit(store, {".hardwon/config.toml": "max_active_notes = 3\n"})
    (file := tmp_path / "lessons.md").write_text("- Run job 1.\n" * 9 + "- Run job 2.\n")
    assert len(store.import_folder(file).imported) == 2
    file.write_text("".join(f"- Run job {number}.\n" for number in range(1, 10)))
    with pytest.raises(TooLarge, match="make 9 active notes, and max_active_notes is 3"):
        store.import_folder(file)
    assert len(store.notes()) == 2
