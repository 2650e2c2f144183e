"""Streams, fed in random chunks, against ONNX Runtime on the whole sequence."""

import itertools
import random
import re

import numpy as np
import onnx
import pytest

from harness import Library, Status, assert_close, reference, rnnc
from models import from_text, noise, weights

LENGTH = 36
WEIGHTS = {
    "W": weights(1, 15, 4),
    "R": weights(1, 15, 5),
    "W4": weights(1, 20, 4),
    "R4": weights(1, 20, 5),
    "Wb": weights(2, 6, 4),
    "Rb": weights(2, 6, 2),
    "K": weights(4, 4, 3) / 2,
    "K2": noise(3, 1, 2, 3),
    "V0": noise(4),
    "V": weights(4, 4),
    "V8": weights(8, 4),
    "learned": noise(1, 2, 5),
    "stored": np.zeros((2, LENGTH, 2), np.float32),
    "ramp": noise(LENGTH, 2, 4),
    "zeros": np.zeros((2, 4), np.float32),
    "end": np.array(-1),
}


def ints(**values):
    return "".join(f"{name} = Constant<value_ints = {v}>() " for name, v in values.items())


def gru(source="x", results="y, h", state=None):
    rest = f', "", "", {state}' if state else ""
    return f" {results} = GRU<hidden_size = 5>({source}, W, R{rest}) "


def along_time(*nodes):
    """Run nodes from `c0` to `c`, with time last as convolutions have it, then a GRU."""
    first, last = "c0 = Transpose<perm = [1, 2, 0]>(x)", "t = Transpose<perm = [2, 0, 1]>(c)"
    return " ".join([first, *nodes, last, gru("t")])


def batch_first(*nodes):
    """Run nodes from `a` to `z`, with the batch before time, then a GRU."""
    swap = "Transpose<perm = [1, 0, 2]>"
    return " ".join([f"s = {swap}(x)  a = Relu(s)", *nodes, f"t = {swap}(z)", gru("t")])


def save(folder, body, outputs="y h", length=LENGTH, inputs="", batch=2):
    results = ", ".join(f"float[] {name}" for name in outputs.split())
    text = f"net (float[{length}, {batch}, 4] x{inputs}) => ({results}) {{ {body} }}"
    return from_text(folder / "net.onnx", text, **WEIGHTS)


def cut(total, seed):
    rng, cuts = random.Random(seed), [0, 0]
    while cuts[-1] < total:
        cuts.append(min(total, cuts[-1] + rng.choice([0, 1, 1, 1, 2, 3, 4, 7, 12])))
    return [*cuts, total]


def feed(library, inputs, cuts):
    """Join the frames of `y`, and keep the latest `h`."""
    state, frames, latest = library.new_state(), [], {}
    counters = {port.get("length_of"): port["name"] for port in library.manifest["outputs"]}
    for start, end in itertools.pairwise(cuts):
        outputs = library({name: value[start:end] for name, value in inputs.items()}, state)
        count = outputs[counters["y"]] if "y" in counters else len(outputs["y"])
        used, spare = np.split(outputs["y"], [int(count)])
        assert not spare.any()
        frames.append(used)
        if "h" in outputs:
            # An empty chunk repeats the answer, and has one before the first frame too.
            if end == start:
                np.testing.assert_equal(outputs["h"], latest.get("h", outputs["h"]))
            assert not np.isnan(outputs["h"]).any()
            latest["h"] = outputs["h"]
    return {"y": np.concatenate(frames), **latest}


def check(model, folder, *flags, length=LENGTH):
    library = Library(model, folder / "out", "--stream", "x=0", *flags)
    inputs = {"x": noise(length, 2, 4)}
    expected = reference(model, inputs)
    for cuts in [*(cut(length, seed) for seed in range(3)), [0, length]]:
        assert_close(feed(library, inputs, cuts), expected)
    return library


SCAN = """Scan<num_scan_inputs = 1, body = cell (float[] old, float[] xt)
  => (float[] new, float[] out) { p = MatMul(old, V) q = Add(p, xt) new = Tanh(q) out = Neg(new) }>
"""
# Each has the outputs y, with time first, and h, with none.
MODELS = {
    "learned_state": gru(state="learned"),
    "lstm": 'y, "", h = LSTM<hidden_size = 5>(x, W4, R4)',
    "no_state": "y = MatMul(x, V)  h = Gather(y, end)",
    "scan": f"h, y = {SCAN}(zeros, x)",
    "dilated": along_time("c = Conv<dilations = [3], pads = [6, 0]>(c0, K)"),
    "unpadded": along_time("c = Conv(c0, K)"),
    "short_padding": along_time("c = Conv<dilations = [2], pads = [1, 0]>(c0, K)"),
    "strided": along_time("c = Conv<strides = [2], pads = [2, 0]>(c0, K)"),
    "skipping": along_time("c = Conv<strides = [5]>(c0, K)"),
    "pooled": along_time("c = MaxPool<kernel_shape = [3], pads = [2, 0]>(c0)"),
    "strides_and_history": along_time(
        "c1 = Conv<strides = [2]>(c0, K)  c2 = Conv<pads = [2, 0]>(c1, K)  c3 = Add(c1, c2)",
        "c = AveragePool<kernel_shape = [2], strides = [3]>(c3)",
    ),
    "chomped": along_time(
        ints(start=[0], stop=[-4], axis=[2]),
        "c1 = Conv<dilations = [2], pads = [4, 4]>(c0, K)",
        "c2 = Relu(c1)  c3 = Slice(c2, start, stop, axis)  c = Add(c3, c0)",
    ),
    "padded_twice": along_time(
        ints(pads=[0, 0, 3, 0, 0, 0]),
        "one = Constant<value_float = 1.0>()  c1 = Pad(c0, pads, one)",
        "c = Conv<dilations = [2], pads = [1, 0]>(c1, K)",
    ),
    "upsampled": along_time(
        ints(start=[0], stop=[-1], axis=[2]),
        "c1 = ConvTranspose<strides = [2]>(c0, K)  c = Slice(c1, start, stop, axis)",
    ),
    "over_time_and_frequency": ints(axis=[1], start=[0], stop=[-1], time=[2])
    + "a = Transpose<perm = [1, 0, 2]>(x)  b = Unsqueeze(a, axis)"
    + " c = Conv<pads = [1, 1, 1, 1]>(b, K2)  d = Slice(c, start, stop, time)"
    + " e = ReduceMax<axes = [1], keepdims = 0>(d)  f = Softmax(e)"
    + " t = Transpose<perm = [1, 0, 2]>(f)"
    + gru("t"),
    "embedding": "i = ArgMax<axis = 2, keepdims = 0>(x)  e = Gather(V, i)" + gru("e"),
    "top_of_each_frame": ints(k=[4]) + "e, i = TopK(x, k)" + gru("e"),
    "conditioned": "s = Shape(x)  a = Expand(V0, s)  b = MatMul(a, V)  e = Add(x, b)" + gru("e"),
    "difference": ints(zero=[0], one=[1], minus=[-1], far=[2**62])
    + "a = Slice(x, one, far)  b = Slice(x, zero, minus)  d = Sub(a, b)"
    + gru("d"),
    "strided_scan_and_head": ints(one=[1], far=[2**62], axis=[0], step=[3])
    + f"d = Slice(x, one, far, axis, step)  s, y = {SCAN}(zeros, d)"
    + " z = Gather(y, end)  h = Mul(s, z)",
    "batch_merged_with_time": batch_first(
        ints(rows=[-1, 4], back=[2, -1, 4]),
        "c = Reshape(a, rows)  d = MatMul(c, V)  z = Reshape(d, back)",
    ),
    "stacked_frames": batch_first(
        ints(pairs=[2, -1, 8]), "c = Reshape(a, pairs)  z = MatMul(c, V8)"
    ),
    "repeated_frames": batch_first(
        ints(twice=[2, -1, 4]), "c = Concat<axis = 2>(a, s)  z = Reshape(c, twice)"
    ),
    "scan_over_another_axis": batch_first(
        "m = Gather(a, end)  shape = Shape(m)  s0 = ConstantOfShape(shape)",
        f"last, all = {SCAN}(s0, a)  z = Add(all, last)",
    ),
}


@pytest.mark.parametrize("length", [LENGTH, "time"])
@pytest.mark.parametrize("name", MODELS)
def test_chunks_make_the_whole(name, length, tmp_path):
    check(save(tmp_path, MODELS[name], length=length), tmp_path)


@pytest.mark.parametrize("name", ["learned_state", "strides_and_history"])
def test_verify_feeds_chunks(name, tmp_path):
    model, x = save(tmp_path, MODELS[name]), noise(LENGTH, 2, 4)
    rnnc("verify", model, "--stream", "x=0", "--dim", "steps=..3")
    y = reference(model, {"x": x})["y"]
    np.save(tmp_path / "input_0.npy", x)
    for status in (0, 1):
        np.save(tmp_path / "output_0.npy", y + status)
        rnnc("verify", model, "--stream", "x=0", "--data", tmp_path, status=status)


@pytest.mark.parametrize("seed", range(16))
def test_random_stack_of_convolutions(seed, tmp_path):
    rng, nodes = random.Random(seed), []
    for source, result in itertools.pairwise(["c0", "c1", "c2", "c"]):
        dilation, stride = rng.choices([1, 1, 2, 3], k=2)
        options = f"dilations = [{dilation}], strides = [{stride}]"
        pad = rng.choice([2 * dilation, rng.randint(0, 2 * dilation)])
        nodes.append(f"{result} = Conv<{options}, pads = [{pad}, 0]>({source}, K)")
    length = rng.randint(150, 170)
    model = save(tmp_path, along_time(*nodes), length=rng.choice([length, "time"]))
    check(model, tmp_path, length=length)


def test_stream_outlasts_the_length_that_constants_spell_out(tmp_path):
    def dual_path(frames, rows, state):
        return (
            ints(joined=[frames, 2, 4], rows=[rows, 5])
            + "f = Transpose<perm = [1, 0, 2]>(x)"
            + f' a = GRU<hidden_size = 2, direction = "bidirectional">(f, Wb, Rb{state})'
            + " b = Transpose<perm = [2, 0, 1, 3]>(a)  c = Reshape(b, joined)"
            + gru("c", "g, h")
            + "y = Reshape(g, rows)"
        )

    library = check(save(tmp_path, dual_path(LENGTH, 2 * LENGTH, ', "", "", stored')), tmp_path)
    assert [state["shape"] for state in library.manifest["state"]] == [[2, 5]]
    inputs = {"x": noise(100, 2, 4)}
    expected = reference(save(tmp_path, dual_path(-1, -1, ""), length="time"), inputs)
    assert_close(feed(library, inputs, cut(100, 0)), expected)


def slice_of(source, start, stop, result="y", step=1):
    bounds = {"start": start, "stop": stop, "axis": 0, "step": step}
    names = {f"{result}_{name}": [value] for name, value in bounds.items()}
    return ints(**names) + f"{result} = Slice({source}, {', '.join(names)}) "


FAR = 2**62
# Each is written for LENGTH frames, and says in NumPy what it means for any number.
SETTLED = {
    "open_slice": (slice_of("x", 2, -4), lambda x: {"y": x[2:-4]}),
    "last_frame": (
        f"y = Neg(x)  i = Constant<value_int = {LENGTH - 1}>()  h = Gather(x, i)",
        lambda x: {"y": -x, "h": x[-1]},
    ),
    "last_of_the_last_three": (
        "y = Neg(x) " + slice_of("x", -3, FAR, "s") + "h = Gather(s, end)",
        lambda x: {"y": -x, "h": x[-1]},
    ),
    "last_of_every_second": (
        "y = Neg(x) " + slice_of("x", 1, FAR, "s", 2) + "h = Gather(s, end)",
        lambda x: {"y": -x, "h": x[1::2][-1]},
    ),
    "undoes_padding": (
        ints(pads=[2, 0, 0, 0, 0, 0]) + "p = Pad(x, pads) " + slice_of("p", 0, LENGTH),
        lambda x: {"y": np.concatenate([np.zeros_like(x[:2]), x[:-2]])},
    ),
    "lines_up": (
        slice_of("x", 3, FAR, "a")
        + slice_of("x", 0, LENGTH - 3, "b")
        + slice_of("x", 3 - LENGTH, FAR, "c")
        + "d = Sub(a, b)  y = Mul(c, d)",
        lambda x: {"y": x[3:] * (x[3:] - x[:-3])},
    ),
    "up_to_its_own_shape": (
        ints(one=[1]) + "stop = Shape<end = 1>(x)  y = Slice(x, one, stop)",
        lambda x: {"y": x[1:]},
    ),
    "pairs_that_meet_weights": (
        ints(stacked=[2, LENGTH // 2, -1])
        + "a = Transpose<perm = [1, 0, 2]>(x)"
        + " b = Reshape(a, stacked)  c = MatMul(b, V8)  y = Transpose<perm = [1, 0, 2]>(c)",
        lambda x: {"y": np.concatenate([x[:-1:2], x[1::2]], axis=2) @ WEIGHTS["V8"]},
    ),
    "merged_and_spelled_out": (
        ints(rows=[-1, 4], back=[LENGTH, -1, 4])
        + "a = Reshape(x, rows)  b = Neg(a)  y = Reshape(b, back)",
        lambda x: {"y": -x},
    ),
}


@pytest.mark.parametrize("name", SETTLED)
def test_fixed_numbers_keep_their_meaning_on_a_longer_stream(name, tmp_path):
    (body, meaning), x = SETTLED[name], noise(LENGTH + 11, 2, 4)
    library = Library(save(tmp_path, body, " ".join(meaning(x))), tmp_path, "--stream", "x=0")
    assert_close(feed(library, {"x": x}, cut(len(x), 0)), meaning(x))


def test_unrolled_cell(tmp_path):
    body = "s0 = Identity(zeros) " + ints(axis=[0])
    for t in range(LENGTH):
        body += f"""i{t} = Constant<value_int = {t}>()  x{t} = Gather(x, i{t})
          p{t} = MatMul(s{t}, V)  q{t} = Add(p{t}, x{t})  a{t}, b{t} = Split<axis = 1>(q{t})
          r{t} = Concat<axis = 1>(b{t}, a{t})  s{t + 1} = Tanh(r{t})
          y{t} = Unsqueeze(s{t + 1}, axis) """
    frames = ", ".join(f"y{t}" for t in range(LENGTH))
    body += f"y = Concat<axis = 0>({frames})  h = Neg(s{LENGTH})"
    check(save(tmp_path, body), tmp_path)

    longer = save(tmp_path, body, length=LENGTH + 4)
    done = rnnc("compile", longer, "-o", tmp_path / "out", "--stream", "x=0", status=1)
    assert f"it takes {LENGTH} of {LENGTH + 4} frames" in done.stderr


def test_empty_chunk_changes_nothing(tmp_path):
    library = Library(save(tmp_path, MODELS["strided"]), tmp_path, "--stream", "x=0")
    state = library.new_state()
    latest = library({"x": noise(3, 2, 4)}, state)["h"]
    before, call = state.copy(), library.prepare({"x": noise(0, 2, 4)}, state)
    call.inputs["x"] = None
    assert call.invoke() == Status.OK
    assert call.outputs["y"].shape == (0, 1, 2, 5)
    assert call.outputs["y_length"] == 0
    assert (call.outputs["h"] == latest).all()
    assert (state == before).all()


@pytest.mark.parametrize(("steps", "counted"), [(1, True), (3, True), (2, False), (4, False)])
def test_fixed_chunks_need_no_count_if_they_hold_whole_strides(steps, counted, tmp_path):
    model, inputs = save(tmp_path, MODELS["strided"]), {"x": noise(LENGTH, 2, 4)}
    library = Library(model, tmp_path, "--stream", "x=0", "--dim", f"steps={steps}")
    assert len(library.manifest["outputs"]) == 2 + counted
    assert_close(feed(library, inputs, range(0, LENGTH + 1, steps)), reference(model, inputs))


def test_bounded_chunks_have_a_static_workspace(tmp_path):
    library = check(save(tmp_path, MODELS["dilated"]), tmp_path, "--dim", f"steps=..{LENGTH}")
    assert "#define NET_WORKSPACE_SIZE" in library.header.read_text()


def test_two_streamed_inputs(tmp_path):
    model = save(tmp_path, "s = Mul(x, m)" + gru("s"), length="a", inputs=", float[b, 2, 1] m")
    library = Library(model, tmp_path, "--stream", "x=0", "--stream", "m=-3")
    inputs = {"x": noise(20, 2, 4), "m": noise(20, 2, 1)}
    assert_close(feed(library, inputs, cut(20, 0)), reference(model, inputs))


@pytest.mark.parametrize("length", [LENGTH, "time"])
def test_state_pairs_beside_found_state(length, tmp_path):
    body = (
        ints(start=[-2], far=[2**62])
        + "a = Concat<axis = 0>(cache, x)  kept = Slice(a, start, far)"
        + " c0 = Transpose<perm = [1, 2, 0]>(a)  c1 = Conv(c0, K)  c = Conv<pads = [2, 0]>(c1, K)"
        + " t = Transpose<perm = [2, 0, 1]>(c)"
        + gru("t", state="h0")
    )
    model = save(tmp_path, body, "y h kept", length, H0 + ", float[2, 2, 4] cache")
    flags = ["--stream", "x=0", "--state", "h0=h", "--state", "cache=kept"]
    library, inputs = Library(model, tmp_path, *flags), {"x": noise(LENGTH, 2, 4)}
    assert [state.get("name") for state in library.manifest["state"]] == ["h0", "cache", None]
    zeros = {"h0": np.zeros((1, 2, 5), np.float32), "cache": np.zeros((2, 2, 4), np.float32)}
    expected = {"y": reference(model, inputs | zeros)["y"]}
    assert_close(feed(library, inputs, cut(LENGTH, 0)), expected)


H0 = ", float[1, 2, 5] h0"
ATTENTION = "t = Transpose<perm = [1, 2, 0]>(x)  u = Transpose<perm = [1, 0, 2]>(x)"
REFUSALS = [
    ('y = GRU<hidden_size = 2, direction = "bidirectional">(x, Wb, Rb)', "", [], "GRU.*reverse"),
    ("y = ReduceMean<axes = [0]>(x)", "", [], "ReduceMean.*reduces over the time axis"),
    ("y = Softmax<axis = 0>(x)", "", [], "Softmax.*future"),
    ("z = Gather(x, end)  y = Add(x, z)", "", [], "Add.*last one"),
    ("t = Transpose<perm = [1, 0, 2]>(x)  y = Flatten<axis = 2>(t)", "", [], "end to end"),
    ("y = Add(x, ramp)", "", [], "Add.*varies along the time axis"),
    (ATTENTION + " y = MatMul(u, t)", "", [], "MatMul.*future"),
    ('y = GRU<hidden_size = 5>(x, W, R, "", n)', ", int32[2] n", [], "GRU.*length of each"),
    (gru(state="h0"), H0, [], "GRU.*add --state h0=h"),
    (gru("x", "y, g", "h0") + "h = Neg(g)", H0, ["--state", "h0=h"], "not its final state"),
    (gru("x", "g, h", "h0") + "y = Add(g, h0)", H0, ["--state", "h0=h"], "Add.*may only be"),
    ("g = Neg(h0)" + gru(state="g"), H0, [], "GRU.*is computed"),
]


@pytest.mark.parametrize(("body", "inputs", "flags", "message"), REFUSALS)
def test_refusal_names_the_node_and_the_cause(body, inputs, flags, message, tmp_path):
    model = save(tmp_path, body, "y h" if inputs == H0 else "y", inputs=inputs)
    done = rnnc("compile", model, "-o", tmp_path / "out", "--stream", "x=0", *flags, status=1)
    assert re.search(message, done.stderr), done.stderr


def test_free_batch_is_refused_with_the_flag_to_add(tmp_path):
    model = save(tmp_path, gru(), batch="batch")
    done = rnnc("compile", model, "-o", tmp_path / "out", "--stream", "x=0", status=1)
    assert "add --dim batch=N" in done.stderr
    check(model, tmp_path, "--dim", "batch=2")


def test_a_suggested_flag_can_be_pasted_into_a_shell(tmp_path):
    model = onnx.load(path := save(tmp_path, gru(), batch="batch"))
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "batch size"
    onnx.save(model, path)
    done = rnnc("compile", path, "-o", tmp_path / "out", "--stream", "x=0", status=1)
    assert "add --dim 'batch size=N'" in done.stderr


@pytest.mark.parametrize(
    ("flag", "message"), [("z=0", "no input 'z'"), ("x=3", "no axis 3"), ("x=t", "a number")]
)
def test_wrong_flag(flag, message, tmp_path):
    assert message in rnnc("verify", save(tmp_path, gru()), "--stream", flag, status=2).stderr


def test_empty_chunk_answers_with_a_last_frame_that_meets_a_free_axis(tmp_path):
    text = """m (float[time, 4] x, float[4, n] e) => (float[n] y) <int64 end = {-1}> {
      last = Gather(x, end)  y = MatMul(last, e)
    }"""
    model, inputs = from_text(tmp_path / "m.onnx", text), {"x": noise(3, 4), "e": noise(4, 5)}
    library = Library(model, tmp_path, "--stream", "x=0")
    state = library.new_state()
    library(inputs, state)
    assert_close(library(inputs | {"x": noise(0, 4)}, state), reference(model, inputs))
