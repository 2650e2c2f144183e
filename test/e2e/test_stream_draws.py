"""Random operators in a model with state: each step and each stream draws its own numbers."""

import itertools

import numpy as np
import pytest

from batches import Batch
from harness import Library, Status, rnnc
from models import from_text, noise

ZEROS = np.zeros((1, 50), np.float32)
# Every random operator, and one in a loop. Equal logits make all 50 tokens equally likely.
SAMPLER = """net (float[1, 50] x, int64 row, float[1, 50] h)
  => (int32[] token, float[] hit, float[] u, float[] g, float[] u2, float[] g2, float[] looped,
      float[] picked, float[] hn) {
  hn = Add(x, h)  token = Multinomial<sample_size = 8>(hn)
  half = Sigmoid(hn)  hit = Bernoulli(half)
  u = RandomUniform<shape = [2]>()  g = RandomNormal<shape = [2]>()
  u2 = RandomUniformLike(x)  g2 = RandomNormalLike(x)
  looped = Loop(three, "") <body = each (int64 i, bool go) => (bool on, float[] r) {
    on = Identity(go)  r = RandomUniform<shape = [1]>() }>
  picked = Gather(x, row)
}"""
DRAWN = ["token", "hit", "u", "g", "u2", "g2", "looped"]
FRAME = {"x": ZEROS, "row": np.array(0)}


def draw(library, inputs, state, seed=7):
    call = library.prepare(inputs, state)
    call.seed = seed
    assert call.invoke() == Status.OK
    return call.outputs


def draw_batch(library, inputs, states):
    batch = Batch(library, [inputs] * len(states), states)
    batch.call.seed = 7
    assert batch.invoke() == Status.OK
    return [{name: rows[at] for name, rows in batch.outputs.items()} for at in range(len(states))]


def assert_all_differ(draws, names):
    for name in names:
        assert len({outputs[name].tobytes() for outputs in draws}) == len(draws), name


@pytest.fixture(scope="module")
def sampler(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sampler")
    model = from_text(folder / "net.onnx", SAMPLER, three=np.array(3))
    return Library(model, folder, "--state", "h=hn", "--step-batch")


def test_steps_differ_and_repeat_after_a_reset(sampler):
    def run(seed):
        state = sampler.new_state()
        return [draw(sampler, FRAME, state, seed) for _ in range(12)]

    np.testing.assert_equal(run(7), run(7))
    # Neighbouring seeds are not one sequence at two positions.
    assert_all_differ(run(7) + run(8), DRAWN)


def test_manifest_lists_the_counter_apart_from_the_pairs(sampler):
    assert [field["name"] for field in sampler.manifest["state"]] == ["h"]
    assert [field["dtype"] for field in sampler.manifest["draw_counters"]] == ["int64"]


def test_a_copy_rewinds_and_a_refused_call_draws_nothing(sampler):
    state = sampler.new_state()
    draw(sampler, FRAME, state)
    copy = state.copy()
    assert sampler.prepare(FRAME | {"row": np.array(5)}, state).invoke() == Status.INDEX
    assert (state == copy).all()
    np.testing.assert_equal(draw(sampler, FRAME, state), draw(sampler, FRAME, copy))


def test_streams_of_a_batch_differ_in_any_order(sampler):
    def run():
        states = [sampler.new_state() for _ in range(3)]
        draws = []
        for order in itertools.permutations(states):
            draws += draw_batch(sampler, FRAME, order)
        return draws + [draw(sampler, FRAME, state) for state in states]

    assert_all_differ(run(), DRAWN)
    np.testing.assert_equal(run(), run())


@pytest.mark.parametrize("target", ["wasm32", "cortex-m4", "sm_90,emulated"])
def test_every_target_draws_the_same(target, sampler, tmp_path):
    np.savez(tmp_path / "in.npz", x=np.stack([ZEROS] * 3), row=np.array(0))
    flags = ["--state", "h=hn", "--target", target, "--seed", 7]
    rnnc("run", sampler.model, *flags, "--input", tmp_path / "in.npz", "-o", tmp_path)
    state = sampler.new_state()
    expected = [draw(sampler, FRAME, state) for _ in range(3)]
    for name in ("token", "u", "looped"):
        np.testing.assert_equal(np.load(tmp_path / f"{name}.npy"), [y[name] for y in expected])


STREAMED = """net (float[{length}, 2, 4] x)
  => (float[] like, float[] hit, int32[] token, float[] scanned, float[] added,
      float[] shared, float[] head) {{
  like = RandomNormalLike(x)
  half = Sigmoid(x)  hit = Bernoulli(half)
  flat = Flatten(x)  token = Multinomial<sample_size = 8>(flat)
  last, scanned = Scan<num_scan_inputs = 1, body = cell (float[] old, float[] xt)
    => (float[] new, float[] out) {{
      r = RandomUniformLike(xt)  new = Add(old, r)  out = Add(xt, r) }}>(start, x)
  shape = Shape(x)  blank = ConstantOfShape(shape)  n = RandomUniformLike(blank)
  scaled = Mul(n, n)  added = Add(x, scaled)
  z = RandomUniform<shape = [2, 4]>()  shared = Add(x, z)
  frame = Gather(x, end)  jitter = RandomUniformLike(frame)  head = Add(frame, jitter)
}}"""
FRAMED = ["like", "hit", "token", "scanned", "added"]


def save_streamed(folder, length):
    constants = {"start": np.zeros((2, 4), np.float32), "end": np.array(-1)}
    return from_text(folder / "net.onnx", STREAMED.format(length=length), **constants)


def chunk(steps):
    return {"x": np.zeros((steps, 2, 4), np.float32)}


@pytest.mark.parametrize("length", [24, "time"])
def test_a_stream_draws_the_same_however_it_is_cut(length, tmp_path):
    model = save_streamed(tmp_path, length)
    library = Library(model, tmp_path, "--stream", "x=0", "--step-batch")
    state = library.new_state()
    parts = [draw(library, chunk(steps), state) for steps in (3, 1, 0, 3, 23)]
    whole = draw(library, chunk(30), library.new_state())
    for name in [*FRAMED, "shared"]:
        np.testing.assert_equal(np.concatenate([part[name] for part in parts]), whole[name])
    assert_all_differ([parts[0], parts[3]], FRAMED)
    assert (whole["shared"] == whole["shared"][0]).all()

    np.testing.assert_equal(parts[-1]["head"], whole["head"])
    assert_all_differ([parts[0], parts[1], parts[3]], ["head"])
    # Another seed changes what is still to be drawn, and nothing else.
    np.testing.assert_equal(draw(library, chunk(0), state, seed=8)["head"], whole["head"])
    fork, same = draw(library, chunk(4), state.copy(), seed=8), draw(library, chunk(4), state)
    assert_all_differ([fork, same], [*FRAMED, "head"])
    np.testing.assert_equal(fork["shared"], same["shared"])

    states = [library.new_state() for _ in range(3)]
    assert_all_differ(draw_batch(library, chunk(0), states), ["head"])
    first, second = (draw_batch(library, chunk(4), order) for order in (states, states[::-1]))
    assert_all_differ(first + second, [*FRAMED, "head"])
    assert_all_differ(first, ["shared"])
    np.testing.assert_equal([y["shared"] for y in first], [y["shared"] for y in second[::-1]])


def test_draws_follow_a_stride_and_a_merged_batch(tmp_path):
    text = """net (float[2, time, 4] x) => (float[] y) {
      thin = Slice(x, one, far, one, three)  rows = Reshape(thin, flat)
      noisy = RandomUniformLike(rows)  y = Reshape(noisy, back)
    }"""
    lists = {"one": [1], "far": [2**62], "three": [3], "flat": [-1, 4], "back": [2, -1, 4]}
    model = from_text(tmp_path / "net.onnx", text, **{k: np.array(v) for k, v in lists.items()})
    library = Library(model, tmp_path, "--stream", "x=1")
    state, parts = library.new_state(), []
    for steps in (1, 1, 5, 2, 3):
        outputs = draw(library, {"x": noise(2, steps, 4)}, state)
        parts.append(outputs["y"][:, : outputs["y_length"]])
    whole = draw(library, {"x": noise(2, 12, 4)}, library.new_state())["y"]
    np.testing.assert_equal(np.concatenate(parts, axis=1), whole)
    assert len(np.unique(whole)) == whole.size == 32


@pytest.mark.parametrize("flags", [["--target", "sm_90,emulated"], ["--dim", "steps=3"]])
def test_verify_takes_a_stream_that_draws(flags, tmp_path):
    rnnc("verify", save_streamed(tmp_path, "time"), "--stream", "x=0", *flags)
