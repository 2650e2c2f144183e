"""Graphs too large for one kernel or one function are cut up, and keep their numbers."""

import re

import numpy as np
import pytest

from harness import FIXED_TARGET, Library, assert_close, reference, rnnc
from models import from_text, weights

WIDTH = 4


def save_cell(path, lines, count):
    """Write a Scan whose body makes `last` of `h` and `x`, with weights W0, W1 and so on."""
    text = f"""cell (float[time, 1, {WIDTH}] xs, float[1, {WIDTH}] h0)
        => (float[] hn, float[] ys) {{
      hn, ys = Scan(h0, xs) <num_scan_inputs = 1, body = step (float[] h, float[] x)
          => (float[] next, float[] y) {{ {" ".join(lines)} next = Tanh(last)  y = Neg(next) }}>
    }}"""
    matrices = {f"W{i}": weights(WIDTH, WIDTH, seed=i) for i in range(count)}
    return from_text(path / "cell.onnx", text, **matrices)


def count_functions(model):
    code = rnnc("compile", model, "--emit", "vector", *FIXED_TARGET).stdout
    return len(re.findall(r"func.func private", code))


def test_long_sum_is_cut_into_stages(tmp_path):
    lines = ["s0 = MatMul(h, W0)"]
    lines += [f"s{i} = Gemm({'xxh'[i % 3]}, W{i}, s{i - 1})" for i in range(1, 100)]
    model = save_cell(tmp_path, [*lines, "last = Softsign(s99)"], 100)
    assert rnnc("compile", model, "--emit", "stages").stdout.count("rnn.stage") > 1
    rnnc("verify", model)


@pytest.mark.parametrize("flags", [[], ["--threads", "2"], ["--weights", "f16"]])
def test_cell_of_many_kernels_calls_shared_ones(flags, tmp_path):
    lines = ["v0 = Add(h, x)"]
    for i in range(70):
        lines += [f"p{i} = MatMul(v{i}, W{i})", f"v{i + 1} = Add(p{i}, x)"]
    model = save_cell(tmp_path, [*lines, "last = Identity(v70)"], 70)
    assert 3 < count_functions(model) < 12
    rnnc("verify", model, *flags)


def test_value_may_fill_many_places(tmp_path):
    text = (
        f"many (float[3] x) => (float[] y) {{ t = Tanh(x)  y = Concat<axis = 0>({'t, ' * 40}x) }}"
    )
    rnnc("verify", from_text(tmp_path / "many.onnx", text))


@pytest.mark.parametrize("kind", ["Sum", "Mean", "Max"])
def test_operator_with_very_many_inputs(kind, tmp_path):
    terms = {f"k{i}": weights(3, seed=i) for i in range(150)}
    text = f"wide (float[2, 3] x) => (float[] y) {{ y = {kind}(x, {', '.join(terms)}) }}"
    model, inputs = from_text(tmp_path / "wide.onnx", text, **terms), {"x": weights(2, 3)}
    assert_close(Library(model, tmp_path)(inputs), reference(model, inputs))


@pytest.mark.parametrize(("start", "end"), [(1, 2**62), (0, -2), (3, -1)])
def test_stack_of_crops_keeps_a_short_formula(start, end, tmp_path):
    lines = " ".join(f"v{i + 1} = Slice(v{i}, start, end)" for i in range(40))
    text = f"crops (float[time] v0) => (float[] y) {{ {lines} y = Neg(v40) }}"
    model = from_text(tmp_path / "crops.onnx", text, start=np.array([start]), end=np.array([end]))
    library = Library(model, tmp_path)
    for length in (1, 5, 40, 41, 81, 161, 200):
        inputs = {"v0": weights(length)}
        assert_close(library(inputs), reference(model, inputs))


def test_many_rolled_runs_feed_one_concat(tmp_path):
    # Runs of uneven length, so that no one loop covers them.
    kinds = [kind for run in range(30) for kind in ["Sigmoid"] + ["Tanh"] * (5 + run * run % 7)]
    lines = [f"p{i} = MatMul(h{i}, R)  h{i + 1} = {kind}(p{i})" for i, kind in enumerate(kinds)]
    frames = [f"h{i + 1}" for i in range(len(kinds))]
    text = f"""runs (float[1, 4] h0) => (float[] y) {{
      {" ".join(lines)} y = Concat<axis = 0>({", ".join(frames)})
    }}"""
    rnnc("verify", from_text(tmp_path / "runs.onnx", text, R=weights(4, 4)))


def test_entry_point_too_long_to_optimise(tmp_path):
    count = 270
    inputs, outputs = (", ".join(f"float[n] {side}{i}" for i in range(count)) for side in "xy")
    lines = " ".join(f"y{i} = Sub(x{i}, x{i // 2})" for i in range(count))
    model = from_text(tmp_path / "ports.onnx", f"ports ({inputs}) => ({outputs}) {{ {lines} }}")
    assert "optnone" in rnnc("compile", model, "--emit", "llvm").stdout
    rnnc("verify", model)
