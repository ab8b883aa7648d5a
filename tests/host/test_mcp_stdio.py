"""The stdio server, with and without hooks."""

import json
import signal
import subprocess
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

from hardwon.harnesses.profile import CALL_ID, HOOK_TOOL

SERVER = """
import sys
from hardwon.host.agent_tools import make_tool
from hardwon.host.mcp_stdio import serve_stdio
async def hook(arguments, meta):
    return arguments
tools = [make_tool("id", "", {}, [], lambda _, call_id: str(call_id))]
serve_stdio(tools, hook=hook if "hooks" in sys.argv else None)
"""


@pytest.mark.parametrize(("kind", "expected"), [("hooks", "given"), ("plain", "None")])
def test_an_id_among_the_arguments_counts_only_where_a_hook_puts_it_there(kind, expected):
    async def call():
        server = StdioServerParameters(command=sys.executable, args=["-c", SERVER, kind])
        async with Client(server) as client:
            return (await client.call_tool("id", {CALL_ID: "given"})).content[0].text

    assert anyio.run(call) == expected


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_in_good_order_with_its_input_open(number):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    params = {"name": HOOK_TOOL, "arguments": {"a": 1}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    with subprocess.Popen([sys.executable, "-c", SERVER, "hooks"], text=True, **pipes) as server:
        print(json.dumps(request), file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["result"]["content"][0]["text"] == '{"a": 1}'
        server.send_signal(number)
        assert (server.wait(30), server.stderr.read()) == (0, "")
