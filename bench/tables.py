#!/usr/bin/env python3
"""Score `lamina fit` on public tables, and time the table reader beside pandas.

    scripts/python.sh bench/tables.py scores FOLDER
    scripts/python.sh bench/tables.py reading

FOLDER has a subfolder for each table, named as below. The test rows are the publisher's test file,
or else every fifth row.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

LAMINA = str(Path(__file__).resolve().parent.parent / "build/lamina")


@dataclass
class Job:
    name: str
    file: str
    target: str
    flags: list[str] = field(default_factory=list)
    test_file: str = ""
    header_lines: int = 1


RED, WHITE = "wine-quality/winequality-red.csv", "wine-quality/winequality-white.csv"
CLASSIFY, REGRESS = ["--task", "classify"], ["--task", "regress"]
JOBS = [
    Job("adult", "adult/adult.data", "15", test_file="adult/adult.test"),
    Job("red-classes", RED, "quality", CLASSIFY),
    Job("red-number", RED, "quality", REGRESS),
    Job("white-classes", WHITE, "quality", CLASSIFY),
    Job("white-number", WHITE, "quality", REGRESS),
    Job("penguins", "penguins/penguins.csv", "species"),
    Job("optdigits", "optdigits/optdigits.tra", "65", CLASSIFY, "optdigits/optdigits.tes"),
    Job("abalone", "abalone/abalone.data", "9", REGRESS, header_lines=0),
    Job("seoul-bike", "seoul-bike/*.csv", "Rented Bike Count"),
    Job("algerian-fires", "algerian-fires/*.csv", "Classes", ["--skip-bad-rows"], header_lines=2),
    Job("sao-paulo-traffic", "sao-paulo-traffic/*.csv", "Slowness in traffic (%)"),
]


def split(job: Job, folder: Path, scratch: Path) -> tuple[Path, Path]:
    path = next(folder.glob(job.file))
    if job.test_file:
        return path, folder / job.test_file
    lines = path.read_bytes().splitlines(keepends=True)
    head = lines[: job.header_lines]
    # What is left out is blank lines, and a second title with its header.
    rows = [row for row in lines[job.header_lines :] if row.count(b",") + row.count(b";") > 1]
    rows = [row for row in rows if row.strip() not in [line.strip() for line in head]]
    train, test = scratch / "train.csv", scratch / "test.csv"
    train.write_bytes(b"".join(head + [row for i, row in enumerate(rows) if i % 5 != 4]))
    test.write_bytes(b"".join(head + rows[4::5]))
    return train, test


def score(args: argparse.Namespace, scratch: Path) -> None:
    print("| Table | Score | Mean (least-most) | Baseline | Seconds |\n|---|---|---|---|---|")
    for job in JOBS:
        if args.only and job.name not in args.only:
            continue
        train, test = split(job, args.folder, scratch)
        command = [LAMINA, "fit", str(train), "--test", str(test), "--target", job.target]
        command += [*job.flags, "--json", "--device", "cpu", "--workspace", str(scratch / "run")]
        log = None if args.verbose else subprocess.DEVNULL
        start = time.monotonic()
        results = [
            json.loads(subprocess.check_output([*command, "--seed", str(seed)], stderr=log))
            for seed in range(args.seeds)
        ]
        seconds = (time.monotonic() - start) / args.seeds
        metric = "rmse" if "rmse" in results[0] else "accuracy"
        values = [result[metric] for result in results]
        spread = f"{statistics.mean(values):.4g} ({min(values):.4g}-{max(values):.4g})"
        baseline = results[0]["baseline"]
        print(f"| {job.name} | {metric} | {spread} | {baseline:.4g} | {seconds:.1f} |", flush=True)


def measure(command: list[str]) -> tuple[float, float, str]:
    """Seconds, peak megabytes and output."""
    start = time.monotonic()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return time.monotonic() - start, usage.ru_maxrss / 1e3, output


def time_reading(scratch: Path) -> None:
    """Lamina's time is a whole process, which also scales and encodes. pandas' is one call."""
    random.seed(0)
    block = "".join(
        ",".join(f"{random.gauss(0, 10):.4f}" for _ in range(10)) + f",{random.randrange(3)}\n"
        for _ in range(100_000)
    )
    table, job = scratch / "numbers.csv", scratch / "job.conf"
    job.write_text(f"""train_steps: 0 neuralnet {{
        layer {{ name: "data" type: kTableInput include: kTrain table_conf {{ target: "y" }}
                store_conf {{ path: "{table}" batchsize: 100 }} }} }}""")
    pandas = (
        f"import pandas, time; t = time.time(); pandas.read_csv('{table}'); print(time.time() - t)"
    )
    print("| Rows | Lamina, s | MB | pandas, s | MB |\n|---|---|---|---|---|")
    for blocks in (10, 100):
        with table.open("w") as file:
            file.writelines(["a,b,c,d,e,f,g,h,i,j,y\n"] + [block] * blocks)
        ours = min(measure([LAMINA, "check", str(job), "--device", "cpu"]) for _ in range(4))
        runs = [measure([sys.executable, "-c", pandas]) for _ in range(4)]
        theirs = min(runs, key=lambda run: float(run[2]))
        figures = f"{ours[0]:.2f} | {ours[1]:.0f} | {float(theirs[2]):.2f} | {theirs[1]:.0f}"
        print(f"| {blocks * 100_000:,} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["scores", "reading"])
    parser.add_argument("folder", type=Path, nargs="?", default=Path())
    parser.add_argument("--only", nargs="+", choices=[job.name for job in JOBS])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--verbose", action="store_true", help="show fit's log")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.what == "scores":
            score(args, Path(scratch))
        else:
            time_reading(Path(scratch))


if __name__ == "__main__":
    main()
