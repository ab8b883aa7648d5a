"""Three people in two repositories, on three harnesses, share one protected company store."""

import json
import os

from hardwon import Store
from tests.integrations.install.test_reflection import BUILD, FIXES, LESSON, Learner
from tests.support.forge import Forge
from tests.support.scripted import Answer, ScriptedModel, Shell, steps
from tests.support.server import until
from tests.support.stores import git

REMINDER = "These apply to this step.\n\nNote company/"


class Colleague(Learner):
    def __init__(self, folder, repository, model, harness):
        (home := folder / "home").mkdir(parents=True)
        (home / ".gitconfig").write_text(f"[user]\nname = {folder.name}\nemail = a@b.test\n")
        git(folder, "clone", "-q", repository, project := folder / repository.name)
        super().__init__(home, project, model)
        self.harness = harness
        self.install(harness, "--join")
        listed = json.loads(self.hardwon("stores", "list", "--json"))
        self.own, self.clone = (Store.open(listed[at]["path"]) for at in (0, -1))

    def build(self, forge):
        """Some time later, have the agent make the mistake. Return all that it was told."""
        clone = self.clone.repo
        os.utime(clone.private / "refresh-began", (1, 1))
        newest = git(forge.path, "rev-parse", "main").strip()

        def agent(asked):
            # A real model takes longer over its first reply than a refresh does.
            until(lambda: clone.view().has_commit(newest) and not self.own.notes())
            return steps(Shell("sh build.sh"), "It fails.")(asked)

        self.write = lambda asked: Answer({"notes": []})
        self.chat(self.harness, agent)
        return [each for each in self.model.requests if each.results][-1].text


def repository(path, forge):
    git(path.parent, "init", "-q", path)
    (path / "build.sh").write_text(BUILD)
    (path / ".hardwon.toml").write_text(f"#: stores.company = {json.dumps(str(forge.path))}\n")
    git(path, "add", ".")
    git(path, "commit", "-qm", "Start")
    return path


def test_one_merge_teaches_three_agents_and_one_undo_takes_it_back(tmp_path, monkeypatch):
    forge = Forge(tmp_path, monkeypatch)
    forge.begin({"README.md": "# Notes\n\nFor all teams.\n", "LICENSE": "All rights reserved.\n"})
    forge.protect()
    shop, billing = (repository(tmp_path / name, forge) for name in ("shop", "billing"))
    with ScriptedModel() as model:
        ann = Colleague(tmp_path / "ann", shop, model, "claude")
        bob = Colleague(tmp_path / "bob", shop, model, "gemini")
        cy = Colleague(tmp_path / "cy", billing, model, "copilot")

        ann.chat("claude", FIXES)
        [note] = json.loads(ann.hardwon("list", "--json"))
        ann.hardwon("move", note["slug"], "--to", "company")
        [request] = forge.requests()
        assert "--region=eu" in request["body"]
        assert "--region=eu" not in cy.build(forge)

        forge.merge(how="squash")
        for each in (bob, cy):
            told = each.build(forge)
            assert LESSON in told.partition(REMINDER)[2]
            assert "For all teams" not in told
        shown = json.loads(cy.hardwon("show", note["slug"], "--json"))
        assert (shown["store"], shown["taught_by"]) == ("company", "ann <a@b.test>")

        cy.hardwon("undo", note["runs"][0])
        forge.merge(how="squash")
        for each in (ann, bob, cy):
            told = each.build(forge)
            assert "These apply to this step" not in told
            # Its section may be from before the fetch.
            assert LESSON not in told or note["path"] in told.partition("Do not follow them:")[2]
            assert json.loads(each.hardwon("list", "--json")) == []
