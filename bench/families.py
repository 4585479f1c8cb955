#!/usr/bin/env python3
"""Time variations of an MLP on either side of each fusion's limits, to look for cliffs.

    scripts/python.sh bench/families.py --device gpu

The last column is a variation's time over that of the net that it varies.
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from compare import default_program, measure, print_head, print_row, typical


@dataclass(frozen=True)
class Mlp:
    inputs: int = 64
    hidden: tuple[int, ...] = (256, 256, 256)
    outputs: int = 10
    batch: int = 256
    norm: str = ""
    residual: bool = False
    ids: int = 0  # With this many ids, the inputs are their embeddings.
    loss: str = "kSoftmaxLoss"
    updater: str = ""

    def layers(self) -> list[str]:
        rows = f"shape: {self.ids}" if self.ids else f"shape: {self.inputs} std_value: 255"
        layers = [f"kArrayInput store_conf {{ {rows} batchsize: {self.batch} }}"]
        if self.ids:
            size = self.inputs // self.ids
            layers.append(f"kEmbedding embedding_conf {{ vocab_size: 256 feature_dim: {size} }}")
        for depth, width in enumerate(self.hidden):
            start = len(layers) - 1
            layers.append(f"kInnerProduct innerproduct_conf {{ num_output: {width} }}")
            layers += [self.norm, "kReLU"] if self.norm else ["kReLU"]
            if self.residual and depth > 0:
                layers.append(f'kAdd srclayers: ["l{start}", "l{len(layers) - 1}"]')
        last = f"kInnerProduct innerproduct_conf {{ num_output: {self.outputs} }}"
        return [*layers, last, self.loss]

    def job(self) -> str:
        layers = (
            f'layer {{ name: "l{i}" type: {each} }}\n' for i, each in enumerate(self.layers())
        )
        updater = f"updater {{ type: kAdam {self.updater} learning_rate {{ base_lr: 0.001 }} }}"
        return f"epochs: 1 {updater}\nneuralnet {{\n{''.join(layers)}}}\n"


PLAIN = Mlp()
WIDE = Mlp(784, (2500, 2000), batch=128)
LONG = Mlp(batch=1024)
DEEP = Mlp(hidden=(256,) * 6)
SQUARE = Mlp(784, (1024, 1024), batch=512)
PAIRS = {
    "Batch norm": (PLAIN, replace(PLAIN, norm="kBatchNorm")),
    "Layer norm": (PLAIN, replace(PLAIN, norm="kLayerNorm")),
    "Residual connections": (PLAIN, replace(PLAIN, residual=True)),
    "Embeddings of 8 ids": (PLAIN, replace(PLAIN, ids=8)),
    "Squared error": (PLAIN, replace(PLAIN, outputs=1, loss="kMSELoss")),
    "Sigmoid loss": (PLAIN, replace(PLAIN, outputs=1, loss="kSigmoidLoss")),
    "Clipping by norm": (PLAIN, replace(PLAIN, updater="clip_norm: 1")),
    "1,025 rows for 1,024": (LONG, replace(LONG, batch=1025)),
    "Eight inner products for seven": (DEEP, replace(DEEP, hidden=(256,) * 7)),
    "129 rows for 128, in 784-2500-2000-10": (WIDE, replace(WIDE, batch=129)),
    "513 rows for 512, in 784-1024-1024-10": (SQUARE, replace(SQUARE, batch=513)),
}


def step_us(net: Mlp, args: argparse.Namespace) -> float:
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.conf")
        job.write_text(net.job())
        command = [args.lamina, "bench", str(job), "--synthetic", "--json", "--device", args.device]
        return measure(command, "cpu").step_us


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--lamina", default=default_program())
    args = parser.parse_args()
    nets = dict.fromkeys(net for pair in PAIRS.values() for net in pair)
    times = {net: step_us(net, args) for net in nets}
    print_head("Variation", "Without it, µs", "With it", "Ratio")
    for name, (base, varied) in PAIRS.items():
        ratio = f"{times[varied] / times[base]:.2f}"
        print_row(name, typical([times[base]]), typical([times[varied]]), ratio)


if __name__ == "__main__":
    main()
