"""NAME_step_batch, against NAME_step for each stream."""

import ctypes

import numpy as np
import pytest

from batches import Batch, check_streams
from harness import FIXED_TARGET, Library, Status, address, rnnc
from models import Layer, from_text, make_tagger_inputs, noise, weights

LSTM_STATE = ["--state", "h0=hn", "--state", "c0=cn"]


@pytest.mark.parametrize(
    "layer",
    [
        Layer("LSTM", 1, 1, 16, 33),
        Layer("LSTM", "time", 2, 40, 48, attributes={"direction": "bidirectional"}),
        Layer("LSTM", 5, 3, optional={"lengths", "h0", "c0", "P"}),
    ],
)
def test_a_layer(tmp_path, layer):
    library = Library(layer.save(tmp_path / "model.onnx"), tmp_path, *LSTM_STATE, "--step-batch")

    def make_inputs(turn, stream):
        layer.seed = int(stream)
        inputs = layer.make_inputs(steps=1 + 9 * turn)
        return inputs | {"x": noise(*inputs["x"].shape, seed=100 * turn + stream)}

    check_streams(library, make_inputs, (1, 53, 3))


@pytest.mark.parametrize(
    "flags", [["--threads", "2", "--shared", *FIXED_TARGET], ["--dispatch", "x86-64-v3"]]
)
def test_with_other_flags(tmp_path, flags):
    path = Layer("LSTM", 1, 1, 64, 64).save(tmp_path / "model.onnx")
    library, pool = Library(path, tmp_path, *LSTM_STATE, "--step-batch", *flags), 0
    if "--threads" in flags:
        assert library.manifest["threads"] == 2
        shared = ctypes.CDLL(str(tmp_path / "libnet.so"))
        shared.rnnc_threads_create_v1.restype = ctypes.c_size_t
        pool = shared.rnnc_threads_create_v1(2)
    check_streams(library, lambda _, stream: {"x": noise(1, 1, 64, seed=stream)}, (1, 41), pool)
    if pool:
        shared.rnnc_threads_destroy_v1(ctypes.c_size_t(pool))


def test_a_stream_with_a_strided_window_and_empty_chunks(tmp_path):
    text = """
    windowed (float[1, 3, time] x) => (float[frames, 1, 1, 9] y) {
      features = Conv<strides = [2], pads = [3, 0]>(x, K)
      frames = Transpose<perm = [2, 0, 1]>(features)
      y = GRU<hidden_size = 9>(frames, W, R)
    }"""
    constants = {"K": weights(5, 3, 4), "W": weights(1, 27, 5), "R": weights(1, 27, 9)}
    path = from_text(tmp_path / "model.onnx", text, **constants)
    library = Library(path, tmp_path, "--stream", "x=2", "--step-batch")
    lengths = (3, 4, 0, 7)
    check_streams(
        library,
        lambda turn, stream: {"x": noise(1, 3, lengths[turn], seed=stream)},
        (2, 5, 5, 5),
    )


def test_each_stream_takes_its_own_branch(tmp_path):
    text = """
    gated (float[4] x, bool keep, int64[1] at, float[4] h) => (float[1] y, float[4] hn) {
      hn = If(keep) <
        then_branch = yes () => (float[4] mixed) { sum = MatMul(h, R) mixed = Add(sum, x) },
        else_branch = no () => (float[4] fresh) { fresh = Neg(x) }>
      y = Gather(hn, at)
    }"""
    path = from_text(tmp_path / "model.onnx", text, R=weights(4, 4))
    flags = ["--state", "h=hn", "--step-batch"]
    assert "one stream at a time" in rnnc("compile", path, "-o", tmp_path, *flags).stderr
    check_streams(
        Library(path, tmp_path, *flags),
        lambda turn, stream: {
            "x": noise(4, seed=stream),
            "keep": np.array((turn + stream) % 3 > 0),
            "at": np.array([stream % 4]),
        },
    )


@pytest.fixture
def batch(compile_tagger):
    library = compile_tagger("--state", "h=hn", "--step-batch")
    states = [library.new_state() for _ in range(3)]
    batch = Batch(library, [make_tagger_inputs()] * 3, states)
    yield batch
    assert not any(state.any() for state in states), "a state has changed"


def test_a_bad_index_in_one_stream_leaves_all_as_they_were(batch):
    batch.call.inputs["tokens"][2, 1, 0] = 11
    assert batch.invoke() == Status.INDEX


def test_a_bad_length_in_one_stream_leaves_all_as_they_were(batch):
    batch.call.inputs["lengths"][1, 1] = 5
    assert batch.invoke() == Status.LENGTH


def test_a_missing_state(batch):
    batch.table[2] = 0
    assert batch.invoke() == Status.NULL


def test_a_state_inside_an_output(batch):
    batch.table[1] = address(batch.call.outputs["scores"])
    assert batch.invoke() == Status.OVERLAP


def test_a_small_workspace(batch):
    batch.call.workspace_size -= 1
    assert batch.invoke() == Status.WORKSPACE


def test_no_streams_and_too_many(batch):
    batch.count = 0
    assert batch.invoke() == Status.OK
    assert 0 < batch.get_workspace_size() < batch.call.workspace_size
    batch.count = 2**63
    assert batch.invoke() == Status.EXTENT
    assert batch.get_workspace_size() == 2**64 - 1


def test_the_header_declares_it(batch):
    assert batch.library.manifest["step_batch"]
    assert batch.library.link("step_batch.c") == "same\n"


def test_refusals(tagger, tmp_path):
    errors = rnnc("compile", tagger, "-o", tmp_path, "--step-batch", status=2).stderr
    assert "needs a model that keeps a state" in errors
    text = """
    sized (int64[1] count, float[2] h) => (float[n] y, float[2] hn) {
      y = ConstantOfShape(count)
      hn = Neg(h)
    }"""
    path = from_text(tmp_path / "model.onnx", text)
    flags = ["--state", "h=hn", "--step-batch"]
    errors = rnnc("compile", path, "-o", tmp_path, *flags, status=1).stderr
    assert "the value of an input decides an extent" in errors
