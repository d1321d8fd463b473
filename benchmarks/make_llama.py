"""Writes the folder that compare_llama.py times: a language model for both engines, its jobs and its trials."""

import argparse
import contextlib
import json
import os
import tempfile
from pathlib import Path

import numpy as np
from cases import save_arrays
from common import QUIET, absolute_path
from workloads import llama
from workloads.weights import Array, Weights, manual_words

PROMPT, LONG_PROMPT = 256, 1536
# The first token that each job reads, and the end of those that it reads.
JOBS = {"prompt": (0, PROMPT), "long_prompt": (0, LONG_PROMPT), "decode": (PROMPT, PROMPT + 1)}
TRIALS = 48  # They read the prompt, and then one token at a time.


def download(repository: str) -> tuple[llama.Config, Weights, Array]:
    """The model, and enough tokens of real text to fill its cache."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from tokenizers import Tokenizer

    config = json.loads(Path(hf_hub_download(repository, "config.json")).read_text())
    published = load_file(hf_hub_download(repository, "model.safetensors"))
    weights = {name.removeprefix("model.").removesuffix(".weight"): x.float().numpy() for name, x in published.items()}
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")).compile()
    tokens = tokenizer.encode(" ".join(manual_words()[: 2 * llama.CAPACITY])).ids
    return config, weights, np.array(tokens[: llama.CAPACITY], "i4")


def write(folder: Path, config: llama.Config, weights: Weights, tokens: Array) -> None:
    def save_call(name: str, first: int, end: int) -> None:
        positions = np.arange(first, end, dtype="i4")
        np.savez(folder / name, tokens=tokens[first:end], positions=positions, mask=np.ones(end, "i4"))

    (folder / "trials").mkdir(parents=True)
    for name, span in JOBS.items():
        save_call(name, *span)
    logits = llama.reference(config, weights, tokens[: PROMPT + TRIALS])
    for k in range(TRIALS):
        save_call(f"trials/in{k}", PROMPT + k - 1 if k else 0, PROMPT + k)
        save_arrays(folder / f"trials/out{k}.npz", [logits[PROMPT + k - 1][None]])
    for precision, kind in llama.GGUF_TYPES.items():
        llama.write_gguf(config, weights, kind, folder / f"{precision}.gguf")
    llama.export(config, weights, folder / "model.mindir")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=absolute_path, help="nothing is done if it exists")
    parser.add_argument("repository", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="on Hugging Face")
    options = parser.parse_args()
    if options.out.exists():
        return
    os.environ.update(QUIET)
    with tempfile.TemporaryDirectory(dir=options.out.parent, prefix=".") as scratch, contextlib.chdir(scratch):
        write(Path(scratch, "model"), *download(options.repository))
        Path(scratch, "model").rename(options.out)


if __name__ == "__main__":
    main()
