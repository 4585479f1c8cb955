"""What a reference case of one layer is."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


def normal(*shape: int) -> Tensor:
    return 2 * torch.randn(shape)


@dataclass
class LayerCase:
    text: str
    function: Callable[..., Tensor]  # Of the sources, then the params, then the states.
    sources: list[Tensor]
    params: tuple[Tensor, ...] = ()
    states: tuple[Tensor, ...] = ()
