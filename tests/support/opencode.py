"""Point the real OpenCode at a scripted model. A start costs seconds, so few tests do."""

import json

from hardwon.harnesses.opencode import mark_installed
from tests.support import needs
from tests.support.installed import await_work
from tests.support.judging import approving, judged_by

MODEL = "anthropic/claude-haiku-4-5"
RUN = ("opencode", "run", "--title", "")


def with_opencode(person):
    """Set up the person's home and variables for it, and return them."""
    needs.program("opencode")
    mark_installed(home := person.home / ".config/opencode")
    provider = {"options": {"baseURL": f"{person.model.url}/v1"}}
    settings = json.dumps({"model": MODEL, "provider": {"anthropic": provider}})
    (home / "opencode.jsonc").write_text(f"// Mine.\n{settings[:-1]},}}\n")
    for part in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"):
        person.env[f"OPENCODE_DISABLE_{part}"] = "1"
    person.env["npm_config_offline"] = "true"
    return person


def talk(person, script, prompt="Set up the database.", *options, judge=approving):
    """One conversation, and the work that follows it. Returns the agent's last request."""
    person.model.script = judged_by(judge, script)
    person.model.requests.clear()
    person.done = person.call(*RUN, *options, input=prompt)
    await_work(person.home)
    assert person.done.returncode == 0, person.done.stdout + person.done.stderr
    return [asked for asked in person.model.requests if not asked.schema][-1]
