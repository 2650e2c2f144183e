"""verify counts how often the top class agrees with the float model's."""

import json

import numpy as np
import pytest

from harness import rnnc, run_on
from models import from_text, noise, weights

INT8 = ("--weights", "int8")
HEAD, KERNEL = weights(16, 5), weights(5, 16, 1)


def count(model, *flags):
    report = json.loads(rnnc("verify", model, *flags, "--json").stdout)
    return {entry.pop("output"): entry for entry in report.get("top_class", [])}


def save(folder, ports, body, **tensors):
    return from_text(folder / "net.onnx", f"net {ports} {{ {body} }}", **tensors)


@pytest.mark.parametrize(
    ("output", "body", "kind", "axis", "total"),
    [
        ("float[2, 7, 5]", "p = MatMul(x, V) y = Add(p, b)", "scores", 2, 14),
        ("float[2, 5, 7]", "p = MatMul(x, V) y = Transpose<perm = [0, 2, 1]>(p)", "scores", 1, 14),
        ("float[2, 5, 7]", "c = Conv(t, K) y = Softmax<axis = 1>(c)", "scores", 1, 14),
        ("float[2, 5, 7]", "c = Conv(t, K) y = LogSoftmax<axis = 1>(c)", "scores", 1, 14),
        ("float[2, 7, 1]", "p = MatMul(x, U) y = Sigmoid(p)", "probability", None, 14),
        ("int64[2, 7, 1]", "p = MatMul(x, V) y = ArgMax<axis = 2>(p)", "labels", None, 14),
        ("float[2, 7, 1]", "y = MatMul(x, U)", None, None, 0),
        ("float[2, 7, 5]", "p = MatMul(x, V) y = Sigmoid(p)", None, None, 0),
        ("float[2, 7, 5]", "p = MatMul(x, V) y = Tanh(p)", None, None, 0),
        ("float[2, 7, 16]", "y = MatMul(x, S)", None, None, 0),
    ],
)
def test_outputs_that_can_hold_classes(output, body, kind, axis, total, tmp_path):
    tensors = {"V": HEAD, "b": weights(5), "K": KERNEL, "U": weights(16, 1), "S": weights(16, 16)}
    body = f"t = Transpose<perm = [0, 2, 1]>(x) {body}"
    model = save(tmp_path, f"(float[2, 7, 16] x) => ({output} y)", body, **tensors)
    found = count(model, *INT8, "--trials", 1, "--tolerance", 0.2).get("y", {})
    assert (found.get("kind"), found.get("axis"), found.get("total", 0)) == (kind, axis, total)


def test_the_count_is_that_of_the_compiled_model_on_a_validation_set(tmp_path):
    # Classes with nearly equal weights make for close decisions.
    close = HEAD[:, :1] + HEAD / 50
    model = save(tmp_path, "(float[1, 16] x) => (float[1, 5] y)", "y = MatMul(x, V)", V=close)
    x = noise(1000, 1, 16)
    chosen = run_on("native", model, tmp_path, {"x": x}, *INT8)["y"].argmax(-1)
    agreeing = np.sum(chosen == (x.astype(np.float64) @ close).argmax(-1))
    assert 500 < agreeing < 1000
    np.savez(tmp_path / "both.npz", x=x, y=x @ close)
    for data in ["x.npy", "both.npz"]:
        text = rnnc("verify", model, *INT8, "--data", tmp_path / data, "--evaluate").stdout
        assert f"top class of 'y' (5 along axis 1) agrees in {agreeing} of 1,000 cases." in text
        assert "random" not in text
    assert "The inputs were random" in rnnc("verify", model, *INT8).stdout
    assert not count(model)


@pytest.mark.parametrize("flags", [[], ["--state", "h=hn"]])
def test_state_is_left_out_and_the_stream_is_counted(flags, tagger):
    found = count(tagger, *INT8, *flags)
    assert list(found) == ["scores"]
    assert found["scores"]["random_inputs"]
    assert ("stream" in found["scores"]) == bool(flags)


def test_a_quantised_file_is_counted_against_recorded_outputs(tmp_path):
    body = "w = DequantizeLinear(Q, s) p = MatMul(x, w)"
    tensors = {"Q": (HEAD * 100).astype(np.int8), "s": np.array(0.01, np.float32)}
    model = save(tmp_path, "(float[50, 16] x) => (float[50, 5] p)", body, **tensors)
    x = noise(50, 16)
    recorded = x @ (tensors["Q"] * tensors["s"])
    recorded[:3] = np.roll(recorded[:3], 1, axis=1)
    np.savez(tmp_path / "data.npz", x=x, p=recorded)
    found = count(model, "--data", tmp_path / "data.npz", "--tolerance", 5)["p"]
    assert (found["agreeing"], found["total"]) == (47, 50)
