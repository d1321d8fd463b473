"""Prints the README's chart as SVG, from the reports that compare.py and compare_llama.py write with --json."""

import argparse
import json
import math
import statistics
from collections import defaultdict
from html import escape
from pathlib import Path

# By a report's precision, which a language model's lacks, and a workload's group.
ROWS = {
    ("f32", "dense"): ("Dense models, float32", "MindSpore, ONNX Runtime, OpenVINO"),
    ("f32", "control"): ("Loops, float32", "the same, and JAX"),
    ("f32", "training"): ("Training steps, float32", "MindSpore, PyTorch, JAX"),
    ("bf16", "dense"): ("Dense models, bfloat16", "OpenVINO's bfloat16"),
    ("int8", "dense"): ("Dense models, int8", "OpenVINO's and ONNX Runtime's int8"),
    (None, "decode"): ("Llama, one token", "llama.cpp at 32, 16, 8 and 4 bits"),
    (None, "prompt"): ("Llama, a prompt of 256", "llama.cpp at 32, 16, 8 and 4 bits"),
    (None, "long_prompt"): ("Llama, a prompt of 1,536", "llama.cpp at 32, 16, 8 and 4 bits"),
}
WIDTH, LEFT, RIGHT, TOP, ROW_HEIGHT = 760, 290, 690, 56, 40


def read_speedups(reports: list[Path]) -> dict[tuple[str | None, str], dict[str, float]]:
    speedups: dict[tuple[str | None, str], dict[str, float]] = defaultdict(dict)
    for path in reports:
        report = json.loads(path.read_text())
        for name, workload in report["workloads"].items():
            if not workload["speedup"]:
                raise SystemExit(f"{path}: {name} has no speed-up, and the chart would hide that")
            speedups[report.get("precision"), workload["group"]][name] = workload["speedup"]
    return speedups


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw(rows: list[tuple[str, str, dict[str, float]]]) -> list[str]:
    most = math.ceil(max(max(speedups.values()) for _, _, speedups in rows))
    bottom = TOP + ROW_HEIGHT * len(rows)

    def place(speedup: float) -> int:
        return round(LEFT + (RIGHT - LEFT) * speedup / most)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" font-family="sans-serif" '
        'font-size="13" fill="#1f2328">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(12, 22, "fgc's speed-up over the best peer", 'font-size="16" font-weight="bold"'),
        text(12, 41, "A bar is a geometric mean. A dot is one workload, and is red if fgc loses.", 'fill="#59636e"'),
    ]
    for number, (title, peers, speedups) in enumerate(rows):
        y, mean = TOP + ROW_HEIGHT * (number + 0.5), statistics.geometric_mean(speedups.values())
        parts += [
            text(12, y - 2, title),
            text(12, y + 13, f"against {peers}", 'font-size="11" fill="#59636e"'),
            f'<rect x="{LEFT}" y="{y - 11:.0f}" width="{place(mean) - LEFT}" height="22" fill="#b6d7f5"/>',
            text(RIGHT + 16, y + 5, f"{mean:.2f}", 'font-weight="bold"'),
        ]
        for name, speedup in speedups.items():
            color = "#0a4a8f" if speedup >= 1 else "#cf222e"
            tip = f"<title>{escape(name)}: {speedup:.2f}</title>"
            parts.append(f'<circle cx="{place(speedup)}" cy="{y:.0f}" r="3.5" fill="{color}">{tip}</circle>')
    for tick in range(most + 1):
        opacity = 1 if tick == 1 else 0.15
        parts.append(f'<path d="M{place(tick)} {TOP}V{bottom}" stroke="#1f2328" opacity="{opacity}"/>')
        parts.append(text(place(tick), bottom + 17, str(tick), 'text-anchor="middle"'))
    return [*parts, "</svg>"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", type=Path, nargs="+")
    speedups = read_speedups(parser.parse_args().reports)
    print(*draw([(*labels, speedups[key]) for key, labels in ROWS.items() if key in speedups]), sep="\n")


if __name__ == "__main__":
    main()
