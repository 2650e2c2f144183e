"""Narrow weights whose columns differ in size, as they do for inputs in other units."""

import json

import numpy as np
import pytest

from harness import Library, assert_close, reference, rnnc, run_on
from models import from_text, noise, weights

LSTM = """m (float[6, 1, 11] x) => (float[6, 1, 1, 16] y) {
  y = LSTM<hidden_size = 16>(x, W, R)
}"""
CONVOLUTION = """
  t = Transpose(x)  channels = Unsqueeze(t, zero)
  k = Transpose<perm = [0, 2, 1]>(W)  y = Conv(channels, k)"""
TOLERANCES = {"int8": 2e-2, "f16": 1e-3}
# Pascals, a feature that needs large weights, and nanoseconds.
UNITS = np.array([1, 1, 1e5, 1, 1, 1e-3, 1, 1, 1, 1, 1e18], np.float32)


def save_lstm(path, w):
    return from_text(path, LSTM, W=w, R=weights(1, 64, 16))


def make_uneven(matrix, x):
    """Return both in `UNITS`, with one dead feature and a large one that nothing reads."""
    matrix, x = matrix / UNITS, x * UNITS
    matrix[..., 6] *= 1e-7
    matrix[..., 8] = 0
    x[..., 8] *= 1e9
    return matrix, x


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        *(
            ("int8", t)
            for t in ["x86-64", "cortex-a76", "cortex-m0plus", "cortex-m4", "cortex-m55"]
        ),
        ("f16", "x86-64"),
    ],
)
def test_inputs_may_have_any_units(kind, target, tmp_path):
    w, x = make_uneven(weights(1, 64, 11) * 2, noise(6, 1, 11))
    # Dead units, whose weights tell nothing about the inputs.
    w[0, ::2] = noise(32, 11) * 1e-25
    model = save_lstm(tmp_path / "m.onnx", w)
    y = run_on(target, model, tmp_path, {"x": x}, "--weights", kind)["y"]
    assert_close({"y": y}, reference(model, {"x": x}), TOLERANCES[kind])


@pytest.mark.parametrize("kind", TOLERANCES)
@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("y = Gemm<transB = 1>(x, W)", (1, 11)),
        ("y = Gemm<transB = 1>(x, W)", (3, 11)),
        ('y = Einsum<equation = "gk,guk->gu">(x, W)', (5, 9, 11)),
        (CONVOLUTION, (4, 3, 11)),
    ],
    ids=["one output", "three outputs", "groups", "convolution"],
)
def test_any_product_is_balanced(body, shape, kind, tmp_path):
    w, x = make_uneven(weights(*shape), noise(5, 11))
    if "Einsum" in body:
        w[1], x[1] = weights(9, 11), noise(11)
    text = f"m (float[5, 11] x) => (float[] y) <int64[1] zero = {{0}}> {{ {body} }}"
    model = from_text(tmp_path / "m.onnx", text, W=w)
    y = run_on("native", model, tmp_path, {"x": x}, "--weights", kind)["y"]
    assert_close({"y": y}, reference(model, {"x": x}), TOLERANCES[kind])


@pytest.mark.parametrize("kind", TOLERANCES)
def test_state_may_have_any_units(kind, tmp_path):
    text = """m (float[time, 1, 8] x) => (float[time, 1, 1, 11] y) {
      y = RNN<hidden_size = 11, activations = ["Relu"]>(x, W, R)
    }"""
    units = np.where(np.arange(11) == 4, 3e4, 1).astype(np.float32)
    w, r = weights(1, 11, 8) * units[:, None], weights(1, 11, 11) * units[:, None] / units
    model, x = from_text(tmp_path / "m.onnx", text, W=w, R=r), noise(9, 1, 8)
    y = run_on("native", model, tmp_path, {"x": x}, "--weights", kind)["y"]
    expected = reference(model, {"x": x})["y"]
    assert_close({"y": y / units}, {"y": expected / units}, TOLERANCES[kind])


@pytest.mark.parametrize("kind", TOLERANCES)
def test_each_column_of_a_table_keeps_its_precision(kind, tmp_path):
    units = np.array([1, 3e4, 1, 1e-9, 1, 1, 1, 1], np.float32)
    text = "m (int64[40] i) => (float[40, 8] y) { y = Gather(table, i) }"
    model = from_text(tmp_path / "m.onnx", text, table=noise(40, 8) * units)
    y = run_on("native", model, tmp_path, {"i": np.arange(40)}, "--weights", kind)["y"]
    assert_close({"y": y / units}, {"y": noise(40, 8)}, TOLERANCES[kind])


def test_large_row_does_not_set_the_columns_of_the_others(tmp_path):
    w, x = weights(3, 64), noise(4, 64)
    w[0] *= np.where(np.arange(64) % 4, 1e6, 1e2)
    text = "m (float[4, 64] x) => (float[4, 3] y) { y = Gemm<transB = 1>(x, W) }"
    model = from_text(tmp_path / "m.onnx", text, W=w)
    y = run_on("native", model, tmp_path, {"x": x}, "--weights", "int8")["y"]
    assert_close({"y": y[:, 1:]}, {"y": x @ w[1:].T}, 1e-2)


def test_even_columns_cost_nothing(tmp_path):
    def count_constants(w):
        library = Library(save_lstm(tmp_path / "m.onnx", w), tmp_path, "--weights", "int8")
        return library.manifest["bytes"]["constants"]

    even = weights(1, 64, 11)
    assert count_constants(even) < count_constants(even / UNITS)


def test_tiny_input_that_few_units_read_keeps_them_in_floats(tmp_path):
    w = weights(1, 64, 11)
    w[0, [3, 51], 5] = 1e5
    done = rnnc("verify", save_lstm(tmp_path / "m.onnx", w), "--weights", "int8")
    assert "stay in float32" in done.stderr
    assert "in the units of the weights" in done.stdout


@pytest.mark.parametrize(
    ("kind", "unit", "units"),
    [("int8", 1e5, [7]), ("int8", 100, [7]), ("int8", 1e5, [1, 20, 63]), ("f16", 1e7, [7])],
)
def test_small_column_with_a_few_ordinary_weights_is_not_lost(kind, unit, units, tmp_path):
    w, x = weights(1, 64, 11) * 2, noise(6, 1, 11)
    w[..., 2] /= unit
    x[..., 2] *= unit
    w[0, units, 2] = 0.5
    model = save_lstm(tmp_path / "m.onnx", w)
    y = run_on("native", model, tmp_path, {"x": x}, "--weights", kind)["y"]
    assert_close({"y": y}, reference(model, {"x": x}), TOLERANCES[kind])


@pytest.mark.parametrize("kind", ["f16", "int8"])
def test_filter_bank_with_a_tiny_floor_is_narrowed(kind, tmp_path):
    bands = np.maximum(1 - abs(np.arange(64)[:, None] / 4 - np.arange(16)), 1e-11)
    text = "m (float[1, 16] x) => (float[1, 64] y) { y = MatMul(x, bands) }"
    model = from_text(tmp_path / "m.onnx", text, bands=bands.T.astype(np.float32))
    assert "warning" not in rnnc("compile", model, "--weights", kind, "-o", tmp_path).stderr


def test_small_column_of_a_table_outlasts_one_ordinary_row(tmp_path):
    units = np.array([1, 1, 1, 1e-5, 1, 1, 1, 1], np.float32)
    table = noise(40, 8) * units
    table[0] = 1
    text = "m (int64[39] i) => (float[39, 8] y) { y = Gather(table, i) }"
    model = from_text(tmp_path / "m.onnx", text, table=table)
    y = run_on("native", model, tmp_path, {"i": np.arange(1, 40)}, "--weights", "int8")["y"]
    assert_close({"y": y / units}, {"y": noise(40, 8)[1:]}, TOLERANCES["int8"])


CANCELLING = {
    "lstm": (64, "y = LSTM<hidden_size = 16>(x, W, R, B)"),
    "computed input": (64, "r = Relu(x)  y = LSTM<hidden_size = 16>(r, W, R, B)"),
    "one output": (1, "t = Transpose<perm = [0, 2, 1]>(W)  p = MatMul(x, t)  y = Add(p, b)"),
    "subtracted": (64, "t = Transpose<perm = [0, 2, 1]>(W)  p = MatMul(x, t)  y = Sub(b, p)"),
}


@pytest.mark.parametrize("name", CANCELLING)
@pytest.mark.parametrize(("kind", "mean", "spread"), [("int8", 290, 10), ("f16", 1e5, 1e3)])
def test_bias_may_cancel_a_large_mean(name, kind, mean, spread, tmp_path):
    rows, body = CANCELLING[name]
    w, x = weights(1, rows, 11) * 2, noise(6, 1, 11)
    w[..., 2] = np.sign(w[..., 2]) * (0.2 + abs(w[..., 2])) / spread
    x[..., 2] = mean + x[..., 2] * spread
    b = w[0, :, 2] * np.float32(mean if name == "subtracted" else -mean)
    constants = {"W": w, "R": weights(1, 64, 16), "B": np.append(b, 0 * b)[None], "b": b}
    text = f"m (float[6, 1, 11] x) => (float[] y) {{ {body} }}"
    model = from_text(tmp_path / "m.onnx", text, **constants)
    y = run_on("native", model, tmp_path, {"x": x}, "--weights", kind)["y"]
    assert_close({"y": y}, reference(model, {"x": x}), TOLERANCES[kind])


def test_large_bias_of_a_head_and_signs_are_no_reason_to_keep_floats(tmp_path):
    text = """m (float[1, 64] x) => (float[1, 1] y) {
      signs = MatMul(x, S)  h = Tanh(signs)  logits = Gemm(h, W, rare)  y = Gemm(logits, V, kelvin)
    }"""
    constants = {"S": np.sign(noise(64, 64)), "W": weights(64, 64), "V": weights(64, 1)}
    constants |= {"rare": noise(64) - 10, "kelvin": np.float32([290])}
    model = from_text(tmp_path / "m.onnx", text, **constants)
    assert "warning" not in rnnc("compile", model, "--weights", "int8", "-o", tmp_path).stderr
    assert json.loads((tmp_path / "m.json").read_text())["bytes"]["constants"] < 12_000


def test_verify_tries_the_units_that_the_weights_suggest(tmp_path):
    """External halves are not balanced, so this column loses three bits."""
    w = np.round(weights(16, 11) * 64) / 64
    w[:, 2] = noise(16) * 2**-17
    text = "m (float[9, 11] x) => (float[9, 16] y) { y = Gemm<transB = 1>(x, W) }"
    flags = ["--weights", "f16", "--external-weights", "--tolerance", 1e-5, "--json"]
    done = rnnc("verify", from_text(tmp_path / "m.onnx", text, W=w), *flags, status=1)
    for entry in json.loads(done.stdout)["sets"]:
        assert entry["passed"] != entry["name"].endswith("in the units of the weights")
