// What a run changed, and undoing it.

/** @import {Diff, Folder, Outcome, RefChange, Run} from "./api.js" */
import { button, count, element } from "./text.js";

const mostLines = 5000;
const mostLeft = 100;

/** @param {Run} run */
export const hasDiff = (run) => run.undoable && !run.undone && run.status !== "running";

/** @param {Run} run */
const listsChanges = (run) => run.changed_count + run.refs.length > 0;

/**
 * Sums up the changes, for the list of runs.
 * @param {Run} run
 */
export function changeFacts(run) {
  if (run.undone) return ["undone"];
  const facts = [];
  if (run.changed_count > 0) facts.push(`${run.changed_count} changed`);
  if (run.refs.length > 0) facts.push(count(run.refs.length, "ref"));
  if (!run.changes_recorded && run.status !== "running") {
    facts.push(listsChanges(run) ? "partly recorded" : "not recorded");
  }
  return facts;
}

/**
 * Has the words of `cordon log`.
 * @param {RefChange} ref
 */
function describeRef(ref) {
  const [from, to] = [ref.from, ref.to].map((value) =>
    /^[0-9a-f]{40,}$/.test(value) ? value.slice(0, 7) : value.replace(/^refs\/heads\//, ""),
  );
  const name = ref.name.replace(/^refs\/heads\//, "branch ").replace(/^refs\/tags\//, "tag ");
  const place = ref.repository === ".git" ? "" : ` in ${ref.repository.replace(/\/\.git$/, "")}`;
  if (ref.name === "refs/stash") return (to ? `made stash ${to}` : `dropped stash ${from}`) + place;
  if (!to) return `deleted ${name} (was ${from})${place}`;
  return (from ? `moved ${name} from ${from} to ${to}` : `made ${name} at ${to}`) + place;
}

/**
 * A diff has a name with no leading slash, and perhaps in quotes.
 * @type {(name: string, folders: Folder[]) => boolean}
 */
const isInFolders = (name, folders) =>
  folders.some(({ path }) => name.replace(/^["/]/, "").startsWith(path.replace(/^\//, "") + "/"));

/**
 * Leaves out the files in folders, and returns nothing if there is no other.
 * @type {(diff: Diff, folders: Folder[]) => HTMLElement | undefined}
 */
function diffView({ diff, truncated }, folders) {
  const rows = [];
  let inHunk = false;
  let isHidden = false;
  for (const line of diff.split("\n").slice(0, -1)) {
    if (rows.length === mostLines) {
      truncated = true;
      break;
    } else if (line.startsWith("diff --git ")) {
      // Both names are the same, so the second half is one whole.
      const names = line.slice("diff --git ".length);
      const name = names.slice((names.length + 1) / 2).replace(/^("?)b\//, "$1");
      isHidden = isInFolders(name, folders);
      inHunk = false;
      if (!isHidden) rows.push(element("div.file", name));
    } else if (isHidden) {
      continue;
    } else if ((inHunk ||= line.startsWith("@@"))) {
      rows.push(element(`div.${{ "+": "added", "-": "removed", "@": "hunk" }[line[0]] ?? "same"}`, line));
    } else if (!/^(---|\+\+\+) /.test(line)) {
      rows.push(element("div.hunk", line));
    }
  }
  if (truncated) rows.push(element("div.hunk", "There is more; cordon diff prints it all."));
  return rows.length > 0 ? element("div.diff", ...rows) : undefined;
}

/** @param {(string | false)[]} lines */
function list(lines) {
  const items = lines.filter(Boolean).map((line) => element("li", element("code", line)));
  return items.length > 0 && element("ul.names", ...items);
}

/**
 * Lists the changed files that are in none of the folders.
 * @param {Run} run
 */
function sourcesView(run) {
  const names = run.changed.filter((name) => !isInFolders(name, run.folders));
  const more = run.folders.reduce((rest, { files }) => rest - files, run.changed_count - names.length);
  return list([...names, more > 0 && `and ${count(more, "other")}`]);
}

/**
 * Says what the lists and the diff do not.
 * @type {(run: Run, diff: Diff | undefined) => string | false}
 */
function remark(run, diff) {
  if (run.undone) return "This run has been undone.";
  if (run.status === "running") return "They are listed when it ends.";
  if (hasDiff(run) && !diff) return "Reading the diff…";
  if (listsChanges(run)) return !run.undoable && "Nothing of this is saved, so there is no diff and no undo.";
  if (!run.changes_recorded || diff?.diff || diff?.notes.length) return false;
  if (diff?.restorable) return "It changed only what a diff does not show, such as what is staged or an empty folder.";
  if (run.held_count > 0) return "It changed no file, as its writes were held.";
  return run.undoable ? "It changed nothing." : "It changed no file outside git's own.";
}

/** @param {Outcome} outcome */
export function describeOutcome({ restored, refs, not_restored: left }) {
  const parts = [restored.length > 0 && count(restored.length, "path"), refs.length > 0 && count(refs.length, "ref")];
  const done = parts.filter(Boolean).join(" and ");
  if (left.length > 0) return `Restored ${done || "no path"}, and left ${left.length}.`;
  return done ? `Restored ${done}.` : "The run has been undone.";
}

/**
 * Has what the user may need to act on, which a passing notice would take away.
 * @param {Outcome} outcome
 */
function outcomeWarnings({ not_restored: left, aside, notes }) {
  return [
    ...left.slice(0, mostLeft).map(({ path, problem }) => `Not restored: ${path}: ${problem}`),
    left.length > mostLeft && `Not restored: ${count(left.length - mostLeft, "other")}`,
    aside && `There was no room to save what the undo replaced, so that is in ${aside}`,
    ...notes,
  ];
}

/**
 * @typedef {object} Undoing
 * @property {Diff} [diff]
 * @property {Outcome} [outcome]
 * @property {boolean} isAsking whether the user has pressed once
 * @property {(isAsking: boolean) => void} ask
 * @property {() => void} undo
 */

/** @param {Undoing} undoing */
function undoButtons({ isAsking, ask, undo }) {
  if (!isAsking) return [button("plain", "undo", () => ask(true), "Undo this run")];
  return [button("plain", "undo", () => ask(false), "Keep them"), button("danger", "confirm", undo, "Take them back")];
}

/** @type {(run: Run, undoing: Undoing) => HTMLElement} */
export function changesView(run, undoing) {
  const diff = hasDiff(run) ? undoing.diff : undefined;
  const isUnrecorded = !run.changes_recorded && run.status !== "running";
  const warnings = [
    ...(undoing.outcome ? outcomeWarnings(undoing.outcome) : []),
    isUnrecorded && (listsChanges(run) ? "Not all of its changes were recorded." : "Its changes were not recorded."),
    ...(diff?.notes ?? []).map((note) => `Not shown: ${note}`),
  ];
  const note = remark(run, diff);
  return element(
    "div.changes",
    element("div.title", element("h3", "Changes"), ...(diff?.restorable ? undoButtons(undoing) : [])),
    ...warnings.map((warning) => warning && element("p.warning", warning)),
    list(run.refs.map(describeRef)),
    (diff && diffView(diff, run.folders)) ?? sourcesView(run),
    list(run.folders.map(({ path, files }) => `${count(files, "file")} in ${path}/`)),
    note && element("p.quiet", note),
  );
}
