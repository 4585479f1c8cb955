"""ONNX's own node tests, for the operators that docs/onnx.md lists."""

import re
import subprocess
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

TYPES = {np.dtype(name) for name in ("float32", "float64", "int32", "int64", "bool")}
# Its data has only four digits, so it is judged by the tolerance that comes with it.
ROUNDED = "test_averagepool_2d_ceil_last_window_starts_on_pad"


def listed_operators(root):
    table = (root / "docs/onnx.md").read_text().split("## Operators")[1].split("\n## ")[0]
    rows = [line.split("|")[2] for line in table.splitlines() if line.startswith("| ")]
    return set(re.findall(r"`(\w+)`", " ".join(rows)))


def suits(case, operators):
    inputs, outputs = case.data_sets[0]
    arrays = [*inputs, *outputs]
    return (
        all(node.op_type in operators for node in case.model.graph.node)
        and all(isinstance(x, np.ndarray | np.generic) and x.dtype in TYPES for x in arrays)
        and all(x.size > 0 for x in arrays)
        and (case.name == "test_isnan" or all(np.isfinite(x).all() for x in arrays))
    )


def with_constants(case, output, fed):
    """The model with one output, in which all inputs but the first `fed` are initializers."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph = model.graph
    for info, value in list(zip(graph.input, case.data_sets[0][0], strict=True))[fed:]:
        graph.initializer.append(numpy_helper.from_array(np.asarray(value), info.name))
    del graph.input[fed:], graph.output[output + 1 :], graph.output[:output]
    return model


def folded(case, output):
    """All of the case is constant, and its result is added to an input of zeros."""
    model = with_constants(case, output, 0)
    graph = model.graph
    shape = (1, *case.data_sets[0][1][output].shape, 1)
    graph.input.append(helper.make_tensor_value_info("zeros", TensorProto.FLOAT, shape))
    graph.initializer.append(numpy_helper.from_array(np.array(shape), "wanted"))
    graph.node.append(helper.make_node("Reshape", [graph.output[0].name, "wanted"], ["flat"]))
    graph.node.append(helper.make_node("Add", ["zeros", "flat"], ["result"]))
    graph.output[0].name = "result"
    return model, np.zeros(shape, np.float32)


def run(build, model, x):
    """The prediction, or the message with which the model is refused."""
    onnx.save(model, "case.onnx")
    np.save("x.npy", np.atleast_1d(x).astype(np.float64))
    for command in ("import case.onnx -o case", "predict case/model.safetensors x.npy -o y.npy"):
        done = subprocess.run(
            [build / "lamina", *command.split()], capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            assert (done.returncode, command.split()[0]) == (2, "import"), done.stderr
            return done.stderr
    return np.load("y.npy")


def agrees(actual, expected, share):
    """Lamina gives the batch first, wherever the graph has it."""
    expected = np.atleast_1d(expected).astype(np.float64)
    bound = share * max(np.abs(expected).max(), 1e-3)
    return actual.size == expected.size and any(
        np.abs(actual.ravel() - np.moveaxis(expected, axis, 0).ravel()).max() <= bound
        for axis in range(expected.ndim)
    )


def test_each_case_is_right_or_is_refused(root, build):
    operators = listed_operators(root)
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in collect_testcases(None) if suits(case, operators)]
    passed, wrong, refused = Counter(), [], {}
    for case in cases:
        inputs, outputs = case.data_sets[0]
        for output, expected in enumerate(outputs):
            trials = {"folded": folded(case, output)}
            if inputs:
                trials["fed"] = (with_constants(case, output, 1), inputs[0])
            for way, (model, x) in trials.items():
                name = f"{case.name} {output} {way}"
                result = run(build, model, x)
                if isinstance(result, str):
                    refused[name] = result.strip()
                elif agrees(result, expected, case.rtol if case.name == ROUNDED else 1e-4):
                    passed.update({"all", *(node.op_type for node in model.graph.node)})
                else:
                    wrong.append(name)
    Path("refused.txt").write_text("".join(f"{name}: {why}\n" for name, why in refused.items()))
    print(f"{len(cases)} cases: {passed['all']} runs are right, and {len(refused)} are refused")
    assert not wrong, "\n".join(wrong)
    # ONNX has no case of PyTorch's kind of GRU, so test_onnx_import.py covers that.
    assert operators - set(passed) == {"GRU"}
    assert len(refused) < passed["all"] / 3
