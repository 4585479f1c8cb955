"""`transformers` loads each exported folder, and gives what `predict` does."""

from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from safetensors.numpy import load_file

TEXTS = ["good bad", "bad", "a good bad"]
FAST = {"updater__learning_rate__base_lr": 0.01}


def load_exported(lamina, model, loader):
    lamina("export", model, "--format", "huggingface", "-o", "exported")
    loaded, found = loader.from_pretrained("exported", output_loading_info=True)
    assert not any(found.values()), found
    return loaded.eval()


def logits_of(lamina, model, path):
    lamina("predict", model, path, "--layer", "logits", "-o", "ours.npy", "--device", "cpu")
    return np.load("ours.npy")


@pytest.mark.parametrize("name", ["bert", "bert_sentences", "roberta", "gpt2"])
def test_a_classifier_from_fit(lamina, root, name):
    rows = [f"{TEXTS[i % 3]} {'a ' * (i % 5)},{'xyz'[i % 3]}" for i in range(45)]
    Path("t.csv").write_text("\n".join(["text,label", *rows]) + "\n")
    source = root / "test/huggingface/models" / name
    lamina("fit", "t.csv", "--target=label", "--from", source, "--effort=quick", **FAST)
    model = "runs/t/model.safetensors"
    theirs = load_exported(lamina, model, transformers.AutoModelForSequenceClassification)
    tokenizer = transformers.AutoTokenizer.from_pretrained("exported")
    assert theirs.config.id2label == {0: "x", 1: "y", 2: "z"}
    Path("texts.txt").write_text("\n".join(TEXTS) + "\n")
    for text, ours in zip(TEXTS, logits_of(lamina, model, "texts.txt"), strict=True):
        logits = theirs(**tokenizer(text, return_tensors="pt")).logits
        np.testing.assert_allclose(logits.detach()[0], ours, atol=1e-4)


@pytest.mark.parametrize("name", ["llama", "llama3_sharded", "llama_linear"])
def test_a_language_model_after_lora(lamina, root, name):
    ids = np.random.default_rng(0).integers(0, 24, (8, 7))
    np.save("ids.npy", ids)
    np.save("next.npy", np.roll(ids, -1, 1))
    lamina("import", root / "test/huggingface/models" / name, "-o", "imported", "--length=7")
    settings = {"lora__rank": 2, "layer__data__store_conf__label_path": "next.npy"}
    lamina("train", "imported/job.conf", "--workspace=run", **settings, **FAST)
    theirs = load_exported(lamina, "run/model.safetensors", transformers.AutoModelForCausalLM)
    ours = logits_of(lamina, "run/model.safetensors", "ids.npy")
    np.testing.assert_allclose(theirs(torch.from_numpy(ids)).logits.detach(), ours, atol=1e-4)


def test_an_image_classifier(lamina, root):
    folder = root / "test/huggingface/models/vit"
    expected = load_file(folder / "expected.safetensors")
    lamina("import", folder, "-o", "imported")
    loader = transformers.AutoModelForImageClassification
    theirs = load_exported(lamina, "imported/model.safetensors", loader)
    processor = transformers.ViTImageProcessorPil.from_pretrained("exported")
    inputs = processor(list(expected["inputs"].transpose(0, 2, 3, 1)), return_tensors="pt")
    np.testing.assert_allclose(theirs(**inputs).logits.detach(), expected["outputs"], atol=1e-5)
