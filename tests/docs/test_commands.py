"""What the pages and the messages say of the command line is what the code has."""

import re
import runpy
import shlex

import click
import pytest
from click.testing import CliRunner

from hardwon.cli.main import EVERYDAY, cli
from tests.support.manual import PAGES, blocks, inline, text
from tests.support.needs import ROOT

REFERENCE = runpy.run_path(ROOT / "scripts" / "cli_reference.py")
SOURCE = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py"))


def calls(script):
    """The arguments of each `hardwon` command in some lines of shell."""
    for line in script.replace("\\\n", " ").splitlines():
        if "hardwon " in line:
            lexer = shlex.shlex(line.removeprefix("$ "), posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            commands = [[]]
            for word in lexer:
                if not word.strip("&|;<>"):
                    commands.append([])
                elif commands[-1] or "=" not in word:
                    commands[-1].append(word)
            yield from (words[1:] for words in commands if words[:1] == ["hardwon"])


def parse(words, command=cli, parent=None):
    """As click parses, but no value is opened or acted on."""
    ctx = click.Context(command, parent, **command.context_settings)
    given, rest, _ = command.make_parser(ctx).parse_args(list(words))
    if "help" in given or "version" in given:
        return None
    if isinstance(command, click.Group) and (rest or not command.invoke_without_command):
        return parse(rest[1:], command.resolve_command(ctx, rest)[1], ctx)
    if rest:
        ctx.fail(f"Too many arguments: {rest}")
    for param in command.params:
        value = given.get(param.name)
        if param.required and not isinstance(value, str | tuple | list):
            ctx.fail(f"{param.name} is missing")
        if isinstance(value, str) and not isinstance(param.type, click.Path):
            param.type.convert(value, param, ctx)


def unknown_in(mention):
    """A mention in prose need not be whole, but its command and its options must exist."""
    command, ctx = cli, click.Context(cli, **cli.context_settings)
    for word in mention.split(" -- ")[0].split()[1:]:
        if word.startswith("--"):
            known = (o for p in command.get_params(ctx) for o in (*p.opts, *p.secondary_opts))
            if word not in known:
                return word
        elif isinstance(command, click.Group) and re.fullmatch("[a-z]+", word):
            command = command.get_command(ctx, word)
            if command is None:
                return word


def test_the_reference_is_current():
    assert text("docs/cli.md") == REFERENCE["render"](), "Run: python scripts/cli_reference.py"


def test_the_reference_has_each_variable_and_no_other():
    ours = r"\b(?:HARDWON|AGENTRUN)_[A-Z_]*[A-Z]\b"
    assert set(re.findall(ours, SOURCE)) <= set(re.findall(ours, text("docs/cli.md")))
    assert {name for name in REFERENCE["VARIABLES"] if name not in SOURCE} <= {"VISUAL"}  # click's


def test_each_option_has_help():
    for ctx in REFERENCE["commands"](cli.list_commands(None), click.Context(cli)):
        assert [o.name for o in REFERENCE["options_of"](ctx.command) if not o.help] == []


@pytest.mark.parametrize("page", PAGES)
def test_a_page_names_only_what_exists(page):
    for block in blocks(page, "console"):
        for words in calls(block):
            parse(words)
    spans = (span.content for span in inline(page, "code_inline"))
    assert [span for span in spans if span.startswith("hardwon ") and unknown_in(span)] == []


def test_messages_name_only_what_exists():
    mentions = re.findall(r"'(hardwon [^'\"{\n]+)", SOURCE)
    assert len(mentions) > 20
    assert list(filter(unknown_in, mentions)) == []


@pytest.mark.parametrize(
    "line",
    ["lst", "list --everything", "undo", "undo a b", "seed", "outcome a great", "workflows drop a"],
)
def test_a_wrong_line_is_noticed(line):
    [words] = calls(f"$ cd x && A=1 hardwon {line} | cat  # a remark")
    with pytest.raises(click.UsageError):
        parse(words)


def test_a_wrong_mention_is_noticed():
    assert unknown_in("hardwon doctor --score") == "--score"
    assert unknown_in("hardwon workflows drop NAME") == "drop"


def described_by(option):
    """The commands that get a line of their own in the help."""
    return re.findall(r"^  ([a-z]+)  ", CliRunner().invoke(cli, [option]).stdout, re.MULTILINE)


def test_the_help_describes_a_few_commands_and_names_the_rest():
    assert described_by("--help") == list(EVERYDAY)
    assert len(EVERYDAY) <= 8
    assert described_by("--help-all") == cli.list_commands(None)
    words = re.findall("[a-z]+", CliRunner().invoke(cli, ["--help"]).stdout.partition("More")[2])
    assert {*EVERYDAY, *words} >= set(cli.list_commands(None))
