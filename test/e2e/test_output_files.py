"""What the commands do with whatever is at an output's path."""

import os

import numpy as np
import onnx
import pytest

from harness import rnnc
from models import from_text, noise


@pytest.fixture
def model(tmp_path):
    text = "m (float[300] x) => (float[300] y) { y = Mul(x, w) }"
    path = from_text(tmp_path / "m.onnx", text, w=noise(300))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w.data")
    return path


def test_no_input_is_replaced(model, tmp_path):
    rnnc("compile", model, "-o", tmp_path, "--external-weights")
    np.save(tmp_path / "y.npy", noise(300))
    (tmp_path / "link").symlink_to(model)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for command, *flags in (
        ["weights", "-o", model],
        ["weights", "-o", tmp_path / "link"],
        ["weights", "-o", tmp_path / "w.data"],
        ["weights", "--for", tmp_path / "m.json", "-o", tmp_path / "m.json"],
        ["compile", "-o", tmp_path, "--depfile", model],
        ["run", "--input", f"x={tmp_path}/y.npy", "-o", tmp_path],
    ):
        assert "is an input" in rnnc(command, model, *flags, status=1).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_only_a_regular_file_is_replaced(model, tmp_path):
    pipe = tmp_path / "m.h"
    os.mkfifo(pipe)
    for command, *flags in (
        ["weights", "-o", pipe],
        ["compile", "-o", tmp_path],
        ["compile", "-o", tmp_path / "out", "--depfile", pipe],
    ):
        assert "not a regular file" in rnnc(command, model, *flags, status=1).stderr
    assert pipe.is_fifo()
    assert sorted(os.listdir(tmp_path)) == ["m.h", "m.onnx", "w.data"]


def test_links_are_followed(model, tmp_path):
    link, real, loop = tmp_path / "link", tmp_path / "real", tmp_path / "loop"
    link.symlink_to("real")
    for _ in ("dangling", "to a file"):
        rnnc("weights", model, "-o", link)
        assert link.is_symlink()
        assert real.read_bytes().startswith(b"RNNC")
        real.write_text("old")
    loop.symlink_to("loop")
    assert "symbolic links" in rnnc("weights", model, "-o", loop, status=1).stderr


def test_failed_compile_leaves_no_depfile(model, tmp_path):
    flags = ["-o", tmp_path / "out", "--depfile", tmp_path / "new/er/m.d"]
    errors = rnnc("compile", model, *flags, "--target", "arm-linux-gnueabi", "--shared", status=1)
    assert "calls __aeabi_fmul" in errors.stderr
    flags[-1] = tmp_path / "out/m.h"
    assert "same file" in rnnc("compile", model, *flags, status=1).stderr
    assert sorted(os.listdir(tmp_path)) == ["m.onnx", "w.data"]
