import { isPlain } from "./json.js";
import { malformed } from "./refusal.js";

type Piece = string | Uint8Array;

/**
 * All the text and bytes in a result, in one buffer for the broker to search. Masking
 * keeps offsets, so a result that held a secret can be put together again in its own shape.
 */
export class Texts {
  readonly data: Buffer;
  readonly #value: unknown;
  /** Where each piece starts in `data`, by its text, or by the object that holds its bytes. */
  readonly #starts = new Map<unknown, { from: number; to: number }>();

  constructor(value: unknown) {
    this.#value = value;
    const pieces: Piece[] = [];
    let size = 0;
    walk(value, new Map(), (piece, owner) => {
      if (!this.#starts.has(owner)) {
        const to = size + Buffer.byteLength(piece);
        this.#starts.set(owner, { from: size, to });
        pieces.push(piece);
        size = to + 1; // a NUL keeps two pieces from being taken for one
      }
      return undefined;
    });
    this.data = Buffer.alloc(size);
    let at = 0;
    for (const piece of pieces) {
      at += 1 + (typeof piece === "string" ? this.data.write(piece, at) : Buffer.from(piece).copy(this.data, at));
    }
  }

  /** Returns the result with its secrets masked. The parts that held none are the same objects. */
  rebuild(masked: Buffer): unknown {
    return walk(this.#value, new Map(), (_, owner) => {
      const span = this.#starts.get(owner);
      if (!span) throw malformed("it changed while it was searched for secrets");
      const bytes = masked.subarray(span.from, span.to);
      return bytes.equals(this.data.subarray(span.from, span.to)) ? undefined : bytes;
    });
  }
}

/** Is shown each piece, and returns what is to replace it, if anything. */
type Visit = (piece: Piece, owner: unknown) => Buffer | undefined;

const inProgress = Symbol();
const inCycle = Symbol();

/** Returns the value itself, unless a piece in it is replaced. */
function walk(value: unknown, seen: Map<object, unknown>, visit: Visit): unknown {
  if (typeof value === "string" || typeof value === "number" || typeof value === "bigint") {
    return visit(String(value), String(value))?.toString() ?? value;
  }
  if (typeof value !== "object" || value === null) return value;
  if (seen.has(value)) {
    const known = seen.get(value);
    if (known !== inProgress && known !== inCycle) return known;
    seen.set(value, inCycle);
    return value;
  }
  seen.set(value, inProgress);
  const walked = walkObject(value, (part) => walk(part, seen, visit), visit);
  // The copy would still lead back to the original.
  if (walked !== value && seen.get(value) === inCycle) throw malformed("it holds a secret, and holds itself");
  seen.set(value, walked);
  return walked;
}

function walkObject(value: object, inner: (part: unknown) => unknown, visit: Visit): unknown {
  const changed = (parts: unknown[]): unknown[] | undefined => {
    const walked = parts.map(inner);
    return walked.some((part, i) => !Object.is(part, parts[i])) ? walked : undefined;
  };
  const members = (entries: [unknown, unknown][]): [string, unknown][] | undefined => {
    const flat = changed(entries.flat(1));
    return flat && entries.map((_, i) => [flat[2 * i] as string, flat[2 * i + 1]]);
  };

  if (Array.isArray(value)) return changed(value) ?? value;
  if (ArrayBuffer.isView(value)) return visit(new Uint8Array(value.buffer, value.byteOffset, value.byteLength), value) ?? value;
  if (value instanceof ArrayBuffer) {
    const masked = visit(new Uint8Array(value), value);
    return masked ? Uint8Array.from(masked).buffer : value;
  }
  if (value instanceof Set) {
    const items = changed([...value]);
    return items ? new Set(items) : value;
  }
  if (value instanceof Map) {
    const entries = members([...(value as Map<unknown, unknown>)]);
    return entries ? new Map(entries) : value;
  }
  if (value instanceof String) return changed([value.valueOf()])?.[0] ?? value;
  if (value instanceof Error) return walkError(value, inner);
  if (isUnread(value)) throw malformed("it holds a stream or a promise, which cannot be searched for secrets: read it in the tool");
  // An instance that held a secret becomes the plain data that a model would have been shown.
  if ("toJSON" in value && typeof value.toJSON === "function") {
    const data = changed([(value as { toJSON(): unknown }).toJSON()]);
    if (data) return data[0];
  }
  const entries = members(Object.entries(value));
  return entries ? Object.fromEntries(entries) : value;
}

/** An error that holds a secret anywhere becomes only its masked message, as in Go. */
function walkError(error: Error, inner: (part: unknown) => unknown): Error {
  const message = inner(error.message) as string;
  // An HTTP client's error leads to its sockets and much else, so only plain data is followed.
  const attached = (Object.values(error) as unknown[]).filter((part) => typeof part !== "object" || Array.isArray(part) || isPlain(part));
  const parts: unknown[] = [error.stack, error.cause, ...(error instanceof AggregateError ? (error.errors as unknown[]) : []), ...attached];
  let isClean = message === error.message;
  for (const part of parts) {
    try {
      isClean = Object.is(inner(part), part) && isClean;
    } catch {
      return new Error(message); // what cannot be searched is left behind
    }
  }
  return isClean ? error : new Error(message);
}

function isUnread(value: object): boolean {
  const isIterator = "next" in value && typeof value.next === "function";
  return isIterator || Symbol.asyncIterator in value || value instanceof Promise || value instanceof Response || value instanceof Blob;
}
