import { malformed } from "./refusal.js";

/** As deep as the broker reads. It also ends a cycle. */
const maxDepth = 200;

export function isPlain(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  // The second test is for an object of another realm, as under a test runner.
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Copies all that `encode` accepts, so that nobody can change it between the decision and the tool. */
export function copy(value: unknown, depth = 0): unknown {
  if (typeof value !== "object" || depth > maxDepth) return value;
  if (Array.isArray(value)) return Array.from(value, (item) => copy(item, deeper(depth)));
  if (isPlain(value)) return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, copy(item, deeper(depth))]));
  if (value instanceof Date) return new Date(value.getTime());
  if (value instanceof URL) return new URL(value.href);
  return value;
}

function deeper(depth: number): number {
  if (depth >= maxDepth) throw malformed(`the arguments nest more than ${maxDepth} deep, or hold themselves`);
  return depth + 1;
}

/**
 * Writes JSON that means just what the value does. `JSON.stringify` would turn NaN into null
 * and a Map into {}, so that the policy would judge one thing and the tool get another.
 */
export function encode(value: unknown, name = "args", depth = 0): string {
  switch (typeof value) {
    case "string":
      if (!value.isWellFormed()) throw unfit(name, "text with half of a surrogate pair");
      return JSON.stringify(value);
    case "number":
      if (!Number.isFinite(value)) throw unfit(name, String(value));
      return String(value);
    case "bigint":
    case "boolean":
      return String(value);
    case "object":
      return value === null ? "null" : encodeObject(value, name, deeper(depth));
    default:
      throw unfit(name, `of type ${typeof value}`);
  }
}

function encodeObject(value: object, name: string, depth: number): string {
  if (Array.isArray(value)) return `[${Array.from(value, (item) => encode(item, name, depth)).join(",")}]`;
  if (isPlain(value)) {
    let members = "";
    for (const key of Object.keys(value)) {
      const item = value[key];
      if (item !== undefined) members += `${members && ","}${encode(key, name)}:${encode(item, key, depth)}`;
    }
    return `{${members}}`;
  }
  if (value instanceof Date && !Number.isNaN(value.getTime())) return `"${value.toISOString()}"`;
  if (value instanceof URL) return JSON.stringify(value.href);
  throw unfit(name, value instanceof Date ? "an invalid Date" : `a ${value.constructor.name}`);
}

function unfit(name: string, what: string): Error {
  return malformed(`${JSON.stringify(name.slice(0, 80))} is ${what}, which a policy cannot judge: pass JSON data, a BigInt, a Date or a URL`);
}

/** Reads JSON. A number that JavaScript would round is kept as its text, so that an approver sees the true amount. */
export function decode(text: string): unknown {
  if (!/[\d.]{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value: unknown, context?: { source?: string }) => {
    const isLong = typeof value === "number" && (context?.source?.length ?? 0) >= 16;
    return isLong && String(value) !== context?.source ? context?.source : value;
  });
}
