name: test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - {kubernetes: "1.30", postgres: "14"}
          - {kubernetes: "1.34", postgres: "18"}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0  # the upgrade test starts the earlier releases from the history
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: sudo bash .ci/install-packages
      # The sandbox's node needs root.
      - run: >-
          sudo CI=true make test PYTHON="$(command -v python)"
          KUBERNETES_VERSION=${{ matrix.kubernetes }} POSTGRES_VERSION=${{ matrix.postgres }}
