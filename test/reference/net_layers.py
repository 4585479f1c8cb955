"""The layers of convolutional and recurrent nets, and the losses' options, on random shapes."""

from collections.abc import Callable
from random import Random

import torch
from cases import LayerCase, normal
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

Cases = dict[str, LayerCase]


def pair(name: str, values: tuple[int, int]) -> str:
    return f"{name}_y: {values[0]} {name}_x: {values[1]} "


def two(draw: Random, least: int, most: int) -> tuple[int, int]:
    return draw.randint(least, most), draw.randint(least, most)


def convolutions(draw: Random) -> Cases:
    kernel, stride, pad, dilation = (
        two(draw, 1, 3),
        two(draw, 1, 2),
        two(draw, 0, 2),
        two(draw, 1, 2),
    )
    groups, each, bias = draw.randint(1, 3), two(draw, 1, 3), draw.random() < 0.7
    filters = groups * each[1]
    text = (
        f"type: kConvolution convolution_conf {{ num_filters: {filters} groups: {groups} "
        f"bias_term: {bias} {pair('kernel', kernel)}{pair('stride', stride)}{pair('pad', pad)}"
        f"{pair('dilation', dilation)}}}"
    )
    return {
        "convolution": LayerCase(
            text,
            lambda x, w, b=None: F.conv2d(x, w, b, stride, pad, dilation, groups),
            [normal(2, groups * each[0], *two(draw, 5, 7))],
            (normal(filters, each[0], *kernel) / 4, normal(filters))[: 1 + bias],
        )
    }


def poolings(draw: Random) -> Cases:
    kernel, stride, pad = two(draw, 2, 3), two(draw, 1, 3), two(draw, 0, 1)
    ceil, counts = draw.random() < 0.5, draw.random() < 0.5
    window = f"{pair('kernel', kernel)}{pair('stride', stride)}{pair('pad', pad)}ceil_mode: {ceil}"
    x = [normal(2, draw.randint(1, 4), *two(draw, 3, 6))]
    text = "type: kPooling pooling_conf { %s }"
    return {
        "max": LayerCase(text % window, lambda x: F.max_pool2d(x, kernel, stride, pad, 1, ceil), x),
        "average": LayerCase(
            text % f"{window} pool: AVG count_padding: {counts}",
            lambda x: F.avg_pool2d(x, kernel, stride, pad, ceil, counts),
            x,
        ),
        "global": LayerCase(text % "pool: AVG global: true", lambda x: x.mean((2, 3), True), x),
    }


def norms(draw: Random) -> Cases:
    channels, size = draw.randint(1, 9), draw.randint(1, 5)
    x = normal(4, channels, *two(draw, 1, 3)[: draw.choice([0, 1, 2, 2])]) + 3
    params = (normal(channels), normal(channels))
    states = (normal(channels), normal(channels).abs() + 0.5)
    axis = draw.choice([-1, -2])
    sequence = normal(2, *two(draw, 2, 6))
    tail = sequence.shape[axis:]

    def batch_norm(training: bool) -> Callable[..., Tensor]:
        return lambda x, w, b, mean, var: F.batch_norm(x, mean, var, w, b, training, 0.3, 0.01)

    text = "type: kBatchNorm bm_conf { momentum: 0.3 epsilon: 0.01 }"
    return {
        "batch_norm": LayerCase(text, batch_norm(True), [x], params, states),
        "frozen_batch_norm": LayerCase(
            text + " frozen: true", batch_norm(False), [x], params, states
        ),
        "layer_norm": LayerCase(
            f"type: kLayerNorm layernorm_conf {{ axis: {axis} }}",
            lambda x, w, b: F.layer_norm(x, tail, w, b),
            [sequence],
            (normal(*tail), normal(*tail)),
        ),
        "lrn": LayerCase(
            f"type: kLRN lrn_conf {{ local_size: {size} alpha: 0.5 beta: 0.6 knorm: 2 }}",
            lambda x: F.local_response_norm(x, size, 0.5, 0.6, 2),
            [normal(2, channels, 2, 3)],
        ),
    }


def recurrent(draw: Random, kind: type[nn.GRU] | type[nn.LSTM]) -> LayerCase:
    (features, hidden), bias, last = two(draw, 1, 5), draw.random() < 0.7, draw.random() < 0.4
    module = kind(features, hidden, bias=bias, batch_first=True)
    params = dict(module.named_parameters())

    def function(x: Tensor, *values: Tensor) -> Tensor:
        y: Tensor = functional_call(module, dict(zip(params, values, strict=True)), (x,))[0]
        return y[:, -1] if last else y

    settings = f"dim_hidden: {hidden} bias_term: {bias} last_step: {last}"
    return LayerCase(
        f"type: k{kind.__name__} {kind.__name__.lower()}_conf {{ {settings} }}",
        function,
        [normal(*two(draw, 1, 4), features)],
        tuple(value.detach() for value in params.values()),
    )


def sequences(draw: Random) -> Cases:
    ids = torch.randint(0, 7, two(draw, 2, 5))
    x, axis = normal(2, *two(draw, 2, 4)), draw.choice([1, -1])
    return {
        "gru": recurrent(draw, nn.GRU),
        "lstm": recurrent(draw, nn.LSTM),
        "embedding": LayerCase(
            "type: kEmbedding embedding_conf { vocab_size: 7 feature_dim: 3 }",
            F.embedding,
            [ids],
            (normal(7, 3),),
        ),
        "one_hot": LayerCase(
            "type: kOneHot onehot_conf { vocab_size: 7 }",
            lambda ids: F.one_hot(ids, 7).float().requires_grad_(),
            [ids],
        ),
        "per_step": LayerCase(
            "type: kInnerProduct innerproduct_conf { num_output: 3 axis: -1 }",
            F.linear,
            [x],
            (normal(3, x.shape[2]), normal(3)),
        ),
        "concate": LayerCase(
            f"type: kConcate concate_conf {{ concate_dim: {axis} }}",
            lambda *parts: torch.cat(parts, axis),
            [x, normal(*x.shape).narrow(axis, 0, 1)],
        ),
        "slice": LayerCase(
            f"type: kSlice slice_conf {{ slice_dim: {axis} size: [{x.shape[axis] - 1}, 1] }}",
            lambda x: x.narrow(axis, 0, x.shape[axis] - 1),
            [x],
        ),
    }


def losses(draw: Random) -> Cases:
    classes, smoothing = draw.randint(3, 6), draw.choice([0, 0.2])
    weights = torch.tensor([draw.randint(1, 8) / 4 for _ in range(classes)])
    options = f"class_weight: {weights.tolist()} ignore_label: 1"
    text = f"type: kSoftmaxLoss softmaxloss_conf {{ {options} label_smoothing: {smoothing} }}"

    def loss(x: Tensor, y: Tensor) -> Tensor:
        return F.cross_entropy(x, y, weights, ignore_index=1, label_smoothing=smoothing)

    def labels(*shape: int) -> Tensor:
        return torch.randint(0, classes, shape)

    scores = 4 * normal(4, classes)
    return {
        "weighted": LayerCase(text, loss, [normal(9, classes), labels(9)]),
        "each_step": LayerCase(
            text, lambda x, y: loss(x.transpose(1, 2), y), [normal(3, 4, classes), labels(3, 4)]
        ),
        "each_pixel": LayerCase(text, loss, [normal(2, classes, 2, 3), labels(2, 2, 3)]),
        "weighted_nll": LayerCase(
            f"type: kNLLLoss softmaxloss_conf {{ {options} }}",
            lambda x, y: F.nll_loss(x, y, weights, ignore_index=1),
            [normal(9, classes), labels(9)],
        ),
        "soft_targets": LayerCase(
            "type: kSigmoidLoss",
            F.binary_cross_entropy_with_logits,
            [scores, torch.rand(4, classes)],
        ),
        "several_labels": LayerCase(
            "type: kSigmoidLoss",
            lambda x, y: F.binary_cross_entropy_with_logits(x, y.float()),
            [scores, torch.randint(0, 2, (4, classes))],
        ),
    }


def net_layer_cases() -> Cases:
    seeds = {convolutions: 8, poolings: 6, norms: 4, sequences: 4, losses: 3}
    return {
        f"{name}{seed}": case
        for family, count in seeds.items()
        for seed in range(count)
        for name, case in family(Random(seed)).items()
    }
