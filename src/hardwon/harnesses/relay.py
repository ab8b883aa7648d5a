"""A run's hook, for a harness whose hooks are all commands: `relay HARNESS SETUP`.

It passes the event on its standard input to the run's tool server, and prints the reply.
"""

import json
import os
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from hardwon.harnesses.hook_tool import HOOK_SECONDS
from hardwon.harnesses.profile import HOOK_TOOL
from hardwon.harnesses.registry import get_profile
from hardwon.harnesses.values import Json


def main() -> None:
    profile, setup = get_profile(sys.argv[1]), json.loads(Path(sys.argv[2]).read_bytes())
    sent = json.loads(sys.stdin.buffer.read().decode(errors="replace"))
    event = profile.usual_event(sent, os.environ)
    if event and (text := _call(setup, profile.complete_event(event, os.environ))):
        print(profile.hook_output(json.loads(text), event))


def _call(setup: Json, event: Json) -> str:
    url, params = urlsplit(setup["url"]), {"name": HOOK_TOOL, "arguments": event}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {
        "Authorization": f"Bearer {setup['token']}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    connection = HTTPConnection(url.netloc, timeout=HOOK_SECONDS)
    connection.request("POST", url.path, json.dumps(message), headers)
    return str(json.load(connection.getresponse())["result"]["content"][0]["text"])
