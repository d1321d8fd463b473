"""The models of benchmarks/graphs, with seeded weights and the inputs of their jobs. This needs only NumPy."""

import lzma
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from workloads import llama
from workloads.table import WORKLOADS
from workloads.weights import Array, Weights, seeded

GRAPHS = Path(__file__).with_name("graphs")
NAMES = sorted(path.name.removesuffix(".fg.xz") for path in GRAPHS.glob("*.fg.xz"))
# Of SmolLM2-135M.
LLAMA = {
    "hidden_size": 576,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "num_hidden_layers": 30,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100000,
}
# The first token that each job reads, and the end of those that it reads. Each finds the cache as the last one left it.
LLAMA_JOBS = {"llama_long_prompt": (0, 1536), "llama_prompt": (0, 256), "llama_decode": (256, 257)}


@dataclass
class SeededGraph:
    files: list[Path | str]  # The arguments that give it to fgc.
    weights: Weights
    jobs: dict[str, list[Array]]


def llama_jobs(rng: np.random.RandomState) -> dict[str, list[Array]]:
    tokens = rng.randint(0, 49152, llama.CAPACITY).astype("i4")
    return {
        job: [tokens[first:end], np.arange(first, end, dtype="i4"), np.ones(end, "i4")]
        for job, (first, end) in LLAMA_JOBS.items()
    }


def write_graph(name: str, folder: Path) -> SeededGraph:
    text, rng = lzma.decompress((GRAPHS / f"{name}.fg.xz").read_bytes()).decode(), np.random.RandomState(0)
    declared = re.findall(r"(?m)^weight \$(\S+) = \w+\[(.*?)\]", text)
    weights = seeded({key: tuple(map(int, extents.split(","))) for key, extents in declared}, rng)
    for key, weight in weights.items():
        if key.startswith("constant") or key.endswith((".keys", ".values")):
            weight[:] = 0
        elif key.endswith(("layernorm", "scale")):
            weight += 1
    if name == "llama":
        weights["constant0"], weights["constant1"] = llama.rotations(LLAMA)
    model, archive = folder / f"{name}.fg", folder / f"{name}.npz"
    model.write_text(text)
    named: dict[str, Any] = weights
    np.savez(archive, **named)
    jobs = llama_jobs(rng) if name == "llama" else {name: WORKLOADS[name].inputs(rng)}
    return SeededGraph([model, "--weights", archive], weights, jobs)
