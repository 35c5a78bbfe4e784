// @ts-check
// Runs Cordon's hook around each of pi's calls, and gives the model its answers.
import { execFile } from "node:child_process"

/** @typedef {{permissionDecision?: string, permissionDecisionReason?: string, additionalContext?: string}} Answer */

/**
 * @param {string} moment
 * @param {import("@earendil-works/pi-coding-agent").ExtensionContext} context
 * @param {object} [event]
 * @returns {Promise<Answer>}
 */
function ask(moment, context, event) {
  return new Promise((resolve) => {
    const child = execFile("{hook}", [moment], { cwd: "/" }, (_, stdout) => {
      try {
        resolve(JSON.parse(stdout).hookSpecificOutput)
      } catch {
        resolve({})
      }
    })
    child.stdin?.on("error", () => {})
    child.stdin?.end(JSON.stringify({ session_id: context.sessionManager.getSessionId(), ...event }))
  })
}

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
export default function (pi) {
  pi.on("session_start", (_, context) => context.ui.setStatus("cordon", "{status:escaped}"))

  pi.on("session_compact", async (_, context) => void (await ask("start", context)))

  pi.on("before_agent_start", async (event, context) => {
    event.systemPromptOptions.sections.sandbox = "{briefing:escaped}"
    await ask("prompt", context)
  })

  pi.on("tool_call", async (event, context) => {
    const answer = await ask("before", context, { tool_name: event.toolName, tool_input: event.input })
    if (answer.permissionDecision === "deny") return { block: true, reason: answer.permissionDecisionReason }
  })

  pi.on("tool_result", async (event, context) => {
    if (event.parentToolCallId) return // the model sees only the result of the outer call
    const text = (await ask(event.isError ? "failed" : "after", context)).additionalContext
    if (text) return { content: [...event.content, { type: "text", text }], structuredContent: event.structuredContent }
  })
}
