"""Files as tf2onnx writes them for a Keras model with a Normalization layer."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness import rnnc

MEAN, VARIANCE = "net/scale/Sub/y:0", "net/scale/Sqrt/x:0"
FUNCTION = "converted from b'__inference_serve_261'"
X = np.float32([[[3, 50], [5, 10]]])


def save(folder, mean=MEAN, origin=FUNCTION, is_folded=False):
    """The variance is always folded into a factor, and its input is left unread."""
    shapes = {"x": [1, "unk__5", 2], mean: [1, 1, 2], VARIANCE: [1, 1, 2], "y": None}
    *inputs, y = (helper.make_tensor_value_info(n, 1, shape) for n, shape in shapes.items())
    nodes = [
        helper.make_node("Sub", ["x", "factor" if is_folded else mean], ["centred"]),
        helper.make_node("Mul", ["centred", "factor"], ["y"]),
    ]
    factor = numpy_helper.from_array(np.float32([2, 0.5]), "factor")
    graph = helper.make_graph(nodes, "tf2onnx", inputs, [y], [factor], doc_string=origin)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


@pytest.mark.parametrize("command", ["inspect", "compile", "verify"])
def test_each_command_says_what_happened(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    text = rnnc(command, save(tmp_path), status=1).stderr
    assert f"lost their values: '{MEAN}', '{VARIANCE}'" in text
    assert "Normalization" in text and "from_keras" in text


@pytest.mark.parametrize(
    ("name", "origin", "status"),
    [
        ("scan/while/input_7:0", FUNCTION, 1),
        ("model/normalization_1/sub/y:0", "", 1),
        ("inputs/x:0", "converted from frozen.pb", 0),
        ("inputs/mean", FUNCTION, 0),
    ],
)
def test_true_inputs_are_told_apart(tmp_path, name, origin, status):
    assert (name in rnnc("inspect", save(tmp_path, name, origin), status=status).stderr) == status


def test_the_values_can_be_given(tmp_path):
    np.save(tmp_path / "x.npy", X)
    flags = ["--const", f"{MEAN}=4,30", "--const", f"{VARIANCE}=0"]
    done = rnnc("run", save(tmp_path), "--input", f"x={tmp_path}/x.npy", "-o", tmp_path, *flags)
    assert "tf2onnx" not in done.stderr
    np.testing.assert_equal(np.load(tmp_path / "y.npy"), [[[-2, 10], [2, -10]]])
    assert MEAN in rnnc("inspect", save(tmp_path), "--rename", f"{MEAN}=mean").stdout


def test_inputs_that_nothing_reads_only_warn(tmp_path):
    text = rnnc("inspect", save(tmp_path, "4886:0", is_folded=True)).stderr
    assert "warning: tf2onnx has left constants as inputs" in text and "4886:0=0" in text
