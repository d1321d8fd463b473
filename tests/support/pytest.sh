#!/usr/bin/env bash
# Runs one Python test file under Bazel: pytest.sh PYTHON FGC FILE.
# A test whose cases are files fails, and is not skipped, if its BUILD rule leaves those files out.
set -euo pipefail
FGC=$PWD/$2 PYTHONDONTWRITEBYTECODE=1 OPENBLAS_NUM_THREADS=1 exec "$(readlink -f "$1")" -m pytest -q -p no:cacheprovider \
  -o empty_parameter_set_mark=fail_at_collect --basetemp="$TEST_TMPDIR/pytest" --junitxml="$XML_OUTPUT_FILE" "$3"
