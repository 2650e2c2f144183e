"""Properties of seeded random layers. A test's id holds the seed that reproduces it."""

import dataclasses
import random

import numpy as np
import pytest

from harness import Library, assert_close, reference, rnnc
from models import AWKWARD_SIZES, Layer, draw_layer, from_text, noise, weights

TARGETS = ["native", "x86-64", "x86-64-v3", "x86-64,lanes=1,index-bits=32", "native,lanes=16"]


@pytest.mark.parametrize(("seed", "target"), list(enumerate(TARGETS * 12)))
def test_layer_agrees_with_evaluator(seed, target, runnable, tmp_path):
    model = draw_layer(seed).save(tmp_path / "layer.onnx")
    rnnc("verify", model, "--target", runnable(target), "--seed", seed)


@pytest.mark.parametrize("seed", range(100, 124))
def test_onnx_runtime_agrees_with_code_and_so_with_evaluator(seed, tmp_path):
    layer = draw_layer(seed)
    layer.attributes.pop("layout", None)  # ONNX Runtime refuses it.
    model, inputs = layer.save(tmp_path / "layer.onnx"), layer.make_inputs()
    assert_close(Library(model, tmp_path)(inputs), reference(model, inputs))
    rnnc("verify", model)


@pytest.mark.parametrize("seed", range(200, 210))
def test_fusion_and_unrolling_keep_the_numbers(seed, tmp_path):
    layer = dataclasses.replace(draw_layer(seed), steps=2 + seed % 3)
    model, inputs = layer.save(tmp_path / "layer.onnx"), layer.make_inputs()
    fused = Library(model, tmp_path / "fused", "--unroll", "0")(inputs)
    assert_close(Library(model, tmp_path / "unfused", "--no-fuse")(inputs), fused)
    assert_close(Library(model, tmp_path / "unrolled", "--unroll", "4")(inputs), fused)


@pytest.mark.parametrize("seed", range(300, 310))
def test_two_halves_make_one_whole(seed, tmp_path):
    drawn = draw_layer(seed)
    layer = dataclasses.replace(
        drawn,
        steps="time",
        optional=drawn.optional - {"lengths"} | {"h0", "c0"},
        outputs={"y", "hn", "cn"},
        attributes={k: v for k, v in drawn.attributes.items() if k in ("clip", "input_forget")},
    )
    library = Library(layer.save(tmp_path / "layer.onnx"), tmp_path)
    inputs, cut = layer.make_inputs(steps=11), 1 + seed % 10
    first = library(inputs | {"x": inputs["x"][:cut]})
    second = library({"x": inputs["x"][cut:], "h0": first["hn"], "c0": first.get("cn")})
    second["y"] = np.concatenate([first["y"], second["y"]])
    assert_close(second, library(inputs))


@pytest.mark.parametrize(("seed", "target"), list(enumerate(TARGETS * 2, 400)))
def test_stack_with_embedding_and_head(seed, target, runnable, tmp_path):
    rng = random.Random(seed)
    width, first, second, classes = rng.choices(AWKWARD_SIZES, k=4)
    batch, steps = rng.choice([1, 3, 14, "batch"]), rng.choice([1, 6, "time"])
    text = f"""
    stack (int64[{batch}, {steps}] tokens, float[1, {batch}, {second}] h) => (float[?, ?] scores)
        <int64[3] merged = {{0, 0, -1}}, int64 last = {{-1}}, int64[1] one = {{1}}> {{
      words = Gather(table, tokens)
      x = Transpose<perm = [1, 0, 2]>(words)
      both = LSTM<hidden_size = {first}, direction = "bidirectional">(x, W1, R1)
      beside = Transpose<perm = [0, 2, 1, 3]>(both)
      joined = Reshape(beside, merged)
      y = GRU<hidden_size = {second}, linear_before_reset = 1>(joined, W2, R2, "", "", h)
      frames = Squeeze(y, one)
      frame = Gather(frames, last)
      sums = Gemm<transB = 1>(frame, V, B)
      scores = Tanh(sums)
    }}"""
    constants = {
        "table": noise(23, width),
        "W1": weights(2, 4 * first, width),
        "R1": weights(2, 4 * first, first),
        "W2": weights(1, 3 * second, 2 * first),
        "R2": weights(1, 3 * second, second),
        "V": weights(classes, second),
        "B": noise(classes),
    }
    model = from_text(tmp_path / "stack.onnx", text, **constants)
    rnnc("verify", model, "--target", runnable(target))


@pytest.mark.parametrize(("steps", "batch"), [(300, 1), (70, 5), (3, 150)])
def test_sizes_beyond_one_block(steps, batch, tmp_path):
    layer = Layer(batch="batch", width=70, hidden=130)
    model, inputs = layer.save(tmp_path / "layer.onnx"), layer.make_inputs(steps, batch)
    assert_close(Library(model, tmp_path)(inputs), reference(model, inputs))


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_padding_never_reaches_a_result(kind, tmp_path):
    attributes = {"direction": "bidirectional"}
    layer = Layer(kind, batch=3, optional={"B", "h0", "lengths"}, attributes=attributes)
    model = layer.save(tmp_path / "layer.onnx")
    inputs = layer.make_inputs(steps=5) | {"lengths": np.array([2, 0, 5], np.int32)}
    expected = reference(model, inputs)
    inputs["x"][2:, 0] = inputs["x"][:, 1] = np.nan
    assert_close(Library(model, tmp_path)(inputs), expected)
