"""The measurements as Markdown, with ratios against the best peer and the targets."""

LABELS = {
    "hardwon": "hardwon",
    "hardwon_semantic": "hardwon + embedder",
    "mem0": "mem0",
    "langmem": "LangMem",
    "ace": "ACE",
}
SEARCH, START = {100: 2, 1000: 5, 10_000: 20}, {100: 1, 1000: 2, 10_000: 10}
COLD, LEARN = {100: 10, 1000: 10, 10_000: 10}, {100: 0.5, 1000: 2, 10_000: 5}
TIMES = {
    "search": ("Notes for a task: search", SEARCH),
    "seed": ("Notes for a task: start a run", START),
    "cold search": ("Cold process: search", COLD),
    "cold seed": ("Cold process: start a run", COLD),
    "learn": ("Learn one note", LEARN),
}

METHOD = """\
Times are medians. A ratio is the best peer's figure over hardwon's, and a time meets its target
only if wall and CPU both do. The model and the embedder (384 numbers a text) answer at once, in
process. Installs count bytecode.

- **Search** returns 10 notes. **Start a run** also fills a section of up to 200 notes and writes
  its pin; the peers have no such step, so their search stands beside it.
- ACE gives its agent every note, whatever the task. That is in brackets, and is not ranked.
- **Learn** is `learn`, `propose` and `curate` for a run that has started; mem0's `add`; LangMem's
  store manager; ACE's trace analyser and a save. The peers' model words the note, while
  hardwon's judges one that the agent worded. ACE's model skips the search for duplicates that its
  prompt asks for, which would be a fourth call.
- mem0 runs without its optional spaCy and BM25 steps, which add work.

| | Store | Once a note is learned | Not kept, or not safe |
| --- | --- | --- | --- |
| hardwon | git, with a SQLite cache | The journal, proposal, commit, ref, index and files are \
flushed, and an interrupted write is finished by the next. Processes share a store. | The cache is \
not flushed: it is rebuilt from git. |
| mem0 | Qdrant's local mode, SQLite history | Both are committed to SQLite files, which flushes \
them. | The two commits are not atomic together, and a failed history write is only logged. One \
process at a time may open the store. |
| LangMem | LangGraph's SqliteStore | The note and its vector are one SQLite transaction, which is \
flushed. | No history. `invoke` does not check the result of its write. The InMemoryStore of its \
quick start keeps nothing. |
| ACE | One JSON file | Nothing is written until `save`, which rewrites the file in place. | No \
flush, no atomic replacement and no lock: a crash during a save can lose every note. |"""


def render(results: dict[int, dict[str, dict]], installed: dict[str, int]) -> str:
    ours = [name for name in installed if name.startswith("hardwon")]
    ratios = [f"Ratio: {LABELS[name]}" for name in ours]
    rows = [["Work", "Notes", *map(LABELS.get, installed), "Target", *ratios]]
    rows.append(["---"] * len(rows[0]))

    def add(work, size, figures, target=None, form="{:,.2f}", unranked=()):
        """`figures` has one or more numbers for each system. Less is better."""
        peers = [found for name, found in figures.items() if name not in (*ours, *unranked)]
        best = [min(column) for column in zip(*peers, strict=True)]
        cells = {name: " / ".join(map(form.format, found)) for name, found in figures.items()}
        shown = [f"({cell})" if name in unranked else cell for name, cell in cells.items()]
        verdicts = [_verdict(best, figures[name], target) for name in ours]
        rows.append([work, size and f"{size:,}", *shown, f"{target}x" if target else "", *verdicts])

    for key, (title, targets) in TIMES.items():
        for size, systems in results.items():
            times = {name: [1000 * s for s in found[key]] for name, found in systems.items()}
            unranked = () if key == "learn" else ("ace",)
            add(f"{title}, wall / CPU ms", size, times, targets.get(size), unranked=unranked)
    size, systems = max(results.items())
    add("Model calls for a note", size, {n: [f["calls"]] for n, f in systems.items()}, 1, "{:g}")
    for size, systems in results.items():
        add("KB sent for a note", size, {n: [f["sent"] / 1e3] for n, f in systems.items()}, 2)
    add("Install, MB", "", {name: [total / 1e6] for name, total in installed.items()}, 2, "{:,.0f}")
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) + f"\n\n{METHOD}"


def _verdict(best: list[float], own: list[float], target: float | None) -> str:
    if not best:
        return ""
    ratios = [theirs / ours for theirs, ours in zip(best, own, strict=True)]
    word = "" if target is None else " met" if min(ratios) >= target else " **missed**"
    return " / ".join(f"{ratio:.2f}x" if ratio < 10 else f"{ratio:.0f}x" for ratio in ratios) + word
