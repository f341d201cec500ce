import { isPlain } from "./json.js";

/** Refuses what a constructor does not take. Were a misspelt `url` or `policies` passed over, another policy would be in force. */
export function checkOptions<Options>(owner: string, options: Options, known: Record<keyof Options, true>): void {
  const isKnown = isPlain(options) && Object.keys(options).every((name) => Object.hasOwn(known, name));
  if (!isKnown) throw new TypeError(`${owner} takes one plain object, with only these options: ${Object.keys(known).join(", ")}`);
}
