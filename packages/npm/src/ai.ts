/** Guards tools of the Vercel AI SDK. Only their shape is needed, so this imports nothing from it. */
import { malformed } from "./refusal.js";
import { snapshot, type CallOptions, type Task } from "./task.js";

interface ExecuteOptions {
  abortSignal?: AbortSignal | undefined;
}
type Execute = (input: unknown, options: ExecuteOptions) => unknown;

/**
 * Returns the same tools, each guarded under its key. A refusal reaches the model as the tool's error.
 *
 *     await generateText({ model, prompt, tools: guardTools(task, { refund, lookUp }) });
 */
export function guardTools<Tools extends Record<string, object>>(task: Task, tools: Tools, options: Omit<CallOptions, "signal"> = {}): Tools {
  const guarded = Object.entries(tools).map(([name, tool]) => {
    if (!("execute" in tool) || typeof tool.execute !== "function") {
      throw malformed(`the tool ${JSON.stringify(name)} has no execute, so it runs elsewhere and cannot be guarded: leave it out of guardTools`);
    }
    return [name, { ...tool, execute: guardExecute(task, name, (tool.execute as Execute).bind(tool), options) }];
  });
  return Object.fromEntries(guarded) as Tools;
}

function guardExecute(task: Task, name: string, execute: Execute, options: CallOptions): Execute {
  const start = async (input: unknown, given: ExecuteOptions) => {
    const args = snapshot(input);
    const run = await task.start(name, args, { ...options, signal: given.abortSignal });
    return { run, call: () => execute(args, run.attach({ ...given, abortSignal: run.signal })) };
  };
  if (Object.prototype.toString.call(execute) === "[object AsyncGeneratorFunction]") {
    return (input, given) => {
      // A generator's body starts late, so the arguments are copied first.
      const args = snapshot(input);
      return (async function* () {
        const { run, call } = await start(args, given);
        yield* run.stream(call as () => AsyncIterable<unknown>);
      })();
    };
  }
  return async (input, given) => {
    const { run, call } = await start(input, given);
    return run.complete(() => lastOf(call()));
  };
}

/** The SDK gives the model only the last of a stream of results. */
async function lastOf(result: unknown): Promise<unknown> {
  if (typeof result !== "object" || result === null || !(Symbol.asyncIterator in result)) return result;
  let last: unknown;
  for await (const item of result as AsyncIterable<unknown>) last = item;
  return last;
}
