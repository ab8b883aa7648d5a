"""Break seeding in eight ways, and show that the tests catch each one.

    python scripts/mutants.py [NAME...]

Each mutant is made in a copy of the source. Its tests must pass without it and fail with it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
SEEDING = "tests/server/test_seeding.py::"
NO_LSTAT = ("files.py", "if os.path.islink(path):", "if False:")


class Mutant(NamedTuple):
    test: str
    edits: list[tuple[str, str, str]]
    """A file of the package, a text that it has once, and what to put there."""


MUTANTS = {
    "reads-working-tree": Mutant(
        f"{SEEDING}test_uncommitted_edits_do_not_reach_a_run",
        [
            (
                "runs/start.py",
                "section=section.render(),",
                "section=section._replace(lines=(context.repo.root / 'MEMORY.md')"
                ".read_text().splitlines()).render(),",
            )
        ],
    ),
    "copies-superseded": Mutant(
        f"{SEEDING}test_superseded_and_retired_notes_are_not_copied",
        [
            (
                "runs/start.py",
                "visible.files(",
                "(lambda *args, view=repo.view(pin.seed): visible.files(*args) | {"
                "n.path: repo.objects.files(pin.seed).get(n.path) "
                "for n in view.notes(view.rows(2))})(",
            )
        ],
    ),
    "seeds-with-learning-off": Mutant(
        f"{SEEDING}test_an_agent_with_learning_off_is_not_seeded",
        [("server/runner.py", "if definition.learning and self.", "if self.")],
    ),
    "raises-on-seed-failure": Mutant(
        f"{SEEDING}test_an_unreadable_folder_drops_the_seed",
        [("server/runner.py", "attempt.learning = curator.drop_seed(", "raise OSError(")],
    ),
    "builds-before-the-race": Mutant(
        "tests/server/test_agents.py::test_an_edit_that_loses_a_race_keeps_the_winners_switch",
        [
            (
                "server/agent_records.py",
                "        for _ in range(_TRIES):",
                "        first = self.row(id)\n        for _ in range(_TRIES):",
            ),
            (
                "server/agent_records.py",
                "before = self.definition(id, row.current)",
                "before = self.definition(id, first.current)",
            ),
        ],
    ),
    "leaves-the-pin": Mutant(
        f"{SEEDING}test_a_copy_that_fails_leaves_no_pin",
        [
            (
                "runs/start.py",
                "        if options.into is not None:",
                "        folder.write_pin(pin)\n        if options.into is not None:",
            ),
            ("server/curator.py", "(folder / PIN).unlink()", "pass"),
        ],
    ),
    "stat-for-lstat": Mutant(
        f"{SEEDING}test_a_link_on_the_way_to_the_store_is_refused", [NO_LSTAT]
    ),
    # Three things keep a write from following a link. Any one is enough, so all have to go.
    "follows-a-link-at-the-index": Mutant(
        f"{SEEDING}test_a_link_at_the_index_is_never_written_through",
        [
            ("store/writer.py", "refuse_links_at_top(self._root)", "pass"),
            ("git/checkout.py", "        refuse_links(self._root, path)\n", ""),
            ("files.py", "_staged[path], path)", "_staged[path], os.path.realpath(path))"),
        ],
    ),
}


def mutate(package: Path, mutant: Mutant) -> None:
    for name, old, new in mutant.edits:
        text = (package / name).read_text()
        if text.count(old) != 1:
            raise SystemExit(f"{name} no longer has this once, so update the mutant: {old}")
        compile(text := text.replace(old, new), name, "exec")
        (package / name).write_text(text)


def pytest(source: Path, *tests: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "pytest", "-qx", "--tb=line", "-p", "no:cacheprovider"]
    env = {**os.environ, "PYTHONPATH": str(source)}
    return subprocess.run([*command, *tests], cwd=ROOT, env=env, capture_output=True, text=True)


def main(names: list[str]) -> int:
    if unknown := set(names) - set(MUTANTS):
        raise SystemExit(f"There is no {', '.join(unknown)}. The mutants: {', '.join(MUTANTS)}.")
    chosen = {name: MUTANTS[name] for name in names or MUTANTS}
    survivors = 0
    with tempfile.TemporaryDirectory() as folder:
        clean = Path(folder, "clean")
        shutil.copytree(ROOT / "src", clean, ignore=shutil.ignore_patterns("__pycache__"))
        if (baseline := pytest(clean, *(each.test for each in chosen.values()))).returncode:
            raise SystemExit(f"The tests fail with no mutant:\n{baseline.stdout}{baseline.stderr}")
        for name, mutant in chosen.items():
            source = shutil.copytree(clean, Path(folder, name))
            mutate(source / "hardwon", mutant)
            # FAILED is the test's own verdict. An ERROR would only show that the mutant is broken.
            lines = pytest(source, mutant.test).stdout.splitlines()
            caught = any(line.startswith(f"FAILED {mutant.test}") for line in lines)
            survivors += not caught
            why = next((line[1:].strip()[:70] for line in lines if line.startswith("E ")), "")
            print(f"{'caught  ' if caught else 'SURVIVED'}  {name:28}  {why}", flush=True)
    return 1 if survivors else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
