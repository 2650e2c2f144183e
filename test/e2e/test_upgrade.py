"""`rnnc weights --upgrade`, which moves a blob's weights into another layout."""

import json

import numpy as np
import pytest

from harness import Library, Status, assert_close, rnnc
from models import from_text, noise, weights
from test_external_weights import load

# An embedding, a cell whose units fill no vector evenly, a head, and two lone weights.
TAGGER = """m (int64[time, 1] i) => (float[time, 1, 1, 3] y) {
  x = Gather(table, i)
  all = LSTM<hidden_size = 43>(x, W, R, B)
  scores = MatMul(all, V)
  scaled = Mul(scores, gain)
  y = Add(scaled, offset)
}"""


def save_tagger(path, seed, unit=1, text=TAGGER):
    shapes = {"W": (1, 172, 10), "R": (1, 172, 43), "B": (1, 344), "V": (43, 3), "table": (7, 10)}
    tensors = {n: weights(*s, seed=10 * seed + i) for i, (n, s) in enumerate(shapes.items())}
    tensors["W"][..., 2] /= unit
    lone = {"gain": np.float32(2 + seed), "offset": np.float32(0.5 - seed)}
    return from_text(path, text, **tensors, **lone)


def compile_external(model, folder, flags):
    return Library(model, folder, "--external-weights", *flags.split()).folder


def upgrade(model, old, new, status=0):
    """Convert the blob in the folder `old` for the library in `new`."""
    given = ["--upgrade", old / "net.weights", "--from", old / "net.json"]
    output = new / "upgraded.weights"
    done = rnnc("weights", model, *given, "--for", new / "net.json", "-o", output, status=status)
    assert output.exists() == (status == 0)
    return done.stderr if status else output.read_bytes()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("--target x86-64-v4", "--target cortex-m4"),
        ("--target cortex-m55", "--target x86-64-v3 --threads 2"),
        ("--target x86-64 --dispatch x86-64-v3", "--target wasm32"),
        ("--target aarch64 --weights f16", "--target x86-64-v4 --weights f16"),
    ],
)
def test_upgraded_blob_is_that_of_the_trained_model(old, new, tmp_path):
    trained, other = save_tagger(tmp_path / "a.onnx", 0), save_tagger(tmp_path / "b.onnx", 1)
    old, new = (
        compile_external(trained, tmp_path / "old", old),
        compile_external(trained, tmp_path / "new", new),
    )
    assert upgrade(other, old, new) == (new / "net.weights").read_bytes()


@pytest.mark.parametrize("unit", [1, 1e5])
@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m4,fpu=none", "cortex-m55", "cortex-a76"])
def test_bytes_keep_their_values_and_their_shifts(target, unit, tmp_path):
    trained, other = save_tagger(tmp_path / "a.onnx", 0, unit), save_tagger(tmp_path / "b.onnx", 1)
    old = compile_external(trained, tmp_path / "old", f"--weights int8 --target {target}")
    new = compile_external(trained, tmp_path / "new", "--weights int8 --target x86-64-v3")
    upgraded = np.frombuffer(upgrade(other, old, new), np.uint8)[12:].astype(int)
    expected = np.frombuffer((new / "net.weights").read_bytes(), np.uint8)[12:]
    # A scale is found again from the rounded weights, and may differ in its last bit.
    differences = (upgraded - expected)[upgraded != expected]
    assert len(differences) < 50
    assert set(differences) <= {-1, 1}


@pytest.fixture
def pair(tmp_path):
    model = save_tagger(tmp_path / "m.onnx", 0)
    old = compile_external(model, tmp_path / "old", "--target x86-64")
    return model, old, compile_external(model, tmp_path / "new", "--target aarch64")


def test_damaged_or_foreign_blob_is_refused(pair):
    model, old, new = pair
    blob = (old / "net.weights").read_bytes()
    for spoilt in (b"", blob[:-1], blob[:100] + b"?" + blob[101:]):
        (old / "net.weights").write_bytes(spoilt)
        assert "is damaged" in upgrade(model, old, new, status=1)
    narrow = compile_external(model, old.with_name("narrow"), "--target x86-64 --weights f16")
    (old / "net.weights").write_bytes((narrow / "net.weights").read_bytes())
    assert "is not a blob for the library of" in upgrade(model, old, new, status=1)


@pytest.mark.parametrize(
    "change",
    [
        {"form": "int4"},
        {"shape": [2**62]},
        {"source": [99, 0, 1]},
        {"stored": [0, -1, 1]},
        {"stored": [0, 0, 2**62]},
    ],
)
def test_damaged_description_is_refused(change, pair):
    model, old, new = pair
    manifest = json.loads((old / "net.json").read_text())
    piece = {"form": "copy", "shape": [4], "stored": [0, 64, 1], "source": [1, 0, 1]}
    manifest["external_weights"]["pieces"].append(piece | change)
    (old / "net.json").write_text(json.dumps(manifest))
    assert "'external_weights' are damaged" in upgrade(model, old, new, status=1)


def test_description_cannot_claim_gigabytes_for_a_small_blob(pair):
    model, old, new = pair
    manifest = json.loads((old / "net.json").read_text())
    manifest["external_weights"]["arrays"].append({"bytes": 2**31, "digest": ""})
    (old / "net.json").write_text(json.dumps(manifest))
    assert "'external_weights' are damaged" in upgrade(model, old, new, status=1)


def test_library_of_another_model_is_refused(pair, tmp_path):
    model, old, _ = pair
    other = save_tagger(tmp_path / "other.onnx", 0, text=TAGGER.replace("Add", "Sub"))
    new = compile_external(other, tmp_path / "other", "--target x86-64")
    assert "another model" in upgrade(model, old, new, status=1)


def test_weights_that_the_old_blob_left_out_are_not_made_up(tmp_path):
    text = """m (float[1, 8] x, int64[1] end) => (float[1, n] y)
        <int64[1] zero = {0}, int64[1] one = {1}> {
      part = Slice(W, zero, end, one)  y = MatMul(x, part)
    }"""
    model = from_text(tmp_path / "m.onnx", text, W=noise(8, 32))
    old = compile_external(model, tmp_path / "old", "--const end=16")
    new = compile_external(model, tmp_path / "new", "--const end=32")
    assert "lacks weights" in upgrade(model, old, new, status=1)
    assert upgrade(model, new, old) == (old / "net.weights").read_bytes()


def test_flags_come_together(pair):
    model, old, _ = pair
    done = rnnc("weights", model, "--upgrade", old / "net.weights", status=2)
    assert "must be given together" in done.stderr


def save_convolutions(path, seed, unit=1):
    """These have too few channels for their windows to be gathered into rows."""
    text = """net (float[1, 8, 40] x) => (float[1, 8, 20] y) {
      c = Conv<pads = [2, 2], strides = [2]>(x, K) t = Tanh(c)
      y = Conv<pads = [16, 0], dilations = [8]>(t, L)
    }"""
    first = weights(8, 8, 5, seed=seed)
    first[:, 2] /= unit
    return from_text(path, text, K=first, L=weights(8, 8, 3, seed=seed))


def test_convolutions_are_bytes_in_a_blob_too(tmp_path):
    trained, other = (save_convolutions(tmp_path / f"{seed}.onnx", seed) for seed in (0, 1))
    flags = ["--weights", "int8", "--target", "x86-64"]
    old = compile_external(trained, tmp_path / "old", "--target aarch64")
    library = Library(trained, tmp_path / "new", "--external-weights", *flags)
    blob = (library.folder / "net.weights").read_bytes()
    assert len(blob) < (old / "net.weights").stat().st_size / 2
    assert upgrade(other, old, library.folder) == blob

    # Read back into floats, the bytes are the weights of a built-in library.
    floats = Library(other, tmp_path / "floats", "--external-weights", "--target", "x86-64")
    assert load(floats, upgrade(other, library.folder, floats.folder)) == Status.OK
    assert load(library, blob) == Status.OK
    inputs = {"x": noise(1, 8, 40)}
    expected = Library(trained, tmp_path / "in", *flags)(inputs)
    assert_close(library(inputs), expected)
    assert_close(floats(inputs), expected)


def test_convolution_that_needs_shifts_stays_wide(tmp_path):
    flags = "--weights int8 --target x86-64"
    uneven = save_convolutions(tmp_path / "uneven.onnx", 0, unit=1e5)
    wide = compile_external(uneven, tmp_path / "wide", flags)
    assert len(json.loads((wide / "net.json").read_text())["external_weights"]["wide"]) == 1
    narrow = compile_external(save_convolutions(tmp_path / "even.onnx", 1), tmp_path / "new", flags)
    done = rnnc("weights", uneven, "--for", narrow / "net.json", "-o", tmp_path / "w", status=1)
    assert "cannot be external and narrow" in done.stderr
    assert "cannot be external and narrow" in upgrade(uneven, wide, narrow, status=1)
