#!/usr/bin/env python3
"""Time PyTorch's operators and a copy, as bench/operator_bench.cc times Lamina's, and by its lines.

Results go into tensors that exist already, and on a GPU the calls are replayed as a CUDA graph, so
that neither allocation nor Python is timed.
"""

import statistics
import sys
import time
from collections.abc import Callable

import torch

Work = Callable[[], object]
aten = torch.ops.aten


def microseconds(work: Work, cuda: bool, capture: bool) -> float:
    work()
    repeats = 16 if capture else 1
    if capture:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(repeats):
                work()
        work = graph.replay

    def seconds(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            work()
        if cuda:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    seconds(2)
    count = 1
    while seconds(count) < 0.005:
        count *= 2
    return 1e6 * statistics.median(seconds(count) for _ in range(7)) / count / repeats


def works(name: str, x: torch.Tensor) -> tuple[Work, Work]:
    """Return the forward call and the gradient's."""
    dx = torch.zeros_like(x)
    if name == "trace":
        sums = x.diagonal(0, -2, -1).sum(-1)
        return (
            lambda: torch.sum(x.diagonal(0, -2, -1), -1, out=sums),
            lambda: dx.zero_().diagonal(0, -2, -1).copy_(sums.unsqueeze(-1)),
        )
    y = x.clone()
    table: dict[str, tuple[Work, Work]] = {
        "copy": (lambda: y.copy_(x), lambda: y.copy_(x)),
        "softmax": (
            lambda: aten._softmax(x, 1, False, out=y),
            lambda: aten._softmax_backward_data(x, y, 1, x.dtype, grad_input=dx),
        ),
        "log-softmax": (
            lambda: aten._log_softmax(x, 1, False, out=y),
            lambda: aten._log_softmax_backward_data(x, y, 1, x.dtype, out=dx),
        ),
        # Softplus does not clip, which flatters PyTorch a little.
        "soft-relu": (
            lambda: aten.softplus(x, 1, 20, out=y),
            lambda: aten.softplus_backward(y, x, 1, 20, grad_input=dx),
        ),
    }
    return table[name]


def main() -> None:
    cuda = sys.argv[1] == "gpu"
    for line in sys.stdin:
        name, dtype, *extents = line.split()
        x = torch.randn(list(map(int, extents)), device="cuda" if cuda else "cpu")
        x = x.half() if dtype == "fp16" else x
        capture = cuda and name != "copy"  # A copy is slower in a graph than on its own.
        print(*(microseconds(work, cuda, capture) for work in works(name, x)))


if __name__ == "__main__":
    main()
