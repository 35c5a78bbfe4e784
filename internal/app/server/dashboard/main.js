// The page's state, and what keeps it current.

/** @import {Config, Diff, Outcome, Run} from "./api.js" */
import { Unauthorized, call, hasToken, listen, setToken } from "./api.js";
import { describeOutcome, hasDiff } from "./changes.js";
import { policyView } from "./policy.js";
import { isWalls, runRow, runView } from "./runs.js";
import { byID, draw, element } from "./text.js";
import { momentRow, moments } from "./timeline.js";

const mostMoments = 200;
// Runs that other processes make come with no event.
const pollPause = 2000;
const eventPause = 250;

const state = {
  /** @type {Config | undefined} */ config: undefined,
  /** @type {Run[]} */ runs: [],
  /** @type {Run | undefined} It is kept, as newer runs may push it off the list. */ chosen: undefined,
  /** @type {Diff | undefined} */ diff: undefined,
  /** @type {Outcome | undefined} Of undoing the chosen run. */ outcome: undefined,
  sandboxes: 0,
  tab: "activity",
  isAsking: false,
  isLocked: true,
  isConfigStale: true,
  trouble: "",
};

let noticeTimer = 0;

/** @param {string} text */
function notify(text) {
  byID("notice").replaceChildren(element("span", text));
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => byID("notice").replaceChildren(), 10_000);
}

/** @param {() => Promise<string>} action returns what to tell the user */
async function act(action) {
  notify(await action().catch((error) => error.message));
  await refresh();
}

/** @param {string} host */
const allow = (host) =>
  act(async () => {
    state.config = await call("POST", "/v1/config/allow", { host });
    return `This server's sandboxes may now reach ${host}. To keep that, or for cordon run, add it to network.allow.`;
  });

/** @param {Run} run */
const undo = (run) =>
  act(async () => {
    Object.assign(state, { isAsking: false, diff: undefined });
    /** @type {Outcome} */
    const outcome = await call("POST", `/v1/runs/${run.id}/undo`);
    if (state.chosen?.id === run.id) Object.assign(state, { outcome, diff: undefined });
    return describeOutcome(outcome);
  });

/** @param {Partial<typeof state>} change */
function update(change) {
  Object.assign(state, change);
  render();
}

/** @param {Run} run */
function choose(run) {
  update({ chosen: run, diff: undefined, outcome: undefined, isAsking: false });
  loadDiff().catch((error) => notify(error.message));
}

async function loadDiff() {
  const run = state.chosen;
  if (!run || !hasDiff(run) || state.diff) return;
  const diff = await call("GET", `/v1/runs/${run.id}/diff`);
  if (state.chosen?.id === run.id) update({ diff });
}

function render() {
  const { config, runs, chosen, diff, outcome, isAsking, isLocked, trouble } = state;
  byID("login").hidden = !isLocked;
  byID("tabs").hidden = isLocked;
  for (const tab of ["activity", "policy"]) {
    byID(tab).hidden = isLocked || tab !== state.tab;
    byID(`show-${tab}`).setAttribute("aria-pressed", String(tab === state.tab));
  }
  draw("status", [config, trouble, isLocked], () => [
    trouble && element("span.pill.bad", trouble),
    !isLocked && config && !config.admin && element("span.pill", "Caller's view"),
    !isLocked && config && (config.mode === "enabled" ? element("span.pill.good", `Sandbox on · ${config.policy.backend}`) : element("span.pill.bad", "Sandbox off")),
  ]);
  if (!config) return;

  const allowing = { allowed: config.allowed_hosts, isAdmin: config.admin, allow };
  const commands = runs.filter((run) => !isWalls(run));
  const all = moments([...commands, ...runs.filter(isWalls)]);
  const totals = {
    "Running now": commands.filter((run) => run.status === "running").length,
    "Warm sandboxes": state.sandboxes,
    "Recent connections": all.reduce((sum, { connection }) => sum + (connection?.count ?? 0), 0),
    "Recent blocks": all.filter(({ block }) => block).length,
  };
  draw("totals", totals, () => Object.entries(totals).map(([name, total]) => element("div.card", element("dt", name), element("dd", total.toLocaleString()))));
  draw("runs", [commands, chosen?.id], () => [
    ...commands.map((run) => runRow(run, run.id === chosen?.id, () => choose(run))),
    commands.length === 0 && element("li.empty", "Nothing has run yet."),
  ]);
  const ask = (/** @type {boolean} */ isAsking) => update({ isAsking });
  draw("run", [chosen, diff, outcome, isAsking, allowing], () =>
    chosen
      ? runView(chosen, { diff, outcome, isAsking, ask, undo: () => undo(chosen) }, allowing)
      : [element("p.empty", "A run's blocks and changes will be here.")],
  );
  const latest = all.slice(0, mostMoments);
  draw("timeline", [latest.map(({ time, run }) => time + run.id), allowing], () => [
    ...latest.map((moment) => momentRow(moment, allowing, () => choose(moment.run))),
    latest.length === 0 && element("li.empty", "There have been none."),
  ]);
  draw("policy", config.policy, () => policyView(config.policy));
}

async function load() {
  if (state.isConfigStale) {
    state.config = await call("GET", "/v1/config");
    state.isConfigStale = false;
  }
  /** @type {[{runs: Run[]}, {runs: Run[]}, {sandboxes: object[]}]} */
  const [live, latest, { sandboxes }] = await Promise.all([
    call("GET", "/v1/runs?running=true&limit=1000"),
    call("GET", "/v1/runs?limit=100"),
    call("GET", "/v1/sandboxes"),
  ]);
  const runs = [...new Map([...live.runs, ...latest.runs].map((run) => [run.id, run])).values()];
  const id = state.chosen?.id;
  const chosen = id
    ? (runs.find((run) => run.id === id) ?? (await call("GET", `/v1/runs/${id}`).catch(() => undefined)))
    : runs.find((run) => !isWalls(run));
  if (state.chosen?.id === id) state.chosen = chosen;
  update({ runs, sandboxes: sandboxes.length, isLocked: false, trouble: "" });
  await loadDiff();
}

let loading = Promise.resolve();

// One load at a time, so that an old answer cannot land on a new one.
function refresh() {
  return (loading = loading.then(load).catch((error) => {
    if (!(error instanceof Unauthorized)) return update({ trouble: error instanceof TypeError ? "The server does not answer" : error.message });
    byID("login-error").textContent = hasToken() ? "The server does not know that token." : "";
    update({ isLocked: true, trouble: "" });
  }));
}

/** @param {number} milliseconds */
const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

let hasNews = false;

async function keepCurrent() {
  for (let last = Date.now(); ; await sleep(eventPause)) {
    if (state.isLocked || document.hidden || (!hasNews && Date.now() - last < pollPause)) continue;
    hasNews = false;
    await refresh();
    last = Date.now();
  }
}

async function keepListening() {
  /** @param {string} type */
  const heard = (type) => {
    state.isConfigStale ||= ["open", "config", "lost"].includes(type);
    hasNews = true;
  };
  // Of a failure, the next refresh tells.
  for (; ; await sleep(state.isLocked ? eventPause : pollPause)) if (!state.isLocked) await listen(heard).catch(() => {});
}

/** @param {string | null} token */
function enter(token) {
  if (token) setToken(token);
  history.replaceState(null, "", "/");
  state.isConfigStale = true;
  return refresh();
}

const tokenInAddress = () => new URLSearchParams(location.hash.slice(1)).get("token");

byID("login").addEventListener("submit", (event) => {
  event.preventDefault();
  const field = /** @type {HTMLInputElement} */ (byID("token"));
  enter(field.value);
  field.value = "";
});
for (const tab of ["activity", "policy"]) byID(`show-${tab}`).addEventListener("click", () => update({ tab }));
addEventListener("hashchange", () => enter(tokenInAddress()));
await enter(tokenInAddress());
keepCurrent();
keepListening();
