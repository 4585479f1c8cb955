#!/usr/bin/env python3
"""Print how Lamina's step scales.

    scripts/python.sh bench/scaling.py threads mlp-small lenet    1 to 16 threads, on one batch
    scripts/python.sh bench/scaling.py ranks lenet                1 to 8 ranks, beside PyTorch's DDP
    scripts/python.sh bench/scaling.py estimate resnet18=6145     8 to 64 GPUs, from one's us a step

Each rank has one thread, and a whole batch of the workload. The ranks stop at the number of cores.
"""

import argparse
import json
import os
import re
import sys
from pathlib import Path

from compare import HERE, default_program, measure, spread, take_turns

# What the estimate assumes of an all-reduce: the bandwidth through each GPU, in bytes a
# microsecond, and the latency, in microseconds.
GPUS_IN_A_MACHINE = 8
NVLINK = (300e3, 20)
NETWORKS = {
    "InfiniBand, 400 Gb/s a GPU": (40e3 * GPUS_IN_A_MACHINE, 60),
    "Ethernet, 100 Gb/s a machine": (10e3, 200),
}


def job_of(name: str) -> Path:
    return HERE / "jobs" / f"{name}.conf"


def bench(name: str, args: argparse.Namespace, *flags: str) -> list[str]:
    return [
        args.lamina,
        "bench",
        str(job_of(name)),
        "--synthetic",
        "--json",
        "--device=cpu",
        *flags,
    ]


def on_ranks(ranks: int, rows_each: int) -> list[str]:
    return [
        "--threads=1",
        f"--ranks={ranks}",
        f"--set=layer.data.store_conf.batchsize={ranks * rows_each}",
    ]


def print_scaling(
    name: str, commands: dict[tuple[str, int], list[str]], args: argparse.Namespace
) -> None:
    """The last column is the time on one over the time on so many, in the same round."""
    runs = take_turns({str(key): command for key, command in commands.items()}, args)
    times = {key: [run.step_us for run in runs[str(key)]] for key in commands}
    for (engine, count), each in times.items():
        ratios = [one / many for one, many in zip(times[engine, 1], each, strict=True)]
        print(
            f"| {name} | {engine} | {count} | {spread(each, 0)} | {spread(ratios, 2)} |", flush=True
        )


def scale_threads(name: str, args: argparse.Namespace) -> None:
    counts = (1, 2, 4, 8, 16)
    print_scaling(name, {("Lamina", n): bench(name, args, f"--threads={n}") for n in counts}, args)


def scale_ranks(name: str, args: argparse.Namespace) -> None:
    rows = int(re.findall(r"batchsize: (\d+)", job_of(name).read_text())[0])
    counts = [n for n in (1, 2, 4, 8) if n <= len(os.sched_getaffinity(0))]
    peer = [sys.executable, str(HERE / "peers/ddp.py"), name]
    commands = {("Lamina", n): bench(name, args, *on_ranks(n, rows)) for n in counts}
    print_scaling(name, commands | {("PyTorch DDP", n): [*peer, str(n)] for n in counts}, args)


def estimate(workload: str, args: argparse.Namespace) -> None:
    """From no overlap, to the backward pass hiding every all-reduce but the last bucket's."""
    name, _, measured = workload.partition("=")
    step = float(measured)
    buckets = json.loads(measure(bench(name, args, *on_ranks(2, 2)), "cpu").output)["buckets"]
    cases = [(8, "NVLink", NVLINK)] + [
        (n, *network) for network in NETWORKS.items() for n in (16, 64)
    ]
    for gpus, link, (rate, latency) in cases:
        sums = [latency + 2 * (gpus - 1) / gpus * size / rate for size in buckets]
        exposed = sums[-1] + max(sum(sums[:-1]) - 2 / 3 * step, 0)
        print(
            f"| {name} | {len(buckets)}, {sum(buckets) / 1e6:.1f} MB | {gpus} | {link} "
            f"| {step / (step + sum(sums)):.0%} to {step / (step + exposed):.0%} |"
        )


MODES = {
    "threads": (scale_threads, "Engine | Threads | A step, us | Speed-up"),
    "ranks": (scale_ranks, "Engine | Ranks | A step, us | Efficiency"),
    "estimate": (estimate, "Buckets | GPUs | Link | Estimated efficiency"),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("mode", choices=MODES)
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--lamina", default=default_program())
    parser.set_defaults(device="cpu")
    args = parser.parse_args()
    run, columns = MODES[args.mode]
    print(f"| Workload | {columns} |\n|---|---|---|---|---|")
    for workload in args.workloads:
        run(workload, args)


if __name__ == "__main__":
    main()
