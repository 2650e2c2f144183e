"""States that are matrices, whose channels run a few at a time."""

import numpy as np
import pytest

from harness import FIXED_TARGET, Library, assert_close, reference, rnnc
from models import from_text, noise

FRAMES = "float[time, {b}, {c}, 1] v, float[time, {b}, 1, {n}] k, float[time, {b}, {n}, 1] q"
CELLS = {
    "selective": """
      step = Sigmoid(vt)  rate = Mul(step, A)  keep = Exp(rate)  fresh = Mul(vt, kt)
      kept = Mul(s, keep)  next = Add(kept, fresh)  out = MatMul(next, qt)""",
    "delta rule": """
      keep = Sigmoid(kt)  seen = MatMul(s, qt)  calm = Tanh(seen)  news = Sub(vt, calm)
      fresh = MatMul(news, kt)  kept = Mul(s, keep)  next = Add(kept, fresh)
      out = MatMul(next, qt)""",
    "largest of the old state": """
      fresh = Mul(vt, kt)  sum = Add(s, fresh)  next = Tanh(sum)  terms = Mul(s, kt)
      out = ReduceMax<axes = [2]>(terms)""",
}
# Whole vectors and tiles, remainders of both, few channels, and rows beyond the registers.
SIZES = [(1, 64, 16), (2, 77, 5), ("batch", 19, 33), (1, 2, 70), (1, 40, 300)]


def save(folder, cell, batch, channels, row):
    state = f"float[{batch}, {channels}, {row}]"
    text = f"""
    matrix ({state} s0, {FRAMES.format(b=batch, c=channels, n=row)})
        => ({state} last, float[time, {batch}, {channels}, 1] y) {{
      last, y = Scan<num_scan_inputs = 3, body = cell (s, vt, kt, qt) => (next, out) {{
        {CELLS[cell]}
      }}>(s0, v, k, q)
    }}"""
    return from_text(folder / "matrix.onnx", text, A=-np.abs(noise(channels, row)))


def make_inputs(steps, batch, channels, row):
    batch = 3 if batch == "batch" else batch
    return {
        "s0": noise(batch, channels, row),
        "v": noise(steps, batch, channels, 1),
        "k": noise(steps, batch, 1, row) / np.float32(row**0.5),
        "q": noise(steps, batch, row, 1, seed=1) / np.float32(row**0.5),
    }


@pytest.mark.parametrize("sizes", SIZES, ids=str)
@pytest.mark.parametrize("cell", CELLS)
def test_any_size_agrees_with_the_reference(cell, sizes, tmp_path):
    model = save(tmp_path, cell, *sizes)
    assert "channels [" in rnnc("compile", model, "--emit", "plan").stdout
    library = Library(model, tmp_path)
    for steps in (1, 23):
        inputs = make_inputs(steps, *sizes)
        assert_close(library(inputs), reference(model, inputs))


@pytest.mark.parametrize("target", ["x86-64", "aarch64", "cortex-m55", "wasm32", "sm_90,emulated"])
def test_other_targets_agree_with_the_evaluator(target, tmp_path):
    model = save(tmp_path, "delta rule", 2, 21, 10)
    flags = ["--target", target, "--dim", "time=9"]
    assert "channels [" in rnnc("compile", model, *flags, "--emit", "plan").stdout
    rnnc("verify", model, *flags)


@pytest.mark.parametrize("steps", [1, 6])
@pytest.mark.parametrize("cell", CELLS)
def test_chunks_make_the_whole(cell, steps, tmp_path):
    model, inputs = save(tmp_path, cell, 1, 35, 24), make_inputs(18, 1, 35, 24)
    inputs["s0"][:] = 0
    library = Library(model, tmp_path, "--state", "s0=last", "--dim", f"time={steps}")
    state = library.new_state()
    chunks = [
        library({name: inputs[name][at : at + steps] for name in "vkq"}, state)["y"]
        for at in range(0, 18, steps)
    ]
    assert_close({"y": np.concatenate(chunks)}, {"y": reference(model, inputs)["y"]})


@pytest.mark.parametrize("steps", ["1", "..3"])
def test_state_is_updated_in_place(steps, tmp_path):
    model = save(tmp_path, "selective", 1, 256, 32)
    flags = ["--state", "s0=last", "--dim", f"time={steps}", *FIXED_TARGET]
    memory = Library(model, tmp_path, *flags).manifest["bytes"]
    assert memory["workspace"] < memory["state"] / 2


def test_threads_share_the_channels(tmp_path):
    model = save(tmp_path, "selective", 1, 200, 16)
    flags = ["--threads", "3", "--dim", "time=60", *FIXED_TARGET]
    assert rnnc("compile", model, *flags, "--emit", "plan").stdout.count("channels [") == 3
    rnnc("verify", model, *flags)


def test_array_of_all_steps_and_rows_is_never_stored(tmp_path):
    text = f"""
    spread (float[1, 32, 16] s0, {FRAMES.format(b=1, c=32, n=16)}) => (float[time, 1, 32, 1] y) {{
      fresh = Mul(v, k)  gate = Add(v, k)  keep = Sigmoid(gate)
      last, y = Scan<num_scan_inputs = 3, body = cell (s, a, b, qt) => (next, out) {{
        kept = Mul(s, a)  next = Add(kept, b)  out = MatMul(next, qt)
      }}>(s0, keep, fresh, q)
    }}"""
    model, inputs = from_text(tmp_path / "spread.onnx", text), make_inputs(100, 1, 32, 16)
    library = Library(model, tmp_path)
    assert_close(library(inputs), reference(model, inputs))
    assert library.prepare(inputs).workspace_size < 100 * 32 * 16


def test_rows_of_one_array_may_differ_in_length(tmp_path):
    text = """
    pair (float[64, 8] s0, float[64, 24] t0, float[64, 24] a, float[time, 64, 1] v)
        => (float[time, 64, 1] y) {
      head = Slice(a, zero, eight, one)
      s1, t1, y = Scan<num_scan_inputs = 1, body = cell (s, t, vt) => (next_s, next_t, out) {
        of_t = ReduceMean<axes = [1]>(t)  kept_s = Mul(s, head)  sum = Add(kept_s, of_t)
        next_s = Tanh(sum)  of_s = ReduceMean<axes = [1]>(next_s)  fresh = Add(of_s, vt)
        kept_t = Mul(t, a)  next_t = Add(kept_t, fresh)  out = ReduceSum(next_t, one)
      }>(s0, t0, v)
    }"""
    bounds = {"zero": np.array([0]), "one": np.array([1]), "eight": np.array([8])}
    model = from_text(tmp_path / "pair.onnx", text, **bounds)
    assert rnnc("compile", model, "--emit", "plan").stdout.count("channels [") == 1
    inputs = {"s0": noise(64, 8), "t0": noise(64, 24), "v": noise(5, 64, 1)}
    inputs["a"] = noise(64, 24, seed=1)
    assert_close(Library(model, tmp_path)(inputs), reference(model, inputs))


def test_normalisations_of_a_cell_take_turns_on_the_stack(tmp_path):
    def measure_stack(layers):
        cell = " ".join(
            f"a{i} = Add(h{i}, xt)  n{i} = LayerNormalization(a{i}, S)  p{i} = Softmax(n{i})"
            f" d{i} = MatMul(p{i}, DOWN)  h{i + 1} = MatMul(d{i}, UP)"
            for i in range(layers)
        )
        text = f"""
        deep (float[16, 1024] s0, float[time, 16, 1024] x) => (float[16, 1024] last) {{
          last = Scan<num_scan_inputs = 1, body = cell (h0, xt) => (h{layers}) {{ {cell} }}>(s0, x)
        }}"""
        arrays = {"S": noise(1024), "DOWN": noise(1024, 8), "UP": noise(8, 1024)}
        model = from_text(tmp_path / "deep.onnx", text, **arrays)
        return Library(model, tmp_path, *FIXED_TARGET).manifest["bytes"]["stack"]

    assert 4096 < measure_stack(3) < 1.5 * measure_stack(1)
