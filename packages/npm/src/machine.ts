import { spawnSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

type Callback = (error: unknown, value?: unknown) => void;

interface Ran {
  failure?: string;
  succeeded?: boolean;
  output?: Uint8Array;
}

/** Stands in for bytes that are not UTF-8, when either Go or Node makes a string of them. */
const replacement = "\ufffd";
const missing = { code: "ENOENT" };

/**
 * What Go's runtime takes for its global object: the disk, to read only, and a way to ask git.
 * Every callback is called at once, so that a decision needs no turn of the event loop.
 */
export class Machine {
  /** Says that a name was met which JavaScript cannot spell, so that a file may have been missed. */
  garbled = false;

  readonly #spelt = <Name extends string | string[]>(name: Name): Name => {
    if (String(name).includes(replacement)) this.garbled = true;
    return name;
  };

  readonly fs = {
    constants: fs.constants,
    lstat: atOnce((name: string) => fs.lstatSync(this.#spelt(name), { throwIfNoEntry: false }) ?? missing),
    stat: atOnce((name: string) => fs.statSync(this.#spelt(name))),
    readlink: atOnce((name: string) => this.#spelt(fs.readlinkSync(this.#spelt(name)))),
    readdir: atOnce((name: string) => this.#spelt(fs.readdirSync(this.#spelt(name)))),
    // A pipe must not block the whole process.
    open: atOnce((name: string, flags: number) => fs.openSync(this.#spelt(name), (flags & fs.constants.O_DIRECTORY) | fs.constants.O_NONBLOCK)),
    fstat: atOnce((fd: number) => fs.fstatSync(fd)),
    read: atOnce((fd: number, into: Uint8Array, from: number, size: number, at: number | null) => fs.readSync(fd, into, from, size, at)),
    close: atOnce(fs.closeSync),
    // Only the runtime writes, and only its last words.
    writeSync: (_: number, text: Uint8Array): number => fs.writeSync(2, text),
  };

  /** Is called by internal/base/system: a file's mode, 0 if it is missing, or -1 to have Go ask in full. */
  modeOf(name: string): number {
    try {
      return fs.lstatSync(this.#spelt(name), { throwIfNoEntry: false })?.mode ?? 0;
    } catch {
      return -1;
    }
  }

  /** Go's loader and package syscall look for these. */
  readonly globals = { process, path, crypto, performance, TextEncoder, TextDecoder, Object, Array, Uint8Array, Date, fs: this.fs, runProgram };
}

function atOnce(call: (...args: never[]) => unknown): (...args: unknown[]) => void {
  return (...args) => {
    const callback = args.pop() as Callback;
    let value: unknown;
    try {
      value = call(...(args as never[]));
    } catch (error) {
      callback(error);
      return;
    }
    callback(value === missing ? missing : null, value);
  };
}

/** Is called by internal/shell/gitrepo, with NULs between the words and between the variables. */
function runProgram(words: string, cwd: string, variables: string, patienceMs: number): Ran {
  const [program = "", ...args] = words.split("\0");
  const pairs = variables.split("\0").map((variable) => variable.split(/=(.*)/s, 2) as [string, string]);
  const ran = spawnSync(program, args, {
    cwd,
    env: Object.fromEntries(pairs),
    stdio: ["ignore", "pipe", "ignore"],
    timeout: Math.max(patienceMs, 1),
    killSignal: "SIGKILL",
    maxBuffer: 1 << 30,
  });
  return ran.error ? { failure: ran.error.message } : { succeeded: ran.status === 0, output: ran.stdout };
}
