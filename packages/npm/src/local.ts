import { spawn } from "node:child_process";
import { Socket } from "node:net";
import { resolve } from "node:path";
import { createInterface } from "node:readline";

import { Client } from "./client.js";
import { isPlain } from "./json.js";
import { nonsense, unavailable } from "./refusal.js";

/** How to start a broker of this process's own. */
export interface LocalOptions {
  /** The folder in or above which the world and the policy are: by default the current one. Their paths start from it. */
  dir?: string;
  world?: string;
  policies?: string[];
  /** The world's variables. */
  vars?: Record<string, string>;
  /** The folder that keeps tasks, budgets and the log: by default `$UMWELT_STATE`, else `~/.local/state/umwelt`. */
  state?: string;
  /** The program: by default `$UMWELT_BROKER_PROGRAM`, else `umwelt-broker` on the PATH. */
  program?: string;
}

export interface Local {
  client: Client;
  /** Settles when the process has ended, for whatever reason. */
  ended: Promise<void>;
  stop(): Promise<void>;
}

/** A large world takes a while to compile. */
const startMs = 120_000;

/** Fixes the options' paths now, so that a broker that is started again finds the same policy and budgets. */
export function starter(options: LocalOptions, timeoutMs: number): () => Promise<Local> {
  const named = options.program ?? process.env.UMWELT_BROKER_PROGRAM ?? "umwelt-broker";
  const program = /[\\/]/.test(named) ? resolve(named) : named;
  const state = options.state ?? process.env.UMWELT_STATE;
  const dir = resolve(options.dir ?? ".");
  const args = [
    "local",
    ...(state ? [`--state=${resolve(state)}`] : []),
    ...(options.world === undefined ? [] : [`--world=${options.world}`]),
    ...(options.policies ?? []).map((policy) => `--policy=${policy}`),
    ...Object.entries(options.vars ?? {}).map(([name, value]) => `--var=${name}=${value}`),
  ];
  return () => start(program, args, dir, timeoutMs);
}

async function start(program: string, args: string[], dir: string, timeoutMs: number): Promise<Local> {
  // It stops when its input closes. It is detached so that Ctrl-C, which this process may outlive, does not reach it.
  const child = spawn(program, args, { cwd: dir, stdio: ["pipe", "pipe", "inherit"], detached: true, windowsHide: true });
  const ended = new Promise<void>((done) => {
    child.on("exit", done).on("error", done);
  });
  child.stdin.on("error", () => undefined); // it has ended, which `ended` says
  let timer: NodeJS.Timeout | undefined;
  try {
    const line = await new Promise<string>((done, fail) => {
      timer = setTimeout(fail, startMs, unavailable(`${program} did not start within ${startMs / 1000} s`));
      child.on("error", (error) => {
        fail(unavailable(`cannot start ${program} in ${dir} (${error.message}): run \`go install ./cmd/umwelt-broker\` in a clone, or name a URL`, error));
      });
      child.on("close", () => {
        fail(unavailable(`${program} ended at once: build it from the same clone as this package`));
      });
      createInterface(child.stdout).once("line", done);
    });
    const client = new Client(readGreeting(line), timeoutMs);
    void ended.then(() => {
      client.close();
    });
    // An idle broker must not keep this process alive.
    child.stdout.destroy();
    if (child.stdin instanceof Socket) child.stdin.unref();
    child.unref();
    const stop = (): Promise<void> => {
      client.close();
      child.ref();
      child.stdin.destroy();
      const patience = setTimeout(() => child.kill("SIGKILL"), timeoutMs);
      return ended.then(() => {
        clearTimeout(patience);
      });
    };
    return { client, ended, stop };
  } catch (error) {
    child.kill("SIGKILL");
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

function readGreeting(line: string): { url: string; operatorToken: string; executorToken: string } {
  let greeting: unknown;
  try {
    greeting = JSON.parse(line);
  } catch {
    throw nonsense();
  }
  if (!isPlain(greeting)) throw nonsense();
  const { url, operator_token: operatorToken, executor_token: executorToken, error } = greeting;
  if (typeof error === "string") throw unavailable(`the broker did not start: ${error}`);
  if (typeof url !== "string" || typeof operatorToken !== "string" || typeof executorToken !== "string") throw nonsense();
  return { url, operatorToken, executorToken };
}
