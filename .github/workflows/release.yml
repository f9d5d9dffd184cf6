# Makes the wheels and the binaries, and tries them. For a tag it attaches them to a draft release,
# which a maintainer then publishes. Nothing goes to a package registry.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - name: Check that the tag names this version
        if: ${{ github.ref_type == 'tag' }}
        run: |
          id=$(cargo pkgid --locked lockstorm)
          if [[ $GITHUB_REF_NAME != "v${id##*@}" ]]; then
            echo "::error::The tag has to be v${id##*@}, as the version in Cargo.toml is."
            exit 1
          fi
      - run: scripts/package
      - name: Try the packages where there is no compiler
        run: |
          docker run --rm --init --volume "$PWD/dist:/dist:ro" --volume "$PWD/scripts:/scripts:ro" debian:12-slim sh -ec '
            apt-get update -qq
            apt-get install -y -qq --no-install-recommends ca-certificates python3-venv redis-server
            /scripts/try-packages /dist'
      - uses: actions/upload-artifact@v7
        with:
          name: packages-${{ matrix.runner }}
          path: dist
          if-no-files-found: error
          overwrite: true

  action:
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          name: packages-ubuntu-24.04
          path: dist
      - name: Pass the repaired service
        uses: ./
        with:
          command: app
          file: examples/payouts/repaired.toml
          package: dist/lockstorm-x86_64-linux.tar.gz
          artifact: repaired-service
      - name: Explore a lock with a planted bug
        id: planted
        continue-on-error: true
        uses: ./
        with:
          command: explore
          arguments: --lock broken-two-step
          package: dist/lockstorm-x86_64-linux.tar.gz
          artifact: planted-bug
      - name: Check that the bug failed its step
        env:
          STEP: ${{ steps.planted.outcome }}
          OUTCOME: ${{ steps.planted.outputs.outcome }}
        run: test "$STEP $OUTCOME" = "failure broken"

  draft:
    needs: [package, action]
    if: ${{ github.ref_type == 'tag' }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: packages-*
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum lockstorm-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --title "$GITHUB_REF_NAME" \
            --notes "CHANGELOG.md lists the changes." lockstorm-* SHA256SUMS
