#!/usr/bin/env python3
"""Time the four operators beside PyTorch, cuDNN and a copy, and print tables.

    scripts/python.sh bench/operators.py --device gpu

A rate counts each element read or written once: two passes forward, three for a gradient.
"""

import argparse
import math
import statistics
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
ELEMENTS = {"gpu": 1 << 27, "cpu": 1 << 24}
TYPE_BYTES = {"fp32": 4, "fp16": 2}
ROWS = [(10,), (128,), (1000,), (4096,), (50257,), (21, 4096)]  # The last is per pixel.


@dataclass(frozen=True)
class Case:
    operator: str
    dtype: str
    shape: tuple[int, ...]

    def rate(self, microseconds: float, gradient: bool) -> float:
        passes = 3 if gradient else 2
        return passes * math.prod(self.shape) * TYPE_BYTES[self.dtype] / microseconds / 1e3


Times = dict[Case, list[float]]  # Microseconds: forward, then the gradient.


def shapes(operator: str, elements: int) -> list[tuple[int, ...]]:
    if operator == "trace":
        side = math.isqrt(4 * elements)
        return [(side, side), *((elements // n**2, n, n) for n in (3, 8, 64))]
    if operator.endswith("softmax"):
        return [(elements // math.prod(row), *row) for row in ROWS]
    return [(elements,)]


def run(command: list[str], cases: list[Case]) -> Times:
    lines = "".join(f"{c.operator} {c.dtype} {' '.join(map(str, c.shape))}\n" for c in cases)
    output = subprocess.check_output(command, input=lines, text=True).splitlines()
    return {case: list(map(float, line.split())) for case, line in zip(cases, output, strict=True)}


def medians(rounds: list[Times]) -> Times:
    return {
        case: [statistics.median(times[case][i] for times in rounds) for i in range(2)]
        for case in rounds[0]
    }


def cell(case: Case, gradient: bool, ours: Times, torch: Times) -> str:
    times = [ours[case][gradient], torch[case][gradient]]
    if case.operator == "trace":
        return " / ".join(f"{time:.1f}" for time in times)
    if cudnn := ours.get(replace(case, operator=f"cudnn-{case.operator}")):
        times.append(cudnn[gradient])
    return " / ".join(f"{case.rate(time, gradient):.{0 if time < 2e3 else 1}f}" for time in times)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    bundled = HERE.parent / "operator_bench"
    parser.add_argument("--device", choices=ELEMENTS, default="cpu")
    parser.add_argument("--rounds", type=int, help="the default is 5 on a CPU and 1 on a GPU")
    parser.add_argument(
        "--program", default=bundled if bundled.exists() else HERE.parent / "build/operator_bench"
    )
    args = parser.parse_args()
    elements = ELEMENTS[args.device]

    def cases(*operators: str) -> list[Case]:
        return [
            Case(o, t, shape)
            for o in operators
            for shape in shapes(o, elements)
            for t in TYPE_BYTES
        ]

    operators = ["softmax", "log-softmax", "soft-relu", "trace"]
    cudnn = ["cudnn-softmax"] if args.device == "gpu" else []
    peer = [sys.executable, str(HERE / "peers/torch_operators.py"), args.device]
    rounds = [
        (
            run([str(args.program), args.device], cases(*operators, *cudnn)),
            run(peer, cases(*operators, "copy")),
        )
        for _ in range(args.rounds or (5 if args.device == "cpu" else 1))
    ]
    ours, torch = medians([r[0] for r in rounds]), medians([r[1] for r in rounds])

    copy = cases("copy")[0]
    print(f"A copy moves {copy.rate(torch[copy][0], False):.0f} GB/s.")
    for operator in operators:
        unit = "microseconds" if operator == "trace" else "GB/s"
        third = " / cuDNN" if cudnn and operator == "softmax" else ""
        print(f"\n{operator}, in {unit}: Lamina / PyTorch{third}\n")
        print("| Shape | fp32 | fp32 gradient | fp16 | fp16 gradient |\n|---|---|---|---|---|")
        for shape in shapes(operator, elements):
            cells = [
                cell(Case(operator, dtype, shape), gradient, ours, torch)
                for dtype in TYPE_BYTES
                for gradient in (False, True)
            ]
            print(f"| {list(shape)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
