import copy
import pickle
import re
import sys
import threading

import numpy as np
import pytest

import rnnc
from harness import assert_close, reference
from models import Layer, from_text, make_tagger_inputs, noise, save_tagger

both_ways = pytest.mark.parametrize("step_batch", [False, True])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save_tagger(tmp_path_factory.mktemp("model") / "tagger.onnx")


@pytest.fixture(scope="module", params=[False, True], ids=["loop", "step_batch"])
def model(path, request):
    return rnnc.compile(path, state={"h": "hn"}, step_batch=request.param)


def make_batch(model, keys):
    batch = model.batch()
    for key in keys:
        batch.add(key)
    return batch


def draw_feeds(count, steps=3, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "tokens": rng.integers(0, 11, (count, steps, 2)),
        "lengths": rng.integers(1, steps + 1, (count, 2), np.int32),
    }


def save_all(batch):
    return {key: stream.save() for key, stream in batch.items()}


def test_streams_come_and_go_and_each_follows_its_own_sequence(path, model):
    rng, batch, states = np.random.default_rng(1), model.batch(), {}
    for turn in range(25):
        for key in rng.choice(12, 3, replace=False).tolist():
            if key in batch:
                assert_close({"h": batch.drop(key).state["h"]}, {"h": states.pop(key)})
            else:
                batch.add(key)
                states[key] = np.zeros((1, 2, 9), np.float32)
        assert list(batch) == list(states)
        some = rng.permutation(list(batch))[: len(batch) // 2]
        for keys in (None, some, tuple(some)):
            listed = list(batch if keys is None else keys)
            feeds = draw_feeds(len(listed), 1 + turn % 4, turn)
            (scores,) = batch.run(None, feeds, keys=keys)
            assert scores.shape == (len(listed), 1 + turn % 4, 1, 2, 3)
            for place, key in enumerate(listed):
                own = {name: x[place] for name, x in feeds.items()}
                expected = reference(path, own | {"h": states[key]})
                states[key] = expected.pop("hn")
                assert_close({"scores": scores[place]}, expected)


def test_a_list_of_keys_may_change_between_calls(model):
    batch, keys = make_batch(model, "ab"), ["a"]
    batch.run(None, draw_feeds(1), keys=keys)
    keys[0] = "b"
    batch.run(None, draw_feeds(1), keys=keys)
    assert batch["a"].save() == batch["b"].save() != model.stream().save()

    old = batch.drop("b")
    batch.add("b")
    batch.run(None, draw_feeds(1), keys=keys)
    assert old.save() == batch["b"].save() == batch["a"].save()


def test_a_stream_of_a_batch_is_reset_saved_and_run_by_itself(model):
    batch, feeds = make_batch(model, "abc"), draw_feeds(3)
    (first,) = batch.run(None, feeds)
    saved = batch["b"].save()
    (second,) = batch.run(None, feeds)
    batch["a"].reset()
    batch["b"].restore(saved)
    batch["c"].reset()
    batch["c"].run(None, {name: x[2] for name, x in feeds.items()})
    assert_close({"y": batch.run(None, feeds)[0]}, {"y": np.stack([first[0], *second[1:]])})


BAD_TOKEN = draw_feeds(3)
BAD_TOKEN["tokens"][2, 1, 1] = 11


@pytest.mark.parametrize(
    ("feeds", "keys", "message"),
    [
        (BAD_TOKEN, None, "outside its table"),
        (draw_feeds(3) | {"lengths": [[1, 1], [1, 1], [1, 4]]}, None, "above the number of steps"),
        (draw_feeds(2), None, "given as [2, 3, 2], but the model takes [3, time, 2]"),
        (draw_feeds(3), ["a"], "one entry for each stream"),
        ({"tokens": [[1, 2]], "lengths": [1, 1]}, None, "one entry for each stream"),
        (draw_feeds(2), ["a", "z"], "the batch has no stream 'z'"),
        (draw_feeds(3), ["a", "b", "b"], "the stream 'b' is listed twice"),
        (make_tagger_inputs(), None, "'h' is state"),
    ],
)
def test_a_refused_call_advances_no_stream(model, feeds, keys, message):
    batch = make_batch(model, "abc")
    batch.run(None, draw_feeds(3, seed=1))
    before = save_all(batch)
    with pytest.raises(rnnc.RunError, match=re.escape(message)):
        batch.run(None, feeds, keys=keys)
    assert save_all(batch) == before


@pytest.mark.parametrize(
    ("keys", "bad", "note"),
    [
        (None, [1], "the stream 'b'"),
        (list("gca"), [0, 2], "the streams 'g', 'a'"),
        (None, range(6), "the streams 'a', 'b', 'c', 'd', 'e' and 1 more"),
        (None, range(7), "every stream of the call"),
    ],
)
def test_a_refusal_names_its_streams(model, keys, bad, note):
    batch = make_batch(model, "abcdefg")
    feeds = draw_feeds(len(keys or batch))
    feeds["tokens"][list(bad), 0, 0] = 11
    with pytest.raises(rnnc.RunError, match=f"its table\n  note: this holds for {note}$"):
        batch.run(None, feeds, keys=keys)
    assert set(save_all(batch).values()) == {model.stream().save()}


def test_wrong_keys_and_names_change_nothing(path, model):
    batch = make_batch(model, "ab")
    before = save_all(batch)
    for keys in ("ab", {"a", "b"}):
        with pytest.raises(TypeError, match="keys is a list"):
            batch.run(None, draw_feeds(2), keys=keys)
    with pytest.raises(rnnc.RunError, match="there is no output 'y'"):
        batch.run(["y"], draw_feeds(2))
    with pytest.raises(rnnc.RunError, match="already has a stream 'a'"):
        batch.add("a")
    with pytest.raises(rnnc.RunError, match="not a state"):
        batch.add("c", b"")
    with pytest.raises(KeyError):
        batch.drop("c")
    assert save_all(batch) == before
    with pytest.raises(rnnc.Error, match="state="):
        rnnc.compile(path).batch()


def test_an_empty_batch_gives_empty_outputs(model):
    assert model.batch().run(None, draw_feeds(0))[0].shape == (0, 3, 1, 2, 3)
    assert not model.batch().run(None, {"tokens": [], "lengths": []})[0].size


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_has_streams_of_its_own(model, clone):
    batch = make_batch(model, ["a", (1, 2)])
    batch.run(None, draw_feeds(2))
    twin, before = clone(batch), save_all(batch)
    (y,) = twin.run(None, draw_feeds(2))
    assert save_all(batch) == before
    np.testing.assert_equal(batch.run(None, draw_feeds(2))[0], y)


@both_ways
def test_streams_that_look_ahead_have_their_own_lengths_and_are_flushed(step_batch, tmp_path):
    text = "m (float[1, 3, time] x) => (float[1, 2, time] y) { y = Conv<pads = [2, 2]>(x, W) }"
    path = from_text(tmp_path / "m.onnx", text, W=noise(2, 3, 5))
    batch = make_batch(rnnc.compile(path, stream={"x": 2}, step_batch=step_batch), "ab")
    a, b = noise(1, 3, 8), noise(1, 3, 4, seed=1)
    early, lengths = batch.run(None, {"x": a[None, ..., :4]}, keys=["a"])
    assert early.shape == (1, 1, 2, 2) and lengths.tolist() == [2]

    feeds = {"x": np.stack([a[..., 4:], b])}
    with pytest.raises(rnnc.RunError, match="ask for 'y_length' too"):
        batch.run(["y"], feeds)
    y, lengths = batch.run(None, feeds)
    assert lengths.tolist() == [4, 2] and not y[1, ..., 2:].any()
    for x, parts in (
        (a, [early[0], y[0], batch["a"].flush()[0]]),
        (b, [y[1, ..., :2], batch.drop("b").flush()[0]]),
    ):
        assert_close({"y": np.concatenate(parts, 2)}, reference(path, {"x": x}))


@both_ways
@pytest.mark.filterwarnings("ignore:.*random")
def test_each_stream_draws_its_own_numbers(step_batch, tmp_path):
    text = """m (float[4] x, float[4] h) => (float[4] y, float[4] hn) {
      hn = Add(x, h)  y = RandomUniformLike(x)
    }"""
    path = from_text(tmp_path / "m.onnx", text)
    model = rnnc.compile(path, state={"h": "hn"}, step_batch=step_batch)
    first, again, other, fresh = (
        make_batch(model, range(3)).run(None, {"x": noise(3, 4)}, seed=x)[0]
        for x in (7, 7, 8, None)
    )
    np.testing.assert_equal(first, again)
    np.testing.assert_equal(first[0], model.run(None, {"x": noise(4)}, seed=7)[0])
    assert len({tuple(row) for row in [*first, *other, *fresh]}) == 9


def test_an_input_that_decides_a_shape_must_be_the_same_for_all(tmp_path):
    text = """m (int64[1] n, float[1] h) => (float[k] y, float[1] hn) {
      hn = Add(h, one)  y = Expand(hn, n)
    }"""
    path = from_text(tmp_path / "m.onnx", text, one=np.float32([1]))
    batch = make_batch(rnnc.compile(path, state={"h": "hn"}), "ab")
    with pytest.raises(rnnc.RunError, match="outputs of different shapes"):
        batch.run(None, {"n": [[2], [9000]]})
    assert batch.run(None, {"n": [[3], [3]]})[0].tolist() == [[1, 1, 1]] * 2


def test_other_threads_run_during_a_call(tmp_path):
    path = Layer(hidden=64, optional=set(), outputs={"hn"}).save(tmp_path / "l.onnx")
    batch = make_batch(rnnc.compile(path, stream={"x": 0}), range(200))
    feeds, seen, go = {"x": noise(200, 20, 1, 5)}, threading.Event(), threading.Event()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now only a thread that gives the GIL up lets another run.
    try:
        threading.Thread(target=lambda: go.wait() and seen.set()).start()
        go.set()
        assert any(batch.run(None, feeds) and seen.is_set() for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
