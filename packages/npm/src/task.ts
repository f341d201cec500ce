import { poll, pollSeconds, type Client, type Schemas } from "./client.js";
import { copy, encode, isPlain } from "./json.js";
import { malformed, nonsense, Refusal } from "./refusal.js";
import { OpenRun, type Run } from "./run.js";

/** What bounds a task or a sub-task. */
export interface Scope {
  /** What it is for. A task's own is what `:requested` sees, so put no outsider's words in it. */
  request?: string;
  /** Its lifetime: by default an hour, or what is left of the parent's. */
  ttlSeconds?: number;
  /** All that it may use, as typed grants or as a policy's text. With neither, it is not narrowed. */
  grants?: Schemas["TaskSpec"]["grants"];
  sheet?: string;
}

/** A misspelt option is passed on, so that the service refuses it. Dropped, it would widen the task. */
export function scopeBody({ ttlSeconds, ...rest }: Scope): Schemas["SubTaskSpec"] {
  return { ttl_seconds: ttlSeconds, ...rest };
}

export interface CallOptions {
  /** Ends the wait for a person, and is passed on to the tool. */
  signal?: AbortSignal | undefined;
  /** False refuses a call that needs a person at once, with its `approval`. It stays parked. */
  wait?: boolean;
  /** Is told when the call is parked, and every 20 seconds while it waits. */
  onWait?: ((approval: string) => void | Promise<void>) | undefined;
  /** The folder from which the tool reads a relative path: by default the current one. */
  cwd?: string;
}

/** A call is parked anew only if what it would do changes while it waits. */
const maxApprovals = 8;

/** One piece of an agent's work. */
export class Task implements AsyncDisposable {
  /** It is no secret. */
  readonly id: string;
  readonly #connect: () => Promise<Client>;
  readonly #handle: string;

  /** @internal */
  constructor(connect: () => Promise<Client>, handle: string) {
    const id = /^\w+\.(\w+)\.\w+$/.exec(handle)?.[1];
    if (id === undefined) throw malformed("that is not a task's handle");
    this.id = id;
    this.#connect = connect;
    this.#handle = handle;
  }

  /** The task's bearer secret, for `Broker.task` in another process. */
  get handle(): string {
    return this.#handle;
  }

  /**
   * Wraps a tool, so that it runs only when the policy allows the call. The tool gets a copy of the
   * arguments that were judged, and its result or error comes back without secrets.
   */
  guard<Args extends object, Result>(
    name: string,
    tool: (args: Args, run: Run) => Result,
    defaults: CallOptions = {},
  ): (args: Args, options?: CallOptions) => Promise<Awaited<Result>> {
    return async (args, options): Promise<Awaited<Result>> => {
      const judged = snapshot(args);
      const run = await this.start(name, judged, { ...defaults, ...options });
      return run.complete(() => tool(judged, run));
    };
  }

  /**
   * Decides a call, and waits for a person if it needs one. Nobody else may hold `args`.
   * @internal
   */
  async start(tool: string, args: object, options: CallOptions): Promise<OpenRun> {
    const { signal } = options;
    for (let asked = 0; ; asked++) {
      const client = await this.#connect();
      signal?.throwIfAborted();
      const body = { handle: this.#handle, tool, args: args as Record<string, unknown>, cwd: options.cwd ?? process.cwd() };
      // The request is not itself cancelled, or a run could be left open that nobody knows of.
      const starting = client.request("POST /v1/calls", { token: client.executorToken, body }).then((started) => {
        if (started.task !== this.id || started.tool !== tool || typeof started.run !== "string" || !started.run) throw nonsense();
        return new OpenRun(client, started, signal);
      });
      try {
        return await (signal ? unlessAborted(starting, signal) : starting);
      } catch (error) {
        const approval = error instanceof Refusal ? error.approval : undefined;
        if (!approval || options.wait === false || asked === maxApprovals) throw error;
        await this.#awaitAnswer(client, approval, options);
      }
    }
  }

  #awaitAnswer(client: Client, id: string, { signal, onWait }: CallOptions): Promise<void> {
    return poll(signal, async () => {
      await onWait?.(id);
      const request = { token: this.#handle, id, query: { wait: pollSeconds }, signal };
      const { answered } = await client.request("GET /v1/task/approvals/{id}", request);
      if (typeof answered !== "boolean") throw nonsense();
      return answered;
    });
  }

  /** Opens a sub-task, which never has more than this task, and shares its budgets and taints. */
  async delegate(scope: Scope & { role?: string } = {}): Promise<Task> {
    const opened = await (await this.#connect()).request("POST /v1/delegate", { token: this.#handle, body: scopeBody(scope) });
    return new Task(this.#connect, opened.handle);
  }

  /** Describes the task as it is now, with its taints. */
  async describe(): Promise<Schemas["Task"]> {
    return (await this.#connect()).request("GET /v1/task", { token: this.#handle });
  }

  /** Ends the task and its sub-tasks. Their running tools are cancelled, and the results withheld. */
  async end(): Promise<void> {
    await (await this.#connect()).request("POST /v1/task/end", { token: this.#handle });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.end();
  }
}

/** Returns the copy of a call's arguments that is both judged and given to the tool. */
export function snapshot<Args>(args: Args): Args & object {
  if (!isPlain(args)) throw malformed("a tool's arguments must be one plain object");
  const copied = copy(args);
  // What `copy` cannot copy is refused now, before it could be changed into something that passes.
  encode(copied);
  return copied as Args & object;
}

function unlessAborted(starting: Promise<OpenRun>, signal: AbortSignal): Promise<OpenRun> {
  return new Promise((resolve, reject) => {
    const abort = (): void => {
      reject(signal.reason as Error);
      starting.then((run) => run.abandon()).catch(() => undefined); // there is no run to end
    };
    signal.addEventListener("abort", abort, { once: true });
    void starting.then(resolve, reject).finally(() => {
      signal.removeEventListener("abort", abort);
    });
  });
}
