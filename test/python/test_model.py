import copy
import json
import multiprocessing
import os
import pickle
import re
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import rnnc
from audio_files import Dice, draw_aidax
from harness import RNNC, assert_close, reference, run
from models import Layer, from_text, make_tagger_inputs, noise, save_tagger, weights

INPUTS = make_tagger_inputs()
FRAME = {name: x for name, x in INPUTS.items() if name != "h"}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save_tagger(tmp_path_factory.mktemp("model") / "tagger.onnx")


@pytest.fixture(scope="module")
def model(path):
    return rnnc.compile(path)


def call(model, feeds):
    names = [output.name for output in model.get_outputs()]
    return dict(zip(names, model.run(None, feeds), strict=True))


def test_stands_in_for_onnx_runtime(path, model):
    session = onnxruntime.InferenceSession(path)
    for method in ("get_inputs", "get_outputs"):
        ours, theirs = (
            [(x.name, x.type, x.shape) for x in getattr(y, method)()] for y in (model, session)
        )
        assert ours == theirs
    for steps in (9, 1, 40):
        feeds = make_tagger_inputs(steps)
        assert_close(call(model, feeds), reference(path, feeds))
    assert [x.shape for x in model.run(["hn", "scores"], INPUTS)] == [(1, 2, 9), (4, 1, 2, 3)]


@pytest.mark.parametrize("load", [str, onnx.load, Path.read_bytes])
def test_takes_a_path_a_proto_or_bytes(path, load):
    assert_close(call(rnnc.compile(load(path)), INPUTS), reference(path, INPUTS))


def test_converts_what_does_not_fit_as_it_is(path, model):
    unaligned = np.frombuffer(b"\0" + INPUTS["h"].tobytes(), np.float32, offset=1).reshape(1, 2, 9)
    for change in (
        {"tokens": INPUTS["tokens"].tolist()},
        {"tokens": np.asfortranarray(INPUTS["tokens"])},
        {"lengths": INPUTS["lengths"].astype(np.uint32)},
        {"h": INPUTS["h"].astype(np.float64)},
        {"h": INPUTS["h"].astype(">f4")},
        {"h": unaligned},
    ):
        assert_close(call(model, INPUTS | change), reference(path, INPUTS))


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        (FRAME, "no value is given for 'h'"),
        (INPUTS | {"c": 0}, "there is no input 'c'; the inputs are 'tokens', 'lengths', 'h'"),
        (INPUTS | {"h": noise(1, 3, 9)}, "given as [1, 3, 9], but the model takes [1, 2, 9]"),
        (INPUTS | {"h": noise(1, 2)}, "given as [1, 2], but"),
        (INPUTS | {"h": None}, "input 'h' is object"),
        (INPUTS | {"tokens": noise(4, 2)}, "'tokens' is float32, but the model takes int64"),
        (INPUTS | {"lengths": [2**40, 1]}, "does not fit int32"),
        (INPUTS | {"h": np.full((1, 2, 9), 1e39)}, "does not fit float32: 1e+39"),
        (INPUTS | {"tokens": INPUTS["tokens"] + 11}, "outside its table"),
        (INPUTS | {"tokens": INPUTS["tokens"][:0]}, "time is 0, but must be from 1"),
    ],
)
def test_a_bad_call_says_why(model, feeds, message):
    with pytest.raises(rnnc.RunError, match=re.escape(message)):
        model.run(None, feeds)


def test_inputs_must_agree_on_a_free_axis(tmp_path):
    layer = Layer(batch="batch")
    feeds = layer.make_inputs(batch=3) | {"c0": noise(1, 2, 9)}
    with pytest.raises(rnnc.RunError, match=r"'c0' .* batch is 3 elsewhere"):
        rnnc.compile(layer.save(tmp_path / "layer.onnx")).run(None, feeds)


def test_a_refusal_has_the_compilers_message(path, tmp_path):
    odd = from_text(tmp_path / "odd.onnx", "odd (float[4] x) => (float[4] y) { y = Frobnicate(x) }")
    with pytest.raises(rnnc.CompileError, match=r"(?s)odd\.onnx: error: .*Frobnicate"):
        rnnc.compile(odd)
    with pytest.raises(rnnc.CompileError, match=r"absent\.onnx: error: No such file"):
        rnnc.compile(tmp_path / "absent.onnx")
    with pytest.raises(rnnc.CompileError, match="--weights cannot be 'f8'"):
        rnnc.compile(path, weights="f8")
    with pytest.raises(TypeError, match="did you mean 'dim'"):
        rnnc.compile(path, dims={"time": 4})


def test_every_flag_is_an_option():
    flags = set(re.findall(r"^  --([a-z-]+)", run(RNNC, "compile", "--help").stdout, re.M))
    assert flags - {"depfile", "emit", "help"} | {"layer-weights"} == {
        x.replace("_", "-") for x in rnnc.Options.__annotations__
    }


def test_layers_can_stay_wide(path):
    model = rnnc.compile(path, weights="f16", layer_weights={"y": "f32", "scores": "f32"})
    assert_close(call(model, INPUTS), reference(path, INPUTS))
    with pytest.raises(rnnc.CompileError, match="did you mean 'scores'"):
        rnnc.compile(path, weights="f16", layer_weights={"score": "f32"})


@pytest.mark.parametrize(("kind", "kept"), [("f32", {}), ("f16", {"y": "f32"})])
def test_save_drops_layers_that_are_no_longer_wider(kind, kept, path, tmp_path):
    model = rnnc.compile(path, weights="int8", layer_weights={"y": "f32", "scores": "f16"})
    model.save(tmp_path / "inherited", weights=kind)
    model.save(tmp_path / "given", weights=kind, layer_weights=kept)
    inherited, given = ((x / "tagger.json").read_text() for x in tmp_path.iterdir())
    assert inherited == given


def test_options_shape_the_interface(path):
    model = rnnc.compile(path, dim={"time": "..4"}, const={"lengths": INPUTS["lengths"]})
    feeds = {name: INPUTS[name] for name in ("tokens", "h")}
    assert_close(call(model, feeds), reference(path, INPUTS))
    with pytest.raises(rnnc.RunError, match="time is 5, but must be from 1 to 4"):
        model.run(None, feeds | {"tokens": make_tagger_inputs(5)["tokens"]})


def test_random_operators_warn_and_follow_the_seed(tmp_path):
    text = "draw (float[8] x) => (float[8] y) { y = RandomNormalLike(x) }"
    with pytest.warns(rnnc.CompileWarning, match="random"):
        model = rnnc.compile(from_text(tmp_path / "draw.onnx", text))
    a, b, c, d = (model.run(None, {"x": noise(8)}, seed=x)[0].tolist() for x in (1, 1, None, None))
    assert a == b != c != d


def test_inputs_are_not_copied(tmp_path):
    text = "total (float[n] x) => (float[1] y) { y = ReduceMax(x) }"
    model, x = rnnc.compile(from_text(tmp_path / "total.onnx", text)), noise(1 << 20)
    x.flags.writeable = False
    references = sys.getrefcount(x)
    tracemalloc.start()
    assert model.run(None, {"x": x})[0] == x.max()
    assert tracemalloc.get_traced_memory()[1] < x.nbytes / 100
    tracemalloc.stop()
    assert sys.getrefcount(x) == references


def test_other_threads_run_during_a_call(tmp_path):
    layer = Layer(hidden=128, outputs={"hn"})
    model, feeds = rnnc.compile(layer.save(tmp_path / "l.onnx")), layer.make_inputs(steps=2000)
    seen = threading.Event()
    go = threading.Event()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # Now only a thread that gives the GIL up lets another run.
    try:
        threading.Thread(target=lambda: go.wait() and seen.set()).start()
        go.set()
        assert any(model.run(None, feeds) and seen.is_set() for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)


def test_threads_share_a_model(model):
    feeds = [make_tagger_inputs(steps) for steps in range(100, 2000, 50)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda x: call(model, x), feeds))
    np.testing.assert_equal(together, [call(model, x) for x in feeds])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_thread_pool_survives_a_fork(tmp_path):
    layer = Layer(hidden=256)
    path, feeds = layer.save(tmp_path / "wide.onnx"), layer.make_inputs()
    model = rnnc.compile(path, threads=2)
    assert_close(call(model, feeds), expected := reference(path, feeds))
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_close(call(model, feeds), expected), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_a_fork_disturbs_no_compilation(tmp_path):
    path = from_text(tmp_path / "m.onnx", "m (float[2] x) => (float[2] y) { y = Neg(x) }")
    (scratch := tmp_path / "scratch").mkdir()
    settings = {"PYTHONPATH": str(Path(rnnc.__file__).parents[1]), "TMPDIR": str(scratch)}
    script = Path(__file__).with_name("fork_while_compiling.py")
    run(sys.executable, script, path, env=os.environ | settings)
    assert not list(scratch.iterdir())


def test_a_stream_keeps_its_own_state(path):
    model = rnnc.compile(path, state={"h": "hn"})
    stream = model.stream()
    stream.state["h"][...] = INPUTS["h"]
    first = reference(path, INPUTS)
    assert_close({"scores": stream.run(None, FRAME)[0], "hn": stream.state["h"]}, first)

    with pytest.raises(rnnc.RunError, match="there is no output 'hn'"):
        stream.run(["hn"], FRAME)
    with pytest.raises(rnnc.RunError, match="'h' is state"):
        stream.run(None, INPUTS)
    second = reference(path, INPUTS | {"h": first["hn"]})
    for branch in (
        stream.copy(),
        copy.deepcopy(stream),
        pickle.loads(pickle.dumps(stream)),
        stream,
    ):
        assert_close({"scores": branch.run(None, FRAME)[0], "hn": branch.state["h"]}, second)

    stream.reset()
    np.testing.assert_equal(stream.run(None, FRAME), model.run(None, FRAME))


def test_a_model_without_state_has_no_stream(model):
    with pytest.raises(rnnc.Error, match="state="):
        model.stream()


def test_chunks_give_the_whole_sequence(tmp_path):
    layer = Layer(optional=set(), outputs={"y", "hn"})
    path, feeds = layer.save(tmp_path / "layer.onnx"), layer.make_inputs(steps=12)
    stream = rnnc.compile(path, stream={"x": 0}).stream()
    chunks = np.split(feeds["x"], [0, 5, 6, 12])  # The first and the last are empty.
    frames, heads = zip(*(stream.run(None, {"x": x}) for x in chunks), strict=True)
    assert_close({"y": np.concatenate(frames), "hn": heads[-1]}, reference(path, feeds))
    assert not heads[0].any()

    saved = stream.__getstate__() | {"fingerprint": "of another build"}
    with pytest.raises(rnnc.RunError, match="another CPU or release"):
        stream.__setstate__(saved)


def test_save_writes_what_the_command_does(path, model, tmp_path):
    model.save(tmp_path / "python", target="x86-64")
    run(RNNC, "compile", path, "-o", tmp_path / "command", "--target", "x86-64", "--shared")
    ours, theirs = ({x.name: x.read_bytes() for x in y.iterdir()} for y in tmp_path.iterdir())
    assert ours == theirs and "libtagger.a" in ours


def test_other_targets_run_here_or_can_only_be_saved(path, tmp_path):
    assert_close(call(rnnc.compile(path, target="x86-64"), INPUTS), reference(path, INPUTS))
    for target in ("cortex-m4", "aarch64", "windows-x86-64"):
        model = rnnc.compile(path, target=target)
        with pytest.raises(rnnc.RunError, match="can only be saved"):
            model.run(None, INPUTS)
        model.save(tmp_path / target)
        assert (tmp_path / target / "libtagger.a").exists()


def test_a_pickle_needs_nothing_that_was_left_behind(tmp_path):
    folder = tmp_path / "model"
    (folder / ("deep" * 40)).mkdir(parents=True)
    text = "scale (float[2, 40] x) => (float[2, 30] y) { y = MatMul(x, W) }"
    proto = onnx.load(from_text(tmp_path / "whole.onnx", text, W=weights(40, 30)))
    onnx.save(proto, folder / "-m.onnx", save_as_external_data=True, location="deep" * 40 + "/w")
    model = rnnc.compile(folder / "-m.onnx")
    (tmp_path / "pickle").write_bytes(pickle.dumps((model, noise(2, 40))))
    folder.rename(tmp_path / "gone")
    assert b"\x7fELF" not in (tmp_path / "pickle").read_bytes()

    script = """import pickle, numpy
model, x = pickle.load(open("pickle", "rb"))
numpy.save("y.npy", model.run(None, {"x": x})[0])"""
    environment = os.environ | {"PYTHONPATH": str(Path(rnnc.__file__).parents[1])}
    run(sys.executable, "-c", script, cwd=tmp_path, env=environment)
    assert_close({"y": np.load(tmp_path / "y.npy")}, {"y": noise(2, 40) @ weights(40, 30)})


def test_only_the_models_own_files_are_read(path, tmp_path):
    for name in ("cache", "links", "other"):
        (tmp_path / name).mkdir()
    proto = onnx.load(path)
    onnx.helper.set_model_props(proto, {"location": "notes"})
    (tmp_path / "links/notes").write_text("not for the pickle")
    external = {"save_as_external_data": True, "location": "w", "size_threshold": 0}
    onnx.save(proto, tmp_path / "cache/m.onnx", **external)
    for name in ("m.onnx", "w"):
        (tmp_path / "links" / name).symlink_to(tmp_path / "cache" / name)
    assert b"not for the pickle" not in pickle.dumps(rnnc.compile(tmp_path / "links/m.onnx"))

    (tmp_path / "links/w").unlink()  # Now the data lies only beside the link's target.
    assert_close(call(rnnc.compile(tmp_path / "links/m.onnx"), INPUTS), reference(path, INPUTS))

    (tmp_path / "cache/w").rename(tmp_path / "other/w")
    with pytest.raises(rnnc.CompileError, match="copy it beside the model"):
        rnnc.compile(tmp_path / "cache/m.onnx")
    (tmp_path / "cache/w").symlink_to(tmp_path / "other/w")
    for folder in ("cache", "links"):
        with pytest.raises(rnnc.CompileError, match="leads outside"):
            rnnc.compile(tmp_path / folder / "m.onnx")


def test_run_gives_zeros_for_the_head_of_an_empty_chunk(tmp_path):
    text = """m (float[time, 1, 5] x) => (float[1, 1, 3] y) {
      all, y = GRU<hidden_size = 3>(x, W, R)
    }"""
    path = from_text(tmp_path / "m.onnx", text, W=noise(1, 9, 5), R=noise(1, 9, 3))
    model = rnnc.compile(path, stream={"x": 0})
    full, empty = {"x": noise(4, 1, 5)}, {"x": noise(0, 1, 5)}
    assert model.run(None, full)[0].all()  # NumPy gives the next call the same memory.
    assert not model.run(None, empty)[0].any()
    stream = model.stream()
    np.testing.assert_equal(stream.run(None, full), stream.run(None, empty))


def test_draws_go_on_in_a_stream_its_copies_and_its_pickles(tmp_path):
    text = """m (float[4] x, float[4] h) => (float[4] y, float[4] hn) {
      hn = Add(x, h)  y = RandomUniformLike(x)
    }"""
    with pytest.warns(rnnc.CompileWarning, match="random"):
        model = rnnc.compile(from_text(tmp_path / "m.onnx", text), state={"h": "hn"})

    def draw(stream):
        return stream.run(None, {"x": noise(4)}, seed=7)[0].tolist()

    stream, moved = model.stream(), model.stream()
    first, fork = draw(stream), stream.copy()
    moved.__setstate__(stream.__getstate__() | {"fingerprint": "of another build"})
    assert first != draw(stream) == draw(fork) == draw(moved)
    stream.reset()
    assert draw(stream) == first


def test_run_options_must_be_none(path, model):
    stream = rnnc.compile(path, state={"h": "hn"}).stream()
    for runner, feeds in ((model, INPUTS), (stream, FRAME)):
        assert runner.run(["scores"], feeds, None)[0].shape == (4, 1, 2, 3)
        with pytest.raises(TypeError, match="run_options"):
            runner.run(None, feeds, onnxruntime.RunOptions())


def test_paths_may_have_spaces_and_accents(tmp_path):
    folder = tmp_path / "mod\u00e8les 1"
    folder.mkdir()
    model = rnnc.compile(save_tagger(folder / "-\u6a21\u578b.onnx"))
    model.save(folder / "\u00e7 a")
    assert (folder / "\u00e7 a/model.h").is_file()


@pytest.mark.parametrize("as_bytes", [False, True])
def test_other_format_in_a_pickle(tmp_path, as_bytes):
    file, inputs, function = draw_aidax(Dice(0))
    path = tmp_path / "amp.json"
    path.write_text(json.dumps(file))
    saved = pickle.dumps(rnnc.compile(path.read_bytes() if as_bytes else path, stream={"x": 0}))
    path.unlink()
    x = noise(9, inputs)
    assert_close(call(pickle.loads(saved), {"x": x}), {"y": function(x)})
