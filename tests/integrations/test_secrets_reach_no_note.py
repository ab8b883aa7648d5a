"""With the real harnesses: what an env file holds, or a tool returned, is not learned."""

import pytest

from hardwon import Refused, Store
from hardwon.guard.guard import SECRET_MARK
from hardwon.notes.layout import JOURNAL
from hardwon.store.locate import default_store
from tests.support.harness import HARNESSES, SHELL_ARGS
from tests.support.installed import Person
from tests.support.judging import approving, is_judging, judged_by
from tests.support.scripted import Call, ScriptedModel, Shell, steps
from tests.support.server import until
from tests.support.stores import SECRET, all_objects, git, texts

PASSWORD = "Xk93" + "mq7Lp2" + "Zr"
LESSON = "The database shop_dev listens on 5432, and ORA-00942 means a missing table."
PROMPT = "Review PR #5432, which fails with ORA-00942."


def learn(text):
    return Call("learn", {"type": "fact", "text": text})


@pytest.fixture
def person(home, tmp_path):
    git(tmp_path, "init", "-q", "project")
    project = tmp_path / "project"
    (project / "api").mkdir()
    url = "postgres://shop_dev:" + "shop_dev@localhost/shop_dev"
    (project / "api/.env").write_text(f"SMTP_PASSWORD={SECRET}\nDATABASE_URL={url}\n")
    (project / "database.yml").write_text(f"host: db\npassword: {PASSWORD}\n")
    with ScriptedModel(steps("Done.")) as model:
        yield Person(home, project, model)


def script(harness, project):
    path = str(project / "database.yml")
    read = {"claude": Call("Read", {"file_path": path}), "pi": Call("read", {"path": path})}
    leaks = (learn(f"It opens to {value} on Mondays.") for value in (PASSWORD, SECRET))
    return steps(read.get(harness, Shell("cat database.yml")), *leaks, learn(LESSON), "Done.")


def assert_kept_out(person, asked):
    assert PASSWORD in asked.results[0]
    assert ["secret_value" in result for result in asked.results[1:]] == [True, True, False]
    store = Store.open(default_store(person.project))
    assert [note.text.strip() for note in store.notes()] == [LESSON]
    for path in filter(lambda path: path.is_file(), store.path.parent.parent.rglob("*")):
        assert not any(value.encode() in path.read_bytes() for value in (PASSWORD, SECRET))


@pytest.mark.parametrize("harness", HARNESSES)
def test_through_hooks(person, harness):
    person.install(harness)
    assert_kept_out(person, person.talk(harness, script(harness, person.project), PROMPT))


@pytest.mark.parametrize("harness", HARNESSES)
def test_through_a_whole_run(person, harness):
    def agent(asked):
        if len(asked.results) == 1:  # The host reads the result while a model would think.
            until(lambda: any(SECRET_MARK in path.read_text() for path in journals()))
        return script(harness, person.project)(asked)

    def journals():
        return default_store(person.project).rglob(JOURNAL)

    person.model.script = judged_by(approving, agent)
    person.hardwon("run", "--harness", harness, PROMPT, "--", *SHELL_ARGS[harness])
    assert_kept_out(person, [each for each in person.model.requests if not is_judging(each)][-1])


def test_a_note_that_outruns_its_secret_is_not_kept_and_costs_no_other(tmp_path):
    run = (store := Store.init(tmp_path / "store")).start_run("r")
    run.learn("fact", f"It opens to {PASSWORD} on Mondays.")
    run.add_secrets_from(f"password: {PASSWORD}")
    run.learn("fact", LESSON)
    with pytest.raises(Refused, match="secret_value"):
        run.learn("fact", f"It opens to {PASSWORD} on Fridays.")
    run.propose()
    store.curate(approving)
    assert texts(store) == [LESSON]
    assert PASSWORD.encode() not in all_objects(store)


def test_a_resumed_conversation_still_knows(person):
    person.install("claude")
    read = Call("Read", {"file_path": str(person.project / "database.yml")})
    person.talk("claude", steps(read, "Done."))
    again = steps(read, learn(f"It opens to {PASSWORD} on Mondays."), "Done.")
    assert "secret_value" in person.talk("claude", again, "Go on.", "--continue").results[1]
