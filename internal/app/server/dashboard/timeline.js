// Connections and blocks, of all runs.

/** @import {Block, Connection, Run} from "./api.js" */
import { button, clock, commandLine, element, size } from "./text.js";

/**
 * @typedef {object} Allowing
 * @property {string[]} allowed
 * @property {boolean} isAdmin
 * @property {(host: string) => void} allow
 */

/**
 * @typedef {object} Moment
 * @property {string} time
 * @property {Run} run
 * @property {Block} [block]
 * @property {Connection} [connection]
 */

/** @type {(block: Block, allowing: Allowing) => HTMLElement | undefined} */
function allowControl(block, { allowed, isAdmin, allow }) {
  const host = /^allow it with --allow '?([\w.:[\]-]+)'?(,|$)/.exec(block.hint)?.[1];
  if (block.category !== "network" || !host) return undefined;
  if (allowed.includes(host)) return element("span.pill.good", "now allowed");
  if (!isAdmin) return undefined;
  const control = button("plain.allow", `allow ${host}`, () => allow(host), "Allow this host");
  control.title = `Let this server's sandboxes reach ${host}`;
  return control;
}

/** @type {(block: Block, run: Run) => HTMLElement} */
const blocked = (block, run) => element("code", block.what.startsWith(run.workspace + "/") ? block.what.slice(run.workspace.length + 1) : block.what);

/** @type {(block: Block, run: Run, allowing: Allowing) => HTMLElement} */
export const blockRow = (block, run, allowing) =>
  element("li", element("span.pill.bad", block.category), element("div", blocked(block, run), element("p.quiet", block.hint)), allowControl(block, allowing));

/**
 * Returns the newest first. A warm sandbox's walls and its commands tell of the same things, and the earlier in runs wins.
 * @param {Run[]} runs
 */
export function moments(runs) {
  /** @type {Map<string, Moment>} */
  const found = new Map();
  for (const run of runs) {
    for (const block of run.blocked) {
      const time = block.time ?? run.ended ?? run.started;
      const key = (/** @type {number} */ shift) => `${run.workspace} ${block.what} ${Math.floor(Date.parse(time) / 50) + shift}`;
      if (![-1, 0, 1].some((shift) => found.has(key(shift)))) found.set(key(0), { time, run, block });
    }
    for (const connection of run.connections) {
      const key = `${connection.host} ${connection.started}`;
      if (connection.verdict !== "blocked" && !found.has(key)) found.set(key, { time: connection.started, run, connection });
    }
  }
  return [...found.values()].sort((a, b) => Date.parse(b.time) - Date.parse(a.time));
}

/** @type {(moment: Moment, allowing: Allowing, choose: () => void) => HTMLElement} */
export function momentRow({ time, run, block, connection }, allowing, choose) {
  const source = button("source", `${run.id} ${time}`, choose, commandLine(run.command));
  if (block) {
    const facts = element("p.facts", element("span", clock(time)), element("span.bad", `${block.category} blocked`), source);
    return element("li.blocked", element("div", blocked(block, run), facts), allowControl(block, allowing));
  }
  const { host, port, verdict, bytes, count, inbound } = /** @type {Connection} */ (connection);
  const outcome = (verdict === "allowed" ? size(bytes) : "no answer") + (count > 1 ? ` in ${count}` : "");
  const facts = element("p.facts", element("span", clock(time)), element("span", outcome), source);
  return element(verdict === "allowed" ? "li.allowed" : "li.failed", element("div", element("code", inbound ? `published port ${port}` : `${host}:${port}`), facts));
}
