"""Moving a note to rules or a skill, and when it then leaves the section."""

import pytest

import hardwon
from hardwon.harnesses.registry import get_profile
from hardwon.runs.folder import new_run_id
from hardwon.runs.moved import loaded_marks
from tests.support.folders import write
from tests.support.installed import Person
from tests.support.scripted import Call, ScriptedModel, steps
from tests.support.stores import SECRET, cli, git

TEXT = "Install with uv, since pip rewrites the lock."


@pytest.fixture
def project(tmp_path, store):
    (root := tmp_path / "app").mkdir()
    git(root, "init", "-q", "-b", "main")
    store.add(TEXT, slug="uv", commands=["pip install"])
    return root


def listed_for(store, project, *arguments, env=None):
    """The harnesses whose section has the note."""
    found = []
    for name in ("claude", "codex", "pi"):
        environ = {"HOME": str(project.parent), **(env or {})}
        marks = loaded_marks(get_profile(name), project, environ, lambda: arguments)
        run = store.start_run(new_run_id(name), moved=marks)
        assert "Install with" in run.remind("pip install x")
        found += [name] if "Install with" in run.section else []
    return " ".join(found)


def test_the_note_leaves_only_where_its_line_is_loaded(store, project, monkeypatch):
    write(project, {"AGENTS.md": "Be brief.\n", "CLAUDE.md": "Be kind.\n"})
    git(project, "add", "-A")
    git(project, "commit", "-qm", "Start")
    monkeypatch.chdir(project)
    head = store.repo.head()
    said = cli("move", "uv", "--to", "rules", store=store).output
    assert "Codex" in said
    assert "Claude Code" not in said
    assert (git(project, "status", "--porcelain"), store.repo.head()) == ("M AGENTS.md", head)
    assert listed_for(store, project) == "claude"
    assert listed_for(store, project, "-nc", "-c", "project_doc_max_bytes=0") == "claude codex pi"
    git(project, "checkout", "--", ".")
    assert listed_for(store, project) == "claude codex pi"

    git(project, "checkout", "-qb", "work")
    (project / "CLAUDE.md").write_text("@AGENTS.md\n")
    store.move_to_files("uv", "rules", project)
    git(project, "commit", "-qam", "Add a rule")
    assert listed_for(store, project) == ""
    assert listed_for(store, project, env={"CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1"}) == "claude"
    git(project, "checkout", "-q", "main")
    assert listed_for(store, project) == "claude codex pi"

    git(project, "checkout", "-q", "work")
    store.edit("uv", "Install with poetry.")
    assert listed_for(store, project) == "claude codex pi"
    store.move_to_files("uv", "rules", project)
    assert TEXT not in (project / "AGENTS.md").read_text()
    assert listed_for(store, project) == ""
    store.pin("uv")
    assert listed_for(store, project) == "claude codex pi"


@pytest.mark.parametrize(
    ("change", "listed"),
    [
        (lambda text: text.replace("since", "as").replace("\n", "\r\n"), ""),
        (lambda text: "x\n" * 17_000 + text, "codex"),
        (lambda text: f"<!--\n{text}-->\n", "claude codex pi"),
    ],
)
def test_a_rules_file_that_a_person_changed(store, project, change, listed):
    store.move_to_files("uv", "rules", project)
    (project / "AGENTS.md").write_text(change((project / "AGENTS.md").read_text()))
    assert listed_for(store, project) == listed


@pytest.mark.parametrize("old", [b"\xef\xbb\xbf# Rules\r\nBe brief.", b"Be brief.\r\n\r\n"])
def test_the_file_keeps_its_bytes_mode_and_link(store, project, old):
    (real := project / "CLAUDE.md").write_bytes(old)
    real.chmod(0o640)
    (project / "AGENTS.md").symlink_to("CLAUDE.md")
    store.add("Read @docs/keys.md and mail a@b.org.\n<!-- Or `@x`.", slug="at", paths=["web/**"])
    for name in ("uv", "at", "uv"):
        assert store.move_to_files(name, "rules", project).files == ["CLAUDE.md"]
    new = real.read_bytes()
    assert new.startswith(old)
    assert (new.count(b"\n"), new.count(TEXT.encode())) == (new.count(b"\r\n"), 1)
    assert b"- For `web/**`: Read `@docs/keys.md` and mail a@b.org. &lt;!-- Or `@x`." in new
    assert ((project / "AGENTS.md").is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


def test_what_is_refused_changes_nothing(store, project, tmp_path, monkeypatch):
    write(project, {"CLAUDE.md": "Rules".encode("utf-16"), ".claude/skills/uv/SKILL.md": "Mine"})
    (project / "AGENTS.md").symlink_to(tmp_path / "outside.md")
    store.add("word " * 300, slug="long")
    store.add(f"It is {SECRET}.", slug="hush")
    monkeypatch.setenv("APP_API_KEY", SECRET)
    before = git(project, "status", "--porcelain", "-uall")
    for error, name, to, file in [
        (hardwon.Unsafe, "uv", "rules", None),
        (hardwon.FormatError, "uv", "rules", "CLAUDE.md"),
        (hardwon.Invalid, "uv", "rules", "README.md"),
        (hardwon.Invalid, "long", "rules", ".claude/CLAUDE.md"),
        (hardwon.Blocked, "uv", "skill", None),
        (hardwon.Refused, "hush", "skill", None),
    ]:
        with pytest.raises(error):
            store.move_to_files(name, to, project, file=file)
    assert git(project, "status", "--porcelain", "-uall") == before
    assert not (tmp_path / "outside.md").exists()


def test_a_skill_runs_no_command(store, project):
    store.add('Say "hi": !`date` first.\n\n```!\nls\n```', slug="Odd_Name")
    files = store.move_to_files("Odd_Name", "skill", project).files
    assert files == [f".{each}/skills/odd-name/SKILL.md" for each in ("agents", "claude")]
    body = (project / files[1]).read_text().split("---\n")[2]
    assert "!`" not in body
    assert "```!" not in body


@pytest.mark.parametrize("harness", ["claude", "codex", "pi"])
def test_a_real_agent_gets_each_moved_note_exactly_once(home, tmp_path, harness):
    (project := tmp_path / "app").mkdir()
    git(project, "init", "-q")
    write(project, {"AGENTS.md": "Be brief.\n", "CLAUDE.md": "Be kind.\n"})
    notes = {"rule": "Zebras need hay.", "yak": "Yaks need salt.", "mine": "Emus need sand."}
    with ScriptedModel() as model:
        person = Person(home, project, model)
        person.install(harness)
        for slug, text in notes.items():
            person.hardwon("add", text, "--slug", slug, *(["--personal"] if slug == "mine" else []))
        person.hardwon("move", "rule", "--to", "rules")
        person.hardwon("move", "yak", "--to", "skill")
        person.hardwon("move", "mine", "--to", "rules", "--file", "CLAUDE.md")
        asked = person.talk(harness, lambda asked: "Done.", "Hello.")
        person.hardwon("run", "--harness", harness, "--judge", "none", "Hello.")
    for each in (asked, model.requests[-1]):
        assert [str(each.body).count(text) for text in notes.values()] == [1, 1, 1]
        assert ("rule.md" in each.text) == (harness == "claude")
        assert ("yak.md" in each.text) == (harness == "pi")
        assert ("mine.md" in each.text) == (harness != "claude")


def test_a_subagent_that_loads_no_rules_still_gets_a_moved_note(home, tmp_path, remote):
    git(tmp_path, "init", "-q", project := tmp_path / "app")
    write(project, {"CLAUDE.md": "Be kind.\n"})
    hardwon.Store.init(tmp_path / "all", remote=remote).add("Yaks need salt.", slug="yak")
    task = {"description": "Look", "prompt": "Look around.", "subagent_type": "Explore"}
    delegates = steps(Call("Agent", task | {"run_in_background": False}), "Done.")
    with ScriptedModel() as model:
        person = Person(home, project, model)
        person.install("claude", "--no-reflect")
        person.hardwon("stores", "add", "all", str(remote))
        person.hardwon("add", "Zebras need hay.", "--slug", "rule")
        person.hardwon("move", "rule", "--to", "rules")
        person.talk("claude", lambda a: delegates(a) if "Hello." in a.prompt else "Seen.", "Hello.")
    [asked] = [each for each in model.requests if "Hello." not in each.prompt]
    texts = ("Be kind.", "Zebras need hay.", "Yaks need salt.")
    assert [asked.text.count(text) for text in texts] == [0, 1, 1]
