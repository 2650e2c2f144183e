"""--external-weights, `rnnc weights`, and the function that loads a blob."""

import ctypes
import struct
import zlib

import numpy as np
import pytest

from harness import Library, Status, address, assert_close, guarded, reference, rnnc
from models import Layer, from_text, noise, weights

EXTERNAL = "--external-weights"
# Two layers and a head with one unit, as an amplifier's model has.
STACK = """m (float[time, 1, 8] x) => (float[time, 1, 1, 1] y) <int64[1] one = {1}> {
  first = GRU<hidden_size = 8>(x, W1, R1, B1)
  middle = Squeeze(first, one)
  second = GRU<hidden_size = 8>(middle, W2, R2, B2, "", h0)
  scores = MatMul(second, V)
  shifted = Add(scores, C)
  y = Mul(shifted, gain)
}"""
INPUTS = {"x": noise(6, 1, 8)}


def save_stack(path, seed=0, text=STACK, **changes):
    shapes = {"W": (1, 24, 8), "R": (1, 24, 8), "B": (1, 48)}
    shapes = {name + layer: shape for name, shape in shapes.items() for layer in "12"}
    shapes |= {"h0": (1, 1, 8), "V": (8, 1), "C": (1,)}
    tensors = {n: weights(*s, seed=10 * seed + i) for i, (n, s) in enumerate(shapes.items())}
    tensors |= {"gain": np.array(1 + seed, np.float32)} | changes
    return from_text(path, text, **{n: v for n, v in tensors.items() if v is not None})


def make_blob(model, library):
    path = model.with_suffix(".weights")
    rnnc("weights", model, "--for", library.folder / "net.json", "-o", path)
    return path.read_bytes()


def load(library, blob, shift=0):
    """Return the status. Success gives the blob to the library's later calls."""
    memory = guarded([(len(blob) + shift + 7) // 8 * 8], np.uint8)[shift:]
    memory[: len(blob)] = np.frombuffer(blob, np.uint8)
    context = (ctypes.c_size_t * 14)()
    status = library.function("load_weights")(memory.ctypes, ctypes.c_size_t(len(blob)), context)
    assert list(context) == [0, 0, 0, 0 if status else address(memory), *[0] * 10]
    if not status:
        library.weights = memory
    return Status(status)


def reseal(blob):
    return blob[:8] + struct.pack("<I", zlib.crc32(blob[12:])) + blob[12:]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack")
    return Library(save_stack(folder / "m.onnx"), folder, EXTERNAL, "--dim", "time=6")


@pytest.fixture(scope="module")
def blob(library):
    return (library.folder / "net.weights").read_bytes()


def zeros(*shape):
    return np.zeros(shape, np.float32)


TRAININGS = {
    "other values": {},
    "zeros": {"B1": zeros(1, 48), "B2": zeros(1, 48), "C": zeros(1), "h0": zeros(1, 1, 8)},
    "equal layers": dict.fromkeys(["W1", "R1", "W2", "R2"], weights(1, 24, 8)),
    "splats": {"W1": zeros(1, 24, 8), "R2": zeros(1, 24, 8) + 0.125, "V": zeros(8, 1) + 1},
    "bias dropped": {"text": STACK.replace(", B1)", ")"), "B1": None},
    "bias shared": {"text": STACK.replace("B2", "B1"), "B2": None},
    "bias aliased": {"text": STACK.replace("  first", "  B2 = Identity(B1) first", 1), "B2": None},
    "other names": {"text": STACK.replace("middle", "between")},
}


@pytest.mark.parametrize("training", TRAININGS)
def test_any_training_gives_one_library_and_a_right_blob(training, library, tmp_path):
    model = save_stack(tmp_path / "other.onnx", seed=1, **TRAININGS[training])
    assert load(library, make_blob(model, library)) == Status.OK
    assert_close(library(INPUTS), reference(model, INPUTS))
    own = Library(model, tmp_path, EXTERNAL, "--dim", "time=6")
    assert own.archive.read_bytes() == library.archive.read_bytes()


def test_weights_leave_the_archive(tmp_path):
    library = Library(Layer(width=64, hidden=64).save(tmp_path / "m.onnx"), tmp_path, EXTERNAL)
    assert library.manifest["bytes"]["constants"] < 4096
    assert library.manifest["external_weights"]["bytes"] > 4 * 4 * 64 * 128


def test_copies_of_an_unrolled_cell_are_one_weight(tmp_path):
    steps = " ".join(f"s{t} = Gemm(h{t}, R{t}, B) h{t + 1} = Tanh(s{t})" for t in range(6))
    text = f"m (float[1, 8] h0) => (float[1, 8] h6) {{ {steps} }}"
    matrices = {f"R{t}": weights(8, 8) for t in range(6)}
    library = Library(
        from_text(tmp_path / "m.onnx", text, B=noise(8), **matrices), tmp_path, EXTERNAL
    )
    assert [name for name, _ in library.manifest["external_weights"]["tensors"]] == ["R0", "B"]


def test_header_gives_what_a_program_needs(tagger, compile_tagger):
    library = compile_tagger("--dim", "time=..8", EXTERNAL)
    output = library.link("load_weights.c", f'-DBLOB="{library.folder}/net.weights"')
    assert output == compile_tagger("--dim", "time=..8").link("static_buffers.c")


@pytest.mark.parametrize("kind", ["f16", "int8"])
def test_narrow_weights_are_those_of_a_built_in_library(kind, tmp_path):
    library = Library(save_stack(tmp_path / "m.onnx"), tmp_path, EXTERNAL, "--weights", kind)
    other = save_stack(tmp_path / "other.onnx", seed=1)
    assert load(library, make_blob(other, library)) == Status.OK
    assert_close(library(INPUTS), Library(other, tmp_path / "in", "--weights", kind)(INPUTS))


def save_in_pascals(path):
    """Return a model whose third input is in large units, and its inputs."""
    units = np.where(np.arange(8) == 2, 1e7, 1).astype(np.float32)
    return save_stack(path, W1=weights(1, 24, 8) / units), {"x": INPUTS["x"] * units}


def test_int8_library_takes_even_and_uneven_trainings(tmp_path):
    even = save_stack(tmp_path / "even.onnx", V=np.full((8, 1), 0.3, np.float32))
    uneven, raw = save_in_pascals(tmp_path / "uneven.onnx")
    library = Library(even, tmp_path, EXTERNAL, "--weights", "int8")
    size = library.manifest["external_weights"]["bytes"]
    for model, inputs in ((uneven, raw), (even, INPUTS)):
        blob = make_blob(model, library)
        (used,) = struct.unpack_from("<Q", blob, 16)
        assert len(blob) == size
        assert (used == size) == (model == uneven)
        assert load(library, blob[:used]) == Status.OK
        assert_close(library(inputs), reference(model, inputs), 1e-2)


def test_column_that_a_blob_cannot_balance_is_refused(tmp_path):
    text = "m (int64[3] i) => (float[3, 8] y) { y = Gather(table, i) }"
    table = from_text(tmp_path / "t.onnx", text, table=noise(20, 8) * np.float32([1e3, *[1] * 7]))
    done = rnnc("weights", table, "-o", tmp_path / "w", "--weights", "int8", status=1)
    assert "of the weights is too small for int8" in done.stderr


def test_halves_in_other_units_stay_floats_in_their_library(tmp_path):
    uneven, raw = save_in_pascals(tmp_path / "uneven.onnx")
    even = save_stack(tmp_path / "even.onnx", seed=1)
    library = Library(uneven, tmp_path, EXTERNAL, "--weights", "f16")
    # They are the gates of one matrix.
    assert len({name.split("+")[0] for name in library.manifest["external_weights"]["wide"]}) == 1
    for model, inputs in ((uneven, raw), (even, INPUTS)):
        assert load(library, make_blob(model, library)) == Status.OK
        assert_close(library(inputs), reference(model, inputs), 1e-3)


def test_one_blob_serves_every_level_of_a_dispatch(runnable, tmp_path):
    flags = ["--target", "x86-64", "--dispatch", runnable("x86-64-v3")]
    library = Library(save_stack(tmp_path / "m.onnx"), tmp_path, EXTERNAL, *flags)
    other = save_stack(tmp_path / "other.onnx", seed=1)
    assert load(library, make_blob(other, library)) == Status.OK
    for cpu_level in (1, 3):
        call = library.prepare(INPUTS)
        *arguments, context = call.arguments()
        context[6] = cpu_level
        assert library.function("run")(*arguments, context) == Status.OK
        assert_close(call.outputs, reference(other, INPUTS))


def test_stream_starts_from_the_state_in_the_blob(tmp_path):
    library = Library(save_stack(tmp_path / "m.onnx"), tmp_path, EXTERNAL, "--stream", "x=0")
    other, state = save_stack(tmp_path / "other.onnx", seed=1), library.new_state()
    assert load(library, make_blob(other, library)) == Status.OK
    chunks = [library({"x": x}, state)["y"] for x in np.split(INPUTS["x"], [0, 1, 4])]
    assert_close({"y": np.concatenate(chunks)}, reference(other, INPUTS))


@pytest.mark.parametrize("target", ["aarch64", "cortex-m0plus", "cortex-m55"])
def test_other_targets_read_a_blob(target, library):
    rnnc("verify", library.model, EXTERNAL, "--target", target, "--trials", "1")


def test_damage_anywhere_is_found(library, blob):
    for at in [*range(64), *range(64, len(blob), 97), len(blob) - 1]:
        damaged = blob[:at] + bytes([blob[at] ^ 0x10]) + blob[at + 1 :]
        assert load(library, damaged) == Status.DAMAGED_WEIGHTS, at
    for size in (0, 8, 63, 64, len(blob) - 1):
        assert load(library, blob[:size]) == Status.DAMAGED_WEIGHTS, size
    assert load(library, blob, shift=4) == Status.ALIGNMENT
    assert load(library, blob + b"\xff" * 100) == Status.OK


def test_foreign_blob_is_refused(library, blob, tmp_path):
    assert reseal(blob) == blob
    assert load(library, reseal(blob[:12] + b"\2" + blob[13:])) == Status.FOREIGN_WEIGHTS
    other = save_stack(tmp_path / "other.onnx", text=STACK.replace("= Add", "= Sub"))
    for model, flags in ((other, []), (library.model, ["--weights", "f16"])):
        rnnc("weights", model, "-o", tmp_path / "w", "--dim", "time=6", *flags)
        assert load(library, (tmp_path / "w").read_bytes()) == Status.FOREIGN_WEIGHTS


def test_call_needs_its_own_weights(library):
    library.weights = None
    assert library.prepare(INPUTS).invoke() == Status.NULL
    library.weights = guarded([64], np.uint8)
    assert library.prepare(INPUTS).invoke() == Status.FOREIGN_WEIGHTS


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"gain": zeros(1)}, "'gain' is float32[1], but the library's 'gain' is float32[]"),
        ({"text": STACK.replace("Mul(shifted, gain)", "Neg(shifted)")}, "9 tensors of weights"),
        ({"text": STACK.replace("8>", "8, linear_before_reset = 1>")}, "attributes"),
        ({"text": STACK.replace("{1}", "{2}")}, "not a weight has another value"),
    ],
)
def test_other_structure_is_refused_with_the_reason(changes, reason, library, tmp_path):
    model, path = save_stack(tmp_path / "other.onnx", **changes), tmp_path / "w"
    done = rnnc("weights", model, "--for", library.folder / "net.json", "-o", path, status=1)
    assert reason in done.stderr
    assert not path.exists()


@pytest.mark.parametrize(
    ("kind", "changes", "reason"),
    [
        ("f16", {"W1": zeros(1, 24, 8) + 1e6}, "f16 cannot hold one of them"),
        ("int8", {"B1": noise(1, 48) * 50}, "may cancel a large mean"),
    ],
)
def test_weights_stay_floats_only_if_their_library_has_room(kind, changes, reason, tmp_path):
    model = save_stack(tmp_path / "m.onnx", **changes)
    narrow = Library(save_stack(tmp_path / "n.onnx"), tmp_path / "n", EXTERNAL, "--weights", kind)
    command = ["weights", model, "--for", narrow.folder / "net.json", "-o", tmp_path / "w"]
    assert reason in rnnc(*command, status=1).stderr

    own = Library(model, tmp_path, EXTERNAL, "--weights", kind)
    assert load(own, make_blob(model, own)) == Status.OK
    assert_close(own(INPUTS), Library(model, tmp_path / "in", "--weights", kind)(INPUTS), 1e-3)


def test_exponents_and_scales_are_structure(tmp_path):
    text = """m (float[1, 1, 2] x) => (float[1, 1, 4] y) <float two = {2}, float[3] s = {1, 1, 2}> {
      scaled = Mul(x, w)
      square = Pow(scaled, two)
      y = Resize(square, "", s)
    }"""
    model = from_text(tmp_path / "m.onnx", text, w=noise(2))
    library = Library(model, tmp_path, EXTERNAL)
    assert library.manifest["external_weights"]["tensors"] == [["w", "float32[2]"]]


def test_wrong_manifest_is_named(library, compile_tagger, tmp_path):
    def refuse(manifest, *flags, status=1):
        command = ["weights", library.model, "--for", manifest, "-o", tmp_path / "w", *flags]
        return rnnc(*command, status=status).stderr

    assert "built in" in refuse(compile_tagger().folder / "net.json")
    assert "not the manifest" in refuse(library.header)
    assert "cannot be read" in refuse(tmp_path / "absent.json")
    assert "--target cannot" in refuse(library.folder / "net.json", "--target", "x86-64", status=2)


# Written by the first release. If this stops loading, so do the blobs that users have stored.
STORED = bytes.fromhex(
    "524e4e43574754537c3d775b01000000500000000000000007991ba0eedb9893"
    "b9f4c012bec62514000000000000000000000000000000000000000000000000"
    "0000803f000000400000404000008040"
)


def test_stored_blob_still_loads(tmp_path):
    text = "m (int64[1] token) => (float[1, 2] row) { row = Gather(table, token) }"
    library = Library(from_text(tmp_path / "m.onnx", text, table=zeros(2, 2)), tmp_path, EXTERNAL)
    assert load(library, STORED) == Status.OK
    assert library({"token": np.array([1])})["row"].tolist() == [[3, 4]]
