"""Numbers that are easy to lose: subnormal ones, exact ones and float64, on every kind of target.
Each test is one model with many outputs, so that a target is compiled for once."""

import math

import numpy as np
import pytest

from harness import Library, assert_close, reference, rnnc, run_on
from models import from_text, noise, weights

TARGETS = ["native", "x86-64", "aarch64", "wasm32", "sm_90", "cortex-m55", "cortex-m4"]
TARGETS += ["cortex-m0plus"]


def floats(*values):
    return np.array(values, np.float32)


def assert_all_close(found, expected, rtol, atol=0.0):
    assert found.keys() == expected.keys()
    for name, want in expected.items():
        np.testing.assert_allclose(found[name], want, rtol, atol, err_msg=name)


@pytest.mark.parametrize("target", TARGETS)
def test_subnormal_numbers_count_where_they_show(target, tmp_path):
    text = """m (float[9] x, float[9] logits, float[9] factors)
        => (float[9] sign, float[9] floored, float[9] log,
        float[9] unit, bool[9] positive, float[9] ceiling, float[9] scaled, float[9] logp,
        float[9] logq, float[9] logs, float[9] mixed, float[9] running, int64[9] order,
        float[9] inverted, float[9] undone, float[9] banked, float[9] biased, float[9] left) {
      size = Abs(x)  guarded = Add(size, epsilon)  sign = Div(x, guarded)
      raised = Max(x, least)  floored = Log(raised)
      log = Log(size)
      faint = Mul(logits, faintness)  unit = LpNormalization(faint)
      positive = Greater(x, zero)
      ceiling = Ceil(x)
      scaled = Mul(x, huge)
      p = Softmax(logits)  logp = Log(p)
      q = Gather(p, positions)  logq = Log(q)
      s = Sigmoid(logits)  logs = Log(s)
      mix = MatMul(p, half)  mixed = Log(mix)
      product = CumProd(factors, axis)  running = Log(product)
      top, order = TopK(p, nine)
      inverse = Reciprocal(guarded)  inverted = Mul(x, inverse)
      up = Div(logits, limit)  down = Neg(up)  grown = Exp(up)  shrunk = Exp(down)
      undone = Mul(grown, shrunk)
      bank = MatMul(guarded, half)  banked = Log(bank)
      row = Flatten<axis = 0>(size)  dense = Gemm(row, none, epsilon)  flat = Squeeze(dense)
      biased = Log(flat)
      rest = Mod<fmod = 1>(logits, epsilon)  left = Div(rest, epsilon)
    }"""
    x = floats(0, 1e-40, -3e-39, 1e-45, 2e-38, 1, -2, 0, 3)
    logits = floats(0, -90, -95, -88, -5, -91, -20, -89, -93)
    constants = {"epsilon": floats(1e-38), "least": floats(1e-45), "zero": floats(0)}
    constants |= {"faintness": floats(3e-22), "huge": floats(1e38), "positions": np.arange(9)}
    constants |= {"half": np.eye(9, dtype="f") / 2}
    constants |= {"axis": np.int64(0), "nine": np.int64([9])}
    constants |= {"limit": floats(1.08), "none": np.zeros((9, 9), "f")}
    header = '<ir_version: 8, opset_import: ["" : 26]>'
    model = from_text(tmp_path / "model.onnx", header + text, **constants)
    inputs = {"x": x, "logits": logits, "factors": np.full(9, 3e-5, "f")}
    found = run_on(target, model, tmp_path, inputs)

    x, logits, epsilon = x.astype(float), logits.astype(float), float(constants["epsilon"][0])
    logp = logits - np.log(np.exp(logits).sum())
    with np.errstate(divide="ignore"):
        expected = {
            "sign": x / (abs(x) + 1e-38),
            "floored": np.log(np.maximum(x, 2.0**-149)),
            "log": np.log(abs(x)),
            "unit": logits / np.linalg.norm(logits),
            "positive": x > 0,
            "ceiling": np.ceil(x),
            "scaled": x * 1e38,
            "logp": logp,
            "logq": logp,
            "logs": -np.logaddexp(0, -logits),
            "mixed": logp - math.log(2),
            "running": np.arange(1, 10) * math.log(3e-5),
            "order": np.argsort(-logits),
            "inverted": x / (abs(x) + epsilon),
            "undone": np.ones(9),
            "banked": np.log((abs(x) + epsilon) / 2),
            "biased": np.full(9, math.log(epsilon)),
            "left": np.fmod(logits, epsilon) / epsilon,
        }
    assert_all_close(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "flags", [[], ["--stream", "x=0"], ["--threads", "2"], ["--external-weights"]]
)
def test_guard_in_a_cell_holds_beside_a_product_that_flushes(flags, tmp_path):
    text = """m (float[40, 1, 8] x) => (float[40, 1, 24] y) {
      last, y = Scan<num_scan_inputs = 1, body = cell (float[1, 24] h, float[1, 8] frame)
          => (float[1, 24] next, float[1, 24] out) {
        a = MatMul(frame, W)  b = MatMul(h, R)  sum = Add(a, b)
        size = Abs(sum)  guarded = Add(size, epsilon)  next = Div(sum, guarded)
        out = Identity(next)
      }>(h0, x)
    }"""
    constants = {"W": weights(8, 24), "R": weights(24, 24), "h0": np.zeros((1, 24), "f")}
    model = from_text(tmp_path / "model.onnx", text, epsilon=floats(1e-40), **constants)
    inputs = {"x": noise(40, 1, 8) * (np.arange(40, dtype="f") >= 7)[:, None, None]}
    found = run_on("x86-64", model, tmp_path, inputs, *flags)
    np.testing.assert_array_equal(found["y"], reference(model, inputs)["y"])


def test_state_may_decay_into_the_subnormal_numbers_that_the_next_call_shows(tmp_path):
    text = """m (float[1] x, float[1] h) => (float[1] y, float[1] hn) {
      hn = Mul(h, x)  y = Log(h)
    }"""
    library = Library(from_text(tmp_path / "model.onnx", text), tmp_path, "--state", "h=hn")
    state = library.new_state()
    state.view("f")[0] = 1
    logs = [library({"x": floats(1e-10)}, state)["y"][0] for _ in range(5)]
    np.testing.assert_allclose(logs, np.arange(5) * math.log(1e-10), rtol=1e-6)


@pytest.mark.parametrize(("target", "side"), [("x86-64", "x"), ("x86-64", "W"), ("wasm32", "W")])
def test_products_take_subnormal_numbers_for_zero(target, side, tmp_path):
    """That is what keeps them fast."""
    text = "m (float[2, 16] x) => (float[2, 16] y) { y = MatMul(x, W) }"
    x, w = np.full((2, 16), 1e30, "f"), np.full((16, 16), 1e30, "f")
    {"x": x, "W": w}[side][...] = noise(16) * np.float32(1e-39)
    model = from_text(tmp_path / "model.onnx", text, W=w)
    assert not run_on(target, model, tmp_path, {"x": x})["y"].any()


@pytest.mark.parametrize("target", TARGETS)
def test_functions_keep_their_tails_and_a_nan(target, tmp_path):
    text = """m (float[n] x) => (float[n] exp, float[n] softplus, float[n] gated) {
      exp = Exp(x)  softplus = Softplus(x)
      gate = Sigmoid(x)  tanh = Tanh(x)  gated = Mul(gate, tanh)
    }"""
    sizes = floats(0, 1e-20, 0.3, 2.5, 17, 86.5, 88.7, 88.8, 200, 1e9, 3e38, np.inf, np.nan)
    x = np.concatenate([sizes, -sizes])
    found = run_on(target, from_text(tmp_path / "model.onnx", text), tmp_path, {"x": x})

    x = x.astype(float)
    with np.errstate(over="ignore", invalid="ignore"):
        exact = {"exp": np.exp(x).astype("f"), "softplus": np.logaddexp(0, x)}
        gated = np.tanh(x) / (1 + np.exp(-x))
    np.testing.assert_allclose(found.pop("gated"), gated, rtol=0, atol=5e-7)
    assert_all_close(found, exact, rtol=5e-7, atol=np.finfo("f").tiny)


@pytest.mark.parametrize("target", TARGETS)
def test_round_numbers_are_reached_exactly(target, tmp_path):
    text = """m (float[60] k, int64[60] n) => (int64[60] twos, int64[60] tens, int64[60] roots,
        float[60] parity, float[60] bits, float[60] back, int32[60] waves,
        int32[60] digits, float[60] signs) {
      a = Pow(two, k)  twos = Cast<to = 7>(a)
      few = Mod<fmod = 1>(k, eleven)  b = Pow(ten, few)  tens = Cast<to = 7>(b)
      squares = Mul(n, n)  roots = Pow(squares, threeHalves)
      large = Add(n, offset)  parity = Pow(minusOne, large)
      log = Log(a)  log2 = Div(log, ln2)  bits = Floor(log2)
      count = Add(k, two)  logCount = Log(count)  again = Exp(logCount)  back = Floor(again)
      angle = Mul(k, quarter)  sine = Sin(angle)  waves = Cast<to = 6>(sine)  signs = Sign(sine)
      ln = Log(b)  ln10 = Log(ten)  log10 = Div(ln, ln10)  digits = Cast<to = 6>(log10)
    }"""
    k, n = np.arange(60, dtype="f"), np.arange(60) * 1777
    ln2, quarter = np.float32(math.log(2)), np.float32(math.pi / 2)
    scalars = {"two": 2, "ten": 10, "eleven": 11, "threeHalves": 1.5, "minusOne": -1}
    constants = {name: floats(value) for name, value in scalars.items()}
    model = from_text(
        tmp_path / "model.onnx", text, ln2=ln2, quarter=quarter, offset=np.int64(2**55), **constants
    )
    found = run_on(target, model, tmp_path, {"k": k, "n": n})

    expected = {
        "twos": 2 ** np.arange(60),
        "tens": 10 ** (np.arange(60) % 11),
        "roots": n**3,
        "parity": 1 - n % 2 * 2,
        "bits": k,
        "digits": k % 11,
        "back": k + 2,
        "waves": np.trunc(np.sin((k * quarter).astype(float)).astype("f")),
        "signs": np.sign(np.sin((k * quarter).astype(float))),
    }
    for name, want in expected.items():
        np.testing.assert_array_equal(found[name], want, err_msg=name)


@pytest.mark.parametrize("target", TARGETS)
def test_float64_keeps_its_digits(target, tmp_path):
    text = """m (double[time] t) => (float[time] since, bool[time] later, double[time] centred,
        double[time] phase, double[time] wave, double[time] returns, double[time] total,
        double[1, 1, gaps] steps, double[time] standard, int64[1] latest, int64[time] whole,
        double[2] mixed, double[many] finer) {
      relative = Sub(t, start)  since = Cast<to = 1>(relative)
      later = Greater(t, start)
      mean = ReduceMean(t)  centred = Sub(t, mean)
      phase = Mod<fmod = 1>(t, day)
      angle = Mul(t, rate)  wave = Sin(angle)
      log = Log(t)  first = Log(start)  growth = Sub(log, first)  returns = Mul(growth, start)
      total = CumSum(t, axis)
      signal = Unsqueeze(t, front)  steps = Conv(signal, difference)
      column = Unsqueeze(t, back)  ones = Expand(column, pair)  mixed = MatMul(relative, ones)
      norm = MeanVarianceNormalization<axes = [0]>(t)  standard = Sigmoid(norm)
      finer = Resize<mode = "linear", coordinate_transformation_mode = "asymmetric">(t, "", three)
      latest = ArgMax(t)
      whole = Cast<to = 7>(t)
    }"""
    start, day = 1.7e9 + 0.125, 86400.0
    t = start + np.random.default_rng(0).uniform(-3, 40, 37)
    constants = {"start": start, "day": day, "rate": 2 * math.pi / 60, "axis": 0, "back": [1]}
    constants |= {"front": [0, 1], "difference": [[[-1.0, 1.0]]], "pair": [1, 2]}
    constants |= {"three": floats(3)}
    constants = {name: np.array(value) for name, value in constants.items()}
    model = from_text(tmp_path / "model.onnx", text, **constants)
    found = run_on(target, model, tmp_path, {"t": t})
    expected = {
        "since": t - start,
        "later": t > start,
        "centred": t - t.mean(),
        "phase": np.fmod(t, day),
        "wave": np.sin(t * constants["rate"]),
        "returns": np.log(t / start) * start,
        "total": np.cumsum(t),
        "steps": np.diff(t)[None, None],
        "standard": 1 / (1 + np.exp((t.mean() - t) / t.std())),
        "finer": np.interp(np.arange(111, dtype="f") / 3, np.arange(37), t),
        "latest": [t.argmax()],
        "whole": t.astype(np.int64),
        "mixed": [(t - start) @ t] * 2,
    }
    assert_all_close(found, expected, rtol=1e-13, atol=1e-5)


def test_float64_layer_runs_in_float32_among_float64_operators(tmp_path):
    text = """m (double[time, 1, 2] t, double[1, 1, 8] h) => (double[time, 1, 1, 2] y,
        double[1, 1, 8] hn) {
      x = Sub(t, start)
      states, hn = GRU<hidden_size = 8>(x, W, R, "", "", h)
      offsets = MatMul(states, V)
      y = Add(offsets, start)
    }"""
    shapes = {"W": (1, 24, 2), "R": (1, 24, 8), "V": (8, 2)}
    constants = {name: weights(*shape).astype(float) for name, shape in shapes.items()}
    model = from_text(tmp_path / "model.onnx", text, start=np.array(1.7e9), **constants)
    t, h = noise(5, 1, 2).astype(float) + 1.7e9, noise(1, 1, 8).astype(float)
    found = run_on("native", model, tmp_path, {"t": t, "h": h})

    narrow = from_text(
        tmp_path / "narrow.onnx",
        text.replace("double", "float"),
        start=np.float32(0),
        **{name: value.astype("f") for name, value in constants.items()},
    )
    expected = reference(narrow, {"t": (t - 1.7e9).astype("f"), "h": h.astype("f")})
    assert_all_close(found | {"y": found["y"] - 1.7e9}, expected, rtol=0, atol=1e-5)
    rnnc("verify", model, "--state", "h=hn", "--external-weights")


@pytest.mark.parametrize(("kind", "share"), [("f16", 0.3), ("int8", 0.2)])
def test_float64_weights_can_be_narrowed(kind, share, tmp_path):
    text = """m (int64[3] tokens) => (double[3, 64] y) {
      words = Gather(table, tokens)  y = Gemm(words, W, B)
    }"""
    shapes = {"table": (64, 64), "W": (64, 64), "B": (64,)}
    constants = {name: weights(*shape).astype(float) for name, shape in shapes.items()}
    model = from_text(tmp_path / "model.onnx", text, **constants)
    library, inputs = Library(model, tmp_path, "--weights", kind), {"tokens": np.arange(3)}
    assert library.manifest["bytes"]["constants"] < share * 2 * constants["W"].nbytes
    assert_close(library(inputs), reference(model, inputs), 5e-3)


def test_helium_scales_conversions_by_powers_of_two(tmp_path):
    """LLVM gets these wrong if the code has another use for the exponent, 12."""
    model = from_text(
        tmp_path / "m.onnx",
        """m (int32[16] n, float[16] x) => (float[16] y)
        <float up = {4096}, float down = {0.000244140625}> {
          real = Cast<to = 1>(n)  small = Mul(real, down)  sum = Add(small, x)
          large = Mul(sum, up)  whole = Cast<to = 6>(large)  both = Add(whole, n)
          again = Cast<to = 1>(both)  y = Mul(again, down)
        }""",
    )
    inputs = {"n": np.arange(16, dtype=np.int32) * 1000, "x": np.arange(16, dtype=np.float32) / 8}
    assert_close(run_on("cortex-m55", model, tmp_path, inputs), reference(model, inputs))
