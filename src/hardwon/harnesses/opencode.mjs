// The OpenCode plugin of one run or question. It follows run_client.js and opencode.js in one file.
const { instructions, answer, only, budget, restored } = setup;
// OpenCode would go on asking a provider that is busy, or at its limit, for a long time.
const QUESTION_RETRIES = 2;

// Adds a line to those that `opencode run` prints.
function print(line, then) {
  process.stdout.write(`${JSON.stringify(line)}\n`, then);
}

// Ends OpenCode before it sends another request. The promise never resolves.
function quit(line, status) {
  return new Promise(() => print(line, () => process.exit(status)));
}

function fail(message) {
  return quit({ type: "error", error: { data: { message } } }, 1);
}

function questionHooks() {
  let answered;
  const execute = async (given) => {
    answered = given;
    return "";
  };
  const tool = { description: "Give your answer.", args: answer.parameters.properties, execute };
  return {
    tool: { [answer.name]: tool },
    "tool.definition": async ({ toolID }, output) => {
      if (toolID === answer.name) output.jsonSchema = answer.parameters;
    },
    config: async (config) => void Object.assign(config, { mcp: {}, instructions: [] }),
    "experimental.chat.system.transform": async (_, { system }) => {
      system.splice(0, system.length, instructions);
    },
    "experimental.chat.messages.transform": async () => {
      if (answered) await quit({ type: "hardwon_answer", answer: answered }, 0);
    },
    event: async ({ event: { properties } }) => {
      if (properties.status?.attempt > QUESTION_RETRIES) await fail(properties.status.message);
    },
  };
}

async function turnHooks(input) {
  const tools = await hardwon.tools();
  const { hooks } = toolHooks(input, {
    prefix: setup.prefix,
    tools,
    allowed: tools.map(([name]) => name),
    hook: (name, { agent }, fields) => {
      return hardwon.hook({ hook_event_name: name, cwd: input.directory, agent_id: agent, ...fields });
    },
    call: (_, fields, signal) => hardwon.call(fields, signal),
  });
  return both(hooks, {
    "experimental.chat.system.transform": async (_, { system }) => {
      if (instructions && isAgents(system)) system.push(instructions);
    },
    // An OpenCode that the agent starts is no part of this run.
    "shell.env": async (_, { env }) => void Object.assign(env, restored),
  });
}

export default async (input) => {
  const costs = new Map();
  const printed = new Set();
  let config = {};
  let main;
  const watching = {
    config: async (loaded) => void (config = loaded),
    "chat.message": async ({ sessionID }, { message }) => {
      if (main) return;
      main = sessionID;
      const endpoint = endpointOf(config, message.model);
      const [provider, , url, , added] = endpoint;
      if (only && `${[provider, url, added]}` !== `${only.slice(0, 3)}`) await fail(only[3]);
      print({ type: "hardwon_endpoint", sessionID, endpoint });
    },
    "tool.execute.before": async ({ tool }) => {
      if (isSwitchedOff(tool)) throw new Error(SWITCHED_OFF);
    },
    "experimental.chat.messages.transform": async () => {
      const spent = [...costs.values()].reduce((sum, cost) => sum + cost, 0);
      if (budget != null && spent >= budget) await fail("the spending cap was reached.");
    },
    // `opencode run` leaves out a call until it has ended, and all that subagents do and spend.
    event: async ({ event: { properties } }) => {
      const { part } = properties;
      if (part?.type === "step-finish") costs.set(part.id, part.cost);
      else if (part?.type !== "tool" || part.state.status === "pending") return;
      // A running command's part comes again with each piece of its output.
      const step = `${part.id} ${part.state?.status}`;
      if (!printed.has(step)) print({ type: "hardwon_part", part });
      printed.add(step);
    },
  };
  return both(answer ? questionHooks() : await turnHooks(input), watching);
};
