#!/usr/bin/env python3
"""Time Lamina beside PyTorch and JAX, and print a table of ratios and peak memory.

    scripts/python.sh bench/compare.py --device cpu
    scripts/python.sh bench/compare.py --device gpu mlp-small --peers compiled,jax
    scripts/python.sh bench/compare.py --device cpu --whole-job

Every measurement is a process of its own, and the engines take turns. A ratio is the fastest
peer's time over Lamina's, so above 1 Lamina is faster. A GPU's floor is that of an H100.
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


@dataclass
class Workload:
    """A job in bench/jobs, and the least that its step must do."""

    peer: str  # How peers.py is asked for it, or for an ensemble many_nets_peer.py.
    gflop: float
    waits: int = 4  # For the whole GPU, between parts that depend on each other.
    moved_mb: float = 0  # Where that does not stay in a GPU's cache.
    bf16: bool = False
    recurrent: bool = False
    in_jax: bool = True

    def floor_us(self, args: argparse.Namespace) -> float:
        if args.device == "cpu":
            return 1e6 * self.gflop / float(args.cpu_gflops)
        rate = H100_BF16_GFLOPS if self.bf16 else H100_BF16_GFLOPS / 2
        moving = 1e3 * self.moved_mb / H100_GB_S
        return max(1e6 * self.gflop / rate, moving, self.waits * H100_WAIT_US)


H100_BF16_GFLOPS, H100_GB_S, H100_WAIT_US = 790e3, 2990, 1.23
WORKLOADS = {
    "mlp-small": Workload("mlp-small", 0.129),
    "mlp-deep": Workload("mlp-deep", 4.34, moved_mb=184),
    "mlp-wide": Workload("mlp-wide", 878, bf16=True),
    "mlp-table": Workload("--mlp 37-200-100-3 --batch 100", 0.0151),
    "mlp-tiny": Workload("--mlp 20-64-64-2 --batch 32", 0.00097),
    "mlp-classes": Workload("--mlp 300-512-384-100 --batch 256", 0.518),
    "mlp-middle": Workload("--mlp 784-1024-1024-10 --batch 256", 2.45),
    "mlp-batch-norm": Workload("mlp-batch-norm", 0.959, waits=16),
    "mlp-large-batch": Workload("--mlp 128-512-512-10 --batch 4096", 7.64),
    "many-tiny": Workload("20-64-64-2x256@32", 0.249, waits=0),
    "many-table": Workload("37-256-128-2x64@256", 3.87, waits=0),
    "many-small": Workload("784-256-128-10x32@128", 4.13, waits=0, moved_mb=181),
    "lenet": Workload("lenet", 0.844, waits=12),
    "resnet18": Workload("resnet18", 1705, bf16=True),
    "mobilenet": Workload("mobilenet", 141, moved_mb=2100, bf16=True, in_jax=False),
    "vgg": Workload("vgg", 117, in_jax=False),
    "char-gru": Workload("char-gru", 19.8, waits=100, recurrent=True),
    "lstm-wide": Workload("lstm-wide", 162, waits=256, recurrent=True, in_jax=False),
}
# The jobs in conf, with whole_job.py's name and epochs for each.
WHOLE_JOBS = {"mlp": ("mlp-small", 10), "lenet": ("lenet", 5), "resnet18": ("resnet18", 20)}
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


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_head(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def typical(times: list[float]) -> str:
    middle = statistics.median(times)
    return f"{middle:.{0 if middle >= 1000 else 1 if middle >= 10 else 2}f}"


def ratio(times: dict[str, list[float]]) -> str:
    """In each round, the fastest peer's time over Lamina's."""
    rounds = zip(*times.values(), strict=True)
    return spread([min(theirs) / ours for ours, *theirs in rounds], 2)


def peak_memory(runs: list[Run]) -> str:
    host, gpu = max(run.host_mb for run in runs), max(run.gpu_mb for run in runs)
    return f"{host:.0f}" + (f" + {gpu:.0f}" if gpu > 0 else "")


def compare_steps(name: str, args: argparse.Namespace) -> None:
    job = str(HERE / "jobs" / f"{name}.conf")
    commands = {
        "Lamina": [args.lamina, "bench", job, "--synthetic", "--json", "--device", args.device]
    }
    peer = [sys.executable, str(HERE / "peers/peers.py"), "--device", PEER_DEVICE[args.device]]
    if args.cpu_bf16:
        commands["Lamina"].append("--set=precision=kBF16")
        peer.append("--cpu-bf16")
    # PyTorch does not compile nn.GRU or nn.LSTM, so its best is the mode before that.
    uncompiled = "graph" if args.device == "gpu" else "eager"
    many = name.startswith("many-")  # Only JAX has a way to train many nets at once.
    if many:
        peer[1] = str(HERE / "peers/many_nets_peer.py")
        commands["jax"] = [*peer, WORKLOADS[name].peer]
    for mode in [] if many else args.peers:
        if mode == "jax" and not WORKLOADS[name].in_jax:
            continue
        run_as = uncompiled if mode == "compiled" and WORKLOADS[name].recurrent else mode
        commands[mode] = [*peer, *WORKLOADS[name].peer.split(), "--peers", run_as]
    runs = take_turns(commands, args)
    times = {engine: [run.step_us for run in each] for engine, each in runs.items()}
    print_row(
        name,
        *(typical(times[engine]) if engine in times else "" for engine in ["Lamina", *args.peers]),
        ratio(times),
        typical([WORKLOADS[name].floor_us(args)]),
        " / ".join(map(peak_memory, runs.values())),
    )


def compare_whole_job(name: str, args: argparse.Namespace) -> None:
    workload, epochs = WHOLE_JOBS[name]
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, f"{name}.conf")
        job.write_text(
            (HERE.parent / "conf" / job.name).read_text().replace(INSTALLED_DATA, args.data)
        )
        ours = [args.lamina, "train", str(job), f"--workspace={folder}/run"]
        peer = [sys.executable, str(HERE / "peers/whole_job.py"), args.data, workload]
        commands = {
            "Lamina": [*ours, f"--device={args.device}"],
            "PyTorch": [*peer, f"--epochs={epochs}", f"--device={PEER_DEVICE[args.device]}"],
        }
        runs = take_turns(commands, args)
    times = {engine: [run.seconds for run in each] for engine, each in runs.items()}
    scores = [re.findall(r"accuracy ([\d.]+)", each[0].output)[-1] for each in runs.values()]
    print_row(
        f"`conf/{job.name}`",
        *map(typical, times.values()),
        ratio(times),
        " / ".join(scores),
        " / ".join(map(peak_memory, runs.values())),
    )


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
        "--whole-job", action="store_true", help="also time jobs of conf, from start to exit"
    )
    parser.add_argument("--cpu-bf16", action="store_true", help="kBF16 beside PyTorch's autocast")
    parser.add_argument("--cpu-gflops", type=float, default=200, help="for the CPU's floor")
    parser.add_argument(
        "--data", default=str(bundled_data) if bundled_data.exists() else INSTALLED_DATA
    )
    parser.add_argument("--lamina", default=default_program())
    args = parser.parse_args()
    usual = [name for name in WORKLOADS if args.device == "gpu" or not WORKLOADS[name].bf16]
    args.workloads = args.workloads or usual
    args.peers = args.peers or (
        ["eager", "compiled"] if args.cpu_bf16 else list(PEERS[args.device])
    )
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
    print(describe_machine(args))
    memory = "Peak MB" + (", host + GPU" if args.device == "gpu" else "")
    peers = [PEERS[args.device][mode] for mode in args.peers]
    print_head("Workload", "Lamina, µs", *peers, "Ratio", "Floor", memory)
    for name in args.workloads:
        compare_steps(name, args)
    if args.whole_job:
        print_head("Job", "Lamina, s", "PyTorch eager", "Ratio", "Test accuracy", memory)
        for name, (workload, _) in WHOLE_JOBS.items():
            if workload in args.workloads and (args.device == "gpu" or name == "mlp"):
                compare_whole_job(name, args)


if __name__ == "__main__":
    main()
