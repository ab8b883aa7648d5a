"""What harnesses share that have JavaScript extensions in place of hooks.

An extension is one file: a client that all such harnesses share, and then the harness's own part.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.harnesses.launching import save
from hardwon.harnesses.profile import HOOK_TOOL, OWN_PREFIX, Profile
from hardwon.harnesses.route import Endpoint, Route
from hardwon.harnesses.values import Env, Json

if TYPE_CHECKING:
    from hardwon.harnesses.base import Binary, Request
    from hardwon.harnesses.wiring import Wiring

ANSWER_TOOL = "answer"
# A judge's extension ends its harness with this line.
OTHER_PROVIDER = "hardwon: this is not the conversation's provider."
_NOTICE = "// Written by `hardwon install`, and removed by `hardwon uninstall`. Edits are not kept."


class ExtensionProfile(Profile):
    copies_code = replaces_section = True
    missing_provider: str
    """What to say when its judge ends with `OTHER_PROVIDER`."""

    def route_facts(self, event: Json, args: Sequence[str]) -> Json:
        return {"endpoint": event.get("endpoint")}

    def complete_route(self, route: Route, facts: Json, env: Env) -> Route:
        endpoint = facts.get("endpoint")
        return route._replace(endpoint=Endpoint(*endpoint) if endpoint else None)

    def login_problem(self, judge: str, reported: str, binary: Binary) -> str | None:
        return self.missing_provider if OTHER_PROVIDER in reported else None


def install(wiring: Wiring, file: Path, *parts: str) -> None:
    """Add the extension that these files make up to an install."""
    commands = json.dumps({mode: wiring.command(mode) for mode in ("lines", "call")})
    text = _joined("hook_client.js", *parts).replace("COMMANDS = {}", f"COMMANDS = {commands}")
    shown = f"an extension that runs: {wiring.command_line('lines')}"
    wiring.add_script(file, f"{_NOTICE}\n{text}", shown)


def run_setup(request: Request) -> Json:
    """Return what the extension of an agent's turn is to add."""
    setup: Json = {"instructions": request.instructions, "handsOff": request.hands_off}
    setup["tellEndpoint"] = request.on_endpoint is not None
    if tools := request.tools:
        setup["server"] = {"url": tools.url, "token": tools.token, "prefix": OWN_PREFIX}
        setup["hookTool"] = tools.hooks and HOOK_TOOL
    return setup


def for_run(folder: Path, setup: Json, *parts: str) -> str:
    """Write the extension of one turn or question, and return its path."""
    save(folder, "setup.json", setup)
    return save(folder, "hardwon.mjs", _joined("run_client.js", *parts))


def _joined(*names: str) -> str:
    return "\n".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in names)
