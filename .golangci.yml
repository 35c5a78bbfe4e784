version: "2"
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, forbidigo, gocognit, gocritic, misspell, nilerr, revive, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [golang.org/x/sys/unix.Close, syscall.Close]
    gocognit:
      min-complexity: 35
    forbidigo:
      forbid:
        - pattern: ^(os\.(Open|OpenFile|ReadFile|ReadDir|WriteFile|Create|Mkdir|MkdirAll|Remove|RemoveAll|Rename|Stat|Lstat)|exec\.Command.*)$
          msg: code that meets a workspace's paths goes through internal/core/shared/hostfs
    depguard:
      rules:
        policy-imports-nothing:
          files: ["**/internal/core/host/policy/**", "!$test"]
          list-mode: lax
          allow: [github.com/cordon/cordon/internal/core/shared/paths]
          deny:
            - pkg: github.com/cordon/cordon
              desc: imports point toward the policy
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: ^(cmd/cordon/[a-z]+|internal/(config|gitconfig|layout|policy|supervisor)/[a-z]+|[a-z]+)\.go$
      - linters: [forbidigo]
        source: os\.DevNull
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
