name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
        tests: [test, test-slow]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # The runner has Docker and Chromium already.
      - run: sudo apt-get update && sudo apt-get install -y mmdebstrap debian-archive-keyring bubblewrap iproute2
      - run: make lint
      - run: sudo make base-image polyglot-image
      # As root, since the tests of a cluster make network namespaces.
      - run: sudo env SWE_EVAL_REQUIRE_SANDBOXES=1 make ${{ matrix.tests }}
