# Runs .ci/run, which holds every check, so that the same checks can be run on any machine.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  check:
    runs-on: ubuntu-latest
    # It has GCC 12, the oldest that fgc supports, and a Chromium that is not a snap.
    container: debian:12
    timeout-minutes: 90
    env:
      FGC_DEV_DIR: /var/cache/fgc-dev
    steps:
      - name: Install the compiler and what the actions need
        run: |
          apt-get update --quiet=2
          apt-get install --quiet=2 --yes --no-install-recommends ca-certificates g++ git zstd

      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none

      # These are keyed by content, so an older copy is still of use. The environments are quicker to install again.
      - uses: actions/cache@v4
        with:
          path: |
            ${{ env.FGC_DEV_DIR }}/actions
            ${{ env.FGC_DEV_DIR }}/mypy
            ${{ env.FGC_DEV_DIR }}/tidy
          key: fgc-${{ hashFiles('tools/bazel/*.txt') }}-${{ github.sha }}
          restore-keys: fgc-${{ hashFiles('tools/bazel/*.txt') }}-

      - run: .ci/run

      - name: Drop build results that have not been used for two weeks
        run: find "$FGC_DEV_DIR/actions" -type f -mtime +14 -delete
