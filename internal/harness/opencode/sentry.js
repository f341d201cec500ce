// Written by `umwelt hook install opencode`, which also replaces any change to it.
// opencode goes on in silence without a plugin that it could not load, or was told to
// leave out. It does stop for a file in this folder that fails.
if (!Reflect.get(globalThis, Symbol.for("umwelt"))) {
  const reason = "umwelt's plugin is not loaded, so no call would be checked. Start opencode without --pure, or run: umwelt doctor";
  console.error(reason); // what is thrown reaches only its log
  throw new Error(reason);
}
export {};
