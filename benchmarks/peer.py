"""One peer on one workload, in a process of its own. contestants.py starts it, and talks to it in lines of JSON.

An engine takes a case's folder, a count of threads and an option, and returns `bind`. `bind(inputs)` does all the
preparation that depends on the inputs, and returns the function to time, which runs one call to its end.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from cases import largest_error, load_arrays, trial_error
from common import block_openvino_telemetry, memory_mb, time_calls
from workloads.table import WORKLOADS, Workload
from workloads.weights import Array, Weights

Call: TypeAlias = Callable[[], Iterable[Any]]
Bind: TypeAlias = Callable[[list[Array]], Call]


def live(folder: Path) -> tuple[Workload, Weights]:
    """The workload's definition and its first weights."""
    return WORKLOADS[folder.name], dict(np.load(folder / "start.npz"))


def on_mindspore(folder: Path, threads: int, option: str) -> Bind:
    import mindspore as ms

    ms.set_context(mode=ms.PYNATIVE_MODE if option.startswith("eager") else ms.GRAPH_MODE)
    ms.device_context.cpu.op_tuning.threads_num(threads)
    if option == "eager-blocking":  # Runs each operator in the calling thread.
        ms.runtime.launch_blocking()
    if option == "file":
        cell = ms.nn.GraphCell(ms.load(str(folder / "model.mindir")))
    else:
        from workloads import cells

        cell = cells.build(*live(folder))

    def bind(inputs: list[Array]) -> Call:
        tensors = [ms.Tensor(x) for x in inputs]

        def call() -> list[Array]:
            result = cell(*tensors)
            return [x.asnumpy() for x in (result if isinstance(result, tuple | list) else [result])]

        return call

    return bind


def on_onnxruntime(folder: Path, threads: int, option: str) -> Bind:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = threads, 1, 3
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = ort.InferenceSession(folder / f"{option}.onnx", options, ["CPUExecutionProvider"])

    def bind(inputs: list[Array]) -> Call:
        binding = session.io_binding()
        feed = {value.name: x for value, x in zip(session.get_inputs(), inputs, strict=True)}
        outputs: list[Array] = session.run(None, feed)
        for name, x in feed.items():
            binding.bind_cpu_input(name, x)
        for value, x in zip(session.get_outputs(), outputs, strict=True):
            binding.bind_output(value.name, "cpu", 0, x.dtype.type, x.shape, x.ctypes.data)
            x.fill(0)  # The answers that are checked must come from the call that is timed.

        def call() -> list[Array]:
            session.run_with_iobinding(binding)
            return outputs

        return call

    return bind


def on_openvino(folder: Path, threads: int, option: str) -> Bind:
    block_openvino_telemetry()
    import openvino as ov

    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    if "default" not in option:  # Left alone, it computes in bfloat16 where the processor can.
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    model = folder / ("int8.xml" if option.startswith("int8") else "model.onnx")
    request = ov.Core().compile_model(model, "CPU", settings).create_infer_request()

    def bind(inputs: list[Array]) -> Call:
        for k, x in enumerate(inputs):
            request.set_input_tensor(k, ov.Tensor(x))
        infer = type(request).__base__.infer  # type: ignore[union-attr]  # Skips a wrapper that converts arguments.
        return lambda: infer(request, {}, True, False).values()

    return bind


def on_torch(folder: Path, threads: int, option: str) -> Bind:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder.parent / ".cache" / f"torch{threads}")
    import torch
    from workloads import torch_backend

    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    run = torch_backend.prepare(*live(folder), compiled=option == "compile")

    def bind(inputs: list[Array]) -> Call:
        tensors = [torch.from_numpy(x) for x in inputs]
        return lambda: run(*tensors)

    return bind


def on_jax(folder: Path, threads: int, option: str) -> Bind:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])  # XLA sizes its thread pool from this.
    os.environ["JAX_PLATFORMS"] = "cpu"
    if option == "whole-loop":  # Compiles a loop as one function instead of stepping through its kernels.
        os.environ["XLA_FLAGS"] = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
    import jax
    from workloads import jax_backend

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_compilation_cache_dir", str(folder.parent / ".cache" / f"jax{threads}{option}"))
    run = jax_backend.prepare(*live(folder))

    def bind(inputs: list[Array]) -> Call:
        placed = jax.device_put(inputs)
        return lambda: [x.block_until_ready() for x in run(*placed)]

    return bind


ENGINES = {
    "mindspore": on_mindspore,
    "onnxruntime": on_onnxruntime,
    "openvino": on_openvino,
    "torch": on_torch,
    "jax": on_jax,
}


def serve(package: str, folder: Path, threads: int, option: str, precision: str) -> None:
    """Reports the engine's error. Then, for each line of input, times calls for that many seconds."""
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What frameworks print must not get among the replies.
    bind = ENGINES[package](folder, threads, option)

    def answers(inputs: Path) -> list[Array]:
        return [np.asarray(x) for x in bind(load_arrays(inputs))()]

    errors, answered = [], 0.0
    for k in range(json.loads((folder / "case.json").read_text())["calls"]):
        got = answers(folder / f"in{k}.npz")
        answered = answered or time.monotonic()
        errors.append(largest_error(got, load_arrays(folder / f"out{k}.npz")))
    if precision != "f32":
        errors = [trial_error(folder, lambda k: answers(folder / f"trials/in{k}.npz")[0])]
    call = bind(load_arrays(folder / "in0.npz"))
    print(json.dumps({"answered": answered, "error": max(errors)}), file=replies)
    for line in sys.stdin:
        print(json.dumps(time_calls(call, float(line)) | {"peak_rss_mb": memory_mb("VmHWM")}), file=replies)


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4], sys.argv[5])
