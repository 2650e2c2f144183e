"""Files that arrive quantised: their values, their integer products and their size."""

import functools
import re

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static

from batches import check_streams
from harness import FIXED_TARGET, Library, assert_close, reference, rnnc, run_on
from models import from_text, noise, weights

CONTRIB = '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>'
EMULATED = ["cortex-m0plus", "cortex-m4", "cortex-m55", "aarch64", "cortex-a76", "wasm32"]
STEPS, WIDTH, UNITS = 8, 40, 64
INPUTS = {"x": noise(STEPS, WIDTH)}


def draw_bytes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


def count_stored_bytes(model):
    return sum(numpy_helper.to_array(w).nbytes for w in onnx.load(model).graph.initializer)


def check_size(model, folder, *flags):
    """The constants are the file's own, and a little for padding, tables and sums of rows."""
    constants = Library(model, folder / "out", *flags).manifest["bytes"]["constants"]
    assert constants < 1.15 * count_stored_bytes(model) + 6000


def list_products(model, *flags):
    """Return the kinds of the products: `i8` for bytes alone, `scaled`, or `f32`."""
    lines = re.findall(r"rnn\.contract.*", rnnc("compile", model, "--emit", "scans", *flags).stdout)
    return {"scaled" if "times" in line else re.findall(r"<(\w+)", line)[0] for line in lines}


# What ONNX Runtime's quantiser makes of float models.


def save_unrolled_gru(path):
    lines, h = [], "h0"
    for t in range(STEPS):
        step = """first# = Constant<value_ints = [#]>()  x# = Gather(x, first#)
          a# = Gemm<transB = 1>(x#, W, b)  ar#, az#, an# = Split<axis = 1>(a#)
          s# = Gemm<transB = 1>(@, R, c)  sr#, sz#, sn# = Split<axis = 1>(s#)
          pr# = Add(ar#, sr#)  r# = Sigmoid(pr#)  pz# = Add(az#, sz#)  z# = Sigmoid(pz#)
          m# = Mul(r#, sn#)  pn# = Add(an#, m#)  n# = Tanh(pn#)
          d# = Sub(@, n#)  k# = Mul(d#, z#)  h_# = Add(k#, n#)"""
        lines.append(step.replace("#", str(t)).replace("@", h))
        h = f"h_{t}"
    text = f"m (float[{STEPS}, {WIDTH}] x) => (float[1, 8] y) {{ {' '.join(lines)}"
    arrays = {"W": weights(3 * UNITS, WIDTH), "R": weights(3 * UNITS, UNITS)}
    arrays |= {"b": noise(3 * UNITS), "c": noise(3 * UNITS, seed=1), "V": noise(UNITS, 8)}
    return from_text(
        path, f"{text} y = MatMul({h}, V) }}", h0=np.zeros((1, UNITS), np.float32), **arrays
    )


def save_unrolled_stack(path):
    """Two layers, so that a state is read in its own step and in the next."""
    lines, low, high = [], "h0", "h0"
    for t in range(STEPS):
        lines.append(f"""first{t} = Constant<value_ints = [{t}]>()  x{t} = Gather(x, first{t})
          a{t} = MatMul(x{t}, W)  b{t} = MatMul({low}, R)  c{t} = Add(a{t}, b{t})  l{t} = Tanh(c{t})
          d{t} = MatMul(l{t}, U)  e{t} = MatMul({high}, S)  f{t} = Add(d{t}, e{t})
          h_{t} = Tanh(f{t})""")
        low, high = f"l{t}", f"h_{t}"
    text = f"m (float[{STEPS}, {WIDTH}] x) => (float[1, 8] y) {{ {' '.join(lines)}"
    arrays = {name: weights(UNITS, UNITS, seed=ord(name)) for name in "RUS"}
    arrays |= {
        "W": weights(WIDTH, UNITS),
        "V": noise(UNITS, 8),
        "h0": np.zeros((1, UNITS), np.float32),
    }
    return from_text(path, f"{text} y = MatMul({high}, V) }}", **arrays)


def save_convolutions(path):
    text = f"""m (float[{STEPS}, {WIDTH}] x) => (float[1, 8] y) <int64[1] front = {{0}}> {{
      turned = Transpose(x)  frames = Unsqueeze(turned, front)
      a = Conv<pads = [1, 1]>(frames, A, bias)  b = Relu(a)
      c = Conv<group = {UNITS}, pads = [2, 0]>(b, B)  d = Conv(c, C, bias)  e = LeakyRelu(d)
      top = MaxPool<kernel_shape = [2], strides = [2]>(b)
      mean = AveragePool<kernel_shape = [2], strides = [2]>(e)
      both = Concat<axis = 1>(top, mean)  pooled = GlobalAveragePool(both)  row = Flatten(pooled)
      scores = Gemm<transB = 1>(row, V)  shares = Softmax(scores)  y = Add(shares, scores)
    }}"""
    arrays = {"A": noise(UNITS, WIDTH, 3) / 8, "B": noise(UNITS, 1, 3), "bias": noise(UNITS)}
    return from_text(path, text, C=noise(UNITS, UNITS, 1) / 6, V=noise(8, 2 * UNITS) / 3, **arrays)


def save_lstm(path):
    text = f"""m (float[{STEPS}, {WIDTH}] x) => (float[{STEPS}, 1, 1, {UNITS}] y)
        <int64[1] middle = {{1}}> {{
      frames = Unsqueeze(x, middle)  y = LSTM<hidden_size = {UNITS}>(frames, W, R)
    }}"""
    return from_text(path, text, W=weights(1, 4 * UNITS, WIDTH), R=weights(1, 4 * UNITS, UNITS))


class Calibration:
    def __init__(self):
        self.inputs = iter({"x": noise(STEPS, WIDTH, seed=seed)} for seed in range(8))

    def get_next(self):
        return next(self.inputs, None)


def static(source, target, **options):
    quantize_static(source, target, Calibration(), **options)


def fused(source, target):
    """The optimiser joins the nodes into DynamicQuantizeMatMul and MatMulIntegerToFloat."""
    quantize_dynamic(source, target.with_suffix(".plain"), reduce_range=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(target.with_suffix(".plain"), options)


MODELS = {"gru": save_unrolled_gru, "stack": save_unrolled_stack, "conv": save_convolutions}
UNSIGNED = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
OPERATORS = {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8}
# Without VNNI, ONNX Runtime's own products are right only for signed weights of 7 bits.
RECIPES = {
    "qdq": static,
    "qdq-unsigned": functools.partial(static, per_channel=True, **UNSIGNED),
    "operators": functools.partial(static, per_channel=True, reduce_range=True, **OPERATORS),
    "operators-unsigned": functools.partial(static, **OPERATORS | UNSIGNED),
    "dynamic": functools.partial(quantize_dynamic, per_channel=True, reduce_range=True),
    "dynamic-unsigned": functools.partial(quantize_dynamic, weight_type=QuantType.QUInt8),
    "fused": fused,
}


@pytest.fixture(scope="module")
def quantised(tmp_path_factory):
    @functools.cache
    def make(name, recipe):
        folder = tmp_path_factory.mktemp("quantised")
        source = (MODELS | {"lstm": save_lstm})[name](folder / "floats.onnx")
        RECIPES[recipe](source, folder / "m.onnx")
        return folder / "m.onnx"

    return make


def check_values(model, folder, target, *flags):
    """A value beside a tie may round the other way, and one step is 1/255 of its range."""
    expected = reference(model, INPUTS, optimise=False)
    assert_close(run_on(target, model, folder, INPUTS, *flags), expected, 2e-2)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("name", MODELS)
def test_products_are_of_bytes(name, recipe, quantised, tmp_path):
    model = quantised(name, recipe)
    assert list_products(model) == {"i8"}
    check_values(model, tmp_path, "native")
    check_size(model, tmp_path, *FIXED_TARGET)


@pytest.mark.parametrize("recipe", ["qdq", "operators", "dynamic"])
@pytest.mark.parametrize("name", ["gru", "stack"])
def test_unrolled_cells_are_rolled(name, recipe, quantised):
    scans = rnnc("compile", quantised(name, recipe), "--emit", "scans").stdout
    # In this one a step hands on a scale too, so the first and the last stay outside in part.
    outside = 2 if (name, recipe) == ("stack", "dynamic") else 0
    assert re.findall(r"rnn\.scan (\w+)", scans) == [str(STEPS - outside)]


@pytest.mark.parametrize(
    ("name", "recipe"), [("gru", "qdq"), ("conv", "operators"), ("lstm", "dynamic-unsigned")]
)
@pytest.mark.parametrize("target", EMULATED)
def test_other_processors(name, recipe, target, quantised, tmp_path):
    check_values(quantised(name, recipe), tmp_path, target)
    check_size(quantised(name, recipe), tmp_path, "--target", target)


@pytest.mark.parametrize(
    ("target", "flags"),
    [
        ("native", "--threads 2"),
        ("native", "--weights f16"),
        ("native", "--weights int8"),
        ("native", "--external-weights"),
        ("sm_90,emulated", ""),
    ],
)
@pytest.mark.parametrize(("name", "recipe"), [("conv", "operators"), ("lstm", "dynamic")])
def test_with_flags(name, recipe, target, flags, quantised, tmp_path):
    check_values(quantised(name, recipe), tmp_path, target, *flags.split())


def test_quantised_lstm_has_the_plan_of_int8_weights(quantised):
    """On a core with one width of operand. Elsewhere `--weights int8` may choose a wider one."""

    def plan(model, *flags):
        text = rnnc("compile", model, "--target", "cortex-m4", "--emit", "plan", *flags).stdout
        return re.findall(r"kernel \[.*\]|tile:.*|sweep.*|hoisted.*", text)

    model = quantised("lstm", "dynamic")
    assert plan(model) == plan(model.with_name("floats.onnx"), "--weights", "int8")
    rnnc("verify", model)
    assert f"{STEPS} steps" in rnnc("inspect", model).stdout


# Operators, one by one.


@pytest.mark.parametrize("target", ["native", "x86-64", "x86-64-v3", *EMULATED])
def test_integer_products_are_exact(target, runnable, tmp_path):
    """Both types, at their limits too, with stored weights and with weights that are an input."""
    text = """m (uint8[3, 700] a, int8[700, 5] b) => (int32[3, 19] y, int32[3, 5] z) {
      y = MatMulInteger(a, W, zero, zeros)  z = MatMulInteger(a, b, "", one)
    }"""
    a, b, w = draw_bytes(np.uint8, 3, 700), draw_bytes(np.int8, 700, 5), draw_bytes("u1", 700, 19)
    a[0], a[1], b[:, 0], w[:, 0], w[:, 1] = 0, 255, -128, 0, 255
    zeros = draw_bytes(np.uint8, 19)
    constants = {"W": w, "zero": np.uint8(3), "zeros": zeros, "one": np.int8(1)}
    model = from_text(tmp_path / "m.onnx", text, **constants)
    target = target if target in EMULATED else runnable(target)
    outputs = run_on(target, model, tmp_path, {"a": a, "b": b})
    np.testing.assert_array_equal(outputs["y"], (a.astype(int) - 3) @ (w.astype(int) - zeros))
    np.testing.assert_array_equal(outputs["z"], a.astype(int) @ (b.astype(int) - 1))


@pytest.mark.parametrize("target", ["native", "cortex-m0plus", "cortex-m55", "aarch64", "wasm32"])
@pytest.mark.parametrize("zero", [np.int8(-3), np.uint8(200), np.int16(1001), np.uint16(7)])
def test_rounding_to_even_and_saturating(zero, target, tmp_path):
    text = f"{CONTRIB} m (float[n] x) => ({zero.dtype}[n] y) {{ y = QuantizeLinear(x, s, z) }}"
    model = from_text(tmp_path / "m.onnx", text, s=np.float32(0.5), z=zero)
    large = np.array([2.0**power for power in range(8, 40)] + [1e38, np.inf])
    x = np.concatenate([np.arange(-999, 999) / 8, large, -large, [np.nan, -np.nan]], dtype="f4")
    limits = np.iinfo(zero.dtype)
    expected = np.clip(np.rint(x.astype(float) * 2) + zero, limits.min, limits.max)
    y = run_on(target, model, tmp_path, {"x": x})["y"]
    np.testing.assert_array_equal(y, np.nan_to_num(expected, nan=limits.min))


def test_einsum_of_bytes_wraps_around(tmp_path):
    text = 'm (int8[3, 9] a) => (int8[3, 3] y) { y = Einsum<equation = "ik,jk->ij">(a, a) }'
    a = draw_bytes(np.int8, 3, 9)
    outputs = run_on("native", from_text(tmp_path / "m.onnx", text), tmp_path, {"a": a})
    np.testing.assert_array_equal(outputs["y"], a @ a.T)


# Each case reads `x` of [1, 4, 128], and weights `W` of 128 by 128 in some shape.
FLOATS_TIMES_WEIGHTS = {
    "by columns": ("w = DequantizeLinear(W, scales, zeros)  y = MatMul(x, w)", (128, 128)),
    "from the left": (
        """w = DequantizeLinear<axis = 0>(W, scales, zeros)
        turned = Transpose<perm = [0, 2, 1]>(x)  y = MatMul(w, turned)""",
        (128, 128),
    ),
    "reshaped": (
        "v = DequantizeLinear(W, scale)  w = Flatten<axis = 2>(v)  y = MatMul(x, w)",
        (2, 64, 128),
    ),
    "with a factor": (
        """w = DequantizeLinear(W, scales, zeros)
        rows = Flatten<axis = 2>(x)  y = Gemm<alpha = 0.5>(rows, w, scales)""",
        (128, 128),
    ),
    "in blocks": (
        "w = DequantizeLinear<axis = 0, block_size = 32>(W, blocks, block_zeros)  y = MatMul(x, w)",
        (128, 128),
    ),
    "convolution": (
        "w = DequantizeLinear<axis = 0>(W, scales, zeros)  y = Conv<pads = [9, 0]>(x, w)",
        (128, 4, 32),
    ),
    "embedding": (
        """w = DequantizeLinear<axis = 0>(W, scales, zeros)
        i = ArgMax<axis = 2>(x)  y = Gather(w, i)""",
        (128, 128),
    ),
    "layer with reordered gates": (
        """w = DequantizeLinear(W, scales, zeros)
        i, f, c, o = Split<axis = 1, num_outputs = 4>(w)  gates = Concat<axis = 1>(i, o, f, c)
        r = DequantizeLinear(R, scale)  frames = Transpose<perm = [1, 0, 2]>(x)
        y = LSTM<hidden_size = 32>(frames, gates, r)""",
        (1, 128, 128),
    ),
}


@pytest.mark.parametrize("target", ["native", "cortex-m4"])
@pytest.mark.parametrize("name", FLOATS_TIMES_WEIGHTS)
def test_floats_times_weights_keep_their_accuracy(name, target, tmp_path):
    body, shape = FLOATS_TIMES_WEIGHTS[name]
    constants = {
        "W": draw_bytes(np.uint8, *shape),
        "R": draw_bytes(np.int8, 1, 128, 32),
        "scale": np.float32(1e-3),
        "scales": (2 + noise(128)) / 1000,
        "zeros": draw_bytes(np.uint8, 128),
        "blocks": (2 + noise(4, 128)) / 1000,
        "block_zeros": draw_bytes(np.uint8, 4, 128),
    }
    used = {name: value for name, value in constants.items() if re.search(rf"\b{name}\b", body)}
    text = f"{CONTRIB} m (float[1, 4, 128] x) => (float[] y) {{ {body} }}"
    model, inputs = from_text(tmp_path / "m.onnx", text, **used), {"x": noise(1, 4, 128)}
    assert_close(run_on(target, model, tmp_path, inputs), reference(model, inputs, optimise=False))
    check_size(model, tmp_path, "--target", target)


def test_scales_along_the_depth(tmp_path):
    text = """m (float[3, 16] x) => (float[3, 9] y) {
      w = DequantizeLinear<axis = 0>(W, scales)  y = MatMul(x, w)
    }"""
    model = from_text(tmp_path / "m.onnx", text, W=draw_bytes(np.int8, 16, 9), scales=noise(16))
    inputs = {"x": noise(3, 16)}
    expected = reference(model, inputs, optimise=False)
    assert_close(run_on("native", model, tmp_path, inputs), expected)


# Each case reads `a` of [6, 6] and `image` of [1, 6, 6], and gives bytes or floats.
CONTRIB_OPERATORS = {
    "QGemm<transA = 1, alpha = 0.3>(a, s, z, W, scales, zeros, bias, wide, z)": "uint8",
    "QGemm<transB = 1>(a, s, z, W, s, z)": "float",
    "MatMulIntegerToFloat(image, W, s, scales, z, zeros, scales)": "float",
    "DynamicQuantizeMatMul(floats, W, scales)": "float",
    "QLinearSigmoid(a, s, z, s, z)": "uint8",
    "QLinearWhere(mask, a, s, z, W, wide, z, wide, z)": "uint8",
    "QLinearMul(a, s, z, zeros, s, z, s, z)": "uint8",
    "QLinearGlobalAveragePool<channels_last = 1>(image, s, z, wide, z)": "uint8",
    "QLinearAveragePool<channels_last = 1, kernel_shape = [3]>(image, s, z, wide, z)": "uint8",
}


@pytest.mark.parametrize("call", CONTRIB_OPERATORS)
def test_operators_of_onnx_runtime(call, tmp_path):
    ports = "uint8[6, 6] a, uint8[1, 6, 6] image, float[6, 6] floats"
    text = (
        f"{CONTRIB} m ({ports}) => ({CONTRIB_OPERATORS[call]}[] y) {{ y = com.microsoft.{call} }}"
    )
    constants = {"s": np.float32(0.013), "wide": np.float32(0.031), "z": np.uint8(121)}
    constants |= {"scales": (2 + noise(6)) / 100, "zeros": draw_bytes(np.uint8, 6)}
    constants |= {"bias": np.arange(6, dtype=np.int32) * 500, "mask": noise(6, 6) > 0}
    model = from_text(tmp_path / "m.onnx", text, W=draw_bytes(np.uint8, 6, 6).T, **constants)
    inputs = {"a": draw_bytes(np.uint8, 6, 6), "image": draw_bytes(np.uint8, 1, 6, 6)}
    inputs["floats"] = noise(6, 6)
    assert_close(run_on("native", model, tmp_path, inputs), reference(model, inputs))


# What `verify` allows.


@pytest.mark.parametrize("output", ["float[40] y", "int8[40] q"])
@pytest.mark.parametrize(
    ("tie", "changed", "steps", "passes"),
    [
        (2.5, [0], 1, True),
        (2.4, [0], 1, False),
        (2.5, [0], 3, False),
        (2.5, range(5), 1, False),
    ],
)
def test_verify_allows_for_ties_alone(tie, changed, steps, passes, output, tmp_path):
    text = f"""m (float[40] x) => ({output}) {{
      q = QuantizeLinear(x, s, z)  y = DequantizeLinear(q, s, z)
    }}"""
    model = from_text(tmp_path / "m.onnx", text, s=np.float32(0.25), z=np.int8(0))
    x = np.array([tie, *range(39)], np.float32) / 4
    q = np.rint(x * 4).astype(np.int8)
    q[list(changed)] += steps
    recorded = {"q": q} if output.endswith("q") else {"y": q.astype(np.float32) / 4}
    np.savez(tmp_path / "data.npz", x=x, **recorded)
    command = ["verify", model, "--data", tmp_path / "data.npz"]
    said = rnnc(*command, status=0 if passes else 1).stdout
    assert ("rounding ties moved 1 element" in said) == passes
    rnnc(*command, "--tolerance", "1e-5", status=1)


def test_a_tie_hides_no_error_in_another_output(tmp_path):
    text = "m (float[2] x) => (int8[2] q, float[2] y) { q = QuantizeLinear(x, s, z)  y = Neg(x) }"
    model = from_text(tmp_path / "m.onnx", text, s=np.float32(1), z=np.int8(0))
    x = np.array([2.5, 1], np.float32)
    np.savez(tmp_path / "data.npz", x=x, q=np.array([3, 1], np.int8), y=0.001 - x)
    assert "'y'[" in rnnc("verify", model, "--data", tmp_path / "data.npz", status=1).stderr


@pytest.mark.parametrize("name", ["gru", "conv"])
def test_verify_passes_on_random_inputs(name, quantised):
    rnnc("verify", quantised(name, "qdq"), "--trials", 24)


# Streams.


@pytest.mark.parametrize(
    "convolve",
    [
        "c = QLinearConv<pads = [2, 0]>(q, s, z, K, small, z, s, z)",
        """d = DequantizeLinear(q, s, z)  k = DequantizeLinear(K, small, z)
        sums = Conv<pads = [2, 0]>(d, k)  c = QuantizeLinear(sums, s, z)""",
    ],
)
def test_streams_keep_bytes(convolve, tmp_path):
    text = f"""{CONTRIB} m (float[1, 32, time] x) => (float[] y) {{
      q = QuantizeLinear(x, s, z)  {convolve}  frames = Transpose<perm = [2, 0, 1]>(c)
      features = DequantizeLinear(frames, s, z)
      w = DequantizeLinear(W, small)  r = DequantizeLinear(R, small)
      y = GRU<hidden_size = 32>(features, w, r)
    }}"""
    constants = {"s": np.float32(0.013), "small": np.float32(0.0011), "z": np.uint8(121)}
    constants |= {"W": draw_bytes(np.int8, 1, 96, 64), "R": draw_bytes(np.int8, 1, 96, 32)}
    model = from_text(tmp_path / "m.onnx", text, K=draw_bytes(np.uint8, 64, 32, 3), **constants)
    library = Library(model, tmp_path, "--stream", "x=2", "--step-batch")
    x, state = noise(1, 32, 9), library.new_state()
    chunks = [library({"x": chunk}, state)["y"] for chunk in np.split(x, [1, 5], axis=2)]
    assert_close({"y": np.concatenate(chunks)}, reference(model, {"x": x}, optimise=False))
    check_streams(library, lambda turn, stream: {"x": noise(1, 32, 2, seed=9 * turn + stream)})
    check_size(model, tmp_path, "--stream", "x=2", *FIXED_TARGET)
