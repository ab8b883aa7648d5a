"""hardwon's base install, which searches by words."""

import json
import os
from functools import cached_property
from itertools import batched

from instant import METER

from hardwon import Store


class System:
    def __init__(self, folder: str) -> None:
        path = f"{folder}/store"
        self.store = Store.open(path) if os.path.exists(path) else Store.init(path)

    def fill(self, notes: list[str]) -> None:
        """By runs, so that the store has the history and layout that use gives it."""
        for batch in batched(notes, 8):
            self.begin()
            self.learn(*batch)

    def settle(self) -> None:
        """The filled store may date from other code, so its cache is built anew."""
        self.store.repo.cache.delete()
        self.store.notes()

    def count(self) -> int:
        return len(self.store.notes())

    def search(self, task: str) -> str:
        return "\n".join(note.text for note in self.store.search(task, limit=10))

    def seed(self, task: str) -> str:
        return self.store.start_run(os.urandom(8).hex(), task=task).section

    def begin(self) -> None:
        self.run = self.store.start_run(os.urandom(8).hex())

    def learn(self, *notes: str) -> None:
        for note in notes:
            self.run.learn("lesson", note)
        self.run.propose(outcome="success")
        self.store.curate(self.judge)

    @cached_property
    def judge(self):
        from hardwon.judges.remote_judge import PromptedJudge

        class Instant(PromptedJudge):
            def complete(self, prompt):
                METER.count([prompt.system, prompt.user], prompt.schema)
                reply = {
                    row: {q: "yes 99" if q == "general" else "no 99" for q in group["questions"]}
                    for group in json.loads(prompt.user)["ask"]
                    for row in group["rows"]
                }
                return reply, 0, 0

        return Instant("instant", 60)
