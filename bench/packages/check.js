// One check in Node, by our WebAssembly and by Cedar's. Cedar's policies are parsed beforehand, and every request is built beforehand.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import * as cedar from "@cedar-policy/cedar-wasm/nodejs";

import { Checker } from "../../packages/npm/dist/checker.js";
import { serve } from "./jobs.js";

const [workloads, refundTable] = process.argv.slice(2);
const jobs = {};

function add(name, requests, build, decide) {
  const built = requests.map(build);
  built.forEach((request, i) => assert.equal(decide(request) === "allow", requests[i].allowed, `${name}: ${JSON.stringify(requests[i])}`));
  jobs[name] = (turn) => decide(built[turn % built.length]);
}

function addCedar(name, staticPolicies, requests, build) {
  assert.equal(cedar.preparsePolicySet(name, { staticPolicies }).type, "success");
  const call = (request) => ({ action: { type: "Action", id: "do" }, entities: [], preparsedPolicySetId: name, ...build(request) });
  add(name, requests, call, (request) => cedar.statefulIsAuthorized(request).response.decision);
}

for (const [size, { table, cedar: policies, requests }] of Object.entries(JSON.parse(readFileSync(workloads, "utf8")))) {
  const checker = new Checker({ table });
  const query = ({ mode, path }) => ({ mode, access: "write", entity: `file#${path}` });
  add(`check/${size}`, requests, query, (request) => checker.check(request).decision);
  add(`decide/${size}`, requests, query, (request) => checker.decide(request).decision);
  jobs[`load/${size}`] = () => new Checker({ table });
  addCedar(`cedar/${size}`, policies, requests, ({ mode, path }) => ({
    principal: { type: "Mode", id: mode },
    resource: { type: "File", id: path },
    context: { path },
  }));
}

const refunds = Array.from({ length: 200 }, (_, amount) => ({ amount, allowed: amount <= 100 }));
const checker = new Checker({ table: refundTable });
add("decide/refund", refunds, ({ amount }) => ({ principal: "agent", tool: "refund", args: { amount } }), (call) => checker.decide(call).decision);
addCedar("cedar/refund", 'permit(principal, action, resource == Tool::"refund") when { context.amount <= 100 };', refunds, ({ amount }) => ({
  principal: { type: "Agent", id: "agent" },
  resource: { type: "Tool", id: "refund" },
  context: { amount },
}));

await serve(jobs);
