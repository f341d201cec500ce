// A guarded call through the npm package, and two requests that do nothing.
import { Broker } from "../../packages/npm/dist/index.js";
import { serve } from "./jobs.js";

const [dir, state] = process.argv.slice(2);
const broker = new Broker({ dir, state });
const refund = (await broker.openTask()).guard("refund", () => "refunded");

await serve({
  call: () => refund({ amount: 5 }),
  empty: () => broker.request("GET /healthz").then(() => broker.request("GET /healthz")),
});
await broker.close();
