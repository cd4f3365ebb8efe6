# A timed sweep on a real board. It never runs for pull requests, whose code must not reach the lab.
name: Board lab

on:
  schedule:
    - cron: "43 2 * * *"
  workflow_dispatch:
    inputs:
      board:
        description: A board's name in the lab's configuration
      time:
        description: How long to sweep
        default: 2h

permissions:
  contents: read

concurrency: board-lab

defaults:
  run:
    shell: bash

jobs:
  board:
    if: ${{ inputs.board || vars.OPCONFORM_BOARD }}
    runs-on: [self-hosted, board-lab]
    timeout-minutes: 360
    env:
      PLAN: nightly
      BOARD: ${{ inputs.board || vars.OPCONFORM_BOARD }}
      TIME: ${{ inputs.time || '2h' }}
      CONFIG: ${{ vars.OPCONFORM_CONFIG || 'opconform.toml' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v6
      - name: Check the bench
        run: uv run opconform doctor --config "$CONFIG" --target "$BOARD"
      - name: Sweep
        run: uv run opconform run --plan "$PLAN" --config "$CONFIG" --target "$BOARD" --time "$TIME" --out results
      - name: Write the summary
        if: ${{ !cancelled() && hashFiles('results/run.json') != '' }}
        run: uv run opconform report results --markdown >>"$GITHUB_STEP_SUMMARY"
      - name: Keep private models out of the upload
        id: public
        if: ${{ !cancelled() && hashFiles('results/run.json') != '' }}
        run: test -z "$(find results -name PRIVATE.txt)"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.public.outcome == 'success' }}
        with:
          name: board-results
          path: results/
          overwrite: true
