// Builds dist/: the service's types from its description, the checker from Go, and then the TypeScript.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";

import describe, { astToString } from "openapi-typescript";

process.chdir(join(import.meta.dirname, ".."));
const run = (program, args, env) =>
  execFileSync(program, args, { encoding: "utf8", env: { ...process.env, ...env }, stdio: ["ignore", "pipe", "inherit"] });

for (const folder of ["dist", "src/generated"]) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
}

const description = JSON.parse(readFileSync("../../docs/openapi.json", "utf8"));
writeFileSync("src/generated/service.ts", astToString(await describe(description, { emptyObjectsUnknown: true })));

run("go", ["build", "-trimpath", "-ldflags=-s -w", "-o", "dist/checker.wasm", "./wasm"], { GOOS: "js", GOARCH: "wasm" });

// Go's loader must be of the compiler's version. It is put in a function, so that it sets no global of the user's.
const goroot = run("go", ["env", "GOROOT"]).trim();
const loader = readFileSync(join(goroot, "lib/wasm/wasm_exec.js"), "utf8");
writeFileSync("dist/go.cjs", `module.exports = function (globalThis, fs, setTimeout) {\n${loader}\nreturn new globalThis.Go();\n};\n`);

execFileSync(process.execPath, ["node_modules/typescript/bin/tsc"], { stdio: "inherit" });
