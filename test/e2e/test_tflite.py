"""TFLite files. LiteRT gives the right answers."""

import json
import re

import numpy as np
import pytest

from harness import Library, rnnc
from tflite_files import BOOL, FLOAT, INT32, SIGN_BIT, TANH, File, Graph, LiteRt, Type, schema
from tflite_models import (
    KINDS,
    Lstm,
    Maker,
    add_looped_layer,
    add_while,
    draw_file,
    make_unrolled,
    write_row,
)
from tflite_operators import COLLECTIONS, make_quantised, make_variables


def save(file, folder, name="model"):
    path = folder / f"{name}.tflite"
    path.write_bytes(file if isinstance(file, bytes) else file.to_bytes())
    return path


def call(library, inputs, state=None):
    names = [port["name"] for port in library.manifest["inputs"]]
    return list(library(dict(zip(names, inputs, strict=True)), state).values())


def assert_same(actual, expected, tolerance=2e-5, levels=0):
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        assert (got.shape, got.dtype) == (want.shape, want.dtype), f"output {index}"
        bound = tolerance * np.abs(want).max(initial=1) if want.dtype.kind == "f" else levels
        np.testing.assert_allclose(
            got.astype(float), want.astype(float), rtol=0, atol=bound, err_msg=f"output {index}"
        )


def check(file, folder, *flags, calls=3, **bounds):
    """Makes several calls with one state, and then again after a reset."""
    library = Library(save(file, folder), folder, *flags)
    random = np.random.default_rng(0)
    for free in (4, 1):
        litert = LiteRt(file.to_bytes())
        state = library.new_state() if library.manifest["state"] else None
        for _ in range(calls):
            inputs = litert.draw_inputs(random, free)
            assert_same(call(library, inputs, state), litert(inputs), **bounds)
    return library


def inspect(file, folder, *flags):
    return json.loads(rnnc("inspect", save(file, folder), "--json", *flags).stdout)


# LiteRT's hybrid kernels round their inputs to 8 bits, and its integer ones round within a cell.
BOUNDS = {"hybrid": {"tolerance": 0.05}, "int8": {"levels": 3}, "16x8": {"levels": 3}}
SEEDS = {"lstm": 18, "two_way_lstm": 5, "rnn": 6, "layers": 4, "loop": 4, "unrolled": 1}


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        (kind, seed)
        for kind, (_, forms) in KINDS.items()
        for seed in range(SEEDS.get(kind, len(forms)))
    ],
)
def test_random_files_agree_with_litert(tmp_path, kind, seed):
    file, form = draw_file(kind, seed)
    check(file, tmp_path, **BOUNDS.get(form, {}))


@pytest.mark.parametrize("make", COLLECTIONS)
def test_operators_agree_with_litert(tmp_path, make):
    check(make(), tmp_path, calls=8, levels=int(make is make_quantised))


def test_a_variable_that_nothing_assigns_is_no_state(tmp_path):
    state = Library(save(make_variables(), tmp_path), tmp_path).manifest["state"]
    # The sum, and whether it has its first value.
    assert [field["dtype"] for field in state] == ["float32", "bool"]


@pytest.mark.parametrize("style", ["slices", "update"])
def test_a_while_is_a_scan_that_streams(tmp_path, style):
    m = Maker(1)
    file = m.finish(add_looped_layer(m, m.graph.input([-1, 1, 3], name="x"), "lstm", 4, style))
    library = Library(save(file, tmp_path), tmp_path, "--stream", "x=0")
    x, state = m.draw(9, 1, 3).astype(np.float32), library.new_state()
    chunks = [call(library, [chunk], state)[0] for chunk in np.split(x, [1, 6])]
    assert_same([np.concatenate(chunks)], LiteRt(file.to_bytes())([x]))
    plan = rnnc("compile", library.model, "--emit", "stages").stdout
    assert (plan.count("rnn.scan"), plan.count("hoisted")) == (1, 4)
    assert not re.search("rnn.(scatter|gather|concat)", plan)


@pytest.mark.parametrize("first", [0, 2])
@pytest.mark.parametrize("is_counted", [False, True])
def test_a_loop_may_leave_rows_of_its_list_alone(tmp_path, first, is_counted):
    m = Maker(0)
    g = m.graph
    limit = g.constant(4) if is_counted else g.op("ADD", g.input([], INT32), 2)

    def step(at, limit, rows, row):
        row = m.graph.op("TANH", row)
        return [m.graph.op("ADD", at, 1), limit, write_row(m.graph, rows, at, row, "slices"), row]

    values = [g.constant(first), limit, g.input([6, 1, 2]), g.input([1, 2])]
    results = add_while(
        m, values, lambda at, limit, *_: m.graph.op("LESS", at, limit, type=BOOL), step
    )
    check(m.finish(results[0], results[2]), tmp_path)


def test_an_unrolled_integer_cell_becomes_a_loop(tmp_path):
    (layer,) = inspect(make_unrolled(Maker(0, "int8"), 10, 6, 16), tmp_path)["layers"]
    assert layer["steps"] >= 9


def make_fused(seed=0, form="float", steps=3):
    m = Maker(seed, form)
    m.finish(m.dense(Lstm(32).add(m, m.graph.input([1, steps, 32], m.type)), 2))
    m.file.sign(["x"], ["y"])
    return m.file


def test_the_interface_has_names_scales_and_a_note_on_state(tmp_path):
    library = check(make_fused(form="int8"), tmp_path, levels=3)
    (x,), header = library.manifest["inputs"], library.header.read_text()
    assert (x["name"], np.float32(x["scale"]), x["zero_point"]) == ("x", np.float32(1 / 40), -5)
    assert np.float32(re.search(r"NET_X_SCALE (\S+)f", header)[1]) == np.float32(1 / 40)
    assert "#define NET_Y_ZERO_POINT (2)" in header
    assert "even if its Keras layer" in header
    assert not any("name" in field for field in library.manifest["state"])
    assert library.manifest["bytes"]["constants"] < 2 * 8 * 32 * 32
    report = rnnc("inspect", library.model).stdout
    assert "A fused LSTM keeps its state" in report
    assert "x: scale 2.500000e-02, zero point -5" in report


def test_a_state_that_each_call_sets_is_not_kept(tmp_path):
    """For a free batch, converters fill the state with zeros. It may be an input too."""
    m = Maker(0)
    g, x = m.graph, m.graph.input([-1, 3, 5])
    h, c = g.input([-1, 4], isVariable=True), g.variable([-1, 4])
    g.add("FILL", [g.op("SHAPE", h, shape=[2], type=INT32, outType=2), 0.0], [c])
    y = Lstm(4).add(m, x)
    g.table.operators[-1].inputs[18:20] = [h.index, c.index]
    assert not check(m.finish(y, c), tmp_path).manifest["state"]


@pytest.mark.parametrize("start", [0, 0.5])
def test_a_state_that_starts_from_halves_is_kept(tmp_path, start):
    """That is how converters write a fused LSTM in a float16 file."""
    m = Maker(0)
    g, x = m.graph, m.graph.input([1, 3, 5])
    states = [g.variable([1, 4]) for _ in "hc"]
    for state in states:
        g.add("DEQUANTIZE", [g.constant(np.full([1, 4], start), Type("float16"))], [state])
    y = Lstm(4).add(m, x)
    g.table.operators[-1].inputs[18:20] = [state.index for state in states]
    assert len(check(m.finish(y), tmp_path).manifest["state"]) == 2 + bool(start)


def test_a_kept_state_fixes_a_free_batch(tmp_path):
    file = make_fused()
    file.main.table.tensors[0].shapeSignature = [-1, -1, 32]
    assert inspect(file, tmp_path)["inputs"][0]["shape"] == [1, "x_dim1", 32]


def test_an_output_may_have_the_name_of_an_input(tmp_path):
    m = Maker(0)
    x, h = m.graph.input([2]), m.graph.input([2])
    m.finish(m.graph.op("ADD", x, h), m.graph.op("NEG", h)).sign(["x", "h"], ["h", "y"])
    library = Library(save(m.file, tmp_path), tmp_path, "--state", "h=h")
    state, x = library.new_state(), np.float32([1, 2])
    assert [library({"x": x}, state)["y"][1] for _ in range(3)] == [0, -2, -4]


@pytest.mark.parametrize(("name", "zero"), [("int8", -20), ("uint8", 140), ("int16", 0)])
def test_a_state_keeps_its_meaning_between_two_scales(tmp_path, name, zero):
    """The state adds up x, from zero, until its input's range ends."""
    m, scale = Maker(0), 1 / 8 if "8" in name else 1 / 2048
    g, x, h = m.graph, m.graph.input([2]), m.graph.input([2], Type(name, scale, zero))
    total = g.op("ADD", x, g.op("DEQUANTIZE", h, type=FLOAT))
    stored = g.op("QUANTIZE", total, type=Type(name, 2 * scale, zero - zero // 4))
    m.finish(stored, total).sign(["x", "h"], ["next", "y"])
    library = Library(save(m.file, tmp_path), tmp_path, "--state", "h=next")
    state, x = library.new_state(), np.float32([-1.25, 6])
    sums = [library({"x": x}, state)["y"].tolist() for _ in range(4)]
    largest = (np.iinfo(name).max - zero) * scale
    assert sums == [[-1.25, 6], [-2.5, 12], [-3.75, 18], [-5, min(18, largest) + 6]]


def test_a_fused_lstm_takes_another_length_as_a_stream(tmp_path):
    library = Library(save(make_fused(), tmp_path), tmp_path, "--stream", "x=1")
    x, state = Maker(0).draw(1, 7, 32).astype(np.float32), library.new_state()
    chunks = [call(library, [chunk], state)[0] for chunk in np.split(x, [2, 2], axis=1)]
    assert_same([np.concatenate(chunks, 1)], LiteRt(make_fused(steps=7).to_bytes())([x]))


@pytest.mark.parametrize("form", ["float", "int8"])
def test_external_weights_serve_another_training(tmp_path, form):
    library = Library(save(make_fused(0, form), tmp_path), tmp_path, "--external-weights")
    other, blob = save(make_fused(1, form), tmp_path, "other"), tmp_path / "other.weights"
    rnnc("weights", other, "--for", tmp_path / "net.json", "-o", blob)
    library.weights = np.fromfile(blob, np.uint8)
    litert = LiteRt(other.read_bytes())
    inputs = litert.draw_inputs(np.random.default_rng(0))
    assert_same(call(library, inputs, library.new_state()), litert(inputs), levels=3)


def test_external_weights_cannot_change_a_scale_of_the_header(tmp_path):
    Library(save(file := make_fused(form="int8"), tmp_path), tmp_path, "--external-weights")
    file.main.table.tensors[0].quantization.scale = [0.5]
    words = [save(file, tmp_path, "other"), "--for", tmp_path / "net.json", "-o", tmp_path / "blob"]
    assert "does not fit" in rnnc("weights", *words, status=1).stderr


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_an_integer_lstm_runs_on_microcontrollers(tmp_path, target):
    model = save(make_fused(form="int8", steps=1), tmp_path)
    rnnc("verify", model, "--target", target, "--trials", 1)


@pytest.mark.parametrize("form", ["float", "int8"])
def test_recorded_sets_follow_one_another(tmp_path, form):
    model, random = save(make_fused(form=form), tmp_path), np.random.default_rng(0)
    litert = LiteRt(model.read_bytes())
    for index in range(3):
        (folder := tmp_path / f"test_data_set_{index}").mkdir()
        inputs = litert.draw_inputs(random)
        np.save(folder / "input_0.npy", inputs[0])
        np.save(folder / "output_0.npy", litert(inputs)[0])
    rnnc("verify", model, "--data", tmp_path, "--evaluate")
    rnnc("verify", model)
    np.save(folder / "output_0.npy", np.load(folder / "output_0.npy") + 20)
    assert "test_data_set_2: 'y'" in rnnc("verify", model, "--data", tmp_path, status=1).stderr


def test_buffers_may_lie_behind_the_tables(tmp_path):
    file = make_fused()
    expected = LiteRt(file.to_bytes())([x := np.ones([1, 3, 32], np.float32)])
    start, tail = 1 << 14, b""
    for buffer in file.table.buffers[1:]:
        buffer.offset, buffer.size = start + len(tail), len(buffer.data)
        tail, buffer.data = tail + buffer.data.tobytes(), None
    whole = file.to_bytes().ljust(start, b"\0") + tail
    library = Library(save(whole, tmp_path), tmp_path)
    assert_same(call(library, [x], library.new_state()), expected)
    assert (
        "truncated" in rnnc("compile", save(whole[:-1], tmp_path), "-o", tmp_path, status=1).stderr
    )


def with_operator(code, *constants, **options):
    m = Maker(0)
    return m.finish(m.graph.op(code, m.graph.input([2, 2]), *constants, **options))


def spoiled(find, **fields):
    file = make_fused(form="int8")
    vars(find(file.main.table)).update(fields)
    return file


def make_nested_calls(depth):
    """Each subgraph runs the next one twice. At a depth of 0, the main one runs itself."""
    file = File()
    for graph in [file.main, *(Graph(file) for _ in range(depth))]:
        x, callee = graph.input([1], BOOL), graph.index + 1
        if graph.index < depth or not depth:
            callee *= bool(depth)
            x = graph.op("IF", x, x, thenSubgraphIndex=callee, elseSubgraphIndex=callee)
        graph.give(x)
    return file


def make_unassigned_read():
    m = Maker(0)
    handle = m.graph.op("VAR_HANDLE", type=Type("resource"), sharedName="past")
    return m.finish(m.graph.op("READ_VARIABLE", handle, type=FLOAT))


REFUSALS = {
    "'FlexTensorListReserve'; TensorList .* fixed batch": lambda: with_operator(
        "FlexTensorListReserve"
    ),
    "'FlexErf'.*without SELECT_TF_OPS": lambda: with_operator("FlexErf"),
    "'Mfcc'; a custom operator": lambda: with_operator("Mfcc"),
    "not supported: 'UNIQUE'": lambda: with_operator("UNIQUE"),
    "ADD 't0_1': the fused activation TANH": lambda: with_operator(
        "ADD", 1.0, fusedActivationFunction=TANH
    ),
    "activation SIGN_BIT": lambda: with_operator("MUL", 1.0, fusedActivationFunction=SIGN_BIT),
    "shuffled weights": lambda: with_operator("FULLY_CONNECTED", np.eye(2), weightsFormat=1),
    "FULLY_CONNECTED 't0_1': input 2 is missing": lambda: with_operator("FULLY_CONNECTED"),
    "ADD 't0_1': .*broadcast": lambda: with_operator("ADD", [1.0, 2.0, 3.0]),
    "cannot give int32 for an input of float32": lambda: with_operator("TANH", type=INT32),
    "no subgraph 7": lambda: with_operator("WHILE", condSubgraphIndex=7, bodySubgraphIndex=7),
    "truncated or damaged": lambda: make_fused().to_bytes()[:3000],
    "not a TFLite model": lambda: b"hello, world",
    "names buffer 99": lambda: spoiled(lambda g: g.tensors[1], buffer=99),
    "takes 1056 bytes, but the file has 1024": lambda: spoiled(
        lambda g: g.tensors[1], shape=[33, 32]
    ),
    "cannot have the shape": lambda: spoiled(lambda g: g.tensors[0], shape=[1 << 30] * 3),
    "stored sparsely": lambda: spoiled(
        lambda g: g.tensors[1], sparsity=schema.SparsityParametersT()
    ),
    "has the scale nan": lambda: spoiled(lambda g: g.tensors[1].quantization, scale=[np.nan]),
    "zero point 300": lambda: spoiled(lambda g: g.tensors[0].quantization, zeroPoint=[300]),
    "operator 1 names tensor 500": lambda: spoiled(lambda g: g.operators[1], inputs=[500]),
    "8-bit gates": lambda: spoiled(lambda g: g.operators[0], intermediates=[0] * 12),
    "is read, but has no value": lambda: spoiled(lambda g: g, inputs=[]),
    "'past' is read before it has a value": make_unassigned_read,
    "a subgraph calls itself": lambda: make_nested_calls(0),
    "more than the limit of 500,000": lambda: make_nested_calls(25),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(tmp_path, cause):
    done = rnnc("compile", save(REFUSALS[cause](), tmp_path), "-o", tmp_path / "out", status=1)
    assert re.search(cause, done.stderr), done.stderr
    assert not (tmp_path / "out").exists()
