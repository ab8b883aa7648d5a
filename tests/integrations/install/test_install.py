"""`hardwon install`, `uninstall` and `doctor`, as people type them."""

import json
import shutil
import tomllib

import pytest

from hardwon.api import Store
from hardwon.harnesses.registry import NAMES
from hardwon.harnesses.user_files import read_with_comments
from hardwon.integrations.hook_state import Installs
from hardwon.integrations.install.claude_memory import memory_folder
from hardwon.store.locate import data_folder, default_store
from tests.support.embedding import use_model
from tests.support.harness import HARNESSES
from tests.support.stores import KEY, SECRET, cli, commit, git, propose, texts

LOCAL = ".claude/settings.local.json"
CLAUDE = f"""{{
    // Mine.
    "env": {{"DEPLOY_TOKEN": "{SECRET}"}},
    "autoMemoryEnabled": true,
    "hooks": {{"Stop": [{{"hooks": [{{"type": "command", "command": "say done"}}]}}]}},
    "permissions": {{"allow": ["Bash(ls:*)", "mcp__hardwon__recall"]}} // Few.
}}
"""
CODEX = """# Mine.
model = "other"  # For now.

[mcp_servers.docs]
command = "docs"

# Quiet.
[features]
apps = false
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A project, on a machine that has git and no harness."""
    git(tmp_path, "init", "-q", "project")
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def settings(*folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths if not path.is_relative_to(data_folder())}


def done(*arguments, **options):
    result = cli(*arguments, **options)
    assert result.exit_code == 0, result.output
    return result


def note(type, text):
    return f"---\nname: {type} note\ndescription: {text}\nmetadata:\n  type: {type}\n---\n{text}\n"


SAVED = {
    "absent": None,
    "plain": str,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no last newline": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "empty": lambda text: "{}" if text[0] == "{" else "# Nothing.\n",
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("scope", [(), ("--user",)])
def test_uninstall_restores_every_byte(home, project, scope, saved):
    if as_saved := SAVED[saved]:
        files = dict.fromkeys([".claude/settings.json", ".codex/hooks.json"], CLAUDE)
        files |= {".codex/config.toml": CODEX, ".claude.json": '{\n  "projects": {}\n}\n'}
        write(home, {name: as_saved(text) for name, text in files.items()})
        write(project, {LOCAL: as_saved(CLAUDE)})
    before = settings(home, project / ".claude", project / ".git/info")
    for name in HARNESSES:
        shown = done("install", name, "--yes", *scope).output
        assert ("hook lines" if name == "pi" else "hook event") in shown
        assert SECRET not in shown
    once = settings(home, project)
    assert all("already on" in done("install", name, *scope).output for name in HARNESSES)
    assert settings(home, project) == once
    config = tomllib.loads((home / ".codex/config.toml").read_text("utf-8-sig"))
    assert config["mcp_optional_startup_grace_ms"] == 5000
    assert config["mcp_servers"]["hardwon"]["args"][3:5] == ["hook", "serve"]
    done("uninstall", "--yes", *scope)
    assert settings(home, project / ".claude", project / ".git/info") == before


@pytest.mark.parametrize(
    "text",
    [
        'mcp_servers = { docs = { command = "docs" } }\n',
        'mcp_servers.docs.command = "docs"\n[features]\napps = false\n',
        'mcp_optional_startup_grace_ms = 1\n[mcp_servers.hardwon]\nurl = "http://127.0.0.1:1"\n',
        '[mcp_servers.a]\ncommand = "a"\n[x]\ny = 2020-01-01\n[mcp_servers.b]\ncommand = "b"\n',
    ],
)
def test_codex_servers_in_any_spelling(home, text, monkeypatch):
    write(home, {".codex/config.toml": text})
    config = home / ".codex/config.toml"
    done("install", "codex", "--yes")
    monkeypatch.setattr("sys.executable", "/new/python")
    done("install", "codex", "--yes")
    server = tomllib.loads(config.read_text())["mcp_servers"]["hardwon"]
    assert (server["command"], "url" in server) == ("/new/python", False)
    done("uninstall", "codex", "--yes")
    assert tomllib.loads(config.read_text()) == tomllib.loads(text)


@pytest.mark.parametrize(
    "text", ["# Quiet.\n[features]\napps = false\n", "a = 1\n[b]\n", "a = 1\r\n\n[b]\nc = 2\n"]
)
def test_a_comment_added_below_our_codex_server_stays(home, text):
    write(home, {".codex/config.toml": text})
    config, added = home / ".codex/config.toml", '\n# Docs.\n[mcp_servers.docs]\ncommand = "docs"\n'
    done("install", "codex", "--yes")
    config.write_bytes(config.read_bytes() + added.encode())
    done("install", "codex", "--yes", env={"DEPLOY_TOKEN": SECRET})
    assert ("DEPLOY_TOKEN" in config.read_text(), added in config.read_text()) == (True, True)
    done("uninstall", "codex", "--yes")
    assert config.read_bytes().decode() == text + added


def test_what_the_user_changes_afterwards_stays(project):
    done("install", "claude", "--yes")
    mine = {"hooks": [{"type": "command", "command": "say done"}]}
    edited = json.loads((project / LOCAL).read_text()) | {"model": "x", "autoMemoryEnabled": True}
    edited["hooks"]["Stop"].append(mine)
    write(project, {LOCAL: json.dumps(edited)})
    done("uninstall", "claude", "--yes")
    left = json.loads((project / LOCAL).read_text())
    assert left == {"hooks": {"Stop": [mine]}, "model": "x", "autoMemoryEnabled": True}


def test_memory_that_was_off_stays_off(project):
    write(project, {LOCAL: '{"autoMemoryEnabled": false}'})
    assert "Nothing is installed" in done("uninstall", "claude", "--yes").output
    done("install", "claude", "--yes")
    done("uninstall", "claude", "--yes")
    assert (project / LOCAL).read_text() == '{"autoMemoryEnabled": false}'


def test_a_moved_python_is_replaced_and_a_moved_project_is_cleaned(project, monkeypatch):
    done("install", "claude", "--yes")
    monkeypatch.setattr("sys.executable", "/new place/python")
    done("install", "claude", "--yes")
    [group] = json.loads((project / LOCAL).read_text())["hooks"]["SessionEnd"]
    assert group["hooks"][0]["command"].startswith("'/new place/python' ")
    moved = project.rename(project.with_name("moved"))
    done("uninstall", "claude", "--yes")
    assert json.loads((moved / LOCAL).read_text()) == {}


def test_nothing_changes_without_a_yes(home, project):
    before = settings(home, project)
    assert "pass --yes" in cli("install", "claude").output
    report = json.loads(done("install", "claude", "--dry-run", "--json").stdout)
    assert {"file": str(project / LOCAL), "change": "autoMemoryEnabled: false"} in report["changes"]
    assert cli("install", "claude", "--yes", env={"HARDWON_RUN": "r"}).exit_code == 1
    assert cli("install", "claude", "--yes", "--judge", "nobody").exit_code == 2
    assert settings(home, project) == before


@pytest.mark.parametrize("text", ["{oops", "[]", '{"hooks": []}', '{"hooks": {"Stop": "x"}}'])
def test_settings_that_make_no_sense_are_named_and_left(home, project, text):
    write(project, {LOCAL: text})
    before = settings(home, project)
    result = cli("install", "claude", "--yes")
    assert (result.exit_code, str(project / LOCAL) in result.output) == (1, True)
    assert settings(home, project) == before


def test_colleagues_get_nothing(project, tmp_path, monkeypatch):
    for name in HARNESSES:
        done("install", name, "--yes")
    assert git(project, "status", "--porcelain") == ""
    git(project, "add", "-f", LOCAL)
    assert "colleagues would get" in cli("install", "claude", "--yes").output

    (tmp_path / "young").mkdir()
    monkeypatch.chdir(tmp_path / "young")
    done("install", "claude", "--yes")
    git(tmp_path / "young", "init", "-q")
    assert LOCAL not in git(tmp_path / "young", "status", "--porcelain", "-uall")


def test_a_linked_settings_file_keeps_its_link_and_mode(home):
    write(home, {"dotfiles/codex.toml": CODEX})
    (home / "dotfiles/codex.toml").chmod(0o664)
    (home / ".codex").mkdir()
    (link := home / ".codex/config.toml").symlink_to(home / "dotfiles/codex.toml")
    done("install", "codex", "--yes", env={"DEPLOY_TOKEN": SECRET})
    assert (link.is_symlink(), link.stat().st_mode & 0o777) == (True, 0o664)
    assert "DEPLOY_TOKEN" in link.read_text()
    assert SECRET not in link.read_text()


def test_shared_settings_go_with_the_last_install(home, project):
    done("install", "pi", "--yes", "--judge", "none", "--daily-calls", "7")
    done("install", "pi", "--yes", "--user")
    done("uninstall", "pi", "--yes", "--user")
    installs = Installs.read(data_folder())
    assert (installs.judge("pi"), installs.daily_calls) == ("none", 7)
    assert (installs.scope("pi", project), installs.scope("pi", home)) == (str(project), None)
    assert (home / ".pi/agent/extensions/hardwon.js").exists()
    done("uninstall", "pi", "--yes")
    assert not (home / ".pi/agent/extensions").exists()


def test_a_judge_is_never_loaded_from_the_project(project):
    write(project, {"project_judge.py": "def yes(question, state):\n    return 1.0\n"})
    result = cli("install", "pi", "--yes", "--judge", "py:project_judge:yes")
    assert "never load a judge from a project" in result.output


MEMORY = {
    "MEMORY.md": "# Notes\n- [Me](user_role.md) — Works nights.\n- [Build](build.md) — Use make.\n",
    "user_role.md": note("user", "Works nights."),
    "build.md": note("project", "Use make."),
    "leak.md": note("project", f"Log in with {KEY}."),
}


def test_claudes_memory_comes_in_and_goes_back(project):
    folder = memory_folder(project)
    write(folder, MEMORY)
    shown = done("install", "claude", "--yes").output
    assert "Imported 1 note on the project and 1 on you" in shown
    assert "Left out leak.md" in shown
    store, personal = Store.locate(), Store.personal()
    assert (texts(store), texts(personal)) == (["Use make."], ["Works nights."])
    assert "nights" not in git(store, "log", "-p")
    assert "Works nights." in store.start_run("r", personal=personal).section

    store.add("Lint before a push.", slug="lint")
    store.add("Tabs are banned.", slug="tabs")
    store.retire("tabs")
    store.edit("build", "Use ninja.")
    shown = done("uninstall", "claude", "--yes").output
    assert "Left out build.md" in shown
    index = (folder / "MEMORY.md").read_text()
    assert index == MEMORY["MEMORY.md"] + "- [lint](lint.md) — Lint before a push.\n"
    assert sorted(path.name for path in folder.iterdir()) == sorted([*MEMORY, "lint.md"])


def test_a_secret_in_a_notes_front_matter_does_not_go_back(project, monkeypatch):
    write(folder := memory_folder(project), MEMORY)
    done("install", "claude", "--yes")
    commit(Store.locate(), {"login.md": f"---\nticket: {SECRET}\n---\nLog in first."})
    monkeypatch.setenv("DB_PASSWORD", SECRET)
    assert "Left out login.md" in done("uninstall", "claude", "--yes").output
    assert not (folder / "login.md").exists()


def test_a_user_install_takes_each_projects_memory_to_its_own_store(home, project, tmp_path):
    git(tmp_path, "init", "-q", other := tmp_path / "other.app")
    write(home, {".claude.json": json.dumps({"projects": {str(other): {}, "/gone": {}}})})
    write(memory_folder(project), MEMORY)
    write(memory_folder(other), {"user_role.md": note("user", "Reads Greek.")})
    write(memory_folder(other), {"api.md": note("reference", "The API is paged.")})
    for _ in range(2):
        done("install", "claude", "--user", "--yes", "--import")
    assert texts(Store.locate(cwd=other)) == ["The API is paged."]
    assert texts(Store.personal()) == ["Reads Greek.", "Works nights."]


def test_the_import_can_be_declined(project):
    write(memory_folder(project), MEMORY)
    done("install", "claude", "--yes", "--no-import")
    assert texts(Store.locate()) == []


def test_private_memory_goes_to_a_team_only_when_that_is_asked_for(project, remote):
    done("init", "--remote", remote)
    write(memory_folder(project), MEMORY)
    assert "since the store is shared" in done("install", "claude", "--yes").output
    assert (texts(Store.locate()), "make" in git(remote, "log", "-p", "main")) == ([], False)
    done("install", "claude", "--import")
    pushed = git(remote, "log", "-p", "main")
    assert ("Use make." in pushed, "nights" in pushed) == (True, False)


def test_a_teams_pointer_is_mentioned(project):
    write(project, {".hardwon.toml": 'remote = "/srv/notes.git"\n'})
    assert "'hardwon init' to join" in done("install", "pi", "--yes").output


@pytest.mark.parametrize("scope", [(), ("--user",)])
def test_a_named_store_is_that_of_every_command_and_harness(project, store, scope):
    own = default_store()
    store.add("Lint before a push.", slug="lint")
    done("install", "claude", "--yes", "--store", store.path, *scope)
    assert str(store.path) in done("install", "pi", "--yes").output
    assert "Lint before a push." in done("list").output
    done("uninstall", "pi", "--yes")
    assert default_store() == store.path
    done("uninstall", "claude", "--yes", *scope)
    assert (default_store(), (memory_folder(project) / "lint.md").exists()) == (own, True)


def test_a_store_that_the_hooks_would_not_use_is_refused(tmp_path):
    env = {"HARDWON_STORE": str(tmp_path / "a")}
    assert cli("install", "pi", "--yes", "--store", tmp_path / "b", env=env).exit_code == 2
    assert cli("install", "pi", "--yes", "--personal").exit_code == 2
    done("install", "pi", "--yes", "--store", tmp_path / "a", env=env)


def test_outside_git_an_install_gives_its_store_to_the_folders_below(tmp_path, monkeypatch):
    write(top := tmp_path / "thesis", {"figures/a.txt": "", "older/a.txt": ""})
    older = Store.locate(cwd=top / "older", create=True)
    monkeypatch.chdir(top)
    done("install", "pi", "--yes")
    assert default_store(top / "figures") == default_store(top) != older.path
    assert default_store(top / "older") == older.path


def test_a_damaged_list_of_installs_is_named():
    done("install", "pi", "--yes")
    (data_folder() / "installs.json").write_text("[")
    assert "installs.json is damaged" in cli("list").output
    assert "installs.json is damaged" in findings(status=1)


def test_uninstall_says_where_hardwon_stays_on(project):
    for scope in ((), ("--user",)):
        done("install", "pi", "--yes", *scope)
    assert "stays on for pi" in done("uninstall", "pi", "--yes").output
    done("install", "pi", "--yes")
    assert f"its own install: {project}" in done("uninstall", "pi", "--yes", "--user").output


@pytest.mark.parametrize("command", [("install", "pi", "--yes"), ("doctor",)])
def test_search_by_meaning_is_got_ready_or_the_cause_is_told(command, monkeypatch, tmp_path):
    done("init")
    done("add", "Lint before a push.")
    use_model(monkeypatch)
    offline = {"HF_HUB_OFFLINE": "1", "HARDWON_MODEL_DIR": str(tmp_path / "none")}
    assert "Searching by words only" in cli(*command, env=offline).output
    shown = cli(*command).output
    assert ("Embedding notes" in shown, "words only" in shown) == (True, False)


def findings(*options, status=0):
    result = cli("doctor", "--json", *options)
    assert result.exit_code == status, result.output
    checks = json.loads(result.stdout)["checks"]
    return "\n".join(" ".join(check.values()) for check in checks if check["status"] != "ok")


def test_doctor_on_a_new_machine_says_how_to_start():
    found = findings()
    assert all(way in found for way in ("hardwon init", "npm install", "hardwon install"))


def test_doctor_skips_absent_harnesses_unless_they_are_installed_in(tmp_path):
    (tmp_path / "bin/pi").write_text("#!/bin/sh\necho 99.0.0\n")
    (tmp_path / "bin/pi").chmod(0o755)
    assert "npm install" not in findings()
    done("install", "gemini", "--yes")
    found = findings(status=1)
    assert [name for name in NAMES if f"{name} fail" in found or f"{name} warn" in found] == [
        "gemini"
    ]


@pytest.mark.parametrize("saved", ["plain", "windows", "no last newline"])
@pytest.mark.parametrize("file", [".gemini/settings.json", ".copilot/mcp-config.json"])
def test_linked_settings_with_comments_come_back_as_they_were(home, file, saved):
    """Copilot CLI takes a byte order mark and a last comma, and Gemini CLI takes neither."""
    name = file[1 : file.index("/")]
    comma = "," * (name == "copilot")
    text = SAVED[saved](f'/* Mine,\n all mine. */\n{{\n  "mcpServers": {{}}{comma} // Few.\n}}\n')
    write(home, {"dotfiles/mine.json": text, file: ""})
    (home / file).unlink()
    (home / file).symlink_to(home / "dotfiles/mine.json")
    before = settings(home)
    said = done("install", name, "--yes").output
    assert list(read_with_comments(home / "dotfiles/mine.json")["mcpServers"]) == ["hardwon"]
    is_ignored = (name, saved) == ("gemini", "windows")
    assert ["ignores all" in said, "byte order mark" in said] == [is_ignored] * 2
    done("uninstall", name, "--yes")
    assert (settings(home), (home / file).is_symlink()) == (before, True)


def test_doctor_finds_what_is_wrong_with_a_store_and_its_remote(remote):
    done("init", "--remote", remote)
    store = Store.locate()
    assert "store" not in findings()
    commit(store, {"leak.md": f"Log in with {KEY}."})
    (store.path / "draft.md").write_text("Not committed.")
    propose(store, "r", "Lint before a push.")
    found = findings()
    assert all(way in found for way in ("leak.md", "hardwon curate", "discard", "hardwon sync"))
    assert KEY not in found
    shutil.rmtree(remote)
    assert "remote fail 'origin' cannot be reached" in findings(status=1)


def test_doctor_finds_what_keeps_hooks_from_running(home, project):
    done("install", "claude", "--yes", "--daily-calls", "0")
    write(project, {LOCAL: '{"autoMemoryEnabled": true} // Mine.'})
    write(home, {".claude/settings.json": '{"disableAllHooks": true}'})
    found = findings(status=1)
    assert "claude fail Claude Code is not on PATH" in found
    assert "Run 'hardwon install claude'" in found
    assert "disableAllHooks" in found
    assert "not strict JSON" in found
    assert "own memory as well" in found


def test_doctor_scores_a_judge():
    shown = done("doctor", "--judge", "py:tests.cli.judges:lenient").output
    assert "Planted notes accepted" in shown
    assert "lets bad notes through" in shown
    result = cli("doctor", "--judge", "py:tests.cli.judges:broken", "--json")
    assert (result.exit_code, json.loads(result.stdout)["score"]["failed_calls"]) == (1, 3)


def memory_is_off(project):
    return json.loads((project / LOCAL).read_text()).get("autoMemoryEnabled") is False


@pytest.mark.parametrize("remedy", ["--import", "--no-import"])
def test_claudes_memory_stays_on_while_a_note_is_left_behind(project, remedy):
    write(folder := memory_folder(project), MEMORY)
    for _ in range(2):
        assert f"lacks 1 file of {folder}" in done("install", "claude", "--yes").output
        assert not memory_is_off(project)
    if remedy == "--import":
        write(folder, {"leak.md": note("project", "Log in with the key from the vault.")})
    done("install", "claude", "--yes", remedy)
    Store.locate().edit("build", "Use ninja.")
    done("install", "claude", "--yes")
    assert memory_is_off(project)

    write(folder, {"later.md": note("project", "Lint first.")})
    done("install", "claude", "--yes")
    assert not memory_is_off(project)
    done("uninstall", "claude", "--yes", "--no-export")
    assert not (project / LOCAL).exists()


def test_the_memory_of_sub_folders_and_worktrees_comes_in_too(project, tmp_path):
    git(project, "commit", "-q", "--allow-empty", "-m", "Start")
    git(project, "worktree", "add", "-q", tmp_path / "tree")
    (project / "src/my.api").mkdir(parents=True)
    git(tmp_path, "init", "-q", "project-two")
    places = ["tree", "project/src/my.api", "project/.claude/worktrees/gone", "project-two"]
    for at, place in enumerate(places):
        write(memory_folder(tmp_path / place), {f"n{at}.md": note("project", f"Rule {at}.")})
    done("install", "claude", "--yes")
    assert texts(Store.locate()) == ["Rule 0.", "Rule 1.", "Rule 2."]
    assert memory_is_off(project)


def test_a_subagents_memory_is_not_switched_off(project):
    write(project, {".claude/agent-memory/reviewer/MEMORY.md": "Check the locks first.\n"})
    assert "agent-memory/reviewer" in done("install", "claude", "--yes").output
    assert not memory_is_off(project)
