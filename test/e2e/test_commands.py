"""The subcommands, where they read or write files."""

import json
import shlex

import numpy as np
import onnx
import pytest

from harness import RNNC, assert_close, reference, rnnc, run
from models import from_text, make_tagger_inputs, noise


def input_flags(folder, inputs):
    for name, value in inputs.items():
        np.save(folder / f"{name}.npy", value)
    return [word for name in inputs for word in ("--input", f"{name}={folder / name}.npy")]


def load_outputs(folder):
    return {path.stem: np.load(path) for path in folder.iterdir()}


def record(folder, inputs, outputs, named=True):
    folder.mkdir(parents=True)
    for kind, tensors in (("input", inputs), ("output", outputs)):
        for index, (name, value) in enumerate(tensors.items()):
            proto = onnx.numpy_helper.from_array(value, name if named else None)
            onnx.save_tensor(proto, folder / f"{kind}_{index}.pb")


def test_failed_compile_leaves_no_files(tagger, tmp_path):
    rnnc("compile", tagger, "-o", tmp_path / "a/b", "--state", "h=scores", status=1)
    rnnc("compile", tmp_path / "absent.onnx", "-o", tmp_path / "a/b", status=1)
    # The header's name just fits, and its temporary file's does not.
    rnnc("compile", tagger, "-o", tmp_path / "a/b", "--name", "n" * 250, status=1)
    assert list(tmp_path.iterdir()) == []


def test_failed_write_damages_no_old_file(tagger, tmp_path):
    (tmp_path / "libtagger.a").write_text("old")
    (tmp_path / "tagger.json").mkdir()
    assert "tagger.json" in rnnc("compile", tagger, "-o", tmp_path, status=1).stderr
    assert (tmp_path / "libtagger.a").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["libtagger.a", "tagger.json"]


def test_manifest_describes_the_interface(compile_tagger):
    manifest = compile_tagger("--state", "h=hn", "--rename", "tokens=ids").manifest
    tokens = {"name": "tokens", "c_name": "ids", "dtype": "int64", "shape": ["time", 2]}
    assert manifest["inputs"][0] == tokens
    assert [(dim["name"], dim["min"]) for dim in manifest["dims"]] == [("time", 1)]
    assert [(state["name"], state["output"]) for state in manifest["state"]] == [("h", "hn")]
    assert manifest["bytes"]["state"] == 72


@pytest.mark.parametrize("flags", [[], ["--state", "h=hn"]])
def test_run_writes_every_output(flags, tagger, tmp_path):
    inputs = make_tagger_inputs()
    rnnc("run", tagger, *input_flags(tmp_path, inputs), "-o", tmp_path / "out", *flags)
    assert_close(load_outputs(tmp_path / "out"), reference(tagger, inputs))


def test_run_takes_tensors_however_they_were_saved(tagger, tmp_path):
    inputs = make_tagger_inputs()
    onnx.save_tensor(onnx.numpy_helper.from_array(inputs["lengths"]), tmp_path / "n.pb")
    odd = {"tokens": inputs["tokens"].astype(">i2"), "h": np.asfortranarray(inputs["h"], "f8")}
    flags = [*input_flags(tmp_path, odd), "--input", f"lengths={tmp_path / 'n.pb'}"]
    rnnc("run", tagger, *flags, "-o", tmp_path / "out")
    assert_close(load_outputs(tmp_path / "out"), reference(tagger, inputs))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"h": noise(1, 3, 9)}, "'h' is given as [1, 3, 9], but the model takes [1, 2, 9]"),
        ({"tokens": noise(4, 2)}, "'tokens' is int64, which cannot hold this float32"),
        ({"lengths": np.array([1, 2**32])}, "'lengths' is int32, which cannot hold this int64"),
        ({"tokens": np.full((4, 2), 11)}, "an index lies outside its table"),
        ({"h": np.array(["text"])}, "not plain numbers"),
    ],
)
def test_run_refuses_bad_data(change, message, tagger, tmp_path):
    flags = input_flags(tmp_path, make_tagger_inputs() | change)
    assert message in rnnc("run", tagger, *flags, "-o", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("named", [True, False])
def test_verify_accepts_recorded_data(named, tagger, tmp_path):
    for index, inputs in enumerate(map(make_tagger_inputs, (3, 5))):
        record(tmp_path / f"test_data_set_{index}", inputs, reference(tagger, inputs), named)
    done = rnnc("verify", tagger, "--data", tmp_path, "--state", "h=hn", "--json")
    assert [entry["passed"] for entry in json.loads(done.stdout)["sets"]] == [True, True]


def test_verify_names_the_worst_element(tagger, tmp_path):
    inputs = make_tagger_inputs()
    outputs = reference(tagger, inputs)
    outputs["scores"][1, 0, 0, 0] += 0.001
    outputs["hn"][0, 1, 7] += 0.01
    record(tmp_path / "set", inputs, outputs)
    done = rnnc("verify", tagger, "--data", tmp_path / "set", "--json", status=1)
    assert "'hn'[0, 1, 7] is" in done.stderr
    assert json.loads(done.stdout)["sets"][0]["worst"]["error"] == pytest.approx(0.01, rel=1e-3)
    rnnc("verify", tagger, "--data", tmp_path / "set", "--tolerance", "0.02")


def test_verify_does_not_pass_on_no_data(tagger, tmp_path):
    record(tmp_path / "set", make_tagger_inputs(), {})
    assert "input 'tokens'" in rnnc("verify", tagger, "--data", tmp_path, status=1).stderr
    assert "an output" in rnnc("verify", tagger, "--data", tmp_path / "set", status=1).stderr


def test_verify_evaluates_recorded_inputs(tagger, tmp_path):
    inputs = make_tagger_inputs()
    outputs = reference(tagger, inputs)
    outputs["hn"][0, 1, 7] += 0.01
    record(tmp_path / "test_data_set_0", inputs, outputs)
    record(tmp_path / "test_data_set_1", inputs, {})
    done = rnnc("verify", tagger, "--data", tmp_path, "--evaluate", "--json", status=1)
    assert [entry["passed"] for entry in json.loads(done.stdout)["sets"]] == [False, True, True]


def test_verify_tries_several_extents(tagger):
    sets = json.loads(rnnc("verify", tagger, "--state", "h=hn", "--json").stdout)["sets"]
    assert len({entry["name"].partition("time=")[2] for entry in sets}) >= 3


def test_verify_finds_extents_that_the_model_requires(tmp_path):
    text = "m (float[2, n] x) => (float[2, 3] y) { y = MatMul(x, W) }"
    rnnc("verify", from_text(tmp_path / "m.onnx", text, W=noise(257, 3)))


def test_bench_shares_the_time_out_among_the_layers(tagger):
    report = json.loads(rnnc("bench", tagger, "--at", "time=70", "--seconds", 0, "--json").stdout)
    work = {layer["name"].split()[0]: layer["multiply_adds"] for layer in report["layers"]}
    assert work == {"Gather": 0, "GRU": 70 * 2 * 27 * (5 + 9), "MatMul": 70 * 2 * 9 * 3}
    total = sum(layer["nanoseconds"] for layer in report["layers"])
    assert total == pytest.approx(report["nanoseconds"])
    assert "layers" not in rnnc("bench", tagger, "--seconds", 0, "--json", "--no-layers").stdout


def bench_layers(model, *flags):
    report = json.loads(rnnc("bench", model, "--seconds", 0, "--json", *flags).stdout)
    return {layer["name"].split()[0]: layer for layer in report["layers"]}, report["peak_gflops"]


@pytest.mark.parametrize("time", [5, 70])
def test_bench_counts_the_work_of_every_step(tagger, time):
    layers, gflops = bench_layers(tagger, "--at", f"time={time}")
    gru = layers["GRU"]
    assert gru["functions"] == time * 2 * 27
    assert gru["bytes"] >= time * 4 * 27 * 9
    operations = gru["arithmetic_nanoseconds"] * gflops / 2
    # Each unit also multiplies by three gates.
    assert operations == pytest.approx(gru["multiply_adds"] + time * 2 * 9 * (3 * 10 + 3))
    assert layers["Gather"]["bound"] == "memory"


@pytest.mark.parametrize(("kind", "size"), [("f32", 4), ("f16", 2), ("int8", 1)])
def test_bench_finds_one_row_bound_by_the_stored_weights(kind, size, tmp_path):
    text = "m (float[1, 1024] x) => (float[1, 4096] y) { y = MatMul(x, W) }"
    model = from_text(tmp_path / "m.onnx", text, W=noise(1024, 4096))
    layer = bench_layers(model, "--weights", kind)[0]["MatMul"]
    assert layer["bytes"] == pytest.approx(size * 1024 * 4096, rel=0.03)
    assert layer["limit_nanoseconds"] == max(
        layer["arithmetic_nanoseconds"], layer["memory_nanoseconds"]
    )
    assert layer["bound"] == "memory" or kind == "int8"


def test_bench_finds_many_rows_bound_by_arithmetic(tmp_path):
    text = "m (float[256, 256] x) => (float[256, 256] y) { y = MatMul(x, W) }"
    model = from_text(tmp_path / "m.onnx", text, W=noise(256, 256))
    layers, gflops = bench_layers(model)
    assert layers["MatMul"]["limit_nanoseconds"] == pytest.approx(2 * 256**3 / gflops)
    assert "arithmetic  MatMul" in rnnc("bench", model, "--seconds", 0).stdout


def test_bench_reports_a_time_and_its_extents(tagger):
    report = json.loads(rnnc("bench", tagger, "--at", "time=7", "--seconds", 0, "--json").stdout)
    assert 0 < report["best_nanoseconds"] <= report["nanoseconds"]
    assert report["dims"] == {"time": 7}


def test_inspect_suggests_a_command_that_works(tagger, tmp_path):
    report = json.loads(rnnc("inspect", tagger, "--shape", "tokens=10x2", "--json").stdout)
    assert report["state_pairs"] == [{"input": "h", "output": "hn"}]
    assert report["multiply_adds"] == 10 * 2 * (27 * 5 + 27 * 9 + 9 * 3)
    run(RNNC, *shlex.split(report["command"])[1:], "-o", tmp_path)
    assert "tagger_step" in (tmp_path / "tagger.h").read_text()
