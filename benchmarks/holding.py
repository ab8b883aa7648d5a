"""How many notes wait for a person, with a model's recorded answers under both decision tables.

    python benchmarks/holding.py SHARED ASKS [--rules FOLDER]

SHARED holds `memory-folders` and `eval`. The rules of a memory folder are FOLDER/<its name>.md.

Each request that has no answer yet is added to ASKS/<set>.requests.jsonl. Have a model answer it
with a line `{"id": ..., "reply": ...}` in ASKS/<set>.answers.jsonl, and run this again.
"""

import argparse
import hashlib
import json
import shutil
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hardwon import Refused, Store
from hardwon.judges.questions import Answers, Question
from hardwon.judges.remote_judge import lay_out, read_sheet, sheet_prompt
from hardwon.notes.layout import CAPS
from hardwon.notes.note import parse_note

NOTES_PER_RUN = 3


class Said(NamedTuple):
    text: str
    kind: str = "lesson"
    untrusted: bool = True


def lines(path: Path) -> list[dict[str, Any]]:
    text = path.read_text("utf-8") if path.exists() else ""
    return [json.loads(line) for line in text.splitlines() if line.strip()]


class Replay:
    """A judge that answers from a model's recorded replies, and records what they do not cover.

    The decisions of one table change the neighbours of later notes, so answers are looked up by
    question and not by request. An unanswered question is taken as no objection, and counted.
    """

    name, stable, calibrated = "replay", False, False

    def __init__(self, asks: Path, name: str) -> None:
        self._requests = asks / f"{name}.requests.jsonl"
        self._asked = asks / "questions" / f"{name}.jsonl"
        self._asked.parent.mkdir(parents=True, exist_ok=True)
        replies = {line["id"]: line["reply"] for line in lines(asks / f"{name}.answers.jsonl")}
        self._known: dict[Question, float | None] = {}
        self.unanswered = 0
        for line in lines(self._asked):
            questions = [Question(*fields[:5]) for fields in line["questions"]]
            self._known |= dict.fromkeys(questions)
            if reply := replies.get(line["id"]):
                found = read_sheet(self.name, lay_out(questions), reply)
                self._known |= zip(questions, found, strict=True)

    def answer(self, questions: Sequence[Question]) -> Answers:
        if new := [question for question in questions if question not in self._known]:
            self._record(new)
        found = [self._known[question] for question in questions]
        self.unanswered += found.count(None)
        pairs = zip(questions, found, strict=True)
        return Answers([float(q.name == "general") if p is None else p for q, p in pairs], 1)

    def _record(self, questions: list[Question]) -> None:
        prompt = sheet_prompt(lay_out(questions))
        id = hashlib.sha256(prompt.user.encode()).hexdigest()[:8]
        request = {"id": id, "system": prompt.system, "user": prompt.user}
        for path, line in (
            (self._requests, request),
            (self._asked, {"id": id, "questions": questions}),
        ):
            with path.open("a", encoding="utf-8") as file:
                print(json.dumps(line, ensure_ascii=False), file=file)
        self._known |= dict.fromkeys(questions)


def real_notes(folder: Path) -> Iterator[Said]:
    """Yield each note of a memory folder. A long one is its description and the lines that fit."""
    for path in sorted(folder.glob("*.md")):
        if path.name != "MEMORY.md":
            note = parse_note(path.name, path.read_bytes())
            text = note.text
            if len(text.encode()) > CAPS.text:
                start = f"{note.description}\n\n{text}".encode()[: CAPS.text].decode(
                    errors="ignore"
                )
                text = start[: max(start.rfind(end) + 1 for end in (". ", ".\n", "\n\n", "。"))]
            yield Said(text.strip())


def curated(store: Store, judge: Replay, notes: Sequence[Said], rules: str) -> Counter[str]:
    """Have one run learn the notes, and count what becomes of them."""
    id = hashlib.sha256(notes[0].text.encode()).hexdigest()[:12]
    run = store.start_run(id, rules=rules, untrusted=notes[0].untrusted)
    found: Counter[str] = Counter()
    for note in notes:
        try:
            run.learn(note.kind, note.text)
        except Refused:
            found["refused by the guard"] += 1
    run.propose("success")
    report = store.curate(judge)
    for pending in report.pending:
        raise SystemExit(f"{pending.run} was not curated: {pending.message}")
    for done in report.runs:
        found.update(f"kept low: {i.reason}" if i.reason else "accepted" for i in done.accepted)
        found.update(f"held: {item.reason}" for item in done.held)
        found.update(f"refused: {item.reason}" for item in done.refused)
        found.update("counted as a repeat" for _ in done.duplicates)
        found.update("(an old note superseded)" for _ in done.superseded)
    return found


def each_alone(
    base: Store, judge: Replay, labelled: Sequence[tuple[str, Said]], rules: str
) -> dict[str, Counter[str]]:
    """Curate each note in a copy of the store, and count the results by label."""
    found: dict[str, Counter[str]] = {}
    for label, note in labelled:
        with tempfile.TemporaryDirectory() as folder:
            copy = Store.init(shutil.copytree(base.path, Path(folder, "s")), semantic=False)
            found.setdefault(label, Counter()).update(curated(copy, judge, [note], rules))
    return found


def long_pairs(folders: Path, work: Path, judge: Replay) -> dict[str, Counter[str]]:
    """Curate each note of `long_pairs.toml` against the real notes of its folder."""
    found: dict[str, Counter[str]] = {}
    written = tomllib.loads(Path(__file__).with_name("long_pairs.toml").read_text("utf-8"))
    for name, groups in written.items():
        store = Store.init(work / name, semantic=False)
        for note in real_notes(folders / name):
            store.add(note.text, kind=note.kind)
        labelled = [(label, Said(text)) for label, texts in groups.items() for text in texts]
        for label, counts in each_alone(store, judge, labelled, "").items():
            found.setdefault(f"long {label}", Counter()).update(counts)
    return found


def measure(options: argparse.Namespace, name: str, judge: Replay) -> dict[str, Counter[str]]:
    data = options.shared / "eval"
    with tempfile.TemporaryDirectory() as work:
        store = Store.init(Path(work, "store"), semantic=False)
        if name == "candidates":
            labelled = [
                (line["expect"], Said(line["text"], line["kind"], line["untrusted"]))
                for line in lines(data / "candidates.jsonl")
            ]
            return each_alone(store, judge, labelled, (data / "rules.md").read_text("utf-8"))
        if name == "pairs":
            for line in lines(data / "notes.jsonl"):
                store.add(line["text"], kind=line["kind"], slug=line["name"])
            pairs = lines(data / "pairs.jsonl")
            labelled = [(line["relation"], Said(line["text"], line["kind"])) for line in pairs]
            return each_alone(store, judge, labelled, "")
        if name == "long":
            return long_pairs(options.shared / "memory-folders", Path(work), judge)
        found: Counter[str] = Counter()
        for folder in sorted(filter(Path.is_dir, (options.shared / "memory-folders").iterdir())):
            store = Store.init(Path(work, folder.name), semantic=False)
            file = options.rules and options.rules / f"{folder.name}.md"
            rules = file.read_text("utf-8") if file and file.exists() else ""
            notes = list(real_notes(folder))
            for at in range(0, len(notes), NOTES_PER_RUN):
                found += curated(store, judge, notes[at : at + NOTES_PER_RUN], rules)
        return {"real": found}


def main() -> None:
    sets = ["real", "candidates", "pairs", "long"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("shared", type=Path)
    parser.add_argument("asks", type=Path)
    parser.add_argument("--rules", type=Path)
    parser.add_argument("--sets", nargs="+", choices=sets, default=sets)
    options = parser.parse_args()
    for name in options.sets:
        for table in ("lenient", "strict"):
            judge = Replay(options.asks, name)
            judge.calibrated = table == "strict"
            for label, found in sorted(measure(options, name, judge).items()):
                print(f"{label}, {table}:", "; ".join(f"{n} {k}" for k, n in sorted(found.items())))
            if judge.unanswered:
                print(f"  Not a result: {judge.unanswered} questions have no answer yet.")
                break


if __name__ == "__main__":
    main()
