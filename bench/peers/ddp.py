#!/usr/bin/env python3
"""Time a step of PyTorch's DistributedDataParallel on this machine's CPU, a thread to a rank.

    ddp.py lenet 4

Each rank takes a whole batch of the workload. Prints one JSON line.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from dataclasses import replace

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from torch_peer import torch_step
from workloads import WORKLOADS


def run_rank(rank: int, ranks: int, name: str, folder: str) -> None:
    torch.set_num_threads(1)
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=ranks)
    work = WORKLOADS[name]

    def build() -> torch.nn.Module:
        model = work.build().to(memory_format=torch.channels_last)
        return DistributedDataParallel(model, gradient_as_bucket_view=True, static_graph=True)

    step, _ = torch_step(replace(work, build=build) if ranks > 1 else work, "cpu", "eager")

    def microseconds(steps: int) -> float:
        distributed.barrier()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        distributed.barrier()
        return (time.perf_counter() - start) / steps * 1e6

    microseconds(5)
    times = [microseconds(10) for _ in range(7)]
    if rank == 0:
        print(json.dumps({"workload": name, "ranks": ranks, "step_us": statistics.median(times)}))
    distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("ranks", type=int)
    args = parser.parse_args()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run_rank, (args.ranks, args.workload, folder), args.ranks)


if __name__ == "__main__":
    main()
