"""Attention, and the other layers of padded sequences."""

import torch
from cases import LayerCase, normal
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import rnn


def turned(x, base):
    """Rotary positions on [batch, heads, steps, width], as complex products."""
    half = x.shape[-1] // 2
    angles = torch.arange(x.shape[2])[:, None] * base ** (-torch.arange(half) / half)
    z = torch.complex(x[..., :half], x[..., half:]) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([z.real, z.imag], -1)


def attend(q, k, v, width, lengths=None, causal=False, base=None, scale=None):
    q, k, v = (x.unflatten(2, (-1, width)).transpose(1, 2) for x in (q, k, v))
    if base:
        q, k = turned(q, base), turned(k, base)
    seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool)
    seen = seen.tril() if causal else seen
    if lengths is not None:
        seen = seen & (torch.arange(k.shape[2]) < lengths[:, None, None, None])
    y = F.scaled_dot_product_attention(q, k, v, seen, scale=scale, enable_gqa=True)
    return y.transpose(1, 2).flatten(2)


def attention_cases():
    lengths = torch.tensor([7, 3])

    def case(settings, function, *sources):
        return LayerCase(f"type: kAttention attention_conf {{ {settings} }}", function, [*sources])

    def steps(*shape):
        return normal(*shape) / 2

    return {
        "self": case("heads: 2", lambda x: attend(*x.chunk(3, 2), 5), steps(2, 7, 30)),
        "padded": case(
            "heads: 2 scale: 0.2",
            lambda x, n: attend(*x.chunk(3, 2), 8, n, scale=0.2),
            steps(2, 7, 48),
            lengths,
        ),
        "llama": case(
            "heads: 4 kv_heads: 2 causal: true rotary_base: 50",
            lambda x: attend(*x.split([16, 8, 8], 2), 4, causal=True, base=50),
            steps(1, 100, 32),
        ),
        "wide": case(
            "causal: true", lambda x: attend(*x.chunk(3, 2), 64, causal=True), steps(1, 9, 192)
        ),
        "cross": case(
            "heads: 3",
            lambda q, kv, n: attend(q, *kv.chunk(2, 2), 4, n),
            steps(2, 3, 12),
            steps(2, 7, 24),
            lengths,
        ),
        "three sources": case(
            "heads: 2 kv_heads: 1",
            lambda q, k, v: attend(q, k, v, 6),
            steps(2, 5, 12),
            steps(2, 4, 6),
            steps(2, 4, 6),
        ),
    }


def recurrent_case(kind, both_ways, last_step):
    module = getattr(nn, kind)(4, 5, batch_first=True, bidirectional=both_ways)
    names = [name for name, _ in module.named_parameters()]

    def function(x, lengths, *params):
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        y, state = torch.func.functional_call(
            module, dict(zip(names, params, strict=True)), (packed,)
        )
        if last_step:
            return (state[0] if kind == "LSTM" else state).transpose(0, 1).flatten(1)
        return rnn.pad_packed_sequence(y, batch_first=True, total_length=x.shape[1])[0]

    settings = f"dim_hidden: 5 bidirectional: {both_ways} last_step: {last_step}"
    return LayerCase(
        f"type: k{kind} {kind.lower()}_conf {{ {settings} }}",
        function,
        [normal(3, 6, 4), torch.tensor([2, 6, 4])],
        tuple(param.detach() for param in module.parameters()),
    )


def sequence_layer_cases():
    cases = attention_cases()
    for method, pool in {
        "MEAN": lambda row: row.mean(0),
        "MAX": lambda row: row.amax(0),
        "FIRST": lambda row: row[0],
        "LAST": lambda row: row[-1],
    }.items():
        cases[method] = LayerCase(
            f"type: kTimePooling timepooling_conf {{ method: {method} }}",
            lambda x, n, pool=pool: torch.stack([pool(x[i, : n[i]]) for i in range(len(x))]),
            [normal(3, 6, 4), torch.tensor([2, 6, 1])],
        )
    cases["positions"] = LayerCase(
        "type: kPositions positions_conf { size: 9 offset: 2 }",
        lambda x, table: x + table[2:8],
        [normal(3, 6, 4)],
        (normal(9, 4),),
    )
    for kind in "GRU", "LSTM":
        for both_ways, last_step in (False, False), (False, True), (True, False), (True, True):
            cases[f"{kind} {both_ways} {last_step}"] = recurrent_case(kind, both_ways, last_step)
    return cases
