"""--weights f16 and int8, with every kind of dot product."""

import dataclasses

import numpy as np
import pytest

from harness import FIXED_TARGET, Library, assert_close, reference, rnnc, run_on
from models import Layer, draw_layer, from_text, make_tagger_inputs, noise, weights

HOSTS = ["native", "x86-64", "x86-64-v3", "native,lanes=16", "x86-64,lanes=1,index-bits=32"]
EMULATED = ["aarch64", "cortex-a76", "wasm32", "cortex-m3", "cortex-m4", "cortex-m55"]
TARGETS = [*HOSTS, *EMULATED, "cortex-m0plus", "neoverse-v2"]


def save_dense(folder, rows, matrix):
    depth, units = matrix.shape
    text = f"dense (float[{rows}, {depth}] x) => (float[{rows}, {units}] y) {{ y = MatMul(x, W) }}"
    return from_text(folder / "dense.onnx", text, W=matrix)


@pytest.mark.parametrize(("depth", "units"), [(37, 11), (1043, 3)])
@pytest.mark.parametrize("target", TARGETS)
def test_int8_is_exact_on_bytes_and_does_not_overflow(target, depth, units, tmp_path):
    rng = np.random.default_rng(depth)
    matrix = rng.integers(-127, 128, (depth, units)).astype(np.float32)
    x = rng.integers(-127, 128, (2, depth)).astype(np.float32)
    matrix[0], x[:, 0] = 127, -127
    matrix[:, 1], x[1] = -127, -127
    matrix *= np.float32(0.3) ** np.arange(units, dtype=np.float32)
    model = save_dense(tmp_path, 2, matrix)
    y = run_on(target, model, tmp_path, {"x": x}, "--weights", "int8")["y"]
    exact = x.astype(np.float64) @ matrix
    assert (abs(y - exact) <= 5e-5 * (abs(x) @ abs(matrix))).all()


@pytest.mark.parametrize(("seed", "target"), list(enumerate(HOSTS * 3 + TARGETS, 400)))
@pytest.mark.parametrize(("kind", "tolerance"), [("int8", 3e-2), ("f16", 2e-3)])
def test_narrow_layer_stays_near_the_evaluator(kind, tolerance, seed, target, tmp_path):
    layer = draw_layer(seed)
    if target == "cortex-m0plus":
        layer = dataclasses.replace(layer, steps=3, batch=2, hidden=9)
    model = layer.save(tmp_path / "layer.onnx")
    rnnc("verify", model, "--target", target, "--weights", kind, "--tolerance", tolerance)


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_cell_without_a_float_unit_uses_integers_alone(kind, tmp_path):
    layer = Layer(kind, steps=40, width=3, hidden=7, attributes={})
    if kind == "GRU":
        layer.attributes["linear_before_reset"] = 1
    model, inputs = layer.save(tmp_path / "layer.onnx"), layer.make_inputs()
    inputs["x"][5] *= 1e6
    inputs["x"][6] = 0
    if kind == "LSTM":
        inputs["c0"] *= 300
    flags = ["--target", "cortex-m0plus", "--weights", "int8"]
    assert "__aeabi_f" not in rnnc("compile", model, *flags, "--emit", "asm").stdout
    y = run_on("cortex-m0plus", model, tmp_path, inputs, "--weights", "int8")["y"]
    np.testing.assert_allclose(y, reference(model, inputs)["y"], rtol=0, atol=1e-2)


def refuse_without_a_float_unit(model, folder, inputs):
    """Return the message of a run that must be refused."""
    for name, value in inputs.items():
        np.save(folder / f"{name}.npy", value)
    words = [f"--input={name}={folder / name}.npy" for name in inputs]
    flags = ["--target", "cortex-m0plus", "--weights", "int8", "-o", folder / "results"]
    return rnnc("run", model, *words, *flags, status=1).stderr


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        ("LSTM", "x", np.nan),
        ("LSTM", "x", np.inf),
        ("LSTM", "c0", np.nan),
        ("LSTM", "c0", 16384),
        ("LSTM", "h0", 1e6),
        ("GRU", "h0", -np.nan),
    ],
)
def test_integers_refuse_what_they_cannot_hold(kind, name, value, tmp_path):
    layer = Layer(kind, width=3, hidden=4)
    model, inputs = layer.save(tmp_path / "layer.onnx"), layer.make_inputs()
    inputs[name].flat[1] = value
    assert "NaN, infinite or too large" in refuse_without_a_float_unit(model, tmp_path, inputs)


def test_large_terms_that_cancel_are_right_or_refused_without_a_float_unit(tmp_path):
    text = """m (float[1, 1] a, float[1, 1] b) => (float[1, 2] y) {
      first = Gemm(a, W, B)  second = Gemm(b, W, first)  y = Tanh(second)
    }"""
    w, bias = np.full((1, 2), 0.5, np.float32), np.zeros(2, np.float32)
    w[0, 1] *= -1
    inputs = {"a": np.full((1, 1), 2**17, np.float32), "b": np.full((1, 1), -(2**16), np.float32)}
    model = from_text(tmp_path / "m.onnx", text, W=w, B=bias)
    assert "too large" in refuse_without_a_float_unit(model, tmp_path, inputs)
    # A bias that no call could hold leaves the sum to floats.
    model = from_text(tmp_path / "m.onnx", text, W=w, B=np.array([-4e4, 2e4], np.float32))
    y = run_on("cortex-m0plus", model, tmp_path, inputs, "--weights", "int8")["y"]
    assert_close({"y": y}, reference(model, inputs))


def test_signal_under_a_mask_keeps_its_range_without_a_float_unit(tmp_path):
    text = """
    mask (float[1, 9] f, float[1, 5] x) => (float[1, 5] y) {
      sum = MatMul(f, W)
      gain = Sigmoid(sum)
      y = Mul(x, gain)
    }"""
    model = from_text(tmp_path / "mask.onnx", text, W=weights(9, 5))
    inputs = {"f": noise(1, 9), "x": np.array([[3e4, -1e9, 1e-9, 1, 0]], np.float32)}
    y = run_on("cortex-m0plus", model, tmp_path, inputs, "--weights", "int8")["y"]
    np.testing.assert_allclose(y, reference(model, inputs)["y"], rtol=1e-2)


@pytest.mark.parametrize(("kind", "share"), [("f16", 0.6), ("int8", 0.4)])
def test_learned_state_is_not_taken_for_the_weights(kind, share, tmp_path):
    text = """
    learned (float[1, 1, 16] x) => (float[1, 1, 1, 160] y) {
      y = LSTM<hidden_size = 160>(x, W, R, "", "", h, h)
    }"""
    constants = {"W": weights(1, 640, 16), "R": weights(1, 640, 160), "h": noise(1, 1, 160)}
    model, inputs = from_text(tmp_path / "m.onnx", text, **constants), {"x": noise(1, 1, 16)}
    library = Library(model, tmp_path, "--weights", kind, *FIXED_TARGET)
    assert library.manifest["bytes"]["constants"] < share * constants["R"].nbytes
    np.testing.assert_allclose(library(inputs)["y"], reference(model, inputs)["y"], atol=1e-2)


def whole_numbers(*shape, dtype=np.int8):
    return np.round(noise(*shape) * 100).astype(dtype)


NOT_WEIGHTS = {
    "transform": ("float[1, 64, 1] x", "y = DFT<onesided = 1>(x)", {}),
    "transform with a stored window": (
        "float[1, 64, 1] x",
        "y = STFT(x, hop, window)",
        {"hop": np.int64(16), "window": noise(16)},
    ),
    "filter of Resize": (
        "float[1, 1, 3, 50] x",
        'y = Resize<mode = "cubic">(x, "", "", sizes)',
        {"sizes": np.array([1, 1, 3, 77])},
    ),
    "initial state": (
        "float[1, 2, 8] x, float[1, 9, 8] w, float[1, 9, 9] r",
        'y = RNN<hidden_size = 9>(x, w, r, "", "", h)',
        {"h": noise(1, 2, 9)},
    ),
    "product of integers": (
        "float[3, 24] x",
        "q = QuantizeLinear(x, s, z)  y = MatMulInteger(q, W, z, z)",
        {"s": np.float32(0.01), "z": np.int8(3), "W": whole_numbers(24, 9)},
    ),
    "mask of ones": (
        "float[3, 24] x",
        "y = MatMul(x, ones)",
        {"ones": np.tril(np.ones((24, 24), np.float32))},
    ),
    "table of codes": (
        "int64[4] i",
        "y = Gather(table, i)",
        {"table": whole_numbers(9, 8, dtype=np.float32) * 41},
    ),
}


@pytest.mark.parametrize("name", NOT_WEIGHTS)
def test_only_trained_weights_are_narrowed(name, tmp_path):
    ports, body, constants = NOT_WEIGHTS[name]
    result = "int32" if "MatMulInteger" in body else "float"
    text = f"m ({ports}) => ({result}[] y) {{ {body} }}"
    model = from_text(tmp_path / "m.onnx", text, **constants)
    for kind in ("f16", "int8"):
        rnnc("verify", model, "--weights", kind, "--tolerance", 1e-5, "--trials", 1)


def test_dequantised_weights_are_narrowed(tmp_path):
    text = """m (float[1, 64] x) => (float[1, 64] y) {
      w = DequantizeLinear(W, scale)  y = MatMul(x, w)
    }"""
    model = from_text(tmp_path / "m.onnx", text, W=whole_numbers(64, 64), scale=np.float32(0.01))
    assert Library(model, tmp_path, "--weights", "int8").manifest["bytes"]["constants"] < 5000
    assert "quantize " in rnnc("compile", model, "--weights", "int8", "--emit", "plan").stdout


def test_dsp_instructions_serve_a_core_with_caches(tmp_path):
    model = Layer(batch=3, width=17, hidden=23).save(tmp_path / "layer.onnx")
    flags = ["--target", "cortex-r5", "--weights", "int8", "--emit", "asm"]
    assert "smlad" in rnnc("compile", model, *flags).stdout


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("cascadelake", "vpdpbusd"),
        ("alderlake", "vpdpbusd"),
        ("cortex-a76", "sdot"),
        ("neoverse-v2", "smmla"),
    ],
)
def test_operands_have_eight_bits(target, instruction, tmp_path):
    model = save_dense(tmp_path, 8, weights(128, 32))
    flags = ["--target", target, "--weights", "int8", "--emit", "asm"]
    assert instruction in rnnc("compile", model, *flags).stdout


@pytest.mark.parametrize("target", [*HOSTS, "x86-64-v2", "cortex-a76", "neoverse-v2"])
def test_one_large_value_leaves_the_rest_of_its_row_their_bits(target, tmp_path):
    matrix, x = np.sign(noise(129, 21)), noise(7, 129)
    x[1, 5], x[4, 128], x[6, 0] = 300, -300, 300
    model = save_dense(tmp_path, 7, matrix)
    y = run_on(target, model, tmp_path, {"x": x}, "--weights", "int8")["y"]
    np.testing.assert_allclose(y, x @ matrix, rtol=0, atol=0.15)


@pytest.mark.parametrize("target", ["native", "x86-64-v3"])
@pytest.mark.parametrize(("rows", "depth"), [(1, 301), (3, 128), (9, 127)])
def test_x86_keeps_16_bits_where_fewer_gain_little(target, rows, depth, tmp_path):
    matrix, x = np.sign(noise(depth, 40)), noise(rows, depth)
    model = save_dense(tmp_path, rows, matrix)
    y = run_on(target, model, tmp_path, {"x": x}, "--weights", "int8")["y"]
    np.testing.assert_allclose(y, x @ matrix, rtol=0, atol=1e-3)


def test_row_does_not_depend_on_the_others(tmp_path):
    library = Library(save_dense(tmp_path, 4, weights(128, 32)), tmp_path, "--weights", "int8")
    x = noise(4, 128)
    alone = library({"x": x})["y"][0].copy()
    x[1, 3] = 1000
    np.testing.assert_array_equal(library({"x": x})["y"][0], alone)


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ("2, 6, n", (70, 6, 3), "pads = [2, 1]"),
        ("n, 5, 9, 11", (66, 5, 3, 2), "strides = [2, 1]"),
        ("1, 24, 30", (24, 1, 15), "group = 24"),
        ("1, 16, 13", (6, 8, 5), "group = 2, dilations = [2]"),
    ],
    ids=["over time", "image", "depthwise", "groups"],
)
@pytest.mark.parametrize("target", ["native", "cortex-m4"])
def test_convolution_is_narrowed(target, x, w, attributes, tmp_path):
    text = f"m (float[{x}] x) => (float[] y) {{ y = Conv<{attributes}>(x, W) }}"
    matrix = np.sign(noise(*w)) * (1 + abs(weights(*w, seed=1))) / np.float32(8)
    model = from_text(tmp_path / "m.onnx", text, W=matrix)
    flags = ["--target", target, "--weights", "int8"]
    assert f"f32[{matrix.size}]" not in rnnc("compile", model, *flags, "--emit", "plan").stdout
    rnnc("verify", model, *flags, "--tolerance", 2e-2)


def test_filter_bank_keeps_its_floats(tmp_path):
    text = """
    filters (float[1, 1, 90] x) => (float[1, 8, 60] y) { y = Conv<dilations = [2]>(x, W) }"""
    model = from_text(tmp_path / "m.onnx", text, W=weights(8, 1, 16))
    rnnc("verify", model, "--weights", "int8", "--tolerance", 1e-5)


@pytest.mark.parametrize(("kind", "share"), [("f16", 0.55), ("int8", 0.33)])
def test_embedding_and_layers_shrink(kind, share, tmp_path):
    text = """
    words (int64[time, 1] tokens) => (float[time, 1, 1, 40] y) {
      x = Gather(table, tokens)
      h = LSTM<hidden_size = 64>(x, W, R)
      y = MatMul(h, V)
    }"""
    model = from_text(
        tmp_path / "words.onnx",
        text,
        table=noise(500, 48),
        W=weights(1, 256, 48),
        R=weights(1, 256, 64),
        V=weights(64, 40),
    )
    full = Library(model, tmp_path / "a", *FIXED_TARGET)
    narrow = Library(model, tmp_path / "b", "--weights", kind, *FIXED_TARGET)
    assert narrow.manifest["bytes"]["constants"] < share * full.manifest["bytes"]["constants"]
    inputs = {"tokens": np.array([[3], [499], [-1], [0], [77]])}
    np.testing.assert_allclose(narrow(inputs)["y"], full(inputs)["y"], rtol=0, atol=1e-2)


def test_narrow_table_still_checks_its_indices(compile_tagger):
    inputs = make_tagger_inputs()
    inputs["tokens"][0, 0] = 11
    assert compile_tagger("--weights", "int8").prepare(inputs).invoke() == 3


def test_each_row_has_its_own_scale_and_keeps_its_nan(tmp_path):
    matrix, x = weights(24, 16), noise(5, 24)
    x *= np.array([[1e-20], [1e20], [0], [1], [1]], np.float32)
    x[4, 7] = np.nan
    y = Library(save_dense(tmp_path, 5, matrix), tmp_path, "--weights", "int8")({"x": x})["y"]
    for got, want in zip(y[:4], x[:4] @ matrix, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=2e-2 * abs(want).max())
    assert np.isnan(y[4]).all()


@pytest.mark.parametrize(("kind", "value"), [("f16", 1e5), ("int8", np.inf)])
def test_weights_out_of_range_stay_floats_with_a_warning(kind, value, tmp_path):
    matrix = weights(24, 16)
    matrix[3, 5] = value
    model, x = save_dense(tmp_path, 1, matrix), noise(1, 24)
    assert "stay in float32" in rnnc("compile", model, "--weights", kind, "-o", tmp_path).stderr
    y = Library(model, tmp_path, "--weights", kind)({"x": x})["y"]
    np.testing.assert_allclose(y, x @ matrix, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_tanh_from_a_table_is_accurate(target, tmp_path):
    sizes = np.concatenate([np.linspace(0, 9, 9001), np.logspace(-30, 38, 300), [np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    text = f"f (float[{len(x)}] x) => (float[{len(x)}] y) {{ y = Tanh(x) }}"
    y = run_on(target, from_text(tmp_path / "f.onnx", text), tmp_path, {"x": x})["y"]
    exact = np.tanh(x.astype(np.float64))
    np.testing.assert_allclose(y, exact, rtol=0, atol=3e-7)
    np.testing.assert_allclose(y, exact, rtol=1.3e-6, atol=0)


@pytest.mark.parametrize("name", ["Less", "LessOrEqual", "Greater", "GreaterOrEqual"])
def test_helium_compares_a_nan_as_false(name, tmp_path):
    text = f"""f (float[8] x) => (bool[24] y) {{
      a = {name}(x, one)
      b = {name}(one, x)
      c = {name}(x, zero)
      y = Concat<axis = 0>(a, b, c)
    }}"""
    model = from_text(tmp_path / "f.onnx", text, one=np.float32(1), zero=np.float32(0))
    inputs = {"x": np.array([np.nan, 1, 0, -2, 3, np.nan, np.inf, 0.5], np.float32)}
    y = run_on("cortex-m55", model, tmp_path, inputs)["y"]
    np.testing.assert_array_equal(y, reference(model, inputs)["y"])


@pytest.mark.parametrize("holder", ["x", "k"])
def test_helium_keeps_a_nan_beside_a_scalar(holder, tmp_path):
    text = """m (float[3, 12] x, float[3, 1] k) => (float[] a, float[] b, float[] c, float[] d) {
      a = Min(x, k)  b = Max(x, k)  c = Min(k, x)  d = Max(k, x)
    }"""
    inputs = {"x": noise(3, 12), "k": noise(3, 1)}
    inputs[holder][1] = np.nan
    low, high = np.minimum(*inputs.values()), np.maximum(*inputs.values())
    for side, arrays in {"input": inputs.values(), "output": [low, high, low, high]}.items():
        for index, array in enumerate(arrays):
            np.save(tmp_path / f"{side}_{index}.npy", array)
    model = from_text(tmp_path / "m.onnx", text)
    rnnc("verify", model, "--target", "cortex-m55", "--data", tmp_path)
