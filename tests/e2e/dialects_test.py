"""What differs between MindSpore's releases. exports_test.py runs these exports as they were written."""

import pytest
from support.harness import MODELS, assert_gives_the_answers


@pytest.mark.parametrize("release", [b"2.3", b"2.4"])
@pytest.mark.parametrize("written_by", [b"2.0", b"2.5"])
def test_integer_div_follows_the_stated_type_in_the_releases_that_changed_it(written_by, release, fgc):
    case = MODELS / f"integer_division@{written_by.decode()}"
    export = (case / "model.mindir").read_bytes()
    assert export.count(written_by + b".0") == 1
    model = fgc.write("model.mindir", export.replace(written_by + b".0", release + b".0"))
    assert_gives_the_answers(fgc, case, model, "--engine", "interpreter")
