"""Checking strategies, what plans cost, and that a sharded run gives the unsharded answers."""

import json
import re

import numpy as np
import pytest
from support.harness import ENGINES, MODELS, TESTDATA, assert_close, assert_gives_the_answers, needs
from support.learning import CLASSES, X, outcome, stateful
from support.random_sharding import Network, megatron

CASES = TESTDATA / "sharding"
EXPORTS = sorted(path.parent for path in MODELS.glob("*/out0.npz"))


def plan(fgc, *words):
    return json.loads(fgc("shard", *words, "--format", "json"))


def errors(fgc, *words):
    return fgc.diagnostics("shard", *words, status=1)


def trained(fgc, model, *flags):
    fgc("train", model, "--data", "data.npz", "--epochs", 2, "--log", "log.jsonl", "--save", "saved.npz", *flags)
    return outcome(fgc)


@pytest.mark.parametrize("seed", [*range(40), 64])  # In the last, a matmul reads a rank's slice of a regrouped tensor.
def test_random_strategies_change_neither_results_nor_gradients(seed, fgc):
    network = Network(seed)
    flags = ["--engine", "host" if seed % 8 == 0 else "interpreter"]
    sharded = [*flags, "--devices", network.devices, *["--full-batch"] * (seed % 2)]
    results = [dict(enumerate(fgc.evaluate(network.text(), [network.x], *words))) for words in (sharded, flags)]
    assert_close(*results, 1e-5)
    np.savez(fgc.folder / "data.npz", x=network.x, label=np.zeros_like(results[0][0], shape=network.label_shape))
    fgc.write("model.fg", network.text(for_training=True))
    step = ["--loss", "mse", "--optimizer", "momentum", "--momentum", 0.5, "--lr", 0.1]
    assert_close(trained(fgc, "model.fg", *step, *sharded), trained(fgc, "model.fg", *step, *flags), 1e-4)


@pytest.mark.parametrize("case", EXPORTS, ids=lambda case: case.name)
@pytest.mark.parametrize("mode", ["data", "semi-auto"])
def test_any_export_may_be_sharded(case, mode, fgc):
    if "[*]" in fgc("show", case / "model.mindir"):
        pytest.skip("its rank is unknown")
    assert_gives_the_answers(
        fgc, case, case / "model.mindir", "--devices", 2, "--parallel", mode, "--engine", "interpreter"
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_every_collective_on_every_engine(engine, fgc):
    text = """func @main(%x: f32[8, 8], %w: f32[8, 8]) {
      %a = MatMul(%x, %w) {in_strategy = ((1, 4), (4, 1))}
      %b = Tanh(%a) {in_strategy = ((4, 1))}
      %c = Neg(%b) {in_strategy = ((1, 4))}
      %d = Softmax(%c, -1) {in_strategy = ((1, 1))}
      %e = ReduceMax(%d, 0) {in_strategy = ((2, 2))}
      return %e }"""
    inputs = np.random.default_rng(0).normal(size=(2, 8, 8)).astype("f4")
    flags = ["--devices", 4, "--full-batch"]
    (got,) = fgc.evaluate(text, inputs, *flags, "--engine", engine)
    powers = np.exp(-np.tanh(inputs[0] @ inputs[1]))
    np.testing.assert_allclose(got, (powers / powers.sum(1, keepdims=True)).max(0), rtol=1e-5)
    moved = [(step["op"], step["bytes"]) for step in plan(fgc, "model.fg", *flags)["collectives"]]
    assert moved == [("ReduceScatter", 192), ("AlltoAll", 48), ("AllGather", 192), ("AllReduce", 16)]


@pytest.mark.parametrize("engine", ENGINES)
def test_data_parallel_training_with_batch_norm_dropout_and_a_short_batch(engine, fgc):
    np.savez(fgc.folder / "data.npz", x=X, label=CLASSES)
    flags = [
        fgc.write("model.fg", stateful()),
        "--loss",
        "cross-entropy",
        "--optimizer",
        "adam",
        "--clip-norm",
        1,
        "--engine",
        engine,
    ]
    assert_close(
        trained(fgc, *flags, "--devices", 4, "--parallel", "data", "--bucket-size", 40), trained(fgc, *flags), 1e-4
    )


def test_every_invalid_strategy_is_reported_with_the_nearest_valid(fgc):
    text = """func @main(%x: f32[16, 12], %w: f32[12, 16]) {
      %a = ReLU(%x) {in_strategy = ((1, 8))} scope "Default/act-ReLU/ReLU-op0"
      %b = MatMul(%a, %w) {in_strategy = ((2, 4), (2, 1))} scope "Default/fc-Dense/MatMul-op1"
      %c = Softmax(%b, -1) {in_strategy = ((2, 4))} scope "Default/Softmax-op2"
      return %c }"""
    found = errors(fgc, fgc.write("model.fg", text), "--devices", 8)
    assert [error["message"].split(": ")[1] for error in found] == [
        "axis 1 of input 0 has the extent 12, which 8 does not divide",
        "axis 0 of input 1 has 2 slices, but goes with axis 1 of input 0, which has 4",
        "axis 1 of input 0, of extent 16, must be whole, since the operator works along it",
    ]
    mended = {
        error["scope"]: json.loads(
            re.search(r"\(\(.*?\),?\)", error["help"])[0].replace(",)", ")").translate({40: 91, 41: 93})
        )
        for error in found
    }
    report = plan(fgc, "model.fg", "--devices", 8, "--strategies", fgc.write("mended.json", json.dumps(mended)))
    assert report["strategies"] == mended


def test_phases_must_slice_a_weight_alike(fgc):
    models = [
        fgc.write(f"{cut}.fg", megatron(first=strategy))
        for cut, strategy in enumerate(["((1, 1), (1, 4))", "((4, 1), (1, 1))"])
    ]
    (error,) = errors(fgc, *models, "--devices", 4)
    assert "an earlier phase keeps it in (1, 4)" in error["message"]


def test_a_plan_that_is_written_can_be_read_back(fgc):
    model = CASES / "all_to_all@2.10/model.mindir"
    first = plan(fgc, model, "--devices", 8, "-o", "plan.json")
    assert [step["op"] for step in first["collectives"]] == ["AllGather", "AlltoAll", "AlltoAll"]
    fgc.write("plan.json", b"\xef\xbb\xbf" + (fgc.folder / "plan.json").read_bytes().replace(b"\n", b"\r\n"))
    assert plan(fgc, model, "--devices", 8, "--strategies", "plan.json") == first
    fgc("shard", model, "--devices", 8, "-o", "calls.py")
    assert "ops.MatMul().shard(((1, 1), (1, 8)))  # Default/MatMul-op0" in (fgc.folder / "calls.py").read_text()
    fgc("shard", model, "--devices", 8, "-o", "page.html")
    assert "AlltoAll of f32[8, 32, 32] between 8 ranks" in (fgc.folder / "page.html").read_text()


@pytest.mark.parametrize(
    "contents", ['{"Default/Nothing": [[1]]}', '{"*": 3}', "[", "\x08\xff", '{"parallel_layout_item": {"w": {}}}']
)
def test_a_bad_file_of_strategies_is_named(contents, fgc):
    words = [fgc.write("model.fg", megatron()), "--devices", 4, "--strategies", fgc.write("given", contents)]
    assert fgc.error("shard", *words, status=2)["file"] == "given"


def test_strategies_come_from_layouts_and_from_checkpoints(fgc):
    assert plan(fgc, CASES / "layout.mindir", "--devices", 8)["strategies"] == {"Default/MatMul-op0": [[4, 1], [1, 2]]}

    def field(number, *parts):
        return bytes([number << 3 | 2, sum(map(len, parts))]) + b"".join(parts)

    by_operator = field(
        2, field(1, b"MatMul_up"), field(2, field(2, b"\x08\x02\x08\x01"), field(2, b"\x08\x01\x08\x02"))
    )
    by_weight = field(
        3, field(1, b"down"), field(2, field(1, b"\x08\x02\x08\x02"), field(2, b"\x08\x00\x08" + b"\xff" * 9 + b"\x01"))
    )
    in_json = {
        "parallel_strategy_item": {"MatMul_up": {"parallel_strategy": [[2, 1], [1, 2]]}},
        "parallel_layout_item": {"down": {"dev_matrix": [2, 2], "tensor_map": [0, -1]}},
    }
    for contents in [b"\x08\x01" + by_operator + by_weight, json.dumps(in_json)]:
        report = plan(
            fgc, fgc.write("model.fg", megatron()), "--devices", 4, "--strategies", fgc.write("given", contents)
        )
        assert report["weight_slices"] == {"down": [8, 4], "up": [8, 8]}
        assert report["strategies"]["Default/down-Dense/MatMul-op2"] == [[2, 2], [2, 1]]


def test_gradients_are_summed_in_buckets(fgc):
    weights = "".join(f"weight $w{i} = f32[8, 8]({', '.join(map(str, range(i, i + 64)))})\n" for i in range(6))
    layers = "".join(f"%x{i + 1} = MatMul(%x{i}, $w{i})\n" for i in range(6))
    model = fgc.write("model.fg", f"{weights}func @main(%x0: f32[16, 8]) {{ {layers} return %x6 }}")

    def buckets(*flags):
        return [len(step["weights"]) for step in plan(fgc, model, "--devices", 8, *flags)["training"]["collectives"]]

    assert buckets() == [6]
    assert buckets("--bucket-size", 600) == [2, 2, 2]
    assert buckets("--bucket-cuts", "1,4") == [1, 3, 2]
    assert buckets("--bucket-by-cost") == [6]
    assert buckets("--bucket-by-cost", "--bandwidth", "1kB") == [1] * 6


def test_a_table_that_is_split_by_rows_exchanges_only_those_in_use(fgc):
    text = """func @main(%table: f32[100000, 4], %rows: i32[6]) {
      %found = Gather(%table, %rows, 0) {in_strategy = ((4, 1), (1))}
      return %found }"""
    (step,) = plan(fgc, fgc.write("model.fg", text), "--devices", 4, "--full-batch")["collectives"]
    assert (step["op"], step["operands"]) == ("AllReduce", ["f32[6, 4]"])


def test_a_search_splits_the_weights_only_if_they_do_not_fit(fgc):
    np.savez(fgc.folder / "weights.npz", up=np.ones((512, 2048), "f4"), down=np.ones((2048, 512), "f4"))
    text = """weight $up = f32[512, 2048](...) weight $down = f32[2048, 512](...)
    func @main(%x: f32[2048, 512]) { %a = MatMul(%x, $up) %b = ReLU(%a) %c = MatMul(%b, $down) return %c }"""
    words = [
        fgc.write("model.fg", text),
        "--weights",
        "weights.npz",
        "--devices",
        16,
        "--parallel",
        "auto",
        "--inference",
    ]
    assert plan(fgc, *words)["weight_slices"] == {"down": [2048, 512], "up": [512, 2048]}
    cost = plan(fgc, *words, "--memory", "7MB")["cost"]
    assert cost["weight_bytes"] + cost["working_bytes"] <= 7e6
    assert errors(fgc, *words, "--memory", "1kB")[0]["name"] == "over-budget"


def test_the_exports_of_ranks_give_the_unsharded_answer(fgc):
    case = CASES / "transposed_weight@2.10"
    fgc("run", case / "ranks", case / "in0.npz", "--devices", 8, "-o", "out")
    assert_close(np.load(fgc.folder / "out/out0.npz"), np.load(case / "out0.npz"), 1e-5)
    assert "holds 8 exports" in fgc.error("run", case / "ranks", "--devices", 4, status=2)["message"]


def test_a_manifest_that_cannot_be_examined_does_not_hide_the_ranks(fgc):
    (fgc.folder / "ranks").mkdir()
    (fgc.folder / "ranks/manifest.json").symlink_to("manifest.json")
    for rank in range(2):
        fgc.write(f"ranks/rank{rank}.fg", "func @main(%x: f32[]) { %y = Neg(%x) return %y }")
    assert "f32[2] = -3, -3" in fgc("run", "ranks", "--devices", 2, "--value", "x=3")


@pytest.mark.parametrize("engine", ENGINES)
def test_ranks_that_do_not_match_end_with_a_message(engine, fgc):
    (fgc.folder / "ranks").mkdir()
    fgc.write("ranks/rank0.fg", "func @main(%x: f32[2]) { %a = AllReduce(%x) {group_rank_ids = (0, 1)} return %a }")
    fgc.write("ranks/rank1.fg", "func @main(%x: f32[2]) { return %x }")
    assert fgc.error("run", "ranks", "--devices", 2, "--engine", engine, status=2)["name"] == "rank-failed"


@needs("nvcc")
def test_nvcc_links_a_rank_against_nccl(fgc):
    fgc("compile", CASES / "transposed_weight@2.10/ranks/rank0.mindir", "--engine", "cuda", "-o", "rank")
    assert b"libnccl.so.2" in (fgc.folder / "rank/librank0.so").read_bytes()


@pytest.mark.parametrize("precision", [[], ["--amp", "O2"]], ids=["float32", "mixed"])
def test_validation_reads_the_whole_of_a_sharded_weight(precision, fgc):
    random = np.random.default_rng(1)
    np.savez(fgc.folder / "data.npz", x=random.normal(size=(32, 8)).astype("f4"), label=random.integers(0, 4, 32))
    words = ["train", fgc.write("model.fg", megatron()), "--data", "data.npz", "--validation-data", "data.npz"]
    words += ["--loss", "cross-entropy", "--optimizer", "sgd", "--lr", 0.1, "--engine", "interpreter", *precision]

    def validation_loss(*more):
        return float(re.search(r"validation loss ([\d.]+)", fgc(*words, *more))[1])

    assert validation_loss("--devices", 4, "--parallel", "semi-auto") == pytest.approx(validation_loss(), rel=2e-3)
