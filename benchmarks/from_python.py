"""Times `fgc.jit` beside `fgc bench` and graph mode, and measures the memory that `fgc.Model` needs for a table."""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import absolute_path, fgc_report, memory_mb, time_calls
from workloads.table import WORKLOADS
from workloads.weights import seeded

SECONDS = 0.5


def median_ms(call: Callable[[], object]) -> float:
    return time_calls(call, SECONDS)["median_ms"]


def report(name: str, ours: Callable[[], float], peer: str, theirs: Callable[[], float], rounds: int) -> None:
    for warm_up in (ours, theirs):
        warm_up()
    turns = [(ours(), theirs()) for _ in range(rounds)]
    mine, others = (1e3 * statistics.median(times) for times in zip(*turns, strict=True))
    ratios = sorted(other / own for own, other in turns)
    print(f"{name}: {mine:.0f} us, {peer} {others:.0f} us", end="; ")
    print(f"speed over it {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})", flush=True)


def build(name: str) -> tuple[Any, list[Any]]:
    import mindspore as ms
    from workloads import cells

    workload, rng = WORKLOADS[name], np.random.RandomState(0)
    cell = cells.build(workload, workload.first_weights(rng, seeded))  # Seeded, so that nothing is downloaded.
    return cell, list(map(ms.Tensor, workload.inputs(rng)))


def beside_the_command(name: str, options: argparse.Namespace) -> None:
    import fgc
    import mindspore as ms

    cell, inputs = build(name)
    with tempfile.TemporaryDirectory() as folder:
        ms.export(cell, *inputs, file_name=f"{folder}/model", file_format="MINDIR")
        np.savez(f"{folder}/inputs.npz", *(tensor.asnumpy() for tensor in inputs))
        command = ["bench", f"{folder}/model.mindir", f"{folder}/inputs.npz", f"--seconds={SECONDS}"]

        def bench() -> float:
            return float(fgc_report(options.fgc, *command)["median_ms"])

        jitted = fgc.jit(cell)
        report(name, lambda: median_ms(lambda: jitted(*inputs)), "fgc bench", bench, options.rounds)


def beside_graph_mode(name: str, options: argparse.Namespace) -> None:
    import fgc
    import mindspore as ms

    ms.set_context(mode=ms.GRAPH_MODE)
    (ours, inputs), (theirs, _) = build(name), build(name)

    def timed(cell: Any) -> Callable[[], float]:
        return lambda: median_ms(lambda: cell(*inputs).asnumpy())

    report(name, timed(fgc.jit(ours)), "graph mode", timed(theirs), options.rounds)


def train_a_table(kind: str, options: argparse.Namespace) -> None:
    """The compiler is a process of its own that reads no weights, so this one's peak is the one that counts."""
    import fgc
    import mindspore as ms
    from mindspore import nn

    table, optimizer = kind.split("+")
    rows, width = 1 << 23, 32

    def train(rows: int) -> float:
        net = nn.SequentialCell(getattr(nn, table)(rows, width), nn.Flatten(), nn.Dense(4 * width, 3))
        update = getattr(nn, optimizer)(net.trainable_params(), learning_rate=0.01)
        ids = np.random.default_rng(0).integers(0, rows, (4, 256, 4), "i4")
        Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak of making them, which is MindSpore's own.
        fgc.Model(net, nn.CrossEntropyLoss(), update).train(1, [(batch, batch[:, 0] % 3) for batch in ids])
        return float(sum(weight.nbytes for weight in update.get_parameters())) / 2**20

    ms.set_context(mode=ms.GRAPH_MODE)
    train(100)
    own = memory_mb("VmRSS")
    weights = train(rows)
    beyond = memory_mb("VmHWM") - own
    print(f"{kind}: weights and state {weights:.0f} MB", end="; ")
    print(f"peak {beyond:.0f} MB beyond MindSpore's {own:.0f} MB, {beyond / weights:.2f} times", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fgc", type=absolute_path)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--only", default="", help="a part of the names of the measurements to make")
    options = parser.parse_args()
    measurements = {"resnet50": beside_the_command, "branchy_train": beside_graph_mode}
    tables = ["Embedding+SGD", "Embedding+Adam", "Embedding+Adagrad", "EmbeddingLookup+Adam", "EmbeddingLookup+FTRL"]
    for name, measure in (measurements | dict.fromkeys(tables, train_a_table)).items():
        if options.only in name:
            process = multiprocessing.Process(target=measure, args=(name, options))
            process.start()
            process.join()
            if process.exitcode:
                sys.exit(f"{name} failed")


if __name__ == "__main__":
    main()
