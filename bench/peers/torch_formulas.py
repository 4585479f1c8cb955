#!/usr/bin/env python3
"""Time formulas under torch.compile, by the lines that bench/operator_bench.cc takes.

The backward time is that of both passes less that of the forward one.
"""

import sys
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F
from torch_operators import microseconds

Function = Callable[[Tensor, Tensor], Tensor]

FUNCTIONS: dict[str, Function] = {
    "swish": lambda x, beta: x * torch.sigmoid(beta.to(x.dtype) * x),
    "swiglu": lambda gate, up: F.silu(gate) * up,
    "rms-norm": lambda x, weight: F.rms_norm(x, weight.shape, weight.to(x.dtype), 1e-5),
    "huber": F.huber_loss,
}


def times(name: str, x: Tensor) -> tuple[float, float]:
    if name == "copy":
        to = x.clone()
        return microseconds(lambda: to.copy_(x), x.is_cuda, False), 0
    learns = name in ("swish", "rms-norm")
    other = torch.randn(x.shape[-1], device=x.device) if learns else torch.randn_like(x)
    leaves = [leaf.requires_grad_() for leaf in ([x] if name == "huber" else [x, other])]
    compiled = torch.compile(FUNCTIONS[name], dynamic=False)
    dy = torch.randn_like(compiled(x, other))
    both = microseconds(
        lambda: torch.autograd.grad(compiled(x, other), leaves, dy), x.is_cuda, x.is_cuda
    )
    forward = microseconds(lambda: compiled(x, other), x.is_cuda, x.is_cuda)
    return forward, both - forward


def main() -> None:
    device = "cuda" if sys.argv[1] == "gpu" else "cpu"
    if device == "cuda":  # A backward pass cannot be captured from the default stream.
        torch.cuda.set_stream(torch.cuda.Stream())
    for line in sys.stdin:
        name, dtype, *extents = line.split()
        x = torch.randn(list(map(int, extents)), device=device)
        print(*times(name, x.bfloat16() if dtype == "bf16" else x))


if __name__ == "__main__":
    main()
