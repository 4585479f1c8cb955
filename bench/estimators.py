#!/usr/bin/env python3
"""Time lamina.sklearn's MLPClassifier beside scikit-learn's, and the costs of calling from Python.

    python bench/estimators.py --device gpu

It needs the package and scikit-learn. Both estimators get the same arguments and arrays, and train
for all their epochs. A time is the median of three fits, or one fit where that takes over 5 s.
"""

import argparse
import gzip
import json
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets, neural_network

import lamina
from lamina.sklearn import MLPClassifier

JOB = """
train_steps: 6000  disp_freq: 0
updater { type: kAdam  learning_rate { base_lr: 0.001 } }
neuralnet {
  layer { name: "data"  type: kArrayInput  include: kTrain
          store_conf { path: "x.npy"  label_path: "y.npy"  batchsize: 128 } }
  layer { name: "fc1"   type: kInnerProduct  innerproduct_conf { num_output: 100 } }
  layer { name: "relu"  type: kReLU }
  layer { name: "fc2"   type: kInnerProduct  innerproduct_conf { num_output: 10 } }
  layer { name: "loss"  type: kSoftmaxLoss }
}
"""


def fashion(folder: Path, part: str) -> tuple[Any, Any]:
    def read(name: str, header: int) -> Any:
        return np.frombuffer(
            gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()),
            np.uint8,
            offset=header,
        )

    return read("images-idx3", 16).reshape(-1, 784) / np.float32(255), read("labels-idx1", 8)


def time_fit(estimator: Any, train: Any, test: Any) -> tuple[list[float], float]:
    seconds: list[float] = []
    while len(seconds) < 3 and sum(seconds) < 5:
        start = time.perf_counter()
        estimator.fit(*train)
        seconds.append(time.perf_counter() - start)
    assert estimator.n_iter_ == estimator.max_iter
    return seconds, estimator.score(*test)


def compare(name: str, train: Any, test: Any, device: str, **arguments: Any) -> None:
    arguments |= {"random_state": 0, "n_iter_no_change": np.inf}
    times, accuracy = time_fit(MLPClassifier(**arguments, device=device), train, test)
    peer_times, peer_accuracy = time_fit(neural_network.MLPClassifier(**arguments), train, test)
    own, peer = statistics.median(times), statistics.median(peer_times)
    print(
        f"| {name} | {own:.3f} ({times[0]:.3f}) | {peer:.2f} | {peer / own:.1f}"
        f" | {accuracy:.3f} / {peer_accuracy:.3f} |"
    )


def overheads(x: Any, y: Any, device: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", x)
        np.save(f"{folder}/y.npy", y)
        Path(folder, "job.conf").write_text(JOB)
        command = [
            sys.executable,
            "-m",
            "lamina",
            "train",
            f"{folder}/job.conf",
            "--workspace",
            f"{folder}/run",
            "--device",
            device,
            "--json",
        ]
        program = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["step_us"]
    trainer = lamina.Trainer(JOB, x, y, device=device)
    together = timeit.timeit(lambda: trainer.step(4000), number=1) / 4000 * 1e6
    singly = timeit.timeit(trainer.step, number=2000) / 2000 * 1e6
    print(f"\nA step, in us: program {program:.1f}, step(4000) {together:.1f}, step() {singly:.1f}")
    model, row = trainer.model(), x[:1]
    print(f"One row: {min(timeit.repeat(lambda: model.predict(row), number=1000)) * 1e3:.1f} us")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--fashion", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=10, help="on Fashion-MNIST")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*Maximum iterations")
    print(
        "| Data | Lamina, s (first) | scikit-learn, s | Ratio | Accuracy |\n|---|---|---|---|---|"
    )
    x, y = datasets.load_digits(return_X_y=True)
    compare("digits", (x[::2] / 16, y[::2]), (x[1::2] / 16, y[1::2]), args.device, max_iter=200)
    train, test = fashion(args.fashion, "train"), fashion(args.fashion, "t10k")
    for sizes in [(100,), (256, 128)]:
        compare(
            f"Fashion-MNIST, {sizes}",
            train,
            test,
            args.device,
            hidden_layer_sizes=sizes,
            max_iter=args.epochs,
        )
    overheads(*train, args.device)


if __name__ == "__main__":
    main()
