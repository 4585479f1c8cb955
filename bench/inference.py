#!/usr/bin/env python3
"""Time lamina::Predictor beside ONNX Runtime on the CPU, for one row and for 1,024.

    scripts/python.sh bench/inference.py

Both are called from Python, on the same model, and take turns. A ratio is ONNX Runtime's time over
Lamina's, so above 1 Lamina is faster.
"""

import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

ROOT = Path(__file__).resolve().parent.parent
JOBS = {"mlp-small": "mlp.conf", "lenet": "lenet.conf"}
ROUNDS = 5


def microseconds(call: Callable[[], object]) -> float:
    time.sleep(0.3)  # The other engine's threads spin for a while.
    times: list[float] = []
    while sum(times) < 0.4 or len(times) < 5:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def compare(name: str, folder: str, rows: int) -> None:
    library = ctypes.CDLL(str(ROOT / "build/lib/liblamina.so"))
    library.lamina_open.restype = ctypes.c_void_p
    model = ctypes.c_void_p(library.lamina_open(f"{folder}/model.safetensors".encode(), None))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(f"{folder}/model.onnx", options)
    (given,) = session.get_inputs()
    x = np.random.default_rng(0).integers(0, 256, (rows, *given.shape[1:])).astype(np.float32)
    y = np.empty((rows, 10), np.float32)
    arguments = (
        model,
        ctypes.c_void_p(x.ctypes.data),
        ctypes.c_int64(rows),
        ctypes.c_void_p(y.ctypes.data),
    )

    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(microseconds(lambda: library.lamina_predict(*arguments)))
        theirs.append(microseconds(lambda: session.run(None, {given.name: x})))
    np.testing.assert_allclose(y, session.run(None, {given.name: x})[0], atol=1e-4)
    ratio = statistics.median(b / a for a, b in zip(ours, theirs, strict=True))
    times = f"{statistics.median(ours):.1f} | {statistics.median(theirs):.1f}"
    print(f"| {name} | {rows:,} | {times} | {ratio:.2f} |", flush=True)
    library.lamina_close(model)


def main() -> None:
    print(f"ONNX Runtime {onnxruntime.__version__}\n")
    print("| Net | Rows | Lamina, us | ONNX Runtime, us | Ratio |\n|---|---|---|---|---|")
    lamina = str(ROOT / "build/lamina")
    for name, job in JOBS.items():
        with tempfile.TemporaryDirectory() as folder:
            train = [lamina, "train", str(ROOT / "conf" / job), "--workspace", folder]
            export = [lamina, "export", f"{folder}/model.safetensors", "-o", f"{folder}/model.onnx"]
            for command in ([*train, "--set", "train_steps=50"], export):
                subprocess.run(command, check=True, capture_output=True)
            for rows in (1, 1024):
                compare(name, folder, rows)


if __name__ == "__main__":
    main()
