"""A model past one of the compiler's limits is refused by name, within 1 GiB of memory."""

import os
import resource

import onnx
import onnx.parser
import pytest

from harness import RNNC, is_sanitized, run

HEADER = '<ir_version: 8, opset_import: ["" : 17, "f" : 1]>'
FUNCTION = '<domain: "f", opset_import: ["" : 17, "f" : 1]>'


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))


@pytest.fixture
def compile_capped(tmp_path):
    """Imports text, bytes or a file, and returns all that rnnc printed."""

    def compile_model(model, status=1):
        if isinstance(model, str):
            model = onnx.parser.parse_model(HEADER + model).SerializeToString()
        if isinstance(model, bytes):
            (tmp_path / "m.onnx").write_bytes(model)
            model = tmp_path / "m.onnx"
        cap = None if is_sanitized() else cap_memory
        done = run(RNNC, "compile", model, "--emit", "layers", status=status, preexec_fn=cap)
        return done.stderr + done.stdout

    return compile_model


def field(number, payload):
    """A field of protobuf's wire format that holds a message."""
    size, encoded = len(payload), bytearray([number << 3 | 2])
    while size > 127:
        encoded.append(size & 127 | 128)
        size >>= 7
    return bytes([*encoded, size]) + payload


def chain(step, count):
    """Nodes from v0 to v`count`. In `step`, {0} is the last value and {1} the next."""
    return " ".join(step.format(f"v{i}", f"v{i + 1}") for i in range(count))


def ints(name, *values):
    return f"{name} = Constant<value_ints = {list(values)}>() "


def test_file_size(tmp_path, compile_capped):
    with open(tmp_path / "large.onnx", "wb") as file:
        file.truncate(2**31)
    assert "larger than the 2 GiB" in compile_capped(tmp_path / "large.onnx")


def test_file_without_end(tmp_path, compile_capped):
    os.mkfifo(tmp_path / "pipe.onnx")
    assert "a pipe or a device" in compile_capped(tmp_path / "pipe.onnx")


def test_nodes(compile_capped):
    model = field(7, field(1, b"") * 500_001) + field(8, b"")
    assert "limit of 500000 nodes" in compile_capped(model)


def test_inputs_and_outputs(compile_capped):
    inputs = ", ".join(f"float x{i}" for i in range(2000))
    model = f"m ({inputs}) => (float y) {{ y = Neg(x0) }}"
    assert "limit of 2000 inputs and outputs" in compile_capped(model)


def test_entries(compile_capped):
    node = field(5, b"") * 20_000_000
    assert "and attributes, pass the limit of" in compile_capped(field(7, field(1, node)))


def nest_branches(depth):
    graph = "g () => (float[2] y) { y = Neg(x) }"
    for _ in range(depth):
        other = "g () => (float[2] y) { y = Abs(x) }"
        nodes = f"{{ y = If(c) <then_branch = {graph}, else_branch = {other}> }}"
        graph = f"g () => (float[2] y) {nodes}"
    return f"m (float[2] x, bool c) => (float[2] y) {nodes}"


def test_subgraph_depth(compile_capped):
    assert compile_capped(nest_branches(30), status=0).count("rnn.if") == 30
    for depth in (31, 3000):
        graph = b""
        for _ in range(depth):
            graph = field(1, field(5, field(6, graph)))
        assert "deeper than the limit of 30" in compile_capped(field(7, graph))


def nest_functions(depth, body):
    functions = (f"{FUNCTION} F{i} (a) => (b) {{ {body.format(i + 1)} }}" for i in range(1, depth))
    last = f"{FUNCTION} F{depth} (a) => (b) {{ b = Neg(a) }}"
    return "m (float[2] x) => (float[2] y) { y = f.F1(x) }" + "".join(functions) + last


def test_call_depth(compile_capped):
    assert "arith.negf" in compile_capped(nest_functions(64, "b = f.F{}(a)"), status=0)
    for depth in (65, 20_000):
        assert "limit of 64" in compile_capped(nest_functions(depth, "b = f.F{}(a)"))


def test_graph_that_is_passed_into_itself(compile_capped):
    branches = "<then_branch: graph = @g, else_branch: graph = @g>"
    model = f"""m (bool c) => (bool y) {{
        y = f.F<g: graph = g () => (bool z) {{ z = If{branches}(c) }}>(c) }}
        {FUNCTION} F <g> (c) => (b) {{ b = If{branches}(c) }}"""
    assert "limit of 64" in compile_capped(model)


def test_nodes_after_inlining(compile_capped):
    model = nest_functions(60, "t = f.F{0}(a) b = f.F{0}(t)")
    assert "inlined, the model has more than the limit of 500000 nodes" in compile_capped(model)


@pytest.mark.parametrize(
    ("shape", "words"),
    [([1] * 33, "33 axes, more than the limit of 32"), ([2**21] * 2, "limit of 2^40 elements")],
)
def test_shape(compile_capped, shape, words):
    nodes = ints("s", *shape) + "y = Expand(x, s)"
    assert words in compile_capped(f"m (float x) => (float y) {{ {nodes} }}")
    weight = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=shape)
    model = onnx.parser.parse_model(HEADER + "m (float x) => (float y) { y = Add(x, w) }")
    model.graph.initializer.append(weight)
    assert words in compile_capped(model.SerializeToString())


def test_sequence_parts(compile_capped):
    nodes = "v0 = SequenceEmpty() " + chain("{1} = SequenceInsert({0}, x)", 10_100)
    model = f"m (float x) => (int64 y) {{ {nodes} y = SequenceLength(v10100) }}"
    assert "limit of 10000 parts" in compile_capped(model)


def test_extent_that_doubles_its_formula(compile_capped):
    step = "{1}a = Shape({0}) {1}b = Mul({1}a, {1}a) {1}c = Div({1}b, k) {1} = Expand(x, {1}c)"
    nodes = ints("k", 3) + chain(step, 60)
    model = f"m (float[n] v0, float x) => (float[m] v60) {{ {nodes} }}"
    assert "error: Expand" in compile_capped(model)


def test_arithmetic_too_long_for_a_formula_is_left_to_the_run(compile_capped):
    nodes = "v0 = Shape(x) " + chain("{1} = Mul({0}, {0})", 60)
    model = f"m (float[n] x) => (int64[1] v60) {{ {nodes} }}"
    assert "arith.muli" in compile_capped(model, status=0)


def fold_chain(step, count):
    """Repeats `step` on a constant of 2^18 integers, the largest that folding makes."""
    nodes = ints("zero", 0) + ints("one", 1) + ints("n", 512) + ints("column", 512, 1)
    nodes += "r = Range(zero, n, one) c = Reshape(r, column) v0 = Add(r, c) "
    return f"m () => (int64[2] y) {{ {nodes} {chain(step, count)} y = Shape(v{count}) }}"


def test_folded_bytes(compile_capped):
    assert "limit of 256 MiB" in compile_capped(fold_chain("{1} = Neg({0})", 1000))


def test_constant_that_doubles_at_each_node(compile_capped):
    model = fold_chain("{1} = Concat<axis = 0>({0}, {0})", 20)
    assert "dense<[536870912, 512]>" in compile_capped(model, status=0)


def test_folding_steps(compile_capped):
    step = "{1}a = ReduceSum<keepdims = 0>({0}) {1} = Expand({1}a, big)"
    nodes = ints("big", 2**26) + "v0 = ConstantOfShape(big) " + chain(step, 1000)
    assert "limit of 26843" in compile_capped(f"m () => (float[n] v1000) {{ {nodes} }}")


@pytest.mark.parametrize(
    ("nodes", "left"),
    [
        ("c = ConstantOfShape(big) y = ReduceSum(c)", "rnn.reduce"),
        ("r = Range(zero, big, one) c = Cast<to = 1>(r) y = ReduceSum(c)", "rnn.iota"),
        ("t = Tile(pair, big) c = Cast<to = 1>(t) y = ReduceSum(c)", "rnn.reduce"),
        ("c = ConstantOfShape(deep) y = MatMul(c, c)", "rnn.contract"),
        (
            """y = Loop(deep, , x) <body = b (int64 i, bool go, float s) => (bool on, float t)
                { on = Identity(go) t = Add(s, s) }>""",
            "rnn.scan 67108864",
        ),
    ],
    ids=["filled", "range", "tile", "product", "loop"],
)
def test_huge_constant_is_left_to_the_run(compile_capped, nodes, left):
    constants = ints("zero", 0) + ints("one", 1) + ints("big", 2**36) + ints("deep", 2**26)
    constants += ints("pair", 1, 2) + "x = Constant<value_float = 1.0>() "
    assert left in compile_capped(f"m () => (float y) {{ {constants} {nodes} }}", status=0)


def test_zeros_that_double_at_each_node(compile_capped):
    """A walk that does not remember where it has been would take 2^38 steps."""
    nodes = "s = Shape(x) v0 = ConstantOfShape<value = bool[1] {0}>(s) "
    nodes += chain("{1} = Concat<axis = 0>({0}, {0})", 38) + " y = Dropout(x, , v38)"
    assert "return %arg0" in compile_capped(f"m (float[n] x) => (float[n] y) {{ {nodes} }}", 0)


def test_condition_that_doubles_at_each_node(compile_capped):
    nodes = "t = Add(s, s) v0 = Less(i, last) " + chain("{1} = And({0}, {0})", 50)
    model = f"""m (float x) => (float y) <bool first = {{1}}, int64 last = {{5}}> {{
        y = Loop(, first, x) <body = b (int64 i, bool go, float s) => (bool v50, float t)
            {{ {nodes} }}> }}"""
    assert "rnn.scan 6 " in compile_capped(model, status=0)


def test_many_axes_with_one_value_each(compile_capped):
    inputs = "".join(f", float[n{i}] v{i}x" for i in range(300))
    nodes = chain("{0}d = MatMul({0}, {0}x) {1} = Add({0}, {0}d)", 300)
    model = f"m (float[3] v0{inputs}) => (float[3] v300) {{ {nodes} }}"
    printed = compile_capped(model, status=0)
    assert (printed.count("is fixed at 3"), printed.count("rnn.require")) == (64, 300 - 64)


def test_many_axes_that_may_be_repeated(compile_capped):
    inputs = "".join(f", float[n{i}] v{i}x" for i in range(100))
    model = f"m (float[n] v0{inputs}) => (float[] v100) {{ {chain('{1} = Add({0}, {0}x)', 100)} }}"
    printed = compile_capped(model, status=0)
    assert (printed.count("unless either is 1"), printed.count("rnn.require")) == (32, 100)


def test_phases_of_a_transposed_convolution(compile_capped):
    nodes = ints("s", 1, 1, 10**8) + "w = ConstantOfShape(s) "
    nodes += "y = ConvTranspose<strides = [100000000]>(x, w)"
    assert "both pass 1048576" in compile_capped(f"m (float[1, 1, 2] x) => (float y) {{ {nodes} }}")
