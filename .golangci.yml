version: "2"
linters:
  default: standard
  enable:
    [bodyclose, depguard, errorlint, forbidigo, gocognit, gocritic, lll, misspell, nilerr, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [golang.org/x/sys/unix.Close, syscall.Close]
    gocognit:
      min-complexity: 35
    gocritic:
      enabled-checks: [initClause] # no call tucked into the header of an if or a switch
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      allow-unused: true # a line may need one on only one system
      require-explanation: true
      require-specific: true
    forbidigo:
      forbid:
        - pattern: ^(os\.(Open|OpenFile|ReadFile|ReadDir|WriteFile|Create|Mkdir|MkdirAll|Remove|RemoveAll|Rename|Stat|Lstat)|exec\.Command.*)$
          msg: host code reaches paths through internal/core/shared/hostfs; if no sandbox can shape this one, say why in a nolint
    # The import rules of internal/core/README.md. Tests may import what they like.
    depguard:
      rules:
        shared:
          files: ["**/internal/core/shared/**", "!$test"]
          list-mode: lax
          allow: [github.com/cordon/cordon/internal/core/shared/]
          deny: [{pkg: github.com/cordon/cordon, desc: core/shared imports only itself}]
        inside:
          files: ["**/internal/core/inside/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/cordon/cordon/internal/core/inside/
            - github.com/cordon/cordon/internal/core/shared/
          deny: [{pkg: github.com/cordon/cordon, desc: core/inside imports only itself and core/shared}]
        host:
          files: ["**/internal/core/host/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/cordon/cordon/internal/core/host/
            - github.com/cordon/cordon/internal/core/shared/
          deny: [{pkg: github.com/cordon/cordon, desc: core/host imports only itself and core/shared}]
        policy:
          files: ["**/internal/core/host/policy/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/cordon/cordon/internal/core/shared/hosts
            - github.com/cordon/cordon/internal/core/shared/paths
          deny: [{pkg: github.com/cordon/cordon, desc: "the policy is plain data, and does no I/O"}]
        feature:
          files: ["**/internal/feature/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/cordon/cordon/internal/core/
            - github.com/cordon/cordon/internal/feature/
          deny: [{pkg: github.com/cordon/cordon, desc: a feature imports only the core and features}]
        backend:
          files: ["**/internal/backend/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/cordon/cordon/internal/backend/
            - github.com/cordon/cordon/internal/core/
            - github.com/cordon/cordon/internal/feature/
          deny: [{pkg: github.com/cordon/cordon, desc: "a backend imports only the core, features and backends"}]
        wiring:
          files: ["**/internal/assemble/**", "**/internal/entry/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/cordon/cordon/internal/backend/
            - github.com/cordon/cordon/internal/core/
            - github.com/cordon/cordon/internal/entry
            - github.com/cordon/cordon/internal/feature/
          deny: [{pkg: github.com/cordon/cordon, desc: assemble and entry lie beneath the library}]
        library:
          files: ["!**/internal/**", "!**/bench/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/cordon/cordon/internal/backend, desc: "only assemble, entry and app import a backend"}]
        cmd:
          files: ["**/cmd/cordon/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/cordon/cordon/internal/app/
            - github.com/cordon/cordon/internal/entry/ahead
          deny: [{pkg: github.com/cordon/cordon/internal, desc: cmd/cordon is flags and printing}]
  exclusions:
    presets: [std-error-handling]
    rules:
      # The hostfs rule covers all code but this.
      - linters: [forbidigo]
        path: ^internal/core/shared/hostfs/ # it is the way
      - linters: [forbidigo]
        path: ^internal/core/inside/ # it runs in the sandbox
      - linters: [forbidigo]
        path: _test\.go$|^(bench|examples|internal/test)/|/testdata/ # it is not in the product
      - linters: [forbidigo]
        source: os\.DevNull
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
