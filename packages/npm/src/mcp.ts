/** Guards tools of a server on the MCP SDK. Only their shape is needed, so this imports nothing from it. */
import { snapshot, type CallOptions, type Task } from "./task.js";

/** The part of a handler's last parameter that is used here. */
export interface Extra {
  signal: AbortSignal;
  sessionId?: string;
  authInfo?: { clientId: string; extra?: Record<string, unknown> };
  _meta?: { progressToken?: string | number };
  sendNotification(notification: { method: string; params: object }): Promise<void>;
}

/**
 * Wraps a tool's handler. A refusal reaches the client as a result with `isError`.
 * In place of a task, give a function that finds the task of each request.
 *
 *     server.registerTool("refund", { inputSchema }, guardHandler(task, "refund", handler));
 */
export function guardHandler<Handler extends (...params: never[]) => unknown>(
  task: Task | ((extra: Extra) => Task | Promise<Task>),
  name: string,
  handler: Handler,
  options: Omit<CallOptions, "signal"> = {},
): Handler {
  const guarded = async (...params: unknown[]): Promise<unknown> => {
    // The SDK gives a tool with no input schema only the last parameter.
    const takesArgs = params.length > 1;
    const args = snapshot(takesArgs ? params[0] : {});
    const extra = params.at(-1) as Extra;
    const progressToken = extra._meta?.progressToken;
    let waits = 0;
    const onWait = async (approval: string): Promise<void> => {
      await options.onWait?.(approval);
      if (progressToken === undefined) return;
      // Progress keeps a client from giving up on a call that waits for a person.
      const message = `waiting for a person to answer approval ${approval}`;
      await extra.sendNotification({ method: "notifications/progress", params: { progressToken, progress: waits++, message } });
    };
    const caller = typeof task === "function" ? await task(extra) : task;
    const run = await caller.start(name, args, { ...options, signal: extra.signal, onWait });
    const last = run.attach({ ...extra, signal: run.signal });
    return run.complete(() => handler(...((takesArgs ? [args, last] : [last]) as never[])));
  };
  // The SDK takes a promise wherever it takes a result. With the handler's own type, its parameters are inferred.
  return guarded as unknown as Handler;
}
