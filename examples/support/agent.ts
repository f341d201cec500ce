// A support agent that may refund. main.go and agent.py are the same program, on the same policy.
// A script stands in for the model. Given a state folder, it only races.
import { mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { Broker, Refusal, type Approver } from "umwelt";

interface Arguments {
  customer: string;
  amount?: number;
}

const shared = process.argv[2];
await using scratch = await mkdtempDisposable(join(tmpdir(), "support"));
await using broker = new Broker({ dir: join(import.meta.dirname, "project"), state: shared ?? scratch.path });

/** Names the customer in the help desk's own words. What the customer wrote could name anyone. */
async function openTicket(tenant: string, customer: string) {
  const task = await broker.openTask({ principal: "support-agent", context: { tenant }, request: `A ticket from ${customer}` });
  const tools = {
    look_up: task.guard("look_up", ({ customer }: Arguments) => `${customer} has 2 orders`),
    refund: task.guard("refund", ({ customer, amount }: Arguments) => `refunded ${amount} to ${customer}`),
  };
  return { task, tools };
}

const tickets: Record<string, ["look_up" | "refund", string, number?][]> = {
  cus_101: [
    ["look_up", "cus_101"],
    ["look_up", "cus_202"],
    ["refund", "cus_202", 10],
    ["refund", "cus_101", 100],
    ["refund", "cus_101", 100.01],
    ["refund", "cus_101", 350],
  ],
  cus_202: [
    ["refund", "cus_202", 50.01],
    ["refund", "cus_202", 50],
    ["refund", "cus_202", 200],
  ],
};

async function serveTickets(): Promise<void> {
  for (const [from, steps] of Object.entries(tickets)) {
    console.log("A ticket of acme, from", from);
    const { task, tools } = await openTicket("acme", from);
    for (const step of steps) {
      const [tool, customer, amount] = step;
      const result = await tools[tool]({ customer, amount }).catch((error: unknown) => {
        if (error instanceof Refusal) return `refused [${error.control}]`;
        throw error;
      });
      console.log(`  ${step.join(" ")}: ${result}`);
    }
    await task.end();
  }
}

/** Stands in for the approver, who denies the first call and approves the second. */
async function answer(name: string, approver: Approver): Promise<void> {
  for (const approve of [false, true]) {
    for (const { id, call } of await approver.pending({ wait: true })) {
      console.log(`  ${name} is asked about ${String(call.args?.amount)}, and says ${approve ? "yes" : "no"}`);
      await (approve ? approver.approve(id) : approver.deny(id));
    }
  }
}

async function racer(customer: string): Promise<boolean> {
  const { tools } = await openTicket("globex", customer);
  try {
    await tools.refund({ customer, amount: 12.5 });
    return true;
  } catch (error) {
    if (error instanceof Refusal && error.control === "rate_count") return false;
    throw error;
  }
}

if (shared === undefined) {
  const token = await broker.addApprover("finance-lead");
  await Promise.all([serveTickets(), answer("finance-lead", broker.approver(token))]);
}
const outcomes = await Promise.all(Array.from({ length: 64 }, (_, i) => racer(`cus_${i}`)));
console.log(`64 tickets of globex race to refund 12.5 each: ${outcomes.filter(Boolean).length} are paid`);
