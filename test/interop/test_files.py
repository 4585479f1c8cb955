"""PyTorch, TensorBoard, ctypes and Chromium read what Lamina writes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from playwright.sync_api import sync_playwright
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

HOSTILE = "</script><img src=x onerror=alert(1)>\"'\n名前"
JOB = f"""name: {json.dumps(HOSTILE, ensure_ascii=False)} epochs: 6 validation_split: 0.2 checkpoint_freq: 7
cluster {{ workspace: "run" }} updater {{ type: kAdam learning_rate {{ type: kCosine }} }} neuralnet {{
  layer {{ name: "data" type: kArrayInput include: kTrain store_conf {{ path: "x.npy" label_path: "y.npy"
          batchsize: 8 class_name: ["a", "b", {json.dumps(HOSTILE, ensure_ascii=False)}] }} }}
  layer {{ name: "conv" type: kConvolution convolution_conf {{ num_filters: 4 }} }}
  layer {{ name: "norm" type: kBatchNorm }}
  layer {{ name: {json.dumps(HOSTILE, ensure_ascii=False)} type: kReshape reshape_conf {{ shape: [4, 36] }} }}
  layer {{ name: "gru" type: kGRU gru_conf {{ dim_hidden: 5 last_step: true }} }}
  layer {{ name: "fc" type: kInnerProduct innerproduct_conf {{ num_output: 3 }} }}
  layer {{ name: "loss" type: kSoftmaxLoss }} }}"""


@pytest.fixture
def trained(lamina):
    random = np.random.default_rng(0)
    np.save("x.npy", random.normal(size=(50, 3, 8, 8)).astype(np.float32))
    np.save("y.npy", random.integers(0, 3, 50))
    Path("job.conf").write_text(JOB)
    lamina("train", "job.conf", "--device", "cpu")


class Twin(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)
        self.gru, self.fc = nn.GRU(36, 5, batch_first=True), nn.Linear(5, 3)

    def forward(self, x):
        return self.fc(self.gru(self.norm(self.conv(x)).flatten(2))[0][:, -1]).softmax(1)


def test_pytorch_loads_the_model(lamina, trained):
    twin = Twin().eval()
    twin.load_state_dict(load_file("run/model.safetensors"))
    lamina("predict", "run/model.safetensors", "x.npy", "-o", "ours.npy", "--device", "cpu")
    np.testing.assert_allclose(
        twin(torch.from_numpy(np.load("x.npy"))).detach(), np.load("ours.npy"), atol=1e-5
    )


def test_tensorboard_has_the_metrics_also_after_a_resume(lamina, trained):
    for step in (21, 28, 30):
        os.remove(f"run/checkpoint/step{step}.safetensors")
    lamina("train", "job.conf", "--resume", "--device", "cpu")
    expected = {}
    for line in map(json.loads, Path("run/metrics.jsonl").read_text().splitlines()):
        for name in line.keys() - {"phase", "step", "rows"}:
            expected.setdefault(f"{line['phase']}/{name}", []).append(
                (line["step"], np.float32(line[name]))
            )
    events = EventAccumulator("run").Reload()
    assert {
        tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]
    } == expected
    assert len(expected["val/loss"]) == 6


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("name", ["run/report.html", "comparison.html"])
def test_chromium_shows_the_page_alone(lamina, trained, name, scheme):
    shutil.copytree("run", "<i>other")
    lamina("report", "run", "<i>other")
    url = Path(name).resolve().as_uri()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            color_scheme=scheme
        )
        faults, requests = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        assert page.locator(".chart h3").all_text_contents() == [
            "loss",
            "accuracy",
            "learning rate",
        ]
        page.locator(".chart > svg").first.hover()
        assert "train  " in page.locator(".tip").first.inner_text()
        assert (HOSTILE if "report" in name else "<i>other") in page.locator("body").text_content()
        assert page.locator("img[src=x], i").count() == 0
        assert faults == []
        assert [each for each in requests if not each.startswith("data:")] == [url]


def test_the_graph_is_xml(lamina, trained):
    lamina("check", "job.conf", "--svg", "net.svg")
    assert HOSTILE in "".join(ElementTree.parse("net.svg").getroot().itertext())


def test_the_three_examples_agree(lamina, root, customers):
    lamina("fit", customers, "--target", "churned", "--device", "cpu")
    build, model = Path(os.environ["LAMINA_BUILD"]), "runs/customers/model.safetensors"
    script = [
        sys.executable,
        root / "examples/predict/predict.py",
        model,
        build / "lib/liblamina.so",
    ]
    outputs = {
        subprocess.check_output(command, text=True)
        for command in ([build / "predict_cpp"], [build / "predict_c"], script)
    }
    assert len(outputs) == 1
    assert float(outputs.pop().split()[-1]) > 0.5
