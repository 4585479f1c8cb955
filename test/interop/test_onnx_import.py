"""Nets that PyTorch exports, imported and compared with ONNX Runtime."""

import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn
from torch.nn import functional as F
from torchvision import models
from torchvision.models import convnext, segmentation

IMAGE = (3, 64, 64)


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"), nn.Mish())
        self.middle = nn.Sequential(nn.Conv2d(8, 12, 4, padding="same"), nn.GroupNorm(3, 12))
        self.up = nn.ConvTranspose2d(12, 4, 3, 2, 1, 1)
        self.out = nn.Sequential(nn.InstanceNorm2d(24, affine=True), nn.Conv2d(24, 3, 1))

    def forward(self, x):
        skip = self.down(x)
        low = F.leaky_relu(self.middle(F.max_pool2d(skip, 2)), 0.2)
        smooth = F.interpolate(low, scale_factor=2, mode="bilinear", align_corners=True)
        return self.out(torch.cat([skip, self.up(low), smooth + F.interpolate(low, 64)], 1))


class Sequences(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Sequential(nn.Conv1d(5, 6, 3, 2, 1), nn.PReLU(6), nn.AvgPool1d(2))
        self.lstm = nn.LSTM(6, 7, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(14, 8, batch_first=True)
        self.out = nn.Linear(8, 3)

    def forward(self, x):
        return self.out(self.gru(self.lstm(self.conv(x).transpose(1, 2))[0])[1][0]).softmax(-1)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(12))
        self.qkv, self.out = nn.Linear(12, 36), nn.Linear(12, 12)

    def forward(self, x):
        normed = x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * self.gain
        q, k, v = self.qkv(normed).unflatten(-1, (3, 2, 6)).permute(2, 0, 3, 1, 4)
        y = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + F.gelu(self.out(y.transpose(1, 2).flatten(2)), approximate="tanh")


def small_convnext():
    stages = [convnext.CNBlockConfig(8, 16, 1), convnext.CNBlockConfig(16, None, 2)]
    return models.ConvNeXt(stages, layer_scale=0.5)


def of_timm(name, **settings):
    return lambda: timm.create_model(name, num_classes=10, **settings)


# The net, its rows, and layers that its job must have, or with "no " must not.
NETS = {
    "resnet50": (models.resnet50, IMAGE, "kAdd kReLU no kFormula"),
    "mobilenet_v2": (models.mobilenet_v2, IMAGE, "kAdd"),
    "mobilenet_v3": (models.mobilenet_v3_small, IMAGE, "kHardSwish"),
    "efficientnet": (models.efficientnet_b0, IMAGE, "kSiLU kSigmoid"),
    "convnext": (small_convnext, IMAGE, "kLayerNorm kGELU"),
    "shufflenet": (models.shufflenet_v2_x0_5, IMAGE, "kPermute"),
    "squeezenet": (models.squeezenet1_1, IMAGE, "kConcate"),
    "vit": (lambda: models.VisionTransformer(64, 16, 2, 2, 16, 32), IMAGE, "kAttention no kMatMul"),
    "lraspp": (
        lambda: segmentation.lraspp_mobilenet_v3_large(weights_backbone=None),
        IMAGE,
        "kResize",
    ),
    "timm_vit": (
        of_timm("vit_small_patch16_224", img_size=64, depth=2),
        IMAGE,
        "kAttention kGELU no kMatMul",
    ),
    "timm_convnext": (of_timm("convnextv2_atto"), IMAGE, "kLayerNorm"),
    "timm_same_padding": (of_timm("tf_efficientnet_lite0"), IMAGE, "kPad"),
    "timm_mixer": (of_timm("mixer_s32_224", img_size=64), IMAGE, "kGELU"),
    "unet": (UNet, IMAGE, "kTransposedConvolution kGroupNorm kMish kResize"),
    "sequences": (Sequences, (5, 20), "kLSTM kGRU"),
    "decoder": (Decoder, (9, 12), "kAttention kRMSNorm kGELUTanh no kMatMul"),
}
# The exporter, its opset, and the batch, which is free if it is None.
EXPORTS = {"old": (False, 14, None), "one_row": (False, 17, 1), "new": (True, 20, None)}


def untidy(net):
    """Gives the norms and the biases values that a mistake would show in."""
    for name, value in net.state_dict().items():
        if value.is_floating_point() and (value.dim() < 2 or value.std() == 0):
            value += 0.1 * (torch.rand_like(value) if "var" in name else torch.randn_like(value))
    return net.eval()


def export(net, row, dynamo, opset, batch):
    free = {"dynamic_shapes": ({0: "batch"},)} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(
        net,
        (torch.randn(batch or 2, *row),),
        "net.onnx",
        input_names=["x"],
        dynamo=dynamo,
        opset_version=opset,
        do_constant_folding=batch == 1,
        **(free if batch is None else {}),
    )


def expect_same_as_runtime(lamina, x, batch=None):
    session = onnxruntime.InferenceSession("net.onnx")
    parts = np.split(x, len(x) // (batch or len(x)))
    expected = np.concatenate([session.run(None, {"x": part})[0] for part in parts])
    np.save("x.npy", x)
    lamina("predict", "net/model.safetensors", "x.npy", "-o", "y.npy", "--device", "cpu")
    np.testing.assert_allclose(np.load("y.npy"), expected, 0, 1e-4 * np.abs(expected).max())
    return expected


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("way", EXPORTS)
@pytest.mark.parametrize("name", NETS)
def test_nets_predict_as_in_onnx_runtime(lamina, name, way):
    make, row, layers = NETS[name]
    torch.manual_seed(0)
    dynamo, opset, batch = EXPORTS[way]
    export(untidy(make()), row, dynamo, opset, batch)
    lamina("import", "net.onnx", "-o", "net")
    expect_same_as_runtime(lamina, torch.randn(3, *row).numpy(), batch)
    types = set(re.findall(r"type: (\w+)", Path("net/job.conf").read_text()))
    wanted, _, unwanted = layers.partition(" no ")
    assert set(wanted.split()) <= types
    assert not set(unwanted.split()) & types


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["convnext", "vit", "unet", "sequences", "decoder", "shufflenet"])
def test_export_then_import_keeps_the_predictions(lamina, name):
    make, row, _ = NETS[name]
    torch.manual_seed(0)
    export(untidy(make()), row, False, 17, 4)
    lamina("import", "net.onnx", "-o", "net")
    x = torch.randn(4, *row).numpy()
    expected = expect_same_as_runtime(lamina, x)
    lamina("export", "net/model.safetensors", "-o", "again.onnx")
    lamina("import", "again.onnx", "-o", "again")
    lamina("predict", "again/model.safetensors", "x.npy", "-o", "y.npy", "--device", "cpu")
    np.testing.assert_allclose(np.load("y.npy"), expected, 0, 1e-4 * np.abs(expected).max())


@pytest.mark.filterwarnings("ignore")
def test_fine_tuning_follows_pytorch(lamina):
    torch.manual_seed(0)
    block = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.SiLU(), nn.Conv2d(8, 3, 1))
    net = untidy(nn.Sequential(block, nn.Upsample(size=64), small_convnext()))
    export(net, IMAGE, False, 14, None)
    lamina("import", "net.onnx", "-o", "net")
    x, y = torch.randn(8, *IMAGE), torch.arange(8)
    np.save("net/data.npy", x.numpy())
    np.save("net/labels.npy", y.numpy())
    job = Path("net/job.conf").read_text()
    updater = "updater { type: kSGD learning_rate { base_lr: 0.05 } }"
    Path("net/job.conf").write_text(re.sub(r"updater \{.*?\n\}", updater, job, flags=re.DOTALL))
    lamina("train", "net/job.conf", "--device", "cpu", validation_split=0, cluster__workspace="run")
    lamina("predict", "run/model.safetensors", "net/data.npy", "--layer", "logits", "-o", "y.npy")
    before = net(x).detach()
    optimizer = torch.optim.SGD(net.train().parameters(), 0.05)
    for _ in range(3):
        optimizer.zero_grad()
        F.cross_entropy(net(x), y).backward()
        optimizer.step()
    after = net.eval()(x).detach()
    assert (after - before).abs().max() > 0.1
    np.testing.assert_allclose(np.load("y.npy"), after, 0, 1e-4)


def save_graph(nodes, initializers=(), shape=("batch", 4)):
    inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)]
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)]
    graph = helper.make_graph(nodes, "net", inputs, outputs, initializers)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    Path("net.onnx").write_bytes(model.SerializeToString())


def refusal(build, *flags):
    command = [build / "lamina", "import", "net.onnx", "-o", "net", *flags]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 2, done.stderr
    assert "net.onnx" in done.stderr
    assert not Path("net").exists()
    return done.stderr


def test_a_graph_that_mixes_rows_runs_on_each_alone(lamina):
    save_graph([helper.make_node("Softmax", ["x"], ["y"], axis=0)])
    lamina("import", "net.onnx", "-o", "net")
    expect_same_as_runtime(lamina, np.ones((3, 4), np.float32), batch=1)


def test_damaged_files_are_refused_or_imported_and_never_crash(build):
    torch.manual_seed(0)
    with pytest.warns():
        export(Decoder().eval(), (9, 12), False, 14, None)
    whole = np.fromfile("net.onnx", np.uint8)
    draw = np.random.default_rng(0)
    for _ in range(300):
        damaged = whole.copy()
        damaged[draw.integers(len(whole), size=2)] = draw.choice([0, 1, 2, 3, 7, 127, 255], 2)
        damaged.tofile("net.onnx")
        command = [build / "lamina", "import", "net.onnx", "-o", "net"]
        done = subprocess.run(command, capture_output=True, check=False, timeout=60)
        assert done.returncode in (0, 2), done.stderr


def test_external_data_comes_only_from_the_models_folder(lamina, build, tmp_path_factory):
    weight = np.arange(8, dtype=np.float32).reshape(4, 2)
    elsewhere = tmp_path_factory.mktemp("elsewhere") / "w.bin"
    for path in (elsewhere, "w.bin"):
        weight.tofile(path)
    Path("link.bin").symlink_to(elsewhere)

    def save(location):
        tensor = numpy_helper.from_array(weight, "w")
        onnx.external_data_helper.set_external_data(tensor, location)
        tensor.ClearField("raw_data")
        save_graph([helper.make_node("MatMul", ["x", "w"], ["y"])], [tensor])

    for location in (str(elsewhere), f"../{elsewhere.parent.name}/w.bin", "link.bin"):
        save(location)
        assert "the model's own folder" in refusal(build)
    save("w.bin")
    lamina("import", "net.onnx", "-o", "net")
    expect_same_as_runtime(lamina, np.ones((3, 4), np.float32))


def test_all_that_is_unsupported_is_listed_at_once(build):
    save_graph(
        [
            helper.make_node("CumSum", ["x", "x"], ["a"]),
            helper.make_node("MaxPool", ["a"], ["b"], kernel_shape=[2], dilations=[2]),
            helper.make_node("Relu", ["b"], ["c"], leak=1),
            helper.make_node("Own", ["c"], ["y"], domain="com.example"),
            helper.make_node("Det", ["x"], ["unread"]),
        ]
    )
    message = refusal(build)
    for part in ("CumSum", "MaxPool with dilations = 2", "attribute leak", "com.example.Own"):
        assert part in message
    assert "Det" not in message


def test_files_that_are_cut_short_or_huge_are_refused(build):
    size = numpy_helper.from_array(np.array([1 << 20, 1 << 20]), "size")
    nodes = [
        helper.make_node("ConstantOfShape", ["size"], ["all"]),
        helper.make_node("MatMul", ["x", "all"], ["y"]),
    ]
    save_graph(nodes, [size])
    assert "too large" in refusal(build)
    Path("net.onnx").write_bytes(Path("net.onnx").read_bytes()[:50])
    assert "damaged" in refusal(build)
    with Path("net.onnx").open("wb") as file:
        file.truncate(3 << 30)
    assert "2 GiB" in refusal(build)


def test_a_free_size_needs_the_shape_flag(lamina, build):
    save_graph([helper.make_node("GlobalMaxPool", ["x"], ["y"])], shape=("batch", 2, "h", "w"))
    assert "--shape" in refusal(build)
    assert "[3, 4, 5]" in refusal(build, "--shape", "3,4,5")
    lamina("import", "net.onnx", "-o", "net", "--shape", "2,4,5")
    expect_same_as_runtime(lamina, torch.randn(3, 2, 4, 5).numpy())
