import { poll, pollSeconds, type Client, type Schemas } from "./client.js";

/** A parked call. Most of its text is the agent's, so escape it before showing it. */
export type Approval = Schemas["Approval"];

/** A named person, who may see parked calls and answer them, and nothing else. */
export class Approver {
  readonly #connect: () => Promise<Client>;
  readonly #token: string;

  /** @internal */
  constructor(connect: () => Promise<Client>, token: string) {
    this.#connect = connect;
    // A missing token must not fall back to the operator's.
    this.#token = typeof token === "string" ? token.trim() : "";
  }

  /** Lists the calls that wait, oldest first. With `wait`, it returns only once there is one. */
  async pending({ wait = false, signal }: { wait?: boolean; signal?: AbortSignal } = {}): Promise<Approval[]> {
    let parked: Approval[] = [];
    await poll(signal, async () => {
      const client = await this.#connect();
      const list = await client.request("GET /v1/approvals", { token: this.#token, query: { wait: wait ? pollSeconds : 0 }, signal });
      parked = list.approvals ?? [];
      return !wait || parked.length > 0;
    });
    return parked;
  }

  /** Lets a parked call run, once. */
  async approve(id: string, message?: string): Promise<void> {
    await (await this.#connect()).request("POST /v1/approvals/{id}/approve", { token: this.#token, id, body: { message } });
  }

  /** Refuses a parked call, and passes the message to the agent. */
  async deny(id: string, message?: string): Promise<void> {
    await (await this.#connect()).request("POST /v1/approvals/{id}/deny", { token: this.#token, id, body: { message } });
  }
}
