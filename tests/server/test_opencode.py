"""The real OpenCode on the server, with and without bubblewrap."""

import json
import os

import pytest

from hardwon.server.auth import new_token
from tests.support import needs
from tests.support.installed import Person
from tests.support.opencode import with_opencode
from tests.support.scripted import Call, ScriptedModel, Shell, steps
from tests.support.server import command

NOTE = {"type": "fact", "text": "The registry allows one request a second."}


@pytest.mark.parametrize("sandbox", ["bubblewrap", "harness"])
def test_it_learns_with_a_saved_login_and_has_a_shell_only_in_our_sandbox(home, tmp_path, sandbox):
    needs.program("bwrap")
    with ScriptedModel(steps(Shell("echo $((6 * 7))"), Call("learn", NOTE), "Done.")) as model:
        env = with_opencode(Person(home, tmp_path, model)).env | {"HARDWON_TOKEN": new_token()}
        env["PYTHONPATH"] = os.pathsep.join([os.environ.get("PYTHONPATH", ""), str(needs.ROOT)])
        login = {"anthropic": {"type": "api", "key": env.pop("ANTHROPIC_API_KEY")}}
        (data := home / ".local/share/opencode").mkdir(parents=True)
        (data / "auth.json").write_text(json.dumps(login))
        options = ["--judge", "py:tests.support.judging:approving", "--sandbox", sandbox]
        with command(tmp_path / "data", *options, env=env) as api:
            agent = api.agent(harness="opencode", learning=True)
            run = api.run(agent, "Check the tags.")
            assert (run["error"], run["result"]["final_answer"]) == (None, "Done.")
            assert [each["text"] for each in api.notes(agent)] == [NOTE["text"]]
    shown = model.requests[-1].results[0]
    assert shown == "42\n" if sandbox == "bubblewrap" else "switched off" in shown
