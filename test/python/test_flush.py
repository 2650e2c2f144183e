import pickle

import numpy as np
import pytest

import rnnc
from harness import assert_close, reference
from models import from_text, noise

FEEDS = {"x": noise(1, 3, 20), "gain": np.float32([2])}
GAIN = {"gain": FEEDS["gain"]}


def save_filter(folder, pads):
    text = f"""m (float[1, 3, time] x, float[1] gain) => (float[1, 2, time] y) {{
      sums = Conv<pads = {pads}>(x, W)
      y = Mul(sums, gain)
    }}"""
    return from_text(folder / "m.onnx", text, W=noise(2, 3, 5))


@pytest.fixture(scope="module")
def centred(tmp_path_factory):
    return save_filter(tmp_path_factory.mktemp("model"), [2, 2])


def feed(stream, cuts):
    chunks = np.split(FEEDS["x"], cuts, axis=2)
    return [stream.run(["y"], {"x": x} | GAIN)[0] for x in chunks]


def test_frames_come_cut_to_their_number_and_flush_gives_the_rest(centred):
    model, expected = rnnc.compile(centred, stream={"x": 2}), reference(centred, FEEDS)
    assert model.latency == 2
    assert_close({"y": model.run(None, FEEDS)[0]}, expected)
    stream = model.stream()
    for _ in range(2):  # A flush starts a new sequence.
        parts = feed(stream, [1, 1, 9])
        with pytest.raises(rnnc.RunError, match="no value is given for 'gain'"):
            stream.flush()
        twin = pickle.loads(pickle.dumps(stream))
        y, length = stream.flush(None, GAIN)
        assert [part.shape[2] for part in parts] == [0, 0, 7, 11] and length == 2
        assert_close({"y": np.concatenate([*parts, y], 2)}, expected)
        np.testing.assert_array_equal(twin.flush(["y"], GAIN)[0], y)


def test_chunks_of_a_fixed_length_end_with_a_whole_one(centred):
    stream = rnnc.compile(centred, stream={"x": 2}, dim={"steps": 10}).stream()
    first, last = ({"x": x} | GAIN for x in np.split(FEEDS["x"], 2, axis=2))
    parts = stream.run(["y"], first)
    with pytest.raises(rnnc.RunError, match="flush needs the last one"):
        stream.flush(None, GAIN)
    parts += stream.flush(["y"], last)
    assert_close({"y": np.concatenate(parts, 2)}, reference(centred, FEEDS))


def test_a_fixed_delay_gives_a_frame_for_each_step(centred):
    model = rnnc.compile(centred, stream={"x": 2}, fixed_delay=True)
    assert model.latency == 2 and [x.name for x in model.get_outputs()] == ["y"]
    stream = model.stream()
    late = np.pad(reference(centred, FEEDS)["y"], [(0, 0), (0, 0), (2, 0)])[..., :20]
    assert_close({"y": np.concatenate(feed(stream, [1, 9]), 2)}, {"y": late})
    with pytest.raises(rnnc.Error, match="run 2 more steps of zeros"):
        stream.flush(None, GAIN)


def test_a_causal_stream_has_nothing_waiting(tmp_path):
    path = save_filter(tmp_path, [4, 0])
    model = rnnc.compile(path, stream={"x": 2})
    stream = model.stream()
    assert model.latency == 0
    for _ in range(2):
        parts = feed(stream, [7]) + stream.flush(None, GAIN)
        assert_close({"y": np.concatenate(parts, 2)}, reference(path, FEEDS))
