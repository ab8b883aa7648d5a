"""Measure what `tidy` finds, with and without a model.

    python benchmarks/tidy.py quality ASKS [MEMORY_FOLDER...]

It writes each request that has no answer yet to the folder ASKS. Put a model's reply to
NAME.request.json in NAME.answer.json, and run it again until none is missing.
"""

import hashlib
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hardwon import JudgeFailed, Note, Store
from hardwon.curation.tidy.ask import merged_texts
from hardwon.curation.tidy.suggestions import key_of
from hardwon.judges.questions import DEFAULT_THRESHOLDS
from hardwon.judges.remote_judge import Prompt, PromptedJudge

SET = Path(__file__).parent / "recall-set"


class Replayed(PromptedJudge):
    def __init__(self, folder: Path) -> None:
        super().__init__("replayed", 1)
        self.folder = folder

    def complete(self, prompt: Prompt) -> tuple[object, int, int]:
        name = hashlib.sha256(repr(prompt).encode()).hexdigest()[:10]
        if (answer := self.folder / f"{name}.answer.json").exists():
            return json.loads(answer.read_text()), 0, 0
        self.folder.mkdir(parents=True, exist_ok=True)
        request = self.folder / f"{name}.request.json"
        request.write_text(json.dumps(prompt._asdict(), ensure_ascii=False))
        print(f"  no answer yet to {request.name}")
        raise JudgeFailed("No answer yet.")


def store_with(root: Path, *waves: Mapping[str, str]) -> Store:
    """Make a store in which each wave of notes is one commit."""
    store = Store.init(root / "store")
    for number, notes in enumerate(waves):
        (folder := root / str(number)).mkdir()
        for name, text in notes.items():
            (folder / f"{name}.md").write_text(f"---\ntype: project\n---\n{text}\n")
        store.import_folder(folder, "claude")
    return store


def rows(name: str) -> list[dict[str, str]]:
    return [json.loads(line) for line in (SET / f"{name}.jsonl").read_text().splitlines()]


def quality(asks: Path, folders: Sequence[str]) -> None:
    older = {row["name"]: row["text"] for row in rows("notes")}
    newer, labels = {}, {}
    for n, row in enumerate(rows("pairs")):
        newer[f"p{n}"] = row["text"]
        labels[frozenset((row["existing"], f"p{n}"))] = row["relation"]
    for n, row in enumerate(rows("overlaps")):
        older[f"a{n}"], newer[f"b{n}"] = row["older"], row["newer"]
        labels[frozenset((f"a{n}", f"b{n}"))] = "overlaps"
    print("Labelled:", dict(Counter(labels.values())))
    with tempfile.TemporaryDirectory() as root:
        report(store := store_with(Path(root), older, newer), asks, labels)
        merging(store, asks, labels)
    for folder in folders:
        print(Path(folder).name)
        with tempfile.TemporaryDirectory() as root:
            (store := Store.init(root)).import_folder(folder)
            report(store, asks, {})


def merging(store: Store, asks: Path, labels: Mapping[frozenset[str], str]) -> None:
    """Give the merging prompt the overlaps, and contradictions that a judge might have missed."""
    named = [names for names, label in labels.items() if label in ("overlaps", "contradicts")]
    pairs = sorted(([store.note(name) for name in sorted(names)] for names in named), key=key_of)
    with suppress(JudgeFailed):
        texts = merged_texts(Replayed(asks), pairs, store.context.guard(), DEFAULT_THRESHOLDS)
        merged = (pair for pair in pairs if key_of(pair) in texts)
        print("  Merged:", dict(Counter(labels[frozenset(n.slug for n in p)] for p in merged)))


def report(store: Store, asks: Path, labels: Mapping[frozenset[str], str]) -> None:
    def label(notes: Sequence[Note]) -> str:
        return labels.get(frozenset(note.slug for note in notes), "unlabelled")

    def count() -> dict[tuple[str, ...], int]:
        return dict(Counter((label(s.notes), s.action, s.reason) for s in store.tidy()))

    print(f"  {len(store.notes())} notes. With no model: {count()}")
    plan = store.plan_comparison(min(len(store.notes()), 200))
    print(f"  Pairs sent: {dict(Counter(map(label, plan.pairs)))}")
    for start in range(0, len(plan.pairs), 100):
        with suppress(JudgeFailed):
            store.compare(plan._replace(pairs=plan.pairs[start : start + 100]), Replayed(asks))
    print(f"  With a model: {count()}")
    for each in store.tidy():
        if each.text or label(each.notes) == "unlabelled":
            print(
                f"    {each.action} {[note.slug for note in each.notes]}: {each.text or each.why}"
            )


if __name__ == "__main__":
    quality(Path(sys.argv[2]), sys.argv[3:])
