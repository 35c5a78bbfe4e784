// All that the page shows goes through here, and becomes text nodes.

/** @typedef {Node | string | false | undefined} Child */

/**
 * Spells out the characters that would hide or reorder their neighbours.
 * @param {string} text
 */
const visible = (text) =>
  text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (character) => `\\u${character.codePointAt(0)?.toString(16).padStart(4, "0")}`);

/**
 * @param {string} kind a tag and its classes, as in "span.pill.bad"
 * @param {Child[]} children
 */
export function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  for (const child of children) if (child) made.append(typeof child === "string" ? visible(child) : child);
  return made;
}

/**
 * @param {string} kind its classes
 * @param {string} key names it, so that it keeps the focus when it is drawn again
 * @param {() => void} pressed
 * @param {Child[]} children
 */
export function button(kind, key, pressed, ...children) {
  const made = element(`button.${kind}`, ...children);
  made.dataset.key = key;
  made.addEventListener("click", pressed);
  return made;
}

/** @param {string} id */
export const byID = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {Map<string, string>} */
const drawn = new Map();

/**
 * Fills a part of the page, unless what it is made from is as before: that would drop the user's selection.
 * @param {string} id
 * @param {unknown} source
 * @param {() => Child[]} make
 */
export function draw(id, source, make) {
  const state = JSON.stringify(source);
  if (drawn.get(id) === state) return;
  drawn.set(id, state);
  const part = byID(id);
  const focused = document.activeElement;
  const key = focused instanceof HTMLElement && part.contains(focused) && focused.dataset.key;
  part.replaceChildren(...element("div", ...make()).childNodes);
  [...part.querySelectorAll("button")].find((other) => other.dataset.key === key)?.focus({ preventScroll: true });
}

/** @type {(number: number, noun: string) => string} */
export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

/** @param {string} time */
export function clock(time) {
  const date = new Date(time);
  const day = date.toDateString() === new Date().toDateString() ? "" : date.toLocaleDateString([], { month: "short", day: "numeric" }) + " ";
  return day + date.toLocaleTimeString([], { hourCycle: "h23" });
}

/** @param {number} bytes */
export function size(bytes) {
  const step = Math.min(Math.floor(Math.log10(bytes || 1) / 3), 3);
  return `${(bytes / 1000 ** step).toFixed(step && 1)} ${["B", "kB", "MB", "GB"][step]}`;
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  if (milliseconds < 1000) return `${milliseconds} ms`;
  return milliseconds < 120_000 ? `${(milliseconds / 1000).toFixed(1)} s` : `${Math.round(milliseconds / 60_000)} min`;
}

/** @param {string[]} words */
export function commandLine(words) {
  const isScript = words.length === 4 && words[1] === "-c" && words[2] === "--";
  return isScript ? words[3] : words.map((word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}

/** @param {string} path */
export const lastName = (path) => path.slice(path.lastIndexOf("/") + 1);
