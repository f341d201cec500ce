/** The checker and `toolcall`, compiled from Go to WebAssembly. They answer as `umwelt decide --table` does. */
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";

import { encode } from "./json.js";
import { Machine } from "./machine.js";
import { checkOptions } from "./options.js";
import { messageOf } from "./refusal.js";

export interface Context {
  principal?: string;
  mode?: string;
  tool?: string;
  skill?: string;
  /** The classes that the task has gained. */
  task?: string[];
  /** Entities of the policy's own context types, such as `{ tenant: "acme" }`. */
  context?: Record<string, string>;
  /** The text of the operator's request, or true if it names all that the query is about. */
  requested?: string | boolean;
  args?: object;
}

export interface CallQuery extends Context {
  tool: string;
  args: object;
  /** By default the world's root. */
  cwd?: string;
}

/** A condition that is left out is unknown. */
export interface Conditions extends Context {
  /** Such as `file#/src/a.py`. */
  entity: string;
  command?: { operands?: string[]; flags?: string[]; args?: string[] };
  method?: string;
  scheme?: string;
  port?: number;
  path?: string;
  own?: boolean;
  resolved?: boolean;
}

export interface AccessQuery extends Conditions {
  access: "read" | "write" | "delete" | "run" | "connect" | "send" | "use";
}

export interface ValueQuery extends Conditions {
  property: string;
}

export interface Decision {
  decision: "allow" | "ask" | "deny";
  reason: string;
  /** The position of the rule that decided, or empty. */
  source: string;
  /** What a refusal is about. */
  entity?: string;
  /** The classes that the task would gain. */
  taints?: string[];
}

export interface Value {
  value: string | null;
  source: string;
}

export interface CheckerOptions {
  /** The file that `umwelt compile -o` wrote. */
  table: string;
  /** The world's root: by default the nearest folder that holds its world file. */
  root?: string;
  /** The broker's state folder, which is hidden: by default the usual one. */
  state?: string;
}

/** Answers from one table. It keeps no state, so where a counter applies it says `ask`. Any failure is a denial. */
export class Checker {
  readonly #settings: Settings;
  #program: Program | undefined;

  /** Throws if the table cannot be used. */
  constructor(options: CheckerOptions) {
    checkOptions("Checker", options, { table: true, root: true, state: true });
    const { table, root, state } = options;
    if (process.platform === "win32") throw new Error("the WebAssembly checker knows only POSIX paths: on Windows, use a Broker");
    const environment = Object.entries(process.env).map(([name, value]) => `${name}=${value ?? ""}`).join("\0");
    this.#settings = { table: resolve(table), root: root ? resolve(root) : "", state: state ? resolve(state) : "", environment };
    this.#program = new Program(this.#settings);
  }

  /** Judges a whole call or one access, with links followed on the disk, or gives a value. A string is a query in JSON. */
  decide(query: CallQuery | AccessQuery): Decision;
  decide(query: ValueQuery | string): Decision | Value;
  decide(query: object | string): Decision | Value {
    return this.#ask(query, false);
  }

  /** Judges one access by the table alone, as Go's `Table.Check` does. A file's id must be free of links. */
  check(query: AccessQuery): Decision {
    return this.#ask(query, true) as Decision;
  }

  #ask(query: object | string, tableAlone: boolean): Decision | Value {
    let text: string;
    try {
      text = typeof query === "string" ? query : encode(query, "query");
    } catch (error) {
      return denial(messageOf(error).replace(/^denied \[\w+\]: /, ""));
    }
    try {
      this.#program ??= new Program(this.#settings);
      return this.#program.ask(text, tableAlone);
    } catch (error) {
      // Go's memory is in an unknown state, so the next query starts afresh.
      this.#program = undefined;
      return denial(`the checker failed: ${messageOf(error)}`);
    }
  }
}

function denial(reason: string): Decision {
  return { decision: "deny", reason, source: "" };
}

/** What ../wasm/main.go reads as it starts. It sets `failure` if it cannot. */
interface Settings {
  table: string;
  root: string;
  state: string;
  environment: string;
  failure?: string;
}

interface Exports {
  mem: WebAssembly.Memory;
  reserve(size: number): number;
  decide(size: number, tableAlone: number): void;
}

interface Loader {
  importObject: WebAssembly.Imports;
  exit: (code: number) => void;
  run(instance: WebAssembly.Instance): Promise<void>;
}
type LoaderOf = (global: object, fs: object, setTimeout: () => void) => Loader;

/** In the order of the constants in ../wasm/main.go. */
const parts = ["decision", "value", "reason", "source", "entity"] as const;

let compiled: WebAssembly.Module | undefined;

/** One running copy of the Go program. */
class Program {
  readonly #machine = new Machine();
  readonly #exports: Exports;
  #memory: Buffer = Buffer.alloc(0);
  #input = { at: 0, size: 0 };
  #answer: Partial<Record<(typeof parts)[number], string | null>> & { taints?: string[] } = {};

  constructor(given: Settings) {
    compiled ??= new WebAssembly.Module(readFileSync(new URL("checker.wasm", import.meta.url)));
    const settings = { ...given };
    const loaderOf = createRequire(import.meta.url)("./go.cjs") as LoaderOf;
    // Go runs only while it is asked, so it gets no timers, which would keep the process alive.
    const go = loaderOf({ ...this.#machine.globals, settings }, this.#machine.fs, () => undefined);
    go.exit = () => {
      settings.failure ??= "the checker has stopped";
    };
    const modeOf = (at: number, size: number): number => this.#machine.modeOf(this.#text(at, size));
    const instance = new WebAssembly.Instance(compiled, { ...go.importObject, umwelt: { tell: this.#tell, modeOf } });
    this.#exports = instance.exports as unknown as Exports;
    // It has opened the table, or failed to, by the time that this returns.
    go.run(instance).catch(() => undefined);
    if (settings.failure !== undefined) throw new Error(settings.failure);
  }

  ask(text: string, tableAlone: boolean): Decision | Value {
    const size = Buffer.byteLength(text);
    if (size > this.#input.size) {
      const room = Math.max(size, 2 * this.#input.size, 4096);
      this.#input = { at: this.#exports.reserve(room) >>> 0, size: room };
    }
    this.#view().write(text, this.#input.at, size);
    this.#answer = { source: "" };
    this.#machine.garbled = false;
    this.#exports.decide(size, Number(tableAlone));
    return this.#checkedAnswer();
  }

  #checkedAnswer(): Decision | Value {
    if (this.#answer.decision === undefined && this.#answer.value === undefined) throw new Error("it gave no answer");
    if (this.#machine.garbled) return denial("it reaches a file whose name is not UTF-8, which only the umwelt command and the broker can judge");
    return this.#answer as Decision | Value;
  }

  readonly #tell = (part: number, at: number, size: number): void => {
    const text = this.#text(at, size);
    const name = parts[part];
    if (name === undefined) (this.#answer.taints ??= []).push(text);
    else this.#answer[name] = name === "value" ? (JSON.parse(text) as string | null) : text;
  };

  #text(at: number, size: number): string {
    return this.#view().toString("utf8", at >>> 0, (at >>> 0) + size);
  }

  /** A view of Go's memory is emptied whenever that grows. */
  #view(): Buffer {
    if (this.#memory.length === 0) this.#memory = Buffer.from(this.#exports.mem.buffer);
    return this.#memory;
  }
}
