"""Compares each architecture of mindone's transformers, unedited and under `fgc.jit`, with its PyTorch twin."""

import argparse
import collections
import contextlib
import functools
import inspect
import json
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fgc
import mindone.transformers
import mindspore as ms
import numpy as np
import safetensors.torch
import torch
import transformers
from isolation import Outcome, run_apart
from small_models import Arrays, inputs_for, small_models

TOLERANCE = 2e-4  # Of a result's largest magnitude.
SIZES = ((2, 7), (3, 11))  # Of a batch and of a sequence.
SECONDS = 240
PREFERRED = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration", "Model", "ForImageClassification")


def architectures() -> dict[str, list[str]]:
    """The classes that both libraries have, by their folder, with the likeliest to run first."""
    found, twins = collections.defaultdict(list), set(dir(transformers))
    for name, kind in vars(mindone.transformers).items():
        is_model = isinstance(kind, type) and issubclass(kind, ms.nn.Cell) and "PreTrained" not in name
        if is_model and name in twins and ".models." in kind.__module__:
            found[kind.__module__.split(".")[-2]].append(name)

    def rank(name: str) -> tuple[int, int, str]:
        return next((i for i, end in enumerate(PREFERRED) if name.endswith(end)), len(PREFERRED)), len(name), name

    return {folder: sorted(names, key=rank)[:4] for folder, names in sorted(found.items())}


def _floats(result: Any) -> dict[str, Any]:
    fields = (
        result.items() if isinstance(result, dict) else enumerate(result if isinstance(result, tuple) else [result])
    )
    return {str(name): x for name, x in fields if isinstance(x, (torch.Tensor, ms.Tensor)) and x.is_floating_point()}


def _in_pytorch(model: Any, arrays: Arrays) -> dict[str, Any]:
    with torch.no_grad():
        first, second = (
            _floats(model(**{name: torch.tensor(x) for name, x in arrays.items()}, return_dict=True)) for _ in range(2)
        )
    if not first or not all(torch.equal(first[name], second[name]) for name in first):
        raise ValueError("its results are random, are not finite, or are not tensors")
    if all(x.numel() == 0 or x.min() == x.max() for x in first.values()):
        raise ValueError("its results are constant")
    return {name: x.numpy() for name, x in first.items()}


def _twins(names: list[str]) -> Iterator[Any]:
    """Gives a class's name, a model, and its calls with their results; or what went wrong."""
    for name in names:
        for model in small_models(getattr(transformers, name)):
            if isinstance(model, Exception):
                yield model
                continue
            for calls in zip(*(inputs_for(model, *size) for size in SIZES), strict=True):
                try:
                    yield name, model, [(arrays, _in_pytorch(model, arrays)) for arrays in calls]
                except Exception as failure:
                    yield failure


def _save(model: Any, folder: Path) -> None:
    """Under mindone's names, and with tied weights twice, since it leaves random what it does not find."""
    model.config.save_pretrained(folder)
    weights = {name: weight.clone().contiguous() for name, weight in model.state_dict().items()}
    for theirs, ours in (
        ("parametrizations.weight.original0", "weight_g"),
        ("parametrizations.weight.original1", "weight_v"),
    ):
        weights = {name.replace(theirs, ours): weight for name, weight in weights.items()}
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})


def _loaded(kind: Any, theirs: Any) -> Any:
    """Some of mindone's models have the present names, and some the older ones that `save_pretrained` writes."""
    tries = []
    for save in (_save, type(theirs).save_pretrained):
        with tempfile.TemporaryDirectory() as folder, fgc.eager():
            save(theirs, Path(folder))
            ours, report = kind.from_pretrained(folder, attn_implementation="eager", output_loading_info=True)
        tries.append((len(report["missing_keys"]), ours.set_train(False)))
        if len(report["missing_keys"]) < len(theirs.state_dict()) / 2:
            break
    return min(tries, key=lambda attempt: attempt[0])[1]


def _difference(ours: Any, theirs: Any) -> float:
    if ours.shape != theirs.shape or not np.array_equal(ours[np.isinf(theirs)], theirs[np.isinf(theirs)]):
        return np.inf
    ours, theirs = ours[np.isfinite(theirs)], theirs[np.isfinite(theirs)]
    return float(np.nan_to_num(np.abs(ours - theirs).max(initial=0) / np.abs(theirs).max(initial=1e-30), nan=np.inf))


def _error(model: Any, calls: list[Any]) -> float:
    worst = 0.0
    for arrays, wanted in calls:
        takes = inspect.signature(model.construct).parameters
        options = {"return_dict": True} if "return_dict" in takes or "kwargs" in takes else {}
        got = _floats(model(**{name: ms.Tensor(x) for name, x in arrays.items()}, **options))
        pairs = [(got[name], wanted[name]) for name in wanted if name in got]
        for ours, theirs in pairs or [(next(iter(got.values())), next(iter(wanted.values())))]:
            worst = max(worst, _difference(ours.asnumpy(), theirs))
    return worst


def _failure(stage: str, failure: Exception) -> Outcome:
    """Blames the deepest of the libraries' frames."""
    frames = [frame for frame in traceback.extract_tb(failure.__traceback__) if "/mindone/" in frame.filename]
    place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    message = " ".join(line.strip() for line in str(failure).splitlines() if line.strip(" -"))[:240]
    return {
        "outcome": stage,
        "cause": f"{type(failure).__name__}: {message}",
        "place": place,
        "trace": traceback.format_exc(),
    }


def compare(names: list[str], capture: bool | None) -> Outcome:
    torch.set_num_threads(1)
    if not hasattr(torch.jit, "script"):  # Some of transformers' files still use it as a decorator.
        vars(torch.jit)["script"] = lambda function: function
    failures = []
    for twin in _twins(names):
        if not isinstance(twin, Exception):
            break
        failures.append(f"{type(twin).__name__}: {' '.join(str(twin).split())[:160]}")
    else:
        return {"outcome": "no small twin", "cause": next(iter(failures), "it takes no text, image or sound")}
    name, theirs, calls = twin
    try:
        ours = _loaded(getattr(mindone.transformers, name), theirs)
    except Exception as failure:
        return {"class": name} | _failure("cannot be built", failure)
    try:
        fast = fgc.jit(ours, capture=capture)
        error = _error(fast, calls)
    except Exception as failure:
        return {"class": name} | _failure("raises", failure)
    how = fgc.explain(fast)
    outcome = {"class": name, "error": error, "captured": how.captured, "programs": how.programs}
    outcome["splits"] = [str(event) for event in how.events if event.kind == "split"]
    if error > TOLERANCE:  # MindSpore's own kernels and subscripts tell a fault of capture from one of mindone.
        with contextlib.suppress(Exception), fgc.eager():
            outcome["eager_error"] = _error(ours, calls)
    return outcome | {"outcome": "matches" if error <= TOLERANCE else "differs"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a folder for each architecture's outcome and log")
    parser.add_argument("folders", nargs="*", help="architectures, as mindone names their folders; all by default")
    parser.add_argument("--capture", action="store_const", const=True, help="do not try to export first")
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    wanted = {folder: names for folder, names in architectures().items() if folder in (options.folders or [folder])}
    outcomes = collections.defaultdict(list)
    jobs = {folder: functools.partial(compare, names, options.capture) for folder, names in wanted.items()}
    for folder, outcome in run_apart(jobs, options.results, SECONDS):
        (options.results / f"{folder}.json").write_text(json.dumps(outcome, indent=1))
        outcomes[outcome["outcome"]].append(folder)
        detail = f"{outcome['error']:.1e}" if "error" in outcome else outcome.get("cause", "")
        print(f"{folder}: {outcome['outcome']}: {detail} {outcome.get('place', '')}", flush=True)
    for verdict, folders in sorted(outcomes.items()):
        print(f"\n{verdict}, {len(folders)}: {' '.join(sorted(folders))}")


if __name__ == "__main__":
    main()
