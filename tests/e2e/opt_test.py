"""`fgc opt` and `--verbose`. What each pass does is in tests/filetests/opt."""

import json
import re

import numpy as np
import pytest
from support.harness import MODELS, ROOT

GRAPH = """weight $w = f32[2, 2](1, 2, 3, 4)
weight $calls = f32[1](0)
func @main(%x: f32[4, 2]) {
  %count = AssignAdd($calls, f32[1](1))
  %product = MatMul(%x, $w)
  %y = Softmax(%product)
  %z = Depend(%y, %count)
  return %z
}"""


def listed_passes(fgc):
    return {entry["name"] for entry in json.loads(fgc("opt", "--list", "--format", "json"))["passes"]}


def logged_passes(text):
    return re.findall(r"^debug: pass ([\w-]+): [\d.]+ ms$", text, re.MULTILINE)


def test_every_pass_has_a_file_test(fgc):
    tested = set()
    for path in (ROOT / "tests/filetests/opt").glob("*.fg"):
        # The first pass of the first command is the one that a file is about.
        tested.add(re.search(r"^// RUN: fgc opt %s --pass ([\w-]+)", path.read_text(), re.MULTILINE)[1])
    assert tested == listed_passes(fgc)


def test_every_pass_of_the_pipeline_is_listed(fgc):
    declared = set(
        re.findall(r'Pass k\w+\{[\w:\s]+,\s+\{"([\w-]+)"', (ROOT / "compiler/pipeline/passes.h").read_text())
    )
    assert listed_passes(fgc) - declared == {"train", "distribute", "schedule"}
    assert declared <= listed_passes(fgc)


@pytest.mark.parametrize(
    ("first", "rest"),
    [
        ("simplify", "mix-precision,check-layers,add-loss,add-optimizer,expand-composites,schedule"),
        ("annotate-shardings", "add-loss,add-optimizer,distribute"),
    ],
)
def test_core_text_carries_all_that_passes_need(first, rest, fgc):
    fgc.write("model.fg", GRAPH)
    fgc("opt", "model.fg", "--pass", first, "--keep-composites", "-o", "core.fg")
    assert "state $calls" in (fgc.folder / "core.fg").read_text()

    def anonymous(text):
        """Values that have been through text have names, and ops with no primitive have a place in it."""
        names = {}
        return re.sub(r"%[\w.]+|(?<=from = )\d+", lambda name: f"%{names.setdefault(name[0], len(names))}", text)

    at_once = fgc("opt", "model.fg", "--pass", first, "--pass", rest, "--verify-each")
    assert anonymous(fgc("opt", "core.fg", "--pass", rest, "--verify-each")) == anonymous(at_once)


def test_core_text_cannot_be_run(fgc):
    fgc("opt", fgc.write("model.fg", GRAPH), "-o", "core.fg")
    assert "core IR" in fgc.error("run", "core.fg", status=2)["message"]


def test_print_after_shows_each_pass_of_a_stage(fgc):
    text = fgc("opt", MODELS / "greedy_decoder@2.7/model.mindir", "--pass", "schedule", "--print-after", "all", "-v")
    shown = re.findall(r"^// After (\S+)$", text, re.MULTILINE)
    assert shown[:3] == ["lower", "simplify", "widen-halves"]
    assert shown == [*logged_passes(text), "fold-weights"]  # That one gives two modules.


def test_the_output_cannot_overwrite_the_input(fgc):
    fgc.error("opt", fgc.write("model.fg", GRAPH), "-o", "model.fg", status=2)
    assert (fgc.folder / "model.fg").read_text() == GRAPH


def core(body, results="f32[4]", parameters="%x: f32[4]", head=""):
    return f"fg 1 core\n{head}\nfunc @main({parameters}) : {results} {{\n{body}\n}}"


def unary(op, result="f32[4]", **parts):
    return core(f"%y = {op} : {result}\nreturn %y", result, **parts)


REFUSALS = {
    "unknown composite": ("expand-composites", unary('composite(%x) {name = "swish"}'), "names `swish`"),
    "composite": ("split-k", unary('composite(%x) {name = "relu"}'), "cannot take a composite"),
    "sharding": ("schedule", unary("shard(%x) {to = ((0)), from = (())}"), "cannot take a `shard`"),
    "core for a graph's pass": ("lower", unary("neg(%x)"), "takes graph IR"),
    "second lowering": ("simplify,lower", GRAPH, "takes graph IR"),
    "no float result": ("differentiate", unary("cast(%x)", "i32[4]"), "first result that is a float"),
    "no result": ("add-loss", "fg 1 core func @main() { return }", "first result that is a float"),
    "no scalar loss": ("add-optimizer", unary("neg(%x)"), "a scalar loss"),
    "nothing to train": ("train", unary("neg(%x)"), "no weight is left to train"),
    "no primitives": ("mix-precision", unary("neg(%x)"), "each op's primitive"),
    "no elements": ("train", unary("add(%x, $w)", head="weight $w = f32[4](...)"), "needs the elements"),
    "inputs": ("move-results-to-state", unary("neg(%x)"), "no inputs"),
    "repeated mesh axis": ("partition", unary("shard(%x) {to = ((0, 0)), from = (())}"), "mesh axis 0 twice"),
    "stored input": ("partition", unary("shard(%x) {to = ((0)), from = (()), stores = true}"), "not a weight"),
    "slice out of range": ("simplify", unary("slice(%x, i64[](3)) {strides = (1)}", "f32[2]"), "reads outside"),
    "short pad": ("simplify", unary("pad(%x, f32[](0), i64[](1))"), "writes outside"),
    "long concat": ("simplify", unary("concat(%x, %x) {axis = 0}", "f32[9]"), "add up to 8"),
    "axes out of order": (
        "split-k",
        unary('reduce(%x) {with = "add", axes = (1, 0)}', "f32[]", parameters="%x: f32[2, 2]"),
        "ascending order",
    ),
    "product of bools": (
        "schedule",
        unary("contract(%x, %x) {lhs = (0), rhs = (0)}", "bool[]", parameters="%x: bool[2]"),
        "cannot multiply bools",
    ),
    "wrong collective": (
        "simplify",
        unary('collective(%x) {kind = "AllGather", group = (2, 1), with = "add"}'),
        "do not fit its operands",
    ),
    "number": ("simplify", core('print(1) {texts = ("", "")}\nreturn %x'), "not a tensor"),
    "no return": ("simplify", core("unreachable()"), "must end in `return`"),
    "recursive entry": ("simplify", unary("@main(%x)"), "cannot call the entry"),
    "state of another size": ("simplify", unary("neg(%x)", head="state $s = f32[2](0, 0)"), "`$s` as f32[2]"),
    "state with no parameter": ("simplify", "fg 1 core state $s = f32[1](0) func @main() { return }", "each `state`"),
    "extent that folds": (
        "simplify",
        core(
            "%a = add(i64[](2), i64[](3)) : i64[]\n%n = abs(%a) : i64[]\n%y = reshape(%x) : f32[%n]\nreturn %y",
            "f32[?]",
        ),
        "`reshape`",
    ),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_pass_refuses_what_it_cannot_take(case, fgc):
    passes, text, message = REFUSALS[case]
    (diagnostic,) = fgc.diagnostics("opt", fgc.write("model.fg", text), "--pass", passes, status=None)
    assert fgc.status in (1, 2)
    assert message in diagnostic["message"]
    assert diagnostic["help"]


def test_wrong_options_are_refused(fgc):
    fgc.write("model.fg", GRAPH)
    assert "no file" in fgc.error("opt", "--pass", "simplify", status=2)["message"]
    assert "nonsense" in fgc("opt", "model.fg", "--pass", "simplify,nonsense", status=2)
    assert "0 devices" in fgc.error("opt", "model.fg", "--pass", "distribute", "--devices", 0, status=1)["message"]
    assert "no other metric" in fgc.error("opt", "model.fg", "--loss", "output", "--metric", "mae", status=2)["message"]


def test_verbose_logs_passes_the_cache_and_the_compiler(fgc):
    fgc.write_script("my-cc", 'exec cc "$@"')
    command = ["run", fgc.write("model.fg", GRAPH), "--value", "x=1", "--cc", "./my-cc"]
    cold, warm, quiet = fgc(*command, "-v"), fgc(*command, "--verbose"), fgc(*command)
    assert {"lower", "lower-contractions", "fold-weights"} <= set(logged_passes(cold))
    assert re.search(r"^debug: cache miss: \w+\.model$", cold, re.MULTILINE)
    assert re.search(r"^debug: .*my-cc .*-ffp-contract=off", cold, re.MULTILINE)
    assert re.search(r"^debug: cache hit: \w+\.model$", warm, re.MULTILINE)
    assert not logged_passes(warm)
    assert re.sub(r"^debug: .*\n", "", warm, flags=re.MULTILINE) == quiet


def test_verbose_logs_training_and_sharding(fgc):
    np.savez(fgc.folder / "data.npz", x=np.ones((4, 2), "f4"), label=np.zeros(4, "i4"))
    flags = ["--data", "data.npz", "--loss", "cross-entropy", "--optimizer", "sgd", "--engine", "interpreter"]
    logged = logged_passes(fgc("train", fgc.write("model.fg", GRAPH), *flags, "--devices", 2, "-v"))
    order = ["lower", "annotate-shardings", "add-loss", "differentiate", "add-optimizer", "partition"]
    assert [name for name in logged if name in order] == order


@pytest.mark.parametrize(
    "words", [["cache"], ["explain"], ["opt", "--list"], ["check", "model.fg"], ["show", "model.fg"]]
)
def test_every_command_takes_verbose(words, fgc):
    fgc.write("model.fg", GRAPH)
    fgc(*words, "-v")
