/** Guards an agent's tools with an umwelt policy. Make a `Broker`, open a task, and call `Task.guard`. */
export { Approver, type Approval } from "./approver.js";
export { Broker, type BrokerOptions, type TaskOptions } from "./broker.js";
export type { Answer, Request, Route, Schemas } from "./client.js";
export { Refusal } from "./refusal.js";
export { runOf, type Access, type Run } from "./run.js";
export { Task, type CallOptions, type Scope } from "./task.js";
