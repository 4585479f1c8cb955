import numpy as np
import pytest

import lamina


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def job():
    return """
    epochs: 20
    updater { type: kAdam  learning_rate { base_lr: 0.02 } }
    neuralnet {
      layer { name: "data"  type: kArrayInput  include: kTrain  store_conf { batchsize: 32 } }
      layer { name: "fc1"   type: kInnerProduct  innerproduct_conf { num_output: 16 } }
      layer { name: "relu"  type: kReLU }
      layer { name: "fc2"   type: kInnerProduct  innerproduct_conf { num_output: 3 } }
      layer { name: "loss"  type: kSoftmaxLoss }
    }"""


@pytest.fixture
def arrays():
    x = np.random.default_rng(0).normal(size=(256, 5)).astype(np.float32)
    return x, x[:, :3].argmax(axis=1)


@pytest.fixture
def model(job, arrays):
    return lamina.train(job, *arrays)
