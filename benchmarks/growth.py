"""Measures how time and memory grow with the size of a model, and with the length of a run."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

LAYER = ["Add({}, %x)", "Tanh({})", "MatMul({}, %x)", "Mul({}, 0.5)", "Softmax({}, -1)"]
CHOOSE = "%sum = ReduceSum(%x) %if = Greater(%sum, {0}) %arm = Switch(%if, @then{0}, @else{0}) %y = %arm(%x)"


def entry(lines: list[str]) -> str:
    body = "\n".join(f"%v{k + 1} = {line.format(f'%v{k}')}" for k, line in enumerate(lines))
    return f"func @main(%x: f32[8, 8]) {{ %v0 = Neg(%x)\n{body}\nreturn %v{len(lines)} }}\n"


def nodes(count: int) -> str:
    return entry([LAYER[k % len(LAYER)] for k in range(count)])


def branch(k: int, then: str) -> str:
    return f"""func @if{k}(%x) {{ {CHOOSE.format(k)} return %y }}
func @then{k}(%x) {{ %t = Tanh(%x) %y = {then}(%t) %z = Add(%y, {k}) return %z }}
func @else{k}(%x) {{ %y = Sub(%x, {k}) return %y }}\n"""


def sequential_branches(count: int) -> str:
    return entry([f"@if{k}({{}})" for k in range(count)]) + "".join(branch(k, "Neg") for k in range(count))


def nested_branches(count: int) -> str:
    return entry(["@if0({})"]) + "".join(branch(k, f"@if{k + 1}" if k + 1 < count else "Neg") for k in range(count))


def repeated(count: int, step: str) -> str:
    """A loop of so many iterations. Its step may call @deep, which recurses."""
    return f"""{entry([f"@head({{}}, i32[]({count}))"])}
func @head(%x, %n) {{ %more = Greater(%n, 0) %arm = Switch(%more, @body, @end) %y = %arm(%x, %n) return %y }}
func @body(%x, %n) {{ %y = {step} %m = Sub(%n, 1) %z = @head(%y, %m) return %z }}
func @end(%x, %n) {{ return %x }}
func @deep(%x, %n) {{ %more = Greater(%n, 0) %arm = Switch(%more, @down, @end) %y = %arm(%x, %n) return %y }}
func @down(%x, %n) {{ %m = Sub(%n, 1) %y = @deep(%x, %m) %z = Tanh(%y) return %z }}\n"""


SERIES: list[tuple[str, int, Callable[[int], str]]] = [
    ("nodes", 10_000, nodes),
    ("sequential branches", 100, sequential_branches),
    ("nested branches", 100, nested_branches),
    ("loop iterations", 100_000, lambda count: repeated(count, "Tanh(%x)")),
    ("recursive calls", 100_000, lambda count: repeated(count // 10, "@deep(%x, i32[](9))")),
]
COMMANDS = {"check": ["check"], "interpreter": ["run", "--engine", "interpreter"], "host": ["run", "--threads", "1"]}
ROUNDS = 3  # The two sizes take turns, and the fastest run of each counts.


def measure(fgc: str, words: list[str], text: str) -> tuple[float, float]:
    """Processor seconds and peak megabytes, from an empty cache. Both include the C compiler."""
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder) / "model.fg"
        model.write_text(text)
        command, environment = [fgc, *words, str(model)], os.environ | {"FGC_CACHE_DIR": folder}
        with open(model.with_suffix(".log"), "w") as log:
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            sys.exit(model.with_suffix(".log").read_text())
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    fgc, *chosen = sys.argv[1:]
    for title, count, make in SERIES:
        for name, words in COMMANDS.items():
            if all(word in f"{title} {name}" for word in chosen):
                texts = [make(count), make(10 * count)]
                rounds = [[measure(fgc, words, text) for text in texts] for _ in range(ROUNDS)]
                (seconds, peak), (more_seconds, more) = map(min, zip(*rounds, strict=True))
                print(f"{count:>7,} and ten times as many {title:20}{name:12}", end="")
                print(f"{seconds:7.2f} s{more_seconds:8.2f} s{peak:7.0f} MB{more:7.0f} MB", flush=True)


if __name__ == "__main__":
    main()
