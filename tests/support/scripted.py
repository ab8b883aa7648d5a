"""A scripted model on loopback. It speaks Anthropic Messages, OpenAI Responses and Gemini's API.

    with ScriptedModel(steps(Call("learn", {"type": "fact", "text": "..."}), "Done.")) as model:
        ...  # point a client at model.url (Anthropic) or model.url + "/v1" (OpenAI)
    assert "..." in model.requests[0].text

A script is a function from `Asked` to a reply: a string, `Call`, `Shell`, `Answer` or `Fail`, or a
list of them. Assign `model.script` to change it. A call to a tool that the request did not declare
is refused, and so is every request after it: a client that retries in another way must not pass.
Leaving the block then fails the test, as it does when the script raised.
"""

import json
import re
import threading
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10  # what every reply costs


class Call(NamedTuple):
    """Call a tool, by its whole name or the part after an MCP prefix."""

    name: str
    arguments: dict | str


class Shell(NamedTuple):
    """Run a command with whichever shell tool the harness has."""

    command: str


class Answer(NamedTuple):
    """Give a structured answer, in whichever way the request asked for one."""

    value: dict


class Fail(NamedTuple):
    status: int = 400
    message: str = "scripted failure"
    kind: str = "invalid_request_error"
    headers: tuple = ()


@dataclass
class Asked:
    """One request, whatever its wire format."""

    body: dict
    headers: dict
    messages: list = field(default_factory=list)  # (role, text); system, user or assistant
    tools: dict = field(default_factory=dict)  # name: JSON schema
    results: list = field(default_factory=list)  # what each tool call so far returned, as text
    format: dict | None = None  # the schema that the reply's text must fit

    def said(self, role):
        return "\n".join(text for each, text in self.messages if each == role)

    @property
    def system(self):
        return self.said("system")

    @property
    def prompt(self):
        return self.said("user")

    @property
    def text(self):
        """All that the model was given to read, tool descriptions aside."""
        return "\n".join([text for _, text in self.messages] + self.results)

    @property
    def schema(self):
        """The schema of the structured answer that is wanted; None in an agent's turn."""
        return self.format or self.tools.get(
            self.tool("StructuredOutput", "answer", "final_result")
        )

    def tool(self, *names):
        """The declared name of the first of these tools that there is."""
        prefixed = r"(.*__|mcp_hardwon_|hardwon-)?"
        found = (t for n in names for t in self.tools if re.fullmatch(prefixed + re.escape(n), t))
        return next(found, None)


def steps(*replies):
    """A script that moves one reply on with each tool result, and then stays on the last."""
    return lambda asked: replies[min(len(asked.results), len(replies) - 1)]


class Undeclared(AssertionError):
    pass


def resolve(part, asked):
    """Turn one part of a reply into text, or a call to a declared tool."""
    if isinstance(part, Answer):
        if asked.format:
            return json.dumps(part.value)
        part = Call(asked.tool("StructuredOutput", "answer") or "final_result", part.value)
    elif isinstance(part, Shell):
        if asked.tool("exec"):
            script = f"text(await tools.exec_command({json.dumps({'cmd': part.command})}))"
            part = Call("exec", script)
        else:
            name = asked.tool("Bash", "run_shell_command") or "bash"
            described = "description" in asked.tools.get(name, {}).get("required", ())
            more = {"description": "Run it"} if described else {}
            part = Call(name, {"command": part.command, **more})
    if isinstance(part, str):
        return part
    if not asked.tool(part.name):
        raise Undeclared(f"The request did not declare {part.name}; it has {sorted(asked.tools)}.")
    return Call(asked.tool(part.name), part.arguments)


def flat(content):
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content or () if "text" in block)


def fresh(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


class Anthropic:
    def read(self, asked):
        body, loaded = asked.body, set()
        asked.messages.append(("system", flat(body.get("system"))))
        for message in body["messages"]:
            asked.messages.append((message["role"], flat(message["content"])))
            for block in message["content"] if isinstance(message["content"], list) else ():
                if block["type"] == "tool_result":
                    content = block.get("content", "")
                    asked.results.append(flat(content))
                    loaded |= {b.get("tool_name") for b in content if isinstance(b, dict)}
        for tool in body.get("tools", ()):
            if not tool.get("defer_loading") or tool["name"] in loaded:
                asked.tools[tool["name"]] = tool.get("input_schema", {})
        asked.format = (body.get("output_config", {}).get("format") or {}).get("schema")

    def whole(self, parts, asked):
        return {
            "id": fresh("msg"),
            "type": "message",
            "role": "assistant",
            "model": asked.body["model"],
            "content": [
                {"type": "text", "text": p}
                if isinstance(p, str)
                else {"type": "tool_use", "id": fresh("toolu"), "name": p[0], "input": p[1]}
                for p in parts
            ],
            "stop_reason": "tool_use" if any(isinstance(p, Call) for p in parts) else "end_turn",
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }

    def stream(self, message):
        yield "message_start", {"message": {**message, "content": [], "stop_reason": None}}
        for index, block in enumerate(message["content"]):
            if block["type"] == "text":
                empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
            else:
                empty = {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            yield "content_block_start", {"index": index, "content_block": block | empty}
            yield "content_block_delta", {"index": index, "delta": delta}
            yield "content_block_stop", {"index": index}
        delta = {"stop_reason": message["stop_reason"]}
        yield "message_delta", {"delta": delta, "usage": message["usage"]}
        yield "message_stop", {}


class Responses:
    def read(self, asked):
        body = asked.body
        self.spelling = {}  # our name for a tool: the fields that name it in a call
        asked.messages.append(("system", body.get("instructions") or ""))
        self.declare(asked, body.get("tools") or ())
        items = body["input"]
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            if item.get("type") == "additional_tools":
                self.declare(asked, item["tools"])
            elif item.get("type", "").endswith("call_output"):
                asked.results.append(flat(item["output"]))
            elif "role" in item:
                role = "system" if item["role"] == "developer" else item["role"]
                asked.messages.append((role, flat(item["content"])))
        asked.format = ((body.get("text") or {}).get("format") or {}).get("schema")

    def declare(self, asked, tools, namespace=""):
        for tool in tools:
            name = tool.get("name", tool["type"])
            if tool["type"] == "namespace":
                self.declare(asked, tool["tools"], name)
            elif not tool.get("defer_loading"):
                whole = f"{namespace}__{name}" if namespace.startswith("mcp__") else name
                asked.tools[whole] = tool.get("parameters", {})
                self.spelling[whole] = {"name": name} | (
                    {"namespace": namespace} if namespace else {}
                )

    def item(self, part):
        if isinstance(part, str):
            content = [{"type": "output_text", "text": part, "annotations": []}]
            return {"type": "message", "id": fresh("msg"), "role": "assistant", "content": content}
        call = {"call_id": fresh("call"), **self.spelling[part.name]}
        if isinstance(part.arguments, str):
            return {"type": "custom_tool_call", "id": fresh("ctc"), "input": part.arguments, **call}
        arguments = json.dumps(part.arguments)
        return {"type": "function_call", "id": fresh("fc"), "arguments": arguments, **call}

    def whole(self, parts, asked):
        return {
            "id": fresh("resp"),
            "object": "response",
            "created_at": 1,
            "model": asked.body["model"],
            "status": "completed",
            "output": [self.item(part) | {"status": "completed"} for part in parts],
            "usage": {
                "input_tokens": INPUT_TOKENS,
                "output_tokens": OUTPUT_TOKENS,
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }

    def stream(self, response):
        yield "response.created", {"response": {**response, "status": "in_progress", "output": []}}
        for index, item in enumerate(response["output"]):
            yield "response.output_item.added", {"output_index": index, "item": item}
            yield "response.output_item.done", {"output_index": index, "item": item}
        yield "response.completed", {"response": response}


class Gemini:
    def read(self, asked):
        body = asked.body
        asked.messages.append(("system", flat(body.get("systemInstruction", {}).get("parts"))))
        for content in body["contents"]:
            role = "assistant" if content["role"] == "model" else "user"
            asked.messages.append((role, flat(content["parts"])))
            for part in content["parts"]:
                if result := part.get("functionResponse"):
                    asked.results.append("\n".join(map(str, result["response"].values())))
        for group in body.get("tools", ()):
            for tool in group.get("functionDeclarations", ()):
                asked.tools[tool["name"]] = tool.get("parametersJsonSchema", {})
        asked.format = body.get("generationConfig", {}).get("responseJsonSchema")

    def whole(self, parts, asked):
        said = [
            {"text": p} if isinstance(p, str) else {"functionCall": {"name": p[0], "args": p[1]}}
            for p in parts
        ]
        return {
            "candidates": [{"content": {"role": "model", "parts": said}, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": INPUT_TOKENS,
                "candidatesTokenCount": OUTPUT_TOKENS,
                "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }


WIRES = {
    "messages": Anthropic,
    "responses": Responses,
    "generateContent": Gemini,
    "streamGenerateContent": Gemini,
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        # Gemini's API has the model's name in the path, before a colon.
        model, _, method = self.path.partition("?")[0].rpartition("/")[2].rpartition(":")
        wire = WIRES.get(method)
        if wire is None:
            return self.fail(Fail(404, "not scripted"))
        wire = wire()
        body = ({"model": model} if model else {}) | json.loads(data)
        asked = Asked(body, {k.lower(): v for k, v in self.headers.items()})
        wire.read(asked)
        if in_words := re.search(r"Its JSON Schema: (.*)", asked.system):
            asked.format = json.loads(in_words[1])
        reply = self.server.reply(asked)
        if isinstance(reply, Fail):
            return self.fail(reply)
        whole = wire.whole(reply, asked)
        if method == "streamGenerateContent":
            return self.send(200, "text/event-stream", f"data: {json.dumps(whole)}\n\n")
        if not asked.body.get("stream"):
            return self.send(200, "application/json", json.dumps(whole))
        events = (
            f"event: {kind}\ndata: {json.dumps({'type': kind, **event})}\n\n"
            for kind, event in wire.stream(whole)
        )
        return self.send(200, "text/event-stream", "".join(events))

    def do_GET(self):
        self.fail(Fail(404, "not scripted"))

    def fail(self, failure):
        error = {"type": failure.kind, "message": failure.message}
        body = json.dumps({"type": "error", "error": error})
        self.send(failure.status, "application/json", body, failure.headers)

    def send(self, status, kind, text, headers=()):
        with suppress(ConnectionError):  # a cancelled client has gone
            self.send_response(status)
            for header in (("Content-Type", kind), *headers):
                self.send_header(*header)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, script=lambda asked: "Done."):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script = script
        self.requests = []
        self.fault = None
        self.closing = threading.Event()  # a script can wait on this to stall a client

    def reply(self, asked):
        self.requests.append(asked)
        if self.fault is None:
            try:
                reply = self.script(asked)
                if isinstance(reply, Fail):
                    return reply
                return [resolve(p, asked) for p in (reply if isinstance(reply, list) else [reply])]
            except Exception as error:
                self.fault = error
        return Fail(400, str(self.fault))

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
        if self.fault:
            raise self.fault
