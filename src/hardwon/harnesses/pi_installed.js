// The pi extension of `hardwon install`. It follows hook_client.js in one file.
const hardwon = connect();

function place({ sessionManager, cwd }) {
  const transcript_path = sessionManager.getSessionFile();
  return { session_id: sessionManager.getSessionId(), transcript_path, cwd };
}

// Where the conversation goes, so that its notes are judged there too.
function route({ model, modelRegistry, thinkingLevel, mode }) {
  const added = modelRegistry.getRegisteredProviderIds().includes(model?.provider);
  const endpoint = model && [model.provider, model.id, model.baseUrl, thinkingLevel ?? "", added];
  return { argv: process.argv.slice(2), endpoint, mode };
}

function hook(name, ctx, fields = {}) {
  const event = { hook_event_name: name, ...place(ctx), ...route(ctx), ...fields };
  return hardwon.hook(event, (message) => ctx.hasUI && ctx.ui.notify(message, "info"));
}

// What the person typed last, and whether that is this turn's whole prompt.
let entered;
let typed = false;

function tool([name, description, parameters]) {
  const execute = async (id, input, signal, _, ctx) => {
    const call = { ...place(ctx), tool_name: name, tool_input: input, tool_use_id: id, typed };
    return { content: [{ type: "text", text: await hardwon.call(call, signal) }], details: {} };
  };
  return { name: PREFIX + name, label: name, description, parameters, execute };
}

export default (pi) => {
  if (IS_OFF) return;
  const own = { section: "" };
  // A start that was answered too late leaves no section. The guard must hear all the same.
  const isOn = () => own.hasTools || own.section;
  let listed;
  let reply = "";

  pi.on("session_start", async (event, ctx) => {
    own.section = (await hook("SessionStart", ctx, { source: event.reason })).additionalContext;
    listed = hardwon.tools(place(ctx));
  });

  pi.on("input", ({ text, source }) => void (entered = source === "interactive" && text));

  // The system prompt is built anew for each prompt, so the section outlasts compaction.
  pi.on("before_agent_start", async ({ prompt, systemPrompt }, ctx) => {
    for (const each of (await listed) ?? []) {
      pi.registerTool(tool(each));
      own.hasTools = true;
    }
    listed = undefined;
    [typed, entered] = [entered === prompt, undefined];
    const output = await hook("UserPromptSubmit", ctx, { prompt });
    const { text: content, record } = takePrompt(own, output.additionalContext);
    if (record) pi.appendEntry("hardwon", record);
    return {
      ...(own.section && { systemPrompt: `${systemPrompt}\n\n${own.section}` }),
      ...(content && { message: { customType: "hardwon", content, display: false } }),
    };
  });

  pi.on("tool_call", async ({ toolName, toolCallId, input }, ctx) => {
    if (!isOn() || !(typeof input.command === "string" || toolName.startsWith(PREFIX))) return;
    const call = { tool_name: toolName, tool_input: input, tool_use_id: toolCallId, typed };
    const reason = (await hook("PreToolUse", ctx, call)).permissionDecisionReason;
    if (reason) return { block: true, reason };
  });

  pi.on("tool_result", async ({ toolName, toolCallId, input, content, isError }, ctx) => {
    if (!isOn()) return;
    const texts = content.map((block) => block.text);
    const result = isError ? { error: texts.join("\n") } : { tool_response: texts };
    const call = { tool_name: toolName, tool_input: input, tool_use_id: toolCallId, ...result };
    const text = (await hook("PostToolUse", ctx, call)).additionalContext;
    if (text) return { content: [...content, { type: "text", text }] };
  });

  pi.on("session_compact", async (_, ctx) => {
    if (isOn()) await hook("PostCompact", ctx);
  });
  pi.on("message_end", ({ message: { role, content } }) => {
    if (role === "assistant") reply = content.map((block) => block.text ?? "").join("\n");
  });
  pi.on("agent_settled", async (_, ctx) => {
    if (isOn()) await hook("Stop", ctx, { last_assistant_message: reply });
  });
  pi.on("session_shutdown", async (_, ctx) => {
    if (isOn()) await hook("SessionEnd", ctx);
    hardwon.close();
  });
};
