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


def refuse(model, x, *flags):
    np.save(model.parent / "x.npy", x)
    words = ["--input", model.parent / "x.npy", "-o", model.parent / "out"]
    return rnnc("run", model, *words, *flags, status=1).stderr


ROWS = {
    "first": np.array([0]),
    "last": np.array([-1]),
    "one": np.array([1]),
    "zero": np.array(0),
    "all": np.array([9]),
    "flat": np.array([-1, 2]),
    "back": np.array([-1, 3, 2]),
    "turned": np.array([3, -1, 2]),
    "square": noise(2, 2),
    "kernel": noise(3, 3, 1),
    "same": np.tile(noise(1, 3, 2), (4, 1, 1)),
    "varied": noise(4, 3, 2),
    "W": noise(1, 2, 2),
    "limit": np.float32(99),
}
SCAN = """Scan<num_scan_inputs = 1, scan_input_axes = [{0}], scan_output_axes = [{0}],
  body = b (float[] h, float[] v) => (float[] hn, float[] o) {{ hn = Max(h, v) o = Neg(hn) }}>"""


def save_rows(folder, body, batch):
    text = f"m (float[{batch}, 3, 2] x) => (float[a, b, c] y) {{ {body} }}"
    used = {name: value for name, value in ROWS.items() if re.search(rf"\b{name}\b", body)}
    return from_text(folder / f"m{batch}.onnx", text, **used)


@pytest.mark.parametrize("batch", [4, "n"])
@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax(x)",
        "y = Conv(x, kernel)",
        "y = Concat<axis = 1>(x, x)",
        "y, at = TopK<axis = 1>(x, one)",
        "y = Gather<axis = 1>(x, last)",
        "f = Reshape(x, flat) g = Gemm(f, square) y = Reshape(g, back)",
        "t = Transpose<perm = [1, 0, 2]>(x) f = Reshape(t, flat) g = Gemm(f, square)"
        " y = Reshape(g, turned)",
        f"s = ReduceSum<keepdims = 0>(x, one) e, y = {SCAN.format(1)}(s, x)",
    ],
)
def test_a_batch_is_followed_through_the_model(body, batch, tmp_path):
    x, flags = noise(9, 3, 2), ["--dim", "n=..4"] * (batch == "n")
    outputs = run_on("native", save_rows(tmp_path, body, batch), tmp_path, {"x": x}, *flags)
    assert_close({"y": outputs["y"]}, reference(save_rows(tmp_path, body, "k"), {"x": x}))


@pytest.mark.parametrize(
    ("body", "batch"),
    [
        ("r, h = RNN<hidden_size = 2>(x, W, W) s = Squeeze(r, one) y = Min(s, limit)", "n"),
        ("a = Abs(x) top = ReduceMax(a) y = Div(x, top)", 4),
        ("y = Softmax<axis = 0>(x)", 4),
        ("y = Add(x, varied)", 4),
        ("y = Reshape(x, turned)", 4),
        ("r = Slice(x, one, all) f = Slice(x, first, one) y = Concat<axis = 0>(r, f)", 4),
        ("s = Shape(x) n = Gather(s, zero) f = Cast<to = 1>(n) y = Div(x, f)", "n"),
        (f"s = ReduceSum<keepdims = 0>(x, first) e, y = {SCAN.format(0)}(s, x)", 4),
    ],
)
def test_an_axis_whose_positions_interact_is_never_cut(body, batch, tmp_path):
    # On equal rows, no trial could tell these from a batch.
    flags = ["--dim", "n=..4"] * (batch == "n")
    errors = refuse(save_rows(tmp_path, body, batch), np.ones((8, 3, 2)), *flags)
    assert "is given as [8, 3, 2], but the model takes" in errors
    assert "axis 0 is not cut into several calls" in errors


def test_a_constant_may_be_stored_for_each_row(tmp_path):
    x, model = noise(9, 3, 2), save_rows(tmp_path, "y = Add(x, same)", 4)
    assert_close(run_on("native", model, tmp_path, {"x": x}), {"y": x + ROWS["same"][0]})


def save_sequence(folder, steps="time", batch=1):
    text = f"""m (float[{steps}, {batch}, 2] x) => (float[{steps}, {batch}, 2] y) {{
      r, h = RNN<hidden_size = 2>(x, W, W) y = Squeeze(r, one)
    }}"""
    return from_text(folder / f"s{batch}.onnx", text, W=ROWS["W"], one=ROWS["one"])


def follow(folder, x):
    """Gives the results for sequences along the first axis."""
    y = reference(save_sequence(folder, batch="b"), {"x": x.swapaxes(0, 1).copy()})["y"]
    return y.swapaxes(0, 1)


def test_independent_examples_lie_along_the_first_axis(tmp_path):
    x, model = noise(5, 3, 2), save_sequence(tmp_path)
    assert "if its first axis counts examples, add --independent" in refuse(model, x)
    for flags in ([], ["--stream", "x=0"]):
        y = run_on("native", model, tmp_path, {"x": x}, "--independent", *flags)["y"]
        assert_close({"y": y}, {"y": follow(tmp_path, x)[:, :, None]})
    errors = refuse(save_sequence(tmp_path, batch="b"), x, "--independent")
    assert "--independent needs examples along a first axis" in errors


def test_a_free_batch_takes_independent_examples_at_once(tmp_path):
    x, model = make_set(), save_classifier(tmp_path, "batch")
    outputs = run_on("native", model, tmp_path, {"x": x}, "--independent")
    assert_close(outputs, {"y": classify(tmp_path, x)})


def test_a_first_axis_of_one_in_another_input_is_no_example(tmp_path):
    text = """m (float[time, b, 2] x, float[1, b, 2] h) => (float[time, 1, b, 2] y) {
      y, hn = RNN<hidden_size = 2>(x, W, W, "", "", h)
    }"""
    model = from_text(tmp_path / "m.onnx", text, W=ROWS["W"])
    np.savez(tmp_path / "all.npz", x=noise(5, 3, 2), h=noise(1, 3, 2))
    flags = ["--input", tmp_path / "all.npz", "--independent", "-o", tmp_path]
    assert "needs examples along a first axis" in rnnc("run", model, *flags, status=1).stderr


def test_a_later_axis_of_examples_is_named(tmp_path):
    np.save(tmp_path / "x.npy", noise(3, 5, 2))
    flags = ["--input", tmp_path / "x.npy", "-o", tmp_path]
    errors = rnnc("run", save_sequence(tmp_path, 3), *flags).stderr
    assert "5 independent examples of [3, 1, 2] along axis 1 of 'x'" in errors


def test_a_sequence_is_not_cut_into_single_steps(tmp_path):
    errors = refuse(save_sequence(tmp_path, 1), noise(5, 1, 2))
    assert "for one sequence keep the state" in errors


def test_recorded_outputs_are_laid_out_as_the_inputs(tmp_path):
    x, path = noise(4, 4, 2), tmp_path / "set.npz"
    y, model = follow(tmp_path, x), save_sequence(tmp_path)
    np.savez(path, x=x, y=y)
    rnnc("verify", model, "--data", path, "--independent")
    assert "along axis 1" in rnnc("verify", model, "--data", path, status=1).stderr
    np.savez(path, x=x.swapaxes(0, 1), y=y.swapaxes(0, 1))
    rnnc("verify", model, "--data", path)


def test_a_state_may_have_its_examples_where_its_batch_is(tmp_path):
    model = from_text(tmp_path / "m.onnx", SUM.replace("[1, 2]", "[1, 1, 2]"))
    x, h = noise(5, 6, 2), noise(1, 5, 2, seed=2)
    outputs = run_on("native", model, tmp_path, {"x": x, "h": h}, "--state=h=hn", "--independent")
    assert_close({"hn": outputs["hn"][:, 0, 0]}, {"hn": h[0] + x.sum(1)})


def test_the_copies_that_fill_a_batch_are_not_counted(tmp_path):
    np.save(tmp_path / "x.npy", make_set())
    flags = ["--weights", "int8", "--tolerance", 1, "--data", tmp_path / "x.npy", "--evaluate"]
    one, six = (
        json.loads(rnnc("verify", save_classifier(tmp_path, batch), *flags, "--json").stdout)
        for batch in (1, 6)
    )
    assert six["top_class"][0]["total"] == 7
    errors = [report["precision"]["outputs"][0]["typical_error"] for report in (one, six)]
    assert errors[1] == pytest.approx(errors[0], rel=0.01)
    flags = ["--weights", "int8", "--input", tmp_path / "x.npy", "--seconds", 0]
    rnnc("report", save_classifier(tmp_path, 6), *flags, "-o", tmp_path / "page.html")
    assert re.search(r"\b[0-7] of 7\b", (tmp_path / "page.html").read_text())


def test_each_example_draws_its_own_numbers(tmp_path):
    text = "m (float[1, 4] x) => (float[1, 4] y) { z = RandomNormalLike(x) y = Add(x, z) }"
    model, x = from_text(tmp_path / "m.onnx", text), np.zeros((3, 4))
    y = run_on("native", model, tmp_path, {"x": x}, "--seed", 5)["y"]
    assert len(np.unique(y)) == y.size
    assert (run_on("native", model, tmp_path, {"x": x[:1]}, "--seed", 5)["y"] == y[:1]).all()
    np.savez(tmp_path / "set.npz", x=x, y=y)
    rnnc("verify", model, "--data", tmp_path / "set.npz", "--seed", 5, "--evaluate")


@pytest.mark.parametrize(("command", "flag"), [("verify", "--data"), ("bench", "--input")])
def test_independent_needs_data(command, flag, tmp_path):
    errors = rnnc(command, save_classifier(tmp_path), "--independent", status=2).stderr
    assert f"it needs {flag}" in errors


def test_arrays_are_picked_from_an_archive(tmp_path):
    x, model, path = make_set(), save_classifier(tmp_path), tmp_path / "val.npz"
    y = classify(tmp_path, x)
    np.savez(path, x_val=x, y_val=y, wrong=y + 1)
    rnnc("run", model, "--input", f"{path}:x_val", "-o", tmp_path)
    assert_close({"y": np.load(tmp_path / "y.npy")}, {"y": y})
    assert f"--data {path}:ARRAY" in rnnc("verify", model, "--data", path, status=1).stderr
    rnnc("verify", model, "--data", f"{path}:x_val", "--evaluate")
    for array, status in (("y_val", 0), ("wrong", 1)):
        flags = ["--data", f"y={path}:{array}", "--data", f"x={path}:x_val"]
        rnnc("verify", model, *flags, status=status)
    assert "did you mean --data?" in rnnc("verify", model, "--input", path, status=2).stderr
    assert "did you mean --input?" in rnnc("run", model, "--data", path, status=2).stderr


@pytest.mark.parametrize("flags", [[], ["--dim", "steps=4"], ["--dim=steps=4", "--fixed-delay"]])
def test_a_streamed_export_of_fixed_length_takes_longer_data(flags, tmp_path):
    text = """m (float[1, 2, {0}] x) => (float[1, 2, {0}] y) {{
      c = Conv<pads = [1, 1]>(x, kernel) y = CumSum(c, last)
    }}"""
    constants = {"kernel": noise(2, 2, 3), "last": np.array(2)}
    model = from_text(tmp_path / "m.onnx", text.format(10), **constants)
    x = noise(3, 2, 24)
    np.save(tmp_path / "x.npy", x)
    flags = [model, "--stream", "x=2", *flags, "--data", tmp_path / "x.npy", "--evaluate"]
    assert "3 independent examples" in rnnc("verify", *flags).stdout
    narrow = ["--weights", "f16", "--frames", 50, "--no-search"]
    rnnc("verify", *flags, *narrow)
    assert "should be" in rnnc("verify", *flags, "--tolerance", 1e-12, status=1).stderr


def test_state_that_rnnc_found_takes_one_line_and_can_be_given_back(tmp_path):
    x, model, flags = noise(6, 1, 2), save_sequence(tmp_path), ["--stream", "x=0"]
    np.save(tmp_path / "start.npy", x[:3])
    errors = rnnc("run", model, *flags, "--input", tmp_path / "start.npy", "-o", tmp_path).stderr
    assert "--input found_0=FILE starts from such a file" in errors
    rest = {"x": x[3:], "found_0": np.load(tmp_path / "found_0.npy")}
    y = run_on("native", model, tmp_path, rest, *flags)["y"]
    assert_close({"y": y}, {"y": reference(model, {"x": x})["y"][3:]})


def test_a_set_that_does_not_fit_says_what_would(tmp_path):
    text = """m (float[4, 2] x, float[4, 2] h) => (float[4, 2] y, float[4, 2] hn) {
      hn = Add(x, h)
      y = Tanh(hn)
    }"""
    model = from_text(tmp_path / "batch.onnx", text)
    np.save(tmp_path / "x.npy", noise(7, 2))
    flags = ("--input", f"x={tmp_path}/x.npy", "--independent", "-o", tmp_path / "out")
    assert "whose batch is 1" in rnnc("run", model, "--state", "h=hn", *flags, status=1).stderr
    rnnc("run", model, "--state", "h=hn", "--shape", "x=1,2", "--shape", "h=1,2", *flags)
    np.testing.assert_allclose(np.load(tmp_path / "out/y.npy"), np.tanh(noise(7, 2)), atol=1e-6)

    text = "m (float[1, 2] x, float[1, 1] day) => (float[1, 2] y) { y = Add(x, day) }"
    np.save(tmp_path / "day.npy", noise(7))
    model, day = from_text(tmp_path / "two.onnx", text), f"day={tmp_path}/day.npy"
    message = rnnc("run", model, *flags, "--input", day, status=1).stderr
    assert "'day' is given as [7]" in message
    assert "for 7 examples, give that shape with one more axis in front" in message


def test_a_batch_that_the_exporter_built_in_asks_for_a_new_export(tmp_path):
    text = """m (float[3, 4, 2] x) => (float[3, 1, 4, 5] y) {
      y = RNN<hidden_size = 5>(x, W, R, "", "", h0)
    }"""
    model = from_text(
        tmp_path / "m.onnx", text, W=noise(1, 5, 2), R=noise(1, 5, 5), h0=noise(1, 4, 5)
    )
    message = rnnc("compile", model, "--shape", "x=3,1,2", "-o", tmp_path, status=1).stderr
    assert "export it again" in message
