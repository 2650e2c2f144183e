"""Schedules that only larger or smaller layers than the usual random ones get."""

import dataclasses
import random

import pytest

from harness import FIXED_TARGET, Library, assert_close, reference, rnnc
from models import Layer, draw_layer, from_text, noise, weights

TARGETS = ["native", "x86-64", "native,lanes=16"]


@pytest.mark.parametrize(("seed", "target"), list(enumerate(TARGETS * 6, 500)))
def test_layer_beyond_the_first_cache_agrees_with_evaluator(seed, target, tmp_path):
    rng = random.Random(seed)
    layer = dataclasses.replace(
        draw_layer(seed), hidden=rng.choice([96, 101, 150, 263]), steps=rng.choice([4, 7, "time"])
    )
    rnnc("verify", layer.save(tmp_path / "layer.onnx"), "--target", target, "--seed", seed)


def test_one_library_serves_every_height_of_tile(tmp_path):
    layer = Layer(batch="batch", width=30, hidden=77)
    model = layer.save(tmp_path / "layer.onnx")
    library = Library(model, tmp_path)
    for batch in range(1, 15):
        inputs = layer.make_inputs(steps=1 + 53 // batch, batch=batch)
        assert_close(library(inputs), reference(model, inputs))


@pytest.mark.parametrize("seed", range(520, 526))
def test_tiny_cell_with_a_large_batch_agrees_with_evaluator(seed, tmp_path):
    layer = dataclasses.replace(draw_layer(seed), hidden=2 + seed % 5, batch=75, steps=5)
    rnnc("verify", layer.save(tmp_path / "layer.onnx"))


@pytest.mark.parametrize("direction", ["forward", "reverse"])
@pytest.mark.parametrize(
    "outputs", ["", ", float[300, 1, 1, 6] a, float[1, 1, 6] h, float[1, 1, 5] g"]
)
def test_tiny_layers_one_step_apart(direction, outputs, tmp_path):
    text = f"""
    stack (float[300, 1, 3] x, float[1, 1, 6] h0) => (float[300, 1, 1, 5] y{outputs}) {{
      axis = Constant<value = int64[1] {{1}}>()
      a, h = LSTM<hidden_size = 6, direction = "{direction}">(x, W1, R1, "", "", h0, h0)
      b = Squeeze(a, axis)
      y, g = GRU<hidden_size = 5, direction = "{direction}">(b, W2, R2)
    }}"""
    model = from_text(
        tmp_path / "stack.onnx",
        text,
        W1=weights(1, 24, 3),
        R1=weights(1, 24, 6),
        W2=weights(1, 15, 6),
        R2=weights(1, 15, 5),
    )
    library = Library(model, tmp_path, *FIXED_TARGET)
    inputs = {"x": noise(300, 1, 3), "h0": noise(1, 1, 6)}
    assert_close(library(inputs), reference(model, inputs))
    # The sequence between the layers is not stored.
    assert library.prepare(inputs).workspace_size < 300 * 6 * 4
