// Written by `umwelt hook install opencode`, which also replaces any change to it.
// @ts-check
import { execFile } from "node:child_process";

/** @type {{command: string[], timeoutSec: number, prompts: boolean, ifMissing: string}} */
const hook = "SETTINGS";

/** @typedef {Record<string, unknown>} Members */
/** @typedef {{decision?: string, reason?: string, hookSpecificOutput?: {tool_input: Members}}} Answer */

/**
 * Puts an event to umwelt. Any failure is thrown, which refuses the call.
 * @param {Members} event
 * @param {string} directory
 * @param {string[]} flags
 * @returns {Promise<Answer>}
 */
function ask(event, directory, flags = []) {
  const [program, ...args] = hook.command;
  const options = { cwd: directory, env: { ...process.env, OPENCODE_PROJECT_DIR: directory }, timeout: hook.timeoutSec * 1000, maxBuffer: Infinity };
  return new Promise((resolve, reject) => {
    const child = execFile(program, [...args, ...flags], options, (error, stdout, stderr) => {
      if (error?.code === "ENOENT" && args.includes("--observe")) resolve("{}");
      else if (error) reject(new Error(error.code === "ENOENT" ? hook.ifMissing : stderr.trim() || `umwelt failed, so the call is denied: ${error.message}`));
      else resolve(stdout);
    });
    child.stdin?.on("error", () => {}); // an early exit is reported above
    child.stdin?.end(JSON.stringify(event));
  }).then(JSON.parse);
}

/** @type {import("@opencode-ai/plugin").Plugin} */
export const Umwelt = async ({ client, directory, worktree }) => {
  /** @type {Map<string, string>} The conversation that each session belongs to. */
  const conversations = new Map();
  /** @type {Map<string, string | undefined>} The type of each sub-agent's session. */
  const agents = new Map();
  /** @type {string[]} */
  let servers = [];

  /**
   * A sub-agent shares the taints and counters of the session that a person started.
   * @param {string} id
   * @returns {Promise<string>}
   */
  async function conversationOf(id) {
    let conversation = conversations.get(id);
    if (!conversation) {
      const { data } = await client.session.get({ path: { id }, throwOnError: true });
      conversation = data.parentID ? await conversationOf(data.parentID) : id;
      conversations.set(id, conversation);
    }
    return conversation;
  }

  /**
   * Throws if a prompt may not go to the model.
   * @param {string} id
   * @param {string} prompt
   * @param {boolean} isRequest
   */
  async function send(id, prompt, isRequest) {
    const event = { hook_event_name: "chat.message", session_id: await conversationOf(id), cwd: directory, prompt };
    await ask(event, directory, isRequest ? [] : ["--imports-only"]).catch((error) => {
      console.error(error.message); // what is thrown here reaches only its log
      throw error;
    });
  }

  // tools/umwelt.js looks for this.
  Reflect.set(globalThis, Symbol.for("umwelt"), true);
  return {
    async config(config) {
      servers = Object.keys(config.mcp ?? {});
    },
    async "chat.message"({ sessionID, agent }, { parts }) {
      if ((await conversationOf(sessionID)) !== sessionID) {
        // This prompt was written by the model, and is no person's request.
        agents.set(sessionID, agent);
      } else {
        const prompt = parts.map((part) => (part.type === "text" && !part.synthetic ? part.text : "")).join("\n");
        await send(sessionID, prompt, hook.prompts);
      }
    },
    // It reads its instructions anew for each turn, and a command may have made one a link since.
    async "chat.params"({ sessionID }) {
      await send(sessionID, "", false);
    },
    async "tool.execute.before"({ tool, sessionID }, { args }) {
      const event = {
        hook_event_name: "tool.execute.before",
        session_id: await conversationOf(sessionID),
        agent_type: agents.get(sessionID),
        cwd: directory,
        worktree,
        mcp_servers: servers,
        tool_name: tool,
        tool_input: args,
      };
      const answer = await ask(event, directory);
      if (answer.decision && answer.decision !== "allow") throw new Error(answer.reason);
      // The tool runs with this very object, so it is changed in place.
      Object.assign(args, answer.hookSpecificOutput?.tool_input);
    },
  };
};
