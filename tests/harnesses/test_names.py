"""Code outside a harness's profile does not name that harness. Prose for people may."""

import ast
import re
from pathlib import Path

import pytest

import hardwon
from hardwon.harnesses.registry import NAMES

PACKAGE = Path(hardwon.__file__).parent
# What may name a harness, because it is a file format or a model that has the same name.
FORMATS = re.compile(
    r"pi.agent.learn|\.pi/agentrun|claude.(memory|plugin)|claude-haiku", re.IGNORECASE
)
# The files about Claude Code's memory, plugin and models, and lists of other products' words.
EXEMPT = ("exchange/", "guard/", "notes/", "integrations/install/claude_", "judges/model")
ALLOWED = {
    "editor.py": {"claude"},  # the name of that memory format
    "cli/exchange.py": {"CLAUDE"},
    "runs/visible_notes.py": {r"(?is)(claude|agents|gemini)\..*"},  # names that no note has
}


def named_in(source):
    """The identifiers and one-word strings in which a harness's name is a word."""
    words = []
    for node in ast.walk(ast.parse(source)):
        fields = ("id", "attr", "name", "arg", "module", "value")
        words += [word for field in fields if isinstance(word := getattr(node, field, None), str)]
    return [
        word
        for word in words
        if " " not in word and set(NAMES) & set(re.split("[^a-z]", FORMATS.sub("", word).lower()))
    ]


@pytest.mark.parametrize(
    ("source", "found"),
    [
        ('if harness == "codex": pass', ["codex"]),
        ('os.environ["CLAUDE_PID"]', ["CLAUDE_PID"]),
        ("def answer_pi(): pass", ["answer_pi"]),
        ("from hardwon.harnesses.codex import X", ["hardwon.harnesses.codex"]),
        ('say("Use claude or pi.", api, pipe)', []),
    ],
)
def test_names_are_found_in_code_and_not_in_prose(source, found):
    assert named_in(source) == found


def test_only_profiles_and_the_registry_name_a_harness():
    allowed = (*EXEMPT, "harnesses/registry.py", *(f"harnesses/{name}" for name in NAMES))
    allowed += tuple(f"harnesses/transcripts/{name}" for name in NAMES)
    files = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    found = {
        name: words
        for name, path in files.items()
        if not name.startswith(allowed)
        and (words := set(named_in(path.read_text())) - ALLOWED.get(name, set()))
    }
    assert found == {}
