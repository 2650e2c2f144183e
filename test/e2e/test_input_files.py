"""Tensors are read however they were saved, or the message says what is in doubt."""

import re
import subprocess
import zipfile

import numpy as np
import onnx
import pytest

from harness import RNNC, assert_close, reference, rnnc
from models import from_text, make_tagger_inputs, noise


def run_model(model, folder, *flags):
    rnnc("run", model, *flags, "-o", folder / "out")
    return {path.stem: np.load(path) for path in (folder / "out").iterdir()}


def save_zip64(path, **arrays):
    """Writes every record that an archive above 4 GB has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 0)
        np.savez_compressed(path, **arrays)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed, save_zip64])
def test_one_archive_gives_all_inputs(save, tagger, tmp_path):
    inputs, path = make_tagger_inputs(), tmp_path / "données 1.npz"
    odd = {"tokens": inputs["tokens"].astype("f8"), "labels": np.array([{}], object)}
    save(path, **inputs | odd)
    assert_close(run_model(tagger, tmp_path, "--input", path), reference(tagger, inputs))


@pytest.fixture
def double(tmp_path):
    text = "m (float[time, 1, 2] x) => (float[time, 1, 2] y) { y = Add(x, x) }"
    return from_text(tmp_path / "m.onnx", text)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_versions_of_npy(version, double, tmp_path):
    x = noise(3, 1, 2)
    with open(tmp_path / "X.NPY", "wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(x, ">f8"), version)
    assert_close(run_model(double, tmp_path, "--input", tmp_path / "X.NPY"), {"y": 2 * x})


def test_a_file_needs_no_extension(double, tmp_path):
    x = noise(3, 1, 2)
    np.save(tmp_path / "x.npy", x)
    np.savez(tmp_path / "x.npz", x=x)
    onnx.save_tensor(onnx.numpy_helper.from_array(x), tmp_path / "x.pb")
    for name in ("x.npy", "x.npz", "x.pb"):
        (tmp_path / "x.bin").write_bytes((tmp_path / name).read_bytes())
        assert_close(run_model(double, tmp_path, "--input", tmp_path / "x.bin"), {"y": 2 * x})
    for name in ("x.npy", "x.npz"):
        out = tmp_path / f"piped {name}"
        command = [RNNC, "run", double, "--input", "x=/dev/stdin", "-o", out]
        subprocess.run(command, input=(tmp_path / name).read_bytes(), check=True)
        assert_close({"y": np.load(out / "y.npy")}, {"y": 2 * x})


def test_an_array_is_chosen_by_name(double, tmp_path):
    path, x = tmp_path / "all.npz", noise(3, 1, 2)
    np.savez(path, train=-x, tést=x)
    errors = rnnc("run", double, "--input", f"x={path}", "-o", tmp_path, status=1).stderr
    assert "the arrays are 'train', 'tést'" in errors
    assert_close(run_model(double, tmp_path, "--input", f"x={path}:tést"), {"y": 2 * x})


def test_bad_files_are_named(double, tmp_path):
    np.savez(tmp_path / "x.npz", x=noise(30, 1, 2))
    np.save(tmp_path / "x.npy", np.full((1, 1, 2), 1e300))
    archive = (tmp_path / "x.npz").read_bytes()
    flipped = archive[:300] + bytes([archive[300] ^ 1]) + archive[301:]
    array = (tmp_path / "x.npy").read_bytes()
    pointer = b"version https://git-lfs.github.com/spec/v1\nsize 12\n"
    for name, contents, message in (
        ("bad.npy", b"", "empty"),
        ("bad.npz", archive[:-30], "cut off or damaged"),
        ("bad.NPZ", flipped, "cut off or damaged"),
        ("bad.npy", array, "cannot hold this float64 value, 1e+300"),
        ("bad.npy", b"1,2\n", "this is not a .npy file"),
        ("bad.npz", array, "this is NumPy's .npy; save"),
        ("bad.csv", archive, "this is NumPy's .npz; save"),
        ("bad.pb", pointer, "git lfs pull"),
        ("bad.csv", pointer, "git lfs pull"),
        ("bad.pt", b"\x80\x04\x95\x01\0", "a PyTorch checkpoint; save the data as .npy"),
    ):
        (tmp_path / name).write_bytes(contents)
        flags = ["--input", tmp_path / name, "-o", tmp_path / "out"]
        assert message in rnnc("run", double, *flags, status=1).stderr


def test_verify_takes_an_archive(tagger, tmp_path):
    inputs, path = make_tagger_inputs(), tmp_path / "set.npz"
    outputs = reference(tagger, inputs)
    np.savez(path, **inputs, **outputs)
    rnnc("verify", tagger, "--data", path)
    np.savez(path, **inputs, hn=outputs["hn"], score=outputs["scores"])
    assert "did you mean 'scores'?" in rnnc("verify", tagger, "--data", path, status=1).stderr


SUM = "m (float[1, 2] x, float[1, 2] h) => (float[1, 2] y, float[1, 2] hn) {"
SUM += " hn = Add(x, h) y = Neg(hn) }"


def test_a_model_of_one_step_is_called_for_each_row(tmp_path):
    model = from_text(tmp_path / "m.onnx", SUM)
    (tmp_path / "input_0.csv").write_text("Time;b;c;a\n0;1,5;9;2\n1;2;9;3\n2;1;9;4\n", "utf-16")
    (tmp_path / "output_0.tsv").write_text("-2\t-1.5\n-5\t-3.5\n-9\t-4.5\n")
    flags = ["--state", "h=hn", "--columns", "a,b"]
    outputs = run_model(model, tmp_path, "--input", tmp_path / "input_0.csv", *flags)
    assert outputs["y"].tolist() == [[[-2, -1.5]], [[-5, -3.5]], [[-9, -4.5]]]
    assert outputs["hn"].tolist() == [[9, 4.5]]
    rnnc("verify", model, "--data", tmp_path, *flags)
    np.save(tmp_path / "x.npy", noise(3, 2))
    flat = ["--state", "h=hn", "--input", tmp_path / "x.npy", "-o", tmp_path]
    assert "one more axis in front" in rnnc("run", model, *flat, status=1).stderr
    rnnc("verify", model, "--data", tmp_path, *flags, "--weights", "f16", "--frames", 30)
    rnnc("bench", model, "--input", tmp_path / "input_0.csv", *flags, "--seconds", 0, "--no-layers")


def test_a_state_under_another_name_is_not_lost(tmp_path):
    model, path = from_text(tmp_path / "m.onnx", SUM), tmp_path / "all.npz"
    flags = ["--state", "h=hn", "--input", path]
    np.savez(path, x=[[1, 2]], h0=[[10, 20]])
    errors = rnnc("run", model, *flags, "-o", tmp_path, status=1).stderr
    assert "'h0' has the shape of the state 'h'" in errors
    assert run_model(model, tmp_path, *flags, "--input", f"h={path}:h0")["hn"].tolist() == [
        [11, 22]
    ]
    np.savez(path, x=[[1, 2]], hn=[[1, 2]], labels=[0])
    assert run_model(model, tmp_path, *flags)["hn"].tolist() == [[1, 2]]


def test_a_value_that_does_not_fit_is_refused(tmp_path):
    model = from_text(tmp_path / "m.onnx", "m (uint8[1] x) => (uint8[1] y) { y = Identity(x) }")
    np.save(tmp_path / "negative.npy", [-1])
    np.save(tmp_path / "fraction.npy", [0.5])
    (tmp_path / "large.csv").write_text("256\n")
    listed = onnx.TensorProto(data_type=onnx.TensorProto.UINT8, dims=[1], int32_data=[300])
    onnx.save_tensor(listed, tmp_path / "listed.pb")
    cases = {"negative.npy": "-1", "fraction.npy": "0.5", "large.csv": "256", "listed.pb": "300"}
    for name, value in cases.items():
        errors = rnnc("run", model, "--input", tmp_path / name, "-o", tmp_path, status=1).stderr
        assert re.search(f"uint8.* {value}", errors)


def test_a_stream_takes_a_series_above_its_bound(tmp_path):
    text = "m (float[1, 2, time] x) => (float[1, 3, n] y) { y = Conv(x, w) }"
    model, x = from_text(tmp_path / "m.onnx", text, w=noise(3, 2, 3)), noise(20, 2)
    np.savetxt(tmp_path / "x.txt", x)
    flags = ["--stream", "x=2", "--dim", "steps=..4", "--input", tmp_path / "x.txt"]
    expected = reference(model, {"x": x.T[None].copy()}) | {"y_length": np.array(18)}
    outputs = run_model(model, tmp_path, *flags)
    assert_close({name: outputs[name] for name in expected}, expected)


def test_a_header_is_not_taken_for_a_signature(double, tmp_path):
    (tmp_path / "x.csv").write_text("TIME(S),WAVE1,WAVE2\n0,1,2\n")
    assert run_model(double, tmp_path, "--input", tmp_path / "x.csv")["y"].tolist() == [[[2, 4]]]


def test_a_table_is_read_whole_or_refused(double, tmp_path):
    path, text = tmp_path / "x.csv", 'note,a,b\n"two\nlines",1,2\n# paused\nrest,3,4\n'
    path.write_text(text)
    errors = rnnc("run", double, "--input", path, "-o", tmp_path).stderr
    assert (
        "2 rows from line 2 on, of columns 'a', 'b', without column 'note', skipping line 4"
        in errors
    )
    assert np.load(tmp_path / "y.npy").tolist() == [[[2, 4]], [[6, 8]]]
    path.write_text(text + "rest,5")
    errors = rnnc("run", double, "--input", path, "-o", tmp_path / "out", status=1).stderr
    assert "x.csv: error: line 6 has 2 cells, but line 1 has 3" in errors


def test_columns_are_never_ignored(double, tmp_path):
    np.save(tmp_path / "x.npy", noise(3, 1, 2))
    flags = ["--input", tmp_path / "x.npy", "--columns", "1,2", "-o", tmp_path]
    assert "--columns 1,2 names no" in rnnc("run", double, *flags, status=2).stderr
