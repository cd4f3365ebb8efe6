# The whole sweep in shards, merged and held against the last good night. docs/ci.md explains the settings.
name: Nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: Accept tonight's changes as the new baseline
        type: boolean
        default: false

permissions:
  contents: read

concurrency: nightly

defaults:
  run:
    shell: bash

env:
  PLAN: nightly

jobs:
  sweep:
    runs-on: ${{ vars.OPCONFORM_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    env:
      SHARD: ${{ matrix.shard }}
      SHARDS: ${{ strategy.job-total }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v6
      - name: Sweep
        run: |
          confirm=()
          if compgen -c FVP_Corstone_SSE-300 >/dev/null; then
            confirm=(--confirm-on fvp --confirm-budget 30m)
          fi
          # Failures (exit 1) are judged once, on the merged results.
          uv run opconform run --plan "$PLAN" --shard "$SHARD/$SHARDS" --claims vela "${confirm[@]}" \
            --out "shards/shard-$SHARD" || test $? = 1
      - name: Keep private models out of the upload
        id: public
        if: ${{ !cancelled() }}
        run: test -z "$(find shards -name PRIVATE.txt)"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.public.outcome == 'success' }}
        with:
          name: shard-${{ matrix.shard }}
          path: shards/
          overwrite: true

  report:
    needs: sweep
    if: ${{ !cancelled() }} # A lost shard must show in the report.
    runs-on: ubuntu-latest
    timeout-minutes: 30
    outputs:
      site: ${{ steps.site.outcome }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@v6
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          merge-multiple: true
          path: shards
      - uses: actions/cache/restore@v4
        with:
          path: baseline
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nightly-
      - name: Merge
        run: uv run opconform report shards --out site --gate --markdown >>"$GITHUB_STEP_SUMMARY"
      - name: Compare with the baseline
        if: ${{ !cancelled() }}
        env:
          ACCEPT: ${{ inputs.accept }}
        run: |
          if [ -d baseline ]; then
            uv run opconform diff baseline shards --markdown >>"$GITHUB_STEP_SUMMARY" || test "$ACCEPT" = true
          else
            echo "There is no baseline yet, so nothing was compared." >>"$GITHUB_STEP_SUMMARY"
          fi
      # Only a night that passed gets here, so a regression fails every night until it is mended or accepted.
      - name: Make tonight the baseline
        run: rm -rf baseline && cp -r shards baseline
      - uses: actions/cache/save@v4
        with:
          path: baseline
          key: nightly-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: reports
          path: site/
          overwrite: true
      - uses: actions/upload-pages-artifact@v4
        id: site
        if: ${{ !cancelled() && vars.OPCONFORM_PAGES == 'true' }}
        with:
          path: site/

  publish:
    needs: report
    if: ${{ !cancelled() && needs.report.outputs.site == 'success' }}
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/deploy-pages@v4
        id: pages
