"""With the real harnesses, a note that does not work is found out with no command."""

import time

import pytest

from hardwon.api import Store
from tests.support.harness import HARNESSES
from tests.support.installed import Person, await_work
from tests.support.scripted import Answer, ScriptedModel, Shell, steps
from tests.support.stores import git

BUILD = '[ "$1" = --region=eu ] || { echo "error: no region was chosen" >&2; exit 2; }\n'
STUMBLES = steps(Shell("sh build.sh"), Shell("sh build.sh --region=eu"), "Built.")


def agent(asked):
    return Answer({"notes": []}) if '{"episodes":' in asked.prompt else STUMBLES(asked)


@pytest.mark.parametrize("name", HARNESSES)
def test_a_mistake_that_comes_back_is_counted_and_a_missing_file_is_told(home, tmp_path, name):
    git(tmp_path, "init", "-q", project := tmp_path / "shop")
    (project / "build.sh").write_text(BUILD)
    (project / "docs").mkdir()
    with ScriptedModel() as model:
        person = Person(home, project, model)
        person.install(name)
        person.talk(name, agent)
        time.sleep(1)  # A commit's time is in whole seconds, and the note must come after that.
        person.hardwon("add", "Follow docs/regions.md to build.", "--error", "no region was chosen")
        store = Store.locate(cwd=project)
        [note] = store.notes()
        for _ in range(2):
            person.talk(name, agent)
        first = next(each for each in model.requests if not each.schema)
        await_work(home)
    assert "the project no longer has docs/regions.md" in first.text
    assert store.evidence(note.slug).recurrence == (1, 1, 2, 2, 2)
