"""Runs a training program on MindSpore and then on fgc, and compares the numbers that it returns."""

import contextlib
import functools
import inspect
import tempfile

import fgc
import mindspore as ms
import numpy as np
from mindspore import train

TOLERANCE = 2e-4


def on_both(program):
    """Makes a test of a program that takes `mindspore` or `fgc` first, and returns a dict of numbers by name."""

    @functools.wraps(program)
    def test(**arguments):
        try:
            expected = _run(program, ms, arguments)
        except Exception as error:
            raise RuntimeError(f"MindSpore itself cannot run this program: {error!r}") from error
        _compare(_run(program, fgc, arguments), expected)

    signature = inspect.signature(program)
    test.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])
    return test


def _run(program, lib, arguments):
    ms.set_seed(0)
    ms.dataset.config.set_seed(0)
    ms.dataset.config.set_num_parallel_workers(1)
    try:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            return {name: _numbers(value) for name, value in program(lib, **arguments).items()}
    finally:
        ms.set_context(mode=ms.PYNATIVE_MODE)


def _numbers(value):
    if isinstance(value, list | tuple):
        return np.array([_numbers(item) for item in value])
    return np.array(value.asnumpy() if isinstance(value, ms.Tensor) else value, "f8")


def _compare(got, expected):
    assert got.keys() == expected.keys()
    differences = []
    for name, theirs in expected.items():
        ours = got[name]
        assert theirs.size and np.isfinite(theirs).all(), f"MindSpore's {name} proves nothing: {theirs}"
        if ours.shape != theirs.shape:
            differences.append(f"{name} has the shape {ours.shape}, not {theirs.shape}")
        elif not np.allclose(ours, theirs, rtol=TOLERANCE, atol=TOLERANCE):
            errors = np.abs(ours - theirs)
            worst = errors.argmax()
            differences.append(f"{name}[{worst}] is {ours.flat[worst]:.6g}, not {theirs.flat[worst]:.6g}")
    assert not differences, f"{len(differences)} of {len(expected)} results differ: " + "; ".join(differences[:6])


def seeded(net, seed=0):
    """Gives the trainable weights fixed values, of a size that keeps activations near 1."""
    rng = np.random.default_rng(seed)
    for weight in net.trainable_params():
        if weight.ndim > 1:
            values = rng.normal(0, np.prod(weight.shape[1:]) ** -0.5, weight.shape)
        else:
            values = rng.normal(float(weight.name.endswith("gamma")), 0.1, weight.shape)
        weight.set_data(ms.Tensor(values, weight.dtype))
    return net


def weights(*nets):
    """A copy of every parameter, with running statistics, and an optimizer's state if it is among `nets`."""
    return {
        f"{index}/{name}": weight.asnumpy().copy()
        for index, net in enumerate(nets)
        for name, weight in net.parameters_and_names()
    }


class Data:
    """Synthetic tensors from a fixed seed."""

    def __init__(self, seed=1):
        self.rng = np.random.default_rng(seed)

    def normal(self, *shape):
        return ms.Tensor(self.rng.normal(size=shape), ms.float32)

    def uniform(self, *shape):
        return ms.Tensor(self.rng.uniform(size=shape), ms.float32)

    def integers(self, high, *shape, low=0):
        return ms.Tensor(self.rng.integers(low, high, shape), ms.int32)


def labelled(count, shape, classes, batch, seed=1):
    """A dataset of normal inputs, whose labels are a linear function of them."""
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(count, *shape)).astype("f4")
    rule = np.random.default_rng(0).normal(size=(inputs[0].size, classes))
    labels = (inputs.reshape(count, -1) @ rule).argmax(1).astype("i4")
    return ms.dataset.NumpySlicesDataset((inputs, labels), ["image", "label"], shuffle=False).batch(batch)


class Losses(train.Callback):
    """Keeps each step's loss."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def on_train_step_end(self, run_context):
        outputs = run_context.original_args().net_outputs
        loss = outputs[0] if isinstance(outputs, tuple) else outputs
        self.seen.append(loss.asnumpy().copy())


def stepper(lib, forward, optimizer):
    """The usual jitted training step, for a function that returns a loss."""
    gradient = ms.value_and_grad(forward, None, optimizer.parameters)

    @lib.jit
    def step(*batch):
        loss, grads = gradient(*batch)
        optimizer(grads)
        return loss

    return step
