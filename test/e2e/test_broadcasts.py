"""An extent that is 1 in one call is repeated in that call, by every operator that broadcasts."""

import itertools

import numpy as np
import pytest

from harness import Library, Status, assert_close, reference, rnnc
from models import from_text, noise, weights

MUTUAL = """mutual (float[n, 5] a, float[m, 5] b, float[k, 1] c)
    => (float[] sum, float[] where, float[] expand, float[] product, float[] einsum,
        float[] inner, float[] dense) <int64[1] one = {1}> {
  sum = Sum(a, b, c)
  negative = Less(a, b)
  where = Where(negative, c, b)
  shape = Shape(b)
  expand = Expand(a, shape)
  rows = Unsqueeze(a, one)
  flat = Unsqueeze(b, one)
  columns = Transpose<perm = [0, 2, 1]>(flat)
  product = MatMul(rows, columns)
  einsum = Einsum<equation = "ij,ij->j">(a, b)
  across = Transpose(a)
  down = Transpose(b)
  inner = Mul(across, down)
  xw = MatMul(a, w)
  hr = MatMul(b, w)
  dense = Add(xw, hr)
}"""

ONE_WAY = """one_way (float[n, d] x, float[m, e] p) => (float[] gemm, float[] prelu, float[] norm) {
  t = Transpose(x)
  square = MatMul(t, x)
  gemm = Gemm(x, square, p)
  prelu = PRelu(x, p)
  norm = LayerNormalization(x, p, p)
}"""

CELL = """cell (float[t, n, 3] x, float[m, 4] h0) => (float[] h, float[] y) {
  h, y = Scan<num_scan_inputs = 1, body = step (float[] s, float[] f) => (float[] u, float[] v) {
    xw = MatMul(f, w)
    hr = MatMul(s, r)
    sum = Add(xw, hr)
    u = Tanh(sum)
    v = Identity(u)
  }>(h0, x)
}"""


def check(model, folder, sets, *flags):
    for index, inputs in enumerate(sets):
        (folder / f"test_data_set_{index}").mkdir()
        for kind, tensors in (("input", inputs), ("output", reference(model, inputs))):
            for number, tensor in enumerate(tensors.values()):
                np.save(folder / f"test_data_set_{index}" / f"{kind}_{number}.npy", tensor)
    rnnc("verify", model, "--data", folder, "--evaluate", *flags)


@pytest.mark.parametrize("target", ["native", "sm_80,emulated"])
def test_either_operand_may_be_repeated(tmp_path, target):
    model = from_text(tmp_path / "m.onnx", MUTUAL, w=weights(5, 9))
    sets = [
        {"a": noise(n, 5), "b": noise(m, 5, seed=1), "c": noise(k, 1)}
        for n, m, k in itertools.product([1, 19], repeat=3)
    ]
    check(model, tmp_path, sets, "--target", target)


def test_only_the_parameter_may_be_repeated(tmp_path):
    model = from_text(tmp_path / "m.onnx", ONE_WAY)
    sets = [{"x": noise(3, 9), "p": noise(m, e, seed=1)} for m in (1, 3) for e in (1, 9)]
    check(model, tmp_path, sets)


def test_one_sequence_drives_a_batch_of_states(tmp_path):
    model = from_text(tmp_path / "m.onnx", CELL, w=weights(3, 4), r=weights(4, 4))
    check(model, tmp_path, [{"x": noise(6, n, 3), "h0": noise(5, 4)} for n in (1, 5)])


def test_one_state_starts_a_batch_in_a_counted_loop(tmp_path):
    text = """m (float[t, n, 4] x, float[m, 4] h0) => (float[] h) <int64 zero = {0}> {
      shape = Shape(x)
      steps = Gather(shape, zero)
      h = Loop(steps, , h0) <body = step (int64 i, bool go, float[] s) => (bool on, float[] u) {
        on = Identity(go)
        frame = Gather(x, i)
        sum = Add(s, frame)
        u = Tanh(sum)
      }>
    }"""
    sizes = [(4, 3, 1), (4, 1, 3), (4, 3, 3), (1, 3, 1)]
    sets = [{"x": noise(t, n, 4), "h0": noise(m, 4)} for t, n, m in sizes]
    check(from_text(tmp_path / "m.onnx", text), tmp_path, sets)


def test_one_element_is_repeated_no_times(tmp_path):
    text = """m (float[n] a, float[m] b) => (float[] y) <int64[1] one = {1}, int64[1] end = {99}> {
      rest = Slice(a, one, end)
      y = Add(rest, b)
    }"""
    model = from_text(tmp_path / "m.onnx", text)
    sizes = [(1, 1), (2, 1), (2, 3), (4, 1), (4, 3)]
    check(model, tmp_path, [{"a": noise(n), "b": noise(m, seed=1)} for n, m in sizes])


def test_other_extents_are_refused(tmp_path):
    text = "m (float[n] a, float[m] b) => (float[] y) { y = Add(a, b) }"
    library = Library(from_text(tmp_path / "m.onnx", text), tmp_path)
    call = library.prepare({"a": noise(3), "b": noise(3)})
    for call.dims["n"], call.dims["m"] in [(2, 3), (3, 2), (0, 1)]:
        assert call.invoke() == Status.EXTENT


def test_a_free_axis_beside_a_fixed_one_may_be_left_out(tmp_path):
    text = "m (float[n, time] x) => (float[] y) { y = Mul(x, w) }"
    model = from_text(tmp_path / "m.onnx", text, w=weights(4, 1))
    library = Library(model, tmp_path, "--dim", "time=..9")
    assert [dim["name"] for dim in library.manifest["dims"]] == ["time", "n"]
    assert "#define NET_X_COUNT 36" in library.header.read_text()
    inputs = {"x": noise(1, 3)}
    assert_close(library(inputs), reference(model, inputs))

    inputs = {"x": noise(4, 3)}
    call = library.prepare(inputs)
    for call.dims["n"] in (2, 5):
        assert call.invoke() == Status.EXTENT
    call.dims["n"] = 0
    assert call.invoke() == Status.OK
    assert_close(call.outputs, reference(model, inputs))


def test_a_table_fills_such_an_axis_whole(tmp_path):
    text = "m (float[time, n] x) => (float[] y) { y = Mul(x, w) }"
    model = from_text(tmp_path / "m.onnx", text, w=np.float32([1, 10]))
    (tmp_path / "x.csv").write_text("1,2\n3,4\n5,6\n")
    rnnc("run", model, "--input", tmp_path / "x.csv", "-o", tmp_path)
    np.testing.assert_equal(np.load(tmp_path / "y.npy"), [[1, 20], [3, 40], [5, 60]])


def test_one_bound_serves_the_axes_that_meet(tmp_path):
    text = """m (float[n, 2] a, float[m, 2] b) => (float[] y) {
      sum = Add(a, b)  y = Softmax<axis = 0>(sum)
    }"""
    library = Library(from_text(tmp_path / "m.onnx", text), tmp_path, "--dim", "n=..16")
    assert [dim["max"] for dim in library.manifest["dims"]] == [16, 16]
    assert "#define NET_WORKSPACE_SIZE" in library.header.read_text()
