"""Fill a throw-away home for `features.py`: a project, its stores, transcripts and files to import.

It runs in the project's folder.
"""

import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path

import corpus
import retold
from conversations import PARTS, projects

from hardwon import Store
from hardwon.notes.index import build_index
from hardwon.notes.layout import INDEX, ROOT_NOTES, learning_id, make_slug, shard_path
from hardwon.notes.note import new_note, render_note
from hardwon.notes.triggers import make_triggers
from hardwon.reflection.history import find_transcripts

INSTANT = """
import re

def approve(question, state):
    return question == "general"

def write(episodes):
    words = (" ".join(re.findall("[a-z]{4,12}", each["text"])[:30]) for each in episodes[:2])
    return [
        {"kind": "lesson", "text": f"Mind this: {text}.", "episodes": [each["id"]]}
        for text, each in zip(words, episodes)
    ]
"""


def prepare(notes, conversations, seed):
    texts, chance = corpus.notes(2 * notes + 6 * (notes // 10), seed), random.Random(seed)
    subprocess.run(["git", "init", "-q"], check=True)
    Path("instant.py").write_text(INSTANT)
    Path("AGENTS.md").write_text("\n".join(corpus.tasks(40, seed)))
    for harness in retold.WRITERS:
        install = [sys.executable, "-m", "hardwon", "install", harness, "--judge", "none", "-y"]
        subprocess.run(install, check=True, capture_output=True)
    fill(Store.locate(create=True), texts[:notes], chance)
    fill(company := Store.init("../company"), texts[notes : 2 * notes], chance)
    subprocess.run(["git", "clone", "-q", "--bare", company.path, "../company.git"], check=True)
    write_imports(texts[2 * notes :], chance)
    write_transcripts(conversations, chance)


def fill(store, texts, chance):
    """One note in five has a trigger, and one in fifty repeats another and adds a sentence."""
    notes = []
    for number, text in enumerate(texts):
        text = f"{texts[number - 1]} Ask first." if number % 50 == 49 else text
        word = chance.choice(text.lower().split()[1:]).strip(".,;:")
        triggers = {
            0: {"paths": (f"src/{word}{number}/**",)},
            1: {"commands": (f"{chance.choice(('git', 'npm', 'go'))} {word}{number}",)},
            2: {"errors": (f"cannot load {word}{number}",)},
        }.get(number % 15, {})
        slug = make_slug(text, id := learning_id("earlier", text))
        place = f"{slug}.md" if number < ROOT_NOTES else shard_path(slug)
        notes.append(
            new_note(place, text, id=id, kind="lesson", triggers=make_triggers(**triggers))
        )
    files = {note.path: render_note(note) for note in notes}
    files[INDEX] = build_index(notes[:ROOT_NOTES])
    store._change(lambda draft: (draft.files.update(files), setattr(draft, "subject", "Grow")))
    store.start_run("warming", task="Fill the cache.")


def write_imports(texts, chance):
    codex, cursor, markdown = (texts[at::6] for at in range(3))
    (rules := Path(".cursor/rules")).mkdir(parents=True)
    for number, text in enumerate(cursor):
        head = f"description: Rule {number}\nglobs: lib/{chance.choice(text.split())}*/*.ts"
        (rules / f"rule-{number}.mdc").write_text(f"---\n{head}\n---\n{text}\n")
    group = f"# Task Group: Work {{}}\napplies_to: cwd={os.getcwd()}\n\n## Reusable knowledge"
    (memories := Path.home() / ".codex/memories").mkdir(parents=True)
    (memories / "MEMORY.md").write_text(listed(codex, group))
    Path("lessons.md").write_text(listed(markdown, "## Part {}"))


def listed(texts, heading):
    return "".join(
        f"\n{heading.format(number)}\n" * (number % 10 == 0) + f"- {text}\n"
        for number, text in enumerate(texts)
    )


def write_transcripts(count, chance):
    """Make real conversations this project's, retell them, and keep their calls for reminders."""
    folders = [folder for part in PARTS for _, folder in projects(part)]
    real = [t for t in find_transcripts(folders).transcripts if t.format.harness == "claude"]
    own = Path.home() / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", os.getcwd())
    own.mkdir(parents=True)
    calls, told = [], []
    for transcript in chance.sample(real, count):
        data = transcript.path.read_bytes()
        (own / transcript.path.name).write_bytes(
            data.replace(transcript.folder.encode(), os.getcwdb())
        )
        events = list(transcript.events())
        for harness, write in retold.WRITERS.items():
            write(Path("..", harness), transcript.path.stem, events)
        told += events
        calls += [
            (call.text, result.text, result.failed)
            for call, result in retold.steps(events)
            if call.action == "shell"
        ]
    assert len(find_transcripts().transcripts) == count
    Path("../calls.json").write_text(json.dumps(chance.sample(calls, 100)))
    # Hooks search their conversation's transcript, which is as long as a tenth of them all.
    retold.gemini(Path("../live"), "live", told[: len(told) // 10])
    retold.copilot(Path.home() / ".copilot/session-state", "live", told[: len(told) // 10])
