#!/usr/bin/env python3
"""Write PyTorch's numbers for the tests, so that they need no PyTorch.

    scripts/python.sh test/reference/make_references.py

In each file, the metadata maps a case's name to its layer or job text, and the case's tensors are
named "<case>/<what>".
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from cases import LayerCase, normal
from formula_layers import formula_layer_cases
from net_layers import net_layer_cases
from param_groups import param_group_runs
from safetensors.torch import save_file
from sequence_layers import sequence_layer_cases
from torch import Tensor, nn, optim
from torch.nn import functional as F
from vision_layers import vision_layer_cases

HERE = Path(__file__).parent
STEPS, ROWS, BATCH, FEATURES = 20, 50, 8, 12

Tensors = dict[str, Tensor]


def stanh(x: Tensor) -> Tensor:
    return 1.7159047 * torch.tanh(0.66666667 * x)


def layer_cases() -> dict[str, LayerCase]:
    x, labels = normal(5, 3, 7), torch.randint(0, 21, (5,))
    product = "type: kInnerProduct innerproduct_conf { num_output: 4 %s }"
    return {
        "relu": LayerCase("type: kReLU", F.relu, [x]),
        "leaky_relu": LayerCase(
            "type: kReLU relu_conf { negative_slope: 0.1 }", lambda x: F.leaky_relu(x, 0.1), [x]
        ),
        "sigmoid": LayerCase("type: kSigmoid", torch.sigmoid, [x]),
        "tanh": LayerCase("type: kTanh", torch.tanh, [x]),
        "stanh": LayerCase("type: kSTanh", stanh, [x]),
        "gelu": LayerCase("type: kGELU", F.gelu, [x]),
        "add": LayerCase("type: kAdd", lambda a, b, c: a + b + c, [x, x.flip(0), x.flip(1)]),
        "softmax": LayerCase("type: kSoftmax", lambda x: x.flatten(1).softmax(1), [x]),
        "cudnn_softmax": LayerCase("type: kCudnnSoftmax", lambda x: x.flatten(1).softmax(1), [x]),
        "softmax_axis": LayerCase(
            "type: kSoftmax softmax_conf { axis: 1 }", lambda x: x.softmax(1), [x]
        ),
        "cudnn_softmax_axis": LayerCase(
            "type: kCudnnSoftmax softmax_conf { axis: 1 }", lambda x: x.softmax(1), [x]
        ),
        "log_softmax": LayerCase("type: kLogSoftmax", lambda x: x.log_softmax(-1), [x]),
        "log_softmax_axis": LayerCase(
            "type: kLogSoftmax softmax_conf { axis: 1 }", lambda x: x.log_softmax(1), [x]
        ),
        "soft_relu": LayerCase(
            "type: kSoftReLU softrelu_conf { threshold: 3 }",
            lambda x: F.softplus(x.clamp(-3, 3)),
            [x],
        ),
        "trace": LayerCase("type: kTrace", lambda x: x.diagonal(0, -2, -1).sum(-1), [x]),
        "trace_axes": LayerCase(
            "type: kTrace trace_conf { offset: -1 axis1: 3 axis2: 1 }",
            lambda x: x.diagonal(-1, 3, 1).sum(-1),
            [normal(2, 4, 3, 5, 2)],
        ),
        "nll_loss": LayerCase("type: kNLLLoss", F.nll_loss, [x.flatten(1), labels]),
        "inner_product": LayerCase(
            product % "",
            lambda x, w, b: F.linear(x.flatten(1), w, b),
            [x],
            (normal(4, 21) / 8, normal(4)),
        ),
        "inner_product_transposed": LayerCase(
            product % "transpose: true bias_term: false",
            lambda x, w: x.flatten(1) @ w,
            [x],
            (normal(21, 4) / 8,),
        ),
        "softmax_loss": LayerCase(
            "type: kSoftmaxLoss softmaxloss_conf { scale: 0.5 }",
            lambda x, y: 0.5 * F.cross_entropy(x.flatten(1), y),
            [x, labels],
        ),
        "mse_loss": LayerCase("type: kMSELoss", F.mse_loss, [x, normal(5, 3, 7)]),
    }


def run_layer(case: LayerCase) -> Tensors:
    inputs = {f"source{i}": x for i, x in enumerate(case.sources)}
    inputs |= {f"param{i}": p for i, p in enumerate(case.params)}
    leaves = {
        name: x.clone().requires_grad_() if x.is_floating_point() else x
        for name, x in inputs.items()
    }
    states = {f"param{len(case.params) + i}": state for i, state in enumerate(case.states)}
    changed = {f"{name}_after": state.clone() for name, state in states.items()}
    y = case.function(*leaves.values(), *changed.values())
    dy = torch.randn_like(y) if y.dim() > 0 else torch.ones(())
    y.backward(dy)
    results = {"output": y, "output_grad": dy} if y.dim() > 0 else {"loss": y}
    grads = {f"{name}_grad": x.grad for name, x in leaves.items() if x.grad is not None}
    return inputs | states | changed | results | grads


@dataclass
class Net:
    text: str
    shapes: dict[str, tuple[int, ...]]
    loss: Callable[[Tensors, Tensor, Tensor], Tensor]


def dense(p: Tensors, name: str, x: Tensor) -> Tensor:
    return F.linear(x, p[f"{name}.weight"], p[f"{name}.bias"])


def dense_shapes(**layers: tuple[int, int]) -> dict[str, tuple[int, ...]]:
    return {f"{name}.weight": shape for name, shape in layers.items()} | {
        f"{name}.bias": shape[:1] for name, shape in layers.items()
    }


MLP = Net(
    """layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 16 } }
    layer { name: "relu1" type: kReLU }
    layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 8 } }
    layer { name: "relu2" type: kReLU }
    layer { name: "fc3" type: kInnerProduct innerproduct_conf { num_output: 4 } }
    layer { name: "loss" type: kSoftmaxLoss }""",
    dense_shapes(fc1=(16, FEATURES), fc2=(8, 16), fc3=(4, 8)),
    lambda p, x, y: F.cross_entropy(
        dense(p, "fc3", dense(p, "fc2", dense(p, "fc1", x).relu()).relu()), y
    ),
)


def dag_loss(p: Tensors, x: Tensor, y: Tensor) -> Tensor:
    # Two layers share fc1's weight, and the update takes the mean of their gradients.
    shared = p["fc1.weight"] / 2 + p["fc1.weight"].detach() / 2
    hidden = stanh(F.linear(x, shared, p["fc1.bias"]))
    joined = hidden + F.gelu(dense(p, "fc2", hidden)) + hidden.sigmoid()
    decoded = joined @ shared + p["decode.bias"]
    return F.cross_entropy(dense(p, "head", joined), y) + 0.3 * F.mse_loss(decoded, x)


DAG = Net(
    """layer { name: "fc1" type: kInnerProduct innerproduct_conf { num_output: 10 } }
    layer { name: "hidden" type: kSTanh }
    layer { name: "fc2" type: kInnerProduct innerproduct_conf { num_output: 10 } }
    layer { name: "gelu" type: kGELU }
    layer { name: "gate" type: kSigmoid srclayers: "hidden" }
    layer { name: "joined" type: kAdd srclayers: ["hidden", "gelu", "gate"] }
    layer { name: "grid" type: kReshape reshape_conf { shape: [2, -1] } }
    layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 4 } }
    layer { name: "loss" type: kSoftmaxLoss }
    layer { name: "decode" type: kInnerProduct srclayers: "joined"
            innerproduct_conf { num_output: 12 transpose: true }
            param { share_from: "fc1.weight" } }
    layer { name: "error" type: kMSELoss srclayers: ["decode", "data:0"]
            mseloss_conf { scale: 0.3 } }""",
    dense_shapes(fc1=(10, FEATURES), fc2=(10, 10), head=(4, 10)) | {"decode.bias": (FEATURES,)},
    dag_loss,
)


def cnn_loss(p: Tensors, x: Tensor, y: Tensor) -> Tensor:
    def conv_norm(name: str, x: Tensor) -> Tensor:
        parts = ("running_mean", "running_var", "weight", "bias")
        mean, var, weight, bias = (p[f"{name}.norm.{part}"] for part in parts)
        x = F.conv2d(x, p[f"{name}.conv.weight"], padding=1)
        return F.batch_norm(x, mean, var, weight, bias, training=True)

    stem = conv_norm("stem", x.view(-1, 2, 2, 3)).relu()
    body = (conv_norm("body", stem) + stem).relu()
    pooled = F.max_pool2d(torch.cat([stem, body], 1), 2, 1)
    return F.cross_entropy(dense(p, "head", pooled.flatten(1)), y, label_smoothing=0.1)


CNN = Net(
    """block { name: "normed"
      layer { name: "conv" type: kConvolution
              convolution_conf { num_filters: 4 pad: 1 bias_term: false } }
      layer { name: "norm" type: kBatchNorm } }
    layer { name: "image" type: kReshape reshape_conf { shape: [2, 2, 3] } }
    layer { name: "stem" block: "normed" }
    layer { name: "relu1" type: kReLU }
    layer { name: "body" block: "normed" }
    layer { name: "sum" type: kAdd srclayers: ["body", "relu1"] }
    layer { name: "relu2" type: kReLU }
    layer { name: "both" type: kConcate srclayers: ["relu1", "relu2"]
            concate_conf { concate_dim: 1 } }
    layer { name: "pool" type: kPooling pooling_conf { kernel: 2 stride: 1 } }
    layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 4 } }
    layer { name: "loss" type: kSoftmaxLoss softmaxloss_conf { label_smoothing: 0.1 } }""",
    dense_shapes(head=(4, 16))
    | {"stem.conv.weight": (4, 2, 3, 3), "body.conv.weight": (4, 4, 3, 3)}
    | {
        f"{name}.norm.{part}": (4,)
        for name in ("stem", "body")
        for part in ("weight", "bias", "running_mean", "running_var")
    },
    cnn_loss,
)
RECURRENT = {"gru": nn.GRU(3, 5, batch_first=True), "lstm": nn.LSTM(5, 6, batch_first=True)}


def rnn_loss(p: Tensors, x: Tensor, y: Tensor) -> Tensor:
    x = x.view(-1, 4, 3)
    for name, module in RECURRENT.items():
        own = {part: p[f"{name}.{part}"] for part in module.state_dict()}
        x = torch.func.functional_call(module, own, (x,))[0]
    return F.cross_entropy(dense(p, "head", x[:, -1]), y)


RNN = Net(
    """layer { name: "steps" type: kReshape reshape_conf { shape: [4, 3] } }
    layer { name: "gru" type: kGRU gru_conf { dim_hidden: 5 } }
    layer { name: "lstm" type: kLSTM lstm_conf { dim_hidden: 6 last_step: true } }
    layer { name: "head" type: kInnerProduct innerproduct_conf { num_output: 4 } }
    layer { name: "loss" type: kSoftmaxLoss }""",
    dense_shapes(head=(4, 6))
    | {
        f"{name}.{part}": tuple(value.shape)
        for name, module in RECURRENT.items()
        for part, value in module.state_dict().items()
    },
    rnn_loss,
)


@dataclass
class TrainingCase:
    net: Net
    text: str
    updater: Callable[[Iterable[Tensor]], optim.Optimizer]
    warmup: int | None = None  # If it is set, the schedule is a cosine after so many steps.
    clip_norm: float | None = None


def training_cases() -> dict[str, TrainingCase]:
    def adam(net: Net) -> TrainingCase:
        text = "type: kAdam learning_rate { type: kCosine base_lr: 0.01 }"
        return TrainingCase(net, text, lambda p: optim.Adam(p, 0.01), warmup=0)

    def sgd(net: Net) -> TrainingCase:
        text = "type: kSGD learning_rate { base_lr: 0.1 }"
        return TrainingCase(net, text, lambda p: optim.SGD(p, 0.1))

    return {
        "adam": adam(MLP),
        "dag_adam": adam(DAG),
        "sgd": sgd(MLP),
        "dag_sgd": sgd(DAG),
        "adamw": TrainingCase(
            DAG,
            "type: kAdamW weight_decay: 0.1 clip_norm: 0.5 delta: 1e-6 adam_conf { beta1: 0.8 } "
            "learning_rate { type: kCosine base_lr: 0.02 warmup_steps: 5 }",
            lambda p: optim.AdamW(p, 0.02, (0.8, 0.999), 1e-6, 0.1),
            warmup=5,
            clip_norm=0.5,
        ),
        "momentum": TrainingCase(
            MLP,
            "type: kSGD momentum: 0.9 weight_decay: 0.01 learning_rate { base_lr: 0.05 }",
            lambda p: optim.SGD(p, 0.05, 0.9, weight_decay=0.01),
        ),
        "nesterov": TrainingCase(
            MLP,
            "type: kNesterov momentum: 0.9 learning_rate { base_lr: 0.05 }",
            lambda p: optim.SGD(p, 0.05, 0.9, nesterov=True),
        ),
        "adamax": TrainingCase(
            MLP,
            "type: kAdamMax weight_decay: 0.01 learning_rate { base_lr: 0.01 }",
            lambda p: optim.Adamax(p, 0.01, weight_decay=0.01),
        ),
        "adadelta": TrainingCase(
            MLP,
            "type: kAdaDelta delta: 1e-4 learning_rate { base_lr: 1 }",
            lambda p: optim.Adadelta(p, 1, eps=1e-4),
        ),
        "cnn": sgd(CNN),
        "rnn": sgd(RNN),
    }


def train(case: TrainingCase, x: Tensor, y: Tensor) -> Tensors:
    start = {name: normal(*shape) / 6 for name, shape in case.net.shapes.items()}
    start |= {name: value.abs() + 1 for name, value in start.items() if name.endswith("_var")}
    params = {name: v.clone().requires_grad_("running" not in name) for name, v in start.items()}
    updater = case.updater(params.values())

    def factor(step: int) -> float:
        if case.warmup is None:
            return 1
        if step < case.warmup:
            return (step + 1) / case.warmup
        return (1 + math.cos(math.pi * (step - case.warmup) / (STEPS - case.warmup))) / 2

    schedule = optim.lr_scheduler.LambdaLR(updater, factor)
    batches = torch.arange(ROWS).split(BATCH)  # The last is short.
    for step in range(STEPS):
        rows = batches[step % len(batches)]
        updater.zero_grad()
        case.net.loss(params, (x[rows] - 100.0) / 60, y[rows]).backward()
        if case.clip_norm is not None:
            torch.nn.utils.clip_grad_norm_(params.values(), case.clip_norm)
        updater.step()
        schedule.step()
    return {f"start/{n}": v for n, v in start.items()} | {f"end/{n}": v for n, v in params.items()}


def job_text(case: TrainingCase) -> str:
    return f"""train_steps: {STEPS} precision: kFP32 checkpoint_path: "start.safetensors"
    updater {{ {case.text} }}
    neuralnet {{
    layer {{ name: "data" type: kArrayInput include: kTrain store_conf {{ path: "x.npy"
             label_path: "y.npy" batchsize: {BATCH} shuffle: false
             mean_value: 100 std_value: 60 }} }}
    {case.net.text} }}"""


def save(name: str, cases: dict[str, Tensors], texts: dict[str, str]) -> None:
    tensors = {
        f"{case}/{what}": value.detach().contiguous().clone()
        for case, values in cases.items()
        for what, value in values.items()
    }
    save_file(tensors, HERE / f"{name}.safetensors", texts)


def save_layers(file: str, layers: dict[str, LayerCase]) -> None:
    save(
        file,
        {name: run_layer(case) for name, case in layers.items()},
        {name: case.text for name, case in layers.items()},
    )


def main() -> None:
    torch.manual_seed(0)
    x = torch.randint(0, 256, (ROWS, FEATURES), dtype=torch.uint8)
    y = x[:, :4].argmax(1)
    runs = training_cases()
    save(
        "training",
        {name: train(case, x, y) for name, case in runs.items()} | {"data": {"x": x, "y": y}},
        {name: job_text(case) for name, case in runs.items()},
    )
    for file, layers in (("layers", layer_cases()), ("net_layers", net_layer_cases())):
        save_layers(file, layers)
    save_layers("formula_layers", formula_layer_cases())
    torch.manual_seed(0)
    save_layers("sequence_layers", sequence_layer_cases())
    torch.manual_seed(0)
    save_layers("vision_layers", vision_layer_cases())
    save("param_groups", *param_group_runs(x, y))


if __name__ == "__main__":
    main()
