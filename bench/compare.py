#!/usr/bin/env python3
"""Time Lamina beside PyTorch and JAX, and print a table of ratios and peak memory.

    scripts/python.sh bench/compare.py --device cpu
    scripts/python.sh bench/compare.py --device gpu mlp-small --peers compiled,jax
    scripts/python.sh bench/compare.py --device cpu --whole-job

Every measurement is a process of its own, and the engines take turns. A ratio is the peer's time
over Lamina's, so above 1 Lamina is faster.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The jobs in bench/jobs, and what peers.py calls each.
WORKLOADS = {
    "mlp-small": ["mlp-small"],
    "mlp-deep": ["mlp-deep"],
    "mlp-wide": ["mlp-wide"],
    "mlp-table": ["--mlp", "37-200-100-3", "--batch", "100"],
    "mlp-tiny": ["--mlp", "20-64-64-2", "--batch", "32"],
    "mlp-classes": ["--mlp", "300-512-384-100", "--batch", "256"],
    "lenet": ["lenet"],
    "resnet18": ["resnet18"],
    "char-gru": ["char-gru"],
}
FOR_GPUS = {"mlp-wide", "resnet18"}
PEERS = {
    "cpu": {"eager": "PyTorch eager", "compiled": "PyTorch compiled", "jax": "JAX"},
    "gpu": {
        "eager": "PyTorch eager",
        "graph": "PyTorch, CUDA graph",
        "compiled": "PyTorch compiled, CUDA graph",
        "jax": "JAX",
    },
}
PEER_DEVICE = {"cpu": "cpu", "gpu": "cuda"}
INSTALLED_DATA = "/usr/share/datasets/fashion-mnist"


@dataclass
class Run:
    output: str
    seconds: float
    host_mb: float
    gpu_mb: float

    @property
    def step_us(self) -> float:
        return float(json.loads(self.output.splitlines()[-1])["step_us"])


def nvidia_smi(field: str) -> list[str]:
    return ["nvidia-smi", "--id=0", f"--query-gpu={field}", "--format=csv,noheader,nounits"]


def measure(command: list[str], device: str) -> Run:
    """Run a command to its end. GPU memory is the card's, sampled, and includes the context."""
    # Without these each library picks its own best kernels, and takes only the memory that it uses.
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    env["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    watch = [*nvidia_smi("memory.used"), "--loop-ms=100"] if device == "gpu" else ["echo", "0"]
    with (
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+") as err,
        subprocess.Popen(watch, stdout=subprocess.PIPE, text=True) as watcher,
    ):
        assert watcher.stdout is not None
        idle = float(watcher.stdout.readline())
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=err, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        watcher.terminate()
        peak = max(map(float, watcher.stdout.read().split()), default=idle)
        out.seek(0)
        err.seek(0)
        if status != 0:
            sys.exit(f"{' '.join(command)} failed:\n{err.read()}")
        return Run(out.read(), seconds, usage.ru_maxrss * 1024 / 1e6, (peak - idle) * 2**20 / 1e6)


def take_turns(commands: dict[str, list[str]], args: argparse.Namespace) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {engine: [] for engine in commands}
    for _ in range(args.rounds):
        for engine, command in commands.items():
            runs[engine].append(measure(command, args.device))
    return runs


def spread(values: list[float], digits: int) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f}" + (f" ({low:.{digits}f}-{high:.{digits}f})" if low < high else "")


def print_rows(name: str, runs: dict[str, list[Run]], whole_job: bool) -> None:
    times = {
        engine: [run.seconds if whole_job else run.step_us for run in each]
        for engine, each in runs.items()
    }
    for engine, each in runs.items():
        ratios = [
            theirs / ours for theirs, ours in zip(times[engine], times["Lamina"], strict=True)
        ]
        gpu_mb = max(run.gpu_mb for run in each)
        cells = [
            name,
            engine,
            spread(times[engine], 2) + " s" if whole_job else spread(times[engine], 1) + " us",
            "" if engine == "Lamina" else spread(ratios, 2),
            f"{max(run.host_mb for run in each):.0f}",
            f"{gpu_mb:.0f}" if gpu_mb > 0 else "",
        ]
        print("| " + " | ".join(cells) + " |", flush=True)


def compare_steps(name: str, args: argparse.Namespace) -> None:
    job = str(HERE / "jobs" / f"{name}.conf")
    commands = {
        "Lamina": [args.lamina, "bench", job, "--synthetic", "--json", "--device", args.device]
    }
    peer = [sys.executable, str(HERE / "peers/peers.py"), "--device", PEER_DEVICE[args.device]]
    for mode in args.peers:
        if (name, mode) == ("char-gru", "compiled"):
            continue  # PyTorch does not compile nn.GRU.
        commands[PEERS[args.device][mode]] = [*peer, *WORKLOADS[name], "--peers", mode]
    print_rows(name, take_turns(commands, args), whole_job=False)


def compare_whole_job(args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "mlp.conf")
        job.write_text(
            (HERE.parent / "conf/mlp.conf").read_text().replace(INSTALLED_DATA, args.data)
        )
        peer = [sys.executable, str(HERE / "peers/whole_job.py"), args.data, "mlp-small"]
        commands = {
            "Lamina": [
                args.lamina,
                "train",
                str(job),
                "--workspace",
                folder + "/run",
                "--device",
                args.device,
            ],
            "PyTorch eager": [*peer, "--device", PEER_DEVICE[args.device]],
        }
        runs = take_turns(commands, args)
    print_rows("conf/mlp.conf, whole", runs, whole_job=True)
    for engine, each in runs.items():
        scores = [float(re.findall(r"accuracy ([\d.]+)", run.output)[-1]) for run in each]
        print(f"\n{engine}: test accuracy {spread(scores, 4)}", end="")
    print()


def describe_machine(args: argparse.Namespace) -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else 'a CPU'}"]
    if args.device == "gpu":
        parts.insert(0, subprocess.check_output(nvidia_smi("name"), text=True).strip())
    parts.append(subprocess.check_output([args.lamina, "--version"], text=True).splitlines()[0])
    parts += [f"{package} {metadata.version(package)}" for package in ("torch", "jax")]
    return ", ".join(parts) + f"; median (least-most) of {args.rounds} rounds"


def default_program() -> str:
    bundled = HERE.parent / "lamina"
    return str(bundled if bundled.is_file() else HERE.parent / "build/lamina")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    bundled_data = HERE.parent / "fashion-mnist"
    parser.add_argument(
        "workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; the default is all that suit"
    )
    parser.add_argument("--device", choices=PEERS, default="cpu")
    parser.add_argument(
        "--peers", type=lambda text: text.split(","), help="of eager, graph, compiled, jax"
    )
    parser.add_argument("--rounds", type=int, help="the default is 5 on a CPU and 1 on a GPU")
    parser.add_argument("--threads", type=int, help="holds every engine to this many cores")
    parser.add_argument(
        "--whole-job", action="store_true", help="also time conf/mlp.conf, start to exit"
    )
    parser.add_argument(
        "--data", default=str(bundled_data) if bundled_data.exists() else INSTALLED_DATA
    )
    parser.add_argument("--lamina", default=default_program())
    args = parser.parse_args()
    usual = [name for name in WORKLOADS if args.device == "gpu" or name not in FOR_GPUS]
    args.workloads = args.workloads or usual
    args.peers = args.peers or list(PEERS[args.device])
    args.rounds = args.rounds or (5 if args.device == "cpu" else 1)
    if unknown := (set(args.workloads) - set(WORKLOADS)) | (
        set(args.peers) - set(PEERS[args.device])
    ):
        parser.error(f"unknown on the {args.device}: {', '.join(sorted(unknown))}")
    return args


def main() -> None:
    args = parse_arguments()
    if args.threads:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    print(describe_machine(args) + "\n")
    print("| Workload | Engine | Time | Ratio | Peak host MB | Peak GPU MB |")
    print("|---|---|---|---|---|---|", flush=True)
    for name in args.workloads:
        compare_steps(name, args)
    if args.whole_job:
        compare_whole_job(args)


if __name__ == "__main__":
    main()
