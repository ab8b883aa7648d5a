"""Put together the JavaScript for a harness that has extensions in place of hooks.

An extension is one file: a client that all such harnesses share, and then the harness's own part.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from hardwon.harnesses.profile import HOOK_TOOL, OWN_PREFIX, Wiring, save
from hardwon.harnesses.values import Json

if TYPE_CHECKING:
    from hardwon.harnesses.base import Request

ANSWER_TOOL = "answer"
# A judge's extension ends its harness with this line.
OTHER_PROVIDER = "hardwon: this is not the conversation's provider."
_NOTICE = "// Written by `hardwon install`, and removed by `hardwon uninstall`. Edits are not kept."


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
