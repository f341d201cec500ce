import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { promisify } from "node:util";

import { Broker } from "umwelt";

import { folder, never, project, refusal } from "./kit.ts";

const script = (state: string, rest: string) => [
  "--input-type=module",
  "-e",
  `import { Broker } from "umwelt";
   const task = await new Broker(${JSON.stringify({ dir: project, state })}).openTask({ context: { tenant: "acme" } });
   ${rest}`,
];

test("a budget outlives the process, which an idle broker does not keep alive", async () => {
  const state = folder();
  const spend = `console.log(await task.guard("rush", () => "paid")({ amount: 20 }).catch((refusal) => refusal.control));`;
  // This returns only once the broker, which shares the script's standard error, has gone too.
  const run = () => promisify(execFile)(process.execPath, script(state, spend));
  assert.deepEqual({ ...(await run()) }, { stdout: "paid\n", stderr: "" });
  assert.deepEqual({ ...(await run()) }, { stdout: "rate_count\n", stderr: "" });
  assert.deepEqual(readdirSync(state).filter((name) => name.endsWith(".token")), []);
});

test("the broker stops when its parent is killed", async () => {
  const parent = spawn(process.execPath, script(folder(), `console.log("up"); setInterval(() => {}, 1000);`));
  await once(parent.stdout, "data");
  parent.kill("SIGKILL");
  assert.equal(await text(parent.stderr), "");
});

test("a broker that dies withholds the result, and the next call starts another", async () => {
  const dir = folder();
  const program = join(dir, "broker");
  writeFileSync(program, `#!/bin/sh\necho $$ > '${dir}/pid'\nexec umwelt-broker "$@"\n`, { mode: 0o755 });
  await using broker = new Broker({ dir: project, state: folder(), program });
  const task = await broker.openTask();
  const fatal = task.guard("rush", async (_: { amount: number }, run) => {
    process.kill(Number(readFileSync(join(dir, "pid"), "utf8")), "SIGKILL");
    await once(run.signal, "abort");
  });
  await assert.rejects(fatal({ amount: 20 }), refusal("unavailable", { ran: true }));
  await assert.rejects(task.guard("rush", never)({ amount: 20 }), refusal("rate_count"));
  await broker.close();
  await assert.rejects(task.guard("echo", never)({}), refusal("unavailable", { says: /closed/ }));
});

test("a broker that cannot start says why", async () => {
  const broken = folder();
  writeFileSync(join(broken, "umwelt.world.yml"), "tools: [a]\n");
  writeFileSync(join(broken, "umwelt.umw"), "tool { alow: true; }\n");
  for (const [options, says] of [
    [{ program: join(broken, "missing") }, /go install/],
    [{ program: "true" }, /ended at once/],
    [{ program: "echo" }, /not one that this version/],
    [{ dir: broken }, /umwelt\.umw:1/],
  ] as const) {
    await assert.rejects(new Broker({ dir: project, state: folder(), ...options }).openTask(), refusal("unavailable", { says }));
  }
});

test("a service that is half named is not replaced by a local broker", () => {
  for (const options of [{ url: "" }, { executorToken: "x" }, { url: "http://broker.invalid" }]) {
    assert.throws(() => new Broker(options), refusal("unavailable"));
  }
  for (const options of [{ URL: "http://localhost" }, { policy: "strict.umw" }, new URL("http://localhost"), "http://localhost"]) {
    assert.throws(() => new Broker(options as object), TypeError);
  }
});
