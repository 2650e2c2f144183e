"""What verify measures with narrow weights, and what it says of them."""

import json
import re

import numpy as np
import pytest

from harness import FIXED_TARGET, rnnc
from models import from_text, noise, weights

INT8 = (*FIXED_TARGET, "--weights", "int8")
STATE = ("--state", "h=hn")
D = weights(16, 8)


def verify(model, *flags, status=0):
    return json.loads(rnnc("verify", model, *flags, "--json", status=status).stdout)


def save_dense(folder):
    text = "m (float[1, 16] x) => (float[1, 8] y) { y = MatMul(x, D) }"
    return from_text(folder / "m.onnx", text, D=D)


def save_inputs(folder, x):
    np.save(folder / "x.npy", x.astype(np.float32))
    return "--data", folder / "x.npy", "--evaluate"


def test_each_integer_output_of_a_set_is_judged_alone(tmp_path):
    text = """m (float[1, 64, 16] x) => (int64[1, 64] tags, int64[1] label) {
      m = MatMul(x, D) tags = ArgMax<axis = 2, keepdims = 0>(m)
      p = ReduceMean<keepdims = 0>(m, one) label = ArgMax<axis = 1, keepdims = 0>(p)
    }"""
    model = from_text(tmp_path / "m.onnx", text, D=D, one=np.array([1]))
    x = noise(10, 64, 16)
    label = (x @ D).mean(1).argmax(1)
    flags = ["--weights", "f16", "--tolerance", 0.05, "--data", tmp_path / "set.npz", "--no-search"]
    np.savez(tmp_path / "set.npz", x=x, tags=(x @ D).argmax(2), label=label)
    rnnc("verify", model, *flags)
    np.savez(tmp_path / "set.npz", x=x, tags=(x @ D).argmax(2), label=label + (np.arange(10) > 2))
    done = rnnc("verify", model, *flags, status=1)
    assert "7 of 10 integer results differ in 'label', the first in example 3" in done.stderr
    assert "error 7.0e-01, at 'label'[0] in example 3; the tolerance is 0.05" in done.stdout
    assert "'label': error 7.0e-01, which is the share" in done.stdout


def test_independent_examples_make_no_stream(tmp_path):
    text = """m (float[1, 16] x, float[1, 8] h) => (float[1, 8] y, float[1, 8] hn) {
      m = MatMul(x, D) hn = Add(m, h) y = Sin(hn)
    }"""
    model = from_text(tmp_path / "m.onnx", text, D=D / 2)
    flags = [*INT8, *STATE, "--independent", *save_inputs(tmp_path, abs(noise(10, 5, 16)))]
    assert "stream" not in verify(model, *flags)["precision"]
    asked = verify(model, *flags, "--frames", 1000, "--no-search", status=1)
    assert [one["name"] for one in asked["sets"] if not one["passed"]] == ["a long stream"]
    assert "the tolerance is 0.05" in asked["sets"][-1]["problem"]


def test_the_largest_error_is_the_one_that_fails(tmp_path):
    x = noise(6, 16) * np.array([1, 1, 1000, 1, 3, 1])[:, None]
    check = [save_dense(tmp_path), *INT8, *save_inputs(tmp_path, x), "--no-search"]
    report = verify(*check)
    largest = report["precision"]["outputs"][0]["largest_error"]
    assert largest == report["sets"][0]["worst"]["error"]
    verify(*check, "--tolerance", largest * 1.001)
    said = rnnc("verify", *check, "--tolerance", largest * 0.999, status=1).stdout
    assert re.findall(r"largest (?:error )?(\d\S+),", said) == [f"{largest:.1e}"] * 2
    assert said.count("Errors are divided by") == 1


@pytest.mark.parametrize(
    ("errors", "grows"),
    [
        ([0.7, 1.3, 10, 1.8, 1.7, 1.4, 0.8, 21, 3.6, 2.1], False),
        ([1, 1, 1, 1, 1, 1, 1, 1, 1, 50], False),
        (np.sqrt(np.arange(10) + 0.5), True),
        ([0.7, 1.2, 30, 1.9, 2.0, 2.5, 2.4, 2.9, 3.0, 3.3], True),
    ],
    ids=["two spikes", "a last spike", "a random walk", "a walk with a spike"],
)
def test_a_spike_is_no_trend(errors, grows, tmp_path):
    """Each tenth of the stream is one recorded call, whose error follows the size of its input."""
    text = """m (float[1, 16] x, float[1, 8] h) => (float[1, 8] y, float[1, 8] hn) {
      y = MatMul(x, D) hn = Neg(h)
    }"""
    model = from_text(tmp_path / "m.onnx", text, D=D)
    for at, size in enumerate(errors):
        (folder := tmp_path / f"test_data_set_{at}").mkdir()
        np.save(folder / "input_0.npy", noise(1, 16) * np.float32(size / 200))
    flags = [*INT8, *STATE, "--data", tmp_path, "--evaluate", "--frames", 10]
    stream = verify(model, *flags)["precision"]["stream"]
    typical = np.array([part["typical_error"] for part in stream["parts"]])
    np.testing.assert_allclose(typical / typical[0], np.divide(errors, errors[0]), rtol=0.01)
    assert stream["grows"] == grows


def test_the_closing_line_names_what_was_compared(tmp_path):
    model, x = save_dense(tmp_path), noise(1, 16)
    said = rnnc("verify", model, *save_inputs(tmp_path, x)).stdout
    assert said.endswith("agrees with the float64 evaluator to within 1e-05.\n")
    np.savez(tmp_path / "both.npz", x=x, y=x @ D)
    said = rnnc("verify", model, "--data", tmp_path / "both.npz", "--evaluate").stdout
    assert said.endswith("the float64 evaluator and the recorded data to within 1e-05.\n")


def test_the_closing_line_gives_the_tolerance_of_batches(tmp_path):
    text = """m (float[1, 8] x, float[1, 8] h) => (float[1, 8] y, float[1, 8] hn)
    <float s = {0.05}, int8 z = {0}> {
      hn = Add(x, h) q = QuantizeLinear(hn, s, z) y = DequantizeLinear(q, s, z)
    }"""
    said = rnnc("verify", from_text(tmp_path / "m.onnx", text), *STATE, "--step-batch").stdout
    assert said.endswith("with single steps to within 0.05, which allows for rounding ties.\n")


def test_float_weights_have_no_search_to_skip(tmp_path):
    done = rnnc("verify", save_dense(tmp_path), "--no-search", status=2)
    assert "--no-search needs --weights f16 or int8" in done.stderr
