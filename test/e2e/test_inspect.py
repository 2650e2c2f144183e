"""The count of parameters, and the names under which axes are printed."""

import json
import shlex

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from harness import rnnc
from models import from_text, noise

W = noise(4, 4)


def count(model):
    return json.loads(rnnc("inspect", model, "--json").stdout)["parameters"]


def as_constant(name, value):
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(value))


@pytest.mark.parametrize("as_initializer", [True, False])
def test_weights_in_a_loop_body_count(as_initializer, tmp_path):
    text = """m (float[1, 4] x) => (float[1, 4] y) {
      last = Loop(steps, "", x) <body = step (int64 i, bool go, float[1, 4] h)
          => (bool on, float[1, 4] next) { on = Identity(go) next = MatMul(h, w) }>
      y = Add(last, b) }"""
    path = from_text(tmp_path / "m.onnx", text, steps=np.array(3), b=noise(4))
    model = onnx.load(path)
    body = model.graph.node[0].attribute[0].g
    if as_initializer:
        body.initializer.append(numpy_helper.from_array(W, "w"))
    else:
        body.node.insert(0, as_constant("w", W))
    onnx.save(model, path)
    assert count(path) == 20


def test_weights_in_a_function_count_once(tmp_path):
    text = "m (float[1, 4] x) => (float[1, 4] y) { t = local.Dense(x) y = local.Dense(t) }"
    model = onnx.load(path := from_text(tmp_path / "m.onnx", text))
    nodes = [as_constant("w", W), helper.make_node("MatMul", ["a", "w"], ["b"])]
    model.functions.append(
        helper.make_function("local", "Dense", ["a"], ["b"], nodes, model.opset_import[:1])
    )
    model.opset_import.append(helper.make_opsetid("local", 1))
    onnx.save(model, path)
    assert count(path) == 16


def test_a_sparse_weight_counts_in_full(tmp_path):
    text = "m (float[1, 4] x) => (float[1, 4] y) { y = MatMul(x, w) }"
    model = onnx.load(path := from_text(tmp_path / "m.onnx", text))
    values, places = numpy_helper.from_array(W[0], "w"), numpy_helper.from_array(np.arange(4) * 5)
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [4, 4]))
    onnx.save(model, path)
    assert count(path) == 16


def test_copies_of_a_weight_count_once(tmp_path):
    text = """m (float[1, 4] x) => (float[1, 4] y) {
      a = MatMul(x, w0) b = MatMul(a, w1) c = MatMul(b, tied) y = MatMul(c, other) }"""
    model = from_text(tmp_path / "m.onnx", text, w0=W, w1=W, tied=W.T, other=noise(4, 4, seed=1))
    assert count(model) == 32


def test_shapes_literals_states_and_scales_do_not_count(tmp_path):
    text = """m (float[4] x) => (float[1, 4] y) {
      state = Constant<value = float[1, 4] {0, 0, 0, 0}>()
      row = Reshape(x, shape)
      w = DequantizeLinear(bytes, scales)
      product = MatMul(row, w)
      scaled = Mul(product, half)
      y = Add(scaled, state) }"""
    stored = {"shape": np.array([1, 4]), "half": np.float32(0.5), "unused": noise(9)}
    stored |= {"bytes": (W * 30).astype(np.int8), "scales": 1 + noise(4) ** 2}
    assert count(from_text(tmp_path / "m.onnx", text, **stored)) == 16


@pytest.fixture
def odd_axes(tmp_path):
    """Neither axis has a name that C allows."""
    text = """m (float[t, b, 2] x) => (float[t, 1, b, 3] y) { y = RNN<hidden_size = 3>(x, W, R) }"""
    path = from_text(tmp_path / "m.onnx", text, W=noise(1, 3, 2), R=noise(1, 3, 3))
    model = onnx.load(path)
    dims = model.graph.input[0].type.tensor_type.shape.dim
    dims[0].dim_param, dims[1].dim_param = "x:0_len", "batch size"
    onnx.save(model, path)
    return path


def test_an_axis_has_the_one_name_that_dim_takes(odd_axes, tmp_path):
    np.save(tmp_path / "x.npy", noise(2, 2, 5))
    quick = ["--seconds", 0, "--no-layers", "--at", "x:0_len=3"]
    texts = [
        rnnc("inspect", odd_axes).stdout,
        rnnc("inspect", odd_axes, "--json").stdout,
        rnnc("compile", odd_axes, "-o", tmp_path).stderr,
        rnnc("verify", odd_axes, "--trials", 1).stdout,
        rnnc("bench", odd_axes, *quick).stdout,
        rnnc("bench", odd_axes, *quick, "--json").stdout,
        rnnc("run", odd_axes, "--input", tmp_path / "x.npy", "-o", tmp_path, status=1).stderr,
    ]
    for text in texts:
        assert "batch size" in text
        assert "x:0_len" in text
        assert "batch_size" not in text
        assert "x_0_len" not in text
    report = json.loads(texts[1])
    assert report["multiply_adds"] == "15 * batch size * x:0_len"
    assert report["layers"][0]["steps"] == "x:0_len"
    rnnc("inspect", odd_axes, *shlex.split(report["stream_command"])[5:])


def test_a_refused_model_shows_the_name_of_an_unnamed_axis(tmp_path):
    model = from_text(tmp_path / "m.onnx", "m (float[?, 4] x) => (float[?, 4] y) { y = Odd(x) }")
    assert "x: float32 [x_dim0, 4]" in rnnc("inspect", model, status=1).stdout


def test_an_unknown_target_lists_every_family(tagger):
    errors = rnnc("inspect", tagger, "--target", "z80", status=2).stderr
    names = [target["name"] for target in json.loads(rnnc("targets", "--json").stdout)]
    for name in [*names, "x86", "64-bit Arm", "32-bit Arm", "RISC-V", "Xtensa", "WebAssembly"]:
        assert name in errors
