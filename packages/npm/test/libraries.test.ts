import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { InMemoryTransport } from "@modelcontextprotocol/sdk/inMemory.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { generateText, stepCountIs, tool, type ToolSet } from "ai";
import { MockLanguageModelV4 } from "ai/test";
import { runOf } from "umwelt";
import { guardTools } from "umwelt/ai";
import { guardHandler } from "umwelt/mcp";
import { z } from "zod";

import { never, refusal, secret, service, stars } from "./kit.ts";

const { broker, approver, proxy } = await service();
const task = await broker.openTask();
const onWait = (id: string) => approver.approve(id);

/** Has a scripted model make some calls, and returns what it is then told of each. */
async function told(tools: ToolSet, calls: [string, object][], abortSignal?: AbortSignal) {
  const usage = { inputTokens: { total: 1, noCache: 1, cacheRead: 0, cacheWrite: 0 }, outputTokens: { total: 1, text: 1, reasoning: 0 } };
  const content = calls.map(([toolName, input], i) => ({ type: "tool-call" as const, toolCallId: `call${i}`, toolName, input: JSON.stringify(input) }));
  const model = new MockLanguageModelV4({
    doGenerate: [
      { content, finishReason: { unified: "tool-calls", raw: undefined }, usage, warnings: [] },
      { content: [{ type: "text", text: "done" }], finishReason: { unified: "stop", raw: undefined }, usage, warnings: [] },
    ],
  });
  await generateText({ model, prompt: "go", tools, stopWhen: stepCountIs(2), abortSignal });
  const last = model.doGenerateCalls[1]?.prompt.at(-1);
  assert.equal(last?.role, "tool");
  return last.content.map((part) => (part.type === "tool-result" ? JSON.stringify(part.output) : ""));
}

test("the AI SDK's tools are guarded, with their schemas' defaults", async () => {
  const approved: string[] = [];
  const tools = {
    pay: tool({ inputSchema: z.object({ amount: z.number().default(500) }), execute: ({ amount }) => `paid ${amount} with ${secret}` }),
    forbidden: tool({ inputSchema: z.object({}), execute: (): string => never() }),
    send: tool({ inputSchema: z.object({}), execute: (_, options) => runOf(options).signal === options.abortSignal }),
  };
  const guarded: typeof tools = guardTools(task, tools, { onWait: (id) => onWait(id).then(() => void approved.push(id)) });
  const [small, large, forbidden, send] = await told(guarded, [["pay", { amount: 5 }], ["pay", {}], ["forbidden", {}], ["send", {}]]);
  assert.equal(small, `{"type":"text","value":"paid 5 with ${stars}"}`);
  assert.equal(large, `{"type":"text","value":"paid 500 with ${stars}"}`);
  assert.equal(approved.length, 1);
  assert.match(forbidden ?? "", /error-text.*denied \[least_privilege\]/);
  assert.equal(send, `{"type":"json","value":true}`);
  assert.throws(() => guardTools(task, { remote: tool({ inputSchema: z.object({}) }) }), refusal("malformed"));
});

test("each result of a streaming tool is scrubbed, and its run is ended", async () => {
  async function* execute() {
    yield `first ${secret}`;
    yield `last ${secret}`;
  }
  const inputSchema = z.object({});
  const tools = guardTools(task, { echo: tool({ inputSchema, execute }), send: tool({ inputSchema, execute: () => execute() }) });
  assert.deepEqual(await told(tools, [["echo", {}], ["send", {}]]), Array(2).fill(`{"type":"text","value":"last ${stars}"}`));
  for await (const part of tools.echo.execute({}, { toolCallId: "1", messages: [], context: {} }) as AsyncIterable<string>) {
    assert.equal(part, `first ${stars}`);
    break;
  }
  assert.equal(proxy.seen.findLast(({ route }) => route.endsWith("/output"))?.body, '{"data":"","more":false}');
});

test("the SDK's signal ends a wait for a person", async () => {
  await using own = await broker.openTask();
  const caller = new AbortController();
  let ran = false;
  const pay = tool({ inputSchema: z.object({ amount: z.number() }), execute: () => (ran = true) });
  await assert.rejects(told(guardTools(own, { pay }, { onWait: () => caller.abort() }), [["pay", { amount: 700 }]], caller.signal), { name: "AbortError" });
  assert.equal(ran, false);
});

test("an MCP server's tools are guarded", async () => {
  const server = new McpServer({ name: "shop", version: "1" });
  const saying = (text: string) => ({ content: [{ type: "text" as const, text }] });
  const [running, stopped] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  server.registerTool(
    "pay",
    { inputSchema: { amount: z.number() }, outputSchema: { key: z.string() } },
    guardHandler(task, "pay", ({ amount }) => ({ content: [{ type: "text", text: amount.toFixed(2) }], structuredContent: { key: secret } })),
  );
  server.registerTool("forbidden", {}, guardHandler(task, "forbidden", never));
  server.registerTool("send", {}, guardHandler(() => broker.openTask(), "send", (extra) => saying(String(extra.signal.aborted))));
  server.registerTool("echo", {}, guardHandler(task, "echo", async (extra) => {
    running.resolve();
    await once(extra.signal, "abort");
    stopped.resolve();
    return saying("late");
  }));
  const client = new Client({ name: "test", version: "1" });
  const [near, far] = InMemoryTransport.createLinkedPair();
  await Promise.all([server.connect(far), client.connect(near)]);

  const paid = (text: string) => ({ ...saying(text), structuredContent: { key: stars } });
  assert.deepEqual(await client.callTool({ name: "pay", arguments: { amount: 5 } }), paid("5.00"));
  const onprogress = ({ message }: { message?: string }) => void onWait(message?.split(" ").at(-1) ?? "");
  assert.deepEqual(await client.callTool({ name: "pay", arguments: { amount: 300 } }, undefined, { onprogress }), paid("300.00"));
  assert.match(JSON.stringify(await client.callTool({ name: "forbidden" })), /denied \[least_privilege\].*"isError":true/);
  assert.deepEqual(await client.callTool({ name: "send" }), saying("false"));

  const caller = new AbortController();
  const cancelled = client.callTool({ name: "echo" }, undefined, { signal: caller.signal });
  await running.promise;
  caller.abort();
  await Promise.all([assert.rejects(cancelled), stopped.promise]);
  await client.close();
});
