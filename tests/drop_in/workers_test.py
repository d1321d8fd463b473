"""Two workers under MindSpore's data parallelism, on this machine. The file is also their script."""

import os
import socket
import subprocess
import sys

import fgc
import mindspore as ms
import numpy as np
from both import Data, seeded, weights
from mindspore import communication, nn


def train(lib, rows, reduces):
    """Two steps by `Model`, and then three by `jit`, on batches that grow."""
    net, loss_fn, data = seeded(nn.SequentialCell(nn.Dense(5, 8), nn.Tanh(), nn.Dense(8, 3))), nn.MSELoss(), Data()
    batches = [(data.normal(size, 5)[rows], data.normal(size, 3)[rows]) for size in (8, 8, 4, 6, 10)]
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    arrays = [[column.asnumpy() for column in batch] for batch in batches[:2]]
    dataset = ms.dataset.GeneratorDataset(arrays, ["x", "y"], shuffle=False, python_multiprocessing=False)
    lib.Model(net, loss_fn, optimizer).train(1, dataset)
    reducer = nn.DistributedGradReducer(optimizer.parameters) if reduces else nn.Identity()

    def forward(x, y):
        return loss_fn(net(x), y)

    gradient = ms.grad(forward, None, optimizer.parameters)

    @lib.jit
    def step(x, y):
        optimizer(reducer(gradient(x, y)))

    for batch in batches[2:]:
        step(*batch)
    return weights(net)


def test_workers_end_with_the_weights_of_one_process(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    common = os.environ | {"MS_WORKER_NUM": "2", "MS_SCHED_HOST": "127.0.0.1", "MS_SCHED_PORT": str(port)}
    roles = [{"MS_ROLE": "MS_SCHED"}, {"MS_ROLE": "MS_WORKER"}, {"MS_ROLE": "MS_WORKER"}]
    jobs = [
        subprocess.Popen([sys.executable, __file__], cwd=tmp_path, env=common | role | {"MS_NODE_ID": str(node - 1)})
        for node, role in enumerate(roles)
    ]
    try:
        assert [job.wait(300) for job in jobs[1:]] == [0, 0]
    finally:
        for job in jobs:
            job.kill()
    expected = train(ms, slice(None), reduces=False)
    for rank in range(2):
        found = np.load(tmp_path / f"{rank}.npz")
        for name, weight in expected.items():
            np.testing.assert_allclose(found[name], weight, atol=1e-5)


if __name__ == "__main__":
    communication.init()
    ms.set_auto_parallel_context(parallel_mode="data_parallel", gradients_mean=True)
    rank = communication.get_rank()
    np.savez(f"{rank}.npz", **train(fgc, slice(rank, None, 2), reduces=True))
