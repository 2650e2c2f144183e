import numpy as np
import pytest

import rnnc
from harness import assert_close, reference
from models import Layer, from_text, noise

PAIRS = {"h0": "hn", "c0": "cn"}
X = noise(6, 1, 5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def paired(folder):
    return rnnc.compile(Layer().save(folder / "paired.onnx"), state=PAIRS)


def compile_found(folder, seed=0, **options):
    path = Layer(optional=set(), outputs={"y"}, seed=seed).save(folder / "found.onnx")
    return rnnc.compile(path, stream={"x": 0}, **options)


def start(model):
    stream = model.stream()
    stream.run(None, {"x": X[:3]})
    return stream


def test_the_models_own_tensors_outlive_new_weights_options_and_targets(paired, tmp_path):
    old = start(paired)
    assert len(old.save()) == 20 + 2 * 9 * 4
    path = Layer(seed=3).save(tmp_path / "retrained.onnx")
    new = rnnc.compile(path, state=dict(reversed(PAIRS.items())), target="x86-64").stream()
    new.restore(old.save())
    (y,) = new.run(None, {"x": X[3:]})
    assert_close({"y": y}, {"y": reference(path, {"x": X[3:], **old.state})["y"]})


def test_a_found_state_is_shown_and_suits_only_its_build(folder, tmp_path):
    model = compile_found(folder)
    stream = start(model)
    assert len(stream.state) >= 2 and any(x.any() for x in stream.state.values())
    with pytest.raises(ValueError, match="read-only"):
        next(iter(stream.state.values()))[...] = 0

    model.save(tmp_path)
    moved, saved = rnnc.load(tmp_path).stream(), stream.save()
    moved.restore(memoryview(saved))
    np.testing.assert_equal(moved.run(None, {"x": X[3:]}), stream.run(None, {"x": X[3:]}))
    for other in (compile_found(folder, seed=3), compile_found(folder, target="x86-64")):
        with pytest.raises(rnnc.RunError, match=f"saved by build {model.manifest['fingerprint']}"):
            other.stream().restore(saved)


def test_the_refusal_names_what_was_added_to_paired_tensors(tmp_path):
    text = """m (float[time, 1, 2] x, float[1, 1, 3] h) => (float[1, 1, 3] y, float[1, 1, 3] hn) {
      frames, hn = RNN <hidden_size = 3> (x, W, R, "", "", h)
      last = Constant <value = int64 {-1}> ()  y = Gather(frames, last)
    }"""
    paths = (
        from_text(tmp_path / f"{n}.onnx", text, W=n * noise(1, 3, 2), R=noise(1, 3, 3))
        for n in (1, 2)
    )
    old, new = (rnnc.compile(x, state={"h": "hn"}, stream={"x": 0}).stream() for x in paths)
    (added,) = new.state.keys() - {"h"}
    with pytest.raises(rnnc.RunError, match=rf"(?s)added {added} to .*external_w.*out stream="):
        new.restore(old.save())


def test_external_weights_keep_a_found_state_through_a_new_training(folder):
    old = start(compile_found(folder, external_weights=True))
    new = compile_found(folder, seed=3, external_weights=True).stream()
    new.restore(old.save())
    np.testing.assert_equal(dict(new.state), dict(old.state))
    assert not np.allclose(new.run(None, {"x": X[3:]}), old.run(None, {"x": X[3:]}))


def test_the_state_of_another_model_is_refused(folder, paired, tmp_path):
    # It has as many bytes.
    gru = rnnc.compile(Layer("GRU", hidden=18).save(tmp_path / "gru.onnx"), state={"h0": "hn"})
    for other in (gru, compile_found(folder)):
        with pytest.raises(
            rnnc.RunError, match=r"another model; this one's is c0: float32\[1, 1, 9"
        ):
            paired.stream().restore(other.stream().save())
        with pytest.raises(rnnc.RunError, match="another model"):
            other.stream().restore(paired.stream().save())


def test_any_damage_is_refused_and_changes_nothing(paired):
    saved, stream = start(paired).save(), paired.stream()
    cut = [saved[:size] for size in range(len(saved))]
    flipped = [saved[:i] + bytes([x ^ 4]) + saved[i + 1 :] for i, x in enumerate(saved)]
    for damaged in [*cut, *flipped, saved + b"\0"]:
        with pytest.raises(rnnc.RunError, match=r"damaged|not a state|format 5"):
            stream.restore(damaged)
    with pytest.raises(TypeError, match="not str"):
        stream.restore(saved.hex())
    assert stream.save() == paired.stream().save()


@pytest.mark.filterwarnings("ignore:.*random")
def test_draws_go_on(tmp_path):
    text = """m (float[4] x, float[4] h) => (float[4] y, float[4] hn) {
      hn = Add(x, h)  y = RandomUniformLike(x)
    }"""
    path = from_text(tmp_path / "m.onnx", text)
    old, new = (rnnc.compile(path, state={"h": "hn"}, name=x).stream() for x in ("old", "new"))

    def draw(stream):
        return stream.run(None, {"x": noise(4)}, seed=7)[0].tolist()

    first = draw(old)
    new.restore(old.save())
    assert first != draw(old) == draw(new)
    assert list(new.state) == ["h"]
