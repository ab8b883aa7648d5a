"""Triggers are read as people type them, and match calls as agents make them."""

import pytest

from hardwon.notes.globs import are_apart
from hardwon.notes.matching import Call, keys_of
from hardwon.notes.mentions import mentions
from hardwon.notes.note import Note, parse_note, set_triggers
from hardwon.notes.triggers import Triggers


def fires(kind, trigger, call):
    """Match as the index does: only if they share a key."""
    return bool(keys_of(kind, trigger) & call.keys()) and call.matches(kind, trigger)


@pytest.mark.parametrize(
    "command",
    [
        "pip install",
        "cd api && pip install -r requirements.txt",
        "A=1 B='x y' pip install x",
        "env -u HOME A=1 sudo -u ci -E pip install x",
        "time timeout -k 5 1.5m .venv/bin/pip --quiet install x",
        "uv run --with wheel python3 -m pip install x",
        "npx -y pip install",
        '/bin/bash -lc "cd a; pip install \\"x>1\\""',
        "sudo sh -c 'true && pip install x'",
        "cat list | xargs -n 1 pip install 2>&1 | tail -5",
        "if true; then pip install x; fi",
        "for x in a b; do pip install $x; done",
        "(cd a || exit; >log pip install x) &",
        "out=$(pip install x)",
        'out="$(cd a && pip install x 2>&1)"',
        "python3.12 -I -m pip install x",
        "cat <<'EOF' > a\nit's text\nEOF\npip install x",
        "# don't wait\r\npip \\\r\n  install x",
        "pip --index-url https://example.com install x",
        "out=`cd a && pip install x`",
        'echo "got `pip install x`"',
        'echo "$(pip install $(cat list))"',
        'echo "$(cd "a b" && pip install x)"',
        'eval "cd a; pip install x"',
        "eval pip install x",
        "bash -euo pipefail -c 'pip install x'",
        "su - ci -c 'pip install x'",
        "docker exec -it -u root -e A=1 web pip install x",
        "docker --context a container exec web pip install x",
        "sudo docker run --rm -v $PWD:/a -w/a --name=b --network host python:3 pip install x",
        "docker compose -f a.yml exec -T web sh -c 'cd a && pip install x'",
        "docker-compose run --rm --no-deps web python -m pip install x",
        "podman exec web pip install x",
        "kubectl -n a exec -it pod -c b -- pip install x",
        "ssh -p 22 -t ci@host 'cd a && pip install x'",
    ],
)
def test_a_command_matches_as_agents_type_it(command):
    assert fires("commands", "pip install", Call(command))


@pytest.mark.parametrize(
    "command",
    [
        "echo pip install",
        "grep -r 'x; pip install' .",
        'git commit -m "Drop && pip install"',
        'git commit -m "$(cat <<\'EOF\'\nSay "no"\npip install x\nEOF\n)"',
        "cat > a <<-EOF\n\tpip install x\n\tEOF",
        "cat <<EOF\npip install x",
        "ls # pip install",
        "echo '$(pip install x)' \"\\$(pip install x)\"",
        "python tool.py -m pip install",
        "echo '`pip install x`' \"\\`pip install x\\`\"",
        "echo `date` pip install",
        "docker run pip install",
        "docker exec web echo pip install",
        "docker logs web pip install",
        "ssh pip install",
        "pip uninstall x",
        "pip help install",
        "pipx install x",
        "uv pip install x",
        "command -v pip install",
        "",
    ],
)
def test_a_command_that_is_only_quoted_or_is_another_does_not_match(command):
    assert not fires("commands", "pip install", Call(command))


@pytest.mark.parametrize(
    ("trigger", "command", "expected"),
    [
        ("git push --force", "git -C web push origin main --force", True),
        ("git push --force", "git push --force-with-lease", False),
        ("git push", "git stash push", False),
        ("rm -rf", "rm -f -r build", True),
        ("rm -rf", "rm -f a", False),
        ("HUSKY=0 git commit", "export HUSKY=0; git commit -m x", True),
        ("HUSKY=0 git commit", "git commit -m x", False),
        ("cat > .env", "cat >.env <<E", True),
        ("cat > .env", "cat notes", False),
        ("sudo", "sudo ls", True),
        ("docker compose exec", "docker compose exec web sh -c 'ls'", True),
        ("docker exec web pytest", "pytest", False),
        ("ssh prod", "ssh prod 'ls'", True),
        ("uv run", "uv run pytest", True),
        ("npx jest", "jest", False),
        ("./scripts/deploy.sh", "/repo/scripts/deploy.sh prod", True),
        ("scripts/deploy.sh", "bash -e scripts/deploy.sh", True),
        ("curl | sh", "curl -s x | sh", True),
        ("curl | sh", "curl -s x", False),
        ("cd web && npm test", "npm test", True),
        ("npm run *", "npm run build", True),
    ],
)
def test_the_words_of_a_command_trigger(trigger, command, expected):
    assert fires("commands", trigger, Call(command)) == expected


@pytest.mark.parametrize(
    ("glob", "path", "expected"),
    [
        ("packages/web/**", "packages/web/src/a.ts", True),
        ("packages/web/**", "packages/website/a.ts", False),
        ("packages/web", "packages/web/a.ts", True),
        ("./packages\\web/", "Packages/Web/a.ts", True),
        ("web/*.ts", "web/src/a.ts", False),
        ("web/*.ts", "old/web/a.ts", False),
        ("*.{ts,tsx}", "a/b/c.tsx", True),
        ("**/test_*", "a/test_b.py", True),
        ("/Makefile", "docs/Makefile", False),
        ("Makefile", "docs/Makefile", True),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", True),
        ("app/[id]/**", "app/[id]/page.tsx", True),
        ("**/" * 60 + "b", "a/" * 400 + "c", False),
        ("*a" * 90 + "*b", "a" * 900, False),
    ],
)
def test_globs(glob, path, expected):
    assert fires("paths", glob, Call(paths=[path])) == expected


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("pushd web && cat src/a.ts", True),
        ("pushd api; popd; cat web/src/a.ts", True),
        ("pushd web; popd; cat src/a.ts", False),
        ("git -C web add src/a.ts", True),
        ("git -C web status; cat src/a.ts", False),
        ("cd ~/web && cat src/a.ts", True),
    ],
)
def test_a_file_is_named_from_the_folder_that_its_command_is_in(command, expected, monkeypatch):
    monkeypatch.setenv("HOME", "/project")
    call = Call(command, names=lambda path: [path.removeprefix("/project/")])
    assert fires("paths", "web/src/*.ts", call) == expected


def test_a_file_that_a_command_names_counts():
    assert fires("paths", "web/src/**", Call("cd web && sed -n 1,9p src/a.ts"))
    assert not fires("paths", "web/src/**", Call("git commit -m 'Fix web/src/a.ts'"))


@pytest.mark.parametrize(
    ("error", "output", "expected"),
    [
        (
            "externally-managed-environment",
            "\x1b[31mExternally-Managed-\n Environment\x1b[0m",
            True,
        ),
        ("ModuleNotFound", "ModuleNotFoundError: x", True),
        ("port 80 ", "port 8080 is in use", False),
        ("a.*b (c+)+", "aXb ccc", False),
        ("权限不足", "错误：用户权限不足，请重试", True),
        ("disk is full", "x\n" * 10**6 + "The disk is full.", True),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_are_literal_text(error, output, expected):
    assert fires("errors", error, Call(error=output)) == expected


@pytest.mark.parametrize(
    "typed",
    [
        'commands: ["pip install", "a, b: c"]',
        "Commands: [ pip install , 'a, b: c', ]  # why",
        "commands:\n  - pip install\n  - a, b: c",
        'commands:  # why\n- "pip install"  # old\n\n- `a, b: c`',
        'commands: [\n  "pip install",\n  "a, b: c"\n]',
        "commands: |\n  pip install\n  a, b: c",
        "commands: pip install\ncommands: a, b: c",
        "metadata:\n  commands:\n    - pip install\n    - a, b: c",
    ],
)
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_lists_are_read_as_people_type_them(typed, saved):
    data = saved(f"---\nname: a\n{typed}\ntype: project\n---\nText.\n").encode()
    note = parse_note("a.md", data)
    assert (note.commands, note.type) == (("pip install", "a, b: c"), "project")
    changed = Triggers(("*.{a,b}",), ('say "hi" \\ #1',))
    assert parse_note("a.md", set_triggers(data, changed)).triggers == changed


@pytest.mark.parametrize("typed", ["[*.{ts,tsx}, web/**]", "*.{ts,tsx}, web/**"])
def test_a_comma_in_braces_is_part_of_its_glob(typed):
    assert parse_note("a.md", f"---\npaths: {typed}\n---\nText.".encode()).paths == (
        "*.{ts,tsx}",
        "web/**",
    )


def test_another_tools_pin_is_not_ours():
    assert not parse_note("a.md", b"---\nmetadata:\n  pinned: true\n---\nText.").pinned
    assert parse_note("a.md", b"---\nPinned: Yes\n---\nText.").pinned


def test_a_note_names_only_what_is_distinctive():
    text = (
        'Never pip install here: it fails with "externally-managed-environment". Run `make deps`,'
        " then `git status`. See README.md and tools/setup.sh. A `TypeError` is harmless."
    )
    assert mentions(Note(text=text)) == (
        ("**/tools/setup.sh",),
        ("make deps", "pip install"),
        ("externally-managed-environment",),
    )


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (("web/**",), ("api/**", "docs"), False),
        (("web/**",), ("api/**", "docs/*.md"), True),
        (("web/**",), ("web/a/*",), False),
        (("*.py",), ("*.{ts,tsx}",), True),
        (("*.py",), ("web/**",), False),
        (("web/**",), (), False),
    ],
)
def test_globs_that_share_no_file(one, other, expected):
    assert are_apart(one, other) == expected
