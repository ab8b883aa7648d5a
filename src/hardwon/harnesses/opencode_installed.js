// The OpenCode plugin of `hardwon install`. It follows hook_client.js and opencode.js in one file.
import { homedir } from "node:os";
import { resolve } from "node:path";

const DATA = process.env.XDG_DATA_HOME || resolve(homedir(), ".local/share");
const DATABASE = resolve(DATA, "opencode", process.env.OPENCODE_DB || "opencode.db");

export default async (input) => {
  if (IS_OFF) return {};
  const { client, directory: cwd } = input;
  const hardwon = connect(cwd);
  // By main session: its section and endpoint, the last reply, and whether the prompt was typed.
  const conversations = new Map();
  const commanded = new Set();
  let config = {};

  function place({ main, agent }) {
    const { endpoint, typed } = conversations.get(main) ?? {};
    const transcript_path = `${DATABASE}/${main}`;
    return { session_id: main, agent_id: agent, transcript_path, cwd, endpoint, typed };
  }

  function hook(name, session, fields) {
    const tell = (message) => {
      client.tui.showToast({ body: { message, variant: "info", duration: 15_000 } }).catch(() => {});
    };
    return hardwon.hook({ hook_event_name: name, ...place(session), ...fields }, tell);
  }

  // A start that was answered too late leaves no section. The guard must hear all the same.
  function isOn(main) {
    return tools.length > 0 || Boolean(conversations.get(main)?.section);
  }

  async function end(main) {
    if (isOn(main)) await hook("SessionEnd", { main });
    conversations.delete(main);
  }

  const tools = await hardwon.tools({ session_id: "", cwd });
  const { hooks, sessionOf } = toolHooks(input, {
    prefix: PREFIX,
    tools,
    allowed: tools.length ? QUICK_TOOLS : [],
    hook: (name, session, fields) => (isOn(session.main) ? hook(name, session, fields) : {}),
    call: (session, fields, signal) => hardwon.call({ ...place(session), ...fields }, signal),
  });

  return both(hooks, {
    config: async (loaded) => void (config = loaded),

    // A command's message is its template, which the person did not type.
    "command.execute.before": async ({ sessionID }) => void commanded.add(sessionID),

    "chat.message": async ({ sessionID }, output) => {
      const session = await sessionOf(sessionID);
      if (session.agent) return;
      const prompt = promptOf(output);
      if (!conversations.has(sessionID)) conversations.set(sessionID, { section: "" });
      const own = conversations.get(sessionID);
      own.endpoint = endpointOf(config, output.message.model);
      own.typed = !commanded.delete(sessionID) && prompt !== "";
      own.started ??= hook("SessionStart", session, { source: "startup" }).then((output) => {
        own.section = output.additionalContext;
      });
      await own.started;
      const { additionalContext } = await hook("UserPromptSubmit", session, { prompt });
      const { text, record } = takePrompt(own, additionalContext);
      addText(output, text);
      addText(output, record, true);
    },

    // The system prompt is built anew for each request, so the section outlasts compaction.
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      if (!sessionID || !isAgents(system)) return;
      const section = conversations.get((await sessionOf(sessionID)).main)?.section;
      if (section) system.push(section);
    },

    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) env.OPENCODE_SESSION_ID = (await sessionOf(sessionID)).main;
    },

    event: async ({ event: { type, properties } }) => {
      const { part, sessionID: main } = properties;
      const own = conversations.get(main);
      if (!own || !isOn(main)) return;
      if (part?.type === "text" && part.time?.end) own.reply = part.text;
      if (type === "session.deleted") await end(main);
      if (type !== "session.idle") return;
      await hook("Stop", { main }, { last_assistant_message: own.reply });
    },

    dispose: async () => {
      await Promise.all([...conversations.keys()].map(end));
      hardwon.close();
    },
  });
};
