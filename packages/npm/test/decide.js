// Answers the contract's cases for e2e/cases_test.go: one line of answers for each line that names a case's table and queries.
import process from "node:process";
import { createInterface } from "node:readline";

import { Checker } from "umwelt/checker";

for await (const line of createInterface(process.stdin)) {
  const { dir, env, table, queries } = JSON.parse(line);
  process.chdir(dir);
  process.env = Object.fromEntries(env.map((variable) => variable.split(/=(.*)/s, 2)));
  const checker = new Checker({ table });
  process.stdout.write(`${JSON.stringify(queries.map((query) => checker.decide(query)))}\n`);
}
