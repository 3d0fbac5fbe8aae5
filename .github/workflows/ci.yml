name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # The upgrade test builds the last release from the history.
          fetch-depth: 0
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      # The runner has conda, with which the lab installs its programs.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" bash .ci/run --except corpus

  action:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./
        with:
          paths: deploy/enforce deploy/chart
          flags: --each --namespace undangle-system
