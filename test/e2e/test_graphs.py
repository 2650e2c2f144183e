"""Loops, branches and shape arithmetic give what ONNX Runtime gives, at every extent."""

import itertools

import numpy as np
import onnx
import pytest

from harness import Library, Status, assert_close, reference, rnnc
from models import from_text, noise, weights

HEADER = '<ir_version: 8, opset_import: ["" : 17]>'
CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 back = {-1},
    int64[1] first = {0}, int64[1] three = {3}, bool yes = {1}, float top = {4}>"""
LENGTH = "shape = Shape(x) n = Gather(shape, zero)"


def loop(body, count="n", carried=("", "", ""), condition="go", starts="yes"):
    """A loop that folds `frame` into a state, and collects the states."""
    inits, arguments, results = carried
    return f"""{LENGTH} less = Sub(n, one) few = Sub(n, two)
        several = Less(zero, less) h0 = Gather(x, zero)
        last, {"extra," * bool(inits)} y = Loop({count}, {starts}, h0 {inits}) <
          body = step (int64 t, bool go, float[] h {arguments})
              => (bool again, float[] next {results}, float[] out) {{
            {body}
            sum = Add(h, frame) next = Tanh(sum) out = Identity(next) again = Identity({condition})
          }}>"""


COUNTER = (", zero", ", int64 i", ", int64 j")
GRAPHS = {
    "forwards": loop("frame = Gather(x, t)"),
    "backwards": loop("i = Sub(less, t) frame = Gather(x, i)"),
    "from_the_end": loop("i = Sub(back, t) frame = Gather(x, i)"),
    "wraps_around": loop("i = Sub(t, one) frame = Gather(x, i)"),
    "halves": loop("i = Div(t, two) frame = Gather(x, i)"),
    "alternates": loop("i = Mod(t, two) k = Min(i, less) frame = Gather(x, k)"),
    "may_not_run": loop("i = Add(t, one) frame = Gather(x, i)", count="less"),
    "idle_with_a_fixed_index": loop("frame = Gather(x, one)", count="less"),
    "idle_past_the_end": loop("i = Add(t, two) frame = Gather(x, i)", count="few"),
    "inner_index_from_outer": loop("""frame = Loop(one, yes, h) <
        body = inner (int64 u, bool on, float[] g) => (bool more, float[] total) {
          i = Add(t, u) row = Gather(x, i) total = Add(g, row) more = Identity(on) }>"""),
    "iteration_as_data": loop("frame = Cast<to = 1>(t)"),
    "inner_table": loop("z = Mul(x, h) frame = Gather(z, t)"),
    "one_frame_slice": loop("""s = Unsqueeze(t, first) e = Add(s, one) w = Slice(x, s, e)
        frame = Squeeze(w, first)"""),
    "window": "long = Concat<axis = 0>(x, x, x)"
    + loop("""s = Unsqueeze(t, first) e = Add(s, three) w = Slice(long, s, e)
        frame = Gather(w, two)"""),
    "counts_by_two": loop(
        "frame = Gather(x, i) j = Add(i, two) more = Less(j, n)", '""', COUNTER, "more"
    ),
    "may_not_start": loop(
        "j = Add(i, one) frame = Gather(x, j) more = Less(j, less)",
        '""',
        COUNTER,
        "more",
        "several",
    ),
    "counts_to_a_limit": loop(
        "frame = Gather(x, i) j = Add(i, one) more = GreaterOrEqual(one, j)", "n", COUNTER, "more"
    ),
    "not_a_counter": loop("frame = Cast<to = 1>(i) k = Mul(i, two) j = Add(k, one)", "n", COUNTER),
    "branch_on_step": loop("""c = Equal(t, zero) frame = If(c) <
        then_branch = a () => (float[] p) { p = Neg(h) },
        else_branch = b () => (float[] q) { i = Sub(t, one) q = Gather(x, i) }>"""),
    "nested": loop("""frame = Loop(n, "", h) <body = inner (int64 u, bool on, float[] a)
        => (bool on2, float[] b) {
          k = Add(t, u) i = Mod(k, n) f = Gather(x, i) s = Sub(f, a) b = Tanh(s) on2 = Identity(on)
        }>"""),
    "triangle": loop("""frame = Loop(t, "", h) <body = inner (int64 u, bool on, float[] a)
        => (bool on2, float[] b) { f = Gather(x, u) s = Sub(f, a) b = Tanh(s) on2 = Identity(on) }>
        """),
    "stops_by_itself": """start = Gather(x, zero) size = Abs(start)
        y, count = Loop("", yes, size, zero) <body = step (int64 t, bool go, float[] a, int64 i)
            => (bool again, float[] b, int64 j) {
          b = Add(a, a) j = Add(i, two) lead = Gather(b, zero) again = Less(lead, top)
        }>
        last = Cast<to = 1>(count)""",
    "appends": LENGTH
    + """ h0 = Gather(x, zero) begun = SequenceConstruct(h0)
        last, list = Loop(n, yes, h0, begun) <
          body = step (int64 t, bool go, float[] h, seq(float[]) old)
              => (bool again, float[] next, seq(float[]) new) {
            frame = Gather(x, t) next = Add(h, frame) again = Identity(go)
            half = SequenceInsert(old, frame) new = SequenceInsert(half, next)
          }>
        y = ConcatFromSequence<axis = 0>(list)""",
    "edits_a_sequence": """list = SplitToSequence<keepdims = 0>(x) last = SequenceAt(list, back)
        bent = Tanh(last) longer = SequenceInsert(list, bent, zero) cut = SequenceErase(longer)
        y = ConcatFromSequence<axis = -1, new_axis = 1>(cut)""",
    "branch_on_length": LENGTH
    + """ c = Greater(n, two) y, last = If(c) <
        then_branch = a () => (float[] p, float[] p2) { p = Neg(x) p2 = Gather(x, two) },
        else_branch = b () => (float[] q, float[] q2) { q = Exp(x) q2 = Gather(x, zero) }>""",
}
for ways in itertools.product((0, 1), repeat=3):
    GRAPHS["scan_{}{}{}".format(*ways)] = f"""h0 = Gather(x, zero) turned = Transpose(x)
        last, y = Scan<num_scan_inputs = 2, scan_input_axes = [0, -1], scan_output_axes = [1],
          scan_input_directions = [{ways[0]}, {ways[1]}], scan_output_directions = [{ways[2]}],
          body = step (float[] h, float[] a, float[] b) => (float[] next, float[] out) {{
            m = Mul(h, a) next = Add(m, b) out = Tanh(next)
          }}>(h0, x, turned)"""


def save(folder, text):
    onnx.save(onnx.parser.parse_model(HEADER + text), folder / "model.onnx")
    return folder / "model.onnx"


def frames(count):
    return {"x": np.random.default_rng(count).normal(size=(count, 3)).astype(np.float32)}


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("fixed", [False, True])
def test_control_flow(tmp_path, name, fixed):
    body = GRAPHS[name]
    model = save(
        tmp_path, f"g (float[time, 3] x) => (float[] y, float[] last) {CONSTANTS}{{{body}}}"
    )
    library = Library(model, tmp_path, *["--dim", "time=5"] * fixed)
    for count in [5] if fixed else [1, 2, 5]:
        actual, expected = library(frames(count)), reference(model, frames(count))
        if not expected["y"].size:  # ONNX Runtime cannot tell the shape of a step that never ran.
            expected["y"] = expected["y"].reshape(0, 3)
        assert_close(actual, expected)


def test_added_output_counts_the_rows_of_a_loop_that_stops(tmp_path):
    model = save(
        tmp_path,
        """g (float x) => (float[] y) <int64 most = {6}, bool yes = {1}, float top = {4}> {
          last, y = Loop(most, yes, x) <body = step (int64 t, bool go, float a)
              => (bool again, float b, float out) {
            b = Add(a, a) out = Identity(b) again = Less(b, top) }> }""",
    )
    outputs = Library(model, tmp_path)({"x": np.array(0.5, np.float32)})
    assert outputs["y"].tolist() == [1, 2, 4, 0, 0, 0]
    assert outputs["y_length"] == 3

    data = tmp_path / "data"
    data.mkdir()
    for name, file, value in (("x", "input_0", 0.5), ("y", "output_0", [1, 2, 4])):
        tensor = onnx.numpy_helper.from_array(np.array(value, np.float32), name)
        onnx.save_tensor(tensor, data / f"{file}.pb")
    rnnc("verify", model, "--data", data)


def test_trip_count_from_an_input_may_be_zero(tmp_path):
    model = save(
        tmp_path,
        """g (float[time, 3] x, int64 count) => (float[] last) <int64 zero = {0}, bool yes = {1}> {
          h0 = Gather(x, zero)
          last = Loop(count, yes, h0) <body = step (int64 t, bool go, float[] h)
              => (bool again, float[] next) {
            frame = Gather(x, t) next = Add(h, frame) again = Identity(go) }> }""",
    )
    library = Library(model, tmp_path)
    for count in (3, 0, -1):
        inputs = frames(4) | {"count": np.array(count)}
        assert_close(library(inputs), reference(model, inputs))


def test_loop_longer_than_its_input_is_an_error_status(tmp_path):
    body = loop("frame = Gather(x, t)", count="count")
    model = save(
        tmp_path, f"g (float[time, 3] x, int64 count) => (float[] y) {CONSTANTS}{{{body}}}"
    )
    library = Library(model, tmp_path)
    inputs = frames(4) | {"count": np.array(3)}
    assert_close(library(inputs), reference(model, inputs))
    call = library.prepare(inputs)
    call.inputs["count"][...] = 5
    assert call.invoke() == Status.EXTENT


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slice_bounds(tmp_path, step):
    pairs = list(itertools.product([-(2**63), -4, -1, 0, 2, 7, 2**63 - 1], repeat=2))
    nodes = " ".join(
        f"s{i} = Constant<value_ints = [{start}]>() e{i} = Constant<value_ints = [{end}]>() "
        f"y{i} = Slice(x, s{i}, e{i}, axes, steps)"
        for i, (start, end) in enumerate(pairs)
    )
    outputs = ", ".join(f"float[] y{i}" for i in range(len(pairs)))
    constants = f"<int64[1] axes = {{0}}, int64[1] steps = {{{step}}}>"
    model = save(tmp_path, f"g (float[time, 3] x) => ({outputs}) {constants} {{{nodes}}}")
    library = Library(model, tmp_path)
    for count in (1, 3, 4, 9):
        assert_close(library(frames(count)), reference(model, frames(count)))


def test_window_at_an_offset(tmp_path):
    model = save(
        tmp_path,
        f"""g (float[time, 3] x, int64 offset) => (float[] y, int64[] places) {CONSTANTS} {{
          s = Unsqueeze(offset, first) e = Add(s, three) y = Slice(x, s, e)
          limit = Add(offset, two) places = Range(offset, limit, one) }}""",
    )
    library = Library(model, tmp_path)
    for offset in (0, 3, -5):
        inputs = frames(6) | {"offset": np.array(offset)}
        assert_close(library(inputs), reference(model, inputs))
    for offset in (4, -2):  # The window would be cut short.
        assert library.prepare(frames(6) | {"offset": np.array(offset)}).invoke() == Status.INDEX


def test_integer_division_never_traps(tmp_path):
    model = save(tmp_path, "g (int32[4] a, int32[4] b) => (int32[4] y) { y = Div(a, b) }")
    inputs = {"a": np.int32([7, -7, -(2**31), 5]), "b": np.int32([2, 2, -1, 0])}
    assert Library(model, tmp_path)(inputs)["y"].tolist() == [3, -3, -(2**31), 0]


def test_random_operators_follow_their_distributions(tmp_path):
    model = save(
        tmp_path,
        """g (float[1, 3] logits) => (float[] u, float[] v, float[] g, int32[] m, float[] steps)
            <int64 n = {1000}> {
          u = RandomUniform<shape = [20000], low = 1.0, high = 3.0>()
          v = RandomUniformLike(u)
          g = RandomNormalLike<mean = 1.0, scale = 2.0>(u)
          m = Multinomial<sample_size = 20000>(logits)
          steps = Loop(n, "") <body = step (int64 t, bool go) => (bool go, float[] r) {
            r = RandomUniform<shape = [1]>() }> }""",
    )
    chances = np.float32([[0.1, 0.6, 0.3]])
    drawn = Library(model, tmp_path)({"logits": np.log(chances)})
    assert 1 <= drawn["u"].min() < 1.01 and 2.99 < drawn["u"].max() <= 3
    assert abs(np.corrcoef(drawn["u"], drawn["v"])[0, 1]) < 0.03
    assert (drawn["g"].mean(), drawn["g"].std()) == pytest.approx((1, 2), abs=0.06)
    assert np.bincount(drawn["m"][0]) / 20000 == pytest.approx(chances[0], abs=0.015)
    assert drawn["steps"].std() == pytest.approx(12**-0.5, abs=0.02)


@pytest.mark.parametrize("steps", [1, 4])
def test_a_batch_that_may_be_empty(steps, tmp_path):
    text = """m (float[3, n, 70] x) => (float[] y) <int64[1] one = {1}, int64[1] far = {99}> {
      rest = Slice(x, one, far, one)
      y = RNN<hidden_size = 9>(rest, W, R)
    }"""
    model = from_text(tmp_path / "m.onnx", text, W=weights(1, 9, 70), R=weights(1, 9, 9))
    inputs = {"x": noise(3, steps, 70)}
    expected = reference(model, inputs) if steps > 1 else {"y": np.zeros((3, 1, 0, 9))}
    assert_close(Library(model, tmp_path / "f32")(inputs), expected)
    assert_close(Library(model, tmp_path / "int8", "--weights", "int8")(inputs), expected, 5e-2)
