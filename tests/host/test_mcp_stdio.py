"""The stdio server, held to the replies of the SDK's own."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from hardwon.harnesses.profile import CALL_ID

TOOLS = """
import asyncio, sys, threading
from hardwon.host.agent_tools import Reply, Tool, make_tool
gate = threading.Event()
def broken(*_): raise KeyError("private words")
tools = [
    make_tool("recall", "Echo.", {"text": {"type": "string"}}, ["text"], "{0[text]} {1}".format),
    make_tool("wait", "", {}, [], lambda *_: str(gate.wait(30))),
    make_tool("release", "", {}, [], lambda *_: str(gate.set() or print("Stray output."))),
    make_tool("loaded", "", {}, [], lambda *_: str("mcp" in sys.modules)),
    Tool("broken", "", {"type": "object"}, broken),
]
"""
OURS = """
from hardwon.host.mcp_stdio import serve_stdio
serve_stdio(tools, "Notes.")
"""
THEIRS = """
from mcp.server.stdio import stdio_server
from hardwon.host.mcp_server import McpTools, _sdk_server
server = _sdk_server(McpTools(tools, None, asyncio.to_thread), "Notes.")
async def serve():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())
asyncio.run(serve())
"""
REQUESTS = [
    ("tools/list", {}),
    ("tools/call", {"name": "recall", "arguments": {"text": "é\n"}, "_meta": {"callId": "c1"}}),
    ("tools/call", {"name": "recall", "arguments": None}),
    ("tools/call", {"name": "recall", "arguments": ["text"]}),
    ("tools/call", {"name": "other"}),
    ("tools/call", {"name": 3}),
    ("ping", {}),
    ("server/discover", {}),
    ("resources/list", {}),
    ("made/up", {}),
]


@contextmanager
def started(code):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", TOOLS + code], text=True, **pipes) as server:
        yield server


def line(method, params, **id):
    return json.dumps({"jsonrpc": "2.0", **id, "method": method, "params": params}) + "\n"


def call(name, id):
    return line("tools/call", {"name": name}, id=id)


def responses(code, requests):
    """Each response, but for the wording of errors."""
    with started(code) as server:
        for number, request in enumerate(requests):
            print(line(*request, id=number), end="", file=server.stdin, flush=True)
            response = json.loads(server.stdout.readline())
            if error := response.get("error"):
                data = error.get("data")
                response["error"] = error["code"], data if isinstance(data, dict) else None
            yield response


def handshake(version):
    client = {"capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    return "initialize", {"protocolVersion": version, **client}


def stateless(version, method, params):
    named = {"protocolVersion": version, "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{key}": value for key, value in named.items()}
    return method, params | {"_meta": params.get("_meta", {}) | meta}


@pytest.mark.parametrize(
    "requests",
    [
        [
            ("initialize", {}),
            *map(handshake, ["2099-01-01", *HANDSHAKE_PROTOCOL_VERSIONS]),
            *REQUESTS,
        ],
        [stateless(v, *r) for v in ["2099-01-01", *MODERN_PROTOCOL_VERSIONS] for r in REQUESTS],
    ],
    ids=["handshake", "stateless"],
)
def test_each_reply_is_the_sdks(requests):
    assert list(responses(OURS, requests)) == list(responses(THEIRS, requests))


def test_an_id_that_the_model_passes_is_not_taken_for_the_calls():
    request = "tools/call", {"name": "recall", "arguments": {"text": "a", CALL_ID: "made-up"}}
    [response] = responses(OURS, [request])
    assert response["result"]["content"][0]["text"] == "a None"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_in_good_order_with_its_input_open(number):
    with started(OURS) as server:
        print(call("loaded", 1), file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["id"] == 1
        server.send_signal(number)
        assert (server.wait(30), server.stderr.read()) == (0, "")


def test_no_call_or_bad_line_holds_up_another_and_all_are_answered_at_the_end():
    lines = [
        *(call("wait", "waits"), call("wait", "is given up")),
        line("notifications/cancelled", {"requestId": "is given up"}),
        *("\r\n", "{not JSON\n", "[]\n", line("ping", [1], id="list"), call("broken", "breaks")),
        "\ufeff" + call("loaded", "asks").replace("\n", "\r\n"),
        call("release", 0).strip(),
    ]
    with started(OURS) as server:
        output, errors = server.communicate("".join(lines), timeout=60)
    replies = {each["id"]: each for each in map(json.loads, output.splitlines())}
    texts = {id: r["result"]["content"][0]["text"] for id, r in replies.items() if "result" in r}
    assert texts == {"waits": "True", "asks": "False", 0: "None"}
    codes = {id: each["error"]["code"] for id, each in replies.items() if "error" in each}
    assert codes == {"list": -32602, "breaks": -32603}
    assert (errors.count("not a JSON object"), "Stray output." in errors) == (2, True)
    assert "private words" not in output + errors
    assert server.returncode == 0
