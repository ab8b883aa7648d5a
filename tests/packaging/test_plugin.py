"""The plugin installs hardwon by itself. That fetches packages, as in `test_install.py`."""

import pytest
from uv import find_uv_bin

from hardwon.api import Store
from hardwon.files import locked
from tests.packaging import test_install
from tests.support.installed import Person
from tests.support.plugin import add_plugin, publish, update_plugin, without_hardwon
from tests.support.scripted import Call, ScriptedModel, steps
from tests.support.stores import git, texts
from tests.support.terminal import at_terminal

pytestmark = test_install.pytestmark
URL = "https://127.0.0.1:9/hardwon.git"
NOTE = "Run the migrations before the seed script."


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_two_commands_are_enough_without_hardwon_on_path(home, tmp_path, installer):
    git(tmp_path, "init", "-q", project := tmp_path / "project")
    (project / "uv.toml").write_text("A project's settings are not read.")
    with ScriptedModel() as model:
        person = Person(home, project, model)
        person.env |= {
            k: v for k, v in test_install.DEVELOPER.items() if k.startswith(("UV_", "PIP_", "SSL_"))
        }
        folder = without_hardwon(person, tmp_path / "bin")
        if installer == "uv":
            (folder / "uv").symlink_to(find_uv_bin())
        add_plugin(person, market := tmp_path / "market place", URL)
        learns = steps(Call("learn", {"type": "lesson", "text": NOTE}), "Done.")
        person.talk("claude", steps("Done."))
        data = home / ".claude/plugins/data/hardwon-hardwon"
        with locked(data / "install.lock", 240):  # It may outlast the first conversation.
            asked = person.talk("claude", learns)
        assert asked.text.count("# Learned") == 1, (data / "install.log").read_text()
        assert texts(Store.locate(cwd=project)) == [NOTE]

        def update(file, text):
            (market / file).write_text(text)
            publish(market)
            update_plugin(person)
            person.talk("claude", steps("Done."))
            with locked(data / "install.lock", 240):
                return person.talk("claude", steps("Done."))

        if installer == "uv":
            assert NOTE in update("src/hardwon/added.py", "NEW = 1\n").text
            assert list(data.glob("venv/lib/*/site-packages/hardwon/added.py"))
            assert NOTE in update("pyproject.toml", "[broken").text
            with at_terminal(person, "claude") as terminal:
                terminal.wait_for("could not be updated")

        (folder / "hardwon").symlink_to(data / "venv/bin/hardwon")
        said = person.call("hardwon", "install", "claude", "--yes").stderr
        assert "before you remove the plugin" in said
