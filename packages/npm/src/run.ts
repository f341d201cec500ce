import { poll, pollSeconds, type Client, type Schemas } from "./client.js";
import { malformed, nonsense, Refusal } from "./refusal.js";
import { Texts } from "./texts.js";

/** Something that a call was judged to do. */
export type Access = NonNullable<Schemas["StartedRun"]["accesses"]>[number];

/** A call that has been let through. */
export interface Run {
  /** Aborts when the caller cancels, the task ends or the broker is lost. The tool should then stop. */
  readonly signal: AbortSignal;
  /** What was judged. A tool that acts on these ids does just what was allowed. */
  readonly accesses: readonly Access[];
  /** Has the broker make a request. It decides each hop, adds the task's secrets and scrubs the answer. */
  fetch(url: string | URL, init?: Pick<RequestInit, "method" | "headers" | "body">): Promise<Response>;
}

const runs = new WeakMap<object, Run>();

/** Returns the run of a guarded tool of the AI SDK or of MCP, given the tool's last parameter. */
export function runOf(options: object): Run {
  const run = runs.get(options);
  if (!run) throw new TypeError("runOf takes the last parameter of a guarded tool");
  return run;
}

/** A tool that returns sooner costs no request to watch its task. */
const watchAfterMs = 250;
/** The service reads 32 MiB, which is this much in base64 with room to spare. */
const maxOutput = 23 << 20;

export class OpenRun implements Run {
  readonly accesses: readonly Access[];
  readonly #client: Client;
  readonly #id: string;
  readonly #caller: AbortSignal | undefined;
  readonly #lost = new AbortController();
  readonly #timer: NodeJS.Timeout;
  #signal: AbortSignal | undefined;
  #watching: AbortController | undefined;
  #open = true;

  constructor(client: Client, started: Schemas["StartedRun"], caller: AbortSignal | undefined) {
    this.accesses = started.accesses ?? [];
    this.#client = client;
    this.#id = started.run;
    this.#caller = caller;
    this.#timer = setTimeout(() => void this.#watch(), watchAfterMs);
  }

  get signal(): AbortSignal {
    this.#signal ??= this.#caller ? AbortSignal.any([this.#caller, this.#lost.signal]) : this.#lost.signal;
    return this.#signal;
  }

  /** Makes the run known to `runOf` under a tool's last parameter. */
  attach<Options extends object>(options: Options): Options {
    runs.set(options, this);
    return options;
  }

  /** Renews the run's lease, and learns at once when its task ends. */
  async #watch(): Promise<void> {
    this.#watching = new AbortController();
    const { signal } = this.#watching;
    try {
      await poll(signal, async () => {
        await this.#client.request("GET /v1/runs/{id}", { ...this.#target(), query: { wait: pollSeconds }, signal });
        return false;
      });
    } catch (error) {
      if (!signal.aborted) this.#lost.abort(error);
    }
  }

  #target(): { token: string; id: string } {
    return { token: this.#client.executorToken, id: this.#id };
  }

  async fetch(url: string | URL, init: Pick<RequestInit, "method" | "headers" | "body"> = {}): Promise<Response> {
    const request = new Request(url, init);
    const data = Buffer.from(await request.arrayBuffer()).toString("base64");
    const body = { url: request.url, method: request.method, headers: Object.fromEntries(request.headers), body: data };
    const fetched = await this.#client.request("POST /v1/runs/{id}/fetch", { ...this.#target(), body, signal: this.signal });
    const headers = Object.entries(fetched.headers).flatMap(([name, values]) => (values ?? []).map((value): [string, string] => [name, value]));
    // A Response with a status such as 204 may have no body at all.
    return new Response(fetched.body ? Buffer.from(fetched.body, "base64") : null, { status: fetched.status, headers });
  }

  /** Runs the tool, ends the run, and passes on its result or its error. */
  async complete<Result>(tool: () => Result): Promise<Awaited<Result>> {
    let result: Awaited<Result>;
    try {
      this.#caller?.throwIfAborted();
      result = await tool();
    } catch (error) {
      throw await this.#passOn(error, false);
    }
    return this.#passOn(result, false);
  }

  /** Is `complete` for a tool that yields its results one by one. */
  async *stream<Result>(tool: () => AsyncIterable<Result>): AsyncGenerator<Result, void> {
    try {
      this.#caller?.throwIfAborted();
      for await (const result of tool()) yield await this.#passOn(result, true);
    } catch (error) {
      // A run that is no longer open has been refused, which is the error.
      throw this.#open ? await this.#passOn(error, false) : error;
    } finally {
      await this.abandon();
    }
  }

  /** Ends the run with no result. If that fails, its lease ends it. */
  async abandon(): Promise<void> {
    if (this.#open) await this.#search(Buffer.alloc(0), false).catch(() => undefined);
  }

  async #passOn<Value>(value: Value, more: boolean): Promise<Value> {
    try {
      this.#lost.signal.throwIfAborted();
      const texts = new Texts(value);
      if (texts.data.length > maxOutput) throw malformed(`it is longer than ${maxOutput} bytes`);
      const masked = await this.#search(texts.data, more);
      return masked ? (texts.rebuild(masked) as Value) : value;
    } catch (error) {
      await this.abandon();
      // Any other error is from a getter in the result, and has not been searched for secrets.
      const refusal = error instanceof Refusal ? error : malformed("it cannot be read");
      // An agent that took this for a plain refusal might do the thing twice.
      throw new Refusal(`the tool has run, but its result is withheld: ${refusal.message}`, { control: refusal.control, ran: true });
    }
  }

  /** Returns the data with its secrets masked, or nothing if it holds none. */
  async #search(data: Buffer, more: boolean): Promise<Buffer | undefined> {
    if (!more) {
      this.#open = false;
      clearTimeout(this.#timer);
      this.#watching?.abort();
    }
    const body = { data: data.toString("base64"), more };
    const answer: { clean: unknown; masked?: unknown } = await this.#client.request("POST /v1/runs/{id}/output", { ...this.#target(), body });
    if (answer.clean === true) return undefined;
    const masked = typeof answer.masked === "string" ? Buffer.from(answer.masked, "base64") : undefined;
    if (masked?.length !== data.length) throw nonsense();
    return masked;
  }
}
