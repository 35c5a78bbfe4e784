openapi: 3.0.3
info:
  title: Cordon
  version: "1"
  description: >
    Warm sandboxes over HTTP. A later release may add routes, and fields to answers, so ignore those that you do not know.
    A JSON body may have 4 MiB, and a field that the server does not know is an error. The Host header must be localhost
    or a loopback address.
servers:
  - url: http://127.0.0.1:7878
security:
  - token: []
paths:
  /v1/sandboxes:
    get:
      operationId: listSandboxes
      summary: List the sandboxes, oldest first
      responses:
        "200":
          description: The sandboxes.
          content:
            application/json:
              schema:
                type: object
                required: [sandboxes]
                properties:
                  sandboxes: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createSandbox
      summary: Make a warm sandbox
      description: It fails with 403 if a setting would loosen the operator's policy, and with 429 past --max-sandboxes.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                workspace:
                  type: string
                  description: The name of a folder in the server's --workspaces, which is made if it is absent.
                settings: {$ref: "#/components/schemas/Settings"}
      responses:
        "201":
          description: It is ready.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}:
    parameters:
      - $ref: "#/components/parameters/ID"
    get:
      operationId: getSandbox
      summary: Describe a sandbox, which also keeps it from going idle
      responses:
        "200":
          description: The sandbox.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Sandbox"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteSandbox
      summary: End a sandbox and all that runs in it. Its workspace stays.
      responses:
        "204": {description: It is gone.}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/policy:
    parameters:
      - $ref: "#/components/parameters/ID"
    get:
      operationId: getPolicy
      summary: The policy that the sandbox's next command will have
      responses:
        "200":
          description: As `cordon policy --json` prints it.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Policy"}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/exec:
    parameters:
      - $ref: "#/components/parameters/ID"
    post:
      operationId: exec
      summary: Run a command
      description: >
        Closing the connection cancels it. A command that is refused or not found gives 200, with exit code 126 or 127.
        A sandbox runs 64 commands at once, and then gives 429.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                argv: {type: array, items: {type: string}, description: A program and its arguments. Give this or command.}
                command: {type: string, description: A script for bash.}
                dir: {type: string, description: "Where it starts: absolute, or from the workspace."}
                env:
                  type: object
                  additionalProperties: {type: string}
                  description: More variables. Loader variables such as LD_PRELOAD are refused.
                stdin: {type: string}
                stdin_open: {type: boolean, description: "Keep the input open after stdin, for /v1/execs/{id}/stdin."}
                encoding:
                  type: string
                  enum: [utf8, base64]
                  description: Of stdin and the output. With utf8, the default, a byte that is not UTF-8 becomes U+FFFD.
                timeout_seconds: {type: number, minimum: 0, maximum: 604800, description: "0, the default, leaves only limits.timeout."}
                undoable:
                  type: boolean
                  description: >
                    Also save dependency and build folders, and large files that are rewritten in place. Other changes
                    are saved without it. The command gets walls, and a /tmp, of its own.
                stream: {type: boolean, description: "Answer with a Frame on each line, as things happen."}
      responses:
        "200":
          description: How it went.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Result"}
            application/x-ndjson:
              schema: {type: array, items: {$ref: "#/components/schemas/Frame"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sandboxes/{id}/file:
    parameters:
      - $ref: "#/components/parameters/ID"
      - name: path
        in: query
        required: true
        schema: {type: string}
        description: Absolute, or from the workspace. The sandbox's own /tmp and home are reached only by commands.
    get:
      operationId: readFile
      summary: Read a file that the sandbox may read
      responses:
        "200":
          description: Its bytes.
          content:
            application/octet-stream:
              schema: {type: string, format: binary}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: writeFile
      summary: Write a file that the sandbox may write, and make the folders above it
      parameters:
        - {name: executable, in: query, schema: {type: boolean}}
      requestBody: {$ref: "#/components/requestBodies/Bytes"}
      responses:
        "204": {description: It is written.}
        default: {$ref: "#/components/responses/Error"}
  /v1/execs/{id}:
    parameters:
      - $ref: "#/components/parameters/ID"
    delete:
      operationId: cancelExec
      summary: Kill a command and its process group
      description: The id is in a stream's first frame, in the start event, and in the sandbox's execs.
      responses:
        "204": {description: Its own request will end with the result.}
        default: {$ref: "#/components/responses/Error"}
  /v1/execs/{id}/stdin:
    parameters:
      - $ref: "#/components/parameters/ID"
    post:
      operationId: feedExec
      summary: Give more input to a command that was started with stdin_open
      parameters:
        - {name: close, in: query, schema: {type: boolean}, description: End the input after this.}
      requestBody: {$ref: "#/components/requestBodies/Bytes"}
      responses:
        "204": {description: It has been handed over.}
        default: {$ref: "#/components/responses/Error"}
  /v1/config:
    get:
      operationId: getConfig
      summary: The operator's policy
      responses:
        "200": {$ref: "#/components/responses/Config"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: putConfig
      summary: Change the operator's policy. It takes the admin token.
      description: >
        Each key that is named gets these values, in a layer over the config files and flags, until the server ends.
        null takes a key out of that layer. Every sandbox's next command has the new policy.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                settings: {$ref: "#/components/schemas/Settings"}
      responses:
        "200": {$ref: "#/components/responses/Config"}
        default: {$ref: "#/components/responses/Error"}
  /v1/config/allow:
    post:
      operationId: allowHost
      summary: Allow one more host, until network.allow is put. It takes the admin token.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [host]
              properties:
                host: {type: string, description: "HOST or HOST:PORT, and no pattern."}
      responses:
        "200": {$ref: "#/components/responses/Config"}
        default: {$ref: "#/components/responses/Error"}
  /v1/tools:
    get:
      operationId: listTools
      summary: List the durable tools, which lead every sandbox's PATH
      responses:
        "200":
          description: By name.
          content:
            application/json:
              schema:
                type: object
                required: [dir, tools]
                properties:
                  dir: {type: string}
                  tools:
                    type: array
                    items:
                      type: object
                      required: [name, size, modified]
                      properties:
                        name: {type: string}
                        size: {type: integer, format: int64}
                        modified: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs:
    get:
      operationId: listRuns
      summary: List runs, newest first
      description: >
        The admin token sees all of the user's, also those of `cordon run`. The other sees those that have ended in this
        server: the last 1,000 that saved something, and 1,000 more. A caller's undo is one of them.
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
        - {name: before, in: query, schema: {type: string}, description: Only those older than the run with this id.}
        - {name: running, in: query, schema: {type: boolean}, description: Only those that are going.}
      responses:
        "200":
          description: The runs.
          content:
            application/json:
              schema:
                type: object
                required: [runs]
                properties:
                  runs: {type: array, items: {$ref: "#/components/schemas/Run"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{id}:
    parameters:
      - $ref: "#/components/parameters/ID"
    get:
      operationId: getRun
      summary: Describe a run
      responses:
        "200":
          description: As `cordon log --json` prints it.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Run"}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{id}/diff:
    parameters:
      - $ref: "#/components/parameters/ID"
      - $ref: "#/components/parameters/Paths"
      - $ref: "#/components/parameters/Since"
    get:
      operationId: diffRun
      summary: What a run changed
      description: >
        It fails with 409 if the policy had undo = false, if what the run saved has been dropped, or if the run has
        been undone. With since, a run that has nothing saved is in notes instead.
      parameters:
        - {name: stat, in: query, schema: {type: boolean}, description: Give files and folders in place of diff.}
      responses:
        "200":
          description: As `cordon diff` prints it.
          content:
            application/json:
              schema:
                type: object
                required: [diff, truncated, refs, notes, restorable]
                properties:
                  diff: {type: string}
                  files:
                    type: array
                    description: Only with stat. Without path, those in folders are left out.
                    items: {$ref: "#/components/schemas/File"}
                  folders: {type: array, items: {$ref: "#/components/schemas/Folder"}, description: Only with stat.}
                  truncated: {type: boolean, description: The files past --max-output are left out.}
                  refs: {type: array, items: {$ref: "#/components/schemas/RefChange"}}
                  notes: {type: array, items: {type: string}, description: "What else changed, and cannot be shown."}
                  restorable:
                    type: boolean
                    description: >
                      Whether something was saved for undo to take back. That may be what a diff does not show, such as
                      a staged change or an empty folder.
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{id}/undo:
    parameters:
      - $ref: "#/components/parameters/ID"
      - $ref: "#/components/parameters/Paths"
      - $ref: "#/components/parameters/Since"
    post:
      operationId: undoRun
      summary: Put back what a run changed, but for what has changed again since
      description: >
        It fails with 409 where diff does, and while a run is going. With since, a run that has nothing saved is in
        not_restored instead. An undo that leaves something still gives 200.
      responses:
        "200":
          description: What became of each path and ref.
          content:
            application/json:
              schema:
                type: object
                required: [restored, not_restored, refs, run, aside, notes]
                properties:
                  restored: {$ref: "#/components/schemas/Strings"}
                  not_restored:
                    type: array
                    items:
                      type: object
                      required: [path, problem]
                      properties:
                        path: {type: string, description: "A path, a ref or a run."}
                        problem: {type: string}
                  refs:
                    type: array
                    description: How they were moved back.
                    items: {$ref: "#/components/schemas/RefChange"}
                  run:
                    type: string
                    description: The undo's own record, which can be undone in turn. It is empty if that saved nothing.
                  dropped: {type: array, items: {type: string}, description: The paths whose held writes are gone.}
                  held_again: {type: array, items: {type: string}, description: The paths whose writes wait once more.}
                  aside:
                    type: string
                    description: >
                      Where in the workspace the replaced files are, if the state directory had no room for them.
                      Otherwise it is empty.
                  notes: {$ref: "#/components/schemas/Strings"}
        default: {$ref: "#/components/responses/Error"}
  /v1/events:
    get:
      operationId: streamEvents
      summary: Server-sent events, each named by its type and with an Event as its data
      description: The last 1,024 are kept. A reader that falls further behind gets "lost" in their place. There may be 64 readers.
      parameters:
        - {name: Last-Event-ID, in: header, schema: {type: integer}, description: Go on after this one. 0 gives all that are kept.}
      responses:
        "200":
          description: It does not end.
          content:
            text/event-stream:
              schema: {type: array, items: {$ref: "#/components/schemas/Event"}}
        default: {$ref: "#/components/responses/Error"}
  /v1/openapi.yaml:
    get:
      operationId: getContract
      summary: This file
      responses:
        "200":
          description: OpenAPI.
          content:
            application/yaml: {}
        default: {$ref: "#/components/responses/Error"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Metrics for Prometheus
      responses:
        "200":
          description: The text format.
          content:
            text/plain:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: The token, or the admin token, which can do all that the other can.
  parameters:
    ID: {name: id, in: path, required: true, schema: {type: string}}
    Paths:
      name: path
      in: query
      schema: {type: array, items: {type: string}}
      description: >
        Only the changes at and beneath this path, which is absolute or from the workspace. It repeats. If nothing
        changed at any of them, the answer is 409.
    Since:
      name: since
      in: query
      schema: {type: string}
      description: >
        The id of an earlier run in the same workspace. That run and all after it, up to the one in the route, are
        taken together. The answer is 403 if one of them may have changed something and the token does not see it.
  requestBodies:
    Bytes:
      description: Up to 32 MiB.
      content:
        application/octet-stream:
          schema: {type: string, format: binary}
  responses:
    Error:
      description: >
        400 bad input, 401 no valid token, 403 refused, 404 absent, 409 not in this state, 413 too large, 429 too many,
        503 the sandbox cannot be made or the operator's config is broken.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: {type: string, description: The cause and the fix.}
              block: {$ref: "#/components/schemas/Block"}
    Config:
      description: The operator's policy, for the server's own workspace.
      content:
        application/json:
          schema:
            type: object
            required: [mode, settings, allowed_hosts, policy, admin]
            properties:
              mode: {type: string, enum: [enabled, disabled]}
              settings: {$ref: "#/components/schemas/Settings"}
              allowed_hosts: {$ref: "#/components/schemas/Strings"}
              policy: {$ref: "#/components/schemas/Policy"}
              admin: {type: boolean, description: Whether the request had the admin token.}
  schemas:
    Strings: {type: array, items: {type: string}}
    Settings:
      type: object
      description: >
        Dotted config keys. A value is a string, a number, a boolean or a list of them, written as for the key's flag, and
        is a list of strings in an answer. network.allow takes the place of the earlier list.
      additionalProperties: {nullable: true}
      example: {"network.allow": ["@npm"], "filesystem.deny_write": ["src"], "limits.timeout": "10m"}
    Sandbox:
      type: object
      required: [id, workspace, settings, created, used, execs, warnings]
      properties:
        id: {type: string}
        workspace: {type: string}
        settings: {$ref: "#/components/schemas/Settings"}
        created: {type: string, format: date-time}
        used: {type: string, format: date-time}
        execs: {$ref: "#/components/schemas/Strings"}
        warnings: {$ref: "#/components/schemas/Strings"}
    Block:
      type: object
      required: [category, what, hint]
      properties:
        category: {type: string, example: network}
        what: {type: string}
        hint: {type: string, description: How to allow it.}
        time: {type: string, format: date-time, description: Only in a Run.}
    Connection:
      type: object
      required: [host, port, verdict, bytes, sent, received, count, started]
      properties:
        host: {type: string}
        port: {type: integer}
        verdict: {type: string, enum: [allowed, blocked, failed]}
        bytes: {type: integer, format: int64}
        sent: {type: integer, format: int64}
        received: {type: integer, format: int64}
        count: {type: integer}
        inbound: {type: boolean}
        started: {type: string, format: date-time}
    RefChange:
      type: object
      description: A branch, a tag, a HEAD or a stash that moved.
      required: [name, from, to, repository]
      properties:
        name: {type: string, example: refs/heads/main, description: Each stash that came or went is a refs/stash.}
        from: {type: string, description: "An object, or the branch that HEAD was on. It is empty for a new ref."}
        to: {type: string, description: The same. It is empty for a deleted ref.}
        repository: {type: string, example: .git, description: Its git directory.}
    HostRun:
      type: object
      description: A changed file that a tool on the host runs unasked.
      required: [path, run_by]
      properties:
        path: {type: string, example: scripts/check.sh}
        run_by: {type: string, example: git's pre-commit hook}
    HeldWrite:
      type: object
      description: A write to a protected path that was left waiting for `cordon review`.
      required: [path, reason]
      properties:
        path: {type: string, example: .mcp.json}
        reason: {type: string}
        refused: {type: boolean, description: "Only git could write the path, and a review must name it."}
    Folder:
      type: object
      description: A dependency or build folder, with the number of files that changed in it.
      required: [path, files]
      properties:
        path: {type: string}
        files: {type: integer}
    File:
      type: object
      required: [path, status, added, deleted, binary]
      properties:
        path: {type: string}
        status: {type: string, enum: [added, deleted, modified]}
        added: {type: integer, description: Lines.}
        deleted: {type: integer, description: Lines.}
        binary: {type: boolean}
        note: {type: string, description: Why the lines cannot be counted.}
    Result:
      type: object
      required: [id, exit_code, sandboxed, backend, blocked, changed, refs, changes_recorded, saved, warnings]
      properties:
        id: {type: string}
        exit_code: {type: integer, description: As for `cordon run`.}
        stdout: {type: string, description: Not in a stream.}
        stderr: {type: string, description: Not in a stream.}
        stopped: {type: string, enum: [timeout, cancelled, output], description: Why the server ended it.}
        error: {type: string, description: "Why it did not start, or was lost."}
        sandboxed: {type: boolean}
        backend: {type: string}
        blocked: {type: array, items: {$ref: "#/components/schemas/Block"}}
        changed: {$ref: "#/components/schemas/Strings"}
        folders: {type: array, items: {$ref: "#/components/schemas/Folder"}}
        refs: {type: array, items: {$ref: "#/components/schemas/RefChange"}, description: Known only with undo on.}
        git_notes: {type: array, items: {type: string}, description: What else it did to git.}
        host_runs: {type: array, items: {$ref: "#/components/schemas/HostRun"}}
        held: {type: array, items: {$ref: "#/components/schemas/HeldWrite"}}
        changes_recorded: {type: boolean, description: False if it may have changed more than is listed.}
        saved: {type: boolean, description: Whether it left a record of changes for diff and undo.}
        warnings: {$ref: "#/components/schemas/Strings"}
        connections: {type: array, items: {$ref: "#/components/schemas/Connection"}}
        run: {type: string, description: Its id under /v1/runs.}
    Frame:
      type: object
      description: The first is start, with id. The last is exit, with result.
      required: [type]
      properties:
        type: {type: string, enum: [start, stdout, stderr, block, exit]}
        id: {type: string}
        data: {type: string}
        block: {$ref: "#/components/schemas/Block"}
        result: {$ref: "#/components/schemas/Result"}
    Run:
      type: object
      required: [id, workspace, command, started, status, exit_code, backend, blocked, changed, changed_count,
        changes_recorded, folders, refs, warnings, connections, undoable, undone, undoes]
      properties:
        id: {type: string}
        workspace: {type: string}
        command: {$ref: "#/components/schemas/Strings"}
        started: {type: string, format: date-time}
        ended: {type: string, format: date-time}
        status: {type: string, enum: [running, exited, killed]}
        exit_code: {type: integer, nullable: true}
        backend: {type: string}
        blocked: {type: array, items: {$ref: "#/components/schemas/Block"}}
        changed: {$ref: "#/components/schemas/Strings"}
        changed_count: {type: integer}
        git_notes: {type: array, items: {type: string}, description: What else it did to git.}
        host_runs: {type: array, items: {$ref: "#/components/schemas/HostRun"}}
        held: {type: array, items: {$ref: "#/components/schemas/HeldWrite"}, description: "The first 1,000."}
        held_count: {type: integer}
        signatures:
          type: array
          description: The commits and tags that were signed with the user's key.
          items:
            type: object
            properties: {kind: {type: string}, object: {type: string}, title: {type: string}, key: {type: string}}
        changes_recorded: {type: boolean, description: False if it may have changed more than is listed.}
        folders: {type: array, items: {$ref: "#/components/schemas/Folder"}}
        refs: {type: array, items: {$ref: "#/components/schemas/RefChange"}, description: Known only with undo on.}
        warnings: {$ref: "#/components/schemas/Strings"}
        connections: {type: array, items: {$ref: "#/components/schemas/Connection"}}
        undoable: {type: boolean, description: "It ran with undo on, and what it saved, if anything, is still there."}
        undone: {type: boolean}
        undoes: {type: array, items: {type: string}, description: "The runs that it took back, if it is an undo."}
    Event:
      type: object
      required: [type, time]
      properties:
        type:
          type: string
          enum: [start, exit, block, toggle, config, create, delete, undo, lost]
          description: >
            start, exit and block are a command's, and create and delete a sandbox's. config is any change to the operator's
            policy, and toggle one that switches the sandbox on or off.
        time: {type: string, format: date-time}
        sandbox: {type: string}
        exec: {type: string}
        run: {type: string}
        command: {type: string}
        exit_code: {type: integer}
        block: {$ref: "#/components/schemas/Block"}
        mode: {type: string, enum: [enabled, disabled]}
        count: {type: integer, description: How many were lost.}
    Lines:
      type: array
      nullable: true
      items:
        type: object
        required: [key, value]
        properties:
          key: {type: string}
          value: {type: string}
          origin: {type: string}
    Policy:
      type: object
      required: [workspace, backend, sandboxed, settings, paths, enforcement, environment, warnings, problems]
      properties:
        workspace: {type: string}
        backend: {type: string}
        sandboxed: {type: boolean}
        settings: {$ref: "#/components/schemas/Lines"}
        presets: {$ref: "#/components/schemas/Lines"}
        paths: {$ref: "#/components/schemas/Lines"}
        enforcement: {$ref: "#/components/schemas/Lines"}
        environment: {$ref: "#/components/schemas/Strings"}
        warnings: {$ref: "#/components/schemas/Strings"}
        problems: {$ref: "#/components/schemas/Strings"}
