"""Exports recommender.mindir, a Wide&Deep model of clicks, and writes made-up clicks to train.npz and test.npz.

This needs MindSpore; training the export with fgc does not.
"""

import argparse
from typing import Any

import fgc
import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.nn.utils import no_init_parameters
from numpy.typing import NDArray

FIELDS, FEATURES = 26, 4
TRAINING_EXAMPLES, TEST_EXAMPLES = 100_000, 20_000


class WideAndDeep(nn.Cell):  # type: ignore[misc]
    """The wide part learns a number for each id. The deep part learns a vector for each, and how they combine."""

    def __init__(self, rows: int, width: int = 16, fields: int = FIELDS, hidden: int = 64) -> None:
        super().__init__()
        self.wide = nn.EmbeddingLookup(rows, 1)
        self.deep = nn.EmbeddingLookup(rows, width)
        self.hidden = nn.Dense(fields * width + FEATURES, hidden, activation="relu")
        self.out = nn.Dense(hidden, 1)

    def construct(self, ids: ms.Tensor, dense: ms.Tensor) -> ms.Tensor:
        features = ops.cat((ops.flatten(self.deep(ids)), dense), 1)
        return self.wide(ids).sum(1) + self.out(self.hidden(features))


def make_clicks(count: int, rows: int, fields: int = FIELDS) -> dict[str, NDArray[Any]]:
    """A few ids are very common and most are rare, as in real logs. Nothing here takes memory for each row."""
    random = np.random.default_rng(0)
    ranks = random.zipf(1.2, (count, fields)) % rows
    # Each field has its own favourites, and multiplying by a large prime scatters them over the table.
    ids = (ranks * fields + np.arange(fields)) % rows * 2_654_435_761 % rows
    dense = random.normal(size=(count, FEATURES))

    # What there is to learn: each id has an appeal, and two of the features matter only together.
    seen, places = np.unique(ids, return_inverse=True)
    appeal = random.normal(0, 2.5 / np.sqrt(fields), len(seen))[places].reshape(ids.shape).sum(1)
    logit = appeal - appeal.mean() + dense[:, 0] + dense[:, 1] * dense[:, 2] - 1
    label = random.logistic(size=count) < logit
    return {"ids": ids.astype(np.int32), "dense": dense.astype(np.float32), "label": label[:, None].astype(np.float32)}


def export(file_name: str, rows: int, on_server: bool, width: int = 16, fields: int = FIELDS, hidden: int = 64) -> None:
    ms.set_seed(0)
    with no_init_parameters():  # Otherwise MindSpore fills each table as soon as its layer is built.
        net = WideAndDeep(rows, width, fields, hidden)
    ids = ms.Tensor(shape=(None, fields), dtype=ms.int32)
    dense = ms.Tensor(shape=(None, FEATURES), dtype=ms.float32)
    fgc.export(net, ids, dense, file_name=file_name, on_server=["wide", "deep"] if on_server else [])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="how many ids there are")
    parser.add_argument("--on-server", action="store_true", help="leave the tables for parameter servers to make")
    options = parser.parse_args()

    export("recommender", options.rows, options.on_server)
    clicks = make_clicks(TRAINING_EXAMPLES + TEST_EXAMPLES, options.rows)
    for name, part in (("train", slice(TRAINING_EXAMPLES)), ("test", slice(TRAINING_EXAMPLES, None))):
        np.savez(name, ids=clicks["ids"][part], dense=clicks["dense"][part], label=clicks["label"][part])
