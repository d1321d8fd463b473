"""Small models and data for the tests of training."""

import json

import numpy as np

RNG = np.random.default_rng(7)
W, B = RNG.normal(0, 0.5, (3, 5)).astype("f4"), RNG.normal(0, 0.5, 3).astype("f4")
X, CLASSES = RNG.normal(0, 1, (22, 5)).astype("f4"), RNG.integers(0, 3, 22)


def weight(name, array):
    return f"weight ${name} = f32{list(array.shape)}({', '.join(map(str, array.ravel()))})\n"


def linear(batch=4, before="%h = Identity(%x)", after="%y = Identity(%z)"):
    """One Dense layer from 5 features to 3."""
    return f"""{weight("fc.weight", W)}{weight("fc.bias", B)}
    func @main(%x: f32[{batch}, 5]) {{
      {before}
      %z = Dense(%h, $fc.weight, $fc.bias) scope "Default/fc-Dense/Dense-op0"
      {after}
      return %y
    }}"""


def stateful():
    """The same, with a convolution, a batch norm and dropout in front."""
    start = [("conv.weight", W.T[:, :1, None, None] * W[0, :, None, None]), ("bn.gamma", np.ones(5)), ("bn.beta", W[0])]
    start += [("bn.moving_mean", np.zeros(5)), ("bn.moving_variance", np.ones(5))]
    before = """%image = Reshape(%x, (-1, 5, 1, 1))
      %c = Conv2D(%image, $conv.weight) scope "Default/conv-Conv2d/Conv2D-op1"
      %n = BatchNorm(%c, $bn.gamma, $bn.beta, $bn.moving_mean, $bn.moving_variance, token) {is_training = true}
      %first = TupleGetItem(%n, 0)
      %flat = Flatten(%first)
      %d = Dropout(%flat) {keep_prob = 0.8}
      %h = TupleGetItem(%d, 0)"""
    return "".join(weight(*entry) for entry in start) + linear(before=before)


def command(fgc, model=None, x=X, label=CLASSES, loss="cross-entropy", optimizer="sgd"):
    np.savez(fgc.folder / "data.npz", x=x, label=label)
    files = [
        fgc.write("model.fg", model or linear()),
        "--data",
        "data.npz",
        "--log",
        "log.jsonl",
        "--save",
        "saved.npz",
    ]
    return ["train", *files, "--loss", loss, "--optimizer", optimizer]


def records(fgc, key="step"):
    return [record for record in map(json.loads, (fgc.folder / "log.jsonl").read_text().splitlines()) if key in record]


def column(fgc, key):
    return [record[key] for record in records(fgc)]


def saved(fgc):
    return dict(np.load(fgc.folder / "saved.npz"))


def outcome(fgc):
    return {"losses": np.array(column(fgc, "loss")), **saved(fgc)}


def report(fgc, *words):
    process = fgc.start(*words, "--format", "json")
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, out + err
    return json.loads(out)


def softmax(z):
    powers = np.exp(z - z.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def cross_entropy(w, b, x, label):
    """The mean loss of the rows whose label is not -100, and its two gradients."""
    x, label = x[label != -100].astype("f8"), label[label != -100]
    shares = softmax(x @ w.T + b)
    slopes = (shares - np.eye(3)[label]) / len(x)
    return -np.log(shares[np.arange(len(x)), label]).mean(), [slopes.T @ x, slopes.sum(0)]
