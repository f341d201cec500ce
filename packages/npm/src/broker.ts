import { Approver } from "./approver.js";
import { Client, type Answer, type Request, type Route } from "./client.js";
import { isPlain } from "./json.js";
import { starter, type Local, type LocalOptions } from "./local.js";
import { checkOptions } from "./options.js";
import { malformed, nonsense, unavailable } from "./refusal.js";
import { scopeBody, Task, type Scope } from "./task.js";

export interface BrokerOptions extends LocalOptions {
  /** A running service: by default `$UMWELT_BROKER_URL`. With neither, a local broker is started. */
  url?: string;
  /** Opens tasks: by default `$UMWELT_OPERATOR_TOKEN`. */
  operatorToken?: string;
  /** Runs tools: by default `$UMWELT_EXECUTOR_TOKEN`. */
  executorToken?: string;
  /** Allows `http://` beyond loopback, as to a proxy that does TLS. */
  plainHttp?: boolean;
  /** The certificates to trust, as PEM, in place of the usual ones. */
  ca?: string;
  /** How long the broker may take over an answer: by default 30,000. */
  timeoutMs?: number;
}

const knownOptions: Record<keyof BrokerOptions, true> = {
  url: true, operatorToken: true, executorToken: true, plainHttp: true, ca: true, timeoutMs: true,
  dir: true, world: true, policies: true, vars: true, state: true, program: true,
};

export interface TaskOptions extends Scope {
  principal?: string;
  mode?: string;
  /** Entities of the policy's own context types, such as `{ tenant: "acme" }`. */
  context?: Record<string, string>;
}

/** A service, or else a local broker that starts at its first use and stops with this process. */
export class Broker implements AsyncDisposable {
  readonly #remote: Client | undefined;
  readonly #start: () => Promise<Local>;
  #local: Promise<Local> | undefined;
  #closed = false;

  constructor(options: BrokerOptions = {}) {
    checkOptions("Broker", options, knownOptions);
    const { env } = process;
    const { url = env.UMWELT_BROKER_URL, timeoutMs = 30_000 } = options;
    const { operatorToken = env.UMWELT_OPERATOR_TOKEN, executorToken = env.UMWELT_EXECUTOR_TOKEN } = options;
    if (url === undefined && (operatorToken ?? executorToken) !== undefined) {
      // A local broker would quietly give each replica a budget of its own.
      throw unavailable("there is a service's token but no URL: set $UMWELT_BROKER_URL, or unset the token for a local broker");
    }
    this.#remote = url === undefined ? undefined : new Client({ ...options, url, operatorToken, executorToken }, timeoutMs);
    this.#start = starter(options, timeoutMs);
  }

  readonly #connect = async (): Promise<Client> => {
    if (this.#closed) throw unavailable("the broker has been closed");
    if (this.#remote) return this.#remote;
    if (!this.#local) {
      this.#local = this.#start();
      // Tasks and budgets are in the state folder, so after a failure the next call starts it again.
      const forget = (): void => (this.#local = undefined);
      this.#local.then((local) => local.ended).then(forget, forget);
    }
    return (await this.#local).client;
  };

  /** Opens a task: one piece of work for one principal, with its own taints and counters. */
  async openTask(options: TaskOptions = {}): Promise<Task> {
    const { principal, mode, context = {}, ...scope } = options;
    // A Map has no entries to show here, so the task would be in no context.
    if (!isPlain(context)) throw malformed(`the context must be a plain object, such as { tenant: "acme" }`);
    const entities = Object.entries(context).map(([type, id]: [string, unknown]) => `${type}#${typeof id === "string" ? id : ""}`);
    const opened = await this.request("POST /v1/tasks", { body: { principal, mode, context: entities, ...scopeBody(scope) } });
    return this.task(opened.handle);
  }

  /** Returns the task of a handle, which another program may have opened. */
  task(handle: string): Task {
    return new Task(this.#connect, handle);
  }

  /** Adds a named approver, and returns the token to give them. It cannot be asked for again. */
  async addApprover(name: string): Promise<string> {
    const { token } = await this.request("POST /v1/approvers", { body: { name } });
    if (typeof token !== "string") throw nonsense();
    return token;
  }

  /** Returns the approver who holds a token. */
  approver(token: string): Approver {
    return new Approver(this.#connect, token);
  }

  /** Makes any request of the service, typed by its OpenAPI description. */
  async request<R extends Route>(route: R, request: Request<R> = {}): Promise<Answer<R>> {
    return (await this.#connect()).request(route, request);
  }

  /** Closes the connections, and stops a local broker. Every later call is refused. */
  async close(): Promise<void> {
    this.#closed = true;
    this.#remote?.close();
    const local = await this.#local?.catch(() => undefined);
    await local?.stop();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
