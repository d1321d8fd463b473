#!/usr/bin/env bash
# Runs one Python test file under Bazel: pytest.sh PYTHON FGC FILE.
set -euo pipefail
FGC=$PWD/$2 PYTHONDONTWRITEBYTECODE=1 OPENBLAS_NUM_THREADS=1 exec "$(readlink -f "$1")" -m pytest -q -p no:cacheprovider \
  --basetemp="$TEST_TMPDIR/pytest" --junitxml="$XML_OUTPUT_FILE" "$3"
