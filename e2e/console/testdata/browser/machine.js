// A scratch home folder with projects in it, a console, and a browser.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const world = `harnesses: [claude-code, codex]
discover: [{matcher: filesystem, root: "."}]
projections: [{type: exec, match: "*"}, {type: network, match: "*"}]
`;
const policy = `tool { allow: true; }
file:glob("/src/"), file:glob("/build/") { editable: true; }
file:glob("/docs/") { editable: ask; }
file#/.env { visible: false; }
exec, network { allow: ask; }
exec#ls, exec#cat, exec#rm, exec#rg { allow: true; }
`;

export class Machine {
  home = realpathSync(mkdtempSync(join(tmpdir(), "console-")));
  env = { HOME: this.home, PATH: process.env.PATH };

  project(name) {
    const root = join(this.home, name);
    const files = { "umwelt.world.yml": world, "umwelt.umw": policy, ".env": "KEY=1", "src/cart.js": "cart", "docs/guide.md": "guide", "build/app.js": "app", "build/app.css": "css" };
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      writeFileSync(join(root, path), text);
    }
    return root;
  }

  umwelt(args, options = {}) {
    return execFileSync(process.env.UMWELT, args, { env: this.env, cwd: this.home, encoding: "utf8", stdio: "pipe", ...options });
  }

  hook(harness, cwd, session_id, event) {
    return this.umwelt(["hook", harness], { cwd, input: JSON.stringify({ session_id, cwd, ...event }) });
  }

  call(harness, cwd, session, tool_name, tool_input) {
    return this.hook(harness, cwd, session, { hook_event_name: "PreToolUse", tool_name, tool_input });
  }

  // Codex cannot ask, so its calls are parked. This returns the approval's id, or the hook's answer.
  park(cwd, command, session = "9b1e40c2") {
    const answer = this.call("codex", cwd, session, "Bash", { command });
    return /approvals approve ([0-9a-f]+)/.exec(answer)?.[1] ?? answer;
  }

  waiting() {
    return this.umwelt(["approvals", "--json"]).split("\n").filter(Boolean).map((line) => JSON.parse(line).id);
  }

  async startConsole(cwd) {
    this.console = spawn(process.env.UMWELT, ["console"], { env: this.env, cwd, stdio: ["pipe", "pipe", "ignore"] });
    this.links = createInterface({ input: this.console.stdout })[Symbol.asyncIterator]();
    return (await this.links.next()).value;
  }

  async newLink() {
    this.console.stdin.write("\n");
    return (await this.links.next()).value;
  }

  async stop() {
    if (this.console?.exitCode === null) {
      this.console.kill();
      await once(this.console, "exit");
    }
    rmSync(this.home, { recursive: true, force: true });
  }
}

export function launch() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: [
      "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
      // No name is ever looked up.
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
}
