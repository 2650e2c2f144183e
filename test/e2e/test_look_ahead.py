"""Streams whose frames need later steps, against ONNX Runtime on the whole sequence."""

import itertools
import json
import random
import re

import numpy as np
import pytest

from batches import Batch, check_streams
from harness import Library, Status, assert_close, reference, rnnc
from look_ahead import call, feed, get_frames
from models import from_text, noise, weights

LENGTH = 36
FAR = 2**62
WEIGHTS = {
    "K": weights(4, 4, 3) / 2,
    "K4": weights(4, 4, 4) / 2,
    "W": weights(1, 12, 4),
    "R": weights(1, 12, 4),
    "V": weights(4, 4),
    "prefix": noise(2, 4, 3),
    "table": noise(2, 4, 50),
    "zeros": np.zeros((2, 4), np.float32),
    "end": np.array(-1),
    "taps": np.arange(5),
    "twice": np.array([1, 1, 1, 2], np.float32),
    "thrice": np.array([1, 1, 3], np.float32),
}


def ints(**values):
    return " ".join(f"{name} = Constant<value_ints = {v}>()" for name, v in values.items()) + " "


def cut_of(source, result, start, stop, step=1):
    bounds = {"start": start, "stop": stop, "axis": 2, "step": step}
    names = {f"{result}_{name}": [value] for name, value in bounds.items()}
    return ints(**names) + f"{result} = Slice({source}, {', '.join(names)}) "


def pad(source, result, before, after, mode="constant"):
    amounts = ints(**{f"{result}_pads": [0, 0, before, 0, 0, after]})
    return amounts + f'{result} = Pad<mode = "{mode}">({source}, {result}_pads) '


def gru(source, result="y", final=""):
    return (
        ints(**{f"{result}_axis": [1]})
        + f"{result}_in = Transpose<perm = [2, 0, 1]>({source}) "
        + f"{result}_all{final} = GRU<hidden_size = 4>({result}_in, W, R) "
        + f"{result}_out = Squeeze({result}_all, {result}_axis) "
        + f"{result} = Transpose<perm = [1, 2, 0]>({result}_out) "
    )


def save(folder, body, length="time", inputs=""):
    """The model takes `x[2, 4, length]`, and gives those of `y`, `h` and `z` that it defines."""
    names = [name for name in "yhz" if re.search(rf"(^|\s){name}(, \w+)? = ", body)]
    results = ", ".join(f"float[] {name}" for name in names)
    text = f"net (float[2, 4, {length}] x{inputs}) => ({results}) {{ {body} }}"
    return from_text(folder / f"net_{length}.onnx", text, **WEIGHTS)


CENTRED = "c = Conv<pads = [1, 1]>(x, K) "
STEPS = "n = Shape<start = 2>(x)  count = Squeeze(n)  zero = Constant<value_int = 0>() "
RANGE = STEPS + "one = Constant<value_int = 1>()  t = Range(zero, count, one) "
SCAN = """Scan<num_scan_inputs = 1, scan_input_axes = [2], scan_output_axes = [2],
  body = cell (float[] old, float[] xt) => (float[] new, float[] out) {
    p = MatMul(old, V) q = Add(p, xt) new = Tanh(q) out = Neg(new) }>"""
# Each has its latency, or None if it needs no flush.
MODELS = {
    "centred": (CENTRED + gru("c"), 1),
    "skip_and_final_state": (CENTRED + "s = Add(c, x) " + gru("s", final=", h"), 1),
    "last_frame": (CENTRED + "y = Relu(c)  h = Gather<axis = 2>(c, end)", 1),
    "only_a_head": (CENTRED + "h = Gather<axis = 2>(c, end)", 1),
    "two_outputs": (CENTRED + "y = Conv<pads = [0, 2]>(c, K)  z = Neg(x)", 3),
    "scan": (CENTRED + f"h, y = {SCAN}(zeros, c)", 1),
    "shifted_to_the_future": (pad("x", "p", -2, 2) + gru("p", "g") + "y = Mul(g, x)", 2),
    "reflected": (pad("x", "p", 3, 2, "reflect") + "y = Conv<dilations = [2]>(p, K)", 3),
    "reflected_and_strided": (pad("x", "p", 2, 2, "reflect") + "y = Conv<strides = [2]>(p, K4)", 2),
    "reflected_after_a_stride": (
        "c = Conv<strides = [3]>(x, K) " + pad("c", "p", 1, 1, "reflect") + "y = Conv(p, K)",
        5,
    ),
    "cropped_and_reflected": (cut_of("x", "c", 2, FAR) + pad("c", "y", 0, 2, "reflect"), 2),
    "repeated_edges": (
        pad("x", "p", 1, 1, "edge")
        + cut_of("p", "a", 2, FAR)
        + cut_of("p", "b", 0, -2)
        + "y = Sub(a, b)",
        1,
    ),
    "edges_by_hand": (
        cut_of("x", "a", 0, 1)
        + cut_of("x", "b", -1, FAR)
        + "p = Concat<axis = 2>(a, x, b)  y = Conv(p, K)",
        1,
    ),
    "causal_edge": (pad("x", "p", 2, 0, "edge") + "y = Conv(p, K)", None),
    "constants_at_both_ends": ("p = Concat<axis = 2>(prefix, x, prefix) " + gru("p"), 0),
    "largest_of_three": (
        "p = MaxPool<kernel_shape = [3], pads = [1, 1]>(x) " + gru("p", final=", h"),
        1,
    ),
    "average_of_what_is_there": ("y = AveragePool<kernel_shape = [5], pads = [2, 2]>(x)", 2),
    "causal_average": ("y = AveragePool<kernel_shape = [3], pads = [2, 0]>(x)", None),
    "transposed": ("y = ConvTranspose<strides = [2], pads = [1, 1]>(x, K4)", 1),
    "interpolated": ('y = Resize<mode = "linear">(x, "", thrice)', 1),
    "interpolated_by_cubics": (
        ints(axis=[2])
        + 'c = Unsqueeze(x, axis)  d = Resize<mode = "cubic">(c, "", twice)  y = Squeeze(d, axis)',
        2,
    ),
    "paths_that_take_turns": (
        "d = Conv<strides = [4]>(x, K4)  u = ConvTranspose<strides = [4]>(d, K4) "
        "c = Conv<dilations = [2], pads = [2, 2]>(x, K)  y = Add(u, c)",
        3,
    ),
    "token_shift_by_padding": (pad("x", "p", 1, -1) + "y = Sub(x, p)", None),
    "shift_by_a_constant": (
        cut_of("x", "c", 0, -3) + "p = Concat<axis = 2>(prefix, c)  y = Sub(x, p)",
        None,
    ),
    "pre_emphasis": (
        cut_of("x", "a", 0, 1)
        + cut_of("x", "b", 1, FAR)
        + cut_of("x", "c", 0, -1)
        + "d = Sub(b, c)  y = Concat<axis = 2>(a, d)",
        None,
    ),
    "first_frames_of_a_late_path": (
        CENTRED
        + cut_of("c", "a", 0, 2)
        + "d = Conv(c, K)  p = Concat<axis = 2>(a, d)  y = Conv<strides = [2]>(p, K4)",
        4,
    ),
    "batch_merged_with_time": (
        CENTRED
        + ints(rows=[-1, 4], back=[2, -1, 4])
        + "a = Transpose<perm = [0, 2, 1]>(x)  b = Transpose<perm = [0, 2, 1]>(c) "
        + "d = Reshape(a, rows)  e = Reshape(b, rows)  f = Mul(d, e)  y = Reshape(f, back)",
        1,
    ),
    "lookup_of_late_frames": (
        CENTRED + "i = ArgMax<axis = 1, keepdims = 0>(c)  y = Gather(V, i)",
        1,
    ),
    "long_dilations": (
        "a = Conv<dilations = [150], pads = [300, 0]>(x, K)  b = Add(a, x) "
        "c = Conv<dilations = [130], pads = [130, 130]>(b, K)  y = Add(c, b)",
        130,
    ),
}
# These work something out from the length, and so need it to be free.
FREE_MODELS = {
    "third_frame_from_the_end": (
        "y = Neg(x) " + cut_of("x", "c", 0, -2) + "h = Gather<axis = 2>(c, end)",
        None,
    ),
    "frame_near_the_end_of_late_ones": (
        CENTRED + "y = Neg(c) " + cut_of("c", "d", 0, -3) + "h = Gather<axis = 2>(d, end)",
        1,
    ),
    "running_mean": (
        RANGE
        + "u = Add(t, one)  f = Cast<to = 1>(u)  two = Constant<value_int = 2>() "
        + "s = CumSum(x, two)  y = Div(s, f)",
        None,
    ),
    "table_of_positions": (
        STEPS + ints(start=[0], axis=[2]) + "p = Slice(table, start, n, axis)  y = Add(x, p)",
        None,
    ),
    "unfolded": (
        STEPS
        + pad("x", "p", 2, 2)
        + ints(axis=[1], sum=[3])
        + "hop = Constant<value_int = 2>()  t = Range(zero, count, hop)  u = Unsqueeze(t, axis) "
        + "i = Add(u, taps)  f = Gather<axis = 2>(p, i)  g = Mul(f, f) "
        + "y = ReduceSum<keepdims = 0>(g, sum)",
        2,
    ),
    "padded_to_whole_strides": (
        STEPS
        + ints(four=[4], none=[0] * 5)
        + "m = Neg(n)  rest = Mod(m, four)  pads = Concat<axis = 0>(none, rest) "
        + "p = Pad(x, pads)  y = Conv<strides = [4]>(p, K4)",
        3,
    ),
    "divided_by_an_envelope": (
        "shape = Shape(x)  ones = ConstantOfShape<value = float[1] {1}>(shape)  A = Abs(K4) "
        "a = ConvTranspose<strides = [2]>(x, K4)  b = ConvTranspose<strides = [2]>(ones, A) "
        "y = Div(a, b)",
        0,
    ),
}
EVERY_MODEL = MODELS | FREE_MODELS
CASES = [*itertools.product(MODELS, [LENGTH, "time"]), *itertools.product(FREE_MODELS, ["time"])]


def cut(total, seed):
    rng, cuts = random.Random(seed), [0, 0]
    while cuts[-1] < total:
        cuts.append(min(total, cuts[-1] + rng.choice([0, 1, 1, 2, 3, 7, total // 3])))
    return cuts + [total] * (seed % 2)


@pytest.mark.parametrize(("name", "declared"), CASES)
def test_chunks_make_the_whole(name, declared, tmp_path):
    body, latency = EVERY_MODEL[name]
    library = Library(save(tmp_path, body, declared), tmp_path, "--stream", "x=2")
    assert library.manifest.get("latency") == latency
    assert library.manifest["flush"] == (latency is not None)
    lengths = {"paths_that_take_turns": [8, 40], "long_dilations": [5, 131, 700]}
    for length in lengths.get(name, [6, 7, 8, 41]):
        inputs = {"x": noise(2, 4, length)}
        expected = reference(save(tmp_path, body), inputs)
        for cuts in (cut(length, 0), cut(length, 1), [0, length], range(length + 1)):
            assert_close(feed(library, inputs, cuts)[0], expected)


@pytest.mark.parametrize("name", ["centred", "reflected", "transposed", "paths_that_take_turns"])
def test_the_latency_is_the_longest_wait(name, tmp_path):
    library = Library(save(tmp_path, MODELS[name][0]), tmp_path, "--stream", "x=2")
    _, counts = feed(library, {"x": noise(2, 4, 40)}, [*range(41), 40])
    rate = round(sum(counts) / 40)
    waits = [step - frames // rate for step, frames in enumerate(np.cumsum(counts[:-1]), 1)]
    assert f"#define NET_LATENCY {max(waits)}\n" in library.header.read_text()


@pytest.mark.parametrize("declared", [LENGTH, LENGTH + 1])
@pytest.mark.parametrize(
    "body",
    [
        "y = Conv<strides = [2], pads = [1, 1]>(x, K)",
        "y = MaxPool<kernel_shape = [3], strides = [2], ceil_mode = 1>(x)",
        "y = AveragePool<kernel_shape = [3], strides = [3], ceil_mode = 1>(x)",
        "y = AveragePool<kernel_shape = [2], strides = [2],"
        " ceil_mode = 1, count_include_pad = 1>(x)",
        'y = AveragePool<kernel_shape = [2], strides = [2], auto_pad = "SAME_UPPER">(x)',
        cut_of("x", "y", 0, -1, 2),
        CENTRED + cut_of("c", "d", 0, -1) + "y = Conv<strides = [2]>(d, K)",
        cut_of("x", "c", 1, -2) + "y = Conv<strides = [3]>(c, K)",
    ],
)
def test_a_stride_hides_nothing_at_the_length_of_the_export(body, declared, tmp_path):
    library = Library(save(tmp_path, body, declared), tmp_path, "--stream", "x=2")
    for length in (6, 7, 8, 9):
        inputs = {"x": noise(2, 4, length)}
        expected = reference(save(tmp_path, body), inputs)
        assert_close(feed(library, inputs, cut(length, 0))[0], expected)


def test_fixed_chunks_of_whole_strides_need_no_flush(tmp_path):
    model = save(tmp_path, "y = Conv<strides = [2], pads = [1, 1]>(x, K)")
    library = Library(model, tmp_path, "--stream", "x=2", "--dim", "steps=4")
    assert (library.manifest["flush"], len(library.manifest["outputs"])) == (False, 1)


@pytest.mark.parametrize("length", [0, 1, 2, 3])
def test_a_sequence_too_short_for_the_model_gives_no_frames(length, tmp_path):
    library = Library(save(tmp_path, MODELS["reflected"][0]), tmp_path, "--stream", "x=2")
    assert feed(library, {"x": noise(2, 4, length)}, [0, length])[1] == [0]


@pytest.mark.parametrize("length", [1, 2])
def test_a_sequence_shorter_than_the_latency(length, tmp_path):
    model = save(tmp_path, "c = Conv<dilations = [5], pads = [5, 5]>(x, K) " + gru("c"))
    library, inputs = Library(model, tmp_path, "--stream", "x=2"), {"x": noise(2, 4, length)}
    assert_close(feed(library, inputs, [0, length, length])[0], reference(model, inputs))


def test_a_sequence_shorter_than_its_shift(tmp_path):
    body = cut_of("x", "c", 0, -3) + "p = Concat<axis = 2>(prefix, c) y = Conv<pads = [1, 1]>(p, K)"
    model = save(tmp_path, body)
    library = Library(model, tmp_path, "--stream", "x=2")
    for length in (1, 2, 3, 4):
        inputs = {"x": noise(2, 4, length)}
        assert_close(feed(library, inputs, cut(length, 1))[0], reference(model, inputs))


@pytest.mark.parametrize("steps", ["4", "..5"])
def test_chunks_of_a_known_size_have_a_static_workspace(steps, tmp_path):
    model, inputs = save(tmp_path, MODELS["paths_that_take_turns"][0]), {"x": noise(2, 4, 40)}
    library = Library(model, tmp_path, "--stream", "x=2", "--dim", f"steps={steps}")
    assert_close(feed(library, inputs, range(0, 41, 4))[0], reference(model, inputs))
    needed = library.prepare({"x": noise(2, 4, int(steps[-1]))}).workspace_size
    assert needed <= library.manifest["bytes"]["workspace"]


@pytest.mark.parametrize(
    ("name", "steps", "latency"),
    [
        ("centred", None, 1),
        ("reflected", None, 3),
        ("transposed", None, 1),
        ("paths_that_take_turns", None, 3),
        ("paths_that_take_turns", 4, 2),
        ("reflected_and_strided", 4, 2),
        ("token_shift_by_padding", None, 0),
        ("long_dilations", 4, 130),
    ],
)
def test_fixed_delay(name, steps, latency, tmp_path):
    model, inputs = save(tmp_path, MODELS[name][0]), {"x": noise(2, 4, 400)}
    flags = ["--dim", f"steps={steps}"] if steps else []
    library = Library(model, tmp_path, "--stream", "x=2", "--fixed-delay", *flags)
    assert (library.manifest["latency"], library.manifest["flush"]) == (latency, False)
    assert len(library.manifest["outputs"]) == 1
    y = feed(library, inputs, range(0, 401, steps) if steps else cut(400, 0))[0]["y"]
    zeros, frames = np.split(y, [latency * y.shape[2] // 400], axis=2)
    assert not zeros.any()
    assert_close({"y": frames}, {"y": reference(model, inputs)["y"][..., : frames.shape[2]]})


def test_fixed_delay_works_in_place(tmp_path):
    model, x = save(tmp_path, MODELS["reflected"][0]), noise(2, 4, 20)
    library = Library(model, tmp_path, "--stream", "x=2", "--fixed-delay")
    prepared = library.prepare({"x": x}, library.new_state())
    prepared.outputs["y"] = prepared.inputs["x"]
    assert prepared.invoke() == Status.OK
    assert (prepared.outputs["y"] == library({"x": x}, library.new_state())["y"]).all()


@pytest.mark.parametrize(
    ("body", "flags", "message"),
    [
        (MODELS["reflected_and_strided"][0], ["--fixed-delay"], "add --dim steps=2"),
        (MODELS["only_a_head"][0], ["--fixed-delay"], "needs an output with a time axis"),
        (pad("x", "y", 2, 0, "wrap"), [], "Pad.*one end of the sequence with the other"),
        (
            STEPS + ints(none=[0] * 5) + "pads = Concat<axis = 0>(none, n)  y = Pad(x, pads)",
            [],
            "padding at the end grows",
        ),
    ],
)
def test_refusals(body, flags, message, tmp_path):
    done = rnnc(
        "compile", save(tmp_path, body), "-o", tmp_path, "--stream", "x=2", *flags, status=1
    )
    assert re.search(message, done.stderr), done.stderr


def test_a_stream_that_outlasts_its_table_of_positions_is_refused(tmp_path):
    model = save(tmp_path, FREE_MODELS["table_of_positions"][0])
    library = Library(model, tmp_path, "--stream", "x=2")
    state = library.new_state()
    library({"x": noise(2, 4, 50)}, state)
    assert library.prepare({"x": noise(2, 4, 1)}, state).invoke() == Status.INDEX


@pytest.mark.parametrize("declared", [LENGTH, "time"])
@pytest.mark.parametrize("first", ["Conv<strides = [2]>(x, K)", "Conv(x, K)", CENTRED[4:]])
def test_cache_after_a_layer_that_starts_late(first, declared, tmp_path):
    body = f"c = {first}  a = Concat<axis = 2>(cache, c)  y = Conv(a, K) " + cut_of(
        "a", "z", -2, FAR
    )
    model = save(tmp_path, body, declared, ", float[2, 4, 2] cache")
    library = Library(model, tmp_path, "--stream", "x=2", "--state", "cache=z")
    inputs = {"x": noise(2, 4, LENGTH)}
    expected = reference(model, inputs | {"cache": np.zeros((2, 4, 2), np.float32)})
    assert_close(feed(library, inputs, cut(LENGTH, 0))[0], {"y": expected["y"]})
    rnnc("verify", model, "--stream", "x=2", "--state", "cache=z", "--trials", 1)


def test_token_shift_from_a_cache(tmp_path):
    body = cut_of("x", "c", 0, -1) + cut_of("x", "z", -1, FAR)
    body += "p = Concat<axis = 2>(cache, c)  y = Sub(x, p)"
    model = save(tmp_path, body, inputs=", float[2, 4, 1] cache")
    library, x = Library(model, tmp_path, "--stream", "x=2", "--state", "cache=z"), noise(2, 4, 9)
    assert_close(feed(library, {"x": x}, cut(9, 0))[0], {"y": np.diff(x, prepend=0)})


@pytest.mark.parametrize("after", ["y = Neg(c)", "i = ArgMax<axis = 1>(c)  y = Gather(V, i)"])
def test_a_long_history_is_not_copied(after, tmp_path):
    """A lookup can fail, and then the state must stay as it was."""
    body = "c = Conv<dilations = [1000], pads = [2000, 0]>(x, K) " + after
    model, inputs = save(tmp_path, body), {"x": noise(2, 4, 2400)}
    library = Library(model, tmp_path, "--stream", "x=2", "--dim", "steps=..800")
    assert_close(feed(library, inputs, [0, 1, 800, 1500, 2200, 2400])[0], reference(model, inputs))
    state = library.new_state()
    assert library.prepare({"x": noise(2, 4, 8)}, state).workspace_size < state.size / 10


def test_a_refused_flush_leaves_the_state(tmp_path):
    body = CENTRED + "e = Gather(V, i)  y = MatMul(e, c)"
    library = Library(save(tmp_path, body, inputs=", int64[1] i"), tmp_path, "--stream", "x=2")
    state, inputs = library.new_state(), {"x": noise(2, 4, 5), "i": np.array([1])}
    call(library, inputs, state)
    before, prepared = state.copy(), library.prepare(inputs | {"i": np.array([4])}, state)
    assert library.function("flush")(*prepared.arguments()) == Status.INDEX
    assert (state == before).all()


@pytest.mark.parametrize("name", ["reflected_after_a_stride", "long_dilations"])
def test_step_batch(name, tmp_path):
    library = Library(save(tmp_path, MODELS[name][0]), tmp_path, "--stream", "x=2", "--step-batch")

    def make_inputs(turn, stream):
        shape = (2, 4, [140, 0, 7][turn % 3])
        return {"x": np.random.default_rng([turn, stream]).normal(size=shape).astype(np.float32)}

    check_streams(library, make_inputs, (2, 5, 3, 5))


def test_a_stream_of_a_batch_is_flushed_alone(tmp_path):
    model, x = save(tmp_path, MODELS["reflected"][0]), noise(2, 4, 9)
    library = Library(model, tmp_path, "--stream", "x=2", "--step-batch")
    states = [library.new_state(), library.new_state()]
    batch = Batch(library, [{"x": -x}, {"x": x}], states)
    assert batch.invoke() == Status.OK
    calls = [{name: value[1] for name, value in batch.outputs.items()}]
    calls.append(call(library, {"x": noise(2, 4, 0)}, states[1], is_last=True))
    y = np.concatenate([get_frames(library, outputs, "y") for outputs in calls])
    assert_close({"y": np.moveaxis(y, 0, 2)}, reference(model, {"x": x}))


@pytest.mark.parametrize(
    "flags",
    [
        ["--dim", "steps=3"],
        ["--fixed-delay"],
        ["--target", "cortex-m4", "--weights", "int8", "--frames", "20"],
        ["--target", "wasm32"],
        ["--target", "sm_90,emulated"],
        ["--target", "x86-64", "--dispatch", "x86-64-v3", "--external-weights"],
    ],
)
def test_verify(flags, tmp_path):
    body = (
        pad("x", "p", 2, 1, "reflect") + "c = Conv(p, K4)  s = Add(c, x) " + gru("s", final=", h")
    )
    rnnc("verify", save(tmp_path, body), "--stream", "x=2", *flags)


@pytest.mark.parametrize("flags", [[], ["--fixed-delay"]])
def test_verify_sees_a_wrong_frame(flags, tmp_path):
    model, x = save(tmp_path, MODELS["centred"][0]), noise(2, 4, 9)
    y = reference(model, {"x": x})["y"]
    y[0, 0, 7 if flags else 8] += 1
    np.save(tmp_path / "input_0.npy", x)
    np.save(tmp_path / "output_0.npy", y)
    rnnc("verify", model, "--stream", "x=2", "--data", tmp_path, *flags, status=1)


def test_inspect_suggests_the_stream(tmp_path):
    model = save(tmp_path, MODELS["centred"][0])
    report = json.loads(rnnc("inspect", model, "--json").stdout)
    assert report["stream_command"].endswith("--stream x=2")
    assert report["latency"] == 1
    assert "at most 1 step\n" in rnnc("inspect", model, "--stream", "x=2").stdout
    whole = save(tmp_path, gru("x", "g") + "y = Softmax<axis = 2>(g)")
    assert "--stream" not in rnnc("inspect", whole).stdout
