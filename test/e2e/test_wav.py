"""WAV files as inputs and outputs. The tests spell the format out, to check the library's use."""

import json
import struct

import numpy as np
import onnx
import pytest

from harness import Library, reference, rnnc
from models import from_text, noise

PCM, FLOAT = 1, 3
RATE = 16000


def chunk(name, payload, size=None):
    size = len(payload) if size is None else size
    return name + struct.pack("<I", size) + payload + bytes(len(payload) % 2)


def encode(samples, kind, bits):
    if kind == FLOAT:
        return samples.astype(f"<f{bits // 8}").tobytes()
    whole = np.round(samples * 2.0 ** (bits - 1)).astype("<i8") + 128 * (bits == 8)
    return whole.reshape(-1, 1).view(np.uint8)[:, : bits // 8].tobytes()


def save_wav(path, samples, kind=PCM, bits=16, rate=RATE, extensible=False, extra=b"", size=None):
    channels, tag = samples.shape[1], 0xFFFE if extensible else kind
    block = channels * bits // 8
    fmt = struct.pack("<HHIIHH", tag, channels, rate, rate * block, block, bits)
    if extensible:
        guid = struct.pack("<I", kind) + bytes.fromhex("00001000800000aa00389b71")
        fmt += struct.pack("<HHI", 22, bits, 0) + guid
    data = chunk(b"data", encode(samples, kind, bits), size)
    body = chunk(b"fmt ", fmt) + extra + data + extra
    path.write_bytes(chunk(b"RIFF", b"WAVE" + body, size))
    return path


def load_wav(path):
    """Gives the samples as [time, channels], and (kind, bits, rate)."""
    rest, chunks = path.read_bytes()[12:], {}
    while rest:
        (size,) = struct.unpack_from("<I", rest, 4)
        chunks[rest[:4]], rest = rest[8 : 8 + size], rest[8 + size + size % 2 :]
    kind, channels, rate, _, _, bits = struct.unpack_from("<HHIIHH", chunks[b"fmt "])
    kind = chunks[b"fmt "][24] if kind == 0xFFFE else kind
    if kind == FLOAT:
        samples = np.frombuffer(chunks[b"data"], f"<f{bits // 8}")
    else:
        octets = np.frombuffer(chunks[b"data"], np.uint8).reshape(-1, bits // 8)
        top = np.pad(octets ^ np.uint8(128 * (bits == 8)), [(0, 0), (4 - bits // 8, 0)])
        samples = top.view("<i4") / 2**31
    return samples.reshape(-1, channels), (kind, bits, rate)


def make_samples(length, channels=1, bits=16):
    limit = 2 ** (bits - 1)
    return np.random.default_rng(0).integers(1 - limit, limit, (length, channels)) / limit


def negation(folder, shape, dtype="float"):
    text = f"m ({dtype}[{shape}] x) => ({dtype}[{shape}] y) {{ y = Neg(x) }}"
    return from_text(folder / "m.onnx", text)


def run(model, wav, *flags, status=0):
    return rnnc(
        "run", model, "--input", wav, "-o", wav.parent / "out", *flags, status=status
    ).stderr


@pytest.mark.parametrize(
    ("kind", "bits", "options"),
    [
        (PCM, 8, {}),
        (PCM, 16, {"extra": chunk(b"LIST", b"INFO") + chunk(b"note", b"odd")}),
        (PCM, 16, {"size": 0xFFFFFFFF}),
        (PCM, 24, {"extensible": True}),
        (PCM, 32, {}),
        (FLOAT, 32, {"extensible": True}),
        (FLOAT, 64, {}),
    ],
)
def test_each_format_comes_back_exactly(kind, bits, options, tmp_path):
    x = make_samples(101, 2, bits) if kind == PCM else 3 * make_samples(101, 2)
    wav = save_wav(tmp_path / "Take 1.WAV", x, kind, bits, 44100, **options)
    assert "clipped" not in run(negation(tmp_path, "2, time", "double"), wav)
    y, form = load_wav(tmp_path / "out/y.wav")
    assert form == (kind, bits, 44100)
    np.testing.assert_array_equal(y, -x)
    np.testing.assert_array_equal(np.load(tmp_path / "out/y.npy"), -x.T)


@pytest.mark.parametrize(
    ("shape", "dtype", "channels", "taken"),
    [
        ("time", "float", 1, (20,)),
        ("time, batch, 1", "float", 3, (20, 3, 1)),
        ("batch, channels, n", "float", 2, (1, 2, 20)),
        ("a, 1, b", "float", 2, (2, 1, 20)),
        ("n, 20", "float", 1, (1, 20)),
        ("1, samples, 2", "int16", 2, (1, 20, 2)),
    ],
)
def test_the_shape_tells_time_from_channels(shape, dtype, channels, taken, tmp_path):
    x = make_samples(20, channels)
    run(negation(tmp_path, shape, dtype), save_wav(tmp_path / "x.wav", x))
    y = np.load(tmp_path / "out/y.npy") / (2**15 if dtype == "int16" else 1)
    assert y.shape == taken
    np.testing.assert_array_equal(np.moveaxis(y, taken.index(20), 0).reshape(20, -1), -x)
    np.testing.assert_array_equal(load_wav(tmp_path / "out/y.wav")[0], -x)


@pytest.mark.parametrize(("shape", "channels", "block"), [("1, 2", 2, 1), ("2, 16", 2, 16)])
def test_a_model_with_state_takes_a_sample_or_a_block_a_call(shape, channels, block, tmp_path):
    text = f"""m (float[{shape}] x, float[{shape}] h) => (float[{shape}] y, float[{shape}] hn) {{
      y = Identity(h)  hn = Neg(x)
    }}"""
    x, flags = make_samples(70, channels), ("--state", "h=hn")
    model, wav = from_text(tmp_path / "m.onnx", text), save_wav(tmp_path / "input_0.wav", x)
    run(model, wav, *flags)
    y = load_wav(tmp_path / "out/y.wav")[0]
    np.testing.assert_array_equal(y, np.pad(-x, [(block, 0), (0, 0)])[:70])
    (tmp_path / "out/y.wav").rename(tmp_path / "output_0.wav")
    rnnc("verify", model, "--data", tmp_path, *flags)


@pytest.mark.parametrize(
    ("steps", "flags"),
    [("time", []), ("time", ["--stream", "x=1"]), (10, ["--state", "h=hn"])],
)
def test_a_model_of_one_channel_takes_each_channel_by_itself(steps, flags, tmp_path):
    text = f"m (float[1, {steps}] x) => (float[1, {steps}] y) {{ y = CumSum(x, last) }}"
    if "--state" in flags:
        text = """m (float[1, 10] x, float[1, 1] h) => (float[1, 10] y, float[1, 1] hn) {
          c = CumSum(x, last) y = Add(c, h) s = ReduceSum(x) hn = Add(h, s)
        }"""
    model, x = from_text(tmp_path / "m.onnx", text, last=np.array(1)), make_samples(30, 2, 8) / 64
    wav = save_wav(tmp_path / "input_0.wav", x)
    assert "Running 2 independent channels" in run(model, wav, *flags)
    np.testing.assert_array_equal(load_wav(tmp_path / "out/y.wav")[0], x.cumsum(0))
    np.testing.assert_array_equal(np.load(tmp_path / "out/y.npy").reshape(2, 30).T, x.cumsum(0))
    (tmp_path / "out/y.wav").rename(tmp_path / "output_0.wav")
    rnnc("verify", model, "--data", tmp_path, "--evaluate", *flags)
    save_wav(tmp_path / "output_0.wav", x.cumsum(0) * [1, -1])
    assert "in channel 1" in rnnc("verify", model, "--data", tmp_path, *flags, status=1).stderr
    quick = ["--seconds", 0, "--no-layers"]
    assert "channel 0 of 2" in rnnc("bench", model, "--input", wav, *flags, *quick).stderr


@pytest.fixture
def smoother(tmp_path):
    """Looks two samples ahead. `level` has one value for every four samples."""
    text = """m (float[1, 1, time] x) => (float[1, 1, time] y, float[1, 1, frames] level) {
      y = Conv<pads = [2, 2]>(x, W)
      level = MaxPool<kernel_shape = [4], strides = [4]>(x)
    }"""
    return from_text(tmp_path / "m.onnx", text, W=noise(1, 1, 5) / 8)


@pytest.mark.parametrize(
    ("flags", "block"),
    [
        ("", 75),
        ("--stream x=2", 75),
        ("--stream x=2 --dim steps=..8", 8),
        ("--stream x=2 --dim steps=1", 1),
        ("--stream x=2 --dim steps=16", 16),
        ("--stream x=2 --dim steps=16 --fixed-delay", 16),
        ("--stream x=2 --dim steps=16 --target cortex-m55", None),
        ("--stream x=2 --dim steps=16 --fixed-delay --target cortex-m55", None),
    ],
)
def test_the_output_lines_up_with_the_input(flags, block, smoother, tmp_path):
    x = make_samples(75)
    wav = save_wav(tmp_path / "input_0.wav", x)
    run(smoother, wav, *flags.split())
    assert {path.name for path in tmp_path.glob("out/*.wav")} == {"y.wav"}
    expected = reference(smoother, {"x": x.T[None].astype("f")})["y"][0].T
    np.testing.assert_allclose(load_wav(tmp_path / "out/y.wav")[0], expected, atol=2**-15)
    save_wav(tmp_path / "output_0.wav", expected)
    rnnc("verify", smoother, "--data", tmp_path, "--evaluate", *flags.split())
    if block:
        timing = ["--seconds", 0, "--no-layers", "--json"]
        report = json.loads(rnnc("bench", smoother, "--input", wav, *timing, *flags.split()).stdout)
        seconds = report["times_real_time"] * report["nanoseconds"] / 1e9
        assert seconds == pytest.approx(block / RATE)


def test_verify_compares_a_recording_that_ends_within_a_chunk(smoother, tmp_path):
    x, flags = make_samples(75), ["--data", tmp_path, "--stream", "x=2", "--dim", "steps=16"]
    save_wav(tmp_path / "input_0.wav", x)
    y = reference(smoother, {"x": x.T[None].astype("f")})["y"][0].T
    y[60] += 0.01
    save_wav(tmp_path / "output_0.wav", y)
    assert "'y'[0, 0, 60] is" in rnnc("verify", smoother, *flags, status=1).stderr


def test_verify_allows_for_what_a_wav_file_rounds_and_pads(tmp_path):
    text = """m (float[1, 1, time] x) => (float[1, 1, fewer] y) { y = Conv(x, W) }"""
    model = from_text(tmp_path / "m.onnx", text, W=noise(1, 1, 5) / 8)
    wav = save_wav(tmp_path / "input_0.wav", make_samples(50))
    run(model, wav)
    y = load_wav(tmp_path / "out/y.wav")[0]
    assert len(y) == 50 and y[45] and not y[46:].any()
    for flags in ([], ["--stream", "x=2"]):
        save_wav(tmp_path / "output_0.wav", y)
        rnnc("verify", model, "--data", tmp_path, *flags)
        rnnc("verify", model, "--data", wav, "--evaluate", *flags)
        save_wav(tmp_path / "output_0.wav", y + 3 * 2**-15 * (y != 0))
        assert "should be" in rnnc("verify", model, "--data", tmp_path, *flags, status=1).stderr


def test_clipping_is_counted_and_the_floats_are_kept(tmp_path):
    model = from_text(tmp_path / "m.onnx", "m (float[time] x) => (float[time] y) { y = Add(x, x) }")
    x = np.array([[0.25], [0.75], [-0.5], [-0.625]])
    messages = run(model, save_wav(tmp_path / "x.wav", x))
    assert "2 of 4 samples are clipped; y.npy has their true values" in messages
    assert load_wav(tmp_path / "out/y.wav")[0].ravel().tolist() == [0.5, 1 - 2**-15, -1, -1]
    np.testing.assert_array_equal(np.load(tmp_path / "out/y.npy"), 2 * x[:, 0])


@pytest.mark.parametrize(
    ("shape", "channels", "message"),
    [
        ("2, time", 3, "the file has 3 channels, but 'x' [2, time] takes 2"),
        ("time, 2", 1, "the file has 1 channel, but 'x' [time, 2] takes 2"),
        ("time, 1, 40", 1, "seems to want features and not samples"),
        ("1, 100", 1, "the file has 30 samples, but 'x' [1, 100] takes 100"),
        ("p, q, 1", 1, "more than one axis of 'x' [p, q, 1] could be time"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(shape, channels, message, tmp_path):
    wav = save_wav(tmp_path / "x.wav", make_samples(30, channels))
    assert message in run(negation(tmp_path, shape), wav, status=1)


def test_damaged_files_are_refused(tmp_path):
    model, wav = negation(tmp_path, "time"), save_wav(tmp_path / "x.wav", make_samples(100))
    whole = wav.read_bytes()
    for contents, message in [
        (whole[:144], "promises 100 samples, but it holds 50"),
        (whole[:30], "damaged, or cut short"),
        (whole[:22] + bytes(2) + whole[24:], "damaged"),
        (save_wav(wav, make_samples(0)).read_bytes(), "gives it no samples"),
        (save_wav(wav, make_samples(5)).read_bytes() + whole[44:], "goes on after the 5 samples"),
        (b"ID3\x04" + bytes(100), "this is an MP3 file; convert it to WAV"),
        (bytes(range(100)), "this is not a WAV file"),
    ]:
        wav.write_bytes(contents)
        assert message in run(model, wav, status=1)
    assert not (tmp_path / "out").exists()


def test_a_tag_or_padding_may_follow_the_file(tmp_path):
    model, wav = negation(tmp_path, "time"), save_wav(tmp_path / "x.wav", make_samples(100))
    whole = wav.read_bytes()
    for rest in (b"TAG" + b"x" * 125, bytes(300)):
        wav.write_bytes(whole + rest)
        assert "100 samples" in run(model, wav)


def test_two_inputs_need_one_rate(tmp_path):
    text = "m (float[time] near, float[time] far) => (float[time] y) { y = Sub(near, far) }"
    near, far = (save_wav(tmp_path / f"{r}.wav", make_samples(9), rate=r) for r in (8000, 9000))
    model, flags = from_text(tmp_path / "m.onnx", text), ["--input", f"near={near}"]
    errors = rnnc("run", model, *flags, "--input", f"far={far}", "-o", tmp_path, status=1).stderr
    assert f"the sample rate is 9000 Hz, but that of {near} is 8000 Hz" in errors


@pytest.mark.parametrize(
    ("metadata", "rate"),
    [
        ({"sample_rate": "8000"}, 8000),
        ({"Sampling-Rate (Hz)": " 8000.0", "frame_rate": "100"}, 8000),
        ({"sample_rate": "8000", "sr": "16000"}, None),
        ({"sample_rate": "any"}, None),
    ],
)
def test_a_stated_sample_rate_is_reported_and_checked(metadata, rate, tmp_path):
    path = negation(tmp_path, "time")
    model = onnx.load(path)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    library = Library(path, tmp_path / "library")
    assert library.manifest.get("sample_rate") == rate
    assert ("#define NET_SAMPLE_RATE 8000\n" in library.header.read_text()) == bool(rate)
    assert json.loads(rnnc("inspect", path, "--json").stdout).get("sample_rate") == rate
    errors = run(path, save_wav(tmp_path / "x.wav", make_samples(9)), status=int(bool(rate)))
    assert ("the sample rate is 16000 Hz, but the model is for 8000 Hz" in errors) == bool(rate)


def test_a_mel_filter_bank_states_the_sample_rate(tmp_path):
    text = """m (float[time, 9] x) => (float[time, 3] y)
        <int64 bands = {3}, int64 n = {16}, float low = {0}, float high = {4000}> {
      rate = Constant<value = int64 {8000}>()
      bank = MelWeightMatrix(bands, n, rate, low, high)
      y = MatMul(x, bank)
    }"""
    assert "Sample rate\n  8000 Hz" in rnnc("inspect", from_text(tmp_path / "m.onnx", text)).stdout
