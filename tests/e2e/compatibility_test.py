"""What the first release promised still holds: its flags, its diagnostics' codes and names, and the text IR it wrote.

package_test.py and recovery_test.py open its package and its checkpoint.
"""

import json
import re

import pytest
from support.harness import MODELS, TESTDATA, assert_gives_the_answers

FORMAT_1 = TESTDATA / "format_1"
PROMISED = json.loads((FORMAT_1 / "interface.json").read_text())


def flags_in(help_text):
    """Each flag that the help lists, with the words that it takes if it takes only some."""
    flags = {}
    for names, rest in re.findall(r"^ {2,10}((?:-[\w-]+(?:\{\w+\})?,? *)+)(.*)", help_text.split("Examples:")[0], re.M):
        choices = re.match(r":\(?\{(.*?)\}", rest)
        flags |= dict.fromkeys(re.findall(r"-[\w-]+", names), choices[1].split(",") if choices else [])
    return flags


@pytest.mark.parametrize("command", PROMISED["flags"])
def test_flags_and_their_choices(command, fgc):
    flags = flags_in(fgc(*command.split()[1:], "--help"))
    for promise in PROMISED["flags"][command]:
        flag, *choices = promise.split()
        assert flag in flags
        assert set(choices) <= set(flags[flag]), flag


def test_diagnostics_keep_their_codes_names_severities_and_kinds(fgc):
    codes = json.loads(fgc("explain", "--format", "json"))["codes"]
    assert set(PROMISED["diagnostics"]) <= {"{code} {name} {severity} {kind}".format(**entry) for entry in codes}


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("ir/*.fg")), ids=lambda path: path.stem)
def test_text_ir_opens_and_loses_no_op(path, fgc):
    fgc("show", path, "--ir", "-o", "again.fg")
    assert (fgc.folder / "again.fg").read_text().count("\n") == path.read_text().count("\n")
    assert fgc("show", "again.fg", "--ir") == fgc("show", path, "--ir")


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("ir/*.graph.fg")), ids=lambda path: path.stem)
def test_graph_ir_gives_the_answers_of_its_export(path, fgc):
    (case,) = MODELS.glob(path.name.replace(".graph.fg", "@*"))
    assert_gives_the_answers(fgc, case, path, "--engine", "interpreter")
