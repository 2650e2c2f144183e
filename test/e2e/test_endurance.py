"""Very long streams and sequences, and many callers at once."""

import numpy as np
import pytest

from harness import Library, assert_close, reference
from models import Layer, from_text, noise, weights


@pytest.mark.parametrize(("weight_type", "tolerance"), [("f32", 1e-5), ("int8", 2e-2)])
def test_stream_of_a_million_frames_neither_drifts_nor_slows(weight_type, tolerance, tmp_path):
    text = """net (float[time, 1, 4] x) => (float[frames, 1, 1, 16] y) {
      a = Transpose<perm = [1, 2, 0]>(x)
      b = Conv<strides = [2], pads = [2, 0]>(a, K)
      c = Transpose<perm = [2, 0, 1]>(b)
      y = LSTM<hidden_size = 16>(c, W, R)
    }"""
    tensors = {"K": weights(16, 4, 3), "W": weights(1, 64, 16), "R": weights(1, 64, 16)}
    model = from_text(tmp_path / "model.onnx", text, **tensors)
    flags = ["--stream", "x=0", "--dim", "steps=1", "--weights", weight_type]
    lines = Library(model, tmp_path, *flags).link("long_stream.c").splitlines()
    early, late, silent = np.loadtxt(lines)

    x = (np.arange(1000)[:, None, None] * 37 + np.arange(4) * 11) % 100 / 50 - 1
    expected = reference(model, {"x": x.astype(np.float32)})["y"][-1].ravel()
    np.testing.assert_allclose(early, expected, rtol=0, atol=tolerance)
    np.testing.assert_allclose(late, expected, rtol=0, atol=tolerance)
    # Without a bias the state decays, and must not linger among the denormals.
    assert np.abs(silent).max() < 1e-30
    assert (np.abs(silent[silent != 0]) >= np.finfo(np.float32).tiny).all()


def test_sequence_of_a_million_steps(tmp_path):
    layer = Layer("GRU", "time", 1, 2, 3, {"B"}, {"y"}, {"direction": "bidirectional"})
    model, x = layer.save(tmp_path / "model.onnx"), noise(1_000_000, 1, 2)
    y = Library(model, tmp_path, "--target", "x86-64,index-bits=32")({"x": x})["y"]
    # The layer forgets, so a window of the input decides the middle of its output.
    for start in (0, 2**16 - 200, 999_600):
        inside = slice(0 if start == 0 else 150, 400 if start == 999_600 else 250)
        expected = reference(model, {"x": x[start : start + 400]})["y"]
        assert_close({"y": y[start : start + 400][inside]}, {"y": expected[inside]})


def test_many_callers_with_every_kind_of_pool(tmp_path):
    text = """net (float[20, 1, 8] x) => (float[20, 1, 1, 176] y) {
      jitter = RandomUniformLike(x)
      noisy = Add(x, jitter)
      y = GRU<hidden_size = 176>(noisy, W, R)
    }"""
    model = from_text(tmp_path / "model.onnx", text, W=weights(1, 528, 8), R=weights(1, 528, 176))
    library = Library(model, tmp_path, "--threads", "2", "--dispatch", "x86-64-v3")
    assert library.manifest["threads"] == 2
    assert library.link("callers.c", "-pthread") == "0\n"
