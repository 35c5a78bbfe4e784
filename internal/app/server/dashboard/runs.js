// The list of runs, and the one that is chosen.

/** @import {Run} from "./api.js" */
/** @import {Undoing} from "./changes.js" */
/** @import {Allowing} from "./timeline.js" */
import { changeFacts, changesView } from "./changes.js";
import { button, clock, commandLine, duration, element, lastName } from "./text.js";
import { blockRow } from "./timeline.js";

/**
 * A warm sandbox's walls have a record of their own.
 * @param {Run} run
 */
export const isWalls = (run) => run.command[0] === "cordon" && run.command[1] === "up";

/** @param {Run} run */
function statusPill(run) {
  if (run.status !== "exited") return element(run.status === "running" ? "span.pill.live" : "span.pill.bad", run.status);
  if (run.undoes.length > 0) {
    return run.exit_code === 0 ? element("span.pill.good", "undo") : element("span.pill.bad", "partial undo");
  }
  return element(run.exit_code === 0 ? "span.pill.good" : "span.pill.bad", `exit ${run.exit_code}`);
}

/**
 * @param {Run} run
 * @param {boolean} isChosen
 * @param {() => void} choose
 */
export function runRow(run, isChosen, choose) {
  const facts = element(
    "span.facts",
    element("span", clock(run.started)),
    element("span", lastName(run.workspace)),
    run.blocked.length > 0 && element("span.bad", `${run.blocked.length} blocked`),
    run.held_count > 0 && element("span.bad", `${run.held_count} held`),
    ...changeFacts(run).map((fact) => element("span", fact)),
  );
  const row = button("run", run.id, choose, element("code", commandLine(run.command)), statusPill(run), facts);
  row.setAttribute("aria-current", String(isChosen));
  return element("li", row);
}

/** @param {Run} run */
function heldView(run) {
  const shown = run.held.slice(0, 50);
  const rows = shown.map((write) =>
    element("li", element("span.pill.bad", "held"), element("div", element("code", write.path), element("p.quiet", write.reason))),
  );
  const more = run.held_count > shown.length ? `And ${run.held_count - shown.length} more. ` : "";
  return element(
    "div",
    element("div.title", element("h3", "Held for review")),
    element("ul.blocks", ...rows),
    element("p.quiet", `${more}The run did not change these files. In the workspace, cordon review applies or drops what still waits.`),
  );
}

/** @type {(run: Run, undoing: Undoing, allowing: Allowing) => HTMLElement[]} */
export function runView(run, undoing, allowing) {
  const workspace = Object.assign(element("span", lastName(run.workspace)), { title: run.workspace });
  const facts = [run.ended && duration(Date.parse(run.ended) - Date.parse(run.started)), run.backend !== "none" && run.backend, run.id];
  const head = element(
    "div.head",
    element("div.title", element("code.command", commandLine(run.command)), statusPill(run)),
    element("p.facts", workspace, ...facts.map((fact) => fact && element("span", fact)), run.backend === "none" && element("span.bad", "no sandbox")),
  );
  const blocks = run.blocked.map((block) => blockRow(block, run, allowing));
  const body = element(
    "div.body",
    ...run.warnings.map((warning) => element("p.warning", warning)),
    blocks.length > 0 && element("div", element("div.title", element("h3", "Blocked")), element("ul.blocks", ...blocks)),
    run.held_count > 0 && heldView(run),
    changesView(run, undoing),
  );
  return [head, body];
}
