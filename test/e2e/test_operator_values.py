"""Compares each element at the edges of what operators mean: limits of types, infinities, old
opsets and odd loops. Each model runs with its tensors as inputs, and again folded as constants."""

import re
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx.parser
import pytest

from harness import Tensors, reference, rnnc

RANDOM = np.random.default_rng(0)


def floats(*values):
    return np.array(values, np.float32)


def ints(*values):
    return np.array(values, np.int64)


def signed(*values):
    return np.concatenate([floats(*values), -floats(*values)])


def pairs(values):
    return dict(zip("ab", np.meshgrid(values, values), strict=True))


def any_size(count):
    """Return floats of every size that is far from denormal."""
    scale = 2.0 ** RANDOM.integers(-90, 127, count)
    return (RANDOM.uniform(-2, 2, count) * scale).astype(np.float32)


def random_bytes(dtype, *shape):
    return RANDOM.integers(0, 256, shape).astype(dtype)


@dataclass
class Case:
    """The outputs are the tensors whose names start with y."""

    nodes: str
    inputs: Tensors
    constants: Tensors = field(default_factory=dict)
    opset: int = 17
    expected: Tensors | None = None  # Where ONNX Runtime cannot run the model.
    rtol: float = 0


STEPS = {"m": np.int64(3), "t": np.True_}
CUBE = np.arange(-4, 4, dtype=np.float32).reshape(2, 2, 2)
SCALES = {"s": np.float32(0.03), "u": np.float32(0.9), "z": np.uint8(121)}

CASES = {
    "mean_of_nothing": Case(
        "s = Slice(a, one, one)  y = ReduceMean<axes = [0]>(s)", {"a": CUBE}, {"one": ints(1)}
    ),
    "remainder_of_large_quotients": Case(
        "y = Mod<fmod=1>(a, b) y2 = Mod<fmod=1>(a, c)",
        {"a": any_size(4000), "b": any_size(4000)}, {"c": np.float32(2 * np.pi)},
    ),
    "special_remainders_and_powers": Case(
        "y = Mod<fmod=1>(a, b) y2 = Pow(a, b)",
        pairs(signed(0, 0.5, 1, 2, 3, 7.3, 1e10, np.inf, np.nan)), rtol=1e-5,
    ),
    "integer_to_float_power": Case(
        "y = Pow(a, b)",
        {"a": ints(3, 7, -3, 2**24 + 1, 2, 10, 81), "b": floats(20, 15, 21, 1, -1, 0.5, 0.25)},
    ),
    "hyperbolic_near_overflow": Case(
        "y = Sinh(x) y2 = Cosh(x)", {"x": signed(0, 1e-20, 0.3, 10, 88, 89, 90, np.inf)}, rtol=2e-6
    ),
    "clip_defaults": Case(
        'y = Clip(x) y2 = Clip(x, "", c) y3 = Clip(s, c)',
        {"x": signed(1, np.inf, np.nan), "s": np.float32(-1)}, {"c": floats(0.5)},
    ),
    "range_with_inexact_step": Case(
        "r = Range(a, b, c) y = Add(r, x)", {"x": floats(0)},
        {"a": np.float32(0), "b": np.float32(0.3), "c": np.float32(0.1)}, rtol=1e-6,
    ),
    "mean_of_large_integers": Case("y = ReduceMean(x)", {"x": np.int32([2e9, 2e9, 1])}),
    "long_integer_to_float": Case("y = Cast<to=1>(x)", {"x": ints(2**60 + 2**36 + 1)}),
    "backwards_to_a_large_end": Case(
        "y = Slice(x, s, e, a, d) y2 = Slice(x, s, f, a, d)", {"x": CUBE},
        {"s": ints(1), "e": ints(2 * 10**9), "f": ints(2**63 - 1), "a": ints(0), "d": ints(-1)},
    ),
    "unsigned_depth": Case(
        "y = OneHot(i, d, v)", {"i": ints(-1, 150)}, {"d": np.uint8(200), "v": floats(0, 1)},
        expected={"y": np.eye(200, dtype=np.float32)[[199, 150]]},
    ),
    "constant_non_zero": Case(
        "i = NonZero(c) y = Add(i, x)", {"x": ints(0)}, {"c": np.maximum(CUBE % 3 - 1, 0)}
    ),
    "iteration_as_vector": Case(
        "y = Loop<body=b(int64[1] i, bool c) => (bool d, float[] o) "
        "{ d = Identity(c) o = Gather(x, i) }>(m, t)",
        {"x": CUBE.reshape(4, 2)}, STEPS,
    ),
    "counter_that_wraps": Case(
        "y, y2 = Loop<body=b(int64 i, bool c, int8 k) => (bool d, int8 n, int64 o) "
        "{ d = Identity(c) n = Add(k, h) o = Cast<to=7>(n) }>(m, t, h)",
        {}, {**STEPS, "h": np.int8(100)},
    ),
    "triangular_loops": Case(
        "y = Loop<body=b(int64 i, bool c) => (bool d, float[2] o) { d = Identity(c) "
        "o = Loop<body=b(int64 j, bool e, float[2] a) => (bool f, float[2] n) "
        '{ f = Less(j, i) n = Add(a, x) }>("", t, x) }>(m, t)',
        {"x": floats(1, 2)}, STEPS,
    ),
    "sum_from_a_scalar_beside_a_counter": Case(
        "y, y2 = Loop<body=b(int64 i, bool c, float[] a, int64 k) => (bool d, float[] s, int64 n) "
        "{ d = Identity(c) r = Gather(x, k) s = Add(a, r) n = Add(k, e) }>(m, t, z, e)",
        {"x": CUBE.reshape(4, 2)}, {**STEPS, "z": np.float32(0), "e": np.int64(1)},
    ),
    "loop_of_one_step": Case(
        "y = Loop<body=b(int64 i, bool c) => (bool d, float[2] o) { d = Not(c) o = Neg(x) }>(m, t)",
        {"x": floats(1, 2)}, STEPS,
    ),
    "old_broadcasting": Case(
        "y = Add<broadcast=1, axis=1>(x, v) y2 = PRelu(x, v) y3 = Dropout<is_test=1>(x)",
        {"x": CUBE, "v": floats(2, 3)}, opset=6,
        expected={
            "y": CUBE + floats([2], [3]),
            "y2": np.where(CUBE < 0, CUBE * floats([2], [3]), CUBE),
            "y3": CUBE,
        },
    ),
    "old_hamming_window": Case("y = HammingWindow(n)", {}, {"n": np.int64(7)}, rtol=1e-5),
    "batch_norm_of_vector": Case(
        "y = BatchNormalization<epsilon=0.0>(x, v, v, v, v)", {"x": floats(1, 8)}, {"v": floats(4)},
        expected={"y": floats(-2, 12)},
    ),
    "quantised_product_by_columns": Case(
        "y = QLinearMatMul(x, s, z, w, ws, wz, u, z)", {"x": random_bytes(np.uint8, 2, 3, 300)},
        {**SCALES, "w": random_bytes(np.uint8, 300, 3), "ws": floats(0.01, 0.02, 0.04),
         "wz": np.uint8([120, 128, 131])},
    ),
    "quantised_convolution_by_channels": Case(
        "y = QLinearConv<pads=[2,1], group=2>(x, s, z, w, ws, wz, u, z, b)",
        {"x": random_bytes(np.uint8, 2, 4, 5)},
        {**SCALES, "w": random_bytes(np.uint8, 2, 2, 3), "ws": floats(0.1, 0.2),
         "wz": np.uint8([128, 128]), "b": np.int32([-900, 4000])},
    ),
}  # fmt: skip


def write_model(case, inputs, constants, path):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : {case.opset}]> g () => () {{ {case.nodes} }}'
    )
    for name, value in inputs.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, value.shape))
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    for name in re.findall(r"\by\w*", case.nodes):
        model.graph.output.add().name = name
    onnx.save(model, path)


@pytest.mark.parametrize("folded", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_gives_the_right_elements(name, folded, tmp_path):
    case, path = CASES[name], tmp_path / "model.onnx"
    inputs = {} if folded else {name: np.asarray(x) for name, x in case.inputs.items()}
    write_model(case, inputs, case.constants | (case.inputs if folded else {}), path)
    flags = []
    for input_name, value in inputs.items():
        np.save(tmp_path / f"{input_name}.npy", value)
        flags += ["--input", f"{input_name}={tmp_path / input_name}.npy"]
    rnnc("run", path, "-o", tmp_path, *flags)

    for output, want in (case.expected or reference(path, inputs)).items():
        found = np.load(tmp_path / f"{output}.npy")
        if case.rtol:
            np.testing.assert_allclose(found, want, case.rtol, strict=True, err_msg=output)
        else:
            np.testing.assert_array_equal(found, want, strict=True, err_msg=output)
