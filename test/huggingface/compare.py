"""Compares Lamina with `transformers` on a published model, in fp32 on the CPU.

    scripts/python.sh test/huggingface/compare.py build/lamina distilbert/distilgpt2
    scripts/python.sh test/huggingface/compare.py build/lamina MODEL --fine-tune reviews.csv

It prints the largest difference in the logits, or in the embeddings of a model that has no head.
With --fine-tune it does so for the losses of 50 steps on a table's "text" and two-class "label".
"""

import argparse
import csv
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from make_models import STEPS, TEXTS, embed, fine_tune

LENGTH, BATCH, RATE = 32, 8, 5e-5


def run(*words: str | Path) -> None:
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)


def load(source: str) -> tuple[Any, bool]:
    """The model, and whether it has a head that Lamina imports."""
    kind = hf.AutoConfig.from_pretrained(source).architectures[0]
    has_head = kind.endswith(("Classification", "CausalLM", "LMHeadModel"))
    loader = getattr(hf, kind) if has_head else hf.AutoModel
    return loader.from_pretrained(source, dtype=torch.float32).eval(), has_head


def encode(source: str, texts: list[str]) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    """The ids as Lamina takes them, and as `transformers` does."""
    tokenizer = hf.AutoTokenizer.from_pretrained(source)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    inputs = tokenizer(
        texts, padding="max_length", truncation=True, max_length=LENGTH, return_tensors="pt"
    )
    return inputs["input_ids"].where(inputs["attention_mask"] == 1, -1).int(), dict(inputs)


def compare_outputs(lamina: str, source: str, folder: Path) -> float:
    model, has_head = load(source)
    if model.config.model_type == "vit":
        side = model.config.image_size
        images = np.random.default_rng(0).integers(0, 256, (2, side, side, 3), np.uint8)
        processor = hf.ViTImageProcessorPil.from_pretrained(source)
        rows = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous()
        inputs = dict(processor(list(images), return_tensors="pt"))
        run(lamina, "import", source, "-o", folder)
    else:
        rows, inputs = encode(source, TEXTS)
        run(lamina, "import", source, "-o", folder, f"--length={LENGTH}")
    np.save(folder / "rows.npy", rows.numpy())
    flags = ["--device=cpu", *(["--layer=logits"] if has_head else [])]
    ours = folder / "ours.npy"
    run(lamina, "predict", folder / "model.safetensors", folder / "rows.npy", "-o", ours, *flags)
    modules = json.loads((folder / "huggingface.json").read_text())["files"].get("modules.json", "")
    with torch.no_grad():
        theirs = (
            model(**inputs).logits if has_head else embed(model, inputs, "Normalize" in modules)
        )
    differences = (torch.from_numpy(np.load(ours)) - theirs).abs()
    return float((differences[rows >= 0] if differences.dim() == 3 else differences).max())


def compare_losses(lamina: str, source: str, table: Path, folder: Path) -> float:
    with table.open(newline="") as file:
        examples = list(csv.DictReader(file))[: STEPS * BATCH]
    classes = sorted({example["label"] for example in examples})
    labels = torch.tensor([classes.index(example["label"]) for example in examples])
    rows, inputs = encode(source, [example["text"] for example in examples])
    np.save(folder / "ids.npy", rows.numpy())
    np.save(folder / "labels.npy", labels.numpy())

    # Both start from one saved model, which has its new head and no dropout.
    config = hf.AutoConfig.from_pretrained(source, num_labels=len(classes))
    config.update({name: 0.0 for name in config.to_dict() if "drop" in name})
    torch.manual_seed(0)
    model = hf.AutoModelForSequenceClassification.from_pretrained(source, config=config).eval()
    model.save_pretrained(folder / "start")
    run(lamina, "import", folder / "start", "-o", folder / "imported", f"--length={LENGTH}")
    store = [f"path={folder}/ids.npy", f"label_path={folder}/labels.npy", f"batchsize={BATCH}"]
    changes = [f"layer.data.store_conf.{change}" for change in [*store, "shuffle=false"]]
    changes += [f"updater.learning_rate.base_lr={RATE}", "updater.learning_rate.type=kFixed"]
    changes += [f"train_steps={STEPS}", "disp_freq=1", "validation_split=0"]
    flags = [f"--workspace={folder / 'run'}", "--device=cpu", *(f"--set={c}" for c in changes)]
    run(lamina, "train", folder / "imported/job.conf", *flags)
    lines = (folder / "run/metrics.jsonl").read_text().splitlines()
    ours = torch.tensor([json.loads(line)["loss"] for line in lines])
    theirs = fine_tune(model, inputs, labels, rate=RATE, batch=BATCH)
    print(f"the loss goes from {theirs[0]:.4f} to {theirs[-1]:.4f}")
    return float((ours - theirs).abs().max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lamina")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--fine-tune", type=Path, metavar="TABLE")
    asked = parser.parse_args()
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    for source in asked.models:
        with tempfile.TemporaryDirectory() as folder:
            if asked.fine_tune:
                difference = compare_losses(asked.lamina, source, asked.fine_tune, Path(folder))
            else:
                difference = compare_outputs(asked.lamina, source, Path(folder))
        print(f"{source}: {difference:.1e}")


if __name__ == "__main__":
    main()
