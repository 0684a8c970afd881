name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CGO_ENABLED: "0"

jobs:
  macos:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-14, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: go vet ./...
      - run: go test ./...
      - name: Test the boundaries live
        if: ${{ !cancelled() }}
        run: go run ./cmd/deadbolt doctor

  ubuntu:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: sudo apt-get update -qq && sudo apt-get install -qq bubblewrap ripgrep socat tmux zsh

      # First, while AppArmor still restricts user namespaces as it does for users.
      - name: Install the package and test it live
        run: |
          scripts/package "linux/$(go env GOARCH)"
          sudo apt-get install -qq ./dist/*.deb
          deadbolt doctor
          sudo apt-get purge -qq deadbolt

      # The suite's binaries are at temporary paths, which no profile names.
      - name: Allow user namespaces on this runner
        run: sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: go test ./...
      - name: Test as root
        run: sudo env "PATH=$PATH" CGO_ENABLED=0 "GOMODCACHE=$(go env GOMODCACHE)" GOFLAGS=-buildvcs=false DEADBOLT_TEST_USER=root go test ./e2e
      - name: Test without the guard
        run: DEADBOLT_TEST_LIMITS=guard=off go test ./e2e
      - name: Test the bubblewrap engine
        run: DEADBOLT_TEST_LIMITS=namespaces=off go test ./e2e

  other-systems:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: GOOS=freebsd go build . ./cmd/...
      - run: GOOS=windows go build . ./cmd/...
