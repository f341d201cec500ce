import assert from "node:assert/strict";
import { once } from "node:events";
import type { RequestListener } from "node:http";
import { join } from "node:path";
import { afterEach, test } from "node:test";
import { inspect } from "node:util";

import { Broker, Refusal } from "umwelt";

import { listen, never, project, refusal, secret, service, stars } from "./kit.ts";

const { broker, approver, proxy, options } = await service();
afterEach(() => proxy.instead.clear());
const task = await broker.openTask({ principal: "ana" });
const pay = task.guard("pay", (args: { amount?: unknown; note?: unknown }) => args);
const giving = <T>(value: T) => task.guard("echo", () => value)({});

test("a call is one round trip before the tool and one after", async () => {
  proxy.seen.length = 0;
  const routes = () => proxy.seen.map(({ route }) => route);
  const before = await task.guard("echo", routes)({});
  assert.deepEqual(before, ["POST /v1/calls"]);
  assert.deepEqual(routes(), ["POST /v1/calls", "POST /v1/runs/ID/output"]);
});

test("a denial names its rule, and the tool does not run", async () => {
  await assert.rejects(task.guard("forbidden", never)({}), refusal("least_privilege", { says: /umwelt\.umw:3/ }));
  await assert.rejects(task.guard("unlisted", never)({}), refusal("least_privilege"));
});

test("the arguments that are judged are those that the tool gets", async () => {
  let reads = 0;
  const note = { when: new Date(0), big: 2n ** 70n, gone: undefined, ["__proto__"]: [1e21, "é"] };
  const got = await pay({
    get amount() {
      return reads++ === 0 ? 5n : 5000n;
    },
    note,
  });
  assert.deepEqual(got, { amount: 5n, note });
  const sent = `"args":{"amount":5,"note":{"when":"1970-01-01T00:00:00.000Z","big":1180591620717411303424,"__proto__":[1e+21,"é"]}}`;
  assert.ok(proxy.seen.at(-2)?.body.includes(sent), proxy.seen.at(-2)?.body);
});

test("what JSON cannot say is refused before any request", async () => {
  const cycle: unknown[] = [];
  cycle.push(cycle, cycle);
  proxy.seen.length = 0;
  class Money {
    toJSON = () => 1;
  }
  for (const amount of [NaN, Infinity, new Map(), new Money(), { toJSON: () => 1 }, [undefined], new Array(1), "\ud800", new Date(NaN), Symbol(), cycle]) {
    await assert.rejects(pay({ amount }), refusal("malformed"), inspect(amount));
  }
  await assert.rejects(pay([] as object), refusal("malformed"));
  assert.deepEqual(proxy.seen, []);
});

test("a relative path is judged from the folder that the tool is in", async () => {
  const read = task.guard("read", (_: { path: string }, run) => run.accesses);
  const start = process.cwd();
  try {
    process.chdir(join(project, "private"));
    await assert.rejects(read({ path: "a.txt" }), refusal("resource_scope"));
    assert.deepEqual(await read({ path: "a.txt" }, { cwd: project }), [{ access: "read", type: "file", id: "/a.txt" }]);
  } finally {
    process.chdir(start);
  }
});

test("a call waits for the approver, and a change meanwhile does not reach the tool", async () => {
  const args = { amount: 2n ** 60n + 1n, note: ["as shown"] };
  const waiting = pay(args);
  args.amount = 1n;
  const [parked] = await approver.pending({ wait: true });
  args.note.push("added later");
  assert.deepEqual(parked?.call.args, { amount: "1152921504606846977", note: ["as shown"] });
  await approver.approve(parked.id);
  assert.deepEqual(await waiting, { amount: 2n ** 60n + 1n, note: ["as shown"] });

  const onWait = (id: string) => approver.deny(id, "too much");
  await assert.rejects(pay({ amount: 101 }, { onWait }), refusal("elevation", { says: /too much/ }));
  assert.match(await broker.request("GET /v1/audit"), /"by":"on-call"/);
  await assert.rejects(broker.approver(undefined as unknown as string).pending(), refusal("authentication"));
});

test("an approver sees whose call it is, and a token may end in a line break", async () => {
  const fromFiles = new Broker({ url: options.url, operatorToken: `${options.operatorToken}\n`, executorToken: `${options.executorToken}\r\n` });
  await using own = await fromFiles.openTask({ context: { tenant: "acme" } });
  await assert.rejects(own.guard("pay", never)({ amount: 101 }, { wait: false }), refusal("elevation"));
  assert.deepEqual((await approver.pending()).map(({ context }) => context), [["tenant#acme"]]);
});

test("a caller may decline to wait, or give up", async () => {
  await using own = await broker.openTask();
  const guarded = own.guard("pay", never);
  await assert.rejects(guarded({ amount: 102 }, { wait: false }), (error) => error instanceof Refusal && error.approval !== undefined);
  await assert.rejects(guarded({ amount: 1 }, { signal: AbortSignal.abort() }), { name: "AbortError" });
  const caller = new AbortController();
  proxy.instead.set("GET /v1/task/approvals/ID", () => caller.abort());
  await assert.rejects(guarded({ amount: 102 }, { signal: caller.signal }), { name: "AbortError" });
});

test("a run that starts after its caller has given up is ended, and its tool is not run", async () => {
  const caller = new AbortController();
  const ended = Promise.withResolvers<void>();
  proxy.instead.set("POST /v1/calls", (_, response) => {
    caller.abort();
    response.end(JSON.stringify({ run: "R".repeat(26), task: task.id, tool: "echo" }));
  });
  proxy.instead.set("POST /v1/runs/ID/output", (_, response) => response.end('{"clean":true}', ended.resolve));
  await assert.rejects(task.guard("echo", never)({}, { signal: caller.signal }), { name: "AbortError" });
  await ended.promise;
});

test("a revocation stops a running tool, and withholds its result", async () => {
  const own = await broker.openTask();
  const slow = own.guard("echo", async (_, run) => {
    await Promise.all([once(run.signal, "abort"), broker.request("POST /v1/tasks/{id}/revoke", { id: own.id })]);
    return "late";
  });
  await assert.rejects(slow({}), refusal("revocation", { ran: true }));
  await assert.rejects(own.guard("echo", never)({}), refusal("revocation"));
});

test("taints hold for a task and its sub-tasks, and grants narrow", async () => {
  const own = await broker.openTask();
  const send = own.guard("send", () => "sent");
  assert.equal(await send({}), "sent");
  const sub = await own.delegate({ grants: [{ tool: "inbox" }] });
  await assert.rejects(sub.guard("send", never)({}), refusal("least_privilege"));
  await assert.rejects(sub.guard("inbox", () => Promise.reject(new RangeError("it taints all the same")))({}), RangeError);
  await assert.rejects(send({}), refusal("provenance"));
  assert.deepEqual((await own.describe()).taints, ["untrusted"]);
  await assert.rejects(broker.openTask({ context: new Map([["tenant", "acme"]]) } as object), refusal("malformed"));
  await assert.rejects(broker.openTask({ grant: [] } as object), refusal("malformed"));
  await assert.rejects(broker.openTask({ context: { tenant: undefined as unknown as string } }), refusal("malformed"));
});

test("a result keeps its shape, and loses its secrets", async () => {
  class Row {
    key = secret;
  }
  const clean = { when: new Date(0), self: {} };
  clean.self = clean;
  assert.equal(await giving(clean), clean);
  assert.equal(await giving(undefined), undefined);
  assert.equal(await giving(`é ${Buffer.from(secret).toString("hex")}`), `é ${stars}${stars}`);
  const held = (text: string) => ({ clean, list: [1, `é\n${text}`], [text]: new Map([[text, new Set([text])]]), bytes: Buffer.from(`\xff${text}`) });
  assert.deepEqual(await giving(held(secret)), held(stars));
  assert.deepEqual(await giving([new Row(), { toJSON: () => secret }, new String(secret)]), [{ key: stars }, stars, stars]);
  await assert.rejects(giving({ body: new Response(secret) }), refusal("malformed", { ran: true }));
  await assert.rejects(giving("x".repeat(24 << 20)), refusal("malformed", { ran: true }));
});

test("an error loses its secrets", async () => {
  const errors = [new Error(secret), new Error("failed", { cause: new Error(secret) }), Object.assign(new Error("failed"), { config: { secret } }), secret];
  for (const error of errors) {
    await assert.rejects(task.guard("echo", () => Promise.reject(error))({}), (got) => {
      assert.match(inspect(got), /\*{8}|failed/);
      return !(got instanceof Refusal) && !inspect(got, { depth: null }).includes(secret);
    });
  }
});

test("a tool's request gets a secret that the tool never sees", async () => {
  const url = await listen((request, response) => response.end(`${request.method} ${String(request.headers["x-key"])}`));
  const get = task.guard("echo", async ({ path }: { path: string }, run) => {
    const body = await (await run.fetch(url + path, { method: "POST", body: "x" })).text();
    return body === `POST ${stars}`;
  });
  assert.equal(await get({ path: "/open" }), true);
  await assert.rejects(get({ path: "/closed" }), refusal("egress"));
});

test("nonsense before the tool is a refusal, and after it withholds the result", async () => {
  const saying = (status: number, body: string): RequestListener => (_, response) => response.writeHead(status, { location: "/healthz" }).end(body);
  const answers: RequestListener[] = [
    ...["", "{}", "null", "[]", "<html>", '{"clean":"true","run":1}', '{"run":"x","task":"other","tool":"echo"}', '{"masked":""}'].map((body) => saying(200, body)),
    saying(500, "oops"), saying(302, ""), saying(409, "{}"), saying(201, '{"clean":true}'),
    (request) => request.socket.destroy(),
    (_, response) => response.writeHead(200, { "content-length": 99 }).write('{"clean":true}', () => response.destroy()),
  ];
  for (const answer of answers) {
    proxy.instead.clear();
    proxy.instead.set("POST /v1/runs/ID/output", answer);
    await assert.rejects(giving("result"), refusal("unavailable", { ran: true }));
    proxy.instead.set("POST /v1/calls", answer);
    await assert.rejects(task.guard("echo", never)({}), refusal("unavailable"));
  }
  proxy.instead.set("POST /v1/calls", saying(409, '{"error":"parked","approval":"0123456789abcdef"}'));
  proxy.instead.set("GET /v1/task/approvals/ID", saying(200, '{"answered":true}'));
  await assert.rejects(task.guard("echo", never)({}), refusal("unavailable"));

  proxy.instead.set("POST /v1/calls", () => undefined);
  const impatient = new Broker({ ...options, timeoutMs: 50 }).task(task.handle);
  await assert.rejects(impatient.guard("echo", never)({}), refusal("unavailable", { says: /took more than/ }));
});

test("no token shows when a broker or a task is printed", () => {
  const shown = inspect([broker, task, approver], { depth: null }) + JSON.stringify([broker, task, approver]);
  for (const token of [options.operatorToken, options.executorToken, task.handle]) assert.ok(!shown.includes(token));
});
