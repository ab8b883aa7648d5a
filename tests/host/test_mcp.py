"""The HTTP tool host, checked with the official client."""

import socket
import threading
from functools import partial

import anyio
import httpx
import psutil
import pytest

from hardwon.errors import Invalid
from hardwon.host.agent_tools import Reply, Tool, make_tool
from hardwon.host.mcp_server import ToolHost
from hardwon.host.mcp_tools import STILL_RUNNING
from tests.support.mcp_client import http_client

LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def echo(name):
    return make_tool(name, "Echo.", {"text": {"type": "string"}}, ["text"], "{0[text]} {1}".format)


@pytest.fixture
def host():
    with ToolHost() as host:
        yield host


def post(server, body=LIST, **headers):
    usual = {"authorization": f"Bearer {server.token}", "accept": "application/json, */*"}
    return httpx.post(server.url, json=body, headers=usual | headers, trust_env=False)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_each_token_reaches_its_own_tools(host, mode):
    async def use(server):
        async with http_client(server.url, server.token, mode=mode) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            result = await client.call_tool("one", {"text": "é"}, meta={"callId": "c1"})
            return client.instructions, names, result.is_error, result.content[0].text

    with host.serving([echo("one")], "First.") as first, host.serving([echo("two")]) as second:
        assert anyio.run(use, first) == ("First.", ["one"], False, "é c1")
        assert anyio.run(use, second) == (None, ["two"], True, "The only tools are two.")


def test_a_token_ends_with_its_run(host):
    with host.serving([echo("one")]) as server:
        assert post(server).status_code == 200
        assert server.token not in repr(server)
    assert post(server).status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"authorization": ""}, 401),
        ({"authorization": "Bearer wrong"}, 401),
        ({"host": "example.com"}, 421),
        ({"origin": "https://example.com"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_strangers_are_refused(host, headers, status):
    with host.serving([echo("one")]) as server:
        assert post(server, **headers).status_code == status


def test_a_reply_does_not_wait_for_an_acknowledgement(host):
    with httpx.Client(trust_env=False) as client:
        client.get(host.url)
        ends = psutil.Process().net_connections()
        [ours] = [end for end in ends if end.raddr and end.laddr.port == httpx.URL(host.url).port]
        with socket.fromfd(ours.fd, ours.family, ours.type) as accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_taken_port_is_named(host):
    with pytest.raises(Invalid, match="cannot be used"):
        ToolHost(httpx.URL(host.url).port)


def test_a_long_workflow_is_answered_in_time_and_waited_for_again(monkeypatch):
    monkeypatch.setattr("hardwon.host.mcp_tools.WAIT_SECONDS", 0.05)
    finish, calls = threading.Event(), []

    def slow(arguments, call_id):
        calls.append(arguments)
        finish.wait()
        return Reply("Over.")

    async def ask(server):
        async with http_client(server.url, server.token) as client:
            again = partial(client.call_tool, "workflow", {"action": "run", "again": True})
            replies = [await again(), await again()]
            finish.set()
            monkeypatch.setattr("hardwon.host.mcp_tools.WAIT_SECONDS", 60)
            return [reply.content[0].text for reply in [*replies, await again()]]

    with (
        ToolHost() as host,
        host.serving([Tool("workflow", "", {"type": "object"}, slow)]) as server,
    ):
        assert anyio.run(ask, server) == [STILL_RUNNING.text, STILL_RUNNING.text, "Over."]
    assert len(calls) == 1
