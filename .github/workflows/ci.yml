name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # The guests in .ci/vm are built from Debian's packages, and the tests make namespaces.
    container:
      image: golang:1.26-trixie
      options: --privileged
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # .ci/release compares the promises with those of each tag
          persist-credentials: false
      - name: Allow user namespaces
        run: sysctl=/proc/sys/kernel/apparmor_restrict_unprivileged_userns; [ ! -e "$sysctl" ] || echo 0 >"$sysctl"
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "$PWD"
      - run: bash .ci/run
  macos:
    runs-on: macos-15
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: CGO_ENABLED=0 go build -o "$RUNNER_TEMP/cordon" ./cmd/cordon
      - run: CGO_ENABLED=0 GOARCH=amd64 go build -o /dev/null ./cmd/cordon
      - run: go test ./internal/backend/seatbelt
      - name: cordon verify
        if: ${{ !cancelled() }}
        run: '"$RUNNER_TEMP/cordon" verify --backend seatbelt'
