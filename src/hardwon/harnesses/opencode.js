// What every OpenCode plugin of ours does: it sends OpenCode's events as hooks, and adds the tools.
// One process serves many conversations, so all that is kept here is kept by session.

// Where a model's requests go, so that its notes are judged there too.
function endpointOf(config, { providerID, modelID, variant }) {
  const { options = {}, models, api } = config.provider?.[providerID] ?? {};
  const url = options.baseURL || models?.[modelID]?.provider?.api || api || "";
  return [providerID, modelID, url, variant ?? "", typeof options.fetch === "function"];
}

// OpenCode also builds a system prompt to title or summarise, perhaps for another provider.
function isAgents(system) {
  return system.some((text) => text.includes("<env>"));
}

// `host` has `hook(name, session, fields)` and `call(session, call, context)`, and the `tools`,
// whose names get the `prefix`. Those that are `allowed` need no permission of the person's.
function toolHooks({ client }, { prefix, tools, allowed, hook, call }) {
  const sessions = new Map();
  const stopped = new Set();
  const failures = new Map();

  // Resolves to the id of a session's main one, and to its own if it is a subagent's.
  function sessionOf(id) {
    if (!sessions.has(id)) {
      const found = client.session.get({ path: { id } }).then(async ({ data }) => {
        return data?.parentID ? { main: (await sessionOf(data.parentID)).main, agent: id } : {};
      });
      sessions.set(id, found.catch(() => ({})).then((known) => ({ main: id, ...known })));
    }
    return sessions.get(id);
  }

  async function send(name, id, fields) {
    return hook(name, await sessionOf(id), fields);
  }

  function define([name, description, schema]) {
    const execute = async (input, context) => {
      const permission = { permission: prefix + name, patterns: ["*"], always: ["*"], metadata: {} };
      if (!allowed.includes(name)) await context.ask(permission);
      const fields = { tool_name: name, tool_input: input, tool_use_id: context.callID };
      return call(await sessionOf(context.sessionID), fields, context.abort);
    };
    return [prefix + name, { description, args: schema.properties ?? {}, execute }];
  }

  // No hook follows a call that throws. Its reminder is added at the next request instead.
  function failed({ id, sessionID, callID, tool, state }) {
    if (failures.has(id) || stopped.delete(`${sessionID} ${callID}`)) return;
    const fields = { tool_name: tool, tool_input: state.input, tool_use_id: callID };
    failures.set(id, send("PostToolUse", sessionID, { ...fields, error: state.error }));
  }

  const hooks = {
    tool: Object.fromEntries(tools.map(define)),

    // From `args` alone, OpenCode would make every argument a required one.
    "tool.definition": async ({ toolID }, output) => {
      const own = tools.find(([name]) => prefix + name === toolID);
      if (own) output.jsonSchema = own[2];
    },

    config: async (config) => {
      const given = config.permission ?? {};
      const rules = allowed.map((name) => [prefix + name, given[prefix + name] ?? "allow"]);
      config.permission = { ...given, ...Object.fromEntries(rules) };
    },

    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      if (typeof args?.command !== "string" && !tool.startsWith(prefix)) return;
      const fields = { tool_name: tool, tool_input: args, tool_use_id: callID };
      const reason = (await send("PreToolUse", sessionID, fields)).permissionDecisionReason;
      if (!reason) return;
      stopped.add(`${sessionID} ${callID}`);
      throw new Error(reason);
    },

    // An MCP server's result has `content`, and that of any other tool has `output`.
    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      if (!result) return;
      const texts = result.content?.map((each) => each.text ?? each.resource?.text);
      const text = texts?.join("\n") ?? result.output;
      const isError = result.isError || (tool === "bash" && result.metadata?.exit !== 0);
      const fields = { tool_name: tool, tool_input: args, tool_use_id: callID };
      fields[isError ? "error" : "tool_response"] = text;
      const reminder = (await send("PostToolUse", sessionID, fields)).additionalContext;
      if (reminder && texts) result.content.push({ type: "text", text: reminder });
      else if (reminder) result.output += `\n\n${reminder}`;
    },

    "experimental.chat.messages.transform": async (_, { messages }) => {
      for (const part of messages.flatMap((message) => message.parts)) {
        const reminder = failures.has(part.id) && (await failures.get(part.id)).additionalContext;
        if (!reminder || part.state.error.endsWith(reminder)) continue;
        part.state = { ...part.state, error: `${part.state.error}\n\n${reminder}` };
        // Saved, it outlasts a resume. The client that plugins get has no method for this route.
        const url = `/session/${part.sessionID}/message/${part.messageID}/part/${part.id}`;
        const headers = { "Content-Type": "application/json" };
        await client._client?.patch({ url, headers, body: part }).catch(() => {});
      }
    },

    // A subagent's task is its first message.
    "chat.message": async ({ sessionID }, output) => {
      if (!(await sessionOf(sessionID)).agent) return;
      const prompt = promptOf(output);
      const fields = { tool_name: "task", tool_input: { prompt } };
      const { updatedInput } = await send("PreToolUse", sessionID, fields);
      addText(output, updatedInput?.prompt.slice(prompt.length).trim());
    },

    event: async ({ event: { type, properties } }) => {
      if (type === "session.compacted") await send("PostCompact", properties.sessionID);
      else if (properties.part?.state?.status === "error") failed(properties.part);
    },
  };
  return { hooks, sessionOf };
}

// OpenCode marks what it adds to a message, such as the text of a file, as synthetic.
function promptOf({ parts }) {
  const own = parts.filter((part) => part.type === "text" && !part.synthetic);
  return own.map((part) => part.text).join("\n");
}

// Parts are sorted by id. One that is `ignored` is saved, and not sent to the model.
function addText({ message, parts }, text, ignored = false) {
  if (!text || !parts.length) return;
  const id = `${parts.at(-1).id}h`;
  const place = { id, sessionID: message.sessionID, messageID: message.id };
  parts.push({ ...place, type: "text", text, synthetic: true, ignored });
}

// Returns hooks that do what the `first` do, and then what the `second` do.
function both(first, second) {
  const joined = Object.entries(second).map(([name, hook]) => {
    const chained = async (...given) => void (await first[name]?.(...given), await hook(...given));
    return [name, chained];
  });
  return { ...first, ...Object.fromEntries(joined) };
}
