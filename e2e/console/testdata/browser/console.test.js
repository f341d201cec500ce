// The steps share one console and one page, and run in order. With $UMWELT_SCREENSHOTS
// set to a folder, they leave pictures there; manual.png is the one in the manual.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, before, test } from "node:test";
import axe from "axe-core";
import { launch, Machine } from "./machine.js";

const m = new Machine();
const shop = m.project("shop");
const billing = m.project("billing");
const wide = { width: 1240, height: 900 };
const phone = { width: 360, height: 740 };
const complaints = [];
let browser, page, link;

async function open(address) {
  const context = await browser.newContext({ viewport: wide, locale: "en-GB" });
  context.setDefaultTimeout(120_000);
  const opened = await context.newPage();
  await opened.goto(address);
  return opened;
}

const card = (id, on = page) => on.locator(`#call-${id}`);
const settled = (id, on = page) => card(id, on).locator("form:not(.settling)").waitFor();
const place = (locator) => locator.evaluate((e) => JSON.stringify([e.getBoundingClientRect().top + scrollY, e.getBoundingClientRect().left]));

async function shoot(name, on = page, options = { fullPage: true }) {
  if (process.env.UMWELT_SCREENSHOTS) await on.screenshot({ path: join(process.env.UMWELT_SCREENSHOTS, `${name}.png`), animations: "disabled", caret: "initial", ...options });
}

// Light and wide, then dark and narrow: nothing sticks out, and axe finds no fault.
async function inspect(name, on = page) {
  await on.waitForFunction(() => !document.querySelector(".settling"));
  await on.evaluate(axe.source);
  for (const [colorScheme, size] of [["dark", phone], ["light", wide]]) {
    await on.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    await on.setViewportSize(size);
    await shoot(`${name}-${colorScheme}`, on);
    assert.equal(await on.evaluate(() => document.documentElement.scrollWidth), size.width);
    const faults = await on.evaluate(async () => (await axe.run({ exclude: ".finished" }, { preload: false })).violations.map((v) => `${v.id}: ${v.nodes[0].html}`));
    assert.deepEqual(faults, []);
  }
}

before(async () => {
  [browser, link] = await Promise.all([launch(), m.startConsole(shop)]);
  page = await open("about:blank");
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (line) => line.type() === "error" && complaints.push(line.text()));
  page.on("dialog", (dialog) => complaints.push(dialog.message()));
});
after(() => Promise.all([browser.close(), m.stop()]));

test("a link signs in once, and the page starts empty", async () => {
  await page.goto(link);
  await page.getByText("Nothing waits").waitFor();
  await page.getByText("No calls yet").waitFor();
  await page.locator("#authority tr", { hasText: ".env" }).getByText("hidden").waitFor();
  await inspect("empty");
  assert.ok(!page.url().includes(link.split("#")[1]));
  // The bare address finds the session again.
  await page.goto(new URL(link).origin);
  await page.getByText("Nothing waits").waitFor();

  const second = await open(link);
  await second.getByText("not known, or it has been used").waitFor();
  await inspect("sign-in", second);
  await second.goto(await m.newLink());
  await second.getByText("Nothing waits").waitFor();
  await second.context().close();
});

test("activity and causes arrive by themselves", async () => {
  const bash = (root, session, command) => m.call("claude-code", root, session, "Bash", { command });
  bash(billing, "c07d55e1", "rg invoice src");
  for (const command of ["git status", "ls src", "git status", "rm -r build", "git status --short", "cat .env"]) bash(shop, "5f2a7c19", command);
  rmSync(join(shop, "build"), { recursive: true });
  m.hook("codex", shop, "9b1e40c2", { hook_event_name: "UserPromptSubmit", prompt: "Fix the rounding in the cart, and push it for review." });
  const id = m.park(shop, "git push origin cart-rounding");

  await card(id).getByText("Fix the rounding in the cart").waitFor();
  await page.locator(".project", { hasText: "~/billing" }).getByText("rg invoice src").waitFor();
  await page.locator(".calls li", { hasText: "cat .env" }).getByText("denied", { exact: true }).waitFor();
  assert.equal(await page.title(), "(1) umwelt");
  await page.locator(".causes .rule", { hasText: ":command(status)" }).waitFor();
  await page.locator(".causes h3", { hasText: "git push" }).waitFor();
  await inspect("busy");
  await page.evaluate(() => document.querySelector(".who").remove());
  await shoot("manual", page, {});
});

test("a call is denied and approved by keyboard", async () => {
  const command = "git push origin cart-rounding";
  const [first] = m.waiting();
  await settled(first);
  await card(first).getByLabel("Message to the agent").focus();
  await page.keyboard.type("rebase first");
  await page.keyboard.press("Enter"); // this alone must not answer
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await card(first).getByText("Denied.").waitFor();
  assert.match(m.park(shop, command), /rebase first/);

  const second = m.park(shop, command);
  await settled(second);
  for (let presses = 0; presses < 4; presses++) await page.keyboard.press("Tab");
  await page.keyboard.press("Space");
  await card(second).getByText("Approved.").waitFor();
  assert.doesNotMatch(m.park(shop, command), /deny|^[0-9a-f]{16}$/);
});

test("an update moves neither the focus nor a call", async () => {
  const [above, mine] = [m.park(shop, "make deploy"), m.park(shop, "make release")];
  await settled(mine);
  const [field, approve] = [card(mine).getByLabel("Message to the agent"), card(mine).getByRole("button", { name: "Approve" })];
  await field.fill("half a sent");
  const was = await place(approve);
  // A click that lands on a call at the moment that it appears does nothing.
  await page.evaluate(() => {
    const cards = document.querySelector(".cards");
    const watcher = new MutationObserver(() => {
      const button = cards.lastElementChild.querySelector("[value=approve]");
      button.click();
      window.wasSent = button.form.matches(".sending");
      watcher.disconnect();
    });
    watcher.observe(cards, { childList: true });
  });

  m.umwelt(["approvals", "deny", above]);
  const later = m.park(shop, "make clean");
  await card(above).getByText("Answered elsewhere").waitFor();
  await page.locator(".calls").getByText("make clean").waitFor();
  await settled(later);
  assert.equal(await page.evaluate(() => window.wasSent), false);
  assert.equal(await place(approve), was);
  assert.equal(await field.evaluate((e) => e === document.activeElement && e.value), "half a sent");
  assert.deepEqual(m.waiting(), [mine, later]);
  await shoot("finished");

  await page.getByRole("button", { name: "Clear finished" }).click();
  assert.equal(await page.locator(".card").count(), 2);
  for (const id of [mine, later]) m.umwelt(["approvals", "deny", id]);
});

test("an agent's text stays text", async () => {
  const id = m.park(shop, "make '<img src=x onerror=alert(1)></dd><button>Approve</button>' \u202egnp.exe\u200b \x1b[2J\n\nmake " + "x".repeat(200));
  await settled(id);
  await page.locator(".calls").getByText("onerror").first().waitFor();
  assert.equal(await page.locator("main img, dl button, .calls button").count(), 0);
  assert.deepEqual(await card(id).locator(".arguments .mark").allTextContents(), ["U+202E", "U+200B", "U+001B"]);
  assert.doesNotMatch(await page.locator("main").innerText(), /[\u202e\u200b\x1b]/);
  await inspect("hostile");
  m.umwelt(["approvals", "deny", id]);
});

test("a long call is approved only where all of it is shown", async () => {
  const id = m.park(shop, "make a" + "\n".repeat(300) + "make the-end");
  await settled(id);
  assert.equal(await card(id).getByRole("button", { name: "Approve" }).count(), 0);
  await card(id).getByRole("link", { name: "Read it all" }).click();
  await page.getByRole("link", { name: "All calls" }).waitFor();
  await page.waitForLoadState();
  assert.match(await card(id).locator(".arguments").innerText(), /make the-end/);
  await settled(id);
  await card(id).getByRole("button", { name: "Approve" }).click();
  await card(id).getByText("Approved.").waitFor();
  await page.getByRole("link", { name: "All calls" }).click();
});

test("undo brings files back", async () => {
  const undo = page.locator(".undo", { hasText: "rm -r build" });
  await undo.locator("summary").click();
  await undo.getByText("build/app.css").waitFor();
  await undo.locator("form:not(.settling)").waitFor();
  await shoot("undo");
  await undo.getByRole("button", { name: "Restore" }).click();
  await undo.getByText("Restored 2 files.").waitFor();
  assert.equal(readFileSync(join(shop, "build/app.js"), "utf8"), "app");
  assert.deepEqual(complaints, []);
});

test("a page on another port gets no cookie, and can neither frame the console nor act on it", async () => {
  const id = m.park(shop, "make publish");
  await settled(id);
  const cookies = [];
  const foreign = createServer((request, response) => {
    cookies.push(request.headers.cookie ?? "");
    response.setHeader("Content-Type", "text/html");
    response.end("<title>An agent's server</title>");
  }).listen(0, "127.0.0.1");
  await once(foreign, "listening");
  const other = await page.context().newPage();
  await other.goto(`http://127.0.0.1:${foreign.address().port}/s/`);
  foreign.close();
  assert.deepEqual(new Set(cookies), new Set([""]));

  // It is even told the secrets of the form.
  const form = await card(id).locator("form").evaluate((f) => ({ action: f.action, shown: f.elements.shown.value, page: location.href }));
  await other.evaluate((src) => new Promise((onload) => document.body.append(Object.assign(document.createElement("iframe"), { src, onload }))), form.page);
  assert.equal(await other.frames()[1].locator(".card").count(), 0);
  await other.evaluate(({ action, shown }) => {
    document.body.innerHTML = `<form method=post action="${action}"><input name=shown value="${shown}"><input name=answer value=approve></form>`;
    document.forms[0].submit();
  }, form);
  await other.getByText("Only the console's own page").waitFor();
  assert.deepEqual(m.waiting(), [id]);
  await other.close();
});

test("an approver sees only the calls that wait, and needs no script", async () => {
  const token = m.umwelt(["approvers", "add", "on-call"]).trim();
  const context = await browser.newContext({ viewport: phone, javaScriptEnabled: false });
  context.setDefaultTimeout(120_000);
  const plain = await context.newPage();
  await plain.goto(new URL(link).origin);
  await plain.getByLabel("Token").fill(token);
  await plain.keyboard.press("Enter");
  await plain.getByText("make publish").first().waitFor();
  assert.equal(await plain.locator("#activity, #review").count(), 0);
  await shoot("approver", plain);
  await plain.getByRole("button", { name: "Approve" }).click();
  await plain.getByText("Approved.").waitFor();
  assert.match(m.umwelt(["audit", "export"]), /"by":"on-call"/);
});

test("the page says when the console has gone", async () => {
  m.console.kill();
  await page.getByText("Not connected").waitFor();
});
