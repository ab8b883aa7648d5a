import json
import os
import sys

import pytest

from hardwon.errors import FormatError, Invalid, Missing
from hardwon.host.agent_tools import make_tool
from hardwon.host.lending import open_tools, resolve_model
from hardwon.host.mcp_server import ToolHost
from hardwon.runs.saved_workflows import watched
from hardwon.workflows.ports import Ports, ToolFailed
from tests.support import needs
from tests.support.flows import call, failure, flow, in_turn, run
from tests.support.stock import PORTS, SOURCE

SERVER = """
import os
from hardwon.host.mcp_stdio import serve_stdio
from hardwon.host.agent_tools import make_tool
serve_stdio([make_tool("stock", "", {}, [], lambda *_: os.environ["LEFT"])])
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "depot.py").write_text(SOURCE + "def _own(): ...\nSOME = {'count': stock}\n")
    yield
    sys.modules.pop("depot", None)


@pytest.mark.parametrize(
    ("spec", "names"),
    [("py:depot", ["stock"]), ("py:depot:stock", ["stock"]), ("py:depot:SOME", ["count"])],
)
def test_python_tools_are_a_module_s_own_public_functions(spec, names):
    with open_tools([spec]) as tools:
        assert list(tools) == names


def test_mcp_servers_are_reached_as_a_config_file_says(tmp_path, monkeypatch):
    tools = [make_tool(name, "", {}, [], lambda *_: "7") for name in ("stock", "price")]
    with ToolHost() as host, host.serving(tools) as web:
        monkeypatch.setenv("TOKEN", web.token)
        servers = {
            "web": {
                "type": "http",
                "url": web.url,
                "headers": {"Authorization": "Bearer ${TOKEN}"},
            },
            "own": {"command": sys.executable, "args": ["-c", SERVER], "env": {"LEFT": "${N:-3}"}},
        }
        text = json.dumps({"mcpServers": servers}, indent=1).replace("\n", "\r\n")
        (tmp_path / "mcp.json").write_text(text, encoding="utf-8-sig")
        with open_tools(["mcp.json"]) as lent:
            doc = flow(call("a", "web.stock"), call("b", "own.stock"), call("c", "price"))
            assert run(doc, tools=lent).state == {"a": 7, "b": 3, "c": 7}


@pytest.mark.parametrize(
    ("spec", "servers", "error"),
    [
        ("depot.py", None, Invalid),
        ("py:no_such_module", None, Missing),
        ("py:depot:nothing", None, Missing),
        ("mcp.json", [], FormatError),
        ("mcp.json", {"a": {}}, FormatError),
        ("mcp.json", {"a": {"command": "${NOT_SET_HERE}"}}, Missing),
        ("mcp.json", {"a": {"command": "./no-such-program"}}, ToolFailed),
    ],
)
def test_tools_that_cannot_be_had(tmp_path, spec, servers, error):
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    with pytest.raises(error), open_tools([spec]):
        pass


def test_a_watched_tool_is_described_as_before_and_its_failures_are_read_too():
    pages = []
    assert watched(PORTS, pages.append).tool("stock").spec("s") == PORTS.tool("stock").spec("s")
    ports = watched(Ports(tools={"t": in_turn({"a": ["b"]}, ToolFailed("No."))}), pages.append)
    failure(flow(call("x", "t"), call("y", "t")), tools=ports.tools)
    assert pages == ["a: b", "No."]


def test_a_model_is_a_harness_or_has_a_provider(monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(needs.program("codex")))
    assert (resolve_model("Codex:small").harness.name, resolve_model("pi:").model) == (
        "codex",
        None,
    )
    with pytest.raises(Invalid):
        resolve_model("haiku")
