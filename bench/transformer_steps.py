#!/usr/bin/env python3
"""Time a training step of the reference transformers beside PyTorch, and print a table.

    scripts/python.sh bench/transformer_steps.py --device gpu
    scripts/python.sh bench/transformer_steps.py --device cpu gpt-tiny --rounds 5

The peers compile side by side, and are then timed one at a time. A ratio is the fastest peer's
time over Lamina's. Memory is that of the tensors, but for the data set. The first step is
timed from the start of `lamina train`, with an empty cache of compiled formulas and then with a
full one.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np
from compare import HERE, PEER_DEVICE, default_program, print_head, print_row, spread

# A row's steps, and whether each has a label.
WORKLOADS = {
    "gpt-tiny": (64, True),
    "gpt-char": (256, True),
    "bert-base": (128, False),
    "gpt2": (1024, True),
}
PEERS = {"cpu": ["eager", "compiled"], "gpu": ["compiled", "cudnn"]}


def start_peer(name: str, peer: str, device: str) -> subprocess.Popen[str]:
    command = [sys.executable, str(HERE / "peers/transformer_peer.py"), name, "--wait"]
    command += ["--peers", peer, "--device", PEER_DEVICE[device]]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def lamina(args: argparse.Namespace, command: str, name: str) -> list[str]:
    line = [args.lamina, command, str(HERE / f"jobs/{name}.conf"), "--device", args.device]
    return line + (["--set", "precision=kFP32"] if args.device == "cpu" else [])


def first_step_seconds(args: argparse.Namespace, name: str) -> list[float]:
    steps, labels_each = WORKLOADS[name]
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", np.zeros((256, steps), np.int32))
        np.save(f"{folder}/y.npy", np.zeros((256, steps if labels_each else 1), np.int32))
        command = [*lamina(args, "train", name), "--set", "disp_freq=1"]
        for field, file in ("path", "x"), ("label_path", "y"):
            command += ["--set", f"layer.data.store_conf.{field}={folder}/{file}.npy"]
        env = os.environ | {"XDG_CACHE_HOME": folder}
        for run in range(2):
            began = time.perf_counter()
            line = [*command, "--workspace", f"{folder}/{run}"]
            with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, env=env) as process:
                if not any(each.startswith("step") for each in process.stderr or ()):
                    sys.exit(f"{' '.join(line)} failed")
                seconds.append(time.perf_counter() - began)
                process.kill()
    return seconds


def one_round(args: argparse.Namespace) -> dict[str, dict[str, Any]]:
    peers = {
        (name, peer): start_peer(name, peer, args.device)
        for name in args.workloads
        for peer in PEERS[args.device]
    }
    for (name, peer), process in peers.items():
        if process.stdout is None or process.stdout.readline() != "ready\n":
            sys.exit(f"the {peer} peer of {name} failed")
    results: dict[str, dict[str, Any]] = {name: {} for name in args.workloads}
    for (name, peer), process in peers.items():
        results[name][peer] = json.loads(process.communicate("\n")[0])
    for name in args.workloads:
        bench = [*lamina(args, "bench", name), "--synthetic", "--json"]
        results[name]["lamina"] = json.loads(subprocess.check_output(bench))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--device", choices=list(PEERS), default="cpu")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--lamina", default=default_program(), help="the program")
    args = parser.parse_args()
    rounds = [one_round(args) for _ in range(args.rounds)]
    peers = PEERS[args.device]
    print_head("Workload", "Lamina, µs", *peers, "Ratio", "MB, Lamina / peer", "First step, s")
    for name in args.workloads:
        times = {who: [each[name][who]["step_us"] for each in rounds] for who in ["lamina", *peers]}
        ratios = [min(others) / own for own, *others in zip(*times.values(), strict=True)]
        last = rounds[-1][name]
        own_bytes = last["lamina"]["bytes"] - last["lamina"]["data_bytes"]
        print_row(
            name,
            *(f"{statistics.median(each):.0f}" for each in times.values()),
            spread(ratios, 2),
            f"{own_bytes / 1e6:.0f} / {min(last[peer]['gpu_mb'] for peer in peers) or '-'}",
            ", then ".join(f"{seconds:.1f}" for seconds in first_step_seconds(args, name)),
        )


if __name__ == "__main__":
    main()
