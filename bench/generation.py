#!/usr/bin/env python3
"""Time greedy generation beside `transformers`, and check that the texts are the same.

    scripts/python.sh bench/generation.py distilbert/distilgpt2 HuggingFaceTB/SmolLM2-135M-Instruct
    scripts/python.sh bench/generation.py --device gpu --random-weights FOLDER

Both run in fp32 on a CPU, and in bf16 on a GPU. A rate counts the prompt's time, but not that of
loading the model. `transformers` runs once before it is timed, whereas each of Lamina's runs is a
new process, and pays for its first kernels' loading.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from typing import Any

import torch
from compare import PEER_DEVICE, default_program, print_head, print_row, spread
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

PROMPT = "The history of the city begins with a small village, which"


def compare(source: str, folder: str, args: argparse.Namespace) -> None:
    dtype, precision = (
        (torch.float32, "kFP32") if args.device == "cpu" else (torch.bfloat16, "kBF16")
    )
    tokenizer: Any = AutoTokenizer.from_pretrained(source)
    auto: Any = AutoModelForCausalLM
    imported = source
    if args.random_weights:
        imported = f"{folder}/random"
        auto.from_config(AutoConfig.from_pretrained(source)).save_pretrained(imported)
        tokenizer.save_pretrained(imported)
    subprocess.run([args.lamina, "import", imported, "-o", folder], check=True, capture_output=True)
    model = auto.from_pretrained(imported, dtype=dtype).to(PEER_DEVICE[args.device])
    prompt = tokenizer(PROMPT, return_tensors="pt").to(model.device)
    command = [args.lamina, "generate", f"{folder}/model.safetensors", "--prompt", PROMPT, "--json"]
    command += ["--length", str(args.length), "--temperature", "0", "--device", args.device]
    command += ["--set", f"precision={precision}"]

    model.generate(**prompt, max_new_tokens=args.length, do_sample=False)
    own, peer = [], []
    for _ in range(args.rounds):
        result = json.loads(subprocess.check_output(command))
        own.append(result["tokens"] / result["seconds"])
        began = time.perf_counter()
        ids = model.generate(**prompt, max_new_tokens=args.length, do_sample=False)[0].tolist()
        peer.append((len(ids) - prompt["input_ids"].shape[1]) / (time.perf_counter() - began))
    print_row(
        source,
        *(f"{statistics.median(rates):.1f}" for rates in (own, peer)),
        spread([one / other for one, other in zip(own, peer, strict=True)], 2),
        "yes" if tokenizer.decode(ids, skip_special_tokens=True) == result["text"] else "no",
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("models", nargs="+", help="names on the hub, or folders")
    parser.add_argument("--device", choices=list(PEER_DEVICE), default="cpu")
    parser.add_argument(
        "--random-weights", action="store_true", help="read only configs and tokenizers"
    )
    parser.add_argument("--length", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--lamina", default=default_program(), help="the program")
    args = parser.parse_args()
    print_head("Model", "Lamina, tokens/s", "transformers", "Ratio", "Same text")
    for source in args.models:
        with tempfile.TemporaryDirectory() as folder:
            compare(source, folder, args)


if __name__ == "__main__":
    main()
