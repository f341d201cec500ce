// Drives a stdio server with the official client. Each line of the input is a
// call of one of the client's methods, and each line of the output its outcome.
// Usage: node client.mjs ROOT_URI COMMAND [ARG...]
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { CreateMessageRequestSchema, ElicitRequestSchema, ListRootsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const [root, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" }, { capabilities: { roots: { listChanged: true }, sampling: {}, elicitation: {} } });
let heard = [];
client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: root.split(" ").map((uri) => ({ uri })) }));
client.setRequestHandler(CreateMessageRequestSchema, () => ({ role: "assistant", model: "test", content: { type: "text", text: "a sampled reply" } }));
client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
  heard.push(params.message);
  return { action: "accept", content: {} };
});
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

for await (const line of createInterface({ input: process.stdin })) {
  const { method, params } = JSON.parse(line);
  const rest = method === "callTool" ? [undefined, { onprogress: (p) => heard.push(`progress ${p.progress}`) }] : [];
  heard = [];
  try {
    console.log(JSON.stringify({ result: await client[method](params, ...rest), heard }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.message, heard }));
  }
}
await client.close();
