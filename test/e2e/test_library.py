"""The archive and its header, as a C toolchain sees them."""

import re
import shutil

import numpy as np
import onnx
import pytest

from harness import CC, FIXED_TARGET, RNNC, ROOT, STRICT, Library, assert_close, reference, run
from models import Layer, from_text

TARGETS = ["x86-64", "x86-64-v3", "native"]
BOUNDED = ("--dim", "time=..8")
# What programs/tagger.h passes.
INPUTS = {
    "tokens": np.zeros((8, 2), np.int64),
    "lengths": np.array([8, 1], np.int32),
    "h": np.zeros((1, 2, 9), np.float32),
}


def read_floats(text):
    return np.array(text.split(), np.float32)


def assert_clean(header):
    for language in (["c", "-std=c99"], ["c++", "-std=c++11"]):
        run(CC, "-x", *language, *STRICT, "-fsyntax-only", "-include", header, "/dev/null")


def test_macros_are_enough_for_static_buffers(tagger, compile_tagger):
    scores = read_floats(compile_tagger(*BOUNDED).link("static_buffers.c"))
    assert_close({"scores": scores}, {"scores": reference(tagger, INPUTS)["scores"].ravel()})


def test_two_models_share_a_program_and_a_workspace(tagger, compile_tagger, tmp_path):
    model = from_text(tmp_path / "m.onnx", "m (float[18] x) => (float[18] y) { y = Tanh(x) }")
    other = Library(model, tmp_path, name="other")
    y = read_floats(compile_tagger(*BOUNDED).link("two_models.c", "-I", tmp_path, other.archive))
    assert_close({"y": y}, {"y": np.tanh(reference(tagger, INPUTS)["hn"].ravel())})


def test_shared_object_is_linked_without_a_toolchain(tagger, tmp_path):
    run(RNNC, "compile", tagger, "-o", tmp_path, "--name", "net", "--shared", env={"PATH": ""})
    assert "NEEDED" not in run("llvm-readelf-22", "-d", tmp_path / "libnet.so").stdout
    # The harness loads the shared object that it finds.
    assert_close(Library(tagger, tmp_path)(INPUTS), reference(tagger, INPUTS))


@pytest.mark.parametrize(
    ("flags", "needed"),
    [
        ("x86-64 --threads 2", ["libpthread.so.0", "libc.so.6"]),
        ("x86_64-linux-android --threads 2", ["libc.so"]),
        ("aarch64-linux-android24 --threads 2", ["libc.so"]),
        ("aarch64-linux-musl --threads 2", ["libc.so"]),
        ("sm_80", ["libdl.so.2", "libc.so.6"]),
    ],
)
def test_shared_object_names_its_libraries_and_suits_large_pages(flags, needed, tmp_path):
    model = from_text(tmp_path / "m.onnx", "m (float[2] x) => (float[2] y) { y = Neg(x) }")
    Library(model, tmp_path, "--shared", "--target", *flags.split())
    headers = run("llvm-readelf-22", "-dl", tmp_path / "libnet.so").stdout
    assert re.findall(r"NEEDED.*\[(.*)\]", headers) == needed
    (alignment,) = set(re.findall(r"(?m)^ *LOAD .* (\w+)$", headers))
    assert int(alignment, 16) >= 16384


def test_stale_header_fails_to_link(tagger, compile_tagger, tmp_path):
    library = Library(tagger, tmp_path, "--dim", "time=..9")
    shutil.copy(compile_tagger(*BOUNDED).header, library.header)
    assert re.search("undefined.*net_run_", library.link("static_buffers.c", status=1))


def test_fingerprint_follows_the_weights(tmp_path):
    first, second = (
        Library(Layer(seed=seed).save(tmp_path / "layer.onnx"), tmp_path) for seed in (0, 1)
    )
    assert first.manifest["fingerprint"] != second.manifest["fingerprint"]


def test_same_model_gives_the_same_bytes_anywhere(tagger, compile_tagger, tmp_path):
    first = compile_tagger()
    second = Library(shutil.copy(tagger, tmp_path / "moved.onnx"), tmp_path / "out")
    names = sorted(path.name for path in second.folder.iterdir())
    assert names == ["libnet.a", "net.h", "net.json", "rnnc_runtime.h"]
    for name in names:
        assert (first.folder / name).read_bytes() == (second.folder / name).read_bytes()


@pytest.mark.parametrize("target", TARGETS)
def test_archive_needs_nothing_and_exports_only_its_interface(target, compile_tagger):
    library = compile_tagger(*BOUNDED, "--target", target)
    symbols = re.findall(r"(?m)^(\S+) (\w) ", run("llvm-nm-22", "-P", library.archive).stdout)
    assert [name for name, kind in symbols if kind in "UwvbBdDC"] == []
    assert {name for name, kind in symbols if kind.isupper()} == {
        f"net_{function}{suffix}"
        for function in ("workspace_size", "output_shapes", "run")
        for suffix in ("", "_" + library.manifest["fingerprint"])
    }


@pytest.mark.parametrize("target", TARGETS)
def test_stack_stays_within_its_bound(target, runnable, compile_tagger):
    library = compile_tagger(*BOUNDED, "--target", runnable(target))
    used, bound = map(int, library.link("painted_stack.c").split())
    assert 0 < used <= bound <= 16384


def test_floating_point_mode_is_restored(compile_tagger):
    assert compile_tagger(*BOUNDED).link("float_mode.c") == ""


def test_code_does_not_grow_with_the_sequence(tmp_path):
    model = Layer(hidden=32).save(tmp_path / "layer.onnx")
    short, long = (
        Library(model, tmp_path, "--dim", f"time={steps}", *FIXED_TARGET).manifest["bytes"]["code"]
        for steps in (1000, 1000000)
    )
    assert long < short * 1.25


def test_header_refuses_another_architecture(compile_tagger):
    header = compile_tagger().header
    done = run(CC, "-m32", "-ffreestanding", "-fsyntax-only", "-xc", header, status=1)
    assert "run rnnc with another --target" in done.stderr


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("m () => (float[2] y) <float[2] c = {1, 2}> { y = Tanh(c) }", []),
        ("m (float[2] h) => (float[2] y) { y = Tanh(h) }", ["--state", "h=y"]),
        ("m (float[n] x, float[n] X) => (float[n] y) { y = Add(x, X) }", ["--dim", "n=..3"]),
        ("m (float[2] workspace) => (float[2] stack) { stack = Neg(workspace) }", []),
        ("m (bool[2] b, float16[2] x) => (float16[2] y) { y = Where(b, x, x) }", []),
    ],
)
def test_header_is_clean_for_odd_interfaces(text, flags, tmp_path):
    assert_clean(Library(from_text(tmp_path / "m.onnx", text), tmp_path, *flags).header)


def test_names_stay_text(tmp_path):
    names = ["*/ int x; /*", "line\n#error\\", "??/", "class", "input.1", "\x1b[0m\u202e\u00e9"]
    model = onnx.load(from_text(tmp_path / "m.onnx", "m () => (float[?] y) { y = Sum() }"))
    for name in names:
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, 1, ["a */ b"]))
        model.graph.node[0].input.append(name)
    onnx.save(model, tmp_path / "m.onnx")
    library = Library(tmp_path / "m.onnx", tmp_path)
    assert_clean(library.header)
    assert [port["name"] for port in library.manifest["inputs"]] == names
    assert_close(library(dict.fromkeys(names, np.ones(2))), {"y": np.full(2, 6)})


def test_example_removes_most_of_the_noise(tmp_path):
    example, flags = ROOT / "examples/denoise", ["--state", "h=next_h", "--state", "c=next_c"]
    library = Library(example / "denoise.onnx", tmp_path, *flags, name="denoise")
    decibels = re.search(r"down (\S+) dB", library.link(example / "main.c", "-lm"))[1]
    assert float(decibels) > 5


def test_first_program_of_the_manual_runs(tmp_path):
    page = (ROOT / "docs/c-interface.md").read_text()
    (tmp_path / "app.c").write_text(re.search(r"(?s)```c\n(.*?)```", page)[1])
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for arguments in re.findall(r"(?m)^rnnc (.*)", page):
        run(RNNC, *arguments.split(), cwd=tmp_path)
    run(CC, *STRICT, "app.c", "-Iout", "out/libdenoise.a", "-o", "app", cwd=tmp_path)
    assert len(read_floats(run(tmp_path / "app", input="0.1 0.9 0.4").stdout)) == 3
