#!/usr/bin/env python3
"""Time the decoding of a folder of JPEGs beside PyTorch's loader, in images a second.

    scripts/python.sh bench/jpegs.py --device gpu

The files are 500 x 375, as ImageNet's typically are. Both sides use every core, shuffle, scale each
image to 224 x 224, and make batches of 128 on the device. Lamina also trains a tiny net on them.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from compare import PEER_DEVICE, default_program
from PIL import Image
from torchvision import datasets, transforms

JOB = """
epochs: 2
updater { type: kSGD }
neuralnet {
  layer { name: "data"  type: kImageFolderInput  include: kTrain
          store_conf { path: "images"  shape: [3, 224, 224]  batchsize: 128
                       std_value: 255  stream: true } }
  layer { name: "pool"  type: kPooling  pooling_conf { pool: AVG  global: true } }
  layer { name: "fc"    type: kInnerProduct  innerproduct_conf { num_output: 2 } }
  layer { name: "loss"  type: kSoftmaxLoss }
}
"""


def write_images(folder: Path, count: int) -> None:
    """Noise at two scales, which takes as many bytes as a photo. There are 64 different ones."""
    random = np.random.default_rng(0)
    for label in "01":
        (folder / label).mkdir(parents=True)
    for i in range(count):
        path = folder / str(i % 2) / f"{i}.jpg"
        if i >= 64:
            os.link(folder / str(i % 2) / f"{i % 64}.jpg", path)
            continue
        coarse = Image.fromarray(random.integers(30, 225, (24, 32, 3), np.uint8)).resize((500, 375))
        pixels = np.asarray(coarse) + random.normal(0, 12, (375, 500, 1))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=90)


def pytorch_rate(folder: Path, device: str) -> float:
    steps = [transforms.Resize(224), transforms.CenterCrop(224), transforms.PILToTensor()]
    images = datasets.ImageFolder(folder, transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(
        images,
        128,
        shuffle=True,
        num_workers=len(os.sched_getaffinity(0)),
        persistent_workers=True,
        pin_memory=device == "cuda",
    )
    for _ in range(2):  # The first epoch starts the workers.
        start = time.perf_counter()
        for batch, _ in loader:
            batch.to(device, non_blocking=True)
    return len(images) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--images", type=int, default=512 * len(os.sched_getaffinity(0)))
    parser.add_argument("--lamina", default=default_program(), help="the program")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_images(folder / "images", args.images)
        (folder / "job.conf").write_text(JOB)
        train = [args.lamina, "train", str(folder / "job.conf"), "--workspace", str(folder / "run")]
        own = (
            128e6
            / json.loads(subprocess.check_output([*train, "--device", args.device, "--json"]))[
                "step_us"
            ]
        )
        peer = pytorch_rate(folder / "images", PEER_DEVICE[args.device])
    print(f"Lamina {own:.0f}, PyTorch {peer:.0f} images a second: {own / peer:.2f}x")


if __name__ == "__main__":
    main()
