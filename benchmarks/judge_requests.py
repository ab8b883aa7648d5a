"""What a judge is sent for one real note, and how much of it the next request starts with.

    python benchmarks/judge_requests.py MEMORY_FOLDER RULES [JUDGE...]

Each note of the folder is learned in a run of its own. The requests for the last two go through
each judge's real client, or harness, to a scripted model. Sizes are in bytes, without the rules.
"""

import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

from holding import curated, real_notes

from hardwon import Store
from hardwon.judges.questions import SUBJECT_QUESTION, Answers
from hardwon.judges.remote_judge import as_data, lay_out, sheet_prompt
from hardwon.judges.resolve import resolve_judge

sys.path.append(str(Path(__file__).parents[1]))

from tests.support.harness import HARNESSES, harness_env
from tests.support.judging import approving, as_read, judged_by, same_start
from tests.support.scripted import ScriptedModel
from tests.support.services import jev, json_service

JUDGES = ("anthropic:claude-haiku-4-5", "openai:gpt-6-luna", *HARNESSES, "jev")


class Recorder:
    name, stable, calibrated = "recorder", False, False

    def __init__(self):
        self.runs = []

    def answer(self, questions):
        self.runs.append(questions)
        return Answers([approving(question.name, {}) for question in questions], 1)


def sent(spec, runs, home):
    """Return the text of each run's request, as the provider gets it."""
    with ScriptedModel(judged_by()) as model, json_service() as service:
        service.script = lambda body: jev(
            {name: {"type": "noul", "noul": 0} for name in body["questions"]}
        )
        env = harness_env(home, model) | {"OPENAI_BASE_URL": f"{model.url}/v1"}
        os.environ.clear()
        os.environ.update(env, TYPESAFE_BASE_URL=service.url, TYPESAFE_API_KEY="dummy-key")
        judge = resolve_judge(spec)
        for run in runs:
            judge.answer([q for q in run if spec != "jev" or q.name != SUBJECT_QUESTION])
    return [*map(as_read, model.requests), *(as_data(body) for *_, body in service.requests)]


def main():
    folder, rules_file, *judges = sys.argv[1:]
    with tempfile.TemporaryDirectory() as work:
        store, recorder = Store.init(Path(work, "store"), semantic=False), Recorder()
        for note in real_notes(Path(folder)):
            curated(store, recorder, [note], Path(rules_file).read_text("utf-8"))
        runs = recorder.runs
        rules = json.dumps(runs[0][0].rules, ensure_ascii=False)
        beside = len(rules.encode())
        sheets = [lay_out(run) for run in runs]
        sizes = [sheet_prompt(sheet).size - beside for sheet in sheets]
        notes = [sum(len(t.encode()) for id, t in s.texts.items() if id != "rules") for s in sheets]
        print(f"Rules: {beside}. Median of {len(runs)} prompts: {statistics.median(sizes):.0f},")
        print(f"of which notes: {statistics.median(notes):.0f}. Notes in the last: {notes[-1]}.")
        for spec in judges or JUDGES:
            before, last = sent(spec, runs[-2:], Path(work, "home"))
            shared = same_start(before, last)
            print(
                f"{spec}: {len(last.encode()) - beside}; the same start: {len(shared.encode())}"
                f" {'with' if rules[-40:] in shared else 'without'} the rules"
            )


if __name__ == "__main__":
    main()
