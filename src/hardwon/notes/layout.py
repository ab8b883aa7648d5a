"""Where things live in a store, what they may be called, and how large they may be."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from hardwon.errors import Invalid, RulesLocked
from hardwon.files import IGNORABLE as IGNORABLE
from hardwon.files import is_git_segment as is_git_segment
from hardwon.files import is_plain_path, path_spellings
from hardwon.files import is_safe_path as is_safe_path

INDEX = "MEMORY.md"
CONFIG = ".hardwon/config.toml"
RULES_LOCKED = ("agent.json", "AGENTS.md")
SKILLS_DIR = ".agents/skills"
WORKFLOWS_DIR = ".pi/agentrun/workflows"
LEARNINGS_DIR = "learnings"

# What a run keeps outside git. Runs write these, and a purge must find every one.
PIN, JOURNAL, RUN_LOCK = "learning.json", "journal.jsonl", "learning.lock"
# Format 1 of the pin has no field for shared stores, and a reader refuses unknown fields.
SHARED_PINS = "shared.json"
COPY_FOLDER, COPY_LOCK = ".learning", ".lock"
COPY_MARK = b"# A copy of hardwon's notes."
# Once the root has this many notes, new ones go to `shard_path`.
ROOT_NOTES = 1000


class Caps(NamedTuple):
    """The size limits, in UTF-8 bytes. All but `person_file` bind runs and the curator only."""

    text: int = 1000
    evidence: int = 1000
    evidence_items: int = 8
    per_run: int = 8
    used_per_run: int = 32
    # Forty full candidates, once as prose and once as JSON with every character escaped.
    inbox: int = 1024 * 1024
    learning: int = 4096
    file: int = 32768
    files: int = 32
    curate_files: int = 256
    person_file: int = 8 * 1024 * 1024
    rules: int = 256 * 1024


CAPS = Caps()

# Harnesses load files with these names as standing instructions.
_RESERVED = frozenset({"memory", "agents", "claude", "gemini", "skill"})
_FILLER = (
    " a an and are as at be but by for from has have if in into is it its of on or so that the"
    " their then there this to was were when will with you your "
)
_RULES_SHORT_NAME = r"(agents?|ag[0-9a-f]{4})~[0-9]+\.(md|jso)"


def is_run_id(run: object) -> bool:
    return (
        isinstance(run, str)
        and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}", run) is not None
        and ".." not in run
        and not run.endswith((".", ".lock"))
    )


def check_run_id(run: str) -> str:
    if not is_run_id(run):
        raise Invalid(
            "A run id is 1 to 128 letters, digits, dots, dashes or underscores. It starts with a "
            "letter or digit, has no '..', and does not end in '.' or '.lock'."
        )
    return run


def is_commit(sha: object) -> bool:
    return isinstance(sha, str) and re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", sha) is not None


def is_learning_id(id: object) -> bool:
    return isinstance(id, str) and re.fullmatch(r"L-[0-9a-f]{12}", id) is not None


def is_workflow_name(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name) is not None


def is_skill_name(name: object) -> bool:
    return (
        isinstance(name, str)
        and len(name) <= 64
        and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name) is not None
    )


def is_slug(slug: object) -> bool:
    """Whether a new note may take this name. Notes that people made may have any file name."""
    return (
        isinstance(slug, str)
        and re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,95}", slug) is not None
        and ".." not in slug
        and not slug.lower().endswith((".", ".md"))
        and slug.lower().partition(".")[0] not in _RESERVED
    )


def is_rules_locked(path: str) -> bool:
    """Whether any step of a path could be a rules file, however it is spelled."""
    return any(
        name in ("agent.json", "agents.md")
        or ("~" in name and re.fullmatch(_RULES_SHORT_NAME, name) is not None)
        for name in path_spellings(path)
    )


def assert_not_rules_locked(path: str) -> None:
    if is_rules_locked(path):
        raise RulesLocked(
            "AGENTS.md and agent.json hold the rules, which hardwon never writes. "
            "Edit them yourself and commit with git."
        )


def is_note_path(path: str) -> bool:
    lower = path.lower()
    return (
        lower.endswith(".md")
        and lower != INDEX.lower()
        and not lower.startswith((".", "inbox/", "uses/"))
        and "/." not in lower
        and is_plain_path(path)
        and not is_rules_locked(path)
    )


def tier_of(path: str) -> str | None:
    """Return which part of a store a path is in, or None.

    One of rules, index, notes, config, skills, workflows, inbox and uses.
    """
    if is_rules_locked(path):
        return "rules"
    if not is_safe_path(path):
        return None
    if is_note_path(path):
        return "notes"
    folders = {"skills": SKILLS_DIR, "workflows": WORKFLOWS_DIR, "inbox": "inbox", "uses": "uses"}
    for tier, folder in folders.items():
        if path.startswith(f"{folder}/"):
            return tier
    return {INDEX: "index", CONFIG: "config"}.get(path)


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def run_branch(run: str) -> str:
    return f"runs/{check_run_id(run)}"


def inbox_path(run: str) -> str:
    return f"inbox/{check_run_id(run)}.md"


def rules_path(run: str) -> str:
    """Return where a proposal keeps the rules that its run was started with."""
    return f"inbox/{check_run_id(run)}/rules.md"


def uses_path(run: str) -> str:
    return f"uses/{check_run_id(run)}.json"


def inbox_workflow_dir(run: str, name: str) -> str:
    if not is_workflow_name(name):
        raise Invalid(
            "A workflow name is 1 to 64 lowercase letters, digits, dashes or underscores, "
            "and starts with a letter or digit."
        )
    return f"inbox/{check_run_id(run)}/workflows/{name}"


def learning_path(id: str) -> str:
    """Return where the pi-agent-learn format keeps a note."""
    if not is_learning_id(id):
        raise Invalid("A learning id is 'L-' and 12 lowercase hex digits.")
    return f"{LEARNINGS_DIR}/{id}.md"


def _digest(text: str) -> str:
    import hashlib

    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def learning_id(run: str, text: str) -> str:
    """Make a note's id from its run and text, so that curating twice makes one note."""
    return "L-" + _digest(f"{run}\n{text}")[:12]


def make_slug(text: str, id: str) -> str:
    """Make a file name from a note's first words and its id.

    It is lowercase ASCII, which no file system folds or normalises into another name. A text with
    no Latin letters gets `note-` and the digits.
    """
    letters = unicodedata.normalize("NFKD", text[:400].casefold())
    found = re.finditer("[a-z0-9]+", re.sub("['\u2019\u0300-\u036f]", "", letters))
    stem = ""
    for word in islice((each[0] for each in found if f" {each[0]} " not in _FILLER), 4):
        if len(stem) + len(word) <= 40:
            stem += f"{word}-"
    digits = id[2:] if is_learning_id(id) else _digest(id)
    return f"{stem or 'note-'}{digits[:8]}"


def shard_path(slug: str) -> str:
    """Return where a new note goes once the root is full. Letter case makes no difference."""
    return f"notes/{_digest(slug.lower())[:2]}/{slug}.md"
