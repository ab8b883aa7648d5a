import json

import pytest

import hardwon
from hardwon.toolkit import find_mistakes
from tests.support import needs
from tests.support.harness import HARNESSES
from tests.support.stores import KEY, cli, git
from tests.support.transcripts import Edits, Runs, Says, write

PIP = [
    Runs("pip install httpx", "error: externally-managed-environment", 1),
    Runs("uv pip install httpx"),
]
PORT = [Runs("serve", "error: port 80 is not allowed", 1), Runs("serve --port 8000")]
LINT = [Runs("ruff check", "a.py:1:1: F401 `os` is unused", 1), Edits("a.py"), Runs("ruff check")]


@pytest.fixture
def past(tmp_path):
    def conversations(*each):
        for number, steps in enumerate(each):
            path = tmp_path / "past" / f"{number}.jsonl"
            write(HARNESSES[number % 3], path, [Says("Go."), *steps, "Done."])
        return tmp_path / "past"

    return conversations


def rows(*arguments, **options):
    return json.loads(cli("mistakes", "--json", *arguments, **options).stdout)


def test_mistakes_are_shown_worst_first(past):
    shown = cli("mistakes", past(PIP + PORT, PIP, PIP + PORT, []), "--limit", "1")
    assert shown.output == (
        "Your agents repeated 2 mistakes in 4 conversations.\n"
        "\n"
        " 1. error: externally-managed-environment\n"
        "    3 conversations · 3 calls · 60 s · no note\n"
        "    failed  pip install httpx\n"
        "    worked  uv pip install httpx\n"
        "\n"
        "To see 1 more, add --limit 2.\n"
        'To teach every later conversation, run: hardwon add "what to do instead"\n'
    )


def test_json_has_a_row_for_each_mistake(past):
    [row] = rows(past(PIP, PIP + PIP))
    assert row.items() >= {
        ("error", "error: externally-managed-environment"),
        ("command", "pip install httpx"),
        ("fix", "uv pip install httpx"),
        ("conversations", 2),
        ("failures", 3),
        ("note", None),
    }


def test_one_conversation_and_its_fork_are_no_repeat(past):
    folder = past(PIP + PIP)
    lines = [json.loads(line) for line in (folder / "0.jsonl").read_text().splitlines()]
    lines += map(json.loads, write("claude", folder / "fork.jsonl", PIP).read_text().splitlines())
    write("claude", folder / "fork.jsonl", [{**line, "sessionId": "fork"} for line in lines])
    report = find_mistakes(folder)
    assert (report.mistakes, report.failures) == ([], 3)


def test_a_lint_rule_must_keep_coming_back_and_ranks_below_a_wrong_command(past):
    assert rows(past(LINT, LINT)) == []
    found = rows(past(LINT + PIP, LINT + PIP, LINT))
    assert [row["command"] for row in found] == ["pip install httpx", "ruff check"]


@pytest.mark.parametrize(
    ("text", "covers"),
    [
        ("Use `uv pip install`, never plain pip install.", True),
        ("On externally-managed-environment, make a venv first.", True),
        ("The httpx client needs a timeout.", False),
        ("Run pip install from the top folder.", False),
    ],
)
def test_a_note_covers_a_mistake_by_its_error_or_its_fix(past, store, text, covers):
    store.add(text, slug="the-note")
    [row] = rows(past(PIP, PIP), store=store)
    assert row["note"] == ("the-note" if covers else None)


def test_the_project_is_read_with_no_set_up_and_nothing_is_written(tmp_path, home, monkeypatch):
    git(tmp_path, "init", "-q", "app")
    monkeypatch.chdir(tmp_path / "app")
    assert "Found no conversation" in cli("mistakes").stdout
    for number in range(2):
        path = home / ".codex" / "sessions" / f"rollout-{number}.jsonl"
        write("codex", path, PIP, tmp_path / "app")
        assert ("No mistake was repeated" in cli("mistakes").stdout) == (number == 0)
    before = {*home.rglob("*"), *tmp_path.rglob("*")}
    assert [row["note"] for row in rows()] == [None]
    assert {*home.rglob("*"), *tmp_path.rglob("*")} == before
    hardwon.Store.locate(create=True).add("Use uv pip install.", slug="uv")
    assert [row["note"] for row in rows()] == ["uv"]


def test_output_has_no_secret_and_no_control_and_fits(past, monkeypatch):
    own = "plum" + "-orchard-4821"
    monkeypatch.setenv("SHOP_TOKEN", own)
    command = f"login --key {KEY} {own} \x1b]0;title\x07 " + "界" * 200
    steps = [Runs(command, f"error: {KEY} {own} is invalid \x1b[2J\u202e\ud83d", 1)]
    folder = past(*[[*steps, Runs(f"{command} --new")]] * 2)
    text = cli("mistakes", folder).output
    for output in (text, cli("mistakes", folder, "--json").output):
        assert "is invalid" in output
        assert not any(each in output for each in (KEY, own, "\x1b", "\x07", "\u202e"))
    assert max(len(line) + line.count("界") for line in text.splitlines()) <= 80


def test_a_credential_that_only_the_conversation_knows_is_not_shown(past):
    password = "plum" + "-4821-orchard"
    steps = [
        Runs("cat .db", f"DB_PASSWORD={password}"),
        Runs(f"dbtool sync {password}", f"error: login refused for {password}", 1),
        Runs(f"dbtool sync {password} --tls"),
    ]
    output = cli("mistakes", past(steps, steps), "--json").output
    assert ("login refused" in output, password in output) == (True, False)


def test_a_process_that_asks_again_sees_what_has_changed_since(past):
    folder = past(PIP, PIP, [])
    assert [each.conversations for each in find_mistakes([folder]).mistakes] == [2]
    assert [each.conversations for each in find_mistakes([folder]).mistakes] == [2]
    write(HARNESSES[2], folder / "2.jsonl", [Says("Go."), *PIP, "Done."])
    assert [each.conversations for each in find_mistakes([folder]).mistakes] == [3]
    (folder / "0.jsonl").unlink()
    assert [each.conversations for each in find_mistakes([folder]).mistakes] == [2]


def test_what_was_not_read_is_said(past):
    folder = past([{"type": "new-kind"}])
    (folder / "other.jsonl").write_text("{}\n")
    shown = cli("mistakes", folder, "--json")
    assert (shown.exit_code, shown.stdout) == (0, "[]\n")
    assert "Skipped other.jsonl" in shown.stderr
    assert "Skipped 1 line" in shown.stderr
    assert cli("mistakes", folder / "gone").exit_code == 1


def test_the_public_transcripts_of_a_project_show_its_mistakes(tmp_path):
    from benchmarks.conversations import unpack

    unpack(needs.shared("conversations/fsm1-cipher-box.tar.xz"), tmp_path)
    report = find_mistakes(tmp_path / "tuning")
    assert (report.conversations, report.unknown_lines, report.skipped) == (20, 0, [])
    assert report.mistakes[0].error.startswith("no matches found")
