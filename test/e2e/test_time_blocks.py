"""Stacks of layers, which run block by block over time."""

import numpy as np
import pytest

from harness import FIXED_TARGET, Library, Status, assert_close, reference, rnnc
from models import from_text, noise, weights


def lstm(source, result, *, direction="forward"):
    options = f'hidden_size = 48, direction = "{direction}"'
    return f" {result}4 = LSTM<{options}>({source}, W, R)  {result} = Squeeze({result}4, one) "


FIRST = "a = MatMul(x, IN)  e = Tanh(a)"
# Each takes e to h, both of [time, batch, 48].
STACKS = {
    "two layers": lstm("e", "g") + lstm("g", "h"),
    "residual and normalised": lstm("e", "g") + "s = Add(g, e)  h = LayerNormalization(s, SCALE)",
    "causal convolution": lstm("e", "g")
    + "c = Transpose<perm = [1, 2, 0]>(g)  d = Conv<pads = [4, 0], dilations = [2]>(c, K)"
    + " f = Transpose<perm = [2, 0, 1]>(d)"
    + lstm("f", "h"),
    "convolution that drops its end": lstm("e", "g")
    + "c = Transpose<perm = [1, 2, 0]>(g)  long = Conv<pads = [2, 2]>(c, K)"
    + " d = Slice(long, zero, stop, last)  h = Transpose<perm = [2, 0, 1]>(d)",
    "batch merged with time": lstm("e", "g")
    + "flat = Reshape(g, rows)  d = Gemm(flat, V)  shape = Shape(g)  f = Reshape(d, shape)"
    + lstm("f", "h"),
    "embedding": "i = ArgMax<axis = 2, keepdims = 0>(x)  f = Gather(V, i)" + lstm("f", "h"),
    "embedding, batch first": "t = Transpose<perm = [1, 0, 2]>(x)  i = ArgMax<axis = 2>(t)"
    + " j = Squeeze(i, last)  b = Gather(V, j)  f = Transpose<perm = [1, 0, 2]>(b)"
    + lstm("f", "h"),
}


def save(folder, body, batch=1, outputs=4):
    text = f"""
    stack (float[time, {batch}, 4] x) => (float[time, {batch}, {outputs}] y) {{
      {FIRST}  {body}  y = MatMul(h, OUT)
    }}"""
    return from_text(
        folder / "stack.onnx",
        text,
        IN=weights(4, 48),
        OUT=weights(48, outputs),
        W=weights(1, 192, 48),
        R=weights(1, 192, 48, seed=1),
        V=weights(48, 48),
        K=weights(48, 48, 3) / 4,
        SCALE=noise(48),
        zero=np.array([0]),
        one=np.array([1]),
        stop=np.array([-2]),
        last=np.array([2]),
        rows=np.array([-1, 48]),
    )


@pytest.mark.parametrize("batch", [1, "batch"])
@pytest.mark.parametrize("name", STACKS)
def test_workspace_stops_growing(name, batch, tmp_path):
    model = save(tmp_path, STACKS[name], batch)
    library, sizes = Library(model, tmp_path, *FIXED_TARGET), []
    # The last block is shorter than a convolution's history, or whole.
    for steps in (3, 241, 720):
        inputs = {"x": noise(steps, 1 if batch == 1 else 7, 4)}
        assert_close(library(inputs), reference(model, inputs))
        sizes.append(library.prepare(inputs).workspace_size)
    assert sizes[0] < sizes[1] == sizes[2]


def test_backward_layer_divides_the_stack(tmp_path):
    body = lstm("e", "f") + lstm("f", "g") + lstm("g", "b", direction="reverse") + lstm("b", "h")
    model, inputs = save(tmp_path, body), {"x": noise(500, 1, 4)}
    assert rnnc("compile", model, "--emit", "plan").stdout.count("over blocks of time") == 2
    assert_close(Library(model, tmp_path)(inputs), reference(model, inputs))


@pytest.mark.parametrize("flags", [("--weights", "int8"), ("--target", "cortex-m4")])
def test_fixed_length_agrees_with_the_evaluator(flags, tmp_path):
    model = save(tmp_path, STACKS["causal convolution"])
    flags = ("--dim", f"time={70 if 'cortex-m4' in flags else 500}", *flags)
    assert "over blocks of time" in rnnc("compile", model, *flags, "--emit", "plan").stdout
    rnnc("verify", model, *flags)


@pytest.mark.parametrize("outputs", [1, 4, 9])
def test_stream_runs_in_place(outputs, tmp_path):
    model, x = save(tmp_path, STACKS["causal convolution"], outputs=outputs), noise(1000, 1, 4)
    library = Library(model, tmp_path, "--stream", "x=0")
    state, chunks = library.new_state(), []
    for chunk in np.split(x, [2, 500]):
        call, shared = library.prepare({"x": chunk}, state), np.resize(chunk, 9 * len(chunk))
        call.inputs["x"] = call.outputs["y"] = shared
        assert call.invoke() == Status.OK
        chunks.append(shared[: outputs * len(chunk)].reshape(-1, 1, outputs))
    assert_close({"y": np.concatenate(chunks)}, reference(model, {"x": x}))


def test_stream_runs_in_place_when_its_input_is_read_after_the_blocks(tmp_path):
    text = f"""
    late (float[time, 1, 4] x, float[1, 1, 4] total)
        => (float[1, 1, 4] next, float[time, 1, 2] y) {{
      {FIRST}  {lstm("e", "g")}  p = MatMul(g, BACK)
      last_p = Gather(p, end)  last_x = Gather(x, end)  both = Mul(last_p, last_x)
      next = Add(total, both)  {lstm("g", "h")}  y = MatMul(h, OUT)
    }}"""
    shapes = {"IN": (4, 48), "BACK": (48, 4), "OUT": (48, 2), "W": (1, 192, 48), "R": (1, 192, 48)}
    arrays = {name: weights(*shape) for name, shape in shapes.items()}
    model = from_text(tmp_path / "late.onnx", text, **arrays, one=np.array([1]), end=np.array([-1]))
    library, x = Library(model, tmp_path, "--state", "total=next"), noise(500, 1, 4)
    call, shared = library.prepare({"x": x}, library.new_state()), x.flatten()
    call.inputs["x"] = call.outputs["y"] = shared
    assert call.invoke() == Status.OK
    expected = reference(model, {"x": x, "total": np.zeros((1, 1, 4), np.float32)})
    assert_close({"y": shared[:1000].reshape(500, 1, 2)}, {"y": expected["y"]})


def test_output_ahead_of_the_input_is_refused(tmp_path):
    call = Library(save(tmp_path, STACKS["two layers"]), tmp_path).prepare({"x": noise(500, 1, 4)})
    shared = np.zeros(4 * 501, np.float32)
    call.inputs["x"], call.outputs["y"] = shared, shared[4:]
    assert call.invoke() == Status.OVERLAP
