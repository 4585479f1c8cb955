"""Each function of the formula language, and the layers and losses that are formulas."""

import itertools
from math import inf, nan

import torch
from cases import LayerCase, normal
from torch.nn import functional as F

Cases = dict[str, LayerCase]

SIZES = [1e-30, 1e-3, 0.5, 1, 2, 3, 9, 20, 21, 69, 71, 88, 100, 1e4, 1e5, 1e30, inf]
KINKS_AND_EXTREMES = [0, nan, *SIZES, *(-size for size in SIZES)]
FEW = [-inf, -2, -0.5, 0, 0.5, 1, 2, 3, inf, nan]

UNARY = {
    name: getattr(torch, name)
    for name in [
        "abs",
        "cos",
        "erf",
        "exp",
        "expm1",
        "floor",
        "log",
        "log1p",
        "relu",
        "rsqrt",
        "sigmoid",
        "sign",
        "sin",
        "sqrt",
        "tanh",
    ]
} | {"softplus": F.softplus, "silu": F.silu, "gelu": F.gelu}


def formula(expression, inputs="x", more=""):
    names = ", ".join(f'"{name}"' for name in inputs.split())
    return f'type: kFormula formula_conf {{ expression: "{expression}" input: [{names}] {more} }}'


def every_combination(values, count):
    columns = torch.tensor(list(itertools.product(values, repeat=count)), dtype=torch.float32).T
    return [column.reshape(len(values), -1) for column in columns]


def functions() -> Cases:
    x = [torch.tensor(KINKS_AND_EXTREMES, dtype=torch.float32).reshape(2, -1)]
    cases = {name: LayerCase(formula(f"{name}(x)"), own, x) for name, own in UNARY.items()}
    for exponent in (-2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4):
        cases[f"pow {exponent}"] = LayerCase(
            formula(f"pow(x, {exponent})"),
            lambda x, exponent=exponent: x**exponent,
            [torch.tensor([[-3, -1, -0.5, 0, 1e-3, 0.5, 1, 2, 100]])],
        )
    pairs = every_combination(FEW, 2)
    for expression, own in {
        "a + b": torch.add,
        "a - b": torch.sub,
        "a * b": torch.mul,
        "a / b": torch.div,
        "pow(a, b)": torch.pow,
        "min(a, b)": torch.minimum,
        "max(a, b)": torch.maximum,
        "-a * detach(b) + b": lambda a, b: -a * b.detach() + b,
        "where(a < b, a, b)": lambda a, b: torch.where(a < b, a, b),
        "where(a <= b, a, b)": lambda a, b: torch.where(a <= b, a, b),
        "where(a > b, a, b)": lambda a, b: torch.where(a > b, a, b),
        "where(a >= b, a, b)": lambda a, b: torch.where(a >= b, a, b),
        "where(a == b, a, 2 * b)": lambda a, b: torch.where(a == b, a, 2 * b),
        "where(a != b, a, 2 * b)": lambda a, b: torch.where(a != b, a, 2 * b),
        "where(a > 0 && b > 0 || a < -1, a, b)": lambda a, b: torch.where(
            (a > 0) & (b > 0) | (a < -1), a, b
        ),
    }.items():
        cases[expression.replace("/", "over")] = LayerCase(formula(expression, "a b"), own, pairs)
    cases["clamp"] = LayerCase(
        formula("clamp(x, a, b)", "x a b"), torch.clamp, every_combination([-inf, -1, 0, 2, nan], 3)
    )
    cases["clamp to numbers"] = LayerCase(formula("clamp(x, -1, 2)"), lambda x: x.clamp(-1, 2), x)
    return cases


def reductions() -> Cases:
    ties = torch.randint(-2, 3, (3, 4, 5, 6)).float()
    cases = {
        f"{name} {axes}": LayerCase(
            formula(f"{name}(x, {', '.join(map(str, axes))})"),
            lambda x, name=name, axes=axes: getattr(torch, name)(x, axes, keepdim=True),
            [ties],
        )
        for name in ("sum", "mean", "amax", "amin")
        for axes in ((1,), (2,), (-1,), (1, 3))
    }
    learned = 'learn { name: "w" shape: [4, 1, 1] } learn { name: "b" }'
    cases["two reductions"] = LayerCase(
        formula("d = x - mean(x, 1); d * w / amax(abs(w), 1) + b * sum(d * g, -1)", "x g", learned),
        lambda x, g, w, b: (
            (d := x - x.mean(1, True)) * w / w.abs().amax(0, True)
            + b * (d * g[:, None, None]).sum(-1, True)
        ),
        [normal(3, 4, 5, 6), normal(3, 6)],
        (normal(4, 1, 1), normal(1)),
    )
    return cases


def layers() -> Cases:
    x = [
        torch.cat(
            [normal(2, 6, 3, 2).flatten(), torch.tensor([0.0, -3, 3, -99, 99, 21] * 6)]
        ).reshape(3, 6, 3, 2)
    ]
    image, steps = [normal(3, 6, 3, 2)], [normal(2, 3, 10)]
    return {
        "SiLU": LayerCase("type: kSiLU", F.silu, x),
        "Mish": LayerCase("type: kMish", F.mish, x),
        "ELU": LayerCase("type: kELU elu_conf { alpha: 0.7 }", lambda x: F.elu(x, 0.7), x),
        "SELU": LayerCase("type: kSELU", F.selu, x),
        "HardSwish": LayerCase("type: kHardSwish", F.hardswish, x),
        "GELUTanh": LayerCase("type: kGELUTanh", lambda x: F.gelu(x, approximate="tanh"), x),
        "PReLU": LayerCase("type: kPReLU", F.prelu, x, (normal(1),)),
        "PReLU of channels": LayerCase(
            "type: kPReLU prelu_conf { per_channel: true }", F.prelu, x, (normal(6),)
        ),
        "Scale": LayerCase(
            "type: kScale scale_conf { factor: 3 shift: -1 }", lambda x: 3 * x - 1, image
        ),
        "Multiply": LayerCase("type: kMultiply", torch.mul, [*image, normal(3, 6, 1, 1)]),
        "RMSNorm": LayerCase(
            "type: kRMSNorm", lambda x, w: F.rms_norm(x, (10,), w, 1e-5), steps, (normal(10),)
        ),
        "RMSNorm of two axes": LayerCase(
            "type: kRMSNorm layernorm_conf { axis: 1 epsilon: 0.1 }",
            lambda x, w: F.rms_norm(x, (3, 10), w, 0.1),
            steps,
            (normal(3, 10),),
        ),
        "GroupNorm": LayerCase(
            "type: kGroupNorm groupnorm_conf { groups: 2 }",
            lambda x, w, b: F.group_norm(x, 2, w, b),
            image,
            (normal(6), normal(6)),
        ),
        "Permute": LayerCase(
            "type: kPermute permute_conf { order: [0, 2, 3, 1] }",
            lambda x: x.permute(0, 2, 3, 1),
            image,
        ),
        "Reduce": LayerCase("type: kReduce reduce_conf { axis: 1 }", lambda x: x.mean(1), steps),
        "Reduce and keep": LayerCase(
            "type: kReduce reduce_conf { method: MIN axis: [2, 3] keep_dims: true }",
            lambda x: x.amin((2, 3), True),
            image,
        ),
    }


def focal(x, t, gamma, alpha):
    p = x.sigmoid()
    entropy = F.binary_cross_entropy_with_logits(x, t, reduction="none")
    right = p * t + (1 - p) * (1 - t)
    return ((alpha * t + (1 - alpha) * (1 - t)) * (1 - right) ** gamma * entropy).mean()


def dice(x, t):
    p = x.sigmoid()
    return (1 - (2 * (p * t).sum((2, 3)) + 1) / ((p + t).sum((2, 3)) + 1)).mean()


def losses() -> Cases:
    x, y, w = normal(5, 3), normal(5, 3), torch.rand(5, 1)
    y[0] = x[0] + torch.tensor([0, 1.5, -1.5])
    soft, labels = normal(5, 3).softmax(1), torch.randint(0, 3, (5,))
    image, mask = normal(2, 3, 4, 5), torch.randint(0, 3, (2, 4, 5))
    quantiles = torch.tensor([0.1, 0.5, 0.8])

    def one_hot(labels):
        return F.one_hot(labels, 3).movedim(-1, 1)

    return {
        "FormulaLoss": LayerCase(
            "type: kFormulaLoss formula_conf { "
            'expression: "e = abs(x - y); where(e < 1, e * e / 2, e - 0.5)" }',
            F.huber_loss,
            [x, y],
        ),
        "FormulaLoss of integers": LayerCase(
            'type: kFormulaLoss formula_conf { expression: "pow(x - y, 2)" }',
            lambda x, y: ((x[:, 0] - y) ** 2).mean(),
            [normal(5, 1), labels],
        ),
        "MAE": LayerCase(
            "type: kMAELoss maeloss_conf { scale: 2 }", lambda x, y: 2 * F.l1_loss(x, y), [x, y]
        ),
        "Huber": LayerCase(
            "type: kHuberLoss huberloss_conf { delta: 1.5 }",
            lambda x, y: F.huber_loss(x, y, delta=1.5),
            [x, y],
        ),
        "Poisson": LayerCase("type: kPoissonLoss", F.poisson_nll_loss, [x, y.abs()]),
        "Poisson of rates": LayerCase(
            "type: kPoissonLoss poissonloss_conf { log_input: false }",
            lambda x, y: F.poisson_nll_loss(x, y, log_input=False),
            [x.abs() + 0.1, y.abs()],
        ),
        "Quantile": LayerCase(
            "type: kQuantileLoss quantileloss_conf { quantile: [0.1, 0.5, 0.8] }",
            lambda x, y: torch.maximum(quantiles * (y - x), (quantiles - 1) * (y - x)).mean(),
            [x, normal(5, 1)],
        ),
        "Focal": LayerCase(
            "type: kFocalLoss focalloss_conf { gamma: 1.5 alpha: 0.25 }",
            lambda x, t: focal(x, t, 1.5, 0.25),
            [x, soft],
        ),
        "Focal of classes": LayerCase(
            "type: kFocalLoss", lambda x, y: 2 * focal(x, one_hot(y).float(), 2, 0.5), [x, labels]
        ),
        "Dice": LayerCase("type: kDiceLoss", dice, [image, torch.rand_like(image)]),
        "Dice of classes": LayerCase(
            "type: kDiceLoss", lambda x, y: dice(x, one_hot(y)), [image, mask]
        ),
        "weighted MSE": LayerCase(
            "type: kMSELoss", lambda x, y, w: (w * (x - y) ** 2).mean(), [x, y, w]
        ),
        "smoothed, weighted sigmoid": LayerCase(
            "type: kSigmoidLoss sigmoidloss_conf { label_smoothing: 0.2 }",
            lambda x, t, w: (
                w * F.binary_cross_entropy_with_logits(x, 0.8 * t + 0.1, reduction="none")
            ).mean(),
            [x, soft, w],
        ),
        "soft targets": LayerCase(
            "type: kSoftmaxLoss softmaxloss_conf { label_smoothing: 0.1 class_weight: [1, 2, 3] }",
            lambda x, t: F.cross_entropy(x, t, torch.tensor([1.0, 2, 3]), label_smoothing=0.1),
            [x, soft],
        ),
        "one-hot targets": LayerCase(
            "type: kSoftmaxLoss",
            lambda x, t: F.cross_entropy(x, t.argmax(1)),
            [50 * x, one_hot(labels)],
        ),
        "soft pixels": LayerCase(
            "type: kSoftmaxLoss softmaxloss_conf { axis: 1 }",
            F.cross_entropy,
            [image, normal(2, 3, 4, 5).softmax(1)],
        ),
        "weighted rows": LayerCase(
            "type: kSoftmaxLoss",
            lambda x, y, w: (w[:, 0] * F.cross_entropy(x, y, reduction="none")).mean(),
            [x, labels, w],
        ),
        "weighted pixels": LayerCase(
            "type: kSoftmaxLoss",
            lambda x, y, w: (w.view(2, 4, 5) * F.cross_entropy(x, y, reduction="none")).mean(),
            [image, mask, torch.rand(2, 4, 5)],
        ),
        "soft NLL": LayerCase("type: kNLLLoss", lambda x, t: -(x * t).sum(1).mean(), [x, soft]),
    }


def formula_layer_cases() -> Cases:
    return functions() | reductions() | layers() | losses()
