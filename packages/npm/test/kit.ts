import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { after } from "node:test";

import { Broker, Refusal } from "umwelt";

/** Set by ../../packages_test.go, which also puts both commands on the PATH. */
export const project = process.env.UMWELT_TEST_PROJECT ?? "";
export const secret = process.env.TEST_KEY ?? "";
export const stars = "*".repeat(Buffer.byteLength(secret));

const scratch = mkdtempSync(join(tmpdir(), "umwelt-npm-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));
export const folder = () => mkdtempSync(join(scratch, "f"));

export const refusal =
  (control: string, more: { ran?: boolean; says?: RegExp } = {}) =>
  (error: unknown) => {
    assert.ok(error instanceof Refusal, String(error));
    assert.deepEqual([error.control, error.ran], [control, more.ran ?? false], error.message);
    assert.match(error.message, more.says ?? /./);
    return true;
  };

export function never(): never {
  throw new Error("the tool ran");
}

export async function listen(handler: http.RequestListener): Promise<string> {
  const server = http.createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Starts a real broker behind a proxy that notes each request, and can answer in its place. */
export async function service() {
  const child = spawn("umwelt-broker", ["local", "--state", folder()], { cwd: project, stdio: ["pipe", "pipe", "inherit"] });
  const ended = once(child, "exit");
  after(() => child.stdin.end() && ended);
  const [line] = await once(createInterface(child.stdout), "line");
  const greeting = JSON.parse(line);
  const proxy = { seen: [] as { route: string; body: string }[], instead: new Map<string, http.RequestListener>() };
  const url = await listen(async (request, response) => {
    const route = `${request.method} ${request.url}`.replace(/\/[A-Za-z0-9]{16,}/, "/ID").replace(/\?.*/, "");
    const body = await text(request);
    proxy.seen.push({ route, body });
    const instead = proxy.instead.get(route);
    if (instead) return instead(request, response);
    const onward = http.request(greeting.url + request.url, { method: request.method, headers: request.headers }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode ?? 500, answer.headers));
    });
    onward.on("error", () => response.destroy()).end(body);
  });
  const options = { url, operatorToken: greeting.operator_token as string, executorToken: greeting.executor_token as string };
  const broker = new Broker(options);
  const approver = broker.approver(await broker.addApprover("on-call"));
  return { broker, approver, proxy, options };
}
