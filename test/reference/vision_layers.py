"""The layers that resize, pad, select and multiply, and convolutions that are transposed or 1-D."""

from random import Random

import torch
from cases import LayerCase, normal
from net_layers import Cases, pair, two
from torch.nn import functional as F


def transposed(draw: Random) -> Cases:
    kernel, stride, dilation = two(draw, 2, 4), two(draw, 1, 3), two(draw, 1, 2)
    pad, groups, each = two(draw, 0, 1), draw.randint(1, 3), two(draw, 1, 3)
    extra = (draw.randrange(stride[0]), draw.randrange(stride[1]))
    text = (
        f"type: kTransposedConvolution convolution_conf {{ num_filters: {groups * each[1]} "
        f"groups: {groups} {pair('kernel', kernel)}{pair('stride', stride)}{pair('pad', pad)}"
        f"{pair('dilation', dilation)}{pair('output_pad', extra)}}}"
    )
    return {
        "transposed": LayerCase(
            text,
            lambda x, w, b: F.conv_transpose2d(x, w, b, stride, pad, extra, groups, dilation),
            [normal(2, groups * each[0], *two(draw, 3, 5))],
            (normal(groups * each[0], each[1], *kernel) / 4, normal(groups * each[1])),
        )
    }


def along_one_axis(draw: Random) -> Cases:
    kernel, stride, pad = draw.randint(2, 4), draw.randint(1, 3), draw.randint(0, 1)
    window = f"dimensions: 1 kernel: {kernel} stride: {stride} pad: {pad}"
    x = normal(2, 4, draw.randint(7, 11))
    return {
        "conv1d": LayerCase(
            "type: kConvolution "
            f"convolution_conf {{ num_filters: 6 groups: 2 dilation: 2 {window} }}",
            lambda x, w, b: F.conv1d(x, w, b, stride, pad, 2, 2),
            [x],
            (normal(6, 2, kernel) / 4, normal(6)),
        ),
        "transposed1d": LayerCase(
            f"type: kTransposedConvolution convolution_conf {{ num_filters: 3 {window} }}",
            lambda x, w, b: F.conv_transpose1d(x, w, b, stride, pad),
            [x],
            (normal(4, 3, kernel) / 4, normal(3)),
        ),
        "max1d": LayerCase(
            f"type: kPooling pooling_conf {{ {window} }}",
            lambda x: F.max_pool1d(x, kernel, stride, pad),
            [x],
        ),
        "mean1d": LayerCase(
            f"type: kPooling pooling_conf {{ pool: AVG {window} }}",
            lambda x: F.avg_pool1d(x, kernel, stride, pad),
            [x],
        ),
    }


def resizings(draw: Random) -> Cases:
    x, size, scale = normal(2, 3, *two(draw, 3, 6)), two(draw, 2, 9), draw.choice([0.7, 1.5, 2])

    def case(mode: str, corners: bool | None) -> LayerCase:
        text = f"method: {mode.upper()} size: {list(size)} align_corners: {bool(corners)}"
        return LayerCase(
            f"type: kResize resize_conf {{ {text} }}",
            lambda x: F.interpolate(x, size, mode=mode, align_corners=corners),
            [x],
        )

    return {
        "nearest": case("nearest", None),
        "bilinear": case("bilinear", False),
        "corners": case("bilinear", True),
        "bicubic": case("bicubic", draw.random() < 0.5),
        "scaled": LayerCase(
            f"type: kResize resize_conf {{ method: BILINEAR scale: {scale} }}",
            lambda x: F.interpolate(x, scale_factor=scale, mode="bilinear"),
            [x],
        ),
        "adaptive_mean": LayerCase(
            f"type: kAdaptivePooling adaptivepooling_conf {{ size: {list(size)} }}",
            lambda x: F.adaptive_avg_pool2d(x, size),
            [x],
        ),
        "adaptive_max": LayerCase(
            f"type: kAdaptivePooling adaptivepooling_conf {{ pool: MAX size: {list(size)} }}",
            lambda x: F.adaptive_max_pool2d(x, size),
            [x],
        ),
    }


def rearrangements(draw: Random) -> Cases:
    x, before, after = normal(2, 3, 4, 5), two(draw, 0, 3), two(draw, 0, 3)
    sides = f"before: {list(before)} after: {list(after)}"
    pads = (before[1], after[1], before[0], after[0])

    def padded(mode: str) -> LayerCase:
        text = f"type: kPad pad_conf {{ mode: {mode.upper()} {sides} }}"
        return LayerCase(text, lambda x: F.pad(x, pads, mode), [x])

    axis, swaps = draw.randint(1, 3), draw.random() < 0.5
    return {mode: padded(mode) for mode in ("reflect", "replicate", "circular")} | {
        "constant": LayerCase(
            "type: kPad pad_conf { before: [1, -1, 2] after: [0, 2, -3] value: 1.5 }",
            lambda x: F.pad(x, (2, -3, -1, 2, 1, 0), value=1.5),
            [x],
        ),
        "chosen": LayerCase(
            f"type: kSelect select_conf {{ axis: {axis} index: [2, 0, 2, -1] }}",
            lambda x: x.index_select(axis, torch.tensor([2, 0, 2, x.shape[axis] - 1])),
            [x],
        ),
        "reversed": LayerCase(
            f"type: kSelect select_conf {{ axis: {axis} step: -1 }}", lambda x: x.flip(axis), [x]
        ),
        "matmul": LayerCase(
            f"type: kMatMul matmul_conf {{ transpose_a: {swaps} transpose_b: {not swaps} }}",
            lambda a, b: a.mT @ b if swaps else a @ b.mT,
            [x, normal(2, 3, 4, 5)],
        ),
    }


def vision_layer_cases() -> Cases:
    seeds = {transposed: 6, along_one_axis: 3, resizings: 4, rearrangements: 4}
    return {
        f"{name}{seed}": case
        for family, count in seeds.items()
        for seed in range(count)
        for name, case in family(Random(seed)).items()
    }
