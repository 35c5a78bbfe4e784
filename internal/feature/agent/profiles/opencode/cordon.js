// @ts-check
// Runs Cordon's hook around each of OpenCode's calls, and gives the model its answers.
import { execFile } from "node:child_process"

/** @typedef {{permissionDecision?: string, permissionDecisionReason?: string, additionalContext?: string}} Answer */

// These only kept OpenCode from installing packages before it loaded this file.
if (process.env.CORDON_QUICK_START) {
  delete process.env.CORDON_QUICK_START
  delete process.env.NPM_CONFIG_OFFLINE
}

/** @type {Map<string, string>} the parent of each subagent's session */
const parents = new Map()
/** @type {Set<string>} the calls that have had no hook after them */
const running = new Set()
/** @type {Map<string, string | undefined>} what to add to a failed call's error */
const afterErrors = new Map()

/**
 * @param {string} moment
 * @param {string} sessionID
 * @param {object} [event]
 * @returns {Promise<Answer>}
 */
function ask(moment, sessionID, event) {
  const parent = parents.get(sessionID)
  const who = parent ? { session_id: parent, agent_id: sessionID } : { session_id: sessionID }
  return new Promise((resolve) => {
    const child = execFile("{hook}", [moment], { cwd: "/" }, (_, stdout) => {
      try {
        resolve(JSON.parse(stdout).hookSpecificOutput)
      } catch {
        resolve({})
      }
    })
    child.stdin?.on("error", () => {})
    child.stdin?.end(JSON.stringify({ ...who, ...event }))
  })
}

/** @type {import("@opencode-ai/plugin").Plugin} */
export const CordonSession = async () => ({
  async event({ event }) {
    if (event.type === "session.created" || event.type === "session.updated") {
      const session = event.properties.info
      if (session.parentID) parents.set(session.id, session.parentID)
    }
    if (event.type === "session.compacted") await ask("start", event.properties.sessionID)
  },

  async "experimental.chat.system.transform"(_, output) {
    output.system.push("{briefing:escaped}")
  },

  async "chat.message"(input) {
    await ask("prompt", input.sessionID)
  },

  async "tool.execute.before"(input, output) {
    const answer = await ask("before", input.sessionID, { tool_name: input.tool, tool_input: output.args })
    if (answer.permissionDecision === "deny") throw new Error(answer.permissionDecisionReason)
    running.add(input.callID)
  },

  async "tool.execute.after"(input, output) {
    if (!output) return
    running.delete(input.callID)
    const text = (await ask(output.metadata?.exit ? "failed" : "after", input.sessionID)).additionalContext
    if (!text) return
    if (typeof output.output === "string") output.output += "\n\n" + text
    else /** @type {{content?: object[]}} */ (output).content?.push({ type: "text", text }) // an MCP server's result
  },

  // No hook follows a call that fails, so its error gets the answer on its way to the model.
  async "experimental.chat.messages.transform"(_, output) {
    for (const part of output.messages.flatMap((message) => message.parts)) {
      if (part.type !== "tool" || part.state.status !== "error") continue
      if (running.delete(part.callID)) afterErrors.set(part.id, (await ask("failed", part.sessionID)).additionalContext)
      const text = afterErrors.get(part.id)
      if (text && !part.state.error.endsWith(text)) part.state.error += "\n\n" + text
    }
  },
})
