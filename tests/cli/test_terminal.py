"""The command as a shell meets it: terminals, pipes, locales and completion."""

import json
import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from hardwon import progress
from hardwon.integrations.hook_state import hook_command
from hardwon.store.locate import data_folder
from tests.support import needs
from tests.support.embedding import use_model
from tests.support.installed import await_work
from tests.support.stock import SOURCE, document, save
from tests.support.stores import cli, git, propose, python

COMMAND = Path(sys.executable).with_name("hardwon")
TEXT = "In Köln, back up the 数据库 first."


def at_terminal(*arguments, cwd=None, **env):
    ours, theirs = pty.openpty()
    command, shown = [COMMAND, *arguments], b""
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, cwd=cwd, env=os.environ | env):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    return shown.decode()


def screen(shown):
    """What stays to be seen, once each return has been written over."""
    lines = []
    for line in shown.split("\r\n"):
        seen = ""
        for part in line.split("\r"):
            seen = part + seen[len(part) :]
        lines.append(seen.rstrip())
    return "\n".join(lines).strip()


def piped(*arguments, **options):
    return subprocess.run([COMMAND, *arguments], capture_output=True, **options)


def test_colour_is_for_a_terminal_that_wants_it():
    assert "\x1b[" in at_terminal("demo", Path.home() / "one")
    assert "\x1b" not in at_terminal("demo", Path.home() / "two", NO_COLOR="1")
    assert b"\x1b" not in piped("demo", Path.home() / "three").stdout


SLOW = """
import logging, time
def judge(question, state):
    if question == "general":
        time.sleep(1.5)
        logging.getLogger("hardwon").warning("Hm.")
    return float(question == "general")
"""


def test_slow_work_shows_a_line_that_leaves_no_trace(store, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW)
    curate = ("curate", "--store", store.path, "--judge", "py:slow:judge")
    propose(store, "run-1", "Search both name forms.")
    shown = at_terminal(*curate, cwd=tmp_path, NO_COLOR="1")
    assert "Curating runs: 0 of 1 (" in shown
    assert re.fullmatch(r"Hm\.\nRun run-1: 1 accepted\.\n  .*learned.*", screen(shown))
    propose(store, "run-2", "Reload the fixtures on Monday.")
    assert piped(*curate, cwd=tmp_path).stderr == b"Hm.\n"


def test_each_kind_of_long_work_counts(store, tmp_path, remote, monkeypatch):
    ended = {}

    @contextmanager
    def watch(work):
        yield
        ended[work.label] = max(ended.get(work.label, 0), work.done)

    def counts(*arguments):
        ended.clear()
        token = progress.watcher.set(watch)
        assert cli(*arguments, store=store).exit_code == 0
        progress.watcher.reset(token)
        return ended.items()

    (folder := tmp_path / "notes").mkdir()
    for name in ("one", "two", "three"):
        (folder / f"{name}.md").write_text(f"This is note {name}.")
        propose(store, name)
    assert counts("import", folder) >= {("Importing", 0), ("Checking notes", 3)}
    assert ("Curating runs", 3) in counts("curate")
    commits = int(git(store, "rev-list", "--count", "main"))
    store.repo.cache.delete()
    assert counts("list") >= {("Indexing history", commits), ("Indexing notes", 3)}
    history = {("Reading history", commits), ("Rewriting history", commits)}
    assert counts("purge", "one", "--yes") >= history
    propose(store, "four", "Search both name forms.")
    assert ("Asking the judge", 0) in counts("curate", "--judge", "py:tests.cli.judges:lenient")
    (file := tmp_path / "flow.json").write_text(json.dumps(document()))
    (tmp_path / "shelf.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    lent = ("--tools", "py:shelf", "--input", '{"sku": "a"}')
    assert ("Running the workflow", 0) in counts("workflows", "run", file, *lent)
    assert ("Waiting for the remote", 0) in counts("init", "--remote", remote, "--yes")


@pytest.mark.parametrize("line", ["list", "log --json", "seed --run r", "--help", "doctor"])
def test_a_closed_pipe_is_quiet(line, store):
    store.add(TEXT)
    reader, writer = os.pipe()
    os.close(reader)
    command = [COMMAND, "--store", store.path, *line.split()]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.fixture(params=["ascii", "latin-1"])
def old_locale(request, tmp_path):
    if request.param == "ascii":
        return os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
    name = "en_US.ISO8859-1"
    if sys.platform == "linux":
        make = [needs.program("localedef"), "-i", "en_US", "-f", "ISO-8859-1", tmp_path / name]
        if subprocess.run(make, capture_output=True).returncode:
            needs.absent("the sources of locales are not installed; run .ci/install-tools")
    return os.environ | {"LC_ALL": name, "LOCPATH": str(tmp_path)}


def test_one_project_is_the_same_in_each_locale(old_locale, tmp_path):
    (project := tmp_path / "my projé").mkdir()
    git(project, "init", "-q")
    (project / "old notes").mkdir()
    (project / "old notes" / "数据.md").write_text(TEXT, encoding="utf-8")

    def old(*arguments):
        done = piped(*arguments, cwd=project, env=old_locale)
        return (done.stdout + done.stderr).decode()

    assert "Imported 1 file" in old("import", "old notes")
    assert old("add", "Süß ist gut.", "--slug", "sweet") == "Added sweet.\n"
    assert TEXT in old("seed", "--run", "run-1", "--into", ".")
    assert (project / ".learning" / "数据.md").exists()
    assert "not UTF-8" in old("add", "Süß ist gut.".encode("latin-1"))
    assert piped("list", cwd=project).stdout.decode() == old("list")
    # A program that uses the library keeps its locale, and spells the project's path otherwise.
    assert (
        python("import hardwon; hardwon.Store.locate()", cwd=project, env=old_locale).stderr == ""
    )
    assert TEXT in old("list")


def test_hooks_know_their_project_in_each_locale(old_locale, tmp_path):
    (project := tmp_path / "my projé").mkdir()
    piped("install", "claude", "--judge", "none", "--yes", cwd=project)
    piped("add", TEXT, cwd=project)
    event = {"hook_event_name": "SessionStart", "session_id": "a", "cwd": str(project)}
    done = subprocess.run(
        hook_command(data_folder(), "claude", "event"),
        input=json.dumps(event).encode(),
        env=old_locale,
        capture_output=True,
    )
    await_work(Path.home())
    assert TEXT in json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"]


def test_help_loads_no_slow_library():
    loaded = piped("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr.decode()
    assert {"click", "pygit2", "pydantic", "asyncio"} & set(loaded.split()) == {"click"}


@pytest.mark.parametrize("line", ["seed --run r", "add Text.", "show nothing"])
def test_a_command_closes_the_cache(line, store):
    """A log that no one folds back in would make each later command slower."""
    piped(*line.split(), "--store", store.path)
    assert [path.suffix for path in store.repo.private.glob("cache-*")] == [".sqlite"]


def test_bash_completes(store, tmp_path):
    for slug in ("name-forms", "name-order", "limits"):
        store.add(f"About {slug}.", slug=slug)
    store.retire("name-order")
    (store.path / "name;date.md").write_text("A name that a shell would act on.")
    git(store, "add", "-A")
    git(store, "commit", "-qm", "By hand")
    propose(store, "run-1", "Wait for a person.")
    [[held]] = [run.held for run in store.curate().runs]
    propose(store, "run-2")
    expected = {
        "run --harness c": "claude codex copilot",
        "curate --judge n": "none",
        f"--store {store.path} undo ru": "run-2 run-1",
        f"--store {store.path} review --accept wa": held.slug,
        "cur": "curate",
        "workflows de": "demote",
        "export --ov": "--overwrite",
        "install c": "claude codex copilot",
        f"--store {store.path} show na": "name-forms name-order",
        f"retire --store {store.path} na": "name-forms",
        f"restore --store {store.path} na": "name-order",
        "show na": "",  # There is no store here.
    }
    script = """
        eval "$(_HARDWON_COMPLETE=bash_source hardwon)"
        read -ra spec < <(complete -p hardwon)
        for line; do
            COMP_WORDS=(hardwon $line) COMPREPLY=()
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            "${spec[-2]}" hardwon
            echo "${COMPREPLY[*]}"
        done
    """
    path = f"PATH={shlex.quote(str(COMMAND.parent))}:$PATH"
    command = ["bash", "-c", path + script, "bash", *expected]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout.splitlines(), done.stderr) == (list(expected.values()), "")


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("workflows show st", "plain,stock"),
        ("workflows run st", "plain,stock"),
        ("workflows run fl", "file,fl"),
        ("workflows run stock --tools to", "file,to"),
    ],
)
def test_workflows_and_files_complete(line, offered, store):
    save(store)
    words = ["hardwon", "--store", str(store.path), *line.split()]
    asked = {"COMP_WORDS": shlex.join(words), "COMP_CWORD": str(len(words) - 1)}
    done = piped(env=os.environ | asked | {"_HARDWON_COMPLETE": "bash_complete"})
    assert done.stdout.decode().split() == [offered]


def test_a_mistyped_command_gets_a_guess():
    done = cli("lst")
    assert (done.exit_code, "Did you mean 'list'?" in done.stderr) == (2, True)


@pytest.fixture(params=["init", "import"])
def starting(request, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "one.md").write_text("Search both name forms.")
    folder = [tmp_path / "notes"] if request.param == "import" else []
    return [request.param, *folder, "--store", tmp_path / "memory"]


def test_starting_gets_search_ready_if_it_is_on(starting, monkeypatch):
    assert cli(*starting).stderr == ""
    use_model(monkeypatch)
    said = cli(*starting).stderr
    assert said.endswith("Search by meaning is ready.\n")
    assert ("Embedding notes" in said) == (starting[0] == "import")


def test_starting_does_not_fail_for_search(starting, monkeypatch, tmp_path):
    monkeypatch.delenv("HARDWON_SEMANTIC")
    done = cli(*starting, env={"HF_HUB_OFFLINE": "1"})
    assert (done.exit_code, "words only" in done.stderr) == (0, True)
    monkeypatch.setattr("hardwon.search.finder.Searcher.prepare", lambda *_: 1 / 0)
    done = cli(*starting)
    assert (done.exit_code, "not ready" in done.stderr) == (0, True)
