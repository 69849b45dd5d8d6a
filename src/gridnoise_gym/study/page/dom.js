// Helpers for all scripts. The page knows no rules: it draws the state that the server sends, and
// sends one answer to it.

const $ = (id) => document.getElementById(id);
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const say = (id, text) => { $(id).textContent = text; };
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const fixed = (value, digits) => (Number(value.toFixed(digits)) + 0).toFixed(digits);
const points = (value) => fixed(value, Number.isInteger(value) ? 0 : 1);
const once = (element, type) =>
  new Promise((resolve) => element.addEventListener(type, resolve, { once: true }));
const openedDialog = () => document.querySelector("dialog[open]");
const isCompact = () => matchMedia("(max-width: 52rem), (max-height: 30rem)").matches;
const mayTap = () => isCompact() || matchMedia("(pointer: coarse)").matches;

/** Parse a number that was typed with a decimal point or comma. Return its `value`, or a `fault` in words. */
function typedNumber(typed) {
  const text = typed.normalize("NFKC").trim().replace(/^[−–]/, "-");
  const value = Number(text.replace(",", "."));
  if (!/^[-+]?(\d+[.,]?\d*|[.,]\d+)$/.test(text) || !Number.isFinite(value)) {
    return { fault: "Enter a plain number, such as 7.5 or 1000, with no mark for thousands." };
  }
  // "25.000" and "25,000" are each 25 in some countries, and 25000 in others.
  if (/^[-+]?[1-9]\d{0,2}[.,]\d{3}$/.test(text)) {
    const [thousands, decimals] = [text.replace(/[.,]/, ""), text.endsWith("0") ? value : `${text}0`];
    return { fault: `“${text}” can be read in two ways. Enter ${thousands} if you mean thousands, or ${decimals} if not.` };
  }
  return { value };
}

/**
 * Fill an element with HTML. Use this only for the HTML that the server makes of a study's texts: all other
 * text must go through `say`.
 */
function sayHtml(id, html) {
  $(id).innerHTML = html;
  for (const link of $(id).querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noopener" });
}

function showOnly(ids, shown) {
  for (const id of ids) $(id).hidden = id !== shown;
}

const isFramed = window !== top;
document.body.classList.toggle("framed", isFramed);

history.scrollRestoration = "manual";
/** Scroll to the top. In a frame, which may be taller than the window, this scrolls the outer page too. */
const scrollToTop = () => document.body.scrollIntoView();

function showSection(id) {
  if (!$(id).hidden) return;
  showOnly(["welcome", "briefing", "play", "form", "done", "failure"], id);
  $("pause").hidden = id !== "play";
  scrollToTop();
}

/** Record what the page is waiting for, so that a program that drives the page can tell. */
function nowAwaiting(what) {
  if (what) document.body.dataset.awaiting = what;
  else delete document.body.dataset.awaiting;
}

const SETTLE_MS = 600;

/** Wait for a click on a button, after a delay that rules out a double click from the screen before. */
async function deliberateClick(id, what) {
  $(id).disabled = true;
  await sleep(SETTLE_MS);
  $(id).disabled = false;
  $(id).focus({ preventScroll: true });
  nowAwaiting(what);
  await once($(id), "click");
  $(id).disabled = true;
  nowAwaiting(null);
}

// Repeats of a held Enter are ignored, or they would play step after step, past the end of the game.
addEventListener("keydown", (event) => event.code.endsWith("Enter") && event.repeat && event.preventDefault());
