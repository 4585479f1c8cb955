#!/usr/bin/env python3
"""Time a training step of one of the zoo's nets in PyTorch, and print a line of JSON.

It prints "ready" once it has compiled, and then waits for a line before it times anything.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from math import prod

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_peer import torch_step
from torchvision import models
from workloads import Workload


def double_convolution(channels: int, width: int) -> nn.Module:
    layers: list[nn.Module] = []
    for source in (channels, width):
        layers += [nn.Conv2d(source, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()
        self.down = nn.ModuleList(double_convolution(*pair) for pair in pairwise((3, *widths)))
        rising = list(pairwise(reversed(widths)))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(*pair, 2, 2) for pair in rising)
        self.up = nn.ModuleList(double_convolution(*pair) for pair in rising)
        self.head = nn.Conv2d(widths[0], 10, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for stage in self.down:
            skips.append(stage(F.max_pool2d(skips[-1], 2) if skips else x))
        y = skips.pop()
        for grow, stage in zip(self.grow, self.up, strict=True):
            y = stage(torch.cat([skips.pop(), grow(y)], 1))
        return self.head(y)


# An imported net has no dropout and no stochastic depth, so the peers have none either.
NETS: dict[str, Callable[[], nn.Module]] = {
    "resnet50": models.resnet50,
    "mobilenet-v2": lambda: models.mobilenet_v2(dropout=0),
    "efficientnet-b0": lambda: models.efficientnet_b0(dropout=0, stochastic_depth_prob=0),
    "convnext-t": lambda: models.convnext_tiny(stochastic_depth_prob=0),
    "vit-s": lambda: timm.create_model("vit_small_patch16_224"),
    "unet": UNet,
}


def workload(name: str, device: str) -> Workload:
    build = NETS.get(name, partial(timm.create_model, name))
    masks = name == "unet"
    batch = (16 if masks else 128) if device == "cuda" else (2 if masks else 8)
    shape = (3, 256, 256) if masks else (3, 224, 224)
    return Workload(
        build, shape, batch, "adam" if masks else "momentum", "bf16",
        rows=4 * batch, outputs=10 if masks else 1000, masks=masks,
    )  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("net", help="one of the zoo, or any name that timm knows")
    parser.add_argument("peer", choices=["eager", "compiled"])
    parser.add_argument("device", choices=["cpu", "cuda"])
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    work = workload(args.net, args.device)
    run, _ = torch_step(work, args.device, args.peer)

    def seconds() -> float:
        start = time.perf_counter()
        run()
        if args.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    for _ in range(2):
        seconds()
    print("ready", flush=True)
    input()
    step = statistics.median(seconds() for _ in range(25 if args.device == "cuda" else 5))
    data_bytes = work.rows * (prod(work.shape) + 8 * (prod(work.shape[1:]) if work.masks else 1))
    peak = torch.cuda.max_memory_allocated() - data_bytes if args.device == "cuda" else 0
    print(json.dumps({"step_us": step * 1e6, "gpu_mb": round(peak / 1e6)}))


if __name__ == "__main__":
    main()
