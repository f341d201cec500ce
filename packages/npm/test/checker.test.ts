import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Checker, type AccessQuery, type CallQuery } from "umwelt/checker";

import { folder, project } from "./kit.ts";

const root = folder();
cpSync(project, root, { recursive: true });
symlinkSync("private/a.txt", join(root, "link"));
const table = join(root, "policy.umwt");
execFileSync("umwelt", ["compile", "-o", table], { cwd: root });
const globals = Object.keys(globalThis);
const checker = new Checker({ table });
const bash = (command: string) => ({ tool: "Bash", args: { command } });

test("it answers as the command does", () => {
  const queries: (CallQuery | AccessQuery)[] = [
    { tool: "pay", args: { amount: 100 } },
    { tool: "pay", args: { amount: 100.01 }, context: { tenant: "acme" } },
    { tool: "inbox", args: {} },
    { tool: "send", args: {}, task: ["untrusted"] },
    { access: "read", entity: "file#/link" },
    ...["é\n\0", "a.txt/b", "policy.umwt", "private/../link"].map((path) => ({ tool: "read", args: { path } })),
    ...["cat *.txt", "grep -r x .", "echo x > policy.umwt", "cat link", "$(".repeat(5000)].map(bash),
  ];
  const lines = execFileSync("umwelt", ["decide", "--table", table], { cwd: root, input: queries.map((q) => JSON.stringify(q)).join("\n") });
  const want = lines.toString().trimEnd().split("\n").map((line) => JSON.parse(line));
  assert.deepEqual(queries.map((q) => checker.decide(q)), want);
  assert.deepEqual(new Set(want.map(({ decision }) => decision)), new Set(["allow", "ask", "deny"]));
  assert.deepEqual(checker.decide({ entity: "file#/private/x", property: "visible" }), { value: "false", source: "umwelt.umw:8" });
  assert.equal(checker.decide({ tool: "read", args: { path: "x".repeat(5000) } }).decision, "deny");
  assert.deepEqual(Object.keys(globalThis), globals);
});

test("check asks the table alone", () => {
  assert.equal(checker.check({ access: "read", entity: "file#/private/a.txt" }).decision, "deny");
  assert.equal(checker.check({ access: "read", entity: "file#/link" }).decision, "allow");
});

test("a bad query is denied", () => {
  assert.equal(checker.decide({ tool: "pay", args: { amount: 100n } }).decision, "allow");
  for (const query of [{ tool: "pay", args: { amount: NaN } }, { tool: "echo", args: {}, mdoe: "x" }, null, "", "{", " ".repeat(17 << 20)]) {
    assert.equal(checker.decide(query as CallQuery).decision, "deny");
  }
});

test("a file that JavaScript cannot name is not passed over", () => {
  mkdirSync(join(root, "odd"));
  assert.equal(checker.decide(bash("cat odd/*")).decision, "allow");
  symlinkSync("../private/a.txt", Buffer.concat([Buffer.from(join(root, "odd/")), Buffer.of(0xff)]));
  assert.equal(checker.decide(bash("cat odd/*")).decision, "deny");
  assert.equal(checker.decide(bash("cat odd/$'\\xff'")).decision, "deny");
});

test("a damaged table is refused", () => {
  const damaged = join(root, "damaged.umwt");
  writeFileSync(damaged, readFileSync(table).subarray(0, -1));
  assert.throws(() => new Checker({ table: damaged }), /cannot use the table/);
  assert.throws(() => new Checker({ table: join(root, "missing.umwt") }), /cannot use the table/);
});

test("its memory does not grow with the number of queries", () => {
  const args = { amount: 1, note: "x".repeat(1 << 18) };
  const burst = () => {
    for (let i = 0; i < 200; i++) assert.equal(checker.decide({ tool: "pay", args }).decision, "allow");
    return process.memoryUsage().external;
  };
  const before = burst();
  assert.ok(burst() - before < 32 << 20);
});
