"""run, verify and bench take a whole set of independent examples."""

import json
import os
import pty
import re
import subprocess

import numpy as np
import pytest

from harness import RNNC, assert_close, reference, rnnc, run_on
from models import from_text, make_tagger_inputs, noise, weights

STEPS, FEATURES, UNITS, CLASSES = 6, 3, 4, 5


def save_classifier(folder, batch=1, steps=STEPS, classes=False):
    text = f"""
    m (float[{batch}, {steps}, {FEATURES}] x) => (float[{batch}, {CLASSES}] y) {{
      frames = Transpose<perm = [1, 0, 2]>(x)
      all, last = GRU<hidden_size = {UNITS}, linear_before_reset = 1>(frames, W, R)
      flat = Squeeze(last, first)
      y = MatMul(flat, V)
    }}"""
    if classes:
        text = text.replace("] y)", f"] y, int64[{batch}, 1] top)").replace(
            "V)", "V) top = ArgMax<axis = 1>(y)"
        )
    return from_text(
        folder / f"m{batch}.onnx",
        text,
        W=noise(1, 3 * UNITS, FEATURES),
        R=weights(1, 3 * UNITS, UNITS),
        V=noise(UNITS, CLASSES),
        first=np.array([0]),
    )


def classify(folder, x):
    return reference(save_classifier(folder, "batch"), {"x": x})["y"]


def make_set(count=7):
    return noise(count, STEPS, FEATURES, seed=1)


@pytest.mark.parametrize("target", ["native", "cortex-m4", "wasm32"])
def test_examples_take_the_place_of_a_batch_of_one(target, tmp_path):
    x = make_set()
    outputs = run_on(target, save_classifier(tmp_path), tmp_path, {"x": x})
    assert_close(outputs, {"y": classify(tmp_path, x)})


def test_one_more_axis_in_front_stays_in_front(tmp_path):
    x = make_set()
    outputs = run_on("native", save_classifier(tmp_path), tmp_path, {"x": x[:, None]})
    assert_close(outputs, {"y": classify(tmp_path, x)[:, None]})


def test_a_set_may_be_larger_than_the_memory_of_a_board(tmp_path):
    text = "m (float[n, 65536] x) => (float[n, 1] y) { y = ReduceMax(x, last) }"
    model, x = from_text(tmp_path / "m.onnx", text, last=np.array([1])), noise(80, 65536)
    outputs = run_on("cortex-m4", model, tmp_path, {"x": x}, "--dim", "n=1")
    assert_close(outputs, {"y": x.max(1, keepdims=True)})
    flags = ["--target", "cortex-m4", "--input", tmp_path / "x.npy", "-o", tmp_path]
    assert "fix or bound that axis with --dim" in rnnc("run", model, *flags, status=1).stderr


@pytest.mark.parametrize(("batch", "flags"), [(3, []), ("batch", ["--dim", "batch=..3"])])
def test_a_larger_batch_is_filled_and_cut(batch, flags, tmp_path):
    x, model = make_set(), save_classifier(tmp_path, batch)
    y = classify(tmp_path, x)
    assert_close(run_on("native", model, tmp_path, {"x": x}, *flags), {"y": y})
    np.savez(tmp_path / "set.npz", x=x, y=y)
    report = rnnc("verify", model, "--data", tmp_path / "set.npz", *flags).stdout
    assert "7 independent examples, 3 in a call" in report


def test_each_tensor_has_its_own_batch_axis(tagger, tmp_path):
    parts = [make_tagger_inputs() for _ in range(2)]
    parts[1] |= {"tokens": 10 - parts[1]["tokens"], "h": noise(1, 2, 9, seed=5)}
    axes = {"tokens": 1, "lengths": 0, "h": 1, "scores": 2, "hn": 1}

    def join(sides):
        return {name: np.concatenate([x[name] for x in sides], axes[name]) for name in sides[0]}

    expected = join([reference(tagger, part) for part in parts])
    assert_close(run_on("native", tagger, tmp_path, join(parts)), expected)


@pytest.mark.parametrize("shape", [(1, 2 * STEPS, FEATURES), (1, STEPS, 2 * FEATURES)])
def test_more_steps_or_features_are_not_examples(shape, tmp_path):
    np.save(tmp_path / "x.npy", noise(*shape))
    flags = ["--input", tmp_path / "x.npy", "-o", tmp_path / "out"]
    errors = rnnc("run", save_classifier(tmp_path), *flags, status=1).stderr
    assert "but the model takes [1, 6, 3]" in errors


def test_a_first_axis_of_steps_is_not_a_batch(tmp_path):
    text = "m (float[4, 2] x) => (float[4, 2] y) { y = CumSum(x, first) }"
    model = from_text(tmp_path / "m.onnx", text, first=np.array(0))
    np.save(tmp_path / "x.npy", noise(8, 2))
    errors = rnnc("run", model, "--input", tmp_path / "x.npy", "-o", tmp_path, status=1).stderr
    assert "a set of examples has one more axis in front" in errors


def test_an_input_that_fits_serves_every_example(tmp_path):
    text = "m (float[1, 2] x, float[2] gain, float bias) => (float[1, 2] y) {"
    model = from_text(tmp_path / "m.onnx", text + " z = Mul(x, gain) y = Add(z, bias) }")
    x, gain, bias, path = noise(4, 2), noise(2), noise(4), tmp_path / "all.npz"
    np.savez(path, x=x, gain=gain, bias=bias)
    errors = rnnc("run", model, "--input", path, "-o", tmp_path).stderr
    assert "4 independent examples, all with the same 'gain'" in errors
    assert_close({"y": np.load(tmp_path / "y.npy")}, {"y": x * gain + bias[:, None]})
    np.savez(path, x=x, gain=gain, bias=bias[:3])
    errors = rnnc("run", model, "--input", path, "-o", tmp_path, status=1).stderr
    assert "'bias' is given for 3 examples, but 'x' for 4" in errors


def test_each_example_has_its_own_length(tmp_path):
    text = "m (float[4] x) => (float[n] y) { keep = Greater(x, zero) y = Compress(x, keep) }"
    model = from_text(tmp_path / "m.onnx", text, zero=np.float32(0))
    outputs = run_on("native", model, tmp_path, {"x": np.array([[1, -2, 3, 4], [-1, 2, -3, -4]])})
    assert outputs["y"].tolist() == [[1, 3, 4, 0], [2, 0, 0, 0]]
    assert outputs["y_length"].tolist() == [3, 1]


def test_a_refused_example_is_named(tmp_path):
    text = "m (int64[1] token) => (float[1, 2] y) { y = Gather(table, token) }"
    model = from_text(tmp_path / "m.onnx", text, table=noise(4, 2))
    np.save(tmp_path / "x.npy", [0, 3, 4, 1])
    flags = ["--input", tmp_path / "x.npy", "-o", tmp_path / "out"]
    assert "example 2: the call is refused" in rnnc("run", model, *flags, status=1).stderr
    assert not (tmp_path / "out").exists()


def test_a_table_holds_windows_one_after_another(tmp_path):
    x, model, path = make_set(), save_classifier(tmp_path), tmp_path / "x.csv"
    for width in (FEATURES, STEPS * FEATURES):
        np.savetxt(path, x.reshape(-1, width), delimiter=",")
        rnnc("run", model, "--input", path, "-o", tmp_path)
        assert_close({"y": np.load(tmp_path / "y.npy")}, {"y": classify(tmp_path, x)})
    np.savetxt(path, x.reshape(-1, FEATURES)[1:], delimiter=",")
    assert "has 41 rows" in rnnc("run", model, "--input", path, "-o", tmp_path, status=1).stderr


@pytest.mark.parametrize("steps", ["steps=..4", "steps=2"])
def test_a_stream_starts_each_sequence_afresh(steps, tmp_path):
    x, model = make_set(), save_classifier(tmp_path, steps="time")
    flags, y = ["--stream", "x=1", "--dim", steps], classify(tmp_path, x)
    assert_close({"y": run_on("native", model, tmp_path, {"x": x}, *flags)["y"]}, {"y": y})
    np.savez(tmp_path / "set.npz", x=x, y=y)
    report = rnnc("verify", model, "--data", tmp_path / "set.npz", "--evaluate", *flags).stdout
    assert report.count("7 independent examples, each from the initial state") == 2


def test_a_stream_refuses_windows_that_it_cannot_tell_apart(tmp_path):
    np.savetxt(tmp_path / "x.csv", make_set().reshape(-1, FEATURES), delimiter=",")
    flags = ["--stream", "x=1", "--independent", "--input", tmp_path / "x.csv", "-o", tmp_path]
    errors = rnnc("run", save_classifier(tmp_path, steps="time"), *flags, status=1).stderr
    assert "needs examples along a first axis, but 'x' is given as [1, 42, 3]" in errors


SUM = "m (float[1, 2] x, float[1, 2] h) => (float[1, 2] y, float[1, 2] hn) {"
SUM += " hn = Add(x, h) y = Neg(hn) }"


def test_a_state_is_carried_unless_examples_are_independent(tmp_path):
    model, x, path = from_text(tmp_path / "m.onnx", SUM), noise(4, 1, 2), tmp_path / "x.npy"
    flags = [model, "--state", "h=hn", "--input", path, "-o", tmp_path]
    np.save(path, x)
    assert "for separate examples, add --independent" in rnnc("run", *flags).stderr
    assert_close({"y": np.load(tmp_path / "y.npy")}, {"y": -x.cumsum(0)})
    assert "each from the initial state" in rnnc("run", *flags, "--independent").stderr
    assert_close({"y": np.load(tmp_path / "y.npy")}, {"y": -x})
    np.save(path, x[:, 0])
    assert "needs --independent" in rnnc("run", *flags, status=1).stderr
    rnnc("run", *flags, "--independent")
    assert_close({"y": np.load(tmp_path / "y.npy")}, {"y": -x[:, 0]})


def test_a_model_of_one_step_takes_whole_windows(tmp_path):
    model, x = from_text(tmp_path / "m.onnx", SUM), noise(4, 5, 2)
    flags = ["--state", "h=hn", "--independent"]
    expected = {"y": -x.cumsum(1)[:, :, None], "hn": x.sum(1)[:, None]}
    assert_close(run_on("native", model, tmp_path, {"x": x}, *flags), expected)
    np.savez(tmp_path / "set.npz", x=x, y=-x.cumsum(1), hn=x.sum(1))
    rnnc("verify", model, "--data", tmp_path / "set.npz", "--evaluate", *flags)


def test_verify_names_the_example_that_differs(tmp_path):
    x, model, path = make_set(), save_classifier(tmp_path), tmp_path / "set.npz"
    y = classify(tmp_path, x)
    for recorded in (y, y[:, None]):
        np.savez(path, x=x, y=recorded)
        assert len(json.loads(rnnc("verify", model, "--data", path, "--json").stdout)["sets"]) == 1
    y[4, 2] += 0.5
    y[1, 0] += 0.1
    np.savez(path, x=x, y=y)
    done = rnnc("verify", model, "--data", path, "--json", status=1)
    assert re.search(r"in example 4, 'y'\[0, 2\] is .*; 1 more fail", done.stderr)
    assert json.loads(done.stdout)["sets"][0]["worst_example"] == "example 4"
    np.savez(path, x=x, y=y[:6])
    assert "for each of 7 examples" in rnnc("verify", model, "--data", path, status=1).stderr


def test_verify_needs_no_recorded_outputs(tmp_path):
    np.save(tmp_path / "x.npy", make_set())
    flags = [save_classifier(tmp_path), "--data", tmp_path / "x.npy"]
    assert "or --evaluate" in rnnc("verify", *flags, status=1).stderr
    report = rnnc("verify", *flags, "--evaluate", "--target", "cortex-m4").stdout
    assert "7 independent examples (evaluated): largest error" in report


def test_narrow_weights_may_tip_a_few_decisions_of_a_set(tmp_path):
    x, model, path = make_set(100), save_classifier(tmp_path, classes=True), tmp_path / "set.npz"
    top = classify(tmp_path, x).argmax(1)[:, None]
    flags = ["--data", path, "--weights", "f16", "--tolerance", 0.05]
    for tipped, status in ((2, 0), (9, 1)):
        np.savez(path, x=x, top=top + (np.arange(100) < tipped)[:, None] * CLASSES)
        errors = rnnc("verify", model, *flags, status=status).stderr
    assert "of 100 integer results differ" in errors


def test_bench_times_the_first_example(tmp_path):
    np.save(tmp_path / "x.npy", make_set())
    flags = ["--input", tmp_path / "x.npy", "--seconds", 0, "--no-layers"]
    assert "example 0 of 7" in rnnc("bench", save_classifier(tmp_path), *flags).stderr


def test_a_terminal_gets_a_bar_and_a_log_none(tmp_path):
    np.save(tmp_path / "x.npy", make_set())
    flags = ["run", save_classifier(tmp_path), "--input", tmp_path / "x.npy", "-o", tmp_path]
    assert "#" not in rnnc(*flags).stderr
    screen, terminal = pty.openpty()
    subprocess.run([RNNC, *flags], stderr=terminal, check=True)
    shown = b""
    while b"Wrote" not in shown:
        shown += os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    assert re.search(rb"\rexamples \[#+\.+\] 1 of 7, \d+ s left.*\r\x1b\[KWrote", shown)
