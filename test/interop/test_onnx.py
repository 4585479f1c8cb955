"""ONNX's checker accepts each export, and ONNX Runtime gives what `predict` does."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import load_file

CONF = Path(__file__).resolve().parents[2] / "conf"
MODEL = "run/model.safetensors"
RANDOM = np.random.default_rng(0)


def exported(lamina):
    lamina("export", MODEL, "-o", "model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    assert onnx.load("model.onnx").opset_import[0].version == 17
    return onnxruntime.InferenceSession("model.onnx")


def assert_same(lamina, session, inputs, path):
    lamina("predict", MODEL, path, "-o", "ours.npy", "--device", "cpu")
    np.testing.assert_allclose(session.run(None, inputs)[0], np.load("ours.npy"), 1e-4, 1e-4)


def assert_same_on_arrays(lamina, draw):
    session = exported(lamina)
    (given,) = session.get_inputs()
    for rows in (1, 5):
        x = draw((rows, *given.shape[1:])).astype(np.float32)
        np.save("x.npy", x)
        assert_same(lamina, session, {given.name: x}, "x.npy")


@pytest.mark.parametrize("job", sorted(CONF.rglob("*.conf")), ids=lambda path: path.stem)
def test_every_ready_job(lamina, job):
    settings = {"train_steps": 3, "test_steps": 1, "layer__data__store_conf__batchsize": 4}
    settings |= {"checkpoint_path": "", "precision": "kFP32"}
    Path("input.txt").write_text("To be, or not to be, that is the question. " * 80)
    for folder in (f"images/{part}/{label}" for part in ("train", "test") for label in range(10)):
        os.makedirs(folder)
        Image.fromarray(RANDOM.integers(0, 256, (9, 9, 3), np.uint8)).save(f"{folder}/a.png")
    for part in ("train", "test"):
        for kind, values in (("images", 256), ("masks", 2)):
            os.makedirs(f"data/{part}/{kind}")
            pixels = RANDOM.integers(0, values, (9, 9), np.uint8)
            Image.fromarray(pixels).save(f"data/{part}/{kind}/a.png")
    os.makedirs("cifar-10-batches-bin")
    for name in ("data_batch_1", "test_batch"):
        records = RANDOM.integers(0, 256, (8, 1 + 3072), np.uint8)
        records[:, 0] %= 10
        records.tofile(f"cifar-10-batches-bin/{name}.bin")
    if job.stem == "cifar10_fast":  # Its rates suit batches of 2,000.
        settings["updater__learning_rate__warmup_steps"] = 1000
    lamina("train", job, "--workspace", "run", "--device", "cpu", **settings)
    limit = 15 if "char" in job.stem else 256
    assert_same_on_arrays(lamina, lambda shape: RANDOM.integers(0, limit, shape))


@pytest.mark.parametrize("loss", ["kSoftmaxLoss", "kSigmoidLoss", "kMSELoss"])
def test_an_ensemble(lamina, loss):
    np.save("train_x.npy", RANDOM.normal(size=(8, 6)).astype(np.float32))
    labels = np.arange(8) % 3
    np.save(
        "train_y.npy", labels if loss == "kSoftmaxLoss" else np.eye(3, dtype=np.float32)[labels]
    )
    Path("job.conf").write_text(f"""
        train_steps: 4  ensemble {{ size: 3 }}
        updater {{ type: kSGD learning_rate {{ base_lr: 0.1 }} }}
        neuralnet {{
          layer {{ name: "data" type: kArrayInput include: kTrain
                   store_conf {{ path: "train_x.npy" label_path: "train_y.npy" batchsize: 4 }} }}
          layer {{ name: "fc1" type: kInnerProduct innerproduct_conf {{ num_output: 5 }} }}
          layer {{ name: "norm" type: kBatchNorm }}
          layer {{ name: "fc2" type: kInnerProduct innerproduct_conf {{ num_output: 3 }} }}
          layer {{ name: "loss" type: {loss} }}
        }}""")
    lamina("train", "job.conf", "--workspace", "run", "--device", "cpu")
    assert_same_on_arrays(lamina, lambda shape: RANDOM.normal(size=shape))


def test_a_plugins_layer_exports_itself(lamina, build):
    np.save("train_x.npy", RANDOM.normal(size=(8, 6)).astype(np.float32))
    np.save("train_y.npy", np.arange(8) % 3)
    plugin = build / "lib/test-plugins/libfrom_ops.so"
    Path("job.conf").write_text(f"""
        plugin: "{plugin}"  train_steps: 2
        updater {{ type: kSGD learning_rate {{ base_lr: 0.1 }} }}
        neuralnet {{
          layer {{ name: "data" type: kArrayInput include: kTrain
                   store_conf {{ path: "train_x.npy" label_path: "train_y.npy" batchsize: 4 }} }}
          layer {{ name: "gate" user_type: "gated" }}
          layer {{ name: "loss" type: kSoftmaxLoss }}
        }}""")
    lamina("train", "job.conf", "--workspace", "run", "--device", "cpu")
    assert_same_on_arrays(
        lambda *arguments: lamina(*arguments, "--plugin", plugin),
        lambda shape: RANDOM.normal(size=shape),
    )


@pytest.mark.parametrize(
    "layer",
    [
        *(
            f"k{name}"
            for name in ["SiLU", "Mish", "ELU", "SELU", "HardSwish", "GELUTanh", "PReLU", "RMSNorm"]
        ),
        "kStochasticDepth",
        "kStopGradient",
        "kScale scale_conf { factor: 2 shift: 1 }",
        "kGroupNorm groupnorm_conf { groups: 2 }",
        "kPermute permute_conf { order: [0, 3, 1, 2] }",
        "kReduce reduce_conf { method: MIN axis: [1, 3] }",
        "kParameter parameter_conf { shape: [2, 3] initial: 1 }",
        *(
            f"""kFormula srclayers: ["data", "few"] formula_conf {{ input: ["x", "y"]
                expression: "{expression}" learn {{ name: "w" shape: [4, 1, 1] init: 0.5 }} }}"""
            for expression in [
                "sign(x) * floor(y) + abs(w) - exp(x) / sqrt(1 + y * y) + log1p(abs(x)) * log(w)",
                "sin(x) * cos(y) + erf(w * x) + gelu(x) + relu(y) + pow(1 + abs(x), y) + expm1(y)",
                "where(x < y || x >= 1, min(x, w), max(y, 0)) + clamp(x, -1, w) + (x != y) + (x == x)",
                "sum(x * w, 1) + mean(y, -1) * amax(x, 2, 3) + sum(w, 1)",
            ]
        ),
    ],
    ids=lambda layer: layer.split()[0],
)
def test_formulas(lamina, layer):
    np.save("train_x.npy", RANDOM.normal(size=(8, 4, 3, 5)).astype(np.float32))
    np.save("train_y.npy", np.arange(8) % 3)
    few = 'layer { name: "few" type: kReduce reduce_conf { axis: [1, 2] } }'
    Path("job.conf").write_text(f"""
        train_steps: 2  updater {{ type: kSGD learning_rate {{ base_lr: 0.01 }} }}
        neuralnet {{
          layer {{ name: "data" type: kArrayInput include: kTrain
                   store_conf {{ path: "train_x.npy" label_path: "train_y.npy" batchsize: 4 }} }}
          {few if "few" in layer else ""}
          layer {{ name: "tested" type: {layer} }}
          layer {{ name: "fc" type: kInnerProduct innerproduct_conf {{ num_output: 3 }} }}
          layer {{ name: "loss" type: kNLLLoss }}
        }}""")
    lamina("train", "job.conf", "--workspace", "run", "--device", "cpu")
    assert_same_on_arrays(lamina, lambda shape: RANDOM.normal(size=shape))


def assert_same_on_padded_ids(lamina, layers):
    ids = RANDOM.integers(0, 9, (8, 5))
    ids[np.arange(5) >= np.array([5, 1, 3, 0, 4, 5, 2, 3])[:, None]] = -1
    np.save("ids.npy", ids)
    np.save("labels.npy", np.arange(8) % 3)
    Path("job.conf").write_text(f"""
        train_steps: 2  updater {{ type: kSGD learning_rate {{ base_lr: 0.01 }} }}
        neuralnet {{
          layer {{ name: "data" type: kArrayInput include: kTrain store_conf {{
                   path: "ids.npy" label_path: "labels.npy" batchsize: 4 integers: true }} }}
          layer {{ name: "lengths" type: kLengths }}
          layer {{ name: "embed" type: kEmbedding srclayers: "data"
                   embedding_conf {{ vocab_size: 9 feature_dim: 6 padding_id: -1 }} }}
          {layers}
          layer {{ name: "loss" type: kNLLLoss }}
        }}""")
    lamina("train", "job.conf", "--workspace", "run", "--device", "cpu")
    assert_same(lamina, exported(lamina), {"data": ids}, "ids.npy")


@pytest.mark.parametrize(
    ("attention", "pooling"),
    [
        ('srclayers: ["qkv", "lengths"] attention_conf { heads: 4 }', "MEAN"),
        ('srclayers: ["qkv", "lengths"] attention_conf { heads: 2 kv_heads: 1 scale: 2 }', "MAX"),
        ('srclayers: ["qkv", "lengths"] attention_conf { heads: 2 causal: true }', "FIRST"),
        ("attention_conf { heads: 4 kv_heads: 1 causal: true rotary_base: 10 }", "LAST"),
        ("attention_conf { heads: 2 rotary_frequency: [1, 0.3] }", "MEAN"),
        ('srclayers: ["few", "qkv", "lengths"] attention_conf { heads: 3 }', "LAST"),
    ],
    ids=["lengths", "grouped", "causal", "rotary", "frequencies", "cross"],
)
@pytest.mark.parametrize("pools_by_length", [True, False])
def test_sequence_layers(lamina, attention, pooling, pools_by_length):
    few = 'layer { name: "few" type: kInnerProduct innerproduct_conf { num_output: 12 axis: -1 } }'
    pooled = 'srclayers: ["attention", "lengths"]' if pools_by_length else ""
    assert_same_on_padded_ids(
        lamina,
        f"""layer {{ name: "positions" type: kPositions positions_conf {{ size: 9 offset: 2 }} }}
            layer {{ name: "qkv" type: kInnerProduct innerproduct_conf {{ num_output: 24 axis: -1 }} }}
            {few if "few" in attention else ""}
            layer {{ name: "attention" type: kAttention {attention} }}
            layer {{ name: "pool" type: kTimePooling {pooled} timepooling_conf {{ method: {pooling} }} }}""",
    )


@pytest.mark.parametrize("cell", ["GRU", "LSTM"])
@pytest.mark.parametrize("sources", ['"embed"', '["embed", "lengths"]'], ids=["whole", "lengths"])
@pytest.mark.parametrize("bidirectional", ["false", "true"])
@pytest.mark.parametrize("last_step", ["false", "true"])
def test_recurrent_layers(lamina, cell, sources, bidirectional, last_step):
    assert_same_on_padded_ids(
        lamina,
        f"""layer {{ name: "cell" type: k{cell} srclayers: {sources} {cell.lower()}_conf {{
                     dim_hidden: 4 bidirectional: {bidirectional} last_step: {last_step} }} }}
            layer {{ name: "flat" type: kReshape reshape_conf {{ shape: -1 }} }}""",
    )


@pytest.mark.parametrize("name", ["bert", "bert_sentences", "distilbert", "roberta", "vit"])
def test_an_imported_encoder(lamina, root, name):
    folder = root / "test/huggingface/models" / name
    rows = load_file(folder / "expected.safetensors")["inputs"]
    lamina("import", folder, "-o", "run", *([] if name == "vit" else ["--length", rows.shape[1]]))
    np.save("rows.npy", rows)
    given = rows.astype(np.float32 if name == "vit" else np.int64)
    assert_same(lamina, exported(lamina), {"data": given}, "rows.npy")


def test_the_bilinear_example(lamina, build, root):
    shutil.copytree(root / "examples/bilinear_layer", ".", dirs_exist_ok=True)
    plugin = shutil.copy(build / "lib/test-plugins/libbilinear.so", ".")
    lamina("train", "job.conf", "--workspace", "run", "--device", "cpu", epochs=1)
    assert_same_on_arrays(
        lambda *arguments: lamina(*arguments, "--plugin", plugin),
        lambda shape: RANDOM.normal(size=shape),
    )


def test_named_inputs_and_outputs(lamina):
    inputs = {
        "data": RANDOM.normal(size=(8, 6)).astype(np.float32),
        "ids": RANDOM.integers(0, 9, (8, 2)),
    }
    for name, rows in (inputs | {"labels": np.arange(8) % 3}).items():
        np.save(f"{name}.npy", rows)
    Path("job.conf").write_text("""
        train_steps: 2  updater { type: kSGD learning_rate { base_lr: 0.1 } }
        neuralnet {
          output: ["kind", "vector", "ids"]
          layer { name: "data" type: kArrayInput include: kTrain store_conf {
                  path: "data.npy" label_path: "labels.npy" batchsize: 4
                  array { name: "ids" path: "ids.npy" integers: true } } }
          layer { name: "parts" type: kSlice srclayers: "ids" slice_conf { slice_dim: 1 size: [1, 1] } }
          layer { name: "vector" type: kEmbedding embedding_conf { vocab_size: 9 feature_dim: 3 } }
          layer { name: "all" type: kConcate srclayers: ["data", "vector", "parts:1"] concate_conf { concate_dim: 1 } }
          layer { name: "fc" type: kInnerProduct innerproduct_conf { num_output: 3 } }
          layer { name: "kind" type: kSoftmaxLoss }
        }""")
    lamina("train", "job.conf", "--workspace", "run", "--device", "cpu")
    session = exported(lamina)
    assert [each.type for each in session.get_inputs()] == ["tensor(float)", "tensor(int64)"]
    lamina(
        "predict", MODEL, "ids=ids.npy", "data=data.npy", "-o", "p_{output}.npy", "--device", "cpu"
    )
    # In ONNX, an output cannot have the name of an input.
    for name, in_onnx in {"kind": "kind", "vector": "vector", "ids": "ids_1"}.items():
        np.testing.assert_allclose(
            session.run([in_onnx], inputs)[0], np.load(f"p_{name}.npy"), 1e-4, 1e-4
        )


POOL = "type: kPooling pooling_conf { kernel_x: 2 pad: 1 "
GRU = "type: kGRU gru_conf { dim_hidden: 4 "
LAYERS = {
    (4, 6, 7): [
        "type: kCudnnConv convolution_conf { num_filters: 6 groups: 2 kernel_x: 2 pad_y: 2 dilation_y: 2 stride_x: 2 }",
        POOL + "}",
        POOL + "ceil_mode: true stride: 3 }",
        POOL + "pool: AVG ceil_mode: true }",
        POOL + "pool: AVG count_padding: false }",
        "type: kCudnnPool pooling_conf { global: true }",
        "type: kLRN lrn_conf { local_size: 3 }",
        "type: kCudnnLRN lrn_conf { local_size: 4 knorm: 2 }",
        "type: kImagePreprocess rgbimage_conf { cropsize: 3 scale: 0.5 }",
        "type: kBM",
        "type: kLayerNorm layernorm_conf { axis: 2 }",
        "type: kLayerScale layerscale_conf { initial: 0.5 }",
        "type: kSoftmax softmax_conf { axis: 1 }",
        "type: kCudnnSoftmax",
        "type: kLogSoftmax",
        "type: kTrace trace_conf { offset: -2 axis1: 3 axis2: 1 }",
        "type: kTrace trace_conf { offset: 9 }",
        "type: kInnerProduct innerproduct_conf { num_output: 3 axis: 2 transpose: true }",
        'type: kConcate srclayers: ["data", "data"] concate_conf { concate_dim: -1 }',
        "type: kSlice slice_conf { slice_dim: 2 size: [2, 4] }",
        'type: kAdd srclayers: ["data", "data", "data"] add_conf { mean: true }',
    ],
    (5, 3): [
        "type: kConvolution convolution_conf { num_filters: 2 }",
        "type: kReLU relu_conf { negative_slope: 0.2 }",
        "type: kSoftReLU softrelu_conf { threshold: 1 }",
        "type: kCudnnActivation activation_conf { type: STANH }",
        "type: kGELU",
        "type: kTanh",
        "type: kTrace",
        "type: kBatchNorm",
        GRU + "}",
        GRU + "bias_term: false last_step: true }",
        "type: kLSTM lstm_conf { dim_hidden: 4 }",
        "type: kCudnnLSTM lstm_conf { dim_hidden: 4 last_step: true }",
    ],
    (4,): [GRU + '} srclayers: ["data", "data"]', "type: kOneHot onehot_conf { vocab_size: 7 }"],
}


@pytest.mark.parametrize(("row", "layer"), [(r, each) for r in LAYERS for each in LAYERS[r]])
def test_every_layer(lamina, row, layer):
    def draw(shape):
        return RANDOM.integers(0, 7, shape) if "OneHot" in layer else 2 * RANDOM.normal(size=shape)

    np.save("train.npy", draw((8, *row)).astype(np.float32))
    Path("job.conf").write_text(f"""train_steps: 3 updater {{ type: kSGD }} neuralnet {{
        layer {{ name: "data" type: kArrayInput store_conf {{ path: "train.npy" batchsize: 4 }} }}
        layer {{ name: "it" {layer} }}
        layer {{ name: "loss" type: kMSELoss srclayers: ["it:0", "twice"] }}
        layer {{ name: "twice" type: kAdd srclayers: ["it:0", "it:0"] }} }}""")
    lamina("train", "job.conf", "--workspace", "run", "--device", "cpu")
    assert_same_on_arrays(lamina, draw)


@pytest.mark.parametrize("target", ["label", "amount"])
def test_a_table(lamina, target):
    rows = 200
    when = pd.Timestamp("1999-11-05") + pd.to_timedelta(RANDOM.integers(0, 90000, rows), "h")
    table = pd.DataFrame({"x": RANDOM.normal(1000, 5, rows).round(1), "when": when})
    table["colour"] = RANDOM.choice(["Red", "red", "green", "", "NA"], rows)
    table["flag"] = RANDOM.choice(["Yes", "No", ""], rows)
    table["amount"] = (table.x + 3 * RANDOM.normal(size=rows)).round()
    table["label"] = np.where(table.x > 1000, "<b>", 'é"')
    table.loc[::7, ["x", "when"]] = -99, pd.NaT
    table.to_csv("table.csv", index=False)
    flags = ["--target", target, "--missing=-99", "--workspace", "run", "--device", "cpu"]
    lamina("fit", "table.csv", *flags, layer__data__table_conf__bins=8)
    table.loc[1, "colour"] = "mauve"
    table.to_csv("table.csv", index=False)

    session = exported(lamina)
    inputs = {}
    for given in session.get_inputs():
        name, _, part = given.name.partition(".")
        column = getattr(table[name].dt, part) if part else table[name]
        inputs[given.name] = column.to_numpy(object if "string" in given.type else np.float32)[
            :, None
        ]
    assert_same(lamina, session, inputs, "table.csv")
    if target == "label":
        assert json.loads(session.get_modelmeta().custom_metadata_map["class_names"]) == [
            "<b>",
            'é"',
        ]


def test_a_table_with_statistics_several_targets_and_quantiles(lamina):
    rows = 1500
    item, shop = RANDOM.integers(0, 90, rows), RANDOM.integers(0, 20, rows)
    table = pd.DataFrame({"item": [f"i{i}" for i in item], "shop": [f"s{i}" for i in shop]})
    table["x"] = np.where(RANDOM.random(rows) < 0.3, 0.1, RANDOM.normal(size=rows).round(3))
    table["sold"] = RANDOM.poisson(np.exp(table.x + item % 3 - 1))
    table["kind"] = np.where((item + shop) % 4 == 0, "rare", "usual")
    table.loc[::9, ["item", "x"]] = "", np.nan
    table.to_csv("table.csv", index=False)
    flags = ["--target", "sold", "--target", "kind", "--column", "sold=number", "--loss", "poisson"]
    flags += ["--quantiles", "0.1,0.11,0.9", "--metric", "f1", "--effort", "quick"]
    flags += ["--workspace", "run", "--device", "cpu"]
    lamina("fit", "table.csv", *flags, layer__data__table_conf__category_pairs=1)
    table.loc[1:4, "item"] = "new"
    table.loc[3:6, "shop"] = ["", "new", "", "new"]
    table.to_csv("table.csv", index=False)

    session = exported(lamina)
    inputs = {name: table[name].to_numpy(object)[:, None] for name in ("item", "shop")}
    inputs["x"] = table.x.to_numpy(np.float32)[:, None]
    lamina("predict", MODEL, "table.csv", "-o", "ours.csv", "--device", "cpu")
    ours = pd.read_csv("ours.csv")
    columns = {
        "output_sold": ["prediction_sold"],
        "quantiles_sold": ["q0.1_sold", "q0.11_sold", "q0.9_sold"],
        "probabilities_kind": ["p_rare_kind", "p_usual_kind"],
    }
    for name, theirs in zip(columns, session.run(list(columns), inputs), strict=True):
        np.testing.assert_allclose(theirs, ours[columns[name]], 1e-4, 1e-4)
    metadata = session.get_modelmeta().custom_metadata_map
    weighted = theirs * json.loads(metadata["decision_weights.probabilities_kind"])
    assert list(np.array(["rare", "usual"])[weighted.argmax(1)]) == list(ours.prediction_kind)


@pytest.mark.parametrize("exact", [[], ["--exact-labels"]])
def test_a_table_in_every_spelling_of_its_training_file(lamina, exact):
    words = ["été", "ÉTÉ", " Private", "McDonald", "mcDONALD   ", "new york", "  ?", "nUll"]
    table = pd.DataFrame({"c": words * 12, "flag": [" yes", "nO  ", "YES"] * 32})
    table["y"] = np.arange(96) % 8 + np.arange(96) % 3 / 2
    table.to_csv("table.csv", index=False)
    lamina("fit", "table.csv", "--target", "y", "--workspace", "run", "--device", "cpu", *exact)
    table.loc[:2, "c"] = "Été", "New York", "PRIVATE "
    table.to_csv("table.csv", index=False)
    inputs = {name: table[name].to_numpy(object)[:, None] for name in ("c", "flag")}
    assert_same(lamina, exported(lamina), inputs, "table.csv")
