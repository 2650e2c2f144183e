"""An empty chunk gives the answer for the stream so far. test_streams.py tries many more heads."""

import numpy as np
import pytest

from batches import Batch
from harness import Library, Status, assert_close, rnnc
from models import from_text, noise, weights

CONSTANTS = {
    "W": weights(1, 48, 4),
    "R": weights(1, 48, 16),
    "V": weights(16, 300),
    "B": noise(300),
    "end": np.array(-1),
}
HEADS = """net (float[time, 1, 4] x, int64 word, float[1, 1, 16] h0)
  => (float[] scores, float[] latest, float[] plain, float[] h) {
  y, h = GRU<hidden_size = 16>(x, W, R, "", "", h0)
  product = MatMul(h, V)  plain = Gather(B, word)  scores = Add(product, plain)
  frame = Gather(x, end)  latest = Exp(frame)
}"""
FLAGS = ["--stream", "x=0", "--state", "h0=h"]


def chunk(steps, word=1, seed=0):
    return {"x": noise(steps, 1, 4, seed=seed), "word": np.array(word)}


def answer(h, frame, word):
    bias = CONSTANTS["B"][word]
    return {"scores": h @ CONSTANTS["V"] + bias, "latest": np.exp(frame), "plain": np.array(bias)}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heads")
    model = from_text(folder / "net.onnx", HEADS, **CONSTANTS)
    return Library(model, folder, *FLAGS, "--step-batch")


def test_heads_follow_the_state_and_the_other_inputs(library):
    state = library.new_state()
    h = state[:64].view(np.float32).reshape(1, 1, 16)
    assert_close(library(chunk(0), state), answer(h, np.zeros((1, 4)), 1))
    latest = library(chunk(3), state)
    np.testing.assert_equal(library(chunk(0), state.copy()), latest)

    h[...] = noise(16)
    before = state.copy()
    assert_close(library(chunk(0, word=2), state), answer(h, chunk(3)["x"][-1], 2))
    assert library.prepare(chunk(0, word=300), state).invoke() == Status.INDEX
    assert (state == before).all()


def test_each_stream_of_a_batch_has_its_own_answer(library):
    states = [library.new_state() for _ in range(3)]
    expected = [library(chunk(at, seed=at), state) for at, state in enumerate(states)]
    before, batch = [state.copy() for state in states], Batch(library, [chunk(0)] * 3, states)
    assert batch.invoke() == Status.OK
    assert_close(
        batch.outputs, {name: np.stack([y[name] for y in expected]) for name in expected[0]}
    )
    np.testing.assert_equal(states, before)


@pytest.mark.parametrize("target", ["wasm32", "cortex-m4", "sm_90,emulated"])
def test_every_target_answers(target, library, tmp_path):
    h = noise(1, 1, 16)
    np.savez(tmp_path / "in.npz", **chunk(0), h0=h)
    flags = [*FLAGS, "--target", target, "--input", tmp_path / "in.npz"]
    rnnc("run", library.model, *flags, "-o", tmp_path)
    expected = answer(h, np.zeros((1, 4)), 1)
    assert_close({name: np.load(tmp_path / f"{name}.npy") for name in expected}, expected)


@pytest.mark.parametrize(("kind", "size"), [("f32", 4), ("int8", 1)])
def test_weights_of_a_head_are_stored_once(kind, size, library, tmp_path):
    def count_bytes(*flags):
        compiled = Library(library.model, tmp_path, *FLAGS, "--weights", kind, *flags)
        return compiled.manifest["bytes"]["constants"]

    assert count_bytes() - count_bytes("--dim", "steps=9") < CONSTANTS["V"].size * size / 2


def test_empty_chunk_is_refused_if_no_state_could_hold_the_last_frame(tmp_path):
    text = "net (float[time, batch] x) => (float[] y) { y = Gather(x, end) }"
    model = from_text(tmp_path / "net.onnx", text, **CONSTANTS)
    library = Library(model, tmp_path, "--stream", "x=0")
    state, x = library.new_state(), noise(3, 2)
    assert_close(library({"x": x}, state), {"y": x[-1]})
    call = library.prepare({"x": x}, state)
    call.dims["steps"] = 0
    assert call.invoke() == Status.EXTENT
