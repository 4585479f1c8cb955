"""The package in a process of its own."""

import itertools
import os
import pty
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import nbclient
import nbformat
import pytest

import lamina

ROOT = Path(__file__).resolve().parents[2]


def python(script, **options):
    return subprocess.run(
        [sys.executable, "-c", script],
        check=True,
        stdout=subprocess.PIPE,
        text=True,
        timeout=200,
        **options,
    ).stdout


def training(job):
    return f"""
import numpy as np, lamina
x = np.random.default_rng(0).normal(size=(512, 64)).astype(np.float32)
def train(**options):
    return lamina.train({job!r}, x, x[:, :3].argmax(1), device="cpu", **options).scores["train"]["loss"]
"""


def test_it_imports_only_numpy_and_exports_one_symbol():
    loaded = set(python("import sys, lamina; print(*sys.modules)").split())
    assert "numpy" in loaded and not loaded & {"sklearn", "pandas", "scipy", "pyarrow"}
    symbols = subprocess.check_output(
        ["nm", "-Dj", "--defined-only", lamina._core.__file__], text=True
    )
    assert symbols.split() == ["PyInit__core"]


def test_a_child_of_fork_trains_after_its_parent(job):
    convolution = 'layer { name: "c"  type: kConvolution  convolution_conf { num_filters: 16  kernel: 3 } }\n layer { name: "fc1"'
    job = job.replace("batchsize", "shape: [1, 8, 8] batchsize").replace(
        'layer { name: "fc1"', convolution
    )
    python(
        training(job)
        + """
import multiprocessing
train()
with multiprocessing.get_context("fork").Pool(2) as pool:
    childs = pool.apply(train)
lamina.set_threads(1)
assert childs == train()
"""
    )


def test_a_terminal_gets_a_progress_bar(job):
    ours, theirs = pty.openpty()
    python(training(job) + "train(overrides={'epochs': 1, 'disp_freq': 0})", stderr=theirs)
    assert re.search(rb"\r\[[#-]+\] +\d+%", os.read(ours, 4096))


def test_arrays_are_not_copied(job):
    growth = python(
        training(job)
        + """
import re
# Unlike getrusage, this leaves out the peak of the parent process.
peak = lambda: int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
train()
x = np.ones((1_000_000, 64), np.float32)
x[:, 0] = np.arange(len(x))
before = peak()
train(overrides={"train_steps": 10})
print((peak() - before) * 1024 / x.nbytes)
"""
    )
    assert float(growth) < 0.5


def test_the_notebook_runs_and_shows_progress_and_a_report():
    notebook = nbformat.read(ROOT / "examples/python/tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, timeout=200).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("<iframe" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert any(output.get("name") == "stdout" and "rows/s" in output.text for output in outputs)


def test_the_advice_after_a_failed_build_names_every_library():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    advice = project["tool"]["scikit-build"]["messages"]["after-failure"]
    script = (ROOT / "scripts/install-deps.sh").read_text().split("test_libraries")[0]
    assert set(re.findall(r"[\w.+-]+-dev", script)) <= set(advice.split())
    assert project["project"]["version"] == lamina.__version__


USES = {
    "lamina": "assert train() < 0.5",
    "torch": "import torch; assert (torch.ones(300, 300) @ torch.ones(300, 300)).max() == 300",
    "onnxruntime": "import onnx, onnxruntime; onnx.ModelProto().SerializeToString()",
    "pyarrow": "import pyarrow, pyarrow.parquet as pq; pq.write_table(pyarrow.table({'a': [1]}), 't.parquet')",
    "sklearn": "from sklearn.cluster import KMeans; KMeans(2).fit([[0], [1], [2]])",
}


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
def test_it_shares_a_process_with_other_libraries(job, order):
    first = [training(job) + use if name == "lamina" else use for name, use in USES.items()][
        ::order
    ]
    python(
        "\n".join(itertools.chain(first, USES.values()))
        + f"""
model = lamina.train({job!r}, x, x[:, :3].argmax(1))
session = onnxruntime.InferenceSession(model.export("m.onnx"))
assert np.allclose(session.run(None, {{"data": x}})[0], model.predict_proba(torch.from_numpy(x)), atol=1e-5)
pq.write_table(pyarrow.table({{"a": x[:50, 0], "b": x[:50, 1]}}), "t.parquet")
assert lamina.fit("t.parquet", "b", effort="quick").predict(pq.read_table("t.parquet")).shape == (50,)
"""
    )
