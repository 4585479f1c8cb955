"""Training with param groups, Muon and an average of the params."""

from collections.abc import Callable

import torch
from cases import normal
from torch import Tensor, nn, optim
from torch.nn import functional as F
from torch.optim import _muon

Tensors = dict[str, Tensor]
Optimizers = Callable[[Tensors], list[optim.Optimizer]]
STEPS, BATCH = 20, 10

NET = """
    layer { name: "data" type: kArrayInput include: kTrain store_conf { path: "x.npy"
            label_path: "y.npy" batchsize: 10 shuffle: false mean_value: 100 std_value: 60 } }
    layer { name: "tall" type: kInnerProduct innerproduct_conf { num_output: 16 } }
    layer { name: "tanh" type: kTanh }
    layer { name: "wide" type: kInnerProduct innerproduct_conf { num_output: 4 } }
    layer { name: "loss" type: kSoftmaxLoss }"""
SHAPES = {"tall.weight": (16, 12), "tall.bias": (16,), "wide.weight": (4, 16), "wide.bias": (4,)}

# The job's settings, PyTorch's optimizers, and the decay of the average.
CASES: dict[str, tuple[str, Optimizers, float]] = {
    "groups": (
        """updater { type: kAdam weight_decay: 0.1 clip_norm: 0.5 learning_rate { base_lr: 0.01 }
        group { param: "*.bias" weight_decay: 0 learning_rate { base_lr: 0.03 } }
        group { param: "tall.*" type: kNesterov momentum: 0.9 learning_rate { base_lr: 0.05 } }
        }""",
        lambda p: [
            optim.Adam([p["wide.weight"]], 0.01, weight_decay=0.1),
            optim.Adam([p["tall.bias"], p["wide.bias"]], 0.03),
            optim.SGD([p["tall.weight"]], 0.05, 0.9, nesterov=True),
        ],
        0,
    ),
    "muon": (
        """updater { type: kAdamW clip_norm: 0.5 learning_rate { base_lr: 0.01 }
        group { param: "*" type: kMuon weight_decay: 0.1 learning_rate { base_lr: 0.02 } } }""",
        lambda p: [
            optim.Muon([p["tall.weight"], p["wide.weight"]], 0.02, 0.1),
            optim.Adam([p["tall.bias"], p["wide.bias"]], 0.01),
        ],
        0,
    ),
    "average": (
        """ema { decay: 0.8 warmup: false }
        updater { type: kSGD clip_norm: 0.5 learning_rate { base_lr: 0.3 } }""",
        lambda p: [optim.SGD(p.values(), 0.3)],
        0.8,
    ),
}


class Unrounded(Tensor):
    """PyTorch's Muon iterates in bf16, which would hide a small mistake."""

    def bfloat16(self) -> Tensor:
        return self.as_subclass(Tensor).clone()

    def to(self, *_: object, **__: object) -> Tensor:
        return self.bfloat16()


def train(optimizers_of: Optimizers, decay: float, x: Tensor, y: Tensor) -> Tensors:
    start = {name: normal(*shape) / 6 for name, shape in SHAPES.items()}
    p = {name: value.clone().requires_grad_() for name, value in start.items()}
    optimizers = optimizers_of(p)
    average: Tensors = {}
    for step in range(STEPS):
        rows = torch.arange(BATCH) + step * BATCH % len(x)
        hidden = F.linear((x[rows] - 100.0) / 60, p["tall.weight"], p["tall.bias"]).tanh()
        F.cross_entropy(F.linear(hidden, p["wide.weight"], p["wide.bias"]), y[rows]).backward()
        nn.utils.clip_grad_norm_(p.values(), 0.5)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        average = {n: average.get(n, v).lerp(v, 1 - decay).detach() for n, v in p.items()}
    return {f"start/{n}": v for n, v in start.items()} | {f"end/{n}": v for n, v in average.items()}


def param_group_runs(x: Tensor, y: Tensor) -> tuple[dict[str, Tensors], dict[str, str]]:
    """The tensors and the job of each case."""
    iterate = _muon._zeropower_via_newtonschulz
    _muon._zeropower_via_newtonschulz = lambda g, *rest: iterate(g.as_subclass(Unrounded), *rest)
    head = f'train_steps: {STEPS} precision: kFP32 checkpoint_path: "start.safetensors"'
    return (
        {name: train(make, decay, x, y) for name, (_, make, decay) in CASES.items()},
        {name: f"{head} {text} neuralnet {{ {NET} }}" for name, (text, _, _) in CASES.items()},
    )
