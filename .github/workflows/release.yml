# A tag such as v1.2.3 makes a draft release, which is published by hand.
name: release
on:
  push:
    tags: ["v[0-9]*"]
permissions:
  contents: read
jobs:
  try:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: 1.26.x
          check-latest: true
      - run: go test -run '^Test(Promised|AllStored|EachKey|KeyInAKeyring)' ./internal/test/compat ./internal/core/host/policy ./internal/app/server
        env:
          CGO_ENABLED: "0"
      # Only the packaged binary has a profile, and the other two need user namespaces as well.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: go test -run '^Test(Promised|Stored)' ./cmd/cordon ./internal/test/e2e -skip TestStored/microvm
        env:
          CORDON_TEST_SLOW: "1"
          CGO_ENABLED: "0"
      - run: .ci/release --all
  draft:
    needs: try
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: 1.26.x
          check-latest: true
          cache: false
      - uses: goreleaser/goreleaser-action@v6
        with:
          version: v2.11.2
          args: release --clean
        env:
          GITHUB_TOKEN: ${{ secrets.GITHUB_TOKEN }}
