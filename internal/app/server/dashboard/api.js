// The server's API, as openapi.yaml has it.

/**
 * @typedef {{category: string, what: string, hint: string, time?: string}} Block
 * @typedef {{host: string, port: number, verdict: string, bytes: number, count: number, inbound?: boolean, started: string}} Connection
 * @typedef {{name: string, from: string, to: string, repository: string}} RefChange
 * @typedef {{path: string, files: number}} Folder
 * @typedef {object} Run
 * @property {string} id
 * @property {string} workspace
 * @property {string[]} command
 * @property {string} started
 * @property {string} [ended]
 * @property {"running" | "exited" | "killed"} status
 * @property {number | null} exit_code
 * @property {string} backend
 * @property {Block[]} blocked
 * @property {{path: string, reason: string}[]} held
 * @property {number} held_count
 * @property {string[]} changed
 * @property {number} changed_count
 * @property {boolean} changes_recorded
 * @property {Folder[]} folders
 * @property {RefChange[]} refs
 * @property {string[]} warnings
 * @property {Connection[]} connections
 * @property {boolean} undoable
 * @property {boolean} undone
 * @property {string[]} undoes
 */

/**
 * @typedef {{key: string, value: string, origin?: string}} Line
 * @typedef {object} Policy
 * @property {string} workspace
 * @property {string} backend
 * @property {Line[]} settings
 * @property {Line[]} [presets]
 * @property {Line[]} paths
 * @property {Line[] | null} enforcement
 * @property {string[]} environment
 * @property {string[]} warnings
 * @property {string[]} problems
 */

/**
 * @typedef {{mode: string, admin: boolean, allowed_hosts: string[], policy: Policy}} Config
 * @typedef {{diff: string, truncated: boolean, notes: string[], restorable: boolean}} Diff
 * @typedef {object} Outcome what an undo did
 * @property {string[]} restored
 * @property {{path: string, problem: string}[]} not_restored
 * @property {RefChange[]} refs
 * @property {string} aside
 * @property {string[]} notes
 */

// Not a cookie, which the browser would send to every other port of localhost.
const tokenKey = "cordon-token";

export class Unauthorized extends Error {}

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

/** @param {string} token */
export const setToken = (token) => sessionStorage.setItem(tokenKey, token.trim());

/**
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 */
async function send(method, path, body) {
  const token = sessionStorage.getItem(tokenKey) ?? "";
  if (!/^[!-~]+$/.test(token)) throw new Unauthorized();
  const response = await fetch(path, { method, headers: { Authorization: `Bearer ${token}` }, body: JSON.stringify(body) });
  if (response.status === 401) throw new Unauthorized();
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/** @type {(method: string, path: string, body?: object) => Promise<any>} */
export const call = async (method, path, body) => (await send(method, path, body)).json();

/**
 * Calls heard with the type of each event, until the stream breaks. An EventSource could not send the token.
 * @param {(type: string) => void} heard
 */
export async function listen(heard) {
  const reader = (await send("GET", "/v1/events")).body?.pipeThrough(new TextDecoderStream()).getReader();
  heard("open");
  for (let rest = "", piece; (piece = await reader?.read())?.value; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("event: ")) heard(line.slice("event: ".length));
  }
}
