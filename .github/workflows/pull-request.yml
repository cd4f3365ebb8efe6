# The project's tests, and the smoke plan against its last run on main.
name: Pull request

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled]
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: pull-request-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  tests:
    runs-on: ubuntu-latest
    container: python:3.12 # Debian, whose packages .ci/run installs.
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  smoke:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      PLAN: smoke
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v6
      - uses: actions/cache/restore@v4
        if: ${{ github.event_name == 'pull_request' }}
        with:
          path: baseline
          key: smoke-${{ github.event.pull_request.base.sha }}
          restore-keys: smoke-
      - name: Sweep
        run: uv run opconform run --plan "$PLAN" --out results
      - name: Compare with the baseline
        if: ${{ !cancelled() }}
        env:
          ACCEPT: ${{ contains(github.event.pull_request.labels.*.name, 'accept-changes') }}
        run: |
          uv run opconform report results --markdown >>"$GITHUB_STEP_SUMMARY"
          if [ -d baseline ]; then
            uv run opconform diff baseline results --markdown >>"$GITHUB_STEP_SUMMARY" || test "$ACCEPT" = true
          fi
      - name: Make this run the baseline
        if: ${{ github.event_name == 'push' }}
        run: rm -rf baseline && cp -r results baseline
      - uses: actions/cache/save@v4
        if: ${{ github.event_name == 'push' }}
        with:
          path: baseline
          key: smoke-${{ github.sha }}
      - name: Keep private models out of the upload
        id: public
        if: ${{ !cancelled() }}
        run: test -z "$(find results -name PRIVATE.txt)"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.public.outcome == 'success' }}
        with:
          name: smoke-results
          path: results/
          overwrite: true
