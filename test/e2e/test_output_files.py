"""What the commands do with whatever is at an output's path."""

import contextlib
import fcntl
import json
import os
import select
import signal
import subprocess
import time

import numpy as np
import onnx
import pytest

from harness import RNNC, rnnc, run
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


def list_files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The commands' temporary files go here, to be seen among the others."""
    folder = tmp_path / "t\u00e9mp 1"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.mark.usefixtures("scratch")
def test_a_full_disk_changes_nothing(model, tmp_path):
    out = tmp_path / "out"
    rnnc("compile", model, "-o", out, "--target", "x86-64")
    np.save(tmp_path / "x.npy", noise(300))
    before = list_files(tmp_path)
    for command, *flags in (
        ["compile", "-o", out, "--shared", "--depfile", out / "m.d"],
        ["compile", "-o", out / "new", "--target", "wasm32", "--external-weights"],
        ["run", "-o", out, "--input", tmp_path / "x.npy"],
        ["verify", "--target", "wasm32"],
        ["weights", "-o", out / "m.h"],
    ):
        errors = run("prlimit", "--fsize=1024", RNNC, command, model, *flags, status=1).stderr
        assert "too large" in errors
        assert list_files(tmp_path) == before


def test_standard_output_may_be_full_or_closed(model):
    command = [RNNC, "compile", model, "--emit", "llvm"]
    errors = run("sh", "-c", '"$@" >/dev/full', "-", *command, status=1).stderr
    assert errors.startswith("rnnc: error: cannot write to standard output: No space")
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.005)


@contextlib.contextmanager
def held_compile(model, folder, *flags, prefix=()):
    """Holds the folder's lock while the block runs, by which time the compile needs it."""
    lock = os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    with subprocess.Popen([*prefix, RNNC, "compile", model, "-o", folder, *flags]) as process:
        wait_for(lambda: any(folder.glob("rnnc_runtime.h.*")), process)
        yield process
        os.close(lock)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_changes_nothing(number, model, tmp_path):
    (tmp_path / "m.h").write_text("old")
    before = list_files(tmp_path)
    flags = ["--depfile", tmp_path / "new/m.d"]
    with held_compile(model, tmp_path, *flags, prefix=["env", "--default-signal"]) as process:
        process.send_signal(number)
    assert (process.returncode, list_files(tmp_path)) == (-number, before)


def test_an_ignored_signal_stays_ignored(model, tmp_path):
    with held_compile(model, tmp_path, prefix=["env", "--ignore-signal=HUP"]) as process:
        process.send_signal(signal.SIGHUP)
        assert not (tmp_path / "m.h").exists()
    assert process.returncode == 0
    assert (tmp_path / "libm.a").exists()


def test_an_interrupt_ends_other_programs(model, tmp_path, scratch):
    # As a C compiler does, this one has a temporary file and a child, which holds a pipe open.
    os.mkfifo(tmp_path / "pipe")
    compiler = tmp_path / "arm-none-eabi-gcc"
    compiler.write_text(f"#!/bin/sh\nmktemp\nsleep 100 >{tmp_path}/pipe\nexit\n")
    compiler.chmod(0o755)
    command = ["env", "--default-signal", f"PATH={tmp_path}:{os.environ['PATH']}", RNNC, "verify"]
    with (
        subprocess.Popen([*command, model, "--target", "cortex-m4"]) as process,
        open(tmp_path / "pipe") as pipe,
    ):
        process.send_signal(signal.SIGINT)
        assert select.select([pipe], [], [], 60)[0]
    assert (process.returncode, os.listdir(scratch)) == (-signal.SIGINT, [])


def test_compiles_at_once_leave_one_whole_set(model, tmp_path):
    out = tmp_path / "100%"
    commands = [["--target", "x86-64"], ["--target", "aarch64"], ["--name", "other"]]
    processes = [subprocess.Popen([RNNC, "compile", model, "-o", out, *x]) for x in commands]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len(os.listdir(out)) == 7
    fingerprint = json.loads((out / "m.json").read_text())["fingerprint"].encode()
    assert all(fingerprint in (out / name).read_bytes() for name in ("m.h", "libm.a"))


def test_files_of_an_earlier_compile_are_pointed_out(model, tmp_path):
    rnnc("compile", model, "-o", tmp_path, "--shared")
    assert "libm.so: warning: " in rnnc("compile", model, "-o", tmp_path).stderr


def test_depfile_holds_only_names(model, tmp_path):
    odd = tmp_path / "a: #1 $\u00e9.onnx"
    odd.write_bytes(model.read_bytes())
    flags = ["-o", tmp_path, "--name", "m", "--depfile", tmp_path / "m.d"]
    rnnc("compile", odd, *flags)
    (tmp_path / "Makefile").write_text(f"{tmp_path}/libm.a:\n\t@echo '$^'\ninclude m.d\n")
    assert run("make", "-Bs", "-C", tmp_path).stdout == f"{odd} {tmp_path}/w.data\n"
    assert "warning: Ninja" in rnnc("compile", odd, *flags[2:], "-o", tmp_path / "a=b").stderr
    odd = odd.rename(tmp_path / "epoch=3.onnx")
    rnnc("compile", odd, *flags)
    assert run("make", "-Bs", "-C", tmp_path).stdout.endswith(f" {odd} {tmp_path}/w.data\n")
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="w;false")
    assert "--depfile cannot spell" in rnnc("compile", model, *flags, status=1).stderr
