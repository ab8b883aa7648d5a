import httpx
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.server import until


def test_a_runs_spans_join_the_trace_of_the_request_that_started_it(api):
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    body, id = {"input": {"content": "learn Tags are lower case."}}, 0xABC
    headers = {"traceparent": f"00-{id:032x}-{1:016x}-01"}
    agent = api.agent(learning=True)
    api.settled(api.ok("POST", f"/agents/{agent}/runs", body, headers=headers)["run_id"])

    def names():
        return {s.name for s in exporter.get_finished_spans() if s.context.trace_id == id}

    [note] = api.notes(agent)
    api.read(f"/agents/{agent}/learning/notes/{note['slug']}")
    api.read(f"/agents/{agent}/learning/search", q="tags")
    with httpx.Client(base_url=api.url, trust_env=False) as browser:
        reply = browser.get("/", params={"token": api.token}, headers={"Accept": "text/html"})
        key = browser.get(reply.headers["location"]).url.params["key"]
    until(lambda: "hardwon.run" in names())
    exporter.shutdown()
    steps = {f"hardwon.{step}" for step in ("run", "seed", "agent", "propose", "curate")}
    assert names() == {"POST /v2/agents/{agent_id}/runs", *steps}
    exported = "".join(span.to_json() for span in exporter.get_finished_spans())
    assert "learning/search" in exported
    private = ("lower case", note["slug"], "q=tags", api.token, key)
    assert [text for text in private if text in exported] == []
