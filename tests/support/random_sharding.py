"""Seeded networks whose operators have random valid strategies."""

import math
import random

import numpy as np

from support.learning import weight


def megatron(first="((1, 1), (1, 4))"):
    """Two matmuls, split by columns and then by rows."""
    values = np.random.default_rng(0).normal(0, 0.3, (2, 8, 16)).astype("f4")
    return f"""{weight("up", values[0])}{weight("down", values[1].T[:, :4])}func @main(%x: f32[8, 8]) {{
      %a = MatMul(%x, $up) {{in_strategy = {first}}} scope "Default/up-Dense/MatMul-op0"
      %b = Tanh(%a) {{in_strategy = ((1, 4))}} scope "Default/Tanh-op1"
      %c = MatMul(%b, $down) {{in_strategy = ((1, 4), (4, 1))}} scope "Default/down-Dense/MatMul-op2"
      return %c }}"""


class Network:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.devices = self.random.choice([2, 4, 8, 8, 24])
        self.extents = [6, 12, 24] if self.devices == 24 else [4, 8, 12, 16]
        self.shape = [self.random.choice(self.extents) for _ in range(2)]
        self.x = self.numbers.normal(size=self.shape).astype("f4")
        self.label_shape = [self.shape[0], 3]
        self.weights, self.lines, self.functions, self.name, self.count = [], [], [], "%x", 0
        self.earlier = [(self.name, self.shape)]
        kinds = [self.matmul] * 3 + [self.bias, self.turn, self.regroup, self.softmax, self.centre, self.residual]
        for _ in range(8):
            self.random.choice([*kinds, self.look_up, self.branch, self.repeat, self.join])()
            self.earlier.append((self.name, self.shape))

    def split(self, *extents):
        counts = [1] * len(extents)
        for axis in self.random.sample(range(len(extents)), len(extents)):
            most = math.gcd(extents[axis], self.devices // math.prod(counts))
            counts[axis] = self.random.choice([most, *(n for n in range(1, most + 1) if most % n == 0)])
        return counts

    def add(self, call, *strategy, shape=None):
        """A fifth of the operators are left to the default."""
        self.count += 1
        spelt = ", ".join(f"({', '.join(map(str, counts))})" for counts in strategy)
        attributes = f" {{in_strategy = ({spelt})}}" if strategy and self.random.random() < 0.8 else ""
        self.name, self.shape = f"%v{self.count}", shape or self.shape
        self.lines.append(f"{self.name} = {call}{attributes}")
        return self.name

    def weight(self, *shape):
        self.weights.append(weight(f"w{len(self.weights)}", self.numbers.normal(0, 0.4, shape).astype("f4")))
        return f"$w{len(self.weights) - 1}"

    def matmul(self, width=None):
        (rows, depth), width = self.shape, width or self.random.choice(self.extents)
        a, b, c = self.split(rows, depth, width)
        self.add(f"MatMul({self.name}, {self.weight(depth, width)})", (a, b), (b, c), shape=[rows, width])
        self.add(f"Tanh({self.name})", self.split(*self.shape))

    def bias(self):
        a, b = self.split(*self.shape)
        self.add(f"Add({self.name}, {self.weight(self.shape[1])})", (a, b), (b,))

    def turn(self):
        self.add(f"Transpose({self.name}, (1, 0))", self.split(*self.shape), shape=self.shape[::-1])

    def regroup(self):
        rows, width = self.shape
        self.add(f"Reshape({self.name}, (2, {rows // 2 * width // 2}, 2))")
        self.add(f"Sigmoid({self.name})", self.split(2, rows // 2 * width // 2, 2))
        self.add(f"Reshape({self.name}, ({width}, {rows}))", shape=[width, rows])

    def softmax(self):
        self.add(f"Softmax({self.name}, -1)", self.split(self.shape[0], 1))

    def centre(self):
        x, (a, b) = self.name, self.split(*self.shape)
        self.add(f"{self.random.choice(['ReduceMean', 'ReduceMax'])}({x}, 1, true)", self.split(*self.shape))
        self.add(f"Sub({x}, {self.name})", (a, b), (a, 1))

    def residual(self):
        other = self.random.choice([name for name, shape in self.earlier if shape == self.shape])
        counts = self.split(*self.shape)
        self.add(f"Add({self.name}, {other})", counts, counts)

    def join(self):
        x, (rows, width) = self.name, self.shape
        self.add(f"MakeTuple({x}, {x})")
        counts = self.split(rows, 1)
        self.add(f"Concat({self.name}, 1)", counts, counts, shape=[rows, 2 * width])

    def look_up(self):
        x, (rows, width) = self.name, self.shape
        a, b, c = self.split(24, width, rows)
        self.add(f"Argmax({x}, 1)")
        self.add(f"FloorMod({self.name}, 24)")
        self.add(f"Gather({self.weight(24, width)}, {self.name}, 0)", (a, b), (c,))
        self.add(f"Mul({self.name}, {x})")

    def function(self, parameters, body):
        """Gives its name. The body works on %x, and gives its last line."""
        outer = self.lines, self.name
        self.lines, self.name = [], "%x"
        self.count += 1
        name = f"@f{self.count}"
        result = body(name) or self.name
        self.functions.append(f"func {name}({parameters}) {{ {' '.join(self.lines)} return {result} }}")
        self.lines, self.name = outer
        return name

    def branch(self):
        x = self.name
        arms = [self.function("%x", lambda _: self.matmul(self.shape[1])) for _ in range(2)]
        self.add(f"ReduceSum({x}, ())", self.split(*self.shape))
        self.add(f"Greater({self.name}, 0.1)")
        self.add(f"Switch({self.name}, {arms[0]}, {arms[1]})")
        self.add(f"{self.name}({x})")

    def repeat(self):
        def header(itself):
            def iteration(_):
                self.matmul(self.shape[1])
                return self.add(f"{itself}({self.name}, {self.add('Sub(%n, 1)')})")

            arms = self.function("%x, %n", iteration), self.function("%x, %n", lambda _: None)
            self.add(f"Switch({self.add('Greater(%n, 0)')}, {arms[0]}, {arms[1]})")
            self.add(f"{self.name}(%x, %n)")

        self.add(f"{self.function('%x, %n', header)}({self.name}, i32[](3))")

    def text(self, for_training=False):
        """For training, a last matmul gives three numbers for each example."""
        lines, weights, result = self.lines, self.weights, self.name
        if for_training:
            rows, size = self.label_shape[0], math.prod(self.shape)
            weights = [*weights, weight("head", np.cos(np.arange(size * 3, dtype="f4")).reshape(size, 3) / 8)]
            lines = [
                *lines,
                f"%flat = Reshape({result}, (1, {size})) %one = MatMul(%flat, $head) %all = Tile(%one, ({rows}, 1))",
            ]
            result = "%all"
        body = "\n".join(lines)
        return (
            f"{''.join(weights)}func @main(%x: f32{list(self.x.shape)}) {{\n{body}\nreturn {result} }}\n"
            + "\n".join(self.functions)
        )
