import http from "node:http";
import https from "node:https";
import { isIPv4 } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

import type { components, paths } from "./generated/service.js";
import { decode, encode, isPlain } from "./json.js";
import { messageOf, nonsense, Refusal, unavailable } from "./refusal.js";

/** The service's bodies, as its OpenAPI description has them. */
export type Schemas = components["schemas"];

type Operations = {
  [Path in keyof paths as paths[Path] extends { get: object } ? `GET ${Path}` : never]: paths[Path]["get"];
} & {
  [Path in keyof paths as paths[Path] extends { post: object } ? `POST ${Path}` : never]: paths[Path]["post"];
};

/** A route of the service, such as `POST /v1/tasks`. */
export type Route = keyof Operations;

type Content<T> = T extends { content: infer ByType } ? ByType[keyof ByType] : never;

/** What a route takes. */
export interface Request<R extends Route> {
  /** The bearer token: by default the operator's. */
  token?: string;
  /** What stands for `{id}` in the route. */
  id?: R extends `${string}{id}${string}` ? string : never;
  query?: Operations[R] extends { parameters: { query?: infer Query } } ? Query : never;
  body?: Operations[R] extends { requestBody?: infer Body } ? Content<Body> : never;
  signal?: AbortSignal | undefined;
}

/** What a route answers. */
export type Answer<R extends Route> = Operations[R] extends { responses: { 200: infer Success } } ? Content<Success> : never;

export interface Address {
  url: string;
  operatorToken?: string | undefined;
  executorToken?: string | undefined;
  plainHttp?: boolean | undefined;
  ca?: string | undefined;
}

/** Bytes in an answer. The service sends at most 32 MiB of output or of a fetched body, in base64. */
const maxAnswer = 128 << 20;
/** Seconds for which one request waits. It is less than proxies and MCP clients put up with. */
export const pollSeconds = 20;
/** The service gives a request that it makes for a run five minutes. */
const fetchMs = 300_000;

/** Requests to one service. All but a proper success is a `Refusal`, and nothing is sent twice. */
export class Client {
  readonly #address: Address;
  readonly #timeoutMs: number;
  readonly #agent: http.Agent;
  readonly #url: URL;
  #closed = false;

  constructor(address: Address, timeoutMs: number) {
    this.#address = address;
    this.#timeoutMs = timeoutMs;
    this.#url = checkedURL(address);
    // An idle connection is dropped well before the service would, so that no request meets one as it closes.
    const options = { keepAlive: true, timeout: 30_000 };
    this.#agent = this.#url.protocol === "https:" ? new https.Agent({ ...options, ca: address.ca }) : new http.Agent(options);
  }

  get executorToken(): string {
    return needed(this.#address.executorToken, "executorToken", "UMWELT_EXECUTOR_TOKEN");
  }

  async request<R extends Route>(route: R, request: Request<R>): Promise<Answer<R>> {
    const [method, pattern] = route.split(" ") as [string, string];
    const { id = "", query = {}, body: fields = {} } = request as { id?: string; body?: object; query?: Record<string, string | number | undefined> };
    const pairs = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : `${name}=${encodeURIComponent(value)}`));
    const path = pattern.replace("{id}", encodeURIComponent(id)) + (pairs.length > 0 ? `?${pairs.join("&")}` : "");
    const isOpen = !pattern.startsWith("/v1/") || pattern === "/v1/keys";
    const token = request.token ?? (isOpen ? "" : needed(this.#address.operatorToken, "operatorToken", "UMWELT_OPERATOR_TOKEN"));
    const body = method === "POST" ? encode(fields) : undefined;
    const waitMs = pattern.endsWith("/fetch") ? fetchMs : Number(query.wait ?? 0) * 1000;

    if (this.#closed) throw unavailable("the broker has stopped");
    const reply = await this.#exchange(method, path, token, body, this.#timeoutMs + waitMs, request.signal).catch((error: unknown) => {
      request.signal?.throwIfAborted();
      throw unavailable(`the broker did not answer: ${messageOf(error)}`, error);
    });
    return read(reply) as Answer<R>;
  }

  #exchange(method: string, path: string, token: string, body: string | undefined, patienceMs: number, signal?: AbortSignal): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const url = this.#url;
      const outgoing = (url.protocol === "https:" ? https : http).request({
        agent: this.#agent,
        host: url.hostname.replace(/^\[|\]$/g, ""),
        port: url.port,
        method,
        path: url.pathname.replace(/\/$/, "") + path,
        headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
        signal,
      });
      const fail = (error: Error): void => {
        clearTimeout(timer);
        reject(error);
        outgoing.destroy();
      };
      const timer = setTimeout(() => {
        fail(new Error(`it took more than ${patienceMs} ms`));
      }, patienceMs);
      outgoing.on("error", fail).on("response", (incoming) => {
        const chunks: Buffer[] = [];
        let size = 0;
        incoming.on("error", fail).on("data", (chunk: Buffer) => {
          chunks.push(chunk);
          size += chunk.length;
          if (size > maxAnswer) fail(new Error(`its answer is longer than ${maxAnswer} bytes`));
        });
        incoming.on("end", () => {
          clearTimeout(timer);
          resolve({ status: incoming.statusCode, type: incoming.headers["content-type"], text: Buffer.concat(chunks).toString() });
        });
      });
      outgoing.end(body);
    });
  }

  /** Refuses every request from now on. Another program may take the port of a local broker that has died. */
  close(): void {
    this.#closed = true;
    this.#agent.destroy();
  }
}

interface Reply {
  status: number | undefined;
  type: string | undefined;
  text: string;
}

function read({ status, type, text }: Reply): unknown {
  if (status === 200 && type === "application/jsonl") return text;
  let answer: unknown;
  try {
    answer = decode(text);
  } catch {
    throw status === 200 ? nonsense() : unavailable(`the broker's address answered with status ${String(status)}`);
  }
  if (!isPlain(answer)) throw nonsense();
  if (status === 200) return answer;
  const field = (name: string): string | undefined => (typeof answer[name] === "string" ? answer[name] : undefined);
  const message = field("error");
  if (message === undefined) throw nonsense();
  throw new Refusal(message, {
    control: field("control") ?? (status === 404 ? "not_found" : "unavailable"),
    source: field("source"),
    approval: status === 409 ? field("approval") : undefined,
  });
}

function needed(token: string | undefined, option: string, variable: string): string {
  if (!token) throw unavailable(`this needs the option ${option}, or $${variable}`);
  return token.trim(); // one that was read from a file ends in a line break
}

function checkedURL({ url, plainHttp }: Address): URL {
  const parsed = URL.parse(url);
  // The text is not repeated, since it may hold a password.
  if (parsed?.protocol !== "http:" && parsed?.protocol !== "https:") throw unavailable("the broker's URL must start with http:// or https://");
  const host = parsed.hostname;
  const isLoopback = host === "localhost" || host === "[::1]" || (isIPv4(host) && host.startsWith("127."));
  if (parsed.protocol === "http:" && !isLoopback && !plainHttp) {
    throw unavailable("plain HTTP would show the tokens to the network: use https://, or set plainHttp where a proxy does TLS");
  }
  return parsed;
}

/** Repeats a long poll until it returns true. One that returns early is not repeated at once, lest it spin. */
export async function poll(signal: AbortSignal | undefined, once: () => Promise<boolean>): Promise<void> {
  for (;;) {
    const earliest = performance.now() + 250;
    if (await once()) return;
    await sleep(Math.max(earliest - performance.now(), 0));
    signal?.throwIfAborted();
  }
}
