"""Sizes that would overflow are refused: fixed ones by the compiler, the others by each call."""

import numpy as np
import pytest

from harness import (
    RNNC,
    SIZE_MAX,
    Library,
    Status,
    assert_close,
    is_sanitized,
    reference,
    rnnc,
    run,
    struct,
)
from models import from_text, noise

NARROW = "x86-64,index-bits=32"
HEAD = """model (float[n] a, float[m] b) => (float y) {
  zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
  n = Size(a)  m = Size(b)  count = Mul(n, m)
  rows = Shape(a)  columns = Shape(b)  both = Concat<axis = 0>(rows, columns)
  first = Gather(a, zero)
"""
# Each counts to n * m, and only the first has a buffer of that size.
PRODUCTS = {
    "workspace": "e = Expand(b, both)  s = Softmax(e)  y = ReduceMax<keepdims = 0>(s)",
    "sum over a broadcast": "e = Expand(first, both)  y = ReduceSum<keepdims = 0>(e)",
    "turns of a loop": """y = Loop(count, "", first) <body = step (int64 i, bool go, float s)
        => (bool on, float t) { on = Identity(go)  t = Cos(s) }>""",
    "end of a range": """r = Range(zero, count, one)  end = Constant<value_int = -1>()
        last = Gather(r, end)  y = Cast<to = 1>(last)""",
    "position from a quotient": """more = Add(m, one)  at = Div(count, more)  y = Gather(a, at)""",
}


def save(path, body):
    return from_text(path / "model.onnx", HEAD + body + "}")


@pytest.mark.parametrize("name", PRODUCTS)
def test_call_refuses_extents_whose_product_outgrows_its_index(name, tmp_path):
    model = save(tmp_path, PRODUCTS[name])
    library, inputs = Library(model, tmp_path, "--target", NARROW), {"a": noise(3), "b": noise(5)}
    expected = reference(model, inputs)
    assert_close(library(inputs), expected)
    for n, m in [(2**16, 2**16), (2**16, 2**15), (2**16 + 1, 2**16 + 1), (10**9, 10**9)]:
        call = library.prepare(inputs)
        call.dims.update(n=n, m=m)
        assert library.function("workspace_size")(call.inputs_struct()) == SIZE_MAX
        assert call.invoke() == Status.EXTENT


def test_sum_of_buffers_that_each_fit_is_checked(tmp_path):
    body = "p = Softmax(a)  q = Softmax(b)  c = Concat<axis = 0>(p, q)  s = Softmax(c)"
    model = save(tmp_path, body + " y = ReduceMax<keepdims = 0>(s)")
    size = Library(model, tmp_path, "--target", NARROW).function("workspace_size")
    assert size(struct([0, 0, 2**20, 2**20])) >= 2**23
    assert size(struct([0, 0, 2**28, 2**28])) == SIZE_MAX


def test_product_beyond_64_bits_is_refused_by_the_call(tmp_path):
    body = "all = Concat<axis = 0>(both, rows)  e = Expand(first, all)"
    model = save(tmp_path, body + " y = ReduceSum<keepdims = 0>(e)")
    size = Library(model, tmp_path).function("workspace_size")
    assert size(struct([0, 0, 2**16, 2**16])) != SIZE_MAX
    assert size(struct([0, 0, 2**22, 2**20])) == SIZE_MAX


@pytest.mark.parametrize(
    ("name", "target", "extent", "message"),
    [
        ("workspace", "cortex-m4", 2**15, "bytes in one piece, which the 32-bit offsets"),
        ("workspace", "sm_90", 2**15, "index-bits=64"),
        ("workspace", "native", 2**20, "but the limit is 1 TiB"),
        ("sum over a broadcast", "wasm32", 2**16, "positions in one loop"),
        ("sum over a broadcast", "native", 2**29, "impossible shape"),
    ],
)
def test_fixed_sizes_are_refused_when_compiling(name, target, extent, message, tmp_path):
    flags = ["--target", target, "--dim", f"n={extent}", "--dim", f"m={extent}"]
    done = rnnc("compile", save(tmp_path, PRODUCTS[name]), "-o", tmp_path, *flags, status=1)
    assert message in done.stderr


@pytest.mark.parametrize("command", ["run", "verify", "bench"])
@pytest.mark.parametrize(("extent", "cap"), [(10**6, "unlimited"), (20_000, 2**20)])
def test_buffer_that_cannot_be_had_is_a_refusal(command, extent, cap, tmp_path):
    if cap != "unlimited" and is_sanitized():
        pytest.skip("AddressSanitizer cannot start under a cap on memory")
    text = "big (float[1] x) => (float[n, n] y) { y = Expand(x, shape) }"
    model = from_text(tmp_path / "big.onnx", text, shape=np.array([extent, extent]))
    np.save(tmp_path / "x.npy", noise(1))
    flags = ["--input", f"x={tmp_path}/x.npy", "-o", tmp_path / "out"] if command == "run" else []
    limited = ["sh", "-c", f'ulimit -v {cap}; exec "$@"', "sh", RNNC]
    assert "out of memory" in run(*limited, command, model, *flags, status=1).stderr


def test_heavy_model_runs_in_process(tmp_path):
    table = np.zeros((2**15 + 1, 2**10), np.float32)
    table[-1] = noise(2**10)
    text = "heavy (int64[1] row) => (float[1, 1024] y) { y = Gather(table, row) }"
    model = from_text(tmp_path / "heavy.onnx", text, table=table)
    np.save(tmp_path / "row.npy", np.array([2**15]))
    rnnc("run", model, "--input", f"row={tmp_path}/row.npy", "-o", tmp_path)
    model.unlink()
    assert (np.load(tmp_path / "y.npy") == table[-1]).all()


@pytest.mark.parametrize("target", ["native", "cortex-m4", "wasm32", "sm_90"])
def test_table_with_no_rows_refuses_every_index(target, tmp_path):
    text = "empty (int64[2] rows) => (float[2, 3] y) { y = Gather(table, rows) }"
    model = from_text(tmp_path / "empty.onnx", text, table=np.zeros((0, 3), np.float32))
    np.save(tmp_path / "rows.npy", np.array([0, -1]))
    flags = ["--target", target, "--input", f"rows={tmp_path}/rows.npy", "-o", tmp_path]
    assert "an index" in rnnc("run", model, *flags, status=1).stderr
