// How an installed extension reaches hardwon: through a child that speaks JSON lines.
import { execFile, spawn } from "node:child_process";
import { createInterface } from "node:readline";

const COMMANDS = {};
const PREFIX = "mcp__hardwon__";
const QUICK_TOOLS = ["learn", "recall"];
const HOOK_MILLISECONDS = 10_000;
const CALL_MILLISECONDS = 3_000;
const IS_OFF = process.env.HARDWON_MANAGED === "1" || process.env.HARDWON_JUDGING === "1";

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return {};
  }
}

// Returns the functions that talk to one child in `cwd`, which starts when it is needed.
function connect(cwd) {
  let server;
  let requests = 0;

  function start() {
    const [program, ...args] = COMMANDS.lines;
    const child = spawn(program, args, { cwd, stdio: ["pipe", "pipe", "ignore"] });
    const waiting = new Map();
    const ended = () => {
      if (server?.child === child) server = undefined;
      for (const resolve of waiting.values()) resolve({});
    };
    child.on("error", ended).on("close", ended);
    child.stdin.on("error", () => {});
    createInterface({ input: child.stdout }).on("line", (line) => {
      const { id, reply } = parsed(line);
      waiting.get(id)?.(reply);
    });
    // Only a request's timer keeps the harness alive. The child ends when the harness does.
    for (const each of [child, child.stdin, child.stdout]) each.unref?.();
    return { child, waiting };
  }

  // Resolves to {} on any fault: memory must never stop the agent.
  async function ask(kind, fields, milliseconds = HOOK_MILLISECONDS) {
    const id = ++requests;
    let timer;
    const reply = await new Promise((resolve) => {
      const { child, waiting } = (server ??= start());
      timer = setTimeout(resolve, milliseconds, {});
      waiting.set(id, resolve);
      child.stdin.write(`${JSON.stringify({ id, [kind]: fields })}\n`);
    }).catch(() => ({}));
    clearTimeout(timer);
    server?.waiting.delete(id);
    return reply;
  }

  // For a call that may be long. Ending its process cancels it.
  function askAlone(fields, signal) {
    const [program, ...args] = COMMANDS.call;
    return new Promise((resolve) => {
      const options = { cwd, maxBuffer: 1 << 26, signal };
      const child = execFile(program, args, options, (_, printed) => resolve(parsed(printed)));
      child.stdin.on("error", () => {}).end(JSON.stringify(fields));
    });
  }

  return {
    // `tell` is given any message for the person.
    async hook(event, tell) {
      const isOthers = event.tool_name?.startsWith(PREFIX) === false;
      const output = await ask("event", event, isOthers ? CALL_MILLISECONDS : undefined);
      if (output.systemMessage) tell(output.systemMessage);
      return { additionalContext: "", ...output.hookSpecificOutput };
    },
    // Resolves to each tool's name, description and schema.
    tools: async (place) => (await ask("call", place)).tools ?? [],
    async call(call, signal) {
      const name = call.tool_name;
      const asking = QUICK_TOOLS.includes(name) ? ask("call", call) : askAlone(call, signal);
      const { text, is_error } = await asking;
      if (is_error ?? true) throw new Error(text ?? `${name} is out of order. Go on without it.`);
      return text;
    },
    close() {
      server?.child.stdin.end();
      server = undefined;
    },
  };
}

// Takes a prompt hook's text, which is a new section if the conversation had lost its run.
// Returns what goes with the prompt, and what to put on record if the section has changed:
// a transcript has no system prompt, and `mistakes` reads there which notes were given.
function takePrompt(conversation, text) {
  if (text.startsWith("# Learned")) [conversation.section, text] = [text, ""];
  const links = [...conversation.section.matchAll(/\]\((\S+\.md)\)/g)];
  const names = links.map((link) => link[1]).join(" ");
  const record = names === (conversation.recorded ?? "") ? "" : `<learned>${names}</learned>`;
  conversation.recorded = names;
  return { text, record };
}
