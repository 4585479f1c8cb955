#!/usr/bin/env python3
"""Train the net of conf/gpt_char.conf in PyTorch on a GPU, and print its best validation loss.

gpt_char_peer.py input.txt [--eager] [--steps N]
"""

import argparse
import math
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformer_peer import WORKLOADS, Transformer

SHAPE = replace(WORKLOADS["gpt-char"], vocabulary=96, dropout=0.2)
STRIDE, WARMUP, VALIDATE_EVERY = 7, 100, 250


def new_model() -> Transformer:
    model = Transformer(SHAPE)
    for name, module in model.named_modules():
        if isinstance(module, nn.Linear):
            before_sum = name.endswith(("out", "down"))
            nn.init.normal_(
                module.weight, std=0.02 / math.sqrt(2 * SHAPE.blocks if before_sum else 1)
            )
            nn.init.zeros_(module.bias)
    model.cuda()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("--eager", action="store_true")
    parser.add_argument("--steps", type=int, default=2000)
    args = parser.parse_args()
    ids = torch.tensor([*map(ord, args.text.read_text())]).unique(return_inverse=True)[1].cuda()
    end = int(0.9 * len(ids))
    rows = ids[:end].unfold(0, SHAPE.length + 1, STRIDE)
    held_out = ids[end:].unfold(0, SHAPE.length + 1, SHAPE.length)
    model = new_model()
    groups = [
        {
            "params": [p for p in model.parameters() if (p.dim() > 1) == decays],
            "weight_decay": 0.1 * decays,
        }
        for decays in (True, False)
    ]
    updater = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)

    def loss_of(batch: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            return F.cross_entropy(model(batch[:, :-1]), batch[:, 1:].flatten())

    forward = loss_of if args.eager else torch.compile(loss_of, mode="reduce-overhead")
    order = torch.randperm(len(rows), device="cuda").split(SHAPE.batch)
    best = math.inf
    for step in range(args.steps):
        cosine = (1 + math.cos(math.pi * max(step - WARMUP, 0) / max(args.steps - WARMUP, 1))) / 2
        for group in updater.param_groups:
            group["lr"] = 0.001 * min((step + 1) / WARMUP, 1) * cosine
        updater.zero_grad()
        torch.autograd.backward(forward(rows[order[step % (len(order) - 1)]]))
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        updater.step()
        if (step + 1) % VALIDATE_EVERY == 0:
            model.eval()
            with torch.no_grad():
                best = min(best, loss_of(held_out).item())
            model.train()
    print(f"validation loss {best:.4f}")


if __name__ == "__main__":
    main()
