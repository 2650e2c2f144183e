"""TFLite models with random weights, laid out as the converter does it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tflite_files import (
    BOOL,
    FLOAT,
    INT32,
    NONE,
    RELU,
    RELU6,
    RELU_N1_TO_1,
    RESOURCE,
    SAME,
    TANH,
    VALID,
    Array,
    File,
    Graph,
    Shape,
    Tensor,
    Type,
)

BYTES, SHORTS = Type("int8", 1 / 40, -5), Type("int16", 1 / 10000)
GATE, SIGNED = Type("int8", 1 / 256, -128), Type("int8", 1 / 128)


class Maker:
    """Draws weights, and stores them in a form: "float", "half", "hybrid", "int8" or "16x8"."""

    def __init__(self, seed: int, form: str = "float") -> None:
        self.random, self.form, self.file = np.random.default_rng(seed), form, File()
        self.graph = self.file.main
        self.type = {"int8": BYTES, "16x8": SHORTS}.get(form, FLOAT)

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def flip(self) -> bool:
        return bool(self.pick(False, True))

    def draw(self, *shape: int) -> Array:
        return self.random.normal(0, shape[-1] ** -0.5, shape)

    def weights(self, *shape: int, axis: int | None = None) -> Tensor:
        """`axis` gets a scale for each position."""
        value = self.draw(*shape)
        if self.form == "half":
            return self.graph.op(
                "DEQUANTIZE", self.graph.constant(value, Type("float16")), type=FLOAT
            )
        return self.graph.constant(value) if self.form == "float" else self.graph.bytes(value, axis)

    def bias(self, units: int, factor: Type, weights: Tensor) -> Tensor:
        value = self.random.normal(size=units) / 3
        if factor.scale is None or weights.type.scale is None:
            return self.graph.constant(value)
        name = "int64" if self.form == "16x8" else "int32"
        return self.graph.constant(value, Type(name, factor.scale * weights.type.scale))

    def dense(self, x: Tensor, units: int, activation: int = NONE) -> Tensor:
        weights = self.weights(units, x.shape[-1])
        return self.graph.op(
            "FULLY_CONNECTED",
            *(x, weights, self.bias(units, x.type, weights)),
            shape=[*x.shape[:-1], units],
            keepNumDims=True,
            fusedActivationFunction=activation,
        )

    def conv(self, x: Tensor, taps: Shape, units: int | None = None, **options: int) -> Tensor:
        """Without `units`, it is depthwise."""
        options = {"strideH": 1, "strideW": 1, "padding": VALID} | options
        if units:
            code, weights = "CONV_2D", self.weights(units, *taps, x.shape[3], axis=0)
        else:
            units = x.shape[3] * options.setdefault("depthMultiplier", 1)
            code, weights = "DEPTHWISE_CONV_2D", self.weights(1, *taps, units, axis=3)
        extents = []
        for extent, count, side in zip(x.shape[1:3], taps, "HW", strict=True):
            span = (count - 1) * options.get(f"dilation{side}Factor", 1)
            reach = extent - span * (options["padding"] == VALID)
            extents.append(-(-reach // options[f"stride{side}"]))
        bias, shape = self.bias(units, x.type, weights), [x.shape[0], *extents, units]
        return self.graph.op(code, x, weights, bias, shape=shape, type=None, **options)

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return self.graph.op("RESHAPE", x, shape, shape=shape)

    def finish(self, *outputs: Tensor) -> File:
        self.graph.give(*outputs)
        return self.file


@dataclass(frozen=True)
class Lstm:
    """The optional parts of a fused LSTM."""

    units: int
    projection: int = 0
    coupled: bool = False
    peepholes: bool = False
    norms: bool = False
    diagonal: bool = False

    @property
    def outputs(self) -> int:
        return self.projection or self.units

    def by_gate(self, make: Callable[[int], Tensor]) -> list[Tensor | None]:
        return [None if self.coupled and not gate else make(gate) for gate in range(4)]

    def make_weights(self, m: Maker, x: Tensor, hidden: Type) -> tuple[list[Any], list[Any]]:
        """Gives the 17 operands of one direction, and those of the normalisation."""
        g, n, is_integer = m.graph, self.units, m.form == "int8"
        inputs = self.by_gate(lambda _: m.weights(n, x.shape[-1]))
        recurrent = self.by_gate(
            lambda _: g.constant(m.draw(n)) if self.diagonal else m.weights(n, self.outputs)
        )
        peepholes = self.by_gate(
            lambda _: (
                g.constant(m.draw(n) / 2, Type("int16", 2**-14)) if is_integer else m.weights(n)
            )
        )
        del peepholes[2]
        norm_type = Type("int16", 2**-13) if is_integer else FLOAT
        norms = self.by_gate(lambda _: g.constant(m.random.uniform(0.5, 1.5, n), norm_type))
        factor = Type("int16", 2**-10) if self.norms and is_integer else x.type
        biases = [w and m.bias(n, factor, w) for w in (norms if self.norms else inputs)]
        projection: list[Any] = [None, None]
        if self.projection:
            matrix = m.weights(self.projection, n)
            projection = [matrix, m.bias(self.projection, hidden, matrix) if m.flip() else None]
        peepholes = peepholes if self.peepholes else [None] * 3
        return inputs + recurrent + peepholes + biases + projection, norms if self.norms else [
            None
        ] * 4

    def add(self, m: Maker, x: Tensor, **options: Any) -> Tensor:
        """The operator for one step, if the input has rank 2."""
        g, is_integer = m.graph, m.form == "int8"
        hidden, cell = (
            (Type("int8", 1 / 125, 2), Type("int16", 2**-11)) if is_integer else (FLOAT, FLOAT)
        )
        output = Type("int8", 1 / 64, -3) if is_integer and self.projection else hidden
        batch = x.shape[1 if options.get("timeMajor") else 0]
        weights, norms = self.make_weights(m, x, hidden)
        states = [g.variable([batch, self.outputs], output), g.variable([batch, self.units], cell)]
        y = g.tensor([*x.shape[:-1], self.outputs], output)
        options = {"fusedActivationFunction": TANH, "cellClip": 10} | options
        if self.diagonal:
            options["diagonalRecurrentTensors"] = True
        code = "LSTM" if len(x.shape) == 2 else "UNIDIRECTIONAL_SEQUENCE_LSTM"
        table = g.add(code, [x, *weights, *states, *norms], [y], **options)
        if is_integer:
            sums = Type("int16", 2**-11) if self.norms else FLOAT
            table.intermediates = [g.tensor([0], type).index for type in [sums] * 4 + [hidden]]
        return y


def draw_lstm(m: Maker) -> File:
    # LiteRT's integer kernel takes peepholes to be as many as the outputs.
    peepholes = m.flip()
    projection = 0 if peepholes and m.form == "int8" else m.pick(0, 5)
    cell = Lstm(m.pick(8, 16), projection, m.flip(), peepholes, m.flip())
    options = {"cellClip": m.pick(0, 0.4, 10), "projClip": m.pick(0, 0.3)}
    if m.form != "int8":
        options["fusedActivationFunction"] = m.pick(TANH, RELU6, RELU_N1_TO_1)
    if m.pick(True, False, False):
        return m.finish(cell.add(m, m.graph.input([2, 7], m.type), **options))
    if m.form == "float" and not projection and m.flip():
        cell = replace(cell, diagonal=True)
    x = m.graph.input([2, 3, 7], m.type)
    return m.finish(cell.add(m, x, timeMajor=m.flip(), **options))


def add_both_ways(m: Maker, code: str, inputs: list[Any], units: int, **options: Any) -> File:
    merges = m.flip()
    outputs = [
        m.graph.tensor([*inputs[0].shape[:2], units * (1 + merges)]) for _ in range(2 - merges)
    ]
    m.graph.add(code, inputs, outputs, mergeOutputs=merges, **options)
    return m.finish(*outputs)


def draw_two_way_lstm(m: Maker) -> File:
    g, cell, time_major = m.graph, Lstm(6, m.pick(0, 4), m.flip(), m.flip()), m.flip()
    # LiteRT mixes up the states of a batch if that comes first and the outputs are merged.
    x = g.input([3, 2, 5] if time_major else [1, 3, 5])
    auxiliary = m.pick("none", "weighted", "backwards")
    inputs = [x, *cell.make_weights(m, x, FLOAT)[0], *cell.make_weights(m, x, FLOAT)[0]]
    inputs += [g.variable([x.shape[time_major], n]) for n in [cell.outputs, cell.units] * 2]
    inputs.append(None if auxiliary == "none" else g.input(x.shape))
    for _ in range(2):
        inputs += cell.by_gate(lambda _: m.weights(6, 5)) if auxiliary == "weighted" else [None] * 4
    options = {"fusedActivationFunction": TANH, "cellClip": m.pick(0, 0.4), "timeMajor": time_major}
    return add_both_ways(m, "BIDIRECTIONAL_SEQUENCE_LSTM", inputs, cell.outputs, **options)


def draw_rnn(m: Maker) -> File:
    g, kind, time_major = m.graph, m.pick("step", "sequence", "both", "both"), m.flip()
    # With both directions and time first, LiteRT's hybrid kernel repeats the whole sequence.
    time_major &= kind != "both" or m.form != "hybrid"
    x = g.input([2, 5] if kind == "step" else [3, 2, 5])
    batch = x.shape[time_major and kind != "step"]
    options = {"fusedActivationFunction": m.pick(NONE, RELU, TANH)}
    inputs: list[Any] = [x]
    for _ in range(1 + (kind == "both")):
        inputs += [m.weights(6, 5), m.weights(6, 6), m.draw(6), g.variable([batch, 6])]
    if kind == "step":
        return m.finish(g.op("RNN", *inputs, shape=[2, 6], type=FLOAT, **options))
    options["timeMajor"] = time_major
    if kind == "sequence":
        return m.finish(
            g.op("UNIDIRECTIONAL_SEQUENCE_RNN", *inputs, shape=[3, 2, 6], type=FLOAT, **options)
        )
    # With the batch first, LiteRT does not give the backward direction its own input.
    auxiliary = m.pick("none", "weighted", "backwards" if time_major else "weighted")
    inputs.append(None if auxiliary == "none" else g.input(x.shape))
    inputs += [m.weights(6, 5) if auxiliary == "weighted" else None for _ in range(2)]
    return add_both_ways(m, "BIDIRECTIONAL_SEQUENCE_RNN", inputs, 6, **options)


def draw_svdf(m: Maker) -> File:
    g, rank, memory, is_integer = m.graph, m.pick(1, 2), m.pick(1, 3), m.form == "int8"
    x, features = g.input([2, 8], m.type), m.weights(4 * rank, 8)
    state = g.variable([2, memory * 4 * rank], Type("int16", 2**-11) if is_integer else FLOAT)
    if is_integer:
        time = g.constant(m.draw(4 * rank, memory) / 2, Type("int16", 2**-12))
    else:
        time = m.weights(4 * rank, memory)
    bias = m.bias(4, state.type, time) if m.flip() else None
    activation = RELU if is_integer else m.pick(NONE, RELU)
    inputs = (x, features, time, bias, state)
    return m.finish(
        g.op("SVDF", *inputs, shape=[2, 4], rank=rank, fusedActivationFunction=activation)
    )


def draw_layers(m: Maker) -> File:
    """Layers side by side, so that the roundings of one do not reach another."""
    g, x = m.graph, m.graph.input([2, m.pick(7, 8), m.pick(9, 10), 4], m.type)

    def draw_window() -> dict[str, Any]:
        return {"padding": m.pick(SAME, VALID), "strideH": m.pick(1, 2), "strideW": m.pick(1, 3)}

    def draw_filter() -> dict[str, int]:
        more = {
            "dilationWFactor": m.pick(1, 2),
            "fusedActivationFunction": m.pick(NONE, RELU, RELU6),
        }
        return draw_window() | more

    outputs = [
        m.dense(x, 5, m.pick(NONE, RELU_N1_TO_1)),
        m.conv(x, [m.pick(1, 2), 3], 6, **draw_filter()),
        m.conv(x, [3, m.pick(1, 4)], depthMultiplier=m.pick(1, 2), **draw_filter()),
    ]
    for code in ["AVERAGE_POOL_2D", "MAX_POOL_2D"] + ["L2_POOL_2D"] * (m.type is FLOAT):
        outputs.append(g.op(code, x, filterHeight=2, filterWidth=3, **draw_window()))
    if m.form != "hybrid":
        # It leads back to the shape that a convolution started from.
        window, taps = draw_window(), [m.pick(1, 3), m.pick(2, 4)]
        small, weights = (
            g.input(m.conv(x, taps, 3, **window).shape, m.type),
            m.weights(4, *taps, 3, axis=0),
        )
        bias = m.bias(4, m.type, weights)
        outputs.append(
            g.op(
                "TRANSPOSE_CONV",
                x.shape,
                weights,
                small,
                bias,
                shape=x.shape,
                type=m.type,
                **window,
            )
        )
    return m.finish(*outputs)


def make_gru(m: Maker, inputs: int, units: int) -> Callable[[Tensor, Tensor], Tensor]:
    """Gives the function from a frame and a state to the next state."""
    g, into, back = (
        m.graph,
        m.weights(3 * units, inputs, axis=0),
        m.weights(3 * units, units, axis=0),
    )
    gate, signed = (GATE, SIGNED) if m.form == "int8" else (FLOAT, FLOAT)
    one = g.constant(1.0, Type("int8", 1 / 255, -128) if m.form == "int8" else FLOAT)

    def vary(scale: float) -> Type:
        """Each step of an unrolled cell has scales of its own."""
        return (
            Type("int8", scale * m.random.uniform(1, 1.2), m.pick(-4, 3))
            if m.form == "int8"
            else FLOAT
        )

    def multiply(x: Tensor, weights: Tensor) -> list[Tensor]:
        y = g.op(
            "FULLY_CONNECTED", x, weights, None, shape=[x.shape[0], 3 * units], type=vary(0.04)
        )
        parts = [g.tensor([x.shape[0], units], y.type) for _ in range(3)]
        g.add("SPLIT", [-1, y], parts, numSplits=3)
        return parts

    def step(x: Tensor, h: Tensor) -> Tensor:
        a, b = multiply(x, into), multiply(h, back)
        keep, reset = (
            g.op("LOGISTIC", g.op("ADD", a[n], b[n], type=vary(0.04)), type=gate) for n in (0, 1)
        )
        total = g.op("ADD", a[2], g.op("MUL", reset, b[2], type=vary(0.02)), type=vary(0.04))
        rest = g.op("SUB", one, keep, shape=h.shape, type=gate)
        news = g.op("MUL", rest, g.op("TANH", total, type=signed), type=vary(0.008))
        return g.op("ADD", g.op("MUL", keep, h, type=vary(0.008)), news, type=vary(0.008))

    return step


def make_lstm(m: Maker, inputs: int, units: int) -> Callable[..., list[Tensor]]:
    """Gives the function from a frame, h and c to the next h and c."""
    g, into, back, bias = (
        m.graph,
        m.weights(4 * units, inputs),
        m.weights(4 * units, units),
        m.draw(4 * units),
    )

    def step(x: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        shape = [x.shape[0], 4 * units]
        terms = [
            g.op("FULLY_CONNECTED", *pair, None, shape=shape) for pair in [(x, into), (h, back)]
        ]
        i, f, news, o = parts = [g.tensor(h.shape) for _ in range(4)]
        g.add("SPLIT", [1, g.op("ADD", g.op("ADD", *terms), bias)], parts, numSplits=4)
        added = g.op("MUL", g.op("LOGISTIC", i), g.op("TANH", news))
        c = g.op("ADD", g.op("MUL", g.op("LOGISTIC", f), c), added)
        return [g.op("MUL", g.op("LOGISTIC", o), g.op("TANH", c)), c]

    return step


def write_row(g: Graph, rows: Tensor, at: Tensor, row: Tensor, style: str) -> Tensor:
    """`rows[at] = row`, in either of the converter's spellings."""

    def lead(first: Tensor, rest: int) -> Tensor:
        return g.op("CONCATENATION", g.op("RESHAPE", first, [1], shape=[1]), [rest] * 2, shape=[3])

    item = g.op("RESHAPE", row, [1, *row.shape], shape=[1, *row.shape])
    if style == "update":
        return g.op("DYNAMIC_UPDATE_SLICE", rows, item, lead(at, 0))
    head = g.op("SLICE", rows, [0] * 3, lead(at, -1), shape=[-1] * 3)
    tail = g.op("SLICE", rows, lead(g.op("ADD", at, 1), 0), [-1] * 3, shape=[-1] * 3)
    return g.op("CONCATENATION", head, item, tail, shape=rows.shape)


def add_while(
    m: Maker,
    values: Sequence[Tensor],
    test: Callable[..., Tensor],
    step: Callable[..., Sequence[Tensor]],
) -> list[Tensor]:
    outer = m.graph
    m.graph = condition = Graph(m.file)
    condition.give(test(*(condition.input(t.shape, t.type) for t in values)))
    m.graph = body = Graph(m.file)
    body.give(*step(*(body.input(t.shape, t.type) for t in values)))
    m.graph = outer
    results = [outer.tensor(t.shape, t.type) for t in values]
    outer.add(
        "WHILE", values, results, condSubgraphIndex=condition.index, bodySubgraphIndex=body.index
    )
    return results


def add_looped_layer(m: Maker, x: Tensor, kind: str, units: int, style: str = "slices") -> Tensor:
    """An "lstm" or a "gru" over a sequence that has its time first."""
    g, (steps, batch, inputs) = m.graph, x.shape
    length = g.op(
        "STRIDED_SLICE",
        g.op("SHAPE", x, shape=[3], type=INT32, outType=2),
        [0],
        [1],
        [1],
        shape=[],
        shrinkAxisMask=1,
    )
    size = g.op("PACK", length, batch, units, shape=[3], valuesCount=3)
    rows = g.op("FILL", size, 0.0, shape=[steps, batch, units], type=FLOAT)
    zeros = [g.constant(np.zeros([batch, units]))] * (2 if kind == "lstm" else 1)

    def step(at: Tensor, length: Tensor, x: Tensor, rows: Tensor, *states: Tensor) -> list[Tensor]:
        frame = m.graph.op("GATHER", x, at, shape=[batch, inputs])
        if kind == "lstm":
            after = make_lstm(m, inputs, units)(frame, *states)
        else:
            after = [make_gru(m, inputs, units)(frame, *states)]
        return [
            m.graph.op("ADD", at, 1),
            length,
            x,
            write_row(m.graph, rows, at, after[0], style),
            *after,
        ]

    def test(at: Tensor, length: Tensor, *_: Tensor) -> Tensor:
        return m.graph.op("LESS", at, length, type=BOOL)

    return add_while(m, [g.constant(0), length, x, rows, *zeros], test, step)[3]


def draw_loop(m: Maker) -> File:
    x = m.graph.input([m.pick(5, -1), 2, 3])
    return m.finish(add_looped_layer(m, x, m.pick("lstm", "gru"), 4, m.pick("slices", "update")))


def make_unrolled(m: Maker, steps: int, inputs: int, units: int) -> File:
    g = m.graph
    frames = [g.tensor([1, inputs], m.type) for _ in range(steps)]
    g.add(
        "UNPACK",
        [m.reshape(g.input([1, steps, inputs], m.type), steps, 1, inputs)],
        frames,
        num=steps,
    )
    step, h = make_gru(m, inputs, units), g.constant(np.zeros([1, units]), m.type)
    for frame in frames:
        h = step(frame, h)
    return m.finish(m.dense(h, 8))


def add_resources(m: Maker, **values: Callable[[Graph], Tensor]) -> list[Tensor]:
    """Gives a handle for each name. CALL_ONCE assigns what its function builds."""

    def add_handle(g: Graph, name: str) -> Tensor:
        return g.op("VAR_HANDLE", shape=[], type=RESOURCE, container="", sharedName=name)

    once = Graph(m.file)
    for name, build in values.items():
        once.add("ASSIGN_VARIABLE", [add_handle(once, name), build(once)], [])
    m.graph.add("CALL_ONCE", [], [], initSubgraphIndex=once.index)
    return [add_handle(m.graph, name) for name in values]


def make_streaming_convolutions(m: Maker, inputs: int, units: int, taps: Sequence[int]) -> File:
    """As in wake-word models, each layer keeps its past frames in a resource variable."""
    g = m.graph
    shapes = [[1, count - 1, 1, units if n else inputs] for n, count in enumerate(taps)]

    def start(shape: Shape) -> Callable[[Graph], Tensor]:
        return lambda once: once.constant(m.draw(*shape), m.type)

    handles = add_resources(m, **{f"past{n}": start(shape) for n, shape in enumerate(shapes)})
    x = g.input([1, 1, 1, inputs], m.type)
    for handle, shape, count in zip(handles, shapes, taps, strict=True):
        past = g.op("READ_VARIABLE", handle, shape=shape, type=m.type)
        window = g.op("CONCATENATION", past, x, shape=[1, count, 1, shape[3]], axis=1)
        masks = {"beginMask": 13, "endMask": 15}
        latest = g.op(
            "STRIDED_SLICE",
            window,
            [0, 1 - count, 0, 0],
            [0] * 4,
            [1] * 4,
            shape=shape,
            type=None,
            **masks,
        )
        g.add("ASSIGN_VARIABLE", [handle, latest], [])
        if handle is not handles[0]:
            window, count = m.conv(window, [count, 1]), 1
        x = m.conv(window, [count, 1], units, fusedActivationFunction=RELU)
    return m.finish(m.dense(m.reshape(x, 1, units), 1))


# Each kind of random file, with the forms that LiteRT has kernels for.
KINDS: dict[str, tuple[Callable[[Maker], File], list[str]]] = {
    "lstm": (draw_lstm, ["float", "int8", "hybrid", "float", "int8", "half"]),
    "two_way_lstm": (draw_two_way_lstm, ["float", "hybrid", "float"]),
    "rnn": (draw_rnn, ["float", "hybrid", "float"]),
    "svdf": (draw_svdf, ["float", "hybrid", "int8"]),
    "layers": (draw_layers, ["float", "hybrid", "int8", "16x8"]),
    "loop": (draw_loop, ["float", "half", "hybrid"]),
    "unrolled": (lambda m: make_unrolled(m, 5, 3, 4), ["int8"]),
    "resources": (lambda m: make_streaming_convolutions(m, 3, 4, [3, 2]), ["float", "int8"]),
}


def draw_file(kind: str, seed: int) -> tuple[File, str]:
    """Gives a file and its form."""
    draw, forms = KINDS[kind]
    form = forms[seed % len(forms)]
    return draw(Maker(seed, form)), form
