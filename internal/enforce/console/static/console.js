// @ts-check
// Keeps the page up to date. The server renders all of it, and it works without this.
//
// No update may make a person answer another call than the one that they meant. So the
// calls that wait come first on the page, a new one goes to the end, and one that has
// ended keeps its place. A button that has just appeared or moved ignores a click.

import { morph } from "./morph.js";

/** How long a button stays deaf after it has appeared or moved, in milliseconds. */
const SETTLING = 800;
/** How long the last finished calls stay once nothing waits. */
const LINGERING = 8000;

const session = document.body.dataset.session ?? "/";
const waiting = element("#waiting");
const cards = element("#waiting .cards");
const clear = element("#clear");

/** @param {string} selector
 * @param {ParentNode} within */
function element(selector, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/** @param {ParentNode} within */
function actingForms(within = document) {
  return [...within.querySelectorAll("form")].filter((form) => form.hasAttribute("data-acts"));
}

/** @type {WeakMap<HTMLFormElement, number>} */
const settling = new WeakMap();

/** @param {HTMLFormElement} form */
function unsettle(form) {
  form.classList.add("settling");
  clearTimeout(settling.get(form));
  settling.set(form, setTimeout(() => form.classList.remove("settling"), SETTLING));
}

/** Makes a change to the page, and deafens each form that it brings in or shifts.
 * @param {() => void} change */
function changing(change) {
  const before = new Map(actingForms().map((form) => [form, form.getBoundingClientRect().top]));
  change();
  for (const form of actingForms()) {
    const was = before.get(form);
    if (was === undefined || Math.abs(was - form.getBoundingClientRect().top) > 1) unsettle(form);
  }
}

/** Ends a form for good. Its buttons stay focusable, so that the keyboard keeps its place.
 * @param {HTMLFormElement} form
 * @param {string} outcome */
function finish(form, outcome) {
  form.classList.add("finished");
  for (const button of form.querySelectorAll("button")) button.setAttribute("aria-disabled", "true");
  for (const input of form.querySelectorAll("input")) input.readOnly = true;
  element("output", form).textContent = outcome;
}

let lastFinished = 0;

/** @param {Element} card */
function finishCard(card) {
  card.classList.add("finished");
  lastFinished = Date.now();
  clear.hidden = document.body.hasAttribute("data-alone");
}

/** Takes the finished calls away, but for one that has the focus. */
function clearFinished() {
  changing(() => {
    for (const card of cards.querySelectorAll(".card.finished")) {
      if (!card.contains(document.activeElement)) card.remove();
    }
    clear.hidden = !cards.querySelector(".card.finished") && document.activeElement !== clear;
  });
}

/** @param {SubmitEvent} event */
async function act(event) {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.hasAttribute("data-acts")) return;
  event.preventDefault();
  if (form.matches(".settling, .sending, .finished")) return;
  const body = new URLSearchParams();
  for (const [name, value] of new FormData(form, event.submitter)) body.append(name, String(value));
  form.classList.add("sending");
  // Only the keyboard needs its place kept, which would keep a finished call on the page.
  if (!event.submitter?.matches(":focus-visible")) event.submitter?.blur();
  let outcome = "The console cannot be reached, so this may not have been done.";
  let isOver = false;
  try {
    const answer = await fetch(form.action, { method: "POST", body, headers: { Accept: "text/plain" } });
    outcome = (await answer.text()).trim();
    isOver = answer.ok || answer.status === 410;
  } catch {
    // The outcome says so.
  }
  changing(() => {
    form.classList.remove("sending");
    element("output", form).textContent = outcome;
    if (!isOver) return;
    finish(form, outcome);
    const card = form.closest(".card");
    if (card) finishCard(card);
  });
}

/** @param {HTMLElement} next */
function updateWaiting(next) {
  for (const card of cards.querySelectorAll(".card:not(.finished)")) {
    // The outcome of a person's own answer is on its way.
    if (next.querySelector(`#${card.id}`) || card.querySelector(".sending")) continue;
    for (const form of actingForms(card)) finish(form, "Answered elsewhere, or expired.");
    finishCard(card);
  }
  const fresh = [...next.querySelectorAll(".card")].filter((card) => !document.getElementById(card.id));
  cards.append(...fresh);
  for (const part of [".total", ".more"]) element(part, waiting).textContent = element(part, next).textContent;
  Object.assign(waiting.dataset, { version: next.dataset.version, count: next.dataset.count });
  if (fresh.length > 0) element("#news").textContent = `Calls that wait for approval: ${next.dataset.count}`;
  showCount();
}

function showCount() {
  document.title = waiting.dataset.count === "0" ? "umwelt" : `(${waiting.dataset.count}) umwelt`;
}

/** Shows times in the person's own zone, with the day unless it is today.
 * @param {ParentNode} within */
function localise(within) {
  for (const time of within.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const isNear = at.toDateString() === new Date().toDateString() || at > new Date();
    time.title = at.toLocaleString();
    time.textContent = isNear
      ? at.toLocaleTimeString([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23" })
      : at.toLocaleDateString([], { day: "numeric", month: "short" });
  }
}

/** @param {string} state
 * @param {string} words */
function showLink(state, words) {
  const link = element("#link");
  if (link.className !== state) Object.assign(link, { className: state, textContent: words });
}

/** Fetches a part of the page. It is parsed as a document in which nothing runs or loads.
 * @param {string} address
 * @returns {Promise<HTMLElement | null>} nothing if it is unchanged or cannot be had */
function fetchPart(address) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", session + address);
    request.responseType = "document";
    request.timeout = 30000;
    request.onloadend = () => {
      if (request.status === 200 || request.status === 204) showLink("live", "Live");
      else showLink("lost", request.status === 401 ? "Signed out" : "Not connected");
      const part = request.status === 200 ? request.responseXML?.body.firstElementChild : null;
      resolve(part instanceof HTMLElement ? part : null);
    };
    request.send();
  });
}

/** Does a step again and again, with a pause in milliseconds that it returns.
 * @param {() => Promise<number>} step */
async function repeat(step) {
  for (let pause = 500; ; pause = await step()) await new Promise((resume) => setTimeout(resume, pause));
}

/** Brings a part up to date, if anybody can see it.
 * @param {HTMLElement} part
 * @param {string} address */
async function refresh(part, address) {
  const next = document.hidden ? null : await fetchPart(address);
  if (!next) return;
  localise(next);
  changing(() => morph(part, next));
}

function keepUpToDate() {
  repeat(async () => {
    const next = await fetchPart(`waiting?seen=${waiting.dataset.version}`);
    if (next) {
      localise(next);
      changing(() => updateWaiting(next));
    }
    // Clearing moves what is below, so it waits until that is no call, or is out of sight.
    const isQuiet = !cards.querySelector(".card:not(.finished)") && Date.now() - lastFinished > LINGERING;
    if (!clear.hidden && (isQuiet || document.hidden)) clearFinished();
    return 1000;
  });
  const activity = document.getElementById("activity");
  const review = document.getElementById("review");
  if (!activity || !review) return;
  repeat(async () => {
    await refresh(activity, "activity");
    return 2000;
  });
  repeat(async () => {
    await refresh(review, `review?project=${encodeURIComponent(review.dataset.project ?? "")}`);
    return review.hasAttribute("data-working") ? 500 : 5000;
  });
}

document.addEventListener("submit", act);
document.addEventListener("visibilitychange", () => actingForms().forEach(unsettle));
clear.addEventListener("click", clearFinished);
actingForms().forEach(unsettle);
localise(document);
if (!document.body.hasAttribute("data-alone")) {
  showCount();
  keepUpToDate();
}
localStorage.setItem("session", session);
