"""Writes test/huggingface/models: tiny random models, and what `transformers` computes with them.

    scripts/python.sh test/huggingface/make_models.py

Beside each model, expected.safetensors has a batch of `inputs`, the `outputs` for it, and for a
model with a loss its `labels` and the `losses` of 50 steps of AdamW on those rows, four at a time.
"""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from safetensors.torch import load_file, save_file

MODELS = Path(__file__).resolve().parent / "models"
WORDS = ["good", "bad", "film", "a", "very", "the", "plot", "is", "not", "fun", "dull", "##s"]
TEXTS = ["A gripping, funny film.", "The plot goes nowhere, and the café scenes never end.", "No"]
VOCABULARY, ROWS, LENGTH, BATCH, STEPS = 24, 8, 7, 4, 50

SIZES = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
ENCODER = SIZES | {"intermediate_size": 12, "hidden_dropout_prob": 0}
ENCODER |= {"attention_probs_dropout_prob": 0}
BERT = ENCODER | {"vocab_size": VOCABULARY, "max_position_embeddings": 12}
DISTILBERT = {"dim": 8, "n_layers": 2, "n_heads": 2, "hidden_dim": 12, "vocab_size": VOCABULARY}
DISTILBERT |= {"max_position_embeddings": 12, "dropout": 0, "attention_dropout": 0}
DISTILBERT |= {"seq_classif_dropout": 0}
DECODER = {"vocab_size": VOCABULARY, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": None}
GPT2 = DECODER | {"n_embd": 8, "n_layer": 2, "n_head": 2, "n_positions": 12, "n_inner": 12}
GPT2 |= {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
LLAMA = DECODER | SIZES | {"intermediate_size": 12, "max_position_embeddings": 64}
LLAMA3_ROPE = {"rope_type": "llama3", "rope_theta": 50.0, "factor": 8.0, "low_freq_factor": 1.0}
LLAMA3_ROPE |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
MOODS = {"id2label": {0: "sad", 1: "calm", 2: "glad"}}


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value, indent=1) + "\n")


def add_word_pieces(folder: Path) -> None:
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    (folder / "vocab.txt").write_text("\n".join(tokens) + "\n")


def add_byte_pairs(folder: Path) -> None:
    tokens = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>", *"abdgoĠ"]
    tokens += ["go", "od", "good", "Ġb", "ad", "Ġbad"]
    write_json(folder / "vocab.json", {token: i for i, token in enumerate(tokens)})
    (folder / "merges.txt").write_text("#version: 0.2\ng o\no d\ngo od\nĠ b\na d\nĠb ad\n")


def add_sentence_modules(folder: Path) -> None:
    add_word_pieces(folder)
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    modules = [{"path": p, "type": f"sentence_transformers.models.{t}"} for t, p in paths.items()]
    write_json(folder / "modules.json", modules)
    write_json(folder / "1_Pooling/config.json", {"pooling_mode_mean_tokens": True})
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 10})


def use_tensorflow_names(folder: Path) -> None:
    path = folder / "model.safetensors"
    tensors = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor.clone()
        for name, tensor in load_file(path).items()
    }
    save_file(tensors, path, {"format": "pt"})


def use_old_rope_names(folder: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    rope = config.pop("rope_parameters")
    config["rope_theta"] = rope["rope_theta"]
    config["rope_scaling"] = {"type": rope["rope_type"], "factor": rope["factor"]}
    write_json(folder / "config.json", config)


def add_image_settings(folder: Path) -> None:
    settings = {"size": 8, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.25]}
    write_json(folder / "preprocessor_config.json", settings)


@dataclass
class Case:
    kind: Any
    settings: dict[str, Any]
    finish: Callable[[Path], None] = lambda _: None
    dtype: torch.dtype = torch.float32
    shard_bytes: int = 10**9


CASES = {
    "bert": Case(hf.BertForSequenceClassification, BERT | MOODS, add_word_pieces),
    "bert_masked": Case(hf.BertForMaskedLM, BERT | {"num_hidden_layers": 1}, use_tensorflow_names),
    "bert_sentences": Case(hf.BertModel, BERT, add_sentence_modules),
    "distilbert": Case(hf.DistilBertForSequenceClassification, DISTILBERT, dtype=torch.float16),
    "roberta": Case(
        hf.RobertaForSequenceClassification, BERT | {"type_vocab_size": 1}, add_byte_pairs
    ),
    "gpt2": Case(hf.GPT2LMHeadModel, GPT2, add_byte_pairs),
    "gpt2_classifier": Case(hf.GPT2ForSequenceClassification, GPT2 | {"pad_token_id": 1}),
    "llama": Case(
        hf.LlamaForCausalLM,
        LLAMA | {"num_key_value_heads": 1, "tie_word_embeddings": True},
        dtype=torch.bfloat16,
    ),
    "llama3_sharded": Case(
        hf.LlamaForCausalLM,
        LLAMA | {"head_dim": 8, "rope_parameters": LLAMA3_ROPE},
        shard_bytes=4000,
    ),
    "llama_linear": Case(
        hf.LlamaForCausalLM,
        LLAMA | {"rope_parameters": {"rope_type": "linear", "rope_theta": 20.0, "factor": 3.0}},
        use_old_rope_names,
    ),
    "vit": Case(
        hf.ViTForImageClassification,
        ENCODER | MOODS | {"image_size": 8, "patch_size": 4},
        add_image_settings,
    ),
}


def draw_inputs(folder: Path, config: Any) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    """The rows as Lamina takes them, and as `transformers` does."""
    if config.model_type == "vit":
        images = torch.randint(0, 256, (ROWS, 8, 8, 3), dtype=torch.uint8)
        processor = hf.ViTImageProcessorPil.from_pretrained(folder)
        pixels = processor(list(images.numpy()), return_tensors="pt")["pixel_values"]
        return images.permute(0, 3, 1, 2).contiguous(), {"pixel_values": pixels}
    ids = torch.randint(3, VOCABULARY, (ROWS, LENGTH))
    real = torch.arange(LENGTH) < torch.tensor([7, 3, 5, 2, 7, 6, 4, 7])[:, None]
    padded = ids.where(real, config.pad_token_id or 0)
    return ids.where(real, -1).int(), {"input_ids": padded, "attention_mask": real.long()}


def embed(model: Any, inputs: dict[str, torch.Tensor], normalises: bool) -> torch.Tensor:
    real = inputs["attention_mask"][..., None]
    mean: torch.Tensor = (model.base_model(**inputs).last_hidden_state * real).sum(1) / real.sum(1)
    return torch.nn.functional.normalize(mean) if normalises else mean


def fine_tune(
    model: Any,
    inputs: dict[str, torch.Tensor],
    labels: torch.Tensor,
    *,
    rate: float = 3e-3,
    batch: int = BATCH,
) -> torch.Tensor:
    """The losses under the updater of an imported job, but at a fixed rate, and with no dropout."""
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 0.01},
        {"params": [p for p in model.parameters() if p.dim() == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=rate)
    losses = []
    for step in range(STEPS):
        rows = slice(step * batch % len(labels), step * batch % len(labels) + batch)
        logits = model(**{name: value[rows] for name, value in inputs.items()}).logits
        loss = torch.nn.functional.cross_entropy(
            logits.flatten(0, -2), labels[rows].flatten().long(), ignore_index=-1
        )
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        losses.append(loss.item())
    return torch.tensor(losses)


def write_case(folder: Path, case: Case) -> None:
    torch.manual_seed(0)
    model = case.kind(case.kind.config_class(**case.settings))
    # The library starts biases at 0 and norms at 1, which would hide a wrong mapping.
    for name, param in model.named_parameters():
        is_scale = param.dim() == 1 and name.endswith("weight")
        torch.nn.init.normal_(param, 1 if is_scale else 0, 0.4)
    model.to(case.dtype).save_pretrained(folder, max_shard_size=case.shard_bytes)
    case.finish(folder)

    model = case.kind.from_pretrained(folder, dtype=torch.float32).eval()
    rows, inputs = draw_inputs(folder, model.config)
    expected = {"inputs": rows}
    if case.kind in (hf.BertModel, hf.BertForMaskedLM):
        expected["outputs"] = embed(model, inputs, (folder / "modules.json").exists()).detach()
    else:
        logits = expected["outputs"] = model(**inputs).logits.detach()
        if logits.dim() == 2:
            expected["labels"] = torch.arange(ROWS).int() % logits.shape[1]
        else:
            expected["labels"] = torch.nn.functional.pad(rows[:, 1:], (0, 1), value=-1)
        expected["losses"] = fine_tune(model, inputs, expected["labels"])
    save_file(expected, folder / "expected.safetensors")


def write_published_embeddings(name: str) -> None:
    inputs = hf.AutoTokenizer.from_pretrained(name)(TEXTS, padding=True, return_tensors="pt")
    outputs = embed(hf.AutoModel.from_pretrained(name), dict(inputs), True).detach()
    path = MODELS / f"{Path(name).name}.safetensors"
    save_file({"outputs": outputs}, path, {"texts": "\n".join(TEXTS) + "\n"})


if __name__ == "__main__":
    hf.logging.disable_progress_bar()
    shutil.rmtree(MODELS, ignore_errors=True)
    for case_name, each in CASES.items():
        write_case(MODELS / case_name, each)
    write_published_embeddings("sentence-transformers/all-MiniLM-L6-v2")
