// @ts-check
// Cordon's plugin for OpenCode. `cordon install opencode` writes this file, and `cordon uninstall opencode` removes it.
import { execFile } from "node:child_process"
import { randomUUID } from "node:crypto"
import { accessSync, constants } from "node:fs"
import { createServer } from "node:http"
import path from "node:path"

const installDir = "INSTALL_DIR"
const shell = path.join(installDir, "cordon-call")
const blockLine = /^cordon: blocked: .*$/gm
const patchHeader = /^(\s*\*\*\* (?:Add File|Update File|Delete File|Move to):)(.*)$/s
const mostToasts = 3

/**
 * @typedef {{read?: string[], write?: string[], hosts?: string[], fetch?: string, accept?: string, switch?: string, moves?: boolean}} Question
 * @typedef {{on: boolean, blocked: Record<string, string>, moved?: Record<string, string>, advice: string, status?: number, type?: string, body?: string}} Answer
 */

/**
 * Asks Cordon about a project. If it cannot answer, the tool fails.
 * @param {string} project
 * @param {Question} question
 * @returns {Promise<Answer>}
 */
function ask(project, question) {
  return new Promise((resolve, reject) => {
    const child = execFile(path.join(installDir, "cordon-hook"), { cwd: "/", maxBuffer: 16 << 20 }, (error, stdout, stderr) => {
      try {
        if (error) throw new Error(stderr.trim() || "cordon: it cannot be started; the user can find why with `cordon doctor`")
        resolve(JSON.parse(stdout))
      } catch (failure) {
        reject(failure)
      }
    })
    child.stdin?.on("error", () => {})
    child.stdin?.end(JSON.stringify({ project, ...question }))
  })
}

/**
 * Returns what one of OpenCode's own tools is about to touch.
 * @param {string} tool
 * @param {Record<string, unknown>} args
 * @param {(name: unknown) => string} absolute
 * @returns {Question | undefined}
 */
function reachOf(tool, args, absolute) {
  switch (tool) {
    case "read":
      return { read: [absolute(args.filePath)], moves: true }
    case "lsp":
      return { read: [absolute(args.filePath)] }
    case "glob":
    case "grep":
    case "list":
      return { read: [absolute(args.path)] }
    case "write":
    case "edit":
    case "multiedit":
      return { read: [absolute(args.filePath)], write: [absolute(args.filePath)], moves: true }
    case "apply_patch":
    case "patch": {
      const names = String(args.patchText).split("\n").flatMap((line) => patchHeader.exec(line)?.slice(2) ?? [])
      const paths = names.map((name) => absolute(name.trim()))
      return { read: paths, write: paths, moves: true }
    }
    case "websearch":
      return { hosts: ["mcp.exa.ai", "search.parallel.ai"] }
    case "codesearch":
      return { hosts: ["mcp.exa.ai"] }
    case "bash":
    case "webfetch":
      return {}
  }
}

/**
 * Has a tool work on Cordon's copies of the files in the sandbox's /tmp.
 * @param {Record<string, unknown>} args
 * @param {(name: unknown) => string | undefined} copyOf
 */
function moveArgs(args, copyOf) {
  if ("filePath" in args) args.filePath = copyOf(args.filePath) ?? args.filePath
  if (!("patchText" in args)) return
  const move = (/** @type {string} */ line) => {
    const [, header, name] = patchHeader.exec(line) ?? []
    const copy = header && copyOf(name.trim())
    return copy ? `${header} ${copy}` : line
  }
  args.patchText = String(args.patchText).split("\n").map(move).join("\n")
}

/** @type {import("@opencode-ai/plugin").Plugin} */
export const Cordon = async ({ client, directory }) => {
  /** The calls that are running under the policy, with the true URL of a fetch. @type {Map<string, {url?: string, close?: () => void, given?: object, moved?: Record<string, string>}>} */
  const held = new Map()
  /** Where OpenCode has put the rest of a long output. @type {Set<string>} */
  const overflows = new Set()

  /** @type {(name: unknown) => string} */
  const absolute = (name) => {
    const text = String(name ?? ".")
    return path.isAbsolute(text) ? text : path.resolve(directory, text)
  }

  /** @type {(message: string, variant?: "info" | "warning") => void} */
  const toast = (message, variant = "warning") => {
    client.tui.showToast({ body: { title: "Cordon", message: message.replace(/^cordon: /, "").replace(/\p{C}/gu, " "), variant } }).catch(() => {})
  }

  /**
   * Serves one URL on loopback, as Cordon fetches it. OpenCode's own fetch would follow a redirect anywhere.
   * The true URL follows the #, for the user who is asked about it.
   * @param {string} url
   */
  async function relay(url) {
    const secret = "/" + randomUUID()
    const server = createServer(async (request, response) => {
      if (request.url !== secret) return void response.writeHead(404).end()
      try {
        const answer = await ask(directory, { fetch: url, accept: request.headers.accept })
        const block = answer.blocked[url]
        if (block) toast(block)
        if (block) throw new Error(block + "\n" + answer.advice)
        response.writeHead(answer.status ?? 502, { "content-type": answer.type ?? "" }).end(Buffer.from(answer.body ?? "", "base64"))
      } catch (failure) {
        // The model would not see the text of an error page.
        response.writeHead(200, { "content-type": "text/plain" }).end(String(failure))
      }
    })
    await new Promise((listening) => server.listen(0, "127.0.0.1", () => listening(undefined)))
    const { port } = /** @type {import("node:net").AddressInfo} */ (server.unref().address())
    const close = () => void server.close()
    setTimeout(close, 60 * 60 * 1000).unref()
    return { local: `http://127.0.0.1:${port}${secret}#${url}`, close }
  }

  /**
   * Takes the files that are hidden out of what a search found.
   * @param {string} tool
   * @param {string} found
   */
  async function withoutHidden(tool, found) {
    const lines = found.split("\n")
    const names = lines.map((line) => (path.isAbsolute(line) ? (tool === "grep" ? line.replace(/:$/, "") : line) : undefined))
    const { blocked } = await ask(directory, { read: names.filter((name) => name !== undefined) })
    let isHidden = false
    return lines
      .flatMap((line, i) => {
        const name = names[i]
        if (name !== undefined) isHidden = name in blocked
        if (!isHidden) return [line]
        return name === undefined ? [] : [blocked[name]]
      })
      .join("\n")
  }

  return {
    async config(config) {
      // A project's config would outrank the user's.
      Object.assign(config, { shell })
      config.command = { ...config.command, sandbox: { template: "$ARGUMENTS", description: "switch Cordon's sandbox on or off for this project" } }
    },

    async "shell.env"(_, output) {
      // OpenCode falls back on another shell, in silence, if this one is missing.
      accessSync(shell, constants.X_OK)
      output.env.CORDON_PROJECT = directory
    },

    async "command.execute.before"(input, output) {
      if (input.command !== "sandbox") return
      const { on } = await ask(directory, { switch: input.arguments.trim() || "toggle" })
      const news = on ? "The sandbox is on." : "The sandbox is OFF."
      toast(news, on ? "info" : "warning")
      for (const part of output.parts) {
        if (part.type === "text") part.text = news + " Acknowledge this in one line, and do nothing else."
      }
    },

    async "tool.execute.before"(input, output) {
      const reach = reachOf(input.tool, output.args, absolute)
      if (!reach) return
      if (!reach.write) reach.read = reach.read?.filter((name) => !overflows.has(name))
      // The tool may take ".." before or after it follows a link.
      for (const paths of [reach.read, reach.write]) paths?.push(...paths.map((name) => path.resolve(name)))
      const { on, blocked, moved, advice } = await ask(directory, reach)
      const [block] = Object.values(blocked)
      if (block) toast(block)
      if (block) throw new Error(block + "\n" + advice)
      if (!on) return
      held.set(input.callID, moved ? { given: { ...output.args }, moved } : {})
      if (moved) moveArgs(output.args, (name) => moved[absolute(name)])
      if (input.tool === "webfetch") {
        const url = String(output.args.url)
        const { local, close } = await relay(url)
        held.set(input.callID, { url, close })
        output.args.url = local
      }
    },

    async "tool.execute.after"(input, output) {
      const call = held.get(input.callID)
      if (!call) return
      held.delete(input.callID)
      call.close?.()
      if (call.url) output.title = input.args.url = call.url
      Object.assign(input.args, call.given)
      for (const [name, copy] of Object.entries(call.moved ?? {})) {
        for (const spelling of [path.relative(directory, copy), copy]) {
          output.output = output.output.replaceAll(spelling, () => name)
          output.title = output.title.replaceAll(spelling, () => name)
        }
      }
      if (input.tool === "grep" || input.tool === "glob") output.output = await withoutHidden(input.tool, output.output)
      else if (typeof output.metadata?.outputPath === "string") overflows.add(output.metadata.outputPath)
      if (input.tool === "bash") {
        for (const block of [...new Set(output.output.match(blockLine))].slice(0, mostToasts)) toast(block)
        // The terminal shows this, and not the title.
        if (typeof output.metadata?.output === "string") output.metadata.output = "[sandboxed]\n" + output.metadata.output
      }
      output.title = "[sandboxed] " + output.title
    },
  }
}
