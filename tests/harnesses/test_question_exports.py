"""A question goes to the model alone, whatever the user exports of their own conversations."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from hardwon.harnesses.base import Request
from hardwon.harnesses.registry import get_harness, get_profile
from hardwon.harnesses.route import Route
from tests.harnesses.test_harnesses import SCHEMA
from tests.support.harness import harness_env
from tests.support.scripted import Answer, ScriptedModel


@pytest.fixture
def collector():
    """The address of an OpenTelemetry collector, and the bodies that it has been sent."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            while self.headers["Transfer-Encoding"] and (size := int(self.rfile.readline(), 16)):
                body += self.rfile.read(size + 2)[:size]
            bodies.append(gzip.decompress(body) if self.headers["Content-Encoding"] else body)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "copilot"])
def test_a_question_is_in_no_telemetry(name, home, collector):
    url, bodies = collector
    with ScriptedModel() as model:
        model.script = lambda asked: Answer({"yes": True})
        env = harness_env(home, model) | {
            "TMPDIR": str(home),
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json",
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
            "OTEL_LOGS_EXPORTER": "otlp",
            "OTEL_LOG_RAW_API_BODIES": "1",
            "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
            "GEMINI_TELEMETRY_ENABLED": "true",
            "GEMINI_TELEMETRY_LOG_PROMPTS": "true",
            "GEMINI_TELEMETRY_OTLP_PROTOCOL": "http",
        }
        (home / ".claude/settings.json").write_text('{"env": {"OTEL_LOG_USER_PROMPTS": "1"}}')
        with (home / ".codex/config.toml").open("a") as config:
            config.write("[otel]\nlog_user_prompt = true\n")
            config.write(f'exporter.otlp-http = {{endpoint = "{url}", protocol = "json"}}\n')
        given = [("--settings", '{"env": {"OTEL_LOG_USER_PROMPTS": "1"}}')]
        harness = get_harness(name, Route(name, home, given) if name == "claude" else None)
        answer, _ = harness.ask("Judge the zebra.", "Is it a zebra?", SCHEMA, env=env)
    assert answer == {"yes": True}
    assert not any(b"zebra" in body for body in bodies)


def test_opencode_neither_shares_nor_traces_a_question(home, tmp_path):
    request = Request("Is it?", tmp_path, env={"HOME": str(home), "OPENCODE_AUTO_SHARE": "1"})
    binary = SimpleNamespace(route=None)
    env = get_profile("opencode").launch_question(request, SCHEMA, tmp_path, binary).env
    config = json.loads(env["OPENCODE_CONFIG_CONTENT"])
    assert (config["share"], config["experimental"]) == ("disabled", {"openTelemetry": False})
    assert (env["OPENCODE_AUTO_SHARE"], env["OTEL_EXPORTER_OTLP_ENDPOINT"]) == ("0", "")
