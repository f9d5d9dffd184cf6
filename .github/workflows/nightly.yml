# Fails on a broken promise, a harness error, an unmet control, or a nemesis whose every run was
# inconclusive. campaigns/nightly.toml lets any other inconclusive run pass.
name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      seed:
        description: The first seed, to repeat a night

permissions:
  contents: read

env:
  LOCKSTORM_BACKEND: local

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: Swatinem/rust-cache@v2
      - run: cargo build --release --locked
      - uses: actions/upload-artifact@v4
        with:
          name: harness
          path: target/release/lockstorm
          overwrite: true

  shard:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    strategy:
      fail-fast: false
      matrix:
        server: [redis, valkey]
        shard: [1, 2, 3, 4]
    env:
      SERVER: ${{ matrix.server }}
      SHARD: ${{ matrix.shard }}
      SEED: ${{ inputs.seed || format('{0}00', github.run_number) }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: harness
      - uses: mamba-org/setup-micromamba@v2
      - name: Install the server
        run: micromamba create --yes --prefix "$RUNNER_TEMP/server" --channel conda-forge "$SERVER-server"
      - name: Play the shard
        run: |
          chmod +x lockstorm
          ./lockstorm campaign campaigns/nightly.toml --shard "$SHARD/4" --seed "$SEED" \
            --redis-bin "$RUNNER_TEMP/server/bin/$SERVER-server" --out shard
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.server }}-shard-${{ matrix.shard }}
          path: |
            shard
            !shard/*/nodes
          retention-days: 14
          overwrite: true

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        server: [redis, valkey]
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: harness
      - uses: actions/download-artifact@v4
        with:
          pattern: ${{ matrix.server }}-shard-*
          path: shards
      - name: Merge the shards
        run: |
          chmod +x lockstorm
          ./lockstorm report shards --out report
      - name: Write the job summary
        if: ${{ !cancelled() }}
        # The links lead into the artefact, so they are dropped.
        run: sed -E 's/\[(([^][\\]|\\.)*)\]\(runs\/[^)]*\)/\1/g' report/report.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: ${{ matrix.server }}-report
          path: report
          overwrite: true
