#!/usr/bin/env python3
"""Time a seeded random sample of convolutions beside PyTorch, and print the worst.

    scripts/python.sh bench/convolutions.py --device gpu --seed 1

A time is that of the forward pass and both gradients, or only the weight's for images of up to four
channels. PyTorch has its channels last, and picks cuDNN's fastest engine by timing, whether or not
that is repeatable. A ratio is its time over Lamina's.
"""

import argparse
import random
import statistics
import subprocess
import time
from collections import defaultdict
from dataclasses import astuple, dataclass

import torch
from compare import HERE, PEER_DEVICE, print_head, print_row

FAMILIES = ["plain", "pointwise", "strided", "dilated", "odd", "few", "grouped", "depthwise"]
IMAGE_CHANNELS = 4


@dataclass(frozen=True)
class Convolution:
    family: str
    dtype: str
    images: int
    channels: int
    height: int
    width: int
    filters: int
    kernel: int
    stride: int
    pad: int
    dilation: int
    groups: int

    def line(self, mode: str) -> str:
        return " ".join(map(str, [mode, *astuple(self)[1:]]))

    def __str__(self) -> str:
        settings = {"stride": self.stride, "dilation": self.dilation, "groups": self.groups}
        return (
            f"{self.dtype}, {self.images}x{self.channels}x{self.height}x{self.width} to "
            f"{self.filters}, kernel {self.kernel}"
        ) + "".join(f", {name} {value}" for name, value in settings.items() if value > 1)


def draw(family: str, rng: random.Random, gpu: bool) -> Convolution:
    usual = [16, 24, 32, 48, 64, 96, 128, 160, 192, 256, 384, 512]
    channels, filters, groups, dilation = rng.choice(usual), rng.choice(usual), 1, 1
    kernel, stride = rng.choice([3, 3, 3, 5]), rng.choice([1, 1, 1, 2])
    match family:
        case "pointwise":
            kernel = 1
        case "strided":
            kernel, stride = rng.choice([(2, 2), (3, 2), (4, 2), (4, 4), (7, 2), (3, 3)])
        case "dilated":
            kernel, stride, dilation = 3, 1, rng.choice([2, 3, 6])
        case "odd":
            channels, filters = rng.randint(5, 150), rng.randint(2, 150)
            kernel = rng.choice([1, 3, 3, 5])
        case "few":
            channels, filters = rng.choice([1, 2, 3, 3, 3, 4, 6]), rng.choice(usual[:7])
            kernel, stride = rng.choice([(3, 1), (3, 2), (5, 1), (7, 2), (4, 4), (8, 8), (11, 4)])
        case "grouped":
            groups, kernel = rng.choice([2, 3, 4, 8, 16, 32]), rng.choice([1, 3, 3, 3])
            channels = groups * rng.choice([2, 4, 4, 8, 8, 16, 24, 32])
            filters = channels * rng.choice([1, 1, 2])
        case "depthwise":
            channels = groups = rng.choice([*usual, 58, 144, 672, 960])
            kernel, dilation = rng.choice([(3, 1), (3, 1), (5, 1), (7, 1), (9, 1), (3, 2)])
            filters = channels * rng.choice([1] * 7 + [2])
    images = rng.choice([16, 32, 64, 128] if gpu else [2, 4, 8])
    most = 1e6 * (40 if gpu else 1) / images / max(channels, filters / stride**2)
    side = rng.choice([s for s in (7, 12, 14, 20, 28, 32, 56, 75, 112, 224) if s * s <= most][-5:])
    side = max(side, kernel)
    pad = 0 if kernel == stride else dilation * (kernel - 1) // 2
    dtype = rng.choice(["bf16", "bf16", "fp32"]) if gpu else "fp32"
    sizes = (images, channels, side, side, filters, kernel, stride, pad, dilation, groups)
    return Convolution(family, dtype, *sizes)


def time_pytorch(shape: Convolution, device: str) -> float:
    def values(*sizes: int) -> torch.Tensor:
        dtype = torch.bfloat16 if shape.dtype == "bf16" else torch.float32
        return torch.randn(sizes, dtype=dtype, device=device).to(memory_format=torch.channels_last)

    x = values(shape.images, shape.channels, shape.height, shape.width)
    weight = values(shape.filters, shape.channels // shape.groups, shape.kernel, shape.kernel)
    settings = ([shape.stride] * 2, [shape.pad] * 2, [shape.dilation] * 2, False, [0, 0])
    wanted = [shape.channels > IMAGE_CHANNELS, True, False]
    repeats = 8 if device == "cuda" else 1

    def run() -> None:
        for _ in range(repeats):
            y = torch.ops.aten.convolution(x, weight, None, *settings, shape.groups)
            torch.ops.aten.convolution_backward(y, x, weight, None, *settings, shape.groups, wanted)

    run()
    graph = torch.cuda.CUDAGraph() if device == "cuda" else None
    if graph is not None:
        with torch.cuda.graph(graph):
            run()

    def seconds() -> float:
        start = time.perf_counter()
        if graph is None:
            run()
        else:
            graph.replay()
            torch.cuda.synchronize()
        return time.perf_counter() - start

    return 1e6 * min(seconds() for _ in range(3)) / repeats


def time_lamina(shapes: list[Convolution], mode: str, args: argparse.Namespace) -> list[float]:
    lines = "".join(shape.line(mode) + "\n" for shape in shapes)
    output = subprocess.check_output([args.program, args.device], input=lines, text=True)
    return [sum(map(float, line.split())) for line in output.splitlines()]


def sample(seed: int, count: int, gpu: bool) -> list[Convolution]:
    rng = random.Random(seed)
    return [draw(family, rng, gpu) for _ in range(count) for family in FAMILIES]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    bundled = HERE.parent / "operator_bench"
    parser.add_argument("--device", choices=list(PEER_DEVICE), default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=16, help="shapes of each family")
    parser.add_argument("--worst", type=int, default=12, help="how many shapes to list")
    parser.add_argument("--mode", default="conv", help="or conv-cudnn, conv-own, conv-autotuned")
    parser.add_argument(
        "--program", default=bundled if bundled.exists() else HERE.parent / "build/operator_bench"
    )
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = True
    shapes = sample(args.seed, args.count, args.device == "gpu")
    ours = time_lamina(shapes, args.mode, args)
    theirs = [time_pytorch(shape, PEER_DEVICE[args.device]) for shape in shapes]
    rows = sorted(zip(shapes, ours, theirs, strict=True), key=lambda row: row[2] / row[1])
    ratios = defaultdict(list)
    for shape, own, peer in rows:
        ratios[shape.family].append(peer / own)
        ratios["all"].append(peer / own)
    print_head("Family", "Geometric mean", "Worst", "Best")
    for family in [*FAMILIES, "all"]:
        each = ratios[family]
        print_row(
            family, *(f"{x:.2f}" for x in (statistics.geometric_mean(each), each[0], each[-1]))
        )
    print_head("Convolution", "Lamina, µs", "PyTorch", "Ratio")
    for shape, own, peer in rows[: args.worst]:
        print_row(str(shape), f"{own:.0f}", f"{peer:.0f}", f"{peer / own:.2f}")


if __name__ == "__main__":
    main()
