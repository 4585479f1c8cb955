#!/usr/bin/env python3
"""Time a training step of well-known image nets beside PyTorch, and print a table.

    scripts/python.sh bench/zoo.py --device gpu
    scripts/python.sh bench/zoo.py --device cpu resnet50 unet --peers eager

Lamina's job is what `lamina import` makes of the peer's own net, exported to ONNX. Both train by
SGD with momentum on 224 x 224 images: on a GPU in bf16 and batches of 128, and on a CPU in fp32 and
batches of 8. The U-Net trains by Adam on 256 x 256 images, 16 or 2 at a time. The peers compile
side by side, and are then timed one at a time. A ratio is the fastest peer's time over Lamina's.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from compare import HERE, PEER_DEVICE, default_program, print_head, print_row

sys.path.append(str(HERE / "peers"))
from zoo_peer import NETS, workload

PEERS = {"cpu": ["eager", "compiled"], "gpu": ["compiled"]}
UPDATERS = {"momentum": "type: kSGD  momentum: 0.9", "adam": "type: kAdam"}
RATE = "learning_rate { base_lr: 0.001 }"


def write_job(args: argparse.Namespace, name: str, folder: Path) -> Path:
    work = workload(name, PEER_DEVICE[args.device])
    graph = folder / f"{name}.onnx"
    with warnings.catch_warnings(action="ignore"):
        example = (torch.zeros(1, *work.shape),)
        torch.onnx.export(work.build(), example, graph, dynamo=False, do_constant_folding=False)
    imported = [args.lamina, "import", str(graph), "-o", str(folder / name)]
    subprocess.run(imported, check=True, capture_output=True)
    path = folder / name / "job.conf"
    text = path.read_text()
    for pattern, replacement in {
        r"updater \{.*?\n\}": f"updater {{ {UPDATERS[work.updater]}  {RATE} }}",
        r"batchsize: \S+": f"batchsize: {work.batch} std_value: 255",
        r"validation_split: \S+": "precision: kBF16" if args.device == "gpu" else "",
    }.items():
        text, count = re.subn(pattern, replacement, text, flags=re.DOTALL)
        assert count == 1, pattern
    path.write_text(text)
    return path


def start_peers(args: argparse.Namespace, name: str) -> list[subprocess.Popen[str]]:
    script = [sys.executable, str(HERE / "peers/zoo_peer.py"), name]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return [
        subprocess.Popen([*script, peer, PEER_DEVICE[args.device]], **pipes) for peer in args.peers
    ]


def measure(args: argparse.Namespace, names: list[str], folder: Path) -> Iterator[float]:
    """Prints a row for each net, and gives its ratio. No timing begins until all have compiled."""
    started = {name: start_peers(args, name) for name in names}
    jobs = {name: write_job(args, name, folder) for name in names}
    for name, processes in started.items():
        if any(each.stdout is None or each.stdout.readline() != "ready\n" for each in processes):
            sys.exit(f"a peer of {name} failed")
    for name, processes in started.items():
        peers = [json.loads(process.communicate("\n")[0]) for process in processes]
        bench = [args.lamina, "bench", str(jobs[name]), "--synthetic", "--device", args.device]
        own = json.loads(subprocess.check_output([*bench, "--json"]))
        ratio = min(peer["step_us"] for peer in peers) / own["step_us"]
        megabytes = (own["bytes"] - own["data_bytes"]) / 1e6
        print_row(
            name,
            *(f"{each['step_us'] / 1e3:.1f}" for each in [own, *peers]),
            f"{ratio:.2f}",
            f"{megabytes:.0f} / {min(peer['gpu_mb'] for peer in peers) or '-'}",
        )
        yield ratio


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("nets", nargs="*", default=list(NETS), help="these, or timm's names")
    parser.add_argument("--device", choices=list(PEERS), default="cpu")
    parser.add_argument(
        "--peers", type=lambda text: text.split(","), help="eager, compiled or both"
    )
    parser.add_argument(
        "--together", action="store_true", help="compile all nets at once, in 40 GB"
    )
    parser.add_argument("--jobs", type=Path, help="only write Lamina's jobs, into this folder")
    parser.add_argument("--lamina", default=default_program(), help="the program")
    args = parser.parse_args()
    args.peers = args.peers or PEERS[args.device]
    if args.jobs:
        args.jobs.mkdir(exist_ok=True)
        print(*(write_job(args, name, args.jobs) for name in args.nets), sep="\n")
        return
    print_head("Net", "Lamina, ms", *args.peers, "Ratio", "MB, Lamina / peer")
    groups = [args.nets] if args.together else [[name] for name in args.nets]
    with tempfile.TemporaryDirectory() as folder:
        ratios = [ratio for names in groups for ratio in measure(args, names, Path(folder))]
    print(f"\nThe geometric mean of the ratios is {statistics.geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main()
