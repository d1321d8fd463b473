"""Prints `N passed, N failed` from the reports of a Bazel test run: count_tests.py EVENTS STATUS."""

import json
import sys
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def main() -> int:
    events, status = Path(sys.argv[1]), int(sys.argv[2])
    passed = failed = 0
    for line in events.read_text().splitlines():
        result = json.loads(line).get("testResult", {})
        reports = [output["uri"] for output in result.get("testActionOutput", []) if output["name"] == "test.xml"]
        cases = [case for uri in reports for case in ElementTree.parse(unquote(urlparse(uri).path)).iter("testcase")]
        outcomes = [{child.tag for child in case} for case in cases]
        failed += sum(bool(tags & {"failure", "error"}) for tags in outcomes)
        passed += sum(not tags & {"failure", "error", "skipped"} for tags in outcomes)
    # A test that crashed or did not build leaves no report of its own.
    print(f"{passed} passed, {max(failed, 1) if status else failed} failed")
    return status


if __name__ == "__main__":
    sys.exit(main())
