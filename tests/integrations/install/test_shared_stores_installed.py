"""A shared store's notes reach real harnesses, and follow its remote with no command."""

from hardwon import Store
from hardwon.store.locate import shared_store
from tests.support.harness import SHELL_ARGS
from tests.support.installed import Person
from tests.support.scripted import Call, ScriptedModel, Shell, steps
from tests.support.server import until
from tests.support.stores import git

BODY = "Collect garbage only at night."


def test_a_shared_note_comes_and_goes(home, tmp_path, remote):
    company = Store.init(tmp_path / "company", remote=remote)
    company.add(BODY, slug="gc", description="About tidying up.", commands=["git gc"])
    git(tmp_path, "init", "-q", project := tmp_path / "project")
    with ScriptedModel() as model:
        person = Person(home, project, model)
        person.hardwon("stores", "add", "company", str(remote))
        model.script = steps(Call("recall", {"query": "garbage"}), "Done.")
        options = ["--harness", "pi", "--judge", "none", "--no-reflect"]
        person.hardwon("run", *options, "Go.", "--", *SHELL_ARGS["pi"])
        assert "(company/gc.md)" in model.requests[-1].system
        assert BODY in model.requests[-1].results[0]

        person.install("claude", "--judge", "none")
        script = steps(Shell("git gc"), "Done.")
        asked = person.talk("claude", script, "Go.")
        assert "(company/gc.md)" in asked.text
        assert BODY in asked.text

        company.retire("gc")
        person.talk("claude", steps("Done."), "Go.")
        until(lambda: not Store.open(shared_store(str(remote))).notes())
        assert "company/gc.md" not in person.talk("claude", script, "Go.").text
