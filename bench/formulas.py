#!/usr/bin/env python3
"""Time four formulas beside torch.compile and a copy, and print a table.

    scripts/python.sh bench/formulas.py --device gpu

A rate counts each element that must be read or written once.
"""

import argparse
import math
import os
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
TYPE_BYTES = {"fp32": 4, "bf16": 2}
# The tensors that the forward pass and the backward pass each read or write.
TENSORS = {"swish": (2, 3), "swiglu": (3, 5), "rms-norm": (2, 3), "huber": (2, 3)}


def run(command: list[str], lines: list[str]) -> list[list[float]]:
    # PyTorch then gets its large results from memory that it has touched before.
    reuse = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
    output = subprocess.check_output(
        command, input="".join(lines), text=True, env=os.environ | reuse
    )
    return [list(map(float, line.split())) for line in output.splitlines()]


def medians(rounds: list[list[list[float]]]) -> list[list[float]]:
    return [
        [statistics.median(each) for each in zip(*case, strict=True)]
        for case in zip(*rounds, strict=True)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    bundled = HERE.parent / "operator_bench"
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--shape", type=int, nargs="+", default=[1 << 14, 1 << 12])
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument(
        "--program", default=bundled if bundled.exists() else HERE.parent / "build/operator_bench"
    )
    args = parser.parse_args()

    types = list(TYPE_BYTES) if args.device == "gpu" else ["fp32"]
    cases = [(name, dtype) for dtype in types for name in TENSORS]
    extents = " ".join(map(str, args.shape))
    lines = [f"{name} {dtype} {extents}\n" for name, dtype in cases]
    peer = [sys.executable, str(HERE / "peers/torch_formulas.py"), args.device]
    rounds = [
        (
            run([str(args.program), args.device], lines),
            run(peer, [*lines, f"copy fp32 {extents}\n"]),
        )
        for _ in range(args.rounds)
    ]
    ours, (*torch, copy) = medians([r[0] for r in rounds]), medians([r[1] for r in rounds])

    copy_rate = 2 * 4 * math.prod(args.shape) / copy[0]
    print(f"A copy moves {copy_rate / 1e3:.0f} GB/s. Times are in microseconds.\n")
    print("| Formula | Type | Forward | Backward | Of a copy's rate | torch.compile | Speed-up |")
    print("|---|---|---|---|---|---|---|")
    for (name, dtype), own, theirs in zip(cases, ours, torch, strict=True):
        size = TYPE_BYTES[dtype] * math.prod(args.shape)
        shares = (n * size / time / copy_rate for n, time in zip(TENSORS[name], own, strict=True))
        print(
            f"| {name} | {dtype} | {own[0]:.0f} | {own[1]:.0f} "
            f"| {', '.join(f'{share:.0%}' for share in shares)} "
            f"| {theirs[0]:.0f} + {theirs[1]:.0f} | {sum(theirs) / sum(own):.2f}x |"
        )


if __name__ == "__main__":
    main()
