"""Models with embedding tables, and their data."""

import numpy as np

from support.harness import TESTDATA
from support.learning import outcome, weight

WIDE_AND_DEEP = TESTDATA / "servers/wide_and_deep.mindir"  # 2,000 rows, and 6 fields.
UNMADE = TESTDATA / "servers/wide_and_deep_unmade.mindir"
ON_SERVER = ["--on-server", "wide", "--on-server", "deep"]
RECORDS = ["--log", "log.jsonl", "--save", "saved.npz"]

TABLE = np.random.default_rng(3).normal(0, 0.5, (400, 3)).astype("f4")


def clicks(fgc, count=200, model=WIDE_AND_DEEP, batch=32):
    """Writes skewed ids, some of them the padding -1, and gives the command that trains on them."""
    random = np.random.default_rng(5)
    ids = np.where(random.random((count, 6)) < 0.05, -1, random.zipf(1.2, (count, 6)) * 733 % 2000).astype("i4")
    dense = random.normal(size=(count, 4)).astype("f4")
    label = (ids[:, :1] % 2 + dense[:, :1] > 0.5).astype("f4")
    np.savez(fgc.folder / "data.npz", ids=ids, dense=dense, label=label)
    return ["train", model, "--data", "data.npz", "--loss", "bce-with-logits", "--batch-size", batch, *RECORDS]


def trained(fgc, *words):
    fgc(*words)
    return outcome(fgc)


# Each takes i32[8, 2] and gives f32[8, 3].
LOOKUPS = {
    "plain": """
    func @main(%ids: i32[8, 2]) {
      %rows = EmbeddingLookup($table, %ids, 0)
      %y = ReduceSum(%rows, (1), false)
      return %y
    }""",
    "twice": """
    func @main(%ids: i32[8, 2]) {
      %a = Gather(%ids, 0, 1)
      %b = Gather(%ids, 1, 1)
      %first = Gather($table, %a, 0)
      %again = Gather($table, %a, 0)
      %second = Gather($table, %b, 0)
      %product = Mul(%first, %second)
      %y = Add(%product, %again)
      return %y
    }""",
    "branch": """
    func @main(%ids: i32[8, 2]) {
      %all = Gather($table, %ids, 0)
      %mean = ReduceMean(%all, (), false)
      %is_positive = Greater(%mean, 0.0)
      %arm = Switch(%is_positive, @left, @right)
      %y = %arm(%ids)
      return %y
    }
    func @left(%ids.1) {
      %a = Gather(%ids.1, 0, 1)
      %y.1 = Gather($table, %a, 0)
      return %y.1
    }
    func @right(%ids.2) {
      %b = Gather(%ids.2, 1, 1)
      %rows = Gather($table, %b, 0)
      %y.2 = Tanh(%rows)
      return %y.2
    }""",
    "loop": """
    func @main(%ids: i32[8, 2]) {
      %start = Zeros((8, 3), f32)
      %y = @loop(%ids, %start, 0)
      return %y
    }
    func @loop(%ids.1, %h, %i) {
      %more = ScalarLt(%i, 2)
      %next = Switch(%more, @body, @done)
      %y.1 = %next(%ids.1, %h, %i)
      return %y.1
    }
    func @body(%ids.2, %h.1, %i.1) {
      %column = Gather(%ids.2, %i.1, 1)
      %rows = Gather($table, %column, 0)
      %sum = Add(%h.1, %rows)
      %h.2 = Tanh(%sum)
      %i.2 = ScalarAdd(%i.1, 1)
      %y.2 = @loop(%ids.2, %h.2, %i.2)
      return %y.2
    }
    func @done(%ids.3, %h.3, %i.3) {
      return %h.3
    }""",
    "recursion": """
    func @main(%ids: i32[8, 2]) {
      %y = @fold(%ids, 1)
      return %y
    }
    func @fold(%ids.1, %i) {
      %more = ScalarGt(%i, 0)
      %next = Switch(%more, @node, @leaf)
      %y.1 = %next(%ids.1, %i)
      return %y.1
    }
    func @node(%ids.2, %i.1) {
      %below = ScalarSub(%i.1, 1)
      %rest = @fold(%ids.2, %below)
      %own = @leaf(%ids.2, %i.1)
      %y.2 = Mul(%own, %rest)
      return %y.2
    }
    func @leaf(%ids.3, %i.2) {
      %column = Gather(%ids.3, %i.2, 1)
      %y.3 = Gather($table, %column, 0)
      return %y.3
    }""",
    "ids from the table": """
    func @main(%ids: i32[8, 2]) {
      %a = Gather(%ids, 0, 1)
      %first = Gather($table, %a, 0)
      %best = Argmax(%first, 1, i32)
      %second = Gather($table, %best, 0)
      %y = Add(%first, %second)
      return %y
    }""",
    "whole": """
    func @main(%ids: i32[8, 2]) {
      %a = Gather(%ids, 0, 1)
      %first = Gather($table, %a, 0)
      %mean = ReduceMean($table, (0), false)
      %y = Add(%first, %mean)
      return %y
    }""",
}


def lookups(fgc, kind, ids=None):
    """Gives the command that trains one of those on 40 examples in order, with the ids and the labels."""
    random = np.random.default_rng(4)
    ids = (random.zipf(1.3, (40, 2)) * 37 % len(TABLE) if ids is None else ids).astype("i4")
    label = random.normal(size=(40, 3)).astype("f4")
    np.savez(fgc.folder / "data.npz", ids=ids, label=label)
    model = fgc.write("model.fg", weight("table", TABLE) + LOOKUPS[kind])
    return ["train", model, "--data", "data.npz", "--loss", "mse", "--no-shuffle", *RECORDS], ids, label
