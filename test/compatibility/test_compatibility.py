"""Programs and files from earlier releases still work.

If one of these fails, change the compiler and not stored/; see docs/development.md.
"""

import dataclasses
import json
import pickle
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from released import (
    BLOBS,
    FIRST_BLOBS,
    PICKLED,
    STORED,
    Case,
    list_names,
    pattern,
    save_dilated,
    save_head,
    save_pooled,
)

from harness import CC, ROOT, STRICT, Library, assert_close, reference, rnnc, run
from models import from_text

HERE = Path(__file__).parent
BOARD = ROOT / "examples/firmware"
BOUNDS = {"f32": 1e-5, "f16": 1e-3, "int8": 1e-2}


@pytest.mark.parametrize("triple", ["x86_64-pc-windows-msvc", "aarch64", "arm-none-eabi", "wasm32"])
def test_structs_and_statuses_are_as_released(triple):
    flags = [f"--target={triple}", "-ffreestanding", "-fsyntax-only", "-I", ROOT / "runtime"]
    run("clang-22", *flags, HERE / "layouts.c")


def test_released_names_are_all_there(tmp_path):
    released = set((STORED / "names.txt").read_text().splitlines())
    assert sorted(released - list_names(tmp_path)) == []


def run_c_program(library, target, blob, x, y, bound):
    def spell(values):
        return "{" + ", ".join(map(str, values)) + "}"

    (library.folder / "given.h").write_text(f"""
        static const unsigned char kBlob[] __attribute__((aligned(8))) = {spell(blob)};
        static const float kInput[] = {spell(x.ravel())}, kOutput[] = {spell(y.ravel())};
        static const float kBound = {bound};
    """)
    program = library.folder / "program"
    build = [*STRICT, "-I", library.folder, HERE / "stored_blob.c", library.archive, "-o", program]
    if target == "x86-64":
        run(CC, *build)
        run(program)
    else:
        board = ["-nostartfiles", "--specs=rdimon.specs", "-T", BOARD / "board.ld"]
        core = [f"-mcpu={target}", "-mfloat-abi=hard"]
        run("arm-none-eabi-gcc", *core, *board, BOARD / "startup.c", *build)
        qemu = ["qemu-system-arm", "-nodefaults", "-display", "none", "-semihosting"]
        run(*qemu, "-machine", "mps2-an386", "-kernel", program)


@pytest.mark.parametrize("case", BLOBS, ids=str)
def test_upgraded_blob_gives_the_right_numbers_in_a_new_library(case, tmp_path):
    library = Library(case.save(tmp_path / "untrained.onnx", gain=0), tmp_path, *case.flags)
    inputs = {"x": pattern(4, 1, 9) * case.units, "h": np.zeros((1, 1, case.hidden), np.float32)}
    x, y = inputs["x"], reference(case.save(tmp_path / "m.onnx"), inputs)["y"]
    blob, bound = tmp_path / "upgraded.weights", BOUNDS[case.weights]
    stored = ["--upgrade", STORED / f"{case}.weights", "--from", STORED / f"{case}.json"]
    rnnc("weights", library.model, *stored, "--for", tmp_path / "net.json", "-o", blob)
    assert np.abs(y).max() > 10 * bound
    if case.target == "wasm32":
        arguments = [tmp_path / "net.mjs", blob, json.dumps(x.ravel().tolist())]
        printed = run("node", HERE / "stored_blob.mjs", *arguments).stdout
        np.testing.assert_allclose(json.loads(printed), y.ravel(), rtol=0, atol=bound)
    else:
        run_c_program(library, case.target, blob.read_bytes(), x, y, bound)

    old = json.loads((STORED / f"{case}.json").read_text())
    assert library.manifest["format_version"] == old["format_version"]
    for key in ("inputs", "outputs", "dims", "state"):
        for now, then in zip(library.manifest[key], old[key], strict=True):
            assert now | then == now


@pytest.mark.parametrize("case", FIRST_BLOBS, ids=str)
def test_stored_manifest_still_gets_its_blob(case, tmp_path):
    model, blob = case.save(tmp_path / "m.onnx"), tmp_path / "m.weights"
    rnnc("weights", model, "--for", STORED / f"{case}.json", "-o", blob)
    assert blob.read_bytes() == (STORED / f"{case}.weights").read_bytes()


@pytest.mark.parametrize(
    ("name", "body", "shapes"),
    [
        # With the rows in its tiles, the scales and the bias are arrays of their own.
        ("dense-int8-cortex-m0plus", "p = MatMul(x, W)  y = Add(p, B)", {"W": (9, 5), "B": (5,)}),
        # A tiny cell, which now gets other tiles.
        (
            "rnn20-f32-x86-64-v4",
            "shape = Constant<value_ints = [-1, 1, 9]>()  s = Reshape(x, shape)"
            "  y = RNN<hidden_size = 20>(s, W, R)",
            {"W": (1, 20, 9), "R": (1, 20, 20)},
        ),
    ],
)
def test_first_release_laid_these_out_in_its_own_way(name, body, shapes, tmp_path):
    text = f"m (float[n, 9] x) => (float[] y) {{ {body} }}"
    tensors = {key: pattern(*shape) for key, shape in shapes.items()}
    model, blob = from_text(tmp_path / "m.onnx", text, **tensors), tmp_path / "m.weights"
    rnnc("weights", model, "--for", STORED / f"{name}.json", "-o", blob)
    assert blob.read_bytes() == (STORED / f"{name}.weights").read_bytes()


def test_window_is_found_in_the_table_that_the_first_release_stored(tmp_path):
    def save(path, gain):
        text = "m (float[1, 40, 1] x) => (float[] y) { y = STFT(x, hop, window) }"
        return from_text(path, text, hop=np.int64(4), window=pattern(16) * np.float32(gain))

    library = Library(save(tmp_path / "a.onnx", 1), tmp_path, "--external-weights")
    stored, blob = STORED / "stft-f32-x86-64", tmp_path / "upgraded.weights"
    old = ["--upgrade", stored.with_suffix(".weights"), "--from", stored.with_suffix(".json")]
    untrained = save(tmp_path / "b.onnx", 0.5)
    rnnc("weights", untrained, *old, "--for", tmp_path / "net.json", "-o", blob)
    assert blob.read_bytes() == (tmp_path / "net.weights").read_bytes()
    rnnc("weights", library.model, "--for", stored.with_suffix(".json"), "-o", blob)
    assert blob.read_bytes() == stored.with_suffix(".weights").read_bytes()


def test_stored_manifest_gets_no_blob_that_would_lose_a_column(tmp_path):
    case, blob = Case("GRU", "int8", "x86-64"), tmp_path / "m.weights"
    model = dataclasses.replace(case, unit=1e5).save(tmp_path / "m.onnx")
    done = rnnc("weights", model, "--for", STORED / f"{case}.json", "-o", blob, status=1)
    assert "column 2 of the weights is too small for int8" in done.stderr
    assert not blob.exists()


def test_pickled_stream_goes_on(tmp_path):
    inputs = {"x": pattern(4, 1, 9), "h": np.zeros((1, 1, PICKLED.hidden), np.float32)}
    expected = reference(PICKLED.save(tmp_path / "m.onnx"), inputs)["y"]
    stream = pickle.loads((STORED / "stream.pickle").read_bytes())
    (y,) = stream.run(None, {"x": inputs["x"][2:]})
    assert_close({"y": y}, {"y": expected[2:]})


def test_pickled_streams_go_on_though_their_state_has_grown(tmp_path):
    model, x = save_head(tmp_path / "m.onnx"), pattern(5, 1, 9)
    head, sampler = pickle.loads((STORED / "streams.pickle").read_bytes())
    head = head.copy()
    for start, end in [(3, 3), (3, 5), (5, 5)]:
        (y,) = head.run(None, {"x": x[start:end]})
        assert_close({"y": y}, reference(model, {"x": x[:end]}))

    np.testing.assert_equal(sampler.state["h"], pattern(9))
    first, second = (sampler.run(None, {"x": pattern(9)}, seed=7)[0] for _ in range(2))
    assert (first != second).all()


def test_pickled_stream_goes_on_though_its_histories_are_now_rings(tmp_path):
    x = pattern(1, 8, 400)
    stream = pickle.loads((STORED / "dilated-stream.pickle").read_bytes())
    y, _ = stream.run(None, {"x": x[..., 170:]})
    expected = reference(save_dilated(tmp_path / "m.onnx"), {"x": x})["y"]
    assert_close({"y": y}, {"y": expected[..., 30:]})


def test_pickled_stream_goes_on_though_it_now_looks_ahead(tmp_path):
    x = pattern(1, 3, 8)
    stream = pickle.loads((STORED / "pooled-stream.pickle").read_bytes()).copy()
    y, count = stream.run(None, {"x": x[..., 3:]})
    assert_close({"y": y[..., :count]}, reference(save_pooled(tmp_path / "m.onnx"), {"x": x}))
    with pytest.raises(Exception, match="cannot be flushed"):
        stream.flush()


def test_pickled_stream_of_float64_goes_on_though_its_state_was_float32():
    stream = pickle.loads((STORED / "float64-stream.pickle").read_bytes())
    assert stream.run(None, {"x": np.array([4.0])})[0].tolist() == [7.5]


def test_pickled_stream_that_lacks_a_part_of_its_state_gives_no_bytes():
    head, _ = pickle.loads((STORED / "streams.pickle").read_bytes())
    with pytest.raises(Exception, match="keep it as a pickle"):
        head.save()
    head.run(None, {"x": pattern(1, 1, 9)})
    head.restore(head.save())


def test_saved_state_goes_on(tmp_path):
    model = import_module("rnnc").compile(PICKLED.save(tmp_path / "m.onnx"), state={"h": "hn"})
    stream = model.stream()
    stream.restore((STORED / "stream.state").read_bytes())
    np.testing.assert_equal(stream.state["h"], pattern(1, 1, PICKLED.hidden))
