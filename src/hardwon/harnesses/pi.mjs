// The pi extension of one run. It follows run_client.js in one file.
import { writeSync } from "node:fs";

const { instructions, server, hookTool, answer, tellEndpoint, only } = setup;

function hook(name, { cwd }, fields) {
  return hardwon.hook({ hook_event_name: name, cwd, ...fields });
}

function remind(pi) {
  pi.on("tool_call", async ({ toolName, input }, ctx) => {
    if (typeof input.command !== "string") return undefined;
    const output = await hook("PreToolUse", ctx, { tool_name: toolName, tool_input: input });
    const reason = output.permissionDecisionReason;
    return reason ? { block: true, reason } : undefined;
  });
  pi.on("tool_result", async ({ toolName, input, content, isError }, ctx) => {
    const error = isError ? content.map((block) => block.text).join("\n") : undefined;
    const output = await hook("PostToolUse", ctx, { tool_name: toolName, tool_input: input, error });
    const text = output.additionalContext;
    return text ? { content: [...content, { type: "text", text }] } : undefined;
  });
  pi.on("session_compact", async (_, ctx) => void (await hook("PostCompact", ctx)));
}

export default async (pi) => {
  if (instructions) {
    pi.on("before_agent_start", ({ systemPrompt }) => ({
      systemPrompt: `${systemPrompt}\n\n${instructions}`,
    }));
  }
  if (tellEndpoint) {
    pi.on("before_agent_start", (_, { model, modelRegistry }) => {
      if (!model) return;
      const added = modelRegistry.getRegisteredProviderIds().includes(model.provider);
      const endpoint = [model.provider, model.id, model.baseUrl, pi.getThinkingLevel(), added];
      writeSync(1, `\n${JSON.stringify({ type: "hardwon_endpoint", endpoint })}\n`);
    });
  }
  if (only) {
    const [provider, url, complaint] = only;
    // pi would only log an error thrown here, and send the question all the same.
    pi.on("agent_start", (_, { model }) => {
      if (model?.provider === provider && model.baseUrl === url) return;
      writeSync(2, `${complaint}\n`);
      process.exit(1);
    });
  }
  pi.on("tool_call", ({ toolName }) => {
    if (isSwitchedOff(toolName)) return { block: true, reason: SWITCHED_OFF };
  });
  if (answer) {
    // The folder is new each time, and would keep a provider from finding the prompt in its cache.
    pi.on("before_agent_start", ({ systemPrompt }) => ({
      systemPrompt: systemPrompt.replace(/\n<cwd>\n.*\n<\/cwd>/, ""),
    }));
    pi.registerTool({
      ...answer,
      label: answer.name,
      description: "Give your answer.",
      execute: async (_, details) => ({ content: [], details, terminate: true }),
    });
  }
  if (hookTool) remind(pi);
  for (const [name, description, parameters] of await hardwon.tools()) {
    const execute = async (id, input, signal) => {
      const call = { tool_name: name, tool_input: input, tool_use_id: id };
      return { content: [{ type: "text", text: await hardwon.call(call, signal) }], details: {} };
    };
    pi.registerTool({ name: server.prefix + name, label: name, description, parameters, execute });
  }
};
