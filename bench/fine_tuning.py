#!/usr/bin/env python3
"""Hold conf/finetune.conf against PyTorch, on timm's published ResNet-18 weights.

    scripts/python.sh bench/fine_tuning.py FOLDER

FOLDER has a subfolder of images for each class. Every fifth image is held out. First the two
engines' ImageNet logits are compared on the same pixels. Then each trains a new head by the job's
recipe.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

ROOT = Path(__file__).resolve().parent.parent
SIDE, BATCH, EPOCHS, RATE = 224, 32, 10, 0.01
MEAN = torch.tensor([123.675, 116.28, 103.53]).view(3, 1, 1)
STD = torch.tensor([58.395, 57.12, 57.375]).view(3, 1, 1)


def lamina(*arguments: object) -> str:
    command = [str(ROOT / "build/lamina"), *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def train(folder: Path, weights: str, *settings: str) -> dict[str, float]:
    settings += (
        f"checkpoint_path={weights}",
        f"layer.data@train.store_conf.path={folder}/train.txt",
        f"layer.data@test.store_conf.path={folder}/test.txt",
        "precision=kFP32",
    )
    flags = [word for setting in settings for word in ("--set", setting)]
    job = ROOT / "conf/finetune.conf"
    return dict(json.loads(lamina("train", job, "--workspace", folder / "run", "--json", *flags)))


def pixels(path: Path) -> Tensor:
    upright = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    fitted = ImageOps.fit(upright, (SIDE, SIDE), Image.Resampling.BILINEAR)
    return torch.from_numpy(np.array(fitted)).permute(2, 0, 1)


def head_accuracy(features: Tensor, labels: Tensor, held: Tensor, seed: int) -> float:
    torch.manual_seed(seed)
    head = nn.Linear(features.shape[1], int(labels.max()) + 1)
    x, y = features[~held], labels[~held]
    updater = torch.optim.Adam(head.parameters(), RATE)
    steps = EPOCHS * math.ceil(len(x) / BATCH)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(updater, steps)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(x)).split(BATCH):
            updater.zero_grad()
            F.cross_entropy(head(x[rows]), y[rows]).backward()
            updater.step()
            schedule.step()
    return float((head(features[held]).argmax(1) == labels[held]).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    paths = sorted(args.folder.resolve().glob("*/*"))
    classes = sorted({path.parent.name for path in paths})
    labels = torch.tensor([classes.index(path.parent.name) for path in paths])
    held = torch.arange(len(paths)) % 5 == 4
    images = torch.stack([pixels(path) for path in paths])

    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    model = timm.create_model("resnet18").eval()
    model.load_state_dict(load_file(weights))
    with torch.no_grad():
        logits = model((images[held] - MEAN) / STD).numpy()
        model.reset_classifier(0)
        features = torch.cat([model((batch - MEAN) / STD) for batch in images.split(BATCH)])

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for split, wanted in (("train", False), ("test", True)):
            chosen = [path for path, out in zip(paths, held, strict=True) if out == wanted]
            lines = [f"{path} {path.parent.name}\n" for path in chosen]
            (folder / f"{split}.txt").write_text("".join(lines))
        outputs = "layer.fc.innerproduct_conf.num_output="
        train(folder, weights, "train_steps=0", "test_steps=0", outputs + "1000")
        np.save(folder / "x.npy", images[held].numpy())
        model_file = folder / "run/model.safetensors"
        lamina("predict", model_file, folder / "x.npy", "--layer", "fc", "-o", folder / "y.npy")
        difference = np.abs(np.load(folder / "y.npy") - logits).max()
        seeds = range(args.seeds)
        head = outputs + str(len(classes))
        ours = np.mean([train(folder, weights, f"seed={s}", head)["accuracy"] for s in seeds])
    theirs = np.mean([head_accuracy(features, labels, held, seed) for seed in seeds])

    print(f"the largest difference between the logits: {difference:.1e}")
    print(f"accuracy on {int(held.sum())} images: Lamina {ours:.4f}, PyTorch {theirs:.4f}")
    sys.exit(0 if difference <= 1e-3 and ours >= theirs - 0.03 else 1)


if __name__ == "__main__":
    main()
