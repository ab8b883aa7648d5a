// How the extension of one run reaches that run's tool server. setup.json says what to add.
import { readFileSync } from "node:fs";

const setup = JSON.parse(readFileSync(new URL("setup.json", import.meta.url), "utf8"));
const SWITCHED_OFF = "That tool is switched off for this turn.";

// A harness's own MCP client may be switched off or replaced, and does not pass on call ids.
async function request(method, params, signal) {
  const response = await fetch(setup.server.url, {
    method: "POST",
    headers: {
      authorization: `Bearer ${setup.server.token}`,
      accept: "application/json, text/event-stream",
      "content-type": "application/json",
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params }),
    signal,
  });
  const { result, error } = await response.json();
  if (!result) throw new Error(error?.message ?? `The tool server answered ${response.status}.`);
  return result;
}

const hardwon = {
  // Resolves to {} on any fault: memory must never stop the agent.
  async hook(event) {
    if (!setup.hookTool) return {};
    const params = { name: setup.hookTool, arguments: event };
    try {
      const { content } = await request("tools/call", params, AbortSignal.timeout(3_000));
      return JSON.parse(content[0].text).hookSpecificOutput ?? {};
    } catch {
      return {};
    }
  },
  // Resolves to each tool's name, description and schema. A dead server costs the run no more.
  async tools() {
    if (!setup.server) return [];
    const listed = await request("tools/list", {}, AbortSignal.timeout(10_000)).catch(() => {});
    return (listed?.tools ?? []).map((each) => [each.name, each.description, each.inputSchema]);
  },
  async call({ tool_name, tool_input, tool_use_id }, signal) {
    const params = { name: tool_name, arguments: tool_input, _meta: { callId: tool_use_id } };
    const { content, isError } = await request("tools/call", params, signal);
    const text = content.map((block) => block.text).join("\n");
    if (isError) throw new Error(text);
    return text;
  },
};

function isSwitchedOff(tool) {
  return setup.handsOff && !(setup.server && tool.startsWith(setup.server.prefix));
}
